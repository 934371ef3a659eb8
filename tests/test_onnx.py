"""Exported models predict in onnxruntime what they predict here."""

import sys

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gd import GDLinearRegression, GDLogisticRegression
from tests.reference import make
from tests.test_search import searcher

if sys.version_info >= (3, 15):  # for which it has no build yet
    pytest.importorskip("onnxruntime")
if not sklearn.__version__.startswith("1.9."):
    # skl2onnx 1.20 imports a class that scikit-learn 1.10 has removed.
    pytest.importorskip("skl2onnx", exc_type=ImportError)

import onnxruntime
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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["binary", "multinomial"])
@pytest.mark.parametrize("names", [[3, 5, 8], ["a", "b", "c"]])
@pytest.mark.parametrize("steps", [[], [StandardScaler()]])
def test_onnx_classification_with_default_options(dtype, kind, names, steps):
    X, y = make(kind)
    X = X.astype(dtype)
    model = make_pipeline(*steps, GDLogisticRegression()).fit(X, np.array(names)[y])
    labels, maps = run_onnx(model if steps else model[-1], X)
    assert_array_equal(labels, model.predict(X))
    probabilities = [[row[label] for label in model.classes_.tolist()] for row in maps]
    assert_allclose(probabilities, model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("kind", ["linear", "binary", "multinomial"])
def test_onnx_of_a_search(kind):
    X, y = make(kind)
    model = make_pipeline(StandardScaler(), searcher(kind)).fit(X, y)
    if kind == "linear":
        assert_allclose(run_onnx(model, X)[0].ravel(), model.predict(X), atol=1e-5)
    else:
        probabilities = run_onnx(model, X, options={"zipmap": False})[1]
        assert_allclose(probabilities, model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_onnx_of_coefficients_set_by_hand(dtype, is_sparse):
    X = np.array([[1, 1, 1], [-2, 1, -3]], dtype)
    regressor, classifier = GDLinearRegression(), GDLogisticRegression()
    classifier.classes_ = ["no", "yes"]
    for model in (regressor, classifier):
        model.coef_, model.intercept_ = [1, 0, 2], 1
        if is_sparse:
            model.sparsify()
    assert_allclose(run_onnx(regressor, X)[0], [[4], [-7]])
    labels, maps = run_onnx(classifier, X)
    assert list(labels) == ["yes", "no"]
    assert_allclose([row["yes"] for row in maps], 1 / (1 + np.exp([-4, 7])), atol=1e-6)
