"""The iterates, on the curve or the contours of the function that they descend."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from sklearn_gd._cost_function import CostFunction, cost_on
from sklearn_gd._descent.loop import Outcome
from sklearn_gd._estimators.pipelines import final_step
from sklearn_gd._minimize.api import maximize, minimize
from sklearn_gd._minimize.function import UserFunction
from sklearn_gd._plots.display import PLAIN_TEXT, Display, plain_legend
from sklearn_gd._plots.surface import before_runaway, chosen_axes, contour_levels, sampled
from sklearn_gd._solvers import fit
from sklearn_gd._solvers.settings import Settings
from sklearn_gd._types import Floats

OPTIMUM_STEPS = 300  # that a search for the optimum may take
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


class DescentPathDisplay(Display):
    """The path of a descent in one or two variables.

    A circle marks the start, a star the end and a red cross the optimum.

    Parameters
    ----------
    path : ndarray of shape (n_points, 1) or (n_points, 2)
        The iterates.
    path_values : ndarray of shape (n_points,)
        The function at each.
    grid : list of ndarray
        For each variable, the positions at which the function was evaluated.
    values : ndarray
        The function there, with an axis for each variable.
    labels : list of str
        The labels of the horizontal and vertical axes.
    optimum : ndarray of shape (1,) or (2,), default=None
        Where to mark the optimum, if one is known.
    diverged : bool, default=False
        Draw and number only the first steps, since the rest run away.
    caption : str, default=None
        A title for the legend.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The path.
    surface_ : matplotlib Line2D or QuadContourSet
        The function.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    """

    def __init__(
        self,
        *,
        path: Floats,
        path_values: Floats,
        grid: list[Floats],
        values: Floats,
        labels: Sequence[str],
        optimum: Floats | None = None,
        diverged: bool = False,
        caption: str | None = None,
    ) -> None:
        self.path = path
        self.path_values = path_values
        self.grid = grid
        self.values = values
        self.labels = labels
        self.optimum = optimum
        self.diverged = diverged
        self.caption = caption

    def plot(self, ax: Any = None, **line_kwargs: Any) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax, points, optimum = self._axes(ax), self.path, self.optimum
        if len(self.grid) == 1:
            (self.surface_,) = ax.plot(self.grid[0], self.values, color="tab:gray")
            points = np.column_stack([points, self.path_values])
            if optimum is not None:
                optimum = np.append(optimum, np.interp(optimum, self.grid[0], self.values))
        else:
            levels = contour_levels(self.values)
            self.surface_ = ax.contour(
                *self.grid, self.values.T, list(levels), colors="tab:gray", linewidths=0.7
            )
            ax.clabel(self.surface_, fmt=levels, fontsize=7)
        ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())  # the path must not widen the view
        self._draw_path(ax, points, line_kwargs)
        if optimum is not None:
            ax.plot(*optimum, "x", color="tab:red", markersize=9, mew=2, label="optimum")
        handles, names = ax.get_legend_handles_labels()
        entries = dict(zip(names, handles, strict=True))  # paths may share the axes
        plain_legend(
            ax,
            list(entries.items()),
            loc="best",
            fontsize="small",
            title=self.caption,
            title_fontsize="small",
        )
        ax.set_xlabel(self.labels[0], **PLAIN_TEXT)
        ax.set_ylabel(self.labels[1], **PLAIN_TEXT)
        return self

    def _draw_path(self, ax: Any, points: Floats, line_kwargs: dict[str, Any]) -> None:
        style = {"marker": "o", "markersize": 3, "linewidth": 1}
        if self.diverged:
            points, style["label"] = points[: len(before_runaway(self.path))], "diverges"
            for step, point in enumerate(points[1:], start=1):
                ax.annotate(
                    f"step {step}", point, (5, 3), textcoords="offset points", size=8
                )
        (self.line_,) = ax.plot(*points.T, **style | line_kwargs)
        color = self.line_.get_color()
        ax.plot(*points[0], "o", color=color, mfc="white", markersize=8, label="start")
        if not self.diverged:
            ax.plot(*points[-1], "*", color=color, mec="black", markersize=13, label="end")

    @classmethod
    def from_result(
        cls,
        result: Any,
        fun: Callable[..., Any],
        *,
        args: Any = (),
        parameters: Any = None,
        limits: Any = None,
        labels: Sequence[str] | None = None,
        ax: Any = None,
        **line_kwargs: Any,
    ) -> Self:
        """Draw a result of `minimize` or `maximize` on the function `fun`.

        Of more than two variables, `parameters` gives the positions of the two to draw, or
        their names in a `CostFunction`. The others are held at the optimum. `limits` is
        (low, high), or such a pair for each variable, and `labels` names the two axes.
        """
        if result.path is None:
            raise ValueError("This result has no path: it was made with max_path=0.")
        is_cost, diverged = isinstance(fun, CostFunction), result.status == 5
        names = fun.names if isinstance(fun, CostFunction) else _symbols("x", len(result.x))
        axes = chosen_axes(parameters, names)

        def value_alone(x: Floats, *args: Any) -> Any:
            try:
                value = fun(x, *args)
            except ArithmeticError, ValueError:  # the margin may leave its domain
                return np.nan
            return value[0] if isinstance(value, tuple) else value

        function = UserFunction(value_alone, None, args, sign=1).value
        best, last = result, result.path[0 if diverged else -1]
        if not result.success:
            optimize = maximize if "maxima" in result else minimize
            best = optimize(
                function, last, getattr(fun, "gradient", None), max_iter=OPTIMUM_STEPS
            )
        display = cls._on(
            function,
            result.path[:, axes],
            np.array(result.loss_curve)[result.path_steps],
            axes,
            best.x if best.success else last,
            best.success,
            diverged,
            limits,
            labels
            or (_cost_labels(names, axes) if is_cost else _plain_labels(names, axes)),
        )
        return display.plot(ax, **line_kwargs)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        parameters: Any = None,
        limits: Any = None,
        labels: Sequence[str] | None = None,
        ax: Any = None,
        **line_kwargs: Any,
    ) -> Self:
        """Fit a copy of an estimator, and draw its path on the contours of J.

        If θ has more than two entries, `parameters` gives the two to draw, by their
        positions or names in `cost_function`. The others are held at the optimum. The
        estimator may be the end of a Pipeline. A descent that fails is drawn too.
        """
        step = final_step(estimator, X, y)
        (model := step.model)._validate_params()
        with model._training_set(step.X, y, sample_weight) as data:
            J, start = cost_on(step, data), model._start(data.prepared)
            axes = chosen_axes(parameters, J.names)
            path = [J._flat(start)[axes]]

            def record(number: int, value: float, theta: Callable[[], Floats]) -> bool:
                path.append(J._flat(theta())[axes])
                return False

            problem = data.prepared, model._regularization(data.prepared), start
            result = fit(*problem, model._settings()._replace(listener=record))
            diverged = result.outcome is Outcome.DIVERGED
            if diverged and np.isfinite(result.theta).all():
                path.append(J._flat(result.theta)[axes])  # which no listener is told
            best = fit(*problem, Settings(None, "accelerated", 1e-10, OPTIMUM_STEPS))
            display = cls._on(
                J,
                np.array(path),
                np.array(result.curve[: len(path)]),
                axes,
                J._flat(best.theta),
                best.outcome is Outcome.CONVERGED,
                diverged,
                limits,
                labels or _cost_labels(J.names, axes),
            )
        return display.plot(ax, **line_kwargs)

    @classmethod
    def _on(
        cls,
        function: Callable[[Floats], float],
        path: Floats,
        path_values: Floats,
        axes: list[int],
        through: Floats,
        is_optimum: bool,
        diverged: bool,
        limits: Any,
        labels: Sequence[str],
    ) -> Self:
        """Evaluate a slice of `function` around the path and any optimum."""
        shown = np.vstack(
            [before_runaway(path) if diverged else path, *[through[axes]] * is_optimum]
        )
        grid, values = sampled(function, through, axes, shown, limits)
        caption = "Contours with the rest\n" + ("at the optimum" if is_optimum else "fixed")
        return cls(
            path=path,
            path_values=path_values,
            grid=grid,
            values=values,
            labels=labels,
            optimum=through[axes] if is_optimum else None,
            diverged=diverged,
            caption=caption if len(through) > 2 else None,
        )


def _symbols(letter: str, count: int) -> list[str]:
    return [letter + str(j).translate(SUBSCRIPTS) for j in range(count)]


def _plain_labels(names: list[str], axes: list[int]) -> list[str]:
    return [names[j] for j in axes] if len(axes) == 2 else ["x", "f(x)"]


def _cost_labels(names: list[str], axes: list[int]) -> list[str]:
    symbols = _symbols("θ", len(names))
    return [f"{symbols[j]} ({names[j]})" for j in axes] + ["J"] * (len(axes) == 1)
