"""Factor a Gram matrix to the accuracy of the data behind it.

A Gram matrix squares the condition number, so its Cholesky factor cannot see
directions weaker than about 1e-8. We factor only what it sees well. What is left
of the other columns is measured again, on the rows, and factored in turn. A
direction that proves no stronger than the rounding of its own columns is null.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from sklearn_gd._curvature.lines import Lines
from sklearn_gd._types import EPS, Array, Floats

MAX_ROUNDS = 8  # each resolves ten more digits of curvature, so three or four are usual
MAX_WRITTEN = 64  # so few are soon written out, and then take fewer calls to apply
FEW_WEAK = 8  # so few directions cost little more to measure than one
STRONG_ERROR = 30  # in the curvature of strong lines, times the root of the rounding
HARMLESS_ERROR = 100  # times a null direction's rounding
CLEAR_PIVOT = 1e4  # times a column's rounding

#: For lines V, returns V·G and V·G·Vᵀ, computed from the rows.
type Measure = Callable[[Floats], tuple[Floats, Floats]]


class Split(NamedTuple):
    """Directions as lines: `strong` ones of unit curvature, and `weak` leftovers."""

    strong: Lines
    weak: Floats
    eps: float  # the rounding of the matrix that they came from


def split(
    gram: Floats,
    noise: Floats,
    eps: float,
    least_pivot: float = 0.0,
    diagonal: Floats | None = None,
) -> Split:
    """Separate the directions that a Gram matrix resolves from those it does not.

    `noise` is each column's rounding, and `eps` that of the matrix. By default a
    pivot is resolved if it has half of its digits. If other columns were eliminated
    already, `diagonal` is the one from before.
    """
    least_pivot = least_pivot or 3 * eps**0.5
    diagonal = gram.diagonal() if diagonal is None else diagonal
    scale = np.maximum(np.sqrt(np.abs(diagonal)), noise / least_pivot**0.5)
    scale[scale == 0] = 1.0
    scaled = gram / scale
    scaled /= scale[:, None]
    scaled = scaled.astype(np.float32 if eps > EPS else np.float64, copy=False)
    pstrf = lapack.spstrf if eps > EPS else lapack.dpstrf
    # The transpose of a symmetric matrix is the same, in LAPACK's memory order.
    factor, order, rank, _ = pstrf(scaled.T, least_pivot, lower=1, overwrite_a=1)
    if rank == 1 and factor[0, 0] ** 2 <= least_pivot:
        rank = 0  # LAPACK does not test the first pivot
    order -= 1
    strong = Lines.of_factor(factor[:rank, :rank], order[:rank], scale)
    if rank == len(order):
        return Split(strong, strong.written, eps)
    left = rank + np.flatnonzero(diagonal[order[rank:]])
    weak = strong.combined(-factor[left, :rank])
    weak[np.arange(len(left)), order[left]] = 1 / scale[order[left]]
    return Split(strong, weak, eps)


class Whitening(NamedTuple):
    """A factored Gram matrix."""

    #: Lines T for which TᵀT inverts the matrix, on the directions that the data can see.
    strong: Lines
    #: Directions that it cannot see.
    null: Floats

    @property
    def lines(self) -> Floats:
        """T, written out."""
        return self.strong.array

    def solve(self, gradient: Floats) -> Floats:
        """Return the inverse times each line of `gradient`."""
        if len(self.strong) <= MAX_WRITTEN:
            return np.asarray(gradient @ self.lines.T @ self.lines)
        return self.strong.combined(self.strong.times(gradient))

    def clean_null(self, measure: Measure, noise: Floats) -> Floats:
        """Return the null directions, with zeros for entries within their own error.

        Left in, such an entry could outweigh the true ones if its column has small units.
        """
        if not len(null := self.null):
            return null
        rounding = np.linalg.norm(null * noise, axis=1)
        errors = null * (np.abs(null) <= np.outer(rounding, self.strong.column_sizes()))
        # Among nearly dependent columns an error may cancel that of an entry which stays.
        sizes = np.linalg.norm(errors * noise, axis=1) / EPS
        if len(large := np.flatnonzero(sizes > HARMLESS_ERROR * rounding)):
            harm = np.sqrt(measure(errors[large])[1].diagonal())
            errors[large[harm > HARMLESS_ERROR * rounding[large]]] = 0.0
        return np.asarray(null - errors)

    def orthonormal_null(self, measure: Measure, noise: Floats) -> Floats:
        """Recombine the null directions so that their coefficients are orthonormal."""
        null = self.clean_null(measure, noise)
        if not (len(null) and len(null := null[null[:, :-1].any(axis=1)])):
            return null
        # QR spreads its rounding over all the columns that it sees, so show it no others.
        used, basis = np.flatnonzero(null[:, :-1].any(axis=0)), np.zeros_like(null)
        q, triangle = qr(null[:, used].T, mode="economic", check_finite=False)
        basis[:, used] = q.T
        basis[:, -1] = solve_triangular(
            triangle, null[:, -1], trans="T", check_finite=False
        )
        return basis


def whiten(first: Split, measure: Measure, noise: Floats, eps: float) -> Whitening:
    """Finish factoring a Gram matrix, by measuring its weak directions."""
    strong, weak, first_eps = first
    if len(weak) > FEW_WEAK and _are_all_null(weak, measure, noise):
        return Whitening(strong, weak)
    null = weak[:0]
    for _ in range(MAX_ROUNDS):
        if not len(weak):
            return Whitening(strong, null)
        outer, inner = measure(weak)
        overlap = strong.times(outer)
        weak = weak - strong.combined(overlap)
        inner = inner - overlap @ overlap.T
        # The subtraction is only as good as the strong lines. If in doubt, measure again.
        doubt = STRONG_ERROR * first_eps**0.5 * np.sum(overlap**2, axis=1)
        rounding = np.sum((weak * noise) ** 2, axis=1)
        alive = np.abs(inner.diagonal()) + doubt > rounding
        null, weak = np.vstack([null, weak[~alive]]), weak[alive]
        if len(weak):
            error = np.sqrt(np.maximum(rounding, doubt))[alive]
            more = split(inner[np.ix_(alive, alive)], error, eps, eps ** (2 / 3))
            strong, weak = strong.joined(more.strong.array @ weak), more.weak @ weak
    return Whitening(strong, np.vstack([null, weak]))


def _are_all_null(weak: Floats, measure: Measure, noise: Floats) -> bool:
    """Measure one mixture of the lines, in which each has a rounding of one or two.

    Null lines keep far below their rounding. The limit is lower than the sum of theirs,
    since a line that is only a little stronger must not pass.
    """
    shares = np.random.default_rng(0).uniform(1, 2, len(weak))
    mixture = shares / np.linalg.norm(weak * noise, axis=1) @ weak
    return bool(measure(mixture[None, :])[1].item() < len(weak) ** 0.5)


def whiten_matrix(matrix: Floats, measure: Measure, noise: Floats, eps: float) -> Whitening:
    """Factor a Gram matrix that was formed with a rounding of `eps`."""
    return whiten(split(matrix, noise, eps), measure, noise, eps)


class Cholesky(NamedTuple):
    """The quickest factor, for a matrix with no weak direction."""

    factor: Floats
    #: The least share of its own curvature that a column keeps beside those before it.
    least_pivot: float

    @classmethod
    def of(cls, matrix: Floats, least_pivot: float) -> Cholesky | None:
        """Factor `matrix`. None if a pivot is under `least_pivot`."""
        factor, failed = lapack.dpotrf(matrix.T, lower=1, clean=0)
        pivot = float((factor.diagonal() ** 2 / matrix.diagonal()).min(initial=1.0))
        return cls(factor, pivot) if not failed and pivot > least_pivot else None

    def solve(self, vector: Floats) -> Floats:
        """Return the inverse times `vector`."""
        return lapack.dpotrs(self.factor, vector, lower=1)[0]  # type: ignore[no-any-return]


class Triangle(NamedTuple):
    """Some columns of a matrix's square root, factored without squaring them."""

    #: Positions of the independent columns, and lines on those that whiten them.
    independent: Array
    lines: Floats
    #: An orthonormal basis of their span, as lines.
    basis: Floats

    @classmethod
    def of(cls, columns: Floats, noise: Floats) -> Triangle:
        """Factor `columns`, each of which has a rounding of `noise`."""
        noise = np.maximum(
            noise, len(columns) ** 0.5 * EPS * np.linalg.norm(columns, axis=0)
        )
        noise[noise == 0] = 1.0
        q, r, order = qr(
            columns / noise, mode="economic", pivoting=True, check_finite=False
        )
        rank = int(np.count_nonzero(np.abs(r.diagonal()) > 2))
        q, r = q[:, :rank], r[:rank]
        if 0 < rank < len(order):
            # Where there is a choice, leave out the columns that are small in their own
            # units. A trade between large ones that nearly cancel is hard to find later.
            turn, other, again = qr(r * noise[order], pivoting=True, check_finite=False)
            other /= noise[order[again]]
            if (np.abs(other.diagonal()) > CLEAR_PIVOT).all():
                q, r, order = q @ turn, other, order[again]
        inverse = solve_triangular(r[:, :rank], np.eye(rank), check_finite=False)
        return cls(order[:rank], inverse.T / noise[order[:rank]], q.T)
