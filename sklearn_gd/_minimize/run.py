"""One descent on a user's function, from one start."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from sklearn_gd._descent.directions import LBFGS, BarzilaiBorwein
from sklearn_gd._descent.line_search import LineSearch
from sklearn_gd._descent.loop import Outcome, Point, descend
from sklearn_gd._minimize.function import UserFunction
from sklearn_gd._types import Floats

RUNAWAY = 1e50  # times the start's size, at which x is not coming back
VALUE_NOISE = 1e-13
PATH_VALUES = 1 << 22  # 32 MB

type Direction = Callable[[Point], Floats]


@dataclass(frozen=True)
class Run:
    """The settings of a descent. A `rate` of None is `alpha="auto"`."""

    function: UserFunction
    rate: float | None
    direction: str | Callable[[Floats, Floats], Any]
    tol: float
    max_iter: int
    callback: Callable[..., Any] | None
    max_path: int | None

    def __call__(self, x0: Floats) -> OptimizeResult:
        function, sign = self.function, self.function.sign
        function.start_afresh()
        limit = max(PATH_VALUES // x0.size, 2) if self.max_path is None else self.max_path
        with np.errstate(all="ignore"):
            start = function(x0)
            path = _Path(start, limit)

            def observe(number: int, point: Point) -> bool:
                path.add(number, point)
                return self._call_back(point)

            runaway = RUNAWAY * max(np.abs(x0).max(), 1.0)
            memory = LBFGS(x0.size)
            direction = self._direction(start, memory)
            descent = descend(
                start,
                partial(self._step, direction, memory),
                lambda point, _: self._judge(point, runaway),
                self.max_iter,
                observer=observe,
            )
        end, n_steps = path.last, path.n_steps  # the last point with a finite value
        if isinstance(direction, _UserDirection) and direction.went_uphill:
            status, message = _uphill(n_steps, sign)
        else:
            status, message = self._describe(descent.outcome, descent.point, start)
        points, steps = path.arrays()
        return OptimizeResult(
            x=end.theta,
            fun=sign * end.value,
            jac=sign * end.gradient,
            success=status == 0,
            status=status,
            message=message,
            nit=n_steps,
            path=points,
            path_steps=steps,
            loss_curve=[sign * value for value in descent.curve[: n_steps + 1]],
        )

    def _direction(self, start: Point, memory: LBFGS) -> Direction:
        if callable(self.direction):
            return _UserDirection(self.direction, self.rate or 1.0, self.function.sign)
        if self.rate:
            return partial(_down_the_gradient, rate=self.rate)
        # With nothing known of the curvature, the first move has length one.
        first_rate = 1 / (float(np.linalg.norm(start.gradient)) or 1.0)
        if self.direction == "gradient":
            return BarzilaiBorwein(first_rate, _down_the_gradient)
        return lambda point: memory.correct(point, _down_the_gradient(point, first_rate))

    def _step(self, direction: Direction, memory: LBFGS, point: Point) -> Point | None:
        move = direction(point)
        if self.rate:
            return self.function(point.theta + move) if move.any() else None
        following = LineSearch(self.function, VALUE_NOISE)(point, move)
        if following is None and memory.forget():
            return self._step(direction, memory, point)
        return following

    def _judge(self, point: Point, runaway: float) -> Outcome | None:
        steepest = np.abs(point.gradient).max()
        if not (
            np.isfinite(point.value + steepest) and np.abs(point.theta).max() < runaway
        ):
            return Outcome.DIVERGED
        if not steepest <= self.tol:
            return None
        # Finite differences also give zero when they are lost in the value's rounding.
        return (
            Outcome.CONVERGED if self.function.resolution <= self.tol else Outcome.STALLED
        )

    def _call_back(self, point: Point) -> bool:
        if self.callback is None:
            return False
        x, value = point.theta.copy(), self.function.sign * point.value
        try:
            if _takes_result(self.callback):
                self.callback(intermediate_result=OptimizeResult(x=x, fun=value))
            else:
                self.callback(x)
        except StopIteration:
            return True
        return False

    def _describe(self, outcome: Outcome, end: Point, start: Point) -> tuple[int, str]:
        """Return a status and a message, with advice if the descent failed."""
        smaller = (
            f"Try a smaller alpha, such as {(self.rate or 0) / 10:.2g}, or alpha='auto'."
        )
        goal = "minimum" if self.function.sign > 0 else "maximum"
        if outcome is Outcome.CONVERGED:
            return 0, "Converged: the gradient is within tol of zero."
        if outcome is Outcome.STOPPED:
            return 99, "The callback raised StopIteration."
        if outcome is Outcome.STALLED:
            return 2, (
                "Stalled: no step improves the function. Check that jac is its gradient "
                "and that it is smooth and not NaN nearby, or raise tol above its rounding."
            )
        if outcome is not Outcome.DIVERGED:
            if not self.rate:
                return 1, "Out of steps. Raise max_iter, or rescale the variables."
            if outcome is Outcome.OSCILLATING:
                return 4, f"Oscillating: each step overshoots the {goal}. {smaller}"
            return (
                1,
                "Out of steps: too slow. Raise alpha or max_iter, or use alpha='auto'.",
            )
        if end is start:
            return (
                3,
                "The function or its gradient is NaN or infinite at x0. Start elsewhere.",
            )
        if np.isnan(end.value) or (np.isfinite(end.value) and np.isnan(end.gradient).any()):
            advice = smaller if self.rate else "Try another start."
            return (
                3,
                f"The function or its gradient became NaN: x left its domain. {advice}",
            )
        if end.value < start.value or not self.rate:
            return (
                5,
                f"Diverged: the function seems to have no {goal} this way. Check its sign.",
            )
        return 5, f"Diverged: alpha={self.rate:g} is too large. {smaller}"


def _down_the_gradient(point: Point, rate: float) -> Floats:
    return -rate * point.gradient


def _takes_result(callback: Callable[..., Any]) -> bool:
    try:
        return set(inspect.signature(callback).parameters) == {"intermediate_result"}
    except ValueError:  # some built-ins have no signature
        return False


def _uphill(n_steps: int, sign: int) -> tuple[int, str]:
    kind, guide = (
        ("a descent", "the negative gradient")
        if sign > 0
        else ("an ascent", "the gradient")
    )
    return 6, (
        f"At step {n_steps + 1}, direction did not return {kind} direction: it must be "
        f"within 90° of {guide}."
    )


class _UserDirection:
    """Asks the user's function which way to go, and stands still if that is uphill."""

    def __init__(
        self, choose: Callable[[Floats, Floats], Any], rate: float, sign: int
    ) -> None:
        self._choose, self._rate, self._sign = choose, rate, sign
        self.went_uphill = False

    def __call__(self, point: Point) -> Floats:
        chosen = self._choose(point.theta.copy(), self._sign * point.gradient)
        move = self._rate * np.asarray(chosen, dtype=np.float64).ravel()
        if move.shape != point.theta.shape:
            raise ValueError(
                f"direction returned {move.size} entries, but x has {point.theta.size}."
            )
        self.went_uphill = not np.vdot(move, point.gradient) < 0
        return np.zeros_like(move) if self.went_uphill else move


class _Path:
    """Keeps at most `limit` iterates: the first, the last, and evenly spaced others."""

    def __init__(self, start: Point, limit: int) -> None:
        self.last, self.n_steps = start, 0
        self._limit, self._stride = limit, 1
        self._kept: dict[int, Floats] = {}

    def add(self, number: int, point: Point) -> None:
        if self._limit and self.n_steps % self._stride == 0:
            self._kept[self.n_steps] = self.last.theta
            while len(self._kept) >= self._limit:
                self._stride *= 2
                self._kept = {i: x for i, x in self._kept.items() if i % self._stride == 0}
        self.last, self.n_steps = point, number

    def arrays(self) -> tuple[Floats | None, Any]:
        """Return the iterates and their step numbers."""
        if not self._limit:
            return None, None
        kept = self._kept | {self.n_steps: self.last.theta}
        return np.array(list(kept.values())), np.array(list(kept))
