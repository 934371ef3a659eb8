"""The mean loss of each line, over the rows of its own fold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sklearn_gd._curvature.gap import dual_step
from sklearn_gd._curvature.hessian import coupled_matrix
from sklearn_gd._data.block import Block
from sklearn_gd._data.pieces import Totals
from sklearn_gd._descent.loop import Function, Point
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._objective.losses.base import Loss
from sklearn_gd._types import Array, Floats

# The value on a Gram matrix is an anchor's less a decrease. Once this little of it is
# left, the subtraction has cost digits, and the rows are read again.
CANCELLATION = 1e-6


class Grams(NamedTuple):
    """Least squares on each fold: its Gram matrix, and its value and gradient at zero."""

    matrices: Floats
    values: Floats
    gradients: Floats


class Dual(NamedTuple):
    """Where a Newton move on the rows' slopes leads each line."""

    #: How far the new tangents lie below the loss. Infinite if a slope left its range.
    excess: Floats
    #: The gradient that the new slopes give, if it was asked for.
    gradient: Floats | None


@dataclass(frozen=True)
class FoldTerm:
    """A data term whose rows have a `cell`, and so a weight in each fold."""

    data: DataTerm
    #: For each fold and cell, what a unit of a row's weight counts for in the mean.
    shares: Floats
    grams: Grams | None = None
    #: If it was narrowed: the columns of the wider term that it kept,
    columns: Array = None
    #: and, if classes interact, which entries of θ on those it has.
    entries: Array = None

    @property
    def is_coupled(self) -> bool:
        """Whether a line is one problem in several scores."""
        return self.data.loss.is_shift_invariant

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The parts of a line, and the entries of each."""
        n_scores, width = self.data.shape
        if not self.is_coupled:
            return n_scores, width
        return 1, n_scores * width if self.entries is None else int(self.entries.sum())

    @cached_property
    def entry_columns(self) -> Array:
        """The column of X, or the intercept's place, that each entry belongs to."""
        if self.entries is not None:
            return np.nonzero(self.entries)[1]
        return np.arange(self.shape[1]) % self.data.shape[1]

    def function(self, folds: Array) -> Function:
        """Return the loss of lines that have these folds."""
        on_rows = partial(self._on_rows, folds)
        return _Expansions(self.grams, folds, self._on_rows) if self.grams else on_rows

    def expanded(self) -> FoldTerm:
        """Return a quadratic term with its `grams`, from one pass."""
        loss = self.data.loss

        def at_zero(block: Block) -> Totals:
            losses, slopes = loss.value_and_slope(np.zeros(block.y.shape), block.y, np)
            gradient = block.X.sums(block.weighted(slopes))
            return block.X.gram(block.weight), block.weighted(losses).sum(axis=1), gradient

        matrices, values, gradients = self._by_fold(at_zero)
        grams = Grams(self._held(matrices), values, self._without_intercept(gradients))
        return replace(self, grams=grams)

    def narrowed(self, kept: Array) -> FoldTerm:
        """Return the term on the entries that `kept` marks, the intercepts among them."""
        kept = kept.reshape(-1, self.data.shape[1])
        index, grams = np.flatnonzero(kept.any(axis=0)), self.grams
        if grams:
            matrices = grams.matrices.take(index, axis=1).take(index, axis=2)
            grams = Grams(matrices, grams.values, grams.gradients.take(index, axis=2))
        entries = kept[:, index] if self.is_coupled else None
        data = self.data.columns(index[:-1])
        return FoldTerm(data, self.shares, grams, index[:-1], entries)

    def own_hessians(self, folds: Array, theta: Floats) -> Floats:
        """Return the Hessian of each line."""
        lines, shares, loss = self.stacked(theta), self.shares[folds], self.data.loss
        hessian = partial(_hessian, loss, self._picks)

        def matrices(block: Block) -> tuple[Floats]:
            curvature = loss.curvature(*_laid_out(loss, block, lines, len(shares)), np)
            curvature = curvature.reshape(len(curvature), len(shares), -1)
            weights = _weights(block, shares)
            return (np.array(hessian(block, curvature.transpose(1, 0, 2), weights)),)

        rows = self.data.rows.for_scores(len(lines))
        return self._held(rows.reduce(matrices, min_rows=2 * self.shape[1])[0])

    def shared_hessians(self, theta: Floats) -> Floats:
        """Return each fold's Hessian at one line's θ, for the price of one."""
        line, loss = self.stacked(theta[None]), self.data.loss
        hessian = partial(_hessian, loss, self._picks)

        def matrix(block: Block) -> Totals:
            curvature = loss.curvature(block.X.scores(line), block.y, np)
            weight = 1.0 if block.weight is None else block.weight
            return tuple(hessian(block, [curvature], [weight]))

        return self._held(self._by_fold(matrix)[0])

    def dual(
        self, folds: Array, theta: Floats, move: Floats, built_at: Floats, wider: FoldTerm
    ) -> Dual:
        """Change the slopes as the Hessians from `built_at` say that `move` would.

        If this term was narrowed from a `wider` one, also return the gradient on that.
        """
        shares, loss, columns = self.shares[folds], self.data.loss, self.columns
        lines = np.concatenate([*map(self.stacked, (theta, move, built_at))])
        count = len(folds)

        def sums(block: Block) -> Totals:
            own = block if columns is None else block.with_matrix(block.X.columns(columns))
            scores, y = _laid_out(loss, own, lines, count)
            z, change, before = np.split(scores, 3)
            change = loss.hessian_times(loss.curvature(before, y, np), change, np)
            excess, refused = dual_step(loss, z, y, change, np)
            weights, gradient = _weights(block, shares), np.zeros(0)
            if columns is not None:
                change += loss.value_and_slope(z, y, np)[1]
                gradient = _sums(block, change, weights)
            refused = np.abs(refused).sum(axis=0).reshape(weights.shape)
            excess = excess.reshape(weights.shape)
            return np.vecdot(excess, weights), np.vecdot(refused, weights), gradient

        excess, refused, gradient = wider.data.rows.for_scores(len(lines)).reduce(sums)
        return Dual(
            np.where(refused == 0, np.maximum(excess, 0.0), np.inf),
            None if columns is None else wider.unstacked(gradient),
        )

    @cached_property
    def _distinct_cells(self) -> tuple[Array, Floats]:
        """A number for cells that these folds weigh alike, or -1, and their shares."""
        numbers: dict[tuple[float, ...], int] = {}
        merged = [
            numbers.setdefault(shares, len(numbers)) if any(shares) else -1
            for shares in map(tuple, self.shares.T.tolist())
        ]
        return np.array(merged), np.array(list(numbers)).T

    @property
    def n_cells(self) -> int:
        """The number of sums that a pass by cell keeps."""
        return int(self._distinct_cells[1].shape[1])

    @cached_property
    def _picks(self) -> list[Array]:
        """Each class's columns, if classes interact."""
        entries = np.ones(self.data.shape, bool) if self.entries is None else self.entries
        return [np.flatnonzero(chosen) for chosen in entries] if self.is_coupled else []

    def _on_rows(self, folds: Array, theta: Floats) -> Point:
        lines, shares, loss = self.stacked(theta), self.shares[folds], self.data.loss

        def totals(block: Block) -> tuple[Floats, Floats]:
            losses, slopes = loss.value_and_slope(
                *_laid_out(loss, block, lines, len(shares)), np
            )
            weights = _weights(block, shares)
            values = np.vecdot(losses.reshape(-1, *weights.shape), weights)
            return values, _sums(block, slopes, weights)

        values, gradient = self.data.rows.for_scores(len(lines)).reduce(totals)
        return Point(theta, values.T, self.unstacked(gradient))

    def _by_fold(self, function: Callable[[Block], Totals]) -> list[Floats]:
        """Add up `function` over each cell's rows, and then over each fold's cells.

        To take a held-out cell from the total instead would lose digits to its outliers.
        """
        merged, shares = self._distinct_cells

        def by_cell(block: Block) -> Totals:
            cells = merged.take(block.cell)
            members = (np.flatnonzero(cells == cell) for cell in range(shares.shape[1]))
            return tuple(
                function(block.at(index)) if len(index) else () for index in members
            )

        totals = self.data.rows.reduce(by_cell, _added, min_rows=2 * self.shape[1])
        shares = shares[:, [bool(total) for total in totals]]
        by_kind = zip(*filter(None, totals), strict=True)
        return [np.tensordot(shares, np.array(kind), axes=1) for kind in by_kind]

    def stacked(self, theta: Floats) -> Floats:
        """Lay θ out for a product with X: every line's first score, then the second."""
        n_scores, width = self.data.shape
        if self.entries is not None:
            theta, picked = np.zeros((len(theta), n_scores, width)), theta
            theta[:, self.entries] = picked[:, 0]
        return theta.reshape(-1, n_scores, width).transpose(1, 0, 2).reshape(-1, width)

    def unstacked(self, sums: Floats) -> Floats:
        """Undo that for the sums over rows, which are zero at an intercept that is held."""
        n_scores, width = self.data.shape
        sums = self._without_intercept(sums).reshape(n_scores, -1, width).transpose(1, 0, 2)
        sums = sums if self.entries is None else sums[:, self.entries]
        return sums.reshape(-1, *self.shape)

    def _without_intercept(self, gradient: Floats) -> Floats:
        if not self.data.fit_intercept:
            gradient[..., -1] = 0.0
        return gradient

    def _held(self, matrices: Floats) -> Floats:
        """Give an intercept that is not fitted no curvature, so that it stays still."""
        if not self.data.fit_intercept:
            is_intercept = self.entry_columns == self.data.rows.n_columns
            matrices[:, is_intercept, :] = matrices[:, :, is_intercept] = 0.0
        return matrices


