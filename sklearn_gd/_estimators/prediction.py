"""Score rows a block at a time, so that X is never copied or converted whole."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sklearn_gd._data.block import Block
from sklearn_gd._data.matrix import Matrix
from sklearn_gd._data.pieces import LocalPieces
from sklearn_gd._data.rows import COPY_LIMIT
from sklearn_gd._data.threads import borrowed_threads
from sklearn_gd._input.features import non_finite_error, read_features
from sklearn_gd._types import Array, Floats

#: Turns scores, with the rows on their last axis, into results with the rows first.
type Finish = Callable[[Array, Any], Array]


def first_line(scores: Array, xp: Any) -> Array:
    """Return the only score of each row."""
    return scores[0, :]


def by_row(scores: Array, xp: Any) -> Array:
    """Return the scores with the rows first, and C-contiguous as scikit-learn's are."""
    if xp is np:
        # NumPy transposes a row at a time, which is slow for many short rows.
        is_thin = len(scores) <= 4 and scores.shape[1] > 1000
        return np.stack(scores, axis=1) if is_thin else np.ascontiguousarray(scores.T)
    # The array API has no word for layout, but flattening copies in the order of rows.
    return xp.reshape(xp.reshape(scores.T, (-1,)), scores.T.shape)


def predict_rows(
    theta: Floats, single: bool, finish: Finish, names: Array | None, X: Matrix
) -> Array:
    """Return `finish` of the scores of all rows. `single` says that θ was float32."""
    single = single and X.dtype == X.xp.float32
    predict = partial(_predict_block, theta, single, finish, names)
    with np.errstate(all="ignore"):
        if X.n_values + 4 * len(theta) * X.shape[0] <= COPY_LIMIT // 4:
            return predict(X)
        with borrowed_threads(X.xp is np) as threads:
            blocks = LocalPieces([Block(X)], threads).split(len(theta))
            results = blocks.map(lambda block: predict(block.X))
        return X.xp.concat(results.pieces)


def predict_chunk(predict: Callable[[Matrix], Array], name: str, X: Any) -> Array:
    """Predict for one chunk of a Dask collection."""
    return predict(read_features(X, name))


def _predict_block(
    theta: Floats, single: bool, finish: Finish, names: Array | None, X: Matrix
) -> Array:
    X, xp = X.converted(single), X.xp
    scores = X.times(theta)
    if not math.isfinite(X.total(scores)):
        if (counts := X.non_finite_counts()).any():
            raise non_finite_error(counts, names)
        if not np.isfinite(theta).all():
            raise ValueError("coef_ or intercept_ contains NaN or infinity.")
        # Finite values so far out that their scores overflow: keep the direction.
        largest = float(xp.finfo(scores.dtype).max)
        shrink = largest**-0.5
        shrunk = X.times(theta * shrink)
        limit = largest * shrink / 4
        excess = xp.max(xp.abs(shrunk), axis=0) / limit
        rescued = shrunk / xp.maximum(excess, xp.ones_like(excess)) / shrink
        scores = xp.where(xp.all(xp.isfinite(scores), axis=0), scores, rescued)
    return finish(scores, xp)
