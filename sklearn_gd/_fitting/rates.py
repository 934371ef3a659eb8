"""What a learning rate does: the move it makes, and how large it may safely be."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from sklearn_gd._descent.directions import RatedMove, gradient_move
from sklearn_gd._descent.loop import Point
from sklearn_gd._fitting.frame import Frame, as_given, framed
from sklearn_gd._objective.cost import Cost
from sklearn_gd._objective.losses import SquaredLoss
from sklearn_gd._objective.penalty import Penalty
from sklearn_gd._types import Floats

MAX_DENSE_EIGENPROBLEM = 200


@dataclass(frozen=True)
class Rates:
    """Gradient steps on the features as given or, if `scaled`, as if standardised."""

    cost: Cost
    scaled: bool

    @classmethod
    def of(cls, cost: Cost, direction: str) -> tuple[Rates, Frame]:
        """Return the rates for a direction, and the frame that their cost is in."""
        scaled = direction == "scaled"
        # Standardising ignores where a column's origin is, so the steps are the same.
        cost, frame = framed(cost) if scaled else as_given(cost)
        return cls(cost, scaled), frame

    @property
    def move(self) -> RatedMove:
        """The move that a rate makes from a point."""
        plain = not (self.scaled or self.cost.penalty.has_kink)
        return gradient_move if plain else self._general_move

    @cached_property
    def safe(self) -> float:
        """2/L, where L bounds the curvature: any smaller rate is sure to converge."""
        mean, scale = self._standardisation
        size, cost = self.cost.shape[1], self.cost

        def bound_times(lines: Floats) -> Floats:
            moves = np.atleast_2d(lines).copy()
            moves[:, :-1] /= scale
            moves[:, -1] = moves[:, -1] * cost.fit_intercept - moves[:, :-1] @ mean
            if cost.has_gram(single=False):
                bent = moves @ cost.gram(moves)
            else:
                bent = self._unit.gram_times(moves, moves)[0] * cost.loss.max_curvature
                bent += cost.ridge * moves
            bent[:, :-1] = (bent[:, :-1] - bent[:, -1:] * mean) / scale
            return bent

        if size <= MAX_DENSE_EIGENPROBLEM:
            bound = bound_times(np.eye(size))
            largest = np.linalg.eigvalsh(bound)[-1] if np.isfinite(bound).all() else np.inf
        else:
            operator = LinearOperator((size, size), bound_times, dtype=float)
            start = np.cos(np.arange(size))
            largest = eigsh(operator, 1, v0=start, tol=1e-6)[0][0]
        return 2 / float(largest) if largest > 0 else np.inf

    def penalty_overshoots(self, rate: float) -> bool:
        """Whether the L2 term alone would throw some coefficient ever further out."""
        return bool(rate * self.cost.penalty.l2 > 2 * self._standardisation[1].min() ** 2)

    def _general_move(self, point: Point, rate: float) -> Floats:
        mean, scale = self._standardisation
        w, intercept_slope = point.theta[:, :-1], point.gradient[:, -1:]
        rates = rate / scale**2
        change = -rates * (point.gradient[:, :-1] - intercept_slope * mean)
        if self.cost.penalty.has_kink:
            change = self.cost.penalty.shrink(w + change, rates) - w
        return np.concatenate([change, -rate * intercept_slope - change @ mean[:, None]], 1)

    @cached_property
    def _unit(self) -> Cost:
        """A cost on the same rows in which each has a curvature of one."""
        return replace(self.cost, loss=SquaredLoss(), penalty=Penalty())

    @cached_property
    def _standardisation(self) -> tuple[Floats, Floats]:
        n_columns = self.cost.rows.n_columns
        if not self.scaled:
            return np.zeros(n_columns), np.ones(n_columns)
        _, mean, variance = self._unit.moments(np.zeros(self.cost.shape))
        variance = np.where(variance > 0, variance, np.maximum(mean**2, 1.0))
        # Scaling a column up any further would let its penalty limit the rate.
        return mean, np.sqrt(np.maximum(variance, self.cost.penalty.l2))
