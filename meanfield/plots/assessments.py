"""The figures of an assessment. Each names its lines where they end, and so needs no legend."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from meanfield.plots.marks import BLUE, FAINT, GREY, INK, RED, name_lines, name_rows
from meanfield.plots.style import axes
from meanfield.plots.words import numeral


def plot_vote(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """The accuracy of each `debate` and its `vote`, against the calls that both take.

    A bar is the interval of their difference, so one that clears the vote is a clear lead.
    """
    figure, ax = axes(ax)
    table = table.sort_values("voters")
    calls, debate = table["voters"], table["debate"]
    vote = table.groupby("voters")["vote"].mean()
    ends = ((debate + table[end] - table["estimate"]).clip(0, 1) for end in ("low", "high"))
    ax.vlines(calls, *ends, color=BLUE, alpha=0.35, linewidth=2)
    ax.plot(vote.index, vote, "s-", color=RED, markersize=4)
    ax.plot(calls, debate, "o", color=BLUE, markersize=5)
    _accuracy(ax, "Calls for each question")
    last = {"debate": (debate.iloc[-1], BLUE), "vote": (vote.iloc[-1], RED)}
    form = "{} {:.0%}" if table["agents"].nunique() == 1 else "{}"
    name_lines(ax, {form.format(name, end[0]): end for name, end in last.items()})
    return figure


def plot_rules(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """The `calls_saved` by each `rule`, beside what it changes. The one `picked` stands out."""
    figure, ax = axes(ax)
    table = table.sort_values("calls_saved")
    colours = np.where(table["picked"], BLUE, FAINT)
    bars = ax.barh(range(len(table)), table["calls_saved"], 0.62, color=colours)
    ax.bar_label(bars, [f"{x:.0%}" for x in table["calls_saved"]], padding=2, color=INK)
    name_rows(ax, table["rule"])
    ax.set(xlabel="Calls saved", xlim=(0, 1.35 * max(table["calls_saved"].max(), 0.1)), xticks=[])
    ax.spines["bottom"].set_visible(False)
    if table["estimate"].notna().all():
        title, costs = (
            "Accuracy,\nin points",
            [numeral(100 * x, "+z.1f").replace("+0.0", "0") for x in table["estimate"]],
        )
    else:
        title, costs = "Answers\nchanged", [f"{x:.0%}" for x in table["answers_changed"]]
    write = partial(ax.text, 1.18, transform=ax.get_yaxis_transform(), ha="center", color=INK)
    write(-0.6, title, va="bottom")
    for row, cost in enumerate(costs):
        write(row, cost, va="center")
    return figure


def plot_wirings(table: pd.DataFrame, observed: float, *, ax: Axes | None = None) -> Figure:
    """Accuracy against `saboteurs`, for each `wiring`. Only the first has its intervals drawn."""
    figure, ax = axes(ax)
    names = {}
    for place, (wiring, own) in enumerate(table.groupby("wiring", sort=False)):
        colour = RED if place == table["wiring"].nunique() - 1 else GREY if place else BLUE
        ax.plot(own["saboteurs"], own["estimate"], color=colour, linewidth=1 if place else 2)
        names[f"{wiring} {own['estimate'].iloc[-1]:.0%}"] = own["estimate"].iloc[-1], colour
        if not place:
            ax.vlines(own["saboteurs"], own["low"], own["high"], BLUE, alpha=0.35, linewidth=2)
    if np.isfinite(observed):
        ax.plot(0, observed, "o", color=INK, markersize=5, zorder=4)
    _accuracy(ax, f"Saboteurs among {table['agents'].iloc[0]} agents")
    name_lines(ax, names)
    return figure


def _accuracy(ax: Axes, against: str) -> None:
    """At least 20 points are shown, so that a trifle does not look large."""
    low, high = ax.get_ylim()
    high = min(max(high, (low + high) / 2 + 0.1), 1.01)
    ax.set(xlabel=against, ylabel="Accuracy", ylim=(max(min(low, high - 0.2), -0.01), high))
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
