"""The default fit: reach the optimum in as little time as we can, and prove it."""

from collections.abc import Callable

import numpy as np

from sklearn_gd._curvature.hessian import Hessian
from sklearn_gd._curvature.planning import (
    GRAM_PASSES,
    MAX_MATRIX,
    gram_in_passes,
    plan,
    plan_row_space,
    scaling_suffices,
)
from sklearn_gd._curvature.whitening import Cholesky
from sklearn_gd._descent.loop import Descent, Function, Outcome
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.penalty import Penalty, Regularization
from sklearn_gd._objective.precision import expansion_in_single
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._objective.row_space import RowSpace
from sklearn_gd._objective.typical import Typical
from sklearn_gd._solvers.convergence import Assessment, Tolerance, is_tiny
from sklearn_gd._solvers.least_norm import least_norm
from sklearn_gd._solvers.newton import NewtonDescent
from sklearn_gd._solvers.separation import SeparationCheck
from sklearn_gd._solvers.settings import Fit, Settings
from sklearn_gd._solvers.start import first_points, guess_from_row_space
from sklearn_gd._types import EPS, Array, Floats

# With an L1 term or bounds, least squares forms its whole Gram matrix only if that costs
# few passes, since a working set may need just a corner of it.
NONSMOOTH_GRAM_PASSES = 5
# The minimum of an expansion is right to about eps over the least pivot of its matrix.
LEAST_EXPANSION_PIVOT = 1e-6
# Text takes under 100 steps in the span of the rows. Past this, columns need scaling.
MAX_ROW_SPACE_STEPS = 250
# Rounding may excuse this many times `tol`. More is the mark of a θ that is running off.
RUNAWAY_GAP = 1000
SHRUNK_SLACK = 2  # times less, which takes another proof


def fit_accelerated(
    prepared: PreparedData,
    regularization: Regularization,
    start: Floats,
    settings: Settings,
) -> Fit:
    """Minimise J from `start`, in the quickest form for as long as that serves."""
    prepared = prepared.without_idle_columns(regularization)
    penalty = regularization.on(prepared.rows.n_columns, prepared.columns)
    is_cold = not (start[:, -1].any() or prepared.coordinates().enter(start)[:, :-1].any())
    space = RowSpace.if_suited(prepared, penalty) if is_cold else None
    if space and space.is_accurate:
        fit = _fit_in_row_space(space, prepared, settings)
        is_done = fit.outcome in (Outcome.CONVERGED, Outcome.STOPPED)
        goes_on = not is_done and len(fit.curve) <= settings.max_iter
    else:
        guess = guess_from_row_space(space, prepared) if space else None
        fit = _fit(prepared, penalty, start, settings, double=False, guess=guess)
        goes_on = fit.needs_double
    if goes_on:
        fit = fit.then(_fit(prepared, penalty, fit.theta, settings.after(fit), double=True))
        fit = fit._replace(needs_double=True)
    if prepared.loss.is_shift_invariant and penalty.has_l1:  # other models keep it centred
        is_exempt = regularization.on(start.shape[1] - 1).is_exempt
        fit.theta[:, is_exempt] -= fit.theta[:, is_exempt].mean(axis=0)
    return fit


