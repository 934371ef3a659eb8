"""What the two estimators share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from scipy.optimize import Bounds
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state

from sklearn_gd._data.threads import borrowed_threads
from sklearn_gd._descent.loop import Outcome
from sklearn_gd._estimators.messages import FOREIGN_PARAMETERS, complaint
from sklearn_gd._estimators.model import LinearModelMixin
from sklearn_gd._estimators.progress import Progress
from sklearn_gd._input.constraints import Features, unit_penalty
from sklearn_gd._input.features import is_dask, is_on_device, on_host
from sklearn_gd._input.training_set import Recipe, TrainingSet, read_training_set
from sklearn_gd._objective.losses.base import Loss
from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._objective.precision import coefficient_type
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._search.fitter import Fitter
from sklearn_gd._search.grid import Candidate
from sklearn_gd._sklearn import (
    Interval,
    StrOptions,
    check_feature_names,
    move_to,
    validating,
)
from sklearn_gd._solvers import fit
from sklearn_gd._solvers.advice import Advisor
from sklearn_gd._solvers.settings import Fit, Settings
from sklearn_gd._types import Array, Floats

FEW_VALUES = 10_000  # too few for BLAS or us to use threads on
RANDOM_INIT_SCALE = 0.01

type Alpha = float | Literal["auto"]
type DirectionName = Literal["auto", "gradient", "scaled", "accelerated"]
type Init = Literal["zeros", "random"]


class GDEstimator(LinearModelMixin, CallbackSupportMixin, BaseEstimator):  # type: ignore[misc]
    """A linear model fitted by batch gradient descent."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "alpha": [StrOptions({"auto"}), Interval(Real, 0, None, closed="neither")],
        "l2": [Interval(Real, 0, None, closed="left")],
        "l1": [Interval(Real, 0, None, closed="left")],
        "positive": ["boolean"],
        "penalty_factor": ["array-like", dict, None],
        "bounds": ["array-like", dict, Bounds, None],
        "fit_intercept": ["boolean"],
        "direction": [StrOptions({"auto", "gradient", "scaled", "accelerated"})],
        "init": [StrOptions({"zeros", "random"})],
        "tol": [Interval(Real, 0, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "warm_start": ["boolean"],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }
    _labelled: ClassVar[bool]
    _auto_request_sample_weight = True  # as `AutoRequestMixin` does, which 1.9 lacks

    alpha: Alpha
    l2: float
    l1: float
    positive: bool
    penalty_factor: Any = None  # these two defaults serve the pickles of 0.1.0
    bounds: Any = None
    fit_intercept: bool
    direction: DirectionName
    init: Init
    tol: float
    max_iter: int
    warm_start: bool
    random_state: Any
    verbose: int

    n_features_in_: int
    feature_names_in_: Array
    n_iter_: int
    converged_: bool
    loss_curve_: list[float]

    @validating  # type: ignore[untyped-decorator]
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
        **params: Any,
    ) -> Self:
        """Fit the model. If that fails, the estimator is left as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Training data. May also be a memory map, a Dask collection or, with array
            API dispatch on, an array on another device.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets, or class labels. Only regression takes several targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts a row twice.
        coef_init : array-like of the shape of `coef_`, default=None
            Coefficients to start from, in place of `init` or a warm start.
        intercept_init : array-like of the shape of `intercept_`, default=None
            The intercept to start from.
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
            If a numeric `alpha` makes the cost grow without bound.
        """
        progress = Progress(self, X, y, sample_weight, params)
        with progress.fit_task(), self._fresh_or_restored() as names:
            self._settings()  # refuses a bad pair of parameters before the data is read
            with self._training_set(X, y, sample_weight) as data:
                text = self._descend(data, progress, names, coef_init, intercept_init)
            if text:
                warnings.warn(f"{type(self).__name__} {text}", ConvergenceWarning, 3)
        return self

    def set_params(self, **params: Any) -> Self:
        """Set the parameters of this estimator.

        Parameters
        ----------
        **params : dict
            Estimator parameters.

        Returns
        -------
        self : object
            The estimator.
        """
        for name in params:
            if name in FOREIGN_PARAMETERS and name not in self._get_param_names():
                raise ValueError(
                    f"Invalid parameter {name!r} for {type(self).__name__}. "
                    + FOREIGN_PARAMETERS[name]
                )
        super().set_params(**params)
        return self

    @property
    def penalty(self) -> str | None:
        """Which penalties are in force: `"l1"`, `"l2"`, `"elasticnet"` or None.

        Read-only. `SelectFromModel` looks here to choose its threshold.
        """
        _, l1, l2 = self._chosen
        if l1:
            return "elasticnet" if l2 else "l1"
        return "l2" if l2 else None

    @classmethod
    @cache
    def _get_param_names(cls) -> Any:
        # Reading the signature anew would take a tenth of a small fit.
        return super()._get_param_names()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.array_api_support = True
        return tags

    def _loss(self, n_classes: int) -> Loss:
        raise NotImplementedError

    def _shaped(self, data: TrainingSet, coef: Array, intercept: Array) -> dict[str, Any]:
        """Return the fitted attributes, given 2-D coefficients and 1-D intercepts."""
        raise NotImplementedError

    @property
    def _chosen(self) -> Candidate:
        """The rate and the strengths of the fit to all rows."""
        return Candidate(self.alpha, self.l1, self.l2)

    def _settings(self) -> Settings:
        return self._settings_at(self._chosen.alpha)

    def _settings_at(self, alpha: Alpha) -> Settings:
        rate = None if isinstance(alpha, str) else float(alpha)
        direction = self.direction
        if direction == "auto":
            direction = "gradient" if rate else "accelerated"
        if rate and direction == "accelerated":
            raise ValueError(
                "direction='accelerated' needs alpha='auto': no fixed rate is sure to be "
                "stable along it. With a numeric alpha, use 'gradient' or 'scaled'."
            )
        return Settings(rate, direction, float(self.tol), int(self.max_iter))

    @contextmanager
    def _training_set(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any = None,
        groups_name: str = "groups",
    ) -> Iterator[TrainingSet]:
        """Check the data, note its feature names, and hold threads to pass over it."""
        name = type(self).__name__
        if y is None:
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        is_array = type(X) is np.ndarray
        if hasattr(self, "feature_names_in_") or not is_array:
            check_feature_names(self, X._meta if is_dask(X) else X, reset=True)
        with borrowed_threads(
            X.size > FEW_VALUES if is_array else not is_on_device(X)
        ) as threads:
            recipe = Recipe(
                self._loss,
                bool(self.fit_intercept),
                getattr(self, "class_weight", None),
                getattr(self, "feature_names_in_", None),
            )
            yield read_training_set(
                X,
                y,
                sample_weight,
                groups,
                groups_name=groups_name,
                labelled=self._labelled,
                recipe=recipe,
                estimator_name=name,
                threads=threads,
            )

    def _unit_penalty(self, prepared: PreparedData) -> Regularization:
        """Return the penalty at strengths of one, with its bounds."""
        features = Features(prepared.shape[1] - 1, getattr(self, "feature_names_in_", None))
        return unit_penalty(self.penalty_factor, self.bounds, self.positive, features)

    def _regularization(self, prepared: PreparedData) -> Regularization:
        _, l1, l2 = self._chosen
        return self._unit_penalty(prepared).scaled(l2, l1, prepared.total_weight)

    def _fitter(self, data: TrainingSet) -> Fitter:
        """Return the means to fit this data under other rates and strengths."""
        return Fitter(
            data, self._unit_penalty(data.prepared), cache(self._settings_at), self._start
        )

    def _start(
        self,
        prepared: PreparedData,
        resume: bool = False,
        coef_init: Any = None,
        intercept_init: Any = None,
    ) -> Floats:
        theta = np.zeros(prepared.shape)
        if resume:
            theta = self._theta()
        elif self.init == "random":
            theta = check_random_state(self.random_state).normal(size=prepared.shape)
            theta *= RANDOM_INIT_SCALE
            if prepared.loss.is_shift_invariant:
                theta -= theta.mean(axis=0)
        if coef_init is not None:
            theta[:, :-1] = _initial_values(coef_init, "coef_init", theta[:, :-1].shape)
        if intercept_init is not None:
            theta[:, -1] = _initial_values(intercept_init, "intercept_init", (len(theta),))
            if not self.fit_intercept and theta[:, -1].any():
                raise ValueError("intercept_init must be zero when fit_intercept=False.")
        if not self.fit_intercept:
            theta[:, -1] = 0.0
        self._unit_penalty(prepared).project(theta)
        return theta

    def _can_resume(self, data: TrainingSet, names: Array) -> bool:
        """Whether the last fit had the same columns and classes. If not, start afresh."""
        classes = on_host(getattr(self, "classes_", data.classes))
        new_names: Array = getattr(self, "feature_names_in_", None)
        if names is None and not hasattr(self, "n_features_in_"):
            names = new_names  # coefficients set by hand are for whichever columns come
        return (
            hasattr(self, "coef_")
            and self._theta().shape == data.prepared.shape
            and np.array_equal(classes, data.classes)
            and np.array_equal(names, new_names)
        )

    def _descend(
        self,
        data: TrainingSet,
        progress: Progress,
        names_before: Array,
        coef_init: Any = None,
        intercept_init: Any = None,
    ) -> str | None:
        """Fit, and set the fitted attributes. Return what to warn of, if anything."""
        prepared, settings = data.prepared, self._settings()
        resume = self.warm_start and self._can_resume(data, names_before)
        start = self._start(prepared, resume, coef_init, intercept_init)
        if progress.has_audience:
            listener = partial(progress.step, partial(self._attributes, data))
            settings = settings._replace(listener=listener)
        problem = prepared, self._regularization(prepared), start, settings
        result = fit(*problem)
        progress.last_step(len(result.curve) - 1, result.curve[-1])
        text = complaint(
            Advisor(*problem, result), getattr(self, "feature_names_in_", None)
        )
        self._adopt(data, result)
        return text

    def _adopt(self, data: TrainingSet, result: Fit) -> None:
        self.loss_curve_ = [float(value) for value in result.curve]
        self.n_iter_ = len(result.curve) - 1
        self.converged_ = result.outcome is Outcome.CONVERGED
        self.__dict__.update(self._attributes(data, result.theta, result.needs_double))

    def _like(self, candidate: Candidate) -> GDEstimator:
        """Return a plain estimator with these parameters, and the rest as they are here."""
        kind = getattr(self, "_plain", type(self))
        params = {name: getattr(self, name) for name in kind._get_param_names()}
        return kind(**params | candidate._asdict())

    def _fitted_like(
        self, data: TrainingSet, candidate: Candidate, result: Fit, names: Array
    ) -> GDEstimator:
        """Return such an estimator, as if it had made this fit."""
        model = self._like(candidate)
        model._adopt(data, result)
        if names is not None:
            model.feature_names_in_ = names
        return model

    def _attributes(
        self, data: TrainingSet, theta: Floats, needs_double: bool = False
    ) -> dict[str, Any]:
        """Return the attributes of a model with these coefficients, on X's device."""
        template, rows = data.template, data.prepared.all_rows
        dtype = coefficient_type(rows, theta, needs_double)
        coef, intercept = theta[:, :-1].astype(dtype, order="C"), theta[:, -1].astype(dtype)
        if template.xp is not np:
            coef, intercept = move_to(
                coef, intercept, xp=template.xp, device=template.device
            )
        return self._shaped(data, coef, intercept) | {"n_features_in_": rows.n_columns}

    @contextmanager
    def _fresh_or_restored(self) -> Iterator[Array]:
        """Undo a fit that fails. Gives the feature names of the last one."""
        before = self.__dict__.copy()
        try:
            for outdated in ("loss_curve_", "converged_"):  # callbacks see copies of self
                self.__dict__.pop(outdated, None)
            yield before.get("feature_names_in_")
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise


def _initial_values(values: Any, name: str, shape: tuple[int, ...]) -> Array:
    values = check_array(np.atleast_1d(on_host(values)), ensure_2d=False, input_name=name)
    if values.shape not in (shape, shape[1:] if shape[0] == 1 else shape):
        raise ValueError(f"{name} has shape {values.shape}, but this fit needs {shape}.")
    return values
