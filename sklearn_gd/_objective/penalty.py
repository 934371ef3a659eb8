"""The penalty on the coefficients. The intercept, θ's last column, is exempt."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sklearn_gd._types import Floats


@dataclass(frozen=True)
class Penalty:
    """(l2/2)‖w‖² + l1‖w‖₁, and optionally w ≥ 0. Strengths are per unit of weight."""

    l2: float = 0.0
    l1: float = 0.0
    positive: bool = False

    @property
    def has_kink(self) -> bool:
        """Whether there is a part that the gradient cannot describe."""
        return self.l1 > 0 or self.positive

    @property
    def is_zero(self) -> bool:
        """Whether large coefficients cost nothing."""
        return self.l2 == 0 and self.l1 == 0

    def kink_value(self, theta: Floats) -> float:
        """Return the L1 term."""
        return self.l1 * float(np.abs(theta[:, :-1]).sum()) if self.l1 else 0.0

    def kink_change(self, theta: Floats, move: Floats) -> float:
        """Return the change in the L1 term, without losing a small move to rounding."""
        w, change = theta[:, :-1], move[:, :-1]
        keeps_sign = np.abs(change) < np.abs(w)
        growth = np.where(keeps_sign, np.sign(w) * change, np.abs(w + change) - np.abs(w))
        return self.l1 * float(growth.sum())

    def shrink(self, w: Floats, rate: float | Floats) -> Floats:
        """Return the proximal point: soft-threshold w, and clip it if it must be ≥ 0."""
        threshold = rate * self.l1
        lower = -np.inf if self.positive else -threshold
        shrunk: Floats = w - np.clip(w, lower, threshold)
        return shrunk

    def ridge(self, n_columns: int) -> Floats:
        """Return the L2 term's second derivative along each column of θ."""
        ridge = np.full(n_columns + 1, self.l2)
        ridge[-1] = 0.0
        return ridge
