import os

# Both are read on import. Without the first, the array API checks skip in silence.
os.environ["SCIPY_ARRAY_API"] = "1"
os.environ["MPLBACKEND"] = "Agg"

import numpy as np
import pytest
from hypothesis import settings
from sklearn import config_context

from tests.devices import DEVICES, Device

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def passes(monkeypatch):
    """The number of rows in each evaluation of J and its gradient."""
    from sklearn_gd._objective.data_term import DataTerm

    sizes, evaluate = [], DataTerm.__call__

    def counted(cost, theta):
        sizes.append(cost.rows.n_rows)
        return evaluate(cost, theta)

    monkeypatch.setattr(DataTerm, "__call__", counted)
    return sizes


@pytest.fixture(params=DEVICES)
def device(request):
    """Each device in turn, with array API dispatch on."""
    with config_context(array_api_dispatch=True):
        yield Device(request.param)
