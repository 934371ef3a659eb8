"""What a fit is asked to do, and what it returns."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import NamedTuple

from sklearn_gd._descent.loop import Observer, Outcome
from sklearn_gd._types import Array, Floats

#: Is told a step's number, J, and how to get θ. Returns True to stop the fit.
type Listener = Callable[[int, float, Callable[[], Floats]], bool]


class Fit(NamedTuple):
    """The end of a fit, in the user's coordinates."""

    theta: Floats
    curve: list[float]
    outcome: Outcome
    #: What J - J* was proved not to exceed.
    gap: float = inf
    #: If classes are separable, the columns that do most to separate them.
    separating_columns: Array = None
    #: Whether float32 is too coarse for this fit.
    needs_double: bool = False
    #: If it ran out of steps: the decrease that its model of J still promised.
    expected_gap: float = inf

    def then(self, rest: Fit) -> Fit:
        """Join a fit that went on from where this one ended."""
        return rest._replace(curve=self.curve + rest.curve[1:])


class Settings(NamedTuple):
    """How to descend. A `rate` of None is `alpha="auto"`."""

    rate: float | None
    direction: str
    tol: float
    max_iter: int
    listener: Listener | None = None
    steps_taken: int = 0

    def after(self, fit: Fit) -> Settings:
        """Return the settings with which to go on from the end of `fit`."""
        steps = len(fit.curve) - 1
        return self._replace(
            max_iter=self.max_iter - steps, steps_taken=self.steps_taken + steps
        )

    def observer(self, to_user: Callable[[Floats], Floats]) -> Observer | None:
        """Adapt the listener to a descent whose θ is in other coordinates."""
        if (listener := self.listener) is None:
            return None
        return lambda step, at: listener(
            self.steps_taken + step, at.value, partial(to_user, at.theta)
        )
