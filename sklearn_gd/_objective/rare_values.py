"""Columns that seldom leave their usual value, as a category's rare levels do."""

from typing import NamedTuple

import numpy as np

from sklearn_gd._data.block import Block
from sklearn_gd._data.rows import Rows
from sklearn_gd._types import Array, Floats

RARE_SHARE = 0.05
MAX_SCORE_CHANGE = 3.0  # over which a log loss's curvature can fall twenty-fold


class RareValues(NamedTuple):
    """The rare `columns`, their `usual` values, and what was seen of their others."""

    columns: Array
    usual: Floats
    counts: Floats
    #: The root mean square distance of those others from the usual value.
    jumps: Floats

    @classmethod
    def of(cls, rows: Rows, usual: Floats) -> RareValues:
        def sums(block: Block) -> tuple[Floats, Floats]:
            X, xp = block.X, block.X.xp
            distances = X.shifted(usual).values
            counts = xp.count_nonzero(distances, axis=0)
            distances *= distances
            return X.fetch(counts), X.fetch(xp.sum(distances, axis=0))

        counts, squares = rows.reduce(sums)
        rare = np.flatnonzero(counts < RARE_SHARE * rows.n_rows)
        jumps = np.sqrt(squares[rare] / np.maximum(counts[rare], 1))
        return cls(rare, usual[rare], counts[rare], jumps)

    def restrained(self, move: Floats) -> Floats:
        """Limit what a move does to the rare rows, and leave the others' scores to it.

        Newton's method can throw a few rows far to the wrong side unnoticed. They have no
        curvature there, so its next moves are too long by powers of ten.
        """
        wanted = move[:, self.columns]
        shared = np.median(wanted, axis=0) if len(move) > 1 else 0.0  # by all classes
        limit = MAX_SCORE_CHANGE / self.jumps
        excess = wanted - np.clip(wanted, shared - limit, shared + limit)
        if not excess.any():
            return move
        if len(move) > 1:
            excess -= excess.mean(axis=0)
        move = move.copy()
        move[:, self.columns] -= excess
        move[:, -1] += excess @ self.usual
        return move
