"""Time a fit on a local Dask cluster: python -m benchmarks.cluster [SCALE]."""

import sys
import time
import warnings
from functools import partial
from types import SimpleNamespace

import dask.array as da
from dask_glm import algorithms
from distributed import Client, wait

from benchmarks.problems import made
from benchmarks.report import markdown, milliseconds
from benchmarks.timing import TARGET_GAP, TOLERANCES, seconds
from sklearn_gd import GDLogisticRegression

N_CHUNKS = 8


def to_target(fit, problem, optimum, limit=float("inf")):
    """Time `fit` at its loosest sufficient tolerance. None if that is past `limit`."""
    for tol in TOLERANCES[1:]:
        start = time.perf_counter()
        model = fit(tol)
        took = time.perf_counter() - start
        if problem.objective(model) <= optimum * (1 + TARGET_GAP):
            return min(took, seconds(partial(fit, tol), 2))
        if took > limit:
            break
    return None


def dask_glm_fit(solver, X, y, tol):
    beta = getattr(algorithms, solver)(X, y, tol=tol, max_iter=1000)
    return SimpleNamespace(coef_=beta[:-1], intercept_=beta[-1])


def main(scale=1.0):
    warnings.simplefilter("ignore")
    # Unpenalised, because dask-glm's Newton solver takes no penalty.
    p = made(1_300_000, 100, rho=0.5, scale=scale, l2=0.0)

    def ours(X, y, tol):
        return GDLogisticRegression(l2=0, tol=tol).fit(X, y)

    optimum = p.objective(ours(p.X, p.y, 1e-12))
    times = {"ours, in memory": to_target(partial(ours, p.X, p.y), p, optimum)}
    chunks = -(-p.n // N_CHUNKS)
    X, y = (da.from_array(a, (chunks, *a.shape[1:]), name=False) for a in (p.X, p.y))
    times["ours, local scheduler"] = to_target(partial(ours, X, y), p, optimum)
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ):
        X, y = X.map_blocks(lambda a: a.copy()).persist(), y.persist()
        wait([X, y])
        times["ours, two workers"] = to_target(partial(ours, X, y), p, optimum)
        X = da.hstack([X, da.ones((p.n, 1), chunks=chunks)]).rechunk({1: -1}).persist()
        wait(X)
        limit = 20 * times["ours, two workers"]
        for solver in ("lbfgs", "newton", "gradient_descent"):
            fit = partial(dask_glm_fit, solver, X, y)
            times[f"dask-glm {solver}, two workers"] = to_target(fit, p, optimum, limit)
    lines = [[name, milliseconds(t) if t else "given up"] for name, t in times.items()]
    print(markdown([f"Logistic regression on {p.X.nbytes / 1e9:.2f} GB", "ms"], lines))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
