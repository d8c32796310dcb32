"""Shares of states over time."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from meanfield.plots.style import axes, literal, state_colours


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
    rising = np.argsort(times)
    times, shares = np.asarray(times)[rising], shares[:, rising]
    for i, (state, colour) in enumerate(zip(states, state_colours(states), strict=True)):
        marker = "o" if len(times) <= 12 else None
        ax.plot(times, shares[..., i].mean(0), color=colour, marker=marker, label=literal(state))
        if len(shares) > 1:
            low, high = np.quantile(shares[..., i], [0.05, 0.95], axis=0)
            ax.fill_between(times, low, high, color=colour, alpha=0.18, linewidth=0)
    _label(ax, clock)
    return figure


def plot_both(
    times: Float[np.ndarray, " time"],
    mean_field: Float[np.ndarray, "time state"],
    simulated: Sequence[Float[np.ndarray, "time state"]],
    states: Sequence[str],
    *,
    clock: str,
    ax: Axes | None = None,
) -> Figure:
    """The mean field, beside the mean and the band of the simulated runs if there are any."""
    figure, ax = axes(ax)
    plot_shares(times, mean_field[None], states, clock=clock, ax=ax)
    if simulated:
        rising = np.argsort(times)
        mean, low, high = (values[rising].T for values in simulated)
        for i, colour in enumerate(state_colours(states)):
            ax.plot(times[rising], mean[i], "--", color=colour, linewidth=1.1)
            ax.fill_between(times[rising], low[i], high[i], color=colour, alpha=0.18, linewidth=0)
        ax.plot([], [], "k--", linewidth=1.1, label="simulated, with 90% band")
        _label(ax, clock)
    return figure


def plot_band(
    times: Float[np.ndarray, " time"],
    middle: Float[np.ndarray, "time state"],
    band: Float[np.ndarray, "2 time state"],
    states: Sequence[str],
    *,
    clock: str,
    label: str = "share of agents",
    ax: Axes | None = None,
) -> Figure:
    """A line for each state, within a band that is given."""
    figure, ax = axes(ax)
    plot_shares(times, middle[None], states, clock=clock, ax=ax)
    rising = np.argsort(times)
    for i, colour in enumerate(state_colours(states)):
        ax.fill_between(times[rising], *band[:, rising, i], color=colour, alpha=0.18, linewidth=0)
    ax.set_ylabel(label)
    return figure


def _label(ax: Axes, clock: str) -> None:
    ax.set_xlabel("round" if clock == "rounds" else "time (updates per agent)")
    if clock == "rounds":
        ax.locator_params(axis="x", integer=True)
    ax.set_ylabel("share of agents")
    ax.set_ylim(-0.02, 1.02)
    ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=6)
