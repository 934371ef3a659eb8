"""Turn saved measurements into tables and a map: python -m benchmarks.report FILE..."""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean

import numpy as np


def ratio(row):
    return row["rival"]["seconds"] / row["ours"]["seconds"]


def markdown(header, lines):
    return "\n".join(
        "| " + " | ".join(cells) + " |" for cells in [header, ["---"] * len(header), *lines]
    )


def milliseconds(seconds):
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def times(value):
    return f"{value:.{1 + (value < 1)}f}x"


def summary(rows):
    """Return a table with a line for each kind of work."""
    lines = []
    for work in dict.fromkeys(row["work"] for row in rows):
        ratios = [ratio(row) for row in rows if row["work"] == work]
        lost = f"{sum(value < 1 for value in ratios)} of {len(ratios)}"
        lines.append([work, times(geometric_mean(ratios)), times(min(ratios)), lost])
    return markdown(["Work", "Geometric mean", "Worst case", "Lost"], lines)


def describe(row):
    return [
        f"{row['work']}: {row['name']}",
        times(ratio(row)),
        milliseconds(row["ours"]["seconds"]),
        row["rival"]["name"] or "none in under",
        milliseconds(row["rival"]["seconds"]),
        *(f"{row[size] / 1e6:,.1f}" for size in ("peak_bytes", "x_bytes")),
    ]


def by_case(rows):
    header = ["Case", "Ratio", "Ours, ms", "Fastest rival", "ms", "Our peak, MB", "X, MB"]
    return markdown(header, map(describe, rows))


def at_defaults(rows):
    """Return a table of each library as it comes, with the gap that it leaves."""

    def cells(result):
        if "peak_bytes" not in result:
            return ["over 5 s" if "error" not in result else "failed", "", ""]
        gap = f"{result['gap']:.0e}" if result["gap"] > 1e-12 else "< 1e-12"
        return [milliseconds(result["seconds"]), gap, f"{result['peak_bytes'] / 1e6:,.1f}"]

    return markdown(
        ["Case", "Ours, ms", "Gap", "Peak MB", "scikit-learn, ms", "Gap", "Peak MB"],
        [
            [describe(row)[0], *cells(row["defaults"][0]), *cells(row["defaults"][1])]
            for row in rows
        ],
    )


def draw_map(rows, path):
    """Draw the grid's ratios, in a panel for each loss and correlation."""
    from matplotlib.colors import LogNorm
    from matplotlib.figure import Figure

    cells = {tuple(row["cell"]): row for row in rows if row["cell"]}
    sizes, widths, losses, kinds = (
        list(dict.fromkeys(c)) for c in zip(*cells, strict=True)
    )
    figure = Figure(figsize=(10, 6), layout="constrained")
    axes = figure.subplots(len(kinds), len(losses), sharex=True, sharey=True, squeeze=False)
    for (i, j), ax in np.ndenumerate(axes):
        ratios = np.full((len(sizes), len(widths)), np.nan)
        for y, x in np.ndindex(ratios.shape):
            if row := cells.get((sizes[y], widths[x], losses[j], kinds[i])):
                ratios[y, x] = value = ratio(row)
                label = ("" if row["rival"]["name"] else ">") + times(value)
                colour = "black" if 1 / 6 < value < 6 else "white"
                ax.text(x, y, label, ha="center", va="center", color=colour)
        ax.imshow(ratios, cmap="RdBu", norm=LogNorm(1 / 20, 20), aspect="auto")
        ax.set_title(f"{losses[j]}, {kinds[i]} columns", size=10)
        ax.set_xticks(range(len(widths)), [f"{width:,}" for width in widths])
        ax.set_yticks(range(len(sizes)), [f"{size:,}" for size in sizes])
    figure.suptitle("The fastest rival's time over ours: blue is won, red is lost")
    figure.supxlabel("Columns", size=10)
    figure.supylabel("Rows", size=10)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="a case's last run counts")
    parser.add_argument("--map", type=Path, help="draw the grid to this image")
    options = parser.parse_args()
    runs = (json.loads(path.read_text()) for path in options.runs)
    rows = list({(row["work"], row["name"]): row for run in runs for row in run}.values())
    print(summary(rows), by_case(rows), sep="\n\n")
    if timed := [row for row in rows if "defaults" in row]:
        print("", at_defaults(timed), sep="\n")
    if options.map:
        draw_map(rows, options.map)


if __name__ == "__main__":
    main()