class _Expansions:
    """Evaluates lines on their folds' Gram matrices, each about an anchor of its own."""

    def __init__(
        self, grams: Grams, folds: Array, on_rows: Callable[[Array, Floats], Point]
    ) -> None:
        self._folds, self._on_rows = folds, on_rows
        self._value, self._gradient = grams.values[folds], grams.gradients[folds]
        self._anchor = np.zeros_like(self._gradient)
        edges = np.searchsorted(folds, np.arange(len(grams.matrices) + 1)).tolist()
        n_parts = self._value.shape[1]
        self._runs = [
            (slice(start * n_parts, stop * n_parts), matrix)
            for (start, stop), matrix in zip(pairwise(edges), grams.matrices, strict=True)
            if stop > start
        ]

    def __call__(self, theta: Floats) -> Point:
        move = theta - self._anchor
        lines = move.reshape(-1, move.shape[2])
        gradient = np.concatenate([np.dot(lines[run], gram) for run, gram in self._runs])
        gradient = gradient.reshape(move.shape) + self._gradient
        value = self._value + np.vecdot(move, gradient + self._gradient) / 2
        if (is_lost := value < CANCELLATION * self._value).any():
            lost = np.flatnonzero(is_lost.any(axis=1))
            self._anchor[lost], value[lost], gradient[lost] = self._on_rows(
                self._folds[lost], theta[lost]
            )
            self._value[lost], self._gradient[lost] = value[lost], gradient[lost]
        return Point(theta, value, gradient)


