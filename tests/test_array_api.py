"""Arrays on another device give the same values, and stay there."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold

from sklearn_gd import GDLinearRegressionCV, GDLogisticRegressionCV, penalty_path
from tests.reference import KINDS, estimator, make
from tests.sweep.judge import FAULTS, judge


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("params", "shape"),
    [
        ({}, (200, 5)),
        ({}, (40_000, 5)),
        ({"l2": 1.0}, (20, 100)),
        ({"l1": 3.0}, (200, 150)),
        ({"alpha": 0.3, "direction": "scaled", "l2": 1.0}, (200, 5)),
    ],
)
@pytest.mark.parametrize(("dtype", "atol"), [(np.float64, 1e-3), (np.float32, 3e-3)])
def test_values_match_numpy(device, kind, params, shape, dtype, atol, rng):
    X, y = make(kind, *shape)
    X[:, 0] += 500
    data = X.astype(dtype), y, rng.integers(0, 3, len(y))
    expected = estimator(kind, **params).fit(*data)
    method = "predict" if kind == "linear" else "predict_proba"
    X_device, *rest = map(device.put, data)
    model = estimator(kind, **params).fit(X_device, *rest)
    predictions = device.get(getattr(model, method)(X_device))
    assert device.get(model.predict(X_device)).shape == y.shape
    assert model.loss_curve_[-1] == pytest.approx(expected.loss_curve_[-1], rel=1e-8)
    assert_allclose(device.get(model.coef_), expected.coef_, atol=atol, strict=True)
    assert_allclose(predictions, getattr(expected, method)(data[0]), atol=atol)


@pytest.mark.parametrize("seed", [*range(20), *range(1_000_000, 1_000_005)])
def test_a_random_problem(device, seed):
    verdict, detail = judge(seed, device)
    assert verdict not in FAULTS, detail


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int64])
def test_whole_numbers(device, kind, dtype):
    X, y = make(kind)
    X = (X > 0).astype(dtype)
    model, expected = estimator(kind).fit(device.put(X), y), estimator(kind).fit(X, y)
    assert_allclose(device.get(model.coef_), expected.coef_, atol=1e-6, strict=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("grid", [{"l2": [0.1, 100]}, {"l1": [1, 20]}, {"alpha": [0.5, 1]}])
def test_a_search(device, kind, grid):
    X, y = make(kind)
    search = GDLinearRegressionCV if kind == "linear" else GDLogisticRegressionCV
    expected = search(**grid, cv=3).fit(X, y)
    model = clone(expected).fit(device.put(X), device.put(y))
    scores = (m.cv_results_["mean_test_score"] for m in (model, expected))
    assert_allclose(*scores, rtol=1e-5)
    assert_allclose(device.get(model.coef_), expected.coef_, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_grid_search(device, kind):
    (X, y), grid = make(kind), {"l2": [0.1, 100.0]}
    expected = GridSearchCV(estimator(kind), grid, cv=KFold(3), error_score="raise").fit(
        X, y
    )
    search = clone(expected).fit(device.put(X), device.put(y))
    scores = (m.cv_results_["mean_test_score"] for m in (search, expected))
    assert_allclose(*scores, rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_a_penalty_path(device, kind):
    X, y = make(kind)
    model, strengths = estimator(kind), [30.0, 3.0]
    path = penalty_path(model, device.put(X), device.put(y), l1=strengths)
    assert_allclose(path.coef, penalty_path(model, X, y, l1=strengths).coef, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_pickle_predicts_the_same(device, kind):
    X, y = map(device.put, make(kind))
    model = estimator(kind).fit(X, y)
    restored = pickle.loads(pickle.dumps(model))
    assert_array_equal(device.get(restored.predict(X)), device.get(model.predict(X)))


def test_separable_classes_warn(device):
    X, _ = make("binary")
    with pytest.warns(ConvergenceWarning, match="separable"):
        estimator("binary", l2=0).fit(device.put(X), device.put(X[:, 0] > 0))


def test_non_finite_values_are_located(device):
    X, y = make("binary")
    X[7, 2] = np.nan
    with pytest.raises(ValueError, match="column 2"):
        estimator("binary").fit(device.put(X), y)


@pytest.mark.parametrize("kind", ["binary", "multinomial"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64, np.float32])
def test_labels_keep_their_type(device, kind, dtype):
    X, y = make(kind)
    y = (7 + 3 * y).astype(dtype)
    expected = estimator(kind).fit(X, y).predict(X)
    labels = estimator(kind).fit(device.put(X), y).predict(device.put(X))
    assert_array_equal(device.get(labels), expected, strict=True)


def test_numpy_x_with_labels_on_a_device(device):
    X, y = make("multinomial")
    expected, labels = estimator("multinomial").fit(X, y).predict(X), device.put(y)
    model = estimator("multinomial").fit(X, labels)
    assert_allclose(model.predict(X), expected, strict=True)
    assert model.score(X, labels) == np.mean(expected == y)


def test_coefficients_on_a_device_cannot_be_sparse(device):
    X, y = make("binary")
    model = estimator("binary").fit(device.put(X), y)
    with pytest.raises(ValueError, match="on a device"):
        model.sparsify()
