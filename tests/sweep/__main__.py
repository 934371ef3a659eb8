"""Run the sweep: python -m tests.sweep [--search] COUNT [FIRST_SEED]."""

import sys
from collections import Counter

from joblib import Parallel, delayed

from tests.sweep.judge import FAULTS, judge
from tests.sweep.problems import make_problem
from tests.sweep.search import judge_search


def main(judge, count=20_000, first=0):
    seeds, verdicts = range(first, first + count), Counter()
    results = Parallel(n_jobs=-1, return_as="generator")(map(delayed(judge), seeds))
    for seed, (verdict, detail) in zip(seeds, results, strict=True):
        verdicts[verdict] += 1
        if verdict in FAULTS:
            print(f"{seed}: {verdict}, {detail}\n    {make_problem(seed)}", flush=True)
    print(dict(verdicts))
    return any(verdicts[fault] for fault in FAULTS)


if __name__ == "__main__":
    numbers = [int(word) for word in sys.argv[1:] if word != "--search"]
    sys.exit(main(judge_search if "--search" in sys.argv else judge, *numbers))
