"""Minimise a quadratic plus an L1 term, within bounds.

While no coefficient reaches zero or a bound, the L1 term is linear. So each round takes
a Newton step on that face, and stops any coefficient at the end of its interval.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sklearn_gd._curvature.faces import Faces
from sklearn_gd._objective.penalty import Penalty
from sklearn_gd._types import EPS, Array, Floats

# Damping starts here when a face is singular, and is dropped once it is under the least.
FIRST_DAMPING, LEAST_DAMPING = 1e-4, 1e-10
STEP_LENGTHS = 1.0, 0.5, 0.2, 0.05, 0.01, 1e-3


class Solution(NamedTuple):
    """A move, and the decrease that it brings."""

    move: Floats
    decrease: float
    #: Marks the free coefficients, if the move is the exact minimum over them.
    solved: Array
    #: The L1 term's slope on those.
    of_l1: Floats


class _Step(NamedTuple):
    move: Floats
    change: Floats  # in the gradient
    gain: float
    length: float
    stopped: Array


def minimize_by_faces(
    faces: Faces,
    penalty: Penalty,
    start: Floats,
    gradient: Floats,
    held: Array,
    value: float,
    n_rounds: int,
) -> Solution:
    """Minimise gradient·Δ + ½ΔᵀHΔ + the L1 term at start + Δ.

    Entries that are `held` stay, and so do those at rest whose slope is only rounding,
    which goes by the function's `value`.
    """
    movable = (faces.diagonal > 0) & ~held
    # Without curvature only the L1 term acts, and it wants zero.
    move = np.where(movable | held, 0.0, penalty.proximal_move(start, 0 * gradient, 1e300))
    x, decrease = start + move, -penalty.l1_change(start, move)
    damping, was_damped = 0.0 if faces.is_exact else LEAST_DAMPING, False
    on_minimum, n_admitted = False, 1
    for _ in range(n_rounds):
        noise = 4 * EPS * np.sqrt((value + move**2 @ faces.diagonal) * faces.diagonal)
        noise += 100 * EPS * np.abs(gradient)
        low, high, of_l1 = penalty.piece(x, gradient, noise)
        slope, free = gradient + of_l1, (low < high) & movable
        entering = free & ((x == low) | (x == high))
        if on_minimum and not entering.any():
            return Solution(move, decrease, free & faces.is_exact, of_l1)
        if not faces.needs_damping:  # undamped, many entrants at once make a wild step
            urgency = np.where(entering, slope**2 / faces.diagonal, 0.0)
            waiting = np.argsort(-urgency)[n_admitted * on_minimum : entering.sum()]
            free[waiting] = entering[waiting] = False

        newton = _newton(faces, free, entering, slope, of_l1, damping)
        if newton is None:
            if was_damped:
                faces, damping = faces.refined, 0.0
            else:
                damping, was_damped = FIRST_DAMPING, True
            continue
        if on_minimum and not newton[entering].any():  # their slopes were rounding
            movable &= ~entering
            continue
        ends = np.where(newton > 0, high, low)
        step = _search(faces, ends - x, slope, newton)
        if not step.gain > 0:
            if damping >= 1 or on_minimum:
                break
            on_minimum, damping = not damping, min(1e3 * damping, 1.0)
            continue
        x = np.where(step.stopped, ends, x + step.move)
        move = np.where(step.stopped, ends - start, move + step.move)
        gradient, decrease = gradient + step.change, decrease + step.gain

        is_whole = step.length == 1 and not step.stopped.any()
        on_minimum = is_whole and not damping
        n_admitted = 2 * n_admitted if is_whole else 1
        if step.length == 1:
            damping = (
                damping / 100 if damping > LEAST_DAMPING else damping * (not faces.is_exact)
            )
        elif step.length < 0.1 and faces.needs_damping:  # a nearly singular face
            damping = min(max(100 * damping, 1e-6), 1.0)
    return Solution(move, decrease, np.zeros_like(held), of_l1)


def _newton(
    faces: Faces, free: Array, entering: Array, slope: Floats, of_l1: Floats, damping: float
) -> Floats | None:
    """Return the Newton step. An entrant that it would send the wrong way sits this round out."""
    while True:
        newton, index = np.zeros_like(slope), np.flatnonzero(free)
        if slope[index].any():
            if (
                solution := faces.solve(index, slope[index], of_l1[index], damping)
            ) is None:
                return None
            newton[index] = -solution
        backwards = entering & (newton * slope > 0)
        if not (backwards.any() and faces.is_exact):
            return np.where(backwards, 0.0, newton)
        free = free & ~backwards


def _search(faces: Faces, room: Floats, slope: Floats, newton: Floats) -> _Step:
    """Shorten a step, clipped to the `room` that each entry has, until it gains.

    Short of the first end nothing is clipped, so there the best length is known.
    """
    to_end = np.divide(room, newton, out=np.full_like(room, np.inf), where=newton != 0)
    unclipped = min(float(to_end.min()), 1.0)
    for length in STEP_LENGTHS:
        if length < unclipped:
            break
        move = np.where(to_end <= length, room, length * newton)
        change = faces.times(move)
        if (gain := -float(move @ (slope + change / 2))) > 0:
            return _Step(move, change, gain, length, to_end <= length)
    change = faces.times(newton)
    descent, curvature = -float(slope @ newton), float(newton @ change)
    is_inside = curvature * unclipped > max(descent, 0)
    length = max(descent / curvature, 0.0) if is_inside else unclipped
    move = np.where(to_end <= length, room, length * newton)
    gain = length * (descent - length * curvature / 2)
    return _Step(move, length * change, gain, length, to_end <= length)
