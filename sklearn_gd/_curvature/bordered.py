"""A preconditioner for any number of columns: a few are treated exactly, the rest scaled.

The exact columns, or border, are whitened and projected out of the others. With the
intercept alone for a border, that is to centre and scale each column.
"""

from typing import Self

import numpy as np

from sklearn_gd._curvature.hessian import Hessian, whiten_hessian
from sklearn_gd._curvature.whitening import Triangle
from sklearn_gd._objective.penalty import Penalty
from sklearn_gd._types import Array, Floats

MAX_EXEMPT = 128


def exempt_border(penalty: Penalty) -> Array:
    """Mark the intercept, and any few features that a penalty on the rest exempts.

    A proof needs their gradient to be zero, which only an exact solve gives quickly.
    """
    border = penalty.is_exempt & ~penalty.is_fixed
    if penalty.is_free or np.count_nonzero(border) > MAX_EXEMPT:
        border[:-1] = False
    return border


class Bordered:
    """Inverts [R C]ᵀ[R C] + diag(0, `rest`), where RᵀR is the border's own Hessian."""

    def __init__(
        self, border: Array, lines: Floats, root: Floats, diagonal: Floats, eps: float
    ) -> None:
        """`lines` whiten the columns at `border`, and `root` is [R C]."""
        self.border, self._lines, self._root = border, lines, root
        self.diagonal, self._eps = diagonal, eps
        #: The curvature that each column has apart from the border.
        self.rest = diagonal - np.einsum("ij,ij->j", root, root)
        # Where only rounding is left, a short move does no harm.
        self.is_lost = self.rest <= 64 * eps * diagonal
        self.rest[self.is_lost] = diagonal[self.is_lost]
        self.scale_by(self.rest)

    @classmethod
    def on_intercept(cls, row: Floats, diagonal: Floats, eps: float) -> Self:
        """Centre and scale, given the Hessian's last row and its diagonal."""
        lines = np.array([[row[-1] ** -0.5 if row[-1] > 0 else 0.0]])
        return cls(np.array([len(row) - 1]), lines, lines * row, diagonal, eps)

    @classmethod
    def on(cls, hessian: Hessian, chosen: Array, diagonal: Floats) -> Self:
        """Treat exactly the entries that `chosen` marks."""
        border = np.flatnonzero(chosen)
        lines = whiten_hessian(hessian.restricted(chosen)).lines
        # Columns that depend on others in the border are left to the rest.
        independent = np.flatnonzero(lines.any(axis=0))
        border, lines = border[independent], lines[:, independent]
        padded = np.zeros((len(lines), hessian.size))
        padded[:, border] = lines
        root = hessian.times(padded) if len(lines) else padded
        return cls(border, lines, root, diagonal, hessian.data.rows.eps)

    def scale_by(self, rest: Floats) -> None:
        """Take `rest` for the curvature outside the border."""
        self._inverse = np.divide(1, rest, out=np.zeros_like(rest), where=rest > 0)
        self._inverse[self.border] = 0.0

    def on_face(
        self, free: Array, chosen: Array, noise: Floats, damping: float
    ) -> tuple[Bordered, Floats]:
        """Precondition the entries at `free` alone, with those outside the border damped.

        The border is as much of what was `chosen` as is independent there. Also return
        what the damping adds to the diagonal.
        """
        root, border = self._root[:, free], np.flatnonzero(chosen[free])
        independent, lines, basis = Triangle.of(root[:, border], noise[free[border]])
        added = damping * self.diagonal[free]
        added[border[independent]] = 0.0
        diagonal = self.diagonal[free] + added
        inverse = Bordered(border[independent], lines, basis @ root, diagonal, self._eps)
        return inverse, added

    def residual(self, gradient: Floats) -> Floats:
        """Return the gradient that a Newton move on the border alone would leave."""
        residual = gradient - np.dot(self._whitened(gradient), self._root)
        residual[..., self.border] = 0.0
        return np.asarray(residual)

    def solve(self, gradient: Floats) -> Floats:
        """Return the inverse times each line of `gradient`."""
        whitened = self._whitened(gradient)
        solution = gradient - np.dot(whitened, self._root)
        solution *= self._inverse
        solution[..., self.border] = (whitened - solution @ self._root.T) @ self._lines
        return np.asarray(solution)

    def _whitened(self, gradient: Floats) -> Floats:
        return np.asarray(gradient[..., self.border] @ self._lines.T)
