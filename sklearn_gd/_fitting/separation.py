"""Recognise classes that a hyperplane separates. Unpenalised, J then has no minimum."""

from __future__ import annotations

from math import inf, log

from sklearn_gd._data.blocks import Block
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.cost import Cost
from sklearn_gd._objective.losses import one_hot
from sklearn_gd._types import Floats


def separation_level(cost: Cost) -> float:
    """Return the J below which every row must be on its own class's side."""
    if not (cost.loss.is_log_loss and cost.penalty.is_zero):
        return -inf
    return log(2) * cost.rows.least_weight / cost.rows.total_weight


def has_separable_class(cost: Cost, point: Point) -> bool:
    """Whether, at a multinomial optimum, some class is never confused with the rest."""
    if not (cost.loss.couples_scores and cost.penalty.is_zero):
        return False
    loss = cost.loss

    def confusion(block: Block) -> tuple[Floats, Floats]:
        xp = block.xp
        _, slope = loss.value_and_slope(block.scores(point.theta), block.y, xp)
        members = xp.sum(block.weighted(one_hot(block.y, slope, xp)), axis=1)
        return block.fetch(xp.sum(xp.abs(slope), axis=1)), block.fetch(members)

    confused, members = cost.rows.reduce(confusion)
    return bool(((confused < 0.01) & (members > 0)).any())
