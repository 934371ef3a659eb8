"""X as an array API array, which stays on its device."""

from typing import Any, Self

import numpy as np

from sklearn_gd._data.matrix import Matrix
from sklearn_gd._sklearn import to_numpy, widest_float
from sklearn_gd._types import Array, Floats

BLOCK_BYTES = 256 << 20  # a device has no cache to fit, only scratch space to bound
TRIAL_SIDE = 128  # large enough to be given to tensor cores


class DeviceMatrix(Matrix):
    """Rows of an array in the namespace `xp`."""

    __slots__ = ("double", "single", "xp")

    def __init__(self, values: Array, xp: Any, single: Any, double: Any) -> None:
        self.values, self.xp, self.single, self.double = values, xp, single, double

    @classmethod
    def of(cls, values: Array, xp: Any) -> Self:
        """Wrap an array, and find out which floating types its device has."""
        double = widest_float(xp, values.device)
        single = xp.float32 if _multiplies_in_float32(xp, values.device) else double
        return cls(values, xp, single, double)

    def like(self, values: Array) -> Self:
        return type(self)(values, self.xp, self.single, self.double)

    @property
    def device(self) -> Any:
        return self.values.device

    def put(self, values: Floats) -> Array:
        values = np.ascontiguousarray(values)
        return self.xp.asarray(values, dtype=self.dtype, device=self.device)

    def fetch(self, values: Array) -> Floats:
        return np.array(to_numpy(values), dtype=np.float64)

    def total(self, values: Array) -> float:
        return float(self.xp.sum(values))

    def converted(self, single: bool) -> Self:
        dtype = self.single if single else self.double
        return self.like(self.xp.astype(self.values, dtype, copy=False))

    def columns(self, index: Array) -> Self:
        return self._picked(index, axis=1)

    def take(self, index: Array) -> Self:
        return self._picked(index, axis=0)

    def block_rows(self, n_scores: int) -> int:
        return int(BLOCK_BYTES // (8 * (self.shape[1] + 4 * n_scores)) + 1)

    def _picked(self, index: Array, axis: int) -> Self:
        index = self.xp.asarray(index, device=self.device)
        return self.like(self.xp.take(self.values, index, axis=axis))

    def _with_intercept(self, products: Array, factors: Array) -> Floats:
        totals = self.xp.sum(factors, axis=1, keepdims=True)
        return self.fetch(self.xp.concat([products, totals], axis=1))


def _multiplies_in_float32(xp: Any, device: Any) -> bool:
    """Whether products keep all their digits. Under TF32 or autocast they keep three."""
    matrix = xp.full((TRIAL_SIDE,) * 2, 1 + 2**-16, dtype=xp.float32, device=device)
    return float((matrix @ matrix)[0, 0]) > TRIAL_SIDE
