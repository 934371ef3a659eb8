"""A table of coefficients with their standard errors, tests and intervals."""

from __future__ import annotations

from dataclasses import replace
from math import inf, nan
from typing import Any, Literal

import numpy as np
from scipy.special import stdtr, stdtrit

from sklearn_gd._estimators.pipelines import final_step
from sklearn_gd._inference import refusals
from sklearn_gd._inference.estimate import Estimate, estimates
from sklearn_gd._inference.figures import figures_of_fit
from sklearn_gd._inference.information import Information
from sklearn_gd._inference.intervals import Intervals
from sklearn_gd._inference.notes import notes_on
from sklearn_gd._inference.observations import Observations, WeightKind
from sklearn_gd._inference.optimum import TOLERANCE, Optimum, polished
from sklearn_gd._inference.sandwich import Sandwich
from sklearn_gd._inference.table import CoefTable
from sklearn_gd._input.training_set import TrainingSet
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.penalty import Penalty, Regularization
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._solvers import fit
from sklearn_gd._solvers.settings import Fit, Settings
from sklearn_gd._types import Array, Floats

MAX_STEPS = 10_000
QUADRATIC_TOLERANCE = 1e-8  # one Newton step then finishes least squares


def coef_table(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cov: Literal["classical", "HC0", "HC1", "HC2", "HC3"] = "classical",
    clusters: Any = None,
    sample_weight: Any = None,
    weights_are: WeightKind | None = None,
    level: float = 0.95,
) -> CoefTable:
    """Fit an unpenalised model, and tabulate its coefficients with their uncertainty.

    Parameters
    ----------
    estimator : GDLinearRegression, GDLogisticRegression or a Pipeline that ends in one
        A copy is fitted to the optimum, whatever its `alpha` and `tol`. It must have no
        penalty, so pass `GDLogisticRegression(l2=0)`.
    X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
        The data. May also be a memory map or a Dask collection.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        Targets, or class labels.
    cov : {"classical", "HC0", "HC1", "HC2", "HC3"}, default="classical"
        The kind of standard error. The HC kinds allow each row its own variance.
    clusters : array-like of shape (n_samples,), default=None
        A label for each row. The errors then allow any dependence within a cluster.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights for the final estimator.
    weights_are : {"frequency", "precision", "sampling"}, default=None
        Required with weights: whether they count repeats of a row, are inverse variances,
        or are inverse chances of being sampled. With the last, "classical" becomes "HC1".
    level : float, default=0.95
        The level of the intervals.

    Returns
    -------
    table : CoefTable
        A coefficient that the data cannot determine is NaN there, and has a note.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_gd import GDLinearRegression, coef_table
    >>> X, y = load_diabetes(return_X_y=True, scaled=False)
    >>> table = coef_table(GDLinearRegression(), X[:, [2, 3]], y)
    >>> table.terms, table.std_error.round(2).tolist()
    (['intercept', 'x0', 'x1'], [22.23, 0.7, 0.23])
    """
    refusals.check_options(cov, clusters, sample_weight, weights_are, level)
    if isinstance(clusters, list | tuple):  # NumPy would turn a NaN among text into "nan"
        clusters = np.array(clusters, dtype=object)
    step = final_step(estimator, X, y)
    model = step.model
    model._validate_params()
    reading = model._training_set(step.X, y, sample_weight, clusters, "clusters")
    with reading as data, np.errstate(all="ignore"):
        prepared, n_features = data.prepared, data.template.shape[1]
        regularization, names = (
            model._regularization(prepared),
            step.feature_names(n_features),
        )
        refusals.check_model(data, penalty := regularization.on(n_features))
        refusals.check_leverages(data, cov, weights_are)
        observations = Observations.of(data.targets, weights_are)
        kind: str = "HC1" if cov == "classical" and weights_are == "sampling" else cov
        kind = kind if clusters is None else "clustered"

        # A bound that is not active changes nothing, but could hide separation.
        is_fixed, nearest = (
            penalty.is_fixed[:-1],
            regularization.nearest_zero(n_features)[:-1],
        )
        lower, upper = np.where(is_fixed, nearest, [[-inf], [inf]])
        loose = Regularization(0, 0, lower, upper) if is_fixed.any() else Regularization()
        found = _fitted(prepared, loose)
        optimum, results = _estimated(data, loose.on(n_features), found, observations, kind)
        refusals.check_bounds(_held(prepared, regularization, found, results), names)
        figures = figures_of_fit(data, optimum, observations, nearest * is_fixed)

        df_resid = observations.n_obs - optimum.information.rank
        df = df_resid if observations.n_clusters is None else observations.n_clusters - 1
        df = df if data.classes is None else inf
        quantile = -float(stdtrit(df, (1 - level) / 2))
        # θ has the intercept last, and a table has it first.
        order = np.arange(-prepared.fit_intercept, n_features) % (n_features + 1)
        terms = ["intercept"] * prepared.fit_intercept + names
        columns, causes = _columns(results, optimum.is_exact, penalty, order, df, quantile)
    is_classifier, given = (
        data.classes is not None,
        getattr(model, "feature_names_in_", None),
    )
    return CoefTable(
        terms=terms,
        groups=scores[is_classifier:] if len(scores := data.score_names()) > 1 else None,
        **columns,
        cov=kind,
        level=level,
        classes=data.classes,
        n_obs=observations.n_obs,
        n_clusters=observations.n_clusters,
        df_resid=df_resid,
        df=df,
        **figures,
        notes=notes_on(causes, terms, observations.n_clusters),
        _intervals=Intervals(
            results, n_features, given, step.transformers, is_classifier, quantile
        ),
    )


