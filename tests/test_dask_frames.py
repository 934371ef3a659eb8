"""Rows of X, y and the weights stay paired, whatever was done to their Dask frame.

In the table, y is exactly a + 2b + 3c, so one mispaired row shows in the coefficients.
"""

import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from sklearn_gd import GDLinearRegression, GDLogisticRegression
from tests.test_dask import client, cluster  # noqa: F401

# The lowest version of Dask calls pandas in ways that the latest pandas deprecates.
pytestmark = pytest.mark.filterwarnings(r"ignore::DeprecationWarning:dask\..*")

N = 4000
COLUMNS = ["a", "b", "c"]
REFUSAL = "Cannot pair the rows of .* one Dask DataFrame"


def make_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(N, 3)), columns=COLUMNS)
    y = table @ [1, 2, 3]
    return table.assign(
        y=y,
        noisy=y + rng.normal(size=N),
        weight=rng.uniform(0.1, 2, N),
        key=rng.integers(0, 200, N),
        id=rng.permutation(N),
        colour=rng.choice(["red", "green", "blue"], N),
    )


TABLE = make_table()
KEYS = pd.DataFrame({"key": range(200), "z": np.arange(200) % 7})
SUMMED = [*COLUMNS, "y", "noisy", "weight"]


def keys(npartitions=4):
    return dd.from_pandas(KEYS, npartitions=npartitions)


def at_random(part):
    return part.sample(frac=0.9)


