"""Colours, keys and axes that several figures have in common."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from scipy.optimize import isotonic_regression

from meanfield.plots.style import literal, state_colours, time_label
from meanfield.plots.words import state_labels

# Okabe and Ito's, which colour-blind readers can tell apart.
BLUE, RED, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
INK, GREY, FAINT = "#222222", "#8C8C8C", "#BBBBBB"
# Behind the part of an axis that a fit has seen.
SEEN = "#F3EFD9"


def mark(label: str, style: str = "-", **options: object) -> Line2D:
    """An entry of a legend, in black unless it has a `color`. `style` is a line or a marker."""
    kind = {"linestyle": style} if style in ("-", "--", ":") else {"ls": "", "marker": style}
    entry = Line2D([], [], label=label, color="black", linewidth=1.2)
    entry.update(kind | options)
    return entry


def state_marks(states: Sequence[str]) -> list[Line2D]:
    """A legend's entry for each state."""
    named = zip(state_labels(states), state_colours(states), strict=True)
    return [mark(literal(label), color=colour, linewidth=4) for label, colour in named]


def shares_over_time(ax: Axes, clock: str | None, label: str = "share of agents") -> None:
    """Label and scale the axes."""
    ax.set(xlabel=time_label(clock), ylabel=label, ylim=(-0.03, 1.03))
    is_whole = time_label(clock) == "round"
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=is_whole, steps=[1, 2, 5, 10]))


def name_rows(ax: Axes, names: Iterable[object], longest: int = 28) -> None:
    """Label the heights 0, 1, 2 and so on, from the top down."""
    labels = [literal(name, longest) for name in names]
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)


def name_lines(ax: Axes, ends: Mapping[str, tuple[float, str]]) -> None:
    """Write each line's name to the right of the axes, in its colour and near its last height."""
    (low, high), gap = ax.get_ylim(), 0.085
    names = sorted(ends, key=lambda name: ends[name][0])
    steps = gap * np.arange(len(names))
    wanted = np.array([(ends[name][0] - low) / (high - low) for name in names])
    heights = isotonic_regression(wanted - steps).x.clip(0.03, 0.97 - steps[-1]) + steps
    for name, height in zip(names, heights, strict=True):
        ax.text(1.02, height, name, color=ends[name][1], va="center", transform=ax.transAxes)


def logarithmic(ax: Axes, steps: Sequence[float]) -> None:
    """Put x on a log scale, with plain numbers at these steps of each decade."""
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(LogLocator(subs=steps))
    ax.xaxis.set_major_formatter("{x:,.10g}")
    ax.xaxis.set_minor_formatter(NullFormatter())
