"""Data that defeats other solvers. A default fit must be at the optimum, and silent."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from statsmodels.datasets import longley

from sklearn_gd import GDLinearRegression, GDLogisticRegression
from tests.reference import (
    KINDS,
    STORAGES,
    assert_optimal,
    cost,
    estimator,
    make,
    optimum,
    targets,
    theta_of,
)

UNITS = {
    "timestamp": lambda X: X * [1e7, 1, 1, 1, 1] + [1.7e9, 0, 0, 0, 0],
    "small": lambda X: X * 1e-4,
    "huge": lambda X: X * 1e100,
    "minute": lambda X: X * 1e-100,
    "mixed": lambda X: X * [1e100, 1e-100, 1, 1e30, 1e-8],
    "far from zero": lambda X: X + 1e7,
}
REDUNDANCIES = {
    "duplicate": lambda X: np.column_stack([X, X[:, 0], 1000 * X[:, 1]]),
    "constant": lambda X: np.column_stack([X, np.full(len(X), 0.1), np.zeros(len(X))]),
    "sum": lambda X: np.column_stack([X, X[:, 0] - 3 * X[:, 2]]),
    "one-hot": lambda X: np.column_stack([X, np.eye(4)[np.arange(len(X)) % 4]]),
}


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("l2", [0.0, 1.0])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("change", [*UNITS, *REDUNDANCIES])
def test_units_and_redundant_columns(change, kind, l2, storage):
    X, y = make(kind, 1500)
    assert_optimal(estimator(kind, l2=l2), storage((UNITS | REDUNDANCIES)[change](X)), y)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
@pytest.mark.parametrize("column_unit", [1e-100, 1, 1e100])
def test_units_of_the_target(unit, column_unit):
    X, y = make("linear")
    expected = np.linalg.lstsq(np.column_stack([X, np.ones(len(y))]), y)[0][:-1]
    model = GDLinearRegression().fit(X * column_unit, y * unit)
    assert_allclose(model.coef_, expected * unit / column_unit, rtol=1e-10)


@pytest.mark.parametrize("kind", ["linear", "binary"])
def test_raw_column_in_a_wide_sparse_matrix(kind, rng):
    n = 20_000
    levels = sparse.csr_array((np.ones(n), (np.arange(n), rng.integers(0, 5000, n))))
    z = rng.normal(size=(n, 1))
    y = targets(kind, sparse.hstack([levels, z]), rng)
    raw = sparse.hstack([levels, 1.7e9 + 1e7 * z], format="csr")
    model = estimator(kind, l2=1.0).fit(raw, y)
    # At the optimum the gradient vanishes, here in well-scaled coordinates.
    fitted = model.predict(raw) if kind == "linear" else model.predict_proba(raw)[:, 1]
    w = model.coef_.ravel()
    gradient = np.r_[(fitted - y) @ levels + w[:-1], (fitted - y) @ z, np.sum(fitted - y)]
    assert gradient @ gradient / 2 < 1e-8 * n * cost(model, raw, y)  # the curvature is ≥ 1


def exact_least_squares(X, y):
    with mpmath.workdps(80):
        design = mpmath.matrix(np.column_stack([np.ones(len(y)), X]).tolist())
        solution = mpmath.lu_solve(design.T * design, design.T * mpmath.matrix(y.tolist()))
        return np.array(solution.tolist(), dtype=float).ravel()


@pytest.mark.parametrize("storage", STORAGES)
def test_ill_conditioned_regression(storage, rng):
    data = longley.load_pandas()
    whole, filip = np.arange(21.0), np.linspace(-9, -3, 82)
    quintic = whole[:, None] ** np.arange(1, 6)
    for X, y, rtol in [
        (data.exog.to_numpy(), data.endog.to_numpy(), 1e-9),
        (quintic, 1 + quintic.sum(axis=1), 1e-9),
        (quintic, 1 + quintic @ 0.1 ** np.arange(1, 6), 1e-9),
        (
            filip[:, None] ** np.arange(1, 11),
            np.tanh(2 * filip + 13) + rng.normal(0, 0.03, 82),
            1e-6,
        ),
    ]:
        model = GDLinearRegression().fit(storage(X), y)
        assert_allclose(theta_of(model)[0], exact_least_squares(X, y), rtol=rtol)


def least_norm(X, y):
    return np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-11)[0]


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("n", [200, 50_000])
@pytest.mark.parametrize("change", REDUNDANCIES)
def test_least_norm_with_dependent_columns(change, n, storage):
    X, y = make("linear", n)
    X = REDUNDANCIES[change](X * [1, 30, 0.02, 5, 1] + 2)
    model = GDLinearRegression().fit(storage(X), y)
    assert_allclose(model.coef_, least_norm(X, y), rtol=1e-6, atol=1e-10)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(("n", "d"), [(30, 40), (20, 200), (100, 6000)])
def test_least_norm_with_more_columns_than_rows(n, d, storage, rng):
    X, y = make("linear", n, d)
    X = X * 10 ** rng.uniform(-2, 2, d) + 1
    X[1] = X[0]  # so that no exact fit exists
    model, expected = GDLinearRegression().fit(storage(X), y), least_norm(X, y)
    assert_allclose(model.coef_, expected, atol=1e-6 * np.abs(expected).max())


def test_least_norm_with_thousands_of_levels(rng):
    n, sizes = 30_000, (5000, 40)
    codes = [np.r_[np.arange(size), rng.integers(0, size, n - size)] for size in sizes]
    X = sparse.hstack([sparse.csr_array((np.ones(n), (np.arange(n), c))) for c in codes])
    y = targets("linear", X, rng)
    model = GDLinearRegression().fit(X, y)
    assert_allclose(model.coef_, LinearRegression(tol=1e-14).fit(X, y).coef_, atol=1e-5)
    # Each factor's levels add up to the intercept, so the least norm has them sum to zero.
    assert_allclose([model.coef_[:5000].sum(), model.coef_[5000:].sum()], 0, atol=1e-6)


@pytest.mark.parametrize(("dtype", "mean"), [("f8", 1e7), ("f4", 10)])
def test_columns_dependent_up_to_their_rounding(dtype, mean):
    X, y = make("linear", d=2)
    expected = least_norm(np.column_stack([X, X.sum(axis=1)]), y)
    X = (X + mean).astype(dtype)
    model = GDLinearRegression().fit(np.column_stack([X, X.sum(axis=1)]), y)
    assert_allclose(model.coef_, expected, atol=1e-5)


def sorted_rows(X, y, rng):
    order = np.lexsort([X[:, 0], y])
    return X[order], y[order], None


def periodic_rows(X, y, rng):
    X[::16] *= 0.01
    X[np.arange(len(y)) % 256 < 16, 1] = 0
    return X, y, None


def rare_column(X, y, rng):
    rows = [np.argmin(y), np.argmax(y), np.argsort(y)[len(y) // 2]]
    return np.column_stack([X, np.isin(np.arange(len(y)), rows)]), y, None


def heavy_rows(X, y, rng):
    return X, y, np.where(rng.permutation(len(y)) < 40, 1e6, 1.0)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("trick", [sorted_rows, periodic_rows, rare_column, heavy_rows])
def test_whatever_fools_a_sample(trick, kind, storage, rng):
    X, y, weight = trick(*make(kind, 60_000, 4), rng)
    assert_optimal(estimator(kind, l2=0.0), storage(X), y, weight)


@pytest.mark.parametrize("l2", [0.0, 1.0])
def test_twenty_positives(l2, rng):
    X = rng.normal(size=(400_000, 3))
    y = np.argsort(np.argsort(X[:, 0] + 2 * rng.normal(size=len(X)))) < 20
    assert_optimal(GDLogisticRegression(l2=l2), X, y)


@pytest.mark.parametrize("n", [500, 40_000])
@pytest.mark.parametrize("size", [1e6, 1e12])
@pytest.mark.parametrize("columns", [[1], [0, 1, 2]])
def test_an_outlier_that_is_classified_well_changes_nothing(n, size, columns):
    X, y = make("binary", n, 3)
    best = optimum(X[1:], y[1:], True, l2=1.0) * (n - 1) / n
    signs = np.sign(GDLogisticRegression().fit(X, y).coef_[0]) * (2 * y[0] - 1)
    X[0, columns] = size * signs[columns]
    assert cost(GDLogisticRegression().fit(X, y), X, y) == pytest.approx(best, rel=1e-8)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [500, 40_000])
@pytest.mark.parametrize("outlier", [1e6, -1e6])
def test_an_outlier_on_either_side(kind, n, outlier):
    X, y = make(kind, n, 3)
    X[0, 1] = outlier
    model = estimator(kind).fit(X, y)
    assert cost(model, X, y) <= optimum(X, y, kind != "linear", model.l2) * (1 + 1e-8)


@pytest.mark.parametrize("kind", ["linear", "binary"])
def test_float32_sums_do_not_drift(kind):
    X, y = make(kind, 2_000_000, 2)
    X = (5000 + 300 * X).astype(np.float32)
    assert_optimal(estimator(kind), X, y, rtol=1e-6)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("data", ["small", "large", "wide", "iris", "digits"])
def test_separable_classes(data, storage, rng):
    if data in ("iris", "digits"):
        X, y = (load_iris if data == "iris" else load_digits)(return_X_y=True)
    else:
        X = rng.normal(
            size={"small": (50, 2), "large": (50_000, 5), "wide": (30, 500)}[data]
        )
        y = X[:, 0] > X[:, 1]
    with pytest.warns(ConvergenceWarning, match=r"separable.*l2"):
        model = GDLogisticRegression(l2=0).fit(storage(X), y)
    assert np.isfinite(model.coef_).all()
    assert model.n_iter_ < 150
    assert model.score(X, y) >= (0.98 if data == "iris" else 1)


@pytest.mark.parametrize("alpha", ["auto", 0.5])
@pytest.mark.parametrize("n", [100, 50_000])
@pytest.mark.parametrize("coef", [[1.0, -2.0, 0.3], [0.0, 0.0, 0.0]])
@pytest.mark.parametrize("intercept", [0.0, 0.7])
def test_exact_fits_and_constant_targets(alpha, n, coef, intercept, rng):
    X = rng.normal(size=(n, 3))
    model = GDLinearRegression(alpha).fit(X, X @ coef + intercept)
    assert_allclose(
        theta_of(model)[0], [intercept, *coef], atol=1e-6 if alpha == 0.5 else 1e-8
    )
    assert model.converged_
    assert min(model.loss_curve_) >= 0


@pytest.mark.parametrize("kind", ["binary", "multinomial"])
@pytest.mark.parametrize("far", [1e4, 1e300, 1.7e308])
def test_far_points(kind, far):
    X, y = make(kind)
    model, directions = estimator(kind).fit(X / 10, y), np.sign(X[:20])
    assert np.isfinite(model.predict_log_proba(far * directions)).all()
    winners = np.searchsorted(model.classes_, model.predict(1e6 * directions))
    assert_allclose(
        model.predict_proba(far * directions), np.eye(len(set(y)))[winners], atol=1e-9
    )


def test_a_warm_start_also_ends_at_the_least_norm():
    X, y = make("linear")
    changed = np.column_stack([X[:, :3], X[:, 0], np.zeros(len(y))])
    model = GDLinearRegression(warm_start=True).fit(X, y).fit(changed, y)
    assert_allclose(model.coef_, least_norm(changed, y), atol=1e-10)


@pytest.mark.parametrize("kind", ["linear", "binary"])
@pytest.mark.parametrize("has_twins", [False, True])
def test_wide_data_in_raw_units(kind, has_twins, rng):
    X, y = make(kind, 60, 1500)
    X = X * rng.lognormal(0, 3, 1500) + rng.lognormal(0, 3, 1500)
    if has_twins:  # which leave XXᵀ singular
        X[30:] = X[:30]
    model = estimator(kind, l2=1).fit(X, y)
    # The optimum lies in the span of the rows, where the reference can afford to look.
    basis = np.linalg.qr(X.T).Q
    assert cost(model, X, y) == pytest.approx(
        optimum(X @ basis, y, kind == "binary", 1), rel=1e-8
    )
    assert has_twins or model.n_iter_ < 10