#: These leave the order of rows open.
SHUFFLES = {
    "merge": lambda f: f.merge(keys(), on="key"),
    "broadcast merge": lambda f: f.merge(keys(2), on="key", broadcast=True),
    "sort_values": lambda f: f.sort_values("key"),
    "set_index": lambda f: f.set_index("key"),
    "shuffle": lambda f: f.shuffle("key"),
    "group-by": lambda f: f[["key", *SUMMED]].groupby("key").sum(split_out=3),
    "drop_duplicates": lambda f: f.drop_duplicates("id"),
}
OPERATIONS = SHUFFLES | {
    "nothing": lambda f: f,
    "filter": lambda f: f[f.a > 0],
    "filter that empties partitions": lambda f: f[f.id < 9],
    "lookup": lambda f: f.merge(KEYS, on="key", how="left"),
    "small group-by": lambda f: f.groupby(["key", "colour"])[
        [*COLUMNS, "y", "weight"]
    ].mean(),
    "sample": lambda f: f.sample(frac=0.5),
    "random_split": lambda f: f.shuffle("key").random_split([0.5, 0.5])[0],
    "random function": lambda f: f.map_partitions(at_random),
    "concat": lambda f: dd.concat([f.shuffle("key"), f[f.b > 0]]),
    "chain": lambda f: (
        f.merge(keys(), on="key")
        .query("z > 1")
        .assign(twice=lambda g: 2 * g.a)
        .sort_values("z")
        .repartition(npartitions=2)
    ),
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("table"), dd.from_pandas(TABLE, npartitions=6)
    frame.to_parquet(folder / "parquet")
    frame.to_csv(folder / "csv" / "*.csv", index=False)
    return {
        "pandas": frame,
        "parquet": dd.read_parquet(folder / "parquet"),
        "arrow": dd.read_parquet(str(folder / "parquet"), filesystem="arrow"),
        "csv": dd.read_csv(folder / "csv" / "*.csv"),
    }


@pytest.fixture(params=["local", "cluster"])
def scheduler(request):
    if request.param == "cluster":
        request.getfixturevalue("client")


def assert_paired(X, y, weight=None):
    model = GDLinearRegression().fit(X, y, weight)
    assert_allclose(model.coef_, [1, 2, 3], rtol=1e-7)
    assert model.score(X, y, weight) == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("source", ["parquet", "csv"])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_columns_of_one_frame(scheduler, sources, source, operation):
    frame = OPERATIONS[operation](sources[source])
    assert_paired(frame[COLUMNS], frame["y"], frame["weight"])


@pytest.mark.parametrize("operation", ["merge", "sort_values", "drop_duplicates"])
def test_weights_stay_with_their_rows(scheduler, sources, operation):
    frame = OPERATIONS[operation](sources["parquet"])
    arguments = frame[COLUMNS], frame["noisy"], frame["weight"]
    model = GDLinearRegression().fit(*arguments)
    expected = LinearRegression().fit(TABLE[COLUMNS], TABLE["noisy"], TABLE["weight"])
    assert_allclose(model.coef_, expected.coef_, rtol=1e-7)
    assert model.score(*arguments) == pytest.approx(
        expected.score(TABLE[COLUMNS], TABLE["noisy"], TABLE["weight"]), rel=1e-9
    )


DERIVED = {
    "drop": lambda f: (f.drop(columns=[c for c in f.columns if c not in COLUMNS]), f.y),
    "astype": lambda f: (f[COLUMNS].astype("Float64"), f.y.astype(object)),
    "assign": lambda f: (f.assign(a=f.a + f.b - f.b)[COLUMNS], f.a + 2 * f.b + 3 * f.c),
    "centred": lambda f: (f[COLUMNS] - f[COLUMNS].mean(), f.y),
    "scalar from a shuffle": lambda f: (f[COLUMNS] + f.key.nunique(), f.y),
    "filtered apart": lambda f: (f[COLUMNS][f.z > 2], f.y[f.z > 2]),
    "repartitioned apart": lambda f: (f[COLUMNS].repartition(npartitions=2), f.y),
    "some partitions": lambda f: (f[COLUMNS].partitions[1:3], f.y.partitions[1:3]),
    "y from X": lambda f: (f[COLUMNS], (f[COLUMNS] * [1, 2, 3]).sum(axis=1)),
    "concatenated": lambda f: (dd.concat([f[["a", "b"]], f.c], axis=1), f.y),
}


@pytest.mark.filterwarnings("ignore:Concatenating dataframes with unknown divisions")
@pytest.mark.parametrize("derived", DERIVED)
def test_derived_columns(sources, derived):
    frame = sources["parquet"].merge(keys(), on="key").sort_values("z")
    assert_paired(*DERIVED[derived](frame))


def test_a_join_fits_again_and_again_on_a_cluster(client, sources):  # noqa: F811
    """Optimised as a bag, the join's graph would lose the barrier task of its shuffle."""
    for _ in range(3):
        frame = sources["csv"].merge(keys(), on="key", broadcast=False)
        assert_paired(frame[COLUMNS], frame.y)


def test_dummies_and_derived_labels(scheduler, sources):
    def arguments(frame, library):
        X = frame[[*COLUMNS, "colour"]].astype(
            {"colour": pd.CategoricalDtype(["blue", "green", "red"])}
        )
        return library.get_dummies(X), frame.noisy > 0

    lazy = arguments(sources["parquet"].merge(keys(), on="key"), dd)
    model = GDLogisticRegression(tol=1e-12).fit(*lazy)
    expected = GDLogisticRegression(tol=1e-12).fit(*arguments(TABLE, pd))
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert model.score(*lazy) == expected.score(*arguments(TABLE, pd))


def test_files_are_read_once_and_only_for_the_columns_in_use():
    reads = []

    def read(start, columns=None):
        reads.append(columns)
        return TABLE.iloc[start : start + 1000][columns or TABLE.columns]

    frame = dd.from_map(read, range(0, N, 1000), meta=TABLE.iloc[:0])
    frame = frame[frame.key > 5].shuffle("id")
    GDLinearRegression().fit(frame.assign(d=frame.a**2)[[*COLUMNS, "d"]], frame.y)
    assert [set(columns) for columns in reads] == [{*COLUMNS, "y", "key", "id"}] * 4


ARRAYS = {
    "values": lambda f: (f[COLUMNS].values, f.y.values, f.weight.values),
    "with lengths": lambda f: (
        f[COLUMNS].to_dask_array(lengths=True),
        f.y.to_dask_array(lengths=True),
    ),
    "array and series": lambda f: (f[COLUMNS].to_dask_array(), f.y),
    "frame and array": lambda f: (f[COLUMNS], f.y.values, f.weight),
    "one array": lambda f: ((both := f[[*COLUMNS, "y"]].values)[:, :3], both[:, 3]),
}


@pytest.mark.parametrize("arrays", ARRAYS)
@pytest.mark.parametrize("operation", SHUFFLES)
def test_arrays_from_one_frame(sources, operation, arrays):
    assert_paired(*ARRAYS[arrays](SHUFFLES[operation](sources["csv"])))


@pytest.mark.parametrize("operation", ["merge", "sort_values"])
def test_arrays_from_one_frame_on_a_cluster(client, sources, operation):  # noqa: F811
    assert_paired(*ARRAYS["values"](SHUFFLES[operation](sources["csv"])))


@pytest.mark.parametrize("arrays", ["values", "array and series", "frame and array"])
@pytest.mark.parametrize("source", ["parquet", "arrow"])
def test_arrays_from_parquet_files(sources, source, arrays):
    frame = sources[source]
    assert_paired(*ARRAYS[arrays](frame[frame.a > 0]))


PARTITIONWISE = {
    "merge onto a lookup": lambda f: keys(1).merge(f, on="key"),
    "sample": lambda f: f.sample(frac=1.0, random_state=0),
    "random_split": lambda f: f.random_split([0.5, 0.5], random_state=0)[0],
}


@pytest.mark.parametrize("operation", ["merge", "broadcast merge", "sort_values"])
def test_arrays_that_dask_planned_differently_are_refused(tmp_path, operation):
    dd.from_pandas(TABLE, npartitions=16).to_parquet(tmp_path)
    frame = SHUFFLES[operation](dd.read_parquet(tmp_path))
    X, y = frame[[*SUMMED, "id"]].values, frame.y.values
    assert X.numblocks[0] != y.numblocks[0]
    with pytest.raises(ValueError, match=REFUSAL):
        GDLinearRegression().fit(X, y)


@pytest.mark.parametrize("source", ["parquet", "arrow"])
@pytest.mark.parametrize("operation", PARTITIONWISE)
def test_y_in_memory_is_refused_if_the_partitions_decide_the_order(
    sources, source, operation
):
    frame = PARTITIONWISE[operation](sources[source])
    with pytest.raises(ValueError, match=REFUSAL):
        GDLinearRegression().fit(frame[COLUMNS], frame.y.compute())


@pytest.mark.parametrize("method", ["disk", "tasks", "p2p"])
@pytest.mark.parametrize("operation", SHUFFLES)
def test_y_from_elsewhere_is_refused(client, sources, operation, method):  # noqa: F811
    model = GDLinearRegression().fit(TABLE[COLUMNS], TABLE["y"])
    with dask.config.set({"dataframe.shuffle.method": method}):
        frame = SHUFFLES[operation](sources["pandas"])
        for arguments in [
            (frame[COLUMNS], TABLE["y"].to_numpy()),
            (frame[COLUMNS], sources["pandas"].y),
            (frame[COLUMNS], frame.y, np.ones(N)),
            (frame[COLUMNS].values, TABLE["y"]),
            (sources["pandas"][COLUMNS], frame.y),
        ]:
            with pytest.raises(ValueError, match=REFUSAL):
                GDLinearRegression().fit(*arguments)
        with pytest.raises(ValueError, match=REFUSAL):
            model.score(frame[COLUMNS], TABLE["y"])
        with pytest.raises(ValueError, match=REFUSAL):
            model.score(TABLE[COLUMNS], frame.y)


@pytest.mark.parametrize(
    "move",
    [
        lambda f, by: f.sort_values(by),
        lambda f, by: f.shuffle(by),
        lambda f, by: f.merge(dd.from_pandas(pd.DataFrame({by: range(N)}), 6), on=by),
    ],
    ids=["sort_values", "shuffle", "merge"],
)
def test_moves_by_different_keys_are_refused(scheduler, sources, move):
    X, y = move(sources["csv"], "key")[COLUMNS], move(sources["csv"], "id").y
    for arguments in (X, y), (X.values, y.values):
        with pytest.raises(ValueError, match=REFUSAL):
            GDLinearRegression().fit(*arguments)


def test_the_same_labels_in_another_order_are_refused():
    rows = TABLE.sample(frac=0.8, random_state=0)
    X = dd.from_pandas(rows[COLUMNS], npartitions=4)  # which sorts them
    with pytest.raises(ValueError, match="same labels in different orders"):
        GDLinearRegression().fit(X, rows["y"])
    assert_paired(dd.from_pandas(rows[COLUMNS], npartitions=4, sort=False), rows["y"])


@pytest.mark.parametrize("source", ["parquet", "csv"])
def test_y_from_elsewhere_beside_a_fixed_order(scheduler, sources, source):
    frame, by_id = sources[source], TABLE.sort_values("id")
    assert_paired(frame[COLUMNS], TABLE["y"], list(TABLE["weight"]))
    assert_paired(frame[COLUMNS], da.from_array(TABLE["y"].to_numpy(), 777), frame.weight)
    assert_paired(frame[frame.a > 0][COLUMNS], TABLE["y"][TABLE.a > 0])
    assert_paired(frame.sort_values("id")[COLUMNS], by_id["y"].to_numpy())
    assert_paired(
        frame.set_index("id")[COLUMNS], dd.from_pandas(TABLE, 2).set_index("id").y
    )


def test_a_shuffled_y_is_refused_beside_x_in_memory(sources):
    frame = sources["parquet"]
    assert_allclose(GDLinearRegression().fit(TABLE[COLUMNS], frame.y).coef_, [1, 2, 3])
    merged = frame.merge(keys(), on="key")
    with pytest.raises(ValueError, match=REFUSAL):
        GDLinearRegression().fit(merged[COLUMNS].compute(), merged.y)


def test_score_takes_a_dask_y_beside_x_in_memory(sources):
    model = GDLinearRegression().fit(TABLE[COLUMNS], TABLE["y"])
    frame = sources["parquet"]
    assert model.score(TABLE[COLUMNS], frame.noisy, frame.weight) == pytest.approx(
        r2_score(TABLE["noisy"], TABLE["y"], sample_weight=TABLE["weight"]), rel=1e-9
    )


@pytest.mark.parametrize("operation", ["sample", "lookup"])
def test_y_in_memory_beside_a_repeatable_step(sources, operation):
    frame = OPERATIONS[operation](sources["csv"])
    assert_paired(frame[COLUMNS], frame.y.compute())


def test_persisting_the_frame_fixes_its_order(scheduler, sources):
    frame = SHUFFLES["merge"](sources["parquet"]).persist()
    y = frame.y.compute()
    assert_paired(frame[COLUMNS], y)
    assert_paired(frame[COLUMNS].values, frame.y.values)
    model = GDLinearRegression().fit(frame[COLUMNS], frame.y)
    assert_allclose(model.predict(frame[COLUMNS]).compute(), y, atol=1e-7)


@pytest.mark.parametrize("source", ["parquet", "csv"])
def test_predictions_line_up_with_their_frame(scheduler, sources, source):
    frame = sources[source][sources[source].a > 0]
    model = GDLinearRegression().fit(frame[COLUMNS], frame.y)
    predicted = model.predict(frame[COLUMNS])
    assert predicted.numblocks == (frame.npartitions,)
    assert_allclose(predicted.compute(), TABLE["y"][TABLE.a > 0], atol=1e-7)
    both = frame.assign(predicted=predicted).compute()
    assert_allclose(both["predicted"], both["y"], atol=1e-7)


def test_predictions_warn_only_if_their_order_is_not_repeatable(sources):
    model = GDLinearRegression().fit(TABLE[COLUMNS], TABLE["y"])
    frame = sources["csv"].shuffle("key")
    with pytest.warns(UserWarning, match="may not line up") as caught:
        predicted = model.predict(frame[COLUMNS])
    assert caught[0].filename == __file__
    assert_allclose(np.sort(predicted.compute()), np.sort(TABLE["y"]), atol=1e-7)

    frame = sources["csv"].shuffle("key", shuffle_method="tasks")
    with warnings.catch_warnings(action="error"):
        predicted = model.predict(frame[COLUMNS])
    assert r2_score(frame.y.compute(), predicted.compute()) == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("fitted_on", ["float32", "float64"])
@pytest.mark.parametrize(
    "dtypes",
    ["float32", "float64", "int16", "Float32", {"a": "float32"}, "float32[pyarrow]"],
    ids=str,
)
def test_predictions_have_the_dtype_that_they_declare(fitted_on, dtypes):
    X = TABLE[COLUMNS].astype(dtypes)
    labels = TABLE["colour"].to_numpy(str)
    linear = GDLinearRegression().fit(X.astype(fitted_on), TABLE[["y", "noisy"]])
    logistic = GDLogisticRegression().fit(X.astype(fitted_on), labels)
    for method in (
        linear.predict,
        logistic.predict,
        logistic.predict_proba,
        logistic.predict_log_proba,
        logistic.decision_function,
    ):
        lazy, expected = method(dd.from_pandas(X, npartitions=3)), method(X)
        assert lazy.dtype == lazy.compute().dtype == expected.dtype
        assert_array_equal(lazy.shape[1:], expected.shape[1:])


def test_inputs_that_cannot_be_fitted(sources):
    frame, model = sources["parquet"], GDLinearRegression()
    with pytest.raises(ValueError, match="X has no rows"):
        model.fit(frame[frame.a > 99][COLUMNS], frame[frame.a > 99].y)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        model.fit(frame[frame.a > 99][COLUMNS], frame.y)
    with pytest.raises(ValueError, match="4000 rows and sample_weight has 3"):
        model.fit(frame[COLUMNS], frame.y, [1, 2, 3])
    with pytest.raises(ValueError, match="Column 'colour'"):
        model.fit(frame[["a", "colour"]], frame.y)
    with pytest.raises(ValueError, match="Expected a 2D array"):
        model.fit(frame.a, frame.y)
    with pytest.raises(TypeError, match="y must be a Dask array, DataFrame or Series"):
        model.fit(frame[COLUMNS], dask.delayed(TABLE["y"]))
