"""Descent along the gradient times an inverse of the curvature, until the gap is proved."""

from __future__ import annotations

from collections.abc import Callable
from math import inf, sqrt

import numpy as np

from sklearn_gd._curvature.gap import Minimum, Proof
from sklearn_gd._curvature.schedule import Schedule
from sklearn_gd._descent.directions import LBFGS
from sklearn_gd._descent.loop import Descent, Function, Observer, Outcome, Point, descend
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.precision import single_suffices
from sklearn_gd._solvers.convergence import Tolerance, size_of
from sklearn_gd._types import Floats

# Steps that may go by without progress before we settle for `tol` and not the aim, and
# before we change the model or give up. L-BFGS may rest longer late in a long descent.
PATIENCE, LAST_PATIENCE, PATIENT_SHARE = 3, 5, 0.2
TAIL_PATIENCE = 40  # more, for a row on an exponential tail: each step gains a factor of e
# After a proof fails, the next waits until the expected gap has shrunk by the factor that
# was missing, but by no more than this: a proof can improve all at once.
MAX_WAIT = 1e-4
PLUNGE = 1e-2  # the factor by which one step must cut the decrease; a tail gives 0.37
REACHABLE = 100.0  # the decrease, in units of its own rounding, that steps reliably get to
# The products that conjugate gradients may use: beyond twice the steps so far, while there
# is a better model to turn to, and in all when there is not.
FIRST_PRODUCTS, LAST_PRODUCTS = 50, 2000

#: Is asked at each point, with the decrease that is predicted. May end the descent.
Check = Callable[[Point, float], Outcome | None]


