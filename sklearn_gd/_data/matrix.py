"""X as a dense NumPy array, and the few products that the mathematics needs from it.

Another storage is a subclass. The products treat the intercept as a last column of
ones, which is never stored. Whatever has a value for each row (targets, scores,
slopes) has the rows on its last axis, so that sums over classes run along long vectors.
"""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from sklearn_gd._types import Array, Floats

BLOCK_BYTES = 4 << 20  # a block is finished while it is in cache
MIN_BLOCK_ROWS = 512  # NumPy holds the GIL during a product with 500 results or fewer
# How many multiplications BLAS does in the time that a sparse product does one.
SPARSE_SLOWDOWN = 200
# To pick out a column reads a whole cache line from each row, and costs a few calls.
MAX_USED_SHARE, MIN_SKIPPED_VALUES = 1 / 32, 50_000


class Matrix:
    """Rows of X."""

    __slots__ = ("values",)
    is_sparse: ClassVar[bool] = False
    #: The array namespace of whatever has a value for each row.
    xp: Any = np
    #: The narrowest type whose products have float32's digits, and the widest type.
    single: Any = np.float32
    double: Any = np.float64

    def __init__(self, values: Array) -> None:
        self.values = values

    def like(self, values: Array) -> Self:
        """Return other values in the same storage."""
        return type(self)(values)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape  # type: ignore[no-any-return]

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    @property
    def device(self) -> Any:
        return "cpu"

    @property
    def n_values(self) -> int:
        """The number of stored values."""
        return self.shape[0] * self.shape[1]

    def put(self, values: Floats) -> Array:
        """Place host values beside X, in its precision."""
        return values.astype(self.values.dtype, copy=False)

    def fetch(self, values: Array) -> Floats:
        """Bring a result to the host, where sums over blocks are kept in float64."""
        return np.asarray(values, dtype=np.float64)

    def total(self, values: Array) -> float:
        """Add up all of `values`."""
        return float(np.add.reduce(values, axis=None))

    def times(self, theta: Floats) -> Array:
        """Return θXᵀ: a line of scores for each line of θ."""
        coefficients = self.put(theta)
        scores = coefficients[:, :-1] @ self.values.T
        scores += coefficients[:, -1:]
        return scores

    def scores(self, theta: Floats) -> Array:
        """Return the same, but leave X unread where nearly all of θ is zero."""
        if theta[0, 0] or self.n_values < MIN_SKIPPED_VALUES:
            return self.times(theta)
        used = np.flatnonzero(theta[:, :-1].any(axis=0))
        if len(used) > MAX_USED_SHARE * self.shape[1]:
            return self.times(theta)
        if not len(used):  # NumPy is slow to multiply empty matrices
            intercept = self.put(theta[:, -1:])
            return self.xp.repeat(intercept, self.shape[0], axis=1)
        return self.columns(used).times(theta.take(np.append(used, -1), axis=1))

    def sums(self, factors: Array) -> Floats:
        """Return `factors` @ X: the transpose of `times`."""
        return self._with_intercept(factors @ self.values, factors)

    def square_sums(self, factors: Array) -> Floats:
        """Return `factors` @ X², the square taken cell by cell."""
        return self.like(self.values * self.values).sums(factors)

    def sum_of_squares(self) -> float:
        """Add up the squares of all the values."""
        X = self.values
        X = X.T if self.xp is np and X.strides[0] < X.strides[1] else X
        return self.total(self.xp.vecdot(X, X))

    def sign_part(self, sign: int) -> Self:
        """Return the sizes of the values that have this sign, with zeros elsewhere."""
        return self.like(self.xp.clip(sign * self.values, min=0.0))

    def gram(self, factor: Array, single: bool = False) -> Floats:
        """Return Xᵀ diag(`factor`) X. No `factor` means ones."""
        xp, X = self.xp, self.values
        dtype = self.single if single else self.double
        scaled = xp.astype(X, dtype, copy=factor is not None)
        if factor is None:
            root, total = xp.ones(X.shape[0], dtype=dtype, device=X.device), X.shape[0]
        else:
            root, total = xp.astype(xp.sqrt(factor), dtype), self.total(factor)
            scaled *= root[:, None]
        gram, sums = scaled.T @ scaled, root @ scaled
        del scaled  # before the next matrix is made
        whole = np.empty((X.shape[1] + 1,) * 2)
        whole[:-1, :-1] = gram if xp is np else self.fetch(gram)
        whole[-1, :-1] = whole[:-1, -1] = self.fetch(sums)
        whole[-1, -1] = total
        return whole

    def outer(self, factors: Floats) -> Self:
        """Return X and the ones, times each line of `factors` in turn, side by side."""
        terms = np.empty((self.shape[0], len(factors), self.shape[1] + 1))
        np.multiply(self.values[:, None, :], factors.T[..., None], out=terms[..., :-1])
        terms[..., -1] = factors.T
        return self.like(terms.reshape(len(terms), -1))

    def grouped(self, groups: Array, n_groups: int) -> Self:
        """Return the sum of the rows in each group."""
        count = len(groups)
        members = np.ones(count), groups, np.arange(count + 1)
        return self.like(sparse.csc_array(members, (n_groups, count)).tocsr() @ self.values)

    def converted(self, single: bool) -> Matrix:
        """Return the matrix in floating point, copying only if it is not so already."""
        X, dtype = self.values, np.float32 if single else np.float64
        # BLAS needs contiguous rows or columns.
        return Matrix(
            X.astype(dtype, copy=X.itemsize not in X.strides or min(X.strides) < 0)
        )

    def shifted(self, origin: Floats) -> Self:
        """Return the matrix with `origin` taken from each row."""
        return self.like(self.values - self.put(origin))

    def columns(self, index: Array) -> Matrix:
        """Return these sorted columns: a view, if they are a run of most of them."""
        X = self.values
        if 2 * len(index) > X.shape[1] and index[-1] - index[0] == len(index) - 1:
            return Matrix(X[:, index[0] : index[-1] + 1])
        return Matrix(X.take(index, axis=1) if X.strides[0] > X.strides[1] else X[:, index])

    def view(self, rows: slice) -> Self:
        """Return a run of rows, without copying."""
        return self.like(self.values[rows, :])

    def take(self, index: Array) -> Self:
        """Return a copy of these rows."""
        X = self.values
        return self.like(X.T[:, index].T if X.strides[0] < X.strides[1] else X[index])

    def stack(self, others: list[Self]) -> Self:
        """Return these rows, followed by the others'."""
        return self.like(self.xp.concat([part.values for part in (self, *others)]))

    def to_array(self) -> Floats:
        """Return a dense float64 array in main memory. Only for few rows or columns."""
        return self.fetch(self.values)

    def with_ones(self) -> Floats:
        """Return the same with a line for each column, and the intercept's last."""
        features = np.ones((self.shape[1] + 1, self.shape[0]))
        features[:-1] = self.to_array().T
        return features

    def non_finite_counts(self) -> Floats:
        """Count the NaNs and infinities in each column."""
        return self.fetch(self.xp.count_nonzero(~self.xp.isfinite(self.values), axis=0))

    def stored_counts(self) -> Array:
        """Count the values that are stored in each column."""
        return np.full(self.shape[1], self.shape[0])

    def block_rows(self, n_scores: int) -> int:
        """Return how many rows fit in cache, along with `n_scores` scores for each."""
        row_bytes = (4 if self.dtype == np.float32 else 8) * (self.shape[1] + 4 * n_scores)
        # Very wide rows are long enough for BLAS on their own.
        size = max(BLOCK_BYTES, min(MIN_BLOCK_ROWS * row_bytes, 8 * BLOCK_BYTES))
        return int(size // row_bytes + 1)

    def _with_intercept(self, products: Array, factors: Array) -> Floats:
        sums = np.empty((products.shape[0], products.shape[1] + 1))
        sums[:, :-1] = products
        sums[:, -1] = np.add.reduce(factors, axis=1)
        return sums
