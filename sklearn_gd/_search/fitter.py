"""What the plain estimator would do with any candidate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sklearn_gd._input.training_set import TrainingSet
from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._search.folds import is_tame
from sklearn_gd._search.grid import Candidate, Path, only
from sklearn_gd._search.span import RowSpan
from sklearn_gd._solvers import fit
from sklearn_gd._solvers.advice import Advisor
from sklearn_gd._solvers.settings import Fit, Settings
from sklearn_gd._types import Floats


class FoldFit(NamedTuple):
    """One candidate on one of a group's folds."""

    fold: int
    candidate: Candidate
    fit: Fit


@dataclass(frozen=True)
class Fitter:
    """The data, and the estimator's other parameters."""

    data: TrainingSet
    #: The penalty at strengths of one.
    unit: Regularization
    #: Takes an `alpha`.
    settings: Callable[[Any], Settings]
    start: Callable[[PreparedData], Floats]
    #: If `data` is in the span of the user's rows, the way back.
    basis: RowSpan | None = None

    def fit(
        self, prepared: PreparedData, candidate: Candidate, start: Floats | None = None
    ) -> Fit:
        """Make one fit, by default from the usual start."""
        start = self.start(prepared) if start is None else start
        regularization = self.regularization(prepared, candidate)
        return fit(prepared, regularization, start, self.settings(candidate.alpha))

    def advisor(self, candidate: Candidate) -> Advisor:
        """Fit all the rows, so as to explain how that goes."""
        prepared, settings = self.data.prepared, self.settings(candidate.alpha)
        problem = (
            prepared,
            self.regularization(prepared, candidate),
            self.start(prepared),
            settings,
        )
        return Advisor(*problem, fit(*problem))

    def regularization(
        self, prepared: PreparedData, candidate: Candidate
    ) -> Regularization:
        """Return a candidate's penalty on these rows."""
        return self.unit.scaled(candidate.l2, candidate.l1, prepared.total_weight)

    def is_accelerated(self, candidate: Candidate) -> bool:
        """Whether only the optimum matters, and not the way there."""
        return self.settings(candidate.alpha).direction == "accelerated"

    def is_smooth(self, candidate: Candidate) -> bool:
        """Whether there is no L1 term and no bound."""
        return not (candidate.l1 or self._is_bounded)

    @cached_property
    def is_tame(self) -> bool:
        """Whether a weight of zero is enough to hold a row out."""
        return is_tame(self.data)

    def in_span(self, candidate: Candidate) -> bool:
        """Whether a basis of the rows is smaller than X, and can stand in for it."""
        # Plain gradient steps from zero are the same in any orthonormal basis.
        is_plain = (
            self.settings(candidate.alpha).direction == "gradient" and self._starts_at_zero
        )
        is_alike = is_plain or (self.is_accelerated(candidate) and candidate.l2)
        if not (is_alike and self.is_smooth(candidate) and (span := self._span)):
            return False
        return candidate.l2 >= span.least_l2 or (is_plain and span.has_independent_rows)

    def by_basis(self, paths: list[Path]) -> Iterator[tuple[Fitter, list[Path]]]:
        """Share the candidates between a fitter in the span of the rows, and this one."""
        if (small := only(paths, self.in_span)) and (span := self._span):
            yield Fitter(span.data, span.unit, self.settings, _zeros, span), small
        if rest := only(paths, lambda candidate: not self.in_span(candidate)):
            yield self, rest

    def to_user(self, thetas: Floats) -> Floats:
        """Convert a stack of θ to the user's columns."""
        return self.basis.coefficients(thetas) if self.basis else thetas

    @cached_property
    def _span(self) -> RowSpan | None:
        return RowSpan.if_wide(self.data, self.unit) if self.is_tame else None

    @cached_property
    def _is_bounded(self) -> bool:
        return self.unit.on(self.data.prepared.all_rows.n_columns).is_bounded

    @cached_property
    def _starts_at_zero(self) -> bool:
        return not self.start(self.data.prepared).any()


def _zeros(prepared: PreparedData) -> Floats:
    return np.zeros(prepared.shape)
