"""What `coef_table` refuses or leaves blank, and how it meets pipelines and frames."""

import pickle
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

from sklearn_gd import GDLinearRegression, GDLogisticRegression, coef_table
from sklearn_gd._data.rows import Rows
from sklearn_gd._inference import estimation
from tests.reference import KINDS, STORAGES, make
from tests.test_coef_table import assert_agrees, real, reference, table_of

OPTIONS = [{}, {"cov": "HC0"}, {"cov": "HC3"}, {"clusters": np.arange(300) % 37}]


def rows_of(table, terms):
    return np.resize(np.isin(table.terms, terms), len(table.coef))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    "extra", ["levels", "duplicate", "constant", "far constant", "empty"]
)
def test_dependent_columns_leave_the_other_rows_right(kind, options, storage, extra):
    X, y = make(kind, d=3)
    levels = np.eye(3)[np.arange(300) % 3]
    added, needed, lost = {
        "levels": (levels, levels[:, 1:], ["intercept", "x3", "x4", "x5"]),
        "duplicate": (1e6 * X[:, [2]], levels[:, :0], ["x2", "x3"]),
        "constant": (np.full((300, 1), 0.1), levels[:, :0], ["intercept", "x3"]),
        "far constant": (np.full((300, 1), 1e9), levels[:, :0], ["intercept", "x3"]),
        "empty": (np.zeros((300, 1)), levels[:, :0], ["x3"]),
    }[extra]
    full, reduced = np.hstack([X, added]), np.hstack([X, needed])
    table, expected = (
        table_of(kind, storage(full), y, **options),
        table_of(kind, reduced, y, **options),
    )
    frame, is_lost = table.to_frame(), rows_of(table, lost)
    assert frame[is_lost].isna().all(axis=None)
    assert_allclose(frame[~is_lost], expected.to_frame()[~rows_of(expected, lost)], 1e-6)
    assert_allclose([table.df_resid, table.aic], [expected.df_resid, expected.aic])
    (note,) = table.notes
    assert ", ".join(map(repr, lost)) in note
    assert "drop='first'" in note
    # The rows' means are determined, but not those of rows that break the dependence.
    assert_allclose(table.interval(full), expected.interval(reduced), 1e-6)
    full[:, -1] += 1 + full[:, -1].max()
    assert np.isnan(table.interval(full)).all()


@pytest.mark.parametrize("options", OPTIONS[:3])
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("is_base_level", [False, True])
@pytest.mark.parametrize("n", [300, 30_000])
def test_a_level_of_one_class_leaves_the_other_rows_right(
    options, storage, is_base_level, n
):
    X, y = make("binary", n, 3)
    is_rare = np.arange(n) < 7
    y[is_rare] = 1
    full = np.column_stack([X, is_rare ^ is_base_level])
    table = table_of("binary", storage(full), y, **options)
    expected = table_of("binary", X[7:], y[7:], **options)
    kept = slice(int(is_base_level), 4)
    assert_allclose(table.to_frame()[kept], expected.to_frame()[kept], 1e-6)
    assert_array_equal(np.isnan(table.coef), [is_base_level, 0, 0, 0, 1])
    assert "separation" in table.notes[0]
    assert_array_equal(np.isnan(table.interval(full).lower), is_rare)


def test_each_blank_row_gets_its_own_cause():
    X, y = make("binary", d=2)
    table = table_of("binary", np.column_stack([X, 0 * y + 1, y * (X[:, 0] > 0)]), y)
    assert "determine 'intercept', 'x2': " in table.notes[0]
    assert "of 'x3', because of separation" in table.notes[1]


def test_a_level_that_lacks_one_of_three_classes():
    X, y = make("multinomial", d=2)
    flag = (np.arange(300) < 60) & (y < 2)
    X = np.column_stack([X, flag])
    table = table_of("multinomial", X, y)
    assert_array_equal(np.isnan(table.coef), np.arange(8) == 7)
    with pytest.warns(Warning, match="converge"):
        limit = reference("multinomial", X, y, maxiter=24)
    assert_allclose(table.coef[:7], limit.params.T.ravel()[:7], 1e-6)
    assert_allclose(table.std_error[:7], limit.bse.T.ravel()[:7], 1e-6)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("edges", [[0.0], [-0.5, 0.5]])
def test_complete_separation_determines_nothing(options, edges):
    X, _ = make("binary", d=2)
    table = table_of("binary", X, np.digitize(X[:, 0], edges), **options)
    assert table.to_frame().isna().all(axis=None)
    assert "separation" in repr(table)


@pytest.mark.parametrize("cov", ["HC0", "HC2", "HC3"])
def test_a_level_of_one_row_has_no_robust_error(cov):
    X, y = make("linear", d=2)
    table = table_of("linear", np.column_stack([X, np.arange(300) == 0]), y, cov=cov)
    expected = reference("linear", X[1:], y[1:], cov_type=cov)
    assert_agrees(table, expected, slice(3))
    assert np.isfinite(table.coef[3])
    assert np.isnan(table.std_error[3])
    assert "no robust standard error for 'x2'" in table.notes[0]


