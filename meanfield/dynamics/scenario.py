"""Who hears whom, the start, u, the clock and the stubborn: checked once, and then arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import ArrayLike, Bool, Float, Int

from meanfield.data.clocks import Clock
from meanfield.data.errors import InputError
from meanfield.data.graphs.wiring import Graph, Wiring, read_wiring
from meanfield.data.logs.roles import STUBBORN
from meanfield.data.tables import Table
from meanfield.dynamics.arguments import (
    Numbers,
    Start,
    as_grid,
    as_shares,
    as_times,
    check_kernel,
    state_index,
)
from meanfield.dynamics.controls import Control, Piecewise, check_traceable, control_at, piecewise
from meanfield.dynamics.population import Population, attributes_read, classify
from meanfield.dynamics.stubborn import Stubborn
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.options import OptionLogit
from meanfield.kernels.tracing import float64, is_staged, is_traced

ControlLike: TypeAlias = Numbers | Callable[[float], Numbers]
"""A number, one for each member of a batch, or a function of time."""


class AgentGraph(NamedTuple):
    """A scenario's agents, one by one.

    Attributes:
        classes: Each one's class in the population.
        free: Whether it may change, or is stubborn.
        given: 1 at its first state, unless that is drawn.
    """

    wiring: Wiring
    classes: Int[np.ndarray, " agent"]
    free: Bool[np.ndarray, " agent"]
    given: Float[np.ndarray, "agent state"]

    @classmethod
    def of(cls, population: Population, k: int) -> Self | None:
        """Those of the graph that a population came from, who all draw their first states."""
        wiring, classes = population.origin.wiring, population.origin.classes
        if wiring is None or classes is None:
            return None
        free = np.array([state is None for state in population.stubborn])[classes]
        return cls(wiring, classes, free, np.zeros((len(classes), k), np.int8))


@dataclass(frozen=True, eq=False)
class Scenario:
    """All that a closure needs beside a kernel.

    Attributes:
        start: Shares, perhaps for each class, or None for the kernel's first answers.
        u: One number, one for each member of a batch, or the caller's function of time.
        times: When to report, in the caller's order.
        is_traced: Whether this is inside the caller's `jit`, `vmap` or `grad`.
        agents: None if only the population is known.
        elapsed: The rounds before the start, which matter to agents who change over time.
    """

    population: Population
    clock: Clock
    start: Float[np.ndarray, "*class state"] | None
    u: np.ndarray | Callable[[float], Numbers]
    times: Float[np.ndarray, " time"]
    is_traced: bool
    agents: AgentGraph | None = None
    elapsed: int = 0

    @classmethod
    def on_population(
        cls,
        kernel: AbstractKernel,
        population: Population,
        start: Start,
        times: Numbers = 0.0,
        *,
        u: ControlLike = 0.0,
        clock: str | None = None,
    ) -> Self:
        """Check the arguments of `solve`."""
        check_kernel(kernel)
        if not isinstance(population, Population):
            raise InputError(
                f"population is a {type(population).__name__}. Build one with "
                "meanfield.Population.from_graph(graph, by=[...])."
            )
        shares = (
            None if start is None else as_shares(start, kernel.states, "start", len(population))
        )
        schedule = Clock.of(clock, kernel.clock)
        asked, control = as_times(times, schedule), u if callable(u) else as_grid(u, "u")
        first = control_at(control, 0.0) if callable(control) else control
        traced = is_staged(kernel, population, shares, asked, first)
        agents = AgentGraph.of(population, len(kernel.states))
        return cls(population, schedule, shares, control, asked, traced, agents)

    @classmethod
    def on_graph(
        cls,
        kernel: AbstractKernel,
        graph: Graph,
        start: Start,
        times: Numbers,
        *,
        u: ControlLike = 0.0,
        clock: str | None = None,
        stubborn: Stubborn = None,
        nodes: Table | None = None,
        by: Sequence[str] | None = None,
    ) -> Self:
        """Check the arguments of `simulate`. By default, classes are by what the kernel reads."""
        check_kernel(kernel)
        wiring = read_wiring(graph, nodes)
        if by is None:
            by = attributes_read(wiring, kernel, kernel.initial if start is None else None)
        population, states = classify(wiring, by, stubborn)[0], kernel.states
        if not (isinstance(start, Mapping | pd.Series) and _names_nodes(start, states)):
            return cls.on_population(kernel, population, start, times, u=u, clock=clock)
        scenario = cls.on_population(kernel, population, states[0], times, u=u, clock=clock)
        given = _first_states(start, wiring, states, scenario.graph.free)
        return replace(scenario, agents=scenario.graph._replace(given=given))

    @property
    def graph(self) -> AgentGraph:
        if self.agents is None:
            raise InputError("this needs to know who hears whom. Give a graph, not a population.")
        return self.agents

    def held(self, states: Sequence[str]) -> Int[np.ndarray, " agent"]:
        """The state that each agent is held in, or −1."""
        held = [state_index(s, states, STUBBORN) if s else -1 for s in self.population.stubborn]
        return np.array(held)[self.graph.classes]

    def options_of(self, kernel: AbstractKernel) -> OptionLogit | None:
        """The kernel's `options`, if its runs here are over those. They were learnt in rounds."""
        is_possible = self.clock.in_rounds and self.agents is not None and not self.is_traced
        return kernel.options if is_possible else None

    @cached_property
    def rising(self) -> tuple[Float[np.ndarray, " time"], Int[np.ndarray, " time"]]:
        """The times in rising order, and where each of the caller's stands among them."""
        if is_traced(self.times):
            return jnp.sort(self.times), jnp.argsort(jnp.argsort(self.times))  # type: ignore[return-value]
        return np.unique(self.times, return_inverse=True)

    @cached_property
    def control(self) -> Control | None:
        """u(t) as compiled code can run it, or None if u is constant."""
        if not callable(self.u):
            return None
        if self.is_traced:
            return check_traceable(self.u)
        with float64():
            return piecewise(self.u, self.times.max(), self.clock)

    @property
    def u_span(self) -> np.ndarray | None:
        """The values of u that will be met, or None for a function that is being traced."""
        if not callable(self.u):
            return self.u
        return self.control.span() if isinstance(self.control, Piecewise) else None

    @property
    def constant_u(self) -> ArrayLike:
        """Each member's own u. It is 0 where `control` takes its place."""
        return np.zeros(()) if callable(self.u) else self.u


def no_start(states: Sequence[str]) -> InputError:
    """The error for a kernel that needs a start and was given none."""
    return InputError(
        "start is needed, because the kernel has no rule for first answers. Give the share of "
        f'each state, as in --start {states[0]}=1, or start={{"{states[0]}": 1.0}} in Python.'
    )


def _names_nodes(start: Mapping | pd.Series, states: Sequence[str]) -> bool:
    """Whether a start is `{node: state}`, and not `{state: share}`."""
    pairs = list(start.items())
    if any(isinstance(value, str) for _, value in pairs):
        return True
    return any(str(key) not in states for key, _ in pairs) and all(
        str(value) in states for _, value in pairs
    )


def _first_states(
    start: Mapping | pd.Series, wiring: Wiring, states: Sequence[str], free: np.ndarray
) -> Float[np.ndarray, "agent state"]:
    given = np.zeros((len(free), len(states)), np.int8)
    for node, state in start.items():
        agent = wiring.position(node, "start")
        given[agent] = np.arange(len(states)) == state_index(state, states, "start")
    if (missing := free & ~given.any(1)).any():
        node = wiring.agents[int(missing.argmax())]
        raise InputError(f'start gives no state for node "{node}". Give one for every node.')
    return given
