"""A numeric alpha: the iterates, the three outcomes, and the starts."""

import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

from sklearn_gd import DivergenceError, GDLinearRegression, GDLogisticRegression
from tests.reference import (
    KINDS,
    STORAGES,
    assert_optimal,
    cost,
    estimator,
    logistic,
    make,
    plain_loop,
    theta_of,
)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(("n", "d"), [(40, 3), (20, 60), (60_000, 40)])
def test_iterates_equal_a_plain_loop(kind, storage, n, d):
    X, y = make(kind, n, d)
    X += 0.3
    theta, curve = plain_loop(kind, X, y, 0.05, 25, l2=2.0)
    model = estimator(kind, 0.05, l2=2.0, tol=0, max_iter=25).fit(storage(X), y)
    assert_allclose(theta_of(model), theta, rtol=1e-9, atol=1e-13)
    assert_allclose(model.loss_curve_, curve, rtol=1e-11)
    assert (model.n_iter_, model.converged_) == (25, False)


def test_every_component_is_updated_from_the_same_theta():
    # The gradient at zero is (-3, -5). Updating the intercept first would give 0.455.
    model = GDLinearRegression(0.1, tol=0, max_iter=1).fit([[1], [2]], [2, 4])
    assert_allclose(theta_of(model), [[0.3, 0.5]])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("storage", STORAGES)
def test_scaled_direction_is_the_loop_on_standardised_features(kind, storage):
    Z, y = make(kind)
    X = Z * [1e-3, 1, 50, 1e4, 2] + [0, 1e5, 3, -2e4, 0]
    theta, curve = plain_loop(kind, scale(X), y, 0.3, 20)
    model = estimator(kind, 0.3, l2=0, direction="scaled", tol=0, max_iter=20)
    model.fit(storage(X), y)
    assert_allclose(np.atleast_2d(model.coef_) * X.std(axis=0), theta[:, 1:], rtol=1e-7)
    assert_allclose(model.loss_curve_, curve, rtol=1e-8)


@pytest.mark.parametrize("reference", [LinearRegression(), Ridge(30.0)])
def test_regression_converges_to_the_closed_form(reference):
    X, y = load_diabetes(return_X_y=True)
    X, l2 = scale(X), getattr(reference, "alpha", 0.0)
    model = GDLinearRegression(0.4, l2=l2).fit(X, y)
    reference.fit(X, y)
    assert cost(model, X, y) <= cost(reference, X, y, l2=l2) * (1 + 1e-8)
    assert_allclose(model.predict(X), reference.predict(X), rtol=1e-3)


@pytest.mark.parametrize(("load", "alpha"), [(load_breast_cancer, 10), (load_wine, 1)])
def test_classification_converges_to_lbfgs(load, alpha):
    X, y = load(return_X_y=True)
    X = scale(X)
    model = GDLogisticRegression(alpha).fit(X, y)
    reference = logistic(solver="lbfgs", tol=1e-12, max_iter=1000).fit(X, y)
    assert cost(model, X, y) <= cost(reference, X, y, l2=1.0) * (1 + 1e-8)
    assert_allclose(model.coef_, reference.coef_, atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("alpha", ["auto", 0.5])
@pytest.mark.parametrize("direction", ["auto", "gradient", "scaled"])
@pytest.mark.parametrize("init", ["zeros", "random"])
def test_every_direction_and_start_reaches_the_optimum(kind, alpha, direction, init):
    model = estimator(kind, alpha, l2=3.0, direction=direction, init=init, random_state=0)
    X, y = make(kind)
    assert_optimal(model, X + 0.2, y)
    assert len(model.loss_curve_) == model.n_iter_ + 1
    assert model.loss_curve_[-1] == pytest.approx(cost(model, X + 0.2, y), rel=1e-12)
    assert np.all(np.diff(model.loss_curve_) <= 0)


@pytest.mark.parametrize("kind", KINDS)
def test_starts(kind):
    X, y = make(kind)
    whole = estimator(kind, 0.1, tol=0, max_iter=20).fit(X, y)
    half = estimator(kind, 0.1, tol=0, max_iter=10, warm_start=True).fit(X, y)
    given = estimator(kind, 0.1, tol=0, max_iter=10)
    given.fit(X, y, coef_init=half.coef_, intercept_init=half.intercept_)
    assert_allclose(theta_of(given), theta_of(whole))
    assert_allclose(theta_of(half.fit(X, y)), theta_of(whole))
    first = [
        estimator(kind, init="random", random_state=seed).fit(X, y).loss_curve_[0]
        for seed in (0, 0, 1)
    ]
    assert first[0] == first[1] != first[2]


@pytest.mark.parametrize("d", [5, 300])
@pytest.mark.parametrize("params", [{}, {"tol": 0, "max_iter": 8}])
def test_divergence(d, params):
    X, y = make("linear", 400, d)
    design = np.column_stack([X, np.ones(len(y))])
    safe = 2 / np.linalg.eigvalsh(design.T @ design / len(y))[-1]
    with pytest.raises(DivergenceError, match=r"learning rate.*l2") as caught:
        GDLinearRegression(1.5 * safe, **params).fit(X, y)
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, ValueError)
    assert str(error) == str(caught.value)
    assert error.safe_alpha == pytest.approx(safe)
    assert error.loss_curve[-1] > error.loss_curve[0] == pytest.approx(np.mean(y**2) / 2)


