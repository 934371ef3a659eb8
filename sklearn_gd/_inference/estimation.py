"""From checked data to each problem's coefficients and their covariance."""

from dataclasses import replace

import numpy as np

from sklearn_gd._inference import refusals
from sklearn_gd._inference.estimate import Estimate, estimates
from sklearn_gd._inference.information import Information
from sklearn_gd._inference.observations import Observations
from sklearn_gd._inference.optimum import TOLERANCE, Optimum, polished
from sklearn_gd._inference.sandwich import Sandwich
from sklearn_gd._input.training_set import TrainingSet
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.penalty import Penalty, Regularization
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._solvers import fit
from sklearn_gd._solvers.settings import Fit, Settings
from sklearn_gd._types import Array

MAX_STEPS = 10_000
QUADRATIC_TOLERANCE = 1e-8  # one Newton step then finishes least squares


def fit_closely(prepared: PreparedData, limits: Regularization) -> Fit:
    """Fit with no penalty, as near the optimum as a covariance needs."""
    tol = QUADRATIC_TOLERANCE if prepared.loss.is_quadratic else TOLERANCE
    start = limits.nearest_zero(prepared.shape)
    return fit(prepared, limits, start, Settings(None, "accelerated", tol, MAX_STEPS))


def held_by_bounds(
    prepared: PreparedData, limits: Regularization, found: Fit, results: list[Estimate]
) -> Array:
    """Mark the features whose bounds keep them from the optimum that was `found`."""
    penalty = limits.on(prepared.shape[1] - 1)
    is_beyond = penalty.is_at_end(found.theta) & ~penalty.is_fixed
    if is_beyond.any() and all(
        (own.involves(own.aliased) | ~beyond).all()
        for own, beyond in zip(results, is_beyond, strict=True)
    ):  # another optimum may lie within them
        bounded = fit_closely(prepared, limits)
        is_beyond &= bounded.curve[-1] > (1 + QUADRATIC_TOLERANCE) * found.curve[-1]
    return is_beyond.any(axis=0)


def estimate_all(
    data: TrainingSet, penalty: Penalty, found: Fit, observations: Observations, kind: str
) -> tuple[Optimum, list[Estimate]]:
    """Return the optimum, and each problem's coefficients with their covariance."""
    prepared, (weights_are, n_obs, clusters, n_clusters) = data.prepared, observations
    if clusters is not None:
        rows = prepared.all_rows.labelled(np.split(clusters, data.targets.edges))
        prepared = replace(prepared, all_rows=rows)
    term, coordinates = prepared.term(centred=True, double=True)
    term = term.expanded if term.loss.is_quadratic else term
    unit_weight = 1 / prepared.weight_unit if weights_are == "frequency" else None

    def sandwich(information: Information) -> Sandwich | None:
        refusals.check_rows(n_obs, information.rank)
        if kind == "classical":
            return None
        return Sandwich(term, information, refusals.POWERS.get(kind, 0.0), unit_weight)

    optimum = polished(Objective(term, penalty), found, coordinates, sandwich)
    df_resid, scales = n_obs - optimum.information.rank, np.ones(len(optimum.theta))
    if n_clusters:
        scales *= n_clusters / (n_clusters - 1) * (n_obs - 1) / df_resid
    elif kind == "HC1":
        scales *= n_obs / df_resid
    elif kind == "classical" and term.loss.is_quadratic:
        scales *= 2 * optimum.mean_losses / df_resid
    elif kind == "classical":
        scales /= prepared.total_weight
    lone = None
    if n_clusters and n_clusters <= len(optimum.information.lines):
        theta = np.zeros(term.shape)
        theta.ravel()[-optimum.theta.size :] = optimum.theta.ravel()
        lone = optimum.information.within_one_cell(term, theta, clusters.max() + 1)
    return optimum, estimates(optimum, coordinates, scales, lone)
