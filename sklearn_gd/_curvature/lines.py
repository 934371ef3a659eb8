"""Lines that whiten a matrix, most of which are kept as a Cholesky factor.

To write them out is to invert the factor, which takes longer than to make it.
"""

from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack

from sklearn_gd._types import Array, Floats

PROBES = 32  # random mixtures of the lines, which give a column's size to about 15%
_NO_FACTOR, _NO_COLUMNS = np.empty((0, 0)), np.empty(0, int)


class Lines:
    """A matrix T: factor⁻¹·diag(1/`scale`) on some `columns`, then `written` lines."""

    def __init__(
        self,
        written: Floats,
        factor: Floats = _NO_FACTOR,
        columns: Array = _NO_COLUMNS,
        scale: Array = 1.0,
    ) -> None:
        self.written = written
        self._factor, self._columns, self._scale = factor, columns, scale

    @classmethod
    def of_factor(cls, factor: Array, columns: Array, scale: Floats) -> Self:
        """Take the lower factor of these `columns` of a matrix, all divided by `scale`."""
        factor = np.asfortranarray(factor, np.float64)
        return cls(np.empty((0, len(scale))), factor, columns, scale[columns])

    def __len__(self) -> int:
        return len(self._columns) + len(self.written)

    @cached_property
    def array(self) -> Floats:
        """T, written out."""
        lines = np.zeros((len(self), self.written.shape[1]))
        if rank := len(self._columns):
            inverse = np.tril(lapack.dtrtri(self._factor, lower=1)[0])
            lines[:rank, self._columns] = inverse / self._scale
        lines[rank:] = self.written
        return lines

    def joined(self, more: Floats) -> Lines:
        """Return these lines, and more."""
        written = np.vstack([self.written, more])
        return Lines(written, self._factor, self._columns, self._scale)

    def times(self, vectors: Floats) -> Floats:
        """Return `vectors`·Tᵀ."""
        products = self._solve(vectors.take(self._columns, axis=-1) / self._scale, False)
        if not len(self.written):
            return products
        return np.concatenate([products, vectors @ self.written.T], axis=-1)

    def combined(self, shares: Floats) -> Floats:
        """Return `shares`·T."""
        rank = len(self._columns)
        lines = np.zeros((*shares.shape[:-1], self.written.shape[1]))
        lines[..., self._columns] = self._solve(shares[..., :rank], True) / self._scale
        if len(self.written):
            lines += shares[..., rank:] @ self.written
        return lines

    def column_sizes(self) -> Floats:
        """Return the norm of each column, or an estimate if there are many lines."""
        if len(self) <= PROBES:
            return np.asarray(np.hypot.reduce(self.array, axis=0, initial=0))
        probes = np.random.default_rng(0).normal(0, PROBES**-0.5, (PROBES, len(self)))
        return np.asarray(np.hypot.reduce(self.combined(probes), axis=0))

    def _solve(self, lines: Floats, transposed: bool) -> Floats:
        if not lines.size:
            return lines
        if lines.size == lines.shape[-1]:  # which is three times as quick
            solved = blas.dtrsv(self._factor, lines.ravel(), lower=1, trans=transposed)
            return solved.reshape(lines.shape)  # type: ignore[no-any-return]
        return blas.dtrsm(1.0, self._factor, lines.T, lower=1, trans_a=transposed).T  # type: ignore[no-any-return]
