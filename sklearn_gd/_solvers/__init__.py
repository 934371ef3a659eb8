"""Set a descent on prepared data: the textbook's for a numeric rate, or the fastest."""

import numpy as np

from sklearn_gd._curvature.hessian import Hessian
from sklearn_gd._data.rows import COPY_LIMIT
from sklearn_gd._descent.loop import Outcome
from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._objective.precision import single_suffices
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._solvers.convergence import size_of
from sklearn_gd._solvers.gradient import fit_by_gradient
from sklearn_gd._solvers.outputs import fit_each_output
from sklearn_gd._solvers.settings import Fit, Settings
from sklearn_gd._types import SINGLE_EPS, Floats

NOISE = 1e-12  # what a change of coordinates leaves on a warm start that was float32


def fit(
    prepared: PreparedData,
    regularization: Regularization,
    start: Floats,
    settings: Settings,
) -> Fit:
    """Minimise J from `start`."""
    run = fit_each_output if settings.direction == "accelerated" else fit_by_gradient
    with np.errstate(all="ignore"):  # overflow is an outcome, which the loop reports
        result = run(prepared, regularization, start, settings)
        rows = prepared.rows
        if rows.data_eps == rows.finest_eps:
            return result._replace(needs_double=False)
        penalty = regularization.on(rows.n_columns)
        single = result.theta.astype(np.float32).astype(np.float64)
        on_bounds = penalty.is_at_end(result.theta) | penalty.is_at_end(single)
        is_moved = bool((single != result.theta)[on_bounds].any())
        is_judged = result.outcome is Outcome.CONVERGED
        return result._replace(
            needs_double=is_moved or (is_judged and not _survives_single(prepared, result))
        )


def _survives_single(prepared: PreparedData, result: Fit) -> bool:
    """Whether J is kept when θ, and the scores made from it, are float32."""
    data, _ = prepared.term(centred=False, double=True)
    if data.rows.n_values > COPY_LIMIT and not data.rows.is_sparse:
        data = data.sample or data  # which would miss a sparse matrix's rare columns
    theta, value = result.theta, result.curve[-1]
    diagonal = Hessian(data, theta, np.zeros(data.shape[1])).diagonal()
    if len(theta) > 1 and not data.loss.is_shift_invariant:
        sizes = (size_of(line, diagonal) for line in theta)
        return all(map(single_suffices, data.losses_by_line(theta), sizes, strict=True))
    size = size_of(theta, diagonal)
    single = theta.astype(np.float32).astype(np.float64)
    is_moved = not np.allclose(single, theta, rtol=NOISE, atol=0)
    # Rounding can throw an outlier to where the loss is steep.
    if is_moved and not data.loss.is_quadratic:
        exact, rounded = data(theta), data(single)
        rise = rounded.value - exact.value - np.vdot(exact.gradient, rounded.theta - theta)
        size = max(size, float(rise) / SINGLE_EPS**2)
    return single_suffices(value, size)
