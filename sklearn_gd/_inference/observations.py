"""What counts as one observation: what the weights mean, and which rows go together."""

from typing import Any, Literal, NamedTuple

import numpy as np

from sklearn_gd._input.training_set import Targets
from sklearn_gd._types import Array

type WeightKind = Literal["frequency", "precision", "sampling"]


class Observations(NamedTuple):
    """A row is one of them or, under frequency weights, as many as its weight."""

    weights_are: WeightKind | None
    n_obs: float
    #: Each row's cluster, numbered from zero, and how many of them have weight.
    clusters: Array = None
    n_clusters: int | None = None

    @classmethod
    def of(cls, targets: Targets, weights_are: WeightKind | None) -> Observations:
        weight, n_obs = targets.weight, targets.y.shape[1]
        if weight is not None:
            n_obs = weight.sum() if weights_are == "frequency" else np.count_nonzero(weight)
        n_obs = int(n_obs) if n_obs % 1 == 0 else float(n_obs)
        if targets.groups is None:
            return cls(weights_are, n_obs)
        clusters = _numbered(targets.groups)
        if (n_clusters := int(np.count_nonzero(np.bincount(clusters, weight)))) < 2:
            raise ValueError(
                "Clustered errors need at least 2 clusters, and dozens to be reliable, but "
                "all rows with weight are in one. Leave out clusters, or use finer ones."
            )
        return cls(weights_are, n_obs, clusters, n_clusters)


def distinct_values(values: Array) -> tuple[Array, Array]:
    """Return them, and each value's position among them. Small integers need no sort."""
    if values.dtype != np.intp or values.min() < 0 or values.max() > 16 * len(values):
        return np.unique(values, return_inverse=True)
    is_present = np.bincount(values) > 0
    return np.flatnonzero(is_present), (np.cumsum(is_present) - 1).take(values)


def _numbered(labels: Array) -> Array:
    if labels.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"clusters must have one label for each row, but has shape {labels.shape}. "
            "Clustering in several ways at once is not supported."
        )
    labels = labels.ravel()
    if labels.dtype.kind in "OUS":  # to hash text is much quicker than to sort it
        numbers: dict[Any, int] = {}
        codes = np.array([numbers.setdefault(v, len(numbers)) for v in labels.tolist()])
        has_missing = any(map(_is_missing, numbers))
    else:
        distinct, codes = distinct_values(labels)
        has_missing = (distinct != distinct).any()
    if has_missing:
        raise ValueError("clusters has missing labels. Drop those rows, or label them.")
    return codes


def _is_missing(label: Any) -> bool:
    """None, or a value that does not equal itself: NaN, NaT or pandas' NA."""
    return label is None or str(label == label) != "True"
