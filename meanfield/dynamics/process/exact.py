"""The exact chain of counts, for a group in which everyone hears everyone else.

Agents of one class are then exchangeable, so how many of each class hold each state is a Markov
chain. Its whole distribution is carried forward, with no sampling and nothing to compile.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int
from scipy import fft, sparse

from meanfield.data.clocks import Clock
from meanfield.dynamics.averaging.lattice import lattice, lattice_size
from meanfield.dynamics.batches import take
from meanfield.dynamics.scenario import Scenario
from meanfield.dynamics.setting import Setting
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.mixed import Mixed
from meanfield.kernels.terms import Traits

# Work is counted in products of two numbers, of which a core makes about 10⁹ in a second.
MOST_WORK = 5e8
_PER_CALL, _PER_CHAIN, _PER_WAVE, _PER_MOVE = 5e3, 1e6, 30, 100
_MOST_NUMBERS = 2**24
_AT_ONCE = 2**15

Distribution = Float[np.ndarray, " vector"]


class ExchangeableGroup(NamedTuple):
    """Classes of agents who all hear each other.

    Attributes:
        held: 1 at the state in which a stubborn class is held, and otherwise 0.
    """

    sizes: Int[np.ndarray, " class"]
    held: Float[np.ndarray, "class state"]
    traits: Traits

    @classmethod
    def of(cls, setting: Setting) -> Self:
        sizes = np.bincount(setting.scenario.graph.classes, minlength=len(setting.population))
        return cls(sizes, setting.held, setting.traits)

    @property
    def free(self) -> list[int]:
        """The classes whose counts can change."""
        return np.flatnonzero((self.sizes > 0) & ~self.held.any(1)).tolist()

    def work(self, clock: Clock, until: float) -> float:
        """What one kernel's chain costs up to this time. Infinite if it would not fit in memory."""
        k, sizes = self.held.shape[1], self.sizes[self.free].tolist()
        vectors = math.prod(lattice_size(size, k) for size in sizes)
        waves, moves = sum((size + 1) ** (k - 1) for size in sizes), len(sizes) * k**2
        row = vectors if clock.at_once else moves
        if max(waves, vectors * row, vectors * self.held.size) > _MOST_NUMBERS:
            return math.inf
        steps = until * (1 if clock.at_once else int(self.sizes.sum()))
        building = vectors * moves * _PER_MOVE + waves * k * _PER_WAVE * vectors**clock.at_once
        return _PER_CHAIN + building + steps * (_PER_CALL + vectors * row)


