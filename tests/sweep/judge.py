"""Fit one problem, and compare with the oracle."""

import sys
import warnings
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
from sklearn import config_context

from sklearn_gd import GDLinearRegression, GDLogisticRegression
from tests.sweep.oracle import Oracle
from tests.sweep.problems import REGIMES, SEARCH_REGIMES, make_problem

FAULTS = "silent miss", "needless warning", "separation missed", "stall", "crash"
MAX_STEPS = 1000  # more than this is a stall, wherever it ends


@contextmanager
def lowered_thresholds(regimes):
    modules = [m for name, m in sys.modules.items() if name.startswith("sklearn_gd.")]
    with ExitStack() as stack:
        known = REGIMES | SEARCH_REGIMES
        for name, value in (item for regime in regimes for item in known[regime].items()):
            owners = [module for module in modules if name in vars(module)]
            assert owners, f"The package has no threshold called {name}."
            for module in owners:
                stack.enter_context(mock.patch.object(module, name, value))
        yield


def fit(problem, device=None):
    """Return the fitted model and its warnings."""
    estimator = GDLogisticRegression if problem.classify else GDLinearRegression
    model = estimator(**problem.params, max_iter=MAX_STEPS)
    with (
        lowered_thresholds(problem.regimes),
        config_context(array_api_dispatch=device is not None),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        X = device.put(problem.dense()) if device else problem.stored()
        model.fit(X, problem.y, problem.weight)
    if device:
        model.coef_, model.intercept_ = map(device.get, (model.coef_, model.intercept_))
    return model, " ".join(str(warning.message) for warning in caught)


def judge(seed, device=None):
    """Return a verdict, which may be one of the FAULTS, and what it rests on."""
    problem = make_problem(seed)
    try:
        model, warning = fit(problem, device)
    except Exception as error:
        return "crash", repr(error)
    theta = np.vstack([model.coef_.T, model.intercept_]).astype(float)
    params, detail = problem.params, f"{model.n_iter_} steps"
    oracles = [
        Oracle(problem.X, y, problem.weight, problem.classify, **params)
        for y in ([problem.y] if problem.classify else problem.y.T)
    ]
    with np.errstate(all="ignore"):
        shares = np.split(theta, len(oracles), axis=1)
        if not all(map(_is_feasible, oracles, shares, strict=True)):
            return "silent miss", "outside the bounds"
        if problem.classify:
            is_separable = oracles[0].is_separable()
            if "separable" in warning:
                return "needless warning" if is_separable is False else "separable", detail
            if is_separable:
                return "separation missed", f"{detail} {warning}"
        tol = 1e-6 if "float32" in problem.storage else 1e-8
        excess = [
            _excess(oracle, lines, tol)
            for oracle, lines in zip(oracles, shares, strict=True)
        ]
    detail += f", {max(excess):.2g} times the allowed gap"
    if warning:
        is_stall = max(excess) > 1 or model.n_iter_ == MAX_STEPS
        return "stall" if is_stall else "needless warning", f"{detail}: {warning[40:90]}"
    if max(excess) > 1:
        return "silent miss", detail
    return "better than the oracle" if max(excess) < -1 else "optimal", detail


def _is_feasible(oracle, theta):
    return ((oracle.lower <= theta) & (theta <= oracle.upper)).all()


def _excess(oracle, theta, tol):
    """Return the gap, in units of what `tol` and the rounding of θ allow."""

    def witness(start=None):
        # Vast coefficients can fit the rounding of columns that are meant to be dependent.
        found = oracle.solve(*([] if start is None else [start]))
        return oracle.cost(found) + 10 * oracle.rounding(found)

    value, best = oracle.cost(theta), witness()
    floor = np.finfo(float).eps * oracle.cost(0 * theta)
    allowed = tol * max(value, floor) + 4 * oracle.rounding(theta)
    # If the oracle fell short, let it start from ours.
    if not best < value + allowed / 10 and (polished := witness(theta)) < value - allowed:
        best = polished
    return (value - best) / allowed if np.isfinite(best) else -np.inf
