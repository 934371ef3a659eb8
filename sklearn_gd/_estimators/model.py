"""A linear model's coefficients, whether fitted or set by hand, and its predictions."""

from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from sklearn_gd._estimators.prediction import Finish, predict_chunk, predict_rows
from sklearn_gd._input.features import is_dask, is_on_device, on_host, read_features
from sklearn_gd._sklearn import (
    check_feature_names,
    check_n_features,
    check_same_namespace,
    with_configured_interface,
)
from sklearn_gd._types import Array, Floats


class LinearModelMixin:
    """All that needs only `coef_` and `intercept_`."""

    coef_: Array
    intercept_: Array

    def sparsify(self) -> Self:
        """Store `coef_` as a CSR matrix, which is smaller if most of it is zero.

        Returns
        -------
        self : object
            The estimator.
        """
        check_is_fitted(self)
        if is_on_device(self.coef_):
            raise ValueError("coef_ is on a device, and only NumPy arrays can be sparse.")
        coef = sparse.csr_array(self._coef())
        # SciPy's older sparse matrices cannot be 1-D, and predictions follow this shape.
        self.coef_ = coef if coef.ndim == 1 else with_configured_interface(coef)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again, after `sparsify`.

        Returns
        -------
        self : object
            The estimator.
        """
        check_is_fitted(self)
        if sparse.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _coef(self) -> Array:
        """Return `coef_` as a NumPy array."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        coef = _numbers(self.coef_, "coef_")
        if coef.ndim not in (1, 2) or not coef.size:
            raise ValueError(
                f"coef_ has shape {coef.shape}. It must hold a number for each feature, "
                "or a line of them for each class or target."
            )
        return coef

    def _theta(self, coef: Array = None) -> Floats:
        """Return a line of coefficients for each score, with the intercept last."""
        coef = self._coef() if coef is None else coef
        if not hasattr(self, "intercept_"):
            raise NotFittedError("coef_ is set, but intercept_ is not. It may be 0.")
        intercept = _numbers(self.intercept_, "intercept_")
        theta = np.empty((coef.size // coef.shape[-1], coef.shape[-1] + 1))
        if intercept.size not in (1, len(theta)):
            raise ValueError(
                f"intercept_ has {intercept.size} values, but coef_ of shape {coef.shape} "
                f"needs {len(theta)}."
            )
        theta[:, :-1], theta[:, -1] = coef, intercept.ravel()
        return theta

    def _predict(self, X: Any, coef: Array, finish: Finish, method: str) -> Array:
        """Return `finish` of X's scores: lazily, if X is a Dask collection."""
        name, names = type(self).__name__, getattr(self, "feature_names_in_", None)
        single = coef.dtype == np.float32
        predict = partial(predict_rows, self._theta(coef), single, finish, names)
        if is_dask(X):
            from sklearn_gd._data.dask import map_rows

            check_feature_names(self, X._meta, reset=False)
            self._require_width(X.shape, coef)
            return map_rows(partial(predict_chunk, predict, name), X)
        check_same_namespace(X, self, attribute="coef_", method=method)
        if names is not None or type(X) is not np.ndarray:
            check_feature_names(self, X, reset=False)
        matrix = read_features(X, name)
        self._require_width(matrix.shape, coef)
        return predict(matrix)

    def _require_width(self, shape: tuple[int, ...], coef: Array) -> None:
        if shape[1:] != coef.shape[-1:]:
            row = np.empty((1, *shape[1:]))
            check_n_features(self, row, reset=False)  # silent without `n_features_in_`
            raise ValueError(
                f"X has {shape[-1]} features, but {type(self).__name__} is expecting "
                f"{coef.shape[-1]} features as input: coef_ has shape {coef.shape}."
            )


def _numbers(values: Any, name: str) -> Array:
    """Return an attribute as a NumPy array, in whatever form it was set."""
    if not isinstance(values, (np.ndarray, np.generic)):
        values = values.toarray() if sparse.issparse(values) else on_host(values)
    try:
        values = np.asarray(values)
        return values if values.dtype.kind in "biuf" else values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers ({error}).") from None
