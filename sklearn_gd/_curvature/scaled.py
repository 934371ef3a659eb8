"""The models that form no matrix of all the columns."""

import numpy as np

from sklearn_gd._curvature.bordered import Bordered, exempt_border
from sklearn_gd._curvature.conjugate_gradients import Operator
from sklearn_gd._curvature.hessian import Hessian, require_range
from sklearn_gd._curvature.preconditioned import Preconditioned, solve_by_line
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.objective import Objective

# One scale for all columns costs steps by the root of this ratio between their variances.
MAX_COMMON_SPREAD = 1e6


class Scaler:
    """Builds `Bordered` models, each with a border that includes the last."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._chosen = exempt_border(objective.penalty)

    def __call__(
        self, n_border: int, common: bool, by_line: bool, point: Point
    ) -> Preconditioned | None:
        """Build a model.

        `common` gives all columns one scale, since to scale them apart loses the least
        norm. `by_line` gives each line of θ its own curvature.
        """
        data, penalty = self._objective
        hessian = Hessian(data, point.theta, penalty.curvature)
        row, diagonal = hessian.moments()
        require_range(data, diagonal)
        inverse = Bordered.on_intercept(row, diagonal, data.rows.eps)
        if n_border:
            # The largest columns limit the bound that `l2` gives. A gradient that lingers
            # points along a direction that scaling left flat.
            lingering = np.square(point.gradient).sum(axis=0) / np.maximum(diagonal, 1e-300)
            for urgency in (diagonal, lingering):
                count = max(n_border - int(self._chosen[:-1].sum()), 0)
                count = (count + 1) // 2 if urgency is diagonal else count
                order = np.argsort(np.where(self._chosen, np.inf, -urgency))
                self._chosen[order[:count]] = True
        if self._chosen[:-1].any():
            inverse = Bordered.on(hessian, self._chosen, diagonal)
        solve: Operator = inverse.solve
        if by_line:
            solve = solve_by_line(
                hessian.stored(),
                lambda own: Bordered.on(own, self._chosen, own.diagonal()).solve,
            )
        if common and len(variances := inverse.rest[~inverse.is_lost]):
            if variances.max() > MAX_COMMON_SPREAD * np.median(variances):
                return None
            inverse.scale_by(np.full_like(diagonal, variances.mean()))
        return Preconditioned(
            self._objective,
            hessian,
            diagonal,
            solve,
            inverse,
            keeps_least_norm=common and not n_border,
        )
