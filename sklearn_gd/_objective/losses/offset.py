"""Any loss of one score, with a known amount added to each row's."""

from typing import Any

from sklearn_gd._objective.losses.base import CURVATURE_FLOOR, Loss
from sklearn_gd._types import Array, Floats


class OffsetLoss(Loss):
    """loss(z + offset, y), where the offsets are a second line of the targets."""

    def __init__(self, loss: Loss) -> None:
        self._loss, self.nanoseconds = loss, loss.nanoseconds
        self.max_curvature = loss.max_curvature
        self.has_bounded_slope = loss.has_bounded_slope

    def value_and_slope(self, z: Array, y: Array, xp: Any) -> tuple[Array, Array]:
        z += y[1:, :]
        return self._loss.value_and_slope(z, y[:1, :], xp)

    def second_derivative(self, z: Array, y: Array, xp: Any) -> Array:
        return self._loss.second_derivative(z + y[1:, :], y[:1, :], xp)

    def curvature(
        self, z: Array, y: Array, xp: Any, floor: float = CURVATURE_FLOOR
    ) -> Array:
        return self._loss.curvature(z + y[1:, :], y[:1, :], xp, floor)

    def dual(self, slope: Array, y: Array, xp: Any) -> tuple[Array, Array]:
        slope, conjugate = self._loss.dual(slope, y[:1, :], xp)
        return slope, conjugate - slope * y[1:, :]

    def responses(self, y: Array, xp: Any) -> Array:
        return self._loss.responses(y[:1, :], xp)

    def link(self, mean: Floats) -> Floats:
        return self._loss.link(mean)
