"""Tell the user how a fit ended, and what to try."""

from math import ceil, inf, log10

import numpy as np

from sklearn_gd._descent.loop import Outcome
from sklearn_gd._errors import DivergenceError
from sklearn_gd._input.features import describe_columns
from sklearn_gd._solvers.advice import FIRST_STEPS, Advisor, Rate
from sklearn_gd._types import Array

MOST_STEPS = 1_000_000  # that it makes sense to advise
NEARLY = 1.4  # times the best rate, or its steps, which are as good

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


def complaint(advisor: Advisor, names: Array | None) -> str | None:
    """Raise for divergence, and describe any other end short of the optimum."""
    result, settings, outcome = advisor.fit, advisor.settings, advisor.fit.outcome
    if outcome is Outcome.DIVERGED:
        with np.errstate(all="ignore"):
            text, safe = _divergence(advisor), advisor.landscape.safe_rate
        raise DivergenceError(text, result.curve, safe)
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
    else:
        with np.errstate(all="ignore"):
            text = _unfinished(advisor)
    return f"did not converge: {text}"


def remedy(advisor: Advisor) -> str:
    """Say what a descent at a fixed rate should change."""
    best, alpha = advisor.best, advisor.settings.rate or 0.0
    if best.steps == inf:
        return f"Try alpha={best.alpha:g} instead, or use alpha='auto'."
    if scaled := advisor.best_if_scaled:
        cause = (
            f"As the features are, any rate needs {_steps(best.steps)}. Standardise them"
        )
        if scaled.steps > MOST_STEPS:
            return f"{cause} and look again, or use alpha='auto'."
        setting = _setting(advisor, scaled)
        return f"{cause} or set direction='scaled', and use {setting}. Or use alpha='auto'."
    if best.steps > MOST_STEPS:
        flat = "J is so flat in some direction that any rate needs"
        return f"{flat} {_steps(best.steps)}. Use alpha='auto'."
    if advisor.fit.outcome is Outcome.TOO_SLOW:
        needed = len(advisor.fit.curve) + advisor.steps_left
        if needed <= NEARLY * best.steps and best.alpha < NEARLY * alpha:
            keep = "No rate is much quicker, so keep this one"
            return f"{keep} with max_iter={_limit(needed)}, or use alpha='auto'."
    return f"Try {_setting(advisor, best)}, or use alpha='auto'."


def _unfinished(advisor: Advisor) -> str:
    (rate, direction, *_), steps = advisor.settings, len(advisor.fit.curve) - 1
    if rate and advisor.fit.outcome is Outcome.OSCILLATING:
        text = f"after {steps} steps it is oscillating, because alpha={rate:g} overshoots."
        return f"{text} {_distance(advisor, inf)}{remedy(advisor)}"
    text = f"it ran out of steps at max_iter={steps}"
    distance = _distance(advisor, advisor.steps_left)
    if rate:
        return f"{text}, with alpha={rate:g} too slow. {distance}{remedy(advisor)}"
    other = " or l2" if direction == "accelerated" else ", or use direction='auto'"
    return f"{text}. {distance}Raise max_iter{other}."


def _distance(advisor: Advisor, steps_left: float) -> str:
    if (gap := advisor.gap) == inf:
        return ""
    value, roughly = advisor.fit.curve[-1], "roughly " * advisor.is_gap_estimated
    left = f"It needs {_steps(steps_left, 'more ')}. " if steps_left < inf else ""
    return (
        f"J = {value:.6g} is {roughly}{gap:.2g} above its minimum: a relative gap of "
        f"{gap / (value or 1):.2g}, where tol={advisor.settings.tol:g}. {left}"
    )


def _divergence(advisor: Advisor) -> str:
    curve, is_bounded = advisor.fit.curve, advisor.prepared.loss.max_curvature < inf
    claim = "sure to converge" if is_bounded else "stable near the optimum"
    return (
        f"Gradient descent diverged: with alpha={advisor.settings.rate:g} the cost went "
        f"from {curve[0]:.3g} to {curve[-1]:.3g} by step {len(curve) - 1}. On this data "
        f"any alpha below {advisor.landscape.safe_rate:.3g} is {claim}. {remedy(advisor)} "
        "Here alpha is the learning rate; the penalty that Ridge calls alpha is l2."
    )


def _setting(advisor: Advisor, rate: Rate) -> str:
    limit = "" if advisor.has_room_for(rate) else f" with max_iter={_limit(rate.steps)}"
    return f"alpha={rate.alpha:g}{limit} ({_steps(rate.steps)})"


def _steps(steps: float, more: str = "") -> str:
    if not steps < 1e9:
        return f"over a billion {more}steps"
    count = ceil(float(f"{steps:.2g}"))
    return f"about {count:,} {more}step{'s' * (count > 1)}"


def _limit(steps: float) -> int:
    """Return a round `max_iter` that leaves room for a forecast's error."""
    unit = 10 ** int(log10(limit := 2 * steps + FIRST_STEPS))
    return int(ceil(limit / unit) * unit)
