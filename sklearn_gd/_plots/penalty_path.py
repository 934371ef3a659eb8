"""Coefficients against the strength of a penalty."""

from typing import Any, Self

import numpy as np

from sklearn_gd._penalty_path import PenaltyPath, penalty_path
from sklearn_gd._plots.display import PLAIN_TEXT, Display, plain_legend, strength_axis

MAX_NAMED = 10  # as many as matplotlib has colours
MAX_DRAWN = 1000  # the rest are smaller than all of these, and would hide behind them


class PenaltyPathDisplay(Display):
    """Each coefficient along a path. The ten that grow largest are named.

    Parameters
    ----------
    path : PenaltyPath
        The result of `penalty_path`.

    Attributes
    ----------
    lines_ : dict of str to matplotlib Line2D
        The line of each named feature.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    """

    def __init__(self, path: PenaltyPath) -> None:
        self.path = path

    def plot(self, ax: Any = None, *, target: Any = None) -> Self:
        """Draw on `ax`, or on a new figure.

        With several classes or outputs, `target` is the class's label or the output's
        position. By default it is the first.
        """
        path, order = self.path, np.argsort(self.path.strengths)
        coef = path.coef.reshape(len(order), -1, len(path.feature_names))
        targets = np.asarray(getattr(path.models[0], "classes_", range(coef.shape[1])))
        targets = targets.tolist()[-coef.shape[1] :]
        if target is not None and target not in targets:
            raise ValueError(f"target must be one of {targets}, not {target!r}.")
        target = targets[0] if target is None else target
        ax = self._axes(ax)
        x = path.strengths[order]
        coef = coef[order, targets.index(target)]

        sizes = np.abs(coef).max(axis=0)
        drawn = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), MAX_DRAWN)]
        if len(others := drawn[MAX_NAMED:]):
            ax.plot(x, coef[:, others], color="0.8", linewidth=0.8)
        ax.axhline(0, color="black", linewidth=0.5)
        named = [
            (path.feature_names[j], ax.plot(x, coef[:, j])[0]) for j in drawn[:MAX_NAMED]
        ]
        self.lines_ = dict(named)
        strength_axis(ax, path.parameter, x)
        ax.set_ylabel("Coefficient")
        if len(targets) > 1:
            kind = "Class" if hasattr(path.models[0], "classes_") else "Output"
            ax.set_title(f"{kind} {target}", **PLAIN_TEXT)
        if named:
            plain_legend(ax, named, fontsize="small", ncols=2, columnspacing=1)
        return self

    @classmethod
    def from_path(cls, path: PenaltyPath, *, ax: Any = None, target: Any = None) -> Self:
        """Draw the result of `penalty_path`."""
        return cls(path).plot(ax, target=target)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        ax: Any = None,
        target: Any = None,
        **path_kwargs: Any,
    ) -> Self:
        """Run `penalty_path` with these arguments, and draw the result."""
        return cls(penalty_path(estimator, X, y, **path_kwargs)).plot(ax, target=target)
