"""Minimise a quadratic model of J on every line at once.

With an L1 term or bounds, this takes the plain rounds of `active_set.py`. A line that
needs stronger means is left to a fit of its own.
"""

from typing import NamedTuple

import numpy as np

from sklearn_gd._curvature.active_set import MAX_SOLVES
from sklearn_gd._curvature.stacked_faces import StackedFaces
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.penalty import Penalty
from sklearn_gd._types import EPS, Array, Floats

MAX_ROUNDS = 25  # the descent goes on from an unfinished solve
PROXIMAL_STEPS = 8
SHORTER_STEP = 0.3  # which is tried before the longest that stops no entry
ROUNDING = 8 * EPS  # of a gradient, for each unit of the terms in it


class Minima(NamedTuple):
    """For each line: the move to its model's minimum, and the decrease in each part."""

    move: Floats
    decrease: Floats
    #: Marks the lines whose slopes after the move are down to their rounding,
    is_solved: Array
    #: which is this.
    noise: Floats
    #: Marks the parts of each line that are not yet solved.
    is_open: Array


def find_minima(
    faces: StackedFaces, penalty: Penalty, point: Point, active: Array
) -> Minima:
    """Minimise the models of the lines that `active` marks."""
    root, size = np.sqrt(faces.diagonal), np.sqrt(np.abs(point.value))
    x, gradient, movable = point.theta, point.gradient, root > 0

    def rounding(x: Floats) -> Floats:
        return np.asarray(ROUNDING * (size + np.vecdot(np.abs(x), root))[..., None] * root)

    if penalty.is_smooth:
        move = faces.solve_lines(active, movable, -gradient)
        is_solved = active & (faces.least_pivots > 0)
        move[~is_solved] = 0.0
        is_open = np.repeat(~is_solved[:, None], x.shape[1], axis=1)
        return Minima(move, -np.vecdot(move, gradient) / 2, is_solved, rounding(x), is_open)

    decrease, may_gain = np.zeros(x.shape[:2]), active[:, None]
    if not x.any():
        x, gradient, decrease = _from_zero(faces, penalty, gradient * active[:, None, None])
    for count in range(MAX_ROUNDS + 1):
        noise = rounding(x)
        low, high, of_l1 = penalty.piece(x, gradient, noise)
        slope, free = gradient + of_l1, low < high
        is_steep: Array = free & (np.abs(slope) > noise)
        is_open = is_steep.any(axis=2)
        if count == MAX_ROUNDS or not (waiting := is_open & may_gain).any():
            break
        entering = free & ((x == low) | (x == high))
        if not count:  # under a new penalty, most would-be entrants rest once others move
            free &= ~(entering & (is_steep & ~entering).any(axis=2, keepdims=True))
        newton = _newton(faces, waiting, free & movable, slope, entering)
        ends = np.where(newton > 0, high, low)
        move, change, gain, stopped = _search(faces, ends - x, slope, newton)
        x, gradient = np.where(stopped, ends, x + move), gradient + change
        decrease, may_gain = decrease + gain, gain > 0
    move = penalty.landing(point.theta, x - point.theta, x)
    return Minima(move, decrease, active & ~is_open.any(axis=1), noise, is_open)


def _from_zero(
    faces: StackedFaces, penalty: Penalty, first: Floats
) -> tuple[Floats, Floats, Floats]:
    """Take proximal steps, which find most of each face without a factorisation.

    Return where they end, the gradient there, and the decrease.
    """
    diagonal, x, gradient = faces.diagonal, np.zeros_like(first), first
    inverse, rate = np.where(diagonal > 0, 1 / diagonal, 0.0), np.full(x.shape[:2], 0.5)
    for _ in range(PROXIMAL_STEPS):
        move = penalty.proximal_move(x, gradient, rate[..., None] * inverse)
        change = faces.times(move)
        # This rate would have suited the move, and any below twice that gains.
        suited = np.vecdot(move, move * diagonal) / np.abs(np.vecdot(move, change))
        gains = (rate < 2 * suited)[..., None]
        x, gradient = penalty.project(x + gains * move), gradient + gains * change
        rate = np.fmin(suited, 1.0)
    return x, gradient, -np.vecdot(x, (first + gradient) / 2 + penalty.l1_slope(x))


def _newton(
    faces: StackedFaces, waiting: Array, free: Array, slope: Floats, entering: Array
) -> Floats:
    """Return the Newton steps, without the entrants that they would send backwards."""
    newton = np.zeros_like(slope)
    for _ in range(MAX_SOLVES):
        newton[waiting] = -faces.solve_parts(
            waiting.nonzero()[0], free[waiting], slope[waiting]
        )
        backwards = entering & (newton * slope > 0)
        if not (waiting := backwards.any(axis=2)).any():
            break
        newton[backwards], free = 0.0, free & ~backwards
    return newton


def _search(
    faces: StackedFaces, room: Floats, slope: Floats, newton: Floats
) -> tuple[Floats, Floats, Floats, Array]:
    """Shorten the steps, clipped to the `room` that each entry has, until they gain.

    Return the moves, the changes in the gradient, the gains and the stopped entries.
    """
    to_end = np.where(newton != 0, room / newton, np.inf)

    def at(length: Array) -> tuple[Floats, Floats, Floats, Array]:
        stopped = to_end <= length
        move = np.where(stopped, room, length * newton)
        change = faces.times(move)
        return move, change, -np.vecdot(move, slope + change / 2), stopped

    def fails() -> Array:
        return (~(step[2] > 0) & newton.any(axis=2))[..., None]

    step = at(length := np.ones(1))
    if fails().any():
        step = at(length := np.where(fails(), SHORTER_STEP, length))
    if fails().any():  # short of the first end, the best length is known
        best = -np.vecdot(slope, newton) / np.abs(np.vecdot(newton, faces.times(newton)))
        step = at(np.where(fails(), np.fmin(to_end.min(axis=2), best)[..., None], length))
        failed = fails()[..., 0]
        for values in step:
            values[failed] = 0
    return step
