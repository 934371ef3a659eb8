"""The candidates of a search: those that were given, and those made from the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from math import ceil, log10
from typing import Any, NamedTuple

import numpy as np

from sklearn_gd._curvature.bordered import Bordered
from sklearn_gd._curvature.hessian import Hessian, require_range
from sklearn_gd._objective.losses.squared import SquaredLoss
from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._objective.prepared import PreparedData
from sklearn_gd._solvers.submodel import fit_submodel
from sklearn_gd._types import Floats

# For each strength: its values in a decade, and the decades that an extension adds.
PER_DECADE, EXTENSION = {"l2": 2, "l1": 10}, {"l2": 2, "l1": 1}
MAX_VALUES = 60  # a grid that spans more has fewer in each decade
# The weakest l2 is this share of a row's curvature, and the strongest this multiple of
# a column's. Ridge does best at about the first, times the ratio of noise to signal.
WEAKEST_L2, STRONGEST_L2 = 1e-2, 10.0
# The weakest l1, as a share of the strongest: on more rows than columns, and on fewer.
WEAKEST_L1, WEAKEST_WIDE_L1 = 1e-3, 1e-2
# Either grid goes on to this share of the strength that silences a column in small units.
SMALL_COLUMN_SHARE = 0.1
# Where an elastic net's path starts, its l2 is these multiples of a column's curvature.
MIXES = 20.0, 2.0, 0.2, 0.0


class Candidate(NamedTuple):
    """One setting of the three parameters that can be searched."""

    alpha: Any
    l1: float
    l2: float

    @property
    def is_penalised(self) -> bool:
        return bool(self.l1 or self.l2)


#: Candidates of which each is a good start for the next.
type Path = list[Candidate]


def only(paths: list[Path], keep: Callable[[Candidate], bool]) -> list[Path]:
    """Return what is left of the paths with only these candidates."""
    return [kept for path in paths if (kept := list(filter(keep, path)))]


class Axis(NamedTuple):
    """The values of one parameter."""

    values: list[Any]
    is_searched: bool
    is_automatic: bool = False

    @classmethod
    def given(cls, name: str, values: Any) -> Axis:
        """Check a value or a list of them."""
        if isinstance(values, str) or not np.iterable(values):
            return cls([values.item() if isinstance(values, np.ndarray) else values], False)
        values = [v.item() if isinstance(v, np.generic) else v for v in values]
        least = (
            "positive numbers or 'auto'" if name == "alpha" else "numbers of zero or more"
        )
        if not (values and all(_is_valid(name, value) for value in values)):
            raise ValueError(f"{name} must list one or more finite {least}, not {values}.")
        return cls(values, True)

    @classmethod
    def spanning(cls, name: str, strongest: float, weakest: float) -> Axis:
        """Space values evenly on a log scale, the strongest first."""
        count = ceil(PER_DECADE[name] * log10(strongest / weakest) - 1e-6) + 1
        return cls(
            np.geomspace(strongest, weakest, min(count, MAX_VALUES)).tolist(), True, True
        )

    def extended(self, name: str, upwards: bool) -> Axis:
        """Go on past one end, at the same spacing."""
        ratio = self.values[0] / self.values[1]
        factors = ratio ** np.arange(1, ceil(EXTENSION[name] / log10(ratio) - 1e-6) + 1)
        if upwards:
            return self._replace(
                values=[*(self.values[0] * factors[::-1]).tolist(), *self.values]
            )
        return self._replace(values=[*self.values, *(self.values[-1] / factors).tolist()])


@dataclass(frozen=True)
class Grid:
    """The product of three axes. If `is_mixed`, the last holds ratios of l2 to l1."""

    alpha: Axis
    l1: Axis
    l2: Axis
    is_mixed: bool = False

    @classmethod
    def of(
        cls, prepared: PreparedData, unit: Regularization, alpha: Any, l1: Any, l2: Any
    ) -> Grid:
        """Make the grid, with the data's own values for a strength that is "auto"."""
        grid = cls(Axis.given("alpha", alpha), Axis.given("l1", l1), Axis.given("l2", l2))
        if not (isinstance(l1, str) or isinstance(l2, str)):
            return grid
        scales = _Scales(prepared, unit)
        if not isinstance(l1, str):
            return replace(grid, l2=scales.l2())
        grid = replace(grid, l1=scales.l1())
        if not isinstance(l2, str):
            return grid
        ratios = [mix * scales.column_curvature / grid.l1.values[0] for mix in MIXES]
        return replace(grid, l2=Axis(ratios, True), is_mixed=True)

    def __len__(self) -> int:
        return len(self.alpha.values) * len(self.l1.values) * len(self.l2.values)

    @property
    def searched(self) -> list[str]:
        """The names of the parameters that vary."""
        return [name for name in Candidate._fields if getattr(self, name).is_searched]

    def candidates(self) -> list[Candidate]:
        """List them in the order of `GridSearchCV`."""
        settings = product(self.alpha.values, self.l1.values, self.l2.values)
        return [self._candidate(*setting) for setting in settings]

    def paths(self) -> list[Path]:
        """Arrange them along `l1` if that varies, and else `l2`: the strongest first."""
        alphas = dict.fromkeys(self.alpha.values)
        l1s, l2s = (sorted(set(axis.values), reverse=True) for axis in (self.l1, self.l2))
        if len(l1s) == 1:
            return [[self._candidate(alpha, l1s[0], l2) for l2 in l2s] for alpha in alphas]
        return [
            [self._candidate(alpha, l1, l2) for l1 in l1s] for alpha in alphas for l2 in l2s
        ]

    def beyond(self, index: int) -> tuple[Grid, int] | None:
        """For a candidate at an automatic edge, return a longer grid and its neighbour."""
        axes = self.alpha, self.l1, self.l2
        shape = [len(axis.values) for axis in axes]
        place = [int(i) for i in np.unravel_index(index, shape)]
        for n, (name, axis) in enumerate(zip(Candidate._fields, axes, strict=True)):
            if axis.is_automatic and place[n] in (0, shape[n] - 1):
                longer: dict[str, Any] = {
                    name: axis.extended(name, upwards := place[n] == 0)
                }
                place[n] += 1 if upwards else -1
                return replace(self, **longer), int(np.ravel_multi_index(place, shape))
        return None

    def _candidate(self, alpha: Any, l1: float, l2: float) -> Candidate:
        return Candidate(alpha, l1, l2 * l1 if self.is_mixed else l2)


