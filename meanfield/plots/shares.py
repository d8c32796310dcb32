"""Shares of states over time."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from meanfield.plots.marks import shares_over_time, state_marks
from meanfield.plots.style import axes, key_above, literal, state_colours

_MOST_BANDS = 3


def plot_shares(
    times: Float[np.ndarray, " time"],
    shares: Float[np.ndarray, "draw time state"],
    states: Sequence[str],
    *,
    clock: str,
    ax: Axes | None = None,
) -> Figure:
    """Each state's mean share, and the middle 90% of the draws if there are several."""
    figure, ax = axes(ax)
    _lines(ax, times, shares.mean(0), states)
    if len(shares) > 1:
        _bands(ax, times, np.quantile(shares, [0.05, 0.95], axis=0), states, "middle 90%")
    _label(ax, clock, states)
    return figure


def plot_both(
    times: Float[np.ndarray, " time"],
    simulated: Float[np.ndarray, "time state"],
    band: Float[np.ndarray, "2 time state"],
    equations: Float[np.ndarray, "time state"],
    states: Sequence[str],
    *,
    clock: str,
    ax: Axes | None = None,
) -> Figure:
    """The mean and the band of simulated runs, and the equations' shares in dashes."""
    figure, ax = axes(ax)
    _lines(ax, times, simulated, states)
    rising = np.argsort(times)
    for own, colour in zip(equations[rising].T, state_colours(states), strict=True):
        ax.plot(times[rising], own, "--", color=colour, linewidth=1.1)
    ax.plot([], [], "k-", label="simulated")
    ax.plot([], [], "k--", linewidth=1.1, label="equations")
    _bands(ax, times, band, states, "90% of runs")
    _label(ax, clock, states)
    return figure


def plot_band(
    times: Float[np.ndarray, " time"],
    middle: Float[np.ndarray, "time state"],
    band: Float[np.ndarray, "2 time state"],
    states: Sequence[str],
    *,
    clock: str,
    label: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Shares within the band of 90% of runs, or what `label` names within its 90% interval."""
    figure, ax = axes(ax)
    _lines(ax, times, middle, states)
    _bands(ax, times, band, states, "90% interval" if label else "90% of runs")
    _label(ax, clock, states, label)
    return figure


def _lines(ax: Axes, times: np.ndarray, shares: np.ndarray, states: Sequence[str]) -> None:
    rising, marker = np.argsort(times), "o" if len(times) <= 12 else None
    for own, state, colour in zip(shares[rising].T, states, state_colours(states), strict=True):
        ax.plot(np.asarray(times)[rising], own, color=colour, marker=marker, label=literal(state))


def _bands(
    ax: Axes, times: np.ndarray, band: np.ndarray, states: Sequence[str], meaning: str
) -> None:
    """Pale, with edges in their state's colour. Of many states, only the last leader has one."""
    rising, colours = np.argsort(times), [*enumerate(state_colours(states))]
    leader = band[:, rising[-1]].sum(0).argmax()
    for i, colour in colours if len(states) <= _MOST_BANDS else [colours[leader]]:
        x, ends = np.asarray(times)[rising], band[:, rising, i]
        ax.fill_between(x, *ends, color=colour, alpha=0.08, linewidth=0)
        ax.plot(x, ends.T, ":", color=colour, linewidth=1.1)
    ax.fill_between([], [], fc=to_rgba("black", 0.08), ec="black", linestyle=":", label=meaning)


def _label(ax: Axes, clock: str, states: Sequence[str], what: str | None = None) -> None:
    """A state's line has its name for a label, and the legend says what that means."""
    shares_over_time(ax, clock, what or "share of agents")
    key_above(ax, [*state_marks(states), *ax.get_legend_handles_labels()[0][len(states) :]])
