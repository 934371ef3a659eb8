"""Models of a smooth J, which multiply the gradient by an inverse of the Hessian."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sklearn_gd._curvature.bordered import Bordered
from sklearn_gd._curvature.conjugate_gradients import Operator, conjugate_gradients
from sklearn_gd._curvature.gap import Minimum, Proof, Slack, duality_gap
from sklearn_gd._curvature.hessian import Hessian, exact_hessian
from sklearn_gd._curvature.model import Model
from sklearn_gd._curvature.working_set import border_proof
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.objective import Objective
from sklearn_gd._types import Floats

SPARE = 0.01  # the share of what a proof allows, to which conjugate gradients solve


@dataclass
class Preconditioned(Model):
    """`solve` inverts `hessian`: exactly, unless it is exact only on a `border`."""

    objective: Objective
    hessian: Hessian
    diagonal: Floats
    solve: Operator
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
            return minimum.decrease * self.hessian.data.oversampling(data)
        residual = self.border.residual(point.gradient)
        return minimum.decrease + penalty.gap(
            point.theta, residual, slack.flatness * self.diagonal
        )

    def proof(self, point: Point, minimum: Minimum, slack: Slack) -> Proof:
        objective, source = self.objective, self.hessian.data
        if source.loss.is_quadratic:  # which allows any slope
            return Proof(self.expected_gap(point, minimum, slack))
        if self.border is not None:
            chosen = np.zeros(point.theta.shape, dtype=bool)
            chosen[:, self.border.border] = chosen[:, -1] = True
            return border_proof(objective, source, point, chosen, slack, self.diagonal)
        return duality_gap(objective, point, self.hessian, minimum, slack, self.diagonal)

    def newton_minimum(
        self, point: Point, slack: Slack, n_products: int
    ) -> tuple[Minimum, Proof] | None:
        if self.border is None:
            return None
        (data, penalty), gradient = self.objective, point.gradient
        hessian = exact_hessian(data, point.theta, penalty.curvature).stored()
        size = np.vdot(gradient, self.solve_centred(gradient))
        wanted = SPARE * slack.flatness * slack.gap / size
        move, left = conjugate_gradients(
            hessian.times_move,
            self.solve_centred,
            -gradient,
            min(wanted, SPARE) ** 0.5,
            n_products,
        )
        minimum = Minimum(move, -float(np.vdot(move, gradient)) / 2, True, -left)
        return minimum, duality_gap(
            self.objective, point, hessian, minimum, slack.loosened(), self.diagonal
        )

    def solve_centred(self, gradient: Floats) -> Floats:
        """Solve, leaving out what all classes share."""
        if not self.objective.data.loss.is_shift_invariant:
            return self.solve(gradient)
        move = self.solve(gradient - gradient.mean(axis=0))
        return np.asarray(move - move.mean(axis=0))


def model_by_line(
    objective: Objective, point: Point, invert: Callable[[Hessian], Operator]
) -> Preconditioned:
    """Give each line of θ its own Hessian, and leave out how the lines interact."""
    data, penalty = objective
    hessian = Hessian(data, point.theta, penalty.curvature).stored()
    row, diagonal = hessian.moments()
    solve = solve_by_line(hessian, invert)
    border = Bordered.on_intercept(row, diagonal, data.rows.eps)
    return Preconditioned(objective, hessian, diagonal, solve, border)


def solve_by_line(hessian: Hessian, invert: Callable[[Hessian], Operator]) -> Operator:
    """Invert each line's own Hessian. A rare class has far less curvature than the mean."""
    solvers = [invert(replace(hessian, line=line)) for line in range(len(hessian.theta))]
    return lambda gradient: np.stack(
        [solve(g) for solve, g in zip(solvers, gradient, strict=True)]
    )
