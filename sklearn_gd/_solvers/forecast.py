"""Foretell the steps that a fixed rate takes, from J's curvature at its optimum.

Along an eigenvector of the Hessian, with eigenvalue λ, each step multiplies the distance
to the optimum by 1 - αλ. That is exact for least squares. For other losses it holds near
the end, where most of the steps are spent.
"""

from collections.abc import Callable
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from sklearn_gd._solvers.rates import MAX_DENSE_EIGENPROBLEM, Rates
from sklearn_gd._types import EPS, Array, Floats

KRYLOV_SIZE = 60  # products, on a θ that is too large for a matrix
NULL = 1e-13  # an eigenvalue with this share of the largest, and of the gap, is rounding
GRID, ZOOMS = 33, 4
ROUNDER = 1.1  # times the fewest steps, which a rate with fewer digits may take


class Spectrum(NamedTuple):
    """Eigenvalues of the Hessian, and the part of J - J* that lies along each."""

    curvatures: Floats
    gaps: Floats
    #: The steps times the rate that an L1 term takes to shift all classes together.
    drift: float

    @classmethod
    def of(cls, rates: Rates, optimum: Floats, theta: Floats) -> Spectrum:
        """Split the gap at θ. What rests on a kink or a bound gets there early."""
        is_free = ~rates.objective.penalty.is_at_end(optimum)
        curvature = rates.curvature_at(optimum)
        error = (rates.standardised(theta - optimum) * is_free).ravel()

        def times(lines: Floats) -> Floats:
            return np.asarray(curvature(lines * is_free.ravel()) * is_free.ravel())

        if error.size <= MAX_DENSE_EIGENPROBLEM:
            matrix = times(np.eye(error.size))
        else:
            matrix, error = _lanczos(times, error)
        values, vectors = np.linalg.eigh(matrix)
        values = np.maximum(values, EPS * values[-1])
        gaps = values * (error @ vectors) ** 2 / 2
        counts = (values > NULL * values[-1]) | (gaps > 10 * NULL * gaps.sum())
        return cls(
            values[counts & (gaps > 0)],
            gaps[counts & (gaps > 0)],
            _drift(rates, theta - optimum),
        )

    def steps(self, rates: Array, target: float) -> Floats:
        """Return the steps that each rate takes to bring the gap to `target`."""
        moves = np.multiply.outer(rates, self.curvatures)
        decay = -2 * np.log1p(-np.minimum(moves, 2 - moves).clip(1e-100, 1 - EPS))
        excess = np.log(self.gaps / target)
        steps = np.max(excess / decay, axis=-1, initial=0.0)
        for _ in range(4 * bool(len(excess))):  # Newton's method, on the log of the gap
            left = np.exp(excess - decay * steps[..., None])
            total = left.sum(axis=-1)
            steps = steps + np.log(total) * total / np.vecdot(left, decay)
        return np.asarray(np.maximum(steps + self.drift / rates, 1.0))

    def best_rate(self, limit: float, target: float) -> tuple[float, float]:
        """Return a short number under `limit` that is about the quickest, and its steps."""
        low, high = limit / 1000, limit
        for _ in range(ZOOMS):
            grid = np.linspace(low, high, GRID)[:-1]
            best = int(np.argmin(steps := self.steps(grid, target)))
            low, high = grid[max(best - 1, 0)], grid[best] + grid[1] - grid[0]
        for digits in range(1, 8):
            unit = 10.0 ** (np.floor(np.log10(grid[best])) + 1 - digits)
            near = unit * (grid[best] // unit + np.arange(2))
            own = np.where(near < limit, np.ceil(self.steps(near, target)), inf)
            if own.min() <= ROUNDER * ceil(steps[best]):
                break
        return float(f"{near[own.argmin()]:.{digits}g}"), float(own.min())


def _drift(rates: Rates, error: Floats) -> float:
    """The loss does not see that shift, so one class's term sets its steady pace."""
    data, penalty = rates.objective
    pace = penalty.l1_slope(np.ones(error.shape[1])) / rates.standardisation[1]
    shift = np.abs(error.sum(axis=0)) * data.loss.is_shift_invariant
    return float(np.max(shift[pace > 0] / pace[pace > 0], initial=0.0))


def _lanczos(times: Callable[[Floats], Floats], vector: Floats) -> tuple[Floats, Floats]:
    """Return the matrix and the vector, in a basis of the first few products."""
    length = float(np.linalg.norm(vector))
    before, line = 0 * vector, vector / (length or 1.0)
    diagonal: list[float] = []
    beside = [0.0]
    while len(diagonal) < KRYLOV_SIZE:
        product = times(line[None, :])[0] - beside[-1] * before
        diagonal.append(float(line @ product))
        product -= diagonal[-1] * line
        beside.append(float(np.linalg.norm(product)))
        if beside[-1] <= NULL * max(diagonal):
            break
        before, line = line, product / beside[-1]
    matrix = np.diag(diagonal) + np.diag(beside[1:-1], 1) + np.diag(beside[1:-1], -1)
    return matrix, length * np.eye(len(matrix))[0]
