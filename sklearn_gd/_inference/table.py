"""The result of `coef_table`."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sklearn_gd._inference.intervals import Interval, Intervals
from sklearn_gd._inference.printing import as_html, as_text
from sklearn_gd._types import Array, Floats

COLUMNS = ("coef", "std_error", "statistic", "p_value", "lower", "upper")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class CoefTable:
    """The result of `coef_table`. It prints as a table, in text and in HTML.

    The figures of fit have an entry for each output if there are several, and are None
    where they do not apply.

    Attributes
    ----------
    terms : list of str
        "intercept", if one was fitted, and then the features.
    groups : list or None
        The outputs, or the classes after the first, if each has its own rows.
    coef, std_error, statistic, p_value, lower, upper : ndarray of shape (n_rows,)
        The columns, group after group. The test is two-sided, of a coefficient of zero.
    is_fixed : ndarray of shape (n_rows,)
        Marks the coefficients that their bounds fix.
    covariance : ndarray of shape (n_rows, n_rows) or (n_outputs, n_terms, n_terms)
        The covariance of the coefficients, in the same order.
    cov : str
        Its kind: "classical", "HC0" to "HC3", or "clustered".
    level : float
        The level of every interval.
    classes : ndarray or None
        A classifier's labels. Coefficients are log-odds against the first.
    n_obs, n_clusters : int
        The numbers of observations and of clusters.
    df_resid : int
        `n_obs` less the number of free coefficients, not counting redundant ones.
    df : float
        The degrees of freedom of the t statistics. Infinite for a classifier's z.
    r_squared, adjusted_r_squared, residual_std : float
        Of least squares. R² is about zero, not the mean, if the model has no constant.
    pseudo_r_squared : float
        McFadden's, of a classifier.
    log_likelihood, aic : float
        None under sampling weights.
    notes : list of str
        Why any entry is NaN, and what to do about it.
    """

    terms: list[str]
    groups: list[Any] | None
    coef: Floats
    std_error: Floats
    statistic: Floats
    p_value: Floats
    lower: Floats
    upper: Floats
    is_fixed: Array
    covariance: Floats
    cov: str
    level: float
    classes: Array
    n_obs: float
    n_clusters: int | None
    df_resid: float
    df: float
    r_squared: Array = None
    adjusted_r_squared: Array = None
    residual_std: Array = None
    pseudo_r_squared: float | None = None
    log_likelihood: Array = None
    aic: Array = None
    notes: list[str]
    _intervals: Intervals

    def to_frame(self) -> Any:
        """Return the table as a pandas DataFrame, indexed by any group and by term."""
        return self._frame({name: getattr(self, name) for name in COLUMNS})

    def odds_ratios(self) -> Any:
        """Return a classifier's odds ratios and their intervals, as a pandas DataFrame."""
        if self.classes is None:
            raise ValueError("Only a classifier has odds ratios. This is least squares.")
        with np.errstate(over="ignore"):
            ratio, lower, upper = np.exp([self.coef, self.lower, self.upper])
        return self._frame({"odds_ratio": ratio, "lower": lower, "upper": upper})

    def interval(self, X: Any, kind: Literal["mean", "prediction"] = "mean") -> Interval:
        """Return an interval for each new row, at the table's level.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The rows, as the estimator or Pipeline takes them. For a Dask collection, the
            results are lazy.
        kind : {"mean", "prediction"}, default="mean"
            "mean" is for the expected target: for two classes the probability of the
            second, and for more that of each. "prediction" is for a new target of least
            squares, with a weight of one.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,) or (n_samples, n_outputs or n_classes)
            The ends. They are NaN for a row whose mean the data cannot determine.
        """
        if kind not in ("mean", "prediction"):
            raise ValueError(f"kind must be 'mean' or 'prediction', not {kind!r}.")
        if kind == "prediction" and self.classes is not None:
            raise ValueError(
                "A class has no interval. kind='mean' gives one for its probability."
            )
        return self._intervals.of(
            X, np.ravel(self.residual_std if kind == "prediction" else 0) ** 2
        )

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)

    def _frame(self, columns: dict[str, Floats]) -> Any:
        import pandas as pd

        if self.groups is None:
            return pd.DataFrame(columns, self.terms)
        names = "output" if self.classes is None else "class", "term"
        index = pd.MultiIndex.from_product([self.groups, self.terms], names=names)
        return pd.DataFrame(columns, index)
