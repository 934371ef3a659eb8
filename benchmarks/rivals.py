"""One adapter for each library.

An adapter yields (name, make) for each of its solvers that can fit a problem, where
make(tol=...) builds the estimator, and make() builds it at its default tolerance.
"""

from functools import partial

from sklearn import linear_model

from sklearn_gd import GDLinearRegression, GDLogisticRegression

MAX_ITER = 100_000
TAKES_ALPHA = "alpha" in linear_model.LogisticRegression().get_params()


def ours(p):
    estimator = GDLogisticRegression if p.classify else GDLinearRegression
    return partial(estimator, l2=p.l2, l1=p.l1, positive=p.positive)


def scikit_learn_default(p):
    """What a user of scikit-learn gets by naming only the model."""
    if p.classify:
        solver = {"solver": "saga"} if p.l1 and not TAKES_ALPHA else {}
        return partial(linear_model.LogisticRegression, **_logistic(p), **solver)
    if p.l1:
        return partial(linear_model.ElasticNet, **_elastic_net(p))
    if p.l2:
        return partial(linear_model.Ridge, alpha=p.l2)
    return partial(linear_model.LinearRegression, positive=p.positive)


def scikit_learn(p):
    if p.classify:
        solvers = ["newton-cd-gram", "newton-cd"] * TAKES_ALPHA + ["saga"]
        if not p.l1:
            solvers = ["newton-cg", "newton-cholesky", "lbfgs", *solvers, "sag"]
        make = partial(linear_model.LogisticRegression, **_logistic(p), max_iter=MAX_ITER)
        for solver in solvers:
            if p.X.shape[1] < 5000 or solver not in ("newton-cholesky", "newton-cd-gram"):
                yield solver, partial(make, solver=solver)
        # liblinear penalises the intercept, less so as its column grows.
        for scaling in [] if p.multinomial else [1, 10, 100]:
            yield "liblinear", partial(make, solver="liblinear", intercept_scaling=scaling)
        return
    if p.l1 or p.positive:
        make = partial(linear_model.ElasticNet, **_elastic_net(p), max_iter=MAX_ITER)
        if p.n > p.X.shape[1] and not p.sparse:
            yield "ElasticNet, Gram", partial(make, precompute=True, positive=p.positive)
        yield "ElasticNet", partial(make, positive=p.positive)
    if not p.l1:
        solvers = ["sparse_cg", "lsqr"] if p.sparse else ["cholesky", "lsqr", "sparse_cg"]
        make = partial(linear_model.Ridge, p.l2, positive=p.positive, max_iter=MAX_ITER)
        for solver in ["lbfgs"] if p.positive else [*solvers, "svd", "sag", "saga"]:
            yield f"Ridge {solver}", partial(make, solver=solver)
    if not (p.l1 or p.l2):
        yield (
            "LinearRegression",
            partial(linear_model.LinearRegression, positive=p.positive),
        )


def intelex(p):
    from sklearnex import linear_model as intel

    # Its classifier cannot be built on scikit-learn 1.10, so race it on 1.9.
    if p.classify and not p.l1:
        make = partial(intel.LogisticRegression, C=1 / p.l2, max_iter=MAX_ITER)
        for solver in ("lbfgs", "newton-cg"):
            yield f"intelex {solver}", partial(make, solver=solver)
    elif p.classify or p.sparse or p.l1 or p.X.shape[1] > 5000:  # no solver, or XᵀX
        return
    elif p.l2:
        yield "intelex", partial(intel.Ridge, alpha=p.l2)
    elif not p.positive:
        yield "intelex", intel.LinearRegression


def glum(p):
    import numpy as np
    from glum import GeneralizedLinearRegressor

    def make(solver, tol=None):
        return GeneralizedLinearRegressor(
            family="binomial" if p.classify else "normal",
            **_elastic_net(p),
            solver=solver,
            gradient_tol=tol,
            max_iter=MAX_ITER,
            lower_bounds=np.zeros(p.X.shape[1]) if p.positive else None,
        )

    if not p.multinomial and p.y.ndim == 1:
        solvers = ["irls-cd"] if p.l1 or p.positive else ["auto", "lbfgs"]
        for solver in solvers:
            if p.X.shape[1] <= 20_000 or solver == "lbfgs":  # the others form XᵀX
                yield f"glum {solver}", partial(make, solver)


def skglm(p):
    import skglm

    if p.multinomial or p.y.ndim > 1:
        return
    if not p.classify:
        make = partial(skglm.ElasticNet, **_elastic_net(p), positive=p.positive)
    else:
        make = partial(skglm.SparseLogisticRegression, **_elastic_net(p))
    make = partial(make, max_iter=1000)
    make(max_iter=3, max_epochs=30).fit(p.X, p.y)  # compile here, not in the race
    yield "skglm", make


def snap_ml(p):
    import snapml

    if p.multinomial or p.y.ndim > 1 or p.positive or bool(p.l1) == bool(p.l2):
        return

    def make(dual, scaling, tol=1e-3):
        from threadpoolctl import threadpool_info

        estimator = snapml.LogisticRegression if p.classify else snapml.LinearRegression
        return estimator(
            regularizer=p.l1 or p.l2,
            penalty="l1" if p.l1 else "l2",
            dual=dual,
            fit_intercept=True,
            intercept_scaling=scaling,  # the intercept is penalised, as in liblinear
            tol=tol,
            max_iter=MAX_ITER,
            n_jobs=min(library["num_threads"] for library in threadpool_info()),
        )

    for dual in [False] if p.l1 else [True, False]:
        for scaling in (1.0, 10.0):
            yield f"Snap ML {'dual' if dual else 'primal'}", partial(make, dual, scaling)


ADAPTERS = {
    "intelex": intelex,
    "scikit-learn": scikit_learn,
    "glum": glum,
    "skglm": skglm,
    "snapml": snap_ml,
}
USUAL = "intelex", "scikit-learn", "glum", "skglm"  # Snap ML has no build for Python 3.14


def _logistic(p):
    strength = p.l1 + p.l2
    size = {"alpha": strength} if TAKES_ALPHA else {"C": 1 / strength}
    return {**size, "l1_ratio": p.l1 / strength}


def _elastic_net(p):
    strength = p.l1 + p.l2
    return {"alpha": strength / p.n, "l1_ratio": p.l1 / strength if strength else 1.0}
