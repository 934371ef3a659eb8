"""The penalty (l2/2)·θ² + l1·|θ| on each coefficient, and the bounds that it keeps to."""

from math import inf
from typing import Any, NamedTuple, Self

import numpy as np

from sklearn_gd._descent.loop import Point
from sklearn_gd._types import EPS, Array, Floats

FAINT_SLOPE = 1e-4  # of the L1 term, which then all but surely decides who leaves zero


class Regularization(NamedTuple):
    """A penalty as it is asked for: numbers, or arrays with one for each feature.

    The strengths are per unit of sample weight.
    """

    l2: Array = 0.0
    l1: Array = 0.0
    lower: Array = -inf
    upper: Array = inf

    def on(self, n_columns: int, kept: Array = None) -> Penalty:
        """Spread it over `n_columns`, or those `kept`, and an intercept that is exempt."""
        entries = np.empty((4, n_columns + 1))
        entries[:, -1] = _EXEMPT
        for line, values in zip(entries, self, strict=True):
            line[:-1] = values if kept is None or np.isscalar(values) else values[kept]
        return Penalty(entries)

    def scaled(self, l2: float, l1: float, total_weight: float) -> Regularization:
        """Multiply the two strengths by these, which are for rows of that total weight."""
        l2, l1 = l2 / total_weight, l1 / total_weight
        return Regularization(self.l2 * l2, self.l1 * l1, self.lower, self.upper)

    def nearest_zero(self, shape: tuple[int, int]) -> Floats:
        """Return the θ that is as near to zero as the bounds allow."""
        self.project(theta := np.zeros(shape))
        return theta

    def project(self, theta: Floats) -> None:
        """Move the coefficients of θ to within the bounds."""
        w = theta[..., :-1]
        np.minimum(np.maximum(w, self.lower, out=w), self.upper, out=w)


_EXEMPT = np.array(Regularization())


