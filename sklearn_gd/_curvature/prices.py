"""Roughly how long things take. Only the ratios matter, and only to speed."""

from sklearn_gd._data.layout import Layout
from sklearn_gd._data.matrix import SPARSE_SLOWDOWN
from sklearn_gd._data.rows import Rows
from sklearn_gd._objective.losses.base import Loss

# Seconds for: a few calls from Python; reading a value from memory, twice over;
# a stored value in two sparse products; a multiplication in a matrix product.
CALLS, READ, SPARSE_READ, PRODUCT = 4e-5, 0.25e-9, 1e-9, 0.015e-9
# At most: a banded factor's price, its cells for each value of X, and its share of a row.
BAND_PASSES, BAND_CELLS, BAND_SHARE = 30, 10, 1 / 8
UNEVEN = 4  # the mean square of the levels' sizes, over the square of their mean


def pass_seconds(rows: Rows, loss: Loss, n_scores: int = 0) -> float:
    """Price one evaluation of J and its gradient, or the like with `n_scores` lines."""
    n_scores = n_scores or rows.n_scores
    read = SPARSE_READ * (1 + n_scores) / 2 if rows.is_sparse else READ * (4 + n_scores) / 5
    losses = rows.n_rows * n_scores * loss.nanoseconds * 1e-9
    return (
        CALLS + rows.n_values * read + losses + 40 * n_scores * (rows.n_columns + 1) * READ
    )


def gram_seconds(rows: Rows, width: int | None = None) -> float:
    """Price building and factoring a Gram matrix, of all columns or of `width`."""
    width = min(width or rows.n_columns, rows.n_columns)
    products = rows.n_rows * (width * (width * PRODUCT / 3.5 + 2 * READ) + 30 * READ)
    if rows.is_sparse:
        pairs = rows.n_values**2 / rows.n_rows
        products = min(products, pairs * SPARSE_SLOWDOWN * PRODUCT)
        products += 4 * rows.n_values * SPARSE_READ
    return 2 * CALLS + products + factor_seconds(width)


def factor_seconds(side: int) -> float:
    """Price scaling and factoring a matrix."""
    return side**2 * (side * PRODUCT / 1.5 + 40 * READ)


def elimination_seconds(rows: Rows, layout: Layout) -> float:
    """Price a sparse Gram matrix, and factoring it after its group is eliminated."""
    group, thin, full = len(layout.group), len(layout.thin), len(layout.full) + 1
    pair, side = SPARSE_SLOWDOWN * PRODUCT, thin + full
    forming = rows.n_rows * layout.thin_per_row**2 * pair
    forming += rows.n_values * (12 + full / 2) * SPARSE_READ / 2
    # The columns that a level shares a row with.
    met = min(rows.n_rows / group * max(layout.thin_per_row - 1, 0), thin) + full
    eliminating = group * min(UNEVEN * met**2 * pair, side**2 * PRODUCT)
    return 30 * CALLS + forming + eliminating + factor_seconds(side)


def coupled_seconds(rows: Rows, side: int) -> float:
    """Price a dense Hessian of this side, for lines of θ that interact."""
    return 2 * CALLS + side * (rows.n_rows + side / 2) * (side * PRODUCT / 1.5 + 8 * READ)


def span_seconds(rows: Rows) -> float:
    """Price an orthonormal basis of few rows, and its whitening."""
    return 4 * CALLS + rows.n_rows * rows.n_columns * (
        20 * rows.n_rows * PRODUCT + 20 * READ
    )


def kernel_seconds(rows: Rows) -> float:
    """Price forming and factoring XXᵀ."""
    return rows.n_rows * (
        (rows.n_values + rows.n_rows**2) * PRODUCT + 40 * rows.n_rows * READ
    )


def face_seconds(rows: Rows, side: int) -> float:
    """Price one step with a working set's Hessian in full: some twenty factorisations."""
    return coupled_seconds(rows, side) + 10 * side**3 * PRODUCT


def widest_band(rows: Rows, loss: Loss) -> int:
    """Return the greatest bandwidth at which to form and factor a banded Hessian."""
    budget, width = BAND_PASSES * pass_seconds(rows, loss), rows.n_columns
    if rows.n_values**2 / rows.n_rows * SPARSE_SLOWDOWN * PRODUCT > 5 * budget:
        return -1  # it is formed once for many factors, and yet too dear
    by_memory = BAND_CELLS * rows.n_values / width
    return int(min((budget / width / PRODUCT) ** 0.5, by_memory, BAND_SHARE * width))
