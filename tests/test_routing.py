"""Metadata reaches the estimators and their callbacks as it does `LogisticRegression`."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.callback import ProgressBar, ScoringMonitor
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from sklearn_gd import GDLinearRegression, GDLogisticRegression
from tests.reference import make

from_1_10 = pytest.mark.skipif(
    sklearn.__version__.startswith("1.9."), reason="needs scikit-learn 1.10"
)
WEIGHTS = np.random.default_rng(1).uniform(size=300) ** 4


@pytest.fixture(autouse=True)
def _routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def test_weights_beside_a_callback_that_takes_none():
    X, y = make("linear")
    model = GDLinearRegression(l2=1.0).set_callbacks(ProgressBar()).fit(X, y, WEIGHTS)
    assert_allclose(model.coef_, Ridge().fit(X, y, WEIGHTS).coef_)


@from_1_10
def test_fit_and_score_request_weights():
    X, y = make("linear")
    ours, theirs = (
        cross_val_score(make_pipeline(model), X, y, params={"sample_weight": WEIGHTS})
        for model in (GDLinearRegression(l2=1.0), Ridge())
    )
    assert_allclose(ours, theirs)


@from_1_10
def test_the_request_can_be_turned_off_or_renamed():
    X, y = make("linear")
    with (
        sklearn.config_context(enable_metadata_auto_requests=False),
        pytest.raises(UnsetMetadataPassedError),
    ):
        make_pipeline(GDLinearRegression()).fit(X, y, sample_weight=WEIGHTS)
    model = GDLinearRegression(l2=1.0).set_fit_request(sample_weight="other")
    make_pipeline(model).set_callbacks(ProgressBar()).fit(X, y, other=WEIGHTS)
    assert_allclose(model.coef_, Ridge().fit(X, y, WEIGHTS).coef_)


@from_1_10
@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline])
def test_scoring_monitor_gets_a_validation_set(wrap):
    (X, y), (X_val, y_val) = make("binary"), make("binary", seed=1)
    monitor = ScoringMonitor(scoring_train="neg_log_loss", scoring_val="neg_log_loss")
    model = GDLogisticRegression().set_callbacks(monitor)
    wrap(model).fit(
        X, y, sample_weight=WEIGHTS, X_val=X_val, y_val=y_val, sample_weight_val=1 - WEIGHTS
    )
    log = monitor.get_logs()
    for rows, data, labels, weights in [
        (log.train_scores, X, y, WEIGHTS),
        (log.val_scores, X_val, y_val, 1 - WEIGHTS),
    ]:
        assert len(rows) == 1 + model.n_iter_  # the fit, then each step
        expected = -log_loss(labels, model.predict_proba(data), sample_weight=weights)
        assert_allclose([rows[0]["neg_log_loss"], rows[-1]["neg_log_loss"]], expected)


@from_1_10
def test_a_search_hands_on_the_validation_set():
    (X, y), (X_val, y_val) = make("binary"), make("binary", n=50, seed=1)
    monitor = ScoringMonitor(scoring_val="accuracy")
    model = GDLogisticRegression(0.1, tol=0, max_iter=2).set_callbacks(monitor)
    GridSearchCV(model, {"l2": [1, 2]}, cv=2).fit(X, y, X_val=X_val, y_val=y_val)
    steps = [row for row in monitor.get_logs().val_scores if row["task_name"] == "step"]
    assert len(steps) == 2 * 5  # two folds of two, and the refit


@pytest.mark.parametrize("routing", [True, False])
def test_metadata_that_nobody_takes_is_refused(routing):
    errors = []
    for model in (GDLogisticRegression(), LogisticRegression()):
        with (
            sklearn.config_context(enable_metadata_routing=routing),
            pytest.raises((TypeError, ValueError), match="sample_wieght") as caught,
        ):
            model.fit(*make("binary"), sample_wieght=WEIGHTS)
        errors.append(caught.type)
    assert errors[0] is errors[1]
