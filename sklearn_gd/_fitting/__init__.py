"""Set a descent on a cost: the textbook's for a numeric rate, or else the fastest."""

from __future__ import annotations

import numpy as np

from sklearn_gd._fitting.accelerated import fit_accelerated
from sklearn_gd._fitting.gradient import fit_by_gradient
from sklearn_gd._fitting.settings import Fit, Settings
from sklearn_gd._objective.cost import Cost
from sklearn_gd._types import Floats


def fit(cost: Cost, start: Floats, settings: Settings) -> Fit:
    """Minimise `cost` from `start`."""
    run = fit_accelerated if settings.direction == "accelerated" else fit_by_gradient
    with np.errstate(all="ignore"):  # overflow is an outcome, which the loop reports
        return run(cost, start, settings)
