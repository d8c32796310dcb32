"""Equilibria against one parameter, phases over two, and how far Φ is from contracting."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from meanfield.plots.marks import BLUE, INK, ORANGE, RED, SEEN, logarithmic, mark, state_marks
from meanfield.plots.style import axes, key_above, literal, state_colours

_PHASES = {0: ("none stable", ORANGE), 2: ("2 stable", "#CC79A7"), 3: ("3 or more", "#882255")}
# The flip to the first state, and that to the second.
_ARROWS = "^v"


def plot_branches(
    lines: Sequence[tuple[Float[np.ndarray, " point"], Float[np.ndarray, "point state"], bool]],
    marks: tuple[Float[np.ndarray, " mark"], Float[np.ndarray, "mark state"]] | None,
    states: Sequence[str],
    shown: Sequence[int],
    parameter: str,
    limits: tuple[float, float],
    *,
    closures: Iterable[str],
    measured: tuple[float, float] | None = None,
    faint: int = 1,
    tipping: Float[np.ndarray, "span 2"] | None = None,
    flips: Mapping[str, Sequence[float]] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Lines of (parameter, shares, stable), paler the more diagrams `faint` says are overlaid.

    `flips` has a label for each of the two flips, with its place and the ends of its interval.
    """
    figure, ax = axes(ax)
    colours, alpha = state_colours(states), max(faint**-0.5, 0.05)
    marked = state_marks(states)
    key: list[Line2D | Patch] = [marked[i] for i in shown]
    for (label, (at, *ends)), arrow in zip((flips or {}).items(), _ARROWS, strict=False):
        if np.isfinite(at):
            ax.axvspan(*ends, color=INK, alpha=0.15, linewidth=0)
            ax.axvline(at, color=INK, linewidth=1.2)
            ax.plot(at, 0.5, arrow, color=INK, markersize=9, zorder=5, clip_on=False)
            key.append(mark(literal(label, 40), arrow, color=INK, markersize=8))
    for i in shown:
        for x, shares, stable in lines:
            style, width = ("-", 2.0) if stable else ("--", 1.1)
            ax.plot(x, shares[:, i], style, color=colours[i], linewidth=width, alpha=alpha)
        if marks is not None:
            ax.plot(marks[0], marks[1][:, i], "o", color=colours[i], markerfacecolor="white")
    if not all(stable for *_, stable in lines):
        key.append(mark("unstable", "--"))
    if marks is not None and len(marks[0]):
        key.append(mark("equations' bifurcation", "o", markerfacecolor="white"))
    if tipping is not None and len(tipping):
        for span in tipping:
            ax.axvspan(*span, color=ORANGE, alpha=0.25, linewidth=0, zorder=0)
        key.append(Patch(color=ORANGE, alpha=0.25, linewidth=0, label="equations' fold, 90%"))
    if measured is not None:
        key.append(ax.axvspan(*measured, color=SEEN, zorder=0, label="measured"))
    ax.set(xlim=limits, ylim=(-0.02, 1.02), xlabel=literal(parameter, 60))
    ax.set_ylabel(f"equilibrium share of agents,\nby {' or '.join(sorted({*closures}))} equations")
    key_above(ax, key)
    return figure


