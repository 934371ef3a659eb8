"""The losses, as functions of scores z and targets y alone.

Both have the rows on their last axis. `xp` is their array namespace.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from sklearn_gd._types import Array

# Beyond this, log(1 + eᵗ) is t to the last digit.
SATURATION = 40.0

# A row that is confidently wrong has a slope but no curvature to speak of. Granting it
# this share of its slope keeps a Newton move finite.
CURVATURE_FLOOR = 1e-6


class Loss(ABC):
    """A convex loss for each row."""

    #: An upper bound on the second derivative.
    max_curvature: float
    #: Whether the second derivative is constant.
    is_quadratic = False
    #: Whether y holds classes, which a hyperplane may separate.
    is_log_loss = False
    #: Whether a row's scores interact, so that only their differences matter.
    couples_scores = False
    #: Roughly the nanoseconds that one score takes, for planning.
    nanoseconds: float

    @abstractmethod
    def value_and_slope(self, z: Array, y: Array, xp: Any) -> tuple[Array, Array]:
        """Return the losses, and their derivatives by z. May overwrite z."""

    @abstractmethod
    def curvature(self, z: Array, y: Array, xp: Any) -> Array:
        """Return one second derivative for each row: the mean, if it has several."""


class SquaredLoss(Loss):
    """½(z - y)², for one or more outputs."""

    max_curvature = 1.0
    is_quadratic = True
    nanoseconds = 1.0

    def value_and_slope(self, z: Array, y: Array, xp: Any) -> tuple[Array, Array]:
        z -= y
        return 0.5 * z * z, z

    def curvature(self, z: Array, y: Array, xp: Any) -> Array:
        return xp.ones_like(z[0, :])


class BinaryLoss(Loss):
    """log(1 + exp(yz)), where y is -1 for the second class and +1 for the first."""

    max_curvature = 0.25
    is_log_loss = True
    nanoseconds = 3.0

    def value_and_slope(self, z: Array, y: Array, xp: Any) -> tuple[Array, Array]:
        z *= y
        odds = xp.exp(at_most(z, SATURATION, xp))  # against the row's own class
        losses = xp.maximum(xp.log1p(odds), z)
        odds /= odds + 1.0
        odds *= y
        return losses, odds

    def curvature(self, z: Array, y: Array, xp: Any) -> Array:
        odds = xp.exp(at_most(z * y, SATURATION, xp))[0, :]
        right = 1.0 / (odds + 1.0)
        return odds * right * at_least(right, CURVATURE_FLOOR, xp)


class MultinomialLoss(Loss):
    """log Σ exp(z) - z[y], where y is the position of the row's class."""

    max_curvature = 0.5
    is_log_loss = True
    couples_scores = True
    nanoseconds = 3.0

    def value_and_slope(self, z: Array, y: Array, xp: Any) -> tuple[Array, Array]:
        # The other classes are summed apart from the row's own: 1 - p would lose the
        # small losses of rows that are classified with confidence.
        own = _OwnClass(y, z, xp)
        z -= xp.max(z, axis=0)
        own_score = own.get(z)
        odds = own.set(xp.exp(z), xp.zeros_like(own_score))
        others = xp.sum(odds, axis=0)
        excess = others + xp.expm1(own_score)
        odds = own.set(odds, -others)
        odds *= 1.0 / (excess + 1.0)
        return (xp.log1p(excess) - own_score)[None, :], odds

    def curvature(self, z: Array, y: Array, xp: Any) -> Array:
        _, diagonal = self.hessian(z, y, xp)
        return xp.sum(diagonal, axis=0) / (z.shape[0] - 1)

    def hessian(self, z: Array, y: Array, xp: Any) -> tuple[Array, Array]:
        """Return p and the diagonal of diag(p) - ppᵀ, each row's second derivative."""
        _, slope = self.value_and_slope(z, y, xp)
        slope *= 1 - CURVATURE_FLOOR
        size = xp.abs(slope)  # p for the other classes, and 1 - p for the row's own
        return slope + one_hot(y, z, xp), size * (1.0 - size)


class _OwnClass:
    """Reads and writes the entry of each row's own class."""

    def __init__(self, y: Array, like: Array, xp: Any) -> None:
        n_rows, self._xp = like.shape[1], xp
        rows = xp.arange(n_rows, dtype=xp.int64, device=y.device)
        self._index = xp.astype(y[0, :], xp.int64) * n_rows + rows
        self._y = y

    def get(self, values: Array) -> Array:
        return self._xp.take(self._xp.reshape(values, (-1,)), self._index)

    def set(self, values: Array, own: Array) -> Array:
        if self._xp is not np:  # the array API cannot assign by index
            return self._xp.where(one_hot(self._y, values, self._xp) == 1, own, values)
        flat = values.reshape(-1)
        flat[self._index] = own
        return flat.reshape(values.shape)


# PyTorch's minimum and maximum take no scalar, and NumPy's clip is slow on few values.
def at_most(values: Array, limit: float, xp: Any) -> Array:
    """Return `values`, lowered to `limit` where they exceed it."""
    return np.minimum(values, limit) if xp is np else xp.clip(values, max=limit)


def at_least(values: Array, limit: float, xp: Any) -> Array:
    """Return `values`, raised to `limit` where they fall short of it."""
    return np.maximum(values, limit) if xp is np else xp.clip(values, min=limit)


def one_hot(y: Array, like: Array, xp: Any) -> Array:
    """Return ones where a line of `like` is the row's class, and zeros elsewhere."""
    classes = xp.arange(like.shape[0], dtype=y.dtype, device=y.device)
    return xp.astype(y == classes[:, None], like.dtype)
