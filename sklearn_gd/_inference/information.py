"""The information: the loss's Hessian at the optimum, and the directions that it lacks.

It is formed afresh, since the one that a fit keeps may be sampled, stale or in float32.
For three or more classes it covers the contrasts with the first.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from sklearn_gd._curvature.hessian import Hessian, exact_hessian, whiten_hessian
from sklearn_gd._curvature.lines import Lines
from sklearn_gd._curvature.whitening import Split, Whitening, whiten
from sklearn_gd._data.block import Block
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._objective.losses.base import ClassLoss
from sklearn_gd._objective.objective import Objective
from sklearn_gd._solvers.margins import Margins
from sklearn_gd._types import Array, Floats

# A line that magnifies a matrix's rounding by more than this is measured on the rows.
MAX_INFLATION = 1e4
CLEAR = 100  # times its own error, for an entry of a null direction to count
SAME = 1e-10  # the error of a whitened eigenvalue, at most
EXACT = 1e100  # the size of a null direction that has no error


class Information(NamedTuple):
    """Each array has lines in the shape of a flat θ, which are zero at fixed entries."""

    #: T, for which TᵀT inverts the Hessian. The last `n_weak` have large terms that cancel.
    lines: Floats
    n_weak: int
    diagonal: Floats
    #: How many directions change the scores.
    rank: int
    #: Directions that change none, and those that move only separated rows, if any. They
    #: are scaled so that the data cannot determine x·θ if |null·x| exceeds |Tx|.
    aliased: Floats
    separated: Floats

    @classmethod
    def at(cls, objective: Objective, theta: Floats, free_above: float) -> Information:
        """A margin of over `free_above` may be endless. If that is infinite, none is."""
        data, penalty = objective
        hessian, is_free = _hessian(data, theta), ~penalty.is_fixed
        is_free[-1] = data.fit_intercept
        is_free = np.tile(is_free, hessian.size // len(is_free))
        matrix, whitening, aliased = _factored(hessian, is_free)
        lines, separated = whitening.lines, aliased[:0]
        if free_above < np.inf:
            assert isinstance(data.loss, ClassLoss)
            # Their error along a separating direction is large, and no dependence.
            aliased *= np.abs(aliased) > np.hypot.reduce(lines, axis=0, initial=0)
            margins = Margins(objective, data.loss, theta, free_above, np.ones(len(theta)))
            pinned = margins.pinned_hessian(np.arange(data.rows.n_columns))
            _, rest, separated = _factored(_contrasts(pinned), is_free)
            lines = _whitened_again(hessian, matrix, rest.lines)
        diagonal, rank = matrix.diagonal(), len(whitening.lines)
        is_weak = _is_weak(lines, diagonal)
        first = Split(Lines(lines[~is_weak]), lines[is_weak], data.rows.finest_eps)
        lines = whiten(first, hessian.measure, 0 * diagonal, first.eps).lines
        return cls(lines, len(first.weak), diagonal, rank, aliased, separated)

    def within_one_cell(self, data: DataTerm, theta: Floats, n_cells: int) -> Floats:
        """Return, whitened, the directions that change the scores of a single `cell`.

        Give each cell a weight of its own. A direction's curvature then grows by a mean of
        the weights that it touches, which equals one of them only if it touches no other.
        """
        weights = np.random.default_rng(0).uniform(1, 2, n_cells)

        def weighted(block: Block) -> Block:
            own = block.X.xp.take(block.X.put(weights), block.cell)
            return replace(block, weight=block.weighted(own))

        hessian = _hessian(data.with_rows(data.rows.through(weighted)), theta)
        growth, directions = np.linalg.eigh(
            _projected(hessian, hessian.matrix(), self.lines, self.n_weak)
        )
        return np.asarray(directions.T[[np.abs(weights - g).min() < SAME for g in growth]])


def _hessian(data: DataTerm, theta: Floats) -> Hessian:
    return _contrasts(
        replace(exact_hessian(data, theta, np.zeros(data.shape[1])), floor=0.0)
    )


def _contrasts(hessian: Hessian) -> Hessian:
    if not hessian.data.loss.is_shift_invariant:
        return hessian
    return hessian.restricted(np.arange(hessian.size) >= hessian.data.shape[1])


def _factored(hessian: Hessian, is_free: Array) -> tuple[Floats, Whitening, Floats]:
    """Return the matrix on the free entries, its factor, and its scaled null directions."""
    matrix = hessian.matrix()
    matrix[~is_free] = matrix[:, ~is_free] = 0.0
    whitening, diagonal = whiten_hessian(hessian, matrix), matrix.diagonal()
    errors = np.linalg.norm(whitening.null * hessian.noise(diagonal), axis=1)
    null = whitening.null / (CLEAR * errors[:, None])
    return matrix, whitening, np.vstack([null, _exact_lines(is_free & (diagonal == 0))])


def _whitened_again(hessian: Hessian, matrix: Floats, lines: Floats) -> Floats:
    """Recombine another Hessian's lines so that they whiten this one."""
    is_weak = _is_weak(lines, matrix.diagonal())
    lines = np.vstack([lines[~is_weak], lines[is_weak]])
    inner = _projected(hessian, matrix, lines, int(is_weak.sum()))
    return np.asarray(solve_triangular(cholesky(inner, lower=True), lines, lower=True))


def _projected(hessian: Hessian, matrix: Floats, lines: Floats, n_weak: int) -> Floats:
    measured = hessian.measure(lines[-n_weak:]) if n_weak else (lines[:0], 0.0)
    return in_lines(lines, matrix, *measured)


def _is_weak(lines: Floats, diagonal: Floats) -> Array:
    return lines**2 @ diagonal > MAX_INFLATION


def in_lines(lines: Floats, matrix: Floats, outer: Floats, inner: Array) -> Floats:
    """Return T·M·Tᵀ, given W·M and W·M·Wᵀ from the rows for its last lines W."""
    n_strong = len(lines) - len(outer)
    product = np.vstack([lines[:n_strong] @ matrix, outer]) @ lines.T
    product[:n_strong, n_strong:] = product[n_strong:, :n_strong].T
    product[n_strong:, n_strong:] = inner
    return np.asarray(product)


def _exact_lines(marked: Array) -> Floats:
    """Return a null direction along each marked entry."""
    return np.asarray(EXACT * (np.flatnonzero(marked)[:, None] == np.arange(len(marked))))
