"""A design as the compiled random process takes it, and its runs under one kernel.

A class is a kind of agent and a degree, so that all networks on the same agents share their code.
"""

from dataclasses import replace
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from meanfield.data.clocks import Clock
from meanfield.data.graphs.wiring import Wiring
from meanfield.dynamics.controls import Control
from meanfield.dynamics.process.chain import Chain, Edges
from meanfield.dynamics.process.lookup import Index, Lookup, index
from meanfield.dynamics.process.runs import run_chain
from meanfield.dynamics.scenario import Scenario
from meanfield.dynamics.setting import BatchMember
from meanfield.forecasting.roles import Roles
from meanfield.stats.orders import shuffled

MOST_LISTED = 16


class StepFunction(eqx.Module):
    """u(t), constant from each start to the next."""

    values: Float[np.ndarray, " piece"]
    starts: Float[np.ndarray, " piece"]

    def __call__(self, t: ArrayLike) -> ArrayLike:
        return self.values[jnp.searchsorted(self.starts[1:], t + 1e-9, side="right")]


class Links(NamedTuple):
    """All that differs between two graphs on the same agents. The first two are a `Chain`'s."""

    edges: Edges | None
    stops: Int[np.ndarray, " time"]
    degree: Int[np.ndarray, " agent"]


class Stage(NamedTuple):
    """The rest of a design. The chain lacks what differs between graphs, kernels and runs."""

    chain: Chain
    listed: Index
    classes: Int[np.ndarray, "kind degree"]


class Runs(NamedTuple):
    """Several runs under each kernel. `kinds` is None if all runs have those of the chain."""

    member: BatchMember
    kinds: Int[np.ndarray, "*member run agent"] | None
    seeds: Int[np.ndarray, "*member run 2"]


def degrees_of(clock: Clock) -> Int[np.ndarray, " degree"]:
    """Those that have a class. The last stands for all that are higher too."""
    return np.arange(2 if clock.by_edge else MOST_LISTED + 2)


def links_of(wiring: Wiring, clock: Clock, times: np.ndarray, room: int | None = None) -> Links:
    """A graph's arrays, with `room` for at least so many edges."""
    stops = clock.steps(times, len(wiring.agents), wiring.edges)
    return Links(Edges.of(wiring, room), stops, np.minimum(wiring.in_degree, degrees_of(clock)[-1]))


def stage_of(
    scenario: Scenario,
    roles: Roles,
    control: Control,
    drawn: tuple[str, ...],
    is_listed: Bool[np.ndarray, " degree"],
    degree: Int[np.ndarray, " agent"],
) -> Stage:
    """With a table of κ for the degrees that are listed, if u has a few values to list it at."""
    degrees, (kinds, k) = degrees_of(scenario.clock), roles.initial.held.shape
    is_listed = is_listed & (degrees <= MOST_LISTED)
    is_listed &= isinstance(control, StepFunction) and not drawn
    listed = index(k, np.tile(degrees, kinds), np.tile(np.where(is_listed, np.inf, 0), kinds))
    classes = np.arange(kinds * len(degrees), dtype=np.int32).reshape(kinds, -1)
    # Single updates need no list of the agents, so all networks can share their compiled code.
    unlisted = np.zeros(1, np.int32) if is_listed.any() else None
    if scenario.clock.at_once:
        unlisted = listed.unlisted(classes.T[degree])
    traits, initial = jax.tree.map(
        lambda x: x.repeat(len(degrees), axis=0), (roles.traits, roles.initial)
    )
    graph = scenario.graph
    per_class = scenario.start is not None and scenario.start.ndim == 2
    chain = Chain(
        scenario.clock,
        drawn,
        edges=None,
        classes=roles.kind[0, 0],
        given=np.asarray(scenario.start)[graph.classes] if per_class else graph.given,
        traits=traits,
        begin=initial,
        control=control,
        stops=np.zeros(0, np.int32),
        unlisted=unlisted,
    )
    return Stage(chain, listed, classes)


def deal(
    roles: Roles, shape: tuple[int, int], rng: np.random.Generator
) -> Int[np.ndarray, "member run agent"]:
    """Each run's agents get the profiles in their shares, as nearly as whole agents go."""
    whole = (*shape, roles.kind.shape[-1])
    if len(roles.deals.shares) == 1:
        return np.broadcast_to(0, whole)
    is_dealt = (roles.kind[0] != roles.kind[0, 0]).any(0)
    ranks = (shuffled(is_dealt, whole, rng) + rng.random((*shape, 1))) / max(is_dealt.sum(), 1)
    return np.searchsorted(np.cumsum(roles.deals.shares)[:-1], ranks, side="right")


def perform(
    design: tuple[Stage, Links], runs: Runs
) -> tuple[Int[Array, "run time state"], Bool[Array, " run"]]:
    """How many of those who count hold each state, and whether every chance used was finite."""
    (stage, (edges, stops, degree)), (member, kinds, seeds) = design, runs
    chain, listed = stage.chain, stage.listed
    classes = stage.classes[chain.classes[None] if kinds is None else kinds, degree].T
    chain = replace(chain, edges=edges, stops=stops, classes=classes)
    # Nothing is listed for a mixed logit, yet its empty table still asks for the draws.
    traits = {**chain.traits, **dict.fromkeys(chain.drawn, jnp.zeros(len(listed.first_row)))}
    levels = chain.control.values if isinstance(chain.control, StepFunction) else jnp.zeros(1)
    pages = jax.vmap(lambda u: listed.filled(member.kernel, u, traits, jnp))(levels)
    table = pages.table.swapaxes(0, 1).reshape(chain.k - 1, -1)
    chain = replace(chain, lookup=Lookup(listed.first_row, table, jnp.all(pages.is_finite)))
    if isinstance(chain.control, StepFunction):
        firsts = jnp.arange(len(levels), dtype=jnp.int32) * pages.table.shape[-1]
        chain = replace(chain, page=replace(chain.control, values=firsts))
    tallies = run_chain(chain, (member, seeds))
    return tallies.totals if tallies.weighted is None else tallies.weighted, tallies.sound
