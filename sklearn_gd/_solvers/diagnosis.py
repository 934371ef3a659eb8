"""Say when a descent along the gradient is done, and why if it never is.

Its steps are many and cheap, and a short one says nothing of the way left. So once they
gain little, an accelerated fit finds J* and proves it. The descent is not affected.
"""

from __future__ import annotations

from math import inf

import numpy as np

from sklearn_gd._caching import cached_property
from sklearn_gd._descent.loop import Descent, Outcome, Point
from sklearn_gd._objective.coordinates import Coordinates
from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._solvers.accelerated import fit_accelerated
from sklearn_gd._solvers.rates import Rates
from sklearn_gd._solvers.settings import Fit, Settings
from sklearn_gd._types import EPS

GROWTH_LIMIT = 1e6  # times its first value, at which J has diverged
OPTIMUM_SHARE = 0.01  # of `tol`, to which J* is found
OPTIMUM_STEPS = 10_000  # the default limit, whatever the descent's own
SEPARATION_STEPS = 100  # at which a fit to find J* costs little beside the steps so far


class Examiner:
    """The stopping rule of one descent, and the judge of its end."""

    def __init__(
        self,
        prepared: PreparedData,
        regularization: Regularization,
        settings: Settings,
        rates: Rates,
        coordinates: Coordinates,
    ) -> None:
        self._prepared, self._regularization = prepared, regularization
        self._settings, self.rates, self.coordinates = settings, rates, coordinates
        self._objective, rows = rates.objective, rates.objective.data.rows
        self._in_single = rows.eps > rows.finest_eps
        self._tol = max(settings.tol, 4 * EPS) if settings.tol or not settings.rate else 0.0
        # A step cannot gain more than the gap, so a larger gain rules convergence out.
        self._small_gain = max(self._tol, rows.eps)

    def __call__(self, point: Point, curve: list[float]) -> Outcome | None:
        if not self._tol or len(curve) == 1:
            return None
        if abs(curve[-2] - point.value) > self._small_gain * point.value + self._floor:
            # A line search runs off quickly along a direction that separates the classes.
            is_due = not self._settings.rate and len(curve) == SEPARATION_STEPS
            return Outcome.UNBOUNDED if is_due and self._is_separable else None
        if self._in_single and self._optimum.needs_double:
            return Outcome.STALLED
        if not self._settings.rate and self._is_separable:
            return Outcome.UNBOUNDED
        return Outcome.CONVERGED if self._is_near(point) else None

    def ceiling(self, first: Point) -> float:
        """Return the J at which the descent has diverged."""
        rate = self._settings.rate
        if not (rate and self.rates.can_run_away(rate)):
            return inf
        return GROWTH_LIMIT * max(first.value, self._objective.data.value_at_zero) or inf

    def verdict(self, descent: Descent) -> Fit:
        """Judge where a descent ended."""
        outcome = self._outcome(descent)
        fit = Fit(self.coordinates.leave(descent.point.theta), descent.curve, outcome)
        if outcome is Outcome.UNBOUNDED:
            return fit._replace(separating_columns=self._optimum.separating_columns)
        if outcome is Outcome.STALLED:
            return fit._replace(needs_double=self._in_single)
        is_unfinished = self._tol and outcome in (Outcome.TOO_SLOW, Outcome.OSCILLATING)
        if self._settings.rate and (is_unfinished or outcome is Outcome.DIVERGED):
            is_bounded = self._objective.data.loss.max_curvature < inf
            return fit._replace(safe_rate=self.safe_rate, is_safe_everywhere=is_bounded)
        return fit

    @cached_property
    def safe_rate(self) -> float:
        """The rate below which a descent is stable: everywhere, if any rate is."""
        if self._objective.data.loss.max_curvature < inf:
            return self.rates.stable_below()
        return self.rates.stable_below(self.coordinates.enter(self._optimum.theta))

    def _outcome(self, descent: Descent) -> Outcome:
        outcome, rate = descent.outcome, self._settings.rate
        if outcome in (Outcome.STOPPED, Outcome.DIVERGED):
            return outcome
        if (
            rate
            and self._ends_rising(descent)
            and self.rates.can_run_away(rate)
            and rate > self.safe_rate
        ):
            return Outcome.DIVERGED
        if not self._tol or (outcome is Outcome.STALLED and self._in_single):
            return outcome
        if self._is_separable:
            return Outcome.UNBOUNDED
        curve = descent.curve
        may_be_near = (
            outcome is Outcome.STALLED
            or abs(curve[-2] - curve[-1]) < self._tol**0.5 * curve[-1]
        )
        return (
            Outcome.CONVERGED if may_be_near and self._is_near(descent.point) else outcome
        )

    def _ends_rising(self, descent: Descent) -> bool:
        """Whether the steps ran out on a rise that will go on.

        A quadratic that rises once rises for ever. Any other J may also cycle.
        """
        data, penalty = self._objective
        may_cycle = penalty.is_bounded or not data.loss.is_quadratic
        *before, last = descent.curve if may_cycle else descent.curve[-3:]
        return descent.outcome is Outcome.OSCILLATING and last > max(before) * (1 + 1e-9)

    def _is_near(self, point: Point) -> bool:
        if point.value <= self._floor and not self._objective.may_lack_minimum:
            return True  # an exact fit
        # Half of `tol` leaves room for the gap of the optimum itself.
        tol = self._small_gain if self._in_single else self._tol / 2
        return point.value - self._least_value <= tol * point.value

    @property
    def _is_separable(self) -> bool:
        return (
            self._objective.may_lack_minimum and self._optimum.outcome is Outcome.UNBOUNDED
        )

    @cached_property
    def _floor(self) -> float:
        """The rounding of J's scale: that of the best model with no coefficients."""
        data = self._objective.data
        value = data.loss.value_at_zero or data.value_at_intercept(data.best_intercept)
        is_constant = value <= (8 * data.rows.eps) ** 2 * data.value_at_zero
        return EPS * (data.value_at_zero if is_constant else value)

    @cached_property
    def _optimum(self) -> Fit:
        settings = Settings(
            None, "accelerated", OPTIMUM_SHARE * (self._tol or 1.0), OPTIMUM_STEPS
        )
        start = np.zeros(self._prepared.shape)
        self._regularization.project(start)
        return fit_accelerated(self._prepared, self._regularization, start, settings)

    @cached_property
    def _least_value(self) -> float:
        """J*, as the descent's own arithmetic would give it."""
        optimum = self._optimum
        if optimum.outcome is not Outcome.CONVERGED:
            return -inf
        rows = self._objective.data.rows
        if rows.data_eps == rows.finest_eps:  # or either fit may have read X in float32
            return optimum.curve[-1]
        return self._objective.function()(self.coordinates.enter(optimum.theta)).value
