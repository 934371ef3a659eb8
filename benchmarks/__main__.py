"""Race sklearn_gd against every rival to the same accuracy: python -m benchmarks."""

import argparse
import json
import re
import warnings
from math import inf
from pathlib import Path

from benchmarks import rivals
from benchmarks.catalogue import catalogue
from benchmarks.report import describe, summary
from benchmarks.timing import at_defaults, peak_bytes, race, seconds

GIVE_UP = 1.5, 12  # times our own fit at its defaults: at first, and if no rival finishes


def fastest_rival(problem, adapters, optimum, limit):
    best = {"seconds": limit, "name": None}
    for adapter in adapters:
        for name, make in rivals.ADAPTERS[adapter](problem):
            result = race(make, problem, optimum, best["seconds"])
            if result.get("seconds", inf) < best["seconds"]:
                best = result | {"name": name}
    return best


def measure(problem, adapters, with_defaults):
    ours, X, y = rivals.ours(problem), problem.X, problem.y
    # A rival that comes within the target of this value also confirms it.
    optimum = problem.objective(ours(tol=1e-12).fit(X, y))
    default = seconds(lambda: ours().fit(X, y), 1, 0.02)
    for patience in GIVE_UP:
        # If no rival comes close enough, the ratio is at least what this time gives.
        row = {"rival": fastest_rival(problem, adapters, optimum, patience * default)}
        if row["rival"]["name"]:
            break
    row["ours"] = race(ours, problem, optimum)
    row["peak_bytes"] = peak_bytes(lambda: ours().fit(X, y))
    row["x_bytes"] = X.data.nbytes + X.indices.nbytes if problem.sparse else X.nbytes
    if with_defaults:
        makers = ours, rivals.scikit_learn_default(problem)
        row["defaults"] = [at_defaults(make, problem, optimum) for make in makers]
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for 'work: name'")
    parser.add_argument("--data", type=Path, help="a folder with a9a, covtype and news20")
    parser.add_argument("--rivals", nargs="+", default=rivals.USUAL)
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks the made data")
    parser.add_argument("--defaults", action="store_true", help="also time default fits")
    parser.add_argument("--save", type=Path, help="write every measurement here as JSON")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    rows = []
    for work, name, make, cell in catalogue(options.data, options.scale):
        if not re.search(options.only, f"{work}: {name}"):
            continue
        row = {"work": work, "name": name, "cell": cell}
        row |= measure(make(), options.rivals, options.defaults)
        if "seconds" not in row["ours"]:
            raise SystemExit(f"sklearn_gd did not reach the target on {name}: {row}")
        rows.append(row)
        print(*describe(row), sep=" | ", flush=True)
        if options.save:
            options.save.write_text(json.dumps(rows, indent=1))
    print(summary(rows))


if __name__ == "__main__":
    main()
