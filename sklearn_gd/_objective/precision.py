"""Every decision on float32. It halves the time, and is used only where it does no harm."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sklearn_gd._data.rows import COPY_LIMIT, Rows
from sklearn_gd._objective.typical import Typical
from sklearn_gd._types import EPS, SINGLE_EPS, Array

# The share of J that may be put at risk: a tenth of the promise for float32 data.
HARMLESS = 1e-7
# Sums of squares of values between this size and its inverse are far inside the range.
LARGEST_USUAL = 1e10
MAX_COLUMNS = 4096  # the sum over a longer row loses too many digits
# A matrix with fewer multiplications, or a shorter side, does not repay the conversion.
MIN_MULTIPLICATIONS, MIN_SIDE = 1e7, 17
# A Gram matrix in float32 leaves a pass or two to do. To repay those takes so many columns,
# and more for each further output.
MIN_EXPANSION_COLUMNS, COLUMNS_PER_OUTPUT = 65, 8
# A table with more indicators has columns that depend on others, which takes float64.
MAX_INDICATOR_SHARE = 0.5
# Rounding reaches the scores magnified by the condition number, and averages out over
# the rows. The number must be under this many times the root of their count.
MAX_KERNEL_CONDITION = 200


def passes_in_single(rows: Rows, typical: Typical) -> bool:
    """Whether X is a large float32 array that can be read as it is."""
    if rows.data_eps == EPS or rows.is_sparse or rows.n_values <= COPY_LIMIT:
        return False
    sizes = np.append(typical.spread, typical.target_range)
    usual = (sizes == 0) | ((sizes > 1 / LARGEST_USUAL) & (sizes < LARGEST_USUAL))
    return rows.n_columns < MAX_COLUMNS and bool(usual.all())


def single_suffices(value: float, sensitivity: float) -> bool:
    """Whether float32's rounding is harmless to a J of this value.

    `sensitivity` is what relative errors of one would add to J.
    """
    return SINGLE_EPS**2 * sensitivity <= HARMLESS * value


def column_rounding(rows: Rows, typical: Typical) -> Array:
    """Return the usual relative error with which each column was stored."""
    # The root mean square of a rounding is at most 0.29 eps. Counts are exact.
    if rows.data_eps == rows.finest_eps:
        return 0.35 * rows.data_eps
    is_exact = typical.is_whole & (np.abs(typical.centre) + typical.spread < 2 / SINGLE_EPS)
    return np.where(is_exact, 0.0, 0.35 * rows.data_eps)


def expansion_in_single(rows: Rows, typical: Typical) -> bool:
    """Whether to form least squares' Gram matrix in float32 at first."""
    least = MIN_EXPANSION_COLUMNS + COLUMNS_PER_OUTPUT * (rows.n_scores - 1)
    is_suited = rows.n_columns >= least and typical.indicator_share <= MAX_INDICATOR_SHARE
    multiplications = rows.n_values * rows.n_columns
    return (is_suited or rows.eps > EPS) and _repays(multiplications, rows.n_columns)


def kernel_in_single(rows: Rows, condition: float) -> bool:
    """Whether products with a sparse XXᵀ may be in float32."""
    return rows.is_sparse and condition < MAX_KERNEL_CONDITION * rows.n_rows**0.5


def coefficient_type(
    rows: Rows, theta: Array, needs_double: bool
) -> type[np.floating[Any]]:
    """Return X's type, unless it cannot hold θ and the device has a wider one."""
    if rows.data_eps == EPS:
        return np.float64
    is_in_range = np.abs(theta).max() <= np.finfo(np.float32).max
    return (
        np.float32
        if rows.finest_eps > EPS or (is_in_range and not needs_double)
        else np.float64
    )


class MatrixPrecision:
    """Forms Hessians in float32, until one proves too ill-conditioned for that."""

    def __init__(self, tries_single: bool = True) -> None:
        self._has_failed = not tries_single

    def attempt[Result](
        self, factor: Callable[[bool], Result | None], multiplications: float, side: int
    ) -> Result:
        """Return `factor(single=True)` if that pays and is not None. Else use float64."""
        result = None
        if not self._has_failed and _repays(multiplications, side):
            result = factor(True)
            self._has_failed = result is None
        result = factor(False) if result is None else result
        assert result is not None
        return result


def _repays(multiplications: float, side: int) -> bool:
    return multiplications > MIN_MULTIPLICATIONS and side >= MIN_SIDE


def is_in_single_range(diagonal: Array) -> bool:
    """Whether a matrix with this diagonal has neither overflowed nor underflowed."""
    return bool(diagonal.min(initial=1.0) > 1e-25 and diagonal.max(initial=1.0) < np.inf)
