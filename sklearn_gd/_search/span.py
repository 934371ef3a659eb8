"""Under `l2` alone, few rows of many columns have an equal with as many columns as rows.

The optimum lies in the span of the rows, and the penalty is the same in any orthonormal
basis of that. So any R with RRᵀ = XXᵀ can stand in for X, in every fold.
"""

from __future__ import annotations

from dataclasses import dataclass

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


@dataclass(frozen=True)
class RowSpan:
    """The same rows in a basis of their span."""

    data: TrainingSet
    #: The weakest l2, in the user's units, for which that is accurate enough.
    least_l2: float
    _X: Matrix
    _root: Floats

    @classmethod
    def if_wide(cls, data: TrainingSet, unit: Regularization) -> RowSpan | None:
        """Return the smaller problem, if there is one."""
        rows, n_rows = data.prepared.all_rows, data.targets.y.shape[1]
        penalty = unit.scaled(1.0, 0.0).on(rows.n_columns)
        is_wide = n_rows <= MAX_ROWS and rows.n_columns > MIN_ASPECT * n_rows
        if not (
            is_wide and rows.in_memory and penalty.is_smooth and penalty.uniform_curvature
        ):
            return None
        ((block,),) = rows.pieces.reduce(lambda whole: ([whole],))
        kernel = Kernel.matrix_of(block.X, rows.pieces.threads)
        jitter = JITTER * n_rows**0.5 * (kernel.diagonal() + EPS * kernel.diagonal().max())
        kernel[np.diag_indices(n_rows)] += jitter
        if not (factor := Cholesky.of(kernel, 0.0)):
            return None
        root, weight = (
            np.ascontiguousarray(np.tril(factor.factor)),
            data.prepared.weight_unit,
        )
        least_l2 = weight * float(block.weighted(jitter).max()) / MAX_JITTER_SHARE
        return cls(
            data.with_features(Matrix(root)),
            least_l2 / penalty.uniform_curvature,
            block.X,
            root,
        )

    def coefficients(self, theta: Floats) -> Floats:
        """Convert lines of θ to the user's columns."""
        a = solve_triangular(
            self._root, theta[:, :-1].T, "T", lower=True, check_finite=False
        ).T
        parts = Block(self._X, a).split(len(a))
        whole: Floats = sum(part.X.converted(single=False).sums(part.y) for part in parts)
        whole[:, -1] = theta[:, -1]
        return whole
