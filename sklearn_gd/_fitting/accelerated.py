"""The default: descent along a gradient corrected for curvature, with momentum."""

from __future__ import annotations

import numpy as np

from sklearn_gd._curvature.planning import gram_in_passes, plan, plan_row_space, sample_of
from sklearn_gd._descent.directions import Momentum, Newton
from sklearn_gd._descent.loop import Descent, Function, Observer, Point, descend
from sklearn_gd._fitting.frame import Frame, framed, without_empty_columns
from sklearn_gd._fitting.settings import Fit, Settings, line_search
from sklearn_gd._fitting.stopping import GapRule, StopWhenPolished
from sklearn_gd._objective.cost import Cost
from sklearn_gd._objective.gram_cost import GramCost
from sklearn_gd._objective.row_space import RowSpaceCost
from sklearn_gd._types import EPS, Floats

TINY = 5000  # values times scores, up to which more steps cost next to nothing
MAX_SAMPLE_STEPS = 20

# Least squares forms its Gram matrix at once if that costs fewer passes than this; with
# a kink fewer still, since a working set may need only a corner of it. It does so in
# double precision if that costs less than the passes which single precision leaves.
GRAM_PASSES, KINKED_GRAM_PASSES, DOUBLE_GRAM_PASSES = 15, 5, 2.8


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
    function: Function = cost
    sample, first = None, None if from_zero else cost(start)
    gram_passes = gram_in_passes(cost)
    if gram_passes > (KINKED_GRAM_PASSES if cost.penalty.has_kink else GRAM_PASSES):
        sample = sample_of(cost)
    elif first is None:
        single = gram_passes > DOUBLE_GRAM_PASSES or cost.rows.eps > EPS
        anchor = cost.expand(zero, single and cost.rows.suits_single_gram)
        function = GramCost.if_accurate(cost, anchor) or cost
        first = function(start) if start.any() else anchor
    first, better = _first_step(cost, function, start, first, sample)

    tiny = cost.rows.n_values * cost.rows.n_scores <= TINY
    ladder = plan(cost, sample, exact_only=tiny)
    rule = GapRule(cost, ladder, settings.tol, EPS * cost.value_at_zero, frame.typical)
    aim = _aim(cost, settings.tol, tiny)
    observer = settings.observer(frame.leave)
    descent = _descend(function, rule, aim, first, better, settings.max_iter, observer)
    return Fit(frame.leave(descent.point.theta), descent.curve, rule.verdict(descent))


def _aim(cost: Cost, tol: float, tiny: bool) -> float:
    """A gap of tol leaves coefficients right to √tol, so go further where that is cheap."""
    if tiny:
        return tol**4 if cost.loss.is_quadratic else tol**3
    is_cheap = cost.loss.is_quadratic and not (cost.rows.is_sparse and cost.penalty.l2)
    return tol**2 if is_cheap else tol


def _first_step(
    cost: Cost, function: Function, start: Floats, first: Point | None, sample: Cost | None
) -> tuple[Point, Point | None]:
    """Return the start, and a better point to go to, if any.

    `first` is None if the start has no coefficients and has not been evaluated.
    """
    value = first.value if first else cost.value_at_intercept(start[:, -1])
    if first and (not start.any() or value <= cost.value_at_zero):
        return first, None
    better = function(_sample_optimum(sample)) if sample else None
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
    aim, observer = _aim(space.cost, settings.tol, tiny=False), settings.observer(to_user)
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
