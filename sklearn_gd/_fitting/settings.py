"""What a fit is asked to do, and what it returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from sklearn_gd._descent.loop import Function, Observer, Outcome
from sklearn_gd._descent.steps import LineSearch
from sklearn_gd._objective.cost import Cost
from sklearn_gd._types import Floats

#: Is told a step's number, J, and how to get θ. Returns True to stop the fit.
Listener = Callable[[int, float, Callable[[], Floats]], bool]


@dataclass
class Settings:
    """How to descend. A `rate` of None is `alpha="auto"`."""

    rate: float | None
    direction: str
    tol: float
    max_iter: int
    listener: Listener | None = None

    def observer(self, to_user: Callable[[Floats], Floats]) -> Observer | None:
        """Adapt the listener to a descent whose θ is in other coordinates."""
        if (listener := self.listener) is None:
            return None
        return lambda step, at: listener(step, at.value, partial(to_user, at.theta))


@dataclass(frozen=True)
class Fit:
    """The end of a fit, in the user's coordinates."""

    theta: Floats
    curve: list[float]
    outcome: Outcome
    safe_rate: float | None = None  # given if a numeric rate failed


def line_search(cost: Cost, function: Function) -> LineSearch:
    """Return the line search for `function`, which is `cost` in any of its forms."""
    kink = cost.penalty.kink_change if cost.penalty.has_kink else None
    # For a quadratic the slopes are exact at any distance, so they may decide sooner.
    noise = 1e-6 if cost.loss.is_quadratic and not kink else 1e-10
    return LineSearch(function, max(noise, 10 * cost.rows.eps), kink)
