"""Which curvature models suit a problem, and roughly what each costs.

Only the ratios between these prices matter, and only to speed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf

from sklearn_gd._curvature.ladder import Ladder, Rung
from sklearn_gd._curvature.models import (
    Diagonal,
    Model,
    Whitened,
    Whitener,
    whiten_row_span,
)
from sklearn_gd._curvature.multinomial import Coupler
from sklearn_gd._curvature.proximal import FIRST_WORKING_SET, ProximalModel
from sklearn_gd._curvature.row_space import RowSpaceModel
from sklearn_gd._data.blocks import SPARSE_SLOWDOWN
from sklearn_gd._data.rows import Rows
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.cost import Cost
from sklearn_gd._objective.row_space import RowSpaceCost

MAX_MATRIX = 4096  # the side of the largest matrix that is factored
MAX_SPAN_CELLS = 1 << 22  # of sparse rows whose span is kept as a dense basis

# Seconds for: a few calls from Python; reading a value from memory, twice over;
# a stored value in two sparse products; a multiplication in a matrix product.
CALLS, READ, SPARSE_READ, PRODUCT = 4e-5, 0.25e-9, 1e-9, 0.015e-9

GRAM_PASSES = 18  # a Gram matrix that costs fewer passes is formed at the outset

SAMPLE_SHARE = 16
SAMPLE_VALUES, REMOTE_SAMPLE_VALUES = 1 << 23, 1 << 21


def pass_seconds(cost: Cost) -> float:
    """Price one evaluation of J and its gradient."""
    rows, (n_scores, width) = cost.rows, cost.shape
    read = SPARSE_READ * (1 + n_scores) / 2 if rows.is_sparse else READ * (4 + n_scores) / 5
    losses = rows.n_rows * n_scores * cost.loss.nanoseconds * 1e-9
    return CALLS + rows.n_values * read + losses + 40 * n_scores * width * READ


def gram_seconds(rows: Rows, width: int | None = None) -> float:
    """Price building and factoring a Gram matrix, of all columns or of `width`."""
    width = min(width or rows.n_columns, rows.n_columns)
    products = rows.n_rows * (width * (width * PRODUCT / 5 + 2 * READ) + 30 * READ)
    if rows.is_sparse:
        pairs = rows.n_values**2 / rows.n_rows
        products = min(products, pairs * SPARSE_SLOWDOWN * PRODUCT)
        products += 4 * rows.n_values * SPARSE_READ
    return 2 * CALLS + products + width**2 * (width * PRODUCT + 40 * READ)


def gram_in_passes(cost: Cost) -> float:
    """Price the Gram matrix in passes, if it can stand in for the rows."""
    rows = cost.rows
    if not cost.loss.is_quadratic or rows.n_columns**2 > min(
        2 * rows.n_values, MAX_MATRIX**2
    ):
        return inf
    return gram_seconds(rows) / pass_seconds(cost)


def sample_of(cost: Cost) -> Cost | None:
    """Return the cost on a sample of rows, if one is much cheaper and still telling."""
    rows = cost.rows
    row_values = max(rows.n_values / rows.n_rows, 1)
    n_values = SAMPLE_VALUES if rows.in_memory else REMOTE_SAMPLE_VALUES
    count = int(min(rows.n_rows / SAMPLE_SHARE, n_values / row_values))
    count = max(count, 6 * rows.n_columns, 2000)
    if count > rows.n_rows / 7 or rows.n_columns > MAX_MATRIX:
        return None
    return replace(cost, rows=rows.sample(count))


def plan(cost: Cost, sample: Cost | None = None, exact_only: bool = False) -> Ladder:
    """Lay out the models for `cost`. `exact_only` keeps just the best one."""
    step = pass_seconds(cost) + CALLS
    sources = [sample, cost] if sample else [cost]
    if cost.penalty.has_kink:
        rungs = [
            _rung(
                cost,
                source,
                gram_seconds(source.rows, FIRST_WORKING_SET),
                partial(ProximalModel, source),
            )
            for source in sources
        ]
    else:
        rungs = _smooth_rungs(cost, sources, step)
    return Ladder(rungs[-1:] if exact_only else rungs, step, cost.loss.is_quadratic)


def plan_row_space(space: RowSpaceCost) -> Ladder:
    """Lay out the models for a cost in the span of its rows."""
    step, rows = pass_seconds(space.cost), space.cost.rows
    build = partial(RowSpaceModel, space, space.kernel())
    rungs = [Rung(step, partial(build, False))]
    if (n_rows := rows.n_rows) <= MAX_MATRIX:
        seconds = n_rows * (rows.n_values + n_rows**2) * PRODUCT + 40 * n_rows**2 * READ
        rungs.append(Rung(seconds + 20 * rows.is_sparse * step, partial(build, True)))
    return Ladder(rungs, step, space.cost.loss.is_quadratic)


def _smooth_rungs(cost: Cost, sources: list[Cost], step: float) -> list[Rung]:
    rows, (n_scores, width) = cost.rows, cost.shape
    couples = cost.loss.couples_scores
    whitener = Whitener(rows.suits_single_gram)
    builders: list[tuple[Cost, float, Callable[[Point], Whitened | None]]] = []
    if width > 2 * rows.n_rows:
        cells = rows.n_rows * width
        if rows.n_rows <= MAX_MATRIX and (
            rows.n_values * 4 > cells or cells <= MAX_SPAN_CELLS
        ):
            seconds = 4 * CALLS + cells * (20 * rows.n_rows * PRODUCT + 20 * READ)
            builders.append((cost, seconds, partial(whiten_row_span, cost)))
            width = rows.n_rows + n_scores
    elif width <= MAX_MATRIX:
        for source in sources:
            build = partial(whitener, source, source is not cost)
            builders.append((source, gram_seconds(source.rows), build))
    rungs = [_rung(cost, *builder, exact=not couples) for builder in builders]

    side = (n_scores - 1) * width
    if couples and side <= MAX_MATRIX:
        single = rows.n_rows * side**2 > 1e7
        for source, seconds, shared in builders:
            n_rows = source.rows.n_rows
            if source is cost or n_rows >= 6 * side:
                seconds += 2 * CALLS + side * (n_rows + side / 2) * (
                    side * PRODUCT / 3 + 4 * READ
                )
                rungs.append(_rung(cost, source, seconds, Coupler(shared, single)))

    # Scaling columns would lose the least norm, so only a dear matrix is put off then.
    least_norm = cost.loss.is_quadratic and cost.penalty.is_zero
    dear = max(GRAM_PASSES * step, 0.2 if least_norm else 0)
    if not rungs or rungs[0].seconds > dear:
        rungs.insert(0, Rung(2 * step, partial(Diagonal, cost)))
    return rungs


def _rung(
    cost: Cost,
    source: Cost,
    seconds: float,
    build: Callable[[Point], Model | None],
    exact: bool = True,
) -> Rung:
    return Rung(
        seconds,
        build,
        is_exact=exact and source is cost,
        margin=min(cost.rows.total_weight / source.rows.total_weight, SAMPLE_SHARE),
        reach=source.largest_scores if exact and not cost.loss.is_quadratic else None,
    )
