"""Where runs ended, against where they were forecast to."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from meanfield.plots.marks import BLUE, FAINT
from meanfield.plots.style import axes

_MOST_DOTS, _GROUPS = 24, 6


def plot_endings(forecast: np.ndarray, observed: np.ndarray, *, ax: Axes | None = None) -> Figure:
    """A dot for each run, or for each group of runs that were forecast alike if they are many."""
    figure, ax = axes(ax)
    runs = pd.DataFrame({"forecast": forecast, "observed": observed}).sort_values("forecast")
    if len(runs) > _MOST_DOTS:
        runs = runs.groupby(np.arange(len(runs)) * _GROUPS // len(runs)).mean()
    ax.plot([0, 1], [0, 1], color=FAINT, linewidth=1)
    ax.plot(runs["forecast"], runs["observed"], "o", color=BLUE, markersize=4.5, clip_on=False)
    ax.set(xlabel="forecast", ylabel="observed", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return figure
