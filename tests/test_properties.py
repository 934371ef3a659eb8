"""Properties that hold for any data."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime

from tests.reference import KINDS, cost, estimator, make, optimum, theta_of


@st.composite
def problems(draw):
    kind, seed = draw(st.sampled_from(KINDS)), draw(st.integers(0, 10_000))
    X, y = make(kind, draw(st.integers(80, 200)), draw(st.integers(1, 5)), seed)
    return kind, X, y, np.random.default_rng(seed + 1)


strengths = st.floats(0.01, 100)


@given(problems(), strengths)
def test_the_gradient_is_the_derivative_of_the_cost(problem, l2):
    kind, X, y, rng = problem
    weight = rng.uniform(size=len(y))
    model = estimator(kind, 1e-3, l2=l2, tol=0, max_iter=1).fit(X, y)
    start = rng.normal(size=theta_of(model).shape)
    start[:, 0] -= start[:, 0].mean() * (len(start) > 1)
    model.fit(X, y, weight, start[:, 1:], start[:, 0])
    gradient = (start - theta_of(model)) / 1e-3

    def cost_at(flat):
        theta = flat.reshape(start.shape)
        model.intercept_, model.coef_ = theta[:, 0], theta[:, 1:]
        return cost(model, X, y, weight)

    assert_allclose(gradient.ravel(), approx_fprime(start.ravel(), cost_at), atol=1e-5)


@given(problems(), st.floats(0.01, 0.99), st.sampled_from([0, 5]))
def test_a_small_enough_alpha_never_raises_the_cost(problem, share, l1):
    kind, X, y, rng = problem
    X = X * rng.uniform(0.1, 10, X.shape[1])
    curvature = (np.linalg.norm(np.column_stack([X, np.ones(len(y))]), 2) ** 2 + 1) / len(y)
    model = estimator(kind, 2 * share / curvature, l2=1, l1=l1, tol=0, max_iter=30)
    curve = model.fit(X, y).loss_curve_
    assert np.diff(curve).max() <= 1e-14 * curve[0]


@given(problems(), strengths, st.sampled_from([0, 2]))
def test_weights_equal_repeats(problem, l2, l1):
    kind, X, y, rng = problem
    counts = rng.integers(0, 4, len(y))
    weighted = estimator(kind, l2=l2, l1=l1).fit(X, y, counts)
    repeated = estimator(kind, l2=l2, l1=l1).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(theta_of(weighted), theta_of(repeated), atol=1e-7)


@given(problems(), strengths)
def test_storage_and_row_order_do_not_matter(problem, l2):
    kind, X, y, rng = problem
    X[rng.random(X.shape) < 0.6] = 0
    expected, order = theta_of(estimator(kind, l2=l2).fit(X, y)), rng.permutation(len(y))
    for data in [(sparse.csr_array(X), y), (X[order], y[order])]:
        assert_allclose(theta_of(estimator(kind, l2=l2).fit(*data)), expected, atol=1e-8)


@given(problems(), st.integers(0, 80), st.integers(0, 6))
def test_units_do_not_matter(problem, decades, offset_decades):
    kind, X, y, rng = problem
    units = 10 ** rng.uniform(-decades, decades, X.shape[1])
    changed = (X + 10.0**offset_decades * rng.normal(size=X.shape[1])) * units
    model = estimator(kind, l2=0).fit(changed, y)
    assert_allclose(cost(model, changed, y), optimum(X, y, kind != "linear"), rtol=1e-8)


@given(problems(), st.integers(1, 6), st.integers(0, 6))
def test_redundant_columns_do_not_matter(problem, count, decades):
    kind, X, y, rng = problem
    wider = np.column_stack([X, X @ rng.integers(-2, 3, (X.shape[1], count)) + 1])
    wider *= 10 ** rng.uniform(-decades, decades, wider.shape[1])
    model = estimator(kind, l2=0).fit(wider, y)
    assert_allclose(cost(model, wider, y), optimum(X, y, kind != "linear"), rtol=1e-8)
