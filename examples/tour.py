"""Fit, cross-validate and grid-search both estimators on scikit-learn's own data."""

from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gd import (
    GDLinearRegression,
    GDLinearRegressionCV,
    GDLogisticRegression,
    GDLogisticRegressionCV,
)

for load, estimator, searcher, metric, alphas in [
    (load_diabetes, GDLinearRegression(), GDLinearRegressionCV, "R²", [0.2, 0.3, 0.4]),
    (
        load_breast_cancer,
        GDLogisticRegression(),
        GDLogisticRegressionCV,
        "accuracy",
        [1.0, 3.0, 10.0],
    ),
]:
    X, y = load(return_X_y=True)
    pipeline = Pipeline([("scale", StandardScaler()), ("model", estimator)]).fit(X, y)
    print(f"\n{type(estimator).__name__} on {load.__name__.removeprefix('load_')}")
    print(
        f"  alpha='auto': J = {estimator.loss_curve_[-1]:.6g} in {estimator.n_iter_} steps"
    )
    print(f"  cross-validated {metric}: {cross_val_score(pipeline, X, y).mean():.3f}")

    # Rates that converge all reach the same model, so they differ in steps, not in score.
    scoring = {
        "score": lambda fitted, X, y: fitted.score(X, y),
        "speed": lambda fitted, X, y: -fitted[-1].n_iter_,
    }
    search = GridSearchCV(
        pipeline, {"model__alpha": alphas}, scoring=scoring, refit="speed"
    )
    results = search.fit(X, y).cv_results_
    for alpha, score, speed in zip(
        alphas, results["mean_test_score"], results["mean_test_speed"], strict=True
    ):
        print(f"  alpha={alpha:<4g}  {metric} {score:.3f}  {-speed:5.0f} steps")
    print(f"  the grid search chose alpha={search.best_params_['model__alpha']:g}")

    # The CV estimators do such searches far sooner, and can make a penalty's grid.
    scaled = pipeline[0].transform(X)
    for grid in ({"alpha": alphas}, {"l2": "auto"}, {"l1": "auto"}):
        search = searcher(**grid).fit(scaled, y)
        ((name, value),) = search.best_params_.items()
        kept = (search.coef_ != 0).sum()
        print(f"  {searcher.__name__} chose {name}={value:.3g}, with {kept} features")
