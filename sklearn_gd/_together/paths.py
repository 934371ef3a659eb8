"""Lines that go from penalty to penalty, and prove their gap at each.

With an L1 term, they descend on a working set of entries that all of them share, and look
at the other columns only to see that none should join.
"""

from typing import NamedTuple

import numpy as np

from sklearn_gd._objective.penalty import Penalties
from sklearn_gd._solvers.convergence import Tolerance
from sklearn_gd._together.hessians import Lines
from sklearn_gd._together.newton import NewtonDescents
from sklearn_gd._together.prices import (
    is_better_alone,
    keeps_all_entries,
    keeps_rows,
)
from sklearn_gd._together.term import FoldTerm
from sklearn_gd._types import Array, Floats

MAX_ROUNDS = 12  # of a descent and its proof, at one penalty
PROOF_ROOM = 8  # a proved gap is about twice the predicted decrease
LEAST_AIM = 1e-16  # which leaves a score right to eight digits
LEAST_SPARE = 24  # entries that a working set takes beyond those in use
# The most that the squared terms of a score may exceed J by. Beyond, they cancel so far
# that only a single fit's care keeps the promise.
MAX_CANCELLATION = 1e8


class Stop(NamedTuple):
    """Where the lines ended under one penalty each."""

    theta: Floats
    curves: list[list[float]]
    #: What each line's J - J* was proved not to exceed. Infinite if it needs a fit alone.
    gaps: Floats


