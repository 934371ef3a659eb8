"""The multinomial loss's whole Hessian, in which classes interact."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from sklearn_gd._curvature.models import Preconditioned, Whitened
from sklearn_gd._curvature.whitening import cholesky_solver
from sklearn_gd._data.blocks import Block
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.losses import MultinomialLoss
from sklearn_gd._types import Array, Floats

# With an L2 penalty to stand in for them, rows that have less than this share of the
# mean row's curvature are left out. That can only overstate the gap.
NEGLIGIBLE_ROW = 0.02
LEAST_PIVOT, LEAST_SINGLE_PIVOT = 1e-7, 1e-4


class Coupled(Preconditioned):
    """The Hessian over features that are already whitened.

    Only differences between classes matter, so the last class is held still.
    """

    is_exact = True

    def __init__(self, shared: Whitened, solve: Callable[[Floats], Floats]) -> None:
        self.cost, self.diagonal = shared.cost, shared.diagonal
        self._whitening, self._solve = shared.whitening, solve

    def solve(self, gradient: Floats) -> Floats:
        lines = self._whitening.lines
        whitened = gradient[:-1] @ lines.T
        solution = np.zeros_like(gradient)
        solution[:-1] = self._solve(whitened.ravel()).reshape(whitened.shape) @ lines
        return self._whitening.shortened(solution)


class Coupler:
    """Builds `Coupled` models as cheaply as accuracy allows.

    It tries the last whitening again, and single precision, until a small pivot
    shows that they no longer serve.
    """

    def __init__(self, whiten: Callable[[Point], Whitened | None], single: bool) -> None:
        self._whiten, self._single = whiten, single
        self._shared: Whitened | None = None

    def __call__(self, point: Point) -> Coupled | None:
        is_fresh = self._shared is None
        if (shared := self._shared or self._whiten(point)) is None:
            return None
        hessian = _hessian(shared, point, self._single)
        solve, pivots = cholesky_solver(hessian)
        self._shared = shared if pivots.min() > LEAST_PIVOT else None
        if self._single and not (pivots / hessian.diagonal()).min() > LEAST_SINGLE_PIVOT:
            self._single = False
        elif self._shared or is_fresh:
            return Coupled(shared, solve)
        return self(point)


def _hessian(shared: Whitened, point: Point, single: bool) -> Floats:
    cost, lines, n_classes = shared.cost, shared.whitening.lines, len(point.theta)
    rows, ridge = cost.rows, cost.ridge * lines @ lines.T
    thin = cost.penalty.l2 > 0 and single  # that is, large and well conditioned
    (total,) = rows.reduce(partial(_whitened_block, point.theta, lines, thin, single))
    hessian: Floats = total
    hessian /= rows.total_weight
    by_class = hessian.reshape(n_classes - 1, len(lines), n_classes - 1, len(lines))
    by_class -= ridge[:, None, :] / n_classes
    # Whitening made the mean class's curvature one. Far below that lies only rounding.
    ridge.ravel()[:: len(lines) + 1] += 1000 * rows.finest_eps
    for c in range(n_classes - 1):
        by_class[c, :, c, :] += ridge
    return hessian


def _whitened_block(
    theta: Floats, lines: Floats, thin: bool, single: bool, block: Block
) -> tuple[Floats]:
    block, xp = block.converted(single=False), block.xp
    features = block.scores(lines)
    p, diagonal = weighted_hessians(block, theta)
    if thin:
        size = xp.sum(diagonal, axis=0) * xp.sum(features * features, axis=0)
        (kept,) = xp.nonzero(size >= NEGLIGIBLE_ROW * xp.mean(size))
        features, p, diagonal = (xp.take(a, kept, axis=1) for a in (features, p, diagonal))
    if single:  # small numbers go to zero, as their subnormal products would be slow
        p, diagonal = (
            xp.where(part > 1e-15, part, xp.zeros_like(part)) for part in (p, diagonal)
        )
        features, p, diagonal = (xp.astype(a, xp.float32) for a in (features, p, diagonal))
    return (class_hessian(block, p, diagonal, [features] * (len(theta) - 1)),)


def weighted_hessians(block: Block, theta: Floats) -> tuple[Array, Array]:
    """Return p and the diagonal for which each row's Hessian is -ppᵀ off the diagonal."""
    p, diagonal = MultinomialLoss().hessian(block.scores(theta), block.y, block.xp)
    if block.weight is None:
        return p, diagonal
    return p * block.xp.sqrt(block.weight), diagonal * block.weight


def class_hessian(block: Block, p: Array, diagonal: Array, features: list[Array]) -> Floats:
    """Return a block's Hessian, given each class's features as lines."""
    stacked = block.xp.concat([lines * p[c, :] for c, lines in enumerate(features)])
    hessian = block.fetch(stacked @ stacked.T)
    hessian *= -1
    start = 0
    for c, lines in enumerate(features):
        own = slice(start, start := start + lines.shape[0])
        hessian[own, own] = block.fetch((lines * diagonal[c, :]) @ lines.T)
    return hessian
