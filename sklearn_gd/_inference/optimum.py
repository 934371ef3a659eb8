"""Confirm a fit's optimum with the exact Hessian, and take the rows' sums there."""

from collections.abc import Callable
from math import inf, log
from typing import NamedTuple

import numpy as np

from sklearn_gd._data.block import Block
from sklearn_gd._data.pieces import Totals
from sklearn_gd._descent.loop import Outcome
from sklearn_gd._inference.information import Information
from sklearn_gd._inference.sandwich import Sandwich
from sklearn_gd._objective.coordinates import Coordinates
from sklearn_gd._objective.objective import Objective
from sklearn_gd._solvers.separation import LARGE_MARGIN
from sklearn_gd._solvers.settings import Fit
from sklearn_gd._types import Array, Floats

# A classifier's Hessian moves with θ, whose error is the root of this share of J.
TOLERANCE = 1e-13
PROMISE = 1e-8  # the share of J beyond which there is no table
MAX_ROUNDS = 5
ROUNDING = 30  # of a residual, in units of eps and of the terms in its score


class Optimum(NamedTuple):
    """The arrays have a line, or an entry, for each problem."""

    #: For three or more classes, the contrasts with the first, end to end.
    theta: Floats
    information: Information
    mean_losses: Floats
    #: The decrease in each of those that was left, or that rounding could hide.
    errors: Floats
    #: Marks the losses that are nothing but rounding.
    is_exact: Array
    meats: list[Floats]


def polished(
    objective: Objective,
    found: Fit,
    coordinates: Coordinates,
    sandwich: Callable[[Information], Sandwich | None],
) -> Optimum:
    """Take Newton steps until one is negligible. The first nearly always is."""
    data = objective.data
    rows, first = data.rows, int(data.loss.is_shift_invariant)
    theta, free_above = coordinates.enter(found.theta), _free_above(objective, found)
    theta -= first * theta[0]
    for count in range(MAX_ROUNDS):
        if count == 0 or not data.loss.is_quadratic:
            information = Information.at(objective, theta, free_above)
        lines, robust = information.lines, sandwich(information)
        losses, gradient, *sums = _sums(objective, theta, robust, len(information.diagonal))
        flat = theta[first:].reshape(len(losses), -1)  # a view
        whitened = gradient[first:].reshape(flat.shape) @ lines.T / rows.total_weight
        losses, left = losses / rows.total_weight, np.vecdot(whitened, whitened) / 2
        flat -= whitened @ lines
        rounding = (ROUNDING * rows.finest_eps) ** 2 * (flat**2 @ information.diagonal)
        if (left <= TOLERANCE * losses + rounding).all():
            break
    if not (left <= PROMISE * losses + rounding).all():
        raise ValueError(
            "The fit did not reach its optimum, so it has no standard errors. Look for "
            "extreme outliers, nearly dependent columns or classes that hardly overlap."
        )
    meats = [robust.meat(total) for total in sums] if robust else []
    errors = left + rounding + (ROUNDING * rows.finest_eps) ** 2 * losses
    if coordinates.target_origin is not None:
        rounding += (rows.finest_eps * coordinates.target_origin) ** 2
    is_exact = np.zeros(len(losses), dtype=bool)
    if data.loss.is_quadratic:  # where X's own rounding, as in float32, is noise too
        of_x = (flat[:, :-1] * data.column_eps) ** 2 @ information.diagonal[:-1]
        is_exact = losses <= rounding + of_x
    losses *= free_above > 0  # if every row can be separated, the loss has zero for a limit
    return Optimum(flat, information, losses, errors, is_exact, meats)


def _free_above(objective: Objective, found: Fit) -> float:
    """Return a margin that the fit has taken every separable row beyond."""
    rows = objective.data.rows
    if found.outcome is Outcome.CONVERGED or not objective.may_lack_minimum:
        return inf
    least_share = rows.least_weight / rows.total_weight
    if found.curve[-1] < log(2) * least_share:  # every row is on its own side
        return 0.0
    # Otherwise it went on until their losses were too small for its tolerance to see.
    return max(-log(100 * TOLERANCE / least_share), LARGE_MARGIN)


def _sums(
    objective: Objective, theta: Floats, sandwich: Sandwich | None, size: int
) -> Totals:
    """Add up each problem's loss, the gradient, and what a sandwich needs."""
    loss = objective.data.loss

    def sums(block: Block) -> Totals:
        block = block.on_host()
        losses, slopes = loss.value_and_slope(block.X.scores(theta), block.y, np)
        plain = block.weighted(losses).sum(axis=1), block.X.sums(block.weighted(slopes))
        return (*plain, *sandwich.of_block(block, slopes)) if sandwich else plain

    rows = objective.data.rows
    if sandwich is None:
        return rows.reduce(sums)
    width = 0 if rows.is_sparse else size
    return rows.for_scores(width // 4).reduce(sums, min_rows=2 * size)
