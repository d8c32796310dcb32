"""The mean field with one ρ for each agent, who hears its own speakers as if independent."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from meanfield.data.graphs.wiring import Wiring
from meanfield.dynamics.averaging.averager import Order
from meanfield.dynamics.averaging.speakers import (
    AgentChoice,
    Neighbourhoods,
    exact_widths,
    neighbourhoods,
)
from meanfield.dynamics.closures.base import AbstractClosure, AbstractEquations, Shares
from meanfield.dynamics.setting import BatchMember, InitialState
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.terms import Traits

# For the exact sums: steps for one agent, and numbers in all the tables.
_MOST_STEPS, _MOST_NUMBERS = 20_000, 2**24
_ROUGH = 1.5


class AgentField(AbstractEquations):
    """A class for each layer and agent.

    A layer is one thing that an agent may be for a whole run: a mixed logit's draw, a trait that
    is dealt at random, or a change that a planner weighs. Listeners hear the layers' mixture.

    Attributes:
        heard: One for all layers, or one for each along a leading axis.
        kind: The row of `traits` and of `initial` that each agent has in each layer.
        weight: The chance that the agent is of that layer.
        given: 1 at its first state, unless `initial` decides.
    """

    heard: Neighbourhoods
    kind: Int[np.ndarray, "layer agent"]
    weight: Float[np.ndarray, "layer agent"]
    given: Float[np.ndarray, "agent state"]
    traits: Traits
    initial: InitialState

    @classmethod
    def of(
        cls,
        weight: Float[np.ndarray, "layer agent"],
        heard: Neighbourhoods,
        kind: Int[np.ndarray, "layer agent"],
        rates: Float[np.ndarray, "*layer agent"],
        sent: Float[np.ndarray, " agent"],
        given: Float[np.ndarray, "agent state"],
        traits: Traits,
        initial: InitialState,
    ) -> Self:
        """`rates` are those of free agents, and `sent` is each one's share of the edges."""
        shares = weight.ravel() / len(given), (weight * sent).ravel()
        rate = (rates * (initial.held.sum(1) == 0)[kind]).ravel()
        return cls(*shares, rate, heard, kind, weight, given, traits, initial)

    def layers(self, rows: slice) -> Self:
        """Some of the layers, if each has its own `heard`."""
        own = self.agent_share, self.edge_share, self.rate
        agents, edges, rate = (x.reshape(self.kind.shape)[rows].ravel() for x in own)
        heard, kind, weight = jax.tree.map(lambda x: x[rows], (self.heard, self.kind, self.weight))
        shared = self.given, self.traits, self.initial
        return type(self)(agents, edges, rate, heard, kind, weight, *shared)

    @property
    def work(self) -> int:
        return _MOST_NUMBERS

    def begin(self, start: PyTree, u: ArrayLike) -> Shares:
        rho = self.initial(start, u)[self.kind]
        is_given = ((self.initial.held.sum(1) == 0)[self.kind] & self.given.any(1))[..., None]
        rho = jnp.where(is_given, self.given, rho)
        return rho.reshape(-1, rho.shape[-1])

    def tabulate(self, kernel: AbstractKernel, u: ArrayLike) -> PyTree:
        traits = {name: values[self.kind] for name, values in self.traits.items()}

        def layer(heard: Neighbourhoods, own: Traits, _: None) -> PyTree:
            return heard.tabulate(AgentChoice(kernel, u, own))

        return kernel, u, traits, self._by_layer(layer, traits, None)

    def moves(
        self, rho: Shares, tables: PyTree, said: Float[Array, "agent state"] | None = None
    ) -> Float[Array, "class from to"]:
        """`said` is what is heard, if it is not what these agents say."""
        kernel, u, traits, listed = tables
        said = self.reported(rho) if said is None else said
        # Renormalised because round-off off the simplex grows at a rate equal to the degree.
        said = said / said.sum(-1, keepdims=True)

        def layer(heard: Neighbourhoods, own: Traits, table: PyTree) -> Array:
            return heard(table, AgentChoice(kernel, u, own), said)

        return self._by_layer(layer, traits, listed).reshape(*rho.shape, -1)

    def drift(self, rho: Shares, tables: PyTree, said: Array | None = None) -> Shares:
        moves = self.moves(rho, tables, said)
        return self.rate[:, None] * ((rho[..., None] * moves).sum(1) - rho)

    def reported(self, rho: Float[Array, "*time class state"]) -> Float[Array, "*time agent state"]:
        layers = rho.reshape(*rho.shape[:-2], *self.kind.shape, -1)
        return (layers * self.weight[..., None]).sum(-3)

    def _by_layer(self, function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
        axis = 0 if self.heard.place.ndim == 2 else None
        mapped = jax.vmap(function, in_axes=(axis, 0, 0), axis_size=len(self.kind))
        return mapped(self.heard, *arguments)


@dataclass(frozen=True)
class PerAgentClosure(AbstractClosure):
    """Its order is the most speakers that are summed exactly, which memory decides."""

    name, verb, noun, step_tolerance = "per-agent", "solve_agents", "agents", 0.1

    @property
    def classes(self) -> int:
        return len(self.setting.scenario.graph.classes)

    def equations(
        self, order: Order, *, rough: bool = False, same_draws: bool = False
    ) -> AgentField:
        setting, (wiring, classes, _, given) = self.setting, self.setting.scenario.graph
        heard = neighbourhoods(wiring, setting.clock, self._widths, skew=_ROUGH if rough else 1.0)
        weights, degrees = setting.draw_weights, wiring.in_degree
        kind = classes * len(weights) + np.arange(len(weights))[:, None]
        weight = np.broadcast_to(weights[:, None], kind.shape)
        rates, sent = setting.clock.rates(degrees, degrees.mean()), edge_shares(wiring)
        return AgentField.of(
            weight, heard, kind, rates, sent, given, setting.traits, setting.initial
        )

    def choose_order(
        self, members: BatchMember, target: float, fixed: Order | None, above: int = 0
    ) -> tuple[Order, float]:
        """The error of a hub's average is known only by solving again, which any above 0 asks."""
        order = self.traced_order(fixed)
        return order, 4 * self.setting.draws_error + 1e-14 * (order != "exact")

    def traced_order(self, fixed: Order | None) -> Order:
        return "exact" if max(self.setting.heard) <= self._widths[-1] else self._widths[-1]

    @cached_property
    def _widths(self) -> list[int]:
        setting = self.setting
        rows = _MOST_NUMBERS / (len(setting.draw_weights) * setting.k**2)
        return exact_widths(setting.scenario.graph.wiring.in_degree, setting.k, _MOST_STEPS, rows)


def edge_shares(wiring: Wiring) -> Float[np.ndarray, " agent"]:
    """The share of the edges that each agent sends. Without edges, any weights will do."""
    sent = wiring.out_degree + (not len(wiring.speakers))
    return sent / sent.sum()
