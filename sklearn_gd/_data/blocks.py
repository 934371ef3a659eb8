"""A block of rows, and the few products that the mathematics needs from it.

The products treat the intercept as a last column of ones, which is never stored.
Whatever has a value for each row (targets, scores, slopes) has the rows on its last
axis, so that reductions over classes run along long vectors.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from sklearn_gd._sklearn import to_numpy, widest_float
from sklearn_gd._types import Array, Floats

# A block is finished while it is in cache. NumPy holds the GIL during a product with
# 500 results or fewer, hence the least number of rows.
BLOCK_BYTES = 4 << 20
DEVICE_BLOCK_BYTES = 256 << 20
MIN_BLOCK_ROWS = 512

# How many multiplications BLAS does in the time that a sparse product does one.
SPARSE_SLOWDOWN = 200


@dataclass(slots=True)
class Block:
    """Rows of a dense NumPy array, with their targets and optional weights."""

    X: Array
    y: Array = None
    weight: Array = None
    namespace: Any = None  # left out for NumPy, since a module cannot be pickled

    @property
    def xp(self) -> Any:
        """The array namespace of X."""
        return self.namespace or np

    def __sizeof__(self) -> int:  # Dask places tasks by the size of their inputs
        return self.n_values * int(self.X.dtype.itemsize)

    @property
    def n_values(self) -> int:
        """The number of stored values."""
        return int(self.X.shape[0] * self.X.shape[1])

    def put(self, values: Floats) -> Array:
        """Place host values beside X, in its precision."""
        return values.astype(self.X.dtype, copy=False)

    def fetch(self, values: Array) -> Floats:
        """Bring a result to the host, where sums over blocks are kept in float64."""
        return np.asarray(values, dtype=np.float64)

    def weighted(self, values: Array) -> Array:
        """Multiply each row's values by its weight."""
        return values if self.weight is None else values * self.weight

    def total(self, values: Array) -> float:
        """Add up all of `values`."""
        return float(np.add.reduce(values, axis=None))

    def scores(self, theta: Floats) -> Array:
        """Return θXᵀ: a line of scores for each line of θ."""
        coefficients = self.put(theta)
        if theta[0, 0] == 0 and not theta.any():  # as at the start: no need to read X
            shape = len(theta), self.X.shape[0]
            return self.xp.zeros(shape, dtype=self.X.dtype, device=self.X.device)
        scores = coefficients[:, :-1] @ self.X.T
        scores += coefficients[:, -1:]
        return scores

    def sums(self, factors: Array) -> Floats:
        """Return `factors` @ X: the transpose of `scores`."""
        return self._with_intercept(factors @ self.X, factors)

    def square_sums(self, factors: Array) -> Floats:
        """Return `factors` @ X², the square taken cell by cell."""
        return self._with_intercept(factors @ (self.X * self.X), factors)

    def gram(self, factor: Array, single: bool = False) -> Floats:
        """Return Xᵀ diag(`factor`) X, in single precision if that will do.

        No `factor` means ones.
        """
        xp, X = self.xp, self.X
        dtype = xp.float32 if single else self._double()
        scaled = xp.astype(X, dtype, copy=factor is not None)
        if factor is None:
            root, total = xp.ones(X.shape[0], dtype=dtype, device=X.device), X.shape[0]
        else:
            root, total = xp.astype(xp.sqrt(factor), dtype), self.total(factor)
            scaled *= root[:, None]
        return _bordered(self.fetch(scaled.T @ scaled), self.fetch(root @ scaled), total)

    def dense(self) -> Array:
        """Return X as a dense array. Only for blocks known to be small."""
        return self.X

    def converted(self, single: bool) -> Self:
        """Return the block in floating point, copying only what is not so already."""
        xp = self.xp
        dtype = xp.float32 if single else self._double()
        y, weight = (
            None if values is None else xp.astype(values, dtype, copy=False)
            for values in (self.y, self.weight)
        )
        return type(self)(self._values_as(dtype), y, weight, self.namespace)

    def shifted(self, origin: Floats) -> Self:
        """Return the block with `origin` taken from each row."""
        return self.with_values(self.X - self.put(origin))

    def columns(self, index: Array) -> Self:
        """Return the block with only these columns."""
        by_rows = self.X.strides[0] > self.X.strides[1]
        return self.with_values(self.X.take(index, axis=1) if by_rows else self.X[:, index])

    def take(self, index: Array) -> Self:
        """Return a copy of these rows."""
        y, weight = (
            None if values is None else values.take(index, axis=-1)
            for values in (self.y, self.weight)
        )
        return type(self)(self._take_values(index), y, weight, self.namespace)

    def with_values(self, X: Array) -> Self:
        """Return the same rows with other features."""
        return type(self)(X, self.y, self.weight, self.namespace)

    def counted_rows(self) -> Array:
        """Return the positions of the rows whose weight is not zero."""
        return np.flatnonzero(self.fetch(self.weight))

    def without_weightless(self) -> Self:
        """Drop the rows of zero weight, since zero times an overflow is not zero."""
        counted = self.counted_rows()
        if len(counted) == self.X.shape[0]:
            return self
        if len(counted):
            return self.take(counted)
        blank = self._view(slice(0, 1))  # so that no block is ever empty
        return type(self)(blank.X * 0, blank.y * 0, blank.weight, self.namespace)

    def non_finite_columns(self) -> Floats:
        """Count the NaNs and infinities in each column."""
        xp = self.xp
        return self.fetch(xp.count_nonzero(~xp.isfinite(self.X), axis=0))

    def used_columns(self) -> Array:
        """Mark the columns that may hold a value."""
        return np.ones(self.X.shape[1], dtype=bool)

    def on_host(self) -> Block:
        """Return the block in main memory."""
        return self

    def split(self, n_scores: int, min_rows: int = 0) -> list[Self]:
        """Cut into views that fit in cache along with `n_scores` scores for each row."""
        n_blocks = self.X.shape[0] // max(self._block_rows(n_scores), min_rows)
        # An even number shares out better among threads.
        return [self] if n_blocks <= 1 else self.cut(n_blocks + n_blocks % 2)

    def cut(self, count: int) -> list[Self]:
        """Cut into `count` views of nearly equal length."""
        edges = dict.fromkeys(self.X.shape[0] * i // count for i in range(count + 1))
        return [self._view(slice(*ends)) for ends in pairwise(edges)]

    @classmethod
    def stack(cls, blocks: list[Block]) -> Block:
        """Join blocks end to end."""
        first, xp = blocks[0], blocks[0].xp
        if len(blocks) == 1:
            return first
        y, weight = (
            None if parts[0] is None else xp.concat(parts, axis=-1)
            for parts in ([b.y for b in blocks], [b.weight for b in blocks])
        )
        return cls(first._stack_values([b.X for b in blocks]), y, weight, first.namespace)

    def _view(self, rows: slice) -> Self:
        y, weight = (
            None if values is None else values[..., rows]
            for values in (self.y, self.weight)
        )
        return type(self)(self._view_values(rows), y, weight, self.namespace)

    def _view_values(self, rows: slice) -> Array:
        return self.X[rows, :]

    def _block_rows(self, n_scores: int) -> int:
        row_bytes = 8 * (self.X.shape[1] + 4 * n_scores)
        if self.X.dtype == np.float32:
            row_bytes //= 2
        # Very wide rows are long enough for BLAS on their own.
        return int(
            max(BLOCK_BYTES, min(MIN_BLOCK_ROWS * row_bytes, 8 * BLOCK_BYTES)) // row_bytes
            + 1
        )

    def _with_intercept(self, products: Array, factors: Array) -> Floats:
        sums = np.empty((products.shape[0], products.shape[1] + 1))
        sums[:, :-1] = products
        sums[:, -1] = np.add.reduce(factors, axis=1)
        return sums

    def _double(self) -> Any:
        return np.float64

    def _values_as(self, dtype: Any) -> Array:
        X = self.X
        if X.itemsize not in X.strides or min(X.strides) < 0:
            return X.astype(dtype)  # BLAS needs contiguous rows or columns
        return X.astype(dtype, copy=False)

    def _take_values(self, index: Array) -> Array:
        by_columns = self.X.strides[0] < self.X.strides[1]
        return self.X.T[:, index].T if by_columns else self.X[index]

    def _stack_values(self, parts: list[Array]) -> Array:
        return self.xp.concat(parts)


class SparseBlock(Block):
    """Rows of a CSR array."""

    __slots__ = ()

    @property
    def n_values(self) -> int:
        return int(self.X.nnz)

    def scores(self, theta: Floats) -> Array:
        return np.add((self.X @ theta[:, :-1].T).T, theta[:, -1:], order="C")

    def sums(self, factors: Array) -> Floats:
        return self._with_intercept((self.X.T @ factors.T).T, factors)

    def square_sums(self, factors: Array) -> Floats:
        # Unlike squaring the stored values, this is right for duplicate entries.
        return self.with_values(self.X.multiply(self.X)).sums(factors)

    def gram(self, factor: Array, single: bool = False) -> Floats:
        n_rows, n_columns = self.X.shape
        factor = np.ones(n_rows) if factor is None else factor
        if SPARSE_SLOWDOWN * self.X.nnz**2 > (n_rows * n_columns) ** 2:
            # Full enough that BLAS wins, on a scratch copy of a few rows at a time.
            step = max(BLOCK_BYTES // (8 * n_columns), 2 * n_columns)
            gram = np.zeros((n_columns + 1, n_columns + 1))
            for start in range(0, n_rows, step):
                rows = slice(start, start + step)
                gram += Block(self._view(rows).X.toarray()).gram(factor[rows], single)
            return gram
        scaled = sparse.diags_array(factor) @ self.X
        return _bordered((self.X.T @ scaled).toarray(), factor @ self.X, factor.sum())

    def dense(self) -> Array:
        return self.X.toarray()

    def shifted(self, origin: Floats) -> Self:
        # Only columns that are more than half full have an origin other than zero.
        ones = sparse.csr_array(np.ones((self.X.shape[0], 1)))
        return self.with_values(self.X - ones @ sparse.csr_array(origin[None, :]))

    def columns(self, index: Array) -> Self:
        return self.with_values(self.X[:, index])

    def non_finite_columns(self) -> Floats:
        columns = self.X.indices[~np.isfinite(self.X.data)]
        return self.fetch(np.bincount(columns, minlength=self.X.shape[1]))

    def used_columns(self) -> Array:
        used = np.zeros(self.X.shape[1], dtype=bool)
        used[self.X.indices] = True
        return used

    def _block_rows(self, n_scores: int) -> int:
        # Each block yields a dense gradient, so it should hold more values than that.
        n_rows, n_columns = self.X.shape
        n_values = max(BLOCK_BYTES // 32, 4 * n_columns)
        row_values = self.X.nnz / max(n_rows, 1) + n_scores
        return int(n_values / row_values) + 1

    def _view_values(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.X.shape[0])
        pointers = self.X.indptr[start : stop + 1]
        # SciPy copies an array that it can see is a small part of a larger one.
        data, indices = (
            np.asarray(memoryview(values[pointers[0] : pointers[-1]]))
            for values in (self.X.data, self.X.indices)
        )
        shape = stop - start, self.X.shape[1]
        return sparse.csr_array((data, indices, pointers - pointers[0]), shape)

    def _values_as(self, dtype: Any) -> Array:
        if dtype == self.X.dtype:
            return self.X
        # SciPy's own conversion sorts the indices, which may be the caller's, in place.
        parts = self.X.data.astype(dtype), self.X.indices, self.X.indptr
        return sparse.csr_array(parts, self.X.shape)

    def _take_values(self, index: Array) -> Array:
        return self.X[index]

    def _stack_values(self, parts: list[Array]) -> Array:
        return sparse.vstack(parts, format="csr")


class DeviceBlock(Block):
    """Rows of an array API array, which stay on their device."""

    __slots__ = ()

    def put(self, values: Floats) -> Array:
        return self.xp.asarray(
            np.ascontiguousarray(values), dtype=self.X.dtype, device=self.X.device
        )

    def fetch(self, values: Array) -> Floats:
        return np.array(to_numpy(values), dtype=np.float64)

    def total(self, values: Array) -> float:
        return float(self.xp.sum(values))

    def columns(self, index: Array) -> Self:
        return self.with_values(self._pick(self.X, index, axis=1))

    def take(self, index: Array) -> Self:
        y, weight = (
            None if values is None else self._pick(values, index, values.ndim - 1)
            for values in (self.y, self.weight)
        )
        return type(self)(self._pick(self.X, index, axis=0), y, weight, self.namespace)

    def on_host(self) -> Block:
        parts = (self.X, self.y, self.weight)
        return Block(*(None if part is None else to_numpy(part) for part in parts))

    def _pick(self, values: Array, index: Array, axis: int) -> Array:
        index = self.xp.asarray(index, device=values.device)
        return self.xp.take(values, index, axis=axis)

    def _block_rows(self, n_scores: int) -> int:
        return int(DEVICE_BLOCK_BYTES // (8 * (self.X.shape[1] + 4 * n_scores)) + 1)

    def _with_intercept(self, products: Array, factors: Array) -> Floats:
        totals = self.xp.sum(factors, axis=1, keepdims=True)
        return self.fetch(self.xp.concat([products, totals], axis=1))

    def _double(self) -> Any:
        return widest_float(self.xp, self.X.device)

    def _values_as(self, dtype: Any) -> Array:
        return self.xp.astype(self.X, dtype, copy=False)


def _bordered(gram: Floats, sums: Floats, total: float) -> Floats:
    """Add the intercept's row and column to a Gram matrix."""
    bordered = np.empty((len(sums) + 1, len(sums) + 1))
    bordered[:-1, :-1] = gram
    bordered[-1, :-1] = bordered[:-1, -1] = sums
    bordered[-1, -1] = total
    return bordered
