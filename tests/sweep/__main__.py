"""Run the sweep: python -m tests.sweep [COUNT [FIRST_SEED]]."""

import argparse
import sys
from collections import Counter
from functools import partial

from joblib import Parallel, delayed

from tests.devices import DEVICES, Device
from tests.sweep.judge import FAULTS, judge
from tests.sweep.problems import make_problem
from tests.sweep.search import judge_search


def judge_on(name, seed):
    return judge(seed, Device(name))


def sweep(judge, count, first):
    seeds, verdicts = range(first, first + count), Counter()
    results = Parallel(n_jobs=-1, return_as="generator")(map(delayed(judge), seeds))
    for seed, (verdict, detail) in zip(seeds, results, strict=True):
        verdicts[verdict] += 1
        if verdict in FAULTS:
            print(f"{seed}: {verdict}, {detail}\n    {make_problem(seed)}", flush=True)
    print(dict(verdicts))
    return any(verdicts[fault] for fault in FAULTS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=20_000)
    parser.add_argument("first_seed", nargs="?", type=int, default=0)
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--search", action="store_true", help="judge the fits in a search")
    kind.add_argument("--device", choices=DEVICES, help="put X there, as a dense array")
    options = parser.parse_args()
    chosen = judge_search if options.search else judge
    if options.device:
        chosen = partial(judge_on, options.device)
    return sweep(chosen, options.count, options.first_seed)


if __name__ == "__main__":
    sys.exit(main())
