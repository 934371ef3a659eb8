"""Right answers by other methods, and with none of the package's code.

The optimum comes from Newton's method on a log barrier, and separation from a linear
program. J is evaluated in extended precision, where the platform has it.
"""

import numpy as np
from scipy import linalg, optimize

LONG = np.longdouble


class Oracle:
    """One output or one set of classes. θ has a column for each score, intercept last."""

    def __init__(
        self,
        X,
        y,
        weight,
        classify,
        l2,
        l1,
        positive,
        fit_intercept,
        penalty_factor=1.0,
        bounds=None,
    ):
        kept = slice(None) if weight is None else weight > 0
        u = np.ones(len(y)) if weight is None else weight[kept]
        self.X = np.column_stack([X[kept], np.full(len(u), float(fit_intercept))])
        self.u, self.y, self.classify = u / u.sum(), y[kept], classify
        self.is_feature = np.arange(self.X.shape[1])[:, None] < X.shape[1]
        lower, upper = bounds or (-np.inf, np.inf)

        def column(values, of_intercept):
            return np.append(np.broadcast_to(values, X.shape[1]), of_intercept)[:, None]

        self.lower = column(np.maximum(lower, 0 if positive else -np.inf), -np.inf)
        self.upper = column(upper, np.inf)
        self.is_fixed = self.lower == self.upper
        factor = column(penalty_factor, 0) * ~self.is_fixed
        self.l2, self.l1 = (factor * strength / u.sum() for strength in (l2, l1))
        #: For each finite bound, the side on which θ must stay, and where.
        self.walls = [
            (
                sign * (np.isfinite(end) & ~self.is_fixed),
                np.nan_to_num(end, posinf=0, neginf=0),
            )
            for sign, end in ((1, self.lower), (-1, self.upper))
        ]
        self.is_bounded = any(side.any() for side, _ in self.walls)
        self.fit_intercept = fit_intercept
        self.n_classes = y.max() + 1 if classify else 0
        self.n_scores = self.n_classes if self.n_classes > 2 else 1

    def cost(self, theta):
        theta = theta.astype(LONG)
        loss, _ = self._loss(self.X.astype(LONG) @ theta)
        return float(loss + np.sum(self.l2 / 2 * theta**2 + self.l1 * np.abs(theta)))

    def rounding(self, theta):
        """What one rounding of each term of a score adds to J."""
        terms = np.abs(self.X) @ np.abs(theta) * np.finfo(float).eps
        if self.classify:
            p = self._loss(self.X @ theta)[1]
            terms *= np.sqrt(np.abs(p))
        return float(np.sum(self.u @ terms**2))

    def _loss(self, z):
        """Return the mean loss and each row's slope."""
        if not self.classify:
            residual = (z - self.y[:, None]).astype(float)
            return self.u @ residual[:, 0] ** 2 / 2, residual
        rows, z = np.arange(len(z)), np.column_stack([0 * z, z]) if z.shape[1] == 1 else z
        z = (z - z[rows, self.y][:, None]).astype(float)  # vast scores may cancel here
        z[rows, self.y] = -np.inf
        losses = np.logaddexp(0, np.logaddexp.reduce(z, axis=1))
        slope = np.exp(z - losses[:, None])
        slope[rows, self.y] = -slope.sum(axis=1)
        return self.u @ losses, slope[:, -self.n_scores :]

    def _root(self, A, slope):
        """Return R for which RᵀR is the loss's Hessian on the features A."""
        if self.n_scores == 1:
            size = np.abs(slope[:, 0])
            curvature = size * (1 - size) + 1e-9 * size if self.classify else 1
            return np.sqrt(self.u * curvature)[:, None] * A
        p = slope + np.eye(self.n_scores)[self.y]
        p = p * (1 - 1e-9) + 1e-9 * np.abs(slope)
        rows = np.sqrt(p)[:, :, None] * (np.eye(self.n_scores) - p[:, None, :])
        rows = np.einsum("i,ij,icd->icjd", np.sqrt(self.u), A, rows)
        return rows.reshape(len(A) * self.n_scores, -1)

    def solve(self, start=None):
        """Return the best θ that is found from the usual start, or near `start`."""
        shift = np.median(self.X, axis=0) * self.is_feature[:, 0] * self.fit_intercept
        A, long = self.X - shift, (self.X.astype(LONG) - shift)
        theta = np.zeros((A.shape[1], self.n_scores)) if start is None else start.copy()
        theta = np.clip(theta, self.lower, self.upper)
        if start is not None:
            theta[-1] += shift @ theta
        elif not self.classify:
            theta[-1] = self.fit_intercept * np.median(self.y)
        value = self._loss(A @ theta)[0] + 1e-300
        self._per_unit = (
            1e-5 * np.median(np.abs(A) + A.std(axis=0) * 1e-3, axis=0)[:, None] / value**0.5
        )
        # Each barrier adds about μ to the gap.
        is_barred = self.is_bounded or self.l1.any()
        mu = value / theta.size * (1 if start is None else 1e-10) * is_barred
        least = np.sqrt(mu * (1 if start is None else 1e-10)) / (
            np.abs(A).max(axis=0)[:, None] + 1e-30
        )
        least = np.minimum(
            least, np.minimum(mu / (self.l1 + 1e-300), (self.upper - self.lower) / 4)
        )
        for side, wall in self.walls:
            inside = wall + side * np.maximum(least, 1e-15 * np.abs(wall))
            theta = np.where(side * (theta - inside) < 0, inside, theta)

        def expand(theta):
            loss, slope = self._loss(long @ theta)
            value, gradient, curvature = self._penalty(theta, mu)
            return (
                loss + value,
                loss + np.sum(self.l2 / 2 * theta**2 + self.l1 * np.abs(theta)),
                slope,
                gradient,
                curvature,
            )

        for _ in range(250):
            total, value, slope, gradient, curvature = expand(theta)
            gradient = (gradient + long.T @ (self.u[:, None] * slope)).astype(float).ravel()
            root = self._root(A * ~self.is_fixed.T, slope)
            move = -_solve_squared(root, curvature.ravel(), gradient)
            decrement, length = -gradient @ move, 1.0
            move = move.reshape(theta.shape)
            for side, wall in self.walls:
                if (nears := side * move < 0).any():
                    length = min(length, 0.99 * ((wall - theta)[nears] / move[nears]).min())
            limit = total + 1e-15 * abs(total)
            while length > 1e-14 and not expand(theta + length * move)[0] <= limit:
                length /= 4
            theta = theta + length * move * (length > 1e-14)
            if decrement < max(mu, 1e-12 * value) or length < 1e-14:
                if mu * theta.size <= 1e-10 * value or value < 1e-30:
                    break
                mu /= 50
        theta[-1] = (theta[-1] - shift.astype(LONG) @ theta).astype(float)
        return theta

    def _penalty(self, theta, mu):
        """Return the penalty's value, gradient and curvature, smoothed by a barrier."""
        value, gradient, curvature = (
            self.l2 / 2 * theta**2,
            self.l2 * theta,
            self.l2 + 0 * theta,
        )
        if not mu:
            return value.sum(), gradient, curvature
        for side, wall in self.walls:
            room = np.where(side, side * (theta - wall), 1.0)
            # The first term keeps the barrier from pushing θ out along a null direction.
            value = value + np.abs(side) * mu * (self._per_unit * room - np.log(room))
            gradient = gradient + side * mu * (self._per_unit - 1 / room)
            curvature = curvature + np.abs(side) * mu / room**2
        sign = 1.0 * (self.lower >= 0) - (self.upper <= 0)
        l1 = self.l1 * (sign == 0)
        s = np.hypot(mu, l1 * theta)
        value = value + s - mu * np.log1p(s / mu) + sign * self.l1 * theta
        gradient = gradient + l1**2 * theta / (mu + s) + sign * self.l1
        return value.sum(), gradient, curvature + l1**2 * (mu / s) / (mu + s)

    def is_separable(self):
        """Whether some direction raises a margin and lowers none."""
        shift = np.median(self.X, axis=0) * self.is_feature[:, 0] * self.fit_intercept
        lower, upper = (
            np.where(np.isfinite(e), 0, e)[:, 0] for e in (self.lower, self.upper)
        )
        can_run = (lower < upper) & (self.l1 + self.l2 == 0)[:, 0]
        if not (self.X - shift)[:, can_run & self.is_feature[:, 0]].any():
            return False
        A, lower, upper = (self.X - shift)[:, can_run], lower[can_run], upper[can_run]
        if not (is_bounded := np.isfinite([lower, upper]).any()):
            lower, upper = -np.inf, np.inf
        A = A / [np.median(np.abs(c[c != 0])) if c.any() else 1 for c in A.T]
        for _ in range(3):  # give rows one length, and columns no correlation
            A = A / np.maximum(np.linalg.norm(A, axis=1, keepdims=True), 1e-300)
            _, singular, directions = linalg.svd(A, full_matrices=False)
            change = (
                directions[singular > 1e-13 * singular[0]].T
                / singular[singular > 1e-13 * singular[0]]
            )
            if is_bounded:
                break
            A = (A.astype(LONG) @ change).astype(float)
        own = np.eye(self.n_classes)[self.y]
        leads = [
            (own - rival)[self.y != c] for c, rival in enumerate(np.eye(self.n_classes))
        ]
        margins = np.vstack(
            [
                np.einsum("ij,ic->ijc", A[self.y != c], lead[:, 1:]).reshape(len(lead), -1)
                for c, lead in enumerate(leads)
            ]
        )
        result = optimize.milp(
            -margins.sum(axis=0), bounds=(lower, upper), constraints=(margins, 0, 1)
        )
        if result.fun is None or (margins @ result.x).min() < -1e-10:
            return None  # the answer rests on the solver's tolerance
        return bool(result.fun < -0.5)


def _solve_squared(root, diagonal, gradient):
    """Solve (RᵀR + diag)·x = gradient without forming RᵀR. Null directions stay."""
    stacked = np.vstack([root, np.diag(np.sqrt(diagonal))])
    scale = np.linalg.norm(stacked, axis=0) + 1e-300
    triangle = linalg.lapack.dgeqrt(min(16, len(scale)), stacked / scale)[0][: len(scale)]
    triangle, order = np.triu(triangle), np.arange(len(scale))
    if np.abs(triangle.diagonal()).min() < 1e-11:
        triangle, order = linalg.qr(triangle, mode="r", pivoting=True, check_finite=False)
    rank = np.count_nonzero(np.abs(triangle.diagonal()) > 1e-13)
    solution, order = np.zeros_like(gradient), order[:rank]
    solution[order] = linalg.cho_solve(
        (triangle[:rank, :rank], False), (gradient / scale)[order], check_finite=False
    )
    return solution / scale
