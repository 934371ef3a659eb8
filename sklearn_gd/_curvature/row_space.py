"""Curvature models for J in the span of the rows."""

from __future__ import annotations

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from sklearn_gd._curvature.models import RARE_CLASS_MARGIN, Minimum, Model
from sklearn_gd._data.kernel import Kernel
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.row_space import RowSpaceCost
from sklearn_gd._types import Floats


class RowSpaceModel(Model):
    """Treats all coefficients alike or, if `factored`, inverts the curvature through K."""

    def __init__(
        self, space: RowSpaceCost, kernel: Kernel, factored: bool, point: Point
    ) -> None:
        self._cost, self._kernel = space.cost, kernel
        cost, l2 = space.cost, space.cost.penalty.l2
        curvature = space.shares * cost.loss.curvature(point.theta[1].copy(), space.y, np)
        self._total = curvature.sum()
        self._centre = curvature / self._total * cost.fit_intercept
        self.diagonal = np.stack([np.zeros_like(curvature), curvature])[:, None, :]
        self._scale = l2 + self._total * space.mean_square / len(curvature)
        self._root, self._factor = np.sqrt(curvature), None
        if factored:
            self._matrix = kernel.matrix()
            centred = self._matrix - self._centre @ self._matrix
            centred -= (centred @ self._centre)[:, None]
            centred *= self._root * self._root[:, None]
            centred.ravel()[:: len(centred) + 1] += l2
            self._factor = cho_factor(centred.T, lower=True, overwrite_a=True)

    def minimum(self, point: Point) -> Minimum:
        cost, l2, gradient = self._cost, self._cost.penalty.l2, point.gradient[1]
        intercept_slope = gradient.sum(axis=1, keepdims=True) * cost.fit_intercept
        a = gradient - intercept_slope * self._centre
        z, scale = self._scores(a), self._scale
        # J is at least as curved as its penalty, which bounds the gap.
        margin = RARE_CLASS_MARGIN if cost.loss.couples_scores else 1.0
        bound = abs(np.vdot(a, z)) / l2 + margin * np.sum(intercept_slope**2) / self._total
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
        return Minimum(move, float(bound) / 2)

    def _scores(self, a: Floats) -> Floats:
        z = self._kernel.times(a) if self._factor is None else a @ self._matrix
        z -= (z @ self._centre)[:, None]
        return z
