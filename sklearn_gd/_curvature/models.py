"""Curvature models for a smooth J, from the cheapest to the most exact."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import lapack, qr

from sklearn_gd._curvature.whitening import Split, split, whiten
from sklearn_gd._data.blocks import Block
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.cost import Cost
from sklearn_gd._objective.losses import MultinomialLoss
from sklearn_gd._types import EPS, Array, Floats

SINGLE_EPS = float(np.finfo(np.float32).eps)

# A rough model may overstate the curvature along some direction by this factor before
# the gap that it reports is too small.
ROUGH_MARGIN = 1e8

# A column whose values are within this factor of the usual column's is left unscaled
# when the solution must have the least norm.
USUAL_UNITS = 100.0


class Model(ABC):
    """A quadratic model of J about a point."""

    #: The curvature along each column of θ.
    diagonal: Floats

    @abstractmethod
    def minimum(self, point: Point) -> tuple[Floats, float]:
        """Return the move to the model's minimum, and an estimate of J - J*."""

    def covers(self, point: Point) -> bool:
        """Whether the model includes every coefficient that should move from here."""
        return True


class _Preconditioned(Model):
    """A model that can apply the inverse of its curvature to a gradient."""

    is_exact = False
    cost: Cost
    mean: Floats  # of each column, weighted by curvature

    @abstractmethod
    def solve(self, gradient: Floats) -> Floats:
        """Return the inverse curvature times the gradient."""

    def minimum(self, point: Point) -> tuple[Floats, float]:
        gradient = point.gradient
        if not self.cost.loss.couples_scores:
            move = -self.solve(gradient)
        else:
            # What all classes share has no effect on the loss, so its best value is 0.
            n_classes = len(gradient)
            move = self.solve(gradient.sum(axis=0) / n_classes - gradient)
            move -= (move + point.theta).sum(axis=0) / n_classes
        gap = abs(float(np.vdot(move, gradient))) / 2
        return move, gap if self.is_exact else self._cautious(gap, gradient)

    def _cautious(self, gap: float, gradient: Floats) -> float:
        """Widen a rough estimate, but not past the bound that an L2 penalty gives."""
        gap *= ROUGH_MARGIN
        if l2 := self.cost.penalty.l2:
            intercept = gradient[:, -1:]
            centred = gradient[:, :-1] - intercept * self.mean
            bound = np.vdot(centred, centred) / l2
            if self.cost.fit_intercept:
                # A rare class has far less curvature than the mean.
                margin = ROUGH_MARGIN**0.5 if self.cost.loss.couples_scores else 1.0
                bound += margin * np.vdot(intercept, intercept) / self.diagonal[-1]
            gap = min(gap, float(bound) / 2)
        return gap


class Diagonal(_Preconditioned):
    """Centres and scales each column, and ignores how columns correlate."""

    def __init__(self, cost: Cost, point: Point) -> None:
        self.cost = cost
        curvature, self.mean, variance = cost.moments(point.theta)
        self.diagonal = np.append(curvature * variance + cost.penalty.l2, curvature)
        require_range(cost, self.diagonal)
        scale = self.diagonal.copy()
        if cost.loss.is_quadratic and cost.penalty.is_zero:
            scale[:-1] = _common_scale(cost, variance)
        self._inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)

    def solve(self, gradient: Floats) -> Floats:
        solution = gradient.copy()
        solution[:, :-1] -= gradient[:, -1:] * self.mean
        solution *= self._inverse
        solution[:, -1] -= solution[:, :-1] @ self.mean
        return solution


def _common_scale(cost: Cost, variance: Floats) -> Floats:
    """Give columns one scale, because scaling them apart loses the least norm.

    Columns in outlandish units keep their own, or the descent would never end.
    """

    def count(block: Block) -> tuple[Floats]:
        filled = block.with_values(block.X != 0).converted(single=False)
        return (filled.sums(filled.weighted(filled.xp.ones_like(filled.y[:1, :])))[0],)

    (counts,) = cost.rows.reduce(count)
    varies = variance > 0
    if not varies.any():
        return variance
    units = variance * counts[-1] / np.where(varies, counts[:-1], 1)
    ratio = units / np.median(units[varies])
    usual = (ratio > USUAL_UNITS**-2) & (ratio < USUAL_UNITS**2)
    return np.where(usual, np.mean(variance[usual]), variance)


class Whitened(_Preconditioned):
    """One full curvature matrix for all lines of θ. Exact, unless classes interact."""

    def __init__(self, cost: Cost, lines: Floats, diagonal: Floats, mean: Floats) -> None:
        self.cost, self.lines, self.diagonal, self.mean = cost, lines, diagonal, mean
        self.is_exact = not cost.loss.couples_scores

    def solve(self, gradient: Floats) -> Floats:
        return gradient @ self.lines.T @ self.lines


class Whitener:
    """Builds `Whitened` models, in single precision for as long as that is enough."""

    def __init__(self, single: bool) -> None:
        self.single = single

    def __call__(self, cost: Cost, point: Point, sampled: bool) -> Whitened | None:
        """Return None if a sample misses some direction, as it may a rare column."""
        rows = cost.rows
        gram = cost.gram(point.theta, self.single)
        diagonal = gram.diagonal().copy()
        noise = _column_noise(cost, diagonal)
        if self.single:
            live = diagonal[: len(gram) - (not cost.fit_intercept)]
            in_range = 1e-25 < live.min() and live.max() < np.inf
            first = split(gram, noise, SINGLE_EPS) if in_range else None
            if first is None or len(first.weak):
                self.single = False
                return self(cost, point, sampled)
        else:
            require_range(cost, diagonal, None if sampled else point.gradient)
            first = split(gram, noise, rows.finest_eps)
        lines = whiten(first, partial(cost.gram_times, point.theta), noise, rows.finest_eps)
        if sampled and len(lines) < rows.n_columns + cost.fit_intercept:
            return None
        return Whitened(cost, lines, diagonal, gram[-1, :-1] / (gram[-1, -1] or 1.0))


