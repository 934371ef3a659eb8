"""Compute a Dask X once, and keep each chunk with its rows of y and of the weights."""

import zlib
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask._task_spec import Task, TaskRef
from dask.dataframe.dask_expr._collection import FrameBase
from dask.dataframe.dask_expr._expr import are_co_aligned
from scipy import sparse

from sklearn_gd._data.dask_order import Graph
from sklearn_gd._data.dask_pairing import (
    Plan,
    label_difference,
    paired_plans,
    per_row,
    require_labels_in_step,
)
from sklearn_gd._data.dask_stores import Store, current_store

FINGERPRINT_ROWS = 16


class Chunked(NamedTuple):
    """One input: for each of its chunks, the values or a task that gives them."""

    chunks: list[Any]
    lengths: Any  # None until they are computed


class Note(NamedTuple):
    """What this process learns of a chunk that is kept elsewhere."""

    length: int
    fingerprint: int
    label_differences: dict[str, int | None]


def kept_chunks(
    read: Callable[..., Any], X: Any, **others: Any
) -> tuple[Store, list[Task]]:
    """Call `read` on each chunk of X and of the others. Return tasks that fetch that."""
    inputs, constants = per_row(X=X, **others)
    graph, plans = paired_plans(inputs)
    store = current_store(plans["X"].is_in_memory and not isinstance(X, FrameBase))
    columns = {name: _chunked(values, plans.get(name)) for name, values in inputs.items()}
    if not _have_same_partitions(inputs, plans):
        if any(plan.lengths is None for plan in plans.values()):
            columns |= _measured(store, graph, {name: columns[name] for name in plans})
            graph = {}
        columns = {
            name: _recut(name, column, columns["X"].lengths)
            for name, column in columns.items()
        }
    tasks = [
        Task(None, _read_chunk, read, constants, list(columns), *parts)
        for parts in zip(*(column.chunks for column in columns.values()), strict=True)
    ]
    chunks, notes = store.keep(graph, tasks)
    for name in columns:
        require_labels_in_step(name, (note.label_differences[name] for note in notes))
    chunks = [chunk for chunk, note in zip(chunks, notes, strict=True) if note.length]
    if not chunks:
        raise ValueError("X has no rows.")
    return store, chunks


def _chunked(values: Any, plan: Plan | None) -> Chunked:
    if plan is not None:
        return Chunked([TaskRef(key) for key in plan.keys], plan.lengths)
    if not isinstance(values, pd.DataFrame | pd.Series):
        values = np.atleast_1d(values)
    return Chunked([values], [len(values)])


def _have_same_partitions(inputs: dict[str, Any], plans: dict[str, Plan]) -> bool:
    """Whether they are columns of one frame, which need not be measured to be paired."""
    return (
        all(isinstance(values, FrameBase) for values in inputs.values())
        and are_co_aligned(*(values.expr for values in inputs.values()))
        and len({len(plan.keys) for plan in plans.values()}) == 1
    )


def _measured(
    store: Store, graph: Graph, columns: dict[str, Chunked]
) -> dict[str, Chunked]:
    """Compute and keep the chunks as they come, in one round, to learn their lengths."""
    tasks = [
        Task(None, _measure, chunk)
        for column in columns.values()
        for chunk in column.chunks
    ]
    chunks, notes = map(iter, store.keep(graph, tasks))
    return {
        name: Chunked(
            list(islice(chunks, len(column.chunks))),
            [note.length for note in islice(notes, len(column.chunks))],
        )
        for name, column in columns.items()
    }


def _measure(chunk: Any) -> tuple[Any, Note]:
    return chunk, Note(chunk.shape[0], _fingerprint(chunk), {})


def _recut(name: str, column: Chunked, lengths: Any) -> Chunked:
    """Cut an input into chunks of these lengths."""
    _require_equal_lengths(name, sum(lengths), sum(column.lengths))
    if list(column.lengths) == list(lengths):
        return column
    edges = [0, *accumulate(column.lengths)]
    chunks = []
    for start, stop in pairwise([0, *accumulate(lengths)]):
        # From the chunk that holds the first row to the one that holds the last.
        first = min(bisect_right(edges, start), len(column.chunks)) - 1
        last = max(bisect_right(edges, stop - 1) - 1, first)
        parts = []
        for i in range(first, last + 1):
            chunk, rows = column.chunks[i], slice(max(start - edges[i], 0), stop - edges[i])
            part = Task(None, _cut, name, column.lengths[i], chunk, rows)
            # What is here is cut now, so that each worker is sent only its own rows.
            parts.append(part if isinstance(chunk, Task | TaskRef) else part())
        chunks.append(Task(None, _joined, *parts))
    return Chunked(chunks, lengths)


def _cut(name: str, length: int, chunk: Any, rows: slice) -> Any:
    if chunk.shape[0] != length:
        raise ValueError(
            f"A chunk of {name} has {chunk.shape[0]} rows, but its Dask array declares "
            f"{length}. Correct that with compute_chunk_sizes()."
        )
    return _rows(chunk, rows)


def _rows(chunk: Any, rows: slice) -> Any:
    return getattr(chunk, "iloc", chunk)[rows]


def _joined(*parts: Any) -> Any:
    # An empty part may have any dtype.
    parts = tuple(part for part in parts if len(part)) or parts[:1]
    if len(parts) == 1:
        return parts[0]
    return pd.concat(parts) if hasattr(parts[0], "iloc") else np.concatenate(parts)


def _read_chunk(
    read: Callable[..., Any], constants: dict[str, Any], names: list[str], *parts: Any
) -> tuple[Any, Note]:
    X, named = parts[0], dict(zip(names, parts, strict=True))
    for name, part in named.items():
        _require_equal_lengths(name, X.shape[0], part.shape[0], "in one chunk, ")
    differences = {name: label_difference(X, part) for name, part in named.items()}
    note = Note(X.shape[0], _fingerprint(*parts), differences)
    if not note.length:
        return None, note
    others = {name: np.asanyarray(named[name]) for name in names[1:]}
    return read(X, **others, **constants), note


def _fingerprint(*chunks: Any) -> int:
    """Hash a few rows, by which to tell that a chunk came out differently another time."""
    samples = []
    for chunk in chunks:
        chunk = chunk.data if sparse.issparse(chunk) else chunk
        step = len(chunk) // FINGERPRINT_ROWS + 1
        samples.append(np.asarray(_rows(chunk, slice(None, None, step))).tolist())
    return zlib.crc32(repr(samples).encode())


def _require_equal_lengths(name: str, n_rows: int, n_values: int, where: str = "") -> None:
    if n_rows != n_values:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"{where}X has {n_rows} rows and {name} has {n_values}."
        )
