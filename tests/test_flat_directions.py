"""Large data with a direction so flat that only a proof shows the fit is unfinished.

Where the optimum is not solved for, a witness is given: any coefficients with a lower J.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import SplineTransformer

from sklearn_gd import GDLinearRegression, GDLogisticRegression
from sklearn_gd._curvature.gap import Proof
from sklearn_gd._solvers.convergence import Assessment
from tests.reference import cost, logistic, make, optimum, targets


def one_hot(codes, levels):
    return sparse.eye_array(levels, format="csr")[codes]


def assert_no_worse(model, X, y, w, b, gap=1e-8):
    def precise_cost(w, b):
        w = np.ravel(w).astype(np.longdouble)
        z = X.astype(np.longdouble) @ w + b
        losses = np.logaddexp(0, z) - y * z if is_classifier(model) else (z - y) ** 2 / 2
        return losses.sum() + model.l1 * np.abs(w).sum() + model.l2 / 2 * w @ w

    assert model.fit(X, y).n_iter_ < 100
    assert precise_cost(model.coef_, model.intercept_) <= precise_cost(w, b) * (1 + gap)


@pytest.mark.parametrize(
    "n", [600_000, 800_000]
)  # on each side of the size for float32 passes
@pytest.mark.parametrize(("top", "used"), [(3e6, 3), (1.6e7, 1)])
def test_float32_meter_readings(n, top, used, rng):
    before, used, x = rng.integers(0, top, n), rng.poisson(used, n), rng.normal(size=n)
    X = np.column_stack([x, before, before + used]).astype(np.float32)
    y, model = x + used + 0.3 * rng.normal(size=n), GDLinearRegression()
    assert_no_worse(model, X, y, [1, -1, 1], 0, gap=1e-6)
    assert model.coef_.dtype == np.float64
    assert np.std(model.predict(X) - y) == pytest.approx(0.3, rel=0.01)


@pytest.mark.parametrize(("noise", "dtype"), [(1.0, np.float32), (1e-5, np.float64)])
@pytest.mark.parametrize(("alpha", "n"), [("auto", 500), ("auto", 300_000), (0.5, 300_000)])
def test_coefficients_are_float32_only_if_that_keeps_the_promise(
    noise, dtype, alpha, n, rng
):
    X = rng.normal(size=(n, 10)).astype(np.float32)
    y = X @ rng.normal(size=10) + noise * rng.normal(size=n)
    model = GDLinearRegression(alpha).fit(X, y)
    assert model.coef_.dtype == model.predict(X).dtype == dtype
    assert np.mean((model.predict(X) - y) ** 2) / 2 == pytest.approx(
        optimum(X, y, False), rel=1e-6
    )


@pytest.mark.parametrize(("seconds", "classify"), [(10, False), (2, False), (0.02, True)])
def test_l1_on_start_and_end_times(seconds, classify, rng):
    start, length = 1.7e9 + rng.uniform(0, 3e7, 1000), rng.exponential(size=1000)
    y = length + 0.5 * rng.normal(size=1000)
    kind, y = (GDLogisticRegression, (y > 1) * 1) if classify else (GDLinearRegression, y)
    X = np.column_stack([start, start + seconds * length])
    witness = kind(l2=0).fit(X, y)
    assert_no_worse(kind(l1=0.1, l2=0), X, y, witness.coef_, witness.intercept_)


@pytest.mark.parametrize(
    ("model", "levels", "span", "known"),
    [
        (GDLinearRegression(l1=1), 1000, 3e7, 1),
        (GDLinearRegression(l1=0.1), 6000, 3e7, 1),
        (GDLogisticRegression(l1=0.2, l2=0), 6000, 3e7, 1),
        (GDLinearRegression(l2=1), 5000, 3e10, 1),
        (GDLinearRegression(), 5000, 3e7, 0.05),
        (GDLogisticRegression(), 5000, 3e10, 1),
        (GDLogisticRegression(), 5000, 3e7, 0.05),
    ],
)
def test_many_levels_beside_start_and_end_times(model, levels, span, known, rng):
    n = 30_000
    codes, is_known = rng.integers(levels, size=n), rng.random(n) < known
    start = np.round(span * rng.uniform(56, 57, n)) * is_known
    length = np.round(rng.exponential(10, n)) * is_known
    y = rng.normal(size=levels)[codes] + length / 10 + 0.5 * rng.normal(size=n)
    y = (y > 1) * 1 if is_classifier(model) else y
    easy, X = (
        sparse.hstack(
            [one_hot(codes, levels), np.column_stack([start, last])], format="csr"
        )
        for last in (length, start + length)
    )
    witness = clone(model).fit(easy, y)
    w = witness.coef_.ravel().copy()
    w[-2] -= w[-1]
    assert_no_worse(model, X, y, w, witness.intercept_)


@pytest.mark.parametrize("columns", ["times", "powers of the year"])
def test_least_squares_with_5000_fixed_effects(columns, rng):
    codes, year = rng.integers(5000, size=30_000), rng.integers(2000, 2024, 30_000) * 1.0
    start, length = 1.7e9 + rng.uniform(0, 1e8, 30_000), rng.exponential(size=30_000)
    full, signal = np.column_stack([start, start + 0.02 * length]), length
    if columns != "times":
        full, signal = year[:, None] ** [1, 2, 3, 4], ((year - 2012) / 7) ** 4
    y = rng.normal(size=5000)[codes] + signal + 0.5 * rng.normal(size=30_000)
    levels, centred = one_hot(codes, 5000), full - full.mean(axis=0)
    means = levels.T / np.maximum(levels.sum(axis=0), 1)[:, None]
    within = centred - levels @ (means @ centred)
    size = np.linalg.norm(within, axis=0)
    w = np.linalg.lstsq(within / size, y - levels @ (means @ y), rcond=1e-14)[0] / size
    X, effects = sparse.hstack([levels, full], format="csr"), means @ (y - centred @ w)
    assert_no_worse(GDLinearRegression(), X, y, [*effects, *w], -full.mean(axis=0) @ w)


@pytest.mark.parametrize("unit", [1e-4, 1.0, 1e4])
@pytest.mark.parametrize("warm", [False, True])
def test_least_norm_beside_thousands_of_levels_in_other_units(unit, warm, rng):
    n, levels = 30_000, 5000
    codes, of_level = (
        np.r_[:levels, rng.integers(levels, size=n - levels)],
        rng.normal(size=levels),
    )
    x = rng.normal(size=n)
    X = sparse.hstack(
        [one_hot(codes, levels), np.c_[unit * of_level[codes], x, 1e3 * x]], "csr"
    )
    y = targets("linear", X[:, :levels], rng) + x
    start = rng.normal(size=levels + 3) if warm else None
    w = GDLinearRegression().fit(X, y, coef_init=start).coef_
    # The shortest coefficients are orthogonal to every direction that has no effect.
    null = np.zeros((3, levels + 3))
    null[0, :levels], null[1, : levels + 1], null[2, -2:] = (
        1,
        [*of_level * unit, -1],
        [1e3, -1],
    )
    assert_allclose(
        null @ w / np.linalg.norm(null, axis=1), 0, atol=1e-6 * np.linalg.norm(w)
    )


@pytest.mark.parametrize("params", [{}, {"l2": 1.0}, {"l1": 1e-7}])
def test_outputs_in_different_units(params, rng):
    X = sparse.random_array((15_000, 4500), density=0.002, random_state=rng, format="csr")
    y = np.column_stack([targets("linear", X, rng) * unit for unit in (1e6, 1e-6)])
    together = GDLinearRegression(**params).fit(X, y)
    alone = GDLinearRegression(**params, tol=1e-12).fit(X, y[:, 1])
    best = cost(alone, X, y[:, 1])
    assert together.loss_curve_[-1] == pytest.approx(cost(together, X, y), rel=1e-9)
    alone.coef_, alone.intercept_ = together.coef_[1], together.intercept_[1]
    assert cost(alone, X, y[:, 1]) == pytest.approx(best, rel=1e-8)


def test_multinomial_l1_on_text(rng):
    n, y = 800, np.arange(800) % 4
    words = (3000 ** rng.random((n, 60))).astype(int)
    words[:, :6] = words[:, :6] * 4 + y[:, None]
    counts = sparse.csr_matrix(
        (np.ones(words.size), (np.arange(words.size) // 60, words.ravel()))
    )
    X = TfidfTransformer().fit_transform(counts)
    model = GDLogisticRegression(l1=0.1, l2=0, max_iter=60).fit(X, y)
    with pytest.warns(ConvergenceWarning):
        saga = logistic(0.0, 0.1, solver="saga", tol=0, max_iter=300, random_state=0).fit(
            X, y
        )
    assert cost(model, X, y) <= cost(saga, X, y, l2=0.0, l1=0.1)


def test_multinomial_l1_on_rare_levels_and_a_rare_class(rng):
    shares = 1 / np.arange(1, 1501)
    X = one_hot(rng.choice(1500, 12_000, p=shares / shares.sum()), 1500)
    scores = X @ rng.normal(size=(1500, 4)) - [0, 0, 1, 4]
    y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    model = GDLogisticRegression(l1=0.1, l2=0).fit(X, y)
    assert model.n_iter_ < 25
    gradient = (X.T @ (model.predict_proba(X) - np.eye(4)[y])).T
    assert np.abs(gradient).max() < 0.1 + 1e-3
    used = model.coef_ != 0
    assert_allclose(gradient[used], -0.1 * np.sign(model.coef_[used]), atol=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_non_negative_fit_of_splines_that_sum_to_one_in_float32(seed):
    rng = np.random.default_rng(seed)
    t = rng.normal(size=(500, 1))
    X = SplineTransformer(6).fit_transform(t).astype(np.float32)
    y = np.sin(2 * t[:, 0]) + 0.3 * rng.normal(size=500)
    model = GDLinearRegression(positive=True).fit(X, y)
    assert model.n_iter_ < 30
    # Adding a constant to every coefficient changes only the intercept.
    assert cost(model, X, y) <= optimum(X[:, 1:], y, False) * (1 + 1e-6)


def test_multinomial_l1_with_no_intercept(rng):
    X = rng.normal(size=(2000, 20))
    scores = X @ rng.normal(size=(20, 30)) / 3 - np.log(np.arange(1, 31))
    y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    model = GDLogisticRegression(l1=1, l2=0, fit_intercept=False, tol=1e-12).fit(X, y)
    gradient = (model.predict_proba(X) - np.eye(30)[y]).T @ X
    assert np.abs(gradient).max() == pytest.approx(1, abs=1e-3)
    assert_allclose(
        gradient[model.coef_ != 0], -np.sign(model.coef_[model.coef_ != 0]), atol=1e-3
    )


def test_non_negative_fit_of_decays_with_little_noise(rng):
    lives = np.geomspace(0.1, 1e4, 128)
    X = np.exp(-np.linspace(0.2, 2000, 2000)[:, None] / lives)
    y = X @ np.exp(-(np.log(lives / 50) ** 2)) + 1e-6 * rng.normal(size=2000)
    model = GDLinearRegression(positive=True, fit_intercept=False)
    assert_no_worse(model, X, y, optimize.nnls(X, y, maxiter=10**6)[0], 0)


def test_a_fit_that_cannot_be_proved_stops_soon_and_says_so(monkeypatch):
    monkeypatch.setattr(Assessment, "proof", lambda *_: Proof(np.inf))
    with pytest.warns(ConvergenceWarning, match="stopped falling") as caught:
        assert GDLogisticRegression().fit(*make("binary", 5000, 30)).n_iter_ < 40
    assert "max_iter" not in str(caught[0].message)
