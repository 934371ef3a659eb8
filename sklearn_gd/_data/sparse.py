"""X as a SciPy CSR array."""

from typing import Self

import numpy as np
from scipy import sparse

from sklearn_gd._data.matrix import BLOCK_BYTES, SPARSE_SLOWDOWN, Matrix
from sklearn_gd._types import Array, Floats

DENSE_OVERHEAD = 60  # multiplications that BLAS could do while a value is laid out
FEW_LINES = 3  # SciPy multiplies so few vectors sooner one by one


class SparseMatrix(Matrix):
    """Rows of a CSR array."""

    __slots__ = ("_transposed",)
    is_sparse = True

    def __init__(self, values: Array) -> None:
        super().__init__(values)
        self._transposed = values.T  # a view, but SciPy takes a short product's time for it

    def __reduce__(self) -> tuple[type[Self], tuple[Array]]:
        return type(self), (self.values,)

    @property
    def n_values(self) -> int:
        return int(self.values.nnz)

    def times(self, theta: Floats) -> Array:
        if len(theta) <= FEW_LINES:
            return np.array([self.values @ line[:-1] + line[-1] for line in theta])
        return np.add((self.values @ theta[:, :-1].T).T, theta[:, -1:], order="C")

    scores = times  # to pick out columns would cost more than the product

    def sums(self, factors: Array) -> Floats:
        return self._with_intercept((self._transposed @ factors.T).T, factors)

    def square_sums(self, factors: Array) -> Floats:
        X = self.values
        if not X.has_canonical_format:  # there may be duplicate entries to add up first
            return self.like(X.multiply(X)).sums(factors)
        return self.like(sparse.csr_array((X.data**2, X.indices, X.indptr), X.shape)).sums(
            factors
        )

    def sum_of_squares(self) -> float:
        return float(self.values.data @ self.values.data)

    def sign_part(self, sign: int) -> Self:
        return self.like((sign * self.values).maximum(0))

    def gram(self, factor: Array, single: bool = False) -> Floats:
        X, (n_rows, n_columns) = self.values, self.shape
        factor = np.ones(n_rows) if factor is None else factor
        if SPARSE_SLOWDOWN * X.nnz**2 > n_rows**2 * n_columns * (
            n_columns + DENSE_OVERHEAD
        ):
            # Full enough that BLAS wins, on a scratch copy of a few rows at a time.
            step = max(BLOCK_BYTES // (8 * n_columns), 2 * n_columns)
            gram = np.zeros((n_columns + 1, n_columns + 1))
            scaled = self.like(_scaled_rows(X, np.sqrt(factor))).converted(single)
            for start in range(0, n_rows, step):
                rows = slice(start, start + step)
                gram[:-1, :-1] += (part := scaled.view(rows).values.toarray()).T @ part
        else:
            (products := self.sparse_gram(factor)).resize(n_columns + 1, n_columns + 1)
            gram = products.toarray()
        gram[-1] = gram[:, -1] = self.sums(factor[None, :])[0]
        return gram

    def sparse_gram(self, factor: Floats) -> Array:
        """Return Xᵀ diag(`factor`) X as a CSR array, with no intercept."""
        return (self._transposed @ _scaled_rows(self.values, factor)).T

    def bandwidth(self) -> int:
        """Return the greatest distance between two columns with values in one row."""
        X = self.values
        starts = X.indptr[:-1][np.diff(X.indptr) > 0]
        first, last = (end.reduceat(X.indices, starts) for end in (np.minimum, np.maximum))
        return int((last - first).max(initial=0))

    def next_in_row(self) -> Array:
        """For each column, return the first later one that has a value in the same row."""
        X, width = self.values, self.shape[1]
        columns = (X if X.has_sorted_indices else X.sorted_indices()).indices
        following, first = np.roll(columns, -1), np.full(width, width, columns.dtype)
        following[X.indptr[1:][X.indptr[1:] > 0] - 1] = width
        np.minimum.at(first, columns, following)
        return first

    def outer(self, factors: Floats) -> Self:
        ones = sparse.csr_array(np.ones((self.shape[0], 1)))
        X = sparse.hstack([self.values, ones], "csr")
        first, *others = (_scaled_rows(X, factor) for factor in factors)
        return self.like(sparse.hstack([first, *others], "csr") if others else first)

    def converted(self, single: bool) -> Self:
        X, dtype = self.values, np.float32 if single else np.float64
        if dtype == X.dtype:
            return self
        # SciPy's own conversion sorts the indices, which may be the caller's, in place.
        return self.like(
            sparse.csr_array((X.data.astype(dtype), X.indices, X.indptr), X.shape)
        )

    def shifted(self, origin: Floats) -> Self:
        # Only columns that are more than half full have an origin other than zero.
        ones = sparse.csr_array(np.ones((self.shape[0], 1)))
        return self.like(self.values - ones @ sparse.csr_array(origin[None, :]))

    def columns(self, index: Array) -> Self:
        return self.like(self.values[:, index])

    def view(self, rows: slice) -> Self:
        X = self.values
        start, stop, _ = rows.indices(X.shape[0])
        pointers = X.indptr[start : stop + 1]
        # SciPy copies an array that it can see is a small part of a larger one.
        data, indices = (
            np.asarray(memoryview(values[pointers[0] : pointers[-1]]))
            for values in (X.data, X.indices)
        )
        shape = stop - start, X.shape[1]
        return self.like(sparse.csr_array((data, indices, pointers - pointers[0]), shape))

    def take(self, index: Array) -> Self:
        return self.like(self.values[index])

    def stack(self, others: list[Self]) -> Self:
        return self.like(sparse.vstack([part.values for part in (self, *others)], "csr"))

    def to_array(self) -> Floats:
        return self.fetch(self.values.toarray())

    def non_finite_counts(self) -> Floats:
        columns = self.values.indices[~np.isfinite(self.values.data)]
        return self.fetch(np.bincount(columns, minlength=self.shape[1]))

    def stored_counts(self) -> Array:
        return np.bincount(self.values.indices, minlength=self.shape[1])

    def block_rows(self, n_scores: int) -> int:
        # Each block yields a dense gradient, so it should hold more values than that.
        n_rows, n_columns = self.shape
        n_values = max(BLOCK_BYTES // 32, (3 + n_scores) * n_columns)
        return int(n_values / (self.n_values / max(n_rows, 1) + n_scores)) + 1


def _scaled_rows(X: Array, factor: Floats) -> Array:
    values = X.data * factor.astype(np.float64).repeat(np.diff(X.indptr))
    return sparse.csr_array((values, X.indices, X.indptr), X.shape)
