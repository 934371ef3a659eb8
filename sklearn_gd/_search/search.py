"""Cross-validate a grid, and extend it while the best lies at an automatic edge."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain
from time import perf_counter

import numpy as np

from sklearn_gd._curvature.planning import MAX_MATRIX
from sklearn_gd._descent.loop import Outcome
from sklearn_gd._search.fits import fit_all
from sklearn_gd._search.fitter import Fitter, FoldFit
from sklearn_gd._search.folds import Folds
from sklearn_gd._search.grid import Candidate, Grid, Path, only
from sklearn_gd._search.leave_one_out import leave_one_out
from sklearn_gd._search.results import Results, Tally
from sklearn_gd._search.scoring import Scorer
from sklearn_gd._search.splits import Splits, grouped
from sklearn_gd._types import Array

# Candidates times splits: if each is a fit, and if leverages give them all.
MAX_FITS, MAX_LEFT_OUT = 1_000_000, 50_000_000
MAX_EXTENSIONS = 8
FLAT = 1e-6  # a score that gains less than this share at the edge has reached its limit
MAX_WAITING = 1 << 20  # coefficients, of fits that wait to be scored in one pass

#: Is told how many fits are to come. Gives a function that hears of those that are done.
type Watcher = Callable[[int], AbstractContextManager[Callable[[int], None]]]


@dataclass
class Search:
    """`splits` gives each pair of training and test rows, and is called at most once."""

    fitter: Fitter
    scorer: Scorer
    splits: Callable[[], Iterable[tuple[Array, Array]]]
    n_splits: int
    is_leave_one_out: bool
    watcher: Watcher

    def run(self, grid: Grid) -> tuple[Grid, Results]:
        """Return the grid as it ended, and its results."""
        self._tallies: dict[Candidate, Tally] = {}
        self._groups: Iterable[Splits] = self._grouped()
        self._keeps_splits = grid.l1.is_automatic or grid.l2.is_automatic
        self._require_limit(len(grid), MAX_LEFT_OUT if self.is_leave_one_out else MAX_FITS)
        for _ in range(MAX_EXTENSIONS + 1):
            self._evaluate(only(grid.paths(), lambda c: c not in self._tallies))
            candidates, evaluated = grid.candidates(), grid
            tallies = [self._tallies[candidate] for candidate in candidates]
            results = Results(
                candidates, tallies, self.fitter.settings(candidates[0].alpha).tol > 0
            )
            best = results.choice("best")
            if not (beyond := grid.beyond(best)):
                break
            grid, neighbour = beyond
            gain = results.means[best] - results.means[neighbour]
            if not gain > FLAT * abs(results.means[best]):
                break
        return evaluated, results

    def _evaluate(self, paths: list[Path]) -> None:
        by_leverage = [c for c in chain(*paths) if self._has_leverages(c)]
        if by_fits := only(paths, lambda c: not self._has_leverages(c)):
            self._require_limit(sum(map(len, by_fits)), MAX_FITS)
        self._tallies |= {candidate: Tally(self.n_splits) for candidate in chain(*paths)}
        with self.watcher(sum(map(len, paths)) * self.n_splits) as self._advance:
            if by_leverage:
                self._by_leverage(by_leverage)
            if by_fits and self._keeps_splits:  # a random splitter would not repeat itself
                self._groups = list(self._groups)
            for splits in self._groups if by_fits else ():
                self._by_fits(splits, by_fits)

    def _by_fits(self, splits: Splits, paths: list[Path]) -> None:
        folds = Folds(self.fitter.data, splits, self.fitter.is_tame)
        waiting: dict[int, list[FoldFit]] = defaultdict(list)
        n_waiting, began = 0, perf_counter()
        for batch in fit_all(self.fitter, folds, paths):
            seconds = (perf_counter() - began) / len(batch)
            for found in batch:
                theta, curve, outcome = found.fit[:3]
                n_nonzero = int(np.count_nonzero(theta[:, :-1]))
                self._tallies[found.candidate].add(
                    outcome, len(curve) - 1, n_nonzero, seconds
                )
                if outcome is not Outcome.DIVERGED:
                    waiting[found.fold].append(found)
                    n_waiting += theta.size + 4 * len(curve)
            if n_waiting > MAX_WAITING:
                self._score(folds, waiting)
                n_waiting = 0
            self._advance(len(batch))
            began = perf_counter()
        self._score(folds, waiting)

    def _score(self, folds: Folds, waiting: dict[int, list[FoldFit]]) -> None:
        for fold, fits in sorted(waiting.items()):
            began = perf_counter()
            scores = self.scorer.of_fits(folds, fold, fits).tolist()
            seconds = (perf_counter() - began) / len(fits)
            for found, score in zip(fits, scores, strict=True):
                tally = self._tallies[found.candidate]
                tally.scores[folds.splits.numbers[fold]] = score
                tally.score_seconds += seconds
        waiting.clear()

    def _has_leverages(self, candidate: Candidate) -> bool:
        """Whether its leave-one-out scores follow from the fit to all rows."""
        fitter = self.fitter
        data, rows = fitter.data, fitter.data.prepared.all_rows
        return (
            self.is_leave_one_out
            and data.prepared.loss.is_quadratic
            and fitter.is_smooth(candidate)
            and not self.scorer.needs_features
            and data.template.xp is np
            and fitter.is_accelerated(candidate)
            and fitter.is_tame
            and (fitter.in_span(candidate) or rows.n_columns < MAX_MATRIX)
        )

    def _by_leverage(self, candidates: list[Candidate]) -> None:
        doubtful: dict[int, list[Candidate]] = defaultdict(list)
        for fitter, (some,) in self.fitter.by_basis([candidates]):
            began, l2 = perf_counter(), np.array([candidate.l2 for candidate in some])
            for found in leave_one_out(fitter.data.prepared, fitter.unit, l2):
                scores = self.scorer.of_each_row(found.predictions, some[0])
                scores[found.is_doubtful] = np.nan
                n_nonzero = np.count_nonzero(fitter.to_user(found.thetas)[..., :-1], (1, 2))
                seconds, began = (perf_counter() - began) / len(scores), perf_counter()
                for i, candidate in enumerate(some[place] for place in found.places):
                    rows = np.flatnonzero(found.is_doubtful[i])
                    tally = self._tallies[candidate]
                    count, tally.scores = self.n_splits - len(rows), scores[i]
                    tally.add(
                        Outcome.CONVERGED, count, count * n_nonzero[i], seconds, count
                    )
                    self._advance(count)
                    for row in rows.tolist():
                        doubtful[row].append(candidate)
        everyone = np.arange(self.n_splits)
        for row, some_candidates in doubtful.items():
            (splits,) = grouped([(row, (everyone != row, [row]))], self.n_splits)
            self._by_fits(splits, [some_candidates[::-1]])

    def _grouped(self) -> Iterator[Splits]:
        def numbered() -> Iterator[tuple[int, tuple[Array, Array]]]:
            count = 0
            for count, split in enumerate(self.splits(), start=1):
                if count <= self.n_splits:
                    yield count - 1, split
            if count != self.n_splits:
                raise ValueError(
                    f"cv gave {count} splits, and get_n_splits {self.n_splits}."
                )

        return grouped(numbered(), self.fitter.data.targets.y.shape[1])

    def _require_limit(self, n_candidates: int, limit: int) -> None:
        if not self.n_splits:
            raise ValueError(
                "cv gave no splits. If it is a generator, was it used up before?"
            )
        if n_candidates * self.n_splits > limit:
            raise ValueError(
                f"{n_candidates:,} candidates on {self.n_splits:,} splits is past the "
                f"limit of {limit:,} fits. Use fewer splits, or a shorter grid."
            )
