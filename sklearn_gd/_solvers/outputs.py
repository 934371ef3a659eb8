"""Several outputs share one J, so one in small units may be far from its own optimum."""

from collections.abc import Callable

import numpy as np

from sklearn_gd._descent.loop import Outcome
from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._solvers.accelerated import fit_accelerated
from sklearn_gd._solvers.settings import Fit, Settings
from sklearn_gd._types import EPS, Floats

SMALL_UNITS = 0.1  # an output with this share of the largest range loses a digit


def fit_each_output(
    prepared: PreparedData,
    regularization: Regularization,
    start: Floats,
    settings: Settings,
) -> Fit:
    """Fit all outputs together, then go on with those that the gap says little about."""
    fit = fit_accelerated(prepared, regularization, start, settings)
    if (
        len(start) == 1
        or prepared.loss.is_shift_invariant
        or fit.outcome is not Outcome.CONVERGED
    ):
        return fit
    ranges = prepared.typical.target_range
    small = np.flatnonzero(ranges < SMALL_UNITS * ranges.max())
    if (
        not len(small)
        or max(fit.gap, EPS * fit.curve[-1])
        <= settings.tol * fit.curve[-1] * (ranges.min() / ranges.max()) ** 2
    ):
        return fit

    def merged(lines: Floats) -> Floats:
        theta = fit.theta.copy()
        theta[small] = lines
        return theta

    own = prepared.outputs(small)
    term, coordinates = own.term(centred=True, double=True)
    at_start = regularization.on(own.rows.n_columns).added_to(
        term(coordinates.enter(fit.theta[small]))
    )
    of_others, rest_settings = fit.curve[-1] - at_start.value, settings.after(fit)
    if listener := settings.listener:

        def listen(step: int, value: float, lines: Callable[[], Floats]) -> bool:
            return listener(step, of_others + value, lambda: merged(lines()))

        rest_settings = rest_settings._replace(listener=listen)
    rest = fit_each_output(own, regularization, fit.theta[small], rest_settings)
    curve = [min(of_others + value, fit.curve[-1]) for value in rest.curve]
    return fit.then(rest._replace(theta=merged(rest.theta), curve=curve, gap=fit.gap))
