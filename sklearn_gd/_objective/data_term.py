"""The mean loss over the rows, with no penalty in it: what fits on the same data share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite

import numpy as np

from sklearn_gd._data.block import Block
from sklearn_gd._data.rows import Rows
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.losses.base import Loss
from sklearn_gd._objective.rare_values import RareValues
from sklearn_gd._objective.sampling import draw_sample
from sklearn_gd._objective.textbook import mean_loss, total_loss
from sklearn_gd._types import Array, Floats


@dataclass(frozen=True)
class DataTerm:
    """A function of θ. What is derived from it is computed once, on request."""

    rows: Rows
    loss: Loss
    fit_intercept: bool
    #: Raises if X holds a NaN or an infinity. It is called only when a result does,
    #: which saves clean data a pass.
    require_finite: Callable[[], None]
    #: The relative rounding of each column, as the user stored it.
    column_eps: Array = 0.0
    #: What was taken from each column as the rows were read.
    origin: Array = 0.0
    #: Each dense column's median, if some column seldom has another value.
    usual: Array = None
    #: For a quadratic loss that was expanded: its point at zero, and XᵀX/Σu.
    anchor: Point | None = None
    gram: Floats | None = None
    gram_is_single: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of θ."""
        return self.rows.n_scores, self.rows.n_columns + 1

    @property
    def lines_share_hessian(self) -> bool:
        """Whether the Hessian is one matrix, repeated for each line of θ."""
        return self.rows.n_scores == 1 or self.loss.is_quadratic

    def __call__(self, theta: Floats) -> Point:
        if self.anchor and not theta.any():
            return self.anchor
        return self._checked(mean_loss(self.rows, self.loss, theta))

    def losses_by_line(self, theta: Floats) -> Floats:
        """Return the mean loss of each of several outputs."""
        loss = self.loss

        def totals(block: Block) -> tuple[Floats]:
            X = block.X
            losses, _ = loss.value_and_slope(X.scores(theta), block.y, X.xp)
            return (X.fetch(X.xp.sum(block.weighted(losses), axis=1)),)

        return np.asarray(self.rows.reduce(totals)[0] / self.rows.total_weight)

    def value_at_intercept(self, intercept: Floats) -> float:
        """Return the mean loss where w = 0, which needs no look at X."""
        if not intercept.any():
            return self.value_at_zero
        return self._mean_loss_of(intercept)

    @cached_property
    def value_at_zero(self) -> float:
        """The mean loss at θ = 0."""
        if self.anchor:
            return self.anchor.value
        return self.loss.value_at_zero or self._mean_loss_of(np.zeros(self.shape[0]))

    @cached_property
    def best_intercept(self) -> Floats:
        """The intercept of the best model that has no coefficients."""
        return (
            self.loss.link(self.mean_responses)
            if self.fit_intercept
            else np.zeros(self.shape[0])
        )

    @cached_property
    def mean_responses(self) -> Floats:
        """The mean of each output, or the share of each class."""
        loss = self.loss

        def totals(block: Block) -> tuple[Floats]:
            responses = block.weighted(loss.responses(block.y, block.X.xp))
            return (block.X.fetch(block.X.xp.sum(responses, axis=1)),)

        return np.asarray(self.rows.reduce(totals)[0] / self.rows.total_weight)

    @cached_property
    def sample(self) -> DataTerm | None:
        """The same loss on a sample of rows, if one is much cheaper and still telling."""
        rows = draw_sample(self.rows, self.usual)
        return self.with_rows(rows) if rows else None

    @cached_property
    def rare_values(self) -> RareValues | None:
        """What a sample, or else all the rows, show of the columns with rare values."""
        if self.usual is None:
            return None
        return RareValues.of((self.sample or self).rows, self.usual)

    @cached_property
    def expanded(self) -> DataTerm:
        """A quadratic term with its `anchor` and `gram`, both from one pass."""
        return self._expanded(single=False)

    @cached_property
    def expanded_in_single(self) -> DataTerm:
        """The same with a Gram matrix in float32, which serves only to precondition."""
        return self._expanded(single=True)

    def oversampling(self, whole: DataTerm) -> float:
        """Return how many of the `whole`'s rows each of these must make up for."""
        return whole.rows.total_weight / self.rows.total_weight

    def with_rows(self, rows: Rows) -> DataTerm:
        """Return the same loss on other rows."""
        return replace(self, rows=rows, anchor=None, gram=None)

    def columns(self, index: Array) -> DataTerm:
        """Return the term with only these columns and the intercept."""
        kept = np.append(index, self.rows.n_columns)
        by_column = self.column_eps, self.origin, self.usual
        eps, origin, usual = (v[index] if np.ndim(v) else v for v in by_column)
        return replace(
            self,
            rows=self.rows.columns(index),
            column_eps=eps,
            origin=origin,
            usual=usual,
            anchor=None,
            gram=None if self.gram is None else self.gram[np.ix_(kept, kept)],
        )

    def _checked(self, point: Point) -> Point:
        if not isfinite(point.value + np.vdot(point.gradient, point.gradient)):
            self.require_finite()
        if not self.fit_intercept:
            point.gradient[:, -1] = 0.0
        return point

    def _mean_loss_of(self, intercept: Floats) -> float:
        loss = self.loss

        def total(block: Block) -> tuple[float]:
            X = block.X
            scores = X.xp.zeros_like(block.y[: len(intercept), :]) + X.put(
                intercept[:, None]
            )
            return (
                X.total(block.weighted(loss.value_and_slope(scores, block.y, X.xp)[0])),
            )

        return float(self.rows.reduce(total)[0] / self.rows.total_weight)

    def _expanded(self, single: bool) -> DataTerm:
        rows, loss, zero = self.rows, self.loss, np.zeros(self.shape)
        value, gradient, gram = rows.reduce(
            lambda block: (
                *total_loss(block, loss, zero),
                block.X.gram(block.weight, single),
            ),
            min_rows=2 * rows.n_columns,  # or adding up the matrices would be the cost
        )
        total = rows.total_weight
        gram /= total
        if not self.fit_intercept:
            gram[-1, :] = gram[:, -1] = 0.0
        anchor = self._checked(Point(zero, value / total, gradient / total))
        return replace(self, anchor=anchor, gram=gram, gram_is_single=single)
