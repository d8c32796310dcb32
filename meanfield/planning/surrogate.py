"""The per-agent mean field as a quick, smooth guide for a search."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from meanfield.data.errors import SolverError
from meanfield.data.graphs.wiring import Wiring
from meanfield.dynamics.accuracy import OVERFLOW
from meanfield.dynamics.averaging.speakers import Neighbourhoods, exact_widths, neighbourhoods
from meanfield.dynamics.closures.per_agent import AgentField, edge_shares
from meanfield.dynamics.setting import BatchMember
from meanfield.dynamics.stepping import euler
from meanfield.forecasting.designs import Design
from meanfield.kernels.devices import compiled
from meanfield.kernels.tracing import float64
from meanfield.planning.problem import Problem

# Steps of the exact sum for one agent, and agents and edges times steps over a whole search.
_MOST_STEPS, _WORK = 400, 1.8e7
_MOST_PADDED = 2e5
_FEWEST_EVALUATIONS, _MOST_EVALUATIONS = 12, 300
_LONGEST_STEP, _MOST_TIME_STEPS = 0.5, 40
# Past this much work in one evaluation, its reverse pass repeats each step rather than store it.
_MOST_STORED = 2.5e6


class Gradient(NamedTuple):
    """What the mean field says of one design.

    Attributes:
        share: The first state's share at the end.
        slopes: What changing each agent adds to it. That is exact for the agent itself, and of
            first order in what others hear from it.
        said: How much of the time each agent holds the first state.
    """

    share: float
    slopes: Float[np.ndarray, " agent"]
    said: Float[np.ndarray, " agent"]


class Surrogate:
    """Each agent is, with some chance, as it would be under an alternative.

    One reverse pass through the equations then weighs the alternative for all agents at once.
    It is a guide only: time is stepped coarsely, and a mixed logit's draws are 0.

    Args:
        room: The most speakers that an agent has in any network to be evaluated, if that varies.

    Attributes:
        evaluations: How many evaluations a search can afford.
    """

    def __init__(self, problem: Problem, design: Design, room: int | None = None) -> None:
        self._problem, self._room, roles = problem, room, problem.roles
        degrees = design.wiring.in_degree if room is None else np.array([room])
        # Where the graph varies every agent pays for the widest sum, so a large one has it short.
        most = _MOST_STEPS if room is None else min(_MOST_STEPS, _MOST_PADDED / problem.agents)
        widths = exact_widths(degrees, len(problem.kernel.states), most)
        self._widths = widths if room is None else widths[-1:]
        steps = min(math.ceil(problem.until / _LONGEST_STEP), _MOST_TIME_STEPS)
        self._steps = int(problem.until) if problem.clock.in_rounds else steps
        edges = len(design.wiring.speakers) if room is None else problem.agents * room
        work = (problem.agents + edges) * self._steps * 2 * len(roles.deals.shares)
        members = problem.typical(int(np.clip(_WORK / work / 50, 1, 8)))
        self._members = members._replace(u=members.u + design.u[0])
        self.evaluations = int(
            np.clip(_WORK / work / len(members.u), _FEWEST_EVALUATIONS, _MOST_EVALUATIONS)
        )
        self._repeats = work > _MOST_STORED
        degrees = design.wiring.in_degree
        self._own = self._heard(design.wiring), problem.clock.rates(degrees, degrees.mean())

    def changing(self, changed: Float[np.ndarray, " agent"]) -> Gradient:
        """The network in which each agent has the plan's change with this chance."""
        return self._evaluate(*self._own, self._problem.roles.kind, changed)

    def rewiring(self, wiring: Wiring, other: Wiring | None = None) -> Gradient:
        """One network, and what each agent would add by hearing its speakers in the other.

        With no other, the slopes are 0 and cost nothing.
        """
        problem, each = self._problem, [wiring] if other is None else [wiring, other]
        degrees = np.stack([one.in_degree for one in each])
        rates = problem.clock.rates(degrees, max(degrees[0].mean(), 1))
        stacked = jax.tree.map(lambda *x: np.stack(x), *map(self._heard, each))
        deals = len(problem.roles.deals.shares)
        heard, rates = jax.tree.map(lambda x: x.repeat(deals, axis=0), (stacked, rates))
        kind = problem.roles.kind[[0] * len(each)]
        return self._evaluate(heard, rates, kind, np.zeros(problem.agents))

    def _heard(self, wiring: Wiring) -> Neighbourhoods:
        return neighbourhoods(wiring, self._problem.clock, self._widths, room=self._room)

    def _evaluate(
        self, heard: Neighbourhoods, rates: np.ndarray, kind: np.ndarray, changed: np.ndarray
    ) -> Gradient:
        problem, roles = self._problem, self._problem.roles
        kind = kind.reshape(-1, problem.agents)
        drawn = np.zeros(len(roles.initial.held))
        traits = {**roles.traits, **dict.fromkeys(getattr(problem.kernel, "draws", ()), drawn)}
        sent, given = edge_shares(problem.wiring), problem.scenario.graph.given
        field = heard, kind, rates, sent, given, traits, roles.initial
        timing = self._steps, self._repeats, problem.until / self._steps
        with float64():
            deals = np.array(roles.deals.shares)
            gradient = compiled(_gradient, static=("steps", "checkpoint"))
            found = gradient(*timing, changed.astype(float), field, deals, self._members)
            share, slopes, said = map(np.asarray, found)
        if not np.isfinite(share):
            raise SolverError(f"planning failed: {OVERFLOW}")
        return Gradient(float(share), np.nan_to_num(slopes), said)


