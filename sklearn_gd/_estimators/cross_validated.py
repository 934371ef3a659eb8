"""The two estimators that choose their own penalties or rate by cross-validation."""

from typing import Any, ClassVar, Literal

from sklearn_gd._estimators.base import DirectionName, Init
from sklearn_gd._estimators.linear import GDLinearRegression
from sklearn_gd._estimators.logistic import GDLogisticRegression
from sklearn_gd._estimators.naming import with_own_methods
from sklearn_gd._estimators.search import SEARCH_CONSTRAINTS, GDSearch, Select


@with_own_methods
class GDLinearRegressionCV(GDSearch, GDLinearRegression):
    """Least squares, with its penalties or its rate chosen by cross-validation.

    It gives the scores, winner and refit of `GridSearchCV` over `GDLinearRegression`,
    but all folds and candidates descend together. It replaces
    `RidgeCV`, `LassoCV` and `ElasticNetCV`. Several lists give their product.

    Parameters
    ----------
    alpha : "auto", float or list of them, default="auto"
        The learning rate, or the rates to search. It is not a penalty. Unless `tol=0`, a
        rate that did not converge cannot beat one that did, and of those that converged
        under one penalty the fewest steps win.

    l2 : "auto", float, list of float or None, default=None
        The strength of the L2 penalty, or those to search. "auto" makes a grid from the
        data, and extends it while the best lies at its edge. None is 0 if `l1` is
        searched, the plain estimator's default if only `alpha` is, and otherwise "auto".

    l1 : "auto", float or list of float, default=0.0
        The same for the L1 penalty. If both are "auto", there is a path for each of four
        ratios between them.

    cv : int, splitter, iterable or None, default=None
        5 folds, or that many; any scikit-learn splitter; or pairs of training and test
        positions. With `LeaveOneOut()` and `l2` alone, one decomposition gives all.

    scoring : str, callable or None, default=None
        One scikit-learn scorer, by default "neg_mean_squared_error".

    select : {"best", "1se"}, default="best"
        "1se" takes the strongest penalty whose mean score is within one standard error
        of the best.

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
        Start the refit from the last fit, if its columns and classes were the same.

    random_state : int, RandomState instance or None, default=None
        Used only by `init="random"`.

    verbose : int, default=0
        Print the progress of the search, and then the steps of the refit.

    Attributes
    ----------
    best_params_ : dict
        The chosen value of each parameter that was searched.

    best_score_ : float
        Their mean score on the held-out rows.

    best_index_ : int
        Their position in `cv_results_`.

    cv_results_ : dict of ndarray
        As in `GridSearchCV`, and for each candidate also "mean_n_iter", "mean_n_nonzero"
        and its worst "outcome".

    n_splits_ : int
        The number of splits.

    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients, in the units of X. They are 2-D if y was.

    intercept_ : float or ndarray of shape (n_targets,)
        The intercept.

    n_features_in_ : int
        The number of features seen in `fit`.

    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that were all strings.

    n_iter_ : int
        The number of steps that the refit took.

    converged_ : bool
        Whether the refit was proved to be within `tol` of the optimum.

    loss_curve_ : list of float
        J at the start of the refit, then after each step.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_gd import GDLinearRegressionCV
    >>> X, y = load_diabetes(return_X_y=True)
    >>> GDLinearRegressionCV(l2=[0.001, 1, 100]).fit(X, y).best_params_
    {'l2': 0.001}
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **GDLinearRegression._parameter_constraints,
        **SEARCH_CONSTRAINTS,
    }
    _plain = GDLinearRegression
    _default_scoring = "neg_mean_squared_error"

    def __init__(
        self,
        alpha: Any = "auto",
        *,
        l2: Any = None,
        l1: Any = 0.0,
        cv: Any = None,
        scoring: Any = None,
        select: Select = "best",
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
        self.cv = cv
        self.scoring = scoring
        self.select = select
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


@with_own_methods
class GDLogisticRegressionCV(GDSearch, GDLogisticRegression):
    """Logistic regression, with its penalties or its rate chosen by cross-validation.

    It gives the scores, winner and refit of `GridSearchCV` over `GDLogisticRegression`,
    but all folds and candidates descend together. It replaces
    `LogisticRegressionCV`. Several lists give their product.

    Parameters
    ----------
    alpha : "auto", float or list of them, default="auto"
        The learning rate, or the rates to search. It is not a penalty. Unless `tol=0`, a
        rate that did not converge cannot beat one that did, and of those that converged
        under one penalty the fewest steps win.

    l2 : "auto", float, list of float or None, default=None
        The strength of the L2 penalty, or those to search. "auto" makes a grid from the
        data, and extends it while the best lies at its edge. None is 0 if `l1` is
        searched, the plain estimator's default if only `alpha` is, and otherwise "auto".

    l1 : "auto", float or list of float, default=0.0
        The same for the L1 penalty. If both are "auto", there is a path for each of four
        ratios between them.

    cv : int, splitter, iterable or None, default=None
        5 stratified folds, or that many; any scikit-learn splitter; or pairs of training
        and test positions.

    scoring : str, callable or None, default=None
        One scikit-learn scorer, by default "neg_log_loss".

    select : {"best", "1se"}, default="best"
        "1se" takes the strongest penalty whose mean score is within one standard error
        of the best.

    positive : bool, default=False
        Keep the coefficients, but not the intercept, at zero or above. Two classes
        only.

    penalty_factor : array-like of shape (n_features,), dict or None, default=None
        A multiplier of both penalties for each feature. Zero leaves it unpenalised. A dict
        is by column name, and gives the other columns 1.

    bounds : (lower, upper), dict or None, default=None
        Limits on the coefficients: numbers, or arrays with one for each feature. A dict
        has a pair for each column that it names. None is no limit. A column whose bounds
        are (1, 1) is an offset. Two classes only.

    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.

    class_weight : dict, "balanced" or None, default=None
        A weight for each class. "balanced" gives all classes the same total weight,
        within each training fold.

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
        Start the refit from the last fit, if its columns and classes were the same.

    random_state : int, RandomState instance or None, default=None
        Used only by `init="random"`.

    verbose : int, default=0
        Print the progress of the search, and then the steps of the refit.

    Attributes
    ----------
    best_params_ : dict
        The chosen value of each parameter that was searched.

    best_score_ : float
        Their mean score on the held-out rows.

    best_index_ : int
        Their position in `cv_results_`.

    cv_results_ : dict of ndarray
        As in `GridSearchCV`, and for each candidate also "mean_n_iter", "mean_n_nonzero"
        and its worst "outcome".

    n_splits_ : int
        The number of splits.

    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.

    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients, in the units of X. Two classes have one line, for the second.

    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts.

    n_features_in_ : int
        The number of features seen in `fit`.

    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that were all strings.

    n_iter_ : int
        The number of steps that the refit took.

    converged_ : bool
        Whether the refit was proved to be within `tol` of the optimum.

    loss_curve_ : list of float
        J at the start of the refit, then after each step.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_gd import GDLogisticRegressionCV
    >>> X, y = load_iris(return_X_y=True)
    >>> GDLogisticRegressionCV(l2=[0.01, 1, 100]).fit(X, y).best_params_
    {'l2': 0.01}
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **GDLogisticRegression._parameter_constraints,
        **SEARCH_CONSTRAINTS,
    }
    _plain = GDLogisticRegression
    _default_scoring = "neg_log_loss"

    def __init__(
        self,
        alpha: Any = "auto",
        *,
        l2: Any = None,
        l1: Any = 0.0,
        cv: Any = None,
        scoring: Any = None,
        select: Select = "best",
        positive: bool = False,
        penalty_factor: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | Literal["balanced"] | None = None,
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
        self.cv = cv
        self.scoring = scoring
        self.select = select
        self.positive = positive
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.direction = direction
        self.init = init
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose
