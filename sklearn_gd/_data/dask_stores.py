"""Where computed chunks stay for the length of a fit: on a cluster, or on this machine."""

import mmap
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Protocol
from uuid import uuid4

import dask
import dask.multiprocessing
import dask.threaded
from dask._task_spec import Task
from dask.base import get_scheduler

from sklearn_gd._data.dask_order import Graph

ALIGNMENT = 64  # bytes: a cache line, and enough for any dtype


class Store(Protocol):
    """Computes Dask tasks, and keeps what they give."""

    def keep(self, graph: Graph, tasks: list[Task]) -> tuple[list[Task], list[Any]]:
        """Run tasks that each return a chunk and a small note about it.

        Return tasks that fetch the chunks, and the notes. Those tasks are good until
        the next `keep` is over, and the chunks are freed along with them and the store.
        """

    def compute(self, graph: Graph, tasks: list[Task]) -> list[Any]:
        """Run tasks, which may depend on `graph`, and bring their results here."""


def current_store(in_memory: bool) -> Store:
    """Return the store for Dask's scheduler. `in_memory` says that X is here already."""
    get = get_scheduler()
    if hasattr(client := getattr(get, "__self__", None), "scheduler"):
        return ClusterStore(client)
    if get in (None, dask.multiprocessing.get):  # other processes cannot see our chunks
        get = dask.threaded.get
    return LocalStore(get, in_memory)


def keyed(name: str, tasks: list[Task], ndim: int = 1) -> Graph:
    """Give tasks keys that no other round has: those of an array's chunks of rows."""
    name, graph = f"{name}-{uuid4().hex}", {}
    for i, task in enumerate(tasks):
        key = name, i, *(0,) * (ndim - 1)
        graph[key] = Task(key, task.func, *task.args)
    return graph


class ClusterStore:
    """Chunks on the workers. The scheduler computes again those that are lost."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._futures: list[Any] = []  # the cluster forgets a chunk that has no future

    def keep(self, graph: Graph, tasks: list[Task]) -> tuple[list[Task], list[Any]]:
        chunks = keyed("keep", tasks)
        futures = self.client.get(graph | chunks, list(chunks), sync=False)
        notes = self.compute({}, [Task(None, itemgetter(1), future) for future in futures])
        self._futures = futures
        pairs = zip(futures, notes, strict=True)
        return [Task(None, _unchanged, future, note) for future, note in pairs], notes

    def compute(self, graph: Graph, tasks: list[Task]) -> list[Any]:
        results = keyed("pass", tasks)
        return list(self.client.get(graph | results, list(results)))


def _unchanged(kept: tuple[Any, Any], first_note: Any) -> Any:
    chunk, note = kept
    if note != first_note:
        raise RuntimeError(
            "A chunk that the cluster lost came back with other rows, so the fit cannot go "
            "on. Its files have changed, or a function that makes it is random. Seed that "
            "function, or write the data to files and fit from those."
        )
    return chunk


@dataclass(frozen=True)
class LocalStore:
    """Chunks in a temporary file, which the system caches for as long as memory lasts."""

    get: Callable[..., Any]
    in_memory: bool  # the chunks are views of the caller's, and need no file

    def keep(self, graph: Graph, tasks: list[Task]) -> tuple[list[Task], list[Any]]:
        put = _held if self.in_memory else _Spool().put
        results = self.compute(graph, [Task(None, put, task) for task in tasks])
        return [Task(None, fetch) for fetch, _ in results], [note for _, note in results]

    def compute(self, graph: Graph, tasks: list[Task]) -> list[Any]:
        results = keyed("pass", tasks)
        return list(self.get(graph | results, list(results)))


def _held(result: tuple[Any, Any]) -> tuple[Callable[[], Any], Any]:
    chunk, note = result
    return lambda: chunk, note


class _Spool:
    """A file of pickles. It has no name, so not even a killed process leaves it behind."""

    def __init__(self) -> None:
        self._folder = dask.config.get("temporary_directory", None) or tempfile.gettempdir()
        self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()

    def put(self, result: tuple[Any, Any]) -> tuple[Callable[[], Any], Any]:
        """Write a chunk. Return a function that fetches it, and its note."""
        chunk, note = result
        # Arrays are written beside the pickle as they are, and so can be used in place.
        arrays: list[pickle.PickleBuffer] = []
        header = pickle.dumps(chunk, protocol=5, buffer_callback=arrays.append)
        try:
            with self._lock:
                start = self._pad(mmap.ALLOCATIONGRANULARITY)
                spans = []
                for part in memoryview(header), *(array.raw() for array in arrays):
                    offset = self._pad(ALIGNMENT) - start
                    spans.append(slice(offset, offset + self._file.write(part)))
                self._file.flush()
        except OSError as error:
            error.add_note(
                f"With no Client, a fit keeps X in a temporary file in {self._folder}. For "
                "another disk, use dask.config.set(temporary_directory=...)."
            )
            raise
        return lambda: self._fetch(start, spans), note

    def _pad(self, unit: int) -> int:
        self._file.write(bytes(-self._file.tell() % unit))
        return self._file.tell()

    def _fetch(self, start: int, spans: list[slice]) -> Any:
        # The map ends with its last array, so only the chunks in use are in our memory.
        record = memoryview(
            mmap.mmap(
                self._file.fileno(), spans[-1].stop, access=mmap.ACCESS_READ, offset=start
            )
        )
        header, *arrays = (record[span] for span in spans)
        return pickle.loads(header, buffers=arrays)