class NewtonDescent:
    """The state of one descent: its model, its memory and its progress."""

    def __init__(
        self,
        objective: Objective,
        J: Function,
        schedule: Schedule,
        tolerance: Tolerance,
        check: Check | None = None,
        proves: bool = True,
    ) -> None:
        """Unless it `proves` the gap, the descent takes the model at its word."""
        self._proves = proves
        self.schedule, self.proof = schedule, Proof(inf)
        self._tolerance, self._check = tolerance, check
        self._search = objective.line_search(J)
        self._is_smooth = objective.penalty.is_smooth
        self._eps = objective.data.rows.eps
        self._in_single = self._eps > tolerance.eps
        self._prove_below = inf  # the expected gap at which to try the next proof
        self._least_decrease = self._least_gap = self._last_value = (
            inf  # at the last sign of progress
        )
        self._idle = self._n_steps = 0  # steps since then, and in all
        self._solved_at: Point | None = None
        self._minimum = Minimum(np.zeros(0), inf)
        self._retried_at = inf  # J, when the best model was last built again in vain

    def run(
        self,
        first: Point,
        better: Point | None,
        max_iter: int,
        observer: Observer | None = None,
    ) -> Descent:
        """Descend from `first`. If there is a `better` point, the first step goes there."""
        self._better, self._memory = better, LBFGS(first.theta.size)
        descent = descend(first, self._step, self._review, max_iter, observer=observer)
        is_open = descent.outcome in (
            Outcome.STALLED,
            Outcome.TOO_SLOW,
            Outcome.OSCILLATING,
        )
        if is_open and descent.point is self._solved_at and self._prove(descent.point):
            return Descent(descent.point, descent.curve, Outcome.CONVERGED)
        return descent

    @property
    def allowed_gap(self) -> float:
        """The gap that was allowed at the last point."""
        return self._slack.gap

    def needs_double(self, descent: Descent) -> bool:
        """Whether the passes were in float32, and the descent must go on in float64."""
        if not self._in_single or descent.outcome is not Outcome.CONVERGED:
            return self._in_single and descent.outcome is Outcome.STALLED
        value = descent.point.value
        return not single_suffices(
            value, self._size + 10 * self.schedule.model.condition * value
        )

    def _step(self, point: Point) -> Point | None:
        while not self._better:
            move = self._minimum.move
            # L-BFGS would carry coefficients across the zero that the model has stopped at.
            move = self._memory.correct(point, move) if self._is_smooth else move
            if following := self._search_along(point, move):
                return following
            if self._memory.forget():
                continue
            if self._minimum.decrease <= self._slack.gap and not self._prove(point):
                # Rounding blinds the search, yet a row on a tail must go on along it.
                following = self._search.function(point.theta + move)
                if following.value <= point.value + self._slack.gap / 100 + self._rounding(
                    point
                ):
                    return following._replace(value=min(following.value, point.value))
            if not self._recover(point):
                return None
        following, self._better = self._better, None
        return following

    def _search_along(self, point: Point, move: Floats) -> Point | None:
        return self._search(point, move, self._rounding(point))

    def _rounding(self, point: Point) -> float:
        """Return the error in J from terms that cancel in the scores."""
        return self._eps * sqrt(self._size * point.value)

    def _review(self, point: Point, curve: list[float]) -> Outcome | None:
        if self._better:
            return None
        self._n_steps = len(curve) - 1
        self._decrease_before = self._minimum.decrease if self._solved_at else 0.0
        self._solve(point, self.schedule.cover(point))
        is_near = self._minimum.decrease <= self._slack.gap < self._expected
        if is_near and not self._n_steps and self.schedule.skip_ahead(point):
            self._solve(point, is_new=True)
        self._note_progress(point)
        if self._check and (outcome := self._check(point, self._minimum.decrease)):
            return outcome
        has_failed = self._is_ripe(point) and not self._prove(point)
        if has_failed and self.schedule.refresh(point, self._target(point)):
            self._solve(point, is_new=True)
        if self._is_ripe(point) and self._prove(point):
            return Outcome.CONVERGED
        if self._is_stuck(point):
            return None if self._recover(point) else Outcome.STALLED
        level = self.schedule.level
        if self.schedule.review(point, self._minimum, self._target(point)):
            self._solve(point, is_new=True)
            if self.schedule.level > level:
                self._least_decrease, self._idle = inf, 0
        return None

    def _solve(self, point: Point, is_new: bool) -> None:
        """Find the model's minimum, and what it says of the gap."""
        model = self.schedule.model
        if is_new:
            self._memory.forget()
            self._prove_below = inf
        self._minimum, self._size = (
            model.minimum(point),
            size_of(point.theta, model.diagonal),
        )
        self._slack = self._tolerance.slack(point, self._size)
        expected = (
            model.expected_gap(point, self._minimum, self._slack)
            if self._proves or not self._is_smooth
            else self._minimum.decrease
        )
        self._expected, self._solved_at, self._is_tested = (
            min(expected, point.value),
            point,
            False,
        )
        self.schedule.note(self._minimum)

    def _note_progress(self, point: Point) -> None:
        decrease, aim = self._minimum.decrease, self._tolerance.aimed_gap(point, self._size)
        is_settled = decrease <= aim and self._expected <= self._slack.gap
        has_fallen = point.value < self._last_value - self._slack.gap
        self._idle += 1
        if has_fallen or (decrease < self._least_decrease / 2 and not is_settled):
            self._least_decrease, self._last_value = (
                min(decrease, self._least_decrease),
                point.value,
            )
            self._idle = 0

    def _is_stuck(self, point: Point) -> bool:
        """Whether more steps of the same kind are of no use."""
        is_rough = self._in_single or self._minimum.solved is False
        if (
            is_rough
            and self._minimum.decrease <= self._noise(point)
            and self._expected > self._slack.gap
        ):
            return True
        patience = LAST_PATIENCE + PATIENT_SHARE * self._n_steps
        return self._idle >= patience + TAIL_PATIENCE * bool(
            self.proof.is_clipped and not is_rough
        )

    def _is_ripe(self, point: Point) -> bool:
        """Whether a proof is likely to succeed, and more steps are not worth their time."""
        if not self._expected <= min(self._slack.gap, self._prove_below):
            return False
        aim = self._tolerance.aimed_gap(point, self._size) + self._in_single * self._noise(
            point
        )
        move = self._minimum.move
        keeps_zeros = self._is_smooth or np.array_equal(
            point.theta == 0, point.theta + move == 0
        )
        return (self._minimum.decrease <= aim and keeps_zeros) or self._idle >= PATIENCE

    def _target(self, point: Point) -> float:
        """Return the predicted decrease at which the descent should be able to end."""
        decrease = self._minimum.decrease
        wanted = min(self._slack.gap, self._prove_below)
        target = self._tolerance.aimed_gap(point, self._size)
        target = (
            min(target, wanted * decrease / self._expected) if self._expected else target
        )
        # If the target is reached and yet the descent goes on, the way left is unknown.
        return 0.0 if decrease <= target and self._idle else target

    def _noise(self, point: Point) -> float:
        """Return the predicted decrease that the passes' rounding alone would give."""
        return REACHABLE * self._eps**2 * (point.value + self._size)

    def _prove(self, point: Point) -> bool:
        allowed = self._slack.gap
        if not self._is_tested:
            self._is_tested, self.proof = True, Proof(point.value)  # J is never negative
            if not self._proves or self._has_plunged(point):
                self.proof = Proof(self._expected)
            elif point.value > allowed:
                self.proof = self.schedule.model.proof(point, self._minimum, self._slack)
            if self.proof.gap < self._least_gap / 2:
                self._least_gap, self._idle = self.proof.gap, min(self._idle, PATIENCE)
            if not self.proof.gap <= allowed:
                self._prove_below = self._expected * max(
                    allowed / self.proof.gap / 2, MAX_WAIT
                )
        return self.proof.gap <= allowed

    def _has_plunged(self, point: Point) -> bool:
        """Whether exact Newton steps have closed in quadratically, to far below `tol`.

        No exponential tail is left then, since it would give way by a factor of e a step.
        """
        is_far_below = self._expected <= min(self._tolerance.tol, 1e-8) ** 2 * point.value
        has_plunged = self._minimum.decrease < PLUNGE * self._decrease_before
        return (
            self._minimum.solved is True
            and is_far_below
            and has_plunged
            and not self._check
        )

    def _recover(self, point: Point) -> bool:
        """Change the method, since this one makes no progress.

        False if that is needless, as the gap is proved, or if nothing is left to try.
        """
        if self._prove(point) or self._in_single:
            return False
        level, is_last = self.schedule.level, self.schedule.is_at_best
        budget = LAST_PRODUCTS if is_last else 2 * self._n_steps + FIRST_PRODUCTS
        if found := self._proves and self.schedule.model.newton_minimum(
            point, self._slack, budget
        ):
            minimum, self.proof = found
            if self._prove(point):
                return False
            following = self._search_along(point, minimum.move)
            if following and following.value < point.value - self._slack.gap:
                self._better = following
        if not self.schedule.improve(point) and not self._better:
            return False
        if self.schedule.level == level:
            if point.value >= self._retried_at - self._slack.gap and not self._better:
                return False
            self._retried_at = point.value
        self._solve(point, is_new=True)
        self._least_decrease, self._idle = inf, 0
        return True
