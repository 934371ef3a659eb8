"""Score fits on their held-out rows, as `GridSearchCV` would score the plain estimator."""

from __future__ import annotations

from collections.abc import Callable
from math import log
from typing import Any, Protocol

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing, indexable

from sklearn_gd._input.features import is_dask
from sklearn_gd._input.training_set import TrainingSet
from sklearn_gd._objective.losses.binary import BinaryLoss
from sklearn_gd._objective.losses.multinomial import MultinomialLoss
from sklearn_gd._search.fitter import FoldFit
from sklearn_gd._search.folds import Folds
from sklearn_gd._search.grid import Candidate
from sklearn_gd._sklearn import MetricScorer, takes_weights
from sklearn_gd._solvers.settings import Fit
from sklearn_gd._types import Array, Floats

MAX_SCORES = 1 << 20  # of held-out rows, that are held at once

#: Takes scores by output or class, model and row; the targets; and the rows' shares.
Metric = Callable[[Floats, Array, Floats, float], Floats]


class Models(Protocol):
    """Makes plain estimators, for scorers to call."""

    def __call__(self, candidate: Candidate, fit: Fit | None, classes: Array) -> Any:
        """Return the fitted model. With no `fit`, one that takes its scores for X."""


def _squared_errors(z: Floats, y: Array, shares: Floats) -> Floats:
    errors = z - y[:, None]
    return np.asarray(np.vecdot(np.square(errors, out=errors), shares))


def _r2(z: Floats, y: Array, shares: Floats, _: float) -> Floats:
    errors = _squared_errors(z, y, shares)
    variances = _squared_errors(
        np.vecdot(y, shares)[:, None, ..., None] + 0 * z[:, :1], y, shares
    )
    scores = np.where(variances > 0, 1 - errors / variances, 1.0 * (errors == 0)).mean(
        axis=0
    )
    return np.asarray(scores if z.shape[-1] > 1 else np.nan * scores)


def _log_loss(z: Floats, y: Array, shares: Floats, eps: float) -> Floats:
    """A class that the fold never saw has a probability of zero. That is clipped to eps."""
    loss = BinaryLoss() if len(z) == 1 else MultinomialLoss(len(z))
    targets = np.tile(loss.encode(y.clip(0)), z.shape[1])
    losses = loss.value_and_slope(z.reshape(len(z), -1), targets, np)[0].reshape(
        z.shape[1:]
    )
    losses[:, y[0] < 0] = np.inf
    return np.asarray(-(losses.clip(eps, -log(eps), out=losses) @ shares))


def _accuracy(z: Floats, y: Array, shares: Floats, _: float) -> Floats:
    predicted = z[0] > 0 if len(z) == 1 else z.argmax(axis=0)
    return np.asarray(np.vecdot(predicted == y, shares))


REGRESSION_METRICS: dict[str, Metric] = {
    "neg_mean_squared_error": lambda z, y, u, _: -_squared_errors(z, y, u).mean(axis=0),
    "neg_root_mean_squared_error": lambda z, y, u, _: (
        -np.sqrt(_squared_errors(z, y, u)).mean(axis=0)
    ),
    "neg_mean_absolute_error": lambda z, y, u, _: (
        -np.vecdot(np.abs(z - y[:, None]), u).mean(axis=0)
    ),
    "r2": _r2,
}
CLASSIFICATION_METRICS: dict[str, Metric] = {
    "neg_log_loss": _log_loss,
    "accuracy": _accuracy,
}


