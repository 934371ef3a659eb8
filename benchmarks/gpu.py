"""Race on a GPU, with X and y there already: python -m benchmarks.gpu. Needs PyTorch."""

import argparse
import os
import re
import warnings
from dataclasses import dataclass
from functools import partial
from math import inf
from types import SimpleNamespace

os.environ["SCIPY_ARRAY_API"] = "1"  # read when SciPy is imported

import torch
from sklearn import config_context

from benchmarks import rivals
from benchmarks.catalogue import catalogue
from benchmarks.timing import in_process, race

LARGE = r": (30000 x 2000?|300000 x 200?), .*, correlated"


@dataclass
class Awaited:
    """An estimator whose `fit` returns only once the GPU has finished."""

    estimator: object

    def fit(self, X, y):
        with config_context(array_api_dispatch=True):
            self.estimator.fit(X, y)
        self.coef_ = self.estimator.coef_.cpu().numpy()
        self.intercept_ = self.estimator.intercept_.cpu().numpy()
        return self


@dataclass
class NormalEquations:
    """Least squares as one would write it in PyTorch, with no checks."""

    l2: float
    tol: float

    def fit(self, X, y):
        centre = X.mean(dim=0)
        X = X - centre
        gram = X.T @ X + self.l2 * torch.eye(X.shape[1], device=X.device)
        self.coef_ = torch.linalg.solve(gram, X.T @ y)
        self.intercept_ = y.mean() - centre @ self.coef_


def gpu_rivals(problem):
    """Yield the solvers of scikit-learn that take tensors, and plain PyTorch."""
    for name, make in rivals.scikit_learn(problem):
        if name in ("lbfgs", "Ridge svd"):
            yield name, make
    if not problem.classify:
        yield "normal equations", partial(NormalEquations, problem.l2)


def measure(problem, device):
    ours = rivals.ours(problem)
    optimum = problem.objective(ours(tol=1e-12).fit(problem.X, problem.y))
    X, y = (torch.asarray(values, device=device) for values in (problem.X, problem.y))
    on_device = SimpleNamespace(X=X, y=y, objective=problem.objective)

    def timed(make):
        result = race(
            lambda tol: Awaited(make(tol=tol)), on_device, optimum, run=in_process
        )
        return result.get("seconds", inf)

    seconds = timed(ours)
    others = {name: timed(make) for name, make in gpu_rivals(problem)}
    others["ours on the CPU"] = race(ours, problem, optimum, run=in_process)["seconds"]
    return seconds, others


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default=LARGE, help="a pattern for 'work: name'")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows")
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for work, name, make, _ in catalogue(None, options.scale):
        if re.search(options.only, f"{work}: {name}"):
            problem = make()
            seconds, others = measure(problem, options.device)
            ratios = (f"{rival} {other / seconds:.2f}x" for rival, other in others.items())
            ours = f"{1000 * seconds:.3g} ms"
            print(name, problem.X.shape, ours, *ratios, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
