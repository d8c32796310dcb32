"""The designs that a plan compares."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from meanfield.data.clocks import Clock
from meanfield.plots.marks import BLUE, GREY, ORANGE, RED, logarithmic, mark, name_rows
from meanfield.plots.style import axes, key_above, literal
from meanfield.plots.words import counted, state_words

# The plan is blue, like the truth that it serves.
_COLOURS, _LINES = (BLUE, ORANGE, GREY), ("-", "--", "--")


def plot_designs(
    times: np.ndarray,
    curves: Mapping[str, np.ndarray],
    band: np.ndarray,
    controls: Sequence[tuple[np.ndarray, Sequence[float]]],
    state: str,
    clock: str,
    target: float | None,
    *,
    ax: Axes | None = None,
) -> Figure:
    """Each design's mean share, and a band [2, time] around the first.

    `controls` are each design's values of u and the times that bound them, for a strip above.
    """
    figure, ax = axes(ax)
    for (name, mean), colour, line in zip(curves.items(), _COLOURS, _LINES, strict=False):
        ax.plot(times, mean, line, color=colour, label=literal(name))
    ax.fill_between(times, *band, color=BLUE, alpha=0.15, linewidth=0, label="90% of runs")
    if target is not None:
        ax.axhline(target, color="black", linestyle=":", linewidth=1, label="target")
    if controls:
        strip = axes(ax.inset_axes((0, 1.06, 1, 0.25), sharex=ax, ylabel="u"))[1]
        strip.tick_params(labelbottom=False)
        strip.margins(y=0.2)
        for (values, ends), colour, line in zip(controls, _COLOURS, _LINES, strict=False):
            strip.stairs(values, ends, baseline=None, linewidth=1.5, color=colour, linestyle=line)
    ax.set(xlabel="Round" if Clock(clock).in_rounds else "Updates per agent", ylim=(0, 1.01))
    ax.set(xlim=(0, times[-1]), ylabel=f"Share of {literal(state_words([state])[state].many)}")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def plot_attacks(
    outcomes: pd.DataFrame,
    labels: tuple[str, str],
    state: str,
    target: float | None,
    probability: float | None,
    *,
    ax: Axes | None = None,
) -> Figure:
    """For each `attack`, the `chance` of the target and the mean `share`, against `agents`."""
    figure, ax = axes(ax)
    attacks = outcomes.groupby("attack", sort=False)
    colours = (RED, ORANGE, BLUE)[-len(attacks) :]
    key = []
    for (name, rows), colour in zip(attacks, colours, strict=True):
        ax.plot(rows["agents"], rows["chance"], "o-", color=colour, markersize=3)
        ax.plot(rows["agents"], rows["share"], "--", color=colour, linewidth=1)
        band = rows["chance_low"], rows["chance_high"]
        ax.fill_between(rows["agents"], *band, color=colour, alpha=0.15, linewidth=0)
        key += [mark(str(name), color=colour, linewidth=4)] * (len(attacks) > 1)
    ax.axhline(probability or 0, color="black", linestyle=":", linewidth=1)
    answers = literal(state_words([state])[state].many)
    meanings = {f"chance of at least {target:.0%} {answers}": "-", "their mean share": "--"}
    key += [mark(*pair) for pair in (meanings | {"chance required": ":"}).items()]
    ax.set(xlabel=literal(labels[0], 60), ylabel=labels[1], ylim=(-0.02, 1.02))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    key_above(ax, key)
    return figure


def plot_options(
    options: pd.DataFrame, measure: str, unit: str, *, ax: Axes | None = None
) -> Figure:
    """A line for each network, with a dot for each round and a ring around the one chosen.

    Only the last round of each has its interval drawn, since the others' are much the same.
    """
    figure, ax = axes(ax)
    for (network, agents, edges), rows in options.groupby(["network", "agents", "edges"]):
        label = f"{literal(network)}: {counted(agents, 'agent')}, {counted(edges, 'edge')}"
        (line,) = ax.plot(rows["cost"], rows[measure], "o-", markersize=3, label=label)
        ends = rows[["cost", f"{measure}_low", f"{measure}_high"]].iloc[-1]
        ax.vlines(*ends, color=line.get_color(), alpha=0.4, linewidth=2)
    chosen = options[options["chosen"]]
    ax.scatter(chosen["cost"], chosen[measure], 160, c="none", edgecolors="black", label="plan")
    name = "Mean share" if measure == "share" else f"Chance of a right {measure}"
    ax.set(xlabel=f"{unit.capitalize()} in one run", ylabel=name)
    is_wide = options["cost"].max() > 300 * options["cost"].min()
    logarithmic(ax, (1,) if is_wide else (1, 2, 5))
    key_above(ax)
    return figure


def plot_learning(scores: np.ndarray, *, ax: Axes | None = None) -> Figure:
    """A line for each start of a search, through its mean scores [start, step]."""
    figure, ax = axes(ax)
    for start, own in enumerate(scores, 1):
        ax.plot(range(1, len(own) + 1), own, linewidth=1, label=f"start {start}")
    ax.set(xlabel="Step", ylabel="Mean score of the graphs tried")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    key_above(ax)
    return figure


def plot_transfer(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Each `gain` and its interval, from a table indexed by task and strategy."""
    figure, ax = axes(ax)
    tasks, strategies = (table.index.unique(level) for level in (0, 1))
    for place, (strategy, colour) in enumerate(zip(strategies, _COLOURS, strict=False)):
        own = table.xs(strategy, level=1).loc[tasks]
        heights = np.arange(len(tasks)) + 0.2 * (place - (len(strategies) - 1) / 2)
        ax.hlines(heights, own["gain_low"], own["gain_high"], color=colour)
        ax.plot(own["gain"], heights, "os^"[place], color=colour, label=strategy)
    ax.axvline(0, color="black", linestyle=":", linewidth=1)
    name_rows(ax, tasks)
    ax.set(xlabel="Score gained with predicted ACI (90% interval)", ylabel="Held-out task")
    key_above(ax)
    return figure
