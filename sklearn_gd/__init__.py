"""scikit-learn estimators fitted by batch gradient descent."""

from sklearn_gd._alpha_table import AlphaTable, AlphaTrial, alpha_table
from sklearn_gd._cost_function import CostFunction, cost_function
from sklearn_gd._errors import DivergenceError
from sklearn_gd._estimators.cross_validated import (
    GDLinearRegressionCV,
    GDLogisticRegressionCV,
)
from sklearn_gd._estimators.linear import GDLinearRegression
from sklearn_gd._estimators.logistic import GDLogisticRegression
from sklearn_gd._inference.api import coef_table
from sklearn_gd._inference.table import CoefTable
from sklearn_gd._minimize.api import maximize, minimize
from sklearn_gd._penalty_path import PenaltyPath, penalty_path
from sklearn_gd._plots.alpha_table import AlphaTableDisplay
from sklearn_gd._plots.descent_path import DescentPathDisplay
from sklearn_gd._plots.loss_curve import LossCurveDisplay
from sklearn_gd._plots.penalty_path import PenaltyPathDisplay
from sklearn_gd._plots.search import SearchDisplay

__all__ = [
    "AlphaTable",
    "AlphaTableDisplay",
    "AlphaTrial",
    "CoefTable",
    "CostFunction",
    "DescentPathDisplay",
    "DivergenceError",
    "GDLinearRegression",
    "GDLinearRegressionCV",
    "GDLogisticRegression",
    "GDLogisticRegressionCV",
    "LossCurveDisplay",
    "PenaltyPath",
    "PenaltyPathDisplay",
    "SearchDisplay",
    "alpha_table",
    "coef_table",
    "cost_function",
    "maximize",
    "minimize",
    "penalty_path",
]

# Pickles then name public paths only, and outlive any rearrangement of the code.
for _name in __all__:
    globals()[_name].__module__ = __name__
