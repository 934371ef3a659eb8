"""Under `l2` alone, few rows of many columns have an equal with as many columns as rows.

The optimum lies in the span of the rows, and the penalty is the same in any orthonormal
basis of that. So any R with RRᵀ = XXᵀ can stand in for X, in every fold.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from sklearn_gd._curvature.whitening import Cholesky
from sklearn_gd._data.block import Block
from sklearn_gd._data.kernel import Kernel
from sklearn_gd._data.matrix import Matrix
from sklearn_gd._input.training_set import TrainingSet
from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._types import EPS, Floats

MAX_ROWS, MIN_ASPECT = 2800, 1.5
# XXᵀ gets this much on its diagonal, for each root of a row, so that it can be factored.
JITTER = 8 * EPS
# That acts as more l2, and may be this share of it. J suffers the square of the share.
MAX_JITTER_SHARE = 1e-5
LEAST_PIVOT = 1e-4  # of rows that are independent far beyond the jitter


@dataclass(frozen=True)
class RowSpan:
    """The same rows in a basis of their span."""

    data: TrainingSet
    unit: Regularization
    #: The weakest l2, in the user's units, for which that is accurate enough.
    least_l2: float
    _X: Matrix
    _root: Floats

    @classmethod
    def if_wide(cls, data: TrainingSet, unit: Regularization) -> RowSpan | None:
        """Return the smaller problem, if there is one."""
        rows, n_rows = data.prepared.all_rows, data.targets.y.shape[1]
        if not (
            rows.in_memory and MIN_ASPECT * n_rows < rows.n_columns and n_rows <= MAX_ROWS
        ):
            return None
        if not (l2 := unit.on(rows.n_columns).uniform_curvature):
            return None
        ((block,),) = rows.pieces.reduce(lambda whole: ([whole],))
        kernel = Kernel.matrix_of(block.X, rows.pieces.threads)
        jitter = JITTER * n_rows**0.5 * (kernel.diagonal() + EPS * kernel.diagonal().max())
        kernel[np.diag_indices(n_rows)] += jitter
        if not (factor := Cholesky.of(kernel, 0.0)):
            return None
        root = np.ascontiguousarray(np.tril(factor.factor))
        largest = data.prepared.weight_unit * float(block.weighted(jitter).max())
        small, least_l2 = data.with_features(Matrix(root)), largest / MAX_JITTER_SHARE / l2
        return cls(small, Regularization(l2), least_l2, block.X, root)

    @cached_property
    def has_independent_rows(self) -> bool:
        """Whether any targets can be fitted exactly, so that the jitter helps no fit."""
        kernel = self._root @ self._root.T
        kernel += self.data.prepared.fit_intercept * kernel.diagonal().mean()
        return Cholesky.of(kernel, LEAST_PIVOT) is not None

    def coefficients(self, thetas: Floats) -> Floats:
        """Convert a stack of θ to the user's columns."""
        lines = thetas.reshape(-1, thetas.shape[-1])
        a = solve_triangular(
            self._root, lines[:, :-1].T, "T", lower=True, check_finite=False
        ).T
        whole = np.zeros((len(a), self._X.shape[1] + 1))
        for part in Block(self._X, a).split(len(a)):
            whole += part.X.converted(single=False).sums(part.y)
        whole[:, -1] = lines[:, -1]
        return whole.reshape(*thetas.shape[:-1], -1)
