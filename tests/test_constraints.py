"""Penalty factors, bounds and offsets."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy import inf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from scipy.optimize import Bounds, lsq_linear
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gd import GDLinearRegression, GDLogisticRegression, penalty_path
from tests.reference import KINDS, STORAGES, estimator, make, targets, theta_of
from tests.sweep.oracle import Oracle
from tests.test_search import assert_as_defined, searcher

FACTOR = np.array([0, 1, 3, 0.2, 0])
LOWER, UPPER = np.array([-inf, -0.1, 0.7, 0.3, -inf]), np.array([inf, 0.1, 0.7, inf, -0.3])
WAYS = [{}, {"direction": "gradient"}, {"direction": "scaled"}, {"alpha": 0.5}]
ALL_STORAGES = [*STORAGES, lambda X: da.from_array(X, (len(X) // 4, -1))]


def assert_at_optimum(model, X, y):
    names = "l2", "l1", "positive", "fit_intercept", "bounds"
    params = {name: getattr(model, name) for name in names}
    factor = 1.0 if model.penalty_factor is None else model.penalty_factor
    oracle = Oracle(X, y, None, hasattr(model, "classes_"), **params, penalty_factor=factor)
    theta = np.roll(theta_of(model), -1, axis=1).T
    assert oracle.cost(theta) == pytest.approx(oracle.cost(oracle.solve()), rel=1e-8)
    assert model.loss_curve_[-1] == pytest.approx(oracle.cost(theta), rel=1e-10)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("l1", [0, 8])
def test_penalty_factors(kind, way, storage, l1):
    X, y = make(kind)
    model = estimator(kind, l2=20, l1=l1, penalty_factor=FACTOR, **way)
    assert_at_optimum(model.fit(storage(X), y), X, y)


def test_a_ridge_factor_is_a_change_of_units():
    X, y = make("linear")
    design, ridge = sm.add_constant(X), np.diag([0, *50 * FACTOR])
    expected = np.linalg.solve(design.T @ design + ridge, design.T @ y)
    assert_allclose(
        theta_of(estimator("linear", l2=50, penalty_factor=FACTOR).fit(X, y))[0], expected
    )


def test_unpenalised_classes_sum_to_zero_under_l1():
    X, y = make("multinomial")
    model = GDLogisticRegression(l2=0, l1=8, penalty_factor=FACTOR).fit(X, y)
    assert_allclose(model.coef_[:, FACTOR == 0].sum(axis=0), 0, atol=1e-12)


@pytest.mark.parametrize("kind", ["linear", "binary"])
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("l1", [0, 8])
def test_bounds(kind, way, storage, l1):
    X, y = make(kind)
    model = estimator(kind, l1=l1, bounds=(LOWER, UPPER), **way).fit(storage(X), y)
    assert_at_optimum(model, X, y)
    coef = model.coef_.ravel()
    assert_array_equal(coef, np.clip(coef, LOWER, UPPER))


@pytest.mark.parametrize("storage", ALL_STORAGES)
@pytest.mark.parametrize("seed", range(8))
def test_bounded_least_squares_lands_on_its_bounds(storage, seed):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(200, 12)) + rng.normal(size=(200, 1))) * 10.0 ** rng.integers(
        -2, 3, 12
    )
    y, (lower, upper) = 30 * rng.normal(size=200), np.sort(rng.normal(size=(2, 12)), axis=0)
    expected = lsq_linear(X, y, (lower, upper), "bvls", tol=1e-14)
    model = GDLinearRegression(bounds=(lower, upper), fit_intercept=False)
    coef = model.fit(storage(X), y, coef_init=1e3 * rng.normal(size=12)).coef_
    assert_allclose(coef, expected.x, rtol=1e-7)
    assert_array_equal(coef == lower, expected.active_mask < 0)
    assert_array_equal(coef == upper, expected.active_mask > 0)


@pytest.mark.parametrize("kind", ["linear", "binary"])
@pytest.mark.parametrize("storage", ALL_STORAGES)
def test_projected_steps_are_the_textbooks(kind, storage):
    X, y = make(kind)
    link, factor = (
        special.expit if kind == "binary" else np.asarray,
        FACTOR * (LOWER < UPPER),
    )
    w, b = np.clip(np.zeros(5), LOWER, UPPER), 0.0
    for _ in range(7):
        residual = link(X @ w + b) - y
        w, b = w - 0.3 * (X.T @ residual + 9 * factor * w) / 300, b - 0.3 * residual.mean()
        w = np.sign(w) * np.maximum(np.abs(w) - 0.3 * 4 * factor / 300, 0)
        w = np.clip(w, LOWER, UPPER)
    model = estimator(kind, 0.3, l2=9, l1=4, penalty_factor=FACTOR, bounds=(LOWER, UPPER))
    model.set_params(tol=0, max_iter=7).fit(storage(X), y)
    assert_allclose(theta_of(model)[0], [b, *w], rtol=1e-12)


@pytest.mark.parametrize("kind", ["linear", "binary"])
@pytest.mark.parametrize("storage", ALL_STORAGES)
@pytest.mark.parametrize("level", [0, 1e6])
def test_an_offset_is_statsmodels_offset(kind, storage, level):
    X, y = make(kind)
    family = sm.families.Binomial() if kind == "binary" else None
    expected = sm.GLM(y, sm.add_constant(X[:, 1:]), family, offset=X[:, 0]).fit(tol=1e-13)
    X[:, 0] += level
    model = estimator(kind, l2=0, bounds=([1, *[None] * 4], [1, *[None] * 4]))
    intercept, offset, *coef = theta_of(model.fit(storage(X), y))[0]
    assert offset == 1
    assert_allclose([intercept + level, *coef], expected.params, rtol=1e-6)


@pytest.mark.parametrize(
    ("shape", "l2"), [((60, 2000), 1), ((40, 90), 0), ((30_000, 80), 0)]
)
def test_an_offset_is_a_change_of_target(shape, l2, rng):
    X, y = rng.normal(size=shape), rng.normal(size=(shape[0], 2))
    frame = pd.DataFrame(X).add_prefix("c")
    model = GDLinearRegression(l2=l2, bounds={"c7": (2, 2)}).fit(frame, y)
    plain = GDLinearRegression(l2=l2).fit(np.delete(X, 7, 1), y - 2 * X[:, [7]])
    assert_allclose(model.coef_, np.insert(plain.coef_, 7, 2, axis=1), atol=1e-9)


@pytest.mark.parametrize("shape", [(300, 5), (150, 500), (40_000, 60)])
@pytest.mark.parametrize("storage", ALL_STORAGES)
def test_a_penalised_classifier_with_an_offset(shape, storage):
    X, y = make("binary", *shape)
    X[:, 0] += 100
    bounds = np.where(np.arange(shape[1]), [[-inf], [inf]], 1)
    model = GDLogisticRegression(bounds=bounds, tol=1e-13).fit(storage(X), y)
    residuals = model.predict_proba(X)[:, 1] - y
    gradient = np.append(X[:, 1:].T @ residuals + model.coef_[0, 1:], residuals.sum())
    assert model.coef_[0, 0] == 1
    assert_allclose(gradient / len(y), 0, atol=1e-7)


@pytest.mark.parametrize("way", [{}, {"direction": "scaled"}])
def test_an_empty_column_keeps_to_its_bounds_and_pays_its_penalty(way, rng):
    X = sparse.hstack([make("linear")[0], sparse.csr_array((300, 5000))], "csr")
    y, lower = targets("linear", X[:, :5].toarray(), rng), np.full(5005, -inf)
    plain = GDLinearRegression(l2=1).fit(X, y)
    lower[-1] = 3
    model = GDLinearRegression(l2=1, bounds=(lower, inf), **way).fit(X, y)
    assert model.coef_[-1] == 3
    assert model.loss_curve_[-1] == pytest.approx(plain.loss_curve_[-1] + 4.5 / 300)


@pytest.mark.parametrize(
    ("params", "is_separable"),
    [
        ({"penalty_factor": {"flag": 0}}, True),
        ({"penalty_factor": {"flag": 0}, "l1": 1}, True),
        ({"penalty_factor": {"x0": 0}}, False),
        ({"l2": 0, "bounds": {"flag": (-1, None)}}, True),
        ({"l2": 0, "bounds": {"flag": (None, 40)}}, False),
        ({"l2": 0, "bounds": {"x0": (1, 1)}}, True),
    ],
)
@pytest.mark.parametrize("is_complete", [False, True])
def test_only_an_unrestrained_column_can_separate(params, is_separable, is_complete):
    X, y = make("binary")
    X = pd.DataFrame(X).add_prefix("x").assign(flag=y if is_complete else y * (X[:, 1] > 1))
    model = GDLogisticRegression(**params)
    if is_separable:
        with pytest.warns(ConvergenceWarning, match="separable.*'flag'"):
            model.fit(X, y)
    else:
        assert model.fit(X, y).converged_


def test_every_form_means_the_same():
    X, y = make("linear", d=3)
    X = pd.DataFrame(X, columns=["a", "b", "c"])
    lower, upper = [0.0, -inf, 1], [inf, 0.1, 1]
    plain = GDLinearRegression(l2=90, penalty_factor=[0, 2, 1], bounds=(lower, upper)).fit(
        X, y
    )
    by_name = {"c": (1, 1), "b": (None, 0.1), "a": [0, inf]}
    backwards = pd.Series(lower, X.columns)[::-1], pd.Series(upper)
    for bounds in (by_name, backwards, Bounds(lower, upper), np.array([lower, upper])):
        for factor in ({"b": 2, "a": 0}, pd.Series({"b": 2, "c": 1, "a": 0})):
            model = GDLinearRegression(l2=90, penalty_factor=factor, bounds=bounds)
            assert_array_equal(model.fit(X, y).coef_, plain.coef_)
    both = GDLinearRegression(positive=True, bounds=(-5, 0.2)).fit(X, y)
    assert_array_equal(both.coef_, GDLinearRegression(bounds=(0, 0.2)).fit(X, y).coef_)


def test_names_reach_the_end_of_a_pipeline_that_keeps_them():
    X, y = make("linear")
    X = pd.DataFrame(X).add_prefix("x")
    pipeline = make_pipeline(StandardScaler(), GDLinearRegression(bounds={"x1": (4, 4)}))
    with pytest.raises(ValueError, match=r"'x1'.*no names.*set_output"):
        pipeline.fit(X, y)
    assert pipeline.set_output(transform="pandas").fit(X, y)[-1].coef_[1] == 4


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"penalty_factor": [1, 2, 3]}, r"shape \(3,\).*2 features of X: 'a', 'b'"),
        ({"penalty_factor": {"z": 1}}, "names 'z', not among"),
        ({"penalty_factor": {"b": -1}}, "negative for column 'b'"),
        ({"penalty_factor": [np.nan, 1]}, "not a number for column 'a'"),
        ({"penalty_factor": {"a": "high"}}, "not a number for column 'a'"),
        ({"penalty_factor": [1, inf]}, r"infinite for column 'b'.*\(0, 0\)"),
        ({"bounds": ([0], [1, 2])}, r"lower end of bounds has shape \(1,\)"),
        ({"bounds": {"z": (0, 1)}}, "bounds names 'z'"),
        ({"bounds": {"b": (2, 1)}}, "above its upper end for column 'b'"),
        ({"bounds": {"b": 1}}, "has 1 for column 'b'"),
        ({"bounds": {"b": (inf, inf)}}, "no finite coefficient for column 'b'"),
        ({"bounds": {"a": (None, -1)}, "positive": True}, "positive=True.*column 'a'"),
        ({"bounds": [(0, 1), (2, 3)]}, "list of pairs"),
        ({"bounds": (0, 1, 2)}, "Got 3 items"),
    ],
)
@pytest.mark.parametrize("make_model", [estimator, searcher])
def test_bad_constraints_name_the_feature(params, message, make_model):
    X, y = make("linear", d=2)
    with pytest.raises(ValueError, match=message):
        make_model("linear", **params).fit(pd.DataFrame(X, columns=["a", "b"]), y)


def test_float32_data_keeps_a_bound_exactly():
    X, y = make("linear")
    coef = GDLinearRegression(bounds=(-0.2, 0.2)).fit(X.astype(np.float32), y).coef_
    assert float(np.abs(coef).max()) == 0.2


def test_three_classes_take_no_bounds():
    with pytest.raises(ValueError, match="bounds needs two classes"):
        GDLogisticRegression(bounds=(-1, 1)).fit(*make("multinomial"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "grid", [{"l2": [1, 30]}, {"l1": [20, 1]}, {"alpha": [0.3], "l2": 9}]
)
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("has_bounds", [False, True])
def test_searches(kind, grid, storage, has_bounds):
    X, y = make(kind, 120)
    bounds = (
        (LOWER - np.eye(5)[1], UPPER + np.eye(5)[1])
        if has_bounds and kind != "multinomial"
        else None
    )
    search = searcher(kind, **grid, cv=3, penalty_factor=FACTOR, bounds=bounds)
    assert_as_defined(search, storage(X), y, rtol=1e-5)


@pytest.mark.parametrize("cv", [LeaveOneOut(), KFold(3)])
@pytest.mark.parametrize("width", [5, 60])
def test_ridge_searches_with_an_unpenalised_column(cv, width):
    X, y = make("linear", 25, width)
    factor = np.resize([0, 1, 3, 0.2, *[1] * 56], width)
    assert_as_defined(searcher("linear", l2=[0.1, 10], cv=cv, penalty_factor=factor), X, y)


@pytest.mark.parametrize("kind", ["linear", "binary"])
def test_an_automatic_path_starts_where_the_first_penalised_feature_enters(kind):
    X, y = make(kind)
    X[:, 1] += 3 * X[:, 0]
    bounds = np.where(LOWER == UPPER, LOWER, [[-inf], [inf]])
    model = estimator(kind, l2=0, penalty_factor=FACTOR, bounds=bounds)
    coef = penalty_path(model, X, y, l1="auto").coef.reshape(-1, 5)
    assert_allclose(coef[0, [1, 3]], 0, atol=1e-6)
    assert coef[1, [1, 3]].any()
    assert (coef[:, 2] == 0.7).all()
