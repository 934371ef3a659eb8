"""Importing this module teaches skl2onnx to convert both estimators."""

from __future__ import annotations

import copy
from typing import Any

from skl2onnx import update_registered_converter
from skl2onnx.common.shape_calculator import (
    calculate_linear_classifier_output_shapes,
    calculate_linear_regressor_output_shapes,
)
from skl2onnx.operator_converters.linear_classifier import (
    convert_sklearn_linear_classifier,
)
from skl2onnx.operator_converters.linear_regressor import convert_sklearn_linear_regressor
from sklearn.linear_model import LogisticRegression

from sklearn_gd import GDLinearRegression, GDLogisticRegression


def _convert_classifier(scope: Any, operator: Any, container: Any) -> None:
    # The stock converter goes by the model's class. For one that it does not know, it
    # would give two-class probabilities of sigmoid(2z).
    model, stand_in = operator.raw_operator, LogisticRegression()
    for name in ("classes_", "coef_", "intercept_"):
        setattr(stand_in, name, getattr(model, name))
    container.add_options(id(stand_in), container.get_options(model, {"raw_scores": False}))
    operator = copy.copy(operator)
    operator.raw_operator = stand_in
    convert_sklearn_linear_classifier(scope, operator, container)


update_registered_converter(
    GDLinearRegression,
    "SklearnGDLinearRegression",
    calculate_linear_regressor_output_shapes,
    convert_sklearn_linear_regressor,
)
update_registered_converter(
    GDLogisticRegression,
    "SklearnGDLogisticRegression",
    calculate_linear_classifier_output_shapes,
    _convert_classifier,
    options={
        "zipmap": [True, False, "columns"],
        "nocl": [True, False],
        "output_class_labels": [False, True],
        "raw_scores": [True, False],
    },
)
