"""The training rows as the mathematics sees them: something to sum functions over."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import iadd
from typing import Any

import numpy as np

from sklearn_gd._data.block import Block
from sklearn_gd._data.pieces import Combine, LocalPieces, Pieces, Totals
from sklearn_gd._types import EPS, Array, Floats

type Transform = Callable[[Block], Block]

# Up to this many values, a converted copy is cheaper than converting on every pass.
COPY_LIMIT = 1 << 21
# Up to this many sparse values, the calls for more blocks cost more than threads save.
ONE_BLOCK = 1 << 18

# A sample takes short runs of rows, which are quick to read in either memory order.
RUN_LENGTH = 16
GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Rows:
    """Blocks of rows, read through a chain of transforms that leaves them unchanged."""

    pieces: Pieces
    n_rows: int  # not counting rows of zero weight
    n_columns: int
    n_values: int
    n_scores: int  # for each row: outputs or classes
    total_weight: float
    least_weight: float  # no row that counts has less
    is_sparse: bool
    in_memory: bool = True  # NumPy or SciPy, in this process
    is_double: bool = True  # X is stored as float64
    data_eps: float = EPS  # the rounding of X as the user stored it
    eps: float = EPS  # the rounding of arithmetic on a block
    finest_eps: float = EPS  # the least that its device can make that
    transforms: tuple[Transform, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        # A function that is sent to a Dask worker may mention the rows. It is handed its
        # own block there, so the blocks stay behind.
        return {k: v for k, v in vars(self).items() if k not in ("pieces", "_blocks")}

    @property
    def is_usable_whole(self) -> bool:
        """Whether all of X can be held as one float64 block at little cost."""
        return self.in_memory and (self.is_double or self._is_cheap_to_copy)

    def reduce(
        self,
        function: Callable[[Block], Totals],
        combine: Combine = iadd,
        min_rows: int = 0,
    ) -> Totals:
        """Add up, or otherwise combine, `function`'s results over all blocks."""
        blocks = self._blocks
        if min_rows and not self.is_sparse:
            blocks = self.pieces.split(self.n_scores, min_rows)
        if self.transforms:
            function = partial(_apply, (*self.transforms, function))
        return blocks.reduce(function, combine)

    def for_scores(self, n_scores: int) -> Rows:
        """Return these rows in blocks that leave room for so many scores each."""
        is_small = self.n_rows * n_scores <= COPY_LIMIT // 8
        return (
            self
            if is_small or n_scores <= self.n_scores
            else replace(self, n_scores=n_scores)
        )

    def through(self, *transforms: Transform) -> Rows:
        """Return these rows with each block transformed as it is read."""
        rows = replace(self, transforms=self.transforms + transforms)
        return rows.stored() if self._is_cheap_to_copy and self.in_memory else rows

    def stored(self) -> Rows:
        """Apply the transforms now, and keep the result."""
        pieces = self._blocks.map(partial(_apply, self.transforms))
        return replace(self, pieces=pieces, transforms=())

    def columns(self, index: Array) -> Rows:
        """Return these rows with only some of their columns."""
        n_values = self.n_values * len(index) // max(self.n_columns, 1)
        narrowed = replace(self, n_columns=len(index), n_values=n_values)
        rows = narrowed.through(lambda block: block.with_matrix(block.X.columns(index)))
        if self.is_sparse:
            (n_values,) = rows.reduce(lambda block: (block.X.n_values,))
            rows = replace(rows, n_values=n_values)
            if rows.in_memory and n_values <= ONE_BLOCK:
                whole = [rows.gather(rows.n_rows)]
                rows = replace(rows, pieces=LocalPieces(whole, rows.pieces.threads))
        return rows

    def labelled(self, cells: list[Array]) -> Rows:
        """Return these rows with a `cell` for each, given those of each piece."""
        return replace(self, pieces=self.pieces.map(_labelled, cells))

    def gather(self, count: int) -> Block:
        """Copy about `count` rows, spread over all, into one block."""
        fraction = count / self.n_rows
        (blocks,) = self.pieces.reduce(lambda piece: ([_thinned(piece, fraction)],))
        block: Block = _apply(self.transforms, Block.stack(blocks))
        return block

    def sample(self, count: int) -> Rows:
        """Return about `count` rows, held in this process."""
        fraction, threads = count / self.n_rows, self.pieces.threads
        shares = self.pieces.split(self.n_scores, self.n_rows // threads.count)
        (blocks,) = shares.reduce(lambda share: ([_thinned(share, fraction)],))
        return self._held(blocks, count, self.transforms)

    def importance_sample(self, count: int, favour: Callable[[Block], Floats]) -> Rows:
        """Return the same, but with each row `favour` times as likely to be in it.

        That is at least one, and the row's weight is lowered to match.
        """
        fraction = count / self.n_rows

        def drawn(block: Block) -> tuple[list[Block]]:
            chances = np.minimum(fraction * favour(block), 1.0)
            index = np.flatnonzero(np.arange(len(chances)) * GOLDEN_RATIO % 1 < chances)
            block = block.take(index)
            weight = block.weighted(block.X.put(fraction / chances[index]))
            return ([replace(block, weight=weight)],)

        sample = self._held(self.reduce(drawn)[0], count, ())
        return replace(sample, least_weight=fraction * self.least_weight)

    def _held(
        self, blocks: list[Block], count: int, transforms: tuple[Transform, ...]
    ) -> Rows:
        """Return about `count` rows that were copied from these, with `transforms` done."""
        threads = self.pieces.threads
        if len(blocks) > 2 * threads.count or count * self.n_columns < COPY_LIMIT // 4:
            blocks = [Block.stack(blocks)]
        blocks = [block for block in blocks if block.X.shape[0]]
        pieces = LocalPieces(blocks, threads).map(partial(_apply, transforms))
        n_rows = sum(block.X.shape[0] for block in pieces.pieces)
        weighted = [
            block.X.total(block.weight) for block in blocks if block.weight is not None
        ]
        return replace(
            self,
            pieces=pieces,
            n_rows=n_rows,
            n_values=sum(block.X.n_values for block in pieces.pieces),
            total_weight=sum(weighted) or n_rows,
            in_memory=blocks[0].X.xp is np,
            transforms=(),
        )

    @property
    def _is_cheap_to_copy(self) -> bool:
        return self.is_sparse or self.n_values <= COPY_LIMIT

    @cached_property
    def _blocks(self) -> Pieces:
        return self.pieces.split(self.n_scores)


def _apply(functions: tuple[Callable[[Block], Array], ...], block: Array) -> Array:
    for function in functions:
        block = function(block)
    return block


def _labelled(block: Block, cell: Array) -> Block:
    return replace(block, cell=block.X.xp.asarray(cell, device=block.X.device))


def _thinned(block: Block, fraction: float) -> Block:
    """Take `fraction` of the rows that have weight, the same ones every time."""
    if fraction >= 1:
        return block
    counted = None if block.weight is None else block.counted_rows()
    n_rows = block.X.shape[0] if counted is None else len(counted)
    count = int(np.ceil(fraction * n_rows))
    run = min(RUN_LENGTH, count // 256 + 1)
    runs = np.arange(-(-count // run))
    # One run from each stretch, at an irrational offset that no period can follow.
    stretch = n_rows / max(len(runs), 1)
    starts = runs * stretch + runs * GOLDEN_RATIO % 1 * max(stretch - run, 0)
    index = (starts.astype(np.intp)[:, None] + np.arange(run)).ravel()
    index = index[index < n_rows]
    return block.take(index if counted is None else counted[index])
