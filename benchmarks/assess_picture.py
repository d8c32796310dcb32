"""Draw what `assess` says of simulated debates: `python -m benchmarks.assess_picture`."""

import textwrap
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import meanfield as mf
from benchmarks.assessing import simulated
from meanfield.assessment.stopping import HELD_OUT
from meanfield.plots.assessments import plot_rules, plot_vote, plot_wirings
from meanfield.plots.coefficients import plot_coefficients
from meanfield.plots.marks import BLUE

_PICTURE = Path(__file__).parents[1] / "docs" / "images" / "assess.png"
_PROMPTS = {"think for yourself": 1.5, "seek consensus": 3.5}


def debates() -> pd.DataFrame:
    """Seven agents, four runs of each question, two prompts, and a few saboteurs."""
    shape = {"agents": 7, "repeats": 4, "saboteurs": (0, 0, 1, 2), "steady": 0.9}
    tables = {
        prompt: simulated(600, share=share, seed=seed, **shape)
        for seed, (prompt, share) in enumerate(_PROMPTS.items())
    }
    table = pd.concat(tables, names=["prompt"]).reset_index("prompt").reset_index(drop=True)
    names = {name: table["prompt"] + table[name].astype(str) for name in ("run", "question")}
    return table.assign(**names).drop(columns="role")


def draw() -> Figure:
    found = mf.assess(mf.read_log(debates(), edges="complete"))
    figure = Figure((10.6, 7.2), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.12, h_pad=0.06)
    cells = figure.subfigures(2, 2, wspace=0.04, hspace=0.03).ravel()
    panels = []
    for cell, finding in zip(cells, found.findings().values(), strict=True):
        head, ax = cell.subplots(2, height_ratios=(1, 3))
        head.set_axis_off()
        place = {"transform": cell.transSubfigure, "va": "top", "in_layout": False}
        head.text(0.02, 0.97, finding.question, color=BLUE, size=13, weight="bold", **place)
        head.text(0.02, 0.89, textwrap.fill(finding.answer, 60), size=11, **place)
        panels.append(ax)
    plot_vote(found.vote, ax=panels[0])
    plot_rules(found.stopping[found.stopping["rule"] != HELD_OUT], ax=panels[1])
    plot_wirings(found.tolerance, float("nan"), ax=panels[2])
    rows = found.conformity.query("trait == 'prompt' and against.isna()")
    points = (100 * rows[name].to_numpy() for name in ("estimate", "low", "high"))
    title = "Rise in the chance of switching\nwhen all others disagree, in points"
    plot_coefficients(rows["value"].tolist(), *points, title=title, ax=panels[3])
    return figure


if __name__ == "__main__":
    draw().savefig(_PICTURE, dpi=110)
