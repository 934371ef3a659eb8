"""Score fits on their held-out rows, as `GridSearchCV` would score the plain estimator."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import Any, Protocol

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing, indexable

from sklearn_gd._input.features import is_dask
from sklearn_gd._input.targets import unboxed
from sklearn_gd._input.training_set import TrainingSet
from sklearn_gd._search.fitter import FoldFit
from sklearn_gd._search.folds import Folds
from sklearn_gd._search.grid import Candidate
from sklearn_gd._search.metrics import CLASSIFICATION_METRICS, REGRESSION_METRICS
from sklearn_gd._sklearn import MetricScorer, scorer_metadata, takes_weights
from sklearn_gd._solvers.settings import Fit
from sklearn_gd._types import Array, Floats

MAX_SCORES = 1 << 20  # of held-out rows, that are held at once


class Models(Protocol):
    """Makes plain estimators, for scorers to call."""

    def __call__(self, candidate: Candidate, fit: Fit | None, classes: Array) -> Any:
        """Return the fitted model. With no `fit`, one that takes its scores for X."""


class Scorer:
    """Only a scorer that is a function of the estimator and X needs the test rows of X.

    Any metric is handed their scores. `y` is the user's own, if its rows can be picked.
    """

    def __init__(
        self, scoring: Any, X: Any, y: Any, data: TrainingSet, models: Models
    ) -> None:
        self._X, self._y, self._data, self._models = X, y, data, models
        metrics = REGRESSION_METRICS if data.classes is None else CLASSIFICATION_METRICS
        self._metric = metrics.get(scoring) if isinstance(scoring, str) else None
        self._scorer = None if self._metric else get_scorer(scoring)
        self._weight: Array = data.targets.weight
        self._metadata = {"sample_weight": self._weight, "groups": data.targets.groups}
        #: Whether there are weights that the scorer cannot take.
        self.ignores_weights = False
        if self._scorer:
            wanted = scorer_metadata(self._scorer)
            self._metadata = {name: self._metadata[name] for name in wanted}
            self.ignores_weights = not (self._weight is None or takes_weights(self._scorer))
        #: The first warning that a scorer gave.
        self.warning: Warning | str | None = None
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
            y, classes = self._targets(rows), self._classes(kept)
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
        return np.where(True if weight is None else weight > 0, scores, np.nan)

    def _of_scores(
        self, z: Floats, rows: Array, kept: Array, candidate: Candidate
    ) -> Floats:
        if not self._metric:
            model = self._models(candidate, None, self._classes(kept))
            y = self._targets(rows)
            return np.array(
                [self._call(model, scores, y, rows) for scores in z.transpose(1, 2, 0)]
            )
        y = self._data.targets.y.take(rows, axis=1)
        if self._data.classes is not None and not kept.all():
            y = np.where(kept, np.cumsum(kept) - 1, -1).take(y)
        weight = np.ones(len(rows)) if self._weight is None else self._weight.take(rows)
        return np.asarray(self._metric(z, y, weight, self._data.prepared.all_rows.data_eps))

    def _call(self, model: Any, X: Any, y: Any, rows: Array) -> float:
        assert self._scorer
        metadata = {
            k: v.take(rows, axis=0) for k, v in self._metadata.items() if v is not None
        }
        try:
            with np.errstate(all="warn", under="ignore"), self._keeping_warnings():
                score = self._scorer(model, X, y, **metadata)
        except Exception as error:  # as in GridSearchCV, which gives such a fit NaN
            self.error = self.error or error
            return np.nan
        if isinstance(score, dict):
            raise ValueError(
                "scoring must return one number. For several, use GridSearchCV."
            )
        return float(score)

    @contextmanager
    def _keeping_warnings(self) -> Iterator[None]:
        """Unlike `catch_warnings`, this cannot swallow those of another thread."""
        show, listeners = warnings.showwarning, [get_ident()]

        def keep(message: Warning | str, *others: Any, **named: Any) -> None:
            if get_ident() in listeners:
                self.warning = self.warning or message
            else:
                show(message, *others, **named)

        try:
            warnings.showwarning = keep
            yield
        finally:
            listeners.clear()
            warnings.showwarning = show

    def _targets(self, rows: Array) -> Any:
        if self._y is None:
            return self._data.labels_at(rows)
        return unboxed(_rows_of(self._y, rows))

    def _classes(self, kept: Array) -> Array:
        return None if self._data.classes is None else self._data.classes[kept]


def _rows_of(values: Any, rows: Array) -> Any:
    return _safe_indexing(indexable(values)[0], rows)
