"""A working set's Hessian, ready to solve on any face: any subset of free coefficients."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_gd._curvature.bordered import Bordered
from sklearn_gd._curvature.conjugate_gradients import Operator, conjugate_gradients
from sklearn_gd._curvature.hessian import Hessian, require_range, whiten_hessian
from sklearn_gd._curvature.interior import Damped
from sklearn_gd._curvature.whitening import Cholesky, Triangle, split
from sklearn_gd._objective.precision import MatrixPrecision, is_in_single_range
from sklearn_gd._types import EPS, Array, Floats

# Pivots that leave a Cholesky factor four digits or more, in float32 and in float64.
LEAST_SINGLE_PIVOT, LEAST_PIVOT = 1e-3, 1e-11
# Each round of conjugate gradients gains over a digit, in at most so many products.
ROUND_TOLERANCE, MAX_PRODUCTS = 0.03, 200
DAMPING = 1e-12  # keeps a move along a null direction finite
# Their preconditioner treats exactly the entries that are this much more curved than the
# median, at the price of a product each. When products prove slow, it takes more.
OUTSIZED, MAX_BORDER, THOROUGH_BORDER = 1e4, 32, 128


class Face(NamedTuple):
    """The free coefficients, and what a solve needs to know of each."""

    free: Array
    slope: Floats
    of_l1: Floats  # the L1 term's part of the slope
    noise: Floats  # its rounding
    down: Floats  # how far the coefficient may move either way
    up: Floats


class Faces(ABC):
    """A semi-definite matrix H."""

    hessian: Hessian
    diagonal: Floats
    #: The passes over the working columns that it has made.
    n_products = 0

    @abstractmethod
    def times(self, vector: Floats) -> Floats:
        """Return H·vector."""

    def measure(self, vector: Floats) -> Floats:
        """Return H·vector from the rows, with twice the digits of a matrix."""
        return np.asarray(self.hessian.measure(vector[None, :])[0][0])

    @abstractmethod
    def solve(self, face: Face, least_gain: float | None) -> Floats | None:
        """Solve for the slope on the free entries. None if the face is too singular.

        An inexact solve may leave `least_gain`, or by default a share of what there is.
        """


class MatrixFaces(Faces):
    """A Hessian held in full."""

    def __init__(self, hessian: Hessian, precision: MatrixPrecision) -> None:
        self.hessian = hessian
        self.matrix = precision.attempt(self._form, hessian.multiplications, hessian.size)
        self.diagonal = self.matrix.diagonal()
        require_range(hessian.data, self.diagonal)

    def times(self, vector: Floats) -> Floats:
        return np.asarray(self.matrix @ vector)

    def solve(self, face: Face, least_gain: float | None) -> Floats | None:
        matrix: Array = self.matrix.take(face.free, axis=0).take(face.free, axis=1)
        if factor := Cholesky.of(matrix, LEAST_PIVOT):
            return factor.solve(face.slope)
        # Duplicate columns do no harm, if to solve for the others leaves them no slope.
        lines = split(matrix, 0 * face.noise, EPS, LEAST_PIVOT).strong.array
        solution, scale = lines @ face.slope @ lines, np.sqrt(matrix.diagonal())
        error = face.noise + 10 * EPS * scale * (np.abs(solution) @ scale)
        return solution if (np.abs(face.slope - matrix @ solution) <= error).all() else None

    def damped(self, kept: Array) -> Damped:
        """Return these entries' matrix, for the interior-point method."""
        matrix = self.matrix[np.ix_(kept, kept)]

        def inverse(added: Floats) -> Operator | None:
            factor = Cholesky.of(matrix + np.diag(added), 0.0)
            return factor.solve if factor else None

        return Damped(matrix.diagonal(), matrix.dot, inverse)

    @cached_property
    def condition(self) -> float:
        """An estimate of the condition number, on the entries that have curvature."""
        live = np.flatnonzero(self.diagonal)
        factor = Cholesky.of(self.matrix[np.ix_(live, live)], 0.0)
        return 1 / factor.least_pivot if factor else np.inf

    @cached_property
    def refined(self) -> RootFaces:
        """The same matrix in a form whose `solve` never fails."""
        return RootFaces(self.hessian, self.matrix)

    def _form(self, single: bool) -> Floats | None:
        matrix = self.hessian.matrix(single)
        if not single:
            return matrix
        size = len(matrix) - (not self.hessian.data.fit_intercept)
        live = matrix[:size, :size]
        serves = is_in_single_range(live.diagonal()) and Cholesky.of(
            live, LEAST_SINGLE_PIVOT
        )
        return matrix if serves else None


