"""The first seeds of the differential sweep, and a check that it can find a fault."""

from dataclasses import replace

import pytest

from tests.sweep import judge as judging
from tests.sweep.judge import FAULTS, judge

NEGATIVE_COST_IN_ROW_SPACE = 5069


@pytest.mark.parametrize("seed", [*range(150), NEGATIVE_COST_IN_ROW_SPACE])
def test_a_random_problem(seed):
    verdict, detail = judge(seed)
    assert verdict not in FAULTS, detail


def test_a_loose_tolerance_is_caught(monkeypatch):
    fit = judging.fit

    def loosely(problem):
        return fit(replace(problem, params=problem.params | {"tol": 0.05}))

    monkeypatch.setattr(judging, "fit", loosely)
    assert sum(judge(seed)[0] == "silent miss" for seed in range(20)) >= 3
