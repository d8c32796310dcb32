"""The random process on a population's graph, at any value of a swept parameter."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

import numpy as np
from jaxtyping import Bool, Float, Int

from meanfield.data.clocks import Clock
from meanfield.data.errors import InputError
from meanfield.data.notices import ignoring
from meanfield.dynamics.arguments import as_grid
from meanfield.dynamics.batches import take
from meanfield.dynamics.population import Origin, subdivided
from meanfield.dynamics.process.exact import (
    MOST_WORK,
    CountChain,
    ExchangeableGroup,
    is_exchangeable,
)
from meanfield.dynamics.scenario import AgentGraph, Scenario
from meanfield.dynamics.setting import Setting
from meanfield.dynamics.simulate import simulate_scenario, slowness
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.coefficients import AbstractLogit
from meanfield.steady.minority import is_minority, state_of

_MOST_TIMES = 100
# A call makes as many runs as take about as long as the call itself.
_UPDATES_PER_CALL, _FEWEST_RUNS, _MOST_RUNS = 1e6, 8, 256


@dataclass(frozen=True, eq=False)
class SweptProcess:
    """Runs that start with all free agents in one of the first two states, and may reach the other.

    `to` is the state to be reached. Each run has a committed minority of its own, taken at random.

    Attributes:
        scenario: On the population's graph, with the times up to the last that counts.
        fixed: The values of u and of any second parameter.
        draw: Which kernel of a batch.
    """

    kernel: AbstractKernel
    scenario: Scenario
    parameter: str
    fixed: Mapping[str, float]
    draw: int | None = None
    _chances: dict[float, list[float]] = field(default_factory=dict)

    @property
    def states(self) -> tuple[str, ...]:
        return self.kernel.states

    @property
    def clock(self) -> Clock:
        return self.scenario.clock

    @property
    def times(self) -> Float[np.ndarray, " time"]:
        return self.scenario.times

    @property
    def until(self) -> float:
        return float(self.times[-1])

    @property
    def agents(self) -> int:
        return len(self.scenario.graph.classes)

    @property
    def held_state(self) -> str | None:
        """That of the committed minority, if it is the parameter."""
        return state_of(self.parameter, self.states) if is_minority(self.parameter) else None

    @property
    def work(self) -> float:
        """What one call of `trials` costs, in updates of agents."""
        return self._runs_per_call * self._run_work

    @cached_property
    def is_exact(self) -> bool:
        """Whether the chain of counts applies, and is about as quick as runs."""
        graph = self.scenario.graph
        if not is_exchangeable(self._at(0.0, 0, seed=0)[0], self.scenario):
            return False
        # A minority taken from several classes would itself be random.
        if self._minority and len(np.unique(graph.classes[graph.free])) > 1:
            return False
        with ignoring():
            group = ExchangeableGroup.of(Setting.of(self.kernel, self.scenario))
        return group.work(self.clock, self.until) <= MOST_WORK / 2

    def chance(self, x: float, to: int) -> float:
        """The exact chance of the new majority at the end."""
        if x not in self._chances:
            chain, firsts = self._chain(x)
            self._chances[x] = [
                chain.means(first, chain.shares[:, way] > 0.5, self.times[-1:])[0]
                for way, first in enumerate(firsts)
            ]
        return self._chances[x][to]

    def trials(self, to: int) -> Callable[[float], Bool[np.ndarray, " run"]]:
        """A function that says, of fresh runs at each call, which end with the new majority."""
        seeds = count(2 + to, 2)
        return lambda x: self._runs(x, to, next(seeds))[:, -1, to] > 0.5

    def last_shares(self, x: float, to: int, runs: int) -> Float[np.ndarray, " state"]:
        """The mean shares at the end, of at least so many runs."""
        if not self.is_exact:
            return self._many(x, to, runs)[:, -1].mean(0)
        chain, firsts = self._chain(x)
        return chain.means(firsts[to], chain.shares, self.times[-1:])[0]

    def course(self, x: float, to: int, runs: int) -> Float[np.ndarray, " time"]:
        """The chance of the new majority at each time, from at least so many runs."""
        if not self.is_exact:
            return (self._many(x, to, runs)[..., to] > 0.5).mean(0)
        chain, firsts = self._chain(x)
        return chain.means(firsts[to], chain.shares[:, to] > 0.5, self.times)

    def _chain(self, x: float) -> tuple[CountChain, list[np.ndarray]]:
        kernel, scenario = self._at(x, 0, seed=0)
        with ignoring():
            group = ExchangeableGroup.of(Setting.of(kernel, scenario))
        chain = CountChain(kernel, float(scenario.constant_u), self.clock, group)  # type: ignore[arg-type]
        starts = np.eye(len(self.states))[[1, 0], None].repeat(len(group.sizes), 1)
        return chain, [chain.drawn(start) for start in starts]

    def _many(self, x: float, to: int, runs: int) -> Float[np.ndarray, "run time state"]:
        # No search reaches these seeds, so these runs are not those that chose x.
        seeds = 10**6 + np.arange(-(-runs // self._runs_per_call))
        return np.concatenate([self._runs(x, to, seed) for seed in seeds.tolist()])

    def _runs(self, x: float, to: int, seed: int) -> Float[np.ndarray, "run time state"]:
        sets = self._runs_per_call if self._sets_differ else 1
        # The sweep has given these notices already.
        with ignoring():
            made = [
                simulate_scenario(*self._at(x, to, own), self._runs_per_call // sets, own)
                for own in range(seed * sets, (seed + 1) * sets)
            ]
        return np.concatenate([one.shares for one in made])

    def _at(self, x: float, to: int, seed: int) -> tuple[AbstractKernel, Scenario]:
        values, scenario = {**self.fixed, self.parameter: x}, self.scenario
        if self._minority:
            graph, size = scenario.graph, round(values.pop(self._minority) * self.agents)
            picked = np.random.default_rng(seed).permutation(np.flatnonzero(graph.free))[:size]
            scenario = _with_held(scenario, picked, self._minority, self.states)
        start, u = np.eye(len(self.states))[1 - to], np.array(values.pop("u"), float)
        kernel = self.kernel if self.draw is None else take(self.kernel.bare(), self.draw)
        if values and isinstance(kernel, AbstractLogit):
            kernel = kernel.bare().replace(values)
        return kernel, replace(scenario, start=start, u=u)

    @cached_property
    def _minority(self) -> str | None:
        return next(filter(is_minority, [self.parameter, *self.fixed]), None)

    @cached_property
    def _sets_differ(self) -> bool:
        graph = self.scenario.graph
        are_alike = graph.wiring.is_complete and len(np.unique(graph.classes[graph.free])) == 1
        return bool(self._minority) and not are_alike

    @cached_property
    def _run_work(self) -> float:
        return self.agents * self.until * slowness(*self._at(0.0, 0, seed=0))

    @cached_property
    def _runs_per_call(self) -> int:
        if self._sets_differ:
            return _FEWEST_RUNS
        runs = np.clip(_UPDATES_PER_CALL / self._run_work, _FEWEST_RUNS, _MOST_RUNS)
        return 2 ** int(np.log2(runs))


def times_until(until: float, clock: Clock) -> Float[np.ndarray, " time"]:
    """The times at which runs are looked at: the whole ones, or if those are many, some of them."""
    given = as_grid(until, "until")
    if given.ndim or given <= 0 or (clock.in_rounds and given % 1):
        kind = "whole number of rounds" if clock.in_rounds else "time"
        raise InputError(f"until is {until!r}. Give one {kind} above 0, at which runs are judged.")
    until = float(given)
    return np.append(np.arange(0, until, np.ceil(until / _MOST_TIMES)), until)


def _with_held(
    scenario: Scenario, picked: Int[np.ndarray, " agent"], minority: str, states: Sequence[str]
) -> Scenario:
    """Every class gains a held twin, even an empty one, so that all sets share compiled code."""
    graph, population, state = scenario.graph, scenario.population, state_of(minority, states)
    classes = 2 * graph.classes
    classes[picked] += 1
    weights = np.ones(len(classes)), graph.wiring.out_degree + (not graph.wiring.edges)
    agents, edges = (np.bincount(classes, own, 2 * len(population)) / own.sum() for own in weights)
    population = replace(
        subdivided(population, {}, np.ones(2)),
        stubborn=tuple(held for own in population.stubborn for held in (own, state)),
        agent_share=agents,
        edge_share=edges,
        origin=Origin(graph.wiring, classes),
    )
    return replace(scenario, population=population, agents=AgentGraph.of(population, len(states)))
