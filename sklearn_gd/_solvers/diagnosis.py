"""Say when a descent along the gradient is done, and why if it never is.

Its steps are many and cheap, and a short one says nothing of the way left. So once they
gain little, an accelerated fit finds J* and proves it. The descent is not affected.
"""

from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from sklearn_gd._descent.loop import Descent, Outcome, Point
from sklearn_gd._objective.coordinates import Coordinates
from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._solvers.accelerated import fit_accelerated
from sklearn_gd._solvers.rates import Rates
from sklearn_gd._solvers.settings import Fit, Settings
from sklearn_gd._types import EPS, Array, Floats

GROWTH_LIMIT = 1e6  # times its first value, at which J has diverged
OPTIMUM_SHARE = 0.01  # of `tol`, to which J* is found
STOP_SHARE = 0.5  # and at which a descent stops, which leaves room for the error of J*
OPTIMUM_STEPS = 10_000  # the default limit, whatever the descent's own
SEPARATION_STEPS = 100  # at which a fit to find J* costs little beside the steps so far


@dataclass(frozen=True)
class Landscape:
    """What is true of J at any rate. Each fact is found once, and only on request."""

    prepared: PreparedData
    regularization: Regularization
    rates: Rates
    coordinates: Coordinates
    tol: float

    @cached_property
    def optimum(self) -> Fit:
        """The end of an accelerated fit."""
        tol = OPTIMUM_SHARE * max(self.tol, 4 * EPS)
        start = self.regularization.nearest_zero(self.prepared.shape)
        settings = Settings(None, "accelerated", tol, OPTIMUM_STEPS)
        return fit_accelerated(self.prepared, self.regularization, start, settings)

    @cached_property
    def least_value(self) -> float:
        """J*, as the descent's own arithmetic would give it."""
        optimum, objective = self.optimum, self.rates.objective
        if optimum.outcome is not Outcome.CONVERGED:
            return -inf
        rows = objective.data.rows
        if rows.data_eps == rows.finest_eps:  # or either fit may have read X in float32
            return optimum.curve[-1]
        return objective.function()(self.coordinates.enter(optimum.theta)).value

    @property
    def is_separable(self) -> bool:
        """Whether J has no minimum."""
        may_be = self.rates.objective.may_lack_minimum
        return may_be and self.optimum.outcome is Outcome.UNBOUNDED

    @cached_property
    def floor(self) -> float:
        """The rounding of J's scale: that of the best model with no coefficients."""
        data = self.rates.objective.data
        value = data.loss.value_at_zero or data.value_at_intercept(data.best_intercept)
        is_constant = value <= (8 * data.rows.eps) ** 2 * data.value_at_zero
        return EPS * (data.value_at_zero if is_constant else value)

    def standardisation_in(self, other: Coordinates) -> Floats:
        """Stack the columns' means, measured from another origin, and their variances."""
        scales = np.array(self.rates.standardisation)
        for sign, origin in ((1, self.coordinates.origin), (-1, other.origin)):
            scales[0, :-1] += 0.0 if origin is None else sign * origin
        return scales

    @cached_property
    def safe_rate(self) -> float:
        """The rate below which a descent is stable: everywhere, if any rate is."""
        if self.rates.objective.data.loss.max_curvature < inf:
            return self.rates.stable_below()
        return self.rates.stable_below(self.coordinates.enter(self.optimum.theta))


def gains_little(before: Array, value: Array, share: float, floor: Array) -> Array:
    """Whether a step is short enough to be near the end: none gains more than the gap."""
    return abs(before - value) <= share * value + floor


class Examiner:
    """The stopping rule of one descent, and the judge of its end."""

    def __init__(self, landscape: Landscape, rate: float | None) -> None:
        self.landscape, self._rate = landscape, rate
        self._objective = landscape.rates.objective
        rows = self._objective.data.rows
        self._in_single = rows.eps > rows.finest_eps
        self._tol = max(landscape.tol, 4 * EPS) if landscape.tol or not rate else 0.0
        #: The share of J that counts as a small gain.
        self.small_gain = max(self._tol, rows.eps)

    def __call__(self, point: Point, curve: list[float]) -> Outcome | None:
        landscape = self.landscape
        if not self._tol or len(curve) == 1:
            return None
        if not gains_little(curve[-2], point.value, self.small_gain, landscape.floor):
            # A line search runs off quickly along a direction that separates the classes.
            is_due = not self._rate and len(curve) == SEPARATION_STEPS
            return Outcome.UNBOUNDED if is_due and landscape.is_separable else None
        if self._in_single and landscape.optimum.needs_double:
            return Outcome.STALLED
        if not self._rate and landscape.is_separable:
            return Outcome.UNBOUNDED
        return Outcome.CONVERGED if self._is_near(point) else None

    @property
    def near_value(self) -> float:
        """The J at or below which the descent is within `tol`."""
        return max(self._within(STOP_SHARE), self._exact_value)

    def ceiling(self, first_value: float) -> float:
        """Return the J at which the descent has diverged."""
        if not (self._rate and self.landscape.rates.can_run_away(self._rate)):
            return inf
        return GROWTH_LIMIT * max(first_value, self._objective.data.value_at_zero) or inf

    def verdict(self, descent: Descent) -> Fit:
        """Judge where a descent ended."""
        landscape, outcome = self.landscape, self.outcome(descent)
        fit = Fit(landscape.coordinates.leave(descent.point.theta), descent.curve, outcome)
        if outcome is Outcome.UNBOUNDED:
            return fit._replace(separating_columns=landscape.optimum.separating_columns)
        if outcome is Outcome.STALLED:
            return fit._replace(needs_double=self._in_single)
        return fit

    def outcome(self, descent: Descent) -> Outcome:
        """Say why a descent ended."""
        landscape, outcome, rate = self.landscape, descent.outcome, self._rate
        if outcome in (Outcome.STOPPED, Outcome.DIVERGED):
            return outcome
        if (
            rate
            and self._ends_rising(descent)
            and landscape.rates.can_run_away(rate)
            and rate > landscape.safe_rate
        ):
            return Outcome.DIVERGED
        if not self._tol or (outcome is Outcome.STALLED and self._in_single):
            return outcome
        if landscape.is_separable:
            return Outcome.UNBOUNDED
        # One long step can land on the optimum, and the last may use nearly all of `tol`.
        is_near = self._is_near(descent.point, 1 - 2 * OPTIMUM_SHARE)
        return Outcome.CONVERGED if is_near else outcome

    def _within(self, share: float) -> float:
        """Return the J whose gap is this share of `tol`."""
        tol = self.small_gain if self._in_single else share * self._tol
        return self.landscape.least_value / (1 - tol) if tol < 1 else inf

    def _ends_rising(self, descent: Descent) -> bool:
        """Whether the steps ran out on a rise that will go on.

        A quadratic that rises once rises for ever. Any other J may also cycle.
        """
        data, penalty = self._objective
        may_cycle = penalty.is_bounded or not data.loss.is_quadratic
        *before, last = descent.curve if may_cycle else descent.curve[-3:]
        return descent.outcome is Outcome.OSCILLATING and last > max(before) * (1 + 1e-9)

    def _is_near(self, point: Point, share: float = STOP_SHARE) -> bool:
        return point.value <= self._exact_value or point.value <= self._within(share)

    @property
    def _exact_value(self) -> float:
        """The J of an exact fit, which needs no optimum to compare with."""
        return -inf if self._objective.may_lack_minimum else self.landscape.floor
