"""Set up the descent for a fit: the textbook's for a numeric rate, else the fastest."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import inf

import numpy as np

from sklearn_gd._curvature.ladder import Ladder
from sklearn_gd._curvature.planning import (
    MAX_MATRIX,
    gram_seconds,
    pass_seconds,
    plan,
    sample_of,
)
from sklearn_gd._descent.directions import AdaptiveRate, FixedRate, Momentum, Newton
from sklearn_gd._descent.loop import (
    Descent,
    Direction,
    Function,
    Observer,
    Outcome,
    Point,
    descend,
)
from sklearn_gd._descent.steps import FullStep, LineSearch
from sklearn_gd._objective.cost import Cost
from sklearn_gd._objective.frame import Frame, Typical, framed, in_floats, robust_gap
from sklearn_gd._objective.gram_cost import GramCost
from sklearn_gd._objective.rates import Rates
from sklearn_gd._objective.row_space import RowSpaceCost
from sklearn_gd._objective.separation import has_separable_class, separation_level
from sklearn_gd._objective.stopping import GapRule, StopWhenMet, StopWhenPolished
from sklearn_gd._types import EPS, Floats

GROWTH_LIMIT = 1e6  # times its first value, at which J has diverged
TINY = 5000  # values times scores, up to which more steps cost next to nothing
MAX_SAMPLE_STEPS = 30

#: Is told a step's number, J, and how to get θ. Returns True to stop the fit.
Listener = Callable[[int, float, Callable[[], Floats]], bool]


@dataclass
class Settings:
    """How to descend. A `rate` of None is `alpha="auto"`."""

    rate: float | None
    direction: str
    tol: float
    max_iter: int
    single: bool = False  # θ is to be stored in float32
    listener: Listener | None = None


@dataclass(frozen=True)
class Fit:
    """The end of a fit, in the user's coordinates."""

    theta: Floats
    curve: list[float]
    outcome: Outcome
    safe_rate: float | None = None  # given if a numeric rate failed


def fit(cost: Cost, start: Floats, settings: Settings) -> Fit:
    """Minimise `cost` from `start`."""
    with np.errstate(all="ignore"):  # overflow is an outcome, which the loop reports
        if settings.rate is None and settings.direction == "accelerated":
            return _fit_accelerated(cost, start, settings)
        return _fit_by_gradient(as_given(cost), start, settings)


def as_given(cost: Cost) -> Cost:
    """Return `cost` on the features as they are, ready to evaluate."""
    single = cost.rows.data_eps > EPS and Typical.of(cost.rows).suits_single
    return replace(cost, rows=in_floats(cost.rows, single))


def _fit_by_gradient(cost: Cost, start: Floats, settings: Settings) -> Fit:
    first = cost(start)
    function: Function = cost
    if _gram_pays(cost, settings.max_iter):
        function = GramCost(cost, first)
    rates = Rates(cost, scaled=settings.direction == "scaled")
    typical = None if cost.loss.is_quadratic else Typical.of(cost.rows)
    rule = _gap_rule(cost, plan(cost, None, exact_only=True), settings.tol, typical)
    rule.floor = EPS * cost.intercept_only_value()
    leave = partial(Frame(cost.rows.n_columns).leave, single=settings.single)
    run = partial(descend, max_iter=settings.max_iter, observer=_observer(settings, leave))

    if (rate := settings.rate) is None:
        direction = AdaptiveRate(min(rates.safe / 2, 1e300), rates.move)
        stop = StopWhenMet(rule, detects_separation=True)
        descent = run(first, direction, _line_search(cost, function), stop)
    else:
        # The log loss has a bounded slope, so only the L2 term can run away.
        can_grow = cost.loss.is_quadratic or rates.penalty_overshoots(rate)
        ceiling = GROWTH_LIMIT * max(first.value, cost.value_at_zero()) or inf
        descent = run(
            first,
            FixedRate(rate, rates.move),
            FullStep(function),
            StopWhenMet(rule) if settings.tol else lambda *_: None,
            ceiling=ceiling if can_grow else inf,
        )
        if can_grow and _is_running_away(cost, descent, rates, rate):
            descent = replace(descent, outcome=Outcome.DIVERGED)

    outcome = descent.outcome
    if outcome is not Outcome.DIVERGED and (settings.tol or rate is None):
        outcome = _final_outcome(cost, descent, rule)
    failed = outcome is Outcome.DIVERGED or (
        settings.tol and outcome in (Outcome.TOO_SLOW, Outcome.OSCILLATING)
    )
    safe_rate = rates.safe if rate and failed else None
    return Fit(leave(descent.point.theta), descent.curve, outcome, safe_rate)


def _gram_pays(cost: Cost, n_steps: int) -> bool:
    rows = cost.rows
    return (
        cost.loss.is_quadratic
        and rows.n_columns**2 <= min(2 * rows.n_values, MAX_MATRIX**2)
        and gram_seconds(rows) < min(n_steps, 400) * pass_seconds(cost) / 2
    )


def _is_running_away(cost: Cost, descent: Descent, rates: Rates, rate: float) -> bool:
    """Whether the steps ran out on a rise that can only go on."""
    curve = descent.curve
    return (
        descent.outcome is Outcome.OSCILLATING
        and not cost.penalty.positive
        and curve[-1] > curve[-2] * (1 + 1e-9)
        and curve[-1] >= max(curve[-3:])
        and rate > rates.safe
    )


