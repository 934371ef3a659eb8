"""Products with K = XXᵀ, for an X in memory that has more columns than rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from sklearn_gd._data.blocks import Block, SparseBlock
from sklearn_gd._data.pieces import LocalPieces
from sklearn_gd._data.threads import Threads
from sklearn_gd._types import Floats


class Kernel:
    """The inner products of X's rows, formed only on request."""

    def __init__(self, block: Block, threads: Threads) -> None:
        self._block, self._threads = block, threads
        # XXᵀ is a sum over X's columns: a pass over the rows of Xᵀ.
        self._is_sparse = isinstance(block, SparseBlock)
        self._columns = LocalPieces([Block(block.X.T)], threads)
        if not self._is_sparse:
            self._columns = self._columns.split(1)

    def times(self, lines: Floats) -> Floats:
        """Return `lines`·K."""
        X = self._block.X
        if not self._is_sparse:
            (product,) = self._columns.reduce(lambda part: (lines @ part.X.T @ part.X,))
            return np.asarray(product)
        # Transposing a sparse X would take many passes, so threads share the lines.
        shares = np.array_split(lines, min(self._threads.count, len(lines)))
        pieces = LocalPieces(shares, self._threads)
        (parts,) = pieces.reduce(lambda share: ([(X @ (X.T @ share.T)).T],))
        return np.concatenate(parts, out=np.empty(lines.shape))

    def matrix(self) -> Floats:
        """Return K."""
        X: Any = self._block.X
        columns = SparseBlock(X.T.tocsr()) if self._is_sparse else Block(X.T)
        pieces = LocalPieces([columns], self._threads).split(1, min_rows=2 * X.shape[0])
        (gram,) = pieces.reduce(lambda part: (part.gram(np.ones(part.X.shape[0])),))
        return np.asarray(gram[:-1, :-1])
