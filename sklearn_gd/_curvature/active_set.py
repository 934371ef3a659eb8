"""Minimise a quadratic plus an L1 term, within bounds.

While no coefficient reaches zero or a bound, the L1 term is linear. So each round takes
a Newton step on that face, and stops any coefficient at the end of its interval.
"""

import numpy as np

from sklearn_gd._curvature.banded import BandedFaces
from sklearn_gd._curvature.faces import Face, Faces, MatrixFaces, ProductFaces
from sklearn_gd._curvature.interior import interior_point
from sklearn_gd._objective.penalty import Penalty
from sklearn_gd._types import EPS, Array, Floats

# The descent goes on from an unfinished solve, with a fresh gradient and working set.
MAX_ROUNDS = 200
# So it is not worth another round of products after one that adds less than this share.
LEAST_SHARE = 3e-3
PLAIN_ROUNDS = 10  # these cost about as much as the interior-point method
BANDED_ROUNDS = 4  # fewer, since a small face then costs as much as the whole
MAX_SOLVES = 3  # in a round: the first few take out nearly all entrants that turn back
# A slope that no round could make use of is rounding, up to this many times the usual.
FORGIVEN = 100
# The matrix's rounding would swamp a move that meets only this share of its diagonal.
WEAK = 1e-8
MAX_REFINEMENTS = 4  # each gains at least four digits
MAX_PRODUCTS = 300  # or five times that for a proof
ROUND_REACH = 1e-13  # the share of its gain that one round can be trusted to leave
STEP_LENGTHS = 1.0, 0.5, 0.2, 0.05, 0.01, 1e-3


