"""Everything that we take from scikit-learn which is private or differs by version."""

from inspect import signature
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import _fit_context
from sklearn.callback import CallbackSupportMixin
from sklearn.metrics._scorer import _Scorer as MetricScorer
from sklearn.model_selection._search import (
    _yield_masked_array_for_each_param as parameter_columns,
)
from sklearn.utils._array_api import (
    _max_precision_float_dtype as widest_float,
)
from sklearn.utils._array_api import (
    check_same_namespace,
    get_namespace_and_device,
    move_to,
)
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads as openmp_threads
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils._sparse import _align_api_if_sparse as with_configured_interface
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import _check_feature_names as check_feature_names
from sklearn.utils.validation import _check_n_features as check_n_features
from sklearn.utils.validation import _check_sample_weight as check_sample_weight

from sklearn_gd._types import Array

__all__ = [
    "Interval",
    "MetricScorer",
    "StrOptions",
    "callback_metadata",
    "callbacks_of",
    "check_feature_names",
    "check_n_features",
    "check_same_namespace",
    "check_sample_weight",
    "get_namespace_and_device",
    "move_to",
    "openmp_threads",
    "parameter_columns",
    "to_numpy",
    "widest_float",
    "with_configured_interface",
]

#: Makes a `fit` check the estimator's parameters first.
validating = _fit_context(prefer_skip_nested_validation=True)

ROUTES_TO_CALLBACKS = hasattr(CallbackSupportMixin, "get_metadata_routing")  # from 1.10


def to_numpy(array: Array) -> Array:
    """Bring an array from any device into main memory."""
    return move_to(array, xp=np, device="cpu")


def takes_weights(scorer: Any) -> bool:
    """Whether a scorer has a `sample_weight` parameter, as `GridSearchCV` judges it."""
    if isinstance(scorer, MetricScorer):
        return bool(scorer._accept_sample_weight())
    return "sample_weight" in signature(scorer).parameters


def scorer_metadata(scorer: Any) -> list[str]:
    """Return which of the weights and the groups a scorer is to be given."""
    requests = {}
    if get_config()["enable_metadata_routing"] and isinstance(scorer, MetricScorer):
        requests = scorer.get_metadata_routing().score.requests
    is_weighted = takes_weights(scorer) and requests.get("sample_weight") is not False
    return ["sample_weight"] * is_weighted + ["groups"] * (requests.get("groups") is True)


def callbacks_of(estimator: Any) -> Any:
    """Return the callbacks that were set on an estimator or handed down to it."""
    return getattr(estimator, "_skl_callbacks", ())


def callback_metadata(
    estimator: Any, sample_weight: Any, params: dict[str, Any]
) -> tuple[Any, Any]:
    """Return the metadata for callbacks at the beginning of a task, and at its end."""
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    if ROUTES_TO_CALLBACKS and get_config()["enable_metadata_routing"]:
        routed = process_routing(estimator, "fit", **weights, **params)["callback"]
        return routed["on_fit_task_begin"], routed["on_fit_task_end"]
    if params:
        # The first is what `LogisticRegression` raises from 1.10, the second until then.
        raise (ValueError if ROUTES_TO_CALLBACKS else TypeError)(
            f"{type(estimator).__name__}.fit got unexpected keyword arguments "
            f"{sorted(params)}. Passing them on to callbacks is only supported if "
            "enable_metadata_routing=True, from scikit-learn 1.10."
        )
    return weights or None, weights or None