def _fit(
    prepared: PreparedData,
    penalty: Penalty,
    start: Floats,
    settings: Settings,
    double: bool,
    guess: Floats | None = None,
) -> Fit:
    data, coordinates = prepared.term(centred=True, double=double)
    objective = Objective(data, penalty)
    by_scaling = scaling_suffices(objective, settings.tol)
    objective, J, sample = _quickest_form(objective, prepared.typical, by_scaling)
    data, start = objective.data, coordinates.enter(start)
    tolerance = Tolerance.of(data, settings.tol, data.value_at_zero, penalty.has_l2)
    separation = (
        SeparationCheck(objective, tolerance.tol) if objective.may_lack_minimum else None
    )
    schedule = plan(objective, sample, is_tiny(data), by_scaling)
    newton = NewtonDescent(objective, J, schedule, tolerance, separation)
    first, better = first_points(objective, J, start, sample)
    if (
        guess is not None
        and (there := J(coordinates.enter(guess))).value < (better or first).value
    ):
        better = there
    descent = newton.run(
        first, better, settings.max_iter, settings.observer(coordinates.leave)
    )

    point, outcome = descent.point, descent.outcome
    fit = _ended(newton, descent, coordinates.leave)
    is_converged = outcome is Outcome.CONVERGED
    if tolerance.in_single and (
        outcome is Outcome.STALLED or (is_converged and not newton.now.trusts_single)
    ):
        return fit._replace(needs_double=True)
    if separation and outcome is not Outcome.STOPPED:
        columns = _separating_columns(separation, newton, descent, tolerance)
        if columns is not None:
            if coordinates.columns is not None:
                columns = coordinates.columns[columns]
            return fit._replace(outcome=Outcome.UNBOUNDED, separating_columns=columns)
        if is_converged and fit.gap > RUNAWAY_GAP * tolerance.tol * point.value:
            return fit._replace(outcome=Outcome.STALLED)
    may_be_long = start[:, :-1].any() or not schedule.kept_least_norm
    if not (objective.wants_least_norm and is_converged and may_be_long):
        return fit

    allowed = newton.now.slack.gap / 2
    shortest = least_norm(schedule.model, point.theta, allowed)
    if shortest is point.theta or not (end := J(shortest)).value <= point.value + allowed:
        return fit
    fit = fit._replace(theta=coordinates.leave(shortest))
    # The rounding of a long θ may have excused a gap that a short one's does not.
    if allowed > SHRUNK_SLACK * Assessment(schedule.model, end, tolerance).slack.gap:
        return fit.then(_fit(prepared, penalty, fit.theta, settings.after(fit), double))
    return fit


def _separating_columns(
    separation: SeparationCheck,
    newton: NewtonDescent,
    descent: Descent,
    tolerance: Tolerance,
) -> Array | None:
    """Return the columns that separate the classes, unless the proof rules that out."""
    point, proof = descent.point, newton.proof
    # Separable classes leave no slopes that balance strictly inside their range.
    # That needs a gap that was not widened by the rounding of a runaway θ.
    is_converged = descent.outcome is Outcome.CONVERGED
    is_near = is_converged and proof.gap <= tolerance.tol * point.value
    is_interior = is_near and proof.is_clipped is False
    if tolerance.in_single or not (is_interior and newton.schedule.model.is_full_rank):
        separation.look(point, is_near)
    return separation.columns()


def _quickest_form(
    objective: Objective, typical: Typical, by_scaling: bool
) -> tuple[Objective, Function, DataTerm | None]:
    """Form the Gram matrix if that pays, or else draw a sample. Also return J."""
    data, penalty = objective
    if by_scaling:
        return objective, objective.function(), None
    most_passes = GRAM_PASSES if penalty.is_smooth else NONSMOOTH_GRAM_PASSES
    if gram_in_passes(data.rows, data.loss) > most_passes:
        sample = data.sample if data.rows.n_columns < MAX_MATRIX else None
        return objective, objective.function(), sample
    in_single = expansion_in_single(data.rows, typical)
    data = data.expanded_in_single if in_single else data.expanded
    objective = Objective(data, penalty)
    return objective, objective.function(by_gram=_expansion_is_accurate(objective)), None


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
    return _ended(newton, descent, to_user)


def _ended(
    newton: NewtonDescent, descent: Descent, to_user: Callable[[Floats], Floats]
) -> Fit:
    fit = Fit(
        to_user(descent.point.theta), descent.curve, descent.outcome, newton.proof.gap
    )
    if descent.outcome in (Outcome.TOO_SLOW, Outcome.OSCILLATING):
        return fit._replace(expected_gap=min(newton.now.decrease, fit.gap, fit.curve[-1]))
    return fit