def test_the_log_loss_diverges_only_through_its_penalty():
    X, y = make("binary")
    with pytest.raises(DivergenceError):
        GDLogisticRegression(1000).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="oscillating"):
        GDLogisticRegression(1000, l2=0, max_iter=200).fit(X, y)


@pytest.mark.parametrize(
    ("kind", "alpha", "complaint"),
    [("linear", 1e-4, "too slow"), ("binary", 50, "oscillating")],
)
def test_the_rate_that_a_warning_suggests_works(kind, alpha, complaint):
    X, y = make(kind)
    with pytest.warns(ConvergenceWarning, match=complaint) as caught:
        assert not estimator(kind, alpha, max_iter=300).fit(X, y).converged_
    assert caught[0].filename == __file__
    suggested = float(re.search(r"Try alpha=(\S+)", str(caught[0].message))[1])
    assert_optimal(estimator(kind, suggested, max_iter=300), X, y)


def test_a_flat_loss_is_not_convergence():
    X, y = make("linear")
    with pytest.warns(ConvergenceWarning, match="too slow"):
        GDLinearRegression(0.5, max_iter=500).fit(X * [1, 1, 1, 1, 1e-7], y)
    with pytest.warns(ConvergenceWarning, match="oscillating"):
        GDLinearRegression(2.0, max_iter=50).fit([[-1], [1]], [0, 2])


def test_auto_warns_when_out_of_steps():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = GDLogisticRegression(max_iter=2).fit(*load_wine(return_X_y=True))
    assert (model.n_iter_, model.converged_) == (2, False)


def test_only_the_diverging_candidate_fails_a_grid_search():
    search = GridSearchCV(GDLinearRegression(), {"alpha": [0.3, 30]})
    with pytest.warns(UserWarning, match="non-finite"), pytest.warns(FitFailedWarning):
        search.fit(*make("linear"))
    assert search.best_params_ == {"alpha": 0.3}


def test_saturated_scores_are_not_convergence():
    X, y = make("binary")
    with pytest.warns(ConvergenceWarning, match="oscillating"):
        assert not GDLogisticRegression(0.1, max_iter=200).fit(X * 1e9, y).converged_


def test_an_oscillation_with_a_long_period_is_named():
    with pytest.warns(ConvergenceWarning, match="oscillating"):
        GDLogisticRegression(1e-3).fit(*load_breast_cancer(return_X_y=True))


def test_slow_divergence_raises_with_a_sign_constraint_too():
    X, y = make("linear")
    with pytest.raises(DivergenceError):
        GDLinearRegression(2.05, positive=True, tol=0, max_iter=100).fit(X / 10, y + 10)


def test_separation_is_named_at_a_fixed_rate():
    X, _ = make("binary")
    with pytest.warns(ConvergenceWarning, match="separable"):
        assert (
            GDLogisticRegression(1.0, l2=0, max_iter=50).fit(X, X[:, 0] > 0).n_iter_ == 50
        )


def test_the_penalty_on_a_small_column_does_not_limit_a_scaled_rate():
    X, y = make("binary")
    assert_optimal(GDLogisticRegression(0.5, direction="scaled"), X * [1, 1, 1, 1, 1e-4], y)


def test_a_column_of_ones_beside_the_intercept():
    X, y = make("linear")
    ones, level = (
        np.column_stack([np.ones(len(y)), X]),
        GDLinearRegression().fit(X, y).intercept_,
    )
    shared = GDLinearRegression(0.3, tol=1e-14).fit(ones, y)
    assert_allclose([shared.intercept_, shared.coef_[0]], level / 2, 1e-5)
    for model in GDLinearRegression(), GDLinearRegression(0.3, l2=30, tol=1e-14):
        assert abs(model.fit(ones, y).coef_[0]) < 1e-5
