"""`minimize` and `maximize`: their arguments, and random starts."""

import math
import sys
import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from scipy.optimize import OptimizeResult, OptimizeWarning
from sklearn.utils import check_random_state, check_scalar

from sklearn_gd._minimize.function import UserFunction
from sklearn_gd._minimize.run import Run
from sklearn_gd._types import Floats

type Alpha = float | Literal["auto"]
type Direction = (
    Literal["auto", "gradient", "accelerated"] | Callable[[Floats, Floats], Any]
)

TOL = 1e-6


def minimize(
    fun: Callable[..., Any],
    x0: Any,
    jac: Any = None,
    alpha: Alpha = "auto",
    direction: Direction = "auto",
    tol: float | None = TOL,
    max_iter: float = 10_000,
    callback: Callable[..., Any] | None = None,
    **options: Any,
) -> OptimizeResult:
    """Find a local minimum of a smooth function by gradient descent.

    It also works as `method=` in `scipy.optimize.minimize`, with its own arguments
    in `options`.

    Parameters
    ----------
    fun : callable
        `fun(x, *args)` returns a number. x is always a 1-D array.
    x0 : float or array-like of shape (n,)
        The start.
    jac : callable, True or None, default=None
        `jac(x, *args)` returns the gradient. True says that `fun` returns the pair
        (value, gradient). None uses finite differences.
    alpha : "auto" or float, default="auto"
        The learning rate. "auto" chooses each step's length by a line search.
    direction : {"auto", "gradient", "accelerated"} or callable, default="auto"
        "auto" is "gradient" for a numeric `alpha`, and otherwise "accelerated", which
        adds momentum. `direction(x, gradient)` may return any vector within 90° of the
        negative gradient.
    tol : float or None, default=1e-6
        Stop when no entry of the gradient is larger than this. None means the default.
    max_iter : int or float, default=10_000
        The largest number of steps from each start. SciPy's `maxiter` works too.
    callback : callable, default=None
        Called after each step as `callback(x)` or `callback(intermediate_result)`.
        It may raise `StopIteration`.
    **options
        args : tuple, default=()
            More arguments for `fun` and `jac`.
        max_path : int or None, default=None
            The most iterates to keep; past that they are thinned evenly. 0 keeps
            none, and None as many as fit in 32 MB.
        n_starts : int, default=1
            Descend from `x0` and from `n_starts - 1` random points, and return the best.
        start_range : (low, high), default=None
            Where those points lie. Each end is a number or has the shape of `x0`.
        random_state : int, RandomState instance or None, default=None
            Seeds those points.

    Returns
    -------
    result : scipy.optimize.OptimizeResult
        Has `x`, `fun`, `jac`, `success`, `status`, `message`, `nit`, `nfev` and `njev`
        as in SciPy; `path`, the iterates from the start on, and `path_steps`, their
        step numbers; `loss_curve`, the value at the start and after each step; and
        `minima`, a result for each distinct minimum found, best first.

    Examples
    --------
    >>> from sklearn_gd import minimize
    >>> result = minimize(lambda x: (x - 1) ** 2 + 0.5, 3.0, alpha=0.25)
    >>> result.path[:3].round(4).tolist()
    [[3.0], [2.0], [1.5]]
    """
    return _optimize(1, fun, x0, jac, alpha, direction, tol, max_iter, callback, **options)


def maximize(
    fun: Callable[..., Any],
    x0: Any,
    jac: Any = None,
    alpha: Alpha = "auto",
    direction: Direction = "auto",
    tol: float | None = TOL,
    max_iter: float = 10_000,
    callback: Callable[..., Any] | None = None,
    **options: Any,
) -> OptimizeResult:
    """Find a local maximum of a smooth function by gradient ascent.

    The arguments and the result are those of `minimize`, with `maxima` for `minima`.
    Values and gradients are those of `fun` itself, and a callable `direction` must
    stay within 90° of the gradient.
    """
    return _optimize(-1, fun, x0, jac, alpha, direction, tol, max_iter, callback, **options)


