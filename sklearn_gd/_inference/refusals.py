"""The models for which a table would mean nothing, and the remedy for each."""

from numbers import Real
from typing import Any, get_args

import numpy as np

from sklearn_gd._inference.observations import WeightKind
from sklearn_gd._input.features import describe
from sklearn_gd._input.training_set import TrainingSet
from sklearn_gd._objective.penalty import Penalty
from sklearn_gd._types import Array

#: For each kind of error, the power of 1/(1 - leverage) on the residuals.
POWERS = {"classical": 0.0, "HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}
MAX_COLUMNS = 5000  # a covariance then takes 200 MB
MAX_CELLS = 4 * MAX_COLUMNS**2  # of the covariances of all outputs


def check_options(
    cov: Any, clusters: Any, sample_weight: Any, weights_are: Any, level: Any
) -> None:
    """Refuse options that are unknown, or that contradict each other."""
    if not (isinstance(cov, str) and cov in POWERS):
        raise ValueError(f"cov must be one of {list(POWERS)}, not {cov!r}.")
    if isinstance(clusters, str):
        raise ValueError(
            f"clusters needs a label for each row, such as frame[{clusters!r}]."
        )
    if clusters is not None and cov not in ("classical", "HC1"):
        raise ValueError(f"Clustered errors have one form, Stata's. Leave out cov={cov!r}.")
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    if sample_weight is None and weights_are is not None:
        raise ValueError(f"weights_are={weights_are!r} needs sample_weight.")
    if sample_weight is not None and weights_are not in get_args(WeightKind.__value__):
        raise ValueError(
            "Say what the weights are, since the errors depend on it: "
            "weights_are='frequency' if they count repeats of a row, 'precision' if they "
            "are inverse variances, or 'sampling' if they are inverse chances of being "
            f"sampled. Got {weights_are!r}."
        )


def check_model(data: TrainingSet, penalty: Penalty) -> None:
    """Refuse a model that is biased on purpose, or too large."""
    if not penalty.is_free:
        raise ValueError(
            "A penalty shrinks the coefficients, so standard errors and p-values would "
            "mislead. Set l2=0 and l1=0. Note that GDLogisticRegression() has l2=1."
        )
    if data.recipe.class_weight:
        raise ValueError(
            "class_weight changes the probabilities that the model estimates, so the table "
            "would not describe the data. Set class_weight=None. If the classes were "
            "sampled at different rates, use sample_weight and weights_are='sampling'."
        )
    n_scores, width = data.prepared.shape
    is_coupled = data.prepared.loss.is_shift_invariant
    if (size := (width - 1) * (n_scores - 1 if is_coupled else 1)) > MAX_COLUMNS:
        counted = "columns times classes after the first" if is_coupled else "columns"
        raise ValueError(
            f"A table is limited to {MAX_COLUMNS:,} {counted}, and this has {size:,}. "
            "Merge rare levels, for example with OneHotEncoder's min_frequency."
        )
    if not is_coupled and n_scores * size**2 > MAX_CELLS:
        raise ValueError(
            f"At {size:,} columns a table is limited to {MAX_CELLS // size**2:,} outputs, "
            f"and y has {n_scores:,}. Make a table for a few at a time."
        )
    if (
        is_coupled
        and not (totals := np.bincount(data.targets.y[0], data.targets.weight)).all()
    ):
        empty = describe(list(map(repr, data.classes[totals == 0].tolist())))
        raise ValueError(f"These classes have no weight: {empty}. Drop their rows.")


def check_leverages(data: TrainingSet, cov: str, weights_are: WeightKind | None) -> None:
    """Refuse to leave one observation out of a row that holds less than one."""
    prepared = data.prepared
    least = prepared.all_rows.least_weight * prepared.weight_unit
    if POWERS[cov] and weights_are == "frequency" and least < 1 - 1e-9:
        raise ValueError(
            f"cov={cov!r} needs frequency weights of at least 1, and one is {least:g}. "
            "Use 'HC1' or clusters."
        )


def check_bounds(is_held: Array, names: list[str]) -> None:
    """Refuse an optimum on the edge, where estimates are not normal."""
    if is_held.any():
        held = describe([repr(names[j]) for j in np.flatnonzero(is_held)])
        raise ValueError(
            f"A bound is active on {held}, so the usual standard errors do not hold. "
            "Remove it (or positive=True), or fix the coefficient with equal bounds, such "
            "as (0, 0)."
        )


def check_rows(n_obs: float, rank: int) -> None:
    """Refuse a model that leaves no residual to measure the noise by."""
    if n_obs - rank < 1:
        raise ValueError(
            f"Too few rows: {n_obs:g} observations for {rank} free coefficients leave no "
            "degrees of freedom for standard errors. Use more rows or fewer features."
        )
