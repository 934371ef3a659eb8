"""How near the optimum is near enough, and how near a point is. All of it only reads."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from sklearn_gd._curvature.gap import Proof, Slack
from sklearn_gd._curvature.model import Model
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._objective.penalty import Penalty
from sklearn_gd._objective.precision import single_suffices
from sklearn_gd._types import EPS, Floats

# Values times scores, up to which more steps cost next to nothing, and little.
TINY, SMALL = 5000, 100_000
GRADIENT_ROUNDING = 4.0  # the squared gradient that rounding can leave, over eps²·2J
SUM_ROUNDING = 10  # the same in float32, where a block may be sorted by class
REACHABLE = 100.0  # the decrease, in units of its own rounding, that steps reliably get to
FAR_BELOW = 1e-16  # the share of J at which quadratic convergence speaks for itself


class Tolerance(NamedTuple):
    """J - J* may be `tol` times J, or what the rounding of θ leaves if that is more."""

    tol: float
    #: The descent goes on to this in place of `tol`, while that comes easily.
    aim: float
    #: Near an exact fit, the gap is taken against this in place of J.
    floor: float
    #: The rounding that the result may have, and that of the passes over X.
    eps: float
    pass_eps: float
    #: If not, the model is taken at its word.
    needs_proof: bool = True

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
        return cls(max(tol, 4 * EPS), aim, EPS * value_at_zero, rows.finest_eps, rows.eps)

    @property
    def in_single(self) -> bool:
        """Whether the passes are in float32, and could go on in float64."""
        return self.pass_eps > self.eps


class Assessment:
    """What one model of the curvature says of one point."""

    def __init__(self, model: Model, point: Point, tolerance: Tolerance) -> None:
        self.point, self._model, self._tolerance = point, model, tolerance
        self.minimum = model.minimum(point)
        self.decrease = self.minimum.decrease
        self._size = size_of(point.theta, model.diagonal)
        scale, of_theta = max(point.value, tolerance.floor), tolerance.eps**2 * self._size
        #: The gap at which further steps are not worth their time.
        self.aim = tolerance.aim * scale + of_theta
        gap = tolerance.tol * scale + of_theta
        # The rounding of θx hides nothing. It only disturbs the targets, and a move can
        # make up for that.
        hidden = GRADIENT_ROUNDING * tolerance.eps**2 * point.value / gap if gap else 0.0
        self.slack = Slack(gap, max(tolerance.tol**3, hidden))
        self.expected_gap = self.decrease
        if tolerance.needs_proof or not model.covers(point):
            self.expected_gap = min(
                model.expected_gap(point, self.minimum, self.slack), point.value
            )

    @property
    def is_near(self) -> bool:
        """Whether the model promises no more than the gap that is allowed."""
        return self.decrease <= self.slack.gap

    @property
    def is_in_doubt(self) -> bool:
        """Whether a proof would probably fail."""
        return self.expected_gap > self.slack.gap

    @property
    def is_polished(self) -> bool:
        """Whether the aim is reached, or is beyond float32."""
        return self.decrease <= self.aim or (self._tolerance.in_single and self.is_at_noise)

    @property
    def is_at_noise(self) -> bool:
        """Whether the passes' rounding alone could give the predicted decrease."""
        return self.decrease <= REACHABLE * self._tolerance.pass_eps**2 * (
            self.point.value + self._size
        )

    @property
    def is_rough(self) -> bool:
        """Whether the model or the passes are inexact."""
        return self._tolerance.in_single or self.minimum.solved is False

    def keeps_face(self, penalty: Penalty) -> bool:
        """Whether the move leaves the same coefficients at zero or on a bound."""
        theta, at_end = self.point.theta, penalty.is_at_end
        return np.array_equal(at_end(theta), at_end(theta + self.minimum.move))

    @property
    def value_rounding(self) -> float:
        """The error in J from terms that cancel in the scores."""
        return self._tolerance.pass_eps * sqrt(self._size * self.point.value)

    @property
    def trusts_single(self) -> bool:
        """Whether passes in float32 are good enough for a proof at this point."""
        value = self.point.value
        return single_suffices(
            value, self._size + SUM_ROUNDING * self._model.condition * value
        )

    def proof(self, has_plunged: bool) -> Proof:
        """Bound the gap.

        If an exact Hessian's decrease `has_plunged` to far below `tol`, that is proof
        enough. It could hide only an exponential tail, which gives way slowly.
        """
        value, tolerance = self.point.value, self._tolerance
        is_far_below = self.expected_gap <= min(tolerance.tol**2, FAR_BELOW) * value
        if not tolerance.needs_proof or (
            has_plunged and is_far_below and self.minimum.solved is True
        ):
            return Proof(self.expected_gap)
        if value <= self.slack.gap:
            return Proof(value)  # J is never negative
        return self._model.proof(self.point, self.minimum, self.slack)


def size_of(theta: Floats, diagonal: Floats) -> float:
    """Return what relative errors of one in every coefficient would add to 2J."""
    terms = theta * np.sqrt(diagonal)
    return float(np.vdot(terms, terms))


def is_tiny(data: DataTerm) -> bool:
    """Whether a fit's time is that of Python's calls."""
    return _size(data) <= TINY


def _size(data: DataTerm) -> int:
    return data.rows.n_values * data.rows.n_scores
