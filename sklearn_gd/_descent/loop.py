"""The one descent loop."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from math import inf
from typing import NamedTuple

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


type Function = Callable[[Floats], Point]

#: Goes from one point to the next. None if it finds no way down.
type Step = Callable[[Point], Point | None]

#: Looks at each point, with the values so far, and may end the descent.
type StoppingRule = Callable[[Point, list[float]], Outcome | None]

#: Is told the number of each step and where it led. Returns True to stop.
type Observer = Callable[[int, Point], bool]


@dataclass(frozen=True)
class Descent:
    """The end of a descent, and the function's value at the start and after each step."""

    point: Point
    curve: list[float]
    outcome: Outcome


def descend(
    start: Point,
    step: Step,
    stop: StoppingRule,
    max_iter: int,
    *,
    ceiling: float = inf,
    observer: Observer | None = None,
) -> Descent:
    """Step downhill from `start` until `stop` is satisfied or the steps run out.

    A value that reaches `ceiling`, or is NaN, is divergence.
    """
    previous = point = start
    curve = [start.value]
    outcome = stop(point, curve)
    while outcome is None and len(curve) <= max_iter:
        if (following := step(point)) is None:
            return Descent(point, curve, Outcome.STALLED)
        previous, point = point, following
        curve.append(point.value)
        if not -inf < point.value < ceiling:
            outcome = Outcome.DIVERGED
        elif observer and observer(len(curve) - 1, point):
            outcome = Outcome.STOPPED
        else:
            outcome = stop(point, curve)
    return Descent(point, curve, outcome or why_unfinished(previous, point, curve))


def why_unfinished(previous: Point, point: Point, curve: list[float]) -> Outcome:
    """Tell steps that are too long from steps that are too short."""
    recent = np.array(curve[-max(len(curve) // 2, 20) :])
    rose = np.any(np.diff(recent) > 1e-9 * np.abs(recent[1:]))
    # A step that overshoots turns the gradient round, whether or not the value rises.
    turn = np.vdot(previous.theta - point.theta, point.gradient)
    along = np.vdot(previous.theta - point.theta, previous.gradient)
    return Outcome.OSCILLATING if rose or turn < -0.5 * along < 0 else Outcome.TOO_SLOW
