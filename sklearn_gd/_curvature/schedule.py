"""Choose a curvature model by its price, and replace it when that would pay.

A better model saves steps but costs time to build. As with renting or buying, we buy
one once the steps have cost about as much, and only if enough steps remain. Prices
are estimates from sizes, never timings, so the same input always gives the same fit.
"""

from collections.abc import Callable
from math import inf, log
from typing import NamedTuple

from sklearn_gd._curvature.gap import Minimum
from sklearn_gd._curvature.model import Model
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.data_term import DataTerm

# An inexact model is built again once J has fallen by about this factor, or after this
# many steps: each rebuild costs L-BFGS its memory.
STALE_FACTOR, STALE_STEPS = 0.8, 50
FORESIGHT = 6  # times what was spent: the most that is staked on a forecast
WARM_STEPS = 10  # about what a rough model takes to prove a gap that is small already


class Option(NamedTuple):
    """One way to build a model."""

    seconds: float
    build: Callable[[Point], Model | None]  # None if it proves unfit for this data
    #: Whether a fresh build gives Newton's own step.
    is_exact: bool = False
    stale_factor: float = STALE_FACTOR


class Schedule:
    """The curvature model in use, among `options` that run from worst to best."""

    model: Model

    def __init__(self, options: list[Option], step_seconds: float, data: DataTerm) -> None:
        self.level = 0
        #: Whether every model so far has kept the least norm.
        self.kept_least_norm = True
        self._options = options
        self._step_seconds = step_seconds
        self._constant = data.loss.is_quadratic  # the curvature is the same everywhere
        # Whether the steps so far foretell the rest. On sparse data they go in spurts.
        self._steady = self._constant and not data.rows.is_sparse
        self._spent = 0.0
        self._decreases: list[float] = []  # that the model has predicted at each step
        self._built_at: Point | None = None

    @property
    def is_at_best(self) -> bool:
        """Whether no better model is left."""
        return self.level == len(self._options) - 1

    def cover(self, point: Point) -> bool:
        """Make sure of a model that reaches `point`. True if that took a new one."""
        if needed := self._built_at is None or not self.model.covers(point):
            self._build(point, self.level)
        return needed

    def note(self, minimum: Minimum) -> None:
        """Keep track of the decrease that the model predicts at each step."""
        self._decreases.append(minimum.decrease)

    def review(self, point: Point, minimum: Minimum, target: float) -> bool:
        """Build a new model if that should bring the decrease to `target` sooner."""
        step_seconds = self._step_seconds + minimum.seconds
        self._spent += step_seconds
        to_come, budget = (self._steps_to(target) - 2) * step_seconds, 2 * self._spent
        if self._steady:
            budget = max(budget, min(to_come, FORESIGHT * self._spent))
        level = self._affordable(budget - self.model.upgrade_seconds)
        option, age = self._options[level], len(self._decreases)
        if self._built_at is None or (age < 2 and not minimum.seconds):
            return False
        if level == self.level:
            has_fallen = point.value < option.stale_factor * self._built_at.value
            would_help = option.is_exact or has_fallen or age > STALE_STEPS
            is_paid_for = option.seconds <= 2 * age * step_seconds
            if not (self._is_stale(point) and would_help and is_paid_for):
                return False
        if pays := to_come > option.seconds:
            self._build(point, level)
        return pays

    def skip_ahead(self, point: Point) -> bool:
        """Go to the best model that is cheap, to prove that a warm start needs no steps."""
        level = self._affordable(WARM_STEPS * self._step_seconds)
        if pays := level > self.level:
            self._build(point, level)
        return pays

    def refresh(self, point: Point, target: float) -> bool:
        """Build the model again, if that is quicker than the steps to `target`."""
        seconds = self._options[self.level].seconds
        to_come = self._steps_to(target) * self._step_seconds
        if pays := self._is_stale(point) and seconds < to_come:
            self._build(point, self.level)
        return pays

    def improve(self, point: Point) -> bool:
        """Build a better or fresher model, whatever its price."""
        level = min(self.level + 1, len(self._options) - 1)
        if possible := level > self.level or self._is_stale(point):
            self._build(point, level)
        return possible

    def _affordable(self, budget: float) -> int:
        better = range(self.level + 1, len(self._options))
        return max(
            (i for i in better if self._options[i].seconds <= budget), default=self.level
        )

    def _is_stale(self, point: Point) -> bool:
        return not self._constant and point is not self._built_at

    def _steps_to(self, target: float) -> float:
        """Extrapolate the last few decreases."""
        recent = self._decreases[-max(3, len(self._decreases) // 3) :]
        if recent and recent[-1] < target:
            return 0
        if not (recent and 0 < target < recent[-1] < recent[0] < inf):
            return inf
        rate = log(recent[0] / recent[-1]) / (len(recent) - 1)
        return log(recent[-1] / target) / rate

    def _build(self, point: Point, level: int) -> None:
        while (model := self._options[level].build(point)) is None:
            level += 1
        self.model, self.level, self._built_at = model, level, point
        self.kept_least_norm &= model.keeps_least_norm
        self._decreases = []
