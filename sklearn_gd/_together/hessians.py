"""When each line gets a new Hessian, and at which θ.

A Hessian serves from step to step and from one penalty to the next, until the steps that
it leaves would cost more than a new one. The folds of one candidate share the pass that
makes theirs, for as long as one θ suits them all.
"""

from typing import NamedTuple

import numpy as np

from sklearn_gd._curvature.stacked_faces import StackedMatrices
from sklearn_gd._together.line_rows import LineRows, RowFaces
from sklearn_gd._together.prices import hessian_in_steps, keeps_rows, shares_hessians
from sklearn_gd._together.term import FoldTerm
from sklearn_gd._types import Array, Floats

SLOWEST_RATE = 0.7  # a step that leaves more of the decrease is taken to leave this share
NEAR = 1e-3  # a share of J, within which a fresh Hessian should converge quickly


class Lines(NamedTuple):
    """The fold of each line, and a number that those with the same candidate share."""

    folds: Array
    teams: Array


class Hessians:
    """The loss's Hessian for each line."""

    def __init__(self, term: FoldTerm, lines: Lines, is_smooth: bool) -> None:
        self._term, self._lines, self._is_smooth = term, lines, is_smooth
        count, size = len(lines.folds), term.shape[1]
        #: Where each was made, and the steps that it has served.
        self.built_at, self.age = np.zeros((count, *term.shape)), np.zeros(count, dtype=int)
        self._is_stale = np.full(count, not term.grams)
        self.faces: StackedMatrices | RowFaces
        if term.grams:
            is_one_team = count == len(term.shares)
            self.faces = StackedMatrices(
                term.grams.matrices[slice(None) if is_one_team else lines.folds]
            )
            return
        if by_rows := keeps_rows(term):
            self.faces = RowFaces(LineRows(term, lines.folds))
        else:
            self.faces = StackedMatrices(np.zeros((count, size, size)))
        self._is_shared = np.full(count, shares_hessians(term) and not by_rows)
        #: The price of a new one in steps, if it is a line's own and if it is shared.
        self.prices = hessian_in_steps(term, count)

    def update(self, theta: Floats, active: Array) -> Array:
        """Rebuild those that are due among the `active` lines. Mark the new ones."""
        if not (is_new := active & self._is_stale).any():
            return is_new
        (folds, teams), term = self._lines, self._term
        for team in np.unique(teams[is_new & self._is_shared]).tolist():
            members = (teams == team) & self._is_shared & active
            centre, is_new = theta[members].mean(axis=0), is_new | members
            self._install(members, centre, term.shared_hessians(centre)[folds[members]])
        if (own := is_new & ~self._is_shared).any():
            by_rows = isinstance(self.faces, RowFaces)
            self._install(
                own,
                theta[own],
                None if by_rows else term.own_hessians(folds[own], theta[own]),
            )
        return is_new

    def judge(self, active: Array, decrease: Floats, rate: Floats, aim: float) -> None:
        """Note the relative decrease that each line has left, and its ratio to the last."""
        steps_left = np.log(aim / decrease) / np.log(np.minimum(rate, SLOWEST_RATE)) - 2
        own, shared = self.prices
        self._is_shared &= ~(
            active & (self.age == 2) & (decrease < NEAR) & (steps_left > own)
        )
        self._is_stale |= active & (steps_left > np.where(self._is_shared, shared, own))

    def expire(self, lines: Array) -> None:
        """Have these lines take new Hessians."""
        self._is_stale[lines] = not self._term.grams

    def improve(self, lines: Array) -> Array:
        """Have the marked lines take better Hessians. Mark those for which there is one."""
        if self._term.grams:
            return np.zeros_like(lines)
        is_better = lines & ((self.age > 0) | self._is_shared)
        self._is_shared &= ~(lines & (self.age == 0))
        self.expire(is_better)
        return is_better

    def _install(self, marked: Array, theta: Floats, matrices: Array) -> None:
        term, lines = self._term, np.flatnonzero(marked)
        self.built_at[lines], self.age[lines], self._is_stale[lines] = theta, 0, False
        if isinstance(self.faces, RowFaces):
            self.faces.rebuild(lines, theta)
            return
        if term.is_coupled:
            # What all classes share has no effect on the loss, and no gradient. Curvature
            # there changes no move, unless an L1 term has a use for it.
            columns = term.entry_columns
            is_flat = self._is_smooth | (columns == term.data.rows.n_columns)
            i, j = np.nonzero((columns == columns[:, None]) & is_flat)
            totals = np.array([np.bincount(columns, m.diagonal()) for m in matrices])
            matrices[:, i, j] += totals[:, columns[i]] / term.data.rows.n_scores**2
        self.faces.replace(lines, matrices)
