"""Time a solver to a given accuracy, in a process that is ended if it takes too long."""

import multiprocessing
import os
import time
import tracemalloc
import warnings
from functools import reduce
from math import inf
from operator import or_

from threadpoolctl import threadpool_limits

TARGET_GAP = 1e-6
TOLERANCES = [0.3, *(10.0**-k for k in range(1, 13))]
STEADY_SECONDS = 0.3  # a longer fit evens out the noise by itself


def seconds(function, repeats=5, at_least=0.3):
    """Return the best time of several calls, or of more if they are short."""
    times, began = [], time.perf_counter()
    while len(times) < repeats or time.perf_counter() - began < at_least:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_bytes(function):
    """Return the most memory that Python and NumPy held for a call."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def isolated(generator, patience):
    """Collect what `generator()` yields in a fork, until it is silent for too long."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def run():
        warnings.simplefilter("ignore")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        try:
            for result in generator():
                sender.send(result)
        except Exception as error:  # a rival that cannot fit a problem is out of its race
            sender.send({"error": repr(error)})
        sender.send(None)

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    sender.close()
    results = {}
    try:
        while receiver.poll(patience) and (result := receiver.recv()) is not None:
            results |= result
    except EOFError:
        results["error"] = "crashed"
    process.kill()
    process.join()
    return results


def in_process(generator, patience):
    """Collect the same without a fork, which a GPU's context does not survive."""
    return reduce(or_, generator(), {})


def race(make, problem, optimum, limit=inf, judging=0.0, run=isolated):
    """Find the loosest tolerance that is accurate enough, and time it.

    A solver is given up once a single fit takes longer than `limit`. To judge a fit
    may take `judging` seconds more.
    """

    def fit(tol):
        return make(tol=tol).fit(problem.X, problem.y)

    def accurate(tol):
        start = time.perf_counter()
        model = fit(tol)
        took = time.perf_counter() - start
        return problem.objective(model) <= optimum * (1 + TARGET_GAP), took

    def search():
        for attempt, tol in enumerate(TOLERANCES):
            good, took = accurate(tol)
            yield {}
            if good:
                break
            if attempt and took > limit:  # the first fit also warms up
                return
        else:
            return
        if attempt > 1 and accurate(3 * tol)[0]:
            tol *= 3
        best = took
        for threads in (None, 1):
            with threadpool_limits(threads):
                for _ in range(3 if best < min(1.3 * limit, STEADY_SECONDS) else 1):
                    best = min(best, seconds(lambda: fit(tol), 1, 0.05))
                    yield {"seconds": best, "tol": tol}

    return run(search, patience=min(1.3 * limit + 0.3 + judging, 120))


def at_defaults(make, problem, optimum, patience=5):
    """Time a solver as it comes, and report the gap that it leaves."""

    def run():
        def fit():
            return make().fit(problem.X, problem.y)

        yield {"gap": problem.objective(fit()) / optimum - 1}
        yield {"seconds": (first := seconds(fit, 1, 0.2))}
        if first < 1:
            yield {"seconds": min(first, seconds(fit, 3))}
        yield {"peak_bytes": peak_bytes(fit)}

    return isolated(run, patience)
