"""One problem's coefficients and their uncertainty, in the user's units."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sklearn_gd._inference.optimum import Optimum
from sklearn_gd._objective.coordinates import Coordinates
from sklearn_gd._types import Array, Floats

NEGLIGIBLE = 1e-2  # share of a standard error, which may go unmeasured
ROUNDING = 1e-11  # of a whitened meat, beside its largest entry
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


def estimates(
    optimum: Optimum, coordinates: Coordinates, scales: Floats, lone: Array
) -> list[Estimate]:
    """`scales` multiply each problem's inverse Hessian, or its sandwich if it has one.

    A direction that one row or cluster has to itself is fitted exactly, so the meat lacks
    it. With few clusters it lacks others too, harmlessly, and `lone` must list the former.
    """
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
        root, unmeasured = lines, lines[:0]
        if optimum.meats and not optimum.is_exact[problem]:
            root = _root(optimum.meats[problem], NO_SPREAD * optimum.errors[problem])
            unmeasured = (_complement(root) if lone is None else lone) @ lines / NEGLIGIBLE
            root = root @ lines
        root = root * (0.0 if optimum.is_exact[problem] else scale**0.5)
        found.append(Estimate(theta, root, lines, aliased, separated, unmeasured))
    return found


def _root(meat: Floats, least: float) -> Floats:
    """Return R for which RᵀR is the meat, without directions that are under `least`."""
    largest = meat.diagonal().max(initial=0.0)
    factor, order, rank, _ = lapack.dpstrf(meat, max(least, ROUNDING * largest))
    return np.asarray(np.triu(factor[: rank * (largest > least)])[:, np.argsort(order)])


def _complement(root: Floats) -> Floats:
    if len(root) == root.shape[1]:
        return root[:0]
    return np.asarray(np.linalg.qr(root.T, "complete").Q.T[len(root) :])
