"""Check y, and encode it for a loss."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from sklearn_gd._input.features import from_pandas, on_host
from sklearn_gd._types import Array, Floats

MAX_CLASSES = 10_000
MANY_CLASSES = 1000  # past this, classes must average two rows or more
FEW_CLASSES = 16


def read_numbers(y: Any) -> Array:
    """Return a regression target in float64, 1-D or 2-D as it came."""
    y = on_host(from_pandas(y))
    if isinstance(y, np.ma.MaskedArray):
        y = np.where(y.mask, np.nan, np.asarray(y))
    plain = type(y) is np.ndarray and y.dtype.kind in "biuf" and y.ndim in (1, 2) and y.size
    if not (plain and np.isfinite(np.vdot(y, y))):
        if getattr(getattr(y, "dtype", None), "kind", "") in ("m", "M"):
            raise ValueError("y holds dates or durations. Convert them to numbers.")
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    return np.asarray(y, dtype=np.float64)


def read_labels(y: Any) -> tuple[Array, Array]:
    """Return the sorted distinct labels, and each row's position among them."""
    y = on_host(y)
    if isinstance(y, np.ma.MaskedArray) and y.mask.any():
        raise ValueError("y has missing labels: some are masked. Drop those rows.")
    dtype = getattr(y, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuU" and y.ndim == 1:
        y = np.asarray(y)
    else:
        y = unboxed(column_or_1d(y, warn=True, input_name="y"))
    try:
        classes, codes = _factorize(y)
    except TypeError as error:
        raise ValueError(
            f"y has missing labels, or labels of mixed types ({error}). "
            "Drop the rows without a label, and give the rest one type."
        ) from None
    if classes.dtype.kind not in "biuU":
        check_array(classes, ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(np.resize(classes, 2 * len(classes)))
    return classes, codes


def unboxed(y: Any) -> Any:
    """Give numbers or booleans of dtype object their own dtype. Leave any other y."""
    if getattr(getattr(y, "dtype", None), "kind", "") == "O":
        boxed = np.asarray(y)
        if boxed.size and isinstance(boxed.flat[0], (Real, np.bool_)):
            values = np.array(boxed.tolist())
            if values.dtype.kind in "biuf":  # NumPy would turn a mixture into text
                return values
    return y


def require_class_count(n_classes: int, n_rows: int) -> None:
    """Refuse what is surely not a set of classes, before memory is spent on it."""
    if n_classes > MAX_CLASSES or n_classes > max(MANY_CLASSES, n_rows / 2):
        raise ValueError(
            f"y has {n_classes:,} distinct labels in {n_rows:,} rows. The limit is "
            f"{MAX_CLASSES:,} classes, or {MANY_CLASSES:,} if they average under two rows. "
            "Is y an ID column, or a quantity for GDLinearRegression?"
        )


def class_factors(class_weight: Any, classes: Array, totals: Floats) -> Floats:
    """Return each class's weight, given the total sample weight that it has."""
    if class_weight == "balanced":
        share = totals.sum() / np.count_nonzero(totals)
        return np.asarray(share / np.where(totals > 0, totals, np.inf))
    # Keys that went through JSON are strings, and "1" should still name the class 1.
    labels = classes.tolist()
    positions = {str(label): i for i, label in enumerate(labels)}
    positions |= {str(int(v)): i for i, v in enumerate(labels) if isinstance(v, float)}
    positions |= {label: i for i, label in enumerate(labels)}
    factors, named, unknown = np.ones(len(labels)), set(), []
    for key, factor in class_weight.items():
        position = positions.get(key, positions.get(str(key)))
        if position is None:
            unknown.append(key)
        else:
            factors[position] = factor
            named.add(position)
    # A spare key is harmless if every class has one: a fold may lack a rare class.
    if unknown and len(named) < len(labels):
        missing = [label for i, label in enumerate(labels) if i not in named]
        raise ValueError(
            f"The classes, {missing}, are not in class_weight, which instead names "
            f"{unknown}, not found in y."
        )
    if not np.all(np.isfinite(factors) & (factors >= 0)):
        raise ValueError(f"class_weight must be finite and not negative: {class_weight}.")
    return factors


def _factorize(y: Array) -> tuple[Array, Array]:
    """`np.unique` sorts all of y, which can take as long as the fit. Guess first."""
    if len(y) > 2000:
        classes = np.unique(y[:: len(y) // 1000 | 1])
        if len(classes) <= FEW_CLASSES:
            codes, matched = np.zeros(len(y), dtype=np.int8), 0
            for code, label in enumerate(classes):
                members = y == label
                matched += int(np.count_nonzero(members))
                codes += members * np.int8(code)
            if matched == len(y):
                return classes, codes
    classes = np.unique(y)
    return classes, np.searchsorted(classes, y)
