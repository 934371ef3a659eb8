"""The loss of least squares."""

from typing import Any

from sklearn_gd._objective.losses.base import Loss
from sklearn_gd._types import Array


class SquaredLoss(Loss):
    """½(z - y)², for one or more outputs."""

    max_curvature = 1.0
    is_quadratic = True
    nanoseconds = 1.0

    def value_and_slope(self, z: Array, y: Array, xp: Any) -> tuple[Array, Array]:
        z -= y
        losses = z * z
        losses *= 0.5
        return losses, z

    def second_derivative(self, z: Array, y: Array, xp: Any) -> Array:
        return xp.ones_like(z[:1, :])  # one line serves every output

    def curvature(self, z: Array, y: Array, xp: Any, floor: float = 0.0) -> Array:
        return self.second_derivative(z, y, xp)  # which needs no floor

    def dual(self, slope: Array, y: Array, xp: Any) -> tuple[Array, Array]:
        return slope, slope * (0.5 * slope + y)
