"""J in the span of the rows, for an L2 penalty and more columns than rows.

There the optimum is w = aX for some a with one entry for each row. The descent carries
a together with the scores z = aK + b, where K = XXᵀ, and keeps Σa = 0 if there is an
intercept. Then ‖w‖² = a·z, so J needs no X, a line search is nearly free, and momentum
works on short vectors. X is read once a step, to turn a gradient into a move.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from sklearn_gd._curvature.ladder import Ladder, Rung
from sklearn_gd._curvature.models import ROUGH_MARGIN, Model
from sklearn_gd._curvature.planning import MAX_MATRIX, PRODUCT, READ, pass_seconds
from sklearn_gd._data.kernel import Kernel
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.cost import Cost
from sklearn_gd._types import Floats

# Rounding in a reaches z magnified by the condition number, so that must be modest.
MAX_CONDITION = 1e9
MIN_VALUES = 1 << 16  # on less data, the exact models cost next to nothing


class RowSpaceCost:
    """J as a function of the stack [a, z]."""

    def __init__(self, cost: Cost) -> None:
        self.cost = cost
        self.block = block = cost.rows.gather(cost.rows.n_rows)
        self.kernel = Kernel(block, cost.rows.pieces.threads)
        n_rows = block.X.shape[0]
        self.shares = block.weighted(np.ones(n_rows)) / cost.rows.total_weight
        self.shape = 2, cost.shape[0], n_rows
        values = block.X.data if cost.rows.is_sparse else block.X.ravel(order="K")
        self.mean_square = float(values @ values) / n_rows

    @classmethod
    def if_suited(cls, cost: Cost) -> RowSpaceCost | None:
        """Return the cost in this form if it is smaller and loses no accuracy."""
        rows, penalty = cost.rows, cost.penalty
        wide = rows.n_columns > rows.n_rows and rows.n_values >= MIN_VALUES
        readable = rows.in_memory and not rows.transforms
        if not (wide and readable and penalty.l2) or penalty.has_kink:
            return None
        space = cls(cost)
        return space if space.mean_square < MAX_CONDITION * penalty.l2 else None

    def __call__(self, theta: Floats) -> Point:
        (a, z), l2 = theta, self.cost.penalty.l2
        losses, slopes = self.cost.loss.value_and_slope(z.copy(), self.block.y, np)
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
            coefficients[:, -1] = z @ self.shares - coefficients @ mean
        return coefficients

    def ladder(self) -> Ladder:
        """Lay out the curvature models."""
        step, rows = pass_seconds(self.cost), self.cost.rows
        rungs = [Rung(step, partial(_RowModel, self, False))]
        if (n_rows := rows.n_rows) <= MAX_MATRIX:
            seconds = n_rows * (rows.n_values + n_rows**2) * PRODUCT + 40 * n_rows**2 * READ
            seconds += 20 * rows.is_sparse * step
            rungs.append(Rung(seconds, partial(_RowModel, self, True)))
        return Ladder(rungs, step, self.cost.loss.is_quadratic)


class _RowModel(Model):
    """Treats all coefficients alike or, if `factored`, inverts the curvature through K."""

    def __init__(self, space: RowSpaceCost, factored: bool, point: Point) -> None:
        self._space = space
        cost, l2 = space.cost, space.cost.penalty.l2
        z = point.theta[1].copy()
        curvature = space.shares * cost.loss.curvature(z, space.block.y, np)
        self._total = curvature.sum()
        self._centre = curvature / self._total * cost.fit_intercept
        self.diagonal = np.stack([np.zeros_like(curvature), curvature])[:, None, :]
        self._scale = l2 + self._total * space.mean_square / len(curvature)
        self._root, self._factor = np.sqrt(curvature), None
        if factored:
            self._kernel = kernel = space.kernel.matrix()
            centred = kernel - self._centre @ kernel
            centred -= (centred @ self._centre)[:, None]
            centred *= self._root * self._root[:, None]
            centred.ravel()[:: len(centred) + 1] += l2
            self._factor = cho_factor(centred.T, lower=True, overwrite_a=True)

    def minimum(self, point: Point) -> tuple[Floats, float]:
        cost, l2 = self._space.cost, self._space.cost.penalty.l2
        gradient = point.gradient[1]
        intercept_slope = gradient.sum(axis=1, keepdims=True) * cost.fit_intercept
        a = gradient - intercept_slope * self._centre
        z = self._scores(a)
        # J is at least as curved as its penalty, which bounds the gap.
        margin = ROUGH_MARGIN**0.5 if cost.loss.couples_scores else 1.0
        bound = abs(np.vdot(a, z)) / l2 + margin * np.sum(intercept_slope**2) / self._total
        scale = self._scale
        if self._factor is not None:  # Woodbury's identity
            a -= (
                self._root
                * cho_solve(self._factor, (z * self._root).T, check_finite=False).T
            )
            a -= a.sum(axis=1, keepdims=True) * self._centre
            z, scale = self._scores(a), l2
        move = np.empty_like(point.theta)
        np.multiply(a, -1 / scale, out=move[0])
        np.multiply(z, -1 / scale, out=move[1])
        move[1] -= intercept_slope / self._total
        return move, float(bound) / 2

    def _scores(self, a: Floats) -> Floats:
        z = self._space.kernel.times(a) if self._factor is None else a @ self._kernel
        z -= (z @ self._centre)[:, None]
        return z
