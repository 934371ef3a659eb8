"""What users stored with a release, and the examples in the docstrings, keep working."""

import doctest
import pickle
import re
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.utils import estimator_html_repr

import sklearn_gd

# Each holds a list of (fitted estimator, X, y, its predictions). Never rewrite one.
RELEASES = sorted((Path(__file__).parent / "pickles").glob("*.pkl"))


@pytest.mark.parametrize("path", RELEASES, ids=lambda path: path.stem)
def test_old_pickles_predict_and_refit(path):
    for model, X, y, predictions in pickle.loads(path.read_bytes()):
        assert_allclose(model.predict(X), predictions)
        assert len(model.loss_curve_) == model.n_iter_ + 1
        assert type(model).__name__ in repr(model)
        assert type(model).__name__ in estimator_html_repr(model)
        assert model.get_params()["bounds"] is model.get_params()["penalty_factor"] is None
        assert_allclose(clone(model).fit(X, y).coef_, model.coef_, atol=1e-3)


@pytest.mark.parametrize(
    "name",
    [
        "GDLinearRegression",
        "GDLinearRegressionCV",
        "GDLogisticRegression",
        "GDLogisticRegressionCV",
        "coef_table",
        "cost_function",
        "minimize",
        "penalty_path",
    ],
)
def test_docstring_examples(name):
    examples = doctest.DocTestParser().get_doctest(
        getattr(sklearn_gd, name).__doc__, {}, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted
    assert not failed


def test_the_reference_lists_every_public_name():
    page = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
    assert sorted(re.findall(r":: sklearn_gd\.(\w+)", page)) == sorted(sklearn_gd.__all__)