class Penalty:
    """Each array has an entry for each column of θ, and serves all its lines.

    A gradient here includes the L2 term, which is smooth, and leaves out the L1 term.
    """

    def __init__(self, entries: Floats) -> None:
        self._entries = entries
        self._l2: Floats
        self._l2, self._l1, self._lower, self._upper = entries
        l2, l1, lower, _ = entries.reshape(4, -1).max(axis=1, initial=-inf).tolist()
        self.has_l2, self.has_l1 = l2 > 0, l1 > 0
        self.is_bounded = lower > -inf or bool(self._upper.min(initial=inf) < inf)
        #: Whether the gradient describes all of it.
        self.is_smooth = not (self.has_l1 or self.is_bounded)
        #: Whether large coefficients cost nothing.
        self.is_free = not (self.has_l1 or self.has_l2)

    @property
    def curvature(self) -> Floats:
        """The diagonal of its Hessian."""
        return self._l2

    @property
    def uniform_curvature(self) -> float | None:
        """The curvature on every feature, if they are all alike."""
        l2 = self._l2[:-1]
        return float(l2[0]) if (l2 == l2[0]).all() else None

    @property
    def is_exempt(self) -> Array:
        """Marks the entries that cost nothing, however large."""
        return (self._l1 == 0) & (self._l2 == 0)

    @property
    def is_fixed(self) -> Array:
        """Marks the entries whose bounds leave one value."""
        return self._lower == self._upper

    @property
    def can_run_off(self) -> Array:
        """Marks the entries that neither a penalty nor bounds keep finite."""
        return self.is_exempt & ((self._lower == -inf) | (self._upper == inf))

    @property
    def rests_at_zero(self) -> Array:
        """Marks the entries for which zero is a kink or a bound, where they may stay."""
        return (self._l1 > 0) | (self._lower == 0) | (self._upper == 0)

    def is_at_end(self, theta: Floats) -> Array:
        """Mark the entries that are on a kink or a bound."""
        at_kink = (theta == 0) & (self._l1 > 0)
        return at_kink | (theta <= self._lower) | (theta >= self._upper)

    def take(self, index: Array) -> Self:
        """Return the penalty on these entries alone."""
        return type(self)(self._entries[..., index])

    def added_to(self, point: Point) -> Point:
        """Add the penalty's value and gradient to those of the loss."""
        theta, value, gradient = point
        if self.has_l2:
            slope = self._l2 * theta
            value, gradient = value + 0.5 * self._dot(slope, theta), gradient + slope
        if self.has_l1:
            value = value + self._dot(np.copysign(self._l1, theta), theta)
        return Point(theta, value, gradient)

    def l1_slope(self, theta: Floats) -> Floats:
        """Return the slope of the L1 term, taking it as zero at zero."""
        return np.asarray(self._l1 * np.sign(theta))

    def l1_change(self, theta: Floats, move: Floats) -> float:
        """Return the change in the L1 term, without losing a small move to rounding."""
        sign = np.sign(theta + move)
        return float(((sign * move + (sign * theta - np.abs(theta))) @ self._l1).sum())

    def project(self, theta: Floats) -> Floats:
        """Return the nearest θ within the bounds."""
        if not self.is_bounded:
            return theta
        return np.asarray(np.minimum(np.maximum(theta, self._lower), self._upper))

    def proximal(self, theta: Floats, rate: Array) -> Floats:
        """Soft-threshold θ, and keep it within the bounds."""
        if self.has_l1:
            theta = theta - np.clip(theta, -rate * self._l1, rate * self._l1)
        return self.project(theta)

    def proximal_move(self, theta: Floats, gradient: Floats, rate: Array) -> Floats:
        """Return `proximal(θ - rate·gradient) - θ`, with all its digits."""
        if self.is_smooth:
            return np.asarray(-rate * gradient)
        move = np.maximum(-theta, -rate * (gradient + self._l1))
        np.minimum(move, -rate * (gradient - self._l1), out=move)
        if self.is_bounded:
            np.clip(move, _past(theta, self._lower), _past(theta, self._upper), out=move)
        return np.asarray(move)

    def landing(self, theta: Floats, move: Floats, goal: Floats) -> Floats:
        """Return the move to `goal`, such that a projection then meets bounds exactly."""
        if not self.is_bounded:
            return move
        is_on_bound = (goal == self._lower) | (goal == self._upper)
        return np.where(is_on_bound, _past(theta, goal), move)

    def gap(self, theta: Floats, gradient: Floats, least_curvature: Floats) -> float:
        """Return the penalty's share of the duality gap.

        That is the most that J could fall if the loss were linear, with this gradient,
        apart from the `least_curvature` that it is granted along each coefficient.
        """
        curvature = np.maximum(self._l2 + least_curvature, 1e-300)
        if self.is_smooth:
            return float(np.vdot(gradient, gradient / curvature)) / 2
        move = self.proximal_move(theta, gradient, 1 / curvature)
        sign = np.sign(theta + move)
        rise = (gradient + self._l1 * sign + curvature * move / 2) * move
        return -float(np.sum(rise + self._l1 * (sign * theta - np.abs(theta))))

    def absorbed(self, theta: Floats, gradient: Floats) -> tuple[float, Floats]:
        """Scale the loss's gradient until the L1 term outweighs it everywhere.

        Return the factor, and the gradient that results.
        """
        of_loss = gradient - self._l2 * theta
        excess = self.violation(of_loss) / np.where(self._l1 > 0, self._l1, inf)
        factor = (1 - 4 * EPS) / (1 + max(float(excess.max()), 0.0))
        return factor, factor * of_loss + self._l2 * theta

    def violation(self, gradient: Floats, tolerance: float = 0.0) -> Floats:
        """Return how fast J falls as each coefficient leaves zero. Negative if it rises.

        `tolerance` is a share by which to raise the L1 term.
        """
        if not self.is_bounded:
            return np.asarray(np.abs(gradient) - self._l1 * (1 + tolerance))
        steepest = np.maximum(gradient * (self._lower < 0), -gradient * (self._upper > 0))
        return np.asarray(steepest - self._l1 * (1 + tolerance))

    def entry_strengths(self, gradient: Floats) -> Floats:
        """Return the multiple of the L1 term below which each coefficient leaves zero."""
        steepest = (self.violation(gradient) + self._l1).max(axis=0).clip(0)
        return np.asarray(steepest / np.where(self._l1 > 0, self._l1, inf))

    def piece(self, theta: Floats, gradient: Floats, noise: Floats) -> tuple[Floats, ...]:
        """Return the interval ahead of each coefficient on which the L1 term is linear.

        The results are its two ends and the slope there. At a bound or at zero, the
        interval is that one point unless J falls from it by more than `noise`.
        """
        l1, lower, upper = self._l1, self._lower, self._upper
        above, below = np.where(theta < 0, -l1, l1), np.where(theta > 0, l1, -l1)
        inside = (above == below) & (lower < theta) & (theta < upper)
        rises = inside | ((gradient + above < -noise) & (theta < upper))
        falls = inside | ((gradient + below > noise) & (theta > lower))
        slope = np.where(rises, above, below)
        low = np.where(slope > 0, np.maximum(lower, 0.0), lower)
        high = np.where(slope < 0, np.minimum(upper, 0.0), upper)
        return np.where(falls, low, theta), np.where(rises, high, theta), slope

    def nearest_at_rest(self, theta: Floats, gradient: Floats) -> Floats:
        """Return the nearest gradient at which no coefficient would move from θ."""
        least = np.where(
            theta < self._upper, np.where(theta < 0, self._l1, -self._l1), -inf
        )
        most = np.where(theta > self._lower, np.where(theta > 0, -self._l1, self._l1), inf)
        return np.asarray(np.minimum(np.maximum(gradient, least), most))

    def sides(self) -> tuple[Floats, Array]:
        """Return the L1 strengths and, where zero is special, mark its open sides."""
        return self._l1, np.stack([self._upper > 0, self._lower < 0]) & self.rests_at_zero

    def best_shift(self, theta: Floats) -> Floats:
        """Return what to take from all lines of each column to lower the L1 term most.

        That is a median, so one entry becomes zero.
        """
        ordered, count = np.sort(theta, axis=0), len(theta)
        low, high = ordered[(count - 1) // 2], ordered[count // 2]
        nearer = np.where(np.abs(low) < np.abs(high), low, high)
        return np.asarray(np.where(self._l1 > 0, nearer, 0.0))

    def blocks(self, direction: Floats) -> Array:
        """Mark the entries whose bound or penalty stops a long move along `direction`."""
        bound = np.where(direction < 0, self._lower, self._upper)
        return (direction != 0) & (np.isfinite(bound) | ~self.is_exempt)

    def _dot(self, a: Floats, b: Floats) -> Any:
        return float(np.vdot(a, b))


class Penalties(Penalty):
    """A penalty for each of many problems, which lie along θ's first axis.

    Values are added up over the last axis alone.
    """

    @classmethod
    def of(cls, unit: Penalty, l2: Floats, l1: Floats) -> Penalties:
        """Multiply the strengths of `unit` by each problem's own."""
        factors = np.ones((4, len(l2), 1, 1))
        factors[:2, :, 0, 0] = l2, l1
        return cls(factors * unit._entries[:, None, None, :])

    def among(self, problems: Array) -> Penalties:
        """Return the penalties of these problems alone."""
        return Penalties(self._entries[:, problems])

    def is_blind_to(self, noise: Floats, gap: Floats) -> Array:
        """Mark the coefficients on which an error of `noise` in the gradient is harmless.

        Either the L1 term dwarfs it, or the L2 term keeps its cost under `gap`.
        """
        return (noise < FAINT_SLOPE * self._l1) | (noise**2 < gap * self._l2)

    def _dot(self, a: Floats, b: Floats) -> Any:
        return np.vecdot(a, b)


def _past(theta: Floats, bound: Floats) -> Floats:
    """Return the move to a bound, one rounding longer if adding it would fall short."""
    move = bound - theta
    return np.where(theta + move == bound, move, move * (1 + 2 * EPS))
