"""Who takes a turn when, on each clock, in batches that can be put to a model at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple, Self

import networkx as nx
import numpy as np
from jaxtyping import Bool, Int, Shaped

from collect.runner import chance
from meanfield.data.clocks import Clock, ClockName


@dataclass(frozen=True, eq=False)
class Adjacency:
    """Agents by number, and edges from `source` to `target`, in order of their targets.

    `listed` is each edge's place in the graph that it came from.
    """

    labels: Shaped[np.ndarray, " agent"]
    source: Int[np.ndarray, " edge"]
    target: Int[np.ndarray, " edge"]
    listed: Int[np.ndarray, " edge"]

    @classmethod
    def from_graph(cls, graph: nx.DiGraph) -> Self:
        number = {agent: i for i, agent in enumerate(graph)}
        ends = np.fromiter((number[end] for edge in graph.edges for end in edge), dtype=int)
        order = np.argsort(ends[1::2], kind="stable")
        labels = np.array([str(agent) for agent in graph], dtype=object)
        return cls(labels, ends[::2][order], ends[1::2][order], order)

    def __len__(self) -> int:
        return len(self.labels)


class Turns(NamedTuple):
    """Decisions that all see the states that the batch before left. Step 0 is a first answer.

    The turn at index `listener[i]` hears the agent `speaker[i]`.
    """

    step: Int[np.ndarray, " turn"]
    agent: Int[np.ndarray, " turn"]
    listener: Int[np.ndarray, " heard"]
    speaker: Int[np.ndarray, " heard"]

    def only(self, kept: Bool[np.ndarray, " turn"]) -> "Turns":
        """Some of the turns."""
        if kept.all():
            return self
        heard = kept[self.listener]
        listener = (kept.cumsum() - 1)[self.listener[heard]]
        return Turns(self.step[kept], self.agent[kept], listener, self.speaker[heard])

    def draw_keys(self, run: chance.Keys) -> chance.Keys:
        """A key for each turn, from its run's."""
        return chance.fold(chance.fold(run, self.agent), self.step)

    def shuffled(self, audible: Bool[np.ndarray, " agent"], keys: chance.Keys) -> "Turns":
        """With only the audible speakers, whom each turn hears in an order drawn by its key."""
        present = audible[self.speaker]
        listener, speaker = self.listener[present], self.speaker[present]
        lots = chance.uniform(chance.fold(keys[listener], speaker), "order")
        return Turns(self.step, self.agent, listener, speaker[np.lexsort((lots, listener))])


def schedule(
    network: Adjacency,
    clock: ClockName,
    rounds: int,
    rng: np.random.Generator,
    breaks: Sequence[int] = (),
) -> list[Turns]:
    """Every turn of a run. No batch has turns from both sides of a time in `breaks`."""
    size, nobody = len(network), np.zeros(0, dtype=int)
    everyone = np.arange(size)
    first = Turns(np.broadcast_to(0, size), everyone, nobody, nobody)
    if Clock(clock).at_once:
        steps = (np.broadcast_to(step, size) for step in range(1, rounds + 1))
        return [first, *(Turns(step, everyone, network.target, network.source) for step in steps)]

    # An update picks an agent and a stretch of the edges: all that reach it, or a single one.
    if not Clock(clock).by_edge:
        agent, bounds = everyone, np.searchsorted(network.target, np.arange(size + 1))
    else:
        agent, bounds = network.target, np.arange(len(network.target) + 1)
    if not len(agent):
        return [first]
    if in_order := Clock(clock).in_rounds:
        picks, breaks = np.tile(everyone, rounds), range(1, rounds)
    else:
        picks = rng.integers(len(agent), size=rounds * size)
    if Clock(clock).by_edge:
        picks = np.argsort(network.listed)[picks]
    source = network.source.tolist()
    speakers = [source[start:end] for start, end in pairwise(bounds.tolist())]
    turns = zip(agent[picks].tolist(), map(speakers.__getitem__, picks.tolist()), strict=True)
    numbers = nobody
    for begin, end in pairwise([0, *breaks, rounds]):
        own = np.array(batch_numbers(islice(turns, (end - begin) * size), size))
        numbers = np.append(numbers, own + numbers.max(initial=-1) + 1)
    batches = [first]
    for chosen in np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1]):
        start = bounds[picks[chosen]]
        count = bounds[picks[chosen] + 1] - start
        listener = np.repeat(np.arange(len(chosen)), count)
        edges = np.arange(count.sum()) + (start - count.cumsum() + count)[listener]
        step = (chosen // size if in_order else chosen) + 1
        batches.append(Turns(step, agent[picks[chosen]], listener, network.source[edges]))
    return batches


def batch_numbers(turns: Iterable[tuple[int, Sequence[int]]], agents: int) -> list[int]:
    """Group turns so that each sees exactly what it would if they were taken one at a time.

    A turn, which is an agent and those it hears, comes after every earlier turn of an agent whose
    state it reads, and no sooner than any earlier turn that reads its own agent's state.
    """
    numbers, settled, last_read = [], [0] * agents, [0] * agents
    for agent, heard in turns:
        batch = max(last_read[agent], settled[agent])
        for other in heard:
            if settled[other] > batch:
                batch = settled[other]
        numbers.append(batch)
        settled[agent] = batch + 1
        for other in heard:
            if last_read[other] < batch:
                last_read[other] = batch
    return numbers
