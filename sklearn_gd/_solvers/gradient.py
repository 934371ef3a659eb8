"""Descent along the gradient. With a numeric rate, its steps are `textbook.step`."""

from __future__ import annotations

from functools import partial
from math import inf, isfinite

from sklearn_gd._curvature.planning import gram_in_passes
from sklearn_gd._descent.directions import BarzilaiBorwein
from sklearn_gd._descent.loop import Function, Point, Step, descend
from sklearn_gd._objective import textbook
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._solvers.diagnosis import Examiner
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
    examiner, J = _set_up(prepared, regularization, settings, double)
    coordinates = examiner.coordinates
    first = J(coordinates.enter(start))
    if not isfinite(first.value):
        raise ValueError(
            "The cost overflows at the start. Give smaller starting coefficients."
        )

    descent = descend(
        first,
        _step(J, examiner.rates, settings.rate, first),
        examiner,
        settings.max_iter,
        ceiling=examiner.ceiling(first),
        observer=settings.observer(coordinates.leave),
    )
    fit = examiner.verdict(descent)
    if fit.needs_double:
        return fit.then(
            fit_by_gradient(prepared, regularization, fit.theta, settings.after(fit), True)
        )
    return fit


def safe_rate(
    prepared: PreparedData, regularization: Regularization, settings: Settings
) -> float:
    """Return the rate below which a descent is stable."""
    return _set_up(prepared, regularization, settings, double=False)[0].safe_rate


def _set_up(
    prepared: PreparedData, regularization: Regularization, settings: Settings, double: bool
) -> tuple[Examiner, Function]:
    scaled = settings.direction == "scaled"
    # Standardising ignores where a column's origin is, so the steps are the same.
    by_gram = (
        gram_in_passes(prepared.rows, prepared.loss)
        < min(settings.max_iter, USUAL_STEPS) / 2
    )
    data, coordinates = prepared.term(centred=scaled, double=double or by_gram)
    objective = Objective(
        data.expanded if by_gram else data, regularization.on(data.rows.n_columns)
    )
    examiner = Examiner(
        prepared, regularization, settings, Rates(objective, scaled), coordinates
    )
    return examiner, objective.function(by_gram)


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
