"""Threads for the pass over X, borrowed from BLAS."""

import _thread
import contextvars
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from queue import SimpleQueue
from typing import Any

from sklearn_gd._data.blas import Loan

START_SECONDS = 1.0  # a thread that is not running by then was never launched


class Threads:
    """Shares a list out among the calling thread and a pool.

    Each thread of the pool calls `prepare` before any work.
    """

    def __init__(self, count: int = 1, prepare: Callable[[], None] = lambda: None) -> None:
        self.count = count
        self._prepare = prepare
        self._pool: list[_Worker] = []

    def share[Item, Total](
        self, work: Callable[[Iterable[Item]], Total], items: Sequence[Item]
    ) -> list[Total]:
        """Run `work` on each thread's share of `items`.

        The shares are fixed in advance, so that sums round the same way every time.
        """
        count = min(self.count, len(items))
        if count == 1:
            return [work(items)]
        abandoned = threading.Event()

        def run(rank: int) -> Total:
            share = items[len(items) * rank // count : len(items) * (rank + 1) // count]
            return work(takewhile(lambda _: not abandoned.is_set(), share))

        try:
            others = [
                _call_through(worker.tasks.put, partial(run, rank))
                for rank, worker in enumerate(self._workers(count - 1), start=1)
            ]
            return [run(0), *(result() for result in others)]
        finally:
            abandoned.set()  # after an error or Ctrl-C, stop at the next item

    def close(self) -> None:
        """Wait for the pool's threads to end. Any later work is the caller's alone."""
        self.count = 1
        for worker in self._pool:
            worker.tasks.put(None)
        for worker in self._pool:
            if worker.is_alive() or worker.running.wait(START_SECONDS):
                worker.join()

    def _workers(self, count: int) -> list[_Worker]:
        self._pool = [worker for worker in self._pool if worker.is_alive()]  # after a fork
        while len(self._pool) < count:
            self._pool.append(_Worker(self._prepare))  # first, in case of Ctrl-C
            self._pool[-1].launch()
        return self._pool[:count]


class _Worker(threading.Thread):
    """Runs tasks until it is sent None.

    A `ThreadPoolExecutor` would lose track of a thread if Ctrl-C came as it started one.
    """

    def __init__(self, prepare: Callable[[], None]) -> None:
        super().__init__(name="sklearn_gd", daemon=True)
        self.tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.running = threading.Event()
        self._prepare = prepare

    def run(self) -> None:
        self.running.set()
        self._prepare()
        while task := self.tasks.get():
            task()
            del task  # or its arrays would stay in memory until the next one

    def launch(self) -> None:
        """Call `start` from a bare thread, out of reach of Ctrl-C, which can corrupt it."""
        _call_through(lambda task: _thread.start_new_thread(task, ()), self.start)()


def _call_through[Total](
    send: Callable[[Callable[[], None]], object], function: Callable[[], Total]
) -> Callable[[], Total]:
    """Send `function` to another thread. Return a function that waits for its result."""
    context = contextvars.copy_context()  # carries NumPy's error state
    replies: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

    def task() -> None:
        try:
            replies.put((context.run(function), None))
        except BaseException as error:
            replies.put((None, error))

    def result() -> Any:
        value, error = replies.get()
        if error is not None:
            raise error
        return value

    send(task)
    return result


@contextmanager
def borrowed_threads(wanted: bool = True) -> Iterator[Threads]:
    """Take over the threads that BLAS may use, and give them back on exit."""
    if not wanted:
        yield Threads()
        return
    loan = Loan()
    threads = Threads(prepare=loan.extend_to_this_thread)

    def give_back() -> None:
        try:
            threads.close()
        finally:
            loan.end()

    try:
        threads.count = loan.begin()
        yield threads
        give_back()
    except BaseException:  # not `finally`, since Ctrl-C can also come while giving back
        give_back()
        raise
