"""How near the optimum is near enough. Nothing here changes any state."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sklearn_gd._curvature.gap import Slack
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._types import EPS, Floats

# Values times scores, up to which more steps cost next to nothing, and little.
TINY, SMALL = 5000, 100_000
GRADIENT_ROUNDING = 4.0  # the squared gradient that rounding can leave, over eps²·2J


class Tolerance(NamedTuple):
    """J - J* may be `tol` times J, or what the rounding of θ leaves if that is more."""

    tol: float
    #: The descent goes on to this in place of `tol`, while that comes easily.
    aim: float
    #: Near an exact fit, the gap is taken against this in place of J.
    floor: float
    eps: float

    @classmethod
    def of(
        cls, data: DataTerm, tol: float, value_at_zero: float, has_l2: bool
    ) -> Tolerance:
        """A gap of tol leaves coefficients right to √tol, so aim lower if that is cheap."""
        rows, is_quadratic = data.rows, data.loss.is_quadratic
        if is_tiny(data):
            aim = tol**4 if is_quadratic else tol**3
        elif (is_quadratic and not (rows.is_sparse and has_l2)) or _size(data) <= SMALL:
            aim = tol**2
        else:  # each of several outputs should be within `tol` of its own J
            aim = tol / 100 if is_quadratic and rows.n_scores > 1 else tol
        return cls(max(tol, 4 * EPS), aim, EPS * value_at_zero, rows.finest_eps)

    def slack(self, point: Point, size: float) -> Slack:
        """Return what a proof must show, given the `size` of θ."""
        gap = self.tol * max(point.value, self.floor) + self.eps**2 * size
        # The rounding of θx hides nothing. It only disturbs the targets, and a move can
        # make up for that.
        hidden = GRADIENT_ROUNDING * self.eps**2 * point.value / gap if gap else 0.0
        return Slack(gap, max(self.tol**3, hidden))

    def aimed_gap(self, point: Point, size: float) -> float:
        """Return the gap at which further steps are not worth their time."""
        return self.aim * max(point.value, self.floor) + self.eps**2 * size


def size_of(theta: Floats, diagonal: Floats) -> float:
    """Return what relative errors of one in every coefficient would add to 2J."""
    terms = theta * np.sqrt(diagonal)
    return float(np.vdot(terms, terms))


def is_tiny(data: DataTerm) -> bool:
    """Whether a fit's time is that of Python's calls."""
    return _size(data) <= TINY


def _size(data: DataTerm) -> int:
    return data.rows.n_values * data.rows.n_scores
