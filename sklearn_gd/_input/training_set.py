"""Turn the arguments of `fit` into rows to sum over, wherever they live."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from sklearn_gd._data.block import Block
from sklearn_gd._data.matrix import Matrix
from sklearn_gd._data.pieces import LocalPieces, Pieces
from sklearn_gd._data.rows import Rows
from sklearn_gd._data.threads import Threads
from sklearn_gd._input.features import (
    is_dask,
    is_on_device,
    non_finite_error,
    on_host,
    read_features,
)
from sklearn_gd._input.targets import (
    class_factors,
    read_labels,
    read_numbers,
    require_class_count,
)
from sklearn_gd._objective.losses.base import Loss
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._sklearn import (
    check_sample_weight,
    get_namespace_and_device,
    move_to,
)
from sklearn_gd._types import EPS, SINGLE_EPS, Array, Floats

MAX_TARGET = 1e150
MAX_COEFFICIENTS = 100_000_000


class Part(NamedTuple):
    """Checked rows: all of them, or one chunk of a Dask collection."""

    X: Matrix
    y: Array  # numbers, or positions in `classes`
    classes: Array  # None for regression
    weight: Floats | None
    groups: Array = None


class Targets(NamedTuple):
    """All that is known of each row but X, in this process and in the order of the rows."""

    y: Array  # numbers with a line for each output, or one line of positions in `classes`
    weight: Floats | None
    groups: Array
    #: The first row of each part but the first.
    edges: Array


class Summary(NamedTuple):
    """What must be known of a part before its rows can be used."""

    template: Matrix  # no rows, but the storage, width, dtype and device of X
    n_values: int
    y_shape: tuple[int, ...]
    classes: Array | None
    counts: Floats  # rows with weight, in each class
    totals: Floats  # their sample weight
    least_weight: float


class Recipe(NamedTuple):
    """What the estimator has to say about its data."""

    #: Is told the number of classes, which is zero for regression.
    choose_loss: Callable[[int], Loss]
    fit_intercept: bool
    class_weight: Any
    feature_names: Array | None


@dataclass(frozen=True)
class TrainingSet:
    """The prepared data, and what the estimator must remember of its arguments."""

    prepared: PreparedData
    classes: Array  # None for regression
    is_flat: bool  # y was 1-D
    template: Matrix
    y: Any  # as it was given
    parts: Pieces
    recipe: Recipe
    class_factors: Floats | None

    @cached_property
    def targets(self) -> Targets:
        """y, the sample weights and any groups."""
        ys, weights, groups = self.parts.reduce(partial(_per_row, self.classes))
        y = _joined(ys)
        edges = np.cumsum([len(part) for part in ys[:-1]], dtype=int)
        return Targets(y.reshape(len(y), -1).T, _joined(weights), _joined(groups), edges)

    def labels_at(self, rows: Array) -> Array:
        """Return y at these rows, as NumPy would hold what the user gave."""
        y = self.targets.y[:, rows]
        y = y[0] if self.is_flat else y.T
        return y if self.classes is None else self.classes.take(y)

    def score_names(self) -> list[Any]:
        """Name each line of θ: by its class, or by its column of y."""
        n_scores = self.prepared.shape[0]
        if self.classes is not None:
            return list(self.classes[-n_scores:].tolist())
        return list(getattr(self.y, "columns", [f"y{k}" for k in range(n_scores)]))

    def with_features(self, X: Matrix) -> TrainingSet:
        """Return the same rows with other features. They must be in one part."""
        return _assembled(
            self.parts.map(lambda part: part._replace(X=X)), self.recipe, self.y
        )

    def subset(self, counts: Array, kept_classes: Array) -> TrainingSet:
        """Count each row so many times, and keep the marked classes. X is not copied."""
        recipe, classes = self.recipe, self.classes
        if isinstance(recipe.class_weight, dict) and self.class_factors is not None:
            factors = dict(zip(classes.tolist(), self.class_factors, strict=True))
            recipe = recipe._replace(class_weight=factors)  # some classes may now be absent
        count = partial(_counted, None if classes is None else classes[kept_classes])
        parts = self.parts.map(count, np.split(counts, self.targets.edges))
        return _assembled(parts, recipe, self.y)

    def labels(self) -> Array:
        """Return the classes where y was: scikit-learn's convention for devices."""
        if not is_on_device(self.y):
            return self.classes
        xp, _, device = get_namespace_and_device(self.y)
        return move_to(self.classes, xp=xp, device=device)


