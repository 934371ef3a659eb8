"""J's Hessian at one θ: its diagonal, its products and its dense blocks.

Every model of the curvature, and every proof of a gap, reads it from here.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from sklearn_gd._curvature.whitening import Whitening, whiten_matrix
from sklearn_gd._data.block import Block
from sklearn_gd._data.matrix import Matrix
from sklearn_gd._data.rows import COPY_LIMIT
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._objective.losses.base import CURVATURE_FLOOR, Loss
from sklearn_gd._types import Array, Floats

ARITHMETIC_EPS = 8  # the rounding of a product with X, in units of eps
# One line's matrix in float32 is only a first, rough preconditioner. With an L2 penalty to
# stand in for them, it leaves out rows that have under this share of the mean curvature.
NEGLIGIBLE_ROW = 0.02


@dataclass(frozen=True)
class Hessian:
    """XᵀHX/Σu + diag(`ridge`), where H holds each row's weighted curvature.

    It acts on one line of θ. Where lines differ in curvature, it takes their mean, or
    else that of one `line`.
    """

    data: DataTerm
    theta: Floats
    ridge: Floats
    line: int | None = field(default=None, kw_only=True)
    #: The curvature that a row far from its target is granted, as a share of its slope.
    floor: float = field(default=CURVATURE_FLOOR, kw_only=True)
    #: Whether columns that differ only by the rounding of their dtype count as different.
    takes_x_as_exact: bool = field(default=False, kw_only=True)

    @property
    def size(self) -> int:
        return len(self.ridge)

    @property
    def multiplications(self) -> float:
        """The work of forming `matrix`, which is none if it is at hand in float64."""
        at_hand = self.data.gram is not None and not self.data.gram_is_single
        return 0 if at_hand else self.data.rows.n_values * self.size

    def curvature(self, block: Block) -> Array:
        """Return the loss's curvature on each row, without its weight."""
        if block.curvature is not None:
            return block.curvature
        loss = self.data.loss
        scores = block.y if loss.is_quadratic else block.X.scores(self.theta)  # any will do
        return loss.curvature(scores, block.y, block.X.xp, self.floor)

    def row_factor(self, block: Block) -> Array:
        """Return each row's entry in H."""
        loss, curvature, xp = self.data.loss, self.curvature(block), block.X.xp
        if self.line is None:
            return block.weighted(loss.mean_curvature(curvature, xp))
        own = loss.hessian_parts(curvature[self.line : self.line + 1, :], xp)[0][0, :]
        # A trace of the mean keeps a line's move finite where its own curvature is gone.
        return block.weighted(own + CURVATURE_FLOOR * loss.mean_curvature(curvature, xp))

    def diagonal(self) -> Floats:
        return self.moments()[1]

    def moments(self) -> tuple[Floats, Floats]:
        """Return the intercept's row and the diagonal: the columns' means and squares."""

        def sums(block: Block) -> tuple[Floats, Floats]:
            factor = self.row_factor(block)[None, :]
            return block.X.sums(factor), block.X.square_sums(factor)

        first, second = map(self._mean, self.data.rows.reduce(sums))
        return first[0] * self.data.fit_intercept, second[0] + self.ridge

    def matrix(self, single: bool = False) -> Floats:
        data = self.data
        if data.gram is not None and (single or not data.gram_is_single):
            matrix = data.gram.copy()
        else:

            def gram(block: Block) -> tuple[Floats]:
                factor = block.weight if data.loss.is_quadratic else self.row_factor(block)
                if single and self.line is not None and self.ridge.any():
                    xp = block.X.xp
                    (kept,) = xp.nonzero(factor >= NEGLIGIBLE_ROW * xp.mean(factor))
                    return (block.X.take(kept).gram(xp.take(factor, kept), single),)
                return (block.X.gram(factor, single),)

            matrix = self._mean(data.rows.reduce(gram, min_rows=2 * self.size)[0])
            matrix[-1] = matrix[:, -1]
        matrix.ravel()[:: self.size + 1] += self.ridge
        return matrix

    def times(self, lines: Floats) -> Floats:
        """Return V·H, for lines V."""
        if not self.multiplications and self.data.gram is not None:
            return np.asarray(lines @ self.data.gram + self.ridge * lines)
        (total,) = self.data.rows.for_scores(len(lines)).reduce(
            lambda block: (block.X.sums(block.X.scores(lines) * self.row_factor(block)),)
        )
        return self._mean(total) + self.ridge * lines

    def times_move(self, move: Floats) -> Floats:
        """Return H·move, for a move in the shape of θ."""
        return self.times(move.reshape(-1, self.size)).reshape(move.shape)

    def measure(self, lines: Floats) -> tuple[Floats, Floats]:
        """Return V·H and V·H·Vᵀ from the rows, with twice the digits of `matrix`."""

        def products(block: Block) -> tuple[Floats, Floats]:
            block = block.converted(single=False)
            scores = block.X.scores(lines)
            changes = scores * self.row_factor(block)
            return block.X.sums(changes), block.X.fetch(changes @ scores.T)

        rows = self.data.rows.for_scores(len(lines))
        outer, inner = rows.reduce(products)
        of_ridge = self.ridge * lines
        return self._mean(outer) + of_ridge, inner / rows.total_weight + of_ridge @ lines.T

    def noise(self, diagonal: Floats) -> Floats:
        """Return the rounding in each column, which goes by its size before any shift."""
        size = np.sqrt(np.maximum(diagonal - self.ridge, 0))
        noise = ARITHMETIC_EPS * self.data.rows.finest_eps * size
        size[..., :-1] += np.abs(self.data.origin) * size[..., -1:]
        if not self.takes_x_as_exact:
            noise[..., :-1] += self.data.column_eps * size[..., :-1]
        return noise

    def restricted(self, kept: Array) -> Self:
        """Return the Hessian on the entries that `kept` marks, the intercept among them."""
        return self._on_columns(np.flatnonzero(kept[:-1]))

    def stored(self) -> Self:
        """Keep each row's curvature for many products, if that takes less memory than X."""
        rows = self.data.rows
        if rows.n_rows * rows.n_scores > max(rows.n_values, COPY_LIMIT):
            return self
        return self._with_curvature()

    def _with_curvature(self) -> Self:
        rows = self.data.rows.through(lambda b: replace(b, curvature=self.curvature(b)))
        return replace(self, data=replace(self.data, rows=rows))

    def _on_columns(self, columns: Array) -> Self:
        if len(columns) == self.data.rows.n_columns:
            return self
        kept = np.append(columns, self.data.rows.n_columns)
        theta = self.theta.take(kept, axis=1)
        loses_scores = np.count_nonzero(theta) < np.count_nonzero(self.theta)
        whole = self._with_curvature() if loses_scores else self
        return replace(
            self, data=whole.data.columns(columns), theta=theta, ridge=self.ridge[kept]
        )

    def _mean(self, total: Floats) -> Floats:
        total /= self.data.rows.total_weight
        if not self.data.fit_intercept:
            total[..., -1] = 0.0
        return total


