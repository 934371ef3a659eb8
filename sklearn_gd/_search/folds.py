"""The training data as a group of splits sees it."""

from dataclasses import replace

import numpy as np

from sklearn_gd._data.block import Block
from sklearn_gd._data.matrix import Matrix
from sklearn_gd._data.rows import COPY_LIMIT
from sklearn_gd._input.targets import class_factors
from sklearn_gd._input.training_set import TrainingSet
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._search.splits import Splits
from sklearn_gd._together.term import FoldTerm
from sklearn_gd._types import Array, Floats

TAME_SQUARES = 1e100  # with a sum of squares below this, no held-out row can overflow


def is_tame(data: TrainingSet) -> bool:
    """Whether a weight of zero is enough to hold a row out. Raises if X is not finite."""
    rows, y = data.prepared.all_rows, data.targets.y.astype(float, copy=False)
    (squares,) = rows.reduce(lambda block: (block.X.converted(False).sum_of_squares(),))
    if not (tame := squares + np.vdot(y, y) < TAME_SQUARES):
        data.prepared.require_finite()
    return bool(tame)


class Folds:
    """The training and test rows of each split, which are never copied whole."""

    def __init__(self, data: TrainingSet, splits: Splits, tame: bool) -> None:
        self.data, self.is_tame = data, tame
        y, weight, _, edges = data.targets
        n_classes = 1 if data.classes is None else len(data.classes)
        by_class, classes = splits, np.zeros(splits.train.shape[1], dtype=int)
        if n_classes > 1:
            by_class, classes = splits.refined(y[0], n_classes)
        members = classes[:, None] == np.arange(n_classes)
        totals = by_class.train * np.bincount(by_class.cells, weight) @ members
        #: Marks the classes that each split has training rows of.
        self.has_class = by_class.train @ members > 0

        overall = np.ones(n_classes) if data.class_factors is None else data.class_factors
        factors, counts = np.broadcast_to(overall, totals.shape), splits.train
        if data.recipe.class_weight == "balanced":
            factors = np.array([class_factors("balanced", None, line) for line in totals])
            splits, counts = by_class, by_class.train * (factors / overall)[:, classes]
        self.splits, n_present = splits, np.count_nonzero(totals * factors > 0, axis=1)
        #: The weight of each split's training rows, which the penalties are relative to.
        self.totals = np.vecdot(totals, factors)
        #: Marks the splits that can be fitted,
        self.is_usable = n_present >= min(n_classes, 2)
        #: and those that can descend together.
        self.is_regular = (n_present == n_classes) & tame & (data.template.xp is np)
        prepared = data.prepared
        self._shares = counts * prepared.weight_unit / self.totals[:, None]
        self.prepared = replace(
            prepared, all_rows=prepared.all_rows.labelled(np.split(splits.cells, edges))
        )

    def term(self, data: DataTerm, folds: Array) -> FoldTerm:
        """Return the loss on these folds, given a term of `self.prepared`."""
        return FoldTerm(data, self._shares[folds])

    def alone(self, fold: int, needs_least_norm: bool) -> PreparedData:
        """Return one fold, as the plain estimator would see its rows."""
        counts = self.splits.train[fold].take(self.splits.cells)
        prepared = self.data.subset(counts, self.has_class[fold]).prepared
        # To drop the held-out rows would copy the rest. But they would sway the least norm.
        is_large = prepared.all_rows.n_values > COPY_LIMIT // 8
        if is_large and self.is_tame and not needs_least_norm:
            return replace(prepared, has_weightless_rows=False)
        return prepared

    def test_rows(self, fold: int) -> Array:
        """Return the positions of a split's test rows."""
        return _repeated(self.splits.test[fold].take(self.splits.cells))

    def test_scores(self, fold: int, theta: Floats) -> Floats:
        """Return the scores that each line of θ gives them."""
        tested = self.splits.test[fold]

        def scores(block: Block) -> tuple[list[Floats]]:
            parts = [X.converted(single=False) for X in _tested(tested, block)]
            return ([X.fetch(X.times(theta)) for X in parts],)

        rows = self.prepared.all_rows.for_scores(len(theta) // len(self.totals))
        return np.concatenate(rows.reduce(scores)[0], axis=1)

    def test_features(self, fold: int) -> Array:
        """Return a copy of them, in this process."""
        tested = self.splits.test[fold]
        first, *others = self.prepared.all_rows.reduce(lambda b: (_tested(tested, b),))[0]
        return first.stack(others).values


def _repeated(counts: Array) -> Array:
    index = np.flatnonzero(counts)
    return index if counts.max() <= 1 else index.repeat(counts[index])


def _tested(tested: Array, block: Block) -> list[Matrix]:
    cells = block.cell if block.X.xp is np else block.X.fetch(block.cell).astype(int)
    index = _repeated(tested.take(cells))
    return [Block(block.X).at(index).X] if len(index) else []
