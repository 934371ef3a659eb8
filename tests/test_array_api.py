"""Arrays on another device give the same values, and stay there."""

import array_api_strict as xp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context

from tests.reference import KINDS, estimator, make

DEVICE = xp.Device("device1")  # refuses any implicit conversion to NumPy


def on_host(array):
    assert array.device == DEVICE
    return np.asarray(array.to_device(xp.Device("CPU_DEVICE")))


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
def test_values_match_numpy(kind, params, shape, dtype, atol, rng):
    X, y = make(kind, *shape)
    X[:, 0] += 500
    data = X.astype(dtype), y, rng.integers(0, 3, len(y))
    expected = estimator(kind, **params).fit(*data)
    method = "predict" if kind == "linear" else "predict_proba"
    with config_context(array_api_dispatch=True):
        X_device, *rest = (xp.asarray(values, device=DEVICE) for values in data)
        model = estimator(kind, **params).fit(X_device, *rest)
        predictions = getattr(model, method)(X_device)
        assert model.predict(X_device).device == DEVICE
    assert model.loss_curve_[-1] == pytest.approx(expected.loss_curve_[-1], rel=1e-8)
    assert_allclose(on_host(model.coef_), expected.coef_, atol=atol, strict=True)
    assert_allclose(on_host(predictions), getattr(expected, method)(data[0]), atol=atol)


def test_non_finite_values_are_located():
    X, y = make("binary")
    X[7, 2] = np.nan
    with (
        config_context(array_api_dispatch=True),
        pytest.raises(ValueError, match="column 2"),
    ):
        estimator("binary").fit(xp.asarray(X, device=DEVICE), y)


def test_numpy_x_with_labels_on_a_device():
    X, y = make("multinomial")
    expected = estimator("multinomial").fit(X, y).predict(X)
    with config_context(array_api_dispatch=True):
        labels = xp.asarray(y, device=DEVICE)
        model = estimator("multinomial").fit(X, labels)
        assert_allclose(model.predict(X), expected, strict=True)
        assert model.score(X, labels) == np.mean(expected == y)


def test_coefficients_on_a_device_cannot_be_sparse():
    X, y = make("binary")
    with config_context(array_api_dispatch=True):
        model = estimator("binary").fit(xp.asarray(X, device=DEVICE), y)
        with pytest.raises(ValueError, match="on a device"):
            model.sparsify()
