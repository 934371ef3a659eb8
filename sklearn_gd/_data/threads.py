"""Threads for the pass over X, borrowed from BLAS."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import takewhile
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Total = TypeVar("Total")


class Threads:
    """Shares a list out among the calling thread and a pool."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool: ThreadPoolExecutor | None = None

    def share(
        self, work: Callable[[Iterable[Item]], Total], items: Sequence[Item]
    ) -> list[Total]:
        """Run `work` on each thread's share of `items`.

        The shares are fixed in advance, so that sums round the same way every time.
        """
        count = min(self.count, len(items))
        if count == 1:
            return [work(items)]
        if self._pool is None:
            self._pool = ThreadPoolExecutor(self.count - 1, "sklearn_gd")
        abandoned = threading.Event()

        def run(rank: int) -> Total:
            share = items[len(items) * rank // count : len(items) * (rank + 1) // count]
            return work(takewhile(lambda _: not abandoned.is_set(), share))

        try:
            # The context carries NumPy's error state to the other threads.
            others = [
                self._pool.submit(contextvars.copy_context().run, run, rank)
                for rank in range(1, count)
            ]
            first = run(0)
            wait(others)
        finally:
            abandoned.set()  # after an error or Ctrl-C, stop at the next item
        return [first, *(other.result() for other in others)]

    def close(self) -> None:
        """Wait for the pool's threads to end."""
        if self._pool is not None:
            self._pool.shutdown()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _BlasLoan:
    """Holds BLAS at one thread from the first borrower's entry to the last one's exit.

    The limit belongs to the process, so concurrent fits cannot each save and restore it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._borrowers = 0
        self._count = 1
        self._restore = ExitStack()

    def __enter__(self) -> int:
        with self._lock:
            if self._borrowers == 0:
                libraries = _blas().lib_controllers
                self._count = min((lib.num_threads for lib in libraries), default=1)
                self._restore.enter_context(_blas().limit(limits=1))
            self._borrowers += 1
            return self._count

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._borrowers -= 1
            if self._borrowers == 0:
                self._restore.close()


_LOAN = _BlasLoan()


@contextmanager
def borrowed_threads(wanted: bool = True) -> Iterator[Threads]:
    """Take over the threads that BLAS may use, and give them back on exit."""
    if not wanted:
        yield Threads()
        return
    with _LOAN as count:
        threads = Threads(count)
        try:
            yield threads
        finally:
            threads.close()