def _fit_accelerated(cost: Cost, start: Floats, settings: Settings) -> Fit:
    cost, frame, typical = framed(cost, start)
    leave = partial(frame.leave, single=settings.single)
    from_zero = not start.any()
    start = frame.enter(start)
    if from_zero and (space := RowSpaceCost.if_suited(cost)):
        return _fit_in_row_space(space, start, settings, leave)

    # The first step goes to a better start, if there is one: a fit to a sample of rows,
    # or the frame's own zero, where no score is saturated and no digits cancel.
    sample = sample_of(cost)
    at_zero = cost.value_at_zero()
    if from_zero:
        first = Point(start, cost.value_at_intercept(start[:, -1]), start * np.nan)
    else:
        first = cost(start)
    better = None
    if from_zero or not first.value <= at_zero:
        better = cost(_sample_optimum(sample, typical)) if sample else None
        if better is None or not better.value < min(at_zero, first.value):
            better = cost(np.zeros(cost.shape))
        if from_zero and not better.value < first.value:
            first, better = cost(start) if start.any() else better, None

    descent, rule = _accelerate(
        cost, first, better, sample, typical, settings, _observer(settings, leave)
    )
    theta = descent.point.theta
    return Fit(leave(theta), descent.curve, _final_outcome(cost, descent, rule))


def _accelerate(
    cost: Cost,
    first: Point,
    better: Point | None,
    sample: Cost | None,
    typical: Typical,
    settings: Settings,
    observer: Observer | None,
) -> tuple[Descent, GapRule]:
    rows, tol = cost.rows, settings.tol
    tiny = rows.n_values * rows.n_scores <= TINY
    ladder = plan(cost, sample, exact_only=tiny)
    rule = _gap_rule(cost, ladder, tol, typical)
    rule.floor = EPS * cost.value_at_zero()
    # A gap of tol leaves coefficients right to √tol, so go further where that is cheap.
    aim = tol
    if tiny:
        aim = 0.0 if cost.loss.is_quadratic else tol**3
    elif cost.loss.is_quadratic or (cost.penalty.has_kink and not sample):
        aim = tol**2
    direction: Direction = Momentum(ladder, first.theta.size)
    if cost.penalty.has_kink:
        direction = Newton(ladder)
    descent = descend(
        first,
        direction,
        _line_search(cost, cost),
        StopWhenPolished(rule, aim),
        settings.max_iter,
        observer=observer,
        first_step=better,
    )
    return descent, rule


def _sample_optimum(sample: Cost, typical: Typical) -> Floats:
    """Fit a sample, only as closely as it resembles the whole."""
    rows, smaller = sample.rows, sample_of(sample)
    first = sample(np.zeros(sample.shape))
    better = sample(_sample_optimum(smaller, typical)) if smaller else None
    ladder = plan(sample, smaller)
    tol = 0.1 * first.theta.size / rows.n_rows
    rule = GapRule(ladder, tol, rows.eps, floor=EPS * first.value, trusting=True)
    rule.separated_below = separation_level(sample)
    kinked = sample.penalty.has_kink
    return descend(
        first,
        Newton(ladder) if kinked else Momentum(ladder, first.theta.size),
        _line_search(sample, sample),
        StopWhenPolished(rule, tol),
        MAX_SAMPLE_STEPS,
        first_step=better if better and better.value < first.value else None,
    ).point.theta


def _fit_in_row_space(
    space: RowSpaceCost,
    start: Floats,
    settings: Settings,
    leave: Callable[[Floats], Floats],
) -> Fit:
    def coefficients(theta: Floats) -> Floats:
        return leave(space.coefficients(theta))

    theta = np.zeros(space.shape)
    theta[1] = start[:, -1:]
    first, ladder, cost = space(theta), space.ladder(), space.cost
    better = space(np.zeros(space.shape)) if theta.any() else None
    rule = GapRule(ladder, settings.tol, EPS, floor=EPS * (better or first).value)
    aim = settings.tol**2 if cost.loss.is_quadratic else settings.tol
    descent = descend(
        first,
        Momentum(ladder, theta.size),
        _line_search(cost, space),
        StopWhenPolished(rule, aim),
        settings.max_iter,
        observer=_observer(settings, coefficients),
        first_step=better if better and better.value < first.value else None,
    )
    outcome = _final_outcome(cost, descent, rule)
    return Fit(coefficients(descent.point.theta), descent.curve, outcome)


def _gap_rule(cost: Cost, ladder: Ladder, tol: float, typical: Typical | None) -> GapRule:
    rule = GapRule(ladder, tol, cost.rows.eps, separated_below=separation_level(cost))
    if typical and not cost.loss.is_quadratic:
        rule.robust_gap = partial(robust_gap, typical, cost)
    return rule


def _line_search(cost: Cost, function: Function) -> LineSearch:
    kink = cost.penalty.kink_change if cost.penalty.has_kink else None
    # For a quadratic the slopes are exact at any distance, so they may decide sooner.
    noise = max(1e-6 if cost.loss.is_quadratic and not kink else 1e-10, 10 * cost.rows.eps)
    return LineSearch(function, noise, kink)


def _observer(settings: Settings, leave: Callable[[Floats], Floats]) -> Observer | None:
    if (listener := settings.listener) is None:
        return None
    return lambda step, point: listener(step, point.value, partial(leave, point.theta))


def _final_outcome(cost: Cost, descent: Descent, rule: GapRule) -> Outcome:
    """Judge where the descent ended, whatever made it end."""
    point, outcome = descent.point, descent.outcome
    if outcome is Outcome.STOPPED:
        return outcome
    if point.value < rule.separated_below:
        return Outcome.UNBOUNDED
    if outcome is not Outcome.CONVERGED and not rule.is_met(point):
        return outcome
    return Outcome.UNBOUNDED if has_separable_class(cost, point) else Outcome.CONVERGED
