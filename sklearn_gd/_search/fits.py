"""Fit every candidate on every fold: together where that pays, and the rest alone."""

from collections import deque
from collections.abc import Iterator
from itertools import chain, groupby

import numpy as np

from sklearn_gd._descent.loop import Outcome
from sklearn_gd._search.along_paths import fit_along_paths
from sklearn_gd._search.at_rates import fit_at_rates
from sklearn_gd._search.fitter import Fitter, FoldFit
from sklearn_gd._search.folds import Folds
from sklearn_gd._search.grid import Candidate, Path, only
from sklearn_gd._types import Floats


def fit_all(fitter: Fitter, folds: Folds, paths: list[Path]) -> Iterator[list[FoldFit]]:
    """Yield the fits on each usable fold, in batches that ended at the same time."""
    # The passes over a sparse X cost less than those over a dense basis of its rows.
    is_sparse = fitter.data.prepared.all_rows.is_sparse
    for own, some in [(fitter, paths)] if is_sparse else fitter.by_basis(paths):
        if own is fitter:
            yield from _fit(fitter, folds, some)
            continue
        for batch in _fit(own, Folds(own.data, folds.splits, tame=True), some):
            thetas = own.to_user(np.array([found.fit.theta for found in batch]))
            yield [
                found._replace(fit=found.fit._replace(theta=theta))
                for found, theta in zip(batch, thetas, strict=True)
            ]


def _fit(fitter: Fitter, folds: Folds, paths: list[Path]) -> Iterator[list[FoldFit]]:
    # With no penalty there may be many optima or none, which a single fit sorts out.
    penalised = only(paths, lambda c: fitter.is_accelerated(c) and c.is_penalised)
    together = chain(
        fit_at_rates(fitter, folds, [c for c in chain(*paths) if c.alpha != "auto"]),
        fit_along_paths(fitter, folds, only(penalised, fitter.is_smooth)),
        fit_along_paths(fitter, folds, only(penalised, lambda c: not fitter.is_smooth(c))),
    )
    done: set[tuple[int, Candidate]] = set()
    last: dict[int, Floats] = {}
    for batch in together:
        done.update(found[:2] for found in batch)
        last |= {fold: fit.theta for fold, _, fit in batch if fit.gap < np.inf}
        yield batch
    for fold in np.flatnonzero(folds.is_usable).tolist():
        left = [candidate for candidate in chain(*paths) if (fold, candidate) not in done]
        yield from _fit_alone(fitter, folds, fold, left, last.get(fold))


def _fit_alone(
    fitter: Fitter, folds: Folds, fold: int, candidates: Path, last: Floats | None
) -> Iterator[list[FoldFit]]:
    """Fit one after another, from the last optimum where the start does not matter."""
    for is_penalised, group in groupby(candidates, key=lambda c: c.is_penalised):
        prepared = folds.alone(fold, needs_least_norm=not is_penalised)
        optima = deque([] if last is None else [last], maxlen=3)
        for candidate in group:
            start = None
            if optima and is_penalised and fitter.is_accelerated(candidate):
                is_foretold = len(optima) == 3 and fitter.is_smooth(candidate)
                start = _foretold(*optima) if is_foretold else optima[-1]
            found = fitter.fit(prepared, candidate, start)
            if found.outcome is Outcome.CONVERGED:
                optima.append(found.theta)
            yield [FoldFit(fold, candidate, found)]


def _foretold(first: Floats, second: Floats, third: Floats) -> Floats:
    """Go on from three optima, by a stride that shrinks as the last one did."""
    before, last = second - first, third - second
    ratio = np.fmin(np.linalg.norm(last[:, :-1]) / np.linalg.norm(before[:, :-1]), 1.0)
    return np.asarray(third + ratio * last)
