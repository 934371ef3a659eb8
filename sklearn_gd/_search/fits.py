"""Fit every candidate on every fold: together where that pays, and the rest alone."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np

from sklearn_gd._caching import cached_property
from sklearn_gd._descent.loop import Outcome
from sklearn_gd._input.training_set import TrainingSet
from sklearn_gd._objective.penalty import Penalties, Penalty, Regularization
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._search.folds import Folds, is_tame
from sklearn_gd._search.grid import Candidate
from sklearn_gd._search.span import RowSpan
from sklearn_gd._solvers import fit
from sklearn_gd._solvers.convergence import Tolerance
from sklearn_gd._solvers.diagnosis import Examiner
from sklearn_gd._solvers.gradient import gram_pays, survey
from sklearn_gd._solvers.settings import Fit, Settings
from sklearn_gd._together import prices
from sklearn_gd._together.newton import Lines
from sklearn_gd._together.paths import Paths
from sklearn_gd._together.textbook import TextbookDescents
from sklearn_gd._types import Array, Floats

MAX_TEXTBOOK_LINES = 128  # more gain nothing, and each keeps its curve


class FoldFit(NamedTuple):
    """One candidate on one of a group's folds."""

    fold: int
    candidate: Candidate
    fit: Fit


#: Fits that ended at the same time.
Batch = list[FoldFit]


