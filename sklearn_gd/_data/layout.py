"""Recognise sparse rows whose Gram matrix is easy to factor: a category, or a band."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sklearn_gd._data.block import Block
from sklearn_gd._data.rows import Rows
from sklearn_gd._data.sparse import SparseMatrix
from sklearn_gd._types import Array

GLANCE_ROWS = 128
FULL_SHARE = 0.5  # a column with values in more of the rows is as good as dense


class Layout(NamedTuple):
    """The positions of three kinds of column."""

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
        # A few rows are enough to rule out text.
        if len(_longest_run(*_next_in_row(glance))) < width - most_left:
            return None
        group = _longest_run(*rows.reduce(_next_in_row, np.minimum))
        if len(group) < width - most_left:
            return None
        shares = glance.X.stored_counts() / glance.X.shape[0]
        others = np.delete(np.arange(width), group)
        is_full = shares[others] > FULL_SHARE
        thin, full = others[~is_full], others[is_full]
        return cls(group, thin, full, float(shares.sum() - shares[full].sum()))


def bandwidth(rows: Rows, most: int) -> int | None:
    """Return the Gram matrix's bandwidth, unless it is over `most`."""
    if _bandwidth(rows.gather(GLANCE_ROWS))[0] > most:
        return None
    (width,) = rows.reduce(_bandwidth, max)
    return int(width) if width <= most else None


def _bandwidth(block: Block) -> tuple[int]:
    assert isinstance(block.X, SparseMatrix)
    return (block.X.bandwidth(),)


def _next_in_row(block: Block) -> tuple[Array]:
    assert isinstance(block.X, SparseMatrix)
    return (block.X.next_in_row(),)


def _longest_run(next_in_row: Array) -> Array:
    """Return the most adjacent columns that share no row, as an encoder lays them out."""
    ends = np.minimum.accumulate(next_in_row[::-1])[::-1]
    start = np.argmax(ends - np.arange(len(ends)))
    return np.arange(start, ends[start])
