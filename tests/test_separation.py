"""With no penalty, separable classes are named, and others are fitted in silence."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from sklearn_gd import GDLogisticRegression
from tests.reference import STORAGES, assert_optimal, cost, make, optimum

CLASSIFIERS = ["binary", "multinomial"]


@pytest.mark.parametrize(
    ("alpha", "direction"), [("auto", "auto"), ("auto", "gradient"), (1.0, "auto")]
)
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(
    ("x", "y"),
    [([-1, 0, 0, 1], [0, 0, 1, 1]), ([0] * 90 + [1] * 10, [0, 0, 1] * 30 + [1] * 10)],
    ids=["a tie at the boundary", "a category with one class"],
)
def test_partial_separation(x, y, alpha, direction, positive):
    model = GDLogisticRegression(
        alpha, direction=direction, l2=0, positive=positive, max_iter=500
    )
    with pytest.warns(ConvergenceWarning, match="separable.*column 0.*l2"):
        assert not model.fit(np.array(x)[:, None], y).converged_


def test_separation_that_the_sign_constraint_forbids():
    model = GDLogisticRegression(l2=0, positive=True).fit(
        [[1], [0], [0], [-1]], [0, 0, 1, 1]
    )
    assert model.coef_ == 0


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("n", [400, 100_000])
def test_the_column_is_named(kind, n):
    X, y = make(kind, n, 3)
    frame = pd.DataFrame(X * [1, 1e6, 1e-6], columns=list("abc")).assign(rare=0.0)
    frame.loc[np.flatnonzero(y == 1)[:2], "rare"] = 1.0
    with pytest.warns(ConvergenceWarning, match=r"by column 'rare'\."):
        assert GDLogisticRegression(l2=0).fit(frame, y).n_iter_ < 60


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("seed", range(4))
def test_rare_levels_that_hold_one_class(kind, seed):
    X, y = make(kind, 400, 1, seed)
    shares = np.arange(1, 31) ** -2.0
    levels = np.random.default_rng(seed).choice(30, 400, p=shares / shares.sum())
    X = np.column_stack([X, np.eye(30)[levels]])
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = GDLogisticRegression(l2=0).fit(X, y)
    assert cost(model, X, y) == pytest.approx(optimum(X, y, True), rel=1e-8)


@pytest.mark.parametrize("pure_level", [None, 77])
def test_more_levels_than_can_be_factored(pure_level, rng):
    codes = np.arange(50_000) % 5000
    y = rng.random(len(codes)) < 0.4
    y[:10_000] = np.arange(10_000) < 5000  # so that every level has both classes
    y[codes == pure_level] = True
    X = sparse.hstack(
        [sparse.eye_array(5000, format="csr")[codes], rng.normal(size=(len(y), 2))]
    )
    model = GDLogisticRegression(l2=0)
    if pure_level is None:
        assert model.fit(X, y).converged_
    else:
        with pytest.warns(ConvergenceWarning, match=r"by column 77\."):
            model.fit(X, y)
    assert model.n_iter_ < 200


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_large_margins_are_not_separation(kind, storage, rng):
    X = rng.normal(size=(5000, 2))
    y = np.digitize(
        20 * X[:, 0] + rng.logistic(size=5000), [0] if kind == "binary" else [-9, 9]
    )
    assert_optimal(GDLogisticRegression(l2=0), storage(X), y)


@pytest.mark.parametrize("size", [1e6, 1e12])
def test_an_outlier_is_not_separation(size):
    X, y = make("binary", 500, 3)
    best = optimum(X[1:], y[1:], True) * 499 / 500
    X[0, 1] = size * np.sign(GDLogisticRegression().fit(X, y).coef_[0, 1]) * (2 * y[0] - 1)
    assert cost(GDLogisticRegression(l2=0).fit(X, y), X, y) == pytest.approx(best, rel=1e-8)


@pytest.mark.parametrize("l2", [0.0, 1.0])
def test_a_class_of_no_weight_is_not_separation(l2):
    X, y = make("multinomial")
    y[:10], weight = 3, np.arange(len(y)) >= 10
    model = GDLogisticRegression(l2=l2).fit(X, y, weight)
    assert model.loss_curve_[-1] == pytest.approx(
        optimum(X[10:], y[10:], True, l2), rel=1e-8
    )
