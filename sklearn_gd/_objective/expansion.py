"""Least squares on the Gram matrix: the same loss and gradient, at d² and not n·d."""

import numpy as np

from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._types import Floats

# The value is the anchor's less a decrease. Once this little of it is left, the
# subtraction has cost digits, and the rows are read again.
CANCELLATION = 1e-4


class Expansion:
    """Expands a data term about its anchor, which follows one descent downhill."""

    def __init__(self, data: DataTerm) -> None:
        assert data.anchor and data.gram is not None  # noqa: PT018
        self._data, self._anchor, self._gram = data, data.anchor, data.gram

    def __call__(self, theta: Floats) -> Point:
        anchor = self._anchor
        move = theta - anchor.theta
        gradient = anchor.gradient + np.dot(move, self._gram)
        value = anchor.value + float(np.vdot(move, gradient + anchor.gradient)) / 2
        if value < CANCELLATION * anchor.value:
            self._anchor = self._data(theta)
            return self._anchor
        return Point(theta, value, gradient)
