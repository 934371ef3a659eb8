"""The cross-validated score against the parameter that was searched."""

from collections import defaultdict
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sklearn_gd._estimators.search import GDSearch
from sklearn_gd._plots.alpha_table import STYLES
from sklearn_gd._plots.display import PLAIN_TEXT, Display, plain_legend, strength_axis
from sklearn_gd._search.results import standard_errors


class SearchDisplay(Display):
    """Each candidate's mean score and its standard error, with the choice marked.

    There is a curve for each setting of any other parameter that was searched. A fit
    that did not converge is marked by its outcome, and one that diverged at the bottom.

    Parameters
    ----------
    cv_results : dict
        The `cv_results_` of a search.
    best_index : int
        The position of its choice.
    score_name : str
        The label of the scores.

    Attributes
    ----------
    lines_ : dict of str to matplotlib Line2D
        The curves, by their labels.
    choice_ : matplotlib Line2D
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    """

    def __init__(
        self, *, cv_results: dict[str, Any], best_index: int, score_name: str
    ) -> None:
        self.cv_results = cv_results
        self.best_index = best_index
        self.score_name = score_name

    def plot(self, ax: Any = None, *, parameter: str | None = None) -> Self:
        """Draw on `ax`, or on a new figure.

        `parameter` is "alpha", "l1" or "l2". By default it is the one with most values.
        """
        table, best = self.cv_results, self.best_index
        params, means = table["params"], table["mean_test_score"]
        parameter = _checked(parameter, params)
        x = np.array([np.nan if p[parameter] == "auto" else p[parameter] for p in params])
        if np.isnan(x).any():  # "auto" has no place among the rates, so it goes after them
            last = 10 * np.nanmax([*x, 0.0]) or 1.0
            x = np.nan_to_num(x, nan=last)
        scores = np.array([v for key, v in table.items() if key.startswith("split")]).T
        errors = standard_errors(scores[:, ~np.isnan(scores).all(axis=0)])

        ax, self.lines_ = self._axes(ax), {}
        for label, members in _curves(parameter, params).items():
            on = np.array(members)[np.argsort(x[members])]
            (line,) = ax.plot(x[on], means[on], marker=".")
            band = x[on], (means - errors)[on], (means + errors)[on]
            ax.fill_between(*band, color=line.get_color(), alpha=0.2, linewidth=0)
            self.lines_[label] = line
        entries = list(self.lines_.items())
        for outcome, style in STYLES.items():
            if outcome != "converged" and (marked := table["outcome"] == outcome).any():
                y, place = means[marked], {}
                if outcome == "diverged":
                    y, place = 0.03 + 0 * x[marked], {"transform": ax.get_xaxis_transform()}
                entries.append((outcome, ax.plot(x[marked], y, **style, **place)[0]))
        ax.axvline(x[best], color="black", linestyle=":")
        (self.choice_,) = ax.plot(x[best], means[best], "k*", markersize=12)
        chosen = ", ".join(
            f"{name} = {_short(value)}" for name, value in params[best].items()
        )
        plain_legend(ax, [*entries, (f"chosen: {chosen}", self.choice_)], fontsize="small")
        strength_axis(ax, parameter, x)
        if any(p[parameter] == "auto" for p in params):
            ticks = [tick for tick in np.unique(x) if tick != last]
            ax.set_xticks([*ticks, last], [*map(_short, ticks), "auto"])
        ax.set_ylabel(f"{self.score_name}, ± one standard error", **PLAIN_TEXT)
        return self

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, ax: Any = None, parameter: str | None = None
    ) -> Self:
        """Draw a fitted CV estimator, or a fitted Pipeline that ends in one."""
        while isinstance(estimator, Pipeline):
            estimator = estimator[-1]
        if not isinstance(estimator, GDSearch):
            raise TypeError(
                "Expected GDLinearRegressionCV, GDLogisticRegressionCV or a Pipeline that "
                f"ends in one, not {type(estimator).__name__}."
            )
        check_is_fitted(estimator)
        scoring = estimator.scoring or estimator._default_scoring
        display = cls(
            cv_results=estimator.cv_results_,
            best_index=estimator.best_index_,
            score_name=scoring if isinstance(scoring, str) else "Score",
        )
        return display.plot(ax, parameter=parameter)


def _checked(parameter: str | None, params: list[dict[str, Any]]) -> str:
    if not (names := list(params[0])):
        raise ValueError("Nothing was searched: alpha, l1 and l2 were all single values.")
    if parameter is None:
        names = [name for name in names if not (name == "l2" and _is_mixed(params))]
        return max(names, key=lambda name: len({p[name] for p in params}))
    if parameter not in names:
        raise ValueError(
            f"parameter must be one of those searched, {names}, not {parameter!r}."
        )
    return parameter


def _curves(parameter: str, params: list[dict[str, Any]]) -> dict[str, list[int]]:
    """Group the candidates by their other parameters."""
    curves, is_mixed = defaultdict(list), _is_mixed(params) and parameter != "alpha"
    for index, setting in enumerate(params):
        others = {name: value for name, value in setting.items() if name != parameter}
        if is_mixed:
            others = {name: value for name, value in others.items() if name == "alpha"}
            others["l2 / l1"] = setting["l2"] / setting["l1"]
        label = ", ".join(f"{name} = {_short(value)}" for name, value in others.items())
        curves[label or "mean over the splits"].append(index)
    return curves


def _is_mixed(params: list[dict[str, Any]]) -> bool:
    """Whether l2 goes with l1, and not through values of its own."""
    pairs = {(p.get("l1"), p.get("l2")) for p in params}
    return len(pairs) < len({l1 for l1, _ in pairs}) * len({l2 for _, l2 in pairs})


def _short(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.3g}"
