"""κ averaged over what each agent's own speakers may say, if they say it independently."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from meanfield.data.clocks import Clock
from meanfield.data.graphs.wiring import Wiring
from meanfield.dynamics.averaging.lattice import lattice, lattice_size
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.terms import Traits

_WIDTHS = (2, 4, 8, 16, 32, 64, 128)


class AgentChoice(NamedTuple):
    """How agents choose, with a value of each trait for each agent."""

    kernel: AbstractKernel
    u: ArrayLike
    traits: Traits

    def __call__(
        self, counts: Float[Array, "point member state"], agents: Int[np.ndarray | Array, " member"]
    ) -> Float[Array, "point from to member"]:
        points, members, k = counts.shape
        traits = {name: jnp.tile(values[agents], points) for name, values in self.traits.items()}
        chances = self.kernel.probabilities(counts.reshape(-1, k), self.u, traits)
        return jnp.moveaxis(chances.reshape(points, members, k, k), 1, -1)


class FewSpeakers(eqx.Module):
    """Agents who hear so few that every split of their speakers over the states is listed.

    Attributes:
        speakers: Filled up with one past the last agent, who adds to no count.
    """

    agents: Int[np.ndarray, " member"]
    degree: Float[np.ndarray, " member"]
    speakers: Int[np.ndarray, "slot member"]

    def tabulate(self, choice: AgentChoice) -> Float[Array, "point from to member"]:
        splits = lattice(len(self.speakers), len(choice.kernel.states))[:, None, :-1]
        # Splits of more speakers than an agent has are never reached.
        last = jnp.maximum(self.degree - splits.sum(-1), 0)[..., None]
        others = jnp.broadcast_to(splits, (*last.shape[:2], splits.shape[-1]))
        return choice(jnp.concatenate([others, last], axis=-1), self.agents)

    def __call__(self, table: PyTree, _: AgentChoice, said: Float[Array, "agent+1 state"]) -> Array:
        before = _parents(len(self.speakers), said.shape[1])

        def hear(chances: Array, one: Float[Array, "member state"]) -> tuple[PyTree, None]:
            padded = jnp.pad(chances, ((0, 1), (0, 0)))
            return sum(padded[rows] * one[:, s] for s, rows in enumerate(before)), None

        silence = jnp.zeros((len(table), len(self.agents))).at[0].set(1)
        chances = jax.lax.scan(hear, silence, said[self.speakers])[0]
        return (chances[:, None, None] * table).sum(0)


class ManySpeakers(eqx.Module):
    """Agents who hear many, by a rule that matches the mean and covariance of their counts.

    That covariance is a sum over pairs of states, c (e_a − e_b)(e_a − e_b)ᵀ with c = Σ ρ_a ρ_b.
    Each pair gets three points, which also match the fourth moment of a difference of rare events.

    Attributes:
        skew: 1, or the ratio by which a rougher rule moves its points, to show the error.
    """

    agents: Int[np.ndarray, " member"]
    speakers: Int[np.ndarray, " edge"]
    listeners: Int[np.ndarray, " edge"]
    skew: Float[np.ndarray, ""]

    def tabulate(self, _: AgentChoice) -> None:
        return None

    def __call__(self, _: None, choice: AgentChoice, said: Float[Array, "agent+1 state"]) -> Array:
        k, heard = said.shape[1], said[self.speakers]
        a, b = np.array(list(combinations(range(k), 2))).T
        parts = jnp.concatenate([heard, heard[:, a] * heard[:, b]], axis=1)
        sums = jax.ops.segment_sum(parts, self.listeners, len(self.agents), indices_are_sorted=True)
        mean, variance = sums[:, :k], sums[:, k:].T
        reach = jnp.sqrt(1 + 3 * variance)
        up, down = reach * self.skew, reach / self.skew
        steps = jnp.concatenate([up, -down])
        weights = jnp.tile(variance / (up + down), (2, 1)) / jnp.abs(steps)
        along = np.tile(np.eye(k)[a] - np.eye(k)[b], (2, 1))
        points = jnp.concatenate([mean[None], mean + steps[..., None] * along[:, None]])
        at = choice(points, self.agents)
        chances = jnp.maximum(at[0] + (weights[:, None, None] * (at[1:] - at[0])).sum(0), 0)
        return chances / chances.sum(1, keepdims=True)


class OneSpeaker(eqx.Module):
    """Agents who hear one of their speakers at a time, as on the edge clock."""

    degree: Float[np.ndarray, " agent"]
    speakers: Int[np.ndarray, " edge"]
    listeners: Int[np.ndarray, " edge"]

    def tabulate(self, choice: AgentChoice) -> Float[Array, "state from to agent"]:
        k, agents = len(choice.kernel.states), len(self.degree)
        return choice(jnp.broadcast_to(jnp.eye(k)[:, None], (k, agents, k)), jnp.arange(agents))

    def __call__(self, table: PyTree, _: AgentChoice, said: Float[Array, "agent+1 state"]) -> Array:
        totals = jax.ops.segment_sum(
            said[self.speakers], self.listeners, len(self.degree), indices_are_sorted=True
        )
        return ((totals.T / jnp.maximum(self.degree, 1))[:, None, None] * table).sum(0)


class Neighbourhoods(eqx.Module):
    """A network's agents, in groups that are each averaged in one way.

    Attributes:
        place: Where each agent stands among the members of all the groups.
    """

    groups: tuple[FewSpeakers | ManySpeakers | OneSpeaker, ...]
    place: Int[np.ndarray, " agent"]

    def tabulate(self, choice: AgentChoice) -> list[PyTree]:
        """All that does not depend on what is said."""
        return [group.tabulate(choice) for group in self.groups]

    def __call__(
        self, tables: Sequence[PyTree], choice: AgentChoice, said: Float[Array, "agent state"]
    ) -> Float[Array, "agent from to"]:
        """G of each agent."""
        said = jnp.concatenate([said, jnp.eye(said.shape[1])[-1:]])
        parts = [
            group(table, choice, said) for group, table in zip(self.groups, tables, strict=True)
        ]
        return jnp.moveaxis(jnp.concatenate(parts, axis=-1), -1, 0)[self.place]


def exact_widths(degrees: np.ndarray, k: int, each: float, total: float = np.inf) -> list[int]:
    """The sizes of the groups to sum exactly, within limits on one agent's work and on all rows."""
    widths, rows = [_WIDTHS[0]], 0
    for width in _WIDTHS[1:]:
        size = lattice_size(width, k)
        rows += size * int(((degrees > widths[-1]) & (degrees <= width)).sum())
        if widths[-1] >= degrees.max() or size * width > each or rows > total:
            break
        widths.append(width)
    return widths


