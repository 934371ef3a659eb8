"""Descent along the gradient times an inverse of the curvature, until the gap is proved."""

from collections.abc import Callable
from math import inf

from sklearn_gd._curvature.gap import Proof
from sklearn_gd._curvature.schedule import Schedule
from sklearn_gd._descent.directions import LBFGS
from sklearn_gd._descent.loop import Descent, Function, Observer, Outcome, Point, descend
from sklearn_gd._objective.objective import Objective
from sklearn_gd._solvers.convergence import Assessment, Tolerance
from sklearn_gd._solvers.patience import Patience
from sklearn_gd._types import Floats

# After a proof fails, the next waits until the expected gap has shrunk by the factor that
# was missing, but by no more than this: a proof can improve all at once.
MAX_WAIT = 1e-4
# The factor by which quadratic convergence cuts the decrease. A tail's is 0.37.
PLUNGE = 1e-2
# The products that conjugate gradients may use: beyond twice the steps so far, while there
# is a better model to turn to, and in all when there is not.
FIRST_PRODUCTS, LAST_PRODUCTS = 50, 2000
MAX_RESTRAINED_STEPS = 15  # a long move that persists is needed, as by nearly equal columns
UNFINISHED = Outcome.STALLED, Outcome.TOO_SLOW, Outcome.OSCILLATING

#: Is asked at each point, with the decrease that is predicted. May end the descent.
type Check = Callable[[Point, float], Outcome | None]


class NewtonDescent:
    """One descent. `descend` has it review each point, and then step from there."""

    #: What the model says of the last point.
    now: Assessment

    def __init__(
        self,
        objective: Objective,
        J: Function,
        schedule: Schedule,
        tolerance: Tolerance,
        check: Check | None = None,
    ) -> None:
        self.schedule, self.proof = schedule, Proof(inf)
        self._tolerance, self._check = tolerance, check
        self._search, self._penalty = objective.line_search(J), objective.penalty
        self._is_smooth = objective.penalty.is_smooth
        self._rare, self._n_restrained = objective.rare_values, 0
        self._patience = Patience()
        self._reviewed: Point | None = None
        self._prove_below = inf  # the expected gap at which to try the next proof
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
        if (
            descent.outcome in UNFINISHED
            and descent.point is self._reviewed
            and self._prove()
        ):
            return Descent(descent.point, descent.curve, Outcome.CONVERGED)
        return descent

    def _review(self, point: Point, curve: list[float]) -> Outcome | None:
        if self._better:
            return None
        schedule, patience = self.schedule, self._patience
        self._decrease_before = self.now.decrease if self._reviewed else 0.0
        self._reviewed = point
        self._assess(point, is_new=schedule.cover(point))
        if (
            len(curve) == 1
            and self.now.is_near
            and self.now.is_in_doubt
            and schedule.skip_ahead(point)
        ):
            self._assess(point, is_new=True)
        patience.note_step(self.now)
        if self._check and (outcome := self._check(point, self.now.decrease)):
            return outcome

        if (
            self._is_ripe()
            and not self._prove()
            and schedule.refresh(point, self._target())
        ):
            self._assess(point, is_new=True)
        if self._is_ripe() and self._prove():
            return Outcome.CONVERGED
        if patience.is_stuck(self.now, self.proof):
            return None if self._recover() else Outcome.STALLED
        level = schedule.level
        if schedule.review(point, self.now.minimum, self._target()):
            self._assess(point, is_new=True)
            if schedule.level > level:
                patience.restart()
        return None

    def _step(self, point: Point) -> Point | None:
        while not self._better:
            move = self.now.minimum.move
            # L-BFGS would carry coefficients across the zero that the model has stopped at.
            move = self._memory.correct(point, move) if self._is_smooth else move
            if following := self._restrained_step(point, move):
                return following
            if following := self._search(point, move, self.now.value_rounding):
                return following
            if self._memory.forget():
                continue
            if following := self._blind_step(move):
                return following
            if not self._recover():
                return None
        following, self._better = self._better, None
        return following

    def _restrained_step(self, point: Point, move: Floats) -> Point | None:
        """Take a move without its excesses on rare rows, if it has any."""
        if not self._rare or (restrained := self._rare.restrained(move)) is move:
            return None
        self._n_restrained += 1
        if self._n_restrained == MAX_RESTRAINED_STEPS:
            self._rare = None
        return self._search(point, restrained, self.now.value_rounding)

    def _blind_step(self, move: Floats) -> Point | None:
        """Take a move too small for a search to see, as a row on a tail needs."""
        now = self.now
        if not now.is_near or self._prove():
            return None
        following = self._search.function(now.point.theta + move)
        if following.value <= now.point.value + now.slack.gap / 100 + now.value_rounding:
            return following._replace(value=min(following.value, now.point.value))
        return None

    def _recover(self) -> bool:
        """Change the method, since this one makes no progress.

        False if that is needless, as the gap is proved, or if nothing is left to try.
        """
        if self._prove() or self._tolerance.in_single:
            return False
        schedule, point, slack = self.schedule, self.now.point, self.now.slack
        budget = (
            LAST_PRODUCTS
            if schedule.is_at_best
            else FIRST_PRODUCTS + 2 * self._patience.n_steps
        )
        if found := schedule.model.newton_minimum(point, slack, budget):
            minimum, self.proof = found
            if self._prove():
                return False
            following = self._search(point, minimum.move, self.now.value_rounding)
            if following and following.value < point.value - slack.gap:
                self._better = following
        if schedule.is_at_best:
            if point.value >= self._retried_at - slack.gap and not self._better:
                return False
            self._retried_at = point.value
        if not (schedule.improve(point) or self._better):
            return False
        self._assess(point, is_new=True)
        self._patience.restart()
        return True

    def _assess(self, point: Point, is_new: bool) -> None:
        if is_new:
            self._memory.forget()
            self._prove_below = inf
        self.now = Assessment(self.schedule.model, point, self._tolerance)
        self._has_tried = False
        self.schedule.note(self.now.minimum)

    def _is_ripe(self) -> bool:
        """Whether a proof is likely to succeed, and more steps are not worth their time."""
        now = self.now
        if not now.expected_gap <= min(now.slack.gap, self._prove_below):
            return False
        is_polished = now.is_polished and (self._is_smooth or now.keeps_face(self._penalty))
        return is_polished or self._patience.settles

    def _target(self) -> float:
        """Return the predicted decrease at which the descent should be able to end."""
        now, wanted = self.now, min(self.now.slack.gap, self._prove_below)
        target = now.aim
        if now.expected_gap:
            target = min(target, wanted * now.decrease / now.expected_gap)
        # If the target is reached and yet the descent goes on, the way left is unknown.
        return 0.0 if now.decrease <= target and self._patience.idle else target

    def _prove(self) -> bool:
        """Return whether the gap is proved. Each assessment is put to the proof once."""
        now, allowed = self.now, self.now.slack.gap
        if not self._has_tried:
            # Only a look at the rows can rule out separation, for which `check` is asked.
            has_plunged = now.decrease < PLUNGE * self._decrease_before and not self._check
            self._has_tried, self.proof = True, now.proof(has_plunged)
            self._patience.note_proof(self.proof)
            if not self.proof.gap <= allowed:
                self._prove_below = now.expected_gap * max(
                    allowed / self.proof.gap / 2, MAX_WAIT
                )
        return self.proof.gap <= allowed
