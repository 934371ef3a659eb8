"""Notice when a descent has stopped making progress."""

from math import inf

from sklearn_gd._curvature.gap import Proof
from sklearn_gd._solvers.convergence import Assessment

SETTLE_STEPS = 3  # without progress, after which we settle for `tol` and not the aim
# And after which we change the method: L-BFGS may rest longer late in a long descent.
STUCK_STEPS, STUCK_SHARE = 5, 0.2
TAIL_STEPS = 40  # more, for a row on an exponential tail: each step gains a factor of e


class Patience:
    """Counts the steps since J fell, or the predicted decrease or the proved gap halved."""

    def __init__(self) -> None:
        self.idle = self.n_steps = 0
        self._value = self._decrease = self._gap = inf

    @property
    def settles(self) -> bool:
        """Whether to stop polishing."""
        return self.idle >= SETTLE_STEPS

    def is_stuck(self, now: Assessment, proof: Proof) -> bool:
        """Whether more steps of the same kind are of no use."""
        if now.is_rough and now.is_at_noise and now.is_in_doubt:
            return True
        is_on_tail = bool(proof.is_clipped) and not now.is_rough
        return (
            self.idle >= STUCK_STEPS + STUCK_SHARE * self.n_steps + TAIL_STEPS * is_on_tail
        )

    def note_step(self, now: Assessment) -> None:
        """Take note of a new point."""
        self.n_steps, self.idle = self.n_steps + 1, self.idle + 1
        has_halved = now.decrease < self._decrease / 2 and (
            now.is_in_doubt or not now.is_polished
        )
        if has_halved or now.point.value < self._value - now.slack.gap:
            self._value, self._decrease = now.point.value, min(now.decrease, self._decrease)
            self.idle = 0

    def note_proof(self, proof: Proof) -> None:
        """Take note of an attempt at a proof."""
        if proof.gap < self._gap / 2:
            self._gap, self.idle = proof.gap, min(self.idle, SETTLE_STEPS)

    def restart(self) -> None:
        """Start again with a better model, whose decreases are on another scale."""
        self._decrease, self.idle = inf, 0
