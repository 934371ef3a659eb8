"""Send lines down the paths of a grid, each optimum being the start for the next.

A path is cut into legs. Each leg gets a team of lines, one for each fold, and as many
teams set out together as make a step worth its fixed costs.
"""

from collections.abc import Iterator

import numpy as np

from sklearn_gd._descent.loop import Outcome
from sklearn_gd._objective.coordinates import Coordinates
from sklearn_gd._objective.penalty import Penalties
from sklearn_gd._search.fitter import Fitter, FoldFit
from sklearn_gd._search.folds import Folds
from sklearn_gd._search.grid import Path
from sklearn_gd._solvers.convergence import Tolerance
from sklearn_gd._solvers.settings import Fit
from sklearn_gd._together import prices
from sklearn_gd._together.hessians import Lines
from sklearn_gd._together.paths import Paths
from sklearn_gd._together.term import FoldTerm
from sklearn_gd._types import Array

LEAST_LEG = 5  # candidates: the first of a leg has no warm start


def fit_along_paths(
    fitter: Fitter, folds: Folds, paths: list[Path]
) -> Iterator[list[FoldFit]]:
    """Yield the fits whose gap was proved. The paths are all smooth, or none is."""
    if not (paths and len(regular := np.flatnonzero(folds.is_regular))):
        return
    is_smooth, n_candidates = fitter.is_smooth(paths[0][0]), sum(map(len, paths))
    data, coordinates = folds.prepared.without_empty_columns().term(
        centred=True, double=True
    )
    if not (count := prices.folds_at_once(folds.term(data, regular), is_smooth)):
        return
    for some in np.split(regular, range(count, len(regular), count)):
        term = folds.term(data, some)
        term = term.expanded() if prices.keeps_grams(term, n_candidates) else term
        n_teams = prices.teams_at_once(term, is_smooth)
        length = max(-(-n_candidates // n_teams), LEAST_LEG)
        legs = [path[i : i + length] for path in paths for i in range(0, len(path), length)]
        legs.sort(key=len, reverse=True)
        for first in range(0, len(legs), n_teams):
            yield from _walk(
                fitter, folds, some, term, coordinates, legs[first : first + n_teams]
            )


def _walk(
    fitter: Fitter,
    folds: Folds,
    some: Array,
    term: FoldTerm,
    coordinates: Coordinates,
    legs: list[Path],
) -> Iterator[list[FoldFit]]:
    """A line that fails drops out, and leaves the rest of its leg to single fits."""
    data, settings = term.data, fitter.settings("auto")
    lines = Lines(*np.divmod(np.arange(len(some) * len(legs)), len(legs)))
    fold_of, team_of = some[lines.folds].tolist(), lines.teams.tolist()
    unit = fitter.unit.on(data.rows.n_columns, coordinates.columns)
    start = np.zeros((len(fold_of), *data.shape))
    start[..., -1] = 0.0 if data.loss.is_quadratic else data.best_intercept
    tolerance = Tolerance.of(data, settings.tol, 0.0, has_l2=True)
    paths = Paths(term, lines, unit.project(start).reshape(-1, *term.shape), tolerance)
    unit, is_alive = unit.take(term.entry_columns), np.ones(len(fold_of), dtype=bool)

    for place in range(len(legs[0])):
        candidates = [leg[min(place, len(leg) - 1)] for leg in legs]
        is_alive &= np.array([place < len(leg) for leg in legs])[lines.teams]
        l1, l2 = np.array([c[1:] for c in candidates])[team_of].T / folds.totals[fold_of]
        theta, curves, gaps = paths.descend(Penalties.of(unit, l2, l1), is_alive)
        is_alive &= (gaps < np.inf) & [len(c) <= settings.max_iter + 1 for c in curves]
        if not is_alive.any():
            return
        theta = coordinates.leave(theta.reshape(start.shape))
        fitter.unit.project(theta)  # for the empty columns
        yield [
            FoldFit(
                fold_of[i],
                candidates[team_of[i]],
                Fit(theta[i], curves[i], Outcome.CONVERGED, gaps[i], needs_double=True),
            )
            for i in np.flatnonzero(is_alive).tolist()
        ]
