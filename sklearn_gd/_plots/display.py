"""What the displays share."""

from typing import Any

# Users' labels are text: a pair of dollar signs must not start a formula.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


class Display:
    """Computed data that can be drawn on matplotlib axes."""

    ax_: Any
    figure_: Any

    def _axes(self, ax: Any) -> Any:
        if ax is None:
            try:
                import matplotlib.pyplot as plt
            except ImportError as error:
                raise ImportError(
                    f"{type(self).__name__} needs matplotlib, which is the 'plot' extra."
                ) from error
            _, ax = plt.subplots()
        self.ax_, self.figure_ = ax, ax.figure
        return ax


def plain_legend(ax: Any, entries: list[tuple[str, Any]], **options: Any) -> None:
    """Label lines with any text: matplotlib would hide a label that starts with "_"."""
    legend = ax.legend([line for _, line in entries], [""] * len(entries), **options)
    for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **PLAIN_TEXT)


def strength_axis(ax: Any, parameter: str, values: Any) -> None:
    """Put a parameter on a log scale, which turns linear to show any zero."""
    if (values == 0).any():
        ax.set_xscale("symlog", linthresh=min(values[values > 0], default=1.0))
    else:
        ax.set_xscale("log")
    ax.set_xlabel("Learning rate alpha" if parameter == "alpha" else f"Penalty {parameter}")
