"""Hold BLAS at one thread, so that ours can use the cores, and put its limits back.

A library's limit belongs either to the process (OpenBLAS as NumPy ships it) or to each
thread (MKL, and OpenBLAS on OpenMP). The first kind is shared by overlapping loans, and
the last of them restores it. The second kind is lowered by each thread for itself.
"""

import os
import threading
from functools import cache
from typing import Any

from threadpoolctl import LibController, ThreadpoolController

from sklearn_gd._sklearn import openmp_threads

type Limits = dict[LibController, int]

_lock = threading.RLock()  # the garbage collector can end an abandoned loan at any time
_loans: set[Loan] = set()
_shared: Limits = {}  # what the process's limits were, for the last loan to restore


class Loan:
    """One fit's or prediction's hold on BLAS's threads."""

    def __init__(self) -> None:
        self._thread = threading.current_thread()
        self._own: Limits = {}  # the limits that this thread lowered, as they were

    def begin(self) -> int:
        """Lower the limits. Return how many threads may be used in their place."""
        if not _blas().lib_controllers:
            return _threads_without_blas()
        with _lock:
            _loans.add(self)
            # This starts a thread, which would slow small fits. The main thread skips it,
            # and restores the process's limits itself as soon as its own loan ends.
            if self._thread is not threading.main_thread():
                _lower_shared()
            if not _lower(self._own):
                return 1  # BLAS keeps its threads, so we add none
            lent = _shared.copy()
            for loan in _loans:
                if loan._thread is self._thread:  # a callback may predict during a fit
                    lent = loan._own | lent
            return min(lent.get(library, 1) for library in _blas().lib_controllers)

    def extend_to_this_thread(self) -> None:
        """Lower the limits of a new thread, which take no restoring: they end with it."""
        with _lock:
            if self in _loans:
                _lower({})

    def end(self) -> None:
        """Put back the limits. Safe to repeat, and however far `begin` got."""
        with _lock:
            _loans.discard(self)
            _restore(self._own)
            if not _loans:
                _restore(_shared)


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _threads_without_blas() -> int:
    """Count the cores where threadpoolctl cannot see BLAS, as with Apple's Accelerate."""
    # joblib sets these in its workers. OpenMP's limit also follows `threadpool_limits`.
    names = "VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"
    values = (os.environ.get(name, "") for name in names)
    limits = [int(value) for value in values if value.isdecimal() and int(value)]
    return int(min([openmp_threads(only_physical_cores=False), *limits]))


def _raised_limits() -> Limits:
    """Return the limits above one, as this thread sees them."""
    return {lib: n for lib in _blas().lib_controllers if (n := lib.num_threads or 1) > 1}


def _set(limits: Limits) -> None:
    # threadpoolctl ignores other threads' changes to OpenBLAS until the thread that made
    # one leaves a `with` block. This block, over no library, is there only to be left.
    with _blas().select().limit():
        for library, count in limits.items():
            library.set_num_threads(count)


def _lower(record: Limits) -> bool:
    """Set the limits to one, and record those that obeyed. Return whether all did."""
    if not (raised := _raised_limits()):
        return True
    record.update(raised)  # first, in case of Ctrl-C
    _set(dict.fromkeys(raised, 1))
    refused = _raised_limits()  # held by another thread's `threadpool_limits`
    for library in refused:
        record.pop(library, None)
    return not refused


def _lower_shared() -> None:
    """Lower the limits that another thread can lower for this one, and so can restore."""
    if before := _raised_limits():
        lowered: Limits = {}
        other = threading.Thread(target=_lower, args=(lowered,))
        other.start()
        other.join()
        for library in lowered.keys() & before.keys() - _raised_limits().keys():
            _shared.setdefault(library, lowered[library])


def _restore(record: Limits) -> None:
    """Put back the recorded limits, but for any that the user has set since."""
    if record:
        _set({lib: count for lib, count in record.items() if lib.num_threads == 1})
        record.clear()


def _end_all_loans() -> None:
    """A forked child inherits the limits, but not the threads that would restore them."""
    _lock.release()
    for loan in list(_loans):
        loan.end()


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_end_all_loans
    )
