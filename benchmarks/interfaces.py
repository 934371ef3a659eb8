"""Time every interface that users call: python -m benchmarks.interfaces [SCALE]."""

import os
import subprocess
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score

from benchmarks.problems import made
from benchmarks.report import markdown, milliseconds
from benchmarks.rivals import TAKES_ALPHA
from benchmarks.timing import seconds
from sklearn_gd import GDLinearRegression, GDLogisticRegression, alpha_table

RATES, STRENGTHS = [0.1, 0.3], [0.1, 10.0, 1000.0]


def numpy_loop(problem, alpha, steps):
    """What a student writes by hand, recording the loss as it goes."""
    X, y = np.column_stack([np.ones(problem.n), problem.X]), problem.y.astype(float)
    theta, losses = np.zeros(X.shape[1]), []
    for _ in range(steps):
        z = X @ theta
        if problem.classify:
            p = 1 / (1 + np.exp(-z))
            losses.append(-np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)))
            residual = p - y
        else:
            residual = z - y
            losses.append(residual @ residual / (2 * len(y)))
        theta = theta - alpha * (X.T @ residual) / len(y)
    return theta


def fixed_rates(scale):
    for n, d, classes, steps in [
        (100_000, 50, 0, 1000),
        (100_000, 50, 2, 200),
        (100, 3, 0, 5000),
        (100, 3, 2, 5000),
    ]:
        p = made(n, d, classes, scale=scale if n > 100 else 1)
        estimator = GDLogisticRegression if classes else GDLinearRegression
        model = estimator(0.01, l2=0, tol=0, max_iter=steps)
        yield (
            f"{'logistic' if classes else 'least squares'}, {n:,} x {d}, {steps:,} steps",
            partial(model.fit, p.X, p.y),
            "NumPy loop",
            partial(numpy_loop, p, 0.01, steps),
        )

    p, ours = made(100_000, 50, 0, scale=scale), GDLinearRegression(tol=0, max_iter=200)
    for n_jobs in (1, 2):
        search = GridSearchCV(ours, {"alpha": RATES}, cv=3, n_jobs=n_jobs, refit=False)
        fold = made(66_667, 50, 0, scale=scale)
        yield (
            f"GridSearchCV over alpha, n_jobs={n_jobs}",
            partial(search.fit, p.X, p.y),
            "NumPy loops",
            lambda fold=fold: [numpy_loop(fold, rate, 200) for rate in 3 * RATES],
        )
    table = partial(alpha_table, GDLinearRegression(), p.X, p.y, max_iter=300)
    rows = table().rows
    loops = lambda: [numpy_loop(p, row.alpha, row.steps) for row in rows]  # noqa: E731
    yield "alpha_table", table, "NumPy loops", loops


def defaults(scale):
    theirs = partial(LogisticRegression, tol=1e-5)
    grid = {"alpha": STRENGTHS} if TAKES_ALPHA else {"C": [1 / s for s in STRENGTHS]}
    for n, d in [(500, 10), (200_000, 50)]:
        p = made(n, d, rho=0.5, scale=scale)
        frame, weight = pd.DataFrame(p.X).rename(columns=str), np.linspace(0.5, 2, p.n)
        outputs = p.X[:, :5] + np.random.default_rng(1).normal(size=(p.n, 5))
        uses = {
            "DataFrame": lambda m, _, frame=frame, p=p: m.fit(frame, p.y),
            "weights": lambda m, _, weight=weight, p=p: m.fit(p.X, p.y, weight),
        }
        for jobs in (1, 2):
            uses[f"cross_val_score, n_jobs={jobs}"] = lambda m, _, p=p, jobs=jobs: (
                cross_val_score(m, p.X, p.y, cv=3, n_jobs=jobs)
            )
            uses[f"GridSearchCV over l2, n_jobs={jobs}"] = lambda m, grid, p=p, jobs=jobs: (
                GridSearchCV(m, grid, cv=3, n_jobs=jobs).fit(p.X, p.y)
            )
        for name, use in uses.items():
            ours = partial(use, GDLogisticRegression(), {"l2": STRENGTHS})
            yield (
                f"{name}, {n:,} x {d}",
                ours,
                "LogisticRegression",
                partial(use, theirs(), grid),
            )
        fits = [partial(m.fit, p.X, outputs) for m in (GDLinearRegression(l2=1), Ridge())]
        yield f"5 outputs, {n:,} x {d}", fits[0], "Ridge", fits[1]
        models = GDLogisticRegression(warm_start=True), theirs(warm_start=True)
        fits = [partial(model.fit(p.X, p.y).fit, p.X, p.y) for model in models]
        yield (
            f"warm start at the optimum, {n:,} x {d}",
            fits[0],
            "LogisticRegression",
            fits[1],
        )


def predictions(scale):
    for classes, name in [(0, "regression"), (2, "2 classes"), (10, "10 classes")]:
        p = made(1_000_000, 20, classes, scale=scale)
        models = (
            (GDLogisticRegression(), LogisticRegression())
            if classes
            else (GDLinearRegression(), Ridge())
        )
        models = [model.fit(p.X[:2000], p.y[:2000]) for model in models]
        for method in ["predict", "predict_proba"][: 1 + (classes > 0)]:
            for X in (p.X[:1], p.X):
                ours, theirs = (partial(getattr(model, method), X) for model in models)
                yield f"{method}, {name}, {len(X):,} x 20", ours, "scikit-learn", theirs


def import_seconds():
    code = (
        "import time, sklearn.linear_model; start = time.perf_counter(); "
        "import sklearn_gd; print(time.perf_counter() - start)"
    )
    # As after an install, the bytecode is cached: by the first run, if not before.
    env = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-c", code]
    return min(float(subprocess.check_output(command, env=env)) for _ in range(3))


def main(scale=1.0):
    warnings.simplefilter("ignore")
    lines = []
    for cases in (fixed_rates, defaults, predictions):
        for name, ours, rival, theirs in cases(scale):
            times = [seconds(call, 2, 0.3 * scale) for call in (ours, theirs)]
            cells = map(milliseconds, times)
            lines.append(
                [name, next(cells), rival, next(cells), f"{times[1] / times[0]:.1f}x"]
            )
    print(markdown(["Use", "Ours, ms", "Against", "ms", "Ratio"], lines))
    print(f"\nThe import adds {milliseconds(import_seconds())} ms to scikit-learn's.")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
