"""The commonest metrics, for many models at once: a scorer's call outlasts a small fit.

Each takes the scores by output or class, model and row; the targets by output and row;
the rows' weights; and the least probability, below which scikit-learn clips.
"""

from collections.abc import Callable
from math import log

import numpy as np

from sklearn_gd._objective.losses.binary import BinaryLoss
from sklearn_gd._objective.losses.multinomial import MultinomialLoss
from sklearn_gd._types import Array, Floats

type Metric = Callable[[Floats, Array, Floats, float], Array]


def _mean(values: Array, weight: Floats) -> Array:
    # Dividing last keeps equal counts of right answers exactly equal.
    return np.vecdot(values, weight) / weight.sum()


def _squared_errors(z: Floats, y: Array, weight: Floats) -> Array:
    errors = z - y[:, None]
    return _mean(np.square(errors, out=errors), weight)


def _neg_mean_squared_error(z: Floats, y: Array, weight: Floats, _: float) -> Array:
    return -_squared_errors(z, y, weight).mean(axis=0)


def _neg_root_mean_squared_error(z: Floats, y: Array, weight: Floats, _: float) -> Array:
    return -np.sqrt(_squared_errors(z, y, weight)).mean(axis=0)


def _neg_mean_absolute_error(z: Floats, y: Array, weight: Floats, _: float) -> Array:
    return -_mean(np.abs(z - y[:, None]), weight).mean(axis=0)


def _r2(z: Floats, y: Array, weight: Floats, _: float) -> Array:
    errors, y = _squared_errors(z, y, weight), y - y[..., :1]  # a constant is then zero
    variances = _mean((y - _mean(y, weight)[..., None]) ** 2, weight)[:, None]
    scores = np.where(variances == 0, 1.0 * (errors == 0), 1 - errors / variances)
    return scores.mean(axis=0) * (1.0 if z.shape[-1] > 1 else np.nan)


def _neg_log_loss(z: Floats, y: Array, weight: Floats, least: float) -> Array:
    """A class that the fold never saw is -1 in y, and has a probability of zero."""
    loss = BinaryLoss() if len(z) == 1 else MultinomialLoss(len(z))
    targets = np.tile(loss.encode(y.clip(0)), z.shape[1])
    losses = loss.value_and_slope(z.reshape(len(z), -1), targets, np)[0]
    losses = losses.reshape(z.shape[1:])
    losses[:, y[0] < 0] = np.inf
    return -_mean(losses.clip(least, -log(least), out=losses), weight)


def _accuracy(z: Floats, y: Array, weight: Floats, _: float) -> Array:
    return _mean((z[0] > 0 if len(z) == 1 else z.argmax(axis=0)) == y, weight)


REGRESSION_METRICS: dict[str, Metric] = {
    "neg_mean_squared_error": _neg_mean_squared_error,
    "neg_root_mean_squared_error": _neg_root_mean_squared_error,
    "neg_mean_absolute_error": _neg_mean_absolute_error,
    "r2": _r2,
}
CLASSIFICATION_METRICS: dict[str, Metric] = {
    "neg_log_loss": _neg_log_loss,
    "accuracy": _accuracy,
}
