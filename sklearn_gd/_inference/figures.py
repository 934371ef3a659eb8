"""How well the model fits, against one with no features."""

from dataclasses import replace
from math import nan, pi
from typing import Any

import numpy as np
from scipy.special import xlogy

from sklearn_gd._inference.observations import Observations
from sklearn_gd._inference.optimum import Optimum
from sklearn_gd._input.training_set import TrainingSet
from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._solvers.submodel import fit_submodel
from sklearn_gd._types import Floats

IN_SPAN = 1e-9  # the share of a column of ones that the features may leave unexplained


def figures_of_fit(
    data: TrainingSet, optimum: Optimum, observations: Observations, offsets: Floats
) -> dict[str, Any]:
    """Return the fields of a table. `offsets` has the fixed coefficients, and zeros."""
    n_obs, rank, losses = observations.n_obs, optimum.information.rank, optimum.mean_losses
    is_regression, total = data.classes is None, data.prepared.total_weight
    has_constant = not is_regression or _spans_a_constant(data, optimum)
    baseline = _baseline_losses(data, offsets, has_constant)
    explained = np.where(baseline > optimum.errors, 1 - losses / baseline, nan)
    if is_regression:
        variance = np.where(optimum.is_exact, 0.0, 2 * losses * total / n_obs)
        likelihood = -n_obs / 2 * (np.log(2 * pi * np.where(variance, variance, nan)) + 1)
        if observations.weights_are == "precision" and data.targets.weight is not None:
            likelihood += np.log(data.targets.weight[data.targets.weight > 0]).sum() / 2
        elif observations.weights_are == "sampling":  # whose scale is arbitrary
            variance *= n_obs / total
        adjusted = 1 - (1 - explained) * (n_obs - has_constant) / (n_obs - rank)
        figures = {
            "r_squared": explained,
            "adjusted_r_squared": adjusted,
            "residual_std": np.sqrt(variance * n_obs / (n_obs - rank)),
        }
    else:
        likelihood, figures = -total * losses, {"pseudo_r_squared": explained}
    if observations.weights_are != "sampling":  # under which J is no likelihood
        figures |= {"log_likelihood": likelihood, "aic": 2 * rank - 2 * likelihood}
    return {name: v if len(v) > 1 else float(v[0]) for name, v in figures.items()}


def _spans_a_constant(data: TrainingSet, optimum: Optimum) -> bool:
    if data.prepared.fit_intercept:
        return True
    rows = data.prepared.term(centred=True, double=True)[0].rows
    (sums,) = rows.reduce(lambda b: (b.X.sums(b.weighted(b.X.xp.ones_like(b.y[:1, :]))),))
    means = optimum.information.lines @ sums[0] / rows.total_weight
    return bool(means @ means > 1 - IN_SPAN)


def _baseline_losses(data: TrainingSet, offsets: Floats, has_constant: bool) -> Floats:
    """Return the mean losses of the best model that has only offsets and any constant."""
    if len(fixed := np.flatnonzero(offsets)):
        prepared = replace(data.prepared.with_columns(fixed), fit_intercept=has_constant)
        limits = Regularization(lower=offsets[fixed], upper=offsets[fixed])
        theta = fit_submodel(prepared, limits, np.zeros(len(fixed), dtype=bool))
        term, coordinates = prepared.term(centred=True, double=True)
        return term.losses_by_line(coordinates.enter(theta))
    y, weight = data.targets[:2]
    if data.classes is not None:
        shares = np.bincount(y[0], weight) / data.prepared.total_weight
        return np.asarray(-xlogy(shares, shares).sum(keepdims=True))
    weight = np.ones(y.shape[1]) if weight is None else weight
    y = np.where(weight > 0, y, 0.0)
    if has_constant:
        y -= y[:, weight.argmax(), None]  # so that a constant y leaves no rounding
        y -= (y @ weight / weight.sum())[:, None]
    return np.asarray(y**2 @ weight / weight.sum() / 2)
