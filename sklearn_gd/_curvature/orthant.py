"""Minimise a quadratic plus an L1 term, within sign constraints.

While no coefficient changes sign the L1 term is linear, so each round takes a Newton
step within one orthant and stops any coefficient that reaches zero.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np

from sklearn_gd._types import Array, Floats

MAX_ROUNDS = 200
MAX_INEXACT_ROUNDS = 4
LEAST_DAMPING = 1e-14


class Quadratic(Protocol):
    """A semi-definite matrix H."""

    diagonal: Floats
    is_exact: bool  # whether `solve` is

    def times(self, vector: Floats) -> Floats:
        """Return H·vector."""

    def solve(self, free: Array, vector: Floats, damping: float) -> Floats:
        """Solve with the `free` rows and columns, the diagonal raised by a share."""


def minimize_over_orthants(
    hessian: Quadratic, start: Floats, gradient: Floats, l1: Floats, positive: Array
) -> tuple[Floats, float, bool]:
    """Minimise gradient·Δ + ½ΔᵀHΔ + l1·|start + Δ|, with start + Δ ≥ 0 where `positive`.

    Return Δ, the fall in value, and whether that is the minimum itself.
    """
    kinked, movable = (l1 > 0) | positive, hessian.diagonal > 0
    # Without curvature only the penalty acts, and it wants zero.
    move = np.where(movable, 0.0, -start * kinked)
    fall, damping, on_minimum = float(l1 @ np.abs(move)), LEAST_DAMPING, False
    for _ in range(MAX_ROUNDS if hessian.is_exact else MAX_INEXACT_ROUNDS):
        x = start + move
        pull = np.where(positive, -gradient, np.abs(gradient))
        entering = (x == 0) & kinked & movable & (pull > l1 * (1 + 1e-12))
        if on_minimum and not entering.any():
            return move, fall, hessian.is_exact
        sign = np.where(entering, -np.sign(gradient), np.sign(x)) * kinked
        slope = gradient + l1 * sign
        free = np.flatnonzero(((sign != 0) | ~kinked) & movable)
        if not slope[free].any():
            return move, fall, True

        newton = np.zeros_like(x)
        newton[free] = -hessian.solve(free, slope[free], damping)
        # An entrant that the step would send the wrong way sits this round out.
        while (backwards := entering & (newton * sign < 0)).any():
            newton[backwards] = 0.0
            free = free[~backwards[free]]
            if hessian.is_exact and len(free):
                newton[free] = -hessian.solve(free, slope[free], damping)

        step, change, gain, length = _search(hessian, x, sign, slope, newton)
        if not gain > 0:  # rounding, in the slope or in a singular face's solution
            if damping >= 1:
                return move, fall, hessian.is_exact
            damping = min(max(1e4 * damping, 1e-8), 1.0)
            continue
        stopped = (x + step == 0) & (x != 0)
        move = np.where(stopped, -start, move + step)
        gradient, fall = gradient + change, fall + gain
        on_minimum = length == 1 and damping == LEAST_DAMPING and not stopped.any()
        # A step that was cut short suggests a nearly singular face: trust it less.
        damping = max(damping / 100, LEAST_DAMPING) if length == 1 else damping
        if length < 0.1:
            damping = min(max(100 * damping, 1e-6), 1.0)
    return move, fall, False


def _search(
    hessian: Quadratic, x: Floats, sign: Floats, slope: Floats, newton: Floats
) -> tuple[Floats, Floats, float, float]:
    """Shorten a step, clipped to its orthant, until it gains.

    Return the step, the change in the gradient, the gain and the length. Short of the
    first zero nothing is clipped, so there the best length is known.
    """
    to_zero = np.divide(-x, newton, out=np.full_like(x, np.inf), where=newton * sign < 0)
    sure = min(float(to_zero.min()), 1.0)
    for length in (1.0, 0.5, 0.2, 0.05, 0.01, 1e-3):
        if length < sure:
            break
        step = np.where(to_zero <= length, -x, length * newton)
        change = hessian.times(step)
        if (gain := -float(step @ (slope + change / 2))) > 0:
            return step, change, gain, length
    change = hessian.times(newton)
    descent, curvature = -float(slope @ newton), float(newton @ change)
    length = max(descent / curvature, 0.0) if curvature * sure > max(descent, 0) else sure
    step = np.where(to_zero <= length, -x, length * newton)
    return step, length * change, length * (descent - length * curvature / 2), length
