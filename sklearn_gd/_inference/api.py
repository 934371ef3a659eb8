"""A table of coefficients with their standard errors, tests and intervals."""

from math import inf
from typing import Any, Literal

import numpy as np
from scipy.special import stdtrit

from sklearn_gd._estimators.pipelines import final_step
from sklearn_gd._inference import refusals
from sklearn_gd._inference.columns import table_columns
from sklearn_gd._inference.estimation import estimate_all, fit_closely, held_by_bounds
from sklearn_gd._inference.figures import figures_of_fit
from sklearn_gd._inference.intervals import Intervals
from sklearn_gd._inference.notes import notes_on
from sklearn_gd._inference.observations import Observations, WeightKind
from sklearn_gd._inference.table import CoefTable
from sklearn_gd._objective.penalty import Regularization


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
        regularization = model._regularization(prepared)
        names = step.feature_names(n_features)
        refusals.check_model(data, penalty := regularization.on(n_features))
        refusals.check_leverages(data, cov, weights_are)
        observations = Observations.of(data.targets, weights_are)
        kind: str = "HC1" if cov == "classical" and weights_are == "sampling" else cov
        kind = kind if clusters is None else "clustered"

        # A bound that is not active changes nothing, but could hide separation.
        is_fixed = penalty.is_fixed[:-1]
        nearest = regularization.nearest_zero(prepared.shape)[0, :-1]
        lower, upper = np.where(is_fixed, nearest, [[-inf], [inf]])
        loose = Regularization(0, 0, lower, upper) if is_fixed.any() else Regularization()
        found = fit_closely(prepared, loose)
        optimum, results = estimate_all(
            data, loose.on(n_features), found, observations, kind
        )
        refusals.check_bounds(
            held_by_bounds(prepared, regularization, found, results), names
        )
        figures = figures_of_fit(data, optimum, observations, nearest * is_fixed)

        df_resid = observations.n_obs - optimum.information.rank
        df = df_resid if observations.n_clusters is None else observations.n_clusters - 1
        df = df if data.classes is None else inf
        quantile = -float(stdtrit(df, (1 - level) / 2))
        # θ has the intercept last, and a table has it first.
        order = np.arange(-prepared.fit_intercept, n_features) % (n_features + 1)
        terms = ["intercept"] * prepared.fit_intercept + names
        columns, causes = table_columns(
            results, optimum.is_exact, penalty, order, df, quantile
        )
    is_classifier = data.classes is not None
    given = getattr(model, "feature_names_in_", None)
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
