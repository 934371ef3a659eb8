"""Made data, and right answers that use none of the package's code."""

import warnings

import numpy as np
from scipy import linalg, sparse, special
from scipy.optimize import minimize
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression

from sklearn_gd import GDLinearRegression, GDLogisticRegression

KINDS = ["linear", "binary", "multinomial"]
STORAGES = [np.asarray, sparse.csr_array]


def estimator(kind, *args, **params):
    return (GDLinearRegression if kind == "linear" else GDLogisticRegression)(
        *args, **params
    )


def targets(kind, X, rng):
    """Noisy targets that depend on every column of a well-scaled X."""
    z = X @ rng.normal(size=(X.shape[1], 3))
    z = 1.5 * (z - z.mean(axis=0)) / z.std(axis=0)
    if kind == "multinomial":
        return np.argmax(z + rng.gumbel(size=z.shape), axis=1)
    y = z[:, 0] + 0.5 + rng.logistic(size=len(z))
    return y if kind == "linear" else (y > 0).astype(int)


def make(kind, n=300, d=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, targets(kind, X, rng)


def dense(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X, dtype=float)


def logistic(l2=1.0, l1=0.0, **params):
    """scikit-learn's estimator for these strengths, on any supported version."""
    strength = l1 + l2
    if "alpha" in LogisticRegression().get_params():
        params["alpha"] = strength
    else:
        params["C"] = 1 / strength if strength else np.inf
    return LogisticRegression(l1_ratio=l1 / strength if l1 else 0.0, **params)


def mean_loss(z, y, weight, classify):
    if not classify:
        losses = np.sum((z - y.reshape(len(y), -1)) ** 2, axis=1) / 2
    else:
        z = np.column_stack([0 * z, z]) if z.shape[1] == 1 else z
        codes = np.unique(y, return_inverse=True)[1]
        losses = special.logsumexp(z - z[np.arange(len(y)), codes][:, None], axis=1)
    return np.average(losses, weights=weight)


def cost(model, X, y, weight=None, l2=None, l1=None):
    """J for a fitted model: ours, or scikit-learn's with the strengths given."""
    l2, l1 = (model.l2, model.l1) if l2 is None else (l2, l1 or 0)
    w = np.atleast_2d(model.coef_).astype(float)
    if sparse.issparse(X) or X.size > 1e6:
        z = X @ w.T + model.intercept_
    else:  # columns far from zero cancel against the intercept
        z = (X.astype(np.longdouble) @ w.T + model.intercept_).astype(float)
    penalty = (l2 and l2 / 2 * np.sum(w**2)) + l1 * np.abs(w).sum()
    total = len(y) if weight is None else weight.sum()
    return mean_loss(z, y, weight, is_classifier(model)) + penalty / total


def optimum(X, y, classify, l2=0.0, weight=None):
    """J* without L1: by SVD, or by Newton's method on whitened columns."""
    X = dense(X)
    u = np.ones(len(y)) if weight is None else weight
    X = X - np.median(X, axis=0)
    X = X - np.average(X, axis=0, weights=u)
    scale = np.hypot(np.abs(X).max(axis=0), l2**0.5)
    scale[scale == 0] = 1
    ridge = np.diag(l2**0.5 / scale)
    stacked = np.vstack([X / scale * np.sqrt(u)[:, None], ridge])
    _, singular, directions = linalg.svd(stacked, full_matrices=False)
    kept = singular > 1e-12 * singular[0]
    to_scaled = directions[kept].T / singular[kept]
    white, ridge = X / scale @ to_scaled, ridge @ to_scaled
    if classify:
        return _newton(white * u.sum() ** 0.5, y, u, ridge)
    y = y.reshape(len(y), -1) - np.average(y, axis=0, weights=u)
    w = white.T @ (y * u[:, None])
    return mean_loss(white @ w, y, u, False) + np.sum((ridge @ w) ** 2) / 2 / u.sum()


def _newton(X, y, u, ridge):
    """SciPy's trust-region Newton on the log loss, with a general quadratic penalty."""
    X, u = np.column_stack([X, np.ones(len(y))]), u / u.sum()
    codes = np.unique(y, return_inverse=True)[1]
    k, d = codes.max() + 1, X.shape[1]
    classes = np.eye(k - 1) - 1 / k if k > 2 else np.eye(1)  # the first class is held at 0
    penalty = np.kron(classes, np.pad(ridge.T @ ridge, (0, 1)))

    def scores(v):
        return np.column_stack([np.zeros(len(y)), X @ v.reshape(k - 1, d).T])

    def value(v):
        z = scores(v)
        residual = (special.softmax(z, axis=1) - np.eye(k)[codes])[:, 1:] * u[:, None]
        loss = mean_loss(z, y, u, True)
        return loss + v @ penalty @ v / 2, (residual.T @ X).ravel() + penalty @ v

    def hessian(v):
        p = special.softmax(scores(v), axis=1).T[1:]
        blocks = [
            [X.T * (u * a * ((i == j) - b)) @ X for j, b in enumerate(p)]
            for i, a in enumerate(p)
        ]
        return np.block(blocks) + penalty

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        start = np.zeros((k - 1) * d)
        result = minimize(
            value, start, jac=True, hess=hessian, method="trust-exact", tol=1e-13
        )
    assert np.abs(result.jac).max() < 1e-7
    return result.fun


def assert_optimal(model, X, y, weight=None, rtol=1e-8):
    """Fit, which must not warn, and compare J with an independent solve."""
    model.fit(X, y, sample_weight=weight)
    best = optimum(X, y, is_classifier(model), model.l2, weight)
    assert model.converged_
    assert abs(cost(model, X, y, weight) - best) <= rtol * best


def plain_loop(kind, X, y, alpha, steps, l2=0.0, l1=0.0, positive=False):
    """The textbook algorithm. Returns θ, intercept first, and J at every step."""
    X = np.column_stack([np.ones(len(y)), X])
    Y = np.eye(3)[y] if kind == "multinomial" else y.reshape(len(y), -1)
    link = {"linear": lambda z: z, "binary": special.expit}.get(
        kind, lambda z: special.softmax(z, axis=1)
    )
    theta, curve, n = np.zeros((X.shape[1], Y.shape[1])), [], len(y)
    for step in range(steps + 1):
        z, w = X @ theta, theta[1:]
        penalty = l2 / 2 * np.sum(w**2) + l1 * np.abs(w).sum()
        curve.append(mean_loss(z, y, None, kind != "linear") + penalty / n)
        if step < steps:
            gradient = X.T @ (link(z) - Y) / n
            gradient[1:] += l2 * w / n
            theta = theta - alpha * gradient
            theta[1:] = np.sign(theta[1:]) * np.maximum(
                np.abs(theta[1:]) - alpha * l1 / n, 0
            )
            theta[1:] = np.maximum(theta[1:], 0 if positive else -np.inf)
    return theta.T, curve


def theta_of(model):
    return np.column_stack([np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)])
