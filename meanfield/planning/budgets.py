"""How many edges a plan may use, in all and for one listener."""

import math
from numbers import Integral
from typing import Any

from meanfield.data.errors import InputError, at_most
from meanfield.data.graphs.wiring import Graph, Wiring, read_wiring, unlinked
from meanfield.data.tables import Table
from meanfield.dynamics.arguments import as_whole
from meanfield.dynamics.extrapolation import fitted_range
from meanfield.forecasting.designs import Design
from meanfield.planning.costs import Prices
from meanfield.planning.learning.space import Space
from meanfield.planning.problem import Problem, one_number

_USUAL_ROOM, _MOST_SLOTS = 8, 10**7


def agents_of(graph: Graph | int, nodes: Table | None) -> Wiring:
    """The agents who are to be wired. A number stands for so many with no edges."""
    if isinstance(graph, Integral):
        graph = unlinked(as_whole(graph, "the number of agents", 1))
    if len((wiring := read_wiring(graph, nodes)).agents) < 2:
        raise InputError("one agent has nobody to hear. Give at least two.")
    return wiring


def space_of(
    wiring: Wiring, edges: Any, most_speakers: Any, two_way: bool, problems: list[Problem]
) -> Space:
    """The graphs that are allowed. With no budget, as many edges as `wiring` has, or else any."""
    agents = len(wiring.agents)
    budget = len(wiring.speakers) or agents**2 if edges is None else as_whole(edges, "edges", 0)
    budget = min(budget, agents**2)
    if most_speakers is not None:
        room = as_whole(most_speakers, "most_speakers", 1)
    else:
        fitted = (fitted_range(one.kernel, "degree") for one in problems if not one.clock.by_edge)
        usual = max(_USUAL_ROOM, 2 * math.ceil(budget / agents))
        room = max(min([usual, *(int(own[1]) for own in fitted if own)]), 1)
    room = min(room, agents - 1)
    at_most(agents * room, _MOST_SLOTS, "Agents × most_speakers to wire", "Lower most_speakers.")
    return Space(wiring, min(budget, agents * room), room, bool(two_way))


def edges_for(problem: Problem, given: Design, tokens: Any, rates: Prices | None) -> int:
    """The most edges that a run of so many tokens can have."""
    if rates is None:
        raise InputError("the kernel does not say what a decision costs. Give prices, or edges.")
    alone, one = (rates.of_run(problem, count, given.u[0], problem.until) for count in (0, 1))
    if one <= alone:
        raise InputError("on this clock or at these prices, edges cost no tokens. Give edges.")
    if (tokens := one_number(tokens, "tokens")) < alone:
        raise InputError(
            f"tokens is {tokens:,.0f}, but these agents take {alone:,.0f} with no edges at all. "
            "Give more, or fewer agents or rounds."
        )
    return math.floor(min((tokens - alone) / (one - alone) + 1e-9, problem.agents**2))
