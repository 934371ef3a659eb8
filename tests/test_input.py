"""Every form of input that scikit-learn's estimators take, and errors for the rest."""

import datetime
import pickle
import pickletools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

from sklearn_gd import DivergenceError, GDLinearRegression, GDLogisticRegression
from tests.reference import KINDS, STORAGES, estimator, logistic, make, theta_of

NAMES = list("abcde")


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def long_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted_duplicates(X):
    n, d = X.shape
    indices = np.tile(np.arange(d)[::-1], 2 * n)
    values = np.hstack([3 * X[:, ::-1], -2 * X[:, ::-1]]).ravel()
    return sparse.csr_array((values, indices, np.arange(n + 1) * 2 * d))


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "big-endian": lambda X: X.astype(">f8"),
    "uint8": lambda X: X.astype(np.uint8),
    "float16": lambda X: X.astype(np.float16),
    "object": lambda X: X.astype(object),
    "list": np.ndarray.tolist,
    "read-only": read_only,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "nullable": lambda X: pd.DataFrame(X, columns=NAMES).astype(
        {
            "a": "boolean",
            "b": "Int64",
            "c": "Float64",
            "d": "int64[pyarrow]",
            "e": "category",
        }
    ),
    "polars": lambda X: pl.DataFrame(X, NAMES).cast({"a": pl.Boolean, "b": pl.Int8}),
    "sparse integers": lambda X: sparse.csr_array(X.astype(np.int8)),
    "long indices": long_indices,
    "unsorted duplicates": unsorted_duplicates,
    "csr_matrix": sparse.csr_matrix,
} | {f: getattr(sparse, f"{f}_array") for f in ("csc", "coo", "bsr", "lil", "dok", "dia")}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("params", [{}, {"alpha": 0.3, "direction": "scaled"}])
def test_forms_of_x(form, kind, params):
    X, y = make(kind, 90)
    X = np.clip(np.round(X + 1), 0, [1, 9, 9, 9, 9])
    given = FORMS[form](X)
    before = pickle.dumps((given.data, given.indices) if hasattr(given, "indices") else X)
    model = estimator(kind, **params).fit(given, read_only(y), read_only(np.ones(90)))
    expected = estimator(kind, **params).fit(X, y)
    assert_allclose(theta_of(model), theta_of(expected), atol=1e-8)
    assert_allclose(model.predict(given), expected.predict(X), atol=1e-8)
    assert before == pickle.dumps(
        (given.data, given.indices) if hasattr(given, "indices") else X
    )
    if hasattr(given, "columns"):
        assert list(model.feature_names_in_) == NAMES


@pytest.mark.parametrize("shape", [(300,), (300, 1), (300, 3)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shapes_and_dtypes_are_those_of_linear_regression(shape, dtype, rng):
    X, y = rng.normal(size=(300, 4)).astype(dtype), rng.integers(0, 9, shape)
    model, reference = GDLinearRegression().fit(X, y), LinearRegression().fit(X, y)
    for get in (lambda m: m.coef_, lambda m: m.intercept_, lambda m: m.predict(X)):
        assert_allclose(get(model), get(reference), atol=1e-5, strict=True)


@pytest.mark.parametrize("n", [200, 5000])
@pytest.mark.parametrize(
    "labels",
    [
        ["a", "b", "c"],
        np.array(["a", "b", "c"], object),
        [-1.0, 0.0, 7.0],
        [False, True, True],
    ],
)
@pytest.mark.parametrize("wrap", [np.asarray, pd.Series, pd.Categorical, list])
def test_label_types(labels, wrap, n):
    X, y = make("multinomial", n)
    y[y == 1], y[3] = 2, 1  # a class that a glance at y would miss
    named = np.asarray(labels)[y]
    classes, codes = np.unique(named, return_inverse=True)
    model = GDLogisticRegression().fit(X, wrap(named))
    assert_array_equal(
        model.predict(X), classes[GDLogisticRegression().fit(X, codes).predict(X)]
    )


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.0, 2: 0.5}])
def test_class_weight(class_weight, rng):
    X, y = make("multinomial")
    weight = rng.uniform(size=len(y))
    reference = logistic(class_weight=class_weight, solver="newton-cholesky", tol=1e-12)
    model = GDLogisticRegression(class_weight=class_weight).fit(X, y, weight)
    assert_allclose(theta_of(model), theta_of(reference.fit(X, y, weight)), atol=1e-7)


