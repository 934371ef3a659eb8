"""Draw the pictures of the docs: python examples/guide_figures.py [FOLDER]."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler, scale

from sklearn_gd import (
    AlphaTableDisplay,
    DescentPathDisplay,
    GDLinearRegression,
    GDLinearRegressionCV,
    GDLogisticRegression,
    LossCurveDisplay,
    PenaltyPathDisplay,
    SearchDisplay,
    alpha_table,
    maximize,
    minimize,
    penalty_path,
)

FOLDER = (
    Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "docs/images"
)
TABLE, PROGRESSION = load_diabetes(return_X_y=True, scaled=False)


def picture(n_panels):
    def save(draw):
        figure = Figure(figsize=(3.6 * n_panels + 1, 3.4), layout="constrained")
        draw(*np.atleast_1d(figure.subplots(1, n_panels)))
        figure.savefig(FOLDER / f"{draw.__name__}.png", dpi=90)

    return save


def bowl(x):
    return (x - 1) ** 2 + 0.5


def wells(x):
    return (x**2 - 1) ** 2 + 0.3 * x


@picture(2)
def regression(contours, curve):
    model, X = GDLinearRegression(0.1, tol=0, max_iter=50), scale(TABLE[:, [2]])
    DescentPathDisplay.from_estimator(
        model, X, PROGRESSION, labels=("θ₀", "θ₁"), ax=contours
    )
    LossCurveDisplay.from_estimator(model.fit(X, PROGRESSION), ax=curve)


@picture(3)
def classification(*axes):
    X, y = load_breast_cancer(return_X_y=True)
    for ax, (degree, l2) in zip(axes, [(1, 0), (6, 0.001), (6, 100)], strict=True):
        powers = PolynomialFeatures(degree, include_bias=False)
        model = make_pipeline(StandardScaler(), powers, GDLogisticRegression(l2=l2))
        xx, yy = np.meshgrid(np.linspace(6, 29, 300), np.linspace(9, 40, 300))
        scores = model.fit(X[:, :2], y).decision_function(np.c_[xx.ravel(), yy.ravel()])
        ax.scatter(*X[:, :2].T, s=7, c=np.where(y, "tab:blue", "tab:orange"))
        ax.contour(xx, yy, scores.reshape(xx.shape), [0], colors="black")
        ax.set(title=f"Degree {degree}, l2 = {l2}", xlabel="Radius", ylabel="Texture")


@picture(3)
def rates(*axes):
    cases = {"too small": 0.02, "right": 0.3, "too large": 1.06}
    for ax, (verdict, alpha) in zip(axes, cases.items(), strict=True):
        result = minimize(bowl, 3, alpha=alpha, max_iter=8)
        DescentPathDisplay.from_result(result, bowl, limits=(-2.6, 4.6), ax=ax)
        ax.set_title(f"alpha = {alpha}: {verdict}")


@picture(2)
def scaling(raw, standardised):
    feature = 6 - TABLE[:, [8]]  # a blood measurement, from an origin off its centre
    for ax, X, title in [
        (raw, feature, "As given"),
        (standardised, scale(feature), "Standardised"),
    ]:
        display = DescentPathDisplay.from_estimator(
            GDLinearRegression(0.5), X, PROGRESSION, ax=ax
        )
        ax.set_title(f"{title}: {len(display.path) - 1} steps")


@picture(2)
def minima(descent, ascent):
    for start in (-1.7, 1.7):
        result = minimize(wells, start, alpha=0.02)
        DescentPathDisplay.from_result(result, wells, limits=(-1.8, 1.8), ax=descent)
    descent.set_title("Two starts, two minima")
    hill = maximize(lambda x: 5 - bowl(x), -1, alpha=0.15)
    DescentPathDisplay.from_result(hill, lambda x: 5 - bowl(x), limits=(-1.5, 3), ax=ascent)
    ascent.set_title("Ascent")


@picture(2)
def searching(scores, coefficients):
    X, y = load_diabetes(return_X_y=True)
    search = GDLinearRegressionCV(l1="auto", select="1se").fit(X, y)
    SearchDisplay.from_estimator(search, ax=scores)
    scores.set_ylabel("Minus the squared error")
    path = penalty_path(GDLinearRegression(), X, y, l1="auto")
    path = replace(path, feature_names=load_diabetes().feature_names)
    PenaltyPathDisplay.from_path(path, ax=coefficients)


@picture(2)
def choosing(curves, steps):
    regression = make_pipeline(StandardScaler(), GDLinearRegression())
    table = alpha_table(regression, TABLE, PROGRESSION, [0.003, 0.03, 0.3, 0.6])
    LossCurveDisplay.from_table(table, ax=curves)
    curves.set_title("Diabetes: J at each step")
    classifier = make_pipeline(StandardScaler(), GDLogisticRegression())
    AlphaTableDisplay.from_estimator(
        classifier, *load_breast_cancer(return_X_y=True), ax=steps
    )
    steps.set_title("Breast cancer: steps to converge")
