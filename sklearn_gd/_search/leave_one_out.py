"""Leave-one-out predictions of ridge regression, from one decomposition.

To leave a row out is a change of rank one. Its residual then grows by 1/(1 - h), where h
is its leverage in the fit to all rows.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from sklearn_gd._curvature.hessian import Hessian, whiten_hessian
from sklearn_gd._data.block import Block
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._types import EPS, Array, Floats

# One decomposition serves the strengths that raise no curvature by more than this factor.
MAX_RANGE = 1e6
# Past this variance inflation factor, a whitening is measured again on the rows.
MAX_INFLATION = 1e4
ROUNDING = 10 * EPS  # of a leverage, at the least
MAX_ERROR = 1e-6  # in a residual, relatively, past which the row needs a fit of its own
MAX_SCORES = 1 << 21  # that are held at once


class LeftOut(NamedTuple):
    """The results under some of the strengths."""

    #: Their positions among all.
    places: Array
    #: By output, strength and row.
    predictions: Floats
    #: By strength and row: marks the leverages that are too near to one.
    is_doubtful: Array
    #: The fits to all rows.
    thetas: Floats


def leave_one_out(
    prepared: PreparedData, unit: Regularization, l2: Floats
) -> Iterator[LeftOut]:
    """Predict each row from the others, under each strength in the user's units."""
    prepared = replace(prepared, has_weightless_rows=False)  # they need predictions too
    data, coordinates = prepared.term(centred=True, double=True)
    data, l2 = data.expanded, l2 / prepared.total_weight
    ridge = unit.on(data.rows.n_columns, prepared.columns).curvature
    waiting = np.argsort(l2)
    assert data.anchor
    while len(waiting):
        least = l2[waiting[0]]
        lines, of_ridge, inflation = _decomposed(data, least * ridge, ridge)
        ranges = (l2[waiting] - least) * of_ridge.max(initial=0.0)
        # With no penalty, the lines leave out the directions that only a penalty decides.
        count = int(np.sum(ranges <= MAX_RANGE if least else l2[waiting] == 0))
        count = min(count, max(MAX_SCORES // (data.rows.n_rows * data.rows.n_scores), 1))
        places, waiting = waiting[:count], waiting[count:]
        shrinkage = 1 / (1 + (l2[places, None] - least) * of_ridge)
        coefficients = shrinkage * -(data.anchor.gradient @ lines.T)[:, None, :]
        predictions, room, magnified = _predicted(
            data, lines, coefficients, shrinkage, inflation
        )
        if coordinates.target_origin is not None:
            predictions += coordinates.target_origin[:, None, None]
        error = ROUNDING * (1 + magnified + ranges[:count, None])
        thetas = coordinates.leave((coefficients @ lines).transpose(1, 0, 2))
        yield LeftOut(places, predictions, ~(error < MAX_ERROR * room), thetas)


def _decomposed(
    data: DataTerm, ridge: Floats, unit: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return lines that whiten the Hessian, and on which a `unit` ridge is diagonal too.

    Also return that diagonal, and how much each line magnifies rounding.
    """
    hessian = Hessian(data, np.zeros(data.shape), ridge)
    matrix = hessian.matrix()
    lines = whiten_hessian(hessian, matrix).lines
    is_weak = (lines**2 @ matrix.diagonal()).max() > MAX_INFLATION
    whitened = hessian.measure(lines)[1] if is_weak else None
    of_ridge, turn = eigh(lines * unit @ lines.T, whitened, check_finite=False)
    lines = turn.T @ lines
    return (
        lines,
        of_ridge.clip(0),
        (lines**2 @ matrix.diagonal()) ** (0.5 if is_weak else 1),
    )


def _predicted(
    data: DataTerm,
    lines: Floats,
    coefficients: Floats,
    shrinkage: Floats,
    inflation: Floats,
) -> list[Floats]:
    """Return the predictions, 1 - h, and how much h magnifies rounding."""
    factors = np.stack([shrinkage, shrinkage * inflation]) / data.rows.total_weight

    def predict(block: Block) -> tuple[list[Floats], ...]:
        features, y = block.X.times(lines), block.y[:, None, :]
        residuals = y - coefficients @ features
        leverage, magnified = block.weighted(factors @ np.square(features, out=features))
        return [y - residuals / (1 - leverage)], [1 - leverage], [magnified]

    rows = data.rows.for_scores(len(lines) // 4 + len(shrinkage))
    return [np.concatenate(parts, axis=-1) for parts in rows.reduce(predict)]
