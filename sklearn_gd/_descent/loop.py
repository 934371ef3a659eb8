"""The one descent loop."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from math import inf
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from sklearn_gd._types import Floats


class Point(NamedTuple):
    """A place, the function's value there, and the gradient of its smooth part."""

    theta: Floats
    value: float
    gradient: Floats


class Outcome(Enum):
    """Why a descent ended."""

    CONVERGED = "converged"
    TOO_SLOW = "too slow"
    OSCILLATING = "oscillating"
    DIVERGED = "diverged"
    STALLED = "stalled"  # no step along the direction lowers the function
    UNBOUNDED = "no minimum"
    STOPPED = "stopped"  # at an observer's request


Function: TypeAlias = Callable[[Floats], Point]


class Direction(Protocol):
    """Chooses which way to go."""

    def __call__(self, point: Point) -> Floats:
        """Return a move from `point`, at its natural length."""

    def restart(self, point: Point) -> bool:
        """Drop whatever led to a move that failed. False if nothing is left to try."""


#: Chooses how far to go along a move. None if no distance helps.
Step: TypeAlias = Callable[[Point, Floats], Point | None]

#: Looks at each point, with the values so far, and may end the descent.
StoppingRule: TypeAlias = Callable[[Point, list[float]], Outcome | None]

#: Is told the number of each step and where it led. Returns True to stop.
Observer: TypeAlias = Callable[[int, Point], bool]


@dataclass(frozen=True)
class Descent:
    """The end of a descent, and the function's value at the start and after each step."""

    point: Point
    curve: list[float]
    outcome: Outcome


def descend(
    start: Point,
    direction: Direction,
    step: Step,
    stop: StoppingRule,
    max_iter: int,
    *,
    ceiling: float = inf,
    observer: Observer | None = None,
    first_step: Point | None = None,
) -> Descent:
    """Step downhill from `start` until `stop` is satisfied or the steps run out.

    A value that reaches `ceiling`, or is NaN, is divergence. `first_step` is a point
    found by other means, to which the first step goes.
    """
    previous = point = start
    curve = [start.value]
    outcome = None if first_step else stop(point, curve)
    while outcome is None and len(curve) <= max_iter:
        following = first_step or step(point, direction(point))
        first_step = None
        if following is None:
            outcome = None if direction.restart(point) else Outcome.STALLED
            continue
        previous, point = point, following
        curve.append(point.value)
        if not -inf < point.value < ceiling:
            outcome = Outcome.DIVERGED
        elif observer and observer(len(curve) - 1, point):
            outcome = Outcome.STOPPED
        else:
            outcome = stop(point, curve)
    return Descent(point, curve, outcome or _why_unfinished(previous, point, curve))


def _why_unfinished(previous: Point, point: Point, curve: list[float]) -> Outcome:
    """Tell steps that are too long from steps that are too short."""
    recent = np.array(curve[-max(len(curve) // 2, 20) :])
    rose = np.any(np.diff(recent) > 1e-9 * np.abs(recent[1:]))
    # A step that overshoots turns the gradient round, whether or not the value rises.
    turn = np.vdot(previous.theta - point.theta, point.gradient)
    along = np.vdot(previous.theta - point.theta, previous.gradient)
    return Outcome.OSCILLATING if rose or turn < -0.5 * abs(along) else Outcome.TOO_SLOW
