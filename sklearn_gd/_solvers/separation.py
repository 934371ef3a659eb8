"""Recognise classes that can be separated, wholly or in part. J then has no minimum."""

from dataclasses import replace
from math import exp, inf, log

import numpy as np

from sklearn_gd._data.block import Block
from sklearn_gd._descent.loop import Outcome, Point
from sklearn_gd._objective.losses.base import ClassLoss
from sklearn_gd._objective.objective import Objective
from sklearn_gd._solvers.margins import NO_CHANGE, Margins
from sklearn_gd._types import Array, Floats

LARGE_MARGIN = 9.0  # odds of about 10,000 to one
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
        self._look_below = 0.1 * exp(-LARGE_MARGIN) * least_share
        self._n_near = 0
        self._direction: Floats | None = None

    def __call__(self, point: Point, decrease: float) -> Outcome | None:
        is_all_right = point.value < self._all_right_below
        if is_all_right and not self._objective.penalty.blocks(point.theta).any():
            self._direction = point.theta
        elif decrease < min(self._look_below, 0.1 * self._tol * point.value):
            # Most descents soon end from here by themselves, and are looked at then.
            self._n_near += 1
            if self._n_near in (4, 16, 64):
                self.look(point, is_near=True)
        return None if self._direction is None else Outcome.UNBOUNDED

    def look(self, point: Point, is_near: bool) -> None:
        """Search for a direction. Small margins are a guide if J `is_near` its least."""
        if self._direction is not None:
            return
        data = self._objective.data
        assert isinstance(data.loss, ClassLoss)
        is_present = data.mean_responses > 0
        margins = Margins(self._objective, data.loss, point.theta, LARGE_MARGIN, is_present)
        self._direction = margins.separating_direction()
        if self._direction is None:
            self._direction = margins.by_single_columns()
        if self._direction is None and not is_near:
            self._direction = replace(margins, least=-inf).by_linear_program()

    def columns(self) -> Array | None:
        """Return the columns that do most to separate classes, if any, the chief first."""
        data, loss = self._objective.data, self._objective.data.loss
        if (direction := self._direction) is None:
            return None
        assert isinstance(loss, ClassLoss)

        def squares(block: Block) -> tuple[Floats]:
            X, xp = block.X, block.X.xp
            gains = xp.any(
                loss.margins(X.scores(direction), block.y, xp) > NO_CHANGE, axis=0
            )
            return (X.square_sums(xp.astype(xp.stack([gains, ~gains]), X.dtype)),)

        size = np.ptp(direction, axis=0) if len(direction) > 1 else np.abs(direction[0])
        on_separated, on_others = size[:-1] * data.rows.reduce(squares)[0][:, :-1] ** 0.5
        # Rows that are told apart by being zero in every column show none of their own.
        effect = on_separated if on_separated.max() > NO_CHANGE else on_others
        return np.argsort(-effect)[: np.count_nonzero(effect > NOTABLE * effect.max())]
