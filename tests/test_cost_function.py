"""`cost_function` is the J that the fits minimise."""

import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import sklearn_gd
from sklearn_gd import GDLinearRegression, GDLogisticRegression, cost_function, minimize
from tests.reference import KINDS, cost, estimator, make, plain_loop, theta_of
from tests.test_constraints import ALL_STORAGES


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("storage", ALL_STORAGES)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_value_and_gradient_anywhere(kind, storage, fit_intercept, rng):
    (X, y), weight = make(kind, d=3), rng.uniform(size=300)
    model = estimator(kind, l2=7, l1=3, fit_intercept=fit_intercept)
    J = cost_function(model, storage(X), y, weight)
    lines = rng.normal(size=(3 if kind == "multinomial" else 1, 3 + fit_intercept))
    model.coef_, model.intercept_ = lines[:, -3:], lines[:, 0] * fit_intercept
    assert J.size == len(J.names) == lines.size
    assert J(lines.ravel()) == pytest.approx(cost(model, X, y, weight), rel=1e-12)
    assert optimize.check_grad(J, J.gradient, lines.ravel()) < 1e-6


@pytest.mark.parametrize("kind", KINDS)
def test_minimize_gives_the_textbooks_history(kind):
    X, y = make(kind)
    J = cost_function(estimator(kind, l2=2), X, y)
    result = minimize(J, np.zeros(J.size), J.gradient, alpha=0.3, max_iter=20)
    theta, curve = plain_loop(kind, X, y, 0.3, 20, l2=2)
    assert_allclose(result.path[-1], theta.ravel())
    assert_allclose(result.loss_curve, curve)


def test_it_is_least_at_a_fit_with_every_setting():
    X, y = make("multinomial", d=3)
    model = GDLogisticRegression(class_weight="balanced", penalty_factor=[0, 9, 1])
    J = cost_function(make_pipeline(StandardScaler(), model), 5 * X + 1, y)
    theta = theta_of(model.fit(scale(X), y)).ravel()
    assert J(theta) == pytest.approx(model.loss_curve_[-1])
    assert_allclose(J.gradient(theta), 0, atol=1e-9)


def test_several_outputs_follow_one_another():
    J = cost_function(
        GDLinearRegression(),
        pd.DataFrame({"x": [1, 2]}),
        pd.DataFrame({"a": [2, 4], "b": [0, 0]}),
    )
    assert J.names == ["a: intercept", "a: x", "b: intercept", "b: x"]
    assert_allclose(J.gradient(np.zeros((4, 1))), [-3, -5, 0, 0])


def test_a_theta_that_is_changed_in_place_is_read_afresh():
    J, theta = cost_function(GDLinearRegression(), [[1], [2]], [2, 4]), np.zeros(2)
    J.gradient(theta)[:] = 0
    assert (J(theta), J.gradient(theta)[0]) == (5, -3)
    theta[1] = 2
    assert J(theta) == 0


def test_large_data_leaves_no_thread_behind():
    J, before = (
        cost_function(GDLinearRegression(), *make("linear", 200_000, 10)),
        threading.active_count(),
    )
    assert J(np.full(11, 1e200)) == np.inf
    assert threading.active_count() == before


def test_it_can_be_pickled():
    J = cost_function(GDLinearRegression(), [[1], [2]], [2, 4])
    assert pickle.loads(pickle.dumps(J))([0, 0]) == 5


def test_bad_input():
    X, y = make("linear", d=2)
    with pytest.raises(ValueError, match=r"3 entries \(intercept, x0, x1\).*\(2,\)"):
        cost_function(GDLinearRegression(), X, y)([0, 0])
    with pytest.raises(ValueError, match="NaN"):
        cost_function(GDLinearRegression(), X * [1, np.nan], y)


@pytest.mark.parametrize("name", [name for name in sklearn_gd.__all__ if name[:2] == "GD"])
@pytest.mark.parametrize("method", ["fit", "set_params", "predict", "sparsify"])
def test_an_error_about_an_argument_names_the_public_class(name, method):
    with pytest.raises(TypeError, match=rf"^{name}\.{method}\(\)"):
        getattr(getattr(sklearn_gd, name)(), method)(*[1] * (1 if method == "fit" else 2))
