"""Descent along the gradient. With a numeric rate, this is the textbook algorithm."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from math import inf, isfinite

import numpy as np

from sklearn_gd._curvature.planning import gram_in_passes, plan
from sklearn_gd._descent.directions import AdaptiveRate, FixedRate
from sklearn_gd._descent.loop import Descent, Function, Outcome, descend
from sklearn_gd._descent.steps import FullStep
from sklearn_gd._fitting.accelerated import fit_accelerated
from sklearn_gd._fitting.rates import Rates
from sklearn_gd._fitting.settings import Fit, Settings, line_search
from sklearn_gd._fitting.stopping import GapRule, StopWhenMet
from sklearn_gd._objective.cost import Cost
from sklearn_gd._objective.gram_cost import GramCost
from sklearn_gd._types import EPS, Floats

GROWTH_LIMIT = 1e6  # times its first value, at which J has diverged
USUAL_STEPS = 400


def fit_by_gradient(unframed: Cost, start: Floats, settings: Settings) -> Fit:
    """Step along the gradient: at a fixed rate, or else with a line search."""
    rates, frame = Rates.of(unframed, settings.direction)
    cost, start, rate = rates.cost, frame.enter(start), settings.rate
    function: Function = cost
    if gram_in_passes(cost) < min(settings.max_iter, USUAL_STEPS) / 2:
        function = GramCost(cost, cost.expand(start))
    first = function(start)
    if not isfinite(first.value):
        raise ValueError(
            "The cost overflows at the start. Give smaller starting coefficients."
        )
    floor = EPS * cost.intercept_only_value()
    rule = GapRule(cost, plan(cost, exact_only=True), settings.tol, floor, frame.typical)
    run = partial(
        descend, first, max_iter=settings.max_iter, observer=settings.observer(frame.leave)
    )

    if rate is None:
        direction = AdaptiveRate(min(rates.safe / 2, 1e300), rates.move)
        stop = StopWhenMet(rule, ends_on_separation=True)
        descent = run(direction, line_search(cost, function), stop)
        return Fit(frame.leave(descent.point.theta), descent.curve, rule.verdict(descent))

    # The log loss has a bounded slope, so there only the L2 term can run away.
    can_grow = cost.loss.is_quadratic or rates.penalty_overshoots(rate)
    ceiling = GROWTH_LIMIT * max(first.value, cost.value_at_zero) if can_grow else inf
    descent = run(
        FixedRate(rate, rates.move),
        FullStep(function),
        StopWhenMet(rule) if settings.tol else lambda *_: None,
        ceiling=ceiling or inf,
    )
    if can_grow and _ends_rising(descent, cost.penalty.positive) and rate > rates.safe:
        descent = replace(descent, outcome=Outcome.DIVERGED)
    outcome = rule.verdict(descent) if settings.tol else descent.outcome
    if settings.tol and outcome is Outcome.TOO_SLOW and _has_no_minimum(unframed):
        outcome = Outcome.UNBOUNDED
    needs_advice = outcome is Outcome.DIVERGED or (
        settings.tol and outcome in (Outcome.TOO_SLOW, Outcome.OSCILLATING)
    )
    safe_rate = rates.safe if needs_advice else None
    return Fit(frame.leave(descent.point.theta), descent.curve, outcome, safe_rate)


def _ends_rising(descent: Descent, clipped: bool) -> bool:
    """Whether the steps ran out on a rise that will go on.

    A quadratic that rises once rises for ever. With clipping it may also cycle.
    """
    *before, last = descent.curve if clipped else descent.curve[-3:]
    return descent.outcome is Outcome.OSCILLATING and last > max(before) * (1 + 1e-9)


def _has_no_minimum(cost: Cost) -> bool:
    """Whether classes are separable, which fixed steps can take very long to show."""
    if not (cost.loss.is_log_loss and cost.penalty.is_zero):
        return False
    settings = Settings(None, "accelerated", tol=1e-8, max_iter=100)
    return (
        fit_accelerated(cost, np.zeros(cost.shape), settings).outcome is Outcome.UNBOUNDED
    )
