"""What the displays share."""

from __future__ import annotations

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
