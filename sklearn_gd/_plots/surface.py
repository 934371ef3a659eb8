"""What a picture of a descent shows: a slice of the function, around the path."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from sklearn_gd._input.features import describe
from sklearn_gd._types import Floats

CURVE_POINTS, CONTOUR_POINTS, N_LEVELS = 400, 60, 12
# A path that diverges is shown for so many steps, or to so many times its first.
RUNAWAY_STEPS, RUNAWAY = 6, 6


def chosen_axes(parameters: Any, names: Sequence[str]) -> list[int]:
    """Return the positions of the variables to draw, given those or their names."""
    listing = f"by position or by name ({describe(list(map(repr, names)))})"
    if parameters is None:
        if len(names) > 2:
            raise ValueError(
                f"A path can be drawn in one or two variables, not {len(names)}. Choose "
                f"two {listing}, as in parameters=(0, 1)."
            )
        return list(range(len(names)))
    known = {name: j for j, name in enumerate(names)} | {j: j for j in range(len(names))}
    given: list[Any] = (
        [parameters] if isinstance(parameters, str | Integral) else list(parameters)
    )
    axes = [known.get(parameter, -1) for parameter in given]
    if -1 in axes or len(axes) != 2 or axes[0] == axes[1]:
        raise ValueError(
            f"parameters must be two variables, {listing}, not {parameters!r}."
        )
    return axes


def before_runaway(path: Floats) -> Floats:
    """Return the start of a path that diverges: enough to show how."""
    distances = np.abs(path[: RUNAWAY_STEPS + 1] - path[0]).max(axis=1)
    return path[: int(np.cumprod(distances <= RUNAWAY * distances[:2].max()).sum()) or 1]


def sampled(
    function: Callable[[Floats], float],
    through: Floats,
    axes: list[int],
    shown: Floats,
    limits: Any,
) -> tuple[list[Floats], Floats]:
    """Evaluate a slice `through` a point, within `limits` or around the points `shown`."""
    if limits is None:
        low, high = shown.min(axis=0), shown.max(axis=0)
        margin = 0.4 * np.where(high > low, high - low, (high - low).max() or 1.0)
        limits = np.column_stack([low - margin, high + margin])
    count = CURVE_POINTS if len(axes) == 1 else CONTOUR_POINTS
    grid = [np.linspace(a, b, count) for a, b in np.broadcast_to(limits, (len(axes), 2))]

    def on_slice(position: Floats) -> float:
        point = through.copy()
        point[axes] = position
        return function(point)

    positions = np.stack(np.meshgrid(*grid, indexing="ij"), axis=-1)
    with np.errstate(all="ignore"):
        return grid, np.apply_along_axis(on_slice, -1, positions)


def contour_levels(values: Floats) -> dict[float, str]:
    """Return round levels that spread over the picture, however steep, and their labels."""
    shares = np.linspace(0.1, 0.97, N_LEVELS) ** 2
    levels = np.unique(np.quantile(values[np.isfinite(values)], shares))
    for digits in range(2, 17):
        labels = {float(f"{level:.{digits}g}") for level in levels}
        if len(labels) == len(levels):
            break
    return {level: f"{level:.{max(digits, 5)}g}" for level in sorted(labels)}
