"""Threads are borrowed from BLAS, and its limits come back whatever happens.

The scenarios run in a new process, in which nothing else has set a limit. The file
passes with OpenBLAS, whose limit is the process's, and with MKL, whose is each thread's.
"""

import contextlib
import itertools
import linecache
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score
from threadpoolctl import ThreadpoolController, threadpool_limits

from sklearn_gd import DivergenceError, GDLinearRegression, GDLogisticRegression
from sklearn_gd._data.blas import Loan
from sklearn_gd._data.matrix import Matrix
from sklearn_gd._data.threads import borrowed_threads

pytestmark = pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")

X = np.random.default_rng(0).standard_normal((100_000, 20))
COEF = np.arange(1.0, 21.0)
Y = X @ COEF
BLAS = ThreadpoolController().select(user_api="blas")
PATIENCE = 120  # seconds, after which a hang becomes a failure

SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function.__name__)
    return function


def run(*names, **variables):
    """Call these functions in a new process. By default its BLAS has two threads."""
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_THREADS")}
    return subprocess.run(
        [sys.executable, "-m", "tests.test_threads", *names],
        env=environment | (variables or {"OMP_NUM_THREADS": "2"}),
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
        timeout=5 * PATIENCE,
    )


def limits():
    return {library.num_threads for library in BLAS.lib_controllers}


def other_threads():
    return [thread for thread in threading.enumerate() if "sklearn_gd" in thread.name]


def fit():
    model = GDLinearRegression(0.5, tol=0, max_iter=40).fit(X, Y)
    assert_allclose(model.coef_, COEF, rtol=1e-9)


def predict():
    model = GDLinearRegression()
    model.coef_, model.intercept_ = np.tile(COEF, (10, 1)), 0.0
    assert_allclose(model.predict(X)[:, 0], Y, atol=1e-9)


@contextlib.contextmanager
def at_each_block(action):
    """Call `action` in whichever thread scores a block of rows."""
    times = Matrix.times

    def spied(*arguments):
        action()
        return times(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Matrix, "times", spied)
        yield


def workers_of(job):
    """Return how many threads work for `job`, and the limits that they work under."""
    threads, seen = set(), set()
    with at_each_block(lambda: (threads.add(threading.get_ident()), seen.update(limits()))):
        job()
    return len(threads), seen


def in_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


class Paused:
    """A job in a thread of its own, which waits at its first block to be finished."""

    def __init__(self, job):
        self.job, self.pool = job, ThreadPoolExecutor(1)
        self.began, self.resumed = threading.Event(), threading.Event()

    def begin(self):
        self.result = self.pool.submit(self._run)
        assert self.began.wait(PATIENCE)

    def finish(self):
        self.resumed.set()
        self.result.result()

    def limits(self):
        return self.pool.submit(limits).result()

    def _run(self):
        threading.current_thread().pause = self._pause
        self.job()

    def _pause(self):
        self.began.set()
        assert self.resumed.wait(PATIENCE)


def pausing():
    """Have each thread call its `pause`, if it has one, at its first block."""
    return at_each_block(lambda: vars(threading.current_thread()).pop("pause", int)())


def in_main_thread(job, meanwhile):
    threading.main_thread().pause = meanwhile
    job()
    assert not hasattr(threading.main_thread(), "pause")


@scenario
def each_thread_of_a_pass_has_blas_at_one_thread():
    for job in (fit, predict):
        assert workers_of(job) == in_thread(workers_of, job) == (2, {1})
        assert limits() == {2}


@scenario
def dasks_threads_have_blas_at_one_thread():
    import dask.array as da

    def fit_chunks():
        GDLinearRegression().fit(da.from_array(X, (25_000, 20)), Y)

    assert workers_of(fit_chunks)[1] == {1}
    assert limits() == {2}


@scenario
def the_users_limit_sets_the_number_of_threads():
    def limited(count):
        with threadpool_limits(count):
            assert workers_of(fit) == (count, {1})
            assert limits() == {count}
        assert limits() == {2}

    for count in (1, 2):
        limited(count)
        in_thread(limited, count)


@scenario
def a_limit_set_in_another_thread_is_not_squared():
    with threadpool_limits(2):
        count, seen = in_thread(workers_of, fit)
        assert count * max(seen) == 2
        assert limits() == {2}


@scenario
def three_jobs_end_in_any_order():
    for order in itertools.permutations(range(3)):
        jobs = [Paused(fit), Paused(predict), Paused(fit)]
        with pausing():
            for job in jobs:
                job.begin()
            for position in order:
                jobs[position].finish()
        # Their threads are still alive, as a pool's would be.
        assert [limits(), *(job.limits() for job in jobs)] == [{2}] * 4
        with threadpool_limits(1):  # none of them has kept control of the limit
            assert limits() == {1}
        assert not other_threads()


@scenario
def the_main_thread_overlaps_another():
    for users_limit in (contextlib.nullcontext, lambda: threadpool_limits(2)):
        for ours, theirs in itertools.product((fit, predict), repeat=2):
            with users_limit(), pausing():
                other = Paused(theirs)
                in_main_thread(ours, other.begin)
                other.finish()
                assert limits() == other.limits() == {2}
                other = Paused(theirs)
                other.begin()
                in_main_thread(ours, other.finish)
                assert limits() == other.limits() == {2}
            assert limits() == {2}


@scenario
def a_fit_outlasts_the_users_limit():
    for count in (1, 3):
        with pausing():
            other = Paused(fit)
            with threadpool_limits(count):
                in_main_thread(fit, other.begin)
            other.finish()
        assert limits() == other.limits() == {2}


