"""Curvature models for a smooth J, from the cheapest to the most exact."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from sklearn_gd._curvature.whitening import Split, Whitening, split, whiten
from sklearn_gd._data.blocks import Block
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.cost import Cost
from sklearn_gd._types import SINGLE_EPS, Floats

# How far the mean class's curvature may overstate a rare class's.
RARE_CLASS_MARGIN = 1e4

# Measuring more weak directions than this costs as much as double precision.
MAX_WEAK_IN_SINGLE = 24

# A column whose values are within this factor of the usual column's is left unscaled
# when the solution must have the least norm.
USUAL_UNITS = 100.0


class Minimum(NamedTuple):
    """Where a model has its minimum, and what that says of the gap J - J*."""

    move: Floats
    #: The fall in J that the model predicts.
    fall: float
    #: How many times larger the gap may be.
    margin: float = 1.0
    #: What the gap cannot exceed.
    bound: float = inf


class Model(ABC):
    """A quadratic model of J about a point."""

    #: The curvature along each column of θ.
    diagonal: Floats
    #: Whether its moves put coefficients exactly at zero.
    has_exact_zeros = False

    @abstractmethod
    def minimum(self, point: Point) -> Minimum:
        """Find the minimum, given the gradient at `point`."""

    def least_norm(self, theta: Floats) -> Floats:
        """Return θ without whatever the model knows to have no effect."""
        return theta

    def covers(self, point: Point) -> bool:
        """Whether the model includes every coefficient that should move from here."""
        return True


class Preconditioned(Model):
    """A model that can apply the inverse of its curvature to a gradient."""

    is_exact = False
    cost: Cost
    mean: Floats  # of each column, weighted by curvature

    @abstractmethod
    def solve(self, gradient: Floats) -> Floats:
        """Return the inverse curvature times the gradient."""

    def minimum(self, point: Point) -> Minimum:
        gradient = point.gradient
        if not self.cost.loss.couples_scores:
            move = -self.solve(gradient)
        else:
            # What all classes share has no effect on the loss, so its best value is 0.
            n_classes = len(gradient)
            move = self.solve(gradient.sum(axis=0) / n_classes - gradient)
            move -= (move + point.theta).sum(axis=0) / n_classes
        fall = abs(float(np.vdot(move, gradient))) / 2
        if self.is_exact:
            return Minimum(move, fall)
        return Minimum(move, fall, margin=1e8, bound=self._bound(gradient))

    def _bound(self, gradient: Floats) -> float:
        """J is at least as curved as its L2 penalty, which bounds the gap."""
        if not (l2 := self.cost.penalty.l2):
            return inf
        intercept = gradient[:, -1:]
        centred = gradient[:, :-1] - intercept * self.mean
        bound = np.vdot(centred, centred) / l2
        if self.cost.fit_intercept:
            margin = RARE_CLASS_MARGIN if self.cost.loss.couples_scores else 1.0
            bound += margin * np.vdot(intercept, intercept) / self.diagonal[-1]
        return float(bound) / 2


class Diagonal(Preconditioned):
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
        filled = block.with_values(block.X.copy() != 0).converted(single=False)
        return (filled.sums(filled.weighted(np.ones_like(filled.y[:1])))[0],)

    # Counting a dense X's zeros would take a pass, to learn that there are few.
    counts = cost.rows.reduce(count)[0] if cost.rows.is_sparse else np.ones(cost.shape[1])
    varies = variance > 0
    if not varies.any():
        return variance
    units = variance * counts[-1] / np.where(varies, counts[:-1], 1)
    ratio = units / np.median(units[varies])
    usual = (ratio > USUAL_UNITS**-2) & (ratio < USUAL_UNITS**2)
    return np.where(usual, np.mean(variance[usual]), variance)


class Whitened(Preconditioned):
    """One full curvature matrix for all lines of θ. Exact, unless classes interact."""

    def __init__(
        self, cost: Cost, whitening: Whitening, diagonal: Floats, mean: Floats
    ) -> None:
        self.cost, self.whitening = cost, whitening
        self.diagonal, self.mean = diagonal, mean
        self.is_exact = not cost.loss.couples_scores

    def solve(self, gradient: Floats) -> Floats:
        lines = self.whitening.lines
        return self.whitening.shortened(gradient @ lines.T @ lines)

    def least_norm(self, theta: Floats) -> Floats:
        return self.whitening.shortened(theta * (self.diagonal > 0))


class Whitener:
    """Builds `Whitened` models, in single precision for as long as that is enough."""

    def __init__(self, single: bool) -> None:
        self._single = single

    def __call__(self, cost: Cost, sampled: bool, point: Point) -> Whitened | None:
        """Return None if a sample misses some direction, as it may a rare column."""
        single = self._single and not cost.has_gram(single=False)
        gram = cost.gram(point.theta, single)
        diagonal = gram.diagonal()
        noise, eps = column_noise(cost, diagonal), cost.rows.finest_eps
        if not single:
            require_range(cost, diagonal, None if sampled else point.gradient)
            first = split(gram, noise, eps)
        elif (split_single := split_if_single_serves(cost, gram)) is None:
            self._single = False
            return self(cost, sampled, point)
        else:
            first = split_single
        whitening = whiten(first, partial(cost.gram_times, point.theta), noise, eps)
        if sampled and len(whitening.lines) < cost.rows.n_columns + cost.fit_intercept:
            return None
        return Whitened(cost, whitening, diagonal, gram[-1, :-1] / (gram[-1, -1] or 1.0))


def split_if_single_serves(cost: Cost, gram: Floats) -> Split | None:
    """Split a single-precision Gram matrix, unless it would be better to start again."""
    diagonal = gram.diagonal()
    live = diagonal[: len(gram) - (not cost.fit_intercept)]
    if not (live.min() > 1e-25 and live.max() < np.inf):
        return None
    first = split(gram, column_noise(cost, diagonal), SINGLE_EPS)
    # With no penalty a weak direction may be null, which takes many passes to show.
    return first if len(first.weak) <= MAX_WEAK_IN_SINGLE * bool(cost.penalty.l2) else None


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
    first = Split(basis[:0], basis, cost.rows.finest_eps)
    whitening = whiten(first, measure, column_noise(cost, diagonal), cost.rows.finest_eps)
    return Whitened(cost, whitening, diagonal, mean)


def column_noise(cost: Cost, diagonal: Floats) -> Floats:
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
