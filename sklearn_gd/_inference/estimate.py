"""One problem's coefficients and their uncertainty, in the user's units."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sklearn_gd._inference.information import exact_lines
from sklearn_gd._inference.optimum import Optimum
from sklearn_gd._objective.coordinates import Coordinates
from sklearn_gd._types import Array, Floats

LONE_SHARE = 1e-6  # of a standard error, past which a row of leverage one has a part in it
NO_SPREAD = 20  # times what the optimum's own error would give


class Estimate(NamedTuple):
    """Each array has lines in the shape of a flat θ."""

    theta: Floats
    #: R, for which RᵀR is the covariance.
    root: Floats
    #: These three are an `Information`'s.
    lines: Floats
    aliased: Floats
    separated: Floats
    #: Directions, scaled in the same way, whose variance the residuals cannot show.
    unmeasured: Floats

    def involves(self, directions: Floats) -> Array:
        """Mark the coefficients that some of these directions would change."""
        if not len(directions):
            return np.zeros(len(self.theta), dtype=bool)
        return np.abs(directions).max(axis=0) > np.hypot.reduce(
            self.lines, axis=0, initial=0
        )


def estimates(optimum: Optimum, coordinates: Coordinates, scales: Floats) -> list[Estimate]:
    """`scales` multiply each problem's inverse Hessian, or its sandwich if it has one."""
    information, width = optimum.information, len(optimum.information.diagonal)
    if coordinates.origin is not None:
        width = len(coordinates.origin) + 1

    def in_user_units(directions: Floats) -> Floats:
        lines = directions.reshape(-1, width)
        return (
            coordinates._replace(target_origin=None).leave(lines).reshape(directions.shape)
        )

    thetas = coordinates.leave(optimum.theta.reshape(-1, width)).reshape(len(scales), -1)
    lines, aliased, separated = map(
        in_user_units, (information.lines, information.aliased, information.separated)
    )
    found = []
    for problem, (theta, scale) in enumerate(zip(thetas, scales, strict=True)):
        root, unmeasured = lines, optimum.lone_rows @ lines / LONE_SHARE
        if optimum.meats:
            whitened, spread = optimum.meats[problem]
            # As for a column that one row or one cluster has to itself.
            is_flat = spread < NO_SPREAD * optimum.errors[problem] * information.diagonal
            is_flat &= ~optimum.is_exact[problem]
            root, unmeasured = (
                _root(whitened) @ lines,
                np.vstack([unmeasured, exact_lines(is_flat)]),
            )
        root = root * (0.0 if optimum.is_exact[problem] else scale**0.5)
        found.append(Estimate(theta, root, lines, aliased, separated, unmeasured))
    return found


def _root(matrix: Floats) -> Floats:
    """Return R for which RᵀR is a matrix that may be singular."""
    scale = np.sqrt(matrix.diagonal().clip(1e-300))
    factor, order, rank, _ = lapack.dpstrf(matrix / scale / scale[:, None])
    return np.asarray(np.triu(factor[:rank])[:, np.argsort(order)] * scale)
