"""Who takes a turn when, on each clock, in batches that can be put to a model at once."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import networkx as nx
import numpy as np

from meanfield.data.clocks import Clock


class Turn(NamedTuple):
    """One decision: `agent` hears some others and answers. Step 0 is its first answer."""

    step: int
    time: float
    agent: str
    heard: tuple[str, ...]


def schedule(
    graph: nx.DiGraph, clock: Clock, rounds: int, rng: np.random.Generator
) -> list[list[Turn]]:
    """Every turn of a run. Those of one batch all see the states that the batch before left."""
    first = [Turn(0, 0.0, agent, ()) for agent in graph]
    everyone = [(agent, tuple(graph.predecessors(agent))) for agent in graph]
    if clock == "rounds":
        steps = range(1, rounds + 1)
        return [first, *([Turn(t, float(t), *who) for who in everyone] for t in steps)]
    choices = everyone if clock == "node" else [(to, (speaker,)) for speaker, to in graph.edges]
    picks = rng.integers(len(choices), size=rounds * len(graph) if choices else 0)
    turns = (Turn(step, step / len(graph), *choices[i]) for step, i in enumerate(picks, 1))
    return [first, *in_batches(turns)]


def in_batches(turns: Iterable[Turn]) -> list[list[Turn]]:
    """Group turns so that each sees exactly what it would if they were taken one at a time.

    A turn comes after every earlier turn of an agent whose state it reads, and no sooner than
    any earlier turn that reads its own agent's state.
    """
    batches: list[list[Turn]] = []
    settled: dict[str, int] = defaultdict(int)
    last_read: dict[str, int] = defaultdict(int)
    for turn in turns:
        reads = (turn.agent, *turn.heard)
        batch = max(last_read[turn.agent], *(settled[agent] for agent in reads))
        if batch == len(batches):
            batches.append([])
        batches[batch].append(turn)
        settled[turn.agent] = batch + 1
        for agent in reads:
            last_read[agent] = max(last_read[agent], batch)
    return batches
