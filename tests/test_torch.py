"""PyTorch's tensors, where PyTorch is installed. It is too large for the `test` extra."""

from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context

from sklearn_gd import GDLinearRegression
from tests.reference import KINDS, cost, estimator, make, optimum

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True, params=[False, True], ids=["as NumPy", "dispatched"])
def _dispatch(request):
    with config_context(array_api_dispatch=request.param):
        yield


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("tensors", ["X", "y", "w", "Xyw"])
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_tensors_fit_as_their_values_do(kind, tensors, dtype, requires_grad, rng):
    X, y = make(kind)
    # Eighths of this size are exact in bfloat16.
    arrays = [np.round(8 * values) / 8 for values in (X, y, rng.uniform(1, 2, len(y)))]
    data = [
        torch.tensor(values, dtype=dtype, requires_grad=requires_grad)
        if name in tensors
        else values
        for name, values in zip("Xyw", arrays, strict=True)
    ]
    model, expected = estimator(kind).fit(*data), estimator(kind).fit(*arrays)
    assert_allclose(model.predict(data[0]).tolist(), expected.predict(arrays[0]), atol=1e-5)
    assert model.score(*data) == pytest.approx(expected.score(*arrays))


def test_the_parameters_of_a_layer_as_coefficients():
    layer, X = torch.nn.Linear(5, 2), torch.ones(3, 5)
    model = GDLinearRegression()
    model.coef_, model.intercept_ = layer.weight, layer.bias
    assert_allclose(model.predict(X).tolist(), layer(X).tolist(), atol=1e-6)


@contextmanager
def short_products(mode, place):
    """Have PyTorch multiply float32 matrices with half their digits, as in training."""
    torch.set_float32_matmul_precision("medium" if mode == "tf32" else "highest")
    try:
        with torch.autocast(place, enabled=mode == "autocast"):
            yield
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mode", ["tf32", "autocast"])
@pytest.mark.parametrize("place", ["cpu", *["cuda"] * torch.cuda.is_available()])
def test_settings_that_shorten_products_change_nothing(kind, mode, place):
    Z, y = make(kind, 30_000, 80)
    X = (Z + 5 * Z[:, :1]).astype(np.float32)
    tensor, model = torch.asarray(X, device=place), estimator(kind, l2=1.0)
    with config_context(array_api_dispatch=True), short_products(mode, place):
        model.fit(tensor, y)
        scores = (model.predict if kind == "linear" else model.decision_function)(tensor)
    model.coef_, model.intercept_ = (
        a.cpu().numpy() for a in (model.coef_, model.intercept_)
    )
    best = optimum(X, y, kind != "linear", l2=1.0)
    assert cost(model, X, y) == pytest.approx(best, rel=1e-8)
    expected = X @ model.coef_.T.astype(float) + model.intercept_
    assert_allclose(scores.tolist(), expected.squeeze(), atol=1e-4)
