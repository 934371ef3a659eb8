"""Give each fold and numeric rate a line, and take their textbook steps together."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from sklearn_gd._objective.penalty import Penalties
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._search.fitter import Fitter, FoldFit
from sklearn_gd._search.folds import Folds
from sklearn_gd._search.grid import Candidate
from sklearn_gd._solvers.diagnosis import Examiner
from sklearn_gd._solvers.gradient import gram_pays, survey
from sklearn_gd._solvers.settings import Fit
from sklearn_gd._together import prices
from sklearn_gd._together.textbook import TextbookDescents

MAX_LINES = 128  # more gain nothing, and each keeps its curve


def fit_at_rates(
    fitter: Fitter, folds: Folds, candidates: list[Candidate]
) -> Iterator[list[FoldFit]]:
    """Yield each fit on the regular folds as it ends, however that is."""
    if not (candidates and len(regular := np.flatnonzero(folds.is_regular))):
        return
    settings, prepared = fitter.settings(candidates[0].alpha), folds.prepared
    is_scaled = settings.direction == "scaled"
    data, coordinates = prepared.term(centred=is_scaled, double=True)
    term = folds.term(data, regular)
    if gram_pays(prepared, settings) and prices.fits_together(term, len(regular)):
        term = term.expanded()
    unit = fitter.unit.on(data.rows.n_columns).take(term.entry_columns)
    start = coordinates.enter(fitter.start(prepared)).reshape(term.shape)
    alone = [folds.alone(fold, needs_least_norm=False) for fold in regular.tolist()]

    candidates = sorted(candidates, key=lambda candidate: candidate[1:])
    count = max(min(MAX_LINES, prices.lines_in_memory(term)) // len(regular), 1)
    for batch in (candidates[i : i + count] for i in range(0, len(candidates), count)):
        examiners = [
            examiner for own in alone for examiner in _examiners(fitter, own, batch)
        ]
        among, places = np.divmod(np.arange(len(examiners)), len(batch))
        rates, l1, l2 = np.array(batch, dtype=float)[places].T
        totals, scales = folds.totals[regular[among]], None
        if is_scaled:
            scales = np.stack(
                [e.landscape.standardisation_in(coordinates) for e in examiners], 1
            )
        penalty = Penalties.of(unit, l2 / totals, l1 / totals)
        descents = TextbookDescents(term, among, rates, penalty, examiners, scales)
        for line, end in descents.run(
            np.tile(start, (len(among), 1, 1)), settings.max_iter
        ):
            theta = coordinates.leave(end.point.theta.reshape(data.shape))
            found = Fit(theta, end.curve, end.outcome, needs_double=True)
            yield [FoldFit(int(regular[among[line]]), batch[places[line]], found)]


def _examiners(
    fitter: Fitter, fold: PreparedData, batch: list[Candidate]
) -> Iterator[Examiner]:
    """Rates under one penalty share the fit that finds J*."""
    for _, group in groupby(batch, key=lambda candidate: candidate[1:]):
        alike = list(group)
        regularization = fitter.regularization(fold, alike[0])
        landscape = survey(
            fold, regularization, fitter.settings(alike[0].alpha), double=True
        )
        yield from (Examiner(landscape, float(candidate.alpha)) for candidate in alike)
