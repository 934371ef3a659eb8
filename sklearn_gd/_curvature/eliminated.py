"""The exact model for a sparse table with a category of many levels.

No row has two levels, so their block of the Hessian is diagonal, and they can be
eliminated at little cost. That leaves a small dense matrix, the Schur complement, on the
other columns. In least squares this is to take each level's mean from them.
"""

import numpy as np
from scipy import sparse

from sklearn_gd._curvature.hessian import Hessian, require_range
from sklearn_gd._curvature.preconditioned import Preconditioned, model_by_line
from sklearn_gd._curvature.whitening import Measure, Split, Whitening, split, whiten
from sklearn_gd._data.layout import Layout
from sklearn_gd._data.rows import COPY_LIMIT
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.objective import Objective
from sklearn_gd._types import EPS, Floats

MIN_BATCH = 16  # lines that are written out on all the columns at once
LEAST_CURVATURE = 1e-300  # whose inverse is finite


def eliminate(objective: Objective, layout: Layout, point: Point) -> Preconditioned:
    """Build the model, which is exact if the lines of θ share their Hessian."""
    data, penalty = objective
    if not data.lines_share_hessian:
        return model_by_line(objective, point, lambda own: Elimination(own, layout).solve)
    hessian = Hessian(data, point.theta, penalty.curvature)
    inverse = Elimination(hessian, layout, point.gradient)
    return Preconditioned(
        objective,
        hessian,
        inverse.diagonal,
        inverse.solve,
        is_full_rank=inverse.rank == data.rows.n_columns + data.fit_intercept,
        keeps_least_norm=True,
    )


class Elimination:
    """Inverts [[D, C], [Cᵀ, B]] through B - CᵀD⁻¹C, where D is the group's diagonal.

    A short line has entries for the other columns alone: thin, full, and the intercept.
    """

    def __init__(
        self, hessian: Hessian, layout: Layout, gradient: Floats | None = None
    ) -> None:
        data, rest = hessian.data, layout.rest
        self._hessian, self._group, self._rest = hessian, layout.group, rest
        self._batch_size = max(COPY_LIMIT // hessian.size, MIN_BATCH)
        pivots, cross, matrix = layout.gram(
            data.rows, hessian.row_factor, data.fit_intercept
        )
        self.diagonal = hessian.ridge.copy()
        self.diagonal[layout.group] += pivots
        self.diagonal[rest] += matrix.diagonal()
        require_range(data, self.diagonal, gradient)
        pivots = self.diagonal[layout.group]
        self._inverse = np.where(pivots > LEAST_CURVATURE, 1 / pivots, 0.0)
        self._shares = cross.like(sparse.diags_array(self._inverse) @ cross.values)  # D⁻¹C
        self._transposed = self._shares.values.T

        np.fill_diagonal(matrix, self.diagonal[rest])
        matrix -= cross.gram(self._inverse)[:-1, :-1]
        noise = hessian.noise(self.diagonal)[rest]
        first = split(matrix, noise, EPS, diagonal=self.diagonal[rest])
        del matrix
        self._whitening = self._whiten(first, self._measure, noise)
        self._null = self._orthonormal(self._whitening.null)
        self.rank = np.count_nonzero(self._inverse) + len(self._whitening.strong)

    def solve(self, gradient: Floats) -> Floats:
        """Return the shortest solution for each line of `gradient`."""
        move = self._extended(self._whitening.solve(self._reduced(gradient)))
        move[..., self._group] += gradient[..., self._group] * self._inverse
        if len(null := self._null):
            move -= self._extended(self._reduced(_coefficients(move)) @ null.T @ null)
        return move

    def _extended(self, short: Floats) -> Floats:
        """Give the group the entries that undo as much as they can of a line's scores."""
        lines = np.empty((*short.shape[:-1], len(self.diagonal)))
        lines[..., self._rest] = short
        lines[..., self._group] = -(self._shares.values @ short.T).T
        return lines

    def _reduced(self, lines: Floats) -> Floats:
        """The transpose of `_extended`."""
        of_group = lines[..., self._group]
        return np.asarray(lines[..., self._rest] - (self._transposed @ of_group.T).T)

    def _measure(self, short: Floats) -> tuple[Floats, Floats]:
        outer, inner = self._hessian.measure(self._extended(short))
        left = outer[:, self._group]  # by the rounding of the extension
        return self._reduced(outer), inner - left * self._inverse @ left.T

    def _orthonormal(self, null: Floats) -> Floats:
        """Recombine short lines so that, extended, their coefficients are orthonormal."""
        if not len(null):
            return null

        def measure(mixtures: Floats) -> tuple[Floats, Floats]:
            w = _coefficients(self._extended(mixtures @ null))
            return self._reduced(w) @ null.T, w @ w.T

        if len(null) <= self._batch_size:
            sizes = (gram := measure(np.eye(len(null)))[1]).diagonal()
        else:  # the inner product of short lines is a matrix of their own size
            metric = self._shares.gram(None)[:-1, :-1]
            metric[np.diag_indices(len(metric) - 1)] += 1.0
            gram, sizes = null @ metric @ null.T, null**2 @ metric.diagonal()
        noise = EPS * np.sqrt(sizes)
        first = split(gram, noise, EPS, diagonal=sizes)
        return np.asarray(self._whiten(first, measure, noise).lines @ null)

    def _whiten(self, first: Split, measure: Measure, noise: Floats) -> Whitening:
        strong, nulls = first.strong, [first.weak[:0]]
        for weak in self._batches(first.weak):
            whitening = whiten(Split(strong, weak, EPS), measure, noise, EPS)
            strong = whitening.strong
            nulls.append(whitening.clean_null(measure, noise))
        return Whitening(strong, np.vstack(nulls))

    def _batches(self, lines: Floats) -> list[Floats]:
        size = self._batch_size
        return [lines[start : start + size] for start in range(0, len(lines), size)]


def _coefficients(lines: Floats) -> Floats:
    w = lines.copy()
    w[..., -1] = 0.0
    return w
