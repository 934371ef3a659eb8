"""The coordinates in which `alpha="auto"` works, and the way back to the user's.

A column far from zero loses its digits in θx, so it is measured from a typical value.
Sparse columns that hold nothing are left out. Neither changes J.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from operator import or_

import numpy as np

from sklearn_gd._data.blocks import Block
from sklearn_gd._data.rows import COPY_LIMIT, Rows, Transform
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.cost import Cost
from sklearn_gd._types import EPS, Array, Floats

PROBE_ROWS = 127

# Shifting costs a copy of each block, so a column is left alone if its centre is
# within this many spreads of zero.
FAR_OFF_DOUBLE, FAR_OFF_SINGLE = 100.0, 8.0

MANY_COLUMNS = 4096


@dataclass(frozen=True)
class Typical:
    """Each column's median, and its median distance from that where it differs.

    They come from a few rows. A column that is constant there has a spread of zero.
    """

    centre: Floats
    spread: Floats
    target: Floats  # a middling value for each output
    target_spread: Floats

    @classmethod
    def of(cls, rows: Rows) -> Typical:
        block = rows.gather(PROBE_ROWS).on_host()
        centre, spread = np.zeros(rows.n_columns), np.zeros(rows.n_columns)
        seen: Array = slice(None)
        if rows.is_sparse:  # only the fuller columns can be judged from so few rows
            seen = np.flatnonzero(np.bincount(block.X.indices) >= min(3, rows.n_rows))
            block = block.columns(seen)
        values = np.array(block.dense().T, dtype=np.float64, order="C")
        values.sort()
        count = values.shape[1]
        centre[seen] = values[:, count // 2]
        distances = np.abs(values - centre[seen][:, None])
        distances.sort()
        middle = count - 1 - (distances != 0).sum(axis=1) // 2
        spread[seen] = distances[np.arange(len(values)), middle]
        y = np.sort(block.y).astype(np.float64)
        return cls(centre, spread, y[:, count // 2], y[:, -1] - y[:, 0])

    @property
    def suits_single(self) -> bool:
        """Whether sums of these values' squares are far inside float32's range."""
        sizes = np.append(self.spread, self.target_spread)
        return bool(np.all((sizes == 0) | ((sizes > 1e-10) & (sizes < 1e10))))


@dataclass(frozen=True)
class Frame:
    """A choice of columns and of origins for X and y."""

    n_columns: int
    columns: Array = None
    origin: Floats | None = None
    target_origin: Floats | None = None

    def enter(self, theta: Floats) -> Floats:
        """Convert θ from the user's coordinates."""
        theta = (
            theta.copy() if self.columns is None else theta[:, np.append(self.columns, -1)]
        )
        theta[:, -1] += self._offset(theta)
        return theta

    def leave(self, theta: Floats, single: bool = False) -> Floats:
        """Convert θ to the user's coordinates.

        If it is to be stored in `single` precision, the intercept makes up for the
        rounding of the coefficients.
        """
        theta = theta.copy()
        if single:
            theta[:, :-1] = theta[:, :-1].astype(np.float32)
        theta[:, -1] -= self._offset(theta)
        if self.columns is None:
            return theta
        full = np.zeros((len(theta), self.n_columns + 1))
        full[:, np.append(self.columns, -1)] = theta
        return full

    def _offset(self, theta: Floats) -> Floats | float:
        offset = 0.0 if self.origin is None else theta[:, :-1] @ self.origin
        return offset if self.target_origin is None else offset - self.target_origin


def in_floats(rows: Rows, single: bool, *before: Transform) -> Rows:
    """Read the rows in floating point: in float32, if `single` and X is large."""
    single = single and rows.data_eps > EPS and not rows.is_sparse
    single = single and rows.n_values > COPY_LIMIT and rows.n_columns < MANY_COLUMNS
    rows = replace(rows, eps=rows.data_eps if single else rows.finest_eps)
    return rows.through(*before, lambda block: block.converted(single))


def framed(cost: Cost, start: Floats) -> tuple[Cost, Frame, Typical]:
    """Return the same cost in well-behaved coordinates."""
    rows, columns, origin, target = cost.rows, None, None, None
    if rows.is_sparse and rows.n_columns > max(MANY_COLUMNS, rows.n_values // 4):
        (used,) = rows.reduce(lambda block: (block.used_columns(),), or_)
        used |= start[:, :-1].any(axis=0)
        used[0] = True
        columns = np.flatnonzero(used)
        rows = rows.columns(columns)

    typical = Typical.of(rows)
    if not np.isfinite(typical.centre + typical.spread).all():
        cost.require_finite()
    before = []
    if cost.fit_intercept and cost.loss.is_quadratic:
        target = typical.target
        before.append(partial(_with_target_origin, target))  # while y has all its digits
    rows = in_floats(rows, rows.data_eps > EPS and typical.suits_single, *before)

    limit = FAR_OFF_SINGLE if rows.eps > EPS else FAR_OFF_DOUBLE
    far_off = np.abs(typical.centre) > limit * typical.spread
    if cost.fit_intercept and far_off.any():
        shift = origin = typical.centre * far_off
        rows = rows.through(lambda block: block.shifted(shift))
    frame = Frame(cost.rows.n_columns, columns, origin, target)
    return replace(cost, rows=rows, origin=origin), frame, typical


def _with_target_origin(origin: Floats, block: Block) -> Block:
    shift = block.xp.asarray(origin[:, None], dtype=block.y.dtype, device=block.y.device)
    return type(block)(block.X, block.y - shift, block.weight, block.xp)


def robust_gap(typical: Typical, cost: Cost, point: Point) -> float:
    """Return what J would gain along the best single column, judged by typical values.

    A huge outlier that the model already classifies well has next to no loss, yet it
    can supply nearly all of a column's curvature, and so hide that column's gradient.
    """
    centre = typical.centre if cost.origin is None else typical.centre - cost.origin
    gradient = point.gradient[:, :-1] - point.gradient[:, -1:] * centre
    seen = typical.spread > 0
    scale = np.hypot(typical.spread, cost.penalty.l2**0.5)[seen]
    w, pull = point.theta[:, :-1][:, seen], gradient[:, seen]
    if cost.penalty.has_kink:
        pull = (
            (w - cost.penalty.shrink(w - pull / scale / scale, scale**-2)) * scale * scale
        )
    return float(np.max(np.abs(pull / scale), initial=0.0) ** 2) / 2
