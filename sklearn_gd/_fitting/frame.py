"""The coordinates in which a fit works, and the way back to the user's.

A column far from zero loses its digits in θx, so it is measured from a typical value.
Sparse columns that hold nothing are left out. Neither changes J.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from math import isfinite
from operator import or_

import numpy as np

from sklearn_gd._data.blocks import Block
from sklearn_gd._data.rows import COPY_LIMIT, Rows, Transform
from sklearn_gd._objective.cost import Cost
from sklearn_gd._types import EPS, Array, Floats

PROBE_ROWS = 127
MANY_COLUMNS = 4096

# Shifting costs a copy of each block, so a column is left alone if its centre is
# within this many spreads of zero.
FAR_OFF_DOUBLE, FAR_OFF_SINGLE = 1000.0, 8.0


@dataclass(frozen=True)
class Typical:
    """Each column's median, and its median distance from that where it differs.

    They come from a few rows. A column that is constant there has a spread of zero.
    """

    centre: Floats
    spread: Floats
    target_centre: Floats
    target_range: Floats

    @classmethod
    def of(cls, rows: Rows) -> Typical:
        # Fewer rows of a small X, so that this stays cheap beside the fit.
        block = rows.gather(min(max(rows.n_rows // 32, 31), PROBE_ROWS)).on_host()
        centre, spread = np.zeros((2, rows.n_columns))
        seen: Array = slice(None)
        if rows.is_sparse:  # only the fuller columns can be judged from so few rows
            seen = np.flatnonzero(np.bincount(block.X.indices) >= min(3, rows.n_rows))
            block = block.columns(seen)
        values = np.array(block.dense().T, dtype=np.float64, order="C")
        values.sort()
        count = values.shape[1]
        centre[seen] = values[:, count // 2]
        distances = np.abs(values - values[:, count // 2, None])
        distances.sort()
        middle = count - 1 - (distances != 0).sum(axis=1) // 2
        spread[seen] = distances[np.arange(len(values)), middle]
        y = np.sort(block.y).astype(np.float64)
        return cls(centre, spread, y[:, count // 2], y[:, -1] - y[:, 0])

    @property
    def suits_single(self) -> bool:
        """Whether sums of these values' squares are far inside float32's range."""
        sizes = np.append(self.spread, self.target_range)
        return bool(np.all((sizes == 0) | ((sizes > 1e-10) & (sizes < 1e10))))


@dataclass(frozen=True)
class Frame:
    """A choice of columns, and of origins for X and y."""

    n_columns: int
    single: bool  # the user's θ is stored in float32
    columns: Array = None
    origin: Floats | None = None
    target_origin: Floats | None = None
    typical: Typical | None = None

    @classmethod
    def of(cls, rows: Rows) -> Frame:
        """Return the user's own coordinates."""
        return cls(rows.n_columns, rows.data_eps > EPS)

    def enter(self, theta: Floats) -> Floats:
        """Convert θ from the user's coordinates."""
        theta = (
            theta.copy() if self.columns is None else theta[:, np.append(self.columns, -1)]
        )
        theta[:, -1] += self._offset(theta)
        return theta

    def leave(self, theta: Floats) -> Floats:
        """Convert θ to the user's coordinates."""
        theta = theta.copy()
        if self.single:  # round first, so that the intercept makes up for it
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


def as_given(cost: Cost) -> tuple[Cost, Frame]:
    """Return `cost` on the features as they are, ready to evaluate."""
    typical = Typical.of(cost.rows)
    frame = replace(Frame.of(cost.rows), typical=typical)
    return replace(cost, rows=_in_floats(cost.rows, typical)), frame


def without_empty_columns(cost: Cost, start: Floats) -> tuple[Cost, Frame]:
    """Leave out a sparse matrix's empty columns, if they may be most of it."""
    rows, frame = cost.rows, Frame.of(cost.rows)
    if not (rows.is_sparse and rows.n_columns > max(MANY_COLUMNS, rows.n_values // 4)):
        return cost, frame
    (used,) = rows.reduce(lambda block: (block.used_columns(),), or_)
    used |= start[:, :-1].any(axis=0)
    used[0] = True
    columns = np.flatnonzero(used)
    return replace(cost, rows=rows.columns(columns)), replace(frame, columns=columns)


def framed(cost: Cost, frame: Frame | None = None) -> tuple[Cost, Frame]:
    """Return `cost` with far-off columns and targets measured from their medians."""
    typical, origin, target = Typical.of(cost.rows), None, None
    if not isfinite(typical.centre.sum() + typical.spread.sum()):
        cost.require_finite()
    before = []
    is_offset = np.abs(typical.target_centre) > 2 * typical.target_range
    if cost.fit_intercept and cost.loss.is_quadratic and is_offset.any():
        target = typical.target_centre
        before.append(partial(_with_target_origin, target))  # before y loses digits
    rows = _in_floats(cost.rows, typical, *before)

    # A column with no spread to judge by is taken to vary by a few units.
    spread = np.where(typical.spread > 0, typical.spread, 4.0)
    limit = FAR_OFF_SINGLE if rows.eps > EPS else FAR_OFF_DOUBLE
    far_off = np.abs(typical.centre) > limit * spread
    if cost.fit_intercept and far_off.any():
        shift = origin = typical.centre * far_off
        rows = rows.through(lambda block: block.shifted(shift))
    frame = frame or Frame.of(cost.rows)
    frame = Frame(frame.n_columns, frame.single, frame.columns, origin, target, typical)
    return replace(cost, rows=rows, origin=origin), frame


def _in_floats(rows: Rows, typical: Typical, *before: Transform) -> Rows:
    """Read the rows in float64, unless X is a large float32 array that can stay one."""
    single = (
        rows.data_eps > EPS
        and not rows.is_sparse
        and rows.n_values > COPY_LIMIT
        and rows.n_columns < MANY_COLUMNS
        and typical.suits_single
    )
    if (eps := rows.data_eps if single else rows.finest_eps) != rows.eps:
        rows = replace(rows, eps=eps)
    return rows.through(*before, lambda block: block.converted(single))


def _with_target_origin(origin: Floats, block: Block) -> Block:
    shift = block.xp.asarray(origin[:, None], dtype=block.y.dtype, device=block.y.device)
    return replace(block, y=block.y - shift)