class Paths:
    """Each call of `descend` starts where the last one ended."""

    def __init__(
        self, term: FoldTerm, lines: Lines, start: Floats, tolerance: Tolerance
    ) -> None:
        self._term, self._lines, self._theta = term, lines, start
        self._tol = tolerance.tol
        self._aim = min(max(tolerance.aim, LEAST_AIM), tolerance.tol / PROOF_ROOM)
        self._descents: NewtonDescents | None = None
        self._working = np.zeros(term.shape[1], dtype=bool)
        self._gradient: Floats | None = None  # of the loss, on all entries

    def descend(self, penalty: Penalties, wanted: Array) -> Stop:
        """Take the lines that `wanted` marks to their optima under `penalty`."""
        curves: list[list[float]] = [[] for _ in wanted]
        gaps, pending = np.full(len(wanted), np.inf), wanted.copy()
        for count in range(MAX_ROUNDS):
            if not (
                pending.any() and (descents := self._cover(penalty, pending, count > 0))
            ):
                break
            index = np.flatnonzero(self._working)
            own = penalty if descents.term is self._term else penalty.take(index)
            # Least squares looks outside from where it stands, so no move may be left.
            is_exact = descents.term.grams and descents.term is not self._term
            pending = descents.run(own, pending, 0.0 if is_exact else self._aim, curves)
            self._theta = np.zeros_like(self._theta)
            self._theta[..., index] = descents.point.theta
            pending &= self._is_trusted(descents, own)
            if not pending.any():
                break
            proved = self._gaps(descents, pending)
            is_within = (proved <= self._tol * descents.point.value).all(axis=1)
            is_done = pending & is_within & ~self._wants_more(penalty)
            gaps[is_done] = proved[is_done].sum(axis=1)
            pending &= ~is_done & (
                is_within | descents.hessians.improve(pending & ~is_within)
            )
        return Stop(self._theta, curves, gaps)

    def _gaps(self, descents: NewtonDescents, lines: Array) -> Floats:
        """Bound J - J* on the working set, and find the gradient outside it.

        The rows' excess is their share of the duality gap, and the model's decrease is at
        least the penalty's share.
        """
        term, folds, minima = descents.term, self._lines.folds[lines], descents.minima
        gaps, gradient = minima.decrease.copy(), None
        if not term.grams:
            theta, built_at = descents.point.theta[lines], descents.hessians.built_at[lines]
            excess, gradient = term.dual(
                folds, theta, minima.move[lines], built_at, self._term
            )
            gaps[lines] += excess[:, None]
        elif term is not self._term:
            gradient = self._term.function(folds)(self._theta[lines]).gradient
        if gradient is not None and self._gradient is not None:
            self._gradient[lines] = gradient
        return gaps

    def _is_trusted(self, descents: NewtonDescents, penalty: Penalties) -> Array:
        """Mark the lines on which the rounding of the models can hide no gap."""
        (theta, value, _), noise = descents.point, descents.minima.noise
        faces, allowed = descents.hessians.faces, self._tol * np.asarray(value) / 2
        diagonal, term = faces.diagonal, descents.term
        is_safe = np.vecdot(theta, theta * diagonal) <= MAX_CANCELLATION * value
        if not penalty.is_smooth:
            is_blind = penalty.is_blind_to(noise, allowed[..., None] / noise.shape[2])
            is_safe &= (is_blind | penalty.is_exempt).all(axis=2)
            face = penalty.is_exempt & ~penalty.is_fixed & (diagonal > 0)
            if not face[..., term.entry_columns < term.data.rows.n_columns].any():
                return is_safe.all(axis=1)
            # Unpenalised features have only their curvature, as in a smooth problem.
            faces.solve_lines(is_safe.all(axis=1), face, noise := noise * face)
        weakest = np.maximum(faces.least_pivots[:, None, None] * diagonal, 1e-300)
        is_safe &= np.vecdot(noise, noise / weakest.clip(penalty.curvature)) <= allowed
        return is_safe.all(axis=1)

    def _wants_more(self, penalty: Penalties) -> Array:
        """Mark the lines in which an entry outside the working set would leave zero."""
        if self._gradient is None or self._working.all():
            return np.zeros(len(self._theta), dtype=bool)
        return ((penalty.violation(self._gradient) > 0) & ~self._working).any(axis=(1, 2))

    def _cover(
        self, penalty: Penalties, pending: Array, has_tried: bool
    ) -> NewtonDescents | None:
        """Return descents on the entries that should move, as far as those are known."""
        # On few rows, a spare entry costs little, and so does a set that proves short.
        is_on_rows = bool(self._descents and keeps_rows(self._descents.term))
        looks = has_tried or not is_on_rows
        if not self._descents or (looks and (self._wants_more(penalty) & pending).any()):
            self._working = self._chosen(
                penalty, pending, has_tried, 2 if is_on_rows else 8
            )
            self._descents = self._on_working_set(penalty.is_smooth)
        return self._descents

    def _on_working_set(self, is_smooth: bool) -> NewtonDescents | None:
        """Return descents on the working entries. None if they are too many."""
        term, theta = self._term, self._theta
        if not self._working.all():
            term, theta = term.narrowed(self._working), theta[..., self._working]
        if is_better_alone(term, theta):
            return None
        if term.data.loss.is_quadratic and not (term.grams or keeps_rows(term)):
            term = term.expanded()
            self._term = term if self._working.all() else self._term
        return NewtonDescents(term, self._lines, theta, is_smooth)

    def _chosen(
        self, penalty: Penalties, pending: Array, has_tried: bool, per_spare: int
    ) -> Array:
        """Take the entries that are not zero, and those most likely to join them."""
        term, theta = self._term, self._theta
        if penalty.is_smooth or keeps_all_entries(term):
            return np.ones(term.shape[1], dtype=bool)
        if self._gradient is None:
            self._gradient = term.function(self._lines.folds)(theta).gradient
        chosen = ((theta != 0) | ~penalty.rests_at_zero).any(axis=(0, 1))
        violation = penalty.violation(self._gradient)[pending].max(axis=(0, 1))
        violation[chosen] = -np.inf
        # Before a descent under a new penalty, few that seem to be waiting will join.
        n_used = int(chosen.sum())
        n_waiting = int(np.sum(violation > 0)) // (1 if has_tried else 4)
        count = min(n_waiting, n_used) + n_used // per_spare + LEAST_SPARE
        if 3 * (n_used + count) > 2 * len(chosen):
            return np.ones_like(chosen)
        chosen[np.argpartition(-violation, count)[:count]] = True
        return chosen
