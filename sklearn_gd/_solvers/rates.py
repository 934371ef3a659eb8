"""What a learning rate does: the move it makes, and how large it may safely be."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from sklearn_gd._curvature.bordered import Bordered
from sklearn_gd._curvature.hessian import Hessian, exact_hessian
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.losses.squared import SquaredLoss
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.penalty import Penalty
from sklearn_gd._types import Array, Floats

MAX_DENSE_EIGENPROBLEM = 200  # beyond this side, Lanczos' few products cost less


def scaled_move(
    penalty: Penalty, point: Point, rate: Array, mean: Floats, variance: Floats
) -> Floats:
    """Return the move that a rate would make if the features were standardised."""
    gradient = point.gradient - point.gradient[..., -1:] * mean
    move = penalty.proximal_move(point.theta, gradient, rate / variance)
    move[..., -1] -= np.vecdot(move, mean)
    return move


@dataclass(frozen=True)
class Rates:
    """Gradient steps on the features as given or, if `scaled`, as if standardised."""

    objective: Objective
    scaled: bool

    def move(self, point: Point, rate: float) -> Floats:
        """Return the move that a rate makes from a point."""
        penalty = self.objective.penalty
        if not self.scaled:
            return penalty.proximal_move(point.theta, point.gradient, rate)
        return scaled_move(penalty, point, rate, *self.standardisation)

    def stable_below(self, theta: Floats | None = None) -> float:
        """Return 2/L, where L is the largest curvature: anywhere, or else at θ."""
        data, penalty = self.objective
        if theta is None:
            factor = data.loss.max_curvature
            hessian = replace(self._unit_hessian, ridge=penalty.curvature / factor)
        else:
            factor, hessian = 1.0, exact_hessian(data, theta, penalty.curvature).stored()
        times, size = partial(self._times, hessian), hessian.size
        if size <= MAX_DENSE_EIGENPROBLEM:
            matrix = times(np.eye(size))
            largest = np.linalg.eigvalsh(matrix)[-1] if np.isfinite(matrix).all() else inf
        else:
            operator = LinearOperator((size, size), times, dtype=float)
            largest = eigsh(operator, 1, v0=np.cos(np.arange(size)), tol=1e-6)[0][0]
        return 2 / float(factor * largest) if largest > 0 else inf

    def curvature_at(self, theta: Floats) -> Callable[[Floats], Floats]:
        """Return the product with the Hessian there, for `standardised` moves."""
        data, penalty = self.objective
        return partial(self._times, exact_hessian(data, theta, penalty.curvature).stored())

    def standardised(self, move: Floats) -> Floats:
        """Convert a move to the units in which the steps follow the gradient."""
        mean, variance = self.standardisation
        converted = move * np.sqrt(variance)
        converted[:, -1] += move @ mean
        return np.asarray(converted)

    def _times(self, hessian: Hessian, vectors: Floats) -> Floats:
        (mean, variance), data = self.standardisation, self.objective.data
        moves = vectors.reshape(-1, len(mean)) / (scale := np.sqrt(variance))
        moves[:, -1] = moves[:, -1] * data.fit_intercept - moves @ mean
        change = hessian.times_move(moves)
        return np.asarray((change - change[:, -1:] * mean) / scale).reshape(vectors.shape)

    def can_run_away(self, rate: float) -> bool:
        """Whether J can grow without bound: by the loss, or as an L2 term overshoots."""
        data, penalty = self.objective
        overshoots = rate * penalty.curvature > 2 * self.standardisation[1]
        return not data.loss.has_bounded_slope or bool(overshoots.any())

    @cached_property
    def _unit_hessian(self) -> Hessian:
        """The Hessian that a curvature of one on every row gives, with no penalty."""
        data = self.objective.data
        return Hessian(
            replace(data, loss=SquaredLoss()), np.zeros(data.shape), np.zeros(data.shape[1])
        )

    @cached_property
    def standardisation(self) -> tuple[Floats, Floats]:
        """The mean and variance of each column of θ: 0 and 1 for the intercept."""
        data, penalty = self.objective
        if not self.scaled:
            return np.zeros(data.shape[1]), np.ones(data.shape[1])
        mean, squares = self._unit_hessian.moments()
        centred = Bordered.on_intercept(mean, squares, data.rows.eps)
        variance = np.where(centred.is_lost, np.maximum(mean**2, 1.0), centred.rest)
        mean[-1], variance[-1] = 0.0, 1.0
        # Scaling a column up any further would let its penalty limit the rate.
        return mean, np.maximum(variance, penalty.curvature)
