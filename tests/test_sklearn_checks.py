"""scikit-learn's checks of any estimator."""

from typing import get_type_hints
from unittest import SkipTest

import pytest
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_gd import (
    GDLinearRegression,
    GDLinearRegressionCV,
    GDLogisticRegression,
    GDLogisticRegressionCV,
)

ESTIMATORS = [
    GDLinearRegression(),
    GDLogisticRegression(),
    GDLinearRegressionCV(),
    GDLogisticRegressionCV(),
]
NOT_GENERATED = ["check_dataframe_column_names_consistency", "check_param_validation"]
if hasattr(estimator_checks, "check_callback_support"):  # from 1.10
    NOT_GENERATED.append("check_callback_support")


# Some checks set alpha=0.01, taking it for a penalty, and then fit too few steps.
@pytest.mark.filterwarnings("ignore:.*alpha=0.01 too slow")
@parametrize_with_checks(
    [
        *ESTIMATORS,
        GDLinearRegression(l1=0.01),
        GDLogisticRegression(l1=0.01),
        GDLinearRegressionCV(l1="auto"),
    ]
)
def test_generated_check(estimator, check):
    try:
        check(estimator)
    except SkipTest as skip:
        # Only a library or device that the tests do not install may make a check skip.
        if not any(
            name in str(skip).lower() for name in ("torch", "cupy", "dpnp", "xpu", "mps")
        ):
            pytest.fail(f"skipped: {skip}")
        raise


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("name", NOT_GENERATED)
def test_check_that_is_not_generated(estimator, name):
    getattr(estimator_checks, name)(type(estimator).__name__, estimator)


def test_balanced_class_weight_check():
    estimator_checks.check_class_weight_balanced_linear_classifier(
        "GDLogisticRegression", GDLogisticRegression()
    )


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_fit_keeps_its_type_hints(estimator):
    assert {"X", "y", "return"} <= get_type_hints(estimator.fit).keys()
