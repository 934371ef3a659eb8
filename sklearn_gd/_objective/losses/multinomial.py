"""The log loss for three or more classes."""

from math import log
from typing import Any

import numpy as np

from sklearn_gd._objective.losses.base import (
    CURVATURE_FLOOR,
    ClassLoss,
    at_least,
    at_most,
    p_log_p,
    rest_log_rest,
)
from sklearn_gd._types import EPS, Array, Floats

# The probability at which a class of no weight starts: too small to add to J.
ABSENT_SHARE = EPS**2


class MultinomialLoss(ClassLoss):
    """log Σ exp(z) - z[y], where y is the position of the row's class.

    1 - p would lose the small losses of rows that are classified with confidence, so
    everything here adds up the other classes apart from the row's own.
    """

    max_curvature = 0.5
    is_shift_invariant = True

    def __init__(self, n_classes: int) -> None:
        self._n_classes = n_classes
        self.value_at_zero = log(n_classes)

    def value_and_slope(self, z: Array, y: Array, xp: Any) -> tuple[Array, Array]:
        own = _own_entries(y, xp)
        z -= xp.max(z, axis=0)
        own_score = _at(z, own, xp)
        odds = self._with_own(xp.exp(z), xp.zeros_like(own_score), own, y, xp)
        others = xp.sum(odds, axis=0)
        excess = others + xp.expm1(own_score)
        odds = self._with_own(odds, -others, own, y, xp)
        odds *= 1.0 / (excess + 1.0)
        return (xp.log1p(excess) - own_score)[None, :], odds

    def second_derivative(self, z: Array, y: Array, xp: Any) -> Array:
        """The Hessian is diag(p) - ppᵀ. The slopes say what p is, in all its digits."""
        return self.value_and_slope(z, y, xp)[1]

    def curvature(
        self, z: Array, y: Array, xp: Any, floor: float = CURVATURE_FLOOR
    ) -> Array:
        slope = self.second_derivative(z, y, xp)
        # Take a row's own class to have a probability of at least `floor`.
        slope *= (1 - floor) / at_least(-_at(slope, _own_entries(y, xp), xp), 1 - floor, xp)
        return slope

    def hessian_times(self, curvature: Array, change: Array, xp: Any) -> Array:
        own = xp.astype(curvature < 0, curvature.dtype)
        change = change - xp.sum(change * own, axis=-2, keepdims=True)
        change -= xp.sum(change * curvature, axis=-2, keepdims=True)
        change *= curvature + own
        return change

    def hessian_parts(self, curvature: Array, xp: Any) -> tuple[Array, Array]:
        size = xp.abs(curvature)  # p for the other classes, and 1 - p for the row's own
        return size * (1.0 - size), curvature + xp.astype(curvature < 0, curvature.dtype)

    def mean_curvature(self, curvature: Array, xp: Any) -> Array:
        size = xp.abs(curvature)
        return xp.sum(size * (1.0 - size), axis=0) / (self._n_classes - 1)

    def dual(self, slope: Array, y: Array, xp: Any) -> tuple[Array, Array]:
        own = _own_entries(y, xp)
        p = self._with_own(at_least(slope, 0.0, xp), xp.zeros_like(y[0, :]), own, y, xp)
        wrong = xp.sum(p, axis=0)
        p /= at_least(wrong, 1.0, xp)
        wrong = at_most(wrong, 1.0, xp)
        conjugate = xp.sum(p_log_p(p, xp), axis=0) + rest_log_rest(wrong, xp)
        return self._with_own(p, -wrong, own, y, xp), conjugate[None, :]

    def responses(self, y: Array, xp: Any) -> Array:
        classes = xp.arange(self._n_classes, dtype=y.dtype, device=y.device)
        return xp.astype(y == classes[:, None], y.dtype)

    def link(self, mean: Floats) -> Floats:
        scores: Array = np.log(np.maximum(mean, ABSENT_SHARE))
        return np.asarray(scores - scores.mean())

    def margins(self, z: Array, y: Array, xp: Any) -> Array:
        return _at(z, _own_entries(y, xp), xp) - z

    def _with_own(self, values: Array, new: Array, own: Array, y: Array, xp: Any) -> Array:
        """Overwrite the entry of each row's own class."""
        if xp is not np:  # the array API cannot assign by index
            return xp.where(self.responses(y, xp) == 1, new, values)
        flat = values.reshape(-1)
        flat[own] = new
        return flat.reshape(values.shape)


def _at(values: Array, entries: Array, xp: Any) -> Array:
    return values.take(entries) if xp is np else xp.take(xp.reshape(values, (-1,)), entries)


def _own_entries(y: Array, xp: Any) -> Array:
    """Locate each row's own class among the flattened scores."""
    n_rows = y.shape[1]
    rows = xp.arange(n_rows, dtype=xp.int64, device=y.device)
    return xp.astype(y[0, :], xp.int64) * n_rows + rows