def _laid_out(loss: Loss, block: Block, lines: Floats, count: int) -> tuple[Array, Array]:
    """Return the scores of `count` lines, and their targets, as the loss takes them."""
    scores = block.X.scores(lines)
    if loss.is_shift_invariant:  # it finds a row's own class by position, so join the lines
        return scores.reshape(len(lines) // count, -1), np.tile(block.y, count)
    return scores.reshape(-1, count, scores.shape[1]), block.y[:, None, :]


def _weights(block: Block, shares: Floats) -> Array:
    return block.weighted(shares.take(block.cell, axis=1))


def _sums(block: Block, slopes: Floats, weights: Floats) -> Floats:
    slopes = slopes.reshape(-1, *weights.shape)
    slopes *= weights
    return block.X.sums(slopes.reshape(-1, weights.shape[1]))


def _hessian(
    loss: Loss, picks: list[Array], block: Block, curvatures: Array, weights: Array
) -> list[Floats]:
    """Return a block's Hessian under each pair of a curvature and weights."""
    X, pairs = block.X, zip(curvatures, weights, strict=True)
    if not picks:
        return [X.gram(curvature[0] * weight) for curvature, weight in pairs]
    columns = X.with_ones()
    features = [columns if len(pick) == len(columns) else columns[pick] for pick in picks]
    return [
        coupled_matrix(loss, X, curvature, weight, features) for curvature, weight in pairs
    ]


def _added(left: Totals, right: Totals) -> Totals:
    """Add two blocks' results for one cell, of which either may have none."""
    if not (left and right):
        return left or right
    return tuple(np.add(a, b, out=a) for a, b in zip(left, right, strict=True))
