"""Which curvature models suit a problem, from the cheapest to the best."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import inf

from sklearn_gd._curvature.coupled import Coupler
from sklearn_gd._curvature.model import Model
from sklearn_gd._curvature.prices import (
    CALLS,
    coupled_seconds,
    gram_seconds,
    kernel_seconds,
    pass_seconds,
    span_seconds,
)
from sklearn_gd._curvature.row_space import RowSpaceModel
from sklearn_gd._curvature.scaled import Scaler
from sklearn_gd._curvature.schedule import Option, Schedule
from sklearn_gd._curvature.whitened import (
    Whitened,
    whiten_columns,
    whiten_each_line,
    whiten_row_span,
)
from sklearn_gd._curvature.working_set import (
    FIRST_SIZE,
    MAX_SPARSE_FACE,
    build_working_set,
)
from sklearn_gd._data.rows import Rows
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.data_term import SAMPLE_ROWS_PER_COLUMN, DataTerm
from sklearn_gd._objective.losses.base import Loss
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.precision import MatrixPrecision
from sklearn_gd._objective.row_space import RowSpace

MAX_MATRIX = 4096  # the side of the largest matrix that is factored: 128 MB, and a second
# A model may have as many cells as X has values, or this many: 64 MB. One that is built
# for each class, which is a last resort, may have four times that.
MAX_SPARE_CELLS = 1 << 23

GRAM_PASSES = 18  # what scaling alone needs; a cheaper matrix is formed at the outset
BORDERS = 16, 128, 1024  # each costs about as much as all the steps and borders before it
BORDER_DELAY = 4  # times its price: it helps only if some columns stand out
LEAST_NORM_PASSES = 100  # to find the least norm again, after columns were scaled apart

Whitener = Callable[[Point], Whitened | None]


def gram_in_passes(rows: Rows, loss: Loss) -> float:
    """Price the Gram matrix in passes, if it can stand in for the rows."""
    if loss.is_quadratic and rows.n_columns**2 <= min(2 * rows.n_values, MAX_MATRIX**2):
        return gram_seconds(rows) / pass_seconds(rows, loss)
    return inf


def plan(objective: Objective, sample: DataTerm | None, eager: bool = False) -> Schedule:
    """Lay out the models for `objective`, and for a `sample` of its rows.

    If `eager`, the first has the best matrix that there is, or else a border.
    """
    data, step = (
        objective.data,
        pass_seconds(objective.data.rows, objective.data.loss) + CALLS,
    )
    sources = [sample, data] if sample else [data]
    if objective.penalty.is_smooth:
        options = _factored_options(objective, sources)
        if eager:
            options = options[-1:] or _scaled_options(objective, inf)[1:]
        if not (eager and options):
            options = (
                _scaled_options(objective, options[0].seconds if options else inf) + options
            )
    else:
        build = partial(build_working_set, objective)
        precision = MatrixPrecision()
        options = [
            Option(
                gram_seconds(s.rows, FIRST_SIZE),
                partial(build, s, precision, False),
                s is data,
            )
            for s in sources
        ]
        if data.shape[0] * data.shape[1] > MAX_SPARSE_FACE:
            seconds = 100 * step + options[-1].seconds
            options.append(Option(seconds, partial(build, data, precision, True), True))
    return Schedule(options, step, data.loss.is_quadratic)


def plan_row_space(space: RowSpace) -> Schedule:
    """Lay out the models for J in the span of the rows."""
    data = space.objective.data
    step, rows = pass_seconds(data.rows, data.loss), data.rows
    build = partial(RowSpaceModel, space, space.kernel())
    options = [Option(step, partial(build, False))]
    if rows.n_rows <= MAX_MATRIX:
        options.append(
            Option(kernel_seconds(rows) + 20 * rows.is_sparse * step, partial(build, True))
        )
    return Schedule(options, step, data.loss.is_quadratic)


def _factored_options(objective: Objective, sources: list[DataTerm]) -> list[Option]:
    data, penalty = objective
    rows, (n_scores, width) = data.rows, data.shape
    whiteners: list[tuple[DataTerm, float, Whitener]] = []
    if width > 2 * rows.n_rows and penalty.uniform_curvature is not None:
        cells = rows.n_rows * width
        if rows.n_rows <= MAX_MATRIX and cells <= max(4 * rows.n_values, MAX_SPARE_CELLS):
            whiteners.append(
                (data, span_seconds(rows), partial(whiten_row_span, objective))
            )
            width = rows.n_rows + n_scores
    elif width <= MAX_MATRIX:
        precision = MatrixPrecision()
        for source in sources:
            whiten = partial(whiten_columns, objective, source, precision)
            whiteners.append((source, gram_seconds(source.rows), whiten))
    options = [
        Option(
            seconds,
            partial(_model, objective, whiten),
            source is data and data.lines_share_hessian,
        )
        for source, seconds, whiten in whiteners
    ]
    side = (n_scores - data.loss.is_shift_invariant) * width
    if not data.lines_share_hessian and side <= MAX_MATRIX:
        options += [
            Option(
                seconds + coupled_seconds(source.rows, side),
                Coupler(objective, whiten),
                source is data,
            )
            for source, seconds, whiten in whiteners
            if source is data or source.rows.n_rows >= SAMPLE_ROWS_PER_COLUMN * side
        ]
    elif (
        not data.lines_share_hessian
        and options
        and n_scores * data.shape[1] ** 2 <= 4 * _spare_cells(rows)
    ):
        options.append(
            Option(n_scores * gram_seconds(rows), partial(whiten_each_line, objective))
        )
    return options


def _scaled_options(objective: Objective, matrix_seconds: float) -> list[Option]:
    """Return the models that come before one that takes `matrix_seconds`."""
    data, least_norm = objective.data, objective.wants_least_norm
    rows, step = data.rows, pass_seconds(data.rows, data.loss) + CALLS
    if matrix_seconds <= (GRAM_PASSES + LEAST_NORM_PASSES * least_norm) * step:
        return []
    scale = Scaler(objective)
    options = [Option(2 * step, partial(scale, 0, least_norm, False))]
    if not rows.is_sparse and matrix_seconds < inf:  # no dense column stands out
        return options
    room, n_scores = _spare_cells(rows) // data.shape[1], data.shape[0]
    for size in sorted({min(size, rows.n_columns, room) for size in BORDERS}):
        seconds = (
            4 * step
            + gram_seconds(rows, size)
            + pass_seconds(data.rows, data.loss, size + 1)
        )
        by_line = (
            not data.lines_share_hessian
            and len(options) > 1
            and n_scores * size <= 4 * room
        )
        seconds = (
            BORDER_DELAY * seconds * (n_scores if by_line else 1)
            + LEAST_NORM_PASSES * step * least_norm
        )
        if seconds < matrix_seconds:
            if least_norm and rows.n_columns > rows.n_rows and len(options) == 1:
                # With so much that has no effect, scaling columns apart is a last resort.
                options.append(Option(seconds, partial(scale, size, True, False)))
                seconds *= LEAST_NORM_PASSES
            options.append(
                Option(
                    max(seconds, options[-1].seconds), partial(scale, size, False, by_line)
                )
            )
    return options


def _spare_cells(rows: Rows) -> int:
    return max(rows.n_values, MAX_SPARE_CELLS)


def _model(objective: Objective, whiten: Whitener, point: Point) -> Model | None:
    whitened = whiten(point)
    return whitened.model(objective) if whitened else None
