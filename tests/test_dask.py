"""Dask collections give the in-memory answer, locally and on a cluster."""

import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_gd import GDLogisticRegression
from sklearn_gd._objective.data_term import DataTerm
from tests.reference import KINDS, estimator, make, theta_of

N = 3000


def unknown(values):
    array = da.from_array(values, chunks=(700, *values.shape[1:]))
    return array[da.ones(N, dtype=bool, chunks=700)]


LAYOUTS = {
    "uneven": lambda X, y, u: (da.from_array(X, ((1, 0, 2000, 999), 5)), y, u),
    "mismatched": lambda X, y, u: (
        da.from_array(X, 150),
        da.from_array(y, 1100),
        da.from_array(u, 450),
    ),
    "column-split": lambda X, y, u: (
        da.from_array(X, (1000, 2)),
        da.from_array(y, 1000),
        u,
    ),
    "unknown": lambda X, y, u: (unknown(X), unknown(y), unknown(u)),
    "frame": lambda X, y, u: (
        dd.from_pandas(pd.DataFrame(X, columns=list("abcde")), npartitions=4),
        dd.from_pandas(pd.Series(y), npartitions=3),
        dd.from_pandas(pd.Series(u), npartitions=4),
    ),
}


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(
        n_workers=2, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


def assert_matches_memory(kind, layout, **params):
    X, y = make(kind, N)
    order = np.argsort(y)  # so that chunks lack some classes
    X, y = X[order] + np.array([1e6, 0, 0, 0, 0]), y[order]
    weight = np.where(np.arange(N) < 801, 0, np.arange(N) % 3)
    weight[-1] = 5
    lazy = LAYOUTS[layout](X, y, weight)
    model, expected = estimator(kind, **params).fit(*lazy), estimator(kind, **params)
    expected.fit(X, y, weight)
    assert model.loss_curve_[-1] == pytest.approx(expected.loss_curve_[-1], rel=1e-8)
    for method in (
        ["predict"] if kind == "linear" else ["predict_proba", "decision_function"]
    ):
        predictions = getattr(model, method)(lazy[0])
        assert isinstance(predictions, da.Array)
        assert_allclose(predictions.compute(), getattr(expected, method)(X), atol=5e-3)
    assert model.score(*lazy[:2]) == pytest.approx(expected.score(X, y), abs=1e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_local_scheduler(kind, layout):
    assert_matches_memory(kind, layout)


@pytest.mark.parametrize("params", [{"l1": 30.0}, {"alpha": 0.5, "direction": "scaled"}])
def test_other_paths(params):
    assert_matches_memory("linear", "mismatched", **params)


@pytest.mark.parametrize(
    ("kind", "layout"), list(zip(KINDS, ["frame", "unknown", "column-split"], strict=True))
)
def test_cluster(client, kind, layout):
    assert_matches_memory(kind, layout)


def test_text_labels_and_balanced_classes():
    X, y = make("multinomial", N)
    labels = np.array(["x", "yy", "zzz"])[y]
    expected = GDLogisticRegression(class_weight="balanced").fit(X, labels)
    lazy = da.from_array(X, 1000), dd.from_pandas(pd.Series(labels), npartitions=2)
    model = GDLogisticRegression(class_weight="balanced").fit(*lazy)
    assert_array_equal(model.predict(lazy[0]).compute(), expected.predict(X))


def test_x_is_not_gathered_and_a_pass_is_one_round(monkeypatch):
    X, y = make("binary", 200_000)
    rounds, rounds_by_size, evaluate = [], set(), DataTerm.__call__

    def counted(cost, theta):
        before, point = len(rounds), evaluate(cost, theta)
        rounds_by_size.add((cost.rows.n_rows > len(y) / 15, len(rounds) - before))
        return point

    monkeypatch.setattr(DataTerm, "__call__", counted)
    with Callback(start=rounds.append):
        GDLogisticRegression().fit(da.from_array(X, 20_000), y)
    assert rounds_by_size == {(True, 1), (False, 0)}  # only a small sample comes here
    assert len(rounds) <= 10


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize(
    ("position", "bad", "cause"),
    [(0, np.inf, "column 4"), (1, np.nan, "y contains NaN"), (2, -1, "Negative")],
)
def test_a_bad_value_in_a_far_chunk(request, on_cluster, position, bad, cause):
    if on_cluster:
        request.getfixturevalue("client")
    data = [*make("linear", N), np.ones(N)]
    data[position].flat[-1] = bad
    with pytest.raises(ValueError, match=cause):
        estimator("linear").fit(*(da.from_array(values, 500) for values in data))


def test_mismatched_lengths():
    with pytest.raises(ValueError, match="10 rows and y has 9"):
        estimator("linear").fit(da.ones((10, 2)), da.ones(9))


def test_a_worker_is_killed_mid_fit(client, monkeypatch):
    X, y = make("binary", 10_000)
    before, calls, evaluate = client.run(os.getpid), [], DataTerm.__call__

    def killing(cost, theta):
        calls.append(theta)
        if len(calls) == 2:
            os.kill(min(before.values()), signal.SIGKILL)
        return evaluate(cost, theta)

    monkeypatch.setattr(DataTerm, "__call__", killing)
    model = GDLogisticRegression().fit(da.from_array(X, 1000), da.from_array(y, 1000))
    assert min(before.values()) not in client.run(os.getpid).values()
    assert_allclose(theta_of(model), theta_of(GDLogisticRegression().fit(X, y)), atol=1e-4)
