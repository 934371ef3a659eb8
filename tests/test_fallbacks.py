"""Data on which a cheap model of the curvature fails, so that a dearer one takes over."""

import numpy as np
import pytest
from scipy import optimize
from sklearn.linear_model import Lasso

from sklearn_gd import GDLinearRegression, GDLogisticRegression
from tests.reference import KINDS, assert_optimal, cost, estimator, make, targets


@pytest.mark.parametrize("kind", KINDS)
def test_a_sample_that_misses_columns(kind):
    X, y = make(kind, 40_000, 4)
    rows = [np.flatnonzero(y == label)[7:13] for label in set(y.astype(int)) & {0, 1, 2}]
    rare = np.zeros((len(y), 6))
    for members in [np.arange(6)] if kind == "linear" else rows:
        rare[members, np.arange(6)] = 1
    assert_optimal(estimator(kind, l2=0), np.column_stack([X, rare]), y)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("trouble", ["nearly equal", "out of range"])
def test_a_matrix_that_float32_cannot_hold(kind, trouble):
    Z, y = make(kind, 3000, 70)
    X = Z[:, :1] + 1e-4 * Z if trouble == "nearly equal" else Z * 1e-20
    assert_optimal(estimator(kind, l2=0), X, y)


def test_a_working_set_that_float32_cannot_hold():
    Z, y = make("linear", 3000, 70)
    X = np.column_stack([Z, Z[:, 0] + 1e-3 * Z[::-1, 1]])
    reference = Lasso(0.01, tol=1e-13, max_iter=10**6, precompute=True).fit(X, y)
    best = cost(reference, X, y, l2=0.0, l1=30.0)
    assert cost(GDLinearRegression(l1=30).fit(X, y), X, y) <= best * (1 + 1e-8)


def test_classes_that_float32_cannot_tell_apart(rng):
    X = rng.normal(size=(4000, 30))
    y = targets("binary", X, rng) + 2 * (X[:, 0] > 0)
    X[:, 0] += np.sign(X[:, 0])
    assert_optimal(GDLogisticRegression(l2=1e-4), X, y)


@pytest.mark.parametrize("seed", range(3))
def test_a_singular_face(seed):
    rng = np.random.default_rng(seed)
    X = np.exp(-np.linspace(0, 20, 200)[:, None] / np.geomspace(0.1, 100, 40))
    y = X @ rng.uniform(size=40) + 0.05 * rng.normal(size=200)
    model = GDLinearRegression(positive=True, fit_intercept=False).fit(X, y)
    assert cost(model, X, y) <= optimize.nnls(X, y)[1] ** 2 / 400 * (1 + 1e-8)


@pytest.mark.parametrize("shape", [(300, 5), (2000, 300)])
def test_a_tolerance_of_zero_tries_every_model_and_ends(shape):
    X, y = make("binary", *shape)
    model = GDLogisticRegression(tol=0)
    assert_optimal(model, X, y, rtol=1e-13)
    assert model.n_iter_ < 100