def whiten_row_span(cost: Cost, point: Point) -> Whitened:
    """Build an exact model for few rows and many columns.

    Every gradient lies in the span of the rows and of θ, so only that is whitened.
    """
    curvature, mean, variance = cost.moments(point.theta)
    diagonal = np.append(curvature * (variance + mean**2) + cost.penalty.l2, curvature)
    require_range(cost, diagonal)
    block = cost.rows.gather(cost.rows.n_rows).on_host()
    span = np.array(block.dense(), dtype=np.float64)
    if cost.fit_intercept:
        span = span[1:] - span[0]
    if cost.penalty.l2:
        w = point.theta[:, :-1]
        span = np.vstack([span, w[w.any(axis=1)]])
    # With the largest columns first, QR is accurate for each column in its own units.
    order = np.argsort(-variance)
    basis = np.zeros((len(span) + cost.fit_intercept, len(diagonal)))
    q = qr(span[:, order].T, mode="economic", pivoting=True, check_finite=False)[0]
    basis[: len(span), order] = q.T
    basis[len(span) :, -1] = 1.0

    measure = partial(cost.gram_times, point.theta)
    first = Split(basis[:0], basis)
    lines = whiten(first, measure, _column_noise(cost, diagonal), cost.rows.finest_eps)
    return Whitened(cost, lines, diagonal, mean)


class Coupled(_Preconditioned):
    """The multinomial loss's whole Hessian, over features that are already whitened.

    Only differences between classes matter, so the last class is held still.
    """

    is_exact = True

    def __init__(self, shared: Whitened, point: Point) -> None:
        self.cost, self.diagonal, self._lines = shared.cost, shared.diagonal, shared.lines
        cost, lines, n_classes = self.cost, self._lines, len(point.theta)

        def block_hessian(block: Block) -> tuple[Floats]:
            block = block.converted(single=False)
            features = block.scores(lines)
            return (class_hessian(block, point.theta, [features] * (n_classes - 1)),)

        (hessian,) = cost.rows.reduce(block_hessian)
        hessian /= cost.rows.total_weight
        if cost.penalty.l2:
            centring = np.eye(n_classes - 1) - 1 / n_classes
            hessian += np.kron(centring, cost.ridge * lines @ lines.T)
        # Whitening made the mean class's curvature one. Far below that lies only rounding.
        hessian.ravel()[:: len(hessian) + 1] += 1000 * cost.rows.finest_eps
        self._solve = cholesky_solver(hessian, cost.rows.finest_eps)

    def solve(self, gradient: Floats) -> Floats:
        whitened = gradient[:-1] @ self._lines.T
        solution = np.zeros_like(gradient)
        solution[:-1] = self._solve(whitened.ravel()).reshape(whitened.shape) @ self._lines
        return solution


def class_hessian(block: Block, theta: Floats, features: list[Array]) -> Floats:
    """Return a block's multinomial Hessian, given each class's features as lines."""
    xp = block.xp
    p, diagonal = MultinomialLoss().hessian(block.scores(theta), block.y, xp)
    if block.weight is not None:
        p, diagonal = p * xp.sqrt(block.weight), diagonal * block.weight
    stacked = xp.concat([lines * p[c, :] for c, lines in enumerate(features)])
    hessian = -block.fetch(stacked @ stacked.T)
    start = 0
    for c, lines in enumerate(features):
        own = slice(start, start := start + lines.shape[0])
        hessian[own, own] = block.fetch((lines * diagonal[c, :]) @ lines.T)
    return hessian


def cholesky_solver(matrix: Floats, damping: float = EPS) -> Callable[[Floats], Floats]:
    """Factor a semi-definite matrix, its diagonal raised by the least share that works."""
    diagonal = np.maximum(matrix.diagonal(), 1e-300)
    failed = True
    while failed and damping < 1:
        damping *= 100
        damped = matrix.T.copy(order="F")
        np.fill_diagonal(damped, diagonal * (1 + damping))
        factor, failed = lapack.dpotrf(damped, lower=1, overwrite_a=1, clean=0)
    return lambda values: lapack.dpotrs(factor, values, lower=1)[0]


def _column_noise(cost: Cost, diagonal: Floats) -> Floats:
    """Return the rounding in each column, which goes by its size before any shift."""
    size = np.sqrt(np.maximum(diagonal - cost.ridge, 0))
    if cost.origin is not None:
        size[:-1] += np.abs(cost.origin) * size[-1]
    return (cost.rows.data_eps + 8 * cost.rows.finest_eps) * size


def require_range(cost: Cost, diagonal: Floats, gradient: Floats | None = None) -> None:
    """Refuse columns whose squares float64 cannot hold."""
    if not np.isfinite(diagonal.sum()):
        cost.require_finite()
        raise ValueError(
            "X has values too large to square in floating point (about 1e150 or more). "
            "Rescale those columns."
        )
    if gradient is not None and cost.loss.is_quadratic and diagonal.min() < 1e-300:
        vanished = (diagonal < 1e-300) & gradient.any(axis=0)
        if vanished.any():
            raise ValueError(
                f"Column {vanished.argmax()} of X has values too small to square in "
                "floating point (about 1e-150 or less). Rescale it."
            )
