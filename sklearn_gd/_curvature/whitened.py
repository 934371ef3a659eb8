"""The models that factor one Hessian of all the columns, for every line of θ."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import qr

from sklearn_gd._curvature.bordered import Bordered
from sklearn_gd._curvature.conjugate_gradients import Operator
from sklearn_gd._curvature.hessian import Hessian, require_range
from sklearn_gd._curvature.lines import Lines
from sklearn_gd._curvature.preconditioned import Preconditioned, model_by_line
from sklearn_gd._curvature.whitening import Split, Whitening, split, whiten
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.precision import MatrixPrecision, is_in_single_range
from sklearn_gd._types import SINGLE_EPS, Floats

# Measuring more weak directions than this costs as much as a matrix in float64.
MAX_WEAK_IN_SINGLE = 24


@dataclass(frozen=True)
class Whitened:
    """Coordinates in which the Hessian is the identity."""

    hessian: Hessian
    whitening: Whitening  # whose null directions are orthonormal
    #: The Hessian's last row and its diagonal.
    row: Floats
    diagonal: Floats

    @classmethod
    def of(
        cls, hessian: Hessian, first: Split, row: Floats, diagonal: Floats
    ) -> Whitened | None:
        """Return None if a matrix in float32 leaves directions that seem to be null."""
        noise, eps = hessian.noise(diagonal), hessian.data.rows.finest_eps
        whitening = whiten(first, hessian.measure, noise, eps)
        if first.eps > eps and len(whitening.null):
            return None
        null = whitening.orthonormal_null(hessian.measure, noise)
        return cls(hessian, whitening._replace(null=null), row, diagonal)

    @property
    def is_full_rank(self) -> bool:
        data = self.hessian.data
        return len(self.whitening.strong) == data.rows.n_columns + data.fit_intercept

    @cached_property
    def rounding(self) -> Floats:
        """The rounding of each whitened feature: that of the columns which it combines."""
        return np.asarray(
            np.linalg.norm(self.whitening.lines * self.hessian.noise(self.diagonal), axis=1)
        )

    @property
    def condition(self) -> float:
        """The largest variance inflation factor, if the passes are in float32."""
        rows = self.hessian.data.rows
        if rows.eps == rows.finest_eps:
            return 1.0
        lines = self.whitening.lines
        return float((np.einsum("ij,ij->j", lines, lines) * self.diagonal).max())

    def shortened(self, move: Floats) -> Floats:
        """Take from a move what has no effect, so that descent ends at the least norm."""
        null = self.whitening.null
        return move - move[:, :-1] @ null[:, :-1].T @ null if len(null) else move

    def model(self, objective: Objective) -> Preconditioned:
        """Return the model, which is exact if the lines of θ share their Hessian."""
        data, border = objective.data, None
        if not data.lines_share_hessian:
            border = Bordered.on_intercept(self.row, self.diagonal, data.rows.eps)
        return Preconditioned(
            objective,
            self.hessian,
            self.diagonal,
            lambda gradient: self.shortened(self.whitening.solve(gradient)),
            border,
            self.condition,
            self.is_full_rank and border is None,
            keeps_least_norm=True,
        )


def whiten_columns(
    objective: Objective, source: DataTerm, precision: MatrixPrecision, point: Point
) -> Whitened | None:
    """Return None if `source` is a sample that misses a direction."""
    hessian = Hessian(source, point.theta, objective.penalty.curvature)
    is_sample = source is not objective.data
    factor = partial(_whiten, hessian, None if is_sample else point.gradient)
    whitened = precision.attempt(factor, hessian.multiplications, hessian.size)
    return None if is_sample and not whitened.is_full_rank else whitened


def _whiten(hessian: Hessian, gradient: Floats | None, single: bool) -> Whitened | None:
    data, matrix = hessian.data, hessian.matrix(single)
    diagonal = matrix.diagonal().copy()
    if not single:
        require_range(data, diagonal, gradient)
    elif not is_in_single_range(diagonal[: len(matrix) - (not data.fit_intercept)]):
        return None
    first = split(
        matrix, hessian.noise(diagonal), SINGLE_EPS if single else data.rows.finest_eps
    )
    # With no penalty a weak direction may be null, which takes many passes to show.
    if single and len(first.weak) > MAX_WEAK_IN_SINGLE * hessian.ridge.any():
        return None
    return Whitened.of(hessian, first, matrix[-1].copy(), diagonal)


def whiten_each_line(
    objective: Objective, precision: MatrixPrecision, point: Point
) -> Preconditioned:
    """Return the model that factors a matrix for each line of θ."""

    def invert(own: Hessian) -> Operator:
        factor = partial(_whiten, own, None)
        return precision.attempt(factor, own.multiplications, own.size).whitening.solve

    return model_by_line(objective, point, invert)


def whiten_row_span(objective: Objective, point: Point) -> Whitened | None:
    """Whiten few rows of many columns, under one `l2` for all.

    Every gradient lies in the span of the rows and of θ, so only that is whitened.
    """
    data, penalty = objective
    hessian = Hessian(data, point.theta, penalty.curvature)
    row, diagonal = hessian.moments()
    require_range(data, diagonal)
    span = data.rows.gather(data.rows.n_rows).X.to_array()
    if data.fit_intercept:
        span = span[1:] - span[0]
    if penalty.has_l2:
        w = point.theta[:, :-1]
        span = np.vstack([span, w[w.any(axis=1)]])
    # With the largest columns first, QR is accurate for each column in its own units.
    order = np.argsort(-Bordered.on_intercept(row, diagonal, data.rows.eps).rest[:-1])
    q = qr(span[:, order].T, mode="economic", pivoting=True, check_finite=False)[0]
    basis = np.zeros((q.shape[1] + data.fit_intercept, len(diagonal)))
    basis[: q.shape[1], order] = q.T
    basis[q.shape[1] :, -1] = 1.0
    return Whitened.of(
        hessian, Split(Lines(basis[:0]), basis, data.rows.finest_eps), row, diagonal
    )
