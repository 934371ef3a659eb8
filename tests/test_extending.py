"""The recipes of docs/architecture.md: a new loss, storage or penalty, and shared data."""

import re

import array_api_strict
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special
from sklearn import config_context

from sklearn_gd import DivergenceError, GDLinearRegression
from sklearn_gd._data.matrix import Matrix
from sklearn_gd._objective.losses.base import Loss, at_least, p_log_p
from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._solvers import fit
from tests.reference import KINDS, estimator, make, targets, theta_of


class HuberLoss(Loss):
    max_curvature = 1.0
    has_bounded_slope = True

    def value_and_slope(self, z, y, xp):
        slope = xp.clip(z - y, -1.0, 1.0)
        return slope * (z - y - slope / 2), slope

    def second_derivative(self, z, y, xp):
        return xp.astype(xp.abs(z - y) < 1, z.dtype)

    def dual(self, slope, y, xp):
        slope = xp.clip(slope, -1.0, 1.0)
        return slope, slope * (slope / 2 + y)


class PoissonLoss(Loss):
    def encode(self, y):
        if y.min() < 0:
            raise ValueError("Counts cannot be negative.")
        return y

    def value_and_slope(self, z, y, xp):
        mean = xp.exp(z)
        return mean - y - y * z + p_log_p(y, xp), mean - y

    def second_derivative(self, z, y, xp):
        return xp.exp(z)

    def dual(self, slope, y, xp):
        slope = xp.maximum(slope, -y)
        return slope, p_log_p(at_least(y + slope, 0.0, xp), xp) - slope - p_log_p(y, xp)

    def link(self, mean):
        return np.log(mean)


class HuberRegression(GDLinearRegression):
    def _loss(self, n_classes):
        return HuberLoss()


class PoissonRegression(GDLinearRegression):
    def _loss(self, n_classes):
        return PoissonLoss()


def problem(kind, n=400, d=4, outputs=1):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.7)
    z = X[:, :3] @ (np.array([[0.5], [-0.3], [0.02]]) * np.arange(1, outputs + 1))
    y = (
        100 + 4 * z + rng.standard_t(2, z.shape)
        if kind is HuberRegression
        else rng.poisson(5 * np.exp(z))
    )
    return X, y * 1.0


def least_cost(kind, X, y, l2=0.0, l1=0.0, positive=False):
    """SciPy's L-BFGS-B, with each coefficient split into two parts of one sign."""
    d = X.shape[1]

    def cost(v):
        w = v[:d] - v[d:-1]
        z = X @ w + v[-1]
        if kind is HuberRegression:
            losses, slopes = special.huber(1, z - y), np.clip(z - y, -1, 1)
        else:
            losses, slopes = special.kl_div(y, np.exp(z)), np.exp(z) - y
        gradient = slopes @ X + l2 * w
        value = losses.sum() + l2 / 2 * w @ w + l1 * v[:-1].sum()
        return value / len(y), np.r_[l1 + gradient, l1 - gradient, slopes.sum()] / len(y)

    start = np.r_[np.zeros(2 * d), np.median(y) if kind is HuberRegression else 1]
    bounds = [(0, None)] * d + [(0, 0 if positive else None)] * d + [(None, None)]
    options = {"ftol": 1e-17, "gtol": 1e-12}
    for _ in range(3):  # it can stop early, and then goes on from a fresh start
        result = optimize.minimize(cost, start, jac=True, bounds=bounds, options=options)
        start = result.x
    return result.fun


LOSSES = [HuberRegression, PoissonRegression]
STORAGES = {
    "dense": np.asarray,
    "sparse": sparse.csr_array,
    "device": array_api_strict.asarray,
    "dask": lambda X: da.from_array(X, (300, -1)),
}


@pytest.mark.parametrize("kind", LOSSES)
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("penalty", [{}, {"l2": 30.0}, {"l1": 30.0}, {"positive": True}])
@pytest.mark.parametrize(
    ("alpha", "direction"),
    [
        ("auto", "auto"),
        ("auto", "gradient"),
        ("auto", "scaled"),
        (1, "gradient"),
        (1, "scaled"),
    ],
)
def test_a_new_loss(kind, storage, penalty, alpha, direction):
    X, y = problem(kind)
    alpha = alpha if alpha == "auto" or kind is HuberRegression else 0.12
    with config_context(array_api_dispatch=storage == "device"):
        model = kind(alpha, direction=direction, **penalty).fit(STORAGES[storage](X), y)
    assert model.converged_
    assert model.loss_curve_[-1] == pytest.approx(
        least_cost(kind, X, y[:, 0], **penalty), rel=1e-8
    )


