"""Each line of the table in docs/from-scikit-learn.md names the same model twice."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import LeaveOneOut

import sklearn_gd
from tests.reference import make, theta_of

PAGE = Path(__file__).parents[1] / "docs" / "from-scikit-learn.md"
LINES = re.findall(r"^\| `(\w+\(.*\))` \| `(GD.*)` \|$", PAGE.read_text("utf-8"), re.M)
LINES = [(theirs, ours) for theirs, ours in LINES if "CV(" not in ours]


def test_the_table_covers_all_five_estimators():
    assert len({theirs.split("(")[0] for theirs, _ in LINES}) == 5


@pytest.mark.filterwarnings(
    "ignore:.*deprecated:FutureWarning", "ignore:Setting penalty=None"
)
@pytest.mark.parametrize(("theirs", "ours"), LINES)
def test_conversion(theirs, ours, rng):
    X, y = make("binary" if "Logistic" in ours else "linear", d=8)
    weight = rng.uniform(0.5, 2, len(y))
    names = {"a": 0.2, "r": 0.7, "c": 0.05, "n": weight.sum(), "np": np}
    names |= vars(linear_model) | vars(sklearn_gd)
    reference = eval(theirs, names).set_params(tol=1e-12)
    if "Logistic" in ours:
        reference.set_params(solver="saga", max_iter=10_000, random_state=0)
    expected = theta_of(reference.fit(X, y, weight))
    assert_allclose(theta_of(eval(ours, names).fit(X, y, weight)), expected, atol=1e-7)


def test_the_conversions_of_searches():
    X, y = make("linear", 40, 20)
    strengths = np.logspace(-1, 3, 9)
    for theirs, params in [(None, {"cv": LeaveOneOut()}), (4, {"cv": 4, "scoring": "r2"})]:
        reference = linear_model.RidgeCV(strengths, cv=theirs).fit(X, y)
        search = sklearn_gd.GDLinearRegressionCV(l2=strengths, **params).fit(X, y)
        assert search.best_params_ == {"l2": reference.alpha_}
        assert search.best_score_ == pytest.approx(reference.best_score_)
