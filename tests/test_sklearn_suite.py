"""scikit-learn's own linear-model tests, run against our estimators.

Each test is imported from the installed package, and the estimator that its module
names is swapped for an adapter. These are left out:

- Tests of solver choice, solver errors, `copy_X` and `*CV` classes: we have none.
- Tests that compare one solver with another, such as
  `test_logistic_regression_solver_class_weights`: both sides would be ours.
- `test_sparsify`: we have no `sparsify`, which only changes how `coef_` is stored.
- `test_raises_value_error_if_positive_and_sparse`: we fit that case.
- `test_ridge_shapes_type`, `test_linear_model_regressor_coef_shape`: for a column y,
  `Ridge` flattens `coef_`, and we follow `LinearRegression`, which does not.
- `test_warm_start`, `test_warm_start_newton_solver`: they cut fits short with
  `max_iter=1` and depend on how far a named solver gets in one step.
- `test_dtype_match`: it asserts which solvers promote float32 and which do not.
- `test_inconsistent_input`, `test_nan`: they match scikit-learn's own wording.
- The rest of `test_common`: it lists estimator classes, which we are not among.

Three wide, unpenalised ridge cases end in scikit-learn's own unconditional xfail, at the
point where they would check the least norm. `test_hard_data.py` checks that.
"""

import inspect
from itertools import product

import pytest
from sklearn.linear_model.tests import test_base, test_common, test_logistic, test_ridge
from sklearn.linear_model.tests.test_ridge import ols_ridge_dataset  # noqa: F401

from sklearn_gd import GDLinearRegression, GDLogisticRegression

SUITE = {
    test_base: r"test_linear_regression test_fit_intercept",
    test_ridge: "test_ridge_regression_hstacked test_ridge_regression_vstacked "
    "test_ridge_regression_unpenalized test_ridge_regression_sample_weights "
    "test_ridge_regression$ test_ridge_intercept test_ridge_vs_lstsq "
    "test_ridge_positive_regression_test test_ridge_ground_truth_positive_test "
    "test_ridge_sample_weight_consistency",
    test_logistic: "test_predict_2_classes test_predict_3_classes test_logistic_glmnet "
    "test_write_parameters test_logistic_regression_sample_weights "
    "test_logistic_regression_class_weights test_logreg_predict_proba_multinomial "
    "test_warm_start_converge_LR test_multinomial_identifiability_on_iris "
    "test_sample_weight_not_modified",
}
FITS = []


class Adapter:
    """Takes scikit-learn's parameters, and fits our estimator in its place."""

    def fit(self, X, y, sample_weight=None):
        FITS.append(type(self))
        self.model_ = self.translated(getattr(self, "model_", None))
        self.model_.fit(X, y, sample_weight)
        vars(self).update({k: v for k, v in vars(self.model_).items() if k.endswith("_")})
        return self

    def predict(self, X):
        return self._current().predict(X)

    def _current(self):
        self.model_.coef_, self.model_.intercept_ = self.coef_, self.intercept_
        return self.model_


class LinearRegression(Adapter, test_base.LinearRegression):
    def translated(self, previous):
        return GDLinearRegression(fit_intercept=self.fit_intercept, positive=self.positive)


class Ridge(Adapter, test_ridge.Ridge):
    def translated(self, previous):
        self.solver_ = self.solver
        return GDLinearRegression(
            l2=self.alpha, fit_intercept=self.fit_intercept, positive=self.positive
        )


class LogisticRegression(Adapter, test_logistic.LogisticRegression):
    def translated(self, previous):
        strength = self.alpha if self.C == "deprecated" else 1 / self.C
        return (previous or GDLogisticRegression()).set_params(
            l1=strength * self.l1_ratio,
            l2=strength * (1 - self.l1_ratio),
            fit_intercept=self.fit_intercept,
            class_weight=self.class_weight,
            warm_start=self.warm_start,
        )

    def predict_proba(self, X):
        return self._current().predict_proba(X)


def cases():
    """Expand each test's own parameters, keeping one solver since all would be ours."""
    for module, prefixes in SUITE.items():
        for prefix in prefixes.split():
            names = [name for name in vars(module) if f"{name}$".startswith(prefix)]
            assert names, f"scikit-learn has no test that starts with {prefix}"
            for test in (getattr(module, name) for name in names):
                marks = [
                    m for m in getattr(test, "pytestmark", []) if m.name == "parametrize"
                ]
                for index, choice in enumerate(product(*map(_choices, marks))):
                    arguments = {k: v for part in choice for k, v in part.items()}
                    yield pytest.param(
                        module, test, arguments, id=f"{test.__name__}-{index}"
                    )


def _choices(mark):
    names, values = mark.args
    names = names.replace(",", " ").split() if isinstance(names, str) else names
    if names == ["solver"]:  # these two make the tests demand the most accuracy
        values = sorted(values, key=lambda name: name not in ("svd", "newton-cholesky"))[:1]
    if names == ["problem"]:  # the other is LogisticRegressionCV
        values = ["single"]
    values = [v.values[0] if hasattr(v, "marks") else v for v in values]
    return [dict(zip(names, v if len(names) > 1 else [v], strict=True)) for v in values]


def needs_dataset(case):
    return "ols_ridge_dataset" in inspect.signature(case.values[1]).parameters


@pytest.fixture
def global_random_seed():
    return 42


@pytest.fixture
def run(monkeypatch, global_random_seed):
    def run(module, test, arguments):
        for adapter in (LinearRegression, Ridge, LogisticRegression):
            monkeypatch.setattr(module, adapter.__name__, adapter, raising=False)
        if "global_random_seed" in inspect.signature(test).parameters:
            arguments = {**arguments, "global_random_seed": global_random_seed}
        FITS.clear()
        test(**arguments)
        assert FITS, "the test never fitted our estimator"

    return run


@pytest.mark.parametrize(
    ("module", "test", "arguments"), [case for case in cases() if not needs_dataset(case)]
)
def test_outside(run, module, test, arguments):
    run(module, test, arguments)


@pytest.mark.parametrize(
    ("module", "test", "arguments"), list(filter(needs_dataset, cases()))
)
def test_outside_on_long_and_wide_data(run, module, test, arguments, ols_ridge_dataset):  # noqa: F811
    run(module, test, {**arguments, "ols_ridge_dataset": ols_ridge_dataset})


@pytest.mark.parametrize("model", [GDLinearRegression(), GDLogisticRegression()])
@pytest.mark.parametrize("with_sample_weight", [False, True])
def test_balance_property(model, with_sample_weight, global_random_seed):
    test_common.test_balance_property(model, with_sample_weight, global_random_seed)
