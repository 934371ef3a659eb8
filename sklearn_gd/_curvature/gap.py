"""Prove how far J is above its minimum.

A convex loss is at least αz - loss*(α), for any slope α that it can have. Give each row
such a slope, and J is bounded below by a function that is linear in θ but for the
penalty, whose minimum is known. The distance to that minimum is the duality gap.

At the optimum the rows' own slopes make the gap zero. Near it, the slopes that a Newton
move predicts make it about the decrease that the move promises. Any Hessian will do, be
it old or from a sample, since the bound holds whichever slopes were chosen.
"""

from typing import Any, NamedTuple

import numpy as np

from sklearn_gd._curvature.hessian import Hessian
from sklearn_gd._data.block import Block
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._objective.losses.base import Loss
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.penalty import Penalty
from sklearn_gd._types import Array, Floats

# Slopes stay this share of their change inside their range. A row on an exponential
# tail, which a Newton move sends to the very edge, then shows as one that was clipped.
CLEARANCE = 1e-2
LONG_SUM_ROUNDING = 300  # times the usual, for a block of rows that are sorted by class


class Minimum(NamedTuple):
    """Where a quadratic model of J has its minimum."""

    move: Floats
    #: The decrease in J that the model predicts.
    decrease: float
    #: Marks the entries of θ on which the model knows its gradient after the move,
    solved: Array = False
    #: and gives that gradient.
    remaining: Array = 0.0
    #: The price of the products that finding it took.
    seconds: float = 0.0


class Slack(NamedTuple):
    """What a proof has to show."""

    #: The gap that is allowed.
    gap: float
    #: A gradient that the penalty cannot absorb must be zero to within rounding. That is,
    #: J is granted this share of the Hessian's diagonal as its least curvature.
    flatness: float

    def loosened(self) -> Slack:
        """Allow for the rounding of long sums, in a gradient that no move could use."""
        return Slack(self.gap, self.flatness * LONG_SUM_ROUNDING**2)


class Proof(NamedTuple):
    """A bound on J - J*."""

    gap: float
    #: Whether some slope had to be clipped to its range. None if no row was looked at.
    is_clipped: bool | None = None


def gap_at_rest(
    penalty: Penalty, point: Point, slack: Slack, diagonal: Floats
) -> Proof | None:
    """Bound the gap by the rows' own slopes, with no pass. None if that is too weak."""
    gap = _penalty_gap(penalty, point, point.gradient, slack.flatness * diagonal)
    return Proof(gap) if gap <= slack.gap else None


def duality_gap(
    objective: Objective,
    point: Point,
    hessian: Hessian,
    minimum: Minimum,
    slack: Slack,
    diagonal: Floats,
) -> Proof:
    """Bound the gap, in one pass over the rows that `hessian` was made from."""
    (data, penalty), source = objective, hessian.data.rows
    loss, total = data.loss, data.rows.total_weight
    lines = np.concatenate([point.theta, minimum.move * hessian.data.oversampling(data)])
    needs_products = not np.all(minimum.solved)

    def sums(block: Block) -> tuple[float, Any, Any, int]:
        X, xp, half = block.X, block.X.xp, len(point.theta)
        scores = X.scores(lines)
        change = loss.hessian_times(hessian.curvature(block), scores[half:, :], xp)
        z, y = (xp.astype(values, X.double) for values in (scores[:half, :], block.y))
        excess, clipped = dual_step(loss, z, y, change, xp)
        is_clipped = bool(xp.any(clipped != 0))
        return (
            X.total(block.weighted(excess)),
            X.sums(block.weighted(change)) if needs_products else 0.0,
            X.sums(block.weighted(xp.astype(clipped, X.dtype))) if is_clipped else 0.0,
            int(is_clipped),
        )

    excess, change, clipped, n_clipped = source.reduce(sums)
    exact = minimum.remaining - penalty.curvature * minimum.move
    gradient = np.where(minimum.solved, exact, point.gradient + change / total)
    gradient += clipped / total
    gradient[:, -1] *= data.fit_intercept
    gap = max(excess / total, 0.0)
    if n_clipped:  # such a row may be an outlier that supplies all of a column's curvature
        diagonal = _gradient_terms(hessian.data, point.theta) / point.value
    return Proof(
        gap + _penalty_gap(penalty, point, gradient, slack.flatness * diagonal),
        bool(n_clipped),
    )


def _penalty_gap(penalty: Penalty, point: Point, gradient: Floats, least: Floats) -> float:
    """Return what a leftover gradient adds to the gap, given a `least` curvature."""
    gap = penalty.gap(point.theta, gradient, least)
    if penalty.has_l1:  # scaling every slope by a factor costs at most the rest of J
        factor, scaled = penalty.absorbed(point.theta, gradient)
        gap = np.fmin(
            gap, (1 - factor) * point.value + penalty.gap(point.theta, scaled, least)
        )
    return float(np.fmin(gap, point.value))  # J is never negative


def dual_step(
    loss: Loss, z: Array, y: Array, change: Array, xp: Any
) -> tuple[Array, Array]:
    """Change the slopes at z, as far as their range allows.

    Return how far the new tangents lie below the losses, and the change that was refused.
    """
    losses, slope = loss.value_and_slope(xp.asarray(z, copy=True), y, xp)
    wanted = slope + xp.astype(change, z.dtype) * (1 + CLEARANCE)
    allowed, conjugate = loss.dual(wanted, y, xp)
    excess = xp.sum(losses + conjugate, axis=0) - xp.sum(allowed * z, axis=0)
    refused = allowed - wanted
    rounding = 100 * float(xp.finfo(change.dtype).eps) * xp.abs(wanted)
    refused = xp.where(xp.abs(refused) > rounding, refused, xp.zeros_like(refused))
    return excess, refused / (1 + CLEARANCE)


def _gradient_terms(data: DataTerm, theta: Floats) -> Floats:
    """Return the mean square of the terms in each column's gradient."""
    loss = data.loss

    def squares(block: Block) -> tuple[Floats]:
        X = block.X
        _, slope = loss.value_and_slope(X.scores(theta), block.y, X.xp)
        return (
            X.square_sums(block.weighted(X.xp.sum(slope * slope, axis=0, keepdims=True))),
        )

    return np.asarray(data.rows.reduce(squares)[0] / data.rows.total_weight)
