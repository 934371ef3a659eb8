"""Blocks that are the chunks of a Dask collection. A pass is one round of tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from operator import iadd
from typing import Any

import dask.array as da
import dask.bag as db
import numpy as np
from dask.base import get_scheduler, is_dask_collection
from dask.delayed import delayed

from sklearn_gd._data.pieces import Combine, Totals, fold
from sklearn_gd._data.threads import Threads
from sklearn_gd._types import Array

FAN_IN = 16  # results that are added in one place


@dataclass(frozen=True)
class DaskPieces:
    """A bag with one piece in each partition."""

    bag: Any
    threads: Threads  # for samples, which come to this process
    block_size: tuple[int, int] | None = None

    @classmethod
    def of(
        cls, read: Callable[..., Any], X: Any, y: Any, weight: Any, threads: Threads
    ) -> DaskPieces:
        """Call `read` on each chunk of X with its rows of y and of the weights."""
        X = _kept(_in_whole_rows(X))
        lengths = _row_counts(X)
        if not sum(lengths):
            raise ValueError("X has no rows.")
        chunks = zip(
            np.ravel(X.to_delayed()) if isinstance(X, da.Array) else X.to_delayed(),
            _aligned(y, lengths, "y"),
            _aligned(weight, lengths, "sample_weight"),
            lengths,
            strict=True,
        )
        task = delayed(partial(_listed, read))
        bag = db.from_delayed([task(*parts) for *parts, length in chunks if length])
        return cls(_kept(bag), threads)

    def map(self, function: Callable[[Any], Any]) -> DaskPieces:
        return DaskPieces(_kept(self.bag.map(function)), self.threads)

    def split(self, n_scores: int, min_rows: int = 0) -> DaskPieces:
        return replace(self, block_size=(n_scores, min_rows))

    def reduce(self, function: Callable[[Any], Totals], combine: Combine = iadd) -> Totals:
        on_chunk = partial(_reduce_chunk, function, combine, self.block_size)
        # A bag would otherwise use processes, and pickle every chunk on every pass.
        scheduler = get_scheduler() or "threads"
        if self.bag.npartitions <= FAN_IN:  # spare the workers a hop
            results = self.bag.map_partitions(partial(_listed, on_chunk))
            return _merge(combine, results.compute(scheduler=scheduler))
        total = self.bag.reduction(on_chunk, partial(_merge, combine), split_every=FAN_IN)
        return _merge(combine, [total.compute(scheduler=scheduler)])


def map_rows(function: Callable[[Array], Array], X: Any) -> Array:
    """Return, lazily, `function` of each chunk of X's rows."""
    X = _in_whole_rows(X)
    is_array = isinstance(X, da.Array)
    empty = function(np.zeros((1, X.shape[1]), X.dtype if is_array else float))[:0]

    def on_chunk(chunk: Array) -> Array:
        return function(chunk) if chunk.shape[0] else empty

    if not is_array:
        shape = np.nan, *empty.shape[1:]
        parts = map(delayed(on_chunk), X.to_delayed())
        return da.concatenate(
            [da.from_delayed(part, shape, meta=empty) for part in parts],
            allow_unknown_chunksizes=True,
        )
    return X.map_blocks(
        on_chunk,
        chunks=(X.chunks[0], *((size,) for size in empty.shape[1:])),
        drop_axis=1 if empty.ndim == 1 else None,
        meta=empty,
    )


def _in_whole_rows(X: Any) -> Any:
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array for X, got {X.ndim}D. Reshape your data.")
    if not isinstance(X, da.Array):
        return X
    if np.isnan(X.shape[1]):
        X = X.copy().compute_chunk_sizes()
    return X.rechunk({1: -1})


def _kept(collection: Any) -> Any:
    """Keep a collection on the cluster. With no cluster, that would load it all here."""
    on_cluster = hasattr(getattr(get_scheduler(), "__self__", None), "scheduler")
    return collection.persist() if on_cluster else collection


def _row_counts(X: Any) -> tuple[int, ...]:
    if not isinstance(X, da.Array):
        return tuple(X.map_partitions(len).compute())
    return tuple(_with_known_chunks(X).chunks[0])


def _with_known_chunks(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array


def _aligned(values: Any, lengths: tuple[int, ...], name: str) -> Iterable[Any]:
    """Cut per-row values into chunks of these lengths."""
    if values is None or np.isscalar(values):
        return [values] * len(lengths)
    if not is_dask_collection(values):
        values = da.from_array(np.asarray(values), chunks=-1, name=False)
    elif not isinstance(values, da.Array):
        values = values.map_partitions(np.asarray)
    values = _with_known_chunks(values)
    if len(values) != sum(lengths):
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {sum(lengths)} rows and {name} has {len(values)}."
        )
    return list(np.ravel(values.rechunk((lengths, *values.shape[1:])).to_delayed()))


def _listed(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    return [function(*arguments)]


def _reduce_chunk(
    function: Callable[[Any], Totals],
    combine: Combine,
    block_size: tuple[int, int] | None,
    partition: Iterable[Any],
) -> Totals:
    (piece,) = partition
    with np.errstate(all="ignore"):
        return fold(
            map(function, piece.split(*block_size) if block_size else [piece]), combine
        )


def _merge(combine: Combine, results: Iterable[Totals]) -> Totals:
    # `combine` works in place. What comes off the network is read-only, and a task that
    # is run again must find its inputs intact.
    first, *others = results
    with np.errstate(all="ignore"):
        return fold([deepcopy(first), *others], combine)