def neighbourhoods(
    wiring: Wiring,
    clock: Clock,
    widths: Sequence[int],
    *,
    room: int | None = None,
    skew: float = 1.0,
) -> Neighbourhoods:
    """With `room`, all networks on these agents with no more speakers each have the same shapes."""
    return (
        _one_at_a_time(wiring, room) if clock.by_edge else _all_at_once(wiring, widths, room, skew)
    )


def _all_at_once(
    wiring: Wiring, widths: Sequence[int], room: int | None, skew: float
) -> Neighbourhoods:
    """Agents who hear all their speakers, summed exactly up to the last of `widths`."""
    degree, size = wiring.in_degree, len(wiring.agents)
    group = np.searchsorted(widths, degree)
    needed = np.unique(group) if room is None else range(np.searchsorted(widths, room) + 1)
    groups: list[FewSpeakers | ManySpeakers | OneSpeaker] = []
    place, seated = np.zeros(size, np.int32), 0
    for number in needed:
        members = np.flatnonzero(group == number)
        agents = members if room is None else _filled(members, size, 0)
        place[members], seated = seated + np.arange(len(members)), seated + len(agents)
        if number < len(widths):
            slots = np.arange(widths[number])[:, None]
            edges = np.where(slots < degree[agents], wiring.first[agents] + slots, -1)
            speakers = np.concatenate([wiring.speakers, [size]])[edges]
            groups.append(FewSpeakers(agents, degree[agents].astype(float), speakers))
        else:
            speakers = wiring.speakers[group[wiring.listeners] == number]
            listeners = np.repeat(np.arange(len(members)), degree[members])
            if room is not None:
                speakers, listeners = _roomy(speakers, listeners, size, room)
            groups.append(ManySpeakers(agents, speakers, listeners, np.array(skew)))
    return Neighbourhoods(tuple(groups), place)


def _one_at_a_time(wiring: Wiring, room: int | None) -> Neighbourhoods:
    """Agents who hear one speaker in each update."""
    size, edges = len(wiring.agents), (wiring.speakers, wiring.listeners)
    edges = edges if room is None else _roomy(*edges, size, room)
    return Neighbourhoods((OneSpeaker(wiring.in_degree.astype(float), *edges),), np.arange(size))


def _roomy(
    speakers: np.ndarray, listeners: np.ndarray, size: int, room: int
) -> tuple[np.ndarray, np.ndarray]:
    """A listener past the last is left out of every sum."""
    return _filled(speakers, size * room, 0), _filled(listeners, size * room, size)


def _filled(values: np.ndarray, length: int, fill: int) -> np.ndarray:
    return np.pad(values, (0, length - len(values)), constant_values=fill)


def _parents(width: int, k: int) -> list[np.ndarray]:
    """For each state, the split from which one more speaker in it leads to each split.

    The last state's count is whatever the others leave. One past the last split stands for none.
    """
    splits = lattice(width, k)[:, :-1]
    index = {tuple(split): i for i, split in enumerate(splits.tolist())}
    return [
        np.array([index.get(tuple(split), len(splits)) for split in (splits - step).tolist()])
        for step in np.eye(k, dtype=int)[:, :-1]
    ]
