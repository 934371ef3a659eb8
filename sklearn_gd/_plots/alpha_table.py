"""Steps against the learning rate."""

from collections.abc import Iterable
from typing import Any, Self

from sklearn_gd._alpha_table import AlphaTable, alpha_table
from sklearn_gd._plots.display import Display

STYLES = {
    "converged": {"marker": "o", "color": "tab:blue", "linestyle": "-"},
    "too slow": {"marker": "^", "color": "tab:gray", "linestyle": ""},
    "oscillating": {"marker": "s", "color": "tab:orange", "linestyle": ""},
    "diverged": {"marker": "X", "color": "tab:red", "linestyle": ""},
}


class AlphaTableDisplay(Display):
    """The steps that each learning rate needed, marked by its outcome.

    A rate that failed is drawn at the step where it was given up.

    Parameters
    ----------
    table : AlphaTable
        The result of `alpha_table`.

    Attributes
    ----------
    lines_ : dict of str to matplotlib Line2D
        The markers for each outcome.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    """

    def __init__(self, table: AlphaTable) -> None:
        self.table = table

    def plot(self, ax: Any = None) -> Self:
        """Draw the table on `ax`, or on a new figure."""
        ax, table = self._axes(ax), self.table
        self.lines_ = {}
        for outcome, style in STYLES.items():
            points = sorted(
                (row.alpha, row.steps) for row in table.rows if row.outcome == outcome
            )
            if points:
                x, y = zip(*points, strict=True)
                (self.lines_[outcome],) = ax.plot(
                    x, y, label=outcome, markersize=8, **style
                )
        for row in table.rows:
            if row.outcome == "diverged":  # or it would look quick
                text, at = f"diverged\nat step {row.steps}", (row.alpha, row.steps)
                ax.annotate(
                    text, at, (0, 8), textcoords="offset points", ha="center", size=8
                )
        ax.axvline(table.safe_alpha, color="black", linestyle=":", label="safe limit")
        ax.set(
            xscale="log", yscale="log", xlabel="Learning rate alpha", ylabel="Steps taken"
        )
        ax.margins(0.12)
        ax.set_ylim(min(ax.get_ylim()[0], 0.8))
        if table.best_alpha is not None:
            ax.set_title(f"Fewest steps at alpha = {table.best_alpha:g}")
        ax.legend()
        return self

    @classmethod
    def from_table(cls, table: AlphaTable, *, ax: Any = None) -> Self:
        """Draw the result of `alpha_table`."""
        return cls(table).plot(ax)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        alphas: Iterable[float] | None = None,
        *,
        ax: Any = None,
        **table_kwargs: Any,
    ) -> Self:
        """Run `alpha_table` with these arguments, and draw the result."""
        return cls(alpha_table(estimator, X, y, alphas, **table_kwargs)).plot(ax)