def plot_phases(
    x: Float[np.ndarray, " x"],
    y: Float[np.ndarray, " y"],
    counts: Float[np.ndarray, "y x"],
    shares: Float[np.ndarray, "y x"],
    borders: Float[np.ndarray, "mark 2"],
    names: tuple[str, str, str],
    *,
    flips: Mapping[str, Float[np.ndarray, "mark 2"]] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """A state's share where one equilibrium is stable, and elsewhere how many are.

    `names` are those of the two parameters and of the state. `flips` is as in `plot_branches`,
    with the two parameters at some of each flip's places.
    """
    figure, ax = axes(ax)
    single = np.ma.masked_where(counts != 1, shares)
    mesh = ax.pcolormesh(x, y, single, cmap="Blues", vmin=0, vmax=1, rasterized=True)
    figure.colorbar(mesh, ax=ax, label=f"share of {literal(names[2])} in the one stable state")
    key: list[Line2D | Patch] = []
    for (label, places), arrow in zip((flips or {}).items(), _ARROWS, strict=False):
        if np.isfinite(places[:, 0]).any():
            ax.plot(*places.T, f"{arrow}-", color=INK, mfc="white", ms=7, linewidth=1, zorder=3)
            key.append(mark(literal(label, 40), arrow, color=INK, mfc="white", ms=7))
    for count, (label, colour) in _PHASES.items():
        if (region := np.minimum(counts, 3) == count).any():
            flat = np.ma.masked_where(~region, region)
            ax.pcolormesh(x, y, flat, cmap=ListedColormap([colour]), rasterized=True)
            key.append(Patch(color=colour, label=f"equations: {label}"))
    ax.plot(*borders.T, ".", color="black", markersize=3)
    ax.set(xlabel=literal(names[0], 60), ylabel=literal(names[1], 40))
    if key:
        key_above(ax, key)
    return figure


def plot_flips_by_size(
    table: pd.DataFrame,
    labels: Mapping[str, str],
    parameter: str,
    unit: str,
    *,
    ax: Axes | None = None,
) -> Figure:
    """Each `flip` against the number of `agents`, and above that how long it takes.

    The table has the other columns of `Sweep.flip_intervals`, and `labels` name the flips to show.
    """
    figure, frame = axes(ax)
    frame.set_axis_off()
    places = axes(frame.inset_axes((0, 0, 1, 0.6), xlabel="agents"))[1]
    times = axes(frame.inset_axes((0, 0.67, 1, 0.33), sharex=places, ylabel=f"{unit} of flip"))[1]
    key = []
    for flip, arrow, colour in zip(("up", "down"), _ARROWS, (BLUE, RED), strict=True):
        rows = table[table["flip"] == flip].dropna(subset="estimate").sort_values("agents")
        if flip in labels and len(rows):
            places.plot(rows["agents"], rows["estimate"], f"{arrow}-", color=colour)
            places.vlines(rows["agents"], rows["low"], rows["high"], colour)
            times.plot(rows["agents"], rows["time"], f"{arrow}-", color=colour)
            times.vlines(rows["agents"], rows["earliest"], rows["latest"], colour, alpha=0.5)
            key.append(mark(literal(labels[flip], 40), arrow, color=colour))
    times.set_ylim(bottom=0)
    times.tick_params(labelbottom=False)
    places.set_ylabel(literal(parameter, 40))
    places.set_xlim(table["agents"].min() / 1.3, table["agents"].max() * 1.3)
    logarithmic(places, (1, 2, 5))
    key_above(frame, [*key, mark("90% interval", "|", markersize=10)])
    return figure


def plot_slopes(
    u: ArrayLike, slope: ArrayLike, bound: ArrayLike | None, *, ax: Axes | None = None
) -> Figure:
    """The true slope and the theorem's bound on it, beside the limit of 1."""
    figure, ax = axes(ax)
    ax.plot(u, slope, ".-", color=BLUE, markersize=3, label="true slope")
    if bound is not None:
        ax.plot(u, bound, ".--", color=RED, markersize=3, label="the theorem's bound")
    ax.axhline(1, color="black", linewidth=0.8, label="one equilibrium below this")
    if ax.get_ylim()[1] > 20:
        ax.set_yscale("symlog", linthresh=1, subs=range(2, 10))
    ax.set(xlabel="u", ylabel="steepest slope of Φ", ylim=(0, None))
    key_above(ax)
    return figure


def plot_slope_draws(slopes: np.ndarray, *, ax: Axes | None = None) -> Figure:
    """How a batch's finite slopes are spread, beside the limit of 1."""
    figure, ax = axes(ax)
    ax.hist(slopes[np.isfinite(slopes)], bins="sqrt", color=BLUE)
    below = f"one equilibrium below this: {(slopes < 1).mean():.0%} of draws"
    ax.axvline(1, color="black", linewidth=0.8, label=below)
    ax.set(xlabel="steepest slope of Φ", ylabel="draws")
    key_above(ax)
    return figure
