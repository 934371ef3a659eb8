"""Search around one problem's penalty, and compare each fit inside with a single fit."""

import warnings

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import KFold

from sklearn_gd import GDLinearRegressionCV, GDLogisticRegressionCV
from tests.sweep.judge import lowered_thresholds
from tests.sweep.oracle import Oracle
from tests.sweep.problems import make_problem

FACTORS = np.array([30, 5, 1, 0.7])


def fold_models(problem, folds):
    """Return each model that the search scores, with its training rows."""
    found, X, params = [], problem.stored(), dict(problem.params)
    name = "l1" if params["l1"] else "l2"
    params[name] = (params[name] or 1.0) * FACTORS
    # The weights that a scorer is given tell it which fold it has.
    weight = (1 + 1e-3 * np.arange(len(problem.y))) * (
        1 if problem.weight is None else problem.weight
    )

    def keep(model, X, y, sample_weight):
        (train,) = (a for a, test in folds if np.array_equal(weight[test], sample_weight))
        found.append((model, train))
        return 0.0

    kind = GDLogisticRegressionCV if problem.classify else GDLinearRegressionCV
    kind(**params, cv=folds, scoring=keep).fit(X, problem.y, weight)
    return found, weight


def judge_search(seed):
    """Return a verdict, which may be one of the FAULTS, and what it rests on."""
    problem = make_problem(seed)
    folds = list(KFold(3, shuffle=True, random_state=seed).split(problem.X))
    regimes = ["lines on working sets"] * (seed % 2) + ["shared Hessians"] * (seed % 3 == 0)
    with lowered_thresholds(regimes), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            found, weight = fold_models(problem, folds)
        except Exception as error:
            return "crash", repr(error)
        excess = [_excess(problem, model, train, weight) for model, train in found]
        separable = [_is_separable(problem, model, train, weight) for model, train in found]
    if any(model.converged_ and a for (model, _), a in zip(found, separable, strict=True)):
        return "separation missed", ""
    if any(a is not False for a in separable):
        return "separable", ""
    detail = f"{max(excess):.2g} times the allowed gap"
    if not all(model.converged_ for model, _ in found):
        return "stall" if max(excess) > 1 else "needless warning", detail
    return "silent miss" if max(excess) > 1 else "optimal", detail


def _is_separable(problem, model, train, weight):
    if not problem.classify:
        return False
    params = {name: getattr(model, name) for name in problem.params}
    y = np.unique(problem.y[train], return_inverse=True)[1]
    return Oracle(problem.X[train], y, weight[train], True, **params).is_separable()


def _excess(problem, model, train, weight):
    alone = clone(model).fit(problem.stored()[train], problem.y[train], weight[train])
    params = {name: getattr(model, name) for name in problem.params}
    y = problem.y[train]
    targets = [np.unique(y, return_inverse=True)[1]] if problem.classify else y.T
    lines = (
        np.split(np.vstack([m.coef_.T, m.intercept_]).astype(float), len(targets), axis=1)
        for m in (model, alone)
    )
    tol, worst = 1e-6 if "float32" in problem.storage else 1e-8, -np.inf
    for target, ours, best in zip(targets, *lines, strict=True):
        oracle = Oracle(problem.X[train], target, weight[train], problem.classify, **params)
        value, floor = oracle.cost(ours), np.finfo(float).eps * oracle.cost(0 * ours)
        allowed = (
            tol * max(value, floor) + 4 * oracle.rounding(ours) + 10 * oracle.rounding(best)
        )
        worst = max(worst, (value - oracle.cost(best)) / allowed)
    return worst