class ActiveSet:
    """Minimises gradient·Δ + ½ΔᵀHΔ + the L1 term at start + Δ.

    A slope is put down to rounding by the function's `value`. Each column of `flat` lists
    entries along whose sum the quadratic does not change.
    """

    def __init__(
        self,
        faces: Faces,
        penalty: Penalty,
        start: Floats,
        gradient: Floats,
        flat: Array | None,
        value: float,
    ) -> None:
        self._faces, self._penalty, self._start, self._value = faces, penalty, start, value
        self._movable, self._flat = faces.diagonal > 0, flat
        # Without curvature only the L1 term acts, and it wants zero.
        self.move = np.where(
            self._movable, 0.0, penalty.proximal_move(start, 0 * gradient, 1e300)
        )
        self.decrease: float = -penalty.l1_change(start, self.move)
        #: The quadratic's gradient after the move.
        self.gradient = self._first_gradient = gradient
        self._x, self._measured_at = penalty.project(start + self.move), self.move
        self._least_gain: float | None = None
        self._flat_penalty = None if flat is None else penalty.take(flat[0])
        self._find_face()

    @property
    def landing(self) -> Floats:
        """The move, such that a projection then meets the bounds exactly."""
        return self._penalty.landing(self._start, self.move, self._x)

    def solve_exactly(self, faces: MatrixFaces) -> None:
        """Take plain rounds while they go well, and then turn to stronger means."""
        if not (is_done := self._rounds(PLAIN_ROUNDS)):
            self._jump_inside(faces)
            is_done = self._rounds(PLAIN_ROUNDS)
        if not is_done:
            self._faces = faces.refined
            self._rounds(MAX_ROUNDS, cautious=True)
            for _ in range(MAX_REFINEMENTS):
                if (self.move - self._measured_at) ** 2 @ faces.diagonal <= self._value:
                    break
                # The rounding of a long move could hide another weak direction.
                self.gradient = self._first_gradient + faces.measure(self.move)
                self._measured_at = self.move
                self._find_face()
                self._rounds(MAX_ROUNDS, cautious=True)
        at_rest = self._penalty.nearest_at_rest(self._x, self.gradient)
        noise = FORGIVEN * self.face.noise
        self.gradient = np.minimum(
            np.maximum(at_rest, self.gradient - noise), self.gradient + noise
        )

    def solve_by_products(self, faces: ProductFaces, least_gain: float | None) -> None:
        """Take rounds until one gains little, or under `least_gain` if that is given."""
        if isinstance(faces, BandedFaces) and not self._rounds(BANDED_ROUNDS):
            self._jump_inside(faces)
        self._least_gain = least_gain
        n_solves = 1
        last_product = faces.n_products + MAX_PRODUCTS * (5 if least_gain else 1)
        for _ in range(MAX_ROUNDS):
            gain, is_whole = self._advance(
                self._newton(self.face.free, n_solves, faces.border)
            )
            is_minimum = is_whole and self._is_newton
            is_enough = is_minimum and (not least_gain or gain * ROUND_REACH < least_gain)
            if faces.n_products > last_product or (is_enough and not self._entering.any()):
                break
            if gain > (least_gain or LEAST_SHARE * self.decrease):
                n_solves = 1
            elif is_minimum or not (gain > 0 or n_solves == 1):
                break
            else:  # the step was cut short, and says nothing of what is left
                n_solves = MAX_SOLVES
        if least_gain:  # a proof needs no gradient at all on the border
            self._advance(self._newton(self.face.free & faces.border, n_solves=1))

    def _rounds(self, count: int, cautious: bool = False) -> bool:
        """Return whether the minimum was reached.

        Many entrants at once make a wild step if columns are nearly dependent. So
        `cautious` rounds admit a few, and only at the minimum of a face.
        """
        on_minimum, n_admitted = False, 1
        for _ in range(count):
            free, entering = self.face.free, self._entering
            if on_minimum and not entering.any():
                return True
            if cautious:
                urgency = np.where(entering, self.face.slope**2 / self._faces.diagonal, 0.0)
                free = free.copy()
                free[np.argsort(-urgency)[n_admitted * on_minimum : entering.sum()]] = False
            newton = self._newton(free, len(free) if cautious else MAX_SOLVES)
            if newton is None:
                return False
            gain, is_whole = self._advance(newton)
            if on_minimum and not (gain > 0 and newton[entering].any()):
                if not cautious:
                    return False
                self._movable &= ~(entering & free)  # their slopes were rounding
                self._find_face()
            on_minimum = (is_whole and self._is_newton) or not gain > 0
            n_admitted = 2 * n_admitted if is_whole else 1
        return False

    def _find_face(self) -> None:
        flat = self._flat
        if (
            self._flat_penalty
            and (shift := self._flat_penalty.best_shift(self._x[flat])).any()
        ):
            self.decrease -= self._flat_penalty.l1_change(self._x[flat], -shift)
            self._x[flat] -= shift
            self.move, self._measured_at = self.move.copy(), self._measured_at.copy()
            self.move[flat] = np.where(
                self._x[flat] == 0, -self._start[flat], self.move[flat] - shift
            )
            self._measured_at[flat] -= shift  # which leaves the gradient as exact as it was
        x, gradient, diagonal = self._x, self.gradient, self._faces.diagonal
        noise = EPS * np.sqrt(
            (self._value + (self.move - self._measured_at) ** 2 @ diagonal) * diagonal
        )
        noise += 16 * EPS * np.abs(gradient)
        self._low, self._high, of_l1 = self._penalty.piece(x, gradient, noise)
        free = (self._low < self._high) & self._movable
        if flat is not None:  # hold one entry still: a zero that is nearly content, if any
            flat = flat[:, free[flat].all(axis=0)]
            unrest = np.where(x == 0, np.abs(gradient + of_l1) * (of_l1 != 0), np.inf)
            held = np.argmin(unrest[flat], axis=0)[None, :]
            free[np.take_along_axis(flat, held, axis=0)] = False
        self.face = Face(
            free, gradient + of_l1, of_l1, noise, self._low - x, self._high - x
        )
        self._entering = free & ((x == self._low) | (x == self._high))

    def _newton(
        self, free: Array, n_solves: int, leaned_on: Array = False
    ) -> Floats | None:
        """Return the Newton step, without the entrants that it would send backwards."""
        slope = self.face.slope
        for count in range(1, len(free) + 2):
            newton, index = np.zeros_like(slope), np.flatnonzero(free)
            if slope[index].any():
                solution = self._faces.solve(
                    Face(index, *(a[index] for a in self.face[1:])), self._least_gain
                )
                if solution is None:
                    return None
                newton[index] = -solution
            backwards = self._entering & (newton * slope > 0)
            self._is_newton = not backwards.any()
            newton[backwards], free = 0.0, free & ~backwards
            # The others' steps may lean heavily on one that was solved for exactly.
            if self._is_newton or (count >= n_solves and not (backwards & leaned_on).any()):
                break
        return newton

    def _advance(self, newton: Floats | None) -> tuple[float, bool]:
        """Go along a step while it gains. Return the gain, and whether it was whole."""
        if newton is None or not newton.any():
            return 0.0, True
        ends = np.where(newton > 0, self._high, self._low)
        move, change, gain, length, stopped = _search(
            self._faces, ends - self._x, self.face.slope, newton
        )
        if gain > 0:
            self._x = np.where(stopped, ends, self._x + move)
            self.move = np.where(stopped, ends - self._start, self.move + move)
            self.gradient, self.decrease = self.gradient + change, self.decrease + gain
            self._find_face()
        return gain, length == 1 and not stopped.any()

    def _jump_inside(self, faces: MatrixFaces | BandedFaces) -> None:
        """Go where the interior-point method ends, if that is better."""
        kept, x = np.flatnonzero(self._movable), self._x.copy()
        x[kept] = interior_point(
            faces.damped(kept), self._penalty.take(kept), x[kept], self.gradient[kept]
        )
        move, measured_at = x - self._start, self._measured_at
        change = faces.times(move)
        if move @ change < WEAK * (move**2 @ faces.diagonal):
            change, measured_at = faces.measure(move), move
        decrease = -float(move @ (self._first_gradient + change / 2))
        decrease -= self._penalty.l1_change(self._start, move)
        if decrease > self.decrease:
            self._x, self.move, self.decrease = x, move, decrease
            self.gradient, self._measured_at = self._first_gradient + change, measured_at
            self._find_face()


def _search(
    faces: Faces, room: Floats, slope: Floats, newton: Floats
) -> tuple[Floats, Floats, float, float, Array]:
    """Shorten a step, clipped to the `room` that each entry has, until it gains.

    Return the move, the change in the gradient, the gain, the length and the entries
    that were stopped. Short of the first end, the best length is known.
    """
    to_end = np.divide(room, newton, out=np.full_like(room, np.inf), where=newton != 0)
    unclipped = min(float(to_end.min()), 1.0)
    for length in STEP_LENGTHS:
        if length < unclipped:
            break
        move = np.where(to_end <= length, room, length * newton)
        change = faces.times(move)
        if (gain := -float(move @ (slope + change / 2))) > 0:
            return move, change, gain, length, to_end <= length
    change = faces.times(newton)
    descent, curvature = -float(slope @ newton), float(newton @ change)
    is_inside = curvature * unclipped > max(descent, 0)
    length = max(descent / curvature, 0.0) if is_inside else unclipped
    move = np.where(to_end <= length, room, length * newton)
    gain = length * (descent - length * curvature / 2)
    return move, length * change, gain, length, to_end <= length
