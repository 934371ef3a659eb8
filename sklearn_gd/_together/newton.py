"""Newton's method on many lines, in the one loop. Those that are done wait for the rest."""

import numpy as np

from sklearn_gd._curvature.minima import Minima, find_minima
from sklearn_gd._descent.directions import LBFGS
from sklearn_gd._descent.line_search import SUFFICIENT_DECREASE
from sklearn_gd._descent.loop import Outcome, Point, descend
from sklearn_gd._objective.objective import VALUE_NOISE
from sklearn_gd._objective.penalty import Penalties
from sklearn_gd._together.hessians import Hessians, Lines
from sklearn_gd._together.term import FoldTerm
from sklearn_gd._types import Array, Floats

MAX_STEPS = 80  # a line that needs more has an outlier, and is better off alone
MAX_CUTS, CUT = 8, 0.3  # of a step that is too long
MOMENTUM_PRICE = 4  # in steps: a Hessian that costs less is rebuilt before L-BFGS pays


class NewtonDescents:
    """Lines on all the entries of a term, under one penalty after another."""

    #: J, and the minima of its models, where the lines last stopped.
    point: Point
    minima: Minima

    def __init__(
        self, term: FoldTerm, lines: Lines, theta: Floats, is_smooth: bool
    ) -> None:
        self.term, self._folds = term, lines.folds
        self.hessians = Hessians(term, lines, is_smooth)
        self._loss = term.function(lines.folds)(theta)  # which serves every penalty
        self._has_momentum = (
            is_smooth and not term.grams and self.hessians.prices[0] > MOMENTUM_PRICE
        )

    def run(
        self, penalty: Penalties, wanted: Array, aim: float, curves: list[list[float]]
    ) -> Array:
        """Descend until the decrease is under `aim` times J. Mark the lines that got there.

        Each step adds to the `curves` of the lines that took it.
        """
        self._penalty, self._aim, self._curves = penalty, aim, curves
        self._active, self._is_ripe = wanted.copy(), np.zeros_like(wanted)
        self._decrease = np.full(len(wanted), np.inf)
        self._memories = [LBFGS(self.term.shape[1]) for _ in wanted if self._has_momentum]
        self.point = penalty.added_to(self._loss)
        self.hessians.faces.set_ridge(penalty.curvature)
        for curve, value in zip(
            curves, np.sum(self.point.value, axis=1).tolist(), strict=True
        ):
            curve[:] = curve or [value]
        descend(self._as_one(), self._step, self._review, MAX_STEPS)
        return self._is_ripe

    def _review(self, _: Point, curve: list[float]) -> Outcome | None:
        active, hessians = self._active, self.hessians
        is_new = hessians.update(self.point.theta, active)
        for line in np.flatnonzero(is_new & self._has_momentum).tolist():
            self._memories[line].forget()
        found = find_minima(hessians.faces, self._penalty, self.point, active)
        self.minima = found if len(curve) == 1 else _merged(self.minima, found, active)
        decrease = (found.decrease / np.maximum(self.point.value, 1e-300)).max(axis=1)
        is_ripe = found.is_solved & (decrease <= self._aim)
        self._is_ripe |= is_ripe
        self._active = active & ~is_ripe & (decrease > 0)
        if not self.term.grams:
            # Two Hessians may differ in their decrease by more than such a step gains.
            rate = decrease / np.where(is_new & self._has_momentum, np.inf, self._decrease)
            hessians.judge(self._active, decrease, rate, self._aim)
            self._decrease = decrease
        return None if self._active.any() else Outcome.CONVERGED

    def _step(self, _: Point) -> Point:
        moving, moves = np.flatnonzero(self._active), self.minima.move.copy()
        for line in moving.tolist() if self._has_momentum else ():
            at = Point(self.point.theta[line], 0.0, self.point.gradient[line])
            moves[line] = self._memories[line].correct(at, self.minima.move[line].copy())
        for cuts in range(MAX_CUTS):
            if not len(moving := self._try(moving, moves, CUT**cuts)):
                break
            self.hessians.expire(moving)
        self._active[moving] = False
        return self._as_one()

    def _try(self, lines: Array, moves: Floats, length: float) -> Array:
        """Move the lines for which a step of this length gains. Return the others."""
        is_all = len(lines) == len(moves)
        penalty = self._penalty if is_all else self._penalty.among(lines)
        theta = penalty.project(self.point.theta[lines] + length * moves[lines])
        loss = self.term.function(self._folds[lines])(theta)
        trial = penalty.added_to(loss)
        least_gain = SUFFICIENT_DECREASE * length * self.minima.decrease
        most = (1 + VALUE_NOISE) * self.point.value - least_gain
        values = np.sum(trial.value, axis=1)
        gains = values <= most[lines].sum(axis=1)
        moved = lines[gains]
        if len(moved) == len(moves):
            self._loss, self.point = loss, trial
        else:
            self._loss = _updated(self._loss, moved, loss, gains)
            self.point = _updated(self.point, moved, trial, gains)
        self.hessians.age[moved] += 1
        for line, value in zip(moved.tolist(), values[gains].tolist(), strict=True):
            self._curves[line].append(value)
        return lines[~gains]

    def _as_one(self) -> Point:
        """Return the lines as one problem. The loop need not know of one that overflows."""
        return Point(self.point.theta, 0.0, self.point.gradient)


def _merged(old: Minima, new: Minima, lines: Array) -> Minima:
    for kept, fresh in zip(old, new, strict=True):
        kept[lines] = fresh[lines]
    return old


def _updated(old: Point, lines: Array, new: Point, picked: Array) -> Point:
    arrays: list[Array] = [np.array(values) for values in old]
    for values, fresh in zip(arrays, new, strict=True):
        values[lines] = np.asarray(fresh)[picked]
    return Point(*arrays)
