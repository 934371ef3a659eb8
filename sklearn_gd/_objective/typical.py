"""A glance at the data: typical values, from a few rows."""

from typing import NamedTuple

import numpy as np

from sklearn_gd._data.rows import Rows
from sklearn_gd._types import Array, Floats

# Enough rows for a median, and fewer of a small X, so that this stays cheap beside the fit.
MIN_ROWS, MAX_ROWS = 31, 127
SLIGHT_CORRELATION = 0.3  # the sum of a column's squared correlations with all the others


class Typical(NamedTuple):
    """Each column's median, and its median distance from that where it differs.

    A column that is constant on the rows that were seen has a spread of zero.
    """

    centre: Floats
    spread: Floats
    #: Marks the columns of whole numbers.
    is_whole: Array
    #: The share of columns that seem to have two values or one, as a category's levels do.
    indicator_share: float
    target_centre: Floats
    target_range: Floats

    @classmethod
    def of(cls, rows: Rows) -> Typical:
        block = rows.gather(min(max(rows.n_rows // 32, MIN_ROWS), MAX_ROWS))
        X, (centre, spread, is_whole) = block.X, np.zeros((3, rows.n_columns))
        seen: Array = slice(None)
        if rows.is_sparse:  # only the fuller columns can be judged from so few rows
            seen = np.flatnonzero(X.stored_counts() >= min(3, rows.n_rows))
            X = X.columns(seen)
        values = np.array(X.to_array().T, order="C")
        values.sort()
        count = values.shape[1]
        centre[seen] = values[:, count // 2]
        distances = np.abs(values - values[:, count // 2, None])
        distances.sort()
        middle = count - 1 - (distances != 0).sum(axis=1) // 2
        spread[seen] = distances[np.arange(len(values)), middle]
        if rows.data_eps > rows.finest_eps:
            is_whole[seen] = (values % 1 == 0).all(axis=1)
        y = np.sort(X.fetch(block.y))
        n_varied = np.count_nonzero(distances[:, -1] > spread[seen])
        share = 1 - n_varied / rows.n_columns
        return cls(
            centre, spread, is_whole > 0, share, y[:, count // 2], y[:, -1] - y[:, 0]
        )


def looks_uncorrelated(rows: Rows, scaled: bool = True) -> bool:
    """Whether a few dense rows show little correlation between the columns.

    The inner product of two standardised rows has the variance Σ correlation², over all
    pairs of columns. Each column with itself gives one. Unless they will be `scaled`
    apart, the columns must also be alike in variance.
    """
    if rows.is_sparse or rows.n_rows < MAX_ROWS:
        return False
    X = rows.gather(MAX_ROWS).X.to_array()
    X = X - X.mean(axis=0)
    variances = np.vecdot(X.T, X.T) / len(X)  # zero if a column has only rare values
    X /= np.sqrt(variances if scaled else variances.mean() * (variances > 0))
    products = (X @ X.T)[np.tri(len(X), k=-1, dtype=bool)]
    return bool(products.var() < (1 + SLIGHT_CORRELATION) * rows.n_columns)
