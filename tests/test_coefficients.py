"""Coefficients that were set by hand, or made sparse."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression

from sklearn_gd import GDLinearRegression, GDLogisticRegression
from tests.reference import KINDS, estimator, make

X = np.array([[1.0, 1.0], [2.0, -3.0], [-4.0, 0.5]])
FORMS = [lambda values: values, np.array, np.float32]


def by_hand(model, form=lambda values: values, **attributes):
    vars(model).update({name: form(values) for name, values in attributes.items()})
    return model


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("coef", "intercept"),
    [
        ([1, 2], 3),
        ([1.5, 2], [3]),
        ([0, 0], 0),
        ([[1, 2]], 3),
        ([[1, 2], [0, -1]], 3),
        ([[1, 2], [0, -1]], [[3, 4]]),
    ],
)
def test_regression(form, storage, coef, intercept):
    ours = by_hand(GDLinearRegression(), form, coef_=coef, intercept_=intercept)
    theirs = by_hand(LinearRegression(), np.array, coef_=coef, intercept_=intercept)
    assert_allclose(ours.predict(storage(X)), theirs.predict(X), strict=True)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("coef", "intercept", "classes"),
    [
        ([1, 2], 1, [0, 1]),
        ([[1, 2]], [1], ["yes", "no"]),
        ([[1, 2], [0, -1], [-1, 0]], 0, [5, 3, 4]),
        ([[1, 2], [0, -1], [-1, 0]], [0, 1, 2], ["a", "b", "c"]),
    ],
)
def test_classification(form, coef, intercept, classes):
    attributes = {"coef_": coef, "intercept_": intercept}
    ours = by_hand(by_hand(GDLogisticRegression(), form, **attributes), classes_=classes)
    theirs = by_hand(LogisticRegression(), np.array, **attributes, classes_=classes)
    assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
    for method in ("decision_function", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), strict=True)


def test_coefficients_changed_after_a_fit():
    model = GDLinearRegression().fit(X, [1, 2, 3])
    model.coef_, model.intercept_ = pd.Series([1, 2]), 3
    assert_allclose(model.predict(X), [6, -1, 0])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"coef_": [1, 2, 3]}, "X has 2 features.*expecting 3"),
        ({"coef_": 1}, r"coef_ has shape \(\)"),
        ({"coef_": [[1, 2], [3]]}, "coef_ must be an array of numbers"),
        ({"coef_": ["a", "b"]}, "coef_ must be an array of numbers"),
        ({"coef_": [1, np.nan]}, "coef_ or intercept_ contains NaN"),
        ({"intercept_": None}, "coef_ or intercept_ contains NaN"),
        ({"intercept_": [1, 2]}, "intercept_ has 2 values"),
        ({"classes_": [0, 1, 2]}, "needs 2 labels"),
    ],
)
def test_attributes_that_make_no_model(changes, cause):
    attributes = {"coef_": [1, 2], "intercept_": 0, "classes_": [0, 1]} | changes
    with pytest.raises(ValueError, match=cause):
        by_hand(GDLogisticRegression(), **attributes).predict(X)


@pytest.mark.parametrize("name", ["intercept_", "classes_"])
def test_a_missing_attribute_is_named(name):
    model = by_hand(GDLogisticRegression(), coef_=[1, 2], intercept_=0, classes_=[0, 1])
    delattr(model, name)
    with pytest.raises(NotFittedError, match=f"{name} is not"):
        model.predict(X)


def test_a_warm_start_from_coefficients_set_by_hand():
    model = GDLogisticRegression(0.1, l2=0, tol=0, max_iter=1, warm_start=True)
    by_hand(model, coef_=[1, 2], intercept_=3)
    model.fit(pd.DataFrame(X, columns=["a", "b"]), [0, 1, 1])
    assert_allclose(model.loss_curve_[0], np.log1p(np.exp([6, 1, 0])).mean())


@pytest.mark.parametrize("kind", [*KINDS, "column", "targets"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_sparsify_and_densify(kind, dtype):
    X, y = make(kind if kind in KINDS else "linear", d=12)
    if kind not in KINDS:
        kind, y = "linear", np.column_stack([y] if kind == "column" else [y, -y])
    X = X.astype(dtype)
    model = estimator(kind, l1=80.0 if kind == "linear" else 20.0, warm_start=True).fit(
        X, y
    )
    coef, predictions, optimum = model.coef_, model.predict(X), model.loss_curve_[-1]

    model = pickle.loads(pickle.dumps(model.sparsify().sparsify()))
    assert 0 < model.coef_.nnz == np.count_nonzero(coef) < coef.size
    assert_array_equal(model.predict(X), predictions, strict=True)
    assert_allclose(model.predict(sparse.csr_array(X)), predictions, atol=1e-5)
    assert_array_equal(model.densify().densify().coef_, coef, strict=True)
    assert model.sparsify().fit(X, y).loss_curve_[0] == pytest.approx(optimum)


@pytest.mark.parametrize("interface", ["spmatrix", "sparray"])
def test_sparsify_gives_the_type_that_scikit_learn_gives(interface):
    with config_context(sparse_interface=interface):
        ours, theirs = (
            by_hand(model, np.array, coef_=[[0, 1]], intercept_=0).sparsify().coef_
            for model in (GDLogisticRegression(), LogisticRegression())
        )
    assert type(ours) is type(theirs)


@pytest.mark.parametrize("method", ["sparsify", "densify"])
def test_there_must_be_coefficients(method):
    with pytest.raises(NotFittedError):
        getattr(GDLinearRegression(), method)()
