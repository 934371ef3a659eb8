"""Find the tasks of a Dask graph that decide the order of rows, and make them repeatable.

An array taken from a frame has only its tasks to tell how it was made, so they are known
here by the names of their functions.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from dask._task_spec import Task
from dask.tokenize import tokenize
from dask.utils import funcname, key_split

type Graph = dict[Any, Any]

DISK_WRITE = "DiskShuffle._shuffle_group"
DISK_READ = "collect"
BROADCAST_JOIN = "broadcastjoin"
#: These deliver rows in an order that Dask does not promise.
SHUFFLES = {
    DISK_READ,
    BROADCAST_JOIN,
    "SimpleShuffle._shuffle_group",
    "shuffle_unpack",
    "merge_unpack",
}
#: These choose each row's partition, by the columns or ranges in their second argument.
ROUTERS = {
    "AssignPartitioningIndex.operation",
    "create_assign_index_merge_transfer.<locals>.assign_index_merge_transfer",
    "set_partitions_pre",
}
#: These stay within a partition, but their result depends on where partitions end.
PARTITIONWISE = {
    "merge_chunk",
    "sample",
    "pd_split",
    "sort_index",
    "SortValuesBlockwise.operation",
}
SOURCE = "_sklearn_gd_source"  # a column, during a shuffle


def moves(tasks: Iterable[Any], tuned: bool) -> Counter[str]:
    """Count the tasks that may order rows differently in another plan for the same frame.

    Plans with equal counts order them alike, once they are made `repeatable`. In a `tuned`
    plan, the partitions of parquet files depend on which columns are read.
    """
    tasks = list(_unfused(tasks))
    kinds = SHUFFLES
    if tuned and any(map(_reads_parquet, tasks)):
        kinds = kinds | PARTITIONWISE
    routes = {tokenize(task.args[1]) for task in tasks if _kind(task) in ROUTERS}
    return Counter([*routes, *(kind for kind in map(_kind, tasks) if kind in kinds)])


def is_unrepeatable(tasks: Iterable[Any]) -> bool:
    """Whether Dask, asked for other columns of the frame, may give another order."""
    tasks = list(_unfused(tasks))
    if any(map(_reads_parquet, tasks)):
        return bool(moves(tasks, tuned=True))
    return any(_kind(task) == DISK_READ for task in tasks)


def repeatable(graph: Graph) -> Graph:
    """Have shuffles through the disk keep rows in order, as Dask's other shuffles do.

    As it comes, that shuffle returns rows in whichever order its threads wrote them.
    """
    graph = dict(graph)
    for key, task in graph.items():
        if _kind(task) == DISK_WRITE:
            graph[key] = Task(key, _write_with_source, key[1], task.func, *task.args)
        elif _kind(task) == DISK_READ:
            graph[key] = Task(key, _read_by_source, task.func, *task.args)
    return graph


def _write_with_source(
    source: int, write: Callable[..., Any], rows: Any, *rest: Any
) -> Any:
    return write(rows.assign(**{SOURCE: source}), *rest)


def _read_by_source(read: Callable[..., Any], *arguments: Any) -> Any:
    rows = read(*arguments)
    if not len(rows):
        return rows
    return rows.take(rows[SOURCE].to_numpy().argsort(kind="stable")).drop(columns=SOURCE)


def _kind(task: Any) -> str:
    """Name the function of a task, if it is one of those that Dask has for frames."""
    if key_split(task.key) == BROADCAST_JOIN:  # its function is a mere concatenation
        return BROADCAST_JOIN
    function = getattr(task, "func", None)
    home = getattr(function, "__module__", None) or ""
    if not home.startswith(("dask.dataframe", "dask.utils", "distributed.shuffle")):
        return ""
    return getattr(function, "__qualname__", None) or funcname(function)


def _reads_parquet(task: Any) -> bool:
    return "parquet" in key_split(task.key)


def _unfused(tasks: Iterable[Any]) -> Iterator[Any]:
    """Look inside fused tasks, whose first argument is a graph of their steps."""
    for task in tasks:
        if isinstance(task, Task) and task.has_subgraph():
            yield from _unfused(task.args[0].values())
        else:
            yield task
