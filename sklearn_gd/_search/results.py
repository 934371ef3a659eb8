"""What a search found, the ranks that follow from it, and the choice."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_gd._descent.loop import Outcome
from sklearn_gd._search.grid import Candidate
from sklearn_gd._sklearn import parameter_columns
from sklearn_gd._types import Array, Floats

# A candidate's outcome is the last of these that any of its splits had.
SEVERITY = (
    Outcome.CONVERGED,
    Outcome.UNBOUNDED,
    Outcome.STALLED,
    Outcome.TOO_SLOW,
    Outcome.OSCILLATING,
    Outcome.DIVERGED,
)


class Tally:
    """One candidate's results so far."""

    def __init__(self, n_splits: int) -> None:
        self.scores = np.full(n_splits, np.nan)
        self.outcome = Outcome.CONVERGED
        self.n_fits = self.n_steps = self.n_nonzero = 0
        self.fit_seconds = self.score_seconds = 0.0

    def add(
        self,
        outcome: Outcome,
        n_steps: int,
        n_nonzero: int,
        seconds: float,
        n_fits: int = 1,
    ) -> None:
        """Count fits, given their totals."""
        if outcome is not Outcome.CONVERGED:
            self.outcome = max(self.outcome, outcome, key=SEVERITY.index)
        self.n_fits += n_fits
        self.n_steps += n_steps
        self.n_nonzero += n_nonzero
        self.fit_seconds += seconds


@dataclass(frozen=True)
class Results:
    """The candidates, in the order of their grid, and their tallies."""

    candidates: list[Candidate]
    tallies: list[Tally]
    #: False if `tol=0`, which asks a rate for its steps and not for convergence.
    needs_convergence: bool

    @cached_property
    def scores(self) -> Floats:
        """By candidate and split."""
        return np.array([tally.scores for tally in self.tallies])

    @cached_property
    def is_scored(self) -> Array:
        """Marks the splits on which some candidate has a score. The others are left out."""
        return ~np.isnan(self.scores).all(axis=0)

    @cached_property
    def means(self) -> Floats:
        """Each candidate's mean score."""
        means = self._scored.sum(axis=1) / self.is_scored.sum()
        return np.where(
            [t.outcome is Outcome.DIVERGED for t in self.tallies], np.nan, means
        )

    @cached_property
    def is_unfinished(self) -> Array:
        """Marks the numeric rates that did not converge."""
        return self.needs_convergence & np.array(
            [
                tally.outcome is not Outcome.CONVERGED
                and not isinstance(candidate.alpha, str)
                for candidate, tally in zip(self.candidates, self.tallies, strict=True)
            ]
        )

    @cached_property
    def is_outrun(self) -> Array:
        """Marks those of them that lose for it, which a rate that has no rival does not."""
        return self.is_unfinished & (len({c.alpha for c in self.candidates}) > 1)

    @cached_property
    def ranks(self) -> Array:
        """Rates that converged under one penalty reached one model, so their scores tie."""
        score, steps = self.means.copy(), self._mean_of("n_steps")
        ties: dict[tuple[float, float], list[int]] = {}
        for index, (candidate, tally) in enumerate(
            zip(self.candidates, self.tallies, strict=True)
        ):
            if tally.outcome is Outcome.CONVERGED and not np.isnan(score[index]):
                ties.setdefault(candidate[1:], []).append(index)
        spare_steps = np.zeros(len(score))
        for tied in (tied for tied in ties.values() if len(tied) > 1):
            score[tied] = score[tied].max()
            spare_steps[tied] = steps[tied] - steps[tied].min()
        tiers = np.where(np.isnan(score), 2, self.is_outrun)
        keys = list(
            zip(
                tiers.tolist(),
                np.nan_to_num(-score).tolist(),
                spare_steps.tolist(),
                strict=True,
            )
        )
        first = {
            key: rank for rank, key in reversed(list(enumerate(sorted(keys), start=1)))
        }
        return np.array([first[key] for key in keys], dtype=np.int32)

    def choice(self, select: str) -> int:
        """Return the best candidate or, for "1se", the strongest that is about as good."""
        best = int(self.ranks.argmin())
        if select == "best" or self.is_scored.sum() < 2:
            return best
        is_near = self.means >= self.means[best] - standard_errors(self._scored)[best]
        near = np.flatnonzero(is_near & (self.is_outrun <= self.is_outrun[best])).tolist()
        return max(
            near, key=lambda i: (*self.candidates[i][1:], -self.ranks[i]), default=best
        )

    def table(self, searched: list[str]) -> dict[str, Any]:
        """Return `cv_results_`."""
        params = [{name: getattr(c, name) for name in searched} for c in self.candidates]
        return {
            "mean_fit_time": self._mean_of("fit_seconds"),
            "std_fit_time": np.full(len(params), np.nan),
            "mean_score_time": self._mean_of("score_seconds"),
            "std_score_time": np.full(len(params), np.nan),
            **dict(parameter_columns(params)),
            "params": params,
            **{f"split{i}_test_score": scores for i, scores in enumerate(self.scores.T)},
            "mean_test_score": self.means,
            "std_test_score": self._scored.std(axis=1),
            "rank_test_score": self.ranks,
            "mean_n_iter": self._mean_of("n_steps"),
            "outcome": np.array([tally.outcome.value for tally in self.tallies]),
            "mean_n_nonzero": self._mean_of("n_nonzero"),
        }

    @cached_property
    def _scored(self) -> Floats:
        return self.scores if self.is_scored.all() else self.scores[:, self.is_scored]

    def _mean_of(self, total: str) -> Floats:
        return np.array([getattr(t, total) / max(t.n_fits, 1) for t in self.tallies])


def standard_errors(scores: Floats) -> Floats:
    """Return the standard error of each candidate's mean, given its score on each split."""
    return np.asarray(scores.std(axis=1) / np.sqrt(max(scores.shape[1] - 1, 1)))
