"""The first seeds of the differential sweep, and a check that it can find a fault."""

from dataclasses import replace

import pytest

from tests.sweep import judge as judging
from tests.sweep.judge import FAULTS, judge
from tests.sweep.problems import FIRST_CONSTRAINED
from tests.sweep.search import judge_search

HARD_SEEDS = {
    "negative cost in the span of the rows": 5069,
    "long move between nearly equal columns": 5101,
    "weak direction that a float32 factor almost hides": 17974,
    "shift that all classes share": 10014,
    "face that needs a direction as weak as rounding": 6585,
    "separation under float32 passes": 9997,
    "separation by a spline's tail": 11788,
    "separation beside nearly equal columns, too wide to factor": 13076,
    "linear program that breaks its constraints": 10545,
    "least norm with many columns in large units": 12408,
    "null directions beside a timestamp": 6236,
    "Gram matrix of more columns than rows": 10849,
    "coefficient that float32 would round past its bound": 1002601,
    "separation among powers of the year": 2721,
    "float32 output that is fitted far better than the others": 12539,
    "outlier that a class's rough matrix leaves out": 5117,
    "rare levels among more columns than rows": 10949,
}


@pytest.mark.parametrize(
    "seed", [*range(150), *HARD_SEEDS.values()], ids=[*range(150), *HARD_SEEDS]
)
def test_a_random_problem(seed):
    verdict, detail = judge(seed)
    assert verdict not in FAULTS, detail


def test_the_rounding_of_a_long_theta_does_not_excuse_the_shortest():
    verdict, detail = judge(7632)  # which may warn, depending on the BLAS
    assert verdict in ("optimal", "stall"), detail


@pytest.mark.parametrize("seed", range(FIRST_CONSTRAINED, FIRST_CONSTRAINED + 100))
def test_random_penalty_factors_and_bounds(seed):
    verdict, detail = judge(seed)
    assert verdict not in FAULTS, detail


START_OUTSIDE_THE_BOUNDS = 585
CONSTRAINED = range(FIRST_CONSTRAINED, FIRST_CONSTRAINED + 15)


@pytest.mark.parametrize("seed", [*range(30), START_OUTSIDE_THE_BOUNDS, *CONSTRAINED])
def test_a_random_search(seed):
    verdict, detail = judge_search(seed)
    assert verdict not in FAULTS, detail


def test_a_loose_tolerance_is_caught(monkeypatch):
    fit = judging.fit

    def loosely(problem, device):
        return fit(replace(problem, params=problem.params | {"tol": 0.05}), device)

    monkeypatch.setattr(judging, "fit", loosely)
    assert sum(judge(seed)[0] == "silent miss" for seed in range(20)) >= 3
