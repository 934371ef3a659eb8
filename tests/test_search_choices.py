"""Automatic grids, the choice among candidates, and what a search says and refuses."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.callback import FitCallback, ProgressBar
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import make_scorer
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from sklearn_gd import DivergenceError, alpha_table
from sklearn_gd._search.scoring import Scorer
from tests.reference import KINDS, estimator, make
from tests.test_search import assert_as_defined, searcher, split_scores

USUAL_RATES = [0.001, 0.01, 0.1, 1, 10]


def column(search, name):
    return np.array([params[name] for params in search.cv_results_["params"]])


@pytest.mark.parametrize("kind", ["linear", "binary"])
@pytest.mark.parametrize(
    ("params", "searched", "l2"),
    [
        ({}, ["l2"], None),
        ({"l1": 0.5}, ["l2"], None),
        ({"l1": "auto"}, ["l1"], 0.0),
        ({"l1": [1, 2]}, ["l1"], 0.0),
        ({"l1": "auto", "l2": "auto"}, ["l1", "l2"], None),
        ({"alpha": [0.5, 1]}, ["alpha"], "default"),
        ({"l2": 4.0}, [], 4.0),
    ],
)
def test_what_each_call_searches(kind, params, searched, l2):
    X, y = make(kind)
    search = searcher(kind, **params).fit(X, y)
    assert list(search.best_params_) == searched
    plain = estimator(kind, **params | search.best_params_)
    plain.set_params(**{} if l2 in (None, "default") else {"l2": l2})
    assert_array_equal(search.coef_, plain.fit(X, y).coef_)
    assert search.penalty == plain.penalty


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("params", [{}, {"l1": "auto"}, {"l1": "auto", "l2": "auto"}])
def test_an_automatic_grid_follows_the_units_and_the_weights(kind, params):
    X, y = make(kind, 100, 8)
    y_unit = 1e-4 if kind == "linear" else 1
    search = searcher(kind, **params).fit(X, y)
    other = clone(search).fit(700 * X + 1e5, y * y_unit, np.full(100, 3.0))
    for name, factor in (("l1", 3 * 700 * y_unit), ("l2", 3 * 700**2)):
        if name in search.best_params_:
            # Heavier rows count as more rows, for which the weakest l2 stays as it was.
            assert column(other, name)[0] == pytest.approx(factor * column(search, name)[0])
    assert other.best_score_ == pytest.approx(search.best_score_ * y_unit**2, rel=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_an_automatic_l1_starts_where_the_first_coefficient_enters(kind):
    X, y = make(kind)
    top = column(searcher(kind, l1="auto").fit(X, y), "l1").max()
    assert not estimator(kind, l2=0, l1=top * 1.001).fit(X, y).coef_.any()
    assert estimator(kind, l2=0, l1=top * 0.999).fit(X, y).coef_.any()


@pytest.mark.parametrize("name", ["l1", "l2"])
@pytest.mark.parametrize("noise", [1e-4, 1.0, 30.0])
@pytest.mark.parametrize("units", [1.0, np.logspace(-4, 6, 20)], ids=["alike", "raw"])
def test_an_automatic_grid_scores_as_well_as_a_vast_one(name, noise, units, rng):
    X = rng.normal(size=(60, 20))
    y = X[:, :4].sum(axis=1) + noise * rng.normal(size=60)
    search = searcher("linear", **{name: "auto"}).fit(X * units, y)
    vast = searcher("linear", **{name: np.logspace(18, -12, 61)}).fit(X * units, y)
    assert search.best_score_ > 1.05 * vast.best_score_
    assert (np.diff(column(search, name)) < 0).all()


def test_only_an_automatic_grid_is_extended(rng):
    X = rng.normal(size=(200, 3))
    y = X.sum(axis=1) + 0.01 * rng.normal(size=200)
    usual = searcher("linear").fit(X, y + rng.normal(size=200))
    search = searcher("linear")
    assert_as_defined(search, X, y)
    assert search.best_params_["l2"] < column(usual, "l2").min()
    given = searcher("linear", l2=[100, 10]).fit(X, y)
    assert column(given, "l2").tolist() == [100, 10]
    assert given.best_params_ == {"l2": 10}


@pytest.mark.parametrize("name", ["l1", "l2"])
def test_one_standard_error(name):
    X, y = load_diabetes(return_X_y=True)
    best = searcher("linear", **{name: "auto"}).fit(X, y)
    search = clone(best).set_params(select="1se").fit(X, y)
    scores = split_scores(best)
    least = best.best_score_ - scores[:, best.best_index_].std(ddof=1) / np.sqrt(5)
    expected = column(best, name)[scores.mean(axis=0) >= least].max()
    assert search.best_params_[name] == expected > best.best_params_[name]
    assert search.best_score_ == pytest.approx(scores.mean(axis=0)[search.best_index_])
    assert_array_equal(
        search.coef_, estimator("linear", **{name: expected}).fit(X, y).coef_
    )


def test_the_usual_rates_choose_the_quickest_in_silence():
    X, y = load_breast_cancer(return_X_y=True)
    search = searcher("binary", [*USUAL_RATES, 3], max_iter=3000).fit(scale(X), y)
    table = search.cv_results_
    assert table["outcome"].tolist() == ["too slow"] * 3 + ["converged"] * 3
    assert search.best_params_ == {"alpha": 10}
    assert search.converged_
    assert table["rank_test_score"][3:].tolist() == [3, 1, 2]


def test_an_unfinished_rate_wins_only_if_tol_is_zero(rng):
    X, y = rng.normal(size=(60, 20)), rng.normal(size=60)  # so stopping early pays
    search = searcher("linear", [1e-5, 0.3], max_iter=2000)
    assert search.fit(X, y).best_params_ == {"alpha": 0.3}
    assert search.cv_results_["mean_test_score"].argmax() == 0
    assert search.set_params(tol=0).fit(X, y).best_params_ == {"alpha": 1e-5}


def test_one_rate_that_is_too_slow_leaves_the_choice_to_the_scores():
    X, y = load_breast_cancer(return_X_y=True)
    search = searcher("binary", 0.1, l2=[1000, 1], max_iter=1000)
    with pytest.warns(ConvergenceWarning, match="refit.*too slow"):
        assert search.fit(scale(X), y).best_params_ == {"l2": 1}
    with pytest.warns(
        ConvergenceWarning, match=r"did not converge at .*{'alpha': 0.1, 'l2': 1}"
    ):
        assert (
            search.set_params(alpha=[0.01, 0.1]).fit(scale(X), y).best_params_["l2"] == 1000
        )


def test_a_scorers_warnings_become_one():
    X, y = make("linear")
    with pytest.warns(
        UserWarning, match="scorer warned: Precision is ill-defined"
    ) as caught:
        searcher("binary", l2=[1e4, 1e5], scoring="precision").fit(X, y > 3)
    assert len(caught) == 1


def test_a_metric_gets_the_users_series_and_what_it_requests(rng):
    (X, y), weight, groups = make("linear"), rng.uniform(size=300), np.arange(300) % 4

    def worst_group(truth, predicted, groups, sample_weight=None):
        assert sample_weight is None
        return -(truth - predicted).abs().groupby(groups).mean().max()

    with sklearn.config_context(enable_metadata_routing=True):
        scoring = make_scorer(worst_group).set_score_request(
            groups=True, sample_weight=False
        )
        search = searcher("linear", l2=[9], cv=GroupKFold(2), scoring=scoring)
        search.fit(X, pd.Series(y), weight, groups)
    for score, (train, test) in zip(
        split_scores(search), GroupKFold(2).split(X, y, groups), strict=True
    ):
        model = estimator("linear", l2=9).fit(X[train], y[train], weight[train])
        assert score == pytest.approx(
            worst_group(pd.Series(y[test]), model.predict(X[test]), groups[test])
        )


@pytest.mark.parametrize("scoring", [None, "r2"])
def test_a_test_fold_of_no_weight_is_left_out(scoring):
    with pytest.warns(UserWarning, match="splits with no score: 0"):
        searcher("linear", l2=[1], scoring=scoring).fit(
            *make("linear"), np.arange(300) >= 60
        )


def test_a_rate_that_diverges_fails_alone():
    X, y = load_diabetes(return_X_y=True)
    search = searcher("linear", [0.3, 1, 1e300]).fit(scale(X), y)
    assert search.cv_results_["outcome"].tolist() == ["converged", "diverged", "diverged"]
    assert np.isnan(search.cv_results_["mean_test_score"][1:]).all()
    alone = searcher("linear", [0.3]).fit(scale(X), y)
    assert search.best_score_ == pytest.approx(alone.best_score_, rel=1e-12)


def test_if_every_rate_diverges_the_error_names_some_that_work():
    X, y = make("linear")
    search = searcher("linear", [1, 10])
    with pytest.raises(DivergenceError, match=r"every rate.*Try alpha=\[") as caught:
        search.fit(30 * X, y)
    assert not hasattr(search, "cv_results_")
    rates = str(caught.value).split("[")[1].split("]")[0].split(",")
    search.set_params(alpha=list(map(float, rates))).fit(30 * X, y)
    assert search.cv_results_["outcome"][-1] == "converged"


@pytest.mark.parametrize(
    ("params", "text"),
    [
        ({"alpha": [1e-4, 1e-3], "max_iter": 50}, "too slow.*No rate converged"),
        ({"l2": [0, 1]}, r"did not converge at {'l2': 0} \(no minimum\)"),
        ({"l2": [1, 2], "max_iter": 1}, "refit.*max_iter.*some splits"),
    ],
)
def test_one_search_gives_one_warning(params, text):
    X, y = load_breast_cancer(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match=text) as caught:
        searcher("binary", **params).fit(scale(X), y)
    assert [warning.filename for warning in caught] == [__file__]


def test_scorers_that_fail_or_take_no_weights():
    X, y = make("linear")
    with pytest.raises(ValueError, match=r"No candidate has a score.*ZeroDivisionError"):
        searcher("linear", l2=[1], scoring=lambda *_: 1 / 0).fit(X, y)
    with pytest.raises(ValueError, match="one number"):
        searcher("linear", l2=[1], scoring=lambda *_: {"a": 1}).fit(X, y)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        searcher("linear", l2=[1], scoring="neg_max_error").fit(X, y, np.arange(300))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"l2": []}, "l2 must list one or more"),
        ({"l2": [1, -1]}, "l2 must list.*zero or more"),
        ({"l1": [np.nan]}, "l1 must list.*finite"),
        ({"l1": [[1, 2]]}, "l1 must list"),
        ({"alpha": [0.1, 0]}, "alpha must list.*positive"),
        ({"alpha": [0.1], "direction": "accelerated"}, "needs alpha='auto'"),
        ({"l2": "automatic"}, "'l2' parameter of GDLinearRegressionCV"),
        ({"scoring": ["r2"]}, "'scoring' parameter"),
        ({"cv": []}, "no splits"),
        ({"cv": [([0, 1], [])]}, "Split 0 of cv has no test rows"),
        ({"cv": [([0, 300], [1])]}, "training rows of split 0.*300 rows"),
        ({"cv": GroupKFold()}, "'groups' parameter should not be None"),
        ({"cv": LeaveOneOut(), "l1": np.arange(1.0, 4000)}, "past the limit of 1,000,000"),
    ],
)
def test_bad_parameters_leave_the_last_fit(params, message):
    X, y = make("linear")
    search = searcher("linear", l2=[1, 2]).fit(X, y)
    before = search.coef_, search.cv_results_
    with pytest.raises(ValueError, match=message):
        search.set_params(**params).fit(X, y)
    assert search.coef_ is before[0]
    assert search.cv_results_ is before[1]


@pytest.mark.parametrize("params", [{}, {"l2": [1]}, {"alpha": [0.1]}])
def test_a_missing_value_is_named_even_in_a_row_that_no_split_uses(params):
    X, y = make("linear")
    X[299, 2] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*column 2"):
        searcher("linear", **params, cv=[([0, 1, 2], [3])]).fit(X, y)


def test_tools_for_one_model_say_how_to_pass_the_chosen_one():
    with pytest.raises(TypeError, match=r"GDLinearRegression\(\*\*search.best_params_\)"):
        alpha_table(searcher("linear"), *make("linear"))


def test_a_search_selects_features_and_pickles():
    X, y = make("linear", 200, 3)
    X = np.column_stack([X, make("linear", 200, 30, seed=1)[0]])
    search = searcher("linear", l1="auto", select="1se").fit(X, y)
    assert_array_equal(
        SelectFromModel(search, prefit=True).get_support(), search.coef_ != 0
    )
    stored = pickle.dumps(search)
    assert b"sklearn_gd._" not in stored
    assert_array_equal(pickle.loads(stored).predict(X), search.predict(X))


@pytest.mark.parametrize("inner", [GroupKFold(3), KFold(3)])
def test_groups_and_weights_are_routed_through_a_nested_search(inner, rng):
    (X, y), groups, weight = make("linear"), np.arange(300) % 11, rng.uniform(size=300)
    search, expected = searcher("linear", l2=[1, 300], cv=inner), []
    for train, test in GroupKFold(2).split(X, y, groups):
        given = groups[train] if isinstance(inner, GroupKFold) else None
        search.fit(X[train], y[train], weight[train], given)
        expected.append(search.score(X[test], y[test], weight[test]))
    with sklearn.config_context(enable_metadata_routing=True):
        if isinstance(inner, KFold):
            search.set_fit_request(groups=False)
        search.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        params = {"groups": groups, "sample_weight": weight}
        scores = cross_val_score(
            make_pipeline(search), X, y, cv=GroupKFold(2), params=params
        )
    assert_allclose(scores, expected)


class Recorder(FitCallback):
    def __init__(self):
        self.events = []

    def setup(self, estimator, context):
        pass

    def teardown(self, estimator, context):
        pass

    def on_fit_task_begin(self, estimator, context):
        self.events.append(("begin", context.task_name))

    def on_fit_task_end(self, estimator, context):
        self.events.append(("end", context.task_name))


def test_callbacks_hear_of_the_search_and_then_of_each_step():
    recorder = Recorder()
    search = searcher("binary", l2=[1, 2, 3]).set_callbacks(recorder).fit(*make("binary"))
    ends = [name for event, name in recorder.events if event == "end"]
    assert ends == ["fits"] * 15 + ["search"] + ["step"] * search.n_iter_ + ["fit"]
    assert len(recorder.events) == 2 * len(ends)


def test_a_progress_bar_and_verbose(capsys):
    search = searcher("binary", l2=[1, 2], verbose=1).set_callbacks(ProgressBar())
    search.fit(*make("binary"))
    printed = capsys.readouterr().out
    assert "fitted 10 of 10" in printed
    assert "search" in printed
    assert "100%" in printed


def test_an_interrupt_leaves_the_last_fit_and_closes_the_tasks(monkeypatch):
    X, y = make("binary")
    search, recorder = searcher("binary", l2=[1, 2]).fit(X, y), Recorder()
    before = search.best_params_

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Scorer, "of_fits", interrupt)
    with pytest.raises(KeyboardInterrupt):
        search.set_params(l2=[5]).set_callbacks(recorder).fit(X, y)
    assert search.best_params_ == before
    assert recorder.events[-2:] == [("end", "search"), ("end", "fit")]


def test_searches_in_threads_agree():
    X, y = make("binary", 3000, 10)
    pipeline = make_pipeline(StandardScaler(), searcher("binary", l1=[1, 10]))
    with ThreadPoolExecutor(3) as pool:
        fitted = list(pool.map(lambda _: clone(pipeline).fit(X, y)[-1], range(3)))
    for search in fitted:
        assert_allclose(
            split_scores(search), split_scores(pipeline.fit(X, y)[-1]), rtol=1e-9
        )


@pytest.mark.parametrize(
    ("kind", "storage", "params"),
    [
        ("linear", np.asarray, {"l2": np.logspace(0, 5, 200), "cv": 25}),
        ("binary", np.asarray, {"l1": [300, 30]}),
        ("binary", np.asarray, {"alpha": [0.1, 1], "tol": 0, "max_iter": 3}),
        ("binary", sparse.csr_array, {"l2": [100], "cv": 2}),
    ],
)
def test_no_fold_is_copied(kind, storage, params, rng):
    X, y = make(kind, 150_000, 80)
    if storage is sparse.csr_array:
        columns = rng.integers(0, 6000, X.size).astype(np.int32)
        X = sparse.csr_array(
            (X.ravel(), columns, np.arange(0, X.size + 1, 80, dtype=np.int32))
        )
    tracemalloc.start()
    searcher(kind, **params).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.45 * 8 * 150_000 * 80
