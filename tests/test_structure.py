"""Data whose structure is put to use: levels of a category, bands and many outputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.preprocessing import scale

from sklearn_gd import GDLinearRegression, GDLogisticRegression
from sklearn_gd._curvature import prices
from sklearn_gd._data.matrix import Matrix
from tests.reference import assert_optimal, cost, logistic, targets
from tests.test_flat_directions import one_hot
from tests.test_resources import peak_bytes


def table(design, levels, rng, n=3000):
    """Levels of two categories, a number that varies within them and one that does not."""
    child = rng.permutation(np.arange(n) % levels)
    other = child // 12 if design == "nested" else rng.integers(0, 25, n)
    if design == "islands":  # crossed within each half of the levels, and not between them
        other += 25 * (child % 2)
    numbers = np.column_stack([rng.normal(size=n), rng.normal(size=levels)[child]])
    parts = [numbers, one_hot(child, levels), one_hot(other, other.max() + 1)]
    return sparse.hstack(parts, "csr")


@pytest.mark.parametrize("levels", [200, 400])  # on each side of the size for elimination
@pytest.mark.parametrize("design", ["nested", "crossed", "islands"])
@pytest.mark.parametrize(("weighted", "intercept"), [(0, True), (1, True), (1, False)])
def test_least_squares_on_levels_has_the_least_norm(
    design, levels, weighted, intercept, rng
):
    X = table(design, levels, rng)
    y = np.column_stack([targets("linear", X, rng) for _ in range(2)])
    u = rng.lognormal(0, weighted, len(y))
    model = GDLinearRegression(fit_intercept=intercept).fit(X, y, u if weighted else None)
    A, b = (
        (a - intercept * np.average(a, axis=0, weights=u)) * np.sqrt(u)[:, None]
        for a in (X.toarray(), y)
    )
    assert_allclose(model.coef_.T, linalg.lstsq(A, b, cond=1e-10)[0], atol=1e-8)
    assert model.n_iter_ <= 3


@pytest.mark.parametrize("unit", [1e-140, 1e150])
def test_the_least_norm_on_levels_in_extreme_units(unit, rng):
    X = table("crossed", 400, rng)
    y, A = targets("linear", X, rng), X.toarray()
    expected = linalg.lstsq(A - A.mean(axis=0), y - y.mean(), cond=1e-10)[0]
    assert_allclose(GDLinearRegression().fit(X * unit, y).coef_ * unit, expected, atol=1e-8)


@pytest.mark.parametrize("kind", ["linear", "binary"])
@pytest.mark.parametrize("l2", [1e-7, 1.0])
@pytest.mark.parametrize("change", ["none", "raw units", "shuffled", "a second label"])
def test_penalised_fits_on_levels(kind, l2, change, rng):
    X = table("nested", 320, rng, n=2500 if kind == "linear" else 9000)
    y = targets(kind, X, rng)
    if change == "raw units":
        X = X @ sparse.diags_array(np.r_[1e7, 1e-4, np.ones(X.shape[1] - 2)])
    elif change == "shuffled":
        X = X[:, rng.permutation(X.shape[1])]
    elif change == "a second label":  # in one row, which a glance at the table would miss
        X = X + sparse.csr_array(([1.0, 1.0], ([1234, 1234], [5, 9])), X.shape)
    model = GDLinearRegression(l2=l2) if kind == "linear" else GDLogisticRegression(l2=l2)
    assert_optimal(model, X, y)


def test_three_classes_on_levels(rng):
    X = table("nested", 400, rng)
    y = targets("multinomial", X, rng)
    model = GDLogisticRegression(l2=0.01).fit(X, y)
    rival = logistic(0.01, solver="newton-cholesky", tol=1e-11).fit(X, y)
    assert cost(model, X, y) == pytest.approx(cost(rival, X, y, l2=0.01), rel=1e-8)


@pytest.mark.parametrize("seed", range(3))
def test_many_classes_on_rare_levels_under_a_faint_penalty(seed):
    rng = np.random.default_rng(seed)
    X = one_hot((45 * rng.random(700) ** 3).astype(int), 45).toarray()
    X = np.column_stack([X, rng.normal(size=(700, 10))])
    y = np.argmax(2 * X @ rng.normal(size=(55, 5)) + rng.gumbel(size=(700, 5)), axis=1)
    model = GDLogisticRegression(l2=1e-4)
    assert_optimal(model, X, y)
    assert model.n_iter_ < 100


def test_a_level_with_one_class_is_separation(rng):
    X = table("crossed", 400, rng, n=40_000)
    y = (rng.random(X.shape[0]) < 0.5) | (X[:, [7]].toarray().ravel() > 0)
    with pytest.warns(ConvergenceWarning, match="separa"):
        GDLogisticRegression(l2=0).fit(X, y)


@pytest.mark.parametrize("levels", [3900, 39_000])
def test_nested_levels_take_little_memory(levels, rng):
    child = rng.permutation(np.arange(20 * levels) % levels)
    X = sparse.hstack([one_hot(child // 30, levels // 30), one_hot(child, levels)], "csr")
    y, model = rng.normal(size=len(child)), GDLinearRegression()
    assert peak_bytes(lambda: model.fit(X, y)) < 40e6 + 4000 * levels
    assert_allclose(model.predict(X), (np.bincount(child, y) / 20)[child], atol=1e-10)
    # The least norm gives each parent the sum of its children's coefficients.
    parents, children = np.split(model.coef_, [levels // 30])
    assert_allclose(parents, children.reshape(-1, 30).sum(axis=1), atol=1e-9)


def blur(size, rng):
    lags = np.arange(-10, 11)
    X = sparse.diags_array(np.exp(-(lags**2) / 18), offsets=lags, shape=(size, size))
    spikes = (rng.random(size) < 0.05) * rng.random(size)
    return X.tocsr(), X @ spikes + 0.01 * rng.normal(size=size)


@pytest.mark.parametrize("size", [250, 900])  # on each side of the size for a band
def test_non_negative_deblurring(size, rng):
    X, y = blur(size, rng)
    model = GDLinearRegression(positive=True, fit_intercept=False).fit(X, y)
    best = optimize.nnls(X.toarray(), y, maxiter=100 * size)[1] ** 2 / 2 / size
    assert cost(model, X, y) == pytest.approx(best, rel=1e-8)


@pytest.mark.parametrize("positive", [True, False])
def test_a_long_blur_meets_the_conditions_for_an_optimum(positive, rng):
    X, y = blur(6000, rng)
    l1 = 1e-4 * np.abs(X.T @ (y - y.mean())).max()
    model = GDLinearRegression(l1=l1, positive=positive).fit(X, y)
    residual = y - model.predict(X)
    pull, used = X.T @ residual / l1, model.coef_ != 0
    assert_allclose(pull[used], np.sign(model.coef_[used]), atol=1e-6)
    assert (pull if positive else np.abs(pull)).max() < 1 + 1e-6
    assert abs(residual.mean()) < 1e-12
    assert model.n_iter_ < 25


@pytest.mark.parametrize("trouble", ["none", "a duplicate", "an empty column", "units"])
@pytest.mark.parametrize("positive", [False, True])
def test_an_l1_fit_of_many_outputs(trouble, positive, rng):
    X = rng.normal(size=(200, 40))
    y = X @ (rng.normal(size=(40, 25)) * (rng.random((40, 25)) < 0.2))
    y += rng.normal(size=y.shape)
    X[:, 0] = {"a duplicate": X[:, 1], "an empty column": 0.0}.get(trouble, X[:, 0])
    X *= rng.lognormal(0, 3 * (trouble == "units"), 40)
    start = np.ones((25, 40)) if trouble == "an empty column" else None
    model = GDLinearRegression(l1=20, positive=positive).fit(X, y, coef_init=start)
    rival = ElasticNet(0.1, l1_ratio=1, positive=positive, tol=1e-13, max_iter=100_000)
    assert_allclose(model.predict(X), rival.fit(X, y).predict(X), atol=1e-7)
    assert cost(model, X, y) == pytest.approx(cost(rival, X, y, l2=0, l1=20), rel=1e-10)


@pytest.mark.parametrize("kind", ["binary", "multinomial"])
@pytest.mark.parametrize("hidden", [False, True])
def test_columns_that_look_uncorrelated(kind, hidden, rng):
    X = rng.normal(size=(2500, 250))
    if hidden:  # one pair among so many goes unseen, and the classes follow its difference
        X[:, 1] = X[:, 0] + 1e-3 * X[:, 1]
    signal = np.column_stack([(X[:, 1] - X[:, 0]) * 1000**hidden, X[:, 2:6]])
    assert_optimal(GDLogisticRegression(l2=1e-4), X, targets(kind, signal, rng))


@pytest.mark.parametrize("by_scaling", [False, True])
@pytest.mark.parametrize("apart", [1.0, 1e-5, 0.0])
def test_least_squares_on_columns_that_look_uncorrelated(
    by_scaling, apart, rng, monkeypatch
):
    if by_scaling:  # make the matrix as dear as that of thousands of columns
        monkeypatch.setattr(prices, "PRODUCT", 20 * prices.PRODUCT)
    X = rng.normal(size=(3000, 200))
    y = targets("linear", X, rng) + X[:, 1]
    X[:, 1] = X[:, 0] + apart * X[:, 1]  # one pair among so many goes unseen
    model = GDLinearRegression().fit(X, y)
    expected = linalg.lstsq(X - X.mean(axis=0), y - y.mean(), cond=1e-10)[0]
    assert_allclose(model.coef_, expected, rtol=1e-5, atol=1e-7)
    assert (model.n_iter_ > 4) == by_scaling


def test_a_loose_tolerance_spares_uncorrelated_columns_their_matrix(rng):
    X = rng.normal(size=(10_000, 800))
    y, model = targets("linear", X, rng), GDLinearRegression(tol=1e-2)
    assert peak_bytes(lambda: model.fit(X, y)) < X.nbytes / 4
    assert cost(model, X, y) < 1.01 * cost(Ridge(0.0).fit(X, y), X, y, l2=0)


@pytest.mark.parametrize("l2", [0.0, 1.0])
def test_a_dense_table_of_levels_has_its_matrix_formed_once(l2, rng, monkeypatch):
    X = sparse.hstack([one_hot(rng.integers(0, 4, 2000), 4) for _ in range(30)])
    X = scale(X.toarray())
    y, gram, n_rows = targets("linear", X, rng), Matrix.gram, []

    def counted(self, *arguments):
        n_rows.append(self.shape[0])
        return gram(self, *arguments)

    monkeypatch.setattr(Matrix, "gram", counted)
    assert_optimal(GDLinearRegression(l2=l2), X, y)
    assert sum(n_rows) == len(X)
