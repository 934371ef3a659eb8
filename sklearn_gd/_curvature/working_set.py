"""The model for a J with an L1 term or bounds: a proximal step in the Hessian's own metric.

Most coefficients are zero and stay so, and the model covers only a working set of others.
"""

from dataclasses import replace
from itertools import compress

import numpy as np

from sklearn_gd._curvature.active_set import ActiveSet
from sklearn_gd._curvature.banded import BandedFaces
from sklearn_gd._curvature.bordered import exempt_border
from sklearn_gd._curvature.faces import MatrixFaces, ProductFaces
from sklearn_gd._curvature.gap import Minimum, Proof, Slack, duality_gap, gap_at_rest
from sklearn_gd._curvature.hessian import exact_hessian
from sklearn_gd._curvature.minima import find_minima
from sklearn_gd._curvature.model import Model
from sklearn_gd._curvature.prices import face_seconds, pass_seconds
from sklearn_gd._curvature.stacked_faces import StackedMatrices
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._objective.losses.base import CURVATURE_FLOOR
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.precision import MatrixPrecision
from sklearn_gd._types import Array, Floats

TIE = 1e-10  # duplicate columns differ in gradient only by rounding, which is below this

# The largest working set whose Hessian is formed: at first, and when products prove slow.
MAX_FACE, MAX_THOROUGH_FACE = 1500, 4096
# Sparse products are so cheap that a matrix pays only up to this side, or this much work.
MAX_SPARSE_FACE, MAX_SPARSE_WORK = 300, 1e9
# So many outputs are solved for together, if the matrix's condition is at most this.
MANY_OUTPUTS, MAX_PLAIN_CONDITION = 3, 1e5
L1_PROOF_SHARE = 1e-4  # on text, the gap is about 50 times the root of the decrease left


