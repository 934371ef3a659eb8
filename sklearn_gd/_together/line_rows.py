"""The lines' Hessians on a few dense rows, without a matrix of all the entries."""

import numpy as np

from sklearn_gd._curvature.hessian import coupled_matrix
from sklearn_gd._curvature.stacked_faces import StackedFaces
from sklearn_gd._together.term import FoldTerm
from sklearn_gd._types import Array, Floats


class LineRows:
    """Each line's weight and curvature on every row of a term."""

    def __init__(self, term: FoldTerm, folds: Array) -> None:
        self.term, self._loss = term, term.data.loss
        self._block = block = term.data.rows.gather(term.data.rows.n_rows)
        self._features = block.X.with_ones()
        self.weights = block.weighted(term.shares[folds].take(block.cell, axis=1))
        n_curvatures = term.data.rows.n_scores if term.is_coupled else 1
        self._curvature = np.zeros((len(folds), n_curvatures, block.X.shape[0]))

    def curve(self, lines: Array, theta: Floats) -> Floats:
        """Take the curvature of these lines at θ. Return their Hessians' diagonals."""
        loss, block = self._loss, self._block
        self._curvature[lines] = [
            loss.curvature(z, block.y, np) for z in self._scores(theta)
        ]
        diagonal = loss.hessian_parts(self._curvature[lines], np)[0]
        if not self.term.is_coupled:
            diagonal = diagonal.repeat(theta.shape[1], axis=1)
        squares = block.X.square_sums(self._weighted(diagonal, lines))
        return self.term.unstacked(squares)[:, :1]

    def times(self, moves: Floats) -> Floats:
        """Return each line's Hessian times its moves."""
        changes = self._loss.hessian_times(self._curvature, self._scores(moves), np)
        return self.term.unstacked(self._block.X.sums(self._weighted(changes, slice(None))))

    def matrix(self, line: int, entries: Array) -> Floats:
        """Return one line's Hessian on these entries."""
        term, weight, curvature = self.term, self.weights[line], self._curvature[line]
        columns = term.entry_columns[entries]
        features = self._features.take(columns, axis=0)
        if not term.is_coupled:
            features *= np.sqrt(curvature[0] * weight)
            return np.asarray(features @ features.T)
        edges = np.searchsorted(entries, np.cumsum(term.entries.sum(axis=1))[:-1])
        matrix = coupled_matrix(
            self._loss, self._block.X, curvature, weight, np.split(features, edges)
        )
        # What the intercepts share has no effect, so curvature there changes no move.
        is_intercept = columns == term.data.rows.n_columns
        shared = np.ix_(is_intercept, is_intercept)
        matrix[shared] += matrix[shared].trace() / len(curvature) ** 2
        return matrix

    def _scores(self, theta: Floats) -> Floats:
        """Return them by line, score and row."""
        scores = self._block.X.times(self.term.stacked(theta))
        return np.asarray(
            scores.reshape(-1, len(theta), scores.shape[1]).transpose(1, 0, 2)
        )

    def _weighted(self, values: Floats, lines: Array) -> Floats:
        weighted = values.transpose(1, 0, 2) * self.weights[lines]
        return np.asarray(weighted.reshape(-1, weighted.shape[2]))


class RowFaces(StackedFaces):
    """Hessians held as a curvature for each row, where that is smaller.

    Only faces are formed, and a line's face is a fraction of the working set.
    """

    def __init__(self, rows: LineRows) -> None:
        super().__init__(np.zeros((len(rows.weights), rows.term.shape[1])))
        self._rows = rows

    def rebuild(self, lines: Array, theta: Floats) -> None:
        """Take the curvature of these lines at θ."""
        self._diagonal[lines] = self._rows.curve(lines, theta)
        self._forget(lines)

    def _loss_times(self, moves: Floats) -> Floats:
        return self._rows.times(moves)

    def _matrix(self, line: int, entries: Array) -> Floats:
        return self._rows.matrix(line, entries)
