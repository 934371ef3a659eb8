"""Descent along the gradient. With a numeric rate, its steps are `textbook.step`."""

from functools import partial
from math import inf, isfinite

from sklearn_gd._curvature.planning import gram_in_passes
from sklearn_gd._descent.directions import BarzilaiBorwein
from sklearn_gd._descent.loop import Function, Point, Step, descend
from sklearn_gd._objective import textbook
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._solvers.diagnosis import Examiner, Landscape
from sklearn_gd._solvers.rates import Rates
from sklearn_gd._solvers.settings import Fit, Settings
from sklearn_gd._types import Floats

USUAL_STEPS = 400  # what a well-chosen rate takes, for judging whether a Gram matrix pays


def fit_by_gradient(
    prepared: PreparedData,
    regularization: Regularization,
    start: Floats,
    settings: Settings,
    double: bool = False,
) -> Fit:
    """Step along the gradient: at a fixed rate, or else with a line search."""
    by_gram = gram_pays(prepared, settings)
    landscape = survey(prepared, regularization, settings, double, by_gram)
    J, coordinates = landscape.rates.objective.function(by_gram), landscape.coordinates
    examiner = Examiner(landscape, settings.rate)
    first = J(coordinates.enter(start))
    if not isfinite(first.value):
        raise ValueError(
            "The cost overflows at the start. Give smaller starting coefficients."
        )

    descent = descend(
        first,
        _step(J, landscape.rates, settings.rate, first),
        examiner,
        settings.max_iter,
        ceiling=examiner.ceiling(first.value),
        observer=settings.observer(coordinates.leave),
    )
    fit = examiner.verdict(descent)
    if fit.needs_double:
        return fit.then(
            fit_by_gradient(prepared, regularization, fit.theta, settings.after(fit), True)
        )
    return fit


def survey(
    prepared: PreparedData,
    regularization: Regularization,
    settings: Settings,
    double: bool = False,
    by_gram: bool = False,
) -> Landscape:
    """Set up J for descents along the gradient, at any rate."""
    scaled = settings.direction == "scaled"
    # Standardising ignores where a column's origin is, so the steps are the same.
    data, coordinates = prepared.term(centred=scaled, double=double or by_gram)
    objective = Objective(
        data.expanded if by_gram else data, regularization.on(data.rows.n_columns)
    )
    rates = Rates(objective, scaled)
    return Landscape(prepared, regularization, rates, coordinates, settings.tol)


def gram_pays(prepared: PreparedData, settings: Settings) -> bool:
    """Whether steps on the Gram matrix will repay forming it."""
    passes = gram_in_passes(prepared.rows, prepared.loss)
    return passes < min(settings.max_iter, USUAL_STEPS) / 2


def _step(J: Function, rates: Rates, alpha: float | None, first: Point) -> Step:
    objective = rates.objective
    if alpha and not rates.scaled:
        return partial(textbook.step, J, objective.penalty, alpha)
    if alpha:
        return lambda point: J(
            objective.penalty.project(point.theta + rates.move(point, alpha))
        )
    is_bounded = objective.data.loss.max_curvature < inf
    stable = rates.stable_below(None if is_bounded else first.theta)
    direction = BarzilaiBorwein(min(stable / 2, 1e300), rates.move)
    search = objective.line_search(J)
    return lambda point: search(point, direction(point))
