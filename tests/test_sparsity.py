"""l1 and positive: against scikit-learn's solvers, and the optimality conditions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_wine
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression
from sklearn.preprocessing import scale

from sklearn_gd import GDLinearRegression, GDLogisticRegression
from tests.reference import (
    KINDS,
    STORAGES,
    cost,
    dense,
    estimator,
    logistic,
    make,
    plain_loop,
    targets,
    theta_of,
)


def assert_same_model(model, reference, atol):
    assert_allclose(theta_of(model), theta_of(reference), atol=atol)
    assert_array_equal(model.coef_ == 0, reference.coef_ == 0)
    assert 0 < np.count_nonzero(model.coef_) < model.coef_.size


def assert_stationary(model, X, y, tolerance=1e-4):
    """No coefficient can lower J: its gradient is within what the L1 term absorbs."""
    X = dense(X)
    if isinstance(model, GDLinearRegression):
        residual = (model.predict(X) - y).reshape(len(y), -1)
    else:
        residual = model.predict_proba(X) - (y[:, None] == model.classes_)
        residual = residual[:, -len(model.coef_) :]
    w = np.atleast_2d(model.coef_)
    gradient = residual.T @ (X - X.mean(axis=0)) + model.l2 * w
    pull = -gradient if model.positive else np.abs(gradient)
    excess = np.where(w == 0, pull - model.l1, np.abs(gradient + model.l1 * np.sign(w)))
    size = tolerance * np.linalg.norm(residual) * len(y) ** 0.5
    assert np.all(excess <= size * X.std(axis=0))
    assert np.all(np.abs(residual.sum(axis=0)) <= size)
    assert not model.positive or w.min() >= 0


@pytest.mark.parametrize(
    ("kind", "positive"),
    [(kind, False) for kind in KINDS] + [("linear", True), ("binary", True)],
)
def test_a_numeric_alpha_is_proximal_gradient_descent(kind, positive):
    X, y = make(kind, d=8)
    params = {"l2": 1.0, "l1": 15.0, "positive": positive}
    theta, curve = plain_loop(kind, X, y, 0.2, 30, **params)
    model = estimator(kind, 0.2, tol=0, max_iter=30, **params).fit(X, y)
    assert_allclose(theta_of(model), theta, atol=1e-12)
    assert_array_equal(theta_of(model) == 0, theta == 0)
    assert_allclose(model.loss_curve_, curve)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.7])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("outputs", [1, 2])
def test_elastic_net_on_unscaled_data(storage, l1_ratio, positive, outputs, rng):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    y = y if outputs == 1 else np.column_stack([y, 300 - y[::-1]])
    weight = rng.uniform(size=len(y))
    reference = ElasticNet(
        20, l1_ratio=l1_ratio, positive=positive, tol=1e-14, max_iter=10**5
    )
    l1, l2 = 20 * weight.sum() * np.array([l1_ratio, 1 - l1_ratio])
    model = GDLinearRegression(l1=l1, l2=l2, positive=positive).fit(storage(X), y, weight)
    assert_same_model(model, reference.fit(X, y, weight), atol=1e-7)


@pytest.mark.parametrize("storage", STORAGES)
def test_non_negative_least_squares(storage):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = GDLinearRegression(positive=True).fit(storage(X), y)
    assert_same_model(model, LinearRegression(positive=True).fit(X, y), atol=1e-8)


@pytest.mark.parametrize("alpha", ["auto", 0.5])
@pytest.mark.parametrize("direction", ["auto", "gradient", "scaled"])
def test_every_direction_finds_the_lasso(alpha, direction):
    X, y = make("linear", d=8)
    model = GDLinearRegression(alpha, l1=0.3 * len(y), direction=direction).fit(X + 0.2, y)
    assert_same_model(model, Lasso(0.3, tol=1e-14).fit(X + 0.2, y), atol=1e-3)


@pytest.mark.parametrize(
    ("load", "l2"), [(load_breast_cancer, 0.0), (load_wine, 0.0), (load_wine, 1.0)]
)
def test_classifiers_match_saga(load, l2):
    X, y = load(return_X_y=True)
    X = scale(X)
    reference = logistic(l2, 8.0, solver="saga", tol=1e-10, max_iter=10**5, random_state=0)
    model = GDLogisticRegression(l1=8.0, l2=l2).fit(X, y)
    assert_same_model(model, reference.fit(X, y), atol=1e-5)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_digits])
@pytest.mark.parametrize("l1", [0.05, 5.0])
def test_optimality_on_unscaled_classes(load, l1):
    X, y = load(return_X_y=True)
    assert_stationary(GDLogisticRegression(l1=l1, l2=0).fit(X, y), X, y)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", ["timestamp", "dependent", "tall", "wide", "sparse"])
@pytest.mark.parametrize("positive", [False, True])
def test_optimality(kind, shape, positive, rng):
    X, y = make(kind, *{"tall": (50_000, 10), "wide": (60, 1500)}.get(shape, (400, 6)))
    if shape == "timestamp":
        X[:, 0] = 1.7e9 + 1e7 * X[:, 0]
    elif shape == "dependent":
        X = np.column_stack([X, X[:, :2], np.eye(3)[np.arange(400) % 3], np.ones(400)])
    elif shape == "sparse":
        X = sparse.random_array((1500, 3000), density=0.01, random_state=rng, format="csr")
        y = targets(kind, X, rng)
    positive = positive and kind != "multinomial"
    model = estimator(kind, l1=0.7, l2=0, positive=positive).fit(X, y)
    assert_stationary(model, X, y)
    assert model.loss_curve_[-1] == pytest.approx(cost(model, X, y), rel=1e-9)


@pytest.mark.parametrize("storage", STORAGES)
def test_wide_lasso_has_the_same_zeros(storage):
    X, y = make("linear", 100, 2000)
    model = GDLinearRegression(l1=10.0).fit(storage(X), y)
    assert_same_model(model, Lasso(0.1, tol=1e-14, max_iter=10**5).fit(X, y), atol=1e-6)


@pytest.mark.parametrize(
    ("n", "d", "l1"), [(200, 400, 1.0), (60, 2000, 0.02), (4000, 700, 1.0)]
)
def test_large_working_sets_of_correlated_columns(n, d, l1, rng):
    X = rng.normal(size=(n, d)) + 2 * rng.normal(size=(n, 1))
    y = X[:, :3].sum(axis=1) + rng.normal(size=n)
    assert_stationary(GDLinearRegression(l1=l1, l2=1).fit(sparse.csr_array(X), y), X, y)


@pytest.mark.parametrize("kind", ["binary", "multinomial"])
@pytest.mark.parametrize("outlier", [1e6, -1e6])
def test_an_outlier_does_not_hold_up_an_l1_fit(kind, outlier):
    X, y = make(kind, 2000)
    X[0, 1] = outlier
    model = estimator(kind, l1=1.0, max_iter=100).fit(X, y)
    assert_stationary(model, X, y)
