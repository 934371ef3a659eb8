"""Solve with a Hessian that is known only by its products."""

from collections.abc import Callable

import numpy as np

from sklearn_gd._types import Floats

type Operator = Callable[[Floats], Floats]

# On a singular matrix, rounding makes the residual grow again once it is at its least.
REBOUND = 1e12


def conjugate_gradients(
    times: Operator,
    precondition: Operator,
    target: Floats,
    rtol: float,
    max_iter: int,
    overshoot: Callable[[Floats], float] | None = None,
) -> tuple[Floats, Floats]:
    """Return x for which `times(x)` is near `target`, and what is left of the target.

    SciPy's `cg` measures the residual in the user's units, where one large column
    would hide the rest. This uses the preconditioner's norm.

    It also stops once `overshoot(x)`, which is what x stands to lose, outweighs its gain.
    """
    solution = np.zeros_like(target)
    best = solution, target
    residual, direction = target, precondition(target)
    size = first = least = float(np.vdot(residual, direction))
    for _ in range(max_iter):
        if not rtol**2 * first < size < REBOUND * least:
            break
        product = times(direction)
        if not (curvature := float(np.vdot(direction, product))) > 0:
            break
        solution = solution + size / curvature * direction
        residual = residual - size / curvature * product
        if overshoot and overshoot(solution) > np.vdot(solution, target) / 2:
            return solution, residual
        scaled = precondition(residual)
        before, size = size, float(np.vdot(residual, scaled))
        direction = scaled + size / before * direction
        if size < least:
            best, least = (solution, residual), size
    return (solution, residual) if size < REBOUND * least else best


def null_part(times: Operator, precondition: Operator, vector: Floats) -> Floats:
    """Return what is left of `vector` without the part that the Hessian sees."""
    for _ in range(2):  # the second round works on the small error of the first
        vector = (
            vector - conjugate_gradients(times, precondition, times(vector), 1e-7, 5000)[0]
        )
    return vector
