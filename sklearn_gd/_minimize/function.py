"""A user's function, in SciPy's conventions, as the descent wants it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import approx_fprime

from sklearn_gd._descent.loop import Point
from sklearn_gd._types import EPS, SINGLE_EPS, Floats

# Forward differences cost half as much as central ones, but are wrong by about 1e-8
# times the value and the curvature. They serve until the gradient is this small.
FORWARD_LIMIT = 1e-3


class UserFunction:
    """Evaluates `sign` times the function and its gradient, and counts the calls."""

    def __init__(self, fun: Callable[..., Any], jac: Any, args: Any, sign: int) -> None:
        if not (callable(jac) or jac in (None, False, True, "2-point", "3-point")):
            raise ValueError(f"jac must be a function, True or None, not {jac!r}.")
        self._fun, self._jac, self.sign = fun, jac, sign
        self._args = args if isinstance(args, tuple) else (args,)
        self.n_values = self.n_gradients = 0
        #: The least slope that the last finite differences could tell from zero.
        self.resolution = 0.0
        self.start_afresh()

    def start_afresh(self) -> None:
        """Forget that the last descent came near a minimum."""
        self._central = self._jac == "3-point"

    def __call__(self, x: Floats) -> Point:
        self.n_gradients += 1
        try:
            value, gradient = self._evaluate(x)
        except OverflowError:  # Python's floats raise where NumPy's give infinity
            return Point(x, np.inf, np.full_like(x, np.nan))
        gradient = np.asarray(gradient, dtype=np.float64).ravel()
        if gradient.shape != x.shape:
            raise ValueError(
                f"The gradient has {gradient.size} entries, but x has {x.size}."
            )
        return Point(x, self.sign * value, self.sign * gradient)

    def value(self, x: Floats) -> float:
        """Return `sign` times the function alone."""
        result = self._call(x)
        return self.sign * _scalar(result[0] if self._jac is True else result)

    def _call(self, x: Floats) -> Any:
        self.n_values += 1
        return self._fun(x.copy(), *self._args)

    def _evaluate(self, x: Floats) -> tuple[float, Any]:
        if self._jac is True:
            if not isinstance(pair := self._call(x), tuple | list) or len(pair) != 2:
                raise ValueError("With jac=True, fun must return (value, gradient).")
            return _scalar(pair[0]), pair[1]
        value = _scalar(returned := self._call(x))
        if callable(self._jac):
            return value, self._jac(x.copy(), *self._args)
        if not np.isfinite(value):
            return value, np.full_like(x, np.nan)

        def nearby(other: Floats) -> float:
            return value if np.array_equal(other, x) else _scalar(self._call(other))

        size = np.maximum(np.abs(x), 1.0)
        eps = SINGLE_EPS if np.asarray(returned).dtype == np.float32 else EPS
        if not self._central and eps == EPS:
            gradient = approx_fprime(x, nearby, EPS**0.5 * size)
            limit = FORWARD_LIMIT * max(1.0, 1e-3 * abs(value))
            self._central = bool(np.abs(gradient).max() < limit)
            if not self._central:
                return value, gradient
        step = (eps * max(abs(value), 1.0)) ** (1 / 3) * size
        step = np.minimum(step, 0.1 * size)
        self.resolution = eps * abs(value) / float(step.min()) / 4
        return value, (approx_fprime(x, nearby, step) + approx_fprime(x, nearby, -step)) / 2


def _scalar(value: Any) -> float:
    if (isinstance(value, tuple) and len(value) > 1) or np.size(value) != 1:
        raise ValueError(
            "fun must return one number. If it returns its gradient too, pass jac=True."
        )
    return float(np.asarray(value).item())
