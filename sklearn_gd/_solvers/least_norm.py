"""Of all the θ that give the same scores, find the one with the shortest coefficients."""

from __future__ import annotations

import numpy as np

from sklearn_gd._curvature.conjugate_gradients import null_part
from sklearn_gd._curvature.model import Model
from sklearn_gd._curvature.preconditioned import Preconditioned
from sklearn_gd._types import Floats

# A null direction that is this small beside the vector it came from is the solve's error.
NEGLIGIBLE = 1e-7
MAX_DIRECTIONS = 1000


def least_norm(model: Model, theta: Floats) -> Floats:
    """Return θ without the part that has no effect on the scores."""
    assert isinstance(model, Preconditioned)
    if model.is_full_rank:
        return theta
    return np.concatenate([_shortest(model, line[None, :]) for line in theta])


def _shortest(model: Preconditioned, line: Floats) -> Floats:
    times, solve = model.hessian.times, model.solve
    line = line * (model.diagonal > 0)
    if model.keeps_least_norm or model.border is None:
        return line - null_part(times, solve, line)

    # Conjugate gradients on ½‖w‖², within the null directions. A preconditioner that
    # scales columns apart projects onto those obliquely, so one projection is not enough.
    is_coefficient = np.arange(line.size) < line.size - 1
    direction, size = np.zeros_like(line), 1.0
    for _ in range(MAX_DIRECTIONS):
        w = line * is_coefficient
        scaled = solve(w)
        null = null_part(times, solve, scaled)
        if not np.linalg.norm(null * is_coefficient) > NEGLIGIBLE * np.linalg.norm(
            scaled * is_coefficient
        ):
            break
        before, size = size, float(np.vdot(w, null))
        if not size > 0:
            break
        direction = null + size / before * direction
        line = (
            line
            - np.vdot(w, direction)
            / np.vdot(direction * is_coefficient, direction)
            * direction
        )
    return line
