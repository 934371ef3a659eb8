"""Exported models predict in onnxruntime what they predict here."""

import numpy as np
import onnxruntime
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gd import GDLinearRegression, GDLogisticRegression
from tests.reference import make

if not sklearn.__version__.startswith("1.9."):
    # skl2onnx 1.20 imports a class that scikit-learn 1.10 has removed.
    pytest.importorskip("skl2onnx", exc_type=ImportError)

from skl2onnx import to_onnx

import sklearn_gd.onnx  # noqa: F401


def run_onnx(model, X, **arguments):
    graph = to_onnx(model, X[:1], **arguments).SerializeToString()
    return onnxruntime.InferenceSession(graph).run(None, {"X": X})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_onnx_regression(dtype, n_outputs):
    X, y = make("linear")
    X, y = X.astype(dtype), y if n_outputs == 1 else np.column_stack([y, -y, X[:, 0]])
    model = make_pipeline(StandardScaler(), GDLinearRegression()).fit(X, y)
    assert_allclose(run_onnx(model, X)[0].reshape(y.shape), model.predict(X), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["binary", "multinomial"])
@pytest.mark.parametrize("names", [[3, 5, 8], ["a", "b", "c"]])
def test_onnx_classification(dtype, kind, names):
    X, y = make(kind)
    X = X.astype(dtype)
    model = GDLogisticRegression().fit(X, np.array(names)[y])
    labels, probabilities = run_onnx(model, X, options={"zipmap": False})
    assert_array_equal(labels, model.predict(X))
    assert_allclose(probabilities, model.predict_proba(X), atol=1e-5)
    _, scores = run_onnx(model, X, options={"zipmap": False, "raw_scores": True})
    assert_allclose(
        scores[:, -1], model.decision_function(X).reshape(len(X), -1)[:, -1], atol=1e-5
    )