@pytest.mark.parametrize("label_type", [int, str, float])
def test_class_weight_keyed_by_digit_strings(label_type):
    X, y = make("binary")
    model = GDLogisticRegression(class_weight={"0": 1, "1": 4}).fit(X, y.astype(label_type))
    assert_allclose(model.coef_, GDLogisticRegression().fit(X, y, 1 + 3 * y).coef_)


def test_balanced_with_a_class_of_zero_weight():
    X, y = make("multinomial")
    y[:30] = 3
    model = GDLogisticRegression(class_weight="balanced").fit(X, y, y != 3)
    expected = logistic(class_weight="balanced", solver="newton-cholesky", tol=1e-12)
    expected.fit(X[30:], y[30:])
    assert_allclose(model.predict_proba(X)[:, :3], expected.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("alpha", ["auto", 0.5])
@pytest.mark.parametrize("n", [200, 100_000])
def test_rows_of_zero_weight_have_no_effect(kind, storage, alpha, n):
    X, y = make(kind, n)
    counted = np.arange(n) > 0.7 * n
    expected = estimator(kind, alpha).fit(X[counted], y[counted])
    X[~counted] = 1.7e308
    y[~counted] = -1e308 if kind == "linear" else 0
    model = estimator(kind, alpha).fit(storage(X), y, counted)
    assert model.loss_curve_[-1] == pytest.approx(expected.loss_curve_[-1], rel=1e-8)


def test_a_warm_start_after_a_change_starts_afresh():
    X, y = make("multinomial")
    frame = pd.DataFrame(X, columns=NAMES)
    for changed in [(frame[NAMES[::-1]], y), (frame[NAMES[:2]], y), (frame, y + 1)]:
        model = GDLogisticRegression(warm_start=True).fit(frame, y).fit(*changed)
        assert model.loss_curve_[0] == pytest.approx(np.log(3))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("params", [{}, {"alpha": 0.1}, {"l1": 1e9}])
@pytest.mark.parametrize(
    ("n", "d", "row"), [(50, 5, 0), (40_000, 5, 39_990), (100, 1000, 7)]
)
def test_non_finite_values_are_located(kind, storage, bad, params, n, d, row):
    X, y = make(kind, n, d)
    X[row, 3] = bad
    with pytest.raises(ValueError, match=r"NaN.*column 3"):
        estimator(kind, **params).fit(storage(X), y)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("values", "remedy"),
    [
        (["x", "y", "x", "y"], "OneHotEncoder"),
        ([datetime.datetime(2020, 1, day) for day in range(1, 5)], "numbers"),
        ([datetime.date(2020, 1, day) for day in range(1, 5)], "numbers"),
        ([1, None, 2, 3], "SimpleImputer"),
        ([True, None, False, True], "SimpleImputer"),
    ],
)
def test_a_bad_column_is_named(library, values, remedy):
    good, y = library({"ok": [1, 2, 3, 5], "odd": [1, 0, 0, 1]}), [0, 1, 0, 1]
    bad = library({"ok": [1, 2, 3, 5], "odd": values})
    with pytest.raises(ValueError, match=rf"'odd'.*{remedy}"):
        GDLogisticRegression().fit(bad, y)
    with pytest.raises(ValueError, match=rf"'odd'.*{remedy}"):
        GDLogisticRegression().fit(good, y).predict(bad)


