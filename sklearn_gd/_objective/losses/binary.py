"""The log loss for two classes."""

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

SATURATION = 40.0  # beyond this, log(1 + eᵗ) is t to the last digit


class BinaryLoss(ClassLoss):
    """log(1 + exp(yz)), where y is -1 for the second class and +1 for the first."""

    max_curvature = 0.25
    value_at_zero = log(2)

    def encode(self, y: Array) -> Array:
        return 1 - 2 * y.astype(np.int8, copy=False)

    def value_and_slope(self, z: Array, y: Array, xp: Any) -> tuple[Array, Array]:
        z *= y
        odds = xp.exp(at_most(z, SATURATION, xp))  # against the row's own class
        losses = xp.maximum(xp.log1p(odds), z)
        odds /= odds + 1.0
        odds *= y
        return losses, odds

    def second_derivative(self, z: Array, y: Array, xp: Any) -> Array:
        return self.curvature(z, y, xp, floor=0.0)

    def curvature(
        self, z: Array, y: Array, xp: Any, floor: float = CURVATURE_FLOOR
    ) -> Array:
        odds = xp.exp(at_most(z * y, SATURATION, xp))
        right = 1.0 / (odds + 1.0)
        return odds * right * at_least(right, floor, xp)

    def dual(self, slope: Array, y: Array, xp: Any) -> tuple[Array, Array]:
        wrong = at_most(at_least(slope * y, 0.0, xp), 1.0, xp)
        return wrong * y, p_log_p(wrong, xp) + rest_log_rest(wrong, xp)

    def responses(self, y: Array, xp: Any) -> Array:
        return 0.5 - 0.5 * y

    def link(self, mean: Floats) -> Floats:
        return np.log(np.maximum(mean, EPS) / np.maximum(1 - mean, EPS))

    def margins(self, z: Array, y: Array, xp: Any) -> Array:
        return -y * z
