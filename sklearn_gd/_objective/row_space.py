"""J in the span of the rows, for an L2 penalty and more columns than rows.

There the optimum is w = aX for some a with one entry for each row. The descent carries
a together with the scores z = aK + b, where K = XXᵀ, and keeps Σa = 0 if there is an
intercept. Then ‖w‖² = a·z, so J needs no X, a line search is nearly free, and momentum
works on short vectors. X is read once a step, to turn a gradient into a move.
"""

from __future__ import annotations

import numpy as np

from sklearn_gd._data.kernel import Kernel
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.cost import Cost
from sklearn_gd._types import Floats

# Rounding in a reaches z magnified by the condition number, which must be modest. In
# single precision it must be under this many times the root of the number of rows.
MAX_CONDITION, MAX_SINGLE_CONDITION = 1e9, 200
MIN_VALUES = 1 << 16  # on less data, the exact models cost next to nothing


class RowSpaceCost:
    """J as a function of the stack [a, z]."""

    def __init__(self, cost: Cost) -> None:
        self.cost = cost
        self.block = block = cost.rows.gather(cost.rows.n_rows).converted(single=False)
        n_rows = block.X.shape[0]
        self.shares = block.weighted(np.ones(n_rows)) / cost.rows.total_weight
        self.mean_square = Kernel.trace(block) / n_rows
        self.condition = self.mean_square / cost.penalty.l2
        self._target_mean = np.zeros((cost.rows.n_scores, 1))
        if cost.loss.is_quadratic and cost.fit_intercept:
            self._target_mean = block.y @ self.shares[:, None]
        self.y = block.y - self._target_mean if cost.loss.is_quadratic else block.y

    @classmethod
    def if_suited(cls, cost: Cost) -> RowSpaceCost | None:
        """Return the cost in this form if it is smaller and loses no accuracy."""
        rows, penalty = cost.rows, cost.penalty
        wide = rows.n_columns > rows.n_rows and rows.n_values >= MIN_VALUES
        if not (wide and rows.is_usable_whole and penalty.l2) or penalty.has_kink:
            return None
        space = cls(cost)
        return space if space.condition < MAX_CONDITION else None

    def kernel(self) -> Kernel:
        """Return K, in single precision where that is quicker and does no harm."""
        rows = self.cost.rows
        single = self.condition < MAX_SINGLE_CONDITION * rows.n_rows**0.5
        single = single and rows.is_sparse and not self.cost.loss.is_quadratic
        return Kernel(self.block, rows.pieces.threads, rows.n_scores, single)

    def first_points(self) -> tuple[Point, Point | None]:
        """Return the point where w and b are zero, and one with a better b, if known."""
        theta = np.zeros((2, self.cost.rows.n_scores, len(self.shares)))
        if not self._target_mean.any():
            return self(theta), None
        start = theta.copy()
        start[1] -= self._target_mean
        return self(start), self(theta)

    def __call__(self, theta: Floats) -> Point:
        (a, z), l2 = theta, self.cost.penalty.l2
        losses, slopes = self.cost.loss.value_and_slope(z.copy(), self.y, np)
        value = float(np.sum(losses @ self.shares) + l2 / 2 * np.vdot(a, z))
        # Along any move that keeps z = aK + b, all of J's change can be put down to z.
        gradient = np.zeros_like(theta)
        np.multiply(slopes, self.shares, out=gradient[1])
        gradient[1] += l2 * a
        return Point(theta, value, gradient)

    def coefficients(self, theta: Floats) -> Floats:
        """Return [w, b]."""
        a, z = theta
        coefficients = self.block.sums(a)
        coefficients[:, -1] = 0.0
        if self.cost.fit_intercept:
            mean = self.block.sums(self.shares[None, :])[0]
            intercept = z @ self.shares - coefficients @ mean
            coefficients[:, -1] = intercept + self._target_mean[:, 0]
        return coefficients
