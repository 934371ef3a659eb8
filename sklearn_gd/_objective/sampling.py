"""Which rows stand in for all, to give a fit its start and a cheap Hessian."""

import numpy as np

from sklearn_gd._data.block import Block
from sklearn_gd._data.rows import Rows
from sklearn_gd._objective.rare_values import RareValues
from sklearn_gd._types import Floats

# A sample is this fraction of the rows, so that fitting it costs about one pass,
SAMPLE_SHARE = 16
# and at most 64 MB, or 16 MB if it must cross a network.
SAMPLE_VALUES, REMOTE_SAMPLE_VALUES = 1 << 23, 1 << 21
# It needs this many rows for each column to show the curvature, and so many in all.
SAMPLE_ROWS_PER_COLUMN, MIN_SAMPLE_ROWS = 6, 2000
MAX_SAMPLE_SHARE = 1 / 7  # a larger one saves less than it costs
# With fewer rows of a level than this, a sample separates them or misses their curvature.
LEVEL_ROWS = 40
MAX_GROWTH = 2  # times its size: the most rows that are added for such levels


def draw_sample(rows: Rows, usual: Floats | None) -> Rows | None:
    """Return a sample, if one is much cheaper than all the rows and still telling.

    If some columns seldom leave their `usual` value, it favours the rows where they do.
    """
    n_values = SAMPLE_VALUES if rows.in_memory else REMOTE_SAMPLE_VALUES
    count = rows.n_rows * min(1 / SAMPLE_SHARE, n_values / max(rows.n_values, 1))
    count = max(int(count), SAMPLE_ROWS_PER_COLUMN * rows.n_columns, MIN_SAMPLE_ROWS)
    if count > MAX_SAMPLE_SHARE * rows.n_rows:
        return None
    sample = rows.sample(count)
    if usual is None:
        return sample
    rare = RareValues.of(sample, usual)
    n_short = int(np.count_nonzero(rare.counts < LEVEL_ROWS))
    wanted = min(LEVEL_ROWS, MAX_GROWTH * count / max(n_short, 1))
    shortfall = wanted / (rare.counts + 1) - 1
    if not (is_short := shortfall > 0).any():
        return sample
    del sample  # before the next one is copied
    columns, line = rare.columns[is_short], np.append(shortfall[is_short], 1.0)[None, :]

    def favour(block: Block) -> Floats:
        X = block.X.columns(columns)
        is_unusual = X.xp.astype(X.values != X.put(usual[columns]), X.dtype)
        return np.asarray(X.fetch(X.like(is_unusual).times(line))[0])

    return rows.importance_sample(count, favour)
