"""A block of rows: a matrix, and the named arrays that have a value for each row."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from sklearn_gd._data.matrix import Matrix
from sklearn_gd._types import Array


@dataclass(slots=True)
class Block:
    """The arrays have the rows on their last axis, and any of them may be None."""

    X: Matrix
    y: Array = None
    weight: Array = None
    #: The loss's second derivatives, where a Hessian keeps them.
    curvature: Array = None
    #: In a search, a number that rows share if every split treats them alike.
    cell: Array = None

    def __sizeof__(self) -> int:  # Dask places tasks by the size of their inputs
        return self.X.n_values * int(self.X.dtype.itemsize)

    def weighted(self, values: Array) -> Array:
        """Multiply each row's values by its weight."""
        return values if self.weight is None else values * self.weight

    def with_matrix(self, X: Matrix) -> Block:
        """Return the same rows with other features."""
        return Block(X, self.y, self.weight, self.curvature, self.cell)

    def converted(self, single: bool) -> Block:
        """Return the block in floating point, copying only what is not so already."""
        X = self.X.converted(single)
        arrays = self.y, self.weight, self.curvature
        y, weight, curvature = (
            None if values is None else X.xp.astype(values, X.dtype, copy=False)
            for values in arrays
        )
        return Block(X, y, weight, curvature, self.cell)

    def on_host(self) -> Block:
        """Return the block in main memory."""
        X = self.X
        return self if X.xp is np else self._with(Matrix(X.to_array()), X.fetch)

    def view(self, rows: slice) -> Block:
        """Return a run of rows, without copying."""
        return self._with(self.X.view(rows), lambda values: values[..., rows])

    def take(self, index: Array) -> Block:
        """Return a copy of these rows."""
        xp = self.X.xp
        where = xp.asarray(index, device=self.X.device)
        return self._with(self.X.take(index), lambda a: xp.take(a, where, axis=a.ndim - 1))

    def at(self, index: Array) -> Block:
        """Return the rows at these sorted positions: a view, if they are a run."""
        is_run = index[-1] - index[0] == len(index) - 1 and np.diff(index).all()
        return (
            self.view(slice(int(index[0]), int(index[-1]) + 1))
            if is_run
            else self.take(index)
        )

    def counted_rows(self) -> Array:
        """Return the positions of the rows whose weight is not zero."""
        return np.flatnonzero(self.X.fetch(self.weight))

    def without_weightless(self) -> Block:
        """Drop the rows of zero weight, since zero times an overflow is not zero."""
        counted = self.counted_rows()
        if len(counted) == self.X.shape[0]:
            return self
        if len(counted):
            return self.take(counted)
        row = self.view(slice(0, 1)).converted(single=False)  # no block is ever empty
        return row._with(row.X.shifted(row.X.to_array()[0]), lambda values: values * 0)

    def split(self, n_scores: int, min_rows: int = 0) -> list[Block]:
        """Cut into views that fit in cache along with `n_scores` scores for each row."""
        n_blocks = self.X.shape[0] // max(self.X.block_rows(n_scores), min_rows)
        # An even number shares out better among threads.
        return [self] if n_blocks <= 1 else self.cut(n_blocks + n_blocks % 2)

    def cut(self, count: int) -> list[Block]:
        """Cut into `count` views of nearly equal length."""
        edges = dict.fromkeys(self.X.shape[0] * i // count for i in range(count + 1))
        return [self.view(slice(*ends)) for ends in pairwise(edges)]

    @staticmethod
    def stack(blocks: list[Block]) -> Block:
        """Join blocks end to end."""
        first, *others = blocks
        if not others:
            return first
        arrays = (
            None if parts[0] is None else first.X.xp.concat(parts, axis=-1)
            for parts in zip(*(block._arrays for block in blocks), strict=True)
        )
        return Block(first.X.stack([block.X for block in others]), *arrays)

    @property
    def _arrays(self) -> tuple[Array, ...]:
        return self.y, self.weight, self.curvature, self.cell

    def _with(self, X: Matrix, change: Callable[[Array], Any]) -> Block:
        return Block(
            X, *[None if values is None else change(values) for values in self._arrays]
        )
