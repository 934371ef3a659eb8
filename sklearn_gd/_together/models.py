"""A quadratic model of J for each line, and the minima of them all at once.

With an L1 term or bounds, this takes the plain rounds of `_curvature/active_set.py`. A
line that needs stronger means is left to a fit of its own.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sklearn_gd._curvature.faces import LEAST_PIVOT
from sklearn_gd._curvature.whitening import Cholesky
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.penalty import Penalties
from sklearn_gd._types import EPS, Array, Floats

MAX_ROUNDS = 25  # the descent goes on from an unfinished solve
MAX_SOLVES = 3  # in a round: the first few take out nearly all entrants that turn back
STEP_LENGTHS = 1.0, 0.4, 0.1
DAMPING = 1e-10  # of a singular face, which then moves until some coefficient is zero
ROUNDING = 8 * EPS  # of a gradient, for each unit of the terms in it


class Minima(NamedTuple):
    """For each line: the move to its model's minimum, and the decrease in each part."""

    move: Floats
    decrease: Floats
    #: Marks the lines whose slopes after the move are down to their rounding,
    is_solved: Array
    #: which is this.
    noise: Floats


class _Factor(NamedTuple):
    free: bytes
    index: Array
    cholesky: Cholesky | None
    is_damped: bool


class Models:
    """The lines' Hessians. Each keeps its last factor until it or the penalty changes."""

    def __init__(self, matrices: Floats) -> None:
        self.matrices = matrices
        self._factors: list[_Factor | None] = [None] * len(matrices)
        self._ridge = np.zeros((len(matrices), 1, matrices.shape[1]))

    def replace(self, lines: Array, matrices: Floats) -> None:
        """Give these lines new Hessians."""
        self.matrices[lines] = matrices
        self._forget(lines)

    @property
    def diagonal(self) -> Floats:
        """Each line's curvature along each entry, in the shape of θ."""
        return np.asarray(self.matrices.diagonal(axis1=1, axis2=2)[:, None] + self._ridge)

    def minima(self, penalty: Penalties, point: Point, active: Array) -> Minima:
        """Minimise the models of the lines that `active` marks."""
        self._forget(np.flatnonzero((penalty.curvature != self._ridge).any(axis=(1, 2))))
        self._ridge = penalty.curvature
        root = np.sqrt(self.diagonal)
        movable, size = (root > 0) & active[:, None, None], np.sqrt(np.abs(point.value))

        def rounding(x: Floats) -> Floats:
            return np.asarray(
                ROUNDING * root * (size + np.vecdot(np.abs(x), root))[..., None]
            )

        x, gradient = point.theta, point.gradient
        if penalty.is_smooth:
            move = np.zeros_like(x)
            for line in np.flatnonzero(active).tolist():
                factor = self._factor(line, movable[line, 0])
                active = (
                    active
                    if factor.cholesky and not factor.is_damped
                    else _less(active, line)
                )
                if active[line] and factor.cholesky:
                    slopes = gradient[line].take(factor.index, axis=1)
                    move[line][:, factor.index] = -factor.cholesky.solve(slopes.T).T
            return Minima(move, -np.vecdot(move, gradient) / 2, active, rounding(x))

        decrease, is_stuck = np.zeros(x.shape[:2]), np.zeros(x.shape[:2], dtype=bool)
        for count in range(MAX_ROUNDS + 1):
            noise = rounding(x)
            low, high, of_l1 = penalty.piece(x, gradient, noise)
            slope, free = gradient + of_l1, low < high
            is_open = (free & (np.abs(slope) > noise)).any(axis=2) & active[:, None]
            if count == MAX_ROUNDS or not (waiting := is_open & ~is_stuck).any():
                break
            free &= movable
            newton = self._newton(waiting, free, slope, free & ((x == low) | (x == high)))
            ends = np.where(newton > 0, high, low)
            move, change, gain, stopped = self._search(ends - x, slope, newton)
            x, gradient = np.where(stopped, ends, x + move), gradient + change
            decrease, is_stuck = decrease + gain, is_stuck | (waiting & (gain == 0))
        return Minima(x - point.theta, decrease, active & ~is_open.any(axis=1), noise)

    def _newton(
        self, waiting: Array, free: Array, slope: Floats, entering: Array
    ) -> Floats:
        """Return the Newton steps, without the entrants that they would send backwards."""
        newton = np.zeros_like(slope)
        for _ in range(MAX_SOLVES):
            newton[waiting] = 0.0
            for line, part in np.argwhere(waiting).tolist():
                _, index, cholesky, _ = self._factor(line, free[line, part])
                if cholesky:
                    newton[line, part, index] = -cholesky.solve(slope[line, part, index])
            backwards = entering & (newton * slope > 0)
            if not (waiting := backwards.any(axis=2)).any():
                break
            newton[backwards], free = 0.0, free & ~backwards
        return newton

    def _search(
        self, room: Floats, slope: Floats, newton: Floats
    ) -> tuple[Floats, Floats, Floats, Array]:
        """Shorten the steps, clipped to the `room` that each entry has, until they gain.

        Return the moves, the changes in the gradient, the gains and the stopped entries.
        """
        to_end = np.divide(room, newton, out=np.full_like(room, np.inf), where=newton != 0)
        length = np.ones((*room.shape[:2], 1))
        for shorter in (*STEP_LENGTHS[1:], 0.0, None):
            stopped = to_end <= length
            move = np.where(stopped, room, length * newton)
            change = self._times(move)
            gain = -np.vecdot(move, slope + change / 2)
            if not (fails := ~(gain > 0) & move.any(axis=2)).any():
                return move, change, gain, stopped
            if shorter == 0:  # short of the first end, the best length is known
                best = -np.vecdot(slope, newton) / np.abs(
                    np.vecdot(newton, self._times(newton))
                )
                length[fails, 0] = np.fmin(to_end.min(axis=2), best.clip(0))[fails]
            elif shorter:
                length[fails] = shorter
        move[fails] = change[fails] = gain[fails] = stopped[fails] = 0
        return move, change, gain, stopped

    def _times(self, moves: Floats) -> Floats:
        return np.asarray(moves @ self.matrices + self._ridge * moves)

    def _factor(self, line: int, free: Array) -> _Factor:
        key, factor = free.tobytes(), self._factors[line]
        if factor is None or factor.free != key:
            (index,) = free.nonzero()
            matrix = self.matrices[line].take(index, axis=0).take(index, axis=1)
            diagonal = matrix.ravel()[:: len(index) + 1]
            diagonal += self._ridge[line, 0].take(index)
            cholesky = Cholesky.of(matrix, LEAST_PIVOT)
            if is_damped := cholesky is None:
                diagonal *= 1 + DAMPING
                cholesky = Cholesky.of(matrix, 0.0)
            self._factors[line] = factor = _Factor(key, index, cholesky, is_damped)
        return factor

    def least_pivots(self) -> Floats:
        """Return how well each line's last face was conditioned: zero if it was damped."""
        return np.array(
            [
                factor.cholesky.least_pivot
                if factor and factor.cholesky and not factor.is_damped
                else 0.0
                for factor in self._factors
            ]
        )

    def _forget(self, lines: Array) -> None:
        for line in lines.tolist():
            self._factors[line] = None


def _less(marked: Array, line: int) -> Array:
    marked = marked.copy()
    marked[line] = False
    return marked