class Scorer:
    """The commonest metrics are computed here, since a scorer's call outlasts a small fit.

    Any other metric is handed the held-out scores. Only a scorer that is a function of
    the estimator and X needs a copy of the test rows.
    """

    def __init__(
        self, scoring: Any, X: Any, y: Any, data: TrainingSet, models: Models
    ) -> None:
        self._X, self._y, self._data, self._models = X, y, data, models
        metrics = REGRESSION_METRICS if data.classes is None else CLASSIFICATION_METRICS
        self._metric = metrics.get(scoring) if isinstance(scoring, str) else None
        self._scorer = None if self._metric else get_scorer(scoring)
        self._weight: Array = data.targets.weight
        #: Whether there are weights that the scorer cannot take.
        self.ignores_weights = not (
            self._weight is None or self._metric or takes_weights(self._scorer)
        )
        #: The first error that a scorer raised. Its score is then NaN.
        self.error: Exception | None = None

    @property
    def needs_features(self) -> bool:
        """Whether the held-out scores are not enough."""
        return not (self._metric or isinstance(self._scorer, MetricScorer))

    def of_fits(self, folds: Folds, fold: int, fits: list[FoldFit]) -> Floats:
        """Score fits on one fold."""
        rows, kept = folds.test_rows(fold), folds.has_class[fold]
        if self.needs_features:
            X = folds.test_features(fold) if is_dask(self._X) else _rows_of(self._X, rows)
            y = self._data.labels_at(rows) if self._y is None else _rows_of(self._y, rows)
            classes = self._classes(kept)
            models = (self._models(found.candidate, found.fit, classes) for found in fits)
            return np.array([self._call(model, X, y, rows) for model in models])
        n_scores, results = len(fits[0].fit.theta), []
        count = max(MAX_SCORES // (len(rows) * n_scores), 8 // n_scores, 1)
        for some in (fits[first : first + count] for first in range(0, len(fits), count)):
            theta = np.stack([found.fit.theta for found in some], axis=1)
            z = folds.test_scores(fold, theta.reshape(-1, theta.shape[2]))
            z = z.reshape(n_scores, len(some), -1)
            results.append(self._of_scores(z, rows, kept, some[0].candidate))
        return np.concatenate(results)

    def of_each_row(self, z: Floats, candidate: Candidate) -> Floats:
        """Score each row as a test set of its own, given a regressor's scores."""
        y, weight, n_rows = self._data.targets.y, self._weight, z.shape[2]
        if not self._metric:
            rows = np.arange(n_rows)[:, None]
            return np.stack(
                [self._of_scores(z[..., row], row, None, candidate) for row in rows], 1
            )
        scores = self._metric(z[..., None], y[..., None], np.ones(1), 0.0)
        return scores if weight is None else np.where(weight > 0, scores, np.nan)

    def _of_scores(
        self, z: Floats, rows: Array, kept: Array, candidate: Candidate
    ) -> Floats:
        if not self._metric:
            model, y = (
                self._models(candidate, None, self._classes(kept)),
                self._data.labels_at(rows),
            )
            return np.array(
                [self._call(model, scores, y, rows) for scores in z.transpose(1, 2, 0)]
            )
        y = self._data.targets.y.take(rows, axis=1)
        if self._data.classes is not None and not kept.all():
            y = np.where(kept, np.cumsum(kept) - 1, -1).take(y)
        weight = np.ones(len(rows)) if self._weight is None else self._weight.take(rows)
        eps = self._data.prepared.all_rows.data_eps
        # Dividing last keeps equal counts of right answers exactly equal.
        if self._metric is _accuracy:
            return np.asarray(self._metric(z, y, weight, eps) / weight.sum())
        return self._metric(z, y, weight / weight.sum(), eps)

    def _call(self, model: Any, X: Any, y: Any, rows: Array) -> float:
        assert self._scorer
        is_weighted = not (self._weight is None or self.ignores_weights)
        weights = {"sample_weight": np.take(self._weight, rows)} if is_weighted else {}
        try:
            with np.errstate(all="warn", under="ignore"):
                score = self._scorer(model, X, y, **weights)
        except Exception as error:  # as in GridSearchCV, which gives such a fit NaN
            self.error = self.error or error
            return np.nan
        if isinstance(score, dict):
            raise ValueError(
                "scoring must return one number. For several, use GridSearchCV."
            )
        return float(score)

    def _classes(self, kept: Array) -> Array:
        return None if self._data.classes is None else self._data.classes[kept]


def _rows_of(values: Any, rows: Array) -> Any:
    return _safe_indexing(indexable(values)[0], rows)
