"""Blocks that are the chunks of a Dask collection. A pass is one round of tasks."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from operator import iadd
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from dask._task_spec import Task, TaskRef

from sklearn_gd._data.dask_chunks import kept_chunks
from sklearn_gd._data.dask_frames import planned_together
from sklearn_gd._data.dask_order import Graph, is_unrepeatable
from sklearn_gd._data.dask_pairing import Plan, in_whole_rows, require_rows
from sklearn_gd._data.dask_stores import Store, keyed
from sklearn_gd._data.pieces import Combine, Totals, fold
from sklearn_gd._data.threads import Threads, borrowed_threads
from sklearn_gd._types import Array

FAN_IN = 16  # results that are added in one place


@dataclass(frozen=True)
class DaskPieces:
    """Pieces that were computed once, and are kept in a store."""

    store: Store
    pieces: list[Task]  # each of which fetches one
    threads: Threads  # for samples, which come to this process
    block_size: tuple[int, int] | None = None

    @classmethod
    def of(
        cls, read: Callable[..., Any], X: Any, threads: Threads, **others: Any
    ) -> DaskPieces:
        """Call `read` on each chunk of X with its rows of the others, such as y."""
        _require_table(X)
        return cls(*kept_chunks(read, X, **others), threads)

    def map(self, function: Callable[..., Any], *arguments: list[Any]) -> DaskPieces:
        # It is applied on each pass: to keep the results would be to keep X twice.
        pieces = [
            Task(None, function, *call)
            for call in zip(self.pieces, *arguments, strict=True)
        ]
        return DaskPieces(self.store, pieces, self.threads)

    def split(self, n_scores: int, min_rows: int = 0) -> DaskPieces:
        return replace(self, block_size=(n_scores, min_rows))

    def reduce(self, function: Callable[[Any], Totals], combine: Combine = iadd) -> Totals:
        on_piece = partial(_reduce_piece, function, combine, self.block_size)
        tasks = [Task(None, on_piece, piece) for piece in self.pieces]
        graph: Graph = {}
        while len(tasks) > FAN_IN:
            level = keyed("sum", tasks)
            graph |= level
            results = [TaskRef(key) for key in level]
            tasks = [
                Task(None, _merge, combine, *results[start : start + FAN_IN])
                for start in range(0, len(results), FAN_IN)
            ]
        return _merge(combine, *self.store.compute(graph, tasks))


def map_rows(function: Callable[[Array], Array], X: Any) -> Array:
    """Return, lazily, `function` of each chunk of X's rows."""
    _require_table(X)
    is_array = isinstance(X, da.Array)
    X = in_whole_rows(X) if is_array else X
    empty = function(_row_of_zeros(X))[:0]
    if is_unrepeatable(Plan.of(X).row_tasks()):
        warnings.warn(
            "X comes from a merge, sort, shuffle, group-by or sample, whose order of rows "
            "Dask does not fix, so these predictions may not line up with the frame's "
            "other columns. Call frame = frame.persist() before you take X from it, or "
            "predict inside frame.map_partitions. `score` needs neither.",
            stacklevel=4,
        )
    on_chunk = partial(_map_chunk, function, empty)
    if is_array:
        return X.map_blocks(
            on_chunk,
            chunks=(X.chunks[0], *((size,) for size in empty.shape[1:])),
            drop_axis=1 if empty.ndim == 1 else None,
            meta=empty,
        )
    # A chunk for each of the frame's partitions, so that `frame.assign` takes the result.
    plan = Plan.of_expression(*planned_together([X]))
    tasks = [Task(None, on_chunk, TaskRef(key)) for key in plan.keys]
    results = keyed("predict", tasks, empty.ndim)
    chunks = (np.nan,) * len(tasks), *((size,) for size in empty.shape[1:])
    return da.Array(plan.graph | results, next(iter(results))[0], chunks, meta=empty)


def _require_table(X: Any) -> None:
    require_rows("X", X)
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array for X, got {X.ndim}D. Reshape your data.")


def _row_of_zeros(X: Any) -> Any:
    """Make a row of the types that X declares, to learn the type of its results."""
    if isinstance(X, da.Array):
        return np.zeros((1, X.shape[1]), X.dtype)
    numeric = {j: dtype for j, dtype in enumerate(X.dtypes) if dtype.kind in "biuf"}
    return pd.DataFrame(np.zeros((1, len(X.columns)))).astype(numeric)


def _map_chunk(function: Callable[[Array], Array], empty: Array, chunk: Any) -> Array:
    # A chunk's types may differ from those declared, as when a join leaves gaps.
    return function(chunk).astype(empty.dtype, copy=False) if chunk.shape[0] else empty


def _reduce_piece(
    function: Callable[[Any], Totals],
    combine: Combine,
    block_size: tuple[int, int] | None,
    piece: Any,
) -> Totals:
    blocks = piece.split(*block_size) if block_size else [piece]
    # Dask's threads share the cores already, and MKL has a limit for each of them.
    with np.errstate(all="ignore"), borrowed_threads():
        # A view among the results would hold the whole piece in memory.
        return deepcopy(fold(map(function, blocks), combine))


def _merge(combine: Combine, first: Totals, *others: Totals) -> Totals:
    # `combine` works in place. What comes off the network is read-only, and a task that
    # is run again must find its inputs intact.
    with np.errstate(all="ignore"):
        return fold([deepcopy(first), *others], combine)
