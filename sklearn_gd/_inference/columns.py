"""The columns of a table, with NaN for whatever is unknown."""

from math import nan
from typing import Any

import numpy as np
from scipy.special import stdtr

from sklearn_gd._inference.estimate import Estimate
from sklearn_gd._objective.penalty import Penalty
from sklearn_gd._types import Array, Floats


def table_columns(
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
