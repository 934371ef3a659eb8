"""J and its gradient as functions of θ, on the code that the fits use."""

from typing import Any

import numpy as np
from sklearn.base import clone

from sklearn_gd._descent.loop import Point
from sklearn_gd._estimators.pipelines import FinalStep, final_step
from sklearn_gd._input.features import describe, on_host
from sklearn_gd._input.training_set import TrainingSet
from sklearn_gd._objective.objective import Objective
from sklearn_gd._types import Array, Floats


class CostFunction:
    """The result of `cost_function`. Call it with θ to get J(θ).

    θ is flat: the intercept first, if one is fitted, and then a coefficient for each
    feature. Three or more classes, or several outputs, follow one another.

    Attributes
    ----------
    size : int
        The length of θ.
    names : list of str
        What each of its entries is.
    """

    _arguments: tuple[Any, ...]

    def __init__(
        self, objective: Objective, feature_names: list[str], lines: Array
    ) -> None:
        data = objective.data
        self._objective, self._J = objective, objective.function()
        self._last: Point | None = None
        terms = ["intercept"] * data.fit_intercept + feature_names
        self.names = (
            terms if len(lines) == 1 else [f"{k}: {t}" for k in lines for t in terms]
        )
        self.size = len(self.names)
        # Inside, each line of θ has its intercept last.
        entries = np.roll(np.arange(np.prod(data.shape)).reshape(data.shape), 1, axis=1)
        self._entries = entries[:, -len(terms) :].ravel()

    def __call__(self, theta: Any) -> float:
        """Return J(θ)."""
        return float(self._at(theta).value)

    def gradient(self, theta: Any) -> Floats:
        """Return ∇J(θ), flat. An L1 term adds its slope, which is taken as zero at zero."""
        point = self._at(theta)
        return self._flat(point.gradient + self._objective.penalty.l1_slope(point.theta))

    def __reduce__(self) -> tuple[Any, ...]:  # prepared rows cannot be copied
        return cost_function, self._arguments

    def __repr__(self) -> str:
        return f"CostFunction(θ = [{describe(self.names)}])"

    def _flat(self, theta: Floats) -> Floats:
        return theta.take(self._entries)

    def _at(self, flat: Any) -> Point:
        """Optimisers ask for J and then its gradient, which one pass gives together."""
        flat = np.asarray(on_host(flat), dtype=np.float64)
        theta = np.zeros(self._objective.data.shape)
        if flat.size != self.size or flat.squeeze().ndim > 1:
            raise ValueError(
                f"θ must be flat, with {self.size} entries ({describe(self.names)}), but "
                f"has shape {flat.shape}."
            )
        theta.put(self._entries, flat)
        if (point := self._last) is None or not np.array_equal(point.theta, theta):
            with np.errstate(all="ignore"):  # a far θ costs infinity
                point = self._last = self._J(theta)
        return point


def cost_function(
    estimator: Any, X: Any, y: Any, sample_weight: Any = None
) -> CostFunction:
    """Return the cost J that an estimator minimises on this data, as a function of θ.

    Parameters
    ----------
    estimator : GDLinearRegression, GDLogisticRegression or a Pipeline that ends in one
        Supplies the loss, the penalties, the class weights and `fit_intercept`. Note that
        `GDLogisticRegression()` has `l2=1`. J is defined outside any bounds too.
    X : array-like of shape (n_samples, n_features)
        The data. It is not copied, so leave it unchanged while J is in use.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        Targets, or class labels.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights for the final estimator.

    Returns
    -------
    J : CostFunction
        `J(theta)` is the cost, and `J.gradient(theta)` its gradient.

    Examples
    --------
    >>> from sklearn_gd import GDLinearRegression, cost_function
    >>> J = cost_function(GDLinearRegression(), [[1], [2]], [2, 4])
    >>> J([0, 0]), J.gradient([0, 0]).tolist()
    (5.0, [-3.0, -5.0])
    """
    step = final_step(estimator, X, y)
    step.model._validate_params()
    with step.model._training_set(step.X, y, sample_weight) as data:
        J = cost_on(step, data)
    J._arguments = clone(estimator), X, y, sample_weight
    return J


def cost_on(step: FinalStep, data: TrainingSet) -> CostFunction:
    """Return the J of a pipeline's last step, on data that it has read."""
    prepared, n_features = data.prepared, data.template.shape[1]
    prepared.require_finite()
    penalty = step.model._regularization(prepared).on(n_features)
    objective = Objective(prepared.term(centred=False, double=True)[0], penalty)
    return CostFunction(objective, step.feature_names(n_features), data.score_names())
