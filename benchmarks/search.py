"""Race the cross-validating estimators: python -m benchmarks.search."""

import argparse
import json
import warnings
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.preprocessing import scale

from benchmarks import problems
from benchmarks.search_rivals import ADAPTERS
from benchmarks.timing import TARGET_GAP, peak_bytes, race, seconds
from sklearn_gd import GDLinearRegressionCV, GDLogisticRegressionCV

KINDS = "l2", "l1", "elastic net", "alpha"
RATES, RATE_STEPS = [0.001, 0.01, 0.1, 1, 10], 1000
IMPORT_SECONDS = 4  # that a rival may take before its first search
WORSE_CHOICE = 1e-3  # in mean score, past which a search was too sloppy to count
GIVE_UP, MAX_SECONDS = 15, 20  # a rival is stopped at this multiple of our time, or here


@dataclass
class Task:
    """One search. Each path is a pair of arrays, l1 and l2, from strong to weak."""

    problem: problems.Problem
    kind: str

    def __post_init__(self):
        problem = self.problem
        splitter = StratifiedKFold if problem.classify else KFold
        self.folds = list(
            splitter(5, shuffle=True, random_state=0).split(problem.X, problem.y)
        )
        self.ours = GDLogisticRegressionCV if problem.classify else GDLinearRegressionCV
        if self.kind == "l2":
            l2 = np.logspace(4, -4, 10) if problem.classify else np.logspace(4, -2, 30)
            self.params, self.paths = {"l2": l2}, [(0 * l2, l2)]
        elif self.kind == "l1":
            depth = 1e-3 if problem.n > 10 * problem.X.shape[1] else 1e-2
            l1 = replace(problem).with_l1(1.0).l1 * np.geomspace(1, depth, 50)
            self.params, self.paths = {"l1": l1}, [(l1, 0 * l1)]
        elif self.kind == "alpha":
            self.params = {"alpha": RATES, "max_iter": RATE_STEPS}
        else:  # the rivals are given the grid at which ours ends
            self.params = {"l1": "auto", "l2": "auto"}
            table = self.table
            l1, l2 = (
                np.array(table[f"param_{name}"]).reshape(-1, 4).T for name in ("l1", "l2")
            )
            self.paths = list(zip(l1, l2, strict=True))

    @cached_property
    def table(self):
        return self.search().cv_results_

    def search(self):
        model = self.ours(**self.params, cv=self.folds, tol=TARGET_GAP)
        return model.fit(self.problem.X, self.problem.y)

    def grid_search(self):
        plain = self.ours._plain(max_iter=RATE_STEPS, tol=TARGET_GAP)
        return GridSearchCV(
            plain, {"alpha": RATES}, cv=self.folds, scoring=self.ours._default_scoring
        ).fit(self.problem.X, self.problem.y)

    def relative_cost(self, choice):
        """Return a refit's J over the optimum, if its choice was as good as any."""
        table = self.table
        strengths = np.array([[p.get("l1", 0), p.get("l2", 0)] for p in table["params"]])
        scores = table["mean_test_score"]
        own = scores[np.isclose(strengths, [choice.l1, choice.l2], 1e-6, 0).all(axis=1)]
        if own[0] < scores.max() - WORSE_CHOICE * abs(scores.max()):
            return inf
        chosen = replace(self.problem, l1=choice.l1, l2=choice.l2)
        best = self.ours._plain(l1=choice.l1, l2=choice.l2, tol=1e-11).fit(
            chosen.X, chosen.y
        )
        return chosen.objective(choice) / chosen.objective(best)


def measure(task, adapters):
    first = seconds(task.search, 1, 0)
    ours = min(first, seconds(task.search, 3, 0.5)) if first < 5 else first
    X = task.problem.X
    size = X.data.nbytes + X.indices.nbytes if task.problem.sparse else X.nbytes
    row = {
        "ours": ours,
        "memory": peak_bytes(task.search) if ours < 5 else None,
        "size": size,
    }
    if task.kind == "alpha":
        first = seconds(task.grid_search, 1, 0)
        theirs = min(first, seconds(task.grid_search, 2, 0)) if first < 3 else first
        return row | {"theirs": theirs, "rival": "GridSearchCV"}
    row |= {"theirs": min(GIVE_UP * ours + 0.1, MAX_SECONDS), "rival": None, "others": {}}
    assert task.table  # made here, and not in each fork
    judge = SimpleNamespace(X=None, y=None, objective=task.relative_cost)
    for adapter in adapters:
        for name, search in ADAPTERS[adapter](task):

            def make(tol, search=search):
                return SimpleNamespace(fit=lambda X, y: search(tol))

            result = row["others"][name] = race(
                make, judge, 1.0, row["theirs"], ours + IMPORT_SECONDS
            )
            if result.get("seconds", inf) < row["theirs"]:
                row |= {"theirs": result["seconds"], "rival": name}
    return row