def read_training_set(
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    *,
    groups_name: str,
    labelled: bool,
    recipe: Recipe,
    estimator_name: str,
    threads: Threads,
) -> TrainingSet:
    """Check and encode the data, without changing or copying X."""
    read = partial(_read_part, labelled, estimator_name)
    others = {"y": y, "sample_weight": sample_weight, groups_name: groups}
    if is_dask(X):
        from sklearn_gd._data.dask import DaskPieces

        return _assembled(DaskPieces.of(read, X, threads, **others), recipe, y)
    if any(map(is_dask, others.values())):
        from sklearn_gd._data.dask_pairing import computed_beside

        others = dict(zip(others, computed_beside(X, **others), strict=True))
    return _assembled(LocalPieces([read(X, **others)], threads), recipe, others["y"])


def _assembled(parts: Pieces, recipe: Recipe, y: Any) -> TrainingSet:
    choose_loss, fit_intercept, class_weight, feature_names = recipe
    (summaries,) = parts.reduce(_summarize)
    if not summaries:
        raise ValueError("X has no rows.")
    first: Summary = summaries[0]
    n_rows = sum(summary.y_shape[0] for summary in summaries)
    classes, counts, totals = _by_class(summaries)
    if not totals.any():
        raise ValueError("Sample weights must not all be zero.")

    least = min(summary.least_weight for summary in summaries)
    factors, n_scores = None, (*first.y_shape, 1)[1]
    if classes is not None:
        require_class_count(len(classes), n_rows)
        if class_weight:
            factors = class_factors(class_weight, classes, totals)
            least *= factors.min(where=factors > 0, initial=np.inf)
            counts, totals = counts * (factors > 0), totals * factors
        _require_two_classes(classes, totals)
        n_scores = len(classes) if len(classes) > 2 else 1
    n_counted, total_weight = int(counts.sum()), float(totals.sum())
    if not np.isfinite(total_weight):
        raise ValueError("The weights are too large to add up. Divide them by a constant.")

    template, loss = first.template, choose_loss(0 if classes is None else len(classes))
    xp, unit = template.xp, total_weight / n_counted
    blocks = parts.map(partial(_encode, loss, classes, factors, unit))
    rows = Rows(
        blocks,
        n_rows=n_counted,
        n_columns=template.shape[1],
        n_values=sum(summary.n_values for summary in summaries),
        n_scores=n_scores,
        total_weight=n_counted,
        least_weight=least / unit,
        is_sparse=template.is_sparse,
        in_memory=xp is np and isinstance(blocks, LocalPieces),
        is_double=template.dtype == xp.float64,
        data_eps=SINGLE_EPS if template.dtype == xp.float32 else EPS,
        finest_eps=EPS if template.double == xp.float64 else SINGLE_EPS,
    )
    if n_scores * rows.n_columns > MAX_COEFFICIENTS:
        raise ValueError(
            f"{n_scores:,} classes or targets by {rows.n_columns:,} features "
            f"is past the limit of {MAX_COEFFICIENTS:,} coefficients."
        )
    require_finite = _FiniteCheck(rows, feature_names)
    prepared = PreparedData(
        rows, unit, n_counted < n_rows, loss, fit_intercept, require_finite
    )
    is_flat = len(first.y_shape) == 1
    return TrainingSet(prepared, classes, is_flat, template, y, parts, recipe, factors)


class _FiniteCheck:
    """Raises if X holds a NaN or an infinity. Reads X at most once."""

    def __init__(self, rows: Rows, names: Array | None) -> None:
        self._unchecked, self._names = [rows], names

    def __call__(self) -> None:
        while self._unchecked:
            rows = self._unchecked.pop()
            (counts,) = rows.reduce(lambda block: (block.X.non_finite_counts(),))
            if counts.any():
                raise non_finite_error(counts, self._names)