def _gradient(
    steps: int,
    checkpoint: bool,
    step: float,
    changed: Float[Array, " agent"],
    field: tuple,
    deals: Float[Array, " deal"],
    members: BatchMember,
) -> tuple[Array, Array, Array]:
    alternatives = len(field[1]) // len(deals)

    def end(changed: Array, member: BatchMember) -> tuple[Array, Array]:
        weight = jnp.stack([1 - changed, changed])[:alternatives, None] * deals[:, None]
        model = AgentField.of(weight.reshape(-1, len(changed)), *field)  # type: ignore[arg-type]
        is_rewired = alternatives > 1 and model.heard.place.ndim == 2
        drift = (_drift_unchanged if is_rewired else _drift)(model, member)
        # No agent updates more than once in a step, or a hub's chances would overshoot.
        span = jnp.minimum(step, 1 / jnp.maximum(model.rate, 1e-9))[:, None]
        rho, said = euler(
            lambda _, rho: span * drift(rho),
            model.begin(member.start, member.u),
            steps,
            lambda said, _, rho: said + model.reported(rho)[:, 0] / steps,
            jnp.zeros(len(changed)),
            checkpoint=checkpoint,
        )
        return rho[:, 0] @ model.agent_share, said

    def one(member: BatchMember) -> tuple[Array, Array, Array]:
        if alternatives == 1:
            share, said = end(changed, member)
            return share, 0 * changed, said
        (share, said), slopes = jax.value_and_grad(end, has_aux=True)(changed, member)
        return share, slopes, said

    return jax.tree.map(lambda x: x.mean(0), jax.lax.map(one, members))


def _drift(model: AgentField, member: BatchMember) -> Callable[..., Array]:
    return partial(model.drift, tables=model.tabulate(member.kernel, member.u))


def _drift_unchanged(model: AgentField, member: BatchMember) -> Callable[..., Array]:
    """Where nobody is changed, nobody hears the alternative, so the reverse pass can skip it."""
    half = len(model.kind) // 2
    own, other = (_drift(model.layers(rows), member) for rows in (np.s_[:half], np.s_[half:]))

    def drift(rho: Array) -> Array:
        said, (first, second) = model.reported(rho), jnp.split(rho, 2)
        unheard = jax.lax.stop_gradient(other(second, said=said))
        return jnp.concatenate([own(first, said=said), unheard])

    return drift
