"""scikit-learn estimators fitted by batch gradient descent."""

from sklearn_gd._errors import DivergenceError
from sklearn_gd._estimators.linear import GDLinearRegression
from sklearn_gd._estimators.logistic import GDLogisticRegression

__all__ = [
    "DivergenceError",
    "GDLinearRegression",
    "GDLogisticRegression",
]

# Pickles then name public paths only, and outlive any rearrangement of the code.
for _name in __all__:
    globals()[_name].__module__ = __name__
