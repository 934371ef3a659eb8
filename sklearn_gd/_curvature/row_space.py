"""Curvature models for J in the span of the rows."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from sklearn_gd._curvature.gap import Minimum, Proof, Slack, dual_step
from sklearn_gd._curvature.model import Model
from sklearn_gd._data.kernel import Kernel
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.row_space import RowSpace
from sklearn_gd._types import EPS, Floats


class RowSpaceModel(Model):
    """Treats all coefficients alike or, if `factored`, inverts the curvature through K.

    A minimum's `decrease` is measured by the penalty's curvature, so it foretells the gap.
    """

    def __init__(
        self, space: RowSpace, kernel: Kernel, factored: bool, point: Point
    ) -> None:
        self._space, self._kernel = space, kernel
        self._fit_intercept = space.objective.data.fit_intercept
        curvature = space.shares * space.loss.mean_curvature(self._curvature(point), np)
        self._total = curvature.sum()
        self._centre = curvature / self._total * self._fit_intercept
        self.diagonal = np.stack([np.zeros_like(curvature), curvature])[:, None, :]
        self._scale = space.l2 + self._total * space.mean_square / len(curvature)
        self._root, self._factor = np.sqrt(curvature), None
        if factored:
            self._matrix = kernel.matrix()
            centred = self._matrix - self._centre @ self._matrix
            centred -= (centred @ self._centre)[:, None]
            centred *= self._root * self._root[:, None]
            centred.ravel()[:: len(centred) + 1] += space.l2
            self._factor = cho_factor(centred.T, lower=True, overwrite_a=True)

    def minimum(self, point: Point) -> Minimum:
        l2, gradient = self._space.l2, point.gradient[1]
        intercept_slope = gradient.sum(axis=1, keepdims=True) * self._fit_intercept
        a = gradient - intercept_slope * self._centre
        z, scale = self._scores(a), self._scale
        decrease = (abs(np.vdot(a, z)) / l2 + np.sum(intercept_slope**2) / self._total) / 2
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
        return Minimum(move, float(decrease))

    def expected_gap(self, point: Point, minimum: Minimum, slack: Slack) -> float:
        return minimum.decrease

    def proof(self, point: Point, minimum: Minimum, slack: Slack) -> Proof:
        """The duality gap, after a Newton move on the intercepts alone."""
        space, (_, z), gradient = self._space, point.theta, point.gradient[1]
        if space.loss.is_quadratic:
            return Proof(minimum.decrease)
        curvature, change = self._curvature(point), np.zeros_like(z)
        if self._fit_intercept:
            diagonal, p = space.loss.hessian_parts(curvature, np)
            matrix = np.zeros((len(z),) * 2) if p is None else -(p * space.shares) @ p.T
            np.fill_diagonal(matrix, diagonal @ space.shares * (1 + 100 * EPS) + 1e-300)
            move = np.linalg.solve(matrix, -gradient.sum(axis=1, keepdims=True))
            change = space.loss.hessian_times(curvature, move + change, np)
        excess, refused = dual_step(space.loss, z, space.y, change, np)
        left = space.block.X.sums(gradient + (change + refused) * space.shares)
        left[:, -1] *= self._fit_intercept
        least = np.zeros(left.shape[1])
        least[-1] = slack.flatness * self._total
        return Proof(excess @ space.shares + space.objective.penalty.gap(left, left, least))

    def _curvature(self, point: Point) -> Floats:
        return np.asarray(
            self._space.loss.curvature(point.theta[1].copy(), self._space.y, np)
        )

    def _scores(self, a: Floats) -> Floats:
        z = self._kernel.times(a) if self._factor is None else a @ self._matrix
        z -= (z @ self._centre)[:, None]
        return np.asarray(z)
