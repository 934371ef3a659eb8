"""alpha_table, the displays, callbacks and verbose."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sklearn.callback
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.callback import ProgressBar, ScoringMonitor
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gd import (
    AlphaTableDisplay,
    DescentPathDisplay,
    DivergenceError,
    GDLinearRegression,
    GDLogisticRegression,
    LossCurveDisplay,
    alpha_table,
    cost_function,
    minimize,
)
from tests.reference import KINDS, estimator, make, plain_loop

NOT_A_FORMULA = r"_cost in $ per \bad{ and $"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("kind", KINDS)
def test_the_default_range_runs_from_too_slow_to_too_large(kind):
    X, y = make(kind)
    table = alpha_table(estimator(kind), X, y, max_iter=500)
    outcomes = [row.outcome for row in table.rows]
    assert outcomes[0] == "too slow"
    assert outcomes[-1] in ("oscillating", "diverged")
    assert table.alphas == sorted(table.alphas)
    steps = {
        row.alpha: estimator(kind, row.alpha).fit(X, y).n_iter_
        for row in table.rows
        if row.outcome == "converged"
    }
    assert table.best_alpha == min(steps, key=steps.get)
    assert table.to_frame().set_index("alpha").steps[list(steps)].to_dict() == steps


def test_a_pipeline_whose_best_rate_is_far_past_the_safe_one():
    pipeline = make_pipeline(StandardScaler(), GDLogisticRegression())
    table = alpha_table(pipeline, *load_breast_cancer(return_X_y=True))
    assert table.safe_alpha == pytest.approx(0.6, abs=0.01)
    assert table.best_alpha >= 10
    assert not hasattr(pipeline[0], "mean_")
    assert len(str(table).splitlines()) == len(table.rows) + 2
    assert table._repr_html_().count("<tr>") == len(table.rows) + 1


@pytest.mark.parametrize(
    ("kind", "change", "alphas", "reason"),
    [
        ("linear", lambda X, y: (X * [1, 1, 1, 1, 1e4], y), None, "Standardise"),
        ("linear", lambda X, y: (X, y), [10, 1e300], "too large"),
        ("linear", lambda X, y: (X, y), [1e-6], "too slow"),
        (
            "binary",
            lambda X, y: (X[:, :1] + np.sign(X[:, :1]), X[:, 0] > 0),
            None,
            "separable",
        ),
    ],
)
def test_when_no_rate_converges(kind, change, alphas, reason):
    table = alpha_table(estimator(kind, l2=0), *change(*make(kind)), alphas, max_iter=200)
    assert table.best_alpha is None
    assert reason in str(table).splitlines()[-1]


def test_alpha_table_refuses_bad_arguments():
    with pytest.raises(TypeError, match="not Ridge"):
        alpha_table(Ridge(), *make("linear"))
    with pytest.raises(ValueError, match="positive"):
        alpha_table(GDLinearRegression(), *make("linear"), [0.1, -1])


@pytest.mark.parametrize("order", [1, -1])
def test_a_diverging_curve_does_not_flatten_the_others(order):
    X, y = make("linear")
    model, ax = GDLinearRegression(0.1).fit(X, y), plt.gca()
    with pytest.raises(DivergenceError) as caught:
        GDLinearRegression(5).fit(X, y)
    for source in [model, caught.value][::order]:
        display = LossCurveDisplay.from_estimator(source, name=NOT_A_FORMULA, ax=ax)
        assert_array_equal(
            display.lines_[0].get_ydata(),
            model.loss_curve_ if source is model else source.loss_curve,
        )
    assert (
        ax.get_ylim()[0] < model.loss_curve_[-1] < model.loss_curve_[0] < ax.get_ylim()[1]
    )
    assert ax.get_ylim()[1] < 2 * model.loss_curve_[0]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [NOT_A_FORMULA] * 2
    display.figure_.canvas.draw()  # would fail on the label if it were parsed


def test_alpha_table_display():
    display = AlphaTableDisplay.from_estimator(
        GDLinearRegression(), *make("linear"), [1e-5, 0.5, 9]
    )
    marked = {outcome: list(line.get_xdata()) for outcome, line in display.lines_.items()}
    assert marked == {"too slow": [1e-5], "converged": [0.5], "diverged": [9]}
    assert len(LossCurveDisplay.from_table(display.table).lines_) == 3
    (steps,) = display.lines_["diverged"].get_ydata()
    assert steps == display.table.rows[-1].steps < 20
    assert f"at step {steps}" in display.ax_.texts[0].get_text()


def test_an_oscillating_curve_stays_in_view():
    X, y = make("binary", d=2)
    table = alpha_table(
        GDLogisticRegression(l2=0), 20 * X + 60, y, [1e-4, 0.01], max_iter=500
    )
    assert table.rows[1].outcome == "oscillating"
    ax = LossCurveDisplay.from_table(table).ax_
    assert ax.get_ylim()[1] > max(table.rows[1].loss_curve) > 5 * np.log(2)
    assert (ax.get_xscale(), ax.get_yscale()) == ("asinh", "log")


@pytest.mark.parametrize("x0", [[2.0], [2.0, -1.0]])
def test_path_of_a_function(x0):
    def fun(x):
        return np.arange(1, len(x) + 1) @ x**2

    result = minimize(fun, x0, alpha=0.1)
    display = DescentPathDisplay.from_result(result, fun, labels=[NOT_A_FORMULA] * 2)
    assert_array_equal(display.line_.get_xdata(), result.path[:, 0])
    corner = np.array([display.grid[0][0], display.grid[-1][-1]])[: len(x0)]
    assert display.values[(0, -1)[: len(x0)]] == fun(corner)
    display.figure_.canvas.draw()


@pytest.mark.parametrize(
    ("kind", "alpha"), [("linear", 0.3), ("binary", 0.3), ("linear", 3)]
)
def test_path_of_an_estimator(kind, alpha):
    X, y = make(kind, d=1)
    frame = pd.DataFrame(X, columns=[NOT_A_FORMULA])
    display = DescentPathDisplay.from_estimator(estimator(kind, alpha, l2=0), frame, y)
    assert_allclose(display.path[5], plain_loop(kind, X, y, alpha, 5)[0][0])
    assert NOT_A_FORMULA in display.ax_.get_ylabel()
    display.figure_.canvas.draw()


@pytest.mark.parametrize(
    ("d", "fit_intercept", "parameters", "drawn"),
    [(2, False, None, [0, 1]), (1, False, None, [0]), (3, True, ("x2", 0), [3, 0])],
)
@pytest.mark.parametrize("by_minimize", [False, True])
def test_any_two_parameters(d, fit_intercept, parameters, drawn, by_minimize):
    X, y = make("linear", d=d)
    design = np.column_stack([np.ones(300), X]) if fit_intercept else X
    best = np.linalg.lstsq(design, y)[0]
    model = GDLinearRegression(0.1, max_iter=5, fit_intercept=fit_intercept)
    if by_minimize:
        J = cost_function(model, X, y)
        result = minimize(J, 0 * best, J.gradient, 0.1, max_iter=5)
        display = DescentPathDisplay.from_result(result, J, parameters=parameters)
    else:
        display = DescentPathDisplay.from_estimator(model, X, y, parameters=parameters)
    assert_allclose(display.optimum, best[drawn], atol=1e-5)
    assert_allclose(display.path[1], (0.1 * design.T @ y / 300)[drawn])
    best[drawn] = [positions[0] for positions in display.grid]
    assert display.values.flat[0] == pytest.approx(
        np.mean((design @ best - y) ** 2) / 2, 1e-5
    )
    assert "optimum" in [text.get_text() for text in display.ax_.get_legend().get_texts()]
    if len(drawn) == 2:
        assert {float(t.get_text()) for t in display.surface_.labelTexts} <= set(
            display.surface_.levels
        )
        assert len(display.surface_.labelTexts) > 5


def test_a_diverging_path_is_cut_short_and_numbered():
    display = DescentPathDisplay.from_estimator(
        GDLinearRegression(2.4), *make("linear", d=1)
    )
    count = len(display.line_.get_xdata()) - 1
    assert 2 <= count <= 6 < len(display.path)
    assert f"step {count}" in [text.get_text() for text in display.ax_.texts]


def test_a_path_that_diverges_at_once_is_still_drawn():
    display = DescentPathDisplay.from_estimator(
        GDLinearRegression(1e6), *make("linear", d=1)
    )
    assert len(display.line_.get_xdata()) == 2


def test_paths_that_cannot_be_drawn():
    with pytest.raises(ValueError, match=r"not 6.*'intercept'.*parameters="):
        DescentPathDisplay.from_estimator(GDLinearRegression(), *make("linear"))
    with pytest.raises(ValueError, match="not 3"):
        DescentPathDisplay.from_result(minimize(lambda x: x @ x, [1, 1, 1]), None)


class Recorder(sklearn.callback.FitCallback):
    def __init__(self, stop_at=None):
        self.events, self.models, self.stop_at = [], [], stop_at

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append("begin")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append("end")
        self.models.append(fitted_estimator)
        return len(self.models) == self.stop_at


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("alpha", "shape"), [(0.1, (300, 5)), ("auto", (200, 1000))])
def test_a_callback_sees_each_step_and_can_stop_the_fit(kind, alpha, shape):
    X, y = make(kind, *shape)
    recorder = Recorder(stop_at=2)
    model = estimator(kind, alpha, l2=1.0).set_callbacks(recorder).fit(X + 0.1, y)
    assert (model.n_iter_, model.converged_) == (2, False)
    assert recorder.events == ["setup", "begin", *["begin", "end"] * 2, "end", "teardown"]
    assert_array_equal(recorder.models[1].predict(X), model.predict(X))


@pytest.mark.parametrize("kind", KINDS)
def test_listening_does_not_change_the_fit(kind):
    X, y = make(kind, 40_000)
    recorder, quiet = Recorder(), estimator(kind).fit(X + 1e5, y)
    heard = estimator(kind).set_callbacks(recorder).fit(X + 1e5, y)
    assert heard.loss_curve_ == quiet.loss_curve_
    assert len(recorder.models) == heard.n_iter_ + 1
    assert_array_equal(recorder.models[-2].intercept_, heard.intercept_)


def test_callbacks_are_paired_when_a_fit_fails():
    recorder = Recorder()
    with pytest.raises(DivergenceError):
        GDLinearRegression(5).set_callbacks(recorder).fit(*make("linear"))
    assert recorder.events.count("begin") == recorder.events.count("end") > 1
    assert recorder.events[-1] == "teardown"


def monitor(scoring):
    old = sklearn.__version__.startswith("1.9.")
    return ScoringMonitor(**{"scoring" if old else "scoring_train": scoring})


def scores_in(log):
    rows = log.data if hasattr(log, "data") else log.train_scores
    return [row["neg_mean_squared_error"] for row in rows if row["task_name"] == "step"]


def test_scoring_monitor_follows_the_loss_curve(rng):
    X, y = make("linear")
    watcher = monitor("neg_mean_squared_error")
    model = (
        GDLinearRegression(0.5).set_callbacks(watcher).fit(X, y, rng.uniform(size=len(y)))
    )
    assert_allclose(scores_in(watcher.get_logs()), -2 * np.array(model.loss_curve_[1:]))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_callbacks_in_a_grid_search(n_jobs, capsys):
    watcher = monitor("neg_mean_squared_error")
    model = GDLinearRegression(tol=0, max_iter=4).set_callbacks(watcher)
    search = GridSearchCV(model, {"alpha": [0.1, 0.5]}, cv=2, n_jobs=n_jobs)
    search.set_callbacks(ProgressBar(max_propagation_depth=None)).fit(*make("linear"))
    assert len(scores_in(watcher.get_logs())) == 4 * 5  # two folds of two, and the refit
    assert "GDLinearRegression" in capsys.readouterr().out


def test_verbose(capsys):
    X, y = make("linear")
    model = GDLinearRegression(0.01, tol=0, max_iter=25, verbose=1).fit(X, y)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert [int(line[1]) for line in lines] == [*range(1, 11), 20, 25]
    assert float(lines[-1][-1]) == pytest.approx(model.loss_curve_[-1])
    model.set_params(verbose=0).fit(X, y)
    assert not capsys.readouterr().out
