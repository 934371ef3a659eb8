"""Choose the working set, and the curvature, of each step under an L1 term or bounds."""

import numpy as np

from sklearn_gd._curvature.prices import pass_seconds, widest_band
from sklearn_gd._curvature.working_set import MAX_SPARSE_FACE, WorkingSetModel
from sklearn_gd._data.layout import bandwidth
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._objective.losses.base import CURVATURE_FLOOR
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.precision import MatrixPrecision
from sklearn_gd._types import Array

FIRST_SIZE = 128  # a matrix of this side costs about a pass
ALL_WORKING = 300  # so few dense columns cost less to keep than to pick out
# The most curvature floor, and the floor for each unit of J's last relative fall.
CAUTIOUS_FLOOR, FLOOR_PER_FALL = 0.15, 20
BAND_STEP_PASSES = 1000  # the price of a step by some forty banded factors


class WorkingSetBuilder:
    """Builds the models of one descent, which are cautious while J is falling fast.

    Otherwise a few rare columns would ask for vast moves, and shorten everyone's step.
    """

    def __init__(self, objective: Objective) -> None:
        self._objective, self._precision = objective, MatrixPrecision()
        self._last_value, data = np.inf, objective.data
        #: The Hessian's bandwidth, if that lets a thorough model take in every column.
        self.band: int | None = None
        is_large = data.rows.n_columns > MAX_SPARSE_FACE and data.gram is None
        if data.rows.is_sparse and data.lines_share_hessian and is_large:
            self.band = bandwidth(data.rows, widest_band(data.rows, data.loss))

    def __call__(
        self, source: DataTerm, thorough: bool, point: Point, dense: bool = False
    ) -> WorkingSetModel | None:
        """Return None if `source` is a sample that misses a column.

        A `thorough` model factors the band if there is one, unless it must be `dense`.
        """
        objective, fall = self._objective, 1 - point.value / self._last_value
        floor = min(max(FLOOR_PER_FALL * fall, CURVATURE_FLOOR), CAUTIOUS_FLOOR)
        band = self.band if thorough and not dense else None
        working = _choose(objective, point) if band is None else np.ones(source.shape, bool)
        model = WorkingSetModel(
            objective, source, point, working, self._precision, thorough, floor, band
        )
        if self.band is not None and not thorough and model.upgrade_seconds < np.inf:
            by_band = BAND_STEP_PASSES * pass_seconds(source.rows, source.loss)
            model.upgrade_seconds = min(model.upgrade_seconds, by_band)
        is_unseen = working & (model.diagonal == 0) & (point.gradient != 0)
        if source is not objective.data and is_unseen.any():
            return None
        self._last_value = point.value or np.inf
        return model


def _choose(objective: Objective, point: Point) -> Array:
    """Take the coefficients that are not zero, and those most likely to join them."""
    data, penalty = objective
    violation = penalty.violation(point.gradient)[:, :-1]
    in_use = ((point.theta != 0) | ~penalty.rests_at_zero)[:, :-1]
    working = np.ones(point.theta.shape, dtype=bool)
    if data.lines_share_hessian:  # the lines share a set of columns
        violation, in_use = violation.max(axis=0), in_use.any(axis=0)
    n_used = int(np.count_nonzero(in_use))
    n_waiting = int(np.count_nonzero((violation > 0) & ~in_use))
    # Room to spare saves a rebuild, but a set that more than triples is mostly wasted.
    size = max(n_used + min(n_waiting + n_used // 8 + 8, 2 * n_used), FIRST_SIZE)
    if size < in_use.size and (in_use.size > ALL_WORKING or data.rows.is_sparse):
        chosen = np.zeros(in_use.size, dtype=bool)
        order = np.argpartition(np.where(in_use, -np.inf, -violation), size, axis=None)
        chosen[order[:size]] = True
        working[:, :-1] = chosen.reshape(in_use.shape)
    return working
