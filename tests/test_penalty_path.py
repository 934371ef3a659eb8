"""`penalty_path`, and the displays of paths and searches."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import lasso_path
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures

from sklearn_gd import (
    DivergenceError,
    GDLinearRegression,
    PenaltyPathDisplay,
    SearchDisplay,
    penalty_path,
)
from tests.reference import KINDS, STORAGES, estimator, make, theta_of
from tests.test_search import searcher, split_scores


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def legend(display):
    display.figure_.canvas.draw()
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def test_the_lasso_path_is_that_of_scikit_learn():
    X, y = load_diabetes(return_X_y=True)
    path = penalty_path(GDLinearRegression(), X, y, l1="auto")
    _, expected, _ = lasso_path(
        X, y - y.mean(), alphas=path.strengths / 442, tol=1e-14, max_iter=10**5
    )
    assert_allclose(path.coef, expected.T, atol=1e-6)
    assert_array_equal(path.coef[1:] == 0, expected.T[1:] == 0)
    assert_allclose(path.intercept, y.mean())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("shape", [(200, 4), (30, 150)])
@pytest.mark.parametrize("grid", [{"l2": [1, 100, 0.5, 1]}, {"l1": [0.5, 5, 2], "l2": 0.3}])
def test_each_model_is_the_plain_fit(kind, storage, shape, grid, rng):
    (X, y), weight = make(kind, *shape), rng.integers(0, 3, shape[0])
    path = penalty_path(estimator(kind), storage(X), y, sample_weight=weight, **grid)
    assert path.strengths.tolist() == grid[path.parameter]
    assert path.coef.shape == (len(path.strengths), *path.models[0].coef_.shape)
    for model, strength in zip(path.models, path.strengths, strict=True):
        alone = estimator(kind, **grid | {path.parameter: strength}).fit(X, y, weight)
        assert model.get_params() == alone.get_params()
        assert_allclose(theta_of(model), theta_of(alone), atol=1e-6)
        assert model.loss_curve_[-1] == pytest.approx(alone.loss_curve_[-1], rel=1e-8)


def test_with_no_grid_the_path_follows_the_estimator():
    X, y = make("linear")
    assert penalty_path(GDLinearRegression(), X, y).parameter == "l2"
    assert penalty_path(GDLinearRegression(l1=1), X, y).parameter == "l1"


@pytest.mark.parametrize("grid", [{"l1": [1], "l2": [1]}, {"l1": 1.0}, {"l2": "all"}])
def test_there_must_be_one_grid(grid):
    with pytest.raises(ValueError, match="Exactly one of l1 and l2"):
        penalty_path(GDLinearRegression(), *make("linear"), **grid)


def test_a_path_at_a_fixed_rate():
    X, y = make("linear")
    model = GDLinearRegression(0.1, tol=0, max_iter=5)
    path = penalty_path(model, X, y, l2=[1, 50])
    assert_allclose(path.coef[1], clone(model).set_params(l2=50).fit(X, y).coef_)
    with pytest.warns(ConvergenceWarning, match="at l2 = 1, 50") as caught:
        penalty_path(model.set_params(tol=1e-8), X, y, l2=[1, 50])
    assert len(caught) == 1
    with pytest.raises(DivergenceError, match=r"sure to converge.*Standardise"):
        penalty_path(model, X, y, l2=[1, 1e6])


def test_names_come_through_a_pipeline_and_stay_text():
    X, y = make("linear", 100, 2)
    frame = pd.DataFrame(X, columns=["_cost in $", r"$\bad"])
    pipeline = make_pipeline(PolynomialFeatures(include_bias=False), GDLinearRegression())
    display = PenaltyPathDisplay.from_estimator(pipeline, frame, y, l2=[0, 1, 10])
    names = pipeline[0].fit(frame).get_feature_names_out().tolist()
    assert display.path.feature_names == names
    assert sorted(legend(display)) == sorted(names)
    assert_array_equal(display.lines_[names[1]].get_ydata(), display.path.coef[:, 1])
    unnamed = make_pipeline(FunctionTransformer(np.asarray), GDLinearRegression())
    assert penalty_path(unnamed, frame, y, l2=[1]).feature_names == ["x0", "x1"]


def test_the_path_of_one_class_names_its_ten_largest():
    X, y = make("multinomial", 200, 15)
    path = penalty_path(estimator("binary"), X, np.array(list("abc"))[y], l2=[10, 1])
    display = PenaltyPathDisplay.from_path(path, target="b")
    largest = np.argsort(-np.abs(path.coef[:, 1]).max(axis=0))[:10]
    assert legend(display) == [f"x{j}" for j in largest]
    assert display.ax_.get_title() == "Class b"
    with pytest.raises(ValueError, match="target must be one of"):
        display.plot(target=1)


def test_the_search_display_shows_means_errors_and_the_choice():
    search = make_pipeline(searcher("linear", l2=[100, 0, 1000], select="1se")).fit(
        *make("linear")
    )
    display, scores = (
        SearchDisplay.from_estimator(search),
        split_scores(search[-1])[:, [1, 0, 2]],
    )
    (line,) = display.lines_.values()
    assert_allclose(line.get_xydata().T, [[0, 100, 1000], scores.mean(axis=0)])
    band = display.ax_.collections[0].get_paths()[0].vertices
    assert np.ptp(band[band[:, 0] == 100, 1]) == pytest.approx(
        2 * scores[:, 1].std(ddof=1) / 5**0.5
    )
    assert display.choice_.get_xydata().tolist() == [
        [search[-1].best_params_["l2"], search[-1].best_score_]
    ]


@pytest.mark.parametrize(
    ("params", "labels"),
    [
        ({"l1": "auto", "l2": "auto"}, ["l2 / l1 = "] * 4),
        ({"l1": [1, 2, 3], "l2": [0, 5]}, ["l2 = 0", "l2 = 5"]),
        (
            {"alpha": [1e-4, 0.5, 50, "auto"], "max_iter": 99},
            ["mean", "too slow", "diverged"],
        ),
    ],
)
def test_the_search_display_has_a_curve_for_each_other_setting(params, labels):
    texts = legend(
        SearchDisplay.from_estimator(searcher("linear", **params).fit(*make("linear")))
    )
    for text, start in zip(texts, [*labels, "chosen: "], strict=True):
        assert text.startswith(start)


@pytest.mark.parametrize("alpha", [["auto"], [0.5, "auto"]])
def test_the_automatic_rate_is_drawn_after_the_numbers(alpha):
    display = SearchDisplay.from_estimator(searcher("linear", alpha).fit(*make("linear")))
    assert legend(display)[-1] == "chosen: alpha = auto"
    assert [tick.get_text() for tick in display.ax_.get_xticklabels()] == list(
        map(str, alpha)
    )
    assert display.choice_.get_xdata() == display.ax_.get_xticks()[-1]


def test_what_the_search_display_refuses():
    with pytest.raises(NotFittedError):
        SearchDisplay.from_estimator(searcher("linear"))
    with pytest.raises(TypeError, match="Expected GDLinearRegressionCV"):
        SearchDisplay.from_estimator(GDLinearRegression())
    with pytest.raises(ValueError, match="one of those searched"):
        SearchDisplay.from_estimator(
            searcher("linear").fit(*make("linear")), parameter="l1"
        )
