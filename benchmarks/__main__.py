"""Race sklearn_gd against every rival to the same accuracy: python -m benchmarks."""

import argparse
import json
import warnings
from math import inf
from pathlib import Path

import numpy as np
import sklearn

from benchmarks import rivals
from benchmarks.problems import catalogue
from benchmarks.report import summary
from benchmarks.timing import at_defaults, race, seconds

GIVE_UP = 25  # times our own fit at its defaults


def measure(problem, adapters):
    ours, version = rivals.ours(problem), sklearn.__version__.rsplit(".", 1)[0]
    # A rival that comes within the target of this value also confirms it.
    optimum = problem.objective(ours(tol=1e-12).fit(problem.X, problem.y))
    w = np.ones(problem.X.shape[1], dtype=problem.X.dtype)
    row = {"read": seconds(lambda: problem.X @ w), "others": {}}
    # If no rival comes this close, the ratio is at least what this time gives.
    limit = GIVE_UP * seconds(lambda: ours().fit(problem.X, problem.y), 2, 0)
    row["rival"] = {"seconds": limit, "name": f"none ({version}) in under"}
    for adapter in adapters:
        for name, make in rivals.ADAPTERS[adapter](problem):
            result = race(make, problem, optimum, row["rival"]["seconds"])
            row["others"][name] = row["others"].get(name, {}) | result
            if result.get("seconds", inf) < row["rival"]["seconds"]:
                row["rival"] = result | {"name": f"{name} ({version})"}
    row["ours"] = race(ours, problem, optimum)
    row["our_default"] = at_defaults(ours, problem, optimum)
    row["their_default"] = at_defaults(
        rivals.scikit_learn_default(problem), problem, optimum
    )
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run cases whose group or name has this")
    parser.add_argument("--data", type=Path, help="a folder with a9a, covtype and news20")
    parser.add_argument("--rivals", nargs="+", default=list(rivals.ADAPTERS))
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks the made data")
    parser.add_argument("--save", type=Path, help="write every measurement here as JSON")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    rows = []
    for group, cases in catalogue(options.data, options.scale).items():
        for name, maker in cases.items():
            if options.only and not any(
                word in f"{group}: {name}" for word in options.only
            ):
                continue
            row = {"group": group, "name": name, **measure(maker(), options.rivals)}
            if "seconds" not in row["ours"]:
                raise SystemExit(f"sklearn_gd did not reach the target on {name}: {row}")
            rows.append(row)
            print(f"{name}: {row['ours']} against {row['rival']}", flush=True)
            if options.save:
                options.save.write_text(json.dumps(rows, indent=1))
    print(summary(rows))


if __name__ == "__main__":
    main()
