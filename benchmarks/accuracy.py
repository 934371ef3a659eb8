"""Default against default on hard data: python -m benchmarks.accuracy [nist.json].

J* comes from the same problem in easy units, solved by scikit-learn to a tight tolerance.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import scale

from benchmarks.problems import Problem, made
from benchmarks.report import markdown
from benchmarks.rivals import TAKES_ALPHA
from sklearn_gd import GDLinearRegression, GDLogisticRegression, coef_table

NO_PENALTY = {"alpha": 0.0} if TAKES_ALPHA else {"C": np.inf}
CHANGES = {
    "a timestamp column": lambda X: X * [1e7, 1, 1, 1] + [1.7e9, 0, 0, 0],
    "the same, sparse": lambda X: sparse.csr_array(X * [1e7, 1, 1, 1] + [1.7e9, 0, 0, 0]),
    "all columns times 1e-4": lambda X: X * 1e-4,
    "all columns times 1e100": lambda X: X * 1e100,
    "means 1e7 times the spread": lambda X: X + 1e7,
    "nearly equal columns": lambda X: X[:, :1] + X * [0, 1e-7, 1, 1],
}


def gap_and_warning(model, problem, optimum):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gap = problem.objective(model.fit(problem.X, problem.y)) / optimum - 1
    return (f"{gap:.0e}" if gap > 1e-8 else "< 1e-8") + (", warns" if caught else "")


def units():
    for classes, name in [(0, "least squares"), (2, "logistic, no penalty")]:
        easy = made(5000, 4, classes, l2=0.0)
        if classes:
            tight = LogisticRegression(solver="newton-cholesky", tol=1e-12, **NO_PENALTY)
            models = GDLogisticRegression(l2=0), LogisticRegression(**NO_PENALTY)
        else:
            tight, models = LinearRegression(), (GDLinearRegression(), LinearRegression())
        easy.X = scale(easy.X)
        optimum = easy.objective(tight.fit(easy.X, easy.y))
        for change, apply in CHANGES.items():
            hard = Problem(apply(easy.X), easy.y, classes > 0, l2=0.0)
            yield [
                f"{name}: {change}",
                *(gap_and_warning(m, hard, optimum) for m in models),
            ]


def certified_digits(path):
    for name, case in json.loads(path.read_text()).items():
        digits = []
        for estimator in (GDLinearRegression, LinearRegression):
            model = estimator(fit_intercept=case["fit_intercept"]).fit(case["X"], case["y"])
            theta = np.r_[model.intercept_, model.coef_][-len(case["certified"]) :]
            digits.append(correct_digits(theta, case["certified"]))
        model = GDLinearRegression(fit_intercept=case["fit_intercept"])
        errors = coef_table(model, case["X"], case["y"]).std_error
        yield [name, *digits, correct_digits(errors, case["certified_stderr"])]


def correct_digits(values, certified):
    error = np.abs((values - certified) / np.where(certified, certified, 1)).max()
    return f"{max(-np.log10(max(error, 1e-15)), 0):.1f}"


if __name__ == "__main__":
    print(markdown(["Relative gap in J", "Ours", "scikit-learn"], units()))
    for argument in sys.argv[1:]:
        header = ["Correct digits", "Ours", "scikit-learn", "Our standard errors"]
        print("", markdown(header, certified_digits(Path(argument))), sep="\n")
