"""Leave-one-out predictions of ridge regression, from one decomposition.

To leave a row out is a change of rank one. Its residual then grows by 1/(1 - h), where h
is its leverage in the fit to all rows.
"""

from __future__ import annotations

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
MAX_SCORES = 1 << 22  # that are held at once


class LeftOut(NamedTuple):
    """The results under some of the strengths."""

    #: Their positions among all.
    places: Array
    #: By output, strength and row.
    predictions: Floats
    #: By strength and row: marks the leverages that are too near to one.
    is_doubtful: Array
    n_nonzero: Array


def leave_one_out(
    prepared: PreparedData, unit: Regularization, l2: Floats
) -> Iterator[LeftOut]:
    """Predict each row from the others, under each strength in the user's units."""
    prepared = replace(prepared, has_weightless_rows=False)  # they need predictions too
    data, coordinates = prepared.term(centred=True, double=True)
    data, l2 = data.expanded, l2 / prepared.total_weight
    ridge, waiting = (
        unit.on(data.rows.n_columns, prepared.columns).curvature,
        np.argsort(l2),
    )
    assert data.anchor
    while len(waiting):
        least = l2[waiting[0]]
        lines, of_ridge, inflation = _decomposed(data, least * ridge, ridge)
        ranges = (l2[waiting] - least) * of_ridge.max(initial=0.0)
        # With no penalty, the lines leave out the directions that only a penalty decides.
        count = np.count_nonzero(ranges <= MAX_RANGE if least else l2[waiting] == 0)
        count = min(count, max(MAX_SCORES // (data.rows.n_rows * data.rows.n_scores), 1))
        places, waiting = waiting[:count], waiting[count:]
        shrinkage = 1 / (1 + (l2[places, None] - least) * of_ridge)
        coefficients = shrinkage * -(data.anchor.gradient @ lines.T)[:, None, :]
        predictions, room = _predicted(data, lines, coefficients, shrinkage)
        if coordinates.target_origin is not None:
            predictions += coordinates.target_origin[:, None, None]
        error = ROUNDING * (inflation + ranges[:count, None])
        n_nonzero = np.count_nonzero((coefficients @ lines)[..., :-1], axis=(0, 2))
        yield LeftOut(places, predictions, ~(error < MAX_ERROR * room), n_nonzero)


def _decomposed(
    data: DataTerm, ridge: Floats, unit: Floats
) -> tuple[Floats, Floats, float]:
    """Return lines that whiten the Hessian, and on which a `unit` ridge is diagonal too.

    Also return that diagonal, and how much the lines magnify rounding.
    """
    hessian = Hessian(data, np.zeros(data.shape), ridge)
    matrix = hessian.matrix()
    lines = whiten_hessian(hessian, matrix).lines
    inflation = float((np.vecdot(lines.T, lines.T) * matrix.diagonal()).max())
    whitened = hessian.measure(lines)[1] if inflation > MAX_INFLATION else None
    of_ridge, turn = eigh(lines * unit @ lines.T, whitened, check_finite=False)
    return (
        turn.T @ lines,
        of_ridge.clip(0),
        inflation if whitened is None else inflation**0.5,
    )


def _predicted(
    data: DataTerm, lines: Floats, coefficients: Floats, shrinkage: Floats
) -> tuple[Floats, Floats]:
    """Return the predictions, and 1 - h."""
    total = data.rows.total_weight

    def predict(block: Block) -> tuple[list[Floats], list[Floats]]:
        features, y = block.X.times(lines), block.y[:, None, :]
        residuals = y - coefficients @ features
        room = 1 - block.weighted(shrinkage @ np.square(features, out=features)) / total
        return [y - residuals / room], [room]

    predictions, room = data.rows.for_scores(len(lines) // 4 + len(shrinkage)).reduce(
        predict
    )
    return np.concatenate(predictions, axis=2), np.concatenate(room, axis=1)
