"""What all figures share."""

from collections.abc import Sequence
from itertools import cycle
from typing import cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_USUAL = {"T": "#0072B2", "H": "#D55E00", "D": "#8C8C8C"}
_OTHERS = ("#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255", "#999933")


def state_colours(states: Sequence[str]) -> list[str]:
    """A colour for each state: truth is always blue, hallucination red and "don't know" grey."""
    spare = cycle([colour for name, colour in _USUAL.items() if name not in states] + [*_OTHERS])
    return [_USUAL.get(state) or next(spare) for state in states]


def literal(text: object) -> str:
    """Users' text, safe from being read as mathematics or hidden from a legend."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def axes(ax: Axes | None) -> tuple[Figure, Axes]:
    """The axes to draw on, new unless given, and their figure."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(6.4, 4), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return cast(Figure, ax.figure), ax