def _optimize(
    sign: int,
    fun: Callable[..., Any],
    x0: Any,
    jac: Any,
    alpha: Alpha,
    direction: Direction,
    tol: float | None,
    max_iter: float,
    callback: Callable[..., Any] | None,
    *,
    args: Any = (),
    max_path: int | None = None,
    n_starts: int = 1,
    start_range: tuple[Any, Any] | None = None,
    random_state: Any = None,
    # What scipy.optimize.minimize hands to a method:
    maxiter: float | None = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    **unknown: Any,
) -> OptimizeResult:
    if bounds is not None or constraints:
        raise ValueError("Gradient descent here takes neither bounds nor constraints.")
    if unknown:  # as SciPy's own methods do
        warnings.warn(f"Unknown solver options: {', '.join(unknown)}", OptimizeWarning, 3)
    max_iter = max_iter if maxiter is None else maxiter
    if not (isinstance(max_iter, Real) and float(max_iter) >= 1):
        raise ValueError(f"max_iter must be a number, 1 or more, not {max_iter!r}.")
    max_iter = math.ceil(min(max_iter, sys.maxsize))  # SciPy takes 1e4, and infinity
    tol = TOL if tol is None else tol
    check_scalar(n_starts, "n_starts", Integral, min_val=1)
    if not (isinstance(tol, Real) and float(tol) >= 0):
        raise ValueError(f"tol must be zero or more, not {tol!r}.")
    if max_path:
        check_scalar(max_path, "max_path", Integral, min_val=2)
    function = UserFunction(fun, jac, args, sign)
    run = Run(
        function, _rate(alpha, direction), direction, tol, max_iter, callback, max_path
    )

    results = [run(x) for x in _starts(x0, n_starts, start_range, random_state)]
    results.sort(key=lambda r: (not r.success, np.nan_to_num(sign * r.fun, nan=np.inf)))
    distinct: list[OptimizeResult] = []
    for result in results:
        if result.success and all(_is_apart(function, result, o) for o in distinct):
            distinct.append(result)
    best = OptimizeResult(results[0], nfev=function.n_values, njev=function.n_gradients)
    best["minima" if sign > 0 else "maxima"] = distinct
    return best


def _rate(alpha: Alpha, direction: Direction) -> float | None:
    if not (callable(direction) or direction in ("auto", "gradient", "accelerated")):
        raise ValueError(
            "direction must be 'auto', 'gradient', 'accelerated' or a function of "
            f"(x, gradient), not {direction!r}."
        )
    if alpha == "auto":
        return None
    if not (isinstance(alpha, Real) and 0 < float(alpha) < np.inf):
        raise ValueError(f"alpha must be 'auto' or a positive number, not {alpha!r}.")
    if direction == "accelerated":
        raise ValueError("direction='accelerated' needs alpha='auto'.")
    return float(alpha)


def _starts(x0: Any, count: int, limits: tuple[Any, Any] | None, seed: Any) -> list[Floats]:
    first = np.array(x0, dtype=np.float64, ndmin=1)
    if first.ndim != 1 or not first.size or not np.isfinite(first).all():
        raise ValueError("x0 must be a finite number or a 1-D array of them.")
    if count == 1:
        return [first]
    if limits is None or len(limits) != 2 or not np.all(np.less(*limits)):
        raise ValueError("Several starts need start_range=(low, high), with low < high.")
    return [first, *check_random_state(seed).uniform(*limits, (count - 1, first.size))]


def _is_apart(
    function: UserFunction, worse: OptimizeResult, better: OptimizeResult
) -> bool:
    """Whether a ridge lies between two results.

    Their distance would not tell: descents stop far apart on one flat minimum.
    """
    level = function.sign * worse.fun
    level += 1e-12 * max(abs(level), 1.0)
    return any(
        not function.value(worse.x + share * (better.x - worse.x)) <= level
        for share in (0.47, 0.23, 0.11, 0.03, 0.01)
    )
