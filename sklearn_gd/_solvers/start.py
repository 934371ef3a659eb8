"""Where the first accelerated step goes, if there is somewhere better than the start.

That is a fit to a sample of rows or in their span, or else the best model with no
coefficients, where no score is saturated and no digits cancel.
"""

import numpy as np

from sklearn_gd._curvature.planning import MAX_MATRIX, plan, plan_row_space
from sklearn_gd._descent.loop import Function, Point
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._objective.row_space import RowSpace
from sklearn_gd._solvers.convergence import Tolerance
from sklearn_gd._solvers.newton import NewtonDescent
from sklearn_gd._types import EPS, Floats

MAX_SAMPLE_STEPS = 20  # a sample that needs more is nearly separable, and no guide
# A sample with fewer rows for each coefficient shows the curvature, but overfits.
SAMPLE_ROWS_PER_COEFFICIENT = 15
# A sample's optimum is off by about coefficients/rows in J, so a share of that will do.
SAMPLE_TOLERANCE = 0.05
MAX_SPAN_STEPS = 60


def first_points(
    objective: Objective,
    J: Function,
    start: Floats,
    sample: DataTerm | None,
    is_sample: bool = False,
) -> tuple[Point, Point | None]:
    """Return the start, and a better point to go to, if any."""
    data, penalty = objective
    if start[:, :-1].any():
        first = J(start)
        if first.value <= data.value_at_zero:
            return first, None
    else:  # no step need leave from here, so the gradient is not worth a pass
        first = Point(start, data.value_at_intercept(start[:, -1]), np.zeros(data.shape))

    if sample and sample.rows.n_rows >= SAMPLE_ROWS_PER_COEFFICIENT * start.size:
        better = J(_sample_optimum(Objective(sample, penalty)))
        if better.value < min(data.value_at_zero, first.value):
            return first, better
    neutral = np.zeros(data.shape)
    # A sample may lack a class. Least squares finds its intercept in any Newton step.
    if not (is_sample or data.loss.is_quadratic):
        neutral[:, -1] = data.best_intercept
    better = J(penalty.project(neutral))
    if np.array_equal(better.theta, start):
        return better, None
    return (first, better) if not first.value <= better.value else (J(start), None)


def guess_from_row_space(space: RowSpace, prepared: PreparedData) -> Floats | None:
    """Descend on a factor of XXᵀ. Its rounding is usually far less than is feared."""
    rows = prepared.rows
    if rows.is_sparse or rows.n_rows > MAX_MATRIX or not np.isfinite(space.condition):
        return None
    first, better = space.first_points()
    tolerance = Tolerance(1e-12, 1e-12, EPS * first.value, EPS, EPS, needs_proof=False)
    descent = NewtonDescent(
        space.objective, space, plan_row_space(space, eager=True), tolerance
    )
    try:
        theta = descent.run(first, better, MAX_SPAN_STEPS).point.theta
    except np.linalg.LinAlgError:  # rounding has left XXᵀ indefinite
        return None
    return prepared.coordinates().leave(space.coefficients(theta))


def _sample_optimum(objective: Objective) -> Floats:
    """Fit a sample, only as closely as it resembles the whole, and prove nothing."""
    data, J = objective.data, objective.function()
    zero = objective.penalty.project(np.zeros(data.shape))
    first, better = first_points(objective, J, zero, data.sample, is_sample=True)
    tol = SAMPLE_TOLERANCE * zero.size / data.rows.n_rows
    eps = data.rows.eps
    tolerance = Tolerance(tol, tol, EPS * first.value, eps, eps, needs_proof=False)
    descent = NewtonDescent(objective, J, plan(objective, data.sample), tolerance)
    return descent.run(first, better, MAX_SAMPLE_STEPS).point.theta
