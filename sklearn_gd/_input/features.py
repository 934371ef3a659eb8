"""Check X, and say which column is at fault."""

import sys
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from sklearn_gd._data.device import DeviceMatrix
from sklearn_gd._data.matrix import Matrix
from sklearn_gd._data.sparse import SparseMatrix
from sklearn_gd._sklearn import get_namespace_and_device, to_numpy
from sklearn_gd._types import Array


def is_dask(data: Any) -> bool:
    """Whether `data` is a Dask collection. Does not import Dask."""
    return hasattr(data, "__dask_graph__")


def is_on_device(data: Any) -> bool:
    """Whether `data` is an array that scikit-learn's array API dispatch takes over."""
    if isinstance(data, np.ndarray) or is_dask(data):
        return False
    return bool(get_namespace_and_device(data)[1])


def plain_tensor(data: Any) -> Any:
    """Free a PyTorch tensor of what NumPy cannot take: gradients and bfloat16."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(data, torch.Tensor):
        return data
    return data.detach().float() if data.dtype == torch.bfloat16 else data.detach()


def on_host(data: Any) -> Any:
    """Bring `data` into main memory if it is on a device."""
    if type(data) is np.ndarray:
        return data
    data = plain_tensor(data)
    return to_numpy(data) if is_on_device(data) else data


def read_features(X: Any, estimator_name: str) -> Matrix:
    """Return X as a matrix. A numeric array is neither copied, converted nor read."""
    if isinstance(X, Matrix):
        return X
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(X.mask, np.nan, np.asarray(X))
    if not _is_plain(X := from_pandas(X)):
        options: dict[str, Any] = {"dtype": "numeric"}
        if hasattr(X, "columns") and hasattr(X, "dtypes"):
            _require_numeric_columns(X)
            options["dtype"] = [np.float64, np.float32]
        X = check_array(
            plain_tensor(X),
            accept_sparse="csr",
            ensure_all_finite=False,
            estimator=estimator_name,
            input_name="X",
            **options,
        )
    if sparse.issparse(X):
        return SparseMatrix(sparse.csr_array(X))
    if not isinstance(X, np.ndarray):
        return DeviceMatrix.of(X, get_namespace_and_device(X)[0])
    if X.dtype.kind in "mM":
        raise ValueError(f"X holds dates or durations ({X.dtype}). {_DATE_REMEDY}")
    return Matrix(np.asarray(X, dtype=None if X.dtype.kind in "biuf" else np.float64))


def from_pandas(data: Any) -> Any:
    """Return a frame or series of plain numbers as floats, sooner than `check_array`."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame | pandas.Series) and data.size:
        dtypes = {data.dtype} if data.ndim == 1 else set(data.dtypes)
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            is_single = np.result_type(*dtypes) == np.float32
            return data.to_numpy(np.float32 if is_single else np.float64)
    return data


def describe_columns(columns: Array, names: Array | None) -> str:
    """Name the first few of these columns, and count the rest."""
    labels = [repr(names[j]) if names is not None else str(j) for j in columns]
    return "column" + "s" * (len(columns) > 1) + " " + describe(labels)


def describe(items: list[str]) -> str:
    """List the first few items, and count the rest."""
    return ", ".join(items[:5]) + (f" and {len(items) - 5} more" if len(items) > 5 else "")


def non_finite_error(counts: Array, names: Array | None) -> ValueError:
    """Describe the NaNs and infinities that were counted in each column."""
    where = describe_columns(np.flatnonzero(counts), names)
    return ValueError(
        f"Input X contains NaN (a missing value) or infinity in {where}. "
        "Drop those rows, or fill them in, for example with sklearn.impute.SimpleImputer."
    )


_DATE_REMEDY = "Convert them to numbers, such as days since a starting date."


def _is_plain(X: Any) -> bool:
    """Whether `check_array`, which takes longer than a small fit, has nothing to do."""
    return (
        type(X) in (np.ndarray, np.memmap)
        and X.ndim == 2
        and X.size > 0
        and X.dtype.kind in "biuf"
    )


def _require_numeric_columns(frame: Any) -> None:
    """Refuse a pandas or polars column that does not hold numbers."""
    for position, dtype in enumerate(frame.dtypes):
        is_pandas = hasattr(dtype, "kind")
        if dtype.kind in "biufc" if is_pandas else dtype.is_numeric():
            continue
        name = frame.columns[position]
        values = np.asarray(frame.iloc[:, position] if is_pandas else frame[name])
        if dtype.kind in "mM" if is_pandas else dtype.is_temporal():
            raise ValueError(f"Column {name!r} of X holds dates or times. {_DATE_REMEDY}")
        try:
            values.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Column {name!r} of X holds something other than numbers ({error}). "
                "Encode text or categories, for example with OneHotEncoder in a "
                "ColumnTransformer; convert dates to numbers; fill in missing values."
            ) from None
