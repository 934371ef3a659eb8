"""J against the step number."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sklearn_gd._alpha_table import AlphaTable
from sklearn_gd._errors import DivergenceError
from sklearn_gd._plots.display import Display, plain_legend

CURVE_ID = "loss curve"
HEADROOM = 1.5  # times the starting cost, above which a runaway leaves the picture
LOG_RANGE = 3  # times the starting cost: a higher swing would flatten a linear scale
LONG = 200  # steps, beside which the first few would vanish on a linear scale


class LossCurveDisplay(Display):
    """The cost J at each step, for one descent or several.

    Draw more descents over one another by passing the same `ax`. A curve that
    diverges runs off the top, and leaves the scale to the others.

    Parameters
    ----------
    curves : list of list of float
        For each descent, J at the start and after each step.
    names : list of str
        Their labels in the legend.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    """

    def __init__(self, *, curves: Sequence[Sequence[float]], names: Sequence[str]) -> None:
        self.curves = curves
        self.names = names

    def plot(self, ax: Any = None, **line_kwargs: Any) -> Self:
        """Draw the curves on `ax`, or on a new figure."""
        ax = self._axes(ax)
        self.lines_ = [
            ax.plot(_drawable(curve), **{"label": name, **line_kwargs, "gid": CURVE_ID})[0]
            for curve, name in zip(self.curves, self.names, strict=True)
        ]
        ax.set(xlabel="Step", ylabel="Cost J")
        lines = [line for line in ax.get_lines() if line.get_gid() == CURVE_ID]
        plain_legend(ax, [(line.get_label(), line) for line in lines], loc="best")

        curves = [line.get_ydata() for line in lines]
        low, high = min(c.min() for c in curves), max(c.max() for c in curves)
        if bounded := [curve.max() for curve in curves if not _runs_away(curve)]:
            high = min(high, max(*bounded, HEADROOM * max(curve[0] for curve in curves)))
        for line, curve in zip(lines, curves, strict=True):
            if _oscillates(curve):  # its zigzag would paint over the others
                line.set(zorder=1, linewidth=0.7)
        if bounded and low > 0 and high > LOG_RANGE * max(curve[0] for curve in curves):
            top = 4 * high  # room for the legend
            ax.set(yscale="log", ylim=(max(low, high / 1e6) / 1.1, top))
        elif high > low:
            ax.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
        return self

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, name: str | None = None, ax: Any = None, **line_kwargs: Any
    ) -> Self:
        """Draw the curve of a fitted estimator, or of a Pipeline or search that holds one.

        A `DivergenceError` may stand in for the estimator whose fit raised it.
        """
        if isinstance(estimator, DivergenceError):
            return cls.from_error(estimator, name=name, ax=ax, **line_kwargs)
        estimator = getattr(estimator, "best_estimator_", estimator)
        while isinstance(estimator, Pipeline):
            estimator = estimator[-1]
        check_is_fitted(estimator, "loss_curve_")
        names = [f"alpha = {estimator.alpha}" if name is None else name]
        return cls(curves=[estimator.loss_curve_], names=names).plot(ax, **line_kwargs)

    @classmethod
    def from_error(
        cls,
        error: DivergenceError,
        *,
        name: str | None = None,
        ax: Any = None,
        **line_kwargs: Any,
    ) -> Self:
        """Draw the curve of a fit that diverged."""
        names = ["diverged" if name is None else name]
        return cls(curves=[error.loss_curve], names=names).plot(ax, **line_kwargs)

    @classmethod
    def from_table(cls, table: AlphaTable, *, ax: Any = None, **line_kwargs: Any) -> Self:
        """Draw the curve of every rate in the result of `alpha_table`.

        Long runs get a scale of steps that turns logarithmic after the first few.
        """
        names = [f"alpha = {row.alpha:g} ({row.outcome})" for row in table.rows]
        curves = [row.loss_curve for row in table.rows]
        display = cls(curves=curves, names=names).plot(ax, **line_kwargs)
        if (longest := max(map(len, curves))) > LONG:
            display.ax_.set_xscale("asinh", linear_width=2, subs=())
            display.ax_.set_xlim(0, longest)
        return display


def _runs_away(curve: Any) -> bool:
    """Whether it ends at its highest, after rising at each of its last steps."""
    return bool(curve[0] < curve[-1] == curve.max() and (np.diff(curve[-4:]) >= 0).all())


def _oscillates(curve: Any) -> bool:
    return not _runs_away(curve) and bool((np.diff(curve) > 1e-3 * abs(curve[0])).any())


def _drawable(curve: Sequence[float]) -> Any:
    """Replace overflow by a value that is merely far off the top."""
    return np.fmin(curve, 1e12 * (abs(curve[0]) or 1.0))
