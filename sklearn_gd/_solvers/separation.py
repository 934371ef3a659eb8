"""Recognise classes that can be separated, wholly or in part. J then has no minimum.

They are separable if some direction raises a row's margin and lowers none. A descent
runs off along it, so near the end those margins are large. The direction is then the
part of θ that has no effect on any of the small margins.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from math import log

import numpy as np

from sklearn_gd._curvature.conjugate_gradients import null_part
from sklearn_gd._curvature.hessian import exact_hessian
from sklearn_gd._curvature.planning import plan
from sklearn_gd._curvature.preconditioned import Preconditioned
from sklearn_gd._data.block import Block
from sklearn_gd._descent.loop import Outcome, Point
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._objective.losses.base import ClassLoss
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._types import Array, Floats

LARGE_MARGIN = 9.0  # odds of about 10,000 to one
ENDLESS_MARGIN = 1000.0  # at which no curvature is left
LEAST_GAIN = 1e-3  # in a margin, for a direction to count as raising it
ROUNDING = 1e-10  # the share of θ to which its parts are told apart
MAX_ROUNDS = 20  # each takes out the margins that the last direction lowered
NOTABLE = 0.1  # a column is named if it does this share of what the first one does


class SeparationCheck:
    """Watches an unpenalised descent, and keeps the direction that it finds."""

    def __init__(self, objective: Objective, tol: float) -> None:
        self._objective, self._tol = objective, tol
        rows = objective.data.rows
        least_share = rows.least_weight / rows.total_weight
        # Below this J, every row must be on its own class's side.
        self._all_right_below = log(2) * least_share
        # A margin that can still rise promises its row's loss. Below this, all are large.
        self._look_below = 0.1 * np.exp(-LARGE_MARGIN) * least_share
        self.direction: Floats | None = None

    def __call__(self, point: Point, decrease: float) -> Outcome | None:
        if point.value < self._all_right_below:
            self.direction = point.theta
        elif decrease < min(self._look_below, 0.1 * self._tol * point.value):
            # Most descents end at such a point by themselves, and are looked at then.
            self._n_calls_near += 1
            if self._n_calls_near in (4, 16, 64):
                self.look(point)
        return None if self.direction is None else Outcome.UNBOUNDED

    _n_calls_near = 0

    def look(self, point: Point) -> None:
        """Search for a separating direction."""
        self.direction = _separating_direction(self._objective, point.theta)

    def columns(self) -> Array:
        """Return the columns that do most to separate the classes, the chief one first."""
        assert self.direction is not None
        data, direction = self._objective.data, self.direction
        margins = partial(_margins, data, direction)

        def squares(block: Block) -> tuple[Floats]:
            X, xp = block.X, block.X.xp
            gains = xp.any(margins(block) > LEAST_GAIN, axis=0)
            return (X.square_sums(xp.astype(xp.stack([gains, ~gains]), X.dtype)),)

        size = np.ptp(direction, axis=0) if len(direction) > 1 else np.abs(direction[0])
        # Rows that are told apart by being zero in every column show none of their own.
        on_separated, on_others = size[:-1] * data.rows.reduce(squares)[0][:, :-1] ** 0.5
        effect = on_separated if on_separated.max() > LEAST_GAIN else on_others
        return np.argsort(-effect)[: np.count_nonzero(effect > NOTABLE * effect.max())]


def _separating_direction(objective: Objective, theta: Floats) -> Floats | None:
    data, penalty = objective
    loss, lowered = data.loss, list[Floats]()
    assert isinstance(loss, ClassLoss)
    # A class that has no rows is behind on every row, and separates nothing.
    (totals,) = data.rows.reduce(
        lambda b: (b.X.fetch(b.X.xp.sum(b.weighted(loss.responses(b.y, b.X.xp)), axis=1)),)
    )
    present = (totals > 0)[:, None] * 1.0

    def large(block: Block) -> Array:
        """Mark the margins that are free to rise."""
        is_large = _margins(data, theta, block) > LARGE_MARGIN
        for direction in lowered:
            is_large &= _margins(data, direction, block) > -LEAST_GAIN
        return is_large | (block.X.put(present) == 0)

    def extremes(direction: Floats, block: Block) -> tuple[float, float]:
        xp = block.X.xp
        counted = xp.astype(large(block), block.X.dtype) * block.X.put(present)
        if block.weight is not None:
            counted *= xp.astype(block.weight > 0, counted.dtype)
        margins = _margins(data, direction, block) * counted
        return float(xp.max(margins)), -float(xp.min(margins))

    def curved_on_the_rest(block: Block) -> Block:
        xp = block.X.xp
        margins = ENDLESS_MARGIN * xp.astype(large(block), block.X.dtype)
        scores = loss.margins(margins, block.y, xp)
        return replace(block, curvature=loss.curvature(scores, block.y, xp))

    direction, movable = theta, np.ones(theta.shape[1], dtype=bool)
    if data.rows.reduce(partial(extremes, theta), max)[0] == 0:
        return None
    for _ in range(MAX_ROUNDS):
        kept = np.flatnonzero(movable)
        rest = data.with_rows(data.rows.through(curved_on_the_rest))
        direction = np.zeros_like(theta)
        direction[:, kept] = _unseen_part(
            rest if movable.all() else rest.columns(kept[:-1]), theta[:, kept]
        )
        gain, loss_of_margin = data.rows.reduce(partial(extremes, direction), max)
        if gain < LEAST_GAIN:
            return None
        is_blocked = penalty.is_bounded and penalty.blocks(direction)[0]
        if np.any(is_blocked):
            movable &= ~is_blocked
        elif loss_of_margin > LEAST_GAIN:
            lowered.append(direction)
        else:
            return direction
    return None


def _unseen_part(data: DataTerm, theta: Floats) -> Floats:
    """Return the part of θ along which the rows, with the curvature they carry, have none."""
    objective = Objective(data, Regularization().on(data.rows.n_columns))
    schedule = plan(objective, None, best_only=True)
    schedule.cover(Point(theta, 1.0, np.zeros_like(theta)))
    model = schedule.model
    assert isinstance(model, Preconditioned)
    hessian = exact_hessian(data, theta, objective.penalty.curvature)
    part = null_part(hessian.times_move, model.solve_centred, theta)
    scale = np.sqrt(model.diagonal)
    is_rounding = (np.abs(part) * scale < ROUNDING * np.linalg.norm(theta * scale)) & (
        scale > 0
    )
    return np.where(is_rounding, 0.0, part)


def _margins(data: DataTerm, theta: Floats, block: Block) -> Array:
    assert isinstance(data.loss, ClassLoss)
    return data.loss.margins(block.X.scores(theta), block.y, block.X.xp)
