"""Search for a direction that raises some margins and lowers none.

A margin is the lead of a row's own class over one rival. A descent runs off along such a
direction, so the margins that it raises end up large. It has no effect on the others,
which we call pinned.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize

from sklearn_gd._curvature.conjugate_gradients import null_part
from sklearn_gd._curvature.hessian import Hessian, exact_hessian, whiten_hessian
from sklearn_gd._curvature.planning import MAX_MATRIX, plan
from sklearn_gd._curvature.preconditioned import Preconditioned
from sklearn_gd._data.block import Block
from sklearn_gd._descent.loop import Point
from sklearn_gd._objective.losses.base import ClassLoss
from sklearn_gd._objective.objective import Objective
from sklearn_gd._objective.penalty import Regularization
from sklearn_gd._solvers.convergence import size_of
from sklearn_gd._types import Array, Floats

NO_CHANGE = 1e-3  # in a margin, by a direction that is part of θ
CLEAR = 30  # times any rounding, for a thing to count
ENDLESS = 1000.0  # a margin at which no curvature is left
MAX_ROUNDS = 8  # each pins the margins that the last direction lowered
RANK_TOLERANCE = 1e-13  # a few hundred roundings
PROGRAM_TOLERANCE = 1e-6  # to which a linear program keeps its constraints
MAX_CELLS = 1 << 21  # of a linear program, which then takes a few seconds at most


@dataclass(frozen=True)
class Margins:
    """Those that θ has above `least` are free, unless a `failed` direction lowers them."""

    objective: Objective
    loss: ClassLoss
    theta: Floats
    least: float
    #: Marks the classes that have rows. One that has none separates nothing.
    is_present: Array
    failed: tuple[Floats, ...] = ()

    def separating_direction(self) -> Floats | None:
        """Return a direction that separates classes, if there is one."""
        rise, _, drift = self._changes(self.theta)
        margins, penalty = self, self.objective.penalty
        if not (rise and (drift or penalty.blocks(self.theta).any())):
            return self.theta if rise else None
        movable = penalty.can_run_off & ~penalty.is_at_end(self.theta).all(axis=0)
        for _ in range(MAX_ROUNDS):  # the part of θ that leaves the pinned ones alone
            part, rounding = margins._unseen_part(np.flatnonzero(movable[:-1]))
            rise, fall, drift = margins._changes(part)
            no_change = max(NO_CHANGE, rounding)
            if max(rise, fall) < no_change:
                break
            if (is_blocked := penalty.blocks(part).any(axis=0)).any():
                movable &= ~is_blocked
            elif max(fall, drift) < no_change < rise / CLEAR:
                return part
            margins = replace(
                margins, failed=(*margins.failed, part * (not is_blocked.any()))
            )
        return self.by_linear_program() if margins.failed else None

    def of(self, direction: Floats, block: Block) -> Array:
        """Return the margins that `direction` gives a block's rows."""
        return self.loss.margins(block.X.scores(direction), block.y, block.X.xp)

    def _states(self, block: Block) -> tuple[Array, Array]:
        """Mark the free margins and the pinned ones."""
        margins = self.of(self.theta, block)
        is_free = (margins > self.least) & (margins != 0)  # a class has no lead over itself
        for direction in self.failed:
            is_free &= self.of(direction, block) > -NO_CHANGE
        present = block.X.put(self.is_present[:, None] * 1.0)
        counts = block.weighted(present + block.X.xp.zeros_like(margins)) > 0
        return is_free & counts, ~is_free & counts

    def _changes(self, direction: Floats) -> tuple[float, ...]:
        """Return the free margins' largest rise and fall, and the pinned ones' drift."""

        def extremes(block: Block) -> tuple[float, ...]:
            xp, margins = block.X.xp, self.of(direction, block)
            free, pinned = (
                margins * xp.astype(s, margins.dtype) for s in self._states(block)
            )
            return float(xp.max(free)), -float(xp.min(free)), float(xp.max(xp.abs(pinned)))

        return self.objective.data.rows.reduce(extremes, max)

    def pinned_hessian(self, columns: Array) -> Hessian:
        """Return a Hessian whose null directions are those that move no pinned margin."""

        def curved(block: Block) -> Block:
            xp, loss = block.X.xp, self.loss
            margins = ENDLESS * xp.astype(~self._states(block)[1], block.X.dtype)
            return replace(
                block,
                curvature=loss.curvature(loss.margins(margins, block.y, xp), block.y, xp),
            )

        data = self.objective.data
        data = data.with_rows(data.rows.through(curved))
        data = data.columns(columns) if len(columns) < data.rows.n_columns else data
        return exact_hessian(data, np.zeros(data.shape), np.zeros(data.shape[1]))

    def _unseen_part(self, columns: Array) -> tuple[Floats, float]:
        """Return θ's part along those of them in `columns`, and its scores' rounding."""
        kept = np.append(columns, -1)

        def spread(part: Floats) -> Floats:
            whole = np.zeros_like(self.theta)
            whole[:, kept] = part
            return whole

        hessian, theta = self.pinned_hessian(columns), self.theta.take(kept, axis=1)
        if not hessian.diagonal().any():  # no margin is pinned
            return spread(theta), 0.0
        schedule = plan(
            Objective(hessian.data, Regularization().on(theta.shape[1] - 1)),
            None,
            eager=True,
        )
        schedule.cover(Point(theta, 1.0, np.zeros_like(theta)))
        while True:
            model, eps = schedule.model, CLEAR * hessian.data.rows.eps
            assert isinstance(model, Preconditioned)
            part = null_part(hessian.times_move, model.solve_centred, theta)
            if schedule.is_at_best or self._changes(spread(part))[2] < NO_CHANGE:
                break
            # Large terms that cancel show which columns the next model must treat exactly.
            schedule.improve(Point(theta, 1.0, theta * model.diagonal))
        # Rounding that is left in a coefficient would be a margin on an outlier's row.
        terms = np.abs(part) * np.sqrt(model.diagonal)
        part[(terms > 0) & (terms < eps * size_of(theta, model.diagonal) ** 0.5)] = 0.0
        return spread(part), eps * float(np.linalg.norm(terms))

    def by_single_columns(self) -> Floats | None:
        """Find the columns whose sign alone tells a class from the rest, however small."""
        (data, penalty), loss = self.objective, self.loss

        def sums(block: Block) -> tuple[Floats, Floats]:
            X, xp = block.X, block.X.xp
            scores = X.scores(np.zeros_like(self.theta))
            slopes = block.weighted(loss.value_and_slope(scores, block.y, xp)[1])
            up, down = (xp.astype(sign * slopes < 0, X.dtype) for sign in (1, -1))
            above, below = X.sign_part(1), X.sign_part(-1)
            return above.sums(up) + below.sums(down), above.sums(down) + below.sums(up)

        for_rising, for_falling = data.rows.reduce(sums)
        direction = 1.0 * (for_falling == 0) - (for_rising == 0)
        direction *= self.is_present[:, None]
        direction[penalty.blocks(direction)] = direction[:, -1] = 0.0
        direction /= np.maximum(for_rising + for_falling, 1e-300)  # for margins up to one
        return direction if direction.any() else None

    def by_linear_program(self) -> Floats | None:
        """Search all directions that move no pinned margin, if they are not too many."""
        (data, penalty), shape = self.objective, self.theta.shape
        if self.theta.size > MAX_MATRIX:
            return None
        hessian = self.pinned_hessian(np.arange(data.rows.n_columns))
        matrix, movable = hessian.matrix(), np.tile(penalty.can_run_off, shape[0])
        matrix *= np.outer(movable, movable)
        unseen = np.eye(len(matrix))[movable & (matrix.diagonal() == 0)]
        basis = np.vstack([whiten_hessian(hessian, matrix).null, unseen])
        basis.reshape(-1, shape[1])[:, -1] *= data.fit_intercept
        (n_free,) = data.rows.reduce(
            lambda b: (int(b.X.xp.count_nonzero(self._states(b)[0])),)
        )
        if not 0 < n_free * len(basis) <= MAX_CELLS:
            return None

        def constraints(block: Block) -> tuple[list[Floats]]:
            X, is_free = block.X, block.X.fetch(self._states(block)[0]) > 0
            changes = [X.fetch(self.of(v.reshape(shape), block))[is_free] for v in basis]
            return ([np.stack(changes, axis=1)],)

        margins = np.vstack(data.rows.reduce(constraints)[0])
        # What a null direction of X itself does to a margin is rounding.
        typical = np.sqrt(exact_hessian(data, 0 * self.theta, hessian.ridge).diagonal())
        sizes = np.linalg.norm(basis * typical, axis=1)
        margins[np.abs(margins) < RANK_TOLERANCE * sizes] = 0.0
        if penalty.is_bounded:
            basis[np.abs(basis) * typical < RANK_TOLERANCE**0.5 * sizes[:, None]] = 0.0
        down, up = (
            penalty.blocks(sign * movable.reshape(shape)).ravel() for sign in (-1, 1)
        )
        weights = _in_cone(margins, np.vstack([basis.T[down], -basis.T[up]]))
        if weights is None:
            return None
        rise, *wrong = self._changes(direction := (weights @ basis).reshape(shape))
        rounding = CLEAR * data.rows.eps * np.linalg.norm(direction.ravel() * typical)
        is_clear = max(wrong) < max(PROGRAM_TOLERANCE * rise, rounding) < rise / CLEAR**2
        return direction if is_clear else None


def _in_cone(rising: Floats, others: Floats) -> Floats | None:
    """Return v for which `rising`·v and `others`·v are ≥ 0, and the first is not zero."""
    # The solver's tolerances mean little until rows have one length and columns are apart.
    scale = np.array([np.median(c[c > 0]) if c.any() else np.inf for c in np.abs(rising.T)])
    scale[np.isinf(scale)] = 1.0
    rows = np.vstack([rising, others]) / scale
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    rows, singular, turn = linalg.svd(rows, full_matrices=False)
    if not (kept := singular > RANK_TOLERANCE * singular[0]).any():
        return None
    rows, is_rising = rows[:, kept], np.arange(len(rows)) < len(rising)
    limits = optimize.LinearConstraint(rows, 0, np.where(is_rising, 1, np.inf))
    result = optimize.milp(
        -rows[is_rising].sum(axis=0), constraints=limits, bounds=(-np.inf, np.inf)
    )
    if not (result.success and result.fun < -0.5):  # if any row can rise, one can reach 1
        return None
    return np.asarray(result.x / singular[kept] @ turn[kept] / scale)
