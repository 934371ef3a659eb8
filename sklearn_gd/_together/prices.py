"""What lines cost, and so how to arrange them. Only speed and memory depend on this."""

import numpy as np

from sklearn_gd._curvature.prices import (
    PRODUCT,
    READ,
    SPARSE_READ,
    coupled_seconds,
    gram_seconds,
    pass_seconds,
)
from sklearn_gd._together.term import FoldTerm
from sklearn_gd._types import Floats

MAX_CELLS = 1 << 23  # of all the lines' Hessians, or of their θ: 64 MB
ALL_ENTRIES = 128  # so few cost less to keep than to pick out
# Seconds for Python's calls: in one step of all the lines, and for each line in it.
STEP_CALLS, LINE_CALLS = 2e-4, 1e-5
# A warm start of a single fit takes about this many passes, and seconds of calls.
PASSES_ALONE, FIT_CALLS = 20, 2e-3
FACE_IN_STEPS = 1.0  # forming and factoring one, beside a step with its rounds
MAX_FACTORED = 800  # a single fit solves a larger face sooner, by conjugate gradients
# With an L1 term on sparse rows: a line's factorisations, or a single fit's work instead.
FACTORS_PER_FIT, SPARSE_PASSES_ALONE, SPARSE_FIT_CALLS = 3, 60, 1e-2
# With this many rows for each entry, the folds' optima have a similar curvature.
ROWS_PER_ENTRY = 20


def lines_in_memory(term: FoldTerm) -> int:
    """Return for how many lines there is room to keep θ and its like."""
    return MAX_CELLS // (8 * term.shape[0] * term.shape[1])


def fits_together(term: FoldTerm, n_lines: int) -> bool:
    """Whether there is room for the Hessians of so many lines."""
    return max(n_lines, term.n_cells) * term.shape[1] ** 2 <= MAX_CELLS


def keeps_all_entries(term: FoldTerm) -> bool:
    """Whether a working set would save too little."""
    return term.shape[1] <= ALL_ENTRIES


def keeps_rows(term: FoldTerm) -> bool:
    """Whether a working set's rows are smaller than its Hessians."""
    rows, size = term.data.rows, term.shape[1]
    if term.columns is None or term.grams or rows.is_sparse or not rows.in_memory:
        return False
    return size > ALL_ENTRIES and rows.n_values < min(2 * size**2, MAX_CELLS // 4)


def is_better_alone(term: FoldTerm, theta: Floats) -> bool:
    """Whether lines at θ on this working set should be left to single fits."""
    if keeps_rows(term):
        return bool(np.count_nonzero(theta, axis=2).max() > MAX_FACTORED)
    rows = term.data.rows
    if rows.is_sparse and term.columns is not None and not term.grams:
        alone = SPARSE_FIT_CALLS + SPARSE_PASSES_ALONE * pass_seconds(rows, term.data.loss)
        if hessian_seconds(term) + FACTORS_PER_FIT * factor_seconds(term) > alone:
            return True
    return not fits_together(term, len(theta))


def shares_hessians(term: FoldTerm) -> bool:
    """Whether one θ will do for the Hessians of all the folds."""
    is_dear = hessian_seconds(term) > 4 * STEP_CALLS
    return (
        is_dear
        and len(term.shares) > 1
        and term.data.rows.n_rows > ROWS_PER_ENTRY * term.shape[1]
    )


def step_seconds(term: FoldTerm) -> float:
    """Price what one more line adds to a step."""
    rows, size = term.data.rows, term.shape[1]
    seconds = LINE_CALLS + 40 * term.shape[0] * size**2 * PRODUCT
    if term.data.loss.is_quadratic:
        return seconds
    products = rows.n_values * (SPARSE_READ if rows.is_sparse else 4 * PRODUCT)
    return seconds + rows.n_scores * (
        products + rows.n_rows * term.data.loss.nanoseconds * 2e-9
    )


def factor_seconds(term: FoldTerm) -> float:
    """Price one line's factorisation."""
    return 2 * LINE_CALLS + term.shape[1] ** 2 * (term.shape[1] + 200) * PRODUCT / 2


def hessian_seconds(term: FoldTerm) -> float:
    """Price one Hessian from the rows."""
    rows = term.data.rows
    whole = coupled_seconds(rows, term.shape[1]) if term.is_coupled else gram_seconds(rows)
    return whole - 6 * LINE_CALLS


def hessian_in_steps(term: FoldTerm, n_lines: int) -> tuple[float, float]:
    """Price a line's new Hessian and its factor in steps: its own, and a shared one."""
    step, whole = step_seconds(term) + STEP_CALLS / n_lines, hessian_seconds(term)
    if keeps_rows(term):
        return (FACE_IN_STEPS,) * 2
    own, shared = ((whole / n + factor_seconds(term)) / step for n in (1, len(term.shares)))
    return own, shared


def teams_at_once(term: FoldTerm, is_smooth: bool) -> int:
    """Return how many candidates make a step long enough to hide its fixed costs."""
    n_folds, rows = len(term.shares), term.data.rows
    if not (is_smooth or keeps_all_entries(term)):
        return 1
    fixed = 8 * STEP_CALLS + (0 if term.grams else 3 * rows.n_values * READ)
    room = MAX_CELLS // (4 * n_folds * term.shape[1] * max(term.shape))
    return max(min(round(fixed / (n_folds * step_seconds(term))), room), 1)


def keeps_grams(term: FoldTerm, n_candidates: int) -> bool:
    """Whether least squares should form its whole Gram matrices, and not just corners."""
    rows, width = term.data.rows, term.shape[1]
    return (
        term.data.loss.is_quadratic
        and fits_together(term, len(term.shares))
        and (keeps_all_entries(term) or width < min(2 * rows.n_rows, 60 * n_candidates))
    )


def folds_at_once(term: FoldTerm, is_smooth: bool) -> int:
    """Return how many folds should descend together, which may be none."""
    n_folds, size = len(term.shares), term.shape[1]
    if not is_smooth:  # only a working set has a Hessian
        return min(n_folds, lines_in_memory(term))
    rows, loss = term.data.rows, term.data.loss
    together = factor_seconds(term)
    if not loss.is_quadratic:
        n_sharing = n_folds if shares_hessians(term) else 1
        together += 5 * step_seconds(term) + hessian_seconds(term) / n_sharing
    if together > FIT_CALLS + PASSES_ALONE * pass_seconds(rows, loss):
        return 0
    room = MAX_CELLS // size**2
    return n_folds if room >= max(n_folds, term.n_cells) else max(room - 1, min(room, 1))
