"""Of all the θ that give the same scores, find the one with the shortest coefficients."""

from collections import deque

import numpy as np

from sklearn_gd._curvature.conjugate_gradients import null_part
from sklearn_gd._curvature.model import Model
from sklearn_gd._curvature.preconditioned import Preconditioned
from sklearn_gd._types import Floats

NEGLIGIBLE = 1e-9  # share of the coefficients, after a change of which we stop
MAX_DIRECTIONS = 1000
MEMORY_VALUES = 1 << 24  # of directions that are kept: 128 MB
FAINT = 1e-3  # a projection that keeps less than this has lost digits, and is repeated


def least_norm(model: Model, theta: Floats, allowed: float) -> Floats:
    """Return θ without the part that has no effect, or less than is `allowed` on J."""
    assert isinstance(model, Preconditioned)
    if model.is_full_rank:
        return theta
    return np.concatenate([_shortest(model, line[None, :], allowed) for line in theta])


def _shortest(model: Preconditioned, line: Floats, allowed: float) -> Floats:
    times, solve = model.hessian.times, model.solve
    line = line * (model.diagonal > 0)
    if model.keeps_least_norm or model.border is None:
        return line - null_part(times, solve, line)

    # A preconditioner that scales columns apart projects onto the null directions
    # obliquely. So each projection gives just one more of them to take out of w.
    is_coefficient = np.arange(line.size) < line.size - 1
    found: deque[Floats] = deque(maxlen=max(MEMORY_VALUES // line.size, 2))
    n_idle = 0
    for _ in range(MAX_DIRECTIONS):
        w = line * is_coefficient
        # The scaled w converges faster, but can hide a direction among large columns.
        guess = w if n_idle else solve(w)
        null = null_part(times, solve, guess)
        for other in found:
            null = null - np.vdot(null * is_coefficient, other) * other
        if np.linalg.norm(null) < FAINT * np.linalg.norm(guess):
            null = null_part(times, solve, null)
        null = null / np.linalg.norm(null * is_coefficient)
        move = -np.vdot(w, null) * null
        # Once no null direction is left, the projection gives only its own error.
        is_harmless = np.vdot(move, times(move)) < allowed / MAX_DIRECTIONS
        if is_harmless and np.linalg.norm(move) > NEGLIGIBLE * np.linalg.norm(w):
            line, n_idle = line + move, 0
            found.append(null)
        elif (n_idle := n_idle + 1) == 2:
            break
    return line
