"""minimize and maximize."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from scipy.optimize import rosen, rosen_der

from sklearn_gd import maximize, minimize


def bowl(x):
    return (x - 1) ** 2 + 0.5


def bowl_slope(x):
    return 2 * (x - 1)


def double_well(x):
    return (x**2 - 1) ** 2 + 0.3 * x


def saddle(x):
    return x[0] ** 2 - x[1] ** 2


WELLS = np.sort(np.roots([4, 0, -4, 0.3]).real)[[0, 2]]
STIFFNESS = np.geomspace(1, 1000, 30)
STANDARD_SET = {
    "bowl": (bowl, [5.0]),
    "double well": (double_well, [2.0]),
    "Rosenbrock 2": (rosen, [-1.2, 1]),
    "Rosenbrock 20": (rosen, [-1.2, 1] * 10),
    "stiff quadratic": (lambda x: STIFFNESS @ x**2, np.ones(30)),
    "Beale": (
        lambda x: sum(
            (c - x[0] + x[0] * x[1] ** k) ** 2 for k, c in [(1, 1.5), (2, 2.25), (3, 2.625)]
        ),
        [1, 1],
    ),
    "Himmelblau": (
        lambda x: (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2,
        [0, 0],
    ),
    "Powell": (
        lambda x: (
            (x[0] + 10 * x[1]) ** 2
            + 5 * (x[2] - x[3]) ** 2
            + (x[1] - 2 * x[2]) ** 4
            + 10 * (x[0] - x[3]) ** 4
        ),
        [3, -1, 0, 1],
    ),
}


@pytest.mark.parametrize("x0", [-3, 4.5])
@pytest.mark.parametrize("jac", [None, bowl_slope])
@pytest.mark.parametrize(
    ("alpha", "direction"), [("auto", "auto"), ("auto", "gradient"), (0.1, "auto")]
)
def test_bowl_from_both_sides(x0, jac, alpha, direction):
    result = minimize(bowl, x0, jac, alpha, direction)
    assert result.success
    assert_allclose([*result.x, result.fun], [1, 0.5], atol=1e-6)
    assert_array_equal(result.path[[0, -1]], [[x0], result.x])
    assert_allclose(result.loss_curve, bowl(result.path[:, 0]))
    assert len(result.path) == result.nit + 1


def test_a_fixed_rate_shrinks_the_distance_geometrically():
    result = minimize(bowl, 3, bowl_slope, alpha=0.1)
    assert_allclose(result.path[:, 0], 1 + 2 * 0.8 ** np.arange(result.nit + 1))


@pytest.mark.parametrize("alpha", ["auto", 0.1])
def test_ascent(alpha):
    result = maximize(
        lambda x, top: (top - bowl(x), -bowl_slope(x)), 4, True, alpha, args=(7,)
    )
    assert_allclose([*result.x, result.fun], [1, 6.5], atol=1e-6)
    assert_allclose(result.jac, -bowl_slope(result.x))
    assert np.all(np.diff(result.loss_curve) >= 0)


def test_each_well_catches_its_own_side():
    assert_allclose(
        [minimize(double_well, x0, alpha=0.02).x[0] for x0 in (-2, 2)], WELLS, atol=1e-6
    )


def test_random_starts_list_the_distinct_minima():
    options = {"n_starts": 12, "start_range": (-2, 2), "random_state": 0}
    result = minimize(double_well, 1.5, **options)
    assert_allclose([found.x[0] for found in result.minima], WELLS, atol=1e-6)
    assert_array_equal(result.x, result.minima[0].x)
    assert_array_equal(result.path, minimize(double_well, 1.5, **options).path)
    assert len(minimize(lambda x: x**4, 1.5, **options).minima) == 1
    assert len(maximize(lambda x: -double_well(x), 1.5, **options).maxima) == 2
    assert (
        len(
            minimize(
                STANDARD_SET["Himmelblau"][0], [0, 0], **options | {"n_starts": 30}
            ).minima
        )
        == 4
    )


@pytest.mark.parametrize("alpha", ["auto", 0.1])
def test_saddle(alpha):
    assert_allclose(minimize(saddle, [1, 0], lambda x: x * [2, -2], alpha).x, 0, atol=1e-6)
    result = minimize(saddle, [1, 0.01], lambda x: x * [2, -2], alpha)
    assert not result.success
    assert "no minimum" in result.message


@pytest.mark.parametrize("jac", [None, rosen_der])
def test_rosenbrock_through_scipy(jac):
    result = optimize.minimize(
        rosen, [-1.2, 1] * 10, jac=jac, method=minimize, options={"maxiter": 500}
    )
    assert result.success
    assert_allclose(result.x, 1, atol=1e-5)


@pytest.mark.parametrize("name", STANDARD_SET)
def test_evaluations_against_lbfgsb(name):
    fun, x0 = STANDARD_SET[name]

    def with_gradient(x):  # a complex step gives the derivative to rounding
        return np.sum(fun(x)), [
            np.sum(fun(x + 1e-30j * e)).imag * 1e30 for e in np.eye(len(x))
        ]

    options = {"gtol": 1e-6, "ftol": 0}
    theirs = optimize.minimize(
        with_gradient, x0, jac=True, method="L-BFGS-B", options=options
    )
    ours = minimize(with_gradient, x0, jac=True)
    assert ours.success
    assert ours.nfev <= 1.5 * theirs.nfev


@pytest.mark.parametrize(
    ("fun", "jac", "alpha", "message"),
    [
        (bowl, bowl_slope, 1.5, "too large"),
        (bowl, None, 1.5, "too large"),
        (bowl, bowl_slope, 1.0, "Oscillating"),
        (bowl, bowl_slope, 1e-5, "too slow"),
        (bowl, lambda x: -bowl_slope(x), "auto", "Check that jac"),
        (lambda x: x - np.log(x), None, 10, "NaN"),
        (lambda x: np.nan, None, "auto", "NaN or infinite at x0"),
        (lambda x: x, None, "auto", "no minimum"),
    ],
)
def test_failures_come_with_advice(fun, jac, alpha, message):
    result = minimize(fun, 3, jac, alpha, max_iter=1000)
    assert not result.success
    assert message in result.message
    assert np.isfinite(result.x).all()


@pytest.mark.parametrize("alpha", ["auto", 0.1])
@pytest.mark.parametrize(("degrees", "descends"), [(0, True), (70, True), (100, False)])
def test_any_direction_within_ninety_degrees(alpha, degrees, descends):
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    result = minimize(
        lambda x: x @ x, [1, 2], lambda x: 2 * x, alpha, lambda x, g: -g @ [[c, s], [-s, c]]
    )
    assert result.success == descends
    assert ("90°" in result.message) != descends


def test_callbacks():
    seen = []
    assert_array_equal(
        minimize(rosen, [0, 0], rosen_der, callback=seen.append).path[1:], seen
    )

    def stop(intermediate_result):
        if intermediate_result.fun < 0.5:
            raise StopIteration

    result = minimize(rosen, [0, 0], rosen_der, callback=stop)
    assert result.loss_curve[-2] >= 0.5 > result.fun
    assert not result.success


@pytest.mark.parametrize("limit", [2, 3, 10])
def test_the_path_is_bounded(limit):
    whole = minimize(bowl, 3, bowl_slope, 0.01)
    thinned = minimize(bowl, 3, bowl_slope, 0.01, max_path=limit)
    assert limit / 2 <= len(thinned.path) <= limit
    assert_array_equal(thinned.path, whole.path[thinned.path_steps])
    assert list(thinned.path_steps[[0, -1]]) == [0, whole.nit]
    assert minimize(bowl, 3, max_path=0).path is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"alpha": -1}, "alpha"),
        ({"alpha": 0.1, "direction": "accelerated"}, "needs alpha"),
        ({"maxiter": np.nan}, "max_iter"),
        ({"max_iter": "10"}, "max_iter"),
        ({"x0": [np.nan]}, "x0"),
        ({"x0": [1, 2]}, "one number"),
        ({"jac": lambda x: [1, 2]}, "2 entries"),
        ({"n_starts": 3}, "start_range"),
        ({"bounds": [(0, 1)]}, "bounds"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        minimize(bowl, **{"x0": 3, **arguments})


@pytest.mark.parametrize(
    "lifted", [lambda x: 1e12 + bowl(x), lambda x: np.float32(1e4 + bowl(x))]
)
def test_differences_lost_in_rounding_are_not_success(lifted):
    result = minimize(lifted, 3)
    assert not result.success
    assert_allclose(result.x, 1, atol=0.05)


@pytest.mark.parametrize(
    ("maxiter", "steps"), [(1e1, 10), (np.float32(3), 3), (np.inf, 22)]
)
def test_maxiter_may_be_a_float_and_tol_none(maxiter, steps):
    # The gradient starts at 4 and halves at each step, to under 1e-6 at the 22nd.
    assert minimize(bowl, 3, alpha=0.25, tol=None, maxiter=maxiter).nit == steps
    assert minimize(bowl, 3, alpha=0.25, max_iter=maxiter).nit == steps
