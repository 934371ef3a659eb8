"""Store the splits of a cross-validation compactly, a few at a time.

Rows that a group of splits treats alike make a cell. K folds have K cells, so what is
added up over each cell once serves all of them.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sklearn_gd._types import Array

MAX_SPLITS = 20  # in a group
# Beyond one for each split: a time series has its start, and what is unused.
SPARE_CELLS = 2


class Splits(NamedTuple):
    """A group of splits."""

    #: Their places in the whole cross-validation.
    numbers: list[int]
    #: Each row's cell.
    cells: Array
    #: How often each split trains on, and tests on, the rows of each cell.
    train: Array
    test: Array

    @classmethod
    def of_all(cls, n_rows: int) -> Splits:
        """Return one split that trains on every row."""
        once = np.ones((1, 1), dtype=np.intp)
        return cls([0], np.zeros(n_rows, dtype=np.uint8), once, 0 * once)

    def refined(self, codes: Array, n_codes: int) -> tuple[Splits, Array]:
        """Divide the cells by a code for each row. Also return each new cell's code."""
        keys = self.cells * np.intp(n_codes) + codes
        is_used = np.bincount(keys) > 0
        parents, codes = np.divmod(np.flatnonzero(is_used), n_codes)
        cells = (np.cumsum(is_used) - 1).astype(np.min_scalar_type(len(codes))).take(keys)
        train, test = self.train[:, parents], self.test[:, parents]
        return Splits(self.numbers, cells, train, test), codes

    def joined(self, number: int, train: Array, test: Array) -> Splits:
        """Add a split, given how often it trains and tests on each row."""
        base = int(test.max()) + 1
        splits, codes = self.refined(train * base + test, base * (int(train.max()) + 1))
        return Splits(
            [*self.numbers, number],
            splits.cells,
            np.vstack([splits.train, codes // base]),
            np.vstack([splits.test, codes % base]),
        )


def grouped(
    splits: Iterable[tuple[int, tuple[Array, Array]]], n_rows: int
) -> Iterator[Splits]:
    """Group numbered pairs of training and test indices, while their cells stay few."""
    whole = Splits.of_all(n_rows)
    group = empty = Splits([], whole.cells, whole.train[:0], whole.test[:0])
    for number, (train, test) in splits:
        counts = (
            _counts(train, n_rows, number, "training"),
            _counts(test, n_rows, number, "test"),
        )
        larger = group.joined(number, *counts)
        n_splits, n_cells = larger.train.shape
        if n_splits > 1 and (n_splits > MAX_SPLITS or n_cells > n_splits + SPARE_CELLS):
            yield group
            larger = empty.joined(number, *counts)
        group = larger
    if group.numbers:
        yield group


def _counts(indices: Array, n_rows: int, number: int, role: str) -> Array:
    indices = np.asarray(indices)
    if indices.dtype == bool and indices.shape == (n_rows,):
        indices = np.flatnonzero(indices)
    if not indices.size:
        raise ValueError(f"Split {number} of cv has no {role} rows.")
    if not (
        indices.ndim == 1
        and indices.dtype.kind in "iu"
        and -n_rows <= (least := indices.min())
        and indices.max() < n_rows
    ):
        raise ValueError(
            f"The {role} rows of split {number} of cv must be positions among the {n_rows} "
            "rows of X, or a mask of that length. A frame's index labels are not positions."
        )
    indices = indices.astype(np.intp, copy=False)
    return np.bincount(indices % n_rows if least < 0 else indices, minlength=n_rows)
