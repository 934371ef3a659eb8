"""How far to go along a move."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, isfinite, nan, sqrt

import numpy as np

from sklearn_gd._descent.loop import Function, Point
from sklearn_gd._types import Floats

# Wolfe's conditions: the share of the promised decrease that a step must deliver, and
# the share of the slope that may remain.
SUFFICIENT_DECREASE = 1e-4
REMAINING_SLOPE = 0.9
# Once a trial has been too long, go nearer to what stopped it. The curvature there then
# shows the next move what to avoid.
REMAINING_SLOPE_IF_CUT = 0.5
# The shares of a step by which a parabola may shift its end. More would magnify rounding.
LEAST_SHIFT, MOST_SHIFT = 0.01, 0.95
MAX_TRIALS = 30  # enough to cut a move by hundreds of powers of ten


@dataclass(frozen=True)
class LineSearch:
    """Tries the whole move first, then shortens or lengthens it.

    Near a minimum, values differ by less than their relative `noise`, while slopes
    stay accurate for twice as many digits. There the slopes decide.

    `nonsmooth_change` gives the change, over a move, in a convex term that the gradient
    leaves out. A move that allows for such a term is never lengthened.
    """

    function: Function
    noise: float
    nonsmooth_change: Callable[[Floats, Floats], float] | None = None
    is_quadratic: bool = False

    def __call__(self, point: Point, move: Floats, rounding: float = 0.0) -> Point | None:
        """`rounding` is any further error that the values are known to have."""
        extra = self.nonsmooth_change(point.theta, move) if self.nonsmooth_change else 0.0
        slope = float(np.vdot(point.gradient, move)) + extra
        if not -inf < slope < 0:
            return None
        short, long, length = 0.0, inf, 1.0
        best, remaining = None, REMAINING_SLOPE
        for attempt in range(MAX_TRIALS):
            if not length:
                break
            trial = self.function(point.theta + (move if length == 1 else length * move))
            rise = trial.value - point.value
            end_slope = float(np.vdot(trial.gradient, move)) + extra
            if abs(rise) <= self.noise * abs(point.value) + rounding:
                rise = length * (slope + end_slope) / 2
                if rise < 0:  # do not let rounding record a fall as a rise
                    trial = trial._replace(value=min(trial.value, point.value))
            if not (rise <= SUFFICIENT_DECREASE * length * slope and isfinite(end_slope)):
                long, remaining = length, REMAINING_SLOPE_IF_CUT
                guess = _cubic_minimum(rise / length, slope, end_slope)
                # Cut ever harder: a bad move can be too long by many powers of ten.
                length *= min(guess, 0.5 if attempt < 2 else 0.1 ** (attempt - 1))
            elif end_slope >= remaining * slope or (self.nonsmooth_change and length == 1):
                return _along_parabola(point, trial) if self.is_quadratic else trial
            else:
                short, best = length, trial
                length *= 4 ** min(attempt + 1, 5)
            if short > 0 and long < inf:
                length = sqrt(short * long)
        return best if best and best.value < point.value else None


def _along_parabola(point: Point, trial: Point) -> Point:
    """Go on to a quadratic's minimum on the line, where all follows from two points.

    L-BFGS then takes the steps of conjugate gradients.
    """
    step, change = trial.theta - point.theta, trial.gradient - point.gradient
    end_slope, curvature = np.vdot(trial.gradient, step), np.vdot(change, step)
    further = -end_slope / curvature
    value = trial.value + further * end_slope / 2
    if not (
        LEAST_SHIFT < abs(further) < MOST_SHIFT and trial.value / 2 < value < trial.value
    ):
        return trial
    return Point(
        trial.theta + further * step, float(value), trial.gradient + further * change
    )


def _cubic_minimum(mean_slope: float, slope: float, end_slope: float) -> float:
    """Locate, as a share of the interval, the minimum of the cubic with these slopes."""
    a = slope + end_slope - 3 * mean_slope
    square = a * a - slope * end_slope
    b = sqrt(square) if square >= 0 else nan
    denominator = end_slope - slope + 2 * b
    share = 1 - (end_slope + b - a) / denominator if denominator else nan
    return max(share, 1e-3) if 0 < share < 1 else 0.1