class CountChain:
    """The counts of a group under one kernel and a constant u.

    Attributes:
        counts: Every way in which the agents can hold the states.
    """

    def __init__(
        self, kernel: AbstractKernel, u: float, clock: Clock, group: ExchangeableGroup
    ) -> None:
        self._kernel, self._u, self._clock, self._group = kernel, u, clock, group
        self._agents, k = int(group.sizes.sum()), len(kernel.states)
        self._splits = [lattice(group.sizes[c], k) for c in group.free]
        # Each vector's row among the splits of each free class.
        shape = [len(splits) for splits in self._splits]
        self._rows = np.indices(shape).reshape(len(shape), math.prod(shape))
        fixed = (group.sizes[:, None] * group.held).astype(int)
        self.counts: Int[np.ndarray, "vector class state"] = np.tile(
            fixed, (math.prod(shape), 1, 1)
        )
        for c, splits, rows in zip(group.free, self._splits, self._rows, strict=True):
            self.counts[:, c] = splits[rows]

    @cached_property
    def shares(self) -> Float[np.ndarray, "vector state"]:
        """Of all agents, the stubborn ones too."""
        return self.counts.sum(1) / self._agents

    def drawn(self, start: Float[np.ndarray, "class state"]) -> Distribution:
        """The distribution when each free agent draws its state with its class's chances."""
        sizes = self._group.sizes
        each = [_sum_of_draws(sizes[None, [c]], start[None, [c]]) for c in self._group.free]
        return reduce(_row_products, each, np.ones((1, 1)))[0]

    def given(
        self, classes: Int[np.ndarray, " agent"], holds: Int[np.ndarray, "agent state"]
    ) -> Distribution:
        """The distribution when each free agent starts in the state at which it `holds` a 1."""
        counts = np.zeros(self.counts.shape[1:], int)
        np.add.at(counts, classes, holds)
        return 1.0 * (self.counts == counts)[:, self._group.free].all((1, 2))

    def over_time(self, first: Distribution, times: np.ndarray) -> Iterator[Distribution]:
        """The distribution at each of these rising times. It is NaN if the kernel overflows."""
        stops = self._clock.steps(times, self._agents, self._agents * (self._agents - 1))
        now = first
        for steps in np.diff(stops, prepend=0):
            for _ in range(steps):
                now = self._step(now)
            yield now

    def means(
        self, first: Distribution, values: Float[np.ndarray, "vector ..."], times: np.ndarray
    ) -> Float[np.ndarray, "time ..."]:
        """The expected value, at each of these rising times, of anything that the counts decide."""
        return np.array([np.tensordot(now, values, 1) for now in self.over_time(first, times)])

    @cached_property
    def _step(self) -> Callable[[Distribution], Distribution]:
        """One round, or one agent's update."""
        with np.errstate(all="ignore"):
            if not self._clock.at_once:
                return self._update().__matmul__
            # BLAS would share each product between threads, which wait long on a busy machine.
            return partial(np.einsum, "ij,i->j", self._round())

    def _round(self) -> Float[np.ndarray, "from to"]:
        each = [_sum_of_draws(self.counts[:, c], self._moves(c)) for c in self._group.free]
        return reduce(_row_products, each, np.ones((len(self.counts), 1)))

    def _update(self) -> sparse.csr_array:
        size, k = len(self.counts), len(self._kernel.states)
        step, stride = sparse.csr_array((size, size)), size
        for c, splits, rows in zip(self._group.free, self._splits, self._rows, strict=True):
            stride //= len(splits)
            flows = self.counts[:, c, :, None] * self._moves(c) / self._agents
            vector, old, new = np.nonzero((self.counts[:, c, :, None] > 0) & ~np.eye(k, dtype=bool))
            after = splits[rows[vector]] - np.eye(k, dtype=int)[old] + np.eye(k, dtype=int)[new]
            reached = vector + stride * (_row_of(after, splits) - rows[vector])
            step += sparse.csr_array((flows[vector, old, new], (reached, vector)), (size, size))
        return step + sparse.diags_array(1 - step.sum(0))

    def _moves(self, c: int) -> Float[np.ndarray, "vector from to"]:
        """An agent's chances when it updates. It hears all the others, or one of them."""
        k = len(self._kernel.states)
        traits = {name: values[c] for name, values in self._group.traits.items()}
        others = (self.counts.sum(1)[:, None] - np.eye(k)).clip(0)
        if self._clock.by_edge:
            chances = self._kernel.probabilities(np.eye(k), self._u, traits)
            return np.einsum("vis,sij->vij", others / (self._agents - 1), chances)
        chances = self._kernel.probabilities(others.reshape(-1, k), self._u, traits)
        return np.einsum("viij->vij", chances.reshape(-1, k, k, k))


def is_exchangeable(kernel: AbstractKernel, scenario: Scenario) -> bool:
    """Whether all hear each other under a constant u, and agents of one class respond alike."""
    if scenario.is_traced or scenario.agents is None or callable(scenario.u):
        return False
    are_alike = not (
        isinstance(kernel, Mixed) or scenario.clock.in_order or scenario.options_of(kernel)
    )
    return scenario.agents.wiring.is_complete and are_alike


