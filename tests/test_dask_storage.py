"""A fit computes a Dask X once, keeps it within bounds, and leaves nothing behind."""

import errno
import gc
import io
import os
import signal
import subprocess
import sys
import tempfile
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LinearRegression

from sklearn_gd import GDLinearRegression, GDLogisticRegression
from sklearn_gd._data.dask import DaskPieces
from sklearn_gd._data.threads import Threads
from tests.test_dask import client, cluster  # noqa: F401
from tests.test_dask_frames import COLUMNS, TABLE, at_random, keys

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def open_files_in(folder):
    links = (f"/proc/self/fd/{number}" for number in os.listdir("/proc/self/fd"))
    return [path for path in map(os.path.realpath, links) if path.startswith(str(folder))]


def test_a_random_array_is_drawn_once():
    draws = []

    def draw(zeros):
        draws.append(np.random.default_rng().normal(size=zeros.shape))
        return draws[-1]

    X = da.zeros((3000, 3), chunks=(100, 3)).map_blocks(draw, meta=np.empty((0, 0)))
    y = (X @ np.array([1.0, 2.0, 3.0])).rechunk(700)
    assert_allclose(GDLinearRegression().fit(X, y).coef_, [1, 2, 3])
    assert len(draws) == 30


@pytest.mark.parametrize("scheduler", ["threads", "synchronous", "processes"])
@pytest.mark.parametrize("storage", [np.asfortranarray, sparse.csr_matrix])
def test_chunks_come_back_from_the_file_as_they_went(scheduler, storage):
    X = da.from_array(TABLE[COLUMNS].to_numpy(), (100, 3)).map_blocks(storage)
    with dask.config.set(scheduler=scheduler):
        model = GDLinearRegression(tol=1e-14).fit(X, TABLE["noisy"])
    expected = LinearRegression().fit(TABLE[COLUMNS], TABLE["noisy"])
    assert_allclose(model.coef_, expected.coef_, rtol=1e-7)


def test_false_chunk_lengths_are_refused():
    X = da.from_delayed(dask.delayed(np.ones)((8, 2)), (8, 2), float)
    y = da.from_delayed(dask.delayed(np.ones)(9), (8,), float)
    with pytest.raises(ValueError, match="y has 9 rows, but its Dask array declares 8"):
        GDLinearRegression().fit(X.rechunk(4), y)


@linux_only
@pytest.mark.parametrize("fault", [None, "in a file", "in the fit"])
def test_the_temporary_file_is_gone_after_a_fit(tmp_path, fault):
    seen = []

    def read(start):
        seen.extend(open_files_in(tmp_path))
        if fault == "in a file" and start == 2000:
            raise ValueError("a damaged file")
        rows = TABLE.iloc[start : start + 1000]
        return rows.assign(a=np.nan) if fault == "in the fit" else rows

    frame = dd.from_map(read, range(0, 4000, 1000), meta=TABLE.iloc[:0])
    model = GDLogisticRegression()
    with dask.config.set(temporary_directory=str(tmp_path)):
        if fault:
            with pytest.raises(ValueError, match=r"damaged|NaN"):
                model.fit(frame[COLUMNS], frame.noisy > 0)
            gc.collect()  # a traceback refers to the frames that it passed through
        else:
            model.fit(frame[COLUMNS], frame.noisy > 0)
    assert seen
    assert not os.listdir(tmp_path)
    assert not open_files_in(tmp_path)


def test_an_array_in_memory_needs_no_file(tmp_path):
    X = da.from_array(TABLE[COLUMNS].to_numpy(), (1000, 3))
    with dask.config.set(temporary_directory=str(tmp_path / "absent")):
        assert_allclose(GDLinearRegression().fit(X, TABLE["y"]).coef_, [1, 2, 3])


def test_a_full_disk_is_explained(monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Full())
    with pytest.raises(OSError, match="No space") as caught:
        GDLinearRegression().fit(da.ones((10, 2)), np.ones(10))
    assert "temporary_directory" in caught.value.__notes__[0]


BOUNDED = """
import dask, dask.array as da, dask.dataframe
from sklearn_gd import GDLinearRegression

def peak():
    with open("/proc/self/status") as status:
        return int(status.read().split("VmHWM:")[1].split()[0]) * 1024

def fit(n_chunks):
    X = da.random.default_rng(0).random((n_chunks * 20_000, 50), chunks=(20_000, 50))
    return GDLinearRegression().fit(X, X[:, 0]).coef_[0]

dask.config.set(num_workers=2)
fit(2)
before = peak()
print(fit(75), peak() - before)
"""


@linux_only
def test_memory_is_bounded():
    """X is 600 MB, in chunks of 8 MB."""
    output = subprocess.check_output([sys.executable, "-c", BOUNDED], text=True)
    coefficient, growth = map(float, output.split())
    assert coefficient == pytest.approx(1)
    assert growth < 150e6


def rows_of(pieces):
    return pd.concat(pieces.reduce(lambda piece: ([piece],))[0])


def lose_a_worker(client):  # noqa: F811
    client.wait_for_workers(2)
    held = client.has_what()
    address = max(held, key=lambda worker: len(held[worker]))
    os.kill(client.run(os.getpid)[address], signal.SIGKILL)
    while address in client.nthreads():
        time.sleep(0.05)


def pieces_of(frame):
    def read(X, y):
        return X.assign(y=y)

    return DaskPieces.of(read, frame[COLUMNS], Threads(), y=frame.y)


def test_lost_chunks_of_a_merge_come_back_the_same(client):  # noqa: F811
    pieces = pieces_of(dd.from_pandas(TABLE, npartitions=6).merge(keys(), on="key"))
    before = rows_of(pieces)
    assert_allclose(before[COLUMNS] @ [1, 2, 3], before["y"])
    lose_a_worker(client)
    pd.testing.assert_frame_equal(rows_of(pieces), before)


def test_lost_chunks_that_come_back_different_are_refused(client):  # noqa: F811
    pieces = pieces_of(dd.from_pandas(TABLE, npartitions=6).map_partitions(at_random))
    pd.testing.assert_frame_equal(rows_of(pieces), rows_of(pieces))
    lose_a_worker(client)
    with pytest.raises(RuntimeError, match="came back with other rows"):
        rows_of(pieces)
