"""Which way to go: down the gradient, or down a gradient corrected for curvature."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from math import inf
from typing import Protocol

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from sklearn_gd._descent.loop import Point
from sklearn_gd._types import Floats

#: The move that a learning rate makes from a point. The textbook's is -rate * gradient.
RatedMove = Callable[[Point, float], Floats]

MEMORY = 10  # steps that momentum remembers,
MEMORY_VALUES = 1 << 26  # or fewer, if they would hold more numbers than this


def gradient_move(point: Point, rate: float) -> Floats:
    """Return -α∇J(θ): every component from the same θ."""
    return -rate * point.gradient


class FixedRate:
    """Moves at a learning rate that never changes."""

    def __init__(self, rate: float, move: RatedMove = gradient_move) -> None:
        self._rate = rate
        self._move = move

    def __call__(self, point: Point) -> Floats:
        return self._move(point, self._rate)

    def restart(self, point: Point) -> bool:
        return False


class AdaptiveRate:
    """Moves at the rate that would have suited the last step (Barzilai and Borwein)."""

    def __init__(self, rate: float, move: RatedMove = gradient_move) -> None:
        self._rate = rate
        self._move = move
        self._last: tuple[Point, Floats] | None = None

    def __call__(self, point: Point) -> Floats:
        if self._last:
            before, move = self._last
            step = point.theta - before.theta
            share = np.vdot(step, before.gradient) / np.vdot(move, before.gradient)
            # -Δg·step is the curvature met; -g·step·share/rate the squared length.
            curvature = np.vdot(step, point.gradient - before.gradient)
            length = -np.vdot(step, before.gradient) * share * self._rate
            if 0 < length / curvature < inf:
                self._rate = float(length / curvature)
        move = self._move(point, self._rate)
        self._last = point, move
        return move

    def restart(self, point: Point) -> bool:
        return False


class Preconditioner(Protocol):
    """An approximate inverse of the curvature, which may change during a descent."""

    version: int  # goes up with each change

    def newton_move(self, point: Point) -> Floats:
        """Return minus the preconditioned gradient."""

    def improve(self, point: Point) -> bool:
        """Become more accurate at `point`. False if that is not possible."""


class Newton:
    """Moves as the preconditioner says, with no memory."""

    def __init__(self, preconditioner: Preconditioner) -> None:
        self._preconditioner = preconditioner

    def __call__(self, point: Point) -> Floats:
        return self._preconditioner.newton_move(point)

    def restart(self, point: Point) -> bool:
        return self._preconditioner.improve(point)


class Momentum:
    """Corrects the preconditioner by the curvature that recent steps met.

    This is the two-loop recursion of L-BFGS. It remembers how the preconditioned
    gradient changed too, so that a step applies the preconditioner only once.
    """

    def __init__(self, preconditioner: Preconditioner, size: int) -> None:
        self._preconditioner = preconditioner
        self._version = preconditioner.version
        self._last: tuple[Floats, Floats, Floats] | None = None
        # For each step: the changes in θ, the gradient and the Newton move, and Δθ·Δg.
        self._history: deque[tuple[Floats, Floats, Floats, float]] = deque(
            maxlen=min(max(MEMORY_VALUES // (3 * size), 1), MEMORY)
        )

    def __call__(self, point: Point) -> Floats:
        newton = self._preconditioner.newton_move(point)
        if self._version != self._preconditioner.version:
            self._forget()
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

    def restart(self, point: Point) -> bool:
        had_momentum = bool(self._history)
        self._forget()
        return had_momentum or self._preconditioner.improve(point)

    def _remember(self, *state: Floats) -> None:
        theta, gradient, newton = state
        if self._last:
            step, change = theta - self._last[0], gradient - self._last[1]
            curvature = ddot(step, change)
            if curvature > 0:  # anything else would make the move point uphill
                self._history.append((step, change, newton - self._last[2], curvature))
        self._last = theta, gradient, newton

    def _forget(self) -> None:
        self._version = self._preconditioner.version
        self._last = None
        self._history.clear()
