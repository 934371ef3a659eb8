"""Batch gradient descent, as the textbook has it.

θ has a line for each output or class, and the intercept in its last column. A `Point`
is θ, a function's value there, and its gradient.
"""

from sklearn_gd._data.block import Block
from sklearn_gd._data.rows import Rows
from sklearn_gd._descent.loop import Function, Point
from sklearn_gd._objective.losses.base import Loss
from sklearn_gd._objective.penalty import Penalty
from sklearn_gd._types import Floats


def mean_loss(rows: Rows, loss: Loss, theta: Floats) -> Point:
    """Σ u·loss(θx, y) / Σ u over rows of weight u, and its gradient Xᵀ(u·slope) / Σ u."""
    value, gradient = rows.reduce(lambda block: total_loss(block, loss, theta))
    return Point(theta, value / rows.total_weight, gradient / rows.total_weight)


def total_loss(block: Block, loss: Loss, theta: Floats) -> tuple[float, Floats]:
    """One block's share of those two sums."""
    X = block.X
    losses, slopes = loss.value_and_slope(X.scores(theta), block.y, X.xp)
    return X.total(block.weighted(losses)), X.sums(block.weighted(slopes))


def cost(mean_loss: Function, penalty: Penalty, theta: Floats) -> Point:
    """J(θ), the mean loss plus the penalty, and ∇J(θ)."""
    return penalty.added_to(mean_loss(theta))


def step(J: Function, penalty: Penalty, alpha: float | Floats, point: Point) -> Point:
    """θ ← θ - α∇J(θ), every component at once. `descend` repeats it."""
    theta = point.theta - alpha * point.gradient
    return J(penalty.proximal(theta, alpha))  # which only an L1 term or a bound changes
