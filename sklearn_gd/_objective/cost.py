"""J(θ) and its gradient, from one pass over the rows.

    J(θ) = Σ u·loss(θx, y) / Σ u + penalty(w)

θ has a line for each output or class, and the intercept in its last column.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import isfinite

import numpy as np

from sklearn_gd._data.blocks import Block
from sklearn_gd._data.rows import Rows
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.losses import Loss
from sklearn_gd._objective.penalty import Penalty
from sklearn_gd._types import Array, Floats


@dataclass(frozen=True)
class Cost:
    """The function that a fit minimises."""

    rows: Rows
    loss: Loss
    penalty: Penalty
    fit_intercept: bool
    #: Raises if X holds a NaN or an infinity. It is called only when a result does,
    #: which saves clean data a pass.
    require_finite: Callable[[], None] = field(repr=False)
    #: What was taken from each column as the rows were read.
    origin: Floats | None = None
    _grams: dict[bool, Floats] = field(default_factory=dict, init=False, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of θ."""
        return self.rows.n_scores, self.rows.n_columns + 1

    @cached_property
    def ridge(self) -> Floats:
        """The L2 strength on each column of θ."""
        return self.penalty.ridge(self.rows.n_columns)

    def __call__(self, theta: Floats) -> Point:
        return self._point(
            theta, *self.rows.reduce(partial(_loss_and_gradient, self.loss, theta))
        )

    def expand(self, theta: Floats, single: bool = False) -> Point:
        """Evaluate a quadratic J, and form its `gram` in the same pass."""
        loss = self.loss
        value, gradient, gram = self.rows.reduce(
            lambda block: (
                *_loss_and_gradient(loss, theta, block),
                _gram(loss, theta, single, block),
            ),
            min_rows=2 * self.rows.n_columns,
        )
        self._finish_gram(gram, single)
        point = self._point(theta, value, gradient)
        if not theta.any():
            self.__dict__["value_at_zero"] = point.value  # known now, so not worth a pass
        return point

    def _point(self, theta: Floats, value: float, gradient: Floats) -> Point:
        if not isfinite(value + np.vdot(gradient, gradient)):
            self.require_finite()
        value /= self.rows.total_weight
        gradient /= self.rows.total_weight
        if not self.fit_intercept:
            gradient[:, -1] = 0.0
        if self.penalty.l2:
            pull = self.ridge * theta
            value += 0.5 * float(np.vdot(pull, theta))
            gradient += pull
        if self.penalty.l1:
            value += self.penalty.kink_value(theta)
        return Point(theta, value, gradient)

    def value_at_intercept(self, intercept: Floats) -> float:
        """Return J where w = 0, which needs no look at X. For the log loss, b must be 0."""
        loss = self.loss
        if loss.is_log_loss:
            return float(np.log(max(len(intercept), 2)))

        def total(block: Block) -> tuple[float]:
            scores = block.xp.zeros_like(block.y) + block.put(intercept[:, None])
            losses, _ = loss.value_and_slope(scores, block.y, block.xp)
            return (block.total(block.weighted(losses)),)

        return float(self.rows.reduce(total)[0] / self.rows.total_weight)

    @cached_property
    def value_at_zero(self) -> float:
        """J(0)."""
        return self.value_at_intercept(np.zeros(self.rows.n_scores))

    def intercept_only_value(self) -> float:
        """Return the scale of J before any fitting: J(0), less what a mean explains."""
        at_zero = self.value_at_zero
        if not (self.loss.is_quadratic and self.fit_intercept):
            return at_zero
        (totals,) = self.rows.reduce(
            lambda block: (block.fetch(block.xp.sum(block.weighted(block.y), axis=1)),)
        )
        value = self.value_at_intercept(totals / self.rows.total_weight)
        is_constant = value <= (8 * self.rows.eps) ** 2 * at_zero
        return at_zero if is_constant else value

    def gram(self, theta: Floats, single: bool = False) -> Floats:
        """Return the curvature at θ that all of its lines share: XᵀHX/Σu + ridge."""
        if self.has_gram(single):
            return self._grams[single]
        loss = self.loss
        (total,) = self.rows.reduce(
            lambda block: (_gram(loss, theta, single, block),),
            min_rows=2 * self.rows.n_columns,
        )
        return self._finish_gram(total, single)

    def has_gram(self, single: bool) -> bool:
        """Whether `gram` is at hand, as it stays once formed if J is quadratic."""
        return single in self._grams

    def _finish_gram(self, gram: Floats, single: bool) -> Floats:
        gram /= self.rows.total_weight
        gram.ravel()[:: len(gram) + 1] += self.ridge
        if not self.fit_intercept:
            gram[-1, :] = gram[:, -1] = 0.0
        if self.loss.is_quadratic:
            self._grams[single] = gram
        return gram

    def gram_times(self, theta: Floats, lines: Floats) -> tuple[Floats, Floats]:
        """Return V·gram and V·gram·Vᵀ for lines V, as precisely as X·Vᵀ allows."""
        loss = self.loss

        def products(block: Block) -> tuple[Floats, Floats]:
            curvature = row_curvature(loss, theta, block)
            block = block.converted(single=False)
            scores = block.scores(lines)
            bent = scores * block.xp.astype(curvature, scores.dtype)
            return block.sums(bent), block.fetch(bent @ scores.T)

        outer, inner = self.rows.reduce(products)
        pull = self.ridge * lines
        outer = outer / self.rows.total_weight + pull
        outer[:, -1] *= self.fit_intercept
        return outer, inner / self.rows.total_weight + pull @ lines.T

    def moments(self, theta: Floats) -> tuple[float, Floats, Floats]:
        """Return the mean curvature at θ, and the columns' means and variances under it.

        Without an intercept nothing can be centred, so the means are taken as zero.
        """
        loss = self.loss

        def sums(block: Block) -> tuple[Floats, Floats]:
            factor = row_curvature(loss, theta, block)[None, :]
            return block.sums(factor)[0], block.square_sums(factor)[0]

        first, second = self.rows.reduce(sums)
        total = max(first[-1], np.finfo(float).tiny)
        mean = first[:-1] / total * self.fit_intercept
        square = second[:-1] / total
        variance = square - mean**2
        variance[variance <= 64 * self.rows.eps * square] = 0.0  # only rounding is left
        return float(total / self.rows.total_weight), mean, variance

    def largest_scores(self, *thetas: Floats) -> Floats:
        """Return, for each θ, the largest |θx| over the rows."""
        lines = np.concatenate(thetas)

        def largest(block: Block) -> tuple[Floats]:
            return (block.fetch(block.xp.max(block.xp.abs(block.scores(lines)), axis=1)),)

        by_line: Floats = self.rows.reduce(largest, np.maximum)[0]
        return np.asarray(by_line.reshape(len(thetas), -1).max(axis=1))


def row_curvature(loss: Loss, theta: Floats, block: Block) -> Array:
    """Return each row's weighted second derivative at θ."""
    if loss.is_quadratic:  # any scores will do
        return block.weighted(loss.curvature(block.y, block.y, block.xp))
    return block.weighted(loss.curvature(block.scores(theta), block.y, block.xp))


def _gram(loss: Loss, theta: Floats, single: bool, block: Block) -> Floats:
    factor = block.weight if loss.is_quadratic else row_curvature(loss, theta, block)
    return block.gram(factor, single)


def _loss_and_gradient(loss: Loss, theta: Floats, block: Block) -> tuple[float, Floats]:
    losses, slopes = loss.value_and_slope(block.scores(theta), block.y, block.xp)
    return block.total(block.weighted(losses)), block.sums(block.weighted(slopes))
