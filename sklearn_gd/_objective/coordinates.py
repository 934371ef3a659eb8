"""The coordinates in which a fit works, and the way back to the user's.

A column far from zero loses its digits in θx, so it is measured from a typical value.
Columns that hold nothing, or whose coefficient is fixed, may be left out. None of this
changes J.
"""

from typing import NamedTuple

import numpy as np

from sklearn_gd._types import Array, Floats


class Coordinates(NamedTuple):
    """A choice among the user's `n_columns`, and origins for X and y."""

    n_columns: int
    columns: Array = None
    #: A line of θ with the coefficients of the columns that were left out, and the part of
    #: the intercept that went with them.
    left_out: Array = 0.0
    origin: Floats | None = None
    target_origin: Floats | None = None

    def enter(self, theta: Floats) -> Floats:
        """Convert θ from the user's coordinates."""
        kept = self.columns
        theta = theta.copy() if kept is None else theta.take(np.append(kept, -1), axis=1)
        theta[:, -1] += self._offset(theta)
        return theta

    def leave(self, theta: Floats) -> Floats:
        """Convert θ, or a stack of them, to the user's coordinates."""
        theta = theta.copy()
        theta[..., -1] -= self._offset(theta)
        if self.columns is None:
            return theta
        full = np.full((*theta.shape[:-1], self.n_columns + 1), self.left_out)
        full[..., np.append(self.columns, -1)] = theta
        return full

    def _offset(self, theta: Floats) -> Floats | float:
        offset = 0.0 if self.origin is None else theta[..., :-1] @ self.origin
        offset = offset - float(np.ravel(self.left_out)[-1])
        return offset if self.target_origin is None else offset - self.target_origin
