"""Runs of agents who choose among real options, in rounds.

These are NumPy's: a list of networks is one sparse matrix, of a new shape in every call.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from meanfield.data.logs.panel import Networks
from meanfield.kernels.choice import probabilities
from meanfield.kernels.option_terms import Turn, utilities
from meanfield.kernels.options import OptionLogit
from meanfield.kernels.tracing import Numbers


class RunAgents(NamedTuple):
    """The agents of many runs.

    Attributes:
        question: Each one's row in the kernel's `questions`.
        traits: The kernel's `factors`.
        held: The option that it always gives, or −1.
        start: The chance of each option's state, where its first state is not left to it.
        is_absent: Who has no turn in each round.
    """

    networks: Networks
    question: Int[np.ndarray, " agent"]
    traits: Mapping[str, np.ndarray]
    held: Int[np.ndarray, " agent"]
    start: Float[np.ndarray, "option agent"] | None = None
    is_absent: Bool[np.ndarray, "round agent"] | None = None


def rounds(
    kernel: OptionLogit,
    draw: int,
    agents: RunAgents,
    u: Callable[[int], float | np.ndarray],
    rng: np.random.Generator,
    elapsed: int = 0,
) -> Iterator[Int[np.ndarray, " agent"]]:
    """Each agent's option in round 0, 1, 2 and so on. `u` is asked for the u of each.

    `elapsed` rounds were made before a given start.
    """
    terms, size = kernel.terms, len(agents.held)
    traits = {**agents.traits, "stubborn": agents.held >= 0}
    tables, effects = kernel.tables(draw), kernel.effects_of(draw)[:, agents.question]
    said = first = np.full(size, -1)
    for t in count():
        heard = terms.heard(agents.networks, said, traits)
        turn = Turn(
            np.full(size, t and t + elapsed), said, first, heard, np.broadcast_to(u(t), size)
        )
        chances = probabilities(utilities(tables, effects, terms.features(turn, traits)))
        if t == 0 and agents.start is not None:
            is_alike, floored = np.equal.outer(kernel.options, kernel.options), chances + 1e-30
            chances = agents.start * floored / (is_alike @ floored)
        said = np.where(agents.held >= 0, agents.held, picked(chances, rng))
        if agents.is_absent is not None:
            said = np.where(agents.is_absent[t], -1, said)
        first = np.where(first < 0, said, first)
        yield said


def picked(
    weights: Float[Numbers, "option agent"], rng: np.random.Generator
) -> Int[np.ndarray, " agent"]:
    sums = np.cumsum(weights, 0)
    return (sums[:-1] <= rng.random(weights.shape[1]) * sums[-1]).sum(0)
