"""The default fit: reach the optimum in as little time as we can, and prove it."""

from __future__ import annotations

import numpy as np

from sklearn_gd._curvature.hessian import Hessian
from sklearn_gd._curvature.planning import (
    GRAM_PASSES,
    MAX_MATRIX,
    gram_in_passes,
    plan,
    plan_row_space,
)
from sklearn_gd._curvature.preconditioned import Preconditioned
from sklearn_gd._curvature.whitening import Cholesky
from sklearn_gd._descent.loop import Outcome
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.penalty import Penalty, Regularization
from sklearn_gd._objective.precision import expansion_in_single
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._objective.row_space import RowSpace
from sklearn_gd._solvers.convergence import Tolerance, is_tiny
from sklearn_gd._solvers.least_norm import least_norm
from sklearn_gd._solvers.newton import NewtonDescent
from sklearn_gd._solvers.separation import SeparationCheck
from sklearn_gd._solvers.settings import Fit, Settings
from sklearn_gd._solvers.start import first_points
from sklearn_gd._types import EPS, Floats

# With an L1 term or bounds, least squares forms its whole Gram matrix only if that costs
# few passes, since a working set may need just a corner of it.
NONSMOOTH_GRAM_PASSES = 5
# The minimum of an expansion is right to about eps over the least pivot of its matrix.
LEAST_EXPANSION_PIVOT = 1e-6
# Text takes under 100 steps in the span of the rows. Past this, columns need scaling.
MAX_ROW_SPACE_STEPS = 250


def fit_accelerated(
    prepared: PreparedData,
    regularization: Regularization,
    start: Floats,
    settings: Settings,
) -> Fit:
    """Minimise J from `start`, in the quickest form for as long as that serves."""
    prepared = prepared.without_empty_columns()
    penalty = regularization.on(prepared.rows.n_columns, prepared.columns)
    if not start.any() and (space := RowSpace.if_suited(prepared, penalty)):
        fit = _fit_in_row_space(space, prepared, settings)
        is_done = fit.outcome in (Outcome.CONVERGED, Outcome.STOPPED)
        goes_on = not is_done and len(fit.curve) <= settings.max_iter
    else:
        fit = _fit(prepared, penalty, start, settings, double=False)
        goes_on = fit.needs_double
    if goes_on:
        fit = fit.then(_fit(prepared, penalty, fit.theta, settings.after(fit), double=True))
        fit = fit._replace(needs_double=True)
    regularization.project(fit.theta)  # for the empty columns
    return fit


def _fit(
    prepared: PreparedData,
    penalty: Penalty,
    start: Floats,
    settings: Settings,
    double: bool,
) -> Fit:
    data, coordinates = prepared.term(centred=True, double=double)
    rows, sample, by_gram = data.rows, None, False
    if gram_in_passes(rows, data.loss) <= (
        GRAM_PASSES if penalty.is_smooth else NONSMOOTH_GRAM_PASSES
    ):
        data = data.expanded_in_single if expansion_in_single(rows) else data.expanded
        by_gram = _expansion_is_accurate(Objective(data, penalty))
    elif rows.n_columns < MAX_MATRIX:
        sample = data.sample
    objective = Objective(data, penalty)
    J, start = objective.function(by_gram), coordinates.enter(start)

    schedule = plan(objective, sample, eager=is_tiny(data))
    tolerance = Tolerance.of(data, settings.tol, data.value_at_zero, penalty.has_l2)
    separation = (
        SeparationCheck(objective, tolerance.tol) if objective.may_lack_minimum else None
    )
    newton = NewtonDescent(objective, J, schedule, tolerance, separation)
    descent = newton.run(
        *first_points(objective, J, start, sample),
        settings.max_iter,
        settings.observer(coordinates.leave),
    )

    point, outcome = descent.point, descent.outcome
    fit = Fit(coordinates.leave(point.theta), descent.curve, outcome, newton.proof.gap)
    if newton.needs_double(descent):
        return fit._replace(needs_double=True)
    if separation and outcome is not Outcome.STOPPED:
        # Separable classes leave no slopes that balance strictly inside their range.
        is_ruled_out = (
            outcome is Outcome.CONVERGED
            and newton.proof.is_clipped is False
            and schedule.model.is_full_rank
        )
        if separation.direction is None and not is_ruled_out:
            separation.look(point, is_near=outcome is Outcome.CONVERGED)
        if separation.direction is not None:
            columns = separation.columns()
            columns = (
                columns if coordinates.columns is None else coordinates.columns[columns]
            )
            return fit._replace(outcome=Outcome.UNBOUNDED, separating_columns=columns)
    if objective.wants_least_norm and outcome is Outcome.CONVERGED:
        model = schedule.model
        assert isinstance(model, Preconditioned)
        if not model.is_full_rank and (start[:, :-1].any() or not schedule.kept_least_norm):
            shortest = least_norm(model, point.theta)
            if J(shortest).value <= point.value + newton.allowed_gap / 2:
                return fit._replace(theta=coordinates.leave(shortest))
    return fit


def _expansion_is_accurate(objective: Objective) -> bool:
    """Whether a minimum found on the Gram matrix needs no check on the rows."""
    data, penalty = objective
    if data.gram_is_single or data.rows.eps > EPS or is_tiny(data):
        return False
    size = data.rows.n_columns + data.fit_intercept
    matrix = Hessian(data, np.zeros(data.shape), penalty.curvature).matrix()[:size, :size]
    return Cholesky.of(matrix, LEAST_EXPANSION_PIVOT) is not None


def _fit_in_row_space(space: RowSpace, prepared: PreparedData, settings: Settings) -> Fit:
    def to_user(theta: Floats) -> Floats:
        return prepared.coordinates().leave(space.coefficients(theta))

    first, better = space.first_points()
    tolerance = Tolerance.of(
        space.objective.data, settings.tol, (better or first).value, has_l2=True
    )
    newton = NewtonDescent(space.objective, space, plan_row_space(space), tolerance)
    descent = newton.run(
        first,
        better,
        min(settings.max_iter, MAX_ROW_SPACE_STEPS),
        settings.observer(to_user),
    )
    return Fit(
        to_user(descent.point.theta), descent.curve, descent.outcome, newton.proof.gap
    )
