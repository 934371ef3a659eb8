"""Products with K = XXᵀ, for an X in memory that has more columns than rows."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from sklearn_gd._data.blocks import Block, SparseBlock
from sklearn_gd._data.pieces import LocalPieces
from sklearn_gd._data.threads import Threads
from sklearn_gd._types import Floats


class Kernel:
    """The inner products of X's rows, formed only on request."""

    def __init__(self, block: Block, threads: Threads, n_lines: int, single: bool) -> None:
        self._X = X = block.converted(single).X
        self._block, self._threads = block, threads
        if not sparse.issparse(X):  # XXᵀ is a sum over X's columns: a pass over Xᵀ
            self._parts = LocalPieces([Block(X.T)], threads).split(n_lines)
        elif n_lines < threads.count:
            self._parts = LocalPieces(SparseBlock(X).cut(threads.count), threads)

    @staticmethod
    def trace(block: Block) -> float:
        """Return the sum of X's squares."""
        values = block.X.data if sparse.issparse(block.X) else block.X.ravel(order="K")
        return float(values @ values)

    def times(self, lines: Floats) -> Floats:
        """Return `lines`·K."""
        X, count = self._X, self._threads.count
        if not sparse.issparse(X):
            (product,) = self._parts.reduce(lambda part: (lines @ part.X.T @ part.X,))
            return np.asarray(product)

        # Transposing a sparse X would cost many passes, so threads share out the lines
        # or, if those are too few, the rows of each of the two products.
        columns = lines.T.astype(X.dtype)
        if len(lines) >= count:
            shares = LocalPieces(np.array_split(columns, count, axis=1), self._threads)
            parts, axis = shares.map(lambda share: (X @ (X.T @ share)).T).pieces, 0
        else:
            blocks = self._parts.pieces
            ends = np.cumsum([block.X.shape[0] for block in blocks[:-1]])
            pairs = list(zip(blocks, np.split(columns, ends), strict=True))
            (w,) = LocalPieces(pairs, self._threads).reduce(lambda p: (p[0].X.T @ p[1],))
            parts, axis = self._parts.map(lambda block: (block.X @ w).T).pieces, 1
        return np.concatenate(parts, axis, out=np.empty(lines.shape))

    def matrix(self) -> Floats:
        """Return K."""
        X = self._block.X
        columns = SparseBlock(X.T.tocsr()) if sparse.issparse(X) else Block(X.T)
        pieces = LocalPieces([columns], self._threads).split(1, min_rows=2 * X.shape[0])
        (gram,) = pieces.reduce(lambda part: (part.gram(None),))
        return np.asarray(gram[:-1, :-1])
