"""Tell the user how a fit ended, and what to try."""

from __future__ import annotations

from sklearn_gd._descent.loop import Outcome
from sklearn_gd._errors import DivergenceError
from sklearn_gd._input.features import describe_columns
from sklearn_gd._solvers.settings import Fit, Settings
from sklearn_gd._types import Array

# What people bring from scikit-learn, and what does the same job here.
FOREIGN_PARAMETERS = {
    "C": "Use l2 = 1/C (or, for an L1 penalty, l1 = 1/C with l2 = 0).",
    "penalty": "Set the strengths l2 and l1 instead; both zero means no penalty.",
    "l1_ratio": "Set both strengths: l1 = strength * l1_ratio, "
    "l2 = strength * (1 - l1_ratio).",
    "solver": "The solver is always gradient descent; alpha and direction choose its kind.",
    "learning_rate": "The learning rate is alpha.",
    "eta0": "The learning rate is alpha.",
    "Cs": "List the strengths as l2 = 1/C, on GDLogisticRegressionCV.",
    "alphas": "On a CV estimator, list the strengths as l2 or l1, and the rates as alpha.",
}


def complaint(result: Fit, settings: Settings, names: Array | None) -> str | None:
    """Raise for divergence, and describe any other end short of the optimum."""
    outcome = result.outcome
    if outcome is Outcome.DIVERGED:
        raise DivergenceError(
            _divergence(result, settings), result.curve, result.safe_rate or 0.0
        )
    if outcome in (Outcome.CONVERGED, Outcome.STOPPED) or (
        settings.rate and not settings.tol
    ):
        return None
    steps = len(result.curve) - 1
    if outcome is Outcome.UNBOUNDED:
        text = (
            "the classes are separable, wholly or in part, chiefly by "
            f"{describe_columns(result.separating_columns, names)}. With l2=0 the cost "
            "then has no minimum and those coefficients would grow for ever, so their "
            "size is arbitrary. To deal with the separation, set l2 above zero, such as "
            "l2=1; or drop those columns, or merge levels that hold too few rows."
        )
    elif outcome is Outcome.STALLED:
        text = (
            f"after {steps} steps the cost has stopped falling, but it could not be proved "
            f"within tol={settings.tol:g} of its minimum. Look for extreme outliers, "
            "nearly dependent columns or classes that hardly overlap; or raise l2 or tol."
        )
    elif result.safe_rate is None:
        text = f"it ran out of steps at max_iter={steps}. Raise max_iter"
        accelerated = settings.direction == "accelerated"
        text += " or l2." if accelerated else ", or use direction='auto'."
    else:
        text = _failed_rate(result, settings)
    return f"did not converge: {text}"


def _failed_rate(result: Fit, settings: Settings) -> str:
    steps, rate, safe = len(result.curve) - 1, settings.rate or 0.0, result.safe_rate or 0.0
    if result.outcome is Outcome.OSCILLATING:
        return (
            f"after {steps} steps it is oscillating, because alpha={rate:g} overshoots. "
            f"Try alpha={min(safe, rate) / 2:.2g} (any rate {_safety(result)}), "
            "or alpha='auto'."
        )
    text = f"it ran out of steps at max_iter={steps}, with alpha={rate:g} too slow. "
    if rate < safe / 2:
        text += f"Try alpha={0.9 * safe:.2g} (any rate {_safety(result)}), or "
    else:
        text += f"Rates above {safe:.3g} may be unstable, so {_scaling_advice(settings)}"
    return text + "raise max_iter, or use alpha='auto'."


def _divergence(result: Fit, settings: Settings) -> str:
    curve, advised = result.curve, min(result.safe_rate or 0.0, settings.rate or 0.0) / 2
    return (
        f"Gradient descent diverged: with alpha={settings.rate:g} the cost went from "
        f"{curve[0]:.3g} to {curve[-1]:.3g} in {len(curve) - 1} steps. On this data any "
        f"alpha {_safety(result)}. Try alpha={advised:.2g}, or "
        f"{_scaling_advice(settings)}use alpha='auto'. Here alpha is the learning rate; "
        "the penalty that Ridge calls alpha is l2."
    )


def _safety(result: Fit) -> str:
    claim = "sure to converge" if result.is_safe_everywhere else "stable near the optimum"
    return f"below {result.safe_rate:.3g} is {claim}"


def _scaling_advice(settings: Settings) -> str:
    return "" if settings.direction == "scaled" else "standardise the features, or "
