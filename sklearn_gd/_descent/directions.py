"""Moves that learn J's curvature from the steps before."""

from collections import deque
from collections.abc import Callable
from math import inf

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from sklearn_gd._descent.loop import Point
from sklearn_gd._types import Floats

MEMORY = 10  # steps that L-BFGS remembers, as is usual,
MEMORY_VALUES = 1 << 26  # or fewer, if they would take more than 512 MB


class BarzilaiBorwein:
    """Moves at the learning rate that would have suited the last step."""

    def __init__(self, rate: float, move_at: Callable[[Point, float], Floats]) -> None:
        self._rate = rate
        self._move_at = move_at
        self._last: tuple[Point, Floats] | None = None

    def __call__(self, point: Point) -> Floats:
        if self._last:
            before, move = self._last
            step = point.theta - before.theta
            share = np.vdot(step, before.gradient) / np.vdot(move, before.gradient)
            # Δg·step is the curvature met; -g·step·share·rate the squared length.
            curvature = np.vdot(step, point.gradient - before.gradient)
            length = -np.vdot(step, before.gradient) * share * self._rate
            if 0 < length / curvature < inf:
                self._rate = float(length / curvature)
        move = self._move_at(point, self._rate)
        self._last = point, move
        return move


class LBFGS:
    """Corrects a preconditioned gradient by the curvature that recent steps met.

    This is the two-loop recursion. It remembers how the preconditioned gradient
    changed too, so that a step applies the preconditioner only once.
    """

    def __init__(self, size: int) -> None:
        self._last: tuple[Floats, Floats, Floats] | None = None
        # For each step: the changes in θ, the gradient and the Newton move, and Δθ·Δg.
        self._history: deque[tuple[Floats, Floats, Floats, float]] = deque(
            maxlen=min(max(MEMORY_VALUES // (3 * size), 1), MEMORY)
        )

    def correct(self, point: Point, newton: Floats) -> Floats:
        """Return a better move than `newton`: minus the preconditioned gradient."""
        gradient = point.gradient.ravel()
        self._remember(point.theta.ravel(), gradient, newton.ravel())
        if not self._history:
            return newton

        gradient, move = gradient.copy(), newton.flatten()
        shares = []
        for step, change, newton_change, curvature in reversed(self._history):
            shares.append(ddot(step, gradient) / curvature)
            daxpy(change, gradient, a=-shares[-1])
            daxpy(newton_change, move, a=-shares[-1])
        _, change, newton_change, curvature = self._history[-1]
        move *= np.divide(curvature, -ddot(change, newton_change))
        for step, change, _, curvature in self._history:
            daxpy(step, move, a=-shares.pop() - ddot(change, move) / curvature)
        return move.reshape(newton.shape)

    def forget(self) -> bool:
        """Start afresh, as a new preconditioner must. False if that changes nothing."""
        remembered = bool(self._history)
        self._last = None
        self._history.clear()
        return remembered

    def _remember(self, *state: Floats) -> None:
        theta, gradient, newton = state
        if self._last:
            step, change = theta - self._last[0], gradient - self._last[1]
            curvature = ddot(step, change)
            if curvature > 0:  # anything else would make the move point uphill
                self._history.append((step, change, newton - self._last[2], curvature))
        self._last = theta, gradient, newton
