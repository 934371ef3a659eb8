"""Newton's method on many lines, which keep their Hessians from one penalty to the next."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sklearn_gd._descent.line_search import SUFFICIENT_DECREASE
from sklearn_gd._descent.loop import Outcome, Point, descend
from sklearn_gd._objective.objective import VALUE_NOISE
from sklearn_gd._objective.penalty import Penalties
from sklearn_gd._together.models import Minima, Models
from sklearn_gd._together.prices import hessian_in_steps, shares_hessians
from sklearn_gd._together.term import FoldTerm
from sklearn_gd._types import Array, Floats

MAX_STEPS = 40  # a line that needs more has an outlier, and is better off alone
MAX_CUTS, CUT = 8, 0.3  # of a step that is too long
# A Hessian is of no more use once a step leaves this share of the decrease.
USELESS_RATE = 0.25
# So near its optimum, a line that converges slowly does not suit a shared Hessian.
NEAR, SLOW_RATE = 1e-4, 0.03


class Lines(NamedTuple):
    """The fold of each line, and a number that those with the same candidate share."""

    folds: Array
    teams: Array


class NewtonDescents:
    """Lines on all the entries of a term. Those that are done wait for the rest."""

    #: The models' minima at the points where the lines last stopped.
    minima: Minima

    def __init__(
        self, term: FoldTerm, lines: Lines, theta: Floats, is_smooth: bool
    ) -> None:
        self.term, self._lines, self._is_smooth = term, lines, is_smooth
        #: The loss alone, which serves every penalty.
        self.loss = term.function(lines.folds)(theta)
        #: Where each line's Hessian was made.
        self.built_at = theta.copy()
        self._is_shared = np.full(len(theta), shares_hessians(term))
        self._is_stale = np.full(len(theta), not term.grams)
        self._age = np.zeros(len(theta), dtype=int)
        size = term.shape[1]
        if term.grams:
            is_plain = np.array_equal(lines.folds, np.arange(len(term.shares)))
            self.models = Models(
                term.grams.matrices[slice(None) if is_plain else lines.folds]
            )
        else:
            self.models = Models(np.zeros((len(theta), size, size)))

    def run(
        self, penalty: Penalties, wanted: Array, aim: float, curves: list[list[float]]
    ) -> Array:
        """Descend until the decrease is under `aim` times J. Mark the lines that got there.

        Each step adds to the `curves` of the lines that took it.
        """
        self._penalty, self._aim, self._curves = penalty, aim, curves
        self._active, self._is_ripe = wanted.copy(), np.zeros_like(wanted)
        self._decrease = np.full(len(wanted), np.inf)
        self.point = penalty.added_to(self.loss)
        self.minima = None
        values: Array = self.point.value
        for curve, value in zip(curves, values.sum(axis=1).tolist(), strict=True):
            curve[:] = curve or [value]
        descend(self._as_one(), self._step, self._review, MAX_STEPS)
        return self._is_ripe

    def refresh(self, lines: Array) -> Array:
        """Have these lines take Hessians of their own. Mark those that had none so good."""
        is_better = lines & ((self._age > 0) | self._is_shared) & (not self.term.grams)
        self._is_stale |= is_better
        self._is_shared &= ~is_better
        return is_better

    def _review(self, _: Point, __: list[float]) -> Outcome | None:
        active, before = self._active, self._decrease
        self._rebuild(active & self._is_stale)
        found = self.models.minima(self._penalty, self.point, active)
        self.minima = found if self.minima is None else _merged(self.minima, found, active)
        decrease = (found.decrease / np.maximum(self.point.value, 1e-300)).max(axis=1)
        is_ripe = found.is_solved & (decrease <= self._aim)
        self._is_ripe |= is_ripe
        self._active = active & ~is_ripe & (decrease > 0)
        if not self.term.grams:
            self._decrease = decrease
            self._judge_hessians(decrease, decrease / before)
        return None if self._active.any() else Outcome.CONVERGED

    def _judge_hessians(self, decrease: Floats, rate: Floats) -> None:
        """Plan to rebuild those that would cost more in steps than their price."""
        steps_left = np.log(self._aim / decrease) / np.log(rate)
        price = hessian_in_steps(self.term, len(rate), self._is_shared)
        self._is_stale |= self._active & ((rate > USELESS_RATE) | (steps_left > 2 + price))
        self._is_shared &= ~(
            self._active & (self._age == 1) & (decrease < NEAR) & (rate > SLOW_RATE)
        )

    def _step(self, _: Point) -> Point:
        moving, length = np.flatnonzero(self._active), 1.0
        for _ in range(MAX_CUTS):
            moving = self._try(moving, length)
            if not len(moving):
                break
            length *= CUT
            self._is_stale[moving] = not self.term.grams
        self._active[moving] = False
        return self._as_one()

    def _try(self, lines: Array, length: float) -> Array:
        """Move the lines for which a step of this length gains. Return the others."""
        is_all = len(lines) == len(self._active)
        penalty = self._penalty if is_all else self._penalty.among(lines)
        theta = penalty.project(self.point.theta[lines] + length * self.minima.move[lines])
        loss = self.term.function(self._lines.folds[lines])(theta)
        trial = penalty.added_to(loss)
        values: Array = self.point.value
        value, promised = (
            np.sum(trial.value, axis=1),
            self.minima.decrease[lines].sum(axis=1),
        )
        most = values[lines].sum(axis=1) * (1 + VALUE_NOISE)
        gains = value <= most - SUFFICIENT_DECREASE * length * promised
        moved = lines[gains]
        if is_all and len(moved) == len(lines):
            self.loss, self.point = loss, trial
        else:
            self.loss, self.point = (
                _updated(old, moved, new, gains)
                for old, new in ((self.loss, loss), (self.point, trial))
            )
        self._age[moved] += 1
        for line, reached in zip(moved.tolist(), value[gains].tolist(), strict=True):
            self._curves[line].append(reached)
        return lines[~gains]

    def _rebuild(self, stale: Array) -> None:
        if not stale.any():
            return
        (folds, teams), theta = self._lines, self.loss.theta
        for team in np.unique(teams[stale & self._is_shared]).tolist():
            lines = np.flatnonzero((teams == team) & self._is_shared & self._active)
            centre = theta[lines].mean(axis=0)
            self._install(lines, centre, self.term.shared_hessians(centre)[folds[lines]])
        if len(lines := np.flatnonzero(stale & ~self._is_shared)):
            matrices = self.term.own_hessians(folds[lines], theta[lines])
            self._install(lines, theta[lines], matrices)

    def _install(self, lines: Array, theta: Floats, matrices: Floats) -> None:
        if self.term.is_coupled:
            # What all classes share has no effect on the loss, and no gradient. Curvature
            # there changes no move, unless an L1 term has a use for it.
            columns = self.term.entry_columns
            is_shared = self._is_smooth | (columns == self.term.data.rows.n_columns)
            i, j = np.nonzero((columns == columns[:, None]) & is_shared)
            diagonal = matrices.diagonal(axis1=1, axis2=2)
            mean = np.array([np.bincount(columns, line) for line in diagonal])
            matrices[:, i, j] += mean[:, columns[i]] / self.term.data.rows.n_scores**2
        self.models.replace(lines, matrices)
        self.built_at[lines], self._age[lines], self._is_stale[lines] = theta, 0, False

    def _as_one(self) -> Point:
        """Return the lines as one problem, whose J is the sum of theirs."""
        theta, values, gradient = self.point
        return Point(theta, float(np.nansum(values)), gradient)


def _merged(old: Minima, new: Minima, lines: Array) -> Minima:
    for kept, fresh in zip(old, new, strict=True):
        kept[lines] = fresh[lines]
    return old


def _updated(old: Point, lines: Array, new: Point, picked: Array) -> Point:
    arrays: list[Array] = [np.array(values) for values in old]
    for values, fresh in zip(arrays, new, strict=True):
        values[lines] = np.asarray(fresh)[picked]
    return Point(*arrays)
