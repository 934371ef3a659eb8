"""Default fits on real data, and on each path that the size of a problem selects."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import datasets
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import OneHotEncoder
from statsmodels.datasets import fair

from sklearn_gd import GDLinearRegression, GDLogisticRegression
from tests.reference import (
    KINDS,
    STORAGES,
    assert_optimal,
    cost,
    estimator,
    logistic,
    make,
    targets,
    theta_of,
)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_real_classification(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    model = GDLogisticRegression().fit(X, y)
    reference = logistic(solver="newton-cholesky", tol=1e-11).fit(X, y)
    assert cost(model, X, y) == pytest.approx(cost(reference, X, y, l2=1.0), rel=1e-8)
    assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=1e-4)
    assert_allclose(model.decision_function(X), reference.decision_function(X), atol=1e-2)
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
    assert model.score(X, y) == reference.score(X, y)


@pytest.mark.parametrize("load", [datasets.load_diabetes, datasets.load_linnerud])
@pytest.mark.parametrize("l2", [0.0, 5.0])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_real_regression(load, l2, fit_intercept, rng):
    X, y = load(return_X_y=True)
    weight = rng.uniform(size=len(y))
    reference = Ridge(l2) if l2 else LinearRegression(tol=1e-15)
    reference.set_params(fit_intercept=fit_intercept).fit(X, y, weight)
    model = GDLinearRegression(l2=l2, fit_intercept=fit_intercept).fit(X, y, weight)
    assert_allclose(model.coef_, reference.coef_, rtol=1e-8)
    assert_allclose(model.predict(X), reference.predict(X), rtol=1e-8)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("l2", [0.0, 1.0])
@pytest.mark.parametrize("kind", KINDS)
def test_real_table_with_every_level(kind, l2, storage):
    table = fair.load_pandas().data
    levels = OneHotEncoder(sparse_output=False).fit_transform(table[["occupation", "educ"]])
    X = np.column_stack([levels, table[["age", "yrs_married", "children"]]])
    y = {
        "linear": table.affairs,
        "binary": table.affairs > 0,
        "multinomial": table.religious,
    }
    assert_optimal(estimator(kind, l2=l2), storage(X), y[kind].to_numpy())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("order", "dtype"), [("C", "f8"), ("F", "f8"), ("C", "f4")])
def test_large_dense_data_takes_few_passes(kind, order, dtype, passes):
    X, y = make(kind, 120_000, 20)
    X = np.asarray(np.cumsum(X, axis=1) * np.geomspace(1, 1e3, 20) + 5, dtype, order)
    model = estimator(kind)
    assert_optimal(model, X, y, rtol=1e-8 if dtype == "f8" else 1e-6)
    assert passes.count(len(y)) <= 9
    assert model.loss_curve_[0] == pytest.approx(
        np.mean(y**2) / 2 if kind == "linear" else np.log(len(set(y)))
    )
    passes.clear()
    model.set_params(warm_start=True).fit(X, y)
    assert len(passes) <= 2


def test_large_least_squares_has_accurate_coefficients():
    X, y = make("linear", 100_000, 60)
    X = np.cumsum(X, axis=1)
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y)[0]
    assert_allclose(theta_of(GDLinearRegression().fit(X, y))[0], expected, rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("n", "d", "density"), [(100, 3000, 1), (1000, 20_000, 0.005), (12_000, 5000, 0.002)]
)
def test_many_columns(kind, fit_intercept, n, d, density, rng):
    X = sparse.random_array((n, d), density=density, random_state=rng, format="csr")
    X = X.toarray() if density == 1 else X
    y, weight = targets(kind, X, rng), rng.integers(0, 3, n).astype(float)
    model = estimator(kind, l2=1.0, fit_intercept=fit_intercept).fit(X, y, weight)
    reference = Ridge(solver="lsqr") if kind == "linear" else logistic(solver="newton-cg")
    reference.set_params(tol=1e-11, fit_intercept=fit_intercept).fit(X, y, weight)
    best = cost(reference, X, y, weight, l2=1.0)
    assert cost(model, X, y, weight) == pytest.approx(best, rel=1e-8)
    assert model.loss_curve_[-1] == pytest.approx(best, rel=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_a_wild_start_does_no_harm(kind):
    X, y = make(kind)
    X[:, 0] = 1.7e9 + 1e7 * X[:, 0]
    expected = estimator(kind).fit(X, y)
    model = estimator(kind).fit(
        X, y, coef_init=np.arange(expected.coef_.size).reshape(expected.coef_.shape) + 50
    )
    assert cost(model, X, y) == pytest.approx(cost(expected, X, y), rel=1e-8)
