"""Dense columns that seldom leave one value, as a standardised one-hot table has."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import scale

from sklearn_gd import GDLogisticRegression
from tests.reference import KINDS, assert_optimal, cost, estimator, optimum, targets

SIZES = [3000, 60_000]  # the second is sampled


def table(kind, n_rows, rng, n_levels=30):
    """A category whose rarest levels have a row or two, beside three numbers."""
    shares = np.geomspace(1, 5 / n_rows, n_levels)
    levels = np.eye(n_levels)[rng.choice(n_levels, n_rows, p=shares / shares.sum())]
    X = np.column_stack([rng.normal(size=(n_rows, 3)), levels])
    return scale(X), targets(kind, X * np.append([1, 1, 1], [3] * n_levels), rng)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_rows", SIZES)
@pytest.mark.parametrize("form", ["plain", "weighted", "far off", "no intercept"])
def test_the_optimum(kind, n_rows, form, rng):
    X, y = table(kind, n_rows, rng)
    weight = rng.integers(0, 3, n_rows) * 1.0 if form == "weighted" else None
    if form == "no intercept":  # a column of ones that is all but free stands in for it
        X, model = np.insert(X, 0, 1e4, axis=1), estimator(kind, l2=1, fit_intercept=False)
        best = optimum(X[:, 1:], y, kind != "linear", l2=1.0)
        assert cost(model.fit(X, y), X, y) == pytest.approx(best, rel=1e-8)
    else:
        assert_optimal(estimator(kind, l2=1.0), X + 1e5 * (form == "far off"), y, weight)


@pytest.mark.parametrize("kind", ["binary", "multinomial"])
def test_rare_levels_leave_a_sample_its_use(kind, rng, passes):
    GDLogisticRegression().fit(*table(kind, 60_000, rng))
    assert sum(passes) < 16 * 60_000


def test_steps_do_not_overshoot_on_rare_levels(rng, passes):
    for _ in range(5):  # one class is usual, but the rare levels favour others
        X = np.hstack([table("binary", 3000, rng)[0][:, 3:] for _ in range(2)])
        is_rare = (X > 0) & (np.mean(X > 0, axis=0) < 0.05)
        scores = is_rare @ rng.normal(0, 3, (60, 4)) + rng.gumbel(size=(3000, 4))
        GDLogisticRegression().fit(X, np.argmax(scores + np.eye(4)[0] * 4, axis=1))
    assert len(passes) < 5 * 27


def test_a_sample_has_every_level_at_its_true_share(rng):
    X, y = table("binary", 60_000, rng)
    with GDLogisticRegression()._training_set(X, y, None) as data:
        rows = data.prepared.term(centred=False)[0].sample.rows
        sample = rows.gather(rows.n_rows)
    shares = np.average(sample.X.values[:, 3:] > 0, axis=0, weights=sample.weight)
    assert len(sample.weight) < len(X) / 10
    assert_allclose(np.log2(shares), np.log2(np.mean(X[:, 3:] > 0, axis=0)), atol=1)


@pytest.mark.parametrize("n_rows", SIZES)
def test_nearly_equal_rare_columns_get_their_long_move(n_rows, rng):
    is_rare, (base, signal) = rng.random(n_rows) < 0.002, rng.normal(size=(2, n_rows))
    X = np.column_stack([base, base + 1e-5 * signal]) * 1e6 * is_rare[:, None]
    y = 2 * signal * is_rare + rng.logistic(size=n_rows) > 0
    assert_optimal(GDLogisticRegression(), X, y)


@pytest.mark.parametrize("seed", range(6))
def test_more_levels_than_rows_from_a_bad_start(seed):
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(60, 3))
    X = np.hstack([numbers, *(np.eye(n)[rng.integers(0, n, 60)] for n in (200, 100))])
    y = rng.integers(0, 3, 60)
    model = GDLogisticRegression(l2=1e-4, warm_start=True).fit(X, rng.permutation(y))
    best = optimum(X, y, True, l2=1e-4)
    assert cost(model.fit(X, y), X, y) == pytest.approx(best, rel=1e-8, abs=0)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_on_a_device(device, dtype, rng):
    X, y = table("binary", 70_000, rng)
    X = X.astype(dtype)
    model = GDLogisticRegression().fit(device.put(X), y)
    model.coef_, model.intercept_ = map(device.get, (model.coef_, model.intercept_))
    assert cost(model, X, y) == pytest.approx(optimum(X, y, True, l2=1.0), rel=1e-8)


def test_in_chunks(rng):
    X, y = table("binary", 60_000, rng)
    model = GDLogisticRegression().fit(da.from_array(X, (7000, -1)), y)
    assert cost(model, X, y) == pytest.approx(optimum(X, y, True, l2=1.0), rel=1e-8)
