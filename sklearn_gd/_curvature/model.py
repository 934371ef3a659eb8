"""What the descent asks of a model of J's curvature."""

from abc import ABC, abstractmethod

from sklearn_gd._curvature.gap import Minimum, Proof, Slack
from sklearn_gd._descent.loop import Point
from sklearn_gd._types import Floats


class Model(ABC):
    """A quadratic model of J. None of its methods changes it."""

    #: The curvature along each column, or each entry, of θ.
    diagonal: Floats
    #: How much it magnifies the squared rounding in a gradient, unseen by its proof.
    condition = 1.0
    #: What a better model would cost beyond its planned price, as this one has found.
    upgrade_seconds = 0.0
    #: Whether it has found curvature in every direction.
    is_full_rank = False
    #: Whether its moves are orthogonal to all that has no effect on the scores.
    keeps_least_norm = False

    @abstractmethod
    def minimum(self, point: Point) -> Minimum:
        """Find the minimum, given the gradient at `point`."""

    @abstractmethod
    def expected_gap(self, point: Point, minimum: Minimum, slack: Slack) -> float:
        """Foretell `proof`'s gap, without a pass over X."""

    @abstractmethod
    def proof(self, point: Point, minimum: Minimum, slack: Slack) -> Proof:
        """Bound J - J*."""

    def covers(self, point: Point) -> bool:
        """Whether the model includes every coefficient that should move from here."""
        return True

    def newton_minimum(
        self, point: Point, slack: Slack, n_products: int
    ) -> tuple[Minimum, Proof] | None:
        """An inexact model's last resort: a Newton move by products, and its proof.

        The gradient at `point` stays fixed meanwhile, so its rounding cannot hold that up.
        """
        return None
