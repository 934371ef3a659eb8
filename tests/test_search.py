"""The CV estimators give what GridSearchCV gives over the plain ones."""

import warnings

import array_api_strict
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, metrics, model_selection
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut

from sklearn_gd import GDLinearRegressionCV, GDLogisticRegressionCV
from sklearn_gd._search.fitter import Fitter
from tests.reference import KINDS, STORAGES, estimator, make, plain_loop, targets, theta_of

GRIDS = {
    "l2": {"l2": [0.1, 3.0, 100.0]},
    "l1": {"l1": [30.0, 0.1, 3.0, 0.0]},
    "both": {"l1": [0.0, 2.0], "l2": [0.0, 1.0, 30.0]},
    "rates": {"alpha": [0.01, 0.3], "l2": [1.0, 20.0], "tol": 0, "max_iter": 40},
    "scaled": {
        "alpha": [0.1, 0.5],
        "l1": 2.0,
        "direction": "scaled",
        "tol": 0,
        "max_iter": 9,
    },
}


def searcher(kind, *args, **params):
    return (GDLinearRegressionCV if kind == "linear" else GDLogisticRegressionCV)(
        *args, **params
    )


def by_definition(search, X, y, scoring=None, **fit_params):
    """Run GridSearchCV over the candidates of a fitted search."""
    is_classifier = hasattr(search, "classes_")
    plain = estimator("binary" if is_classifier else "linear")
    params = {k: v for k, v in search.get_params().items() if k in plain.get_params()}
    if params["l2"] is None:
        params["l2"] = 0.0 if "l1" in search.best_params_ else plain.l2
    plain.set_params(**params | search.best_params_)
    grid = [{k: [v] for k, v in p.items()} for p in search.cv_results_["params"]]
    default = "neg_log_loss" if is_classifier else "neg_mean_squared_error"
    reference = GridSearchCV(
        plain, grid, cv=search.cv, scoring=scoring or search.scoring or default
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return reference.fit(X, y, **fit_params)


def split_scores(search):
    return np.array(
        [search.cv_results_[f"split{i}_test_score"] for i in range(search.n_splits_)]
    )


def assert_as_defined(search, X, y, rtol=1e-6, scoring=None, **fit_params):
    reference = by_definition(search.fit(X, y, **fit_params), X, y, scoring, **fit_params)
    assert_allclose(split_scores(search), split_scores(reference), rtol=rtol)
    for key in ("mean_test_score", "std_test_score"):
        scale = abs(reference.best_score_)
        assert_allclose(
            search.cv_results_[key], reference.cv_results_[key], rtol, rtol * scale
        )
    assert search.best_params_ == reference.best_params_
    assert search.best_score_ == pytest.approx(reference.best_score_, rel=rtol)
    assert_array_equal(theta_of(search), theta_of(reference.best_estimator_))
    return reference


@pytest.fixture
def single_fits(monkeypatch):
    """The candidates that were not fitted together with others."""
    calls, fit = [], Fitter.fit
    monkeypatch.setattr(Fitter, "fit", lambda *args: calls.append(args[2]) or fit(*args))
    return calls


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("is_plain", [True, False])
def test_scores_winner_and_refit(kind, grid, storage, is_plain, rng, single_fits):
    X, y = make(kind, 120, 4)
    weights = {} if is_plain else {"sample_weight": rng.integers(0, 4, 120) * 0.7}
    search = searcher(kind, **GRIDS[grid], cv=3, fit_intercept=is_plain)
    reference = assert_as_defined(search, storage(X), y, **weights)
    assert_array_equal(
        search.cv_results_["rank_test_score"], reference.cv_results_["rank_test_score"]
    )
    assert not any(candidate.l1 or candidate.l2 for candidate in single_fits)


def test_the_layout_is_that_of_a_grid_search():
    X, y = make("linear")
    grid = {"l2": [3, 0.5], "l1": [0.0, 1.0, 1e4]}
    ours = searcher("linear", **grid).fit(X, y).cv_results_
    theirs = GridSearchCV(estimator("linear"), grid).fit(X, y).cv_results_
    assert list(ours) == [*theirs, "mean_n_iter", "outcome", "mean_n_nonzero"]
    assert ours["params"] == theirs["params"]
    frame = pd.DataFrame(ours)
    assert frame["param_l1"].tolist() == [0, 0, 1, 1, 1e4, 1e4]
    assert frame["mean_n_nonzero"].tolist() == [5, 5, 5, 5, 0, 0]
    assert set(frame["outcome"]) == {"converged"}


SPLITTERS = {
    "groups": GroupKFold(4),
    "one group out": model_selection.LeaveOneGroupOut(),
    "repeats": model_selection.RepeatedKFold(n_splits=3, n_repeats=3, random_state=0),
    "shuffles": model_selection.ShuffleSplit(
        7, train_size=0.5, test_size=0.3, random_state=0
    ),
    "time series": model_selection.TimeSeriesSplit(3, gap=5, max_train_size=70),
    "many": KFold(23),
    "bootstrap": [
        (np.arange(300) ** 2 % 150 + k, np.arange(200, 300).repeat(2)) for k in (0, 9)
    ],
    "masks": [(np.arange(300) % 3 > 0, np.arange(300) % 3 == 0)],
    "from the end": [(list(range(-200, 0)), list(range(150)))],
}


@pytest.mark.parametrize("kind", ["linear", "binary"])
@pytest.mark.parametrize("name", SPLITTERS)
def test_any_splitter(kind, name):
    groups = {"groups": np.arange(300) % 7} if "group" in name else {}
    assert_as_defined(searcher(kind, l2=[1, 50], cv=SPLITTERS[name]), *make(kind), **groups)


def test_a_random_splitter_keeps_its_splits_when_the_grid_grows(rng):
    X = rng.normal(size=(200, 3))
    y = X.sum(axis=1) + 1e-3 * rng.normal(size=200)

    def splitter():
        return KFold(3, shuffle=True, random_state=np.random.RandomState(0))

    search = searcher("linear", cv=splitter()).fit(X, y)
    assert search.best_params_["l2"] < 1e-2
    reference = by_definition(search.set_params(cv=splitter()), X, y)
    assert_allclose(split_scores(search), split_scores(reference), rtol=1e-6)


def shrinkage(model, X, y, sample_weight=None):
    """A scorer that needs the model itself, and the rows as they were given."""
    return (
        model.score(X, y, sample_weight) - 0.01 * np.abs(model.coef_).sum() + X["b"].mean()
    )


SCORERS = {
    "linear": [
        "r2",
        "neg_root_mean_squared_error",
        "neg_mean_absolute_error",
        "explained_variance",
    ],
    "binary": ["accuracy", "roc_auc", metrics.make_scorer(metrics.f1_score, pos_label="x")],
    "multinomial": ["accuracy", "balanced_accuracy", "roc_auc_ovr"],
}


@pytest.mark.parametrize(
    ("kind", "scoring"), [(k, s) for k in KINDS for s in [*SCORERS[k], shrinkage]]
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_any_scorer(kind, scoring, is_weighted, rng):
    X, y = make(kind, 200, 3)
    X = pd.DataFrame(X, columns=list("abc"), index=rng.permutation(200))
    y = pd.Series(y if kind == "linear" else np.array(list("xyz"))[y], index=X.index)
    weights = {"sample_weight": rng.uniform(size=200)} if is_weighted else {}
    assert_as_defined(searcher(kind, l2=[1, 300], scoring=scoring, cv=3), X, y, **weights)


@pytest.mark.parametrize("grid", ["l2", "l1", "rates"])
@pytest.mark.parametrize("scoring", [None, "r2", "neg_median_absolute_error"])
def test_several_outputs_in_different_units(grid, scoring, rng):
    X, y = make("linear", 100)
    y = np.column_stack([y + 50, 1e-3 * targets("linear", X, rng), X[:, 0] ** 2])
    assert_as_defined(searcher("linear", **GRIDS[grid], scoring=scoring), X, y)


@pytest.mark.parametrize("kind", ["binary", "multinomial"])
@pytest.mark.parametrize("class_weight", ["balanced", {0: 5.0}])
@pytest.mark.parametrize("grid", ["both", "rates"])
def test_class_weights_are_those_of_each_fold(kind, class_weight, grid, rng):
    X, y = make(kind, 200)
    y[:30] = 0
    search = searcher(kind, **GRIDS[grid], class_weight=class_weight, cv=KFold(3))
    assert_as_defined(search, X, y, sample_weight=rng.lognormal(size=200))


@pytest.mark.parametrize("kind", ["linear", "binary"])
@pytest.mark.parametrize("grid", ["l2", "l1", "rates"])
def test_non_negative_coefficients(kind, grid):
    search = searcher(kind, **GRIDS[grid], positive=True)
    assert_as_defined(search, *make(kind))
    assert search.coef_.min() == 0


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("n", "d", "storage", "grid"),
    [
        (6000, 6, np.asarray, {"l2": [1e3, 1], "l1": [0, 30]}),
        (60, 400, np.asarray, {"l2": [1e-7, 1, 100]}),
        (60, 400, np.asarray, {"l1": [9, 5, 3, 2]}),
        (300, 200, np.asfortranarray, {"l1": [30, 10, 5]}),
        (900, 5000, sparse.csr_array, {"l2": [10, 1]}),
        (900, 5000, sparse.csr_array, {"l1": [6, 4], "l2": [0.1]}),
    ],
    ids=[
        "tall",
        "wide ridge",
        "wide lasso",
        "working sets",
        "sparse ridge",
        "sparse lasso",
    ],
)
def test_other_shapes(kind, n, d, storage, grid, rng):
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < (0.08 if d > 1000 else 1))
    y = targets(kind, X[:, :5], rng)
    assert_as_defined(searcher(kind, **grid, cv=3), storage(X), y, rtol=2e-4)