@pytest.mark.parametrize("options", [*OPTIONS[1:], {"clusters": np.arange(300) % 3}])
@pytest.mark.parametrize("storage", STORAGES)
def test_a_base_level_of_one_row_or_cluster_leaves_only_contrasts_without_it(
    options, storage
):
    X, y = make("linear", d=2)
    is_base = options.get("clusters", np.arange(300)) == 0
    levels = np.eye(2)[np.arange(300) % 2] * ~is_base[:, None]
    table = table_of("linear", storage(full := np.hstack([X, levels])), y, **options)
    assert_array_equal(np.isnan(table.std_error), [1, 0, 0, 1, 1])
    assert_array_equal(np.isnan(table.interval(full).lower), is_base)


def test_few_clusters_leave_every_error_in_place():
    (X, y), labels = make("linear", d=9), np.arange(300) % 4
    expected = reference("linear", X, y, cov_type="cluster", cov_kwds={"groups": labels})
    assert_agrees(table_of("linear", X, y, clusters=labels), expected)


def test_wide_bounds_hide_no_separation():
    X, y = make("binary", d=2)
    X = np.column_stack([X, y * (X[:, 0] > 1)])
    assert np.isnan(table_of("binary", X, y, bounds=(-100, 100)).coef[3])


def test_bounds_on_dependent_columns_are_active_only_together(rng):
    X = rng.normal(size=(100, 2))[:, [0, 1, 1]]
    y = X[:, 0] + X[:, 1] + rng.normal(size=100)
    table = table_of("linear", X, y, bounds=([0, 0, -9], [9, 9, 0]))
    assert_array_equal(np.isnan(table.coef), [0, 0, 1, 1])
    with pytest.raises(ValueError, match="bound is active"):
        table_of("linear", X, y, bounds=(-9, [9, 0, 0]))


def test_an_exact_fit_in_float32():
    X = make("linear", d=2)[0].astype(np.float32)
    assert "exact" in table_of("linear", X, X.sum(axis=1)).notes[0]


@pytest.mark.parametrize("kind", KINDS)
def test_effects_for_the_clusters_have_no_clustered_error(kind):
    (X, y), labels = make(kind, 900, 2), np.arange(900) % 10
    X = np.column_stack([X, np.eye(10)[labels, 1:]])
    table = table_of(kind, X, y, clusters=labels)
    expected = reference(kind, X, y, cov_type="cluster", cov_kwds={"groups": labels})
    slopes = rows_of(table, ["x0", "x1"])
    assert_allclose(table.std_error[slopes], expected.bse.T.ravel()[slopes], 1e-6)
    assert np.isnan(table.std_error[~slopes]).all()
    assert "only 10 clusters" in table.notes[1]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize(("slope", "level"), [(0.3, 0), (0, 0.1), (0, 0), (0.3, 1e6)])
