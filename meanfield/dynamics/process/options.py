"""Runs of agents who choose among real options, in rounds or in turns.

These are NumPy's: a list of networks is one sparse matrix, of a new shape in every call.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, count, islice
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from meanfield.data.logs.panel import Networks
from meanfield.data.tables.codes import groups
from meanfield.dynamics.arguments import as_numbers
from meanfield.dynamics.controls import control_at
from meanfield.kernels.choice import probabilities
from meanfield.kernels.option_terms import Turn
from meanfield.kernels.options import OptionLogit
from meanfield.kernels.tracing import Numbers


class RunAgents(NamedTuple):
    """The agents of many runs.

    Attributes:
        stages: Those who answer together, in their order within a round.
        question: Each one's row in the kernel's `questions`.
        traits: The kernel's `factors`.
        held: The option that it always gives, or −1.
        start: The chance of each option's state, where its first state is not left to it.
        is_absent: Who has no turn in each round.
    """

    networks: Networks
    stages: Sequence[np.ndarray | slice]
    question: Int[np.ndarray, " agent"]
    traits: Mapping[str, np.ndarray]
    held: Int[np.ndarray, " agent"]
    start: Float[np.ndarray, "option agent"] | None = None
    is_absent: Bool[np.ndarray, "round agent"] | None = None


def rounds(
    kernel: OptionLogit,
    draws: Sequence[int],
    agents: RunAgents,
    u: Callable[[int], float | np.ndarray],
    rng: np.random.Generator,
    elapsed: int = 0,
) -> Iterator[Int[np.ndarray, " agent"]]:
    """Each agent's option in round 0, 1, 2 and so on. `u` is asked for the u of each.

    The agents are in as many equal parts as there are `draws`, and each part follows its own.
    `elapsed` rounds were made before a given start, which stands for the answers in them.
    """
    terms, size = kernel.terms, len(agents.held)
    traits = {**agents.traits, "stubborn": agents.held >= 0}
    draw = np.repeat(draws, size // len(draws))
    (said, first), held = np.full((2, size), -1), agents.held
    kind, everyone = groups([draw, agents.question, *traits.values()])[0], np.arange(size)
    given = terms.tallied(said)
    for t in count():
        times, control = np.full(size, t and t + elapsed), np.broadcast_to(u(t), size)
        fixed = [kind, control] if np.ptp(control) else [kind]
        for who in agents.stages:
            heard = terms.heard(agents.networks, said, traits)
            turn = Turn(times, said, first, heard, control, given)
            # Most agents are in the same situation as others, whose chances then serve for all.
            counts = (x[who] for x in (*heard.reshape(-1, size), *given))
            read = [x[who] for x in (*fixed, said, first)]
            cell, examples = groups([*read, *(x.astype(np.int32) for x in counts if x.any())])
            some = everyone[who][examples]
            own = {name: x[some] for name, x in traits.items()}
            features = terms.features(Turn(*(x[..., some] for x in turn)), own)
            found = kernel.utilities(draw[some], agents.question[some], features)
            chances = probabilities(found).take(cell, axis=1)
            if t == 0 and agents.start is not None:
                is_alike, floored = np.equal.outer(kernel.options, kernel.options), chances + 1e-30
                chances = agents.start[:, who] * floored / (is_alike @ floored)
            said[who] = np.where(held[who] >= 0, held[who], picked(chances, rng))
            if agents.is_absent is not None:
                said[who] = np.where(agents.is_absent[t, who], -1, said[who])
        first = np.where(first < 0, said, first)
        given += terms.tallied(said) * (1 if t else 1 + elapsed)
        yield said.copy()


def answers_at(
    steps: Iterator[Int[np.ndarray, " agent"]], times: Float[np.ndarray, " time"]
) -> Iterator[Int[np.ndarray, " agent"]]:
    """Those of `rounds` that are at some rising times."""
    for skipped in np.diff(times.astype(int), prepend=-1) - 1:
        yield next(islice(steps, skipped, None))


def u_of_rounds(u: Callable[[float], object]) -> Callable[[int], np.ndarray]:
    """The u of each round's answers. That of time t drives the round from t to t + 1."""
    return lambda t: as_numbers(control_at(u, max(t - 1.0, 0.0)), "u")


def picked(
    weights: Float[Numbers, "option agent"], rng: np.random.Generator
) -> Int[np.ndarray, " agent"]:
    *sums, total = accumulate(np.asarray(weights))
    drawn = (rng.random(len(total)) * total).astype(total.dtype)
    return sum((part < drawn for part in sums), np.zeros(len(total), int))