@dataclass(frozen=True)
class Fitter:
    """The data, and all that the plain estimator would do with a candidate."""

    data: TrainingSet
    #: The penalty at strengths of one.
    unit: Regularization
    settings: Callable[[Any], Settings]
    start: Callable[[PreparedData], Floats]

    @cached_property
    def is_tame(self) -> bool:
        """Whether a weight of zero is enough to hold a row out."""
        return is_tame(self.data)

    @cached_property
    def span(self) -> RowSpan | None:
        """The rows in a basis of their span, if they are few."""
        return RowSpan.if_wide(self.data, self.unit) if self.is_tame else None

    def in_span(self, candidate: Candidate) -> bool:
        """Whether the span can stand in for X."""
        is_ridge = candidate.l2 and not candidate.l1
        # Plain gradient steps from zero are the same in any orthonormal basis.
        is_alike = self.is_accelerated(candidate) or (
            self.settings(candidate.alpha).direction == "gradient" and self._starts_at_zero
        )
        return bool(
            is_ridge and is_alike and self.span and candidate.l2 >= self.span.least_l2
        )

    @cached_property
    def _starts_at_zero(self) -> bool:
        return not self.start(self.data.prepared).any()

    def is_accelerated(self, candidate: Candidate) -> bool:
        """Whether only the optimum matters, and not the way there."""
        return self.settings(candidate.alpha).direction == "accelerated"

    @cached_property
    def is_bounded(self) -> bool:
        """Whether the coefficients have bounds."""
        return self.unit.on(self.data.prepared.all_rows.n_columns).is_bounded

    @cached_property
    def n_coefficients(self) -> int:
        """How many coefficients ridge leaves away from zero: those of columns in use."""
        rows = self.data.prepared.rows
        (squares,) = rows.reduce(
            lambda b: (b.X.converted(False).square_sums(np.ones((1, b.X.shape[0]))),)
        )
        return rows.n_scores * int(np.count_nonzero(squares[0, :-1]))

    def by_basis(
        self, paths: list[list[Candidate]]
    ) -> Iterator[tuple[Fitter, list[list[Candidate]]]]:
        """Share the candidates between a fitter in the span of the rows, and this one."""
        if small := only(paths, self.in_span):
            assert self.span
            unit = Regularization(float(np.max(self.unit.l2)))
            yield (
                Fitter(self.span.data, unit, self.settings, lambda p: np.zeros(p.shape)),
                small,
            )
        if rest := only(paths, lambda candidate: not self.in_span(candidate)):
            yield self, rest

    def fits(self, folds: Folds, paths: list[list[Candidate]]) -> Iterator[Batch]:
        """Fit each candidate on each usable fold. `paths` has them in a good order."""
        # The passes over a sparse X cost less than those over a dense basis of its rows.
        is_sparse = self.data.prepared.all_rows.is_sparse
        for fitter, some in [(self, paths)] if is_sparse else self.by_basis(paths):
            if fitter is self:
                yield from self._fits(folds, some)
                continue
            assert self.span
            for batch in fitter._fits(Folds(fitter.data, folds.splits, tame=True), some):
                thetas = self.span.coefficients(
                    np.vstack([found.fit.theta for found in batch])
                )
                yield [
                    found._replace(fit=found.fit._replace(theta=theta))
                    for found, theta in zip(
                        batch, np.split(thetas, len(batch)), strict=True
                    )
                ]

    def fit(
        self, prepared: PreparedData, candidate: Candidate, start: Floats | None = None
    ) -> Fit:
        """Make one fit, as the plain estimator would."""
        regularization = self._regularization(prepared, *candidate[1:])
        start = self.start(prepared) if start is None else start
        return fit(prepared, regularization, start, self.settings(candidate.alpha))

    def _fits(self, folds: Folds, paths: list[list[Candidate]]) -> Iterator[Batch]:
        done: set[tuple[int, Candidate]] = set()
        last: dict[int, Floats] = {}
        for batch in self._together(folds, paths):
            done.update(found[:2] for found in batch)
            last |= {
                found.fold: found.fit.theta for found in batch if found.fit.gap < np.inf
            }
            yield batch
        for fold in np.flatnonzero(folds.is_usable).tolist():
            left = [c for c in chain(*paths) if (fold, c) not in done]
            yield from self._alone(folds, fold, left, last.get(fold))

    def _together(self, folds: Folds, paths: list[list[Candidate]]) -> Iterator[Batch]:
        if not len(regular := np.flatnonzero(folds.is_regular)):
            return
        if at_rates := [c for c in chain(*paths) if self.settings(c.alpha).rate]:
            yield from self._at_rates(folds, regular, at_rates)
        # With no penalty there may be many optima or none, which a single fit sorts out.
        paths = only(paths, lambda c: self.is_accelerated(c) and bool(c.l1 or c.l2))
        if not paths:
            return
        prepared = folds.prepared.without_empty_columns()
        unit = self.unit.on(prepared.rows.n_columns, prepared.columns)
        for is_smooth in (True, False):
            alike = only(paths, lambda c: is_smooth == (not (c.l1 or unit.is_bounded)))  # noqa: B023
            whole = folds.term(prepared, regular, centred=True)[0]
            if alike and (count := prices.folds_at_once(whole, is_smooth)):
                for some in np.split(regular, range(count, len(regular), count)):
                    yield from self._along_paths(folds, prepared, unit, some, alike)

    def _along_paths(
        self,
        folds: Folds,
        prepared: PreparedData,
        unit: Penalty,
        some: Array,
        paths: list[list[Candidate]],
    ) -> Iterator[Batch]:
        """Cut the paths into legs, and send a team of lines, one for each fold, down each."""
        term, coordinates = folds.term(prepared, some, centred=True)
        data, settings = term.data, self.settings("auto")
        tolerance = Tolerance.of(data, settings.tol, 0.0, has_l2=True)
        if prices.keeps_grams(term, sum(map(len, paths))):
            term = term.expanded()
        start = np.zeros(data.shape)
        start[:, -1] = 0.0 if data.loss.is_quadratic else data.best_intercept
        start, unit = unit.project(start).reshape(term.shape), unit.take(term.entry_columns)
        for legs in _legs(
            paths, prices.teams_at_once(term, not (paths[0][0].l1 or unit.is_bounded))
        ):
            lines = Lines(*np.divmod(np.arange(len(some) * len(legs)), len(legs)))
            starts = np.tile(start, (len(lines.folds), 1, 1))
            descents = Paths(term, lines, starts, tolerance.tol, tolerance.aim)
            totals, is_alive = folds.totals[some[lines.folds]], np.ones(len(starts), bool)
            for place in range(len(legs[0])):
                candidates = [leg[min(place, len(leg) - 1)] for leg in legs]
                is_alive &= np.array([place < len(leg) for leg in legs])[lines.teams]
                l1, l2 = np.array([c[1:] for c in candidates]).T[:, lines.teams] / totals
                theta, curves, gaps = descents.descend(Penalties.of(unit, l2, l1), is_alive)
                is_alive &= (gaps < np.inf) & [
                    len(c) <= settings.max_iter + 1 for c in curves
                ]
                if not is_alive.any():
                    break
                theta = coordinates.leave(theta.reshape(-1, *data.shape))
                self.unit.project(theta)  # for the empty columns
                yield [
                    FoldFit(
                        int(some[lines.folds[line]]),
                        candidates[lines.teams[line]],
                        Fit(
                            theta[line],
                            curves[line],
                            Outcome.CONVERGED,
                            gaps[line],
                            needs_double=True,
                        ),
                    )
                    for line in np.flatnonzero(is_alive).tolist()
                ]

    def _at_rates(
        self, folds: Folds, regular: Array, candidates: list[Candidate]
    ) -> Iterator[Batch]:
        settings, prepared = self.settings(candidates[0].alpha), folds.prepared
        is_scaled, size = settings.direction == "scaled", int(np.prod(prepared.shape))
        term, coordinates = folds.term(prepared, regular, centred=is_scaled)
        if gram_pays(prepared, settings) and prices.fits_together(
            term, len(regular), term.shape[1]
        ):
            term = term.expanded()
        unit = self.unit.on(prepared.rows.n_columns).take(term.entry_columns)
        start = coordinates.enter(self.start(prepared)).reshape(term.shape)
        n_lines = min(MAX_TEXTBOOK_LINES, prices.MAX_CELLS // (8 * size))
        count = max(n_lines // len(regular), 1)
        alone = [folds.alone(fold, needs_least_norm=False) for fold in regular]
        candidates = sorted(candidates, key=lambda c: c[1:])
        for first in range(0, len(candidates), count):
            batch, examiners = candidates[first : first + count], []
            for own in alone:
                for (l1, l2), rates in groupby(batch, key=lambda c: c[1:]):
                    regularization = self._regularization(own, l1, l2)
                    landscape = survey(own, regularization, settings, double=True)
                    examiners += [Examiner(landscape, float(c.alpha)) for c in rates]
            among, places = np.divmod(np.arange(len(examiners)), len(batch))
            rate, l1, l2 = np.array(batch, dtype=float)[places].T
            totals = folds.totals[regular[among]]
            scales = None
            if is_scaled:
                scales = np.stack(
                    [e.landscape.standardisation_in(coordinates) for e in examiners], 1
                )
            descents = TextbookDescents(
                term,
                among,
                rate,
                Penalties.of(unit, l2 / totals, l1 / totals),
                examiners,
                scales,
            )
            for line, end in descents.run(
                np.tile(start, (len(among), 1, 1)), settings.max_iter
            ):
                theta = coordinates.leave(end.point.theta.reshape(prepared.shape))
                found = Fit(theta, end.curve, end.outcome, needs_double=True)
                yield [FoldFit(int(regular[among[line]]), batch[places[line]], found)]

    def _alone(
        self, folds: Folds, fold: int, candidates: list[Candidate], last: Floats | None
    ) -> Iterator[Batch]:
        """Fit one after another, each from the last optimum if the start does not matter."""
        for is_penalised, group in groupby(candidates, key=lambda c: bool(c.l1 or c.l2)):
            prepared = folds.alone(fold, needs_least_norm=not is_penalised)
            optima = deque([] if last is None else [last], maxlen=3)
            for candidate in group:
                is_warm = is_penalised and self.is_accelerated(candidate) and optima
                start = (
                    _foretold(optima, not (candidate.l1 or self.is_bounded))
                    if is_warm
                    else None
                )
                found = self.fit(prepared, candidate, start)
                if found.outcome is Outcome.CONVERGED:
                    optima.append(found.theta)
                yield [FoldFit(fold, candidate, found)]

    def _regularization(
        self, prepared: PreparedData, l1: float, l2: float
    ) -> Regularization:
        return self.unit.scaled(l2 / prepared.total_weight, l1 / prepared.total_weight)


def only(
    paths: list[list[Candidate]], keep: Callable[[Candidate], bool]
) -> list[list[Candidate]]:
    return [kept for path in paths if (kept := list(filter(keep, path)))]


def _legs(paths: list[list[Candidate]], n_teams: int) -> Iterator[list[list[Candidate]]]:
    """Cut the paths into legs, and yield as many at a time as there are teams."""
    length = max(-(-sum(map(len, paths)) // n_teams), prices.LEAST_LEG)
    legs = [path[i : i + length] for path in paths for i in range(0, len(path), length)]
    legs.sort(key=len, reverse=True)
    for first in range(0, len(legs), n_teams):
        yield legs[first : first + n_teams]


def _foretold(optima: deque[Floats], is_smooth: bool) -> Floats:
    """Go on from the last optimum, by a stride that shrinks as the last two did."""
    if len(optima) < 3 or not is_smooth:
        return optima[-1]
    before, last = optima[1] - optima[0], optima[2] - optima[1]
    ratio = np.fmin(np.linalg.norm(last[:, :-1]) / np.linalg.norm(before[:, :-1]), 1.0)
    return np.asarray(optima[-1] + ratio * last)
