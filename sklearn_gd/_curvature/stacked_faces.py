"""Many problems' Hessians, ready to solve on any face: any subset of free entries."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from sklearn_gd._curvature.faces import LEAST_PIVOT
from sklearn_gd._curvature.whitening import Cholesky
from sklearn_gd._types import Array, Floats

# Up to this side, one call solves all the faces in less time than each takes to pick out.
MAX_STACKED = 30
# A singular face is damped, and then moves until some coefficient is zero. Faces that are
# solved in one call cannot be told apart, so all are damped by a few roundings.
DAMPING, STACKED_DAMPING = 1e-10, 2e-14


class _Factor(NamedTuple):
    free: bytes
    entries: Array
    cholesky: Cholesky | None
    least_pivot: float  # zero if it was damped


class StackedFaces(ABC):
    """A Hessian of the loss and a ridge for each line, which keeps its last factor."""

    def __init__(self, diagonal: Floats) -> None:
        self._diagonal, self._ridge = diagonal[:, None], np.zeros_like(diagonal[:, None])
        self._factors: list[_Factor | None] = [None] * len(diagonal)

    @property
    def diagonal(self) -> Floats:
        """Each line's curvature along each entry, in the shape of θ."""
        return np.asarray(self._diagonal + self._ridge)

    @property
    def least_pivots(self) -> Floats:
        """How well each line's last face was conditioned."""
        return np.array([factor.least_pivot if factor else 0.0 for factor in self._factors])

    def set_ridge(self, ridge: Floats) -> None:
        """Give every line the curvature of a new penalty."""
        self._forget(np.flatnonzero((ridge != self._ridge).any(axis=(1, 2))))
        self._ridge = ridge

    def times(self, moves: Floats) -> Floats:
        """Return each line's Hessian times its moves."""
        return np.asarray(self._loss_times(moves) + self._ridge * moves)

    def solve_lines(self, lines: Array, free: Array, slopes: Floats) -> Floats:
        """Solve for all the parts of the marked lines, on one face for each line."""
        solutions = np.zeros_like(slopes)
        for line in np.flatnonzero(lines).tolist():
            _, entries, cholesky, _ = self._factor(line, free[line, 0])
            if cholesky:
                solutions[line].T[entries] = cholesky.solve(slopes[line].T[entries])
        return solutions

    def solve_parts(self, lines: Array, free: Array, slopes: Floats) -> Floats:
        """Solve for some parts of these lines, each on its own face."""
        solutions = np.zeros_like(slopes)
        for line, face, slope, solution in zip(
            lines.tolist(), free, slopes, solutions, strict=True
        ):
            _, entries, cholesky, _ = self._factor(line, face)
            if cholesky and len(entries):
                solution[entries] = cholesky.solve(slope[entries])
        return solutions

    @abstractmethod
    def _loss_times(self, moves: Floats) -> Floats:
        """Return the products with the loss's Hessians."""

    @abstractmethod
    def _matrix(self, line: int, entries: Array) -> Floats:
        """Return a fresh copy of one of those, on these entries."""

    def _factor(self, line: int, free: Array) -> _Factor:
        key, factor = free.tobytes(), self._factors[line]
        if factor is None or factor.free != key:
            (entries,) = free.nonzero()
            matrix = self._matrix(line, entries)
            diagonal = matrix.ravel()[:: len(entries) + 1]
            diagonal += self._ridge[line, 0].take(entries)
            if cholesky := Cholesky.of(matrix, LEAST_PIVOT):
                factor = _Factor(key, entries, cholesky, cholesky.least_pivot)
            else:
                diagonal *= 1 + DAMPING
                factor = _Factor(key, entries, Cholesky.of(matrix, 0.0), 0.0)
            self._factors[line] = factor
        return factor

    def _forget(self, lines: Array) -> None:
        for line in lines.tolist():
            self._factors[line] = None


class StackedMatrices(StackedFaces):
    """Hessians held in full."""

    def __init__(self, matrices: Floats) -> None:
        super().__init__(matrices.diagonal(axis1=1, axis2=2))  # a view, so it keeps up
        self._matrices = matrices

    def replace(self, lines: Array, matrices: Floats) -> None:
        """Give these lines new ones."""
        self._matrices[lines] = matrices
        self._forget(lines)

    def solve_parts(self, lines: Array, free: Array, slopes: Floats) -> Floats:
        if len(used := np.flatnonzero(free.any(axis=0))) > MAX_STACKED:
            return super().solve_parts(lines, free, slopes)
        # Scale each matrix to a unit diagonal, and put the identity outside its face.
        size, solutions = free.shape[1], np.zeros_like(slopes)
        scale = np.where(free, self.diagonal[lines, 0] ** -0.5, 0.0).take(used, axis=1)
        cells = (size * used[:, None] + used).ravel()
        matrices = (
            self._matrices.reshape(-1, size**2).take(cells, axis=1).take(lines, axis=0)
        )
        square = matrices.reshape(len(lines), len(used), len(used))
        square *= scale[:, :, None]
        square *= scale[:, None, :]
        matrices[:, :: len(used) + 1] = 1 + STACKED_DAMPING
        scaled = scale * slopes.take(used, axis=1)
        solutions[:, used] = scale * np.linalg.solve(square, scaled[..., None])[..., 0]
        return solutions

    def _loss_times(self, moves: Floats) -> Floats:
        return np.asarray(moves @ self._matrices)

    def _matrix(self, line: int, entries: Array) -> Floats:
        matrix: Array = self._matrices[line].take(entries, axis=0)
        return np.asarray(
            matrix if len(entries) == matrix.shape[1] else matrix.take(entries, 1)
        )