@pytest.mark.parametrize("n_classes", [3, 4])
@pytest.mark.parametrize("grid", ["l2", "l1", "rates"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_fold_that_lacks_a_class(n_classes, grid, class_weight):
    X, y = make("multinomial" if n_classes == 4 else "binary", 150)
    y = 2 * y
    y[:6] = 1  # only the first fold tests on it, and it alone does not train on it

    def labelled_log_loss(model, X, y):
        p = pd.DataFrame(model.predict_proba(X), columns=model.classes_)
        p = p.reindex(columns=np.unique([1, *model.classes_]), fill_value=0.0)
        return -metrics.log_loss(y, p, labels=p.columns)

    search = searcher("binary", **GRIDS[grid], cv=KFold(3), class_weight=class_weight)
    assert_as_defined(search, X, y, scoring=labelled_log_loss)
    if grid != "l1":  # where balanced classes tie, once every coefficient is zero
        assert_as_defined(search.set_params(scoring="accuracy"), X, y)


def test_a_fold_of_one_class_is_left_out_and_named():
    X, y = make("binary")
    y[:75] = 0
    splits = list(model_selection.TimeSeriesSplit(3).split(X))
    with pytest.warns(
        UserWarning, match="leave out splits with no score: 0.*two classes"
    ) as said:
        search = searcher("binary", l2=[1, 50], cv=splits).fit(X, y)
    assert len(said) == 1
    reference = by_definition(clone(search).set_params(cv=splits[1:]).fit(X, y), X, y)
    assert_allclose(
        search.cv_results_["mean_test_score"], reference.cv_results_["mean_test_score"]
    )


def fold_models(search, X, y):
    """Return the model of each candidate on a search's only split."""
    models = []

    def keep(model, X, y):
        models.append(model)
        return 0.0

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*The refit at")
        search.set_params(scoring=keep).fit(X, y)
    return models


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [1e4, 1e12, 1e140])
@pytest.mark.parametrize("shape", [(400, 4), (40, 100), (70_000, 4)])
def test_held_out_rows_have_no_say(kind, size, shape, rng):
    (X, y), n = make(kind, *shape), shape[0] * 3 // 4
    X[n + 1, 0], X[n + 2] = size, -size * rng.random(shape[1])
    y[n + 3] = size if kind == "linear" else y[n + 3]
    search = searcher(kind, l1=[0, 2], l2=[1], cv=[(np.arange(n), np.arange(n, len(y)))])
    for model in fold_models(search, X, y):
        assert_allclose(
            theta_of(model), theta_of(clone(model).fit(X[:n], y[:n])), atol=5e-4
        )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [1e5, 1e11])