@dataclass(frozen=True)
class CoupledHessian(Hessian):
    """The whole Hessian, for a loss under which the lines of θ differ or interact.

    It acts on the `entries` of θ, flattened.
    """

    entries: Array

    @cached_property
    def size(self) -> int:
        return int(np.count_nonzero(self.entries))

    @property
    def multiplications(self) -> float:
        return self.data.rows.n_rows * self.size**2

    def diagonal(self) -> Floats:
        def squares(block: Block) -> tuple[Floats]:
            diagonal, _ = self.data.loss.hessian_parts(self.curvature(block), block.X.xp)
            return (block.X.square_sums(block.weighted(diagonal)),)

        total = self._mean(self.data.rows.reduce(squares)[0]) + self.ridge
        return np.asarray(total[self.entries])

    def matrix(self, single: bool = False) -> Floats:
        identity = np.eye(len(self.ridge))
        identity[-1, -1] = self.data.fit_intercept
        picks = [np.flatnonzero(chosen) for chosen in self.entries]

        def features(block: Block) -> list[Array]:
            X, xp = block.X, block.X.xp
            columns = X.scores(identity)
            return [xp.take(columns, xp.asarray(i, device=X.device), axis=0) for i in picks]

        matrix = self.loss_matrix(
            lambda b: (self.curvature(b), b.weight, features(b)), single
        )
        matrix.ravel()[:: self.size + 1] += self._flat_ridge
        return matrix

    def loss_matrix(
        self, read: Callable[[Block], tuple[Array, Array, list[Array]]], single: bool
    ) -> Floats:
        """Return the loss's Hessian over any features.

        `read` gives a block's curvature and weights and, for each line, its features.
        """
        loss = self.data.loss

        def matrix(block: Block) -> tuple[Floats]:
            return (coupled_matrix(loss, block.X, *read(block.converted(False)), single),)

        rows = self.data.rows.for_scores(self.size // 4)
        return np.asarray(rows.reduce(matrix)[0] / rows.total_weight)

    def times(self, lines: Floats) -> Floats:
        return self._products(lines, precise=False)[0]

    def measure(self, lines: Floats) -> tuple[Floats, Floats]:
        return self._products(lines, precise=True)

    def noise(self, diagonal: Floats) -> Floats:
        # All lines read the same stored value, so its rounding cannot tell them apart.
        size = np.sqrt(np.maximum(diagonal - self._flat_ridge, 0))
        return np.asarray(ARITHMETIC_EPS * self.data.rows.finest_eps * size)

    def restricted(self, kept: Array) -> Self:
        entries = np.zeros_like(self.entries)
        entries[self.entries] = kept
        columns = np.flatnonzero(entries[:, :-1].any(axis=0))
        return replace(
            self._on_columns(columns), entries=entries[:, np.append(columns, -1)]
        )

    @cached_property
    def _flat_ridge(self) -> Floats:
        return np.asarray(np.broadcast_to(self.ridge, self.entries.shape)[self.entries])

    @cached_property
    def _positions(self) -> Array:
        return np.flatnonzero(self.entries)

    def _products(self, lines: Floats, precise: bool) -> tuple[Floats, Floats]:
        loss, count, (n_scores, width) = self.data.loss, len(lines), self.entries.shape
        moves = np.zeros((count, n_scores * width))
        moves[:, self._positions] = lines
        moves = moves.reshape(-1, width)

        def products(block: Block) -> tuple[Floats, Floats | float]:
            block = block.converted(single=False) if precise else block
            X, xp = block.X, block.X.xp
            scores = xp.reshape(X.scores(moves), (count, n_scores, -1))
            changes = block.weighted(loss.hessian_times(self.curvature(block), scores, xp))
            outer = X.sums(xp.reshape(changes, (len(moves), -1)))
            if not precise:
                return outer, 0.0
            changes, scores = (xp.reshape(a, (count, -1)) for a in (changes, scores))
            return outer, X.fetch(changes @ scores.T)

        rows = self.data.rows.for_scores(len(moves))
        outer, inner = rows.reduce(products)
        of_ridge = self._flat_ridge * lines
        outer = self._mean(outer).reshape(count, -1).take(self._positions, axis=1)
        return outer + of_ridge, inner / rows.total_weight + of_ridge @ lines.T


def coupled_matrix(
    loss: Loss,
    X: Matrix,
    curvature: Array,
    weight: Array,
    features: list[Array],
    single: bool = False,
) -> Floats:
    """Add up the Hessians of some rows of X, given the `features` of each line of θ."""
    xp = X.xp
    diagonal, p = loss.hessian_parts(curvature, xp)
    p = xp.zeros_like(diagonal) if p is None else p
    if weight is not None:
        diagonal, p = diagonal * weight, p * xp.sqrt(weight)
    if single:  # small numbers go to zero, as their subnormal products would be slow
        diagonal, p = (
            xp.astype(a * xp.astype(a > 1e-15, a.dtype), X.single) for a in (diagonal, p)
        )
        features = [xp.astype(lines, X.single, copy=False) for lines in features]
    stacked = xp.concat([lines * p[c, :] for c, lines in enumerate(features)])
    total, start = X.fetch(stacked @ stacked.T), 0
    total *= -1
    for c, lines in enumerate(features):
        own = slice(start, start := start + lines.shape[0])
        total[own, own] = X.fetch((lines * diagonal[c, :]) @ lines.T)
    return total


def exact_hessian(data: DataTerm, theta: Floats, ridge: Floats) -> Hessian:
    """Return the Hessian on all of θ, in the smallest form that is exact."""
    if data.lines_share_hessian:
        return Hessian(data, theta, ridge)
    return CoupledHessian(data, theta, ridge, np.ones(theta.shape, dtype=bool))


def whiten_hessian(hessian: Hessian, matrix: Floats | None = None) -> Whitening:
    """Factor a Hessian to the accuracy of the data, given its `matrix` if at hand."""
    matrix = hessian.matrix() if matrix is None else matrix
    noise, eps = hessian.noise(matrix.diagonal()), hessian.data.rows.finest_eps
    return whiten_matrix(matrix, hessian.measure, noise, eps)


def require_range(data: DataTerm, diagonal: Floats, gradient: Floats | None = None) -> None:
    """Refuse columns whose squares float64 cannot hold."""
    if not np.isfinite(diagonal.sum()):
        data.require_finite()
        raise ValueError(
            "X has values too large to square in floating point (about 1e150 or more). "
            "Rescale those columns."
        )
    if gradient is not None and data.loss.is_quadratic and diagonal.min() < 1e-300:
        vanished = (diagonal < 1e-300) & gradient.any(axis=0)
        if vanished.any():
            raise ValueError(
                f"Column {vanished.argmax()} of X has values too small to square in "
                "floating point (about 1e-150 or less). Rescale it."
            )
