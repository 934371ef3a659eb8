"""Random problems of the kinds that defeat solvers, each made from a seed."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.preprocessing import SplineTransformer

# Small data reaches the paths for large data when the package's thresholds are lowered.
REGIMES = {
    "no polish": {"TINY": 0, "SMALL": 0, "MAX_WRITTEN": 0},
    "samples": {"MIN_SAMPLE_ROWS": 30, "MAX_SAMPLE_SHARE": 0.5, "CALLS": 1e-7},
    "float32 matrices": {
        "MIN_MULTIPLICATIONS": 0,
        "MIN_SIDE": 2,
        "MIN_EXPANSION_COLUMNS": 4,
    },
    "streamed": {"COPY_LIMIT": 64, "BLOCK_BYTES": 1 << 15, "MIN_BLOCK_ROWS": 64},
    "matrix put off": {"GRAM_PASSES": 0, "LEAST_NORM_PASSES": 1, "CALLS": 1e-8},
    "working sets": {"FIRST_SIZE": 4, "ALL_WORKING": 4},
    "products": {"MAX_FACE": 6, "MAX_SPARSE_FACE": 6, "MAX_BORDER": 8},
    "too wide to factor": {"MAX_MATRIX": 40, "BORDERS": (4, 12, 32), "MANY_COLUMNS": 40},
    "products only": {
        "MAX_FACE": 6,
        "MAX_SPARSE_FACE": 6,
        "MAX_THOROUGH_FACE": 60,
        "THOROUGH_BORDER": 100,
    },
    "row space and levels": {"MIN_VALUES": 0, "MIN_TABLE_COLUMNS": 0, "MAX_LEFT_SHARE": 1},
}
SEARCH_REGIMES = {
    "lines on working sets": {"ALL_ENTRIES": 4, "LEAST_SPARE": 2, "MAX_STACKED": 8},
    "shared Hessians": {"STEP_CALLS": 1e-6, "ROWS_PER_ENTRY": 3, "MOMENTUM_PRICE": 0},
}

FIRST_CONSTRAINED = 1_000_000


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None
    classify: bool
    params: dict
    storage: str
    regimes: list
    features: list

    def dense(self):
        X = self.X.astype(np.float32) if "float32" in self.storage else self.X
        return np.asfortranarray(X) if self.storage == "Fortran" else X

    def stored(self):
        return sparse.csr_array(self.dense()) if "sparse" in self.storage else self.dense()

    def __str__(self):
        lines = len(set(self.y)) if self.classify else self.y.shape[1]
        params = {k: v if np.isscalar(v) else "..." for k, v in self.params.items()}
        return (
            f"{'classes' if self.classify else 'outputs'}={lines} {self.X.shape} "
            f"{self.storage} {params} weights={self.weight is not None} "
            f"{self.features} {self.regimes}"
        )


# Each returns its columns, and a signal that a model of them can express.
def gaussian(rng, n, single):
    X = rng.normal(size=(n, rng.integers(1, 8))) + rng.choice([0, 3]) * rng.normal(
        size=(n, 1)
    )
    return X, X @ rng.normal(size=X.shape[1])


def units(rng, n, single):
    X, signal = gaussian(rng, n, single)
    offsets = 10 ** rng.uniform(0, 2 if single else 6, X.shape[1]) * rng.integers(2)
    return (X + offsets) * 10 ** rng.uniform(-6, 8, X.shape[1]), signal


def heavy_tails(rng, n, single):
    shape = n, rng.integers(1, 5)
    X = rng.standard_cauchy(shape) if rng.integers(2) else rng.lognormal(5, 3, shape)
    return X, X.argsort(axis=0).argsort(axis=0) @ rng.normal(size=shape[1])


def outlier(rng, n, single):
    X = rng.normal(size=(n, 2))
    signal = X @ rng.normal(size=2)
    X[rng.integers(n), 0] = rng.choice([-1, 1]) * 10 ** rng.uniform(3, 10)
    return X, signal


def counts(rng, n, single):
    width = rng.integers(2, 30)
    X = rng.poisson(rng.gamma(2, size=(n, 1)) / np.arange(1, width + 1)) * 1.0
    return X, X @ rng.normal(size=width)


def zipf_levels(rng, n, single):
    width = rng.integers(2, 40)
    shares = np.arange(1, width + 1) ** -rng.uniform(0, 2)
    X = np.eye(width)[rng.choice(width, n, p=shares / shares.sum())][:, rng.integers(2) :]
    return X, X @ rng.normal(size=X.shape[1])


def polynomial(rng, n, single):
    t, degree = rng.uniform(-1, 1, n), rng.integers(2, 5)
    x = 2012 + np.round(12 * t) if rng.integers(2) and not single else 30 * (t + 1.5)
    return x[:, None] ** np.arange(1, degree + 1), t**degree


def spline(rng, n, single):
    t = rng.normal(size=(n, 1))
    basis = SplineTransformer(rng.integers(3, 8)).fit_transform(t)
    # Make its sum exactly one, or vast coefficients could fit the rounding in that.
    unit = 2.0 ** (-20 if single else -40)
    basis = np.round(basis / unit) * unit
    basis[np.arange(n), basis.argmax(axis=1)] += 1 - basis.sum(axis=1)
    return basis, np.sin(2 * t[:, 0])


def start_and_end(rng, n, single):
    length = rng.exponential(size=n)
    if single:  # meter readings
        start, length = rng.integers(0, 3_000_000, n), rng.poisson(3, n)
    else:
        start, length = 1.7e9 + rng.uniform(0, 3e7, n), length * 10 ** rng.uniform(-1.7, 3)
    is_known = rng.random(n) < rng.choice([1, 1, 0.3])
    return np.column_stack([start, start + length]) * is_known[:, None], length * is_known


def nearly_equal(rng, n, single):
    base, differences = rng.normal(size=(n, 1)), rng.normal(size=(n, rng.integers(2, 5)))
    X = base + differences * 10 ** -rng.uniform(1, 4 if single else 9)
    return X, differences[:, 0] - differences[:, 1]


def redundant(rng, n, single):
    x = rng.integers(0, 20, (n, 2)) * 1.0
    return np.column_stack([x, x[:, 0], 1024 * x[:, 1], x.sum(axis=1), 0 * x[:, 0] + 3]), x[
        :, 0
    ]


FEATURES = [
    *(gaussian, units, heavy_tails, outlier, counts, zipf_levels, zipf_levels),
    *(polynomial, spline, start_and_end, nearly_equal, redundant),
]


def constraints(rng, X, size, params, can_bound):
    width, found = X.shape[1], {}
    if not can_bound or ((params["l1"] or params["l2"]) and rng.random() < 0.7):
        is_penalised = rng.random(width) > rng.choice([0, 1.5 / width, 0.3])
        found["penalty_factor"] = is_penalised * rng.lognormal(0, rng.integers(3), width)
    if can_bound and (not found or rng.random() < 0.5):
        # Each column gets limits at which it would move the scores by about their size.
        reach = size / np.maximum(np.abs(X - np.median(X, axis=0)).max(axis=0), 1e-3)
        reach /= 1 + np.abs(np.median(X, axis=0)) * reach / size * (
            not params["fit_intercept"]
        )
        low, high = np.sort(rng.normal(size=(2, width)), axis=0) * reach
        zero, endless = np.zeros(width), np.full(width, np.inf)
        kinds = [
            (low, low),
            (low, high),
            (low, endless),
            (-endless, high),
            (-endless, zero),
        ]
        kinds = np.array([(-endless, endless), *kinds[: rng.choice([1, 5, 5])]])
        is_bounded = rng.random(width) < rng.choice([1.5 / width, 0.3, 0.9])
        picks = is_bounded * rng.integers(1, len(kinds), width)
        found |= {"bounds": tuple(kinds[picks, :, np.arange(width)].T), "positive": False}
    return found


def make_problem(seed):
    """From FIRST_CONSTRAINED on, a problem has penalty factors, bounds or both."""
    rng = np.random.default_rng(seed)
    storage = rng.choice(["C", "Fortran", "sparse", "sparse", "float32", "sparse float32"])
    single, is_wide = "float32" in storage, rng.random() < 0.12
    n = rng.integers(15, 50) if is_wide else int(10 ** rng.uniform(1.9, 3.1))
    makers = rng.choice(FEATURES, rng.integers(1, 5))
    parts = [maker(rng, n, single) for maker in makers]
    if is_wide:
        filler = rng.normal(size=(n, rng.integers(n, 3 * n))) + rng.choice(
            [0, 2]
        ) * rng.normal(size=(n, 1))
        parts.append(
            (filler * (rng.random(filler.shape) < rng.choice([0.2, 1])), filler[:, 0])
        )
    X = np.column_stack([columns for columns, _ in parts])
    X = X.astype(np.float32).astype(float) if single else X
    signals = np.column_stack([(s - s.mean()) / (s.std() or 1) for _, s in parts])

    classify = rng.random() < 0.6
    if classify:
        k = rng.choice([2, 2, 3, 3 if is_wide else 4, 3 if is_wide else 5])
        scores = signals @ rng.normal(size=(len(parts), k)) * rng.choice([0.3, 1, 1, 4])
        scores -= np.arange(k) * rng.choice([0, 0, 5 / k])  # rare classes
        y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
        y[:k] = np.arange(k)
    else:
        k = rng.choice([1, 1, 1, 3])
        y = signals @ rng.normal(size=(len(parts), k))
        y += rng.choice([1, 1, 0.1, 1e-3]) * rng.standard_t(rng.choice([3, 30]), y.shape)
        y = (y + rng.choice([0, 100])) * 10 ** (rng.uniform(-4, 4, k) * rng.integers(2))
    weight = [None, None, rng.integers(0, 4, n) * 1.0, rng.lognormal(0, 2, n)][
        rng.integers(4)
    ]
    if weight is not None:
        weight[:k] = np.maximum(weight[:k], 1)

    size = 1 if classify else y.std()
    kind = rng.choice(["none", "l2", "l2", "l1", "l1", "both", "positive"])
    params = {
        "l2": float(f"{10 ** rng.uniform(-4, 2):.1g}") * (kind in ("l2", "both")),
        "l1": float(f"{size * 10 ** rng.uniform(-2.5, 1.3):.1g}")
        * (kind in ("l1", "both")),
        "positive": bool(
            (kind == "positive" or rng.random() < 0.05) and (k == 2 or not classify)
        ),
        "fit_intercept": bool(rng.random() < 0.85),
    }
    regimes = [name for name in REGIMES if rng.random() < 0.35]
    if seed >= FIRST_CONSTRAINED:
        params |= constraints(rng, X, size, params, can_bound=k == 2 or not classify)
    return Problem(
        X, y, weight, classify, params, str(storage), regimes, [m.__name__ for m in makers]
    )
