"""Find which coefficients are zero at the minimum of a quadratic plus an L1 term.

Where faces are nearly singular, an active-set method changes a few coefficients for each
factorisation. Mehrotra's interior-point method needs about twenty, whatever the faces.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sklearn_gd._curvature.conjugate_gradients import Operator
from sklearn_gd._objective.penalty import Penalty
from sklearn_gd._types import Floats

MAX_ITERATIONS = 50
REDUCTION = 1e-14  # in the barrier, after which zeros stand well apart from the rest
TO_BOUNDARY = 0.99  # the share of the way that a step may go
DAMPING = 1e-12  # above the rounding of a matrix with a unit diagonal
LEAST_L1 = 1e-6  # or the barrier would push coefficients out along any null direction
SIGNS = np.array([[1.0], [-1.0]])


class Damped(NamedTuple):
    """A matrix with a positive diagonal, which can be factored with any addition there."""

    diagonal: Floats
    times: Operator
    #: Is told the addition, and returns the inverse. None if the matrix proves singular.
    inverse: Callable[[Floats], Operator | None]


def interior_point(
    matrix: Damped, penalty: Penalty, start: Floats, gradient: Floats
) -> Floats:
    """Return a point near the minimum, with its zeros exact.

    Each coefficient with a kink at zero is a positive part less a negative part. Every
    such `part` has a `slack` in its optimality condition, and their products go to zero.
    """

    def times(move: Floats) -> Floats:
        return np.asarray(matrix.times(move / scale) / scale)

    scale = np.sqrt(matrix.diagonal)
    x, gradient = start * scale, gradient / scale
    l1, exists = penalty.sides()
    l1, is_split, n_parts = l1 / scale, exists.any(axis=0), max(exists.sum(), 1)
    size = max(np.abs(gradient).max(), 1e-300)
    l1 = l1 + LEAST_L1 * size
    part, slack = np.maximum(SIGNS * x, 0.0) + size, np.full(exists.shape, size)
    change = np.where(is_split, (SIGNS * part * exists).sum(axis=0) - x, 0.0)
    x, gradient, infeasibility = x + change, gradient + times(change), 1.0

    def newton(target: Floats) -> tuple[Floats, Floats, Floats, float]:
        """Aim each product at `target`. Also return the longest step that stays inside."""
        assert solve
        residual = SIGNS * gradient + l1 - slack
        wanted = (SIGNS * exists * ((target - part * residual) / slack - part)).sum(axis=0)
        move = scale * solve(scale * np.where(is_split, wanted * barrier, -gradient))
        of_slack = (SIGNS * times(move) + residual) * exists
        of_part = ((target - part * of_slack) / slack - part) * exists
        fastest = max((-of_part / part).max(), (-of_slack / slack).max(), 1.0)
        return move, of_part, of_slack, 1 / fastest

    for _ in range(MAX_ITERATIONS):
        mean = np.vdot(part * exists, slack) / n_parts
        if mean < REDUCTION * size**2 and infeasibility < REDUCTION**0.5:
            break
        barrier = is_split / np.where(is_split, (part / slack * exists).sum(axis=0), 1.0)
        if not (solve := matrix.inverse((barrier + DAMPING) * matrix.diagonal)):
            break
        _, of_part, of_slack, length = newton(np.zeros_like(part))
        reached = (
            np.vdot((part + length * of_part) * exists, slack + length * of_slack) / n_parts
        )
        move, of_part, of_slack, length = newton(reached**3 / mean**2 - of_part * of_slack)
        length *= TO_BOUNDARY
        x = x + length * move
        part = part + length * of_part
        slack = slack + length * of_slack
        gradient = gradient + length * times(move)
        infeasibility = infeasibility * (1 - length)
    is_zero = is_split & ~(exists & (part > slack)).any(axis=0)
    return penalty.project(np.where(is_zero, 0.0, x / scale))
