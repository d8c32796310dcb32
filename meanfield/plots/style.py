"""What all figures share."""

from collections.abc import Sequence
from itertools import cycle
from typing import cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.cells import cell_len

from meanfield.data.clocks import Clock
from meanfield.data.shown import shortened, visible

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_USUAL = {"T": "#0072B2", "H": "#D55E00", "D": "#8C8C8C"}
_OTHERS = ("#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255", "#999933")
# How many characters of a legend fit across a figure, and how many an entry's mark takes up.
_ACROSS, _MARK = 72, 8


def state_colours(states: Sequence[str]) -> list[str]:
    """A colour for each state: truth is always blue, hallucination red and "don't know" grey."""
    spare = cycle([colour for name, colour in _USUAL.items() if name not in states] + [*_OTHERS])
    return [_USUAL.get(state) or next(spare) for state in states]


def literal(text: object, most: int = 28) -> str:
    """Users' text as one short line, not to be read as mathematics or hidden from a legend."""
    line = shortened(visible(" ".join(str(text).split())), most)
    if (width := cell_len(line)) > most:
        # East Asian characters are twice as wide.
        line = shortened(line, most * len(line) // width)
    escaped = line.replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def axes(ax: Axes | None) -> tuple[Figure, Axes]:
    """The axes to draw on, new unless given, and their figure."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(6.4, 4), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return cast(Figure, ax.figure), ax


def key_above(ax: Axes, marks: Sequence[Artist] = ()) -> None:
    """A legend of labelled marks, by default those drawn, in as many columns as fit."""
    marks = marks or ax.get_legend_handles_labels()[0]
    columns = key_columns(marks)
    ax.legend(handles=marks, frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns)


def key_columns(marks: Sequence[Artist]) -> int:
    """The most columns in which the marks' labels fit across a figure."""
    widths = [_MARK + cell_len(str(mark.get_label())) for mark in marks]
    counts = range(len(marks), 1, -1)
    return next((n for n in counts if sum(map(max, np.array_split(widths, n))) <= _ACROSS), 1)


def time_label(clock: str | None) -> str:
    return "round" if Clock.of(clock).in_rounds else "time (updates per agent)"
