"""J in the span of the rows, for an L2 penalty and more columns than rows.

There the optimum is w = aX for some a with one entry for each row. The descent carries
a together with the scores z = aK + b, where K = XXᵀ, and keeps Σa = 0 if there is an
intercept. Then ‖w‖² = a·z, so J needs no X, a line search is nearly free, and L-BFGS
works on short vectors. X is read once a step, to turn a gradient into a move.
"""

import numpy as np

from sklearn_gd._data.kernel import Kernel
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.penalty import Penalty
from sklearn_gd._objective.precision import kernel_in_single
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._types import Floats

# Rounding in a reaches z magnified by the condition number, and J by the square of that.
MAX_CONDITION = 1e9
MIN_VALUES = 1 << 16  # on less data, the exact models cost next to nothing


class RowSpace:
    """J as a function of the stack [a, z]."""

    def __init__(self, data: PreparedData, penalty: Penalty, l2: float) -> None:
        rows, self.loss, self.l2 = data.rows, data.loss, l2
        term = DataTerm(rows, data.loss, data.fit_intercept, data.require_finite)
        self.objective = Objective(term, penalty)
        self.block = block = rows.gather(rows.n_rows).converted(single=False)
        n_rows = block.X.shape[0]
        self.shares = block.weighted(np.ones(n_rows)) / rows.total_weight
        self.mean_square = block.X.sum_of_squares() / n_rows
        self.condition = self.mean_square / l2
        self._target_mean = np.zeros((rows.n_scores, 1))
        self.y = block.y
        if data.loss.is_quadratic and data.fit_intercept:
            self._target_mean = block.y @ self.shares[:, None]
            self.y = block.y - self._target_mean

    @classmethod
    def if_suited(cls, data: PreparedData, penalty: Penalty) -> RowSpace | None:
        """Return J in this form if it is smaller."""
        rows = data.rows
        wide = rows.n_columns > rows.n_rows and rows.n_values >= MIN_VALUES
        if not (wide and rows.is_usable_whole and penalty.is_smooth):
            return None
        return cls(data, penalty, l2) if (l2 := penalty.uniform_curvature) else None

    @property
    def is_accurate(self) -> bool:
        """Whether its J can be trusted. If not, it can only suggest a start."""
        return self.condition < MAX_CONDITION

    def kernel(self) -> Kernel:
        """Return K. Least squares goes too near its optimum for float32 to serve."""
        rows = self.objective.data.rows
        single = kernel_in_single(rows, self.condition) and not self.loss.is_quadratic
        return Kernel(self.block.X, rows.pieces.threads, rows.n_scores, single)

    def first_points(self) -> tuple[Point, Point | None]:
        """Return the point where w and b are zero, and one with a better b, if it gains."""
        start, better = np.zeros((2, 2, *self._target_mean.shape[:1], len(self.shares)))
        start[1] -= self._target_mean
        if not self.objective.data.fit_intercept:
            return self(start), None
        better[1] += self.loss.link(self.loss.responses(self.y, np) @ self.shares)[:, None]
        first, second = self(start), self(better)
        return first, second if second.value < 0.99 * first.value else None

    def __call__(self, theta: Floats) -> Point:
        a, z = theta
        losses, slopes = self.loss.value_and_slope(z.copy(), self.y, np)
        value = float(np.sum(losses @ self.shares) + self.l2 / 2 * np.vdot(a, z))
        if value < 0:  # rounding has parted z from aK + b, so refuse the point
            value = np.inf
        # Along any move that keeps z = aK + b, all of J's change can be put down to z.
        gradient = np.zeros_like(theta)
        np.multiply(slopes, self.shares, out=gradient[1])
        gradient[1] += self.l2 * a
        return Point(theta, value, gradient)

    def coefficients(self, theta: Floats) -> Floats:
        """Return [w, b]."""
        a, z = theta
        coefficients = self.block.X.sums(a)
        coefficients[:, -1] = 0.0
        if self.objective.data.fit_intercept:
            mean = self.block.X.sums(self.shares[None, :])[0]
            intercept = z @ self.shares - coefficients @ mean
            coefficients[:, -1] = intercept + self._target_mean[:, 0]
        return coefficients
