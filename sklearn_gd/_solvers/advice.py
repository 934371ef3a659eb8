"""Work out how far an unfinished descent is from its end, and what would get there."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, log
from typing import NamedTuple

from sklearn_gd._descent.loop import Outcome
from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._solvers.diagnosis import STOP_SHARE, Landscape
from sklearn_gd._solvers.forecast import Spectrum
from sklearn_gd._solvers.gradient import gram_pays, survey
from sklearn_gd._solvers.settings import Fit, Settings
from sklearn_gd._types import EPS, Floats

USUAL_TOL = 1e-8  # for a descent that was given none
# A curvature that varies is larger on the way than at the end, so keep to this share of
# the rate that is stable there,
CAUTION = 0.75
# and to this share of a rate that never got near enough for that to matter.
RETREAT = 0.3
SCALING_GAIN = 3  # times fewer steps, for standardising to be worth advising
SPARE_STEPS = 1.3  # times the forecast, for which `max_iter` must have room,
FIRST_STEPS = 10  # and so many more, to come near enough for it to hold


class Rate(NamedTuple):
    """A learning rate, and about the steps that it takes: infinite if that is unknown."""

    alpha: float
    steps: float


@dataclass(frozen=True)
class Advisor:
    """What can be said of one `fit` from `start`. Each fact is found on request."""

    prepared: PreparedData
    regularization: Regularization
    start: Floats
    settings: Settings
    fit: Fit

    @cached_property
    def landscape(self) -> Landscape:
        """J along the direction that the descent took."""
        return self._survey(self.settings.direction)

    @property
    def is_gap_estimated(self) -> bool:
        """Whether the gap is the fit's own forecast. To find J* would be to go on."""
        return self.settings.direction == "accelerated"

    @property
    def gap(self) -> float:
        """J - J*, where the descent ended. Infinite if it is unknown."""
        if self.is_gap_estimated:
            return self.fit.expected_gap
        return max(self.fit.curve[-1] - self.landscape.least_value, 0.0)

    @property
    def steps_left(self) -> float:
        """About how many more would reach `tol`. Infinite if that is unknown."""
        curve, gap, rate = self.fit.curve, self.gap, self.settings.rate
        window = max(len(curve) // 4, 1)
        if not (0 < gap < inf and (fall := curve[-1 - window] - curve[-1]) > 0):
            return inf
        target = self._tol * curve[-1] if self.is_gap_estimated else self._target
        # A descent along the gradient only slows down, so its pace so far gives the least.
        at_this_pace = max(window * log(gap / target) / log(1 + max(fall / gap, EPS)), 1.0)
        if not rate:
            return at_this_pace
        spectrum = self._spectrum(self.landscape, self.fit.theta)
        return max(float(spectrum.steps(rate, target)), at_this_pace)

    @cached_property
    def best(self) -> Rate:
        """The quickest rate along the same direction."""
        best, rate = self._forecast, self.settings.rate
        if self.fit.outcome is Outcome.TOO_SLOW and (left := self.steps_left) < inf:
            # Where this descent was slower than its forecast, a longer step will be too.
            taken = len(self.fit.curve) + left
            forecast = float(
                self._spectrum(self.landscape, self.start).steps(rate, self._target)
            )
            return best._replace(steps=best.steps * max(taken / forecast / SPARE_STEPS, 1))
        return best

    @cached_property
    def best_if_scaled(self) -> Rate | None:
        """The quickest rate on standardised features, if they are needed and would help."""
        if self.has_room_for(self.best) or self.best.steps == inf:
            return None
        if self.landscape.rates.scaled:
            return None
        best = self._best(self._survey("scaled"), inf)
        return best if SCALING_GAIN * best.steps < self._forecast.steps else None

    def has_room_for(self, rate: Rate) -> bool:
        """Whether `max_iter` will do for a rate."""
        is_exact = self.prepared.loss.is_quadratic and self._is_smooth
        needed = rate.steps if is_exact else SPARE_STEPS * rate.steps + FIRST_STEPS
        return needed <= self.settings.max_iter

    @cached_property
    def _forecast(self) -> Rate:
        landscape, rate = self.landscape, self.settings.rate or inf
        if landscape.least_value == -inf:
            return Rate(float(f"{min(landscape.safe_rate, rate) / 2:.2g}"), inf)
        is_too_large = self.fit.outcome is not Outcome.TOO_SLOW
        return self._best(landscape, RETREAT * rate if is_too_large else inf)

    @property
    def _is_smooth(self) -> bool:
        return self.landscape.rates.objective.penalty.is_smooth

    @property
    def _tol(self) -> float:
        return max(self.settings.tol or USUAL_TOL, 4 * EPS)

    @property
    def _target(self) -> float:
        """The gap at which an `Examiner` ends the descent."""
        return max(
            STOP_SHARE * self._tol * self.landscape.least_value,
            self.landscape.floor,
            1e-300,
        )

    def _survey(self, direction: str) -> Landscape:
        settings = self.settings._replace(direction=direction, tol=self._tol)
        by_gram = gram_pays(self.prepared, settings)
        return survey(self.prepared, self.regularization, settings, True, by_gram)

    def _spectrum(self, landscape: Landscape, theta: Floats) -> Spectrum:
        optimum, theta = map(
            landscape.coordinates.enter, (self.landscape.optimum.theta, theta)
        )
        return Spectrum.of(landscape.rates, optimum, theta)

    def _best(self, landscape: Landscape, ceiling: float) -> Rate:
        rates, loss = landscape.rates, self.prepared.loss
        limit = rates.stable_below(
            landscape.coordinates.enter(self.landscape.optimum.theta)
        )
        if not loss.is_quadratic:
            sure = rates.stable_below() if loss.max_curvature < inf else 0.0
            limit = max(min(CAUTION * limit, ceiling), 0.95 * sure)
        return Rate(*self._spectrum(landscape, self.start).best_rate(limit, self._target))
