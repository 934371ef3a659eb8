"""Which curvature models suit a problem, from the cheapest to the best."""

from collections.abc import Callable
from functools import partial
from math import inf, log

from sklearn_gd._curvature.coupled import Coupler
from sklearn_gd._curvature.eliminated import eliminate
from sklearn_gd._curvature.model import Model
from sklearn_gd._curvature.prices import (
    CALLS,
    coupled_seconds,
    elimination_seconds,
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
from sklearn_gd._curvature.working_set import MAX_SPARSE_FACE
from sklearn_gd._curvature.working_set_builder import FIRST_SIZE, WorkingSetBuilder
from sklearn_gd._data.layout import Layout
from sklearn_gd._data.rows import Rows
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._objective.losses.base import Loss
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.precision import MatrixPrecision
from sklearn_gd._objective.row_space import RowSpace
from sklearn_gd._objective.sampling import SAMPLE_ROWS_PER_COLUMN
from sklearn_gd._objective.typical import looks_uncorrelated
from sklearn_gd._types import EPS

MAX_MATRIX = 4096  # the side of the largest matrix that is factored: 128 MB, and a second
MAX_SPARE_CELLS = 1 << 23  # a model may have as many cells as X has values, or 64 MB
BY_LINE_SHARE = 4  # and one for each class, which is a last resort, so many times that
# To eliminate a group pays among so many columns, if it leaves at most this share.
MIN_TABLE_COLUMNS, MAX_LEFT_SHARE = 300, 0.6
ROUGH_SHARE = 0.6  # about the share of rows on which a class has curvature

GRAM_PASSES = 18  # what scaling alone needs; a cheaper matrix is formed at the outset
# Between uncorrelated columns a matrix saves few steps, unless it is exact and constant.
# So one whose price in passes is within this range is put off, as if it cost the most.
IDLE_MATRIX_PASSES = 3, 24
SCALING_PASSES = 8  # beyond its steps: to find the scales, and to be clearly the sooner
# Dense columns lose curvature at about one rate, so their scales go stale late.
DENSE_STALE_FACTOR = 0.25
BORDERS = 16, 128, 1024  # each costs about as much as all the steps and borders before it
BORDER_DELAY = 4  # times its price: it helps only if some columns stand out
LEAST_NORM_PASSES = 100  # to find the least norm again, after columns were scaled apart

type Whitener = Callable[[Point], Whitened | None]


def gram_in_passes(rows: Rows, loss: Loss) -> float:
    """Price the Gram matrix in passes, if it can stand in for the rows."""
    if loss.is_quadratic and rows.n_columns**2 <= min(2 * rows.n_values, MAX_MATRIX**2):
        return gram_seconds(rows) / pass_seconds(rows, loss)
    return inf


def scaling_suffices(objective: Objective, tol: float) -> bool:
    """Whether steps on scaled columns should fit least squares sooner than a Gram matrix.

    Between uncorrelated columns, each step cuts the gap by about columns/rows. A proof
    without a matrix needs it cut to tol⁴.
    """
    (data, penalty), rows = objective, objective.data.rows
    if not (penalty.is_smooth and 0 < rows.n_columns < rows.n_rows):
        return False
    steps = 4 * log(max(tol, EPS**0.5)) / log(rows.n_columns / rows.n_rows)
    is_sooner = SCALING_PASSES + steps < gram_in_passes(rows, data.loss) < inf
    return is_sooner and looks_uncorrelated(rows, scaled=not objective.wants_least_norm)


def plan(
    objective: Objective,
    sample: DataTerm | None,
    eager: bool = False,
    by_scaling: bool = False,
) -> Schedule:
    """Lay out the models for `objective`, and for a `sample` of its rows.

    If `eager`, the first has the best matrix that there is, or else a border. If
    `by_scaling`, it has no matrix, however cheap that is.
    """
    data = objective.data
    sources = [sample, data] if sample else [data]
    if not objective.penalty.is_smooth:
        options = _working_set_options(objective, sources)
    elif (options := _factored_options(objective, sources)) and eager:
        options = options[-1:]
    elif by_scaling:
        options = [_scaling(objective, Scaler(objective)), *options]
    else:
        options = _put_off_if_idle(objective, options)
        matrix_seconds = options[0].seconds if options else inf
        options = _scaled_options(objective, matrix_seconds)[eager:] + options
    return Schedule(options, _step_seconds(data), data)


def plan_row_space(space: RowSpace, eager: bool = False) -> Schedule:
    """Lay out the models for J in the span of the rows: if `eager`, only the best."""
    data = space.objective.data
    step, rows = pass_seconds(data.rows, data.loss), data.rows
    build = partial(RowSpaceModel, space, space.kernel())
    options = [Option(step, partial(build, False))]
    if rows.n_rows <= MAX_MATRIX:
        options.append(
            Option(kernel_seconds(rows) + 20 * rows.is_sparse * step, partial(build, True))
        )
    return Schedule(options[-1:] if eager else options, step, data)


def _working_set_options(objective: Objective, sources: list[DataTerm]) -> list[Option]:
    data, builder, options = objective.data, WorkingSetBuilder(objective), []
    for source in sources:
        build = partial(builder, source, False)
        options.append(Option(gram_seconds(source.rows, FIRST_SIZE), build, source is data))
    if data.shape[0] * data.shape[1] > MAX_SPARSE_FACE:
        build = partial(builder, data, True)
        options.append(options[-1]._replace(build=build))  # the model says when it pays
        if builder.band is not None:  # a last resort, which keeps more digits
            options.append(Option(inf, partial(build, dense=True), True))
    return options


def _factored_options(objective: Objective, sources: list[DataTerm]) -> list[Option]:
    data = objective.data
    whiteners, rank = _whiteners(objective, sources)
    options = [
        Option(
            seconds,
            partial(_model, objective, whiten),
            source is data and data.lines_share_hessian,
        )
        for source, seconds, whiten in whiteners
    ]
    if eliminated := _eliminated_option(objective):
        options = [o for o in options[:-1] if o.seconds < eliminated.seconds] + [eliminated]
    if data.lines_share_hessian or not whiteners:
        return options
    side = (data.shape[0] - data.loss.is_shift_invariant) * rank
    if not eliminated:
        options += _by_line_options(objective, side)
    if side <= MAX_MATRIX:
        for source, seconds, whiten in whiteners:
            if source is data or source.rows.n_rows >= SAMPLE_ROWS_PER_COLUMN * side:
                seconds += coupled_seconds(source.rows, side)
                options.append(Option(seconds, Coupler(objective, whiten), source is data))
    return options


def _by_line_options(objective: Objective, side: int) -> list[Option]:
    """Return the models with a matrix for each class, where a coupled one has this side."""
    rows, (n_scores, width), options = objective.data.rows, objective.data.shape, []
    if n_scores * width**2 > BY_LINE_SHARE * _spare_cells(rows):
        return []
    build, seconds = partial(whiten_each_line, objective), n_scores * gram_seconds(rows)
    is_cheaper = ROUGH_SHARE * seconds < coupled_seconds(rows, side)
    # Separation is recognised sooner with the coupled model.
    if (side > MAX_MATRIX or is_cheaper) and not objective.may_lack_minimum:
        options.append(Option(ROUGH_SHARE * seconds, partial(build, MatrixPrecision())))
    if side > MAX_MATRIX:
        precision = MatrixPrecision(tries_single=False)
        options.append(Option(2 * seconds, partial(build, precision)))
    return options


def _eliminated_option(objective: Objective) -> Option | None:
    """Return the model for a sparse table that is mostly one category's levels."""
    data = objective.data
    rows, n_lines = data.rows, 1 if data.lines_share_hessian else data.shape[0]
    if not rows.is_sparse or data.gram is not None or rows.n_columns < MIN_TABLE_COLUMNS:
        return None
    room = (_spare_cells(rows) / 2 / n_lines) ** 0.5
    most_left = min(MAX_LEFT_SHARE * rows.n_columns, room, MAX_MATRIX)
    if (layout := Layout.find(rows, int(most_left))) is None:
        return None
    seconds = n_lines * elimination_seconds(rows, layout)
    return Option(seconds, partial(eliminate, objective, layout), n_lines == 1)


def _whiteners(
    objective: Objective, sources: list[DataTerm]
) -> tuple[list[tuple[DataTerm, float, Whitener]], int]:
    """Return each way to whiten all the columns, with its price, and their rank."""
    data, penalty = objective
    rows, (n_scores, width) = data.rows, data.shape
    if width > 2 * rows.n_rows and penalty.uniform_curvature is not None:
        # A dense basis of the rows may take four times the memory of a sparse X.
        if rows.n_rows > MAX_MATRIX or rows.n_rows * width > max(
            4 * rows.n_values, MAX_SPARE_CELLS
        ):
            return [], 0
        return [
            (data, span_seconds(rows), partial(whiten_row_span, objective))
        ], rows.n_rows + n_scores
    if width > MAX_MATRIX:
        return [], 0
    precision = MatrixPrecision()
    return [
        (s, gram_seconds(s.rows), partial(whiten_columns, objective, s, precision))
        for s in sources
    ], width


def _put_off_if_idle(objective: Objective, options: list[Option]) -> list[Option]:
    data, penalty = objective
    least, most = (passes * _step_seconds(data) for passes in IDLE_MATRIX_PASSES)
    if (
        data.loss.is_quadratic
        or not (penalty.has_l2 and options and least < options[0].seconds < most)
        or not looks_uncorrelated(data.rows)
    ):
        return options
    delay = most / options[0].seconds
    return [option._replace(seconds=delay * option.seconds) for option in options]


def _scaled_options(objective: Objective, matrix_seconds: float) -> list[Option]:
    """Return the models that come before one that takes `matrix_seconds`."""
    data, least_norm = objective.data, objective.wants_least_norm
    rows, step, (n_scores, width) = data.rows, _step_seconds(data), data.shape
    restoring = LEAST_NORM_PASSES * step * least_norm
    # Sparse columns differ most in size, so one scale for all is slowest there.
    if matrix_seconds <= GRAM_PASSES * step + restoring * (3 if rows.is_sparse else 1):
        return []
    scale = Scaler(objective)
    options = [_scaling(objective, scale)]
    if not rows.is_sparse and matrix_seconds < inf:  # no dense column stands out
        return options
    room, last_resort = _spare_cells(rows) // width, []
    for size in sorted({min(size, rows.n_columns, room) for size in BORDERS}):
        is_first = len(options) == 1
        by_line = (
            not (is_first or data.lines_share_hessian)
            and n_scores * size <= BY_LINE_SHARE * room
        )
        build = (
            4 * step + gram_seconds(rows, size) + pass_seconds(rows, data.loss, size + 1)
        )
        seconds = BORDER_DELAY * build * (n_scores if by_line else 1) + restoring
        if seconds >= matrix_seconds:
            break
        build_apart = partial(scale, size, False, by_line)
        if least_norm and rows.n_columns > rows.n_rows:
            # With so much that has no effect, scaling columns apart is a last resort.
            options.append(Option(seconds, partial(scale, size, True, False)))
            seconds = max(LEAST_NORM_PASSES * options[1].seconds, seconds)
            last_resort = [Option(seconds, build_apart)]
        else:
            options.append(Option(max(seconds, options[-1].seconds), build_apart))
    return options + last_resort


def _scaling(objective: Objective, scale: Scaler) -> Option:
    build = partial(scale, 0, objective.wants_least_norm, False)
    option = Option(2 * _step_seconds(objective.data), build)
    is_sparse = objective.data.rows.is_sparse
    return option if is_sparse else option._replace(stale_factor=DENSE_STALE_FACTOR)


def _step_seconds(data: DataTerm) -> float:
    return pass_seconds(data.rows, data.loss) + CALLS


def _spare_cells(rows: Rows) -> int:
    return max(rows.n_values, MAX_SPARE_CELLS)


def _model(objective: Objective, whiten: Whitener, point: Point) -> Model | None:
    whitened = whiten(point)
    return whitened.model(objective) if whitened else None
