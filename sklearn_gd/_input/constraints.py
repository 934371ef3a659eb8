"""Check `penalty_factor` and `bounds`, and give each feature its own."""

from collections.abc import Mapping
from math import inf
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import Bounds

from sklearn_gd._input.features import describe, describe_columns, on_host
from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._types import Array, Floats

_FORMS = (
    "bounds must be (lower, upper), each a number or an array with one for each feature, "
    "or a dict from column name to such a pair of numbers."
)


class Features(NamedTuple):
    """The columns of X."""

    n_features: int
    names: Array | None

    def spread(self, values: Any, default: float, parameter: str) -> Floats:
        """Return a number for each feature. None, or a name left out, means `default`."""
        if (by_name := _by_name(values)) is not None:
            values = [default] * self.n_features
            for position, value in zip(
                self.positions(by_name, parameter), by_name.values(), strict=True
            ):
                values[position] = value
        values = np.asarray(
            on_host(values), dtype=None if hasattr(values, "dtype") else object
        )
        if values.shape not in ((), (self.n_features,)):
            names = (
                "" if self.names is None else f": {describe(list(map(repr, self.names)))}"
            )
            raise ValueError(
                f"{parameter} has shape {values.shape}, but needs one number for each of "
                f"the {self.n_features} features of X{names}."
            )
        values = np.broadcast_to(values, self.n_features)
        if values.dtype.kind not in "biuf":
            values = np.array([default if v is None else _number(v) for v in values])
        self.require(~np.isnan(values), f"{parameter} is not a number")
        return np.asarray(values, dtype=np.float64)

    def positions(self, keys: Any, parameter: str) -> list[int]:
        """Locate these names."""
        if keys and self.names is None:
            raise ValueError(
                f"{parameter} names {describe(list(map(repr, keys)))}, but the columns of "
                "X have no names. Pass a data frame whose column names are strings (in a "
                "Pipeline, call set_output(transform='pandas')), or give an array."
            )
        known = {name: j for j, name in enumerate(() if self.names is None else self.names)}
        if unknown := [repr(key) for key in keys if key not in known]:
            raise ValueError(
                f"{parameter} names {describe(unknown)}, not among the columns of X: "
                f"{describe(list(map(repr, known)))}."
            )
        return [known[key] for key in keys]

    def require(self, holds: Array, fault: str, remedy: str = "") -> None:
        """Raise, and name the features, unless a condition `holds` for all."""
        if not holds.all():
            where = describe_columns(np.flatnonzero(~holds), self.names)
            raise ValueError(f"{fault} for {where}. {remedy}".strip())


def unit_penalty(
    penalty_factor: Any, bounds: Any, positive: bool, features: Features
) -> Regularization:
    """Return the penalty at strengths of one, with its bounds."""
    factor: Array = 1.0
    if penalty_factor is not None:
        factor = features.spread(penalty_factor, 1.0, "penalty_factor")
        features.require(factor >= 0, "penalty_factor is negative")
        features.require(
            factor < inf,
            "penalty_factor is infinite",
            "To leave a feature out, give it the bounds (0, 0).",
        )
    if bounds is None:
        return Regularization(factor, factor, 0.0 if positive else -inf)
    lower, upper = _ends(bounds, features)
    lower = features.spread(lower, -inf, "The lower end of bounds")
    upper = features.spread(upper, inf, "The upper end of bounds")
    features.require(lower <= upper, "bounds has a lower end above its upper end")
    features.require((lower < inf) & (upper > -inf), "bounds allows no finite coefficient")
    if positive:
        features.require(upper >= 0, "positive=True, but bounds has a negative upper end")
        lower = np.maximum(lower, 0.0)
    factor = factor * (lower < upper)  # on a fixed coefficient it would only inflate J
    return Regularization(factor, factor, lower, upper)


def _ends(bounds: Any, features: Features) -> tuple[Any, Any]:
    if isinstance(bounds, Bounds):
        return np.squeeze(bounds.lb), np.squeeze(bounds.ub)
    if (by_name := _by_name(bounds)) is not None:
        features.positions(by_name, "bounds")
        for name, pair in by_name.items():
            if not (isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2):
                raise ValueError(f"bounds has {pair!r} for column {name!r}. {_FORMS}")
        lower, upper = ({k: pair[end] for k, pair in by_name.items()} for end in (0, 1))
        return lower, upper
    # With two features, SciPy's other convention would pass for this one.
    if isinstance(bounds, list) and all(isinstance(pair, tuple) for pair in bounds):
        raise ValueError(f"{_FORMS} For a list of pairs, pass tuple(zip(*pairs)).")
    if len(bounds) != 2:
        raise ValueError(f"{_FORMS} Got {len(bounds)} items.")
    return bounds[0], bounds[1]


def _by_name(values: Any) -> Mapping[Any, Any] | None:
    """Return a dict, or a pandas Series that is indexed by names, as a mapping."""
    if hasattr(values, "keys") and not isinstance(values, Mapping):
        return dict(values) if any(isinstance(key, str) for key in values.keys()) else None  # noqa: SIM118
    return values if isinstance(values, Mapping) else None


def _number(value: Any) -> float:
    try:
        return float(value)
    except TypeError, ValueError:
        return np.nan
