"""A working set's Hessian when each row has values in only a few adjacent columns.

Blurs, filters and splines are like that. Their neighbouring columns are so alike that
products converge slowly, but the matrix is banded, and its factor is too.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import lapack

from sklearn_gd._curvature.conjugate_gradients import Operator
from sklearn_gd._curvature.faces import DAMPING, Face, ProductFaces
from sklearn_gd._curvature.hessian import Hessian
from sklearn_gd._curvature.interior import Damped
from sklearn_gd._data.layout import gram_band
from sklearn_gd._types import Array, Floats


class BandedFaces(ProductFaces):
    """Multiplies on the rows, and solves with a band. The intercept borders the band."""

    def __init__(self, hessian: Hessian, bandwidth: int) -> None:
        super().__init__(hessian, np.arange(hessian.size) == hessian.size - 1, False)
        self._band = gram_band(self.hessian.data.rows, self.hessian.row_factor, bandwidth)
        self._means = self.hessian.moments()[0][:-1]

    def solve(self, face: Face, least_gain: float | None) -> Floats:
        if solve := self._inverse_on(face.free, DAMPING * self.diagonal[face.free]):
            return solve(face.slope)
        return super().solve(face, least_gain)

    def damped(self, kept: Array) -> Damped:
        """Return these entries' matrix, for the interior-point method."""
        return Damped(
            self.diagonal[kept],
            lambda vector: self.times(self._padded(kept, vector))[kept],
            lambda added: self._inverse_on(kept, added),
        )

    def _inverse_on(self, free: Array, added: Floats) -> Operator | None:
        """Factor the whole band, with the identity outside the face."""
        is_free = self._padded(free, 1.0)
        diagonal = self._padded(free, self.diagonal[free] + added) + (1 - is_free)
        width, mask = self._band.shape[1], is_free[:-1]
        band = self._band * sliding_window_view(np.pad(mask, (0, width - 1)), width)
        band *= mask[:, None]
        band[:, 0] = diagonal[:-1]
        factor, failed = lapack.dpbtrf(band.T, lower=1, overwrite_ab=1)
        means = self._means * mask * is_free[-1]
        shares = lapack.dpbtrs(factor, means, lower=1)[0]
        if failed or not (pivot := diagonal[-1] - means @ shares) > 0:
            return None

        def solve(vector: Floats) -> Floats:
            padded = self._padded(free, vector)
            intercept = (padded[-1] - shares @ padded[:-1]) / pivot
            w = lapack.dpbtrs(factor, padded[:-1], lower=1)[0] - intercept * shares
            return np.asarray(np.append(w, intercept)[free])

        return solve

    def _padded(self, free: Array, values: Array) -> Floats:
        padded = np.zeros(len(self.diagonal))
        padded[free] = values
        return padded
