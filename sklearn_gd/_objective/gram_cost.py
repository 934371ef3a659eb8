"""Least squares on the Gram matrix: the same J and gradient, at d² a step and not n·d."""

from __future__ import annotations

import numpy as np

from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.cost import Cost
from sklearn_gd._types import Floats

# J is the anchor's value less a fall. Once little of it is left, the subtraction
# has cost digits, and the rows are read again.
CANCELLATION = 1e-3


class GramCost:
    """Expands a quadratic J about an anchor: a point that was evaluated on the rows."""

    def __init__(self, cost: Cost, anchor: Point) -> None:
        self._cost = cost
        self._anchor = anchor
        self.gram = cost.gram(anchor.theta)

    def __call__(self, theta: Floats) -> Point:
        anchor, penalty = self._anchor, self._cost.penalty
        move = theta - anchor.theta
        gradient = anchor.gradient + np.dot(move, self.gram)
        value = anchor.value + float(np.vdot(move, gradient + anchor.gradient)) / 2
        if penalty.l1:
            value += penalty.kink_value(theta) - penalty.kink_value(anchor.theta)
        if value < CANCELLATION * anchor.value:
            self._anchor = self._cost(theta)
            return self._anchor
        return Point(theta, value, gradient)
