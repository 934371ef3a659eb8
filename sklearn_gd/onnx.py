"""Importing this module teaches skl2onnx to convert the estimators.

Each is converted as the scikit-learn estimator that has its coefficients. The stock
converter goes by the model's class, and for one that it does not know would give
two-class probabilities of sigmoid(2z).
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from skl2onnx import update_registered_converter
from skl2onnx._parse import (
    _apply_zipmap,
    _parse_sklearn_classifier,
    _parse_sklearn_simple_model,
)
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType
from skl2onnx.common.shape_calculator import (
    calculate_linear_classifier_output_shapes,
    calculate_linear_regressor_output_shapes,
)
from skl2onnx.operator_converters.linear_classifier import (
    convert_sklearn_linear_classifier,
)
from skl2onnx.operator_converters.linear_regressor import convert_sklearn_linear_regressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from sklearn_gd import (
    GDLinearRegression,
    GDLinearRegressionCV,
    GDLogisticRegression,
    GDLogisticRegressionCV,
)

CLASSIFIER = "SklearnGDLogisticRegression"


def _stand_in(model: Any, *option_holders: Any) -> Any:
    """Return scikit-learn's equal of `model`, in dense arrays and with its options."""
    theta = model._theta()
    if isinstance(model, GDLogisticRegression):
        stand_in = LogisticRegression()
        stand_in.classes_ = model._classes(theta[:, :-1])
    else:
        stand_in = LinearRegression()
    stand_in.coef_, stand_in.intercept_ = theta[:, :-1], theta[:, -1]
    for holder in option_holders:
        holder.add_options(id(stand_in), holder.get_options(model, fail=False))
    return stand_in


def _operator_on(model: Any, operator: Any) -> Any:
    operator = copy.copy(operator)
    operator.raw_operator = model
    return operator


def _shapes(calculate: Callable[[Any], None], operator: Any) -> None:
    stand_in = _stand_in(operator.raw_operator, operator.scope_inst)
    calculate(_operator_on(stand_in, operator))


def _convert(
    convert: Callable[..., None], scope: Any, operator: Any, container: Any
) -> None:
    stand_in = _stand_in(operator.raw_operator, scope, container)
    convert(scope, _operator_on(stand_in, operator), container)


def _parse_classifier(
    scope: Any, model: Any, inputs: Any, custom_parsers: Any = None
) -> Any:
    """Declare the outputs. ONNX's maps from label to probability hold only float32."""
    stand_in = _stand_in(model, scope)
    has_maps = scope.get_options(model, {"zipmap": True})["zipmap"] is True
    if has_maps and isinstance(inputs[0].type, DoubleTensorType):
        labels, doubles = _parse_sklearn_simple_model(scope, stand_in, inputs)
        singles = scope.declare_local_variable("singles", FloatTensorType([None, None]))
        cast = scope.declare_local_operator("SklearnCast")
        cast.inputs.append(doubles)
        cast.outputs.append(singles)
        outputs = _apply_zipmap(True, scope, stand_in, singles.type, [labels, singles])
    else:
        outputs = _parse_sklearn_classifier(scope, stand_in, inputs, custom_parsers)
    # The converter's options are kept apart from these, and know only the model itself.
    scope.replace_raw_operator(stand_in, model, CLASSIFIER)
    return outputs


for _regressor in (GDLinearRegression, GDLinearRegressionCV):
    update_registered_converter(
        _regressor,
        "SklearnGDLinearRegression",
        partial(_shapes, calculate_linear_regressor_output_shapes),
        partial(_convert, convert_sklearn_linear_regressor),
    )
for _classifier in (GDLogisticRegression, GDLogisticRegressionCV):
    update_registered_converter(
        _classifier,
        CLASSIFIER,
        partial(_shapes, calculate_linear_classifier_output_shapes),
        partial(_convert, convert_sklearn_linear_classifier),
        parser=_parse_classifier,
        options={
            "zipmap": [True, False, "columns"],
            "nocl": [True, False],
            "output_class_labels": [False, True],
            "raw_scores": [True, False],
        },
    )