def _read_part(
    labelled: bool, estimator_name: str, X: Any, y: Any, sample_weight: Any, **named: Any
) -> Part:
    ((groups_name, groups),) = named.items()
    X, weight = read_features(X, estimator_name), sample_weight
    classes, y = read_labels(y) if labelled else (None, read_numbers(y))
    if len(y) != X.shape[0]:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {X.shape[0]} rows and y has {len(y)}."
        )
    if weight is not None:
        weight = check_sample_weight(
            on_host(weight),
            y,
            dtype=np.float64,
            ensure_non_negative=True,
            allow_all_zero_weights=True,
        )
        if not (weight.min() >= 0 and weight.max() < np.inf):  # a scalar is not checked
            raise ValueError("sample_weight must be finite and not negative.")
    if not (labelled or 1e-280 < np.vdot(y, y) < 1e280):  # a quick test that y is usual
        counted = y if weight is None else y[weight > 0]
        size = max(counted.max(initial=0), -counted.min(initial=0))
        if size > MAX_TARGET or 0 < size < 1 / MAX_TARGET:
            raise ValueError(
                f"y has values of size {size:.0e}, too {'large' if size > 1 else 'small'} "
                "to square in floating point. Rescale it."
            )
    if groups is not None and len(groups := np.asarray(on_host(groups))) != len(y):
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {len(y)} rows and {groups_name} has {len(groups)}."
        )
    return Part(X, y, classes, weight, groups)


def _per_row(classes: Array | None, part: Part) -> tuple[list[Array], ...]:
    return [_codes(part, classes)], [part.weight], [part.groups]


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 or parts[0] is None else np.concatenate(parts)


def _codes(part: Part, classes: Array | None) -> Array:
    """Return y, with each label as its position in `classes` if it is among them."""
    if classes is None or classes is part.classes:
        return part.y
    return np.searchsorted(classes, part.classes).clip(max=len(classes) - 1).take(part.y)


def _counted(classes: Array | None, part: Part, counts: Array) -> Part:
    weight = counts * (1.0 if part.weight is None else part.weight)
    return Part(part.X, _codes(part, classes), classes, weight)


def _summarize(part: Part) -> tuple[list[Summary]]:
    X, y, classes, weight, _ = part
    if classes is None:
        counts = np.array([len(y) if weight is None else np.count_nonzero(weight)], float)
        totals = counts if weight is None else weight.sum(keepdims=True)
    elif weight is None and len(classes) == 2:  # much quicker than bincount
        counts = totals = np.array([len(y) - (ones := np.count_nonzero(y)), ones], float)
    else:
        is_counted = None if weight is None else weight > 0
        counts = np.bincount(y, is_counted, len(classes)).astype(float)
        totals = counts if weight is None else np.bincount(y, weight, len(classes))
    template = X.view(slice(0, 0))
    least = 1.0 if weight is None else float(weight.min(where=weight > 0, initial=np.inf))
    return ([Summary(template, X.n_values, y.shape, classes, counts, totals, least)],)


def _by_class(summaries: list[Summary]) -> tuple[Array | None, Floats, Floats]:
    """Merge the parts' classes, counts and totals."""
    if len(summaries) == 1:
        return summaries[0].classes, summaries[0].counts, summaries[0].totals
    counts = np.concatenate([summary.counts for summary in summaries])
    totals = np.concatenate([summary.totals for summary in summaries])
    labels = [summary.classes for summary in summaries if summary.classes is not None]
    if not labels:
        return None, counts, totals
    classes, codes = np.unique(np.concatenate(labels), return_inverse=True)
    counts, totals = (np.bincount(codes, part).astype(float) for part in (counts, totals))
    return classes, counts, totals


def _require_two_classes(classes: Array, totals: Floats) -> None:
    present = classes[totals > 0].tolist()
    if not present:
        raise ValueError("class_weight makes the weight of every row zero.")
    if len(present) == 1:
        among = "" if len(classes) == 1 else " among the rows whose weight is not zero"
        raise ValueError(
            f"Classification needs at least 2 classes, but y has only one class{among}: "
            f"{present[0]!r}."
        )


def _encode(
    loss: Loss, classes: Array | None, factors: Floats | None, unit: float, part: Part
) -> Block:
    """Give a part the targets that its loss expects, and its final weights."""
    X, y, weight = part.X, _codes(part, classes), part.weight
    if factors is not None:
        weight = factors[y] if weight is None else weight * factors[y]
    y = loss.encode(y)
    y = np.ascontiguousarray(y.reshape(len(y), -1).T)
    if weight is not None:
        weight = weight / unit
    if X.xp is not np:
        y, weight = move_to(y, weight, xp=X.xp, device=X.device)
    return Block(X, y, weight)
