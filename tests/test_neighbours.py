"""Inside other tools, our estimators give what scikit-learn's own would."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    StackingClassifier,
    StackingRegressor,
)
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import ElasticNet, Lasso, RANSACRegressor, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    RandomizedSearchCV,
    cross_val_score,
    validation_curve,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_gd import GDLinearRegression
from tests.reference import KINDS, estimator, logistic, make

STRENGTHS = [0.1, 30.0, 1000.0]


def reference(kind):
    return Ridge(1.0) if kind == "linear" else logistic(solver="newton-cholesky", tol=1e-12)


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def with_encoder(model):
    encoder = OneHotEncoder(sparse_output=False)
    columns = make_column_transformer((encoder, ["group"]), remainder=StandardScaler())
    return make_pipeline(columns, model).set_output(transform="pandas")


@pytest.mark.parametrize(
    ("kind", "wrap"),
    [
        ("binary", CalibratedClassifierCV),
        ("multinomial", OneVsRestClassifier),
        ("multinomial", lambda m: StackingClassifier([("a", m)], m)),
        ("multinomial", lambda m: BaggingClassifier(m, random_state=0)),
        ("linear", lambda m: StackingRegressor([("a", m)], m)),
        ("linear", lambda m: BaggingRegressor(m, random_state=0)),
        ("linear", lambda m: RANSACRegressor(m, min_samples=20, random_state=0)),
        ("linear", lambda m: TransformedTargetRegressor(m, transformer=StandardScaler())),
        *[(kind, lambda m: RFE(m, n_features_to_select=2)) for kind in KINDS],
    ],
)
def test_meta_estimators(kind, wrap):
    X, y = make(kind)
    ours, theirs = wrap(estimator(kind, l2=1.0)).fit(X, y), wrap(reference(kind)).fit(X, y)
    assert_allclose(outputs(ours, X), outputs(theirs, X), atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_column_transformer_with_pandas_output(kind):
    X, y = make(kind)
    frame = pd.DataFrame(X[:, 1:], columns=list("bcde")).assign(
        group=np.where(X[:, 0] > 0, "u", "v")
    )
    ours = with_encoder(estimator(kind, l2=1.0)).fit(frame, y)
    theirs = with_encoder(reference(kind)).fit(frame, y)
    assert_array_equal(ours[-1].feature_names_in_, theirs[-1].feature_names_in_)
    assert_allclose(outputs(ours, frame), outputs(theirs, frame), atol=1e-6)


@pytest.mark.parametrize(
    ("search", "options"),
    [
        (GridSearchCV, {}),
        (RandomizedSearchCV, {"n_iter": 2, "random_state": 0}),
        (HalvingGridSearchCV, {"random_state": 0}),
    ],
)
def test_searches_in_parallel(search, options):
    X, y = make("linear")
    ours = search(GDLinearRegression(), {"l2": STRENGTHS}, n_jobs=2, **options).fit(X, y)
    theirs = search(Ridge(), {"alpha": STRENGTHS}, **options).fit(X, y)
    assert_allclose(
        ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"]
    )


def test_validation_curve():
    X, y = make("linear")
    assert_allclose(
        validation_curve(
            GDLinearRegression(), X, y, param_name="l2", param_range=STRENGTHS
        ),
        validation_curve(Ridge(), X, y, param_name="alpha", param_range=STRENGTHS),
    )


@pytest.mark.parametrize("kind", ["linear", "binary"])
def test_routed_sample_weight(kind, rng):
    X, y = make(kind)
    params = {"sample_weight": rng.exponential(size=len(y))}
    with config_context(enable_metadata_routing=True):
        scores = [
            cross_val_score(
                model.set_fit_request(sample_weight=True).set_score_request(
                    sample_weight=True
                ),
                X,
                y,
                params=params,
            )
            for model in (estimator(kind, l2=1.0), reference(kind))
        ]
    assert_allclose(*scores)


@pytest.mark.parametrize(
    ("params", "theirs"),
    [
        ({"l1": 15.0}, Lasso(0.05)),
        ({"l2": 1.0}, Ridge()),
        ({"l1": 15.0, "l2": 15.0}, ElasticNet(0.1)),
    ],
)
def test_select_from_model_picks_the_same_threshold(params, theirs):
    X, y = make("linear", d=12)
    ours = SelectFromModel(GDLinearRegression(**params)).fit(X, y)
    assert_array_equal(ours.get_support(), SelectFromModel(theirs).fit(X, y).get_support())


@pytest.mark.filterwarnings(
    "ignore::PendingDeprecationWarning", "ignore::DeprecationWarning"
)
@pytest.mark.parametrize("kind", KINDS)
def test_shap(kind):
    import shap

    X, y = make(kind, 90)
    models = estimator(kind, l2=1.0), reference(kind)
    values = [shap.LinearExplainer(model.fit(X, y), X).shap_values(X) for model in models]
    assert_allclose(*values, atol=1e-6)