def _fitted(prepared: PreparedData, limits: Regularization) -> Fit:
    tol = QUADRATIC_TOLERANCE if prepared.loss.is_quadratic else TOLERANCE
    limits.project(start := np.zeros(prepared.shape))
    return fit(prepared, limits, start, Settings(None, "accelerated", tol, MAX_STEPS))


def _held(
    prepared: PreparedData, limits: Regularization, found: Fit, results: list[Estimate]
) -> Array:
    """Mark the features whose bounds keep them from the optimum that was `found`."""
    penalty = limits.on(prepared.shape[1] - 1)
    is_beyond = penalty.is_at_end(found.theta) & ~penalty.is_fixed
    if is_beyond.any() and all(
        (own.involves(own.aliased) | ~beyond).all()
        for own, beyond in zip(results, is_beyond, strict=True)
    ):  # another optimum may lie within them
        bounded = _fitted(prepared, limits)
        is_beyond &= bounded.curve[-1] > (1 + QUADRATIC_TOLERANCE) * found.curve[-1]
    return is_beyond.any(axis=0)


def _estimated(
    data: TrainingSet, penalty: Penalty, found: Fit, observations: Observations, kind: str
) -> tuple[Optimum, list[Estimate]]:
    """Return the optimum, and each problem's coefficients with their covariance."""
    prepared, (weights_are, n_obs, clusters, n_clusters) = data.prepared, observations
    if clusters is not None:
        rows = prepared.all_rows.labelled(np.split(clusters, data.targets.edges))
        prepared = replace(prepared, all_rows=rows)
    term, coordinates = prepared.term(centred=True, double=True)
    term = term.expanded if term.loss.is_quadratic else term
    unit_weight = 1 / prepared.weight_unit if weights_are == "frequency" else None

    def sandwich(information: Information) -> Sandwich | None:
        refusals.check_rows(n_obs, information.rank)
        if kind == "classical":
            return None
        return Sandwich(term, information, refusals.POWERS.get(kind, 0.0), unit_weight)

    optimum = polished(Objective(term, penalty), found, coordinates, sandwich)
    df_resid, scales = n_obs - optimum.information.rank, np.ones(len(optimum.theta))
    if n_clusters:
        scales *= n_clusters / (n_clusters - 1) * (n_obs - 1) / df_resid
    elif kind == "HC1":
        scales *= n_obs / df_resid
    elif kind == "classical" and term.loss.is_quadratic:
        scales *= 2 * optimum.mean_losses / df_resid
    elif kind == "classical":
        scales /= prepared.total_weight
    lone = None
    if n_clusters and n_clusters <= len(optimum.information.lines):
        theta = np.zeros(term.shape)
        theta.ravel()[-optimum.theta.size :] = optimum.theta.ravel()
        lone = optimum.information.within_one_cell(term, theta, clusters.max() + 1)
    return optimum, estimates(optimum, coordinates, scales, lone)


def _columns(
    results: list[Estimate],
    is_exact: Array,
    penalty: Penalty,
    order: Array,
    df: float,
    quantile: float,
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the table's arrays, and the terms that each note applies to."""
    width = len(penalty.is_fixed)
    rows = (np.arange(0, len(results[0].theta), width)[:, None] + order).ravel()
    aliased, separated, unmeasured = (
        np.array([found.involves(getattr(found, name))[rows] for found in results])
        for name in ("aliased", "separated", "unmeasured")
    )
    is_fixed = np.broadcast_to(penalty.is_fixed[rows % width], aliased.shape)
    is_undetermined = aliased | separated
    coef = np.where(is_undetermined, nan, [found.theta[rows] for found in results])
    roots: list[Floats] = [found.root[:, rows] for found in results]
    is_unknown = is_undetermined | unmeasured
    covariance = np.array([root.T @ root for root in roots])
    covariance[is_unknown] = covariance.mT[is_unknown] = nan
    std_error = np.where(is_fixed, nan, np.sqrt(covariance.diagonal(axis1=1, axis2=2)))
    statistic = np.where(std_error > 0, coef / std_error, nan)
    columns = {
        "coef": coef,
        "std_error": std_error,
        "statistic": statistic,
        "p_value": 2 * stdtr(df, -np.abs(statistic)),
        "lower": coef - quantile * std_error,
        "upper": coef + quantile * std_error,
        "is_fixed": is_fixed,
    }
    causes = {
        "aliased": aliased,
        "separated": separated & ~aliased,
        "unmeasured": unmeasured & ~is_undetermined,
        "exact": is_exact[:, None] & (std_error == 0),
    }
    return (
        {name: values.flatten() for name, values in columns.items()}
        | {"covariance": covariance if len(results) > 1 else covariance[0]},
        {
            name: marked.reshape(-1, len(order)).any(axis=0)
            for name, marked in causes.items()
        },
    )