class _Scales:
    """The sizes that penalties must be measured against, from weighted statistics alone."""

    def __init__(self, prepared: PreparedData, unit: Regularization) -> None:
        self._given, self._total = (prepared, unit), prepared.total_weight
        prepared = prepared.without_empty_columns()
        data, self._coordinates = prepared.term(centred=True, double=True)
        self._data = data
        self._unit = unit.on(data.rows.n_columns, prepared.columns)
        zero = np.zeros(data.shape)
        mean, squares = Hessian(replace(data, loss=SquaredLoss()), zero, zero[0]).moments()
        require_range(data, squares)
        centred = Bordered.on_intercept(mean, squares, data.rows.eps)
        self._varies = varies = ~centred.is_lost & ~self._unit.is_exempt
        # A penalty factor acts on `l2` as other units for the column would.
        variances = centred.rest[varies] / self._unit.curvature[varies]
        self._variances = variances if varies.any() else np.ones(1)
        curvature = data.loss.max_curvature * self._total
        # A geometric mean, so that one column in large units does not set the scale.
        self.column_curvature = curvature * float(np.exp(np.log(self._variances).mean()))
        rank = len(self._variances) // 100
        self._small_variance = float(np.partition(self._variances, rank)[rank])
        self._small_curvature = curvature * self._small_variance

    def l2(self) -> Axis:
        of_row = self.column_curvature / self._total * len(self._variances)
        strongest = STRONGEST_L2 * max(self.column_curvature, 10 * of_row)
        weakest = min(WEAKEST_L2 * of_row, SMALL_COLUMN_SHARE * self._small_curvature)
        return Axis.spanning("l2", strongest, weakest)

    def l1(self) -> Axis:
        """Start where the first coefficient is about to leave zero."""
        gradient = self._data(self._without_penalised()).gradient
        slopes = self._unit.entry_strengths(gradient)[self._varies]
        if not (strongest := self._total * float(slopes.max(initial=0.0))):
            return Axis.spanning("l1", 1.0, WEAKEST_L1)
        if_small = (
            self._total * (slopes * (self._small_variance / self._variances) ** 0.5).max()
        )
        share = WEAKEST_L1 if self._total > len(slopes) else WEAKEST_WIDE_L1
        return Axis.spanning(
            "l1", strongest, min(share * strongest, SMALL_COLUMN_SHARE * if_small)
        )

    def _without_penalised(self) -> Floats:
        """Return the optimum under an endless `l1`."""
        (prepared, unit), theta = self._given, np.zeros(self._data.shape)
        if not (self._unit.is_exempt[:-1].any() or self._unit.project(theta).any()):
            theta[:, -1] = self._data.best_intercept
            return theta
        is_exempt = unit.on(prepared.rows.n_columns).is_exempt[:-1]
        return self._coordinates.enter(fit_submodel(prepared, unit, is_exempt))


def _is_valid(name: str, value: Any) -> bool:
    if isinstance(value, str):
        return name == "alpha" and value == "auto"
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return is_number and 0 <= value < np.inf and (value > 0 or name != "alpha")
