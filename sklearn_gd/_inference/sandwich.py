"""The filling of the sandwich: how the gradient varies between observations or clusters.

Each output of least squares is a problem of its own. All classes are one problem.
"""

from dataclasses import dataclass

import numpy as np

from sklearn_gd._data.block import Block
from sklearn_gd._data.matrix import Matrix
from sklearn_gd._inference.information import Information, in_lines
from sklearn_gd._inference.observations import distinct_values
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._types import Array, Floats

LEAST_ROOM = 1e-9  # between a leverage and one. With less, a row is fitted exactly.


class ClusterSums:
    """The gradient of each cluster so far. Adding costs no more than the part added."""

    def __init__(self, clusters: Array, gradients: Matrix) -> None:
        self._parts = [_by_cluster(clusters, gradients)]

    def __iadd__(self, other: ClusterSums) -> ClusterSums:
        self._parts += other._parts
        if sum(len(ids) for ids, _ in self._parts) > 2 * len(self._parts[0][0]):
            self.merged()
        return self

    def merged(self) -> Matrix:
        """Return a row for each cluster."""
        clusters, (first, *others) = zip(*self._parts, strict=True)
        self._parts = [_by_cluster(np.concatenate(clusters), first.stack(others))]
        return self._parts[0][1]


def _by_cluster(clusters: Array, gradients: Matrix) -> tuple[Array, Matrix]:
    distinct, codes = distinct_values(clusters)
    return distinct, gradients.grouped(codes, len(distinct))


@dataclass(frozen=True)
class Sandwich:
    """One kind of robust error. Rows that have a `cell` are clustered by it."""

    data: DataTerm
    information: Information
    #: The power of 1/(1 - leverage) that makes up for a residual's shrinkage.
    power: float
    #: The weight of one observation, if rows stand for several.
    unit_weight: float | None

    def of_block(self, block: Block, slopes: Floats) -> tuple[Array, ...]:
        """Return each problem's sums."""
        if self.power:
            parts = block.split(self.information.lines.size // self.data.shape[1])
            edges = np.cumsum([part.X.shape[0] for part in parts[:-1]], dtype=int)
            by_part = np.split(slopes, edges, axis=1)
            slopes = np.hstack([*map(self._unshrunk, parts, by_part, strict=True)])
        if block.cell is not None or self.unit_weight is None:
            slopes = block.weighted(slopes)
        else:
            slopes = slopes * np.sqrt(block.weighted(self.unit_weight))
        problems = slopes[None, 1:] if self._is_coupled else slopes[:, None]
        if block.cell is not None:
            return tuple(ClusterSums(block.cell, block.X.outer(p)) for p in problems)
        if self._is_coupled:
            return (self._squares(block.X.outer(problems[0])),)
        return tuple(self._squares(block.X, line**2) for line in slopes)

    def meat(self, total: Floats | ClusterSums) -> Floats:
        """Return one problem's sum of outer products of the gradient's terms, whitened."""
        lines, size = self.information.lines, len(self.information.diagonal)
        total = self._squares(total.merged()) if isinstance(total, ClusterSums) else total
        outer, inner = total[size:, :size], total[size:, size:]
        return (
            in_lines(lines, total[:size, :size], outer, inner)
            / self.data.rows.total_weight**2
        )

    @property
    def _is_coupled(self) -> bool:
        return self.data.loss.is_shift_invariant

    def _squares(self, X: Matrix, factor: Array = None) -> Floats:
        """Return a Gram matrix, with further rows for the parts along the weak lines."""
        lines, size = self.information.lines, len(self.information.diagonal)
        gram = X.gram(factor)[:size, :size]
        if not (n_weak := self.information.n_weak):
            return gram
        weak = X.times(np.pad(lines[-n_weak:], ((0, 0), (0, X.shape[1] + 1 - size))))
        scaled = weak if factor is None else weak * factor
        outer = X.sums(scaled)[:, :size]
        return np.block([[gram, outer.T], [outer, scaled @ weak.T]])

    def _unshrunk(self, block: Block, slopes: Floats) -> Floats:
        """Return larger slopes, but none for a row whose leverage is one."""
        lines, loss = self.information.lines, self.data.loss
        features = block.X.times(lines.reshape(-1, self.data.shape[1]))
        own = block.weight if self.unit_weight is None else self.unit_weight
        share = (1.0 if own is None else own) / self.data.rows.total_weight
        if self._is_coupled:
            features = (
                features.reshape(len(lines), len(slopes) - 1, slopes.shape[1]) * share**0.5
            )
            probabilities = loss.hessian_parts(slopes, np)[1]
            changes = _multinomial_change(features.T, probabilities.T, slopes.T, self.power)
            return slopes + changes.T
        curvature = (
            1.0 if loss.is_quadratic else np.abs(slopes[0]) * (1 - np.abs(slopes[0]))
        )
        room = 1 - share * curvature * np.einsum("ij,ij->j", features, features)
        return np.asarray(slopes / np.where(room < LEAST_ROOM, np.inf, room) ** self.power)


def _multinomial_change(
    features: Floats, p: Floats, slopes: Floats, power: float
) -> Floats:
    """Return ((I - WQ)^-power - I)·slope for each row, whose leverage is the matrix WQ.

    Q is the covariance of its contrasts, and its Hessian is W = BBᵀ. Rows come first.
    """
    root = (np.eye(p.shape[1]) - p[:, :, None]) * np.sqrt(p)[:, None, :]
    right = root[:, 1:].mT @ (features @ features.mT)
    leverages, turn = np.linalg.eigh(right @ root[:, 1:])
    leverages = leverages.clip(1e-100, 1 - LEAST_ROOM)
    gains = np.expm1(-power * np.log1p(-leverages)) / leverages
    along = gains[..., None] * (turn.mT @ right @ slopes[:, 1:, None])
    return np.asarray((root @ turn @ along)[..., 0])
