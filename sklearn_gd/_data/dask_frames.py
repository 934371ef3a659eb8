"""Plan the computation of Dask frames so that what they have in common is computed once.

Dask optimises `frame[columns]` and `frame["y"]` apart. Each gets its own reading of the
files, its own partitions and its own shuffle, and so its own order of rows.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from dask._collections import new_collection
from dask._task_spec import Alias
from dask.dataframe.dask_expr._expr import Blockwise, Expr, Projection, Sample, Split
from dask.dataframe.dask_expr._repartition import Repartition
from dask.dataframe.dask_expr._shuffle import SetIndex, SortValues


class Shared(Expr):
    """A frame, unchanged. The optimiser has no rule that moves anything past it."""

    _parameters = ["frame"]  # noqa: RUF012 (Dask declares it so)

    @property
    def _meta(self) -> Any:
        return self.frame._meta

    def _divisions(self) -> Any:
        return self.frame.divisions

    def _task(self, key: Any, index: int) -> Any:
        return Alias(key, (self.frame._name, index))


def planned_together(frames: list[Any]) -> list[Any]:
    """Return optimised expressions that have the same tasks for their common ancestors."""
    exprs = [frame.expr for frame in frames]
    exprs = _replaced(exprs, dict.fromkeys(_forks(exprs), Shared))
    exprs = [expr.simplify() for expr in exprs]
    exprs = _replaced(exprs, _narrowings(exprs))
    # This is `optimize` less its "tune" stage, which joins the partitions of parquet
    # files: the fewer columns are read from them, the more.
    return [expr.simplify().lower_completely().simplify().fuse() for expr in exprs]


def is_sorted_without_ties(frame: Any) -> bool:
    """Whether the rows were last moved by a sort that leaves one possible order.

    This computes the keys of that sort.
    """
    stack, sorts = [frame.expr], {}
    while stack:
        node = stack.pop()
        inputs = [other for other in node.dependencies() if other.ndim]
        if isinstance(node, SetIndex | SortValues):
            sorts[node._name] = node
        elif inputs and _keeps_order(node):
            stack += inputs
        else:
            return False
    return not any(map(_has_ties, sorts.values()))


def _keeps_order(node: Any) -> bool:
    draws_rows = isinstance(node, Sample | Split)
    return isinstance(node, Blockwise | Repartition) and not draws_rows


def _has_ties(sort: Any) -> bool:
    rows = new_collection(sort)
    keys = rows.index.to_frame() if isinstance(sort, SetIndex) else rows[sort.by]
    # Sorting has put equal keys in one partition.
    return bool(keys.map_partitions(lambda part: part.duplicated()).any().compute())


def _forks(exprs: list[Any]) -> set[str]:
    """Name the common ancestors at which the expressions part ways."""
    users = Counter(node._name for expr in exprs for node in expr.walk())
    forks = [expr for expr in exprs if users[expr._name] > 1]
    for expr in exprs:
        for node in expr.walk():
            forks += [
                other
                for other in node.dependencies()
                if users[other._name] > users[node._name]
            ]
    return {node._name for node in forks if node.ndim}


def _narrowings(exprs: list[Any]) -> dict[str, Callable[[Any], Any]]:
    """Say how each shared frame can drop the columns that nothing takes from it."""
    takers: dict[str, list[Any]] = defaultdict(list)
    for expr in exprs:
        takers[expr._name].append(None)  # the caller takes all of it
        for node in expr.walk():
            for other in node.dependencies():
                if isinstance(other, Shared) and other.ndim == 2:
                    takers[other._name].append(node)
    return {
        name: partial(_narrowed, {column for node in nodes for column in node.columns})
        for name, nodes in takers.items()
        if all(isinstance(node, Projection) for node in nodes)
    }


def _narrowed(wanted: set[Any], shared: Any) -> Any:
    return shared.substitute_parameters(
        {"frame": shared.frame[[column for column in shared.columns if column in wanted]]}
    )


def _replaced(exprs: list[Any], changes: dict[str, Callable[[Any], Any]]) -> list[Any]:
    """Apply each change to the node that it names, from the sources upwards."""
    done: dict[str, Any] = {}

    def visit(node: Any) -> Any:
        if not isinstance(node, Expr):
            return node
        if node._name not in done:
            operands = [visit(operand) for operand in node.operands]
            is_same = all(a is b for a, b in zip(operands, node.operands, strict=True))
            new = node if is_same else type(node)(*operands)
            done[node._name] = changes[node._name](new) if node._name in changes else new
        return done[node._name]

    return [visit(expr) for expr in exprs]
