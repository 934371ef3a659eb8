"""Lay out a `CoefTable` as text and as HTML."""

from html import escape
from textwrap import fill
from typing import Any

import numpy as np

MAX_ROWS = 200
WIDTH = 92  # of the notes
FIGURES = {
    "r_squared": "R²",
    "adjusted_r_squared": "adjusted R²",
    "residual_std": "residual std",
    "log_likelihood": "log-likelihood",
    "pseudo_r_squared": "pseudo-R²",
    "aic": "AIC",
}


def as_text(table: Any) -> str:
    """Return the heading, the rows and the notes."""
    lines, n_labels = _cells(table), 1 + (table.groups is not None)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    formats = [f"{'<' if i < n_labels else '>'}{width}" for i, width in enumerate(widths)]
    rows = ["  ".join(map(format, line, formats, strict=True)) for line in lines]
    notes = [fill(note, WIDTH, break_on_hyphens=False) for note in _notes(table)]
    parts = _heading(table), map(str.rstrip, rows), notes
    return "\n\n".join(filter(None, map("\n".join, parts)))


def as_html(table: Any) -> str:
    """Return the same, with classes that keep notebooks from reading $ as mathematics."""
    rows = "".join(
        "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in line) + "</tr>"
        for index, line in enumerate(_cells(table))
        for tag in ["td" if index else "th"]
    )
    heading = "<br>".join(map(escape, _heading(table)))
    notes = "".join(f"<p>{escape(note)}</p>" for note in _notes(table))
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p>{heading}</p><table>{rows}</table>{notes}</div>"
    )


def _heading(table: Any) -> list[str]:
    model = "Least squares"
    if table.classes is not None:
        first, second, *others = table.classes.tolist()
        model = f"Log-odds of {'each class' if others else repr(second)} against {first!r}"
    errors = f"{table.cov} errors"
    if table.n_clusters:
        errors += f" in {table.n_clusters:,} clusters"
    lines = [
        f"{model}, with {errors}",
        f"n = {table.n_obs:,.10g}, residual degrees of freedom = {table.df_resid:,.10g}",
    ]
    figures = {
        label: np.ravel(value)
        for name, label in FIGURES.items()
        if (value := getattr(table, name)) is not None
    }
    outputs = table.groups if table.classes is None else None
    for i, prefix in enumerate([f"{name}: " for name in outputs] if outputs else [""]):
        shown = (f"{label} = {_number(values[i], 6)}" for label, values in figures.items())
        lines.append(prefix + ", ".join(shown))
    return lines


def _cells(table: Any) -> list[list[str]]:
    is_classifier, tail = table.classes is not None, 50 * (1 - table.level)
    labels = [] if table.groups is None else ["class" if is_classifier else "output"]
    names = ["coef", "std error", "z" if is_classifier else "t", "p"]
    names += [f"{tail:.6g}%", f"{100 - tail:.6g}%"] + ["odds ratio"] * is_classifier
    lines = [[*labels, "", *names]]
    for row, coef in enumerate(table.coef[:MAX_ROWS]):
        group, term = divmod(row, len(table.terms))
        p_value = _number(table.p_value[row], 3) if table.p_value[row] else "<1e-300"
        cells = [_number(coef, 5), _number(table.std_error[row], 5)]
        cells += [_number(table.statistic[row], 4), p_value]
        cells += [_number(end[row], 5) for end in (table.lower, table.upper)]
        if is_classifier:
            cells.append(_odds_ratio(coef))
        if table.is_fixed[row]:
            cells[1:] = ["fixed"] + [""] * (len(cells) - 2)
        lines.append(
            [str(table.groups[group]) for _ in labels] + [table.terms[term], *cells]
        )
    return lines


def _notes(table: Any) -> list[str]:
    hidden = len(table.coef) - MAX_ROWS
    return [f"{hidden:,} more rows are in to_frame()."] * (hidden > 0) + list(table.notes)


def _odds_ratio(coef: float) -> str:
    if abs(coef) > 690:
        return ">1e299" if coef > 0 else "<1e-299"
    return _number(np.exp(coef), 5)


def _number(value: float, digits: int) -> str:
    return "NaN" if np.isnan(value) else f"{value:.{digits}g}"
