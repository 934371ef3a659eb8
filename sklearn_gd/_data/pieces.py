"""Where the blocks live: the interface, and the version for this process's memory."""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import iadd
from typing import Any, Protocol

from sklearn_gd._data.block import Block
from sklearn_gd._data.threads import Threads

#: What a function of a block returns: numbers, fresh arrays or lists, to be combined.
type Totals = tuple[Any, ...]
type Combine = Callable[[Any, Any], Any]

MIN_THREAD_ROWS = 1000


class Pieces(Protocol):
    """A collection of blocks."""

    @property
    def threads(self) -> Threads:
        """The threads of this process."""

    def map(self, function: Callable[..., Any], *arguments: list[Any]) -> Pieces:
        """Replace each piece by `function` of it, and of its entry in each list."""

    def split(self, n_scores: int, min_rows: int = 0) -> Pieces:
        """Have `reduce` see blocks that fit in cache."""

    def reduce(self, function: Callable[[Any], Totals], combine: Combine = ...) -> Totals:
        """Combine `function`'s results over all pieces, in order and entry by entry."""


def fold(results: Iterable[Totals], combine: Combine) -> Totals:
    """Combine tuples entry by entry."""
    return reduce(lambda *pair: tuple(map(combine, *pair, strict=True)), results)


class LocalPieces:
    """Blocks in this process, shared out among threads."""

    def __init__(self, pieces: list[Any], threads: Threads) -> None:
        self.pieces = pieces
        self.threads = threads

    def map(self, function: Callable[..., Any], *arguments: list[Any]) -> LocalPieces:
        calls = LocalPieces(list(zip(self.pieces, *arguments, strict=True)), self.threads)
        (pieces,) = calls.reduce(lambda call: ([function(*call)],))
        return LocalPieces(pieces, self.threads)

    def split(self, n_scores: int, min_rows: int = 0) -> LocalPieces:
        blocks: list[Block] = []
        for piece in self.pieces:
            # A thread of its own is worth a matrix of its own, given enough rows.
            share = max(piece.X.shape[0] // self.threads.count, MIN_THREAD_ROWS)
            blocks += piece.split(n_scores, min(min_rows, share))
        return LocalPieces(blocks, self.threads)

    def reduce(self, function: Callable[[Any], Totals], combine: Combine = iadd) -> Totals:
        if len(self.pieces) == 1:
            return function(self.pieces[0])
        shares = self.threads.share(
            lambda pieces: fold(map(function, pieces), combine), self.pieces
        )
        return fold(shares, combine)
