"""Put X, y and the weights in one Dask graph, and establish that their rows correspond."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from dask._task_spec import DataNode, convert_legacy_graph
from dask.base import is_dask_collection
from dask.core import flatten
from dask.dataframe.dask_expr._collection import FrameBase

from sklearn_gd._data.dask_frames import is_sorted_without_ties, planned_together
from sklearn_gd._data.dask_order import Graph, moves, repeatable

REMEDY = (
    "Pass them as columns of one Dask DataFrame, as in fit(frame[columns], frame['y']): "
    "bring them together before any merge, sort or shuffle, and do not convert them to "
    "arrays, compute them or persist them one by one. Or call frame = frame.persist(), or "
    "write the frame to files and read it again, before you take them from it."
)


@dataclass(frozen=True)
class Plan:
    """The tasks that compute a collection, a chunk of whole rows at each key."""

    graph: Graph
    keys: list[Any]
    lengths: tuple[int, ...] | None = None  # if they are known in advance
    scalars: set[Any] = field(default_factory=set)  # keys of results that have no rows

    @classmethod
    def of(cls, collection: Any) -> Plan:
        """Return the plan that Dask itself has for a collection."""
        if not isinstance(collection, da.Array):
            return cls.of_expression(collection.expr.optimize())
        array = in_whole_rows(collection)
        # Optimising would copy what X and y share into the tasks of each.
        graph = convert_legacy_graph(dict(array.__dask_graph__()))
        lengths = None if np.isnan(array.shape[0]) else array.chunks[0]
        return cls(graph, list(flatten(array.__dask_keys__())), lengths)

    @classmethod
    def of_expression(cls, expr: Any) -> Plan:
        """Return the plan of a frame's optimised expression."""
        scalars = {(node._name, 0) for node in expr.walk() if not node.ndim}
        graph = convert_legacy_graph(expr.__dask_graph__())
        return cls(graph, expr.__dask_keys__(), scalars=scalars)

    @property
    def is_in_memory(self) -> bool:
        """Whether the chunks are there already, with nothing to compute."""
        return all(isinstance(self.graph.get(key), DataNode) for key in self.keys)

    def row_tasks(self) -> Iterator[Any]:
        """Yield the tasks that the rows come through."""
        stack, seen = list(self.keys), set(self.scalars)
        while stack:
            key = stack.pop()
            if key not in seen and key in self.graph:  # else it is on the cluster
                seen.add(key)
                stack += self.graph[key].dependencies
                yield self.graph[key]


def paired_plans(inputs: dict[str, Any]) -> tuple[Graph, dict[str, Plan]]:
    """Plan the Dask collections among named inputs, so that rows correspond by position.

    Return one graph for them all, and the plan of each. Raise if that cannot be done.
    """
    lazy = {name: values for name, values in inputs.items() if is_dask_collection(values)}
    for name, values in lazy.items():
        require_rows(name, values)
    frames = {
        name: values for name, values in lazy.items() if isinstance(values, FrameBase)
    }
    exprs = planned_together(list(frames.values()))
    together = dict(zip(frames, map(Plan.of_expression, exprs), strict=True))
    if len(frames) == len(inputs):
        plans = together
        _require_one_order(inputs, plans, tuned=False)
    else:
        # The others were made, or computed, to Dask's own plans. If those move rows, the
        # frames must follow suit.
        plans = {name: Plan.of(values) for name, values in lazy.items()}
        if not _require_one_order(inputs, plans, tuned=True):
            plans |= together
    graph = {key: task for plan in plans.values() for key, task in plan.graph.items()}
    return repeatable(graph), plans


def computed_beside(X: Any, **others: Any) -> list[Any]:
    """Compute y and the like for an X in memory. Raise if their order is open."""
    paired_plans(per_row(X=X, **others)[0])
    return [np.asarray(v) if is_dask_collection(v) else v for v in others.values()]


def per_row(**named: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Separate the arguments that have a value for each row from those that have none."""
    constants = {name: v for name, v in named.items() if v is None or np.isscalar(v)}
    return {name: v for name, v in named.items() if name not in constants}, constants


def require_rows(name: str, collection: Any) -> None:
    """Refuse a Dask collection that has no rows to cut, such as a bag or a scalar."""
    if not (isinstance(collection, da.Array | FrameBase) and collection.ndim):
        raise TypeError(
            f"{name} must be a Dask array, DataFrame or Series with a value for each row, "
            f"or be in memory. Got {collection!r}."
        )


def in_whole_rows(array: Any) -> Any:
    """Return a Dask array whose chunks have all of the columns."""
    if np.isnan(array.shape[1:]).any():
        array = array.copy().compute_chunk_sizes()
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1))


def label_difference(X: Any, values: Any) -> int | None:
    """Hash what sets the index of a chunk of X apart from that of its `values`.

    Return None if they are equal, or if either has only the numbers of its rows.
    """
    if not all(isinstance(part, pd.DataFrame | pd.Series) for part in (X, values)):
        return None
    indexes = X.index, values.index
    if any(isinstance(i, pd.RangeIndex) for i in indexes) or X.index.equals(values.index):
        return None
    ours, theirs = (int(pd.util.hash_pandas_object(i).to_numpy().sum()) for i in indexes)
    return ours - theirs


def require_labels_in_step(name: str, differences: Iterable[int | None]) -> None:
    """Refuse the same labels in another order, the trace of a shuffle that is over."""
    found = [difference for difference in differences if difference is not None]
    if found and sum(found) % 2**64 == 0:
        raise ValueError(
            f"Cannot pair the rows of X and {name}: their indexes have the same labels in "
            "different orders. A shuffle does that, and so does dd.from_pandas, which "
            f"sorts by the index. {REMEDY}"
        )


def _require_one_order(inputs: dict[str, Any], plans: dict[str, Plan], tuned: bool) -> bool:
    """Raise unless the inputs have one order. Return whether the plans decide it."""
    found = {name: moves(plan.row_tasks(), tuned) for name, plan in plans.items()}
    moved = [name for name in found if found[name]]
    if not moved:
        return False
    others = [name for name in inputs if found.get(name) != found[moved[0]]]
    if not others:
        return True
    if all(
        isinstance(inputs[name], FrameBase) and is_sorted_without_ties(inputs[name])
        for name in moved
    ):
        return False
    raise ValueError(
        f"Cannot pair the rows of {moved[0]} and {others[0]}. {moved[0]} comes from a "
        "merge, sort, shuffle, group-by or sample, whose order of rows Dask does not fix, "
        f"and {others[0]} does not come from the same computation. {REMEDY}"
    )
