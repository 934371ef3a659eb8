"""Report a fit's steps to `verbose` and to scikit-learn's callbacks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sklearn_gd._sklearn import callback_metadata, callbacks_of
from sklearn_gd._types import Floats

type Attributes = dict[str, Any]

SEARCH_PARTS = 100  # the subtasks of a search: enough for a progress bar


class Progress:
    """The fit is a callback task, and each step a subtask of it."""

    def __init__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any, params: dict[str, Any]
    ) -> None:
        self._estimator = estimator
        self._has_callbacks = bool(callbacks_of(estimator))
        if self._has_callbacks or params:  # routing takes as long as a small fit
            self._at_begin, self._at_end = (
                {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
                for metadata in callback_metadata(estimator, sample_weight, params)
            )

    @property
    def has_audience(self) -> bool:
        """Whether anyone wants to hear of each step."""
        return self._has_callbacks or bool(self._estimator.verbose)

    @contextmanager
    def fit_task(self) -> Iterator[None]:
        """Pair the beginning of the fit with its end, however that comes."""
        if not self._has_callbacks:
            yield
            return
        self._task = self._estimator._init_callback_context(max_subtasks=None)
        self._task.call_on_fit_task_begin(**self._at_begin)
        fitted: Attributes | None = None
        try:
            yield
            fitted = {}
        finally:
            self._task.call_on_fit_task_end(
                **self._at_end, reconstruction_attributes=fitted
            )

    @contextmanager
    def search_task(self, n_fits: int) -> Iterator[Callable[[int], None]]:
        """Report a round of a search. Gives a function to tell of the fits that end."""
        n_parts, n_done, n_told = min(n_fits, SEARCH_PARTS), 0, 0
        if self._has_callbacks:
            task = self._task.subcontext(task_name="search", max_subtasks=n_parts)
            task.call_on_fit_task_begin(**self._at_begin)

        def advance(count: int) -> None:
            nonlocal n_done, n_told
            n_done, before = n_done + count, n_done
            if self._estimator.verbose and 10 * n_done // n_fits > 10 * before // n_fits:
                print(f"fitted {n_done:,} of {n_fits:,}")
            while self._has_callbacks and n_told < n_parts * n_done // n_fits:
                part, n_told = task.subcontext(task_name="fits"), n_told + 1
                part.call_on_fit_task_begin(**self._at_begin)
                part.call_on_fit_task_end(**self._at_end)

        try:
            yield advance
        finally:
            if self._has_callbacks:
                task.call_on_fit_task_end(**self._at_end)

    def step(
        self,
        attributes: Callable[[Floats], Attributes],
        number: int,
        value: float,
        theta: Callable[[], Floats],
    ) -> bool:
        """Report a step. Return whether a callback asked to stop."""
        if self._prints(number):
            _print_step(number, value)
        if not self._has_callbacks:
            return False
        task = self._task.subcontext(task_name="step")
        task.call_on_fit_task_begin(**self._at_begin)
        stop = task.call_on_fit_task_end(
            **self._at_end,
            reconstruction_attributes=lambda: attributes(theta()) | {"n_iter_": number},
        )
        return bool(stop)

    def last_step(self, number: int, value: float) -> None:
        """Print where the fit ended, unless that step was printed already."""
        if self._estimator.verbose and not (number and self._prints(number)):
            _print_step(number, value)

    def _prints(self, number: int) -> bool:
        """Level 1 prints steps 1 to 10, then every tenth to 100, and so on."""
        verbose = self._estimator.verbose
        return bool(verbose > 1 or (verbose and number % 10 ** (len(str(number)) - 1) == 0))


def _print_step(number: int, value: float) -> None:
    print(f"step {number:>6}  J = {value:.10g}")
