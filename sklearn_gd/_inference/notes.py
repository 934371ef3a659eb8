"""Say why an entry of a table is NaN, and what to do about it."""

import numpy as np

from sklearn_gd._input.features import describe
from sklearn_gd._types import Array

FEW_CLUSTERS = 30

NOTES = {
    "aliased": "The data cannot determine {}: those columns are linearly dependent, as "
    "with a duplicate, a constant or empty column, or every level of a category beside the "
    "intercept. Drop one of them, for example with OneHotEncoder(drop='first').",
    "separated": "There is no finite estimate of {}, because of separation: those columns "
    "rule out a class for some rows. Drop them, or merge levels that hold too few rows. To "
    "predict, set l2 above zero.",
    "unmeasured": "There is no robust standard error for {}: the model fits exactly a row "
    "or cluster that those rest on, so the residuals cannot show its noise. Merge levels "
    "that hold one row or cluster. Effects for the clusters themselves can be ignored.",
    "exact": "The fit is exact, so the standard errors are zero and there are no tests of "
    "{}. Check whether y, or something computed from it, is among the features.",
}


def notes_on(
    causes: dict[str, Array], terms: list[str], n_clusters: int | None
) -> list[str]:
    """`causes` marks the terms that each of the `NOTES` applies to, in any group."""
    notes = [
        NOTES[cause].format(describe([repr(terms[j]) for j in np.flatnonzero(marked)]))
        for cause, marked in causes.items()
        if marked.any()
    ]
    if n_clusters and n_clusters < FEW_CLUSTERS:
        notes.append(f"With only {n_clusters} clusters, the intervals may be too narrow.")
    return notes
