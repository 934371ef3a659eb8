"""Intervals for new rows. All they need is linear in a row, so a model predicts it."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from sklearn_gd._estimators.linear import GDLinearRegression
from sklearn_gd._inference.estimate import Estimate
from sklearn_gd._input.features import on_host
from sklearn_gd._types import Array, Floats


class Interval(NamedTuple):
    """The two ends, each with a value for each row, or for each row and output or class."""

    lower: Array
    upper: Array


@dataclass(frozen=True)
class Intervals:
    """What a table keeps, so as to give intervals."""

    estimates: list[Estimate]
    n_features: int
    feature_names: Array
    transformers: list[Any]
    is_classifier: bool
    #: Half an interval's length, in standard errors.
    quantile: float

    def of(self, X: Any, noise: Floats) -> Interval:
        """`noise` is a variance to add, by output and row."""
        for transformer in self.transformers:
            X = transformer.transform(X)
        width = self.n_features + 1
        groups = [g.reshape(-1, width) for found in self.estimates for g in _lines(found)]
        lines, model = np.vstack(groups), GDLinearRegression()
        model.coef_, model.intercept_ = lines[:, :-1], lines[:, -1]
        if self.feature_names is not None:
            model.feature_names_in_ = self.feature_names
        edges = np.cumsum([len(group) for group in groups[:-1]])
        finish = partial(_ends, edges, self.is_classifier, self.quantile, noise)
        ends = model._predict(on_host(X), model.coef_, finish, "interval")
        half = ends.shape[1] // 2
        return Interval(
            *((ends[:, 0], ends[:, 1]) if half == 1 else (ends[:, :half], ends[:, half:]))
        )


def _lines(estimate: Estimate) -> tuple[Floats, ...]:
    unknown = np.vstack([estimate.aliased, estimate.separated, estimate.unmeasured])
    return (
        estimate.theta,
        estimate.root,
        unknown,
        estimate.lines[: None if len(unknown) else 0],
    )


def _ends(
    edges: Array,
    is_classifier: bool,
    quantile: float,
    noise: Floats,
    scores: Floats,
    _: Any,
) -> Floats:
    """Return all the lower ends of each row, and then all the upper ones."""
    groups, centres, variances = np.split(scores, edges), [], []
    for z, *others in (groups[i : i + 4] for i in range(0, len(groups), 4)):
        for centre, slopes in _log_odds(z) if len(z) > 1 else [(z[0], np.ones_like(z))]:
            root, unknown, lines = (
                np.einsum("lcr,cr->lr", a.reshape(-1, *z.shape), slopes) ** 2
                for a in others
            )
            is_known = unknown.max(axis=0, initial=0) <= lines.sum(axis=0)
            centres.append(np.where(is_known, centre, np.nan))
            variances.append(root.sum(axis=0))
    half = quantile * np.sqrt(variances + noise[:, None])
    ends = np.concatenate([centres - half, centres + half]).T
    return np.ascontiguousarray(expit(ends) if is_classifier else ends)


def _log_odds(contrasts: Floats) -> list[tuple[Floats, Floats]]:
    """Return each class's log-odds against the rest, and their slopes by the contrasts."""
    z, found = np.vstack([0 * contrasts[:1], contrasts]), []
    for own in np.eye(len(z), dtype=bool):
        rivals = np.where(own[:, None], -np.inf, z)
        total = logsumexp(rivals, axis=0)
        found.append((z[own][0] - total, (own[:, None] - np.exp(rivals - total))[1:]))
    return found
