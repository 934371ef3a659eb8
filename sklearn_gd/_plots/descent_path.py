"""The iterates, on the curve or the contours of the function that they descend."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from sklearn_gd._estimators.pipelines import final_step
from sklearn_gd._minimize.function import UserFunction
from sklearn_gd._objective.objective import Objective
from sklearn_gd._plots.display import PLAIN_TEXT, Display
from sklearn_gd._solvers import fit
from sklearn_gd._types import Floats

CURVE_POINTS, CONTOUR_POINTS = 400, 60
RUNAWAY = 10  # times the first step, beyond which a failed path leaves the picture


class DescentPathDisplay(Display):
    """The path of a descent in one or two variables.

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
    ) -> None:
        self.path = path
        self.path_values = path_values
        self.grid = grid
        self.values = values
        self.labels = labels

    def plot(self, ax: Any = None, **line_kwargs: Any) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax = self._axes(ax)
        if len(self.grid) == 1:
            (self.surface_,) = ax.plot(self.grid[0], self.values, color="tab:gray")
            x, y = self.path[:, 0], self.path_values
        else:
            # Quantiles spread the contours over the picture, however steep the function.
            finite = self.values[np.isfinite(self.values)]
            levels = np.unique(np.quantile(finite, np.linspace(0.05, 0.98, 14) ** 2))
            self.surface_ = ax.contour(
                *self.grid, self.values.T, levels, colors="tab:gray", linewidths=0.7
            )
            x, y = self.path.T
        ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())  # the path must not widen the view
        style = {"marker": "o", "markersize": 3, "linewidth": 1, **line_kwargs}
        (self.line_,) = ax.plot(x, y, **style)
        color = self.line_.get_color()
        ax.plot(x[0], y[0], "o", color=color, markerfacecolor="white", markersize=8)
        ax.plot(x[-1], y[-1], "*", color=color, markeredgecolor="black", markersize=13)
        ax.set_xlabel(self.labels[0], **PLAIN_TEXT)
        ax.set_ylabel(self.labels[1], **PLAIN_TEXT)
        return self

    @classmethod
    def from_result(
        cls,
        result: Any,
        fun: Callable[..., Any],
        *,
        args: Any = (),
        limits: Any = None,
        labels: Sequence[str] | None = None,
        ax: Any = None,
        **line_kwargs: Any,
    ) -> Self:
        """Draw a result of `minimize` or `maximize` on the function `fun`.

        `limits` is (low, high), or such a pair for each variable, and `labels` names the
        two axes. A circle marks the start and a star the end.
        """
        if result.path is None:
            raise ValueError("This result has no path: it was made with max_path=0.")
        if (size := result.path.shape[1]) > 2:
            raise ValueError(f"A path can be drawn in one or two variables, not {size}.")

        def value_alone(x: Floats, *args: Any) -> Any:
            try:
                value = fun(x, *args)
            except (ArithmeticError, ValueError):  # the margin may leave its domain
                return np.nan
            return value[0] if isinstance(value, tuple) else value

        function = UserFunction(value_alone, None, args, sign=1).value
        labels = labels or (("x", "f(x)") if size == 1 else ("x₀", "x₁"))
        values = np.array(result.loss_curve)[result.path_steps]
        display = cls._on(function, result.path, values, result.status == 5, limits, labels)
        return display.plot(ax, **line_kwargs)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        limits: Any = None,
        labels: Sequence[str] | None = None,
        ax: Any = None,
        **line_kwargs: Any,
    ) -> Self:
        """Fit a copy of an estimator to one feature, and draw its path on J(θ₀, θ₁).

        The estimator may be the end of a Pipeline. A descent that fails is drawn too.
        """
        model, X, _ = final_step(estimator, X, y)
        model._validate_params()
        with model._training_set(X, y, sample_weight) as data:
            prepared = data.prepared
            if prepared.shape != (1, 2) or not model.fit_intercept:
                raise ValueError(
                    "J(θ₀, θ₁) needs one feature, an intercept and one score per row."
                )
            thetas = [model._start(prepared)]
            regularization = model._regularization(prepared)

            def record(number: int, value: float, theta: Callable[[], Floats]) -> bool:
                thetas.append(theta())
                return False

            settings = model._settings()._replace(listener=record)
            result = fit(prepared, regularization, thetas[0], settings)
            (name,) = getattr(model, "feature_names_in_", ["the feature"])
            evaluate = Objective(
                prepared.term(centred=False)[0], regularization.on(1)
            ).function()
            display = cls._on(
                lambda point: evaluate(point[None, ::-1]).value,
                np.concatenate(thetas)[:, ::-1],
                np.array(result.curve[: len(thetas)]),
                result.curve[-1] > result.curve[0],
                limits,
                labels or ("θ₀ (intercept)", f"θ₁ (coefficient of {name})"),
            )
        return display.plot(ax, **line_kwargs)

    @classmethod
    def _on(
        cls,
        function: Callable[[Floats], float],
        path: Floats,
        path_values: Floats,
        diverged: bool,
        limits: Any,
        labels: Sequence[str],
    ) -> Self:
        """Evaluate `function` around the path."""
        size = path.shape[1]
        if limits is None:
            distance = np.abs(path - path[0]).max(axis=1)
            shown = path[distance <= RUNAWAY * distance[:2].max()] if diverged else path
            low, high = shown.min(axis=0), shown.max(axis=0)
            margin = 0.4 * np.where(high > low, high - low, (high - low).max() or 1.0)
            limits = np.column_stack([low - margin, high + margin])
        count = CURVE_POINTS if size == 1 else CONTOUR_POINTS
        grid = [np.linspace(a, b, count) for a, b in np.broadcast_to(limits, (size, 2))]
        points = np.stack(np.meshgrid(*grid, indexing="ij"), axis=-1)
        with np.errstate(all="ignore"):
            values = np.apply_along_axis(function, -1, points)
        return cls(
            path=path, path_values=path_values, grid=grid, values=values, labels=labels
        )