def test_an_outlier_among_the_folds(kind, size):
    X, y = make(kind)
    X[7, 1] = size
    search = searcher(
        kind, l1=[0, 3], l2=[1, 30], scoring="r2" if kind == "linear" else None
    )
    reference = by_definition(search.fit(X, y), X, y)
    assert_allclose(split_scores(search), split_scores(reference), rtol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("l1", [0.0, 5.0])
def test_each_line_takes_the_textbook_steps(kind, l1):
    X, y = make(kind)
    cv = [(np.arange(200), np.arange(200, 300))]
    search = searcher(kind, [0.01, 0.2, 0.7], l2=2.0, l1=l1, tol=0, max_iter=25, cv=cv)
    models = fold_models(search, X, y)
    assert [model.alpha for model in models] == search.alpha
    for model in models:
        theta, curve = plain_loop(kind, X[:200], y[:200], model.alpha, 25, l2=2.0, l1=l1)
        assert_allclose(theta_of(model), theta, atol=1e-13)
        assert_allclose(model.loss_curve_, curve, rtol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("init", ["zeros", "random"])
def test_each_line_stops_where_a_single_fit_does(kind, init):
    X, y = make(kind)
    cv = [(np.arange(200), np.arange(200, 300))]
    search = searcher(
        kind, [0.02, 0.3, 1.0], max_iter=400, init=init, random_state=0, cv=cv
    )
    models = fold_models(search, X, y)
    assert {model.converged_ for model in models} == {True, False}
    for model in models:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            alone = clone(model).fit(X[:200], y[:200])
        assert (model.n_iter_, model.converged_) == (alone.n_iter_, alone.converged_)
        assert_allclose(theta_of(model), theta_of(alone), atol=1e-12)


def as_memory_map(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("grid", ["both", "rates"])
@pytest.mark.parametrize("storage", ["memory map", "dask", "device", "float32", "integers"])
def test_any_storage(kind, grid, storage, tmp_path):
    X, y = make(kind, 200, 3)
    X = np.round(4 * X) / (1 if storage == "integers" else 4)
    params = GRIDS[grid] | ({"alpha": [0.01, 0.05]} if grid == "rates" else {})
    expected = searcher(kind, **params, cv=2).fit(X, y)
    stored = {
        "memory map": lambda: as_memory_map(X, tmp_path),
        "dask": lambda: da.from_array(X, chunks=(70, 3)),
        "device": lambda: array_api_strict.asarray(X),
        "float32": lambda: X.astype(np.float32),
        "integers": lambda: X.astype(np.int8),
    }[storage]()
    with config_context(array_api_dispatch=storage == "device"):
        search = clone(expected).fit(stored, y)
    assert_allclose(split_scores(search), split_scores(expected), rtol=1e-6)
    assert search.best_params_ == expected.best_params_


@pytest.mark.parametrize(
    "scoring", [None, "roc_auc", lambda model, X, y: model.score(X, y)]
)
def test_groups_stay_with_their_rows_through_a_dask_merge(scoring, rng):
    X, y = make("binary", 400, 2)
    rows = pd.DataFrame({"a": X[:, 0], "key": rng.permutation(400), "y": y})
    more = pd.DataFrame(
        {
            "b": X[:, 1],
            "key": rows["key"],
            "site": np.array(list("pqrs"))[np.arange(400) % 4],
        }
    )
    frame = dd.from_pandas(rows, 3).merge(
        dd.from_pandas(more.sample(frac=1, random_state=0), 4)
    )
    search = searcher(
        "binary", l2=[1, 30], cv=model_selection.LeaveOneGroupOut(), scoring=scoring
    )
    expected = clone(search).fit(X, y, groups=more["site"])
    search.fit(frame[["a", "b"]], frame["y"], groups=frame["site"])
    assert_allclose(split_scores(search), split_scores(expected), rtol=1e-6)


def hard_columns(rng, n):
    X = rng.normal(size=(n, 3))
    levels = np.eye(9)[np.minimum(rng.geometric(0.45, n), 9) - 1]
    year = rng.integers(2000, 2025, (n, 1)) ** np.arange(1.0, 3)
    return np.column_stack([X, levels, year, 1.7e9 + 1e7 * rng.random(n)])


@pytest.mark.parametrize("shape", ["plain", "hard", "wide", "sparse", "outlier"])
@pytest.mark.parametrize("extras", ["none", "weights", "outputs", "no intercept"])
def test_leave_one_out_is_exact(shape, extras, rng):
    X = (
        hard_columns(rng, 30)
        if shape == "hard"
        else rng.normal(size=(30, 90 if shape == "wide" else 4))
    )
    y = X[:, 0] + 100 + rng.normal(size=30)
    X[3, 1] *= 1e7 if shape == "outlier" else 1
    X = sparse.csr_array(X * (X > 0)) if shape == "sparse" else X
    y = np.column_stack([y, rng.normal(size=30)]) if extras == "outputs" else y
    weights = {"sample_weight": rng.lognormal(size=30)} if extras == "weights" else {}
    search = searcher(
        "linear",
        l2=[0, 1e-4, 1, 1e5],
        cv=LeaveOneOut(),
        fit_intercept=extras != "no intercept",
    )
    reference = by_definition(search.fit(X, y, **weights), X, y, **weights)
    errors, expected = (np.sqrt(-split_scores(s)) for s in (search, reference))
    assert_allclose(errors, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("shape", [(3000, 20), (150, 8000)])
def test_leave_one_out_makes_no_fit_for_a_row(shape, monkeypatch):
    X, y = make("linear", *shape)
    monkeypatch.delattr("sklearn_gd._search.search.fit_all")
    l2 = np.logspace(-2, 5, 15)
    search = searcher("linear", l2=l2, cv=LeaveOneOut()).fit(X, y)
    reference = RidgeCV(l2, store_cv_results=True).fit(X, y)
    assert_allclose(-split_scores(search), reference.cv_results_, rtol=1e-5, atol=1e-10)
    assert search.best_params_ == {"l2": reference.alpha_}


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("linear", {"l1": [1, 9]}),
        ("linear", {"l2": [1, 9], "scoring": "neg_max_error"}),
        ("binary", {"l2": [1, 9], "scoring": "accuracy"}),
    ],
)
def test_leave_one_out_of_anything_else(kind, params):
    assert_as_defined(searcher(kind, **params, cv=LeaveOneOut()), *make(kind, 25, 3))


@pytest.mark.parametrize("has_twins", [False, True])
def test_rates_on_wide_rows_with_no_penalty(has_twins, rng):
    X, y = rng.normal(size=(24, 200)), rng.normal(size=24)
    X -= X.mean(axis=0)
    if has_twins:  # with different targets, so that no fit is exact
        X[12:] = X[:12]
    search = searcher("linear", alpha=[0.01, 0.03], cv=KFold(3), tol=1e-6)
    reference = by_definition(search.fit(X, y), X, y)
    assert_allclose(split_scores(search), split_scores(reference), rtol=1e-8)
    assert list(search.cv_results_["outcome"]) == ["converged"] * 2
