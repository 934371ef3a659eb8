"""Many descents at fixed rates. Each line takes the steps that it would take alone."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from sklearn_gd._descent.loop import Descent, Outcome, Point, descend, why_unfinished
from sklearn_gd._objective import textbook
from sklearn_gd._objective.penalty import Penalties
from sklearn_gd._solvers.diagnosis import Examiner, gains_little
from sklearn_gd._solvers.rates import scaled_move
from sklearn_gd._together.term import FoldTerm
from sklearn_gd._types import Array, Floats


class TextbookDescents:
    """Each line has a fold, a rate and the `Examiner` that a single fit would have.

    For steps as if standardised, `scales` stacks each line's means and variances.
    """

    def __init__(
        self,
        term: FoldTerm,
        folds: Array,
        rates: Floats,
        penalty: Penalties,
        examiners: list[Examiner],
        scales: Floats | None,
    ) -> None:
        self._term, self._folds, self._rates = term, folds, rates
        self._penalty, self._examiners, self._scales = penalty, examiners, scales

    def run(self, theta: Floats, max_iter: int) -> Iterator[tuple[int, Descent]]:
        """Yield each line's number and descent as it ends. The rest go on without it."""
        examiners, lines = self._examiners, np.arange(len(theta))
        point = self._select(lines, theta)
        self._curves: list[list[float]] = [[value] for value in self._values.tolist()]
        ceilings = [e.ceiling(c[0]) for e, c in zip(examiners, self._curves, strict=True)]
        floors = [examiner.landscape.floor for examiner in examiners]
        # A line is shown to its examiner once it gains little, and then when it is near.
        near = np.inf if examiners[0].landscape.tol else -np.inf
        self._limits = np.array([ceilings, floors, np.full(len(lines), near)])
        n_steps = 0
        while True:
            self._history, self._previous = [self._values], point
            self._ceiling, self._floor, self._near = self._limits[:, lines]
            point = descend(point, self._step, self._is_due, max_iter - n_steps).point
            n_steps += len(self._history) - 1
            goes_on = np.ones(len(lines), dtype=bool)
            for place, values in enumerate(np.array(self._history[1:]).T.tolist()):
                self._curves[line := int(lines[place])] += values
                if descent := self._ended(place, line, point, n_steps == max_iter):
                    goes_on[place] = False
                    yield int(line), descent
            if not len(lines := lines[goes_on]):
                return
            point = point if goes_on.all() else self._select(lines, point.theta[goes_on])

    def _select(self, lines: Array, theta: Floats) -> Point:
        """Set up the steps of these lines alone. Return their point at θ."""
        penalty, rates = self._penalty.among(lines), self._rates[lines, None, None]
        loss = self._term.function(self._folds[lines])

        def J(theta: Floats) -> Point:
            """Keep the values from the loop, which would stop all if one overflowed."""
            theta, values, gradient = textbook.cost(loss, penalty, theta)
            self._values = np.add.reduce(values, axis=1)
            return Point(theta, 0.0, gradient)

        if self._scales is None:
            self._advance: Callable[[Point], Point] = partial(
                textbook.step, J, penalty, rates
            )
        else:
            mean, variance = self._scales[:, lines, None, :]
            shape = len(lines), -1, mean.shape[2]

            def advance(point: Point) -> Point:
                by_score = Point(
                    point.theta.reshape(shape), 0.0, point.gradient.reshape(shape)
                )
                move = scaled_move(by_score_penalty, by_score, rates, mean, variance)
                return J(penalty.project(point.theta + move.reshape(point.theta.shape)))

            by_score_penalty = penalty.take(np.arange(mean.shape[2]))
            self._advance = advance
        return J(theta)

    def _step(self, point: Point) -> Point:
        self._previous, following = point, self._advance(point)
        self._history.append(self._values)
        return following

    def _is_due(self, point: Point, curve: list[float]) -> Outcome | None:
        if len(curve) == 1:
            return None
        before, values = self._history[-2:]
        self._due = ~(values < self._ceiling)
        if (is_near := values <= self._near).any():
            share = self._examiners[0].small_gain
            self._due |= is_near & gains_little(before, values, share, self._floor)
        return Outcome.STOPPED if self._due.any() else None

    def _ended(self, place: int, line: int, point: Point, is_last: bool) -> Descent | None:
        if not (self._due[place] or is_last):
            return None
        curve, examiner = self._curves[line], self._examiners[line]
        previous, end = (
            Point(at.theta[place], value, at.gradient[place])
            for at, value in zip((self._previous, point), curve[-2:], strict=True)
        )
        outcome = (
            examiner(end, curve) if end.value < self._ceiling[place] else Outcome.DIVERGED
        )
        if not (outcome or is_last):
            self._limits[2, line] = examiner.near_value
            return None
        descent = Descent(end, curve, outcome or why_unfinished(previous, end, curve))
        return Descent(end, curve, examiner.outcome(descent))
