"""Score a fitted estimator on data of any storage."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sklearn_gd._data.threads import Threads
from sklearn_gd._input.features import is_dask


def score(
    estimator: Any, metric: Callable[..., float], X: Any, y: Any, weight: Any
) -> float:
    """Apply a metric to y and the predictions, with rows paired as `fit` pairs them."""
    if is_dask(X):
        y, predicted, weight = _predict_by_chunk(estimator, X, y, weight)
    else:
        if is_dask(y) or is_dask(weight):
            from sklearn_gd._data.dask_pairing import computed_beside

            y, weight = computed_beside(X, y=y, sample_weight=weight)
        predicted = estimator.predict(X)
    return float(metric(y, predicted, sample_weight=weight))


def _predict_by_chunk(estimator: Any, X: Any, y: Any, weight: Any) -> list[Any]:
    """Return y, the predictions and the weights, from one computation of a Dask X."""
    from sklearn_gd._data.dask import DaskPieces

    read = partial(_predict_chunk, estimator)
    pieces = DaskPieces.of(read, X, Threads(), y=y, sample_weight=weight)
    columns = pieces.reduce(lambda piece: tuple([values] for values in piece))
    return [np.concatenate(parts) if np.ndim(parts[0]) else parts[0] for parts in columns]


def _predict_chunk(
    estimator: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[Any, Any, Any]:
    return y, estimator.predict(X), sample_weight
