"""Choose a learning rate from a table of time to converge against alpha."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from html import escape
from math import floor, log10
from numbers import Real
from typing import Any

import numpy as np

from sklearn_gd._descent.loop import Outcome
from sklearn_gd._estimators.messages import remedy
from sklearn_gd._estimators.pipelines import final_step
from sklearn_gd._solvers import fit
from sklearn_gd._solvers.advice import Advisor
from sklearn_gd._solvers.gradient import gram_pays, survey

COLUMNS = ("alpha", "outcome", "steps", "seconds", "final_cost")
MIN_SAFE_RATES = 3
MAX_UNSAFE_RATES = 12


@dataclass(frozen=True)
class AlphaTrial:
    """One row of an `AlphaTable`: how the descent went at one learning rate."""

    alpha: float
    outcome: str  # "converged", "too slow", "oscillating" or "diverged"
    steps: int
    seconds: float
    final_cost: float
    loss_curve: list[float] = field(repr=False)


@dataclass(frozen=True, repr=False)
class AlphaTable:
    """The result of `alpha_table`.

    Attributes
    ----------
    rows : list of AlphaTrial
        Each has `alpha`, `outcome`, `steps`, `seconds`, `final_cost` and `loss_curve`.
    safe_alpha : float
        The rate below which this data is sure to converge, given enough steps.
    separable : bool
        Whether the classes proved separable, so that J has no minimum.
    advice : str
        What to try, if no rate converged.
    """

    rows: list[AlphaTrial]
    safe_alpha: float
    separable: bool = False
    advice: str = ""

    @property
    def alphas(self) -> list[float]:
        """The rates that were tried, ready for a `GridSearchCV` grid."""
        return [row.alpha for row in self.rows]

    @property
    def best_alpha(self) -> float | None:
        """The rate that converged in the fewest steps, or None if none converged."""
        converged = [row for row in self.rows if row.outcome == "converged"]
        return min(converged, key=lambda row: row.steps).alpha if converged else None

    def to_frame(self) -> Any:
        """Return the table as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame({c: [getattr(row, c) for row in self.rows] for c in COLUMNS})

    def __repr__(self) -> str:
        lines = self._cells()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        text = ["  ".join(map(str.rjust, line, widths, strict=True)) for line in lines]
        return "\n".join([*text, self._verdict()])

    def _repr_html_(self) -> str:
        lines = [
            "".join(f"<{tag}>{cell}</{tag}>" for cell in line)
            for index, line in enumerate(self._cells())
            for tag in ["td" if index else "th"]
        ]
        rows = "".join(f"<tr>{line}</tr>" for line in lines)
        return f"<table>{rows}</table><p>{escape(self._verdict())}</p>"

    def _cells(self) -> list[tuple[str, str, str, str, str]]:
        return [("alpha", "outcome", "steps", "seconds", "final J")] + [
            (
                f"{r.alpha:g}",
                r.outcome,
                f"{r.steps}",
                f"{r.seconds:.4f}",
                f"{r.final_cost:.6g}",
            )
            for r in self.rows
        ]

    def _verdict(self) -> str:
        safe = f"Any alpha below {self.safe_alpha:.3g} is stable on this data."
        if self.best_alpha is not None:
            return f"Best alpha: {self.best_alpha:g}. {safe}"
        if self.separable:
            reason = "the classes are separable, so J has no minimum. Set l2 above zero."
        elif all(row.outcome != "too slow" for row in self.rows):
            reason = f"all are too large. {self.advice}"
        else:
            reason = f"the stable ones are too slow. {self.advice}"
        return f"No alpha converged: {reason} {safe}"


def alpha_table(
    estimator: Any,
    X: Any,
    y: Any,
    alphas: Iterable[float] | None = None,
    *,
    sample_weight: Any = None,
    max_iter: int | None = None,
) -> AlphaTable:
    """Descend at several learning rates, and tabulate how each went.

    Parameters
    ----------
    estimator : GDLinearRegression, GDLogisticRegression or a Pipeline that ends in one
        Supplies every setting but `alpha`. It is not changed.
    X : array-like of shape (n_samples, n_features)
        Training data.
    y : array-like of shape (n_samples,)
        Targets.
    alphas : iterable of float, default=None
        The rates. By default, those of 1, 3, 10, 30, ... that run from too slow to too
        large, found by going both ways from the data's safe rate.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights for the final estimator.
    max_iter : int, default=None
        The steps allowed to each rate, if not the estimator's own limit.

    Returns
    -------
    table : AlphaTable
        One row for each rate. A rate that fails neither raises nor warns.
    """
    if alphas is not None:
        alphas = list(alphas)
        if not alphas or not all(
            isinstance(a, Real) and 0 < float(a) < np.inf for a in alphas
        ):
            raise ValueError(f"alphas must be one or more positive numbers, not {alphas}.")
    model, X, _ = final_step(estimator, X, y)
    model.set_params(
        alpha=1.0,
        direction="scaled" if model.direction == "scaled" else "gradient",
        tol=model.tol or type(model)().tol,  # with tol=0, no rate could converge
        max_iter=model.max_iter if max_iter is None else max_iter,
    )
    model._validate_params()
    settings, fits = model._settings(), {}
    with model._training_set(X, y, sample_weight) as data:
        prepared = data.prepared
        regularization, start = model._regularization(prepared), model._start(prepared)

        def trial(alpha: float) -> AlphaTrial:
            began = time.perf_counter()
            result = fit(prepared, regularization, start, settings._replace(rate=alpha))
            seconds, curve = time.perf_counter() - began, result.curve
            fits[alpha] = result
            outcome = (
                Outcome.TOO_SLOW if result.outcome is Outcome.UNBOUNDED else result.outcome
            )
            return AlphaTrial(
                alpha, outcome.value, len(curve) - 1, seconds, curve[-1], curve
            )

        prepared.require_finite()
        by_gram = gram_pays(prepared, settings)
        safe = survey(prepared, regularization, settings, by_gram=by_gram).safe_rate
        rows = (
            _explore(trial, safe) if alphas is None else [trial(float(a)) for a in alphas]
        )
        outcomes, advice = {result.outcome for result in fits.values()}, ""
        if outcomes.isdisjoint({Outcome.CONVERGED, Outcome.UNBOUNDED}):
            slow = [a for a, result in fits.items() if result.outcome is Outcome.TOO_SLOW]
            settings = settings._replace(rate=(alpha := max(slow, default=min(fits))))
            with np.errstate(all="ignore"):
                advice = remedy(
                    Advisor(prepared, regularization, start, settings, fits[alpha])
                )
    return AlphaTable(rows, safe, Outcome.UNBOUNDED in outcomes, advice)


def _explore(trial: Callable[[float], AlphaTrial], safe: float) -> list[AlphaTrial]:
    """Go down from the safe rate until one is too slow, then up until one is too large."""

    def rate(rung: int) -> float:
        return float(f"{3 if rung % 2 else 1}e{rung // 2}")

    top = floor(2 * log10(safe)) if 0 < safe < np.inf else 0
    rows = [trial(rate(top))]
    while len(rows) < MIN_SAFE_RATES or (
        rows[0].outcome != "too slow" and rows[0].steps > rows[1].steps
    ):
        rows.insert(0, trial(rate(top - len(rows))))
    for rung in range(top + 1, top + 1 + MAX_UNSAFE_RATES):
        rows.append(trial(rate(rung)))
        if rows[-1].outcome in ("oscillating", "diverged"):
            break
    return rows
