"""When a fit is at its optimum: the gap J - J* is a small enough share of J."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import numpy as np

from sklearn_gd._curvature.ladder import Ladder
from sklearn_gd._descent.loop import Outcome, Point
from sklearn_gd._types import EPS

PATIENCE = 3  # steps that may go by without progress, once `tol` is met


@dataclass
class GapRule:
    """Estimates the gap from the gradient, in the norm that the curvature gives it."""

    ladder: Ladder
    tol: float
    #: The rounding of a score, relative to its terms.
    eps: float
    #: Near an exact fit, the gap is taken against this in place of J.
    floor: float = 0.0
    #: Whether to take the curvature model at its word.
    trusting: bool = False
    #: A J below this proves that the classes can be separated.
    separated_below: float = -inf
    #: A second opinion on the gap, which outliers do not sway.
    robust_gap: Callable[[Point], float] | None = None

    def is_met(self, point: Point) -> bool:
        """Whether `point` is within the tolerance of the optimum."""
        gap = self.ladder.gap(point)
        allowed = self.allowed(point, max(self.tol, 4 * EPS))
        if point.value <= allowed:  # J* is never negative
            return True
        if not gap <= allowed:
            return False
        if self.trusting:
            return True
        if self.robust_gap and self.robust_gap(point) > allowed:
            return False
        return gap <= 1e-8 * allowed or self.ladder.confirmed_gap(point) <= allowed

    def allowed(self, point: Point, tol: float) -> float:
        """Return the gap that `tol` permits, or that rounding leaves if that is more."""
        terms = point.theta * np.sqrt(self.ladder.model.diagonal)
        return tol * max(point.value, self.floor) + self.eps**2 * float(
            np.vdot(terms, terms)
        )


class StopWhenPolished:
    """The rule for `alpha="auto"`: go on to `aim` for as long as that comes easily."""

    def __init__(self, rule: GapRule, aim: float) -> None:
        self._rule, self._aim = rule, aim
        self._best, self._idle = inf, 0

    def __call__(self, point: Point, curve: list[float]) -> Outcome | None:
        rule, ladder = self._rule, self._rule.ladder
        if point.value < rule.separated_below:
            return Outcome.UNBOUNDED
        ladder.gap(point)
        target = rule.allowed(point, self._aim)
        ladder.review(point, target)
        gap = min(ladder.gap(point), point.value)
        self._idle = 0 if gap < self._best / 2 else self._idle + 1
        self._best = min(gap, self._best)
        polished = gap <= target or self._idle >= PATIENCE
        return Outcome.CONVERGED if polished and rule.is_met(point) else None


class StopWhenMet:
    """The rule for a fixed rate, whose many cheap steps must not each pay for a test."""

    def __init__(self, rule: GapRule, detects_separation: bool = False) -> None:
        self._rule = rule
        self._separated_below = rule.separated_below if detects_separation else -inf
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