def test_an_exact_fit_has_no_tests(options, slope, level):
    X, _ = make("linear", d=2)
    table = table_of("linear", X, slope * X[:, 0] + level, **options)
    assert_array_equal(table.std_error, 0)
    assert np.isnan([*table.p_value, table.aic]).all()
    assert_allclose(table.r_squared, 1 if slope else np.nan)
    assert "exact" in table.notes[0]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (GDLogisticRegression(), {}, r"l2=0.*GDLogisticRegression\(\) has l2=1"),
        (GDLinearRegression(l1=1), {}, "l1=0"),
        (GDLogisticRegression(l2=0, class_weight="balanced"), {}, "class_weight=None"),
        (GDLinearRegression(bounds=([-9, 5], 9)), {}, "bound is active on 'x1'"),
        (GDLinearRegression(max_iter=0), {}, "max_iter"),
        (None, {"cov": "robust"}, "cov must be"),
        (None, {"level": 95}, "between 0 and 1"),
        (None, {"sample_weight": np.ones(300)}, "Say what the weights are"),
        (None, {"weights_are": "frequency"}, "needs sample_weight"),
        (None, {"sample_weight": 0.01, "weights_are": "frequency"}, "Too few rows: 3 "),
        (
            None,
            {"sample_weight": 0.5, "weights_are": "frequency", "cov": "HC3"},
            "at least 1",
        ),
        (
            None,
            {"sample_weight": np.arange(300) < 3, "weights_are": "precision"},
            "Too few rows",
        ),
        (None, {"clusters": "firm"}, r"frame\['firm'\]"),
        (None, {"clusters": [np.nan, "a", "b"] * 100}, "missing labels"),
        (None, {"clusters": np.zeros(300)}, "at least 2 clusters"),
        (None, {"clusters": np.arange(300), "cov": "HC3"}, "one form"),
        (None, {"clusters": np.arange(299)}, "clusters has 299"),
        (None, {"clusters": np.ones((300, 2))}, "one label for each row"),
        (None, {"clusters": [np.nan, *range(299)]}, "missing labels"),
        (None, {"clusters": pd.array([None, "a", "b"] * 100, "string")}, "missing labels"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(ValueError, match=message):
        coef_table(model or GDLinearRegression(), *make("binary", d=2), **options)


def test_too_many_columns_are_refused_before_the_fit(monkeypatch):
    monkeypatch.delattr(Rows, "reduce")
    with pytest.raises(ValueError, match="limited to 5,000 columns, and this has 5,001"):
        table_of("linear", sparse.eye_array(6000, 5001, format="csr"), np.arange(6000))


def test_how_the_estimator_descends_does_not_matter():
    X, y, _ = real("binary")
    model = GDLogisticRegression(1e3, l2=5, penalty_factor=np.zeros(4), max_iter=1, tol=0.1)
    assert_agrees(coef_table(model, X, y), reference("binary", X, y))
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("threshold", [0, 1])
def test_names_and_new_rows_go_through_a_pipeline(threshold):
    X, y, firms = real("linear")
    frame = X.assign(firm=firms)
    encoder = make_column_transformer(
        (OneHotEncoder(drop="first"), ["firm"]),
        remainder="passthrough",
        sparse_threshold=threshold,
        verbose_feature_names_out=False,
    )
    table = coef_table(make_pipeline(encoder, GDLinearRegression()), frame, y)
    dummies = pd.get_dummies(firms, "firm", drop_first=True, dtype=float).join(X)
    expected = reference("linear", dummies, y)
    assert table.terms == ["intercept", *dummies]
    assert_agrees(table, expected)
    ends = pickle.loads(pickle.dumps(table)).interval(frame)
    assert_allclose(ends, expected.get_prediction().conf_int().T, 1e-6)


def test_new_rows_are_checked():
    X, y, _ = real("binary")
    table = table_of("binary", X, y)
    for new, kind, message in [
        (X.iloc[:, ::-1], "mean", "same order"),
        (X.assign(age=np.nan), "mean", "NaN.*'age'"),
        (X, "prediction", "no interval"),
        (X, "median", "kind must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            table.interval(new, kind)


def test_names_stay_text():
    X, y = make("multinomial", d=2)
    X = pd.DataFrame(X, columns=["<b>a</b>", "$b$ & {c}"]).assign(**{"<i>": 0.0})
    table = table_of("multinomial", X, np.array(["<u>", "<v>", "<w>"])[y])
    assert "$b$ & {c}" in repr(table)
    page = table._repr_html_()
    assert page.count("&lt;b&gt;a&lt;/b&gt;") == 2
    assert not any(f"<{tag}>" in page for tag in "biuvw")


def test_a_shuffled_dask_frame_keeps_its_rows_together(rng):
    X, y, firms = real("linear")
    frame = X.assign(y=y, firm=firms, weight=rng.lognormal(size=len(y)))
    lazy = dd.from_pandas(frame, 4).shuffle("year")
    ours, expected = (
        table_of(
            "linear",
            f[list(X)],
            f.y,
            clusters=f.firm,
            sample_weight=f.weight,
            weights_are="sampling",
        )
        for f in (lazy, frame)
    )
    pd.testing.assert_frame_equal(ours.to_frame(), expected.to_frame(), rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [*OPTIONS, {"clusters": np.arange(300) % 3}])
def test_arrays_on_a_device(device, kind, options):
    X, y = make(kind, d=2)
    table = table_of(kind, device.put(X), device.put(y), **options)
    ends = table.interval(device.put(X))
    expected = table_of(kind, X, y, **options)
    assert_allclose(table.to_frame(), expected.to_frame(), 1e-7)
    assert_allclose(ends, expected.interval(X), 1e-7)


@pytest.mark.parametrize("kind", ["linear", "binary"])
@pytest.mark.parametrize(
    "options", [{"cov": "HC3"}, {"clusters": np.arange(400_000) % 5000}]
)
def test_no_copy_of_x(kind, options):
    X, y = make(kind, 400_000, 50)
    tracemalloc.start()
    try:
        with threadpool_limits(2):
            table_of(kind, X, y, **options)
        assert tracemalloc.get_traced_memory()[1] < X.nbytes / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", OPTIONS)
def test_two_passes_beyond_the_fit(kind, options, monkeypatch):
    passes, reduce, fit = [], Rows.reduce, estimation.fit
    monkeypatch.setattr(Rows, "reduce", lambda *a, **k: passes.append(1) or reduce(*a, **k))
    monkeypatch.setattr(estimation, "fit", lambda *args: (fit(*args), passes.clear())[0])
    table_of(kind, *make(kind), **options)
    assert 1 <= len(passes) <= 2
