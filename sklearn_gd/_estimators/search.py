"""What the two cross-validating estimators add to the plain ones."""

import warnings
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer_names
from sklearn.model_selection import LeaveOneOut, check_cv

from sklearn_gd._data.matrix import Matrix
from sklearn_gd._descent.loop import Outcome
from sklearn_gd._errors import DivergenceError
from sklearn_gd._estimators.base import GDEstimator
from sklearn_gd._estimators.progress import Progress
from sklearn_gd._input.features import describe, is_dask, is_on_device
from sklearn_gd._input.training_set import TrainingSet
from sklearn_gd._search.grid import Axis, Candidate, Grid
from sklearn_gd._search.results import Results
from sklearn_gd._search.scoring import Scorer
from sklearn_gd._search.search import Search
from sklearn_gd._sklearn import Interval, StrOptions, validating
from sklearn_gd._solvers.settings import Fit
from sklearn_gd._types import Array

type Select = Literal["best", "1se"]

_STRENGTHS = [Interval(Real, 0, None, closed="left"), StrOptions({"auto"}), "array-like"]
SEARCH_CONSTRAINTS: dict[str, list[Any]] = {
    "alpha": [*GDEstimator._parameter_constraints["alpha"], "array-like"],
    "l2": [*_STRENGTHS, None],
    "l1": _STRENGTHS,
    "cv": ["cv_object"],
    "scoring": [StrOptions(set(get_scorer_names())), callable, None],
    "select": [StrOptions({"best", "1se"})],
}


