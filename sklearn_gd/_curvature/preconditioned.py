"""Models of a smooth J, which multiply the gradient by an inverse of the Hessian."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sklearn_gd._curvature.bordered import Bordered
from sklearn_gd._curvature.gap import Minimum, Proof, Slack, duality_gap
from sklearn_gd._curvature.hessian import Hessian
from sklearn_gd._curvature.model import Model
from sklearn_gd._curvature.working_set import border_proof
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.objective import Objective
from sklearn_gd._types import Floats


@dataclass
class Preconditioned(Model):
    """`solve` inverts `hessian`: exactly, unless it is exact only on a `border`."""

    objective: Objective
    hessian: Hessian
    diagonal: Floats
    solve: Callable[[Floats], Floats]
    border: Bordered | None = None
    condition: float = 1.0
    is_full_rank: bool = False
    keeps_least_norm: bool = False

    def minimum(self, point: Point) -> Minimum:
        gradient = point.gradient
        if not self.objective.data.loss.is_shift_invariant:
            move = -self.solve(gradient)
        else:
            # What all classes share has no effect on the loss, so its best value is 0.
            n_classes = len(gradient)
            move = self.solve(gradient.sum(axis=0) / n_classes - gradient)
            move -= (move + point.theta).sum(axis=0) / n_classes
        return Minimum(move, abs(float(np.vdot(move, gradient))) / 2, self.border is None)

    def expected_gap(self, point: Point, minimum: Minimum, slack: Slack) -> float:
        data, penalty = self.objective
        if self.border is None:
            # A sample's rows must make up for the whole gradient.
            share = self.hessian.data.rows.total_weight / data.rows.total_weight
            return minimum.decrease / share
        residual = self.border.residual(point.gradient)
        return minimum.decrease + penalty.gap(
            point.theta, residual, slack.flatness * self.diagonal
        )

    def proof(self, point: Point, minimum: Minimum, slack: Slack) -> Proof:
        objective, source = self.objective, self.hessian.data
        if self.border is not None:
            chosen = np.zeros(point.theta.shape, dtype=bool)
            chosen[:, self.border.border] = chosen[:, -1] = True
            return border_proof(objective, source, point, chosen, slack, self.diagonal)
        if source.loss.is_quadratic:  # any slope is allowed, so no row need be checked
            return Proof(self.expected_gap(point, minimum, slack))
        return duality_gap(objective, point, self.hessian, minimum, slack, self.diagonal)