@pytest.mark.parametrize("kind", LOSSES)
@pytest.mark.parametrize("penalty", [{"l2": 1.0}, {"l1": 8.0}])
@pytest.mark.parametrize(
    "shape", [(40_000, 4, 1), (100, 1000, 1), (400, 4, 2), (100, 1000, 2)]
)
def test_a_new_loss_on_other_shapes(kind, penalty, shape):
    X, y = problem(kind, *shape)
    best = sum(least_cost(kind, X, column, **penalty) for column in y.T)
    assert kind(**penalty).fit(X, y).loss_curve_[-1] == pytest.approx(best, rel=1e-8)


def test_advice_for_a_loss_whose_curvature_has_no_bound():
    X, y = problem(PoissonRegression)
    with pytest.raises(DivergenceError, match="stable near the optimum") as caught:
        PoissonRegression(20).fit(X, y)
    advised = float(re.search(r"Try alpha=([\d.]+)", str(caught.value))[1])
    assert PoissonRegression(advised).fit(X, y).converged_
    with pytest.raises(ValueError, match="negative"):
        PoissonRegression().fit(X, -y)


class PackedBits(Matrix):
    """Eight columns of zeros and ones to a byte."""

    @property
    def shape(self):
        return len(self.values), 8 * self.values.shape[1]

    def converted(self, single):
        return Matrix(np.unpackbits(self.values, axis=1)).converted(single)

    def to_array(self):
        return self.converted(single=False).values


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "params", [{"l2": 1.0}, {"l1": 5.0}, {"alpha": 0.005, "tol": 0, "max_iter": 5}]
)
@pytest.mark.parametrize("shape", [(300, 16), (140_000, 16), (80, 1000)])
def test_a_new_storage(kind, params, shape, rng):
    X = rng.random(shape) < 0.4
    y, packed = targets(kind, X, rng), PackedBits(np.packbits(X, axis=1))
    model, expected = (
        estimator(kind, **params).fit(packed, y),
        estimator(kind, **params).fit(X, y),
    )
    assert model.loss_curve_[-1] == pytest.approx(expected.loss_curve_[-1], rel=1e-8)
    assert_allclose(model.predict(packed), model.predict(X))


@pytest.mark.parametrize("storage", ["dense", "sparse"])
@pytest.mark.parametrize(
    ("alpha", "direction"), [("auto", "auto"), (0.5, "gradient"), ("auto", "scaled")]
)
def test_a_penalty_and_bounds_for_each_coefficient(storage, alpha, direction):
    X, y = make("linear", d=6)
    l2 = np.array([0, 0.1, 2, 0, 0, 0.5])
    lower, upper = np.array(
        [[-np.inf, -np.inf, -1, 0.7, -0.05, 0], [np.inf, np.inf, 1, 2, 0.05, np.inf]]
    )
    model = GDLinearRegression(alpha, direction=direction, tol=1e-12)
    model._regularization = model._unit_penalty = lambda _: Regularization(
        l2, 0.0, lower, upper
    )
    model.fit(STORAGES[storage](X), y)
    stacked = np.vstack([X - X.mean(axis=0), np.diag(np.sqrt(l2 * len(y)))])
    target = np.r_[y - y.mean(), np.zeros(6)]
    expected = optimize.lsq_linear(stacked, target, (lower, upper), method="bvls")
    assert_allclose(model.coef_, expected.x, atol=1e-5)
    assert_allclose(
        model.coef_[expected.active_mask != 0],
        expected.x[expected.active_mask != 0],
        rtol=1e-15,
    )
    assert expected.active_mask.any()


@pytest.mark.parametrize(("kind", "shared"), [("linear", "gram"), ("binary", "take")])
def test_fits_share_a_gram_matrix_and_a_sample(kind, shared, monkeypatch):
    X, y = make(kind, 60_000, 10)
    model, calls, method = estimator(kind), [], getattr(Matrix, shared)
    with model._training_set(X, y, None) as data:

        def fitted(l2, l1):
            regularization = Regularization(l2 / len(y), l1 / len(y))
            return fit(
                data.prepared, regularization, np.zeros((1, 11)), model._settings()
            ).theta

        fitted(5.0, 0.0)
        monkeypatch.setattr(
            Matrix, shared, lambda *args: calls.append(args) or method(*args)
        )
        later = fitted(100.0, 0.0), fitted(0.0, 300.0)
    assert not calls
    for theta, l2, l1 in zip(later, (100.0, 0.0), (0.0, 300.0), strict=True):
        assert_array_equal(
            np.roll(theta, 1), theta_of(estimator(kind, l2=l2, l1=l1).fit(X, y))
        )