def has_exact_chain(
    kernel: AbstractKernel, scenario: Scenario, most_work: float = MOST_WORK
) -> bool:
    """Whether `exact_by_class` applies, and for the whole batch takes under about half a second."""
    if not is_exchangeable(kernel, scenario):
        return False
    population, states = scenario.population, np.array(kernel.states, object)
    sizes = np.bincount(scenario.graph.classes, minlength=len(population))
    group = ExchangeableGroup(sizes, np.array(population.stubborn, object)[:, None] == states, {})
    members = max(math.prod(kernel.batch_shape), np.size(scenario.constant_u))
    return members * group.work(scenario.clock, scenario.times.max()) <= most_work


def exact_by_class(
    kernel: AbstractKernel, scenario: Scenario
) -> Float[np.ndarray, "*draw time class state"]:
    """The mean share of each class in each state, at the scenario's times.

    A class with no agents keeps its start. A kernel that overflows gives NaN.
    """
    setting, (_, classes, free, given) = Setting.of(kernel, scenario), scenario.graph
    (members, is_batch), (rising, asked) = setting.members(), scenario.rising
    group, found = ExchangeableGroup.of(setting), []
    for member in (take(members, i) for i in range(len(members.u))):
        chain = CountChain(member.kernel, member.u, scenario.clock, group)
        start = first_chances(member.start, member.u, group.held, setting.initial.traits)
        first = chain.given(classes, given) if given[free].any() else chain.drawn(start)
        means, sizes = chain.means(first, chain.counts, rising), group.sizes[:, None]
        found.append(np.where(sizes > 0, means / np.maximum(sizes, 1), start)[asked])
    return np.array(found) if is_batch else found[0]


def first_chances(
    start: AbstractKernel | np.ndarray, u: float, held: np.ndarray, traits: Traits
) -> Float[np.ndarray, "class state"]:
    """As `InitialState` gives them, but in NumPy's float64."""
    if isinstance(start, AbstractKernel):
        start = np.asarray(start.probabilities(np.zeros(held.shape), u, traits))[:, 0]
    return np.where(held.any(1, keepdims=True), held, start)


def _sum_of_draws(
    agents: Int[np.ndarray, "row part"], chances: Float[np.ndarray, "row part state"]
) -> Float[np.ndarray, "row split"]:
    """The distribution of a class's counts, when each part of it draws with its own chances.

    That is a convolution of multinomials, so it is a product of their characteristic functions.
    """
    size, k = int(agents[0].sum()), chances.shape[-1]
    grid = (fft.next_fast_len(size + 1, real=True),) * (k - 1)
    half = (*grid[:-1], grid[-1] // 2 + 1)
    turns = np.vstack([np.indices(half).reshape(k - 1, -1) / grid[0], np.zeros(math.prod(half))])
    cosines, sines = np.cos(2 * np.pi * turns), -np.sin(2 * np.pi * turns)
    places, found = np.ravel_multi_index(lattice(size, k).T[:-1], grid), []
    for rows in np.array_split(np.arange(len(agents)), -(-agents.size * turns[0].size // _AT_ONCE)):
        real, imaginary, power = chances[rows] @ cosines, chances[rows] @ sines, agents[rows, None]
        log_size = (power @ np.log(real**2 + imaginary**2 + 1e-300))[:, 0] / 2
        # In a large class most frequencies are below round-off.
        row, wave = np.nonzero(~(log_size < -45))
        angles = np.arctan2(imaginary[row, :, wave], real[row, :, wave])
        product = np.zeros(log_size.shape, complex)
        product[row, wave] = np.exp(log_size[row, wave] + 1j * (power[row, 0] * angles).sum(1))
        spread = fft.irfftn(product.reshape(-1, *half), grid)
        found.append(spread.reshape(len(rows), math.prod(grid))[:, places].clip(0))
    return np.concatenate(found)


def _row_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The joint distribution of two classes that draw independently."""
    return (a[:, :, None] * b[:, None]).reshape(len(a), -1)


def _row_of(counts: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """Where these counts stand among a class's splits, which are in lexical order."""
    grid = (splits[0].sum() + 1,) * (splits.shape[1] - 1)
    return np.searchsorted(*(np.ravel_multi_index(x.T[:-1], grid) for x in (splits, counts)))
