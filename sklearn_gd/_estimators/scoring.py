"""Score a fitted estimator on data of any storage."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sklearn_gd._estimators.features import is_dask


def score(
    estimator: Any, metric: Callable[..., float], X: Any, y: Any, weight: Any
) -> float:
    """Apply a metric, which cannot take Dask collections of unknown length."""
    y, predicted, weight = (
        np.asarray(values) if is_dask(values) else values
        for values in (y, estimator.predict(X), weight)
    )
    return float(metric(y, predicted, sample_weight=weight))
