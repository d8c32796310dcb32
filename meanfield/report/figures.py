"""The report's figures, as images to embed.

Each is one small panel, so that a narrow screen can stack them. Captions and keys are left to the
page, which keeps users' text out of the images.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from meanfield.data.logs import Log
from meanfield.plots.conditions import plot_conditions
from meanfield.plots.forecasts import plot_endings
from meanfield.plots.marks import BLUE, INK, SEEN, shares_over_time
from meanfield.plots.network import around_hub, layout, plot_network
from meanfield.plots.panels import Panel, image
from meanfield.plots.style import axes
from meanfield.plots.words import counted, state_labels
from meanfield.report.analysis import Analysis, ShownRun
from meanfield.report.backtests import Example
from meanfield.report.outlook import Diagram, Outlook
from meanfield.report.runs import sample, spaced

_MOST_RUNS, _MOST_TIMES, _MANY_AGENTS = 7, 41, 20


def run_panels(found: Analysis) -> list[Panel]:
    """One share: its mean over the held-out runs and their endings, or else as it was observed.

    Single runs are drawn too, unless their agents are so few that chance is all they would show.
    """
    clock, made = found.log.clock or "node", found.held_out.forecasts if found.held_out else []
    runs = {
        one.run: _course(found, one.times, one.observed, one.simulator, one.mean_field)
        for one in made
    } or {
        run: _course(found, shares.index, shares.to_numpy()).iloc[spaced(len(shares), _MOST_TIMES)]
        for run, shares in found.observed.items()
    }
    if not runs:
        return []

    def panel(course: pd.DataFrame, title: str, note: str = "") -> Panel:
        return Panel(
            image(partial(plot_conditions, [course], [BLUE], clock=clock), 3.3, 2.5), title, note
        )

    times, count = Counter(tuple(own["time"]) for own in runs.values()).most_common(1)[0]
    alike = [own for own in runs.values() if tuple(own["time"]) == times]
    panels = [
        panel(pd.concat(alike).groupby(level=0).mean(), f"The mean of {counted(count, 'run')}")
    ]
    if len(made) > 1:
        ends = pd.DataFrame(own.iloc[-1] for own in runs.values())
        drawn = image(partial(plot_endings, ends["simulator"], ends["share"]), 3.3, 2.5)
        note = "A dot on the line is exact. Many runs are grouped by their forecasts."
        panels.append(Panel(drawn, "Where they ended", note))
    if len(runs) > 1 and found.network and len(found.network.graph) >= _MANY_AGENTS:
        panels += [panel(runs[run], run) for run in sample([*runs], _MOST_RUNS)]
    return panels


def followed(states: Sequence[str]) -> str:
    """What follows "the share of" in those figures."""
    return "right answers" if states[0] == "T" else "the answer that led each run at first"


def backtest_panels(found: Analysis) -> list[Panel]:
    """Whole runs, with the paper's two forecasts from the start of each."""
    return [
        Panel(image(partial(_draw_example, example, found.log), 3.3, 2.6), example.run)
        for example in found.examples
    ]


def diagram_panels(outlook: Outlook) -> list[Panel]:
    """Each question's equilibria, with the observed final shares."""
    measured = None if outlook.measured == outlook.traced else outlook.measured
    return [
        Panel(
            image(partial(_draw_diagram, diagram, measured), 3.3, 2.7),
            "Equilibria" if diagram.question is None else f"Question: {diagram.question}",
            re.sub(r" \(90% interval [^)]*\)", "", diagram.sweep.hysteresis),
        )
        for diagram in outlook.diagrams
    ]


def network_panels(network: ShownRun, states: tuple[str, ...], unit: str) -> list[Panel]:
    """The network at its first and last times, laid out alike."""
    graph = around_hub(network.graph)
    places = layout(graph)
    panels = []
    for time, held in network.states.items():
        answers = list(held.values())
        named = zip(states, state_labels(states), strict=True)
        counts = ", ".join(f"{answers.count(state):,} {label}" for state, label in named)
        drawn = image(partial(plot_network, graph, places, held, states), 4.6, 4.2)
        panels.append(Panel(drawn, f"{unit.capitalize()} {time:g}", counts))
    return panels


def _course(found: Analysis, times: ArrayLike, *shares: np.ndarray) -> pd.DataFrame:
    """The observed `share` that is followed, and any forecasts of it."""
    state = 0 if found.log.states[0] == "T" else shares[0][0].argmax()
    columns = dict(zip(("share", "simulator", "mean_field"), shares, strict=False))
    table = pd.DataFrame({"time": times} | {name: own[:, state] for name, own in columns.items()})
    return table.reindex(columns=["time", "share", "low", "high", "simulator", "mean_field"])


def _draw_example(example: Example, log: Log, *, ax: Axes) -> None:
    ax.axvspan(0, example.times[0], color=SEEN, linewidth=0, zorder=0)
    ax.plot(example.observed.iloc[:, 0], color=BLUE)
    ax.plot(example.times, example.logit[:, 0], "--", color=INK, linewidth=1.2)
    ax.plot(example.times, example.table[:, 0], ":", color=INK, linewidth=1.4)
    shares_over_time(axes(ax)[1], log.clock)


def _draw_diagram(diagram: Diagram, measured: tuple[float, float] | None, *, ax: Axes) -> None:
    state, final = diagram.sweep.states[0], diagram.final
    diagram.sweep.plot(ax, state=state, measured=measured)
    # A flip's interval is of chance alone, and at another level than the page's.
    for span in [patch for patch in ax.patches if patch.get_label() != "measured"]:
        span.remove()
    ax.scatter(final.index, final[state], 22, INK, ec="white", lw=0.5, zorder=4, clip_on=False)
