"""What a loss is: a function of scores z and targets y alone, which never sees X.

Both have a line for each output or class, and the rows on their last axis. `xp` is
their array namespace.
"""

from abc import ABC, abstractmethod
from math import inf
from typing import Any

import numpy as np

from sklearn_gd._types import Array, Floats

# A row far from its target may have a slope but no curvature to speak of. Granting it
# this share of its slope keeps a Newton move finite, and leaves other moves as they were.
CURVATURE_FLOOR = 1e-6


class Loss(ABC):
    """A convex loss for each row, never negative. Only three methods are required."""

    #: An upper bound on the second derivative, if there is one.
    max_curvature = inf
    #: Whether the second derivative is one everywhere.
    is_quadratic = False
    #: Whether the slope is bounded, so that no fixed rate makes the loss run away.
    has_bounded_slope = False
    #: Whether adding one number to all of a row's scores changes nothing.
    is_shift_invariant = False
    #: The loss of a score of zero, if that is the same for every target.
    value_at_zero: float | None = None
    #: Roughly the nanoseconds that one score takes, for planning.
    nanoseconds = 3.0

    @abstractmethod
    def value_and_slope(self, z: Array, y: Array, xp: Any) -> tuple[Array, Array]:
        """Return the losses, and their derivatives by z. May overwrite z."""

    @abstractmethod
    def second_derivative(self, z: Array, y: Array, xp: Any) -> Array:
        """Return the derivatives of the slopes."""

    @abstractmethod
    def dual(self, slope: Array, y: Array, xp: Any) -> tuple[Array, Array]:
        """Clip slopes to those that the loss can have. Return them and their conjugate.

        The conjugate of a slope is the largest value, over z, of slope·z - loss(z).
        """

    def encode(self, y: Array) -> Array:
        """Return the targets as the other methods take them, or refuse invalid ones."""
        return y

    def responses(self, y: Array, xp: Any) -> Array:
        """Return the values whose mean a model with no features should predict."""
        return y

    def link(self, mean: Floats) -> Floats:
        """Return the scores that predict that mean: the best intercept, or near it."""
        return mean

    def curvature(
        self, z: Array, y: Array, xp: Any, floor: float = CURVATURE_FLOOR
    ) -> Array:
        """Return each row's Hessian, in the form that the next methods take.

        No row asks to move its score by much more than 1/`floor`.
        """
        second = self.second_derivative(z, y, xp)
        losses, slopes = self.value_and_slope(z, y, xp)
        size = at_least(xp.abs(losses) + xp.abs(slopes), tiny(z, xp), xp)
        return xp.maximum(second, floor * slopes * (slopes / size))

    def hessian_times(self, curvature: Array, change: Array, xp: Any) -> Array:
        """Return how the slopes respond to a change in the scores, or a stack of them."""
        return curvature * change

    def hessian_parts(self, curvature: Array, xp: Any) -> tuple[Array, Array]:
        """Return the Hessian's diagonal, and any p for which the rest of it is -ppᵀ."""
        return curvature, None

    def mean_curvature(self, curvature: Array, xp: Any) -> Array:
        """Return one number for each row, to stand for its Hessian on every line."""
        return curvature[0, :] if curvature.shape[0] == 1 else xp.mean(curvature, axis=0)


class ClassLoss(Loss):
    """A loss for classes. It falls for ever as a row's own class pulls ahead."""

    has_bounded_slope = True

    @abstractmethod
    def margins(self, z: Array, y: Array, xp: Any) -> Array:
        """Return the lead of each row's own class over each rival.

        Applied to margins, it returns scores that have them.
        """


def at_most(values: Array, limit: float, xp: Any) -> Array:
    """Return `values`, lowered to `limit` where they exceed it."""
    return xp.minimum(values, limit if xp is np else _beside(values, limit, xp))


def at_least(values: Array, limit: float, xp: Any) -> Array:
    """Return `values`, raised to `limit` where they fall short of it."""
    return xp.maximum(values, limit if xp is np else _beside(values, limit, xp))


def _beside(values: Array, limit: float, xp: Any) -> Array:
    """PyTorch's minimum and maximum take no scalar, and `clip` is slow in CuPy."""
    return xp.full((), limit, dtype=values.dtype, device=values.device)


def tiny(like: Array, xp: Any) -> float:
    """Return the least normal number of this array's type."""
    return float(xp.finfo(like.dtype).smallest_normal)


def p_log_p(p: Array, xp: Any) -> Array:
    """Return p·log(p), which is zero at zero."""
    return p * xp.log(at_least(p, tiny(p, xp), xp))


def rest_log_rest(p: Array, xp: Any) -> Array:
    """Return (1 - p)·log(1 - p), with all its digits when p is small."""
    return (1.0 - p) * xp.log1p(-at_most(p, 1 - float(xp.finfo(p.dtype).eps), xp))
