"""The report's figures, as images to embed.

Each is one small panel, so that a narrow screen can stack them. Captions and keys are left to the
page, which keeps users' text out of the images.
"""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any

import matplotlib.style
import networkx as nx
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from meanfield.plots.forecasts import plot_forecast
from meanfield.plots.network import layout, plot_network
from meanfield.plots.shares import plot_shares
from meanfield.plots.style import state_colours
from meanfield.report.analysis import Analysis, Network
from meanfield.report.outlook import Diagram, Outlook
from meanfield.report.runs import sample, spaced
from meanfield.report.scores import score

MOST_AGENTS = 300
_MOST_PANELS = 12
_INK = "#444444"
_STYLE: Any = {
    "font.size": 8.5,
    "svg.hashsalt": "meanfield",
    **dict.fromkeys(["axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"], _INK),
}


@dataclass(frozen=True)
class Panel:
    """An image as a data address, and what to print with it."""

    image: str
    title: str
    note: str = ""


def run_panels(found: Analysis) -> list[Panel]:
    """A sample of the held-out runs with their forecasts, or else of runs as observed."""
    states, clock = found.log.states, found.log.clock or "node"
    panels = []
    if found.held_out is None:
        for run in sample(list(found.observed), _MOST_PANELS):
            shares = found.observed[run].iloc[spaced(len(found.observed[run]), 200)]
            draw = partial(plot_shares, shares.index, shares.to_numpy()[None], states, clock=clock)
            panels.append(Panel(_image(draw, 3.0, 2.4), run))
        return panels
    for one in sample(found.held_out.forecasts, _MOST_PANELS):
        curves = one.observed, one.mean_field, one.simulator, one.band
        image = _image(partial(plot_forecast, one.times, *curves, states, clock=clock), 2.6, 2.1)
        errors = score([one]).iloc[0]
        note = f"Error: mean field {errors['mean_field']:.3f}, simulator {errors['simulator']:.3f}"
        panels.append(Panel(image, one.run, note))
    return panels


def diagram_panels(outlook: Outlook) -> list[Panel]:
    """Each question's equilibria, with the observed final shares."""
    return [
        Panel(
            _image(partial(_draw_diagram, diagram, outlook.measured), 3.3, 2.7),
            "Equilibria" if diagram.question is None else f"Question: {diagram.question}",
            diagram.sweep.hysteresis,
        )
        for diagram in outlook.diagrams
    ]


def network_panels(network: Network, states: tuple[str, ...], unit: str) -> list[Panel]:
    """The network at its first and last times, laid out alike."""
    graph = _around_hub(network.graph)
    places = layout(graph)
    panels = []
    for time, held in network.states.items():
        answers = list(held.values())
        counts = ", ".join(f"{answers.count(state):,} {state}" for state in states)
        image = _image(partial(plot_network, graph, places, held, states), 4.6, 4.2)
        panels.append(Panel(image, f"{unit.capitalize()} {time:g}", counts))
    return panels


def _draw_diagram(diagram: Diagram, measured: tuple[float, float], *, ax: Axes) -> None:
    diagram.sweep.plot(ax, measured=measured)
    states, final = diagram.sweep.states, diagram.final
    for state, colour in zip(states, state_colours(states), strict=True):
        ax.scatter(
            final.index, final[state], 22, colour, ec="white", lw=0.5, zorder=4, clip_on=False
        )


def _around_hub(graph: nx.DiGraph) -> nx.DiGraph:
    """The whole graph, or as much as is legible, from the most heard agent outwards."""
    if len(graph) <= MOST_AGENTS:
        return graph
    hub = max(graph, key=graph.out_degree)
    near = dict.fromkeys(chain(*nx.bfs_layers(graph.to_undirected(as_view=True), hub), graph))
    kept = dict.fromkeys(islice(near, MOST_AGENTS))
    part = nx.DiGraph()
    part.add_nodes_from(kept)
    part.add_edges_from(edge for edge in graph.edges(kept) if edge[1] in kept)
    return part


def _image(draw: Callable[..., object], width: float, height: float) -> str:
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure((width, height), layout="constrained")
        ax = figure.subplots()
        draw(ax=ax)
        if legend := ax.get_legend():
            legend.remove()
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
