"""Everything that we take from scikit-learn which is private or differs by version."""

from typing import Any

import numpy as np
from sklearn.base import _fit_context as fit_context
from sklearn.utils._array_api import (
    _max_precision_float_dtype as widest_float,
)
from sklearn.utils._array_api import (
    check_same_namespace,
    get_namespace_and_device,
    move_to,
)
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import _check_feature_names as check_feature_names
from sklearn.utils.validation import _check_n_features as check_n_features
from sklearn.utils.validation import _check_sample_weight as check_sample_weight

from sklearn_gd._types import Array

__all__ = [
    "Interval",
    "StrOptions",
    "callbacks_of",
    "check_feature_names",
    "check_n_features",
    "check_same_namespace",
    "check_sample_weight",
    "fit_context",
    "get_namespace_and_device",
    "move_to",
    "to_numpy",
    "widest_float",
]


def to_numpy(array: Array) -> Array:
    """Bring an array from any device into main memory."""
    return move_to(array, xp=np, device="cpu")


def callbacks_of(estimator: Any) -> Any:
    """Return the callbacks that were set on an estimator or handed down to it."""
    return getattr(estimator, "_skl_callbacks", ())
