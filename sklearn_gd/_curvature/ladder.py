"""Choose a curvature model by its price, and replace it when that would pay.

A better model saves steps but costs time to build. As with renting or buying, we buy
one once the steps have cost about as much, and only if enough steps remain. Prices
are estimates from sizes, never timings, so the same input always gives the same fit.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import exp, inf, log

import numpy as np

from sklearn_gd._curvature.models import Minimum, Model
from sklearn_gd._descent.loop import Point
from sklearn_gd._types import Floats

MAX_DRIFT = 100.0  # so that exp cannot overflow
STALE_FALL = 0.8  # an inexact model is built again once J has fallen by this factor


@dataclass(frozen=True)
class Rung:
    """One way to build a model."""

    seconds: float
    build: Callable[[Point], Model | None]  # None if it proves unfit for this data
    #: Whether a fresh build gives Newton's own step.
    is_exact: bool = False
    #: How far the model may overstate the curvature, because it saw only some rows.
    margin: float = 1.0
    #: The largest change in a row's score that each move makes. None if that is no matter.
    reach: Callable[[Floats, Floats], Floats] | None = None


class Ladder:
    """The curvature model in use, among `rungs` that run from worst to best."""

    def __init__(self, rungs: list[Rung], step_seconds: float, constant: bool) -> None:
        self.version = 0
        self._rungs = rungs
        self._step_seconds = step_seconds
        self._constant = constant  # the curvature is the same everywhere
        self._level = 0
        self._steps = 0
        self._falls: list[float] = []  # since the last build
        self._needed = self._ahead = 0.0  # as `confirms` last measured them
        self._built_at: Point | None = None
        self._solved_at: Point | None = None

    def minimum(self, point: Point) -> Minimum:
        """Return the minimum of the model about `point`."""
        if point is not self._solved_at:
            if self._built_at is None or not self._model.covers(point):
                self._build(point, self._level)
            move, fall, margin, bound = self._model.minimum(point)
            self._minimum = Minimum(
                move, fall, margin * self._rungs[self._level].margin, bound
            )
            self._solved_at = point
        return self._minimum

    def newton_move(self, point: Point) -> Floats:
        """Return the move to the model's minimum."""
        return self.minimum(point).move

    def least_norm(self, point: Point) -> Floats:
        """Return θ without whatever has no effect on J."""
        self.minimum(point)
        return self._model.least_norm(point.theta)

    def keeps_zeros(self, point: Point) -> bool:
        """Whether the move leaves the same coefficients at zero, where that matters."""
        if not self._model.has_exact_zeros:
            return True
        return np.array_equal(point.theta == 0, point.theta + self.newton_move(point) == 0)

    def confirms(self, point: Point, slack: float, tail_margin: float) -> bool:
        """Whether the gap is within `slack` times the estimate, though curvature varies.

        The log loss's curvature changes by at most a factor of e per unit of score. It
        may have fallen since the model was built, and it may fall along the next move.
        A model that is too stale is rebuilt, unless more steps would settle it sooner.
        """
        rung, before = self._rungs[self._level], self.minimum(point)
        if rung.reach is None or self._built_at is None:
            return True
        if slack >= self._needed:  # otherwise the last measurement has yet to be met
            drift, self._ahead = rung.reach(point.theta - self._built_at.theta, before.move)
            self._needed = exp(min(drift, MAX_DRIFT))
            if self._ahead * self._needed > 0.5:  # a tail may hide a further fall
                self._needed *= tail_margin
        needed, ahead = self._needed, self._ahead
        if needed <= slack:
            return True
        if point is self._built_at or slack < (tail_margin if ahead > 0.5 else 1):
            return False
        if self._steps_to(before.fall * slack / needed) * self._step_seconds < rung.seconds:
            return False
        self._build(point, self._level)
        fall = self.minimum(point).fall
        return not fall or self.confirms(point, slack * before.fall / fall, tail_margin)

    def review(self, point: Point, target: float) -> None:
        """Build a new model if that should bring the predicted fall to `target` sooner."""
        self._steps += 1
        self._falls.append(self.minimum(point).fall)
        if len(self._falls) < 2 or self._built_at is None or point is self._built_at:
            return
        level = self._affordable(2 * self._steps * self._step_seconds)
        rung = self._rungs[level]
        if level == self._level:
            stale = rung.is_exact or point.value < STALE_FALL * self._built_at.value
            paid_for = rung.seconds <= 2 * len(self._falls) * self._step_seconds
            if self._constant or not (stale and paid_for):
                return
        if (self._steps_to(target) - 2) * self._step_seconds > rung.seconds:
            self._build(point, level)
            self._falls.append(self.minimum(point).fall)

    def sharpen(self, point: Point) -> None:
        """Leave a rough model for the first that can vouch for a gap, if that is cheap."""
        for level in range(self._level, len(self._rungs)):
            rung = self._rungs[level]
            if (rung.reach or rung.is_exact) and rung.seconds < 10 * self._step_seconds:
                if level > self._level:
                    self._build(point, level)
                return

    def improve(self, point: Point) -> bool:
        """Build a better or fresher model, whatever its price."""
        level = min(self._level + 1, len(self._rungs) - 1)
        if level == self._level and (self._constant or point is self._built_at):
            return False
        self._build(point, level)
        return True

    def _affordable(self, budget: float) -> int:
        higher = range(self._level + 1, len(self._rungs))
        return max(
            (i for i in higher if self._rungs[i].seconds <= budget), default=self._level
        )

    def _steps_to(self, target: float) -> float:
        """Extrapolate the last few falls."""
        recent = self._falls[-max(3, len(self._falls) // 3) :]
        if recent and recent[-1] < target:
            return 0
        if not (recent and 0 < target < recent[-1] < recent[0] < inf):
            return inf
        rate = log(recent[0] / recent[-1]) / (len(recent) - 1)
        return log(recent[-1] / target) / rate

    def _build(self, point: Point, level: int) -> None:
        while (model := self._rungs[level].build(point)) is None:
            level += 1
        self._model: Model = model
        #: The root of the curvature along each column of θ.
        self.scale = np.sqrt(model.diagonal)
        self._level, self._built_at, self._solved_at = level, point, None
        self._falls = []
        self._needed = self._ahead = 0.0
        self.version += 1
