"""Memory and interruption."""

import os
import signal
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_gd import GDLinearRegression, GDLogisticRegression
from sklearn_gd._data.matrix import Matrix
from tests.reference import KINDS, estimator, make, targets


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def blas_threads():
    return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}


def our_threads():
    return [thread for thread in threading.enumerate() if "sklearn_gd" in thread.name]


@pytest.fixture(scope="module")
def large():
    return np.random.default_rng(0).standard_normal((500_000, 120))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "params", [{}, {"l1": 3000.0}, {"alpha": 0.1, "tol": 0, "max_iter": 3}]
)
def test_dense_x_is_not_copied(large, kind, params, rng):
    model, y = estimator(kind, **params), targets(kind, large, rng)
    with threadpool_limits(2):
        assert peak_bytes(lambda: model.fit(large, y).predict(large)) < 0.2 * large.nbytes


@pytest.mark.parametrize("params", [{}, {"l2": 1.0}, {"l1": 0.5}])
def test_ten_million_sparse_columns(params, rng):
    n, d = 5000, 10_000_000
    columns = 997 * rng.integers(0, 10_000, 10 * n)
    X = sparse.csr_array(
        (rng.normal(size=10 * n), (np.arange(10 * n) // 10, columns)), (n, d)
    )
    model, y = GDLinearRegression(**params), targets("linear", X[:, ::997], rng)
    assert peak_bytes(lambda: model.fit(X, y)) < 5 * 8 * d
    expected = GDLinearRegression(**params).fit(X[:, ::997], y)
    assert_allclose(model.predict(X), expected.predict(X[:, ::997]), atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_ten_times_the_rows_takes_no_more_than_ten_times_the_work(kind, passes):
    work, memory = [], []
    for n in (50_000, 500_000):
        X, y = make(kind, n, 10)
        passes.clear()
        memory.append(peak_bytes(lambda X=X, y=y: estimator(kind).fit(X, y)))
        work.append(sum(passes))
    assert work[1] <= 10.5 * work[0]
    assert memory[1] <= 10 * memory[0]


def test_models_past_the_limits_are_refused_before_memory_is_taken():
    def refused(X, y, cause):
        with pytest.raises(ValueError, match=cause):
            GDLogisticRegression().fit(X, y)

    assert (
        peak_bytes(lambda: refused(np.ones((5000, 3)), np.arange(5000), "ID column")) < 2e6
    )
    wide = sparse.eye_array(1000, 10_000_000, format="csr")
    assert peak_bytes(lambda: refused(wide, np.arange(1000) % 20, "limit of")) < 2e6


@pytest.fixture
def _interruptible():
    """A process started in the background inherits "ignore" for SIGINT."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("_interruptible")
def test_ctrl_c_stops_a_pass_and_leaves_nothing_behind(large, monkeypatch):
    blocks, sums = [], Matrix.sums

    def interrupted(*args):
        blocks.append(None)
        if len(blocks) == 5:
            signal.raise_signal(signal.SIGINT)
        return sums(*args)

    monkeypatch.setattr(Matrix, "sums", interrupted)
    model, before = GDLogisticRegression(0.1, max_iter=3), blas_threads()
    with pytest.raises(KeyboardInterrupt):
        model.fit(large, large[:, 0] > 0)
    assert blas_threads() == before
    assert len(blocks) < 200  # of 236 in a pass
    assert not our_threads()
    assert vars(model) == vars(GDLogisticRegression(0.1, max_iter=3))


CAPPED_FIT = """
import resource, sys
import numpy as np
from sklearn_gd import GDLogisticRegression

X = np.load(sys.argv[1], mmap_mode="r")
y = np.arange(len(X)) % 3 == 0
GDLogisticRegression().fit(X[:50_000], y[:50_000])  # BLAS takes its buffers now
used = int(next(s for s in open("/proc/self/status") if "VmData" in s).split()[1]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + X.nbytes // 4,) * 2)
try:
    np.array(X)
except MemoryError:
    print(GDLogisticRegression().fit(X, y).score(X, y))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps allocations with RLIMIT_DATA")
def test_a_file_four_times_the_memory_cap(tmp_path, rng):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.uint8, (3_000_000, 200))
    for rows in np.split(X, 50):
        rows[:] = rng.integers(0, 128, rows.shape, np.uint8)
    X[::3, 0] += 64  # half of each class's range overlaps the other's
    X.flush()
    command = [sys.executable, "-c", CAPPED_FIT, X.filename]
    result = subprocess.run(command, capture_output=True, text=True)
    os.remove(X.filename)
    assert result.returncode == 0, result.stderr
    assert 0.75 < float(result.stdout) < 0.84


def test_importing_loads_no_optional_library():
    code = "import sys, sklearn_gd; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"dask", "torch", "cupy", "matplotlib", "skl2onnx", "polars"} & set(loaded)