def standardised(problem):
    X = problem.X if problem.sparse else scale(problem.X)
    return replace(problem, X=X, y=problem.y if problem.classify else scale(problem.y))


def catalogue(folder, size):
    """Map each case to its maker, and the kinds of search that it is timed on."""
    made, table = partial(problems.made, rho=0.5, scale=size), problems.table
    text = partial(problems.made_text, scale=size)
    no_mixes = "l2", "l1", "alpha"
    cases = {
        "tall, least squares": (partial(made, 100_000, 100, 0, used=30), KINDS),
        "tall, two classes": (partial(made, 50_000, 50, 2, used=20), KINDS),
        "tall, five classes": (partial(made, 10_000, 20, 5), no_mixes),
        "wide, least squares": (partial(made, 300, 5000, 0, used=20), KINDS),
        "wide, two classes": (partial(made, 300, 5000, 2, used=20), no_mixes),
        "wide, three classes": (partial(made, 200, 2000, 3, used=20), no_mixes),
        "small, diabetes": (partial(problems.bundled, "diabetes"), KINDS),
        "small, breast cancer": (partial(problems.bundled, "breast_cancer"), KINDS),
        "small, wine": (partial(problems.bundled, "wine"), no_mixes),
        "small, digits": (partial(problems.bundled, "digits"), no_mixes),
        "one-hot, diamond prices": (
            partial(table, "ggplot2", "diamonds", "price", (), False),
            KINDS,
        ),
        "one-hot, a9a": (folder and partial(problems.a9a, folder), no_mixes),
        "one-hot, covtype": (folder and partial(problems.covtype, folder), ("l2", "alpha")),
        "text, made": (partial(text, 4000, 20_000), no_mixes),
        "text, news20": (folder and partial(problems.news20, folder, True), ("l2", "l1")),
    }
    return {name: case for name, case in cases.items() if case[0]}


def ratio(value):
    return f"{value:.1f}x" if value >= 1 else f"{value:.2f}x"


def summary(rows):
    """Tabulate the ratios. One that no rival reached in time is a lower bound."""
    kinds = [kind for kind in KINDS if any(row["kind"] == kind for row in rows)]
    cells = {
        (row["name"], row["kind"]): f"{'' if row['rival'] else '> '}"
        f"{ratio(row['theirs'] / row['ours'])} ({row['ours']:.2g} s)"
        for row in rows
    }
    lines = [["Data", *kinds], ["---"] * (1 + len(kinds))]
    for name in dict.fromkeys(row["name"] for row in rows):
        lines.append([name, *(cells.get((name, kind), "") for kind in kinds)])
    ratios = [
        [r["theirs"] / r["ours"] for r in rows if r["kind"] == kind] for kind in kinds
    ]
    lines.append(["Geometric mean", *(ratio(np.exp(np.log(r).mean())) for r in ratios)])
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the cases whose name has this")
    parser.add_argument("--kinds", nargs="+", default=KINDS, choices=KINDS)
    parser.add_argument("--data", type=Path, help="a folder with a9a, covtype and news20")
    parser.add_argument("--rivals", nargs="*", default=list(ADAPTERS))
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks the made data")
    parser.add_argument("--save", type=Path, help="write every measurement here as JSON")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    rows = []
    for name, (maker, kinds) in catalogue(options.data, options.scale).items():
        if options.only and not any(word in name for word in options.only):
            continue
        problem = standardised(maker())
        for kind in (kind for kind in kinds if kind in options.kinds):
            row = {
                "name": name,
                "kind": kind,
                **measure(Task(problem, kind), options.rivals),
            }
            rows.append(row)
            print(json.dumps(row, default=str), flush=True)
            if options.save:
                options.save.write_text(json.dumps(rows, indent=1))
    print(summary(rows))


if __name__ == "__main__":
    main()
