"""Logistic regression."""

from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score

from sklearn_gd._estimators.base import Alpha, DirectionName, GDEstimator, Init
from sklearn_gd._estimators.naming import with_own_methods
from sklearn_gd._estimators.prediction import by_row, first_line
from sklearn_gd._estimators.scoring import score
from sklearn_gd._input.features import on_host, plain_tensor
from sklearn_gd._input.targets import unboxed
from sklearn_gd._input.training_set import TrainingSet
from sklearn_gd._objective.losses.base import Loss, at_least, at_most
from sklearn_gd._objective.losses.binary import BinaryLoss
from sklearn_gd._objective.losses.multinomial import MultinomialLoss
from sklearn_gd._sklearn import StrOptions, move_to, to_numpy
from sklearn_gd._types import Array


@with_own_methods
class GDLogisticRegression(ClassifierMixin, GDEstimator):  # type: ignore[misc]
    """Logistic regression, fitted by batch gradient descent.

    With u the sample weight times the class weight, it minimises::

        J = [ Σ u·log loss + (l2/2)·‖w‖² + l1·‖w‖₁ ] / Σ u

    Three or more classes make it multinomial. The defaults define the same model as
    `LogisticRegression()`.

    Parameters
    ----------
    alpha : "auto" or float, default="auto"
        The learning rate. It is not the penalty that `Ridge` calls `alpha`: that is
        `l2`. A number takes the textbook step θ ← θ - α∇J(θ) on all rows. "auto"
        reaches the optimum quickly, with no need to scale the features.

    l2 : float, default=1.0
        The strength of the L2 penalty: `LogisticRegression`'s `1/C`.

    l1 : float, default=0.0
        The strength of the L1 penalty. For a pure L1 model, also set `l2=0`.

    positive : bool, default=False
        Keep the coefficients, but not the intercept, at zero or above. Two classes
        only.

    penalty_factor : array-like of shape (n_features,), dict or None, default=None
        A multiplier of both penalties for each feature. Zero leaves it unpenalised. A dict
        is by column name, and gives the other columns 1.

    bounds : (lower, upper), dict or None, default=None
        Limits on the coefficients: numbers, or arrays with one for each feature. A dict
        has a pair for each column that it names. None is no limit. A column whose bounds
        are (1, 1) is an offset. Two classes only.

    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.

    class_weight : dict, "balanced" or None, default=None
        A weight for each class. "balanced" gives all classes the same total weight.

    direction : {"auto", "gradient", "scaled", "accelerated"}, default="auto"
        Which way each step goes. "gradient" uses the features as given, and "scaled"
        steps as if they were standardised. "accelerated" corrects for curvature and
        needs `alpha="auto"`. "auto" is "gradient" for a numeric `alpha`, and otherwise
        "accelerated". The direction never changes the objective.

    init : {"zeros", "random"}, default="zeros"
        Where to start. "random" draws from a normal distribution of deviation 0.01.

    tol : float, default=1e-8
        The largest relative gap (J - J*)/J at which to stop. With a numeric
        `alpha`, `tol=0` takes exactly `max_iter` steps and does not warn.

    max_iter : int, default=10_000
        The largest number of steps.

    warm_start : bool, default=False
        Start from the last fit, if its columns and classes were the same.

    random_state : int, RandomState instance or None, default=None
        Used only by `init="random"`.

    verbose : int, default=0
        1 prints J at steps 1 to 10, 20, 30 and so on; 2 prints it at every step.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.

    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients, in the units of X. Two classes have one line, for the second.

    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts.

    n_features_in_ : int
        The number of features seen in `fit`.

    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that were all strings.

    n_iter_ : int
        The number of steps taken.

    converged_ : bool
        Whether the fit was proved to be within `tol` of the optimum.

    loss_curve_ : list of float
        J at the start, then after each step.

    Examples
    --------
    >>> from sklearn_gd import GDLogisticRegression
    >>> model = GDLogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[2.5]]).tolist()
    ['yes']
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **GDEstimator._parameter_constraints,
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }
    _labelled = True

    classes_: Array

    def __init__(
        self,
        alpha: Alpha = "auto",
        *,
        l2: float = 1.0,
        l1: float = 0.0,
        positive: bool = False,
        penalty_factor: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | Literal["balanced"] | None = None,
        direction: DirectionName = "auto",
        init: Init = "zeros",
        tol: float = 1e-8,
        max_iter: int = 10_000,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.l2 = l2
        self.l1 = l1
        self.positive = positive
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.direction = direction
        self.init = init
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    def decision_function(self, X: Any) -> Array:
        """Return the scores w·x + b.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The rows. For a Dask collection, the result is a lazy Dask array.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, the log-odds of the second.
        """
        return self._predict(X, self._coef(), _decisions, "decision_function")

    def predict(self, X: Any) -> Array:
        """Predict the most probable classes.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The rows. For a Dask collection, the result is a lazy Dask array.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The labels.
        """
        coef = self._coef()
        return self._predict(X, coef, partial(_labels, self._classes(coef)), "predict")

    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The rows. For a Dask collection, the result is a lazy Dask array.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self._predict(X, self._coef(), _probabilities, "predict_proba")

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithms of the probabilities, finite even where those are 0.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The rows. For a Dask collection, the result is a lazy Dask array.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self._predict(X, self._coef(), _log_probabilities, "predict_log_proba")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of the predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        score : float
            The weighted share of rows that are classified correctly.
        """
        return score(self, _accuracy, X, plain_tensor(y), plain_tensor(sample_weight))

    def _classes(self, coef: Array) -> Array:
        """Return `classes_` as a NumPy array, wherever y was or however it was set."""
        if not hasattr(self, "classes_"):
            raise NotFittedError("coef_ is set, but classes_ is not. List the labels.")
        classes = np.asarray(on_host(self.classes_))
        count = max(coef.size // coef.shape[-1], 2)
        if classes.shape != (count,):
            raise ValueError(
                f"classes_ has shape {classes.shape}, but coef_ of shape {coef.shape} "
                f"needs {count} labels."
            )
        return classes

    def _loss(self, n_classes: int) -> Loss:
        if n_classes == 2:
            return BinaryLoss()
        if self.positive or self.bounds is not None:
            raise ValueError(
                f"{'positive=True' if self.positive else 'bounds'} needs two classes, and "
                f"y has {n_classes}. With more, adding the same amount to every class's "
                "coefficient changes no probability, so a limit on one means nothing. "
                "Consider OneVsRestClassifier."
            )
        return MultinomialLoss(n_classes)

    def _shaped(self, data: TrainingSet, coef: Array, intercept: Array) -> dict[str, Any]:
        if coef.shape[0] > 1:
            intercept = intercept - data.template.xp.mean(intercept)
        return {"classes_": data.labels(), "coef_": coef, "intercept_": intercept}


def _accuracy(y: Any, predicted: Array, sample_weight: Any) -> Any:
    return accuracy_score(unboxed(y), predicted, sample_weight=sample_weight)


def _decisions(scores: Array, xp: Any) -> Array:
    return first_line(scores, xp) if scores.shape[0] == 1 else by_row(scores, xp)


def _labels(classes: Array, scores: Array, xp: Any) -> Array:
    if scores.shape[0] == 1:
        positions = xp.astype(scores[0, :] > 0, xp.int8)
    else:
        positions = xp.argmax(scores, axis=0)
    if xp is np:
        return classes.take(positions)
    labels = classes.take(to_numpy(positions))
    on_device = labels.dtype.kind in "biuf"  # devices hold no text
    return move_to(labels, xp=xp, device=scores.device) if on_device else labels


def _from_best(scores: Array, xp: Any) -> Array:
    """Return each class's score less the best, so that no exponential overflows."""
    if scores.shape[0] == 1:
        return at_most(xp.concat([-scores, scores]), 0.0, xp)
    return at_least(scores - xp.max(scores, axis=0), float(xp.finfo(scores.dtype).min), xp)


def _probabilities(scores: Array, xp: Any) -> Array:
    odds = xp.exp(_from_best(scores, xp))
    odds /= xp.sum(odds, axis=0)
    return by_row(odds, xp)


def _log_probabilities(scores: Array, xp: Any) -> Array:
    scores = _from_best(scores, xp)
    return by_row(scores - xp.log(xp.sum(xp.exp(scores), axis=0)), xp)
