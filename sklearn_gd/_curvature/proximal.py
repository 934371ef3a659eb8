"""The curvature model for a J with an L1 penalty or a sign constraint.

Its minimum is the proximal step in the curvature's own metric. Most coefficients are
zero and stay so, and the model covers only a working set of the others.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from sklearn_gd._curvature.models import (
    Minimum,
    Model,
    require_range,
    split_if_single_serves,
)
from sklearn_gd._curvature.multinomial import class_hessian, weighted_hessians
from sklearn_gd._curvature.orthant import Quadratic, minimize_over_orthants
from sklearn_gd._curvature.whitening import cholesky_solver
from sklearn_gd._data.blocks import Block
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.cost import Cost, row_curvature
from sklearn_gd._objective.losses import MultinomialLoss
from sklearn_gd._types import Array, Floats

FIRST_WORKING_SET = 128
ALL_WORKING = 300
MAX_EXPLICIT = 1500  # coefficients in a working set whose Hessian is formed
MAX_EXPLICIT_SPARSE = 300
UNFINISHED_MARGIN = 1e4  # on a gap from an inexact solve


class ProximalModel(Model):
    """The Hessian on a working set, as a matrix if that is small and else as a product."""

    has_exact_zeros = True

    def __init__(self, cost: Cost, point: Point) -> None:
        self._cost = cost
        self._working = working = self._choose(point)
        if not cost.loss.couples_scores:  # outputs share a Hessian, so share the set
            working[:] = working.any(axis=0)
        columns = np.flatnonzero(working[:, :-1].any(axis=0))
        kept = np.append(columns, cost.rows.n_columns)
        theta, entries = point.theta[:, kept], working[:, kept]
        if len(columns) < cost.rows.n_columns:
            cost = replace(cost, rows=cost.rows.columns(columns), origin=None)
        if not cost.loss.couples_scores:
            entries = entries[:1]

        size, rows = np.count_nonzero(entries), cost.rows
        is_cheap = size <= MAX_EXPLICIT_SPARSE or rows.n_rows * size**2 <= 1e9
        explicit = size <= MAX_EXPLICIT and (is_cheap or not rows.is_sparse)
        form = _Matrix if explicit else _Product
        self._hessian: Quadratic = form(cost, theta, entries)
        require_range(cost, self._hessian.diagonal)
        self.diagonal = np.zeros(working.shape)
        self.diagonal[working] = np.resize(self._hessian.diagonal, working.sum())

    def covers(self, point: Point) -> bool:
        # Exact ties, as between duplicate columns, are broken only by rounding.
        wants_in = self._pull(point) > self._cost.penalty.l1 * (1 + 1e-10)
        wants_in |= point.theta[:, :-1] != 0
        return not (wants_in & ~self._working[:, :-1]).any()

    def minimum(self, point: Point) -> Minimum:
        penalty, working = self._cost.penalty, self._working
        move, total, margin = np.zeros_like(point.theta), 0.0, 1.0
        penalised = np.ones(working.shape, dtype=bool)
        penalised[:, -1] = False
        couples = self._cost.loss.couples_scores
        for lines in [slice(None)] if couples else range(len(move)):
            chosen = working[lines]
            move[lines][chosen], fall, finished = minimize_over_orthants(
                self._hessian,
                point.theta[lines][chosen],
                point.gradient[lines][chosen],
                penalty.l1 * penalised[lines][chosen],
                penalised[lines][chosen] & penalty.positive,
            )
            total += fall
            margin = margin if finished else UNFINISHED_MARGIN
        if not self.covers(point):  # the gain that waits outside is unknown
            total = point.value
        return Minimum(move, total, margin)

    def _pull(self, point: Point) -> Floats:
        """Return how hard the gradient pulls each coefficient in a permitted direction."""
        gradient = point.gradient[:, :-1]
        return -gradient if self._cost.penalty.positive else np.abs(gradient)

    def _choose(self, point: Point) -> Array:
        """Take the coefficients that are not zero, and those most likely to join them."""
        pull, in_use = self._pull(point), point.theta[:, :-1] != 0
        working = np.ones(point.theta.shape, dtype=bool)
        working[:, -1] = self._cost.fit_intercept
        n_used = int(in_use.sum())
        n_waiting = int(np.sum((pull > self._cost.penalty.l1) & ~in_use))
        size = n_used + min(n_waiting + n_used // 8 + 8, 2 * n_used)
        size = max(size, FIRST_WORKING_SET)
        # Few columns cost less to keep than to pick out.
        if size < pull.size and (pull.size > ALL_WORKING or self._cost.rows.is_sparse):
            rank = np.where(in_use, -np.inf, -pull)
            chosen = np.zeros(pull.size, dtype=bool)
            chosen[np.argpartition(rank, size, axis=None)[:size]] = True
            working[:, :-1] = chosen.reshape(pull.shape)
        return working


class _Matrix:
    """A Hessian held in full."""

    is_exact = True

    def __init__(self, cost: Cost, theta: Floats, entries: Array) -> None:
        if cost.loss.couples_scores:
            identity = np.eye(cost.shape[1])

            def block_hessian(block: Block) -> tuple[Floats]:
                block = block.converted(single=False)
                features = [block.scores(identity[chosen]) for chosen in entries]
                return (class_hessian(block, *weighted_hessians(block, theta), features),)

            rows = replace(cost.rows, n_scores=entries.sum() // 4)  # for smaller blocks
            matrix = rows.reduce(block_hessian)[0] / rows.total_weight
            matrix += np.diag((cost.ridge * entries)[entries])
        else:
            single = cost.rows.suits_single_gram and not cost.has_gram(single=False)
            matrix = cost.gram(theta, single)
            if single and (
                (s := split_if_single_serves(cost, matrix)) is None or len(s.weak)
            ):
                matrix = cost.gram(theta)
            matrix = matrix[np.ix_(entries[0], entries[0])]
        self._matrix: Floats = matrix
        self.diagonal: Floats = matrix.diagonal()

    def times(self, vector: Floats) -> Floats:
        return self._matrix @ vector

    def solve(self, free: Array, vector: Floats, damping: float) -> Floats:
        face: Array = self._matrix.take(free, axis=0).take(free, axis=1)
        return cholesky_solver(face, damping)[0](vector)


class _Product:
    """A Hessian known by its products, each a pass over the working columns."""

    is_exact = False

    def __init__(self, cost: Cost, theta: Floats, entries: Array) -> None:
        loss, self._entries = cost.loss, entries

        def with_curvature(block: Block) -> Block:
            if isinstance(loss, MultinomialLoss):
                p, _ = loss.hessian(block.scores(theta), block.y, block.xp)
                return replace(block, y=p)
            return replace(block, y=row_curvature(loss, theta, block)[None, :], weight=None)

        def squares(block: Block) -> tuple[Floats]:
            curvature = block.y * (1 - block.y) if loss.couples_scores else block.y
            return (block.square_sums(block.weighted(curvature)),)

        self._couples = loss.couples_scores
        self._rows = cost.rows.through(with_curvature)
        self._ridge = (cost.ridge * entries)[entries]
        self.diagonal = self._per_entry(squares) + self._ridge

    def times(self, vector: Floats) -> Floats:
        lines = np.zeros(self._entries.shape)
        lines[self._entries] = vector
        couples = self._couples

        def product(block: Block) -> tuple[Floats]:
            bent = block.scores(lines)
            bent *= block.y
            if couples:
                bent -= block.y * block.xp.sum(bent, axis=0)
            return (block.sums(block.weighted(bent)),)

        total: Floats = self._per_entry(product) + self._ridge * vector
        return total

    def solve(self, free: Array, vector: Floats, damping: float) -> Floats:
        diagonal, padded = self.diagonal[free], np.zeros(len(self.diagonal))
        scale = diagonal**-0.5

        def scaled_product(values: Floats) -> Floats:
            padded[free] = scale * values
            product: Floats = scale * self.times(padded)[free] + damping * values
            return product

        operator = LinearOperator((len(free),) * 2, scaled_product, dtype=float)
        solution: Floats = scale * cg(operator, scale * vector, rtol=0.1, maxiter=200)[0]
        return solution

    def _per_entry(self, function: Callable[[Block], tuple[Floats]]) -> Floats:
        total: Floats = self._rows.reduce(function)[0][self._entries]
        return total / self._rows.total_weight
