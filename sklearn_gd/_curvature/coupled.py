"""The exact model for lines of θ that interact, over features that are already whitened."""

from collections.abc import Callable
from functools import partial

import numpy as np

from sklearn_gd._curvature.hessian import CoupledHessian
from sklearn_gd._curvature.preconditioned import Preconditioned
from sklearn_gd._curvature.whitened import Whitened
from sklearn_gd._curvature.whitening import Cholesky, Whitening, whiten_matrix
from sklearn_gd._data.block import Block
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.precision import MatrixPrecision
from sklearn_gd._types import Array, Floats

# Pivots that leave a Cholesky factor three digits or more, in float32 and in float64.
LEAST_SINGLE_PIVOT, LEAST_PIVOT = 1e-4, 1e-11
STALE_PIVOT = 1e-7  # a whitening that leaves less than this is made afresh


class Coupler:
    """Builds coupled models. It keeps the last whitening for as long as that serves."""

    def __init__(
        self, objective: Objective, whiten: Callable[[Point], Whitened | None]
    ) -> None:
        self._objective, self._whiten = objective, whiten
        self._precision = MatrixPrecision()
        self._shared: Whitened | None = None

    def __call__(self, point: Point) -> Preconditioned | None:
        is_fresh = self._shared is None
        if (shared := self._shared or self._whiten(point)) is None:
            return None
        coupled = _Coupled(shared, point.theta)
        size = coupled.n_lines * len(shared.whitening.lines)
        factor = self._precision.attempt(coupled.factor, coupled.n_rows * size**2, size)
        is_plain = isinstance(factor, Cholesky)
        is_good = (
            isinstance(factor, Cholesky)
            and factor.factor.diagonal().min() ** 2 > STALE_PIVOT
        )
        self._shared = shared if is_good else None
        if not (is_good or is_fresh):
            return self(point)
        if not is_plain and shared.hessian.data is not self._objective.data:
            return None
        return Preconditioned(
            self._objective,
            coupled.hessian,
            shared.diagonal,
            partial(coupled.solve, factor),
            condition=shared.condition,
            is_full_rank=shared.is_full_rank and bool(is_good),
        )


class _Coupled:
    """The Hessian in whitened coordinates.

    If only differences between lines matter, the last line is held still.
    """

    def __init__(self, shared: Whitened, theta: Floats) -> None:
        data, self._shared = shared.hessian.data, shared
        self._lines, self._is_centred = shared.whitening.lines, data.loss.is_shift_invariant
        self.n_lines, self.n_rows = len(theta) - self._is_centred, data.rows.n_rows
        entries = np.ones(theta.shape, dtype=bool)
        self.hessian = CoupledHessian(data, theta, shared.hessian.ridge, entries)

    def factor(self, single: bool) -> Cholesky | Whitening | None:
        hessian, lines, n_lines = self.hessian, self._lines, self.n_lines
        matrix = hessian.loss_matrix(partial(self._read, single), single)
        ridge = hessian.ridge * lines @ lines.T
        by_line = matrix.reshape(n_lines, len(lines), n_lines, len(lines))
        if self._is_centred:
            by_line -= ridge[:, None, :] / (n_lines + 1)
        for line in range(n_lines):
            by_line[line, :, line, :] += ridge
        factor = Cholesky.of(matrix, LEAST_SINGLE_PIVOT if single else LEAST_PIVOT)
        if single:
            return factor
        # Each line's share of a whitened feature's rounding goes by its curvature.
        sizes = matrix.diagonal().reshape(n_lines, -1).max(axis=1, keepdims=True) ** 0.5
        noise = (sizes * self._shared.rounding).ravel()
        if factor and (factor.factor.diagonal() > noise).all():
            return factor
        return whiten_matrix(matrix, self._measure, noise, hessian.data.rows.finest_eps)

    def solve(self, factor: Cholesky | Whitening, gradient: Floats) -> Floats:
        whitened = gradient[: self.n_lines] @ self._lines.T
        move = np.zeros(gradient.shape)
        move[: self.n_lines] = (
            factor.solve(whitened.ravel()).reshape(whitened.shape) @ self._lines
        )
        return self._shared.shortened(move)

    def _measure(self, vectors: Floats) -> tuple[Floats, Floats]:
        moves = np.zeros((len(vectors), *self.hessian.theta.shape))
        moves[:, : self.n_lines] = (
            vectors.reshape(len(vectors), self.n_lines, -1) @ self._lines
        )
        if self._is_centred:
            moves -= moves.mean(axis=1, keepdims=True)
        outer, inner = self.hessian.measure(moves.reshape(len(moves), -1))
        outer = outer.reshape(moves.shape)[:, : self.n_lines] @ self._lines.T
        return outer.reshape(vectors.shape), inner

    def _read(self, single: bool, block: Block) -> tuple[Array, Array, list[Array]]:
        xp, features = block.X.xp, block.X.scores(self._lines)
        features = xp.astype(features, block.X.single) if single else features
        return self.hessian.curvature(block), block.weight, [features] * self.n_lines
