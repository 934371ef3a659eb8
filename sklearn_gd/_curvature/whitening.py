"""Factor a Gram matrix to the accuracy of the data behind it.

A Gram matrix squares the condition number, so its Cholesky factor cannot see
directions weaker than about 1e-8. We factor only what it sees well. What is left
of the other columns is measured again, on the rows, and factored in turn. A
direction that proves no stronger than the rounding of its own columns is null.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from sklearn_gd._types import EPS, Floats

MAX_ROUNDS = 8

#: For lines V, returns V·G and V·G·Vᵀ, computed from the rows.
Measure = Callable[[Floats], tuple[Floats, Floats]]


class Split(NamedTuple):
    """Directions as lines: `strong` ones of unit curvature, and `weak` leftovers."""

    strong: Floats
    weak: Floats
    eps: float  # the rounding of the matrix that they came from


def split(gram: Floats, noise: Floats, eps: float, least_pivot: float = 0.0) -> Split:
    """Separate the directions that a Gram matrix resolves from those it does not.

    `noise` is each column's rounding, and `eps` that of the matrix. By default a
    pivot is resolved if it has half of its digits.
    """
    least_pivot = least_pivot or 3 * eps**0.5
    scale = np.maximum(np.sqrt(np.abs(gram.diagonal())), noise / least_pivot**0.5)
    scale[scale == 0] = 1.0
    # The transpose of a symmetric matrix is the same, in LAPACK's memory order.
    scaled = (gram / scale / scale[:, None]).T
    factor, order, rank, _ = lapack.dpstrf(scaled, least_pivot, lower=1, overwrite_a=1)
    if rank == 1 and factor[0, 0] ** 2 <= least_pivot:
        rank = 0  # LAPACK does not test the first pivot
    order -= 1
    lines = np.zeros(gram.shape)
    if rank:
        inverse = np.tril(lapack.dtrtri(factor[:rank, :rank], lower=1)[0])
        lines[:rank, order[:rank]] = inverse
        lines[rank:, order[:rank]] = -factor[rank:, :rank] @ inverse
    lines[np.arange(rank, len(gram)), order[rank:]] = 1.0
    lines /= scale
    return Split(lines[:rank], lines[rank:][gram.diagonal()[order[rank:]] != 0], eps)


class Whitening(NamedTuple):
    """A factored Gram matrix."""

    #: Lines T for which TᵀT inverts the matrix, on the directions that the data can see.
    lines: Floats
    #: Directions that it cannot see, scaled so that their coefficients are orthonormal.
    null: Floats

    def shortened(self, move: Floats) -> Floats:
        """Take from a move what has no effect, so that descent ends at the least norm."""
        if not len(self.null):
            return move
        return move - move[:, :-1] @ self.null[:, :-1].T @ self.null


def whiten(first: Split, measure: Measure, noise: Floats, eps: float) -> Whitening:
    """Finish factoring a Gram matrix, by measuring its weak directions."""
    strong, weak, first_eps = first
    null = weak[:0]
    for _ in range(MAX_ROUNDS):
        if not len(weak):
            break
        outer, inner = measure(weak)
        overlap = outer @ strong.T
        weak = weak - overlap @ strong
        inner = inner - overlap @ overlap.T
        # The subtraction is only as good as the strong lines. If in doubt, measure again.
        doubt = first_eps**0.5 * np.sum(overlap**2, axis=1)
        rounding = np.sum((weak * noise) ** 2, axis=1)
        alive = inner.diagonal() + doubt > rounding
        null, weak = np.vstack([null, weak[~alive]]), weak[alive]
        if len(weak):
            error = np.sqrt(np.maximum(rounding, doubt))[alive]
            more = split(inner[np.ix_(alive, alive)], error, eps, eps ** (2 / 3))
            strong, weak = np.vstack([strong, more.strong @ weak]), more.weak @ weak
    null = np.vstack([null, weak])
    return Whitening(strong, _orthonormal(null, strong, noise) if len(null) else null)


def cholesky_solver(
    matrix: Floats, damping: float = 100 * EPS
) -> tuple[Callable[[Floats], Floats], Floats]:
    """Factor a semi-definite matrix, its diagonal raised by the least share that works.

    Return a function that solves with it, and the pivots.
    """
    diagonal = np.maximum(matrix.diagonal(), 1e-300)
    while True:
        damped = matrix.copy()
        damped.ravel()[:: len(matrix) + 1] = diagonal * (1 + damping)
        factor, failed = lapack.dpotrf(damped.T, lower=1, overwrite_a=1, clean=0)
        if not failed or damping > 1:
            break
        damping *= 100
    return lambda values: lapack.dpotrs(factor, values, lower=1)[0], factor.diagonal() ** 2


def _orthonormal(null: Floats, lines: Floats, noise: Floats) -> Floats:
    """Recombine null directions so that their coefficients are orthonormal."""
    # An entry within its own error is zero. Left in, it could outweigh the true ones
    # if its column has small units.
    error = np.outer(np.linalg.norm(null * noise, axis=1), np.hypot.reduce(lines, axis=0))
    null = np.where(np.abs(null) > error, null, 0.0)
    null = null[null[:, :-1].any(axis=1)]
    if not len(null):
        return null
    basis, triangle = qr(null[:, :-1].T, mode="economic", check_finite=False)
    intercepts = solve_triangular(triangle, null[:, -1], trans="T", check_finite=False)
    return np.column_stack([basis.T, intercepts])
