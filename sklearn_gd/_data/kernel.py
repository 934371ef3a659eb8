"""Products with K = XXᵀ, for an X in memory that has more columns than rows."""

import numpy as np

from sklearn_gd._data.block import Block
from sklearn_gd._data.matrix import Matrix
from sklearn_gd._data.pieces import LocalPieces
from sklearn_gd._data.threads import Threads
from sklearn_gd._types import Floats


class Kernel:
    """The inner products of X's rows, formed only on request."""

    def __init__(self, X: Matrix, threads: Threads, n_lines: int, single: bool) -> None:
        self._X, self._narrowed, self._threads = X, X.converted(single), threads
        if not X.is_sparse:  # XXᵀ is a sum over X's columns: a pass over Xᵀ
            self._parts = LocalPieces([Block(Matrix(X.values.T))], threads).split(n_lines)
        elif n_lines < threads.count:
            self._parts = LocalPieces(Block(self._narrowed).cut(threads.count), threads)

    def times(self, lines: Floats) -> Floats:
        """Return `lines`·K."""
        X, threads = self._narrowed.values, self._threads
        if not self._X.is_sparse:
            (product,) = self._parts.reduce(lambda p: (lines @ p.X.values.T @ p.X.values,))
            return np.asarray(product)

        # Transposing a sparse X would cost many passes, so threads share out the lines
        # or, if those are too few, the rows of each of the two products.
        columns = lines.T.astype(X.dtype)
        if len(lines) >= threads.count:
            shares = LocalPieces(np.array_split(columns, threads.count, axis=1), threads)
            parts, axis = shares.map(lambda share: (X @ (X.T @ share)).T).pieces, 0
        else:
            blocks = [block.X.values for block in self._parts.pieces]
            ends = np.cumsum([block.shape[0] for block in blocks[:-1]])
            pairs = list(zip(blocks, np.split(columns, ends), strict=True))
            (w,) = LocalPieces(pairs, threads).reduce(lambda pair: (pair[0].T @ pair[1],))
            parts, axis = self._parts.map(lambda block: (block.X.values @ w).T).pieces, 1
        return np.concatenate(parts, axis, out=np.empty(lines.shape))

    def matrix(self) -> Floats:
        """Return K."""
        return self.matrix_of(self._X, self._threads)

    @staticmethod
    def matrix_of(X: Matrix, threads: Threads) -> Floats:
        """Return K for an X of any dtype."""
        columns = Block(X.like(X.values.T.tocsr() if X.is_sparse else X.values.T))
        pieces = LocalPieces([columns], threads).split(1, min_rows=2 * X.shape[0])
        (gram,) = pieces.reduce(lambda part: (part.X.converted(single=False).gram(None),))
        return np.asarray(gram[:-1, :-1])