class GDSearch(GDEstimator):
    """Chooses among rates and strengths by cross-validation, and refits on all rows."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _plain: ClassVar[type[GDEstimator]]
    _default_scoring: ClassVar[str]

    alpha: Any
    l2: Any
    l1: Any
    cv: Any
    scoring: Any
    select: Select

    best_params_: dict[str, Any]

    @validating  # type: ignore[untyped-decorator]
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Search, and refit. If that fails, the estimator is left as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Training data. May also be a memory map, a Dask collection or, with array
            API dispatch on, an array on another device.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets, or class labels. Only regression takes several targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for both the fits and the scores.
        groups : array-like of shape (n_samples,), default=None
            A label for each row, for a splitter such as `GroupKFold`.
        **params : dict
            Metadata for the callbacks, such as `ScoringMonitor`'s `X_val` and `y_val`.
            Needs scikit-learn 1.10 and `enable_metadata_routing=True`.

        Returns
        -------
        self : object
            The fitted estimator.

        Raises
        ------
        DivergenceError
            If every rate makes the cost grow without bound.
        """
        progress = Progress(self, X, y, sample_weight, params)
        with progress.fit_task(), self._fresh_or_restored() as names:
            for alpha in Axis.given("alpha", self.alpha).values:
                self._settings_at(alpha)
            with self._training_set(X, y, sample_weight, groups) as data:
                with np.errstate(all="ignore"):
                    remarks, is_unfinished = self._search(data, X, y, progress)
                text = self._descend(data, progress, names)
            if text:
                remarks.insert(0, f"The refit at {self.best_params_} {text}")
            if remarks:
                category = ConvergenceWarning if text or is_unfinished else UserWarning
                warnings.warn(f"{type(self).__name__}: {' '.join(remarks)}", category, 3)
        return self

    @property
    def _chosen(self) -> Candidate:
        given = {"alpha": self.alpha, "l1": self.l1, "l2": self._l2()}
        chosen: dict[str, Any] = given | getattr(self, "best_params_", {})
        # Before a fit, a strength that is yet to be searched counts as being in force.
        return Candidate._make(v if np.isscalar(v) else "auto" for v in chosen.values())

    def _l2(self) -> Any:
        """Return `l2`, or what None means beside the other parameters."""
        if self.l2 is not None:
            return self.l2
        if np.iterable(self.l1):
            return 0.0
        is_listed = np.iterable(self.alpha) and not isinstance(self.alpha, str)
        return self._plain().l2 if is_listed else "auto"

    def _search(
        self, data: TrainingSet, X: Any, y: Any, progress: Progress
    ) -> tuple[list[str], bool]:
        """Set the search's attributes. Return remarks, and if they are on convergence."""
        is_plain = not (is_dask(X) or is_dask(y) or is_on_device(X) or is_on_device(y))
        labels, groups = data.labels_at(slice(None)), data.targets.groups
        cv = _default_folds(data) if self.cv is None else self.cv
        cv = check_cv(cv, labels, classifier=self._labelled)
        shape = len(labels), data.template.shape[1]
        rows = X if is_plain else np.broadcast_to(0.0, shape)  # for the splitter to count
        scoring = self._default_scoring if self.scoring is None else self.scoring
        fitter = self._fitter(data)
        scorer = Scorer(
            scoring, X, y if is_plain else None, data, partial(self._model, data, X)
        )
        search = Search(
            fitter,
            scorer,
            partial(cv.split, rows, labels, groups),
            cv.get_n_splits(rows, labels, groups),
            type(cv) is LeaveOneOut,
            progress.search_task,
        )
        grid, results = search.run(
            Grid.of(data.prepared, fitter.unit, self.alpha, self.l1, self._l2())
        )
        if np.isnan(results.means).all():
            raise self._failure(data, results, scorer)
        self.cv_results_ = results.table(grid.searched)
        self.best_index_, self.n_splits_ = results.choice(self.select), search.n_splits
        self.best_params_ = dict(self.cv_results_["params"][self.best_index_])
        self.best_score_ = float(results.means[self.best_index_])
        unfinished = self._unfinished(results)
        return unfinished + _on_scores(results, scorer), bool(unfinished)

    def _model(
        self,
        data: TrainingSet,
        X: Any,
        candidate: Candidate,
        fit: Fit | None,
        classes: Array,
    ) -> GDEstimator:
        """Return the plain estimator of one fold, for a scorer."""
        if fit is not None:
            names = None if is_dask(X) else getattr(self, "feature_names_in_", None)
            return self._fitted_like(replace(data, classes=classes), candidate, fit, names)
        model, n_scores = self._like(candidate), data.prepared.shape[0]
        if classes is not None:
            n_scores = len(classes) if len(classes) > 2 else 1
        identity = np.eye(n_scores)
        on_host = replace(data, classes=classes, y=None, template=Matrix(identity))
        model.__dict__.update(model._shaped(on_host, identity, np.zeros(n_scores)))
        return model

    def _unfinished(self, results: Results) -> list[str]:
        """Describe the fits that fell short, unless they are rates that lost for it."""
        table, best = self.cv_results_, self.best_index_
        if results.is_outrun[best]:
            return ["No rate converged on every split, so the best score chose among them."]
        settled = {
            c[1:]
            for c, lost in zip(results.candidates, results.is_unfinished, strict=True)
            if not lost
        }
        short = []
        for i, candidate in enumerate(results.candidates):
            if candidate.alpha == "auto":
                is_short = table["outcome"][i] != Outcome.CONVERGED.value
            else:  # a penalty that no rate converged for may have been the best
                is_short = (
                    candidate[1:] not in settled and results.means[i] >= results.means[best]
                )
            short += [f"{table['params'][i]} ({table['outcome'][i]})"] * bool(is_short)
        return [
            f"On some splits, fits did not converge at {describe(short)}. They were "
            "scored where they stopped. Fit the plain estimator at one to learn why."
        ] * bool(short)

    def _failure(self, data: TrainingSet, results: Results, scorer: Scorer) -> Exception:
        if not all(tally.outcome is Outcome.DIVERGED for tally in results.tallies):
            return ValueError(
                f"No candidate has a score on every split. {_why_unscored(scorer)}"
            )
        gentlest = min(results.candidates, key=lambda c: (c.l2, c.alpha))
        advisor = self._fitter(data).advisor(gentlest)
        safe, best = advisor.landscape.safe_rate, min(advisor.best.alpha, gentlest.alpha)
        rates = ", ".join(f"{best * share:.2g}" for share in (0.05, 0.2, 0.6))
        scaling = "Such rates are far too slow until the features are standardised. "
        return DivergenceError(
            f"Gradient descent diverged at every rate, even alpha={gentlest.alpha:g}. On "
            f"all the rows any alpha below {safe:.3g} is sure to converge, and a fold may "
            f"need a little less. {scaling if advisor.best_if_scaled else ''}"
            f"Try alpha=[{rates}], or use alpha='auto'. Here alpha is the learning rate; "
            "the penalties that RidgeCV calls alphas are l2.",
            [],
            safe,
        )


def _default_folds(data: TrainingSet) -> int:
    """Return five, unless the rows, or those of the largest class, are fewer."""
    y = data.targets.y[0]
    return int(np.clip(len(y) if data.classes is None else np.bincount(y).max(), 2, 5))


def _on_scores(results: Results, scorer: Scorer) -> list[str]:
    remarks = []
    if not results.is_scored.all():
        splits = describe([str(split) for split in np.flatnonzero(~results.is_scored)])
        remarks.append(
            f"The means leave out splits with no score: {splits}. {_why_unscored(scorer)}"
        )
    elif scorer.error:
        remarks.append(f"Some candidates have no score. {_why_unscored(scorer)}")
    if scorer.warning:
        remarks.append(f"The scorer warned: {scorer.warning}")
    if scorer.ignores_weights:
        remarks.append("The scorer takes no sample_weight, so the scores are unweighted.")
    return remarks


def _why_unscored(scorer: Scorer) -> str:
    if scorer.error:
        return f"The scorer raised {scorer.error!r}."
    return (
        "A split needs training rows with weight, of two classes for a classifier, and "
        "test rows on which the score is defined."
    )
