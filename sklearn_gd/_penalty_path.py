"""The models along one grid of a penalty, each fitted to all the rows."""

import warnings
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sklearn_gd._descent.loop import Outcome
from sklearn_gd._estimators.messages import complaint
from sklearn_gd._estimators.pipelines import final_step
from sklearn_gd._input.features import describe, on_host
from sklearn_gd._input.training_set import MAX_COEFFICIENTS
from sklearn_gd._search.fits import fit_all
from sklearn_gd._search.folds import Folds
from sklearn_gd._search.grid import Grid
from sklearn_gd._search.splits import Splits
from sklearn_gd._types import Array, Floats


@dataclass(frozen=True, repr=False)
class PenaltyPath:
    """The result of `penalty_path`.

    Attributes
    ----------
    parameter : {"l1", "l2"}
        The penalty that varies.
    strengths : ndarray of shape (n_strengths,)
        Its values, in the order given. An automatic grid has the strongest first.
    models : list of estimators
        The fitted model at each. Of a Pipeline, they are the last step alone.
    feature_names : list of str
        The names of the columns that they saw.
    """

    parameter: str
    strengths: Floats
    models: list[Any]
    feature_names: list[str]

    @property
    def coef(self) -> Array:
        """Each model's `coef_`, stacked along a first axis."""
        return np.stack([on_host(model.coef_) for model in self.models])

    @property
    def intercept(self) -> Array:
        """Each model's `intercept_`, stacked along a first axis."""
        return np.stack([on_host(model.intercept_) for model in self.models])

    def __repr__(self) -> str:
        first, last = self.strengths[[0, -1]]
        span = f"{self.parameter} from {first:g} to {last:g}"
        return f"PenaltyPath({len(self.models)} models, {span})"


def penalty_path(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    l1: Any = None,
    l2: Any = None,
    sample_weight: Any = None,
) -> PenaltyPath:
    """Fit a model at each strength of one penalty, in far less time than separate fits.

    Parameters
    ----------
    estimator : GDLinearRegression, GDLogisticRegression or a Pipeline that ends in one
        Supplies every other setting. It is not changed.
    X : array-like of shape (n_samples, n_features)
        Training data.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        Targets.
    l1, l2 : "auto", list of float, float or None, default=None
        One of them is the grid: a list, or "auto" to make it from the data. The other is a
        number, or None for the estimator's own: note that `GDLogisticRegression()` has
        `l2=1`. With no grid, `l1` is "auto" if the estimator has an L1 penalty, and
        otherwise `l2` is.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights for the final estimator.

    Returns
    -------
    path : PenaltyPath
        The models, and their coefficients.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_gd import GDLinearRegression, penalty_path
    >>> X, y = load_diabetes(return_X_y=True)
    >>> path = penalty_path(GDLinearRegression(), X, y, l1=[1000, 500, 100])
    >>> (path.coef != 0).sum(axis=1).tolist()
    [0, 2, 5]
    """
    step = final_step(estimator, X, y)
    model, given = step.model, {"l1": l1, "l2": l2}
    grids = [name for name, value in given.items() if np.iterable(value)]
    if not grids and l1 is None and l2 is None:
        grids = ["l1" if model.l1 else "l2"]
        given[grids[0]] = "auto"
    if len(grids) != 1 or (isinstance(grid := given.pop(grids[0]), str) and grid != "auto"):
        raise ValueError(
            "Exactly one of l1 and l2 must be a list or 'auto', and the other a number or "
            f"None. Got l1={l1!r} and l2={l2!r}."
        )
    model.set_params(**{name: value for name, value in given.items() if value is not None})
    model._validate_params()
    (name,), settings = grids, model._settings()
    with model._training_set(step.X, y, sample_weight) as data, np.errstate(all="ignore"):
        fitter = model._fitter(data)
        strengths = {"l1": model.l1, "l2": model.l2, name: grid}
        full = Grid.of(data.prepared, fitter.unit, model.alpha, **strengths)
        if (size := len(full) * int(np.prod(data.prepared.shape))) > MAX_COEFFICIENTS:
            raise ValueError(
                f"This path has {size:,} coefficients, past the limit of "
                f"{MAX_COEFFICIENTS:,}. Use a shorter grid."
            )
        folds = Folds(data, Splits.of_all(data.targets.y.shape[1]), fitter.is_tame)
        fits = {
            found.candidate: found.fit
            for found in chain(*fit_all(fitter, folds, full.paths()))
        }
        for candidate, fit in fits.items():
            if fit.outcome is Outcome.DIVERGED:  # raise what a single fit would
                complaint(fitter.advisor(candidate), None)
    names = getattr(model, "feature_names_in_", None)
    models = [model._fitted_like(data, c, fits[c], names) for c in full.candidates()]
    short = [f"{getattr(fitted, name):g}" for fitted in models if not fitted.converged_]
    if short and (settings.tol or not settings.rate):
        warnings.warn(
            f"penalty_path did not converge at {name} = {describe(short)}. Fit the "
            "estimator at one of those to learn why.",
            ConvergenceWarning,
            2,
        )
    values = np.array([getattr(fitted, name) for fitted in models], dtype=float)
    return PenaltyPath(name, values, models, step.feature_names(data.template.shape[1]))
