"""The best model in which only some features are free."""

import numpy as np

from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._solvers import fit
from sklearn_gd._solvers.settings import Settings
from sklearn_gd._types import Array, Floats

SETTINGS = Settings(None, "accelerated", 1e-12, 1000)


def fit_submodel(prepared: PreparedData, limits: Regularization, is_free: Array) -> Floats:
    """Return θ with no penalty, and the other features as near zero as `limits` allow."""
    theta = limits.nearest_zero(prepared.shape)
    held = theta[0, :-1]
    lower, upper = (np.where(is_free, end, held) for end in (limits.lower, limits.upper))
    kept = np.flatnonzero(is_free | (held != 0))
    kept = kept if len(kept) else np.arange(1)
    regularization, entries = Regularization(0, 0, lower[kept], upper[kept]), [*kept, -1]
    narrowed = prepared.with_columns(kept)
    theta[:, entries] = fit(narrowed, regularization, theta[:, entries], SETTINGS).theta
    return theta