class RootFaces(Faces):
    """A Hessian held as RᵀR, with R measured on the rows, to twice the digits."""

    def __init__(self, hessian: Hessian, matrix: Floats) -> None:
        self.hessian, self.diagonal = hessian, matrix.diagonal()
        self._noise = hessian.noise(self.diagonal)
        self._root = hessian.measure(whiten_hessian(hessian, matrix).lines)[0]

    def times(self, vector: Floats) -> Floats:
        return np.asarray(self._root @ vector @ self._root)

    def solve(self, face: Face, least_gain: float | None) -> Floats:
        free, slope, of_l1, *_ = face
        columns, noise = self._root[:, free], self._noise[free]
        independent, lines, basis = Triangle.of(columns, noise)
        solution = np.zeros(len(free))
        # Each other column is a combination of these. To trade it for them changes only
        # the L1 term, which then falls until some coefficient is zero.
        others = np.setdiff1d(np.arange(len(free)), independent)
        shares = lines.T @ (basis @ columns[:, others])
        shares[
            np.abs(shares) < np.outer(np.hypot.reduce(lines, axis=0), 10 * noise[others])
        ] = 0
        gains = of_l1[others] - of_l1[independent] @ shares
        gains[np.abs(gains) < 1e-9 * (np.abs(of_l1[independent]) @ np.abs(shares))] = 0.0
        actual = slope[others] - slope[independent] @ shares
        gains[actual * gains < gains**2 / 2] = 0.0  # the loss has a say after all
        if gains.any():
            solution[others] = gains / noise[others] ** 2
            solution[independent] = -shares @ solution[others]
        else:
            solution[independent] = lines @ slope[independent] @ lines
        return solution


class ProductFaces(Faces):
    """A Hessian known by its products, each a pass over the working columns."""

    def __init__(self, hessian: Hessian, exempt: Array, thorough: bool) -> None:
        self.hessian = hessian = hessian.stored()
        self.diagonal = hessian.diagonal()
        require_range(hessian.data, self.diagonal)
        self._noise = hessian.noise(self.diagonal)
        n_outsized = int(np.sum(self.diagonal > OUTSIZED * np.median(self.diagonal)))
        n_border = THOROUGH_BORDER if thorough else min(n_outsized, MAX_BORDER)
        self.border = exempt.copy()
        self.border[np.argsort(np.where(exempt, 0, -self.diagonal))[:n_border]] = True
        self._inverse = Bordered.on(hessian, self.border, self.diagonal)

    def times(self, vector: Floats) -> Floats:
        self.n_products += 1
        return self.hessian.times(vector[None, :])[0]  # type: ignore[no-any-return]

    def solve(self, face: Face, least_gain: float | None) -> Floats:
        free, slope, _, _, down, up = face
        inverse, added = self._inverse.on_face(free, self.border, self._noise, DAMPING)
        padded = np.zeros(len(self.diagonal))

        def times(values: Floats) -> Floats:
            padded[free] = values
            return np.asarray(self.times(padded)[free] + added * values)

        def overshoot(solution: Floats) -> float:
            return float((solution + np.clip(-solution, down, up)) ** 2 @ inverse.diagonal)

        rtol = ROUND_TOLERANCE
        if least_gain:
            rtol = min(rtol, float(np.sqrt(least_gain / (slope @ inverse.solve(slope)))))
        return conjugate_gradients(
            times, inverse.solve, slope, rtol, MAX_PRODUCTS, overshoot
        )[0]
