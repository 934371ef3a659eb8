"""Linear regression."""

from typing import Any

from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from sklearn_gd._estimators.base import Alpha, DirectionName, GDEstimator, Init
from sklearn_gd._estimators.naming import with_own_methods
from sklearn_gd._estimators.prediction import by_row, first_line
from sklearn_gd._estimators.scoring import score
from sklearn_gd._input.features import plain_tensor
from sklearn_gd._input.training_set import TrainingSet
from sklearn_gd._objective.losses.base import Loss
from sklearn_gd._objective.losses.squared import SquaredLoss
from sklearn_gd._types import Array


@with_own_methods
class GDLinearRegression(MultiOutputMixin, RegressorMixin, GDEstimator):  # type: ignore[misc]
    """Least squares, fitted by batch gradient descent.

    With sample weights u, it minimises::

        J = [ Σ u·½(w·x + b - y)² + (l2/2)·‖w‖² + l1·‖w‖₁ ] / Σ u

    The defaults define the same model as `LinearRegression()`.

    Parameters
    ----------
    alpha : "auto" or float, default="auto"
        The learning rate. It is not the penalty that `Ridge` calls `alpha`: that is
        `l2`. A number takes the textbook step θ ← θ - α∇J(θ) on all rows. "auto"
        reaches the optimum quickly, with no need to scale the features.

    l2 : float, default=0.0
        The strength of the L2 penalty: `Ridge`'s `alpha`.

    l1 : float, default=0.0
        The strength of the L1 penalty: `Lasso`'s `alpha` times the number of rows.

    positive : bool, default=False
        Keep the coefficients, but not the intercept, at zero or above.

    penalty_factor : array-like of shape (n_features,), dict or None, default=None
        A multiplier of both penalties for each feature. Zero leaves it unpenalised. A dict
        is by column name, and gives the other columns 1.

    bounds : (lower, upper), dict or None, default=None
        Limits on the coefficients: numbers, or arrays with one for each feature. A dict
        has a pair for each column that it names. None is no limit. A column whose bounds
        are (1, 1) is an offset. All targets share them.

    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.

    direction : {"auto", "gradient", "scaled", "accelerated"}, default="auto"
        Which way each step goes. "gradient" uses the features as given, and "scaled"
        steps as if they were standardised. "accelerated" corrects for curvature and
        needs `alpha="auto"`. "auto" is "gradient" for a numeric `alpha`, and otherwise
        "accelerated". The direction never changes the objective.

    init : {"zeros", "random"}, default="zeros"
        Where to start. "random" draws from a normal distribution of deviation 0.01.

    tol : float, default=1e-8
        The largest relative gap (J - J*)/J at which to stop. With a numeric
        `alpha`, `tol=0` takes exactly `max_iter` steps and does not warn.

    max_iter : int, default=10_000
        The largest number of steps.

    warm_start : bool, default=False
        Start from the last fit, if its columns and classes were the same.

    random_state : int, RandomState instance or None, default=None
        Used only by `init="random"`.

    verbose : int, default=0
        1 prints J at steps 1 to 10, 20, 30 and so on; 2 prints it at every step.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients, in the units of X. They are 2-D if y was.

    intercept_ : float or ndarray of shape (n_targets,)
        The intercept.

    n_features_in_ : int
        The number of features seen in `fit`.

    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that were all strings.

    n_iter_ : int
        The number of steps taken.

    converged_ : bool
        Whether the fit was proved to be within `tol` of the optimum.

    loss_curve_ : list of float
        J at the start, then after each step.

    Examples
    --------
    >>> from sklearn_gd import GDLinearRegression
    >>> model = GDLinearRegression().fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[10]]).round(6)
    array([21.])
    """

    _labelled = False

    def __init__(
        self,
        alpha: Alpha = "auto",
        *,
        l2: float = 0.0,
        l1: float = 0.0,
        positive: bool = False,
        penalty_factor: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        direction: DirectionName = "auto",
        init: Init = "zeros",
        tol: float = 1e-8,
        max_iter: int = 10_000,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.l2 = l2
        self.l1 = l1
        self.positive = positive
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.fit_intercept = fit_intercept
        self.direction = direction
        self.init = init
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    def predict(self, X: Any) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The rows. For a Dask collection, the result is a lazy Dask array.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions.
        """
        coef = self._coef()
        return self._predict(X, coef, first_line if coef.ndim == 1 else by_row, "predict")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², the coefficient of determination of the predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their true targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        score : float
            At most 1. Always predicting the mean scores 0.
        """
        return score(self, r2_score, X, plain_tensor(y), plain_tensor(sample_weight))

    def _loss(self, n_classes: int) -> Loss:
        return SquaredLoss()

    def _shaped(self, data: TrainingSet, coef: Array, intercept: Array) -> dict[str, Any]:
        if data.is_flat:
            coef, intercept = coef[0, :], intercept[0]
        return {"coef_": coef, "intercept_": intercept}