@scenario
def a_users_limit_in_a_thread_outlasts_an_overlap():
    with pausing():
        first, second = Paused(fit), Paused(fit)
        limit = first.pool.submit(lambda: threadpool_limits(2).__enter__()).result()
        first.begin()
        second.begin()
        first.finish()
        second.finish()
        assert first.limits() == {2}
        first.pool.submit(limit.__exit__, None, None, None).result()
    assert limits() == first.limits() == second.limits() == {2}


@scenario
def a_prediction_inside_a_fit_has_the_threads_too():
    with borrowed_threads():
        assert workers_of(predict) == (2, {1})
        assert limits() == {1}
    assert limits() == {2}


@scenario
def joblibs_threading_backend():
    with joblib.parallel_config(backend="threading"):
        for _ in range(3):
            cross_val_score(GDLogisticRegression(), X, Y > 0, n_jobs=2)
            assert limits() == {2}


@scenario
def concurrent_fits_round_as_a_single_fit_does():
    def coefficients(_):
        return GDLogisticRegression(l2=100).fit(X, Y > 0).coef_

    with ThreadPoolExecutor(4) as pool:
        for coef in list(pool.map(coefficients, range(8))):
            assert_array_equal(coef, coefficients(None))
    assert limits() == {2}


@scenario
def errors_in_any_thread():
    def fail_in_the_pool():
        if threading.current_thread() is not threading.main_thread():
            raise MemoryError

    with pytest.raises(DivergenceError):
        GDLinearRegression(100).fit(X, Y)
    with pytest.raises(DivergenceError):
        in_thread(GDLinearRegression(100).fit, X, Y)
    with at_each_block(fail_in_the_pool), pytest.raises(MemoryError):
        fit()
    assert limits() == {2}
    assert not other_threads()


@scenario
def ctrl_c_at_each_line_of_borrowing_sharing_and_giving_back():
    traced = {borrowed_threads.__module__, Loan.__module__}

    def is_interrupted_at(position):
        lines = itertools.count()

        def trace(frame, event, _):
            if not (
                frame.f_globals["__name__"] in traced or frame.f_code.co_name == "start"
            ):
                return None
            # A tracer can stop as a `with` block releases its lock, but a signal cannot.
            line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
            if event == "line" and "with " not in line and next(lines) == position:
                signal.raise_signal(signal.SIGINT)
            return trace

        try:
            sys.settrace(trace)
            with borrowed_threads() as threads:
                assert threads.share(sum, [1, 2]) == [1, 2]
        except KeyboardInterrupt:
            return True
        finally:
            sys.settrace(None)
        return False

    for position in itertools.count():
        if not is_interrupted_at(position):
            break
        assert limits() == {2}
        assert not other_threads()
    assert position > 50


def ctrl_c_as_a_slow_thread_starts():
    start = threading.Thread.start

    def interrupted_start(thread):
        started.append(thread)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.05)
        start(thread)

    started = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threading.Thread, "start", interrupted_start)
        with pytest.raises(KeyboardInterrupt):
            fit()
    (thread,) = started
    assert thread.ident
    assert not thread.is_alive()
    assert limits() == {2}


def in_forked_child(check):
    if not (child := os.fork()):
        signal.alarm(PATIENCE)
        try:
            check()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def forks():
    def child():
        assert limits() == {2}
        assert workers_of(fit) == (2, {1})
        assert limits() == {2}

    with pausing():
        other = Paused(fit)
        other.begin()
        in_forked_child(child)
        other.finish()
        in_main_thread(fit, lambda: in_forked_child(child))
        in_main_thread(fit, lambda: in_thread(in_forked_child, child))

    with borrowed_threads() as threads:

        def child_that_goes_on():
            assert threads.share(sum, [1, 2]) == [1, 2]
            assert limits() == {2}

        threads.share(sum, [1, 2])
        in_forked_child(child_that_goes_on)
    assert limits() == {2}


def count_without_blas():
    """Hide BLAS from threadpoolctl, as Apple's Accelerate is hidden, and count threads."""
    select = ThreadpoolController.select
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ThreadpoolController, "select", lambda self, **_: select(self))
        return workers_of(fit)[0]


def without_blas():
    from tests.test_threads import count_without_blas  # a name that workers can import

    print(count_without_blas(), end=" ")
    with threadpool_limits(1):
        print(count_without_blas(), end=" ")
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        print(*joblib.Parallel(2)([joblib.delayed(count_without_blas)()]), end=" ")


@pytest.fixture(scope="module")
def outcomes():
    return run(*SCENARIOS)


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name, outcomes):
    assert name in outcomes.stdout.split(), outcomes.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's forks and signals")
@pytest.mark.parametrize("name", ["forks", "ctrl_c_as_a_slow_thread_starts"])
def test_scenario_on_linux(name):
    result = run(name)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"LOKY_MAX_CPU_COUNT": "2"}, 2),
        ({"LOKY_MAX_CPU_COUNT": "1"}, 1),
        ({"OMP_NUM_THREADS": "1"}, 1),
        ({"VECLIB_MAXIMUM_THREADS": "1"}, 1),
    ],
)
def test_threads_where_no_blas_is_seen(variables, expected):
    # On its own, under threadpool_limits(1), and in a joblib worker limited to one thread.
    result = run("without_blas", **variables)
    assert result.stdout == f"{expected} 1 1 without_blas\n", result.stderr


if __name__ == "__main__":
    # A process started in the background inherits "ignore" for SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in sys.argv[1:]:
        globals()[name]()
        print(name)
