"""Draw the bundled study's forecasts: `python -m benchmarks.picture runs/demo`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import meanfield as mf
from meanfield.plots.conditions import plot_conditions
from meanfield.plots.marks import BLUE, mark
from meanfield.report.analysis import analyse

_PICTURE = Path(__file__).parents[1] / "docs" / "images" / "forecast.png"


def draw(folder: str) -> Figure:
    """A panel for each of the 12 held-out runs, under one legend."""
    log = mf.read_log(folder)
    figure = Figure((10, 6.6), layout="constrained")
    panels = figure.subplots(3, 4, sharex=True, sharey=True).ravel()
    for ax, one in zip(panels, analyse(log).held_out.forecasts, strict=True):
        curves = {"share": one.observed, "simulator": one.simulator, "mean_field": one.mean_field}
        table = pd.DataFrame({name: shares[:, 0] for name, shares in curves.items()})
        plot_conditions(
            [table.assign(time=one.times, low=np.nan, high=np.nan)], [BLUE], clock=log.clock, ax=ax
        )
        ax.set_title(one.run, fontsize=10)
        ax.set_ylabel("share of right answers")
        ax.label_outer()
    key = (
        mark("observed", "o", color=BLUE),
        mark("simulator", color=BLUE),
        mark("equations", "--", color=BLUE),
    )
    figure.legend(handles=key, loc="outside upper center", ncols=3, frameon=False)
    return figure


if __name__ == "__main__":
    draw(sys.argv[1]).savefig(_PICTURE, dpi=110)
