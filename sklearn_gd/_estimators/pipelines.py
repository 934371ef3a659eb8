"""Reach the estimator at the end of a pipeline, for the tools that take either."""

from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from sklearn_gd._estimators.base import GDEstimator
from sklearn_gd._estimators.search import GDSearch
from sklearn_gd._types import Array


class FinalStep(NamedTuple):
    """An unfitted copy of a pipeline's last step, and the features that it sees."""

    model: GDEstimator
    X: Any
    #: The fitted steps before it.
    transformers: list[Pipeline]

    def feature_names(self, n_features: int) -> list[str]:
        """Name the features, once the model has read them. By default, x0, x1 and so on."""
        names: Array = getattr(self.model, "feature_names_in_", None)
        if names is None and all(map(_gives_names, self.transformers)):
            for transformer in self.transformers:
                names = transformer.get_feature_names_out(names)
        return (
            [f"x{j}" for j in range(n_features)] if names is None else list(map(str, names))
        )


def final_step(estimator: Any, X: Any, y: Any) -> FinalStep:
    """Fit a copy of every step but the last."""
    estimator, transformers = clone(estimator), []
    while isinstance(estimator, Pipeline):
        if len(estimator) > 1:
            transformers.append(estimator[:-1])
            X = transformers[-1].fit_transform(X, y)
        estimator = estimator[-1]
    if isinstance(estimator, GDSearch):
        name = estimator._plain.__name__
        raise TypeError(
            f"Expected {name}, not {type(estimator).__name__}. For the model that a search "
            f"chose, pass {name}(**search.best_params_), with any other parameters, "
            "and l2=0 if l1 alone was searched."
        )
    if not isinstance(estimator, GDEstimator):
        raise TypeError(
            "Expected GDLinearRegression, GDLogisticRegression or a Pipeline that ends in "
            f"one, not {type(estimator).__name__}."
        )
    return FinalStep(estimator, X, transformers)


def _gives_names(pipeline: Pipeline) -> bool:
    steps = (step for _, step in pipeline.steps if step not in (None, "passthrough"))
    return all(hasattr(step, "get_feature_names_out") for step in steps)
