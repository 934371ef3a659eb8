"""PyTorch's tensors, where PyTorch is installed. It is too large for the `test` extra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context

from sklearn_gd import GDLinearRegression
from tests.reference import KINDS, estimator, make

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
