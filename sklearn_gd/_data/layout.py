"""Sparse rows whose Gram matrix is easy to factor: the levels of a category, or a band."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sklearn_gd._data.block import Block
from sklearn_gd._data.matrix import Matrix
from sklearn_gd._data.rows import Rows
from sklearn_gd._data.sparse import SparseMatrix
from sklearn_gd._types import Array, Floats

GLANCE_ROWS = 128  # enough to rule out text, without a pass
FULL_SHARE = 0.5  # a column with values in more of the rows is as good as dense

#: Gives each row's entry in the H of a Gram matrix XᵀHX/Σu.
type RowFactor = Callable[[Block], Floats]


class Layout(NamedTuple):
    """A table that is mostly one category: the positions of its three kinds of column."""

    #: No row has a value in two of these.
    group: Array
    thin: Array
    full: Array
    #: The mean number of values that a row has outside the full columns.
    thin_per_row: float

    @classmethod
    def find(cls, rows: Rows, most_left: int) -> Layout | None:
        """Return None if no group leaves so few other columns."""
        glance, width = rows.gather(GLANCE_ROWS), rows.n_columns
        if len(_longest_run(_sparse(glance).next_in_row())) < width - most_left:
            return None
        group = _longest_run(
            *rows.reduce(lambda b: (_sparse(b).next_in_row(),), np.minimum)
        )
        if len(group) < width - most_left:
            return None
        shares = glance.X.stored_counts() / glance.X.shape[0]
        others = np.delete(np.arange(width), group)
        is_full = shares[others] > FULL_SHARE
        thin, full = others[~is_full], others[is_full]
        return cls(group, thin, full, float(shares.sum() - shares[full].sum()))

    @property
    def rest(self) -> Array:
        """The columns outside the group, and the intercept."""
        return np.concatenate([self.thin, self.full, [-1]])

    def gram(
        self, rows: Rows, row_factor: RowFactor, fit_intercept: bool
    ) -> tuple[Floats, Matrix, Floats]:
        """Return the group's diagonal, its products with the `rest`, and the rest's own."""
        kept, size = np.concatenate([self.group, self.thin]), len(self.group)

        def products(block: Block) -> tuple[Array, Floats]:
            X, factor = _sparse(block), row_factor(block)
            full = X.columns(self.full).with_ones()
            full[-1] = fit_intercept
            return X.columns(kept).sparse_gram(factor), X.sums(full * factor)

        among, dense = rows.reduce(products)
        among.data /= rows.total_weight
        dense /= rows.total_weight
        dense[:, -1] *= fit_intercept
        of_thin, of_full = among[:, size:], sparse.csr_array(dense[:, self.group].T)
        cross = sparse.hstack([of_thin[:size], of_full], "csr")
        (of_thin := of_thin[size:]).resize(cross.shape[1], cross.shape[1])
        matrix = of_thin.toarray()
        matrix[len(self.thin) :] = dense[:, self.rest]
        matrix[:, len(self.thin) :] = dense[:, self.rest].T
        return among.diagonal()[:size], SparseMatrix(cross), matrix


def bandwidth(rows: Rows, most: int) -> int | None:
    """Return the Gram matrix's bandwidth, unless it is over `most`."""
    if _sparse(rows.gather(GLANCE_ROWS)).bandwidth() > most:
        return None
    (width,) = rows.reduce(lambda block: (_sparse(block).bandwidth(),), max)
    return int(width) if width <= most else None


def gram_band(rows: Rows, row_factor: RowFactor, width: int) -> Floats:
    """Return, for each column of the Gram matrix, its entries from the diagonal down."""
    (gram,) = rows.reduce(lambda block: (_sparse(block).sparse_gram(row_factor(block)),))
    lower, band = sparse.tril(gram), np.zeros((rows.n_columns, width + 1))
    band[lower.col, lower.row - lower.col] = lower.data / rows.total_weight
    return band


def _sparse(block: Block) -> SparseMatrix:
    assert isinstance(block.X, SparseMatrix)
    return block.X


def _longest_run(next_in_row: Array) -> Array:
    """Return the most adjacent columns that share no row, as an encoder lays them out."""
    ends = np.minimum.accumulate(next_in_row[::-1])[::-1]
    start = np.argmax(ends - np.arange(len(ends)))
    return np.arange(start, ends[start])