@pytest.mark.parametrize(
    ("params", "arguments", "cause"),
    [
        ({"alpha": 0}, {}, "alpha"),
        ({"alpha": np.inf}, {}, "alpha"),
        ({"l2": np.nan}, {}, "l2"),
        ({"alpha": 0.1, "direction": "accelerated"}, {}, "needs alpha='auto'"),
        ({"class_weight": {0: -1}}, {}, "class_weight.*negative"),
        ({"class_weight": {5: 1}}, {}, "not in class_weight"),
        ({}, {"sample_weight": [1, -1, 1, 1]}, "Negative"),
        ({}, {"sample_weight": -1}, "(?i)negative"),
        ({}, {"sample_weight": [0, 0, 0, 0]}, "weights.*zero"),
        ({}, {"sample_weight": [1, np.nan, 1, 1]}, "sample_weight"),
        ({}, {"sample_weight": [1, 0, 1, 0]}, "one class"),
        ({}, {"sample_weight": [1, 1]}, "shape"),
        ({}, {"y": [1, 1, 1, 1]}, "one class"),
        ({}, {"y": [0, 1, 0]}, "4 rows and y has 3"),
        ({}, {"y": [0, 1, np.nan, 1]}, "y contains NaN"),
        ({}, {"y": ["a", None, "b", "a"]}, "missing labels"),
        ({}, {"y": [0.5, 1.5, 0.5, 1.5]}, "continuous"),
        ({}, {"X": [[1e200], [2], [3], [4]]}, "too large"),
        ({}, {"X": [[1], [np.nan], [3], [4]], "sample_weight": [1, 0, 1, 1]}, "NaN"),
        ({}, {"coef_init": [1, 2]}, "coef_init has shape"),
        ({"fit_intercept": False}, {"intercept_init": 1}, "intercept_init"),
        ({"positive": True}, {"y": [0, 1, 2, 0]}, "two classes"),
    ],
)
def test_errors_name_their_cause(params, arguments, cause):
    model = GDLogisticRegression(**params)
    with pytest.raises(ValueError, match=cause):
        model.fit(**{"X": [[1], [2], [3], [4]], "y": [0, 1, 0, 1], **arguments})
    with pytest.raises(NotFittedError):
        model.predict([[1]])


@pytest.mark.parametrize(
    ("x_unit", "y_unit"), [(1e-200, 1), (1e200, 1), (1, 1e-200), (1, 1e200)]
)
def test_values_past_the_limit_are_refused(x_unit, y_unit):
    X, y = make("linear")
    with pytest.raises(ValueError, match="Rescale"):
        GDLinearRegression().fit(X * x_unit, y * y_unit)


def test_a_failed_refit_leaves_the_old_model_whole():
    X, y = make("linear")
    model = GDLinearRegression(0.5).fit(pd.DataFrame(X, columns=NAMES), y)
    before = pickle.dumps(model)
    with pytest.raises(DivergenceError):
        model.fit(100 * X[:, :2], y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("name", "ours"),
    [
        ("C", "l2"),
        ("penalty", "l1"),
        ("l1_ratio", "l1"),
        ("solver", "direction"),
        ("learning_rate", "alpha"),
    ],
)
def test_foreign_parameters_point_to_ours(name, ours):
    with pytest.raises(ValueError, match=rf"'{name}' for GDLogisticRegression\. .*{ours}"):
        GDLogisticRegression().set_params(**{name: 1})


@pytest.mark.parametrize("kind", KINDS)
def test_a_pickle_names_only_public_paths(kind):
    X, y = make(kind)
    model = estimator(kind).fit(X, y)
    stored = pickle.dumps(model)
    names = {text for _, text, _ in pickletools.genops(stored) if "sklearn" in str(text)}
    assert names == {"sklearn_gd"}
    assert_array_equal(pickle.loads(stored).predict(X), model.predict(X))


@pytest.mark.parametrize("labels", [[0, 1], [False, True], [-1, 7, 3], [1.0, 2.0]])
@pytest.mark.parametrize("box", [np.array, pd.Series])
def test_labels_of_dtype_object(labels, box):
    X, codes = make("binary" if len(labels) == 2 else "multinomial")
    y = np.array(labels)[codes]
    boxed = box(y.astype(object))
    model, expected = GDLogisticRegression().fit(X, boxed), GDLogisticRegression().fit(X, y)
    assert model.classes_.tolist() == sorted(labels)
    assert model.predict(X).dtype == y.dtype
    assert model.score(X, boxed) == np.mean(expected.predict(X) == y)


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (None, "missing"),
        (pd.NA, "missing"),
        (np.nan, "NaN"),
        ("1", "mixed"),
        (0.5, "contin"),
    ],
)
def test_objects_that_are_not_labels(last, cause):
    with pytest.raises(ValueError, match=cause):
        GDLogisticRegression().fit(np.eye(4), pd.Series([0, 1, 0, last], dtype=object))


@pytest.mark.parametrize("kind", ["binary", "multinomial"])
@pytest.mark.parametrize("n", [10, 400_000])
def test_predictions_are_c_contiguous(kind, n):
    model, X = GDLogisticRegression().fit(*make(kind)), np.ones((n, 5), order="F")
    for method in (model.predict_proba, model.predict_log_proba, model.decision_function):
        assert method(X).flags.c_contiguous
