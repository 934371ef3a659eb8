"""The default: descent along a gradient corrected for curvature, with momentum."""

from __future__ import annotations

import numpy as np

from sklearn_gd._curvature.planning import (
    GRAM_PASSES,
    gram_in_passes,
    plan,
    plan_row_space,
    sample_of,
)
from sklearn_gd._descent.directions import Momentum, Newton
from sklearn_gd._descent.loop import Descent, Function, Observer, Point, descend
from sklearn_gd._fitting.frame import Frame, framed, without_empty_columns
from sklearn_gd._fitting.settings import Fit, Settings, line_search
from sklearn_gd._fitting.stopping import GapRule, StopWhenPolished
from sklearn_gd._objective.cost import Cost
from sklearn_gd._objective.gram_cost import GramCost
from sklearn_gd._objective.row_space import RowSpaceCost
from sklearn_gd._types import EPS, Floats

# Values times scores, up to which more steps cost next to nothing, and little.
TINY, SMALL = 5000, 100_000
MAX_SAMPLE_STEPS = 20

# With a kink, least squares forms its whole Gram matrix only if that costs few passes,
# since a working set may need just a corner of it.
KINKED_GRAM_PASSES = 5
# Single precision leaves a pass or two to do, which a narrower matrix does not repay.
DOUBLE_GRAM_COLUMNS = 64
# A sample with fewer rows for each coefficient shows the curvature, but overfits.
SAMPLE_ROWS_PER_COEFFICIENT = 15


def fit_accelerated(cost: Cost, start: Floats, settings: Settings) -> Fit:
    """Reach the optimum in as little time as we can."""
    from_zero = not start.any()
    cost, frame = without_empty_columns(cost, start)
    if from_zero and (space := RowSpaceCost.if_suited(cost)):
        return _fit_in_row_space(space, frame, settings)
    cost, frame = framed(cost, frame)
    start, zero = frame.enter(start), np.zeros(cost.shape)

    # The first step goes to a better start, if there is one: a fit to a sample of rows,
    # or else the frame's zero, where no score is saturated and no digits cancel.
    tiny = cost.rows.n_values * cost.rows.n_scores <= TINY
    function: Function = cost
    sample, first = None, None if from_zero else cost(start)
    if gram_in_passes(cost) > (
        KINKED_GRAM_PASSES if cost.penalty.has_kink else GRAM_PASSES
    ):
        sample = sample_of(cost)
    elif first is None:
        single = cost.rows.n_columns > DOUBLE_GRAM_COLUMNS or cost.rows.eps > EPS
        anchor = cost.expand(zero, single and cost.rows.suits_single_gram)
        if not tiny:
            function = GramCost.if_accurate(cost, anchor) or cost
        first = function(start) if start.any() else anchor
    first, better = _first_step(cost, function, start, first, sample)

    ladder = plan(cost, sample, exact_only=tiny)
    rule = GapRule(cost, ladder, settings.tol, EPS * cost.value_at_zero, frame.typical)
    aim = _aim(cost, settings.tol)
    observer = settings.observer(frame.leave)
    descent = _descend(function, rule, aim, first, better, settings.max_iter, observer)
    theta, outcome = descent.point.theta, rule.verdict(descent)
    if not from_zero and cost.loss.is_quadratic and cost.penalty.is_zero:
        theta = ladder.least_norm(descent.point)  # no step touches that part of a start
    return Fit(frame.leave(theta), descent.curve, outcome)


def _aim(cost: Cost, tol: float) -> float:
    """A gap of tol leaves coefficients right to √tol, so go further where that is cheap."""
    if (size := cost.rows.n_values * cost.rows.n_scores) <= TINY:
        return tol**4 if cost.loss.is_quadratic else tol**3
    is_cheap = cost.loss.is_quadratic and not (cost.rows.is_sparse and cost.penalty.l2)
    return tol**2 if is_cheap or size <= SMALL else tol


def _first_step(
    cost: Cost, function: Function, start: Floats, first: Point | None, sample: Cost | None
) -> tuple[Point, Point | None]:
    """Return the start, and a better point to go to, if any.

    `first` is None if the start has no coefficients and has not been evaluated.
    """
    value = first.value if first else cost.value_at_intercept(start[:, -1])
    if first and (not start.any() or value <= cost.value_at_zero):
        return first, None
    better = None
    if sample and sample.rows.n_rows >= SAMPLE_ROWS_PER_COEFFICIENT * start.size:
        better = function(_sample_optimum(sample))
    if not (better and better.value < cost.value_at_zero):
        better = function(np.zeros(cost.shape))
        if not start.any():
            return better, None
    if better.value > value:
        return first or function(start), None
    # No step leaves from the start itself, so its gradient is not worth a pass.
    return first or Point(start, value, np.zeros(cost.shape)), better


def _sample_optimum(sample: Cost) -> Floats:
    """Fit a sample, only as closely as it resembles the whole."""
    smaller, zero = sample_of(sample), np.zeros(sample.shape)
    first, better = _first_step(sample, sample, zero, None, smaller)
    tol = 0.05 * zero.size / sample.rows.n_rows
    floor = EPS * first.value
    rule = GapRule(sample, plan(sample, smaller), tol, floor, trusting=True)
    return _descend(sample, rule, tol, first, better, MAX_SAMPLE_STEPS).point.theta


def _fit_in_row_space(space: RowSpaceCost, frame: Frame, settings: Settings) -> Fit:
    def to_user(theta: Floats) -> Floats:
        return frame.leave(space.coefficients(theta))

    first, better = space.first_points()
    floor = EPS * (better or first).value
    rule = GapRule(space.cost, plan_row_space(space), settings.tol, floor)
    aim, observer = _aim(space.cost, settings.tol), settings.observer(to_user)
    descent = _descend(space, rule, aim, first, better, settings.max_iter, observer)
    return Fit(to_user(descent.point.theta), descent.curve, rule.verdict(descent))


def _descend(
    function: Function,
    rule: GapRule,
    aim: float,
    first: Point,
    better: Point | None,
    max_iter: int,
    observer: Observer | None = None,
) -> Descent:
    # Momentum would carry coefficients across the kink that the model has stopped at.
    kinked, ladder = rule.cost.penalty.has_kink, rule.ladder
    return descend(
        first,
        Newton(ladder) if kinked else Momentum(ladder, first.theta.size),
        line_search(rule.cost, function),
        StopWhenPolished(rule, aim),
        max_iter,
        observer=observer,
        first_step=better,
    )
