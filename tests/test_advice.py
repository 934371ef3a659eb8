"""The advice of a descent that fails works when it is followed."""

import re
import warnings

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.preprocessing import scale

from sklearn_gd import DivergenceError, GDLinearRegression, GDLogisticRegression
from tests.reference import KINDS, STORAGES, estimator, make, optimum, targets

SEEDS = st.integers(0, 10**6)
PATIENCE = 30_000  # steps that a test will wait for


def said(model, X, y):
    """Return the warning or the error of a fit, if any."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model.fit(X, y)
        except DivergenceError as error:
            return str(error)
    return " ".join(str(warning.message) for warning in caught)


def number(pattern, text):
    found = re.search(pattern.replace("#", r"([\d.,]*\d(?:e[-+]\d+)?)"), text)
    return found and float(found[1].replace(",", ""))


def random_problem(seed, kinds=KINDS, is_plain=False):
    rng = np.random.default_rng(seed)
    kind, d = rng.choice(kinds), rng.choice([1, 2, 5, 12, 220], p=[0.2, 0.2, 0.3, 0.2, 0.1])
    X = rng.normal(size=(rng.choice([60, 400]), d))
    X += rng.choice([0, 0.5, 2]) * rng.normal(size=(len(X), 1))
    y = targets(kind, X, rng)
    X = (X + rng.choice([0, 0, 2])) * 10 ** (rng.normal(size=d) * rng.choice([0, 0.2, 1]))
    params = {
        "alpha": float(f"{10 ** rng.uniform(-3, 2):.1g}"),
        "max_iter": int(rng.choice([20, 200, 1000])),
        "l2": rng.choice([0, 1, 10]),
        "l1": 0 if is_plain else rng.choice([0, 0, 0, 2]),
        "positive": bool(not is_plain and kind != "multinomial" and rng.random() < 0.1),
        "direction": rng.choice(["gradient", "gradient", "scaled"]),
        "fit_intercept": bool(rng.random() < 0.8),
    }
    return estimator(kind, **params), X, y


def follow(seed):
    """Take the advice at most twice. Return the messages, of which the last may be none."""
    model, X, y = random_problem(seed)
    messages = [said(model, X, y)]
    while (text := messages[-1]) and len(messages) <= 2:
        if "separable" in text:
            model.set_params(l2=1)
        elif "Use alpha='auto'" in text or "look again" in text:
            model.set_params(alpha="auto", direction="auto", max_iter=10_000)
        if "direction='scaled'" in text:
            if seed % 2 and model.fit_intercept:
                X = scale(X)
            else:
                model.set_params(direction="scaled")
        model.alpha = number("(?:Try|and use) alpha=#", text) or model.alpha
        model.max_iter = int(number("with max_iter=#", text) or model.max_iter)
        if model.max_iter > PATIENCE:
            return [*messages, ""]
        messages.append(said(model, X, y))
    return messages


@given(SEEDS)
@example(122)  # an L1 term that moves all classes slowly together is no oscillation
def test_following_the_advice_at_most_twice_converges(seed):
    messages = follow(seed)
    assert not messages[-1] or "separable" in messages[-1], messages


def steps_at(model, X, y, alpha, limit):
    model = clone(model).set_params(alpha=alpha, max_iter=limit)
    return limit + 1 if said(model, X, y) else model.n_iter_


def over_the_best(seed):
    """Return the advised rate's steps over those of the best in a fine grid."""
    model, X, y = random_problem(seed, ["linear"], is_plain=True)
    text = said(model.set_params(alpha=1e9, max_iter=1500), X, y)
    if "max_iter" in text or not (advised := number("Try alpha=#", text)):
        return 0
    steps, safe = steps_at(model, X, y, advised, PATIENCE), number("below #", text)
    shares = [*np.linspace(0.3, 0.9, 25), *(1 - np.geomspace(0.1, 0.001, 10))]
    return steps / min(steps_at(model, X, y, safe * share, steps) for share in shares)


@given(SEEDS)
def test_the_rate_for_least_squares_is_nearly_the_best(seed):
    assert over_the_best(seed) <= 1.5


@pytest.mark.parametrize("alpha", [0.3, 1.23, 5])
def test_two_correlated_features_get_a_good_rate_from_either_side(alpha, rng):
    X = scale(rng.normal(size=(47, 2)) + 1.2 * rng.normal(size=(47, 1)))
    y = 5 + X[:, 0] + 0.5 * rng.normal(size=47)
    model = GDLinearRegression(alpha, max_iter=30)
    advised = number("Try alpha=#", said(model, X, y))
    fewest = min(steps_at(model, X, y, rate, 30) for rate in np.arange(0.5, 1.3, 0.02))
    assert model.set_params(alpha=advised).fit(X, y).n_iter_ <= 1.1 * fewest


def test_the_log_loss_is_advised_by_its_curvature_at_the_optimum():
    X, y = load_breast_cancer(return_X_y=True)
    model = GDLogisticRegression(1, max_iter=1000)
    assert "tandardise" not in (text := said(model, scale(X), y))
    assert (
        model.set_params(alpha=number("Try alpha=#", text)).fit(scale(X), y).n_iter_ < 450
    )
    assert "Standardise" in said(model, X, y)


def test_scaling_is_not_advised_for_nearly_equal_columns():
    X, y = make("linear", d=2)
    text = said(GDLinearRegression(0.5, max_iter=100), scale(X[:, :1] + X * [0, 1e-5]), y)
    assert "tandardise" not in text
    assert text.endswith("Use alpha='auto'.")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("d", [5, 250])
def test_the_gap_and_the_steps_that_are_left(kind, storage, d):
    X, y = make(kind, 1000, d)
    model = estimator(kind, 0.2, l2=30, max_iter=25)
    text = said(model, storage(X), y)
    gap = model.loss_curve_[-1] - optimum(X, y, kind != "linear", 30)
    assert number("is # above", text) == pytest.approx(gap, rel=0.06)
    left = model.set_params(max_iter=10_000).fit(X, y).n_iter_ - 25
    assert number("about # more steps", text) == pytest.approx(left, rel=0.15)


@pytest.mark.parametrize("direction", ["gradient", "accelerated"])
def test_a_line_search_says_how_close_it_came(direction):
    X, y = load_breast_cancer(return_X_y=True)
    model = GDLogisticRegression(direction=direction, max_iter=6)
    text, value = said(model, scale(X), y), model.loss_curve_[-1]
    assert 0.3 < number("# above", text) / (value - optimum(scale(X), y, True, 1)) < 3
    assert number("about # more step", text)


@pytest.mark.parametrize("noise", [0, 1])
def test_a_last_step_that_lands_on_the_optimum_has_converged(noise):
    X, y = make("linear", d=1)
    X = scale(X)
    assert GDLinearRegression(1, max_iter=1).fit(X, X[:, 0] + noise * y).converged_


def test_standardised_features_are_not_told_to_standardise():
    X, y = load_iris(return_X_y=True)
    model = GDLogisticRegression(7, l1=1, l2=0, max_iter=2000)
    assert "tandardise" not in (text := said(model, scale(X), y))
    assert not said(
        model.set_params(max_iter=int(number("with max_iter=#", text))), scale(X), y
    )


def test_a_fixed_number_of_steps_is_advised_to_standardise_too():
    X, y = make("linear", d=2)
    assert "Standardise" in said(
        GDLinearRegression(0.01, tol=0, max_iter=400), X * [1, 1e3], y
    )