class WorkingSetModel(Model):
    """The Hessian on the `working` entries of θ, which include the intercepts."""

    def __init__(
        self,
        objective: Objective,
        source: DataTerm,
        point: Point,
        working: Array,
        precision: MatrixPrecision,
        thorough: bool = False,
        floor: float = CURVATURE_FLOOR,
        band: int | None = None,
    ) -> None:
        self._objective, rows = objective, source.rows
        self.hessian = replace(
            exact_hessian(source, point.theta, objective.penalty.curvature), floor=floor
        )
        if source.lines_share_hessian:  # each line is a problem of its own on the same set
            working = np.broadcast_to(working.any(axis=0), working.shape)
            self._groups = [slice(line, line + 1) for line in range(len(working))]
        else:
            self._groups = [slice(None)]
        self._working, entries = working, working[self._groups[0]]
        columns = np.nonzero(entries)[1]
        self._penalty, size = objective.penalty.take(columns), len(columns)

        hessian = self.hessian.restricted(entries.ravel())
        if not objective.penalty.is_smooth:  # a face may need a direction however weak
            hessian = replace(hessian, takes_x_as_exact=True)
        self._product_seconds = pass_seconds(hessian.data.rows, source.loss, len(entries))
        is_cheap = size <= MAX_SPARSE_FACE or rows.n_rows * size**2 <= MAX_SPARSE_WORK
        self._faces: MatrixFaces | ProductFaces
        if band is not None:
            self._faces = BandedFaces(hessian, band)
        elif (
            source.gram is not None  # whose products would lose the weak directions
            or (thorough and size <= MAX_THOROUGH_FACE)
            or (size <= MAX_FACE and (is_cheap or not rows.is_sparse))
        ):
            self._faces = MatrixFaces(hessian, precision)
        else:
            border = exempt_border(objective.penalty)[columns]
            self._faces = ProductFaces(hessian, border, thorough)
        if source is objective.data:  # the next model is the thorough one
            is_matrix = isinstance(self._faces, MatrixFaces)
            self.upgrade_seconds = np.inf if is_matrix else 2 * face_seconds(rows, size)
        self.diagonal = self._spread(self._faces.diagonal)
        self._flat = None
        if source.loss.is_shift_invariant:
            positions = np.cumsum(working).reshape(working.shape) - 1
            is_flat = working.all(axis=0) & (objective.penalty.curvature == 0)
            self._flat = positions[:, is_flat]
        if rows.eps > rows.finest_eps and isinstance(self._faces, MatrixFaces):
            self.condition = self._faces.condition

    def covers(self, point: Point) -> bool:
        wanted = self._objective.penalty.violation(point.gradient, TIE) > 0
        wanted |= point.theta != 0
        return not (wanted & ~self._working).any()

    def minimum(self, point: Point, least_gain: float | None = None) -> Minimum:
        """`least_gain` is how far to solve with a Hessian that is known by its products."""
        faces, before, decrease = self._faces, self._faces.n_products, 0.0
        move, remaining = np.zeros((2, *point.theta.shape))
        groups = self._groups
        if len(groups) >= MANY_OUTPUTS and (found := self._minima(point)):
            minimum, is_open = found
            move, remaining, decrease = minimum.move, minimum.remaining, minimum.decrease
            groups = list(compress(groups, is_open))
        for lines in groups:
            chosen = self._working[lines]
            start, gradient = point.theta[lines][chosen], point.gradient[lines][chosen]
            search = ActiveSet(
                faces, self._penalty, start, gradient, self._flat, point.value
            )
            if isinstance(faces, MatrixFaces):
                search.solve_exactly(faces)
            else:
                search.solve_by_products(faces, least_gain)
            move[lines][chosen], remaining[lines][chosen] = search.landing, search.gradient
            decrease += search.decrease
        seconds = (faces.n_products - before) * self._product_seconds
        return Minimum(move, decrease, self._working, remaining, seconds)

    def expected_gap(self, point: Point, minimum: Minimum, slack: Slack) -> float:
        if not self.covers(point):  # the gain that waits outside is unknown
            return point.value
        return minimum.decrease * self.hessian.data.oversampling(self._objective.data)

    def proof(self, point: Point, minimum: Minimum, slack: Slack) -> Proof:
        objective, diagonal = self._objective, self.diagonal
        # No pass is needed if the move is within rounding, or if the model is J itself.
        is_whole = self._working.all() and self.hessian.data is objective.data
        is_exact = (
            is_whole
            and objective.data.loss.is_quadratic
            and isinstance(self._faces, MatrixFaces)
        )
        if is_exact or minimum.decrease <= slack.gap * slack.loosened().flatness:
            gradient = np.where(self._working, minimum.remaining, point.gradient)
            moved = Point(point.theta + minimum.move, point.value, gradient)
            if proof := gap_at_rest(objective.penalty, moved, slack, diagonal):
                return Proof(minimum.decrease + proof.gap)
        if isinstance(self._faces, ProductFaces):
            # The gap is as large as the gradient that a move leaves, not as its square.
            share = L1_PROOF_SHARE * slack.gap / point.value * objective.penalty.has_l1
            minimum = self.minimum(point, slack.gap * max(share, slack.flatness))
        return duality_gap(objective, point, self.hessian, minimum, slack, diagonal)

    def newton_minimum(
        self, point: Point, slack: Slack, n_products: int
    ) -> tuple[Minimum, Proof] | None:
        if isinstance(self._faces, MatrixFaces):
            return None
        minimum = self.minimum(point, slack.gap * slack.flatness / 100)
        return minimum, duality_gap(
            self._objective, point, self.hessian, minimum, slack.loosened(), self.diagonal
        )

    def _minima(self, point: Point) -> tuple[Minimum, Array] | None:
        """Solve for all outputs at once, and mark those that are left to do.

        None if the matrix may have a weak direction, which takes more care.
        """
        faces, chosen = self._faces, self._working[0]
        if not (isinstance(faces, MatrixFaces) and faces.condition < MAX_PLAIN_CONDITION):
            return None
        theta, gradient = point.theta[:, chosen], point.gradient[:, chosen]
        found = find_minima(
            StackedMatrices(faces.matrix[None]),
            self._penalty,
            Point(theta[None], point.value, gradient[None]),
            np.ones(1, dtype=bool),
        )
        move, remaining = np.zeros((2, *point.theta.shape))
        move[:, chosen] = found.move[0]
        remaining[:, chosen] = self._penalty.nearest_at_rest(
            self._penalty.project(theta + found.move[0]),
            gradient + found.move[0] @ faces.matrix,
        )
        is_open = found.is_open[0] | theta[:, faces.diagonal == 0].any(axis=1)
        return Minimum(move, found.decrease[0] @ ~is_open, remaining=remaining), is_open

    def _spread(self, values: Array) -> Floats:
        """Lay out a value for each working entry in the shape of θ."""
        spread = np.zeros(self._working.shape)
        spread[self._working] = np.tile(values, len(self._groups))
        return spread


def border_proof(
    objective: Objective,
    source: DataTerm,
    point: Point,
    border: Array,
    slack: Slack,
    diagonal: Floats,
) -> Proof:
    """Bound the gap by an exact Newton move on the `border`, which has the intercepts."""
    if proof := gap_at_rest(objective.penalty, point, slack, diagonal):
        return proof
    if not source.lines_share_hessian and border.sum() > MAX_THOROUGH_FACE:
        border = border & (np.arange(border.shape[1]) == source.rows.n_columns)
    model = WorkingSetModel(
        objective, source, point, border, MatrixPrecision(), thorough=True
    )
    return duality_gap(
        objective, point, model.hessian, model.minimum(point), slack, diagonal
    )
