"""Checked data, which gives any number of fits their data terms."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import isfinite
from operator import or_

import numpy as np

from sklearn_gd._data.block import Block
from sklearn_gd._data.rows import Rows, Transform
from sklearn_gd._objective.coordinates import Coordinates
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._objective.losses.base import Loss
from sklearn_gd._objective.losses.offset import OffsetLoss
from sklearn_gd._objective.objective import may_lack_minimum
from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._objective.precision import column_rounding, passes_in_single
from sklearn_gd._objective.typical import Typical
from sklearn_gd._types import Array, Floats

MANY_COLUMNS = 4096  # fewer cost less to keep than to pick out

# Shifting costs a copy of each block, so a column is left alone if its centre is within
# this many spreads of zero: in float64 that costs three digits, and in float32 one.
FAR_OFF_DOUBLE, FAR_OFF_SINGLE = 1000.0, 8.0
UNKNOWN_SPREAD = 4.0  # a column that seems constant is taken to vary by a few units


@dataclass(frozen=True)
class PreparedData:
    """Rows and their loss. Each data term is made once, with its sample and Gram matrix."""

    #: As they were given, with a weight of about one on each.
    all_rows: Rows
    #: The user's sample weight for each unit of theirs.
    weight_unit: float
    has_weightless_rows: bool
    loss: Loss
    fit_intercept: bool
    require_finite: Callable[[], None]
    #: Which of the user's `n_columns` the rows have, if not all.
    columns: Array = None
    n_columns: int = 0
    left_out: Array = 0.0
    _terms: dict[tuple[bool, bool], tuple[DataTerm, Coordinates]] = field(
        default_factory=dict, init=False
    )

    @cached_property
    def rows(self) -> Rows:
        """The rows that count."""
        if not self.has_weightless_rows:
            return self.all_rows
        self.require_finite()  # no later pass will see the rows that are dropped
        return self.all_rows.through(Block.without_weightless)

    @property
    def total_weight(self) -> float:
        """The sum of the user's weights, which the units of `l1` and `l2` follow."""
        return self.all_rows.total_weight * self.weight_unit

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of θ."""
        return self.all_rows.n_scores, self.all_rows.n_columns + 1

    @cached_property
    def typical(self) -> Typical:
        """The usual values of the columns and targets."""
        typical = Typical.of(self.rows)
        if not isfinite(typical.centre.sum() + typical.spread.sum()):
            self.require_finite()
        return typical

    def with_columns(self, kept: Array) -> PreparedData:
        """Return the data as if X had no other columns."""
        return self._with(self.rows.columns(kept))

    def outputs(self, kept: Array) -> PreparedData:
        """Return the data with only these lines of y."""

        def narrowed(block: Block) -> Block:
            index = block.X.xp.asarray(kept, device=block.X.device)
            return replace(block, y=block.X.xp.take(block.y, index, axis=0))

        return self._with(replace(self.rows.through(narrowed), n_scores=len(kept)))

    def without_empty_columns(self) -> PreparedData:
        """Leave out a sparse matrix's empty columns, if they may be most of it."""
        rows = self.rows
        if rows.is_sparse and rows.n_columns > max(MANY_COLUMNS, rows.n_values // 4):
            return self._compacted
        return self

    def without_idle_columns(self, regularization: Regularization) -> PreparedData:
        """Leave out what columns can be spared, of those that no step would change."""
        if np.isscalar(regularization.upper):  # so there are no bounds but zero
            return self.without_empty_columns()
        penalty = regularization.on(self.rows.n_columns)
        line, is_fixed = regularization.nearest_zero(self.shape)[0], penalty.is_fixed[:-1]
        # The search for separation needs to see the whole of each score.
        may_separate = may_lack_minimum(self.loss, penalty)
        has_form = self.loss.is_quadratic or (self.rows.n_scores == 1 and not may_separate)
        prepared = self
        if has_form and is_fixed.any() and not is_fixed.all():
            fixed = np.flatnonzero(is_fixed)
            line[-1] = -self.fit_intercept * (self.typical.centre[fixed] @ line[fixed])
            prepared = self._with_offset(fixed, line)._narrowed(np.flatnonzero(~is_fixed))
        if not line[~penalty.is_exempt].any():  # or J would lack an empty column's penalty
            prepared = prepared.without_empty_columns()
        return prepared if prepared is self else replace(prepared, left_out=line)

    def coordinates(self) -> Coordinates:
        """Return the coordinates of the rows as they are."""
        return Coordinates(self.n_columns, self.columns, self.left_out)

    def term(self, centred: bool, double: bool = False) -> tuple[DataTerm, Coordinates]:
        """Return the term, if `centred` with far-off columns and targets shifted."""
        typical, origin, target = self.typical, None, None
        single = not double and passes_in_single(self.rows, typical)
        if centred and self.fit_intercept:
            spread = np.where(typical.spread > 0, typical.spread, UNKNOWN_SPREAD)
            limit = FAR_OFF_SINGLE if single else FAR_OFF_DOUBLE
            if (far_off := np.abs(typical.centre) > limit * spread).any():
                origin = typical.centre * far_off
            is_offset = np.abs(typical.target_centre) > 2 * typical.target_range
            if self.loss.is_quadratic and is_offset.any():
                target = typical.target_centre
        key = single, origin is None and target is None
        if key not in self._terms:
            coordinates = self.coordinates()._replace(origin=origin, target_origin=target)
            self._terms[key] = self._term_in(coordinates, single), coordinates
        return self._terms[key]

    @cached_property
    def _compacted(self) -> PreparedData:
        (used,) = self.rows.reduce(lambda block: (block.X.stored_counts() > 0,), or_)
        used[0] = True
        return self._narrowed(np.flatnonzero(used))

    def _with_offset(self, columns: Array, line: Floats) -> PreparedData:
        """Move these columns' share of the scores into the targets."""
        loss, line = self.loss, line[None, np.append(columns, -1)]

        def moved(block: Block) -> Block:
            X, y = block.X.columns(columns).converted(single=False), block.y
            if loss.is_quadratic:
                return replace(block, y=y - X.times(line))
            return replace(block, y=X.xp.concat([X.xp.astype(y, X.dtype), X.times(line)]))

        prepared = self._with(self.rows.through(moved))
        return prepared if loss.is_quadratic else replace(prepared, loss=OffsetLoss(loss))

    def _narrowed(self, kept: Array) -> PreparedData:
        narrowed = self.with_columns(kept)
        if self.columns is not None:
            return replace(narrowed, columns=self.columns[kept])
        return replace(narrowed, columns=kept, n_columns=self.rows.n_columns)

    def _with(self, rows: Rows) -> PreparedData:
        return replace(self, all_rows=rows, has_weightless_rows=False)

    def _term_in(self, coordinates: Coordinates, single: bool) -> DataTerm:
        rows, origin = self.rows, coordinates.origin
        transforms: list[Transform] = [lambda block: block.converted(single)]
        if coordinates.target_origin is not None:  # before y loses digits
            transforms.insert(0, partial(_with_target_origin, coordinates.target_origin))
        if origin is not None:
            transforms.append(lambda block: block.with_matrix(block.X.shifted(origin)))
        if (eps := rows.data_eps if single else rows.finest_eps) != rows.eps:
            rows = replace(rows, eps=eps)
        typical, shift = self.typical, 0.0 if origin is None else origin
        has_rare_values = not (rows.is_sparse or typical.spread.all())
        return DataTerm(
            rows.through(*transforms),
            self.loss,
            self.fit_intercept,
            self.require_finite,
            column_rounding(rows, typical),
            shift,
            typical.centre - shift if has_rare_values else None,
        )


def _with_target_origin(origin: Floats, block: Block) -> Block:
    shift = block.X.xp.asarray(origin[:, None], dtype=block.y.dtype, device=block.y.device)
    return replace(block, y=block.y - shift)
