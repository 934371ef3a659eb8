"""The error for a descent that grows without bound."""

from typing import Any


class DivergenceError(ValueError):
    """The cost grew without bound, because the learning rate is too large.

    Parameters
    ----------
    message : str
        What happened, and what to try.
    loss_curve : list of float
        J at the start, then after each step that was taken.
    safe_alpha : float
        The learning rate below which this data is sure to converge.
    """

    def __init__(self, message: str, loss_curve: list[float], safe_alpha: float) -> None:
        super().__init__(message)
        self.loss_curve = loss_curve
        self.safe_alpha = safe_alpha

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.loss_curve, self.safe_alpha)
