"""Time files to a fitted model, by Dask and by pandas: python -m benchmarks.files [SCALE].

Dask has no Client. Each measurement is made in a new process, which gives its peak memory.
"""

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from benchmarks.report import markdown, milliseconds
from benchmarks.timing import seconds
from sklearn_gd import GDLinearRegression, GDLogisticRegression

COLUMNS = [f"x{j}" for j in range(30)]
FILE_ROWS = 125_000
N_KEYS = 10_000

# The name, the format, the number of files, the model, and a step after reading.
CASES = [
    ("Parquet, logistic", "parquet", 16, GDLogisticRegression, None),
    ("Parquet, least squares", "parquet", 16, GDLinearRegression, None),
    ("Parquet, filtered", "parquet", 16, GDLogisticRegression, "filter"),
    ("Parquet, joined to a small table", "parquet", 16, GDLogisticRegression, "join"),
    ("Parquet, as arrays", "parquet", 16, GDLogisticRegression, "arrays"),
    ("Parquet, 4 times the files", "parquet", 64, GDLogisticRegression, None),
    ("CSV, logistic", "csv", 4, GDLogisticRegression, None),
]


def write(path, seed, n_rows):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n_rows, len(COLUMNS))), columns=COLUMNS)
    signal = table @ np.linspace(-0.5, 0.5, len(COLUMNS))
    table["y"] = (signal + rng.logistic(size=n_rows) > 0).astype(int)
    table["key"] = rng.integers(0, N_KEYS, n_rows)
    if path.suffix == ".csv":
        table.to_csv(path, index=False)
    else:
        table.to_parquet(path)


def read(library, paths):
    if paths[0].endswith(".parquet"):
        return library.read_parquet(paths)
    return dd.read_csv(paths) if library is dd else pd.concat(map(pd.read_csv, paths))


def files_to_model(library, paths, estimator, step):
    frame, columns = read(library, paths), COLUMNS
    if step == "filter":
        frame = frame[frame["x0"] > -1]
    elif step == "join":
        lookup = pd.DataFrame({"key": range(N_KEYS), "z": np.sin(np.arange(N_KEYS))})
        frame, columns = frame.merge(lookup, on="key"), [*COLUMNS, "z"]
    X, y = frame[columns], frame["y"]
    return estimator().fit(*((X.values, y.values) if step == "arrays" else (X, y)))


def measure(use_dask, *case):
    """Return the best time, the most memory that this process held, and the model."""
    models = []
    took = seconds(lambda: models.append(files_to_model(dd if use_dask else pd, *case)), 3)
    kilobytes = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return took, int(kilobytes) * 1024, models[0]


def in_new_process(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def main(scale=1.0):
    n_rows, lines = int(FILE_ROWS * scale), []
    with tempfile.TemporaryDirectory() as folder:
        for name, suffix, n_files, *case in CASES:
            paths = [Path(folder, f"{i}.{suffix}") for i in range(n_files)]
            for seed, path in enumerate(paths):
                if not path.exists():
                    write(path, seed, n_rows)
            names = [str(path) for path in paths]
            pandas_time, pandas_peak, expected = in_new_process(False, names, *case)
            dask_time, dask_peak, model = in_new_process(True, names, *case)
            assert_allclose(model.coef_, expected.coef_, atol=1e-3)
            sizes = 8 * n_files * n_rows * len(COLUMNS), pandas_peak, dask_peak
            times = milliseconds(pandas_time), milliseconds(dask_time)
            ratio = f"{dask_time / pandas_time:.2f}"
            lines.append([name, *times, ratio, *(f"{size / 1e6:,.0f}" for size in sizes)])
    header = ["Files", "pandas, ms", "Dask, ms", "Ratio", "X, MB"]
    print(markdown([*header, "pandas' peak, MB", "Dask's peak, MB"], lines))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
