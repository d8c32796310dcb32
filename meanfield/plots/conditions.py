"""One share over time, in several conditions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from meanfield.plots.marks import GREEN, INK, ORANGE, shares_over_time
from meanfield.plots.style import axes

# Those of Okabe and Ito's colours that no usual state has.
COLOURS = (INK, GREEN, "#CC79A7", ORANGE, "#56B4E9")


def plot_conditions(
    tables: Sequence[pd.DataFrame], colours: Sequence[str], *, clock: str, ax: Axes | None = None
) -> Figure:
    """Dots for `share` by `time`, the last with a bar from `low` to `high`, and its predictions.

    `mean_field` is dashed, and `simulator` solid. Those and the bars may be NaN.
    """
    figure, ax = axes(ax)
    step = min(np.diff(table["time"]).min(initial=1) for table in tables)
    # Side by side, so that one condition's bars do not hide another's.
    offsets = (np.arange(len(tables)) - (len(tables) - 1) / 2) * step * 0.13
    for table, colour, offset in zip(tables, colours, offsets, strict=True):
        times = table["time"]
        ax.plot(times, table["simulator"], color=colour, linewidth=1.3)
        ax.plot(times, table["mean_field"], "--", color=colour, linewidth=1.1)
        end = table.iloc[-1]
        ax.vlines(end["time"] + offset, end["low"], end["high"], colour, linewidth=2, alpha=0.4)
        ax.plot(times + offset, table["share"], "o", color=colour, markersize=3.5, zorder=3)
    shares_over_time(ax, clock)
    return figure
