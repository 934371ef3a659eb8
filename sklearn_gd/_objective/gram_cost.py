"""Least squares on the Gram matrix: the same J and gradient, at d² a step and not n·d."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.cost import Cost
from sklearn_gd._types import EPS, Floats

# J is the anchor's value less a fall. Once little of it is left, the subtraction
# has cost digits, and the rows are read again.
CANCELLATION = 1e-4

# The minimum of the expansion is right to about EPS over the least relative pivot.
LEAST_PIVOT = 1e-6


class GramCost:
    """Expands a quadratic J about an anchor: a point that was evaluated on the rows."""

    def __init__(self, cost: Cost, anchor: Point) -> None:
        self._cost = cost
        self._anchor = anchor
        self._gram = cost.gram(anchor.theta)

    @classmethod
    def if_accurate(cls, cost: Cost, anchor: Point) -> GramCost | None:
        """Return the expansion, if it is at hand and its minimum needs no check on X."""
        if cost.rows.eps > EPS or not cost.has_gram(single=False):
            return None
        size = cost.rows.n_columns + cost.fit_intercept
        gram = cost.gram(anchor.theta)[:size, :size]
        factor, failed = lapack.dpotrf(gram)
        if failed or not (factor.diagonal() ** 2 > LEAST_PIVOT * gram.diagonal()).all():
            return None
        return cls(cost, anchor)

    def __call__(self, theta: Floats) -> Point:
        anchor, penalty = self._anchor, self._cost.penalty
        move = theta - anchor.theta
        gradient = anchor.gradient + np.dot(move, self._gram)
        value = anchor.value + float(np.vdot(move, gradient + anchor.gradient)) / 2
        if penalty.l1:
            value += penalty.kink_value(theta) - penalty.kink_value(anchor.theta)
        if value < CANCELLATION * anchor.value:
            self._anchor = self._cost(theta)
            return self._anchor
        return Point(theta, value, gradient)
