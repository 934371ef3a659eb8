"""When a fit is at its optimum: the gap J - J* is a small enough share of J."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from sklearn_gd._curvature.ladder import Ladder
from sklearn_gd._descent.loop import Descent, Outcome, Point
from sklearn_gd._fitting.frame import Typical
from sklearn_gd._fitting.separation import has_separable_class, separation_level
from sklearn_gd._objective.cost import Cost
from sklearn_gd._types import EPS

PATIENCE = 3  # steps that may go by without progress, once `tol` is met


@dataclass
class GapRule:
    """Estimates the gap from the gradient, in the norm that the curvature gives it."""

    cost: Cost
    ladder: Ladder
    tol: float
    #: Near an exact fit, the gap is taken against this in place of J.
    floor: float
    typical: Typical | None = None
    #: Whether to take the curvature model at its word.
    trusting: bool = False

    @cached_property
    def separated_below(self) -> float:
        """A J below this proves that the classes can be separated."""
        return separation_level(self.cost)

    def gap(self, point: Point) -> float:
        """Estimate J - J* on the high side."""
        _, fall, margin, bound = self.ladder.minimum(point)
        if self.trusting:
            return fall
        # A rough model may miss a flat direction: allow for one as flat as tol is small.
        margin = min(margin, max(1 / max(self.tol, EPS), 100))
        return min(fall * margin, bound, point.value)

    def allowed(self, point: Point, tol: float) -> float:
        """Return the gap that `tol` permits, or that rounding leaves if that is more."""
        terms = point.theta * self.ladder.scale
        rounding = self.cost.rows.eps**2 * float(np.vdot(terms, terms))
        return tol * max(point.value, self.floor) + rounding

    def is_met(self, point: Point) -> bool:
        """Whether `point` is within the tolerance of the optimum."""
        gap, allowed = self.gap(point), self.allowed(point, max(self.tol, 4 * EPS))
        if not gap <= allowed:
            return False
        if self.trusting or self.cost.loss.is_quadratic or point.value <= allowed:
            return True
        if point.value - self.cost.value_at_zero > allowed:  # saturated, with no curvature
            return False
        if self.typical and self._outlier_proof_gap(self.typical, point) > allowed:
            return False
        if gap <= 1e-8 * allowed:  # too small for any change in curvature to matter
            return True
        return self.ladder.confirms(point, allowed / gap / 2, max(self.tol, EPS) ** -0.5)

    def verdict(self, descent: Descent) -> Outcome:
        """Judge where a descent ended, whatever made it end."""
        point, outcome = descent.point, descent.outcome
        if outcome in (Outcome.STOPPED, Outcome.DIVERGED):
            return outcome
        if point.value < self.separated_below:
            return Outcome.UNBOUNDED
        if outcome is not Outcome.CONVERGED and not self.is_met(point):
            return outcome
        separable = has_separable_class(self.cost, point)
        return Outcome.UNBOUNDED if separable else Outcome.CONVERGED

    def _outlier_proof_gap(self, typical: Typical, point: Point) -> float:
        """Return what J would gain along the best column, judged by its typical values.

        A huge outlier that is already classified well has next to no loss, yet it can
        supply nearly all of a column's curvature, and so hide that column's gradient.
        """
        penalty, origin, seen = self.cost.penalty, self.cost.origin, typical.spread > 0
        centre = typical.centre if origin is None else typical.centre - origin
        pull = (point.gradient[:, :-1] - point.gradient[:, -1:] * centre)[:, seen]
        scale = np.hypot(typical.spread[seen], penalty.l2**0.5)
        if penalty.has_kink:
            w, rates = point.theta[:, :-1][:, seen], scale**-2
            pull = (w - penalty.shrink(w - pull * rates, rates)) / rates
        return float(np.abs(pull / scale).max(initial=0.0) ** 2) / 2


class StopWhenPolished:
    """The rule for acceleration: meet `tol`, and go on to `aim` while that comes easily."""

    def __init__(self, rule: GapRule, aim: float) -> None:
        self._rule, self._aim = rule, aim
        self._best, self._idle = inf, 0

    def __call__(self, point: Point, curve: list[float]) -> Outcome | None:
        rule, ladder = self._rule, self._rule.ladder
        if point.value < rule.separated_below:
            return Outcome.UNBOUNDED
        if len(curve) == 1 and ladder.minimum(point).fall <= rule.tol * point.value:
            ladder.sharpen(point)  # a warm start, perhaps at the optimum already
        gap, fall = rule.gap(point), ladder.minimum(point).fall
        allowed, aim = rule.allowed(point, rule.tol), rule.allowed(point, self._aim)
        self._idle = 0 if fall < self._best / 2 else self._idle + 1
        self._best = min(fall, self._best)
        polished = fall <= aim and ladder.keeps_zeros(point)
        if (polished or self._idle >= PATIENCE) and rule.is_met(point):
            return Outcome.CONVERGED
        target = min(aim, allowed * fall / gap) if gap else aim
        # If the target is reached and yet the rule is not met, the way left is unknown.
        ladder.review(point, 0.0 if fall <= target and self._idle else target)
        return None


class StopWhenMet:
    """The rule for gradient steps, which are too many and too cheap to test each."""

    def __init__(self, rule: GapRule, ends_on_separation: bool = False) -> None:
        self._rule = rule
        self._separated_below = rule.separated_below if ends_on_separation else -inf
        self._next_test = 1

    def __call__(self, point: Point, curve: list[float]) -> Outcome | None:
        rule, steps = self._rule, len(curve) - 1
        if point.value < self._separated_below:
            return Outcome.UNBOUNDED
        # A step cannot gain more than the gap, so a large gain rules convergence out.
        if steps < self._next_test or (
            abs(curve[-2] - point.value) > rule.tol * point.value + rule.floor
        ):
            return None
        self._next_test = steps + 1 + steps // 50
        exact_fit = point.value <= rule.floor
        return Outcome.CONVERGED if exact_fit or rule.is_met(point) else None
