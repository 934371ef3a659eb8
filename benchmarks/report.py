"""Turn saved measurements into tables and a chart: python -m benchmarks.report FILE...

Given several runs, each case is taken from the one in which we did worst.
"""

import json
import sys
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from statistics import geometric_mean


def ratio(row):
    return row["rival"]["seconds"] / row["ours"]["seconds"]


def markdown(header, lines):
    return "\n".join(
        "| " + " | ".join(cells) + " |" for cells in [header, ["---"] * len(header), *lines]
    )


def milliseconds(seconds):
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def summary(rows):
    """Return three Markdown tables: by group, by case, and default against default."""
    groups = []
    for group, members in groupby(rows, itemgetter("group")):
        ratios = [ratio(row) for row in members]
        groups.append([group, f"{geometric_mean(ratios):.1f}x", f"{min(ratios):.1f}x"])
    cases = [
        [
            f"{row['group']}: {row['name']}",
            milliseconds(row["ours"]["seconds"]),
            f"{row['ours']['seconds'] / row['read']:,.0f}",
            row["rival"]["name"],
            milliseconds(row["rival"]["seconds"]),
            f"{ratio(row):.1f}x",
        ]
        for row in rows
    ]
    defaults = [
        [
            f"{row['group']}: {row['name']}",
            *_default_cells(row["our_default"]),
            *_default_cells(row["their_default"]),
        ]
        for row in rows
    ]
    return "\n\n".join(
        [
            markdown(["Work", "Geometric mean", "Worst case"], groups),
            markdown(
                ["Case", "Ours, ms", "Reads of X", "Fastest rival", "ms", "Ratio"], cases
            ),
            markdown(
                [
                    "Case",
                    "Ours, ms",
                    "Gap",
                    "Peak MB",
                    "scikit-learn, ms",
                    "Gap",
                    "Peak MB",
                ],
                defaults,
            ),
        ]
    )


def _default_cells(result):
    if "peak_bytes" not in result:
        return ["over 5 s" if "error" not in result else "failed", "", ""]
    gap = f"{result['gap']:.0e}" if result["gap"] > 1e-12 else "< 1e-12"
    return [milliseconds(result["seconds"]), gap, f"{result['peak_bytes'] / 1e6:,.1f}"]


def chart(rows, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1 + 0.22 * len(rows)), layout="constrained")
    ax = figure.subplots()
    for group, members in groupby(rows, itemgetter("group")):
        ratios = {f"{group}: {row['name']}": ratio(row) for row in members}
        bars = ax.barh(list(ratios), [value - 1 for value in ratios.values()], left=1)
        ax.bar_label(bars, [f"{value:.1f}" for value in ratios.values()], padding=2, size=8)
    ax.axvline(1, color="black", linewidth=1)
    ax.set(xscale="log", xlabel="Fastest rival's time / our time", ylim=(len(rows), -1))
    ticks = [0.5, 1, 2, 5, 10, 20, 50]
    ax.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    ax.tick_params(labelsize=8)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    by_case = {}
    for path in sys.argv[1:]:
        for row in json.loads(Path(path).read_text()):
            by_case.setdefault((row["group"], row["name"]), []).append(row)
    measurements = [min(runs, key=ratio) for runs in by_case.values()]
    print(summary(measurements))
    chart(measurements, Path(__file__).parents[1] / "docs" / "images" / "speed.png")
