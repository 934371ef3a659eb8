"""Each library's search over the same folds and grid, refit included.

An adapter yields names and functions of a tolerance. Each function returns a `Choice`.
It imports its library itself, since OpenMP hangs in a fork of a process that used it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from sklearn import linear_model


class Choice(NamedTuple):
    """The winning strengths, in our units, and the model refitted with them."""

    score: float
    l1: float
    l2: float
    coef_: np.ndarray
    intercept_: np.ndarray


def scikit_learn(task):
    X, y, cv = task.problem.X, task.problem.y, task.folds
    if task.kind != "l2":
        if not task.problem.classify:
            yield "ElasticNetCV", _elastic_net(task)
        return
    l2 = task.paths[0][1]

    def ridge(tol):
        model = linear_model.RidgeCV(l2, cv=cv, scoring="neg_mean_squared_error").fit(X, y)
        return Choice(0, 0, model.alpha_, model.coef_, model.intercept_)

    def logistic(solver):
        def search(tol):
            model = linear_model.LogisticRegressionCV(
                Cs=1 / l2, l1_ratios=(0,), cv=cv, scoring="neg_log_loss", solver=solver
            ).set_params(tol=tol, max_iter=10_000, use_legacy_attributes=False)
            return Choice(0, 0, 1 / model.fit(X, y).C_, model.coef_, model.intercept_)

        return search

    if not task.problem.classify:
        yield "RidgeCV", ridge
        return
    is_narrow = X.shape[1] * (y.max() + 1) < 2000
    for solver in ["newton-cholesky"] * int(is_narrow) + ["newton-cg", "lbfgs"]:
        yield f"LogisticRegressionCV, {solver}", logistic(solver)


def celer(task):
    """Its own search does not start on scikit-learn 1.9, so this drives its path."""
    problem = task.problem
    if task.kind == "l2" or problem.classify or problem.sparse:
        return

    def path(X, rows, strengths, mix, tol):
        from celer import celer_path

        X, y = np.asfortranarray(X[rows]), problem.y[rows]
        X -= (mean := X.mean(axis=0))
        options = {"l1_ratio": mix, "tol": tol, "prune": True, "max_iter": 100}
        coef = celer_path(X, y - y.mean(), "lasso", alphas=strengths / len(y), **options)[
            1
        ].T
        return coef[:, None, :], (y.mean() - coef @ mean)[:, None]

    yield "celer", _by_paths(task, lambda: problem.X, path)


def glum(task):
    problem = task.problem
    if task.kind != "l2" or problem.multinomial or problem.X.shape[1] > 2000:
        return

    def search(tol):
        from glum import GeneralizedLinearRegressorCV

        model = GeneralizedLinearRegressorCV(
            alphas=task.paths[0][1] / problem.n,
            family="binomial" if problem.classify else "normal",
            cv=task.folds,
            gradient_tol=tol,
        ).fit(problem.X, problem.y)
        return Choice(0, 0, model.alpha_ * problem.n, model.coef_, model.intercept_)

    yield "glum", search


def adelie(task):
    problem = task.problem
    # For several classes it penalises each feature's coefficients as a group.
    if task.kind == "l2" or problem.multinomial:
        return

    def prepare():
        import adelie as library

        if problem.sparse:
            return library.matrix.sparse(sparse.csc_matrix(problem.X))
        return np.asfortranarray(problem.X)

    def path(X, rows, strengths, mix, tol):
        import adelie as library

        family = library.glm.binomial if problem.classify else library.glm.gaussian
        state = library.grpnet(
            X,
            family(problem.y * 1.0, weights=np.bincount(rows, minlength=problem.n) * 1.0),
            alpha=mix,
            lmda_path=strengths / len(rows),
            tol=tol,
            irls_tol=tol,
            early_exit=False,
            progress_bar=False,
        )
        return state.betas.toarray()[:, None, :], state.intercepts[:, None]

    yield "adelie", _by_paths(task, prepare, path)


def glmnet(task):
    if task.kind == "l2":
        return
    problem = task.problem

    def path(X, rows, strengths, mix, tol):
        from glmnet import GaussNet, LogNet, MultiClassNet
        from glmnet.paths.fastnet import FastNetControl

        kind = (
            MultiClassNet
            if problem.multinomial
            else LogNet
            if problem.classify
            else GaussNet
        )
        model = kind(
            lambda_values=strengths / len(rows),
            alpha=mix,
            standardize=False,
            control=FastNetControl(thresh=tol, fdev=0, devmax=1, maxit=10**6),
        ).fit(sparse.csc_array(X[rows]) if problem.sparse else X[rows], problem.y[rows])
        coef = model.coefs_.reshape(len(strengths), X.shape[1], -1)
        return coef.transpose(0, 2, 1), model.intercepts_.reshape(len(strengths), -1)

    yield "glmnet", _by_paths(task, lambda: problem.X, path)


def _elastic_net(task):
    X, y, n = task.problem.X, task.problem.y, task.problem.n

    def along(l1, l2, tol):
        mix = l1[0] / (l1[0] + l2[0])
        model = linear_model.ElasticNetCV(
            l1_ratio=mix, alphas=(l1 + l2) / n, cv=task.folds, tol=tol
        )
        total = n * model.set_params(max_iter=10**5).fit(X, y).alpha_
        score = -model.mse_path_.mean(axis=1).min()
        return Choice(score, mix * total, (1 - mix) * total, model.coef_, model.intercept_)

    return lambda tol: max(
        (along(*path, tol) for path in task.paths), key=lambda c: c.score
    )


def _by_paths(task, prepare, path):
    """Cross-validate a library whose own search does not take given folds."""
    problem = task.problem

    def search(tol):
        X, scores = prepare(), {}
        for k, (l1, l2) in enumerate(task.paths):
            mix, total = l1[0] / (l1[0] + l2[0]), 0
            for train, test in task.folds:
                total += _scores(problem, test, *path(X, train, l1 + l2, mix, tol))
            scores |= {(k, i, mix): score for i, score in enumerate(total)}
        k, i, mix = max(scores, key=scores.get)
        l1, l2 = (strengths[: i + 1] for strengths in task.paths[k])
        coef, intercept = path(X, np.arange(problem.n), l1 + l2, mix, tol)
        return Choice(0, l1[-1], l2[-1], coef[-1], intercept[-1])

    return search


def _scores(problem, rows, coef, intercept):
    y = problem.y[rows]
    z = problem.X[rows] @ coef.reshape(-1, coef.shape[2]).T
    z = z.reshape(len(y), *intercept.shape) + intercept
    if problem.multinomial:
        return (z[np.arange(len(y)), :, y] - special.logsumexp(z, axis=2)).mean(axis=0)
    if problem.classify:
        return -np.logaddexp(0, (1 - 2 * y[:, None]) * z[..., 0]).mean(axis=0)
    return -((z[..., 0] - y[:, None]) ** 2).mean(axis=0)


ADAPTERS = {
    "adelie": adelie,
    "glmnet": glmnet,
    "scikit-learn": scikit_learn,
    "celer": celer,
    "glum": glum,
}
