"""What one fit minimises: a data term and a penalty."""

from functools import partial
from typing import NamedTuple

from sklearn_gd._descent.line_search import LineSearch
from sklearn_gd._descent.loop import Function
from sklearn_gd._objective.data_term import DataTerm
from sklearn_gd._objective.expansion import Expansion
from sklearn_gd._objective.losses.base import ClassLoss, Loss
from sklearn_gd._objective.penalty import Penalty
from sklearn_gd._objective.rare_values import RareValues
from sklearn_gd._objective.textbook import cost

# The relative change in J below which a line search goes by slopes. For a quadratic
# those are exact at any distance, so they may decide sooner.
VALUE_NOISE, QUADRATIC_VALUE_NOISE = 1e-10, 1e-6


class Objective(NamedTuple):
    """J = data + penalty."""

    data: DataTerm
    penalty: Penalty

    @property
    def wants_least_norm(self) -> bool:
        """Whether there may be many optima, of which users expect the shortest."""
        return (
            self.data.loss.is_quadratic and self.penalty.is_free and self.penalty.is_smooth
        )

    @property
    def may_lack_minimum(self) -> bool:
        """Whether J would fall for ever if the classes were separable."""
        return may_lack_minimum(self.data.loss, self.penalty)

    @property
    def rare_values(self) -> RareValues | None:
        """The columns on which to restrain a move, if that could help and do no harm."""
        data, penalty = self
        if data.rows.n_columns >= data.rows.n_rows:
            return None  # it would leave the span of the rows, which is all that models see
        # With no penalty, it would lead away from the least norm and hide separation.
        is_safe = data.fit_intercept and penalty.is_smooth and not self.may_lack_minimum
        return data.rare_values if is_safe and isinstance(data.loss, ClassLoss) else None

    def function(self, by_gram: bool = False) -> Function:
        """Return J, evaluated on the rows or on the data term's Gram matrix."""
        return partial(cost, Expansion(self.data) if by_gram else self.data, self.penalty)

    def line_search(self, J: Function) -> LineSearch:
        """Return the line search for J, in any of its forms."""
        data, penalty = self
        is_quadratic = data.loss.is_quadratic and penalty.is_smooth
        noise = max(
            QUADRATIC_VALUE_NOISE if is_quadratic else VALUE_NOISE, 10 * data.rows.eps
        )
        if penalty.is_smooth:
            return LineSearch(J, noise, is_quadratic=is_quadratic)
        # A move ends within the bounds, but adding it to θ may round to just outside.
        return LineSearch(lambda theta: J(penalty.project(theta)), noise, penalty.l1_change)


def may_lack_minimum(loss: Loss, penalty: Penalty) -> bool:
    """Whether the loss is for classes, and some coefficient can grow at no cost."""
    return isinstance(loss, ClassLoss) and bool(penalty.can_run_off[:-1].any())
