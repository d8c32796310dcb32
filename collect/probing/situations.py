"""What an agent can have before it, as rows of whole numbers, and how often a study meets each.

A situation is [reader, own answer, neighbours heard giving each answer]. A reader is all else that
decides the reply: a model, a question and a passage. Before a first answer, the own one is `FIRST`.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse

from meanfield.data.clocks import Clock, ClockName

FIRST = -1
READER, OWN, COUNTS = 0, 1, slice(2, None)

Situation = tuple[int, ...]
Situations = Int[np.ndarray, "situation column"]
Guess = Callable[[Situations], Float[np.ndarray, "situation answer"]]

# A small study is repeated until it has made this many decisions.
_DECISIONS = 50_000
# On the node and edge clocks, a round's updates are made in this many groups.
_GROUPS = 4
# Agents who take turns do so in this many groups, which is exact for a run of no more agents.
_GROUPS_IN_ORDER = 8


class Demand(NamedTuple):
    """Distinct situations, and the share of a study's decisions that is made in each."""

    situations: Situations
    shares: Float[np.ndarray, " situation"]


def distinct(rows: Situations) -> tuple[Situations, Int[np.ndarray, " row"]]:
    """The distinct rows, and each row's place among them."""
    places = np.zeros(len(rows), dtype=np.int64)
    for column in rows.T:
        places = pd.factorize(places * (column.max(initial=0) + 2) + column)[0]
    found = np.empty((places.max(initial=-1) + 1, rows.shape[1]), dtype=rows.dtype)
    found[places] = rows
    return found, places


def pooled(parts: Sequence[Demand]) -> Demand:
    """The sum of several demands, scaled to 1."""
    situations, places = distinct(np.concatenate([part.situations for part in parts]))
    shares = np.bincount(places, np.concatenate([part.shares for part in parts]))
    return Demand(situations, shares / shares.sum())


def as_keys(situations: Situations) -> list[Situation]:
    """The rows, in a form that can be looked up."""
    return list(map(tuple, situations.tolist()))


class Crowd(NamedTuple):
    """One run's agents: each one's reader, and a matrix whose rows hear its columns."""

    readers: Int[np.ndarray, " agent"]
    hears: sparse.csr_array
    rounds: int


def simulate_demand(
    crowds: Sequence[Crowd], clock: ClockName, width: int, guess: Guess, rng: np.random.Generator
) -> Demand:
    """How often each situation comes up, if `guess` gives the chances of the `width` answers."""
    copies = -(-_DECISIONS // sum(len(crowd.readers) * (crowd.rounds + 1) for crowd in crowds))
    met = []
    for rounds in sorted({crowd.rounds for crowd in crowds}):
        alike = [crowd for crowd in crowds if crowd.rounds == rounds]
        readers = np.tile(np.concatenate([crowd.readers for crowd in alike]), copies)
        once = sparse.block_diag([crowd.hears for crowd in alike])
        hears = sparse.csr_array(sparse.kron(sparse.eye_array(copies), once, "coo"), dtype=int)
        held = np.full(len(readers), FIRST)
        order = np.concatenate([np.arange(len(c.readers)) / len(c.readers) for c in alike])
        for agents, heard in _turns(hears, np.tile(order, copies), clock, rounds, rng):
            counts = heard @ (held[:, None] == np.arange(width)).astype(int)
            situations, places = distinct(np.column_stack([readers[agents], held[agents], counts]))
            edges = guess(situations).cumsum(1)[places, :-1]
            held[agents] = (edges <= rng.random((len(agents), 1))).sum(1)
            met.append(Demand(situations, np.bincount(places)))
    return pooled(met)


def _turns(
    hears: sparse.csr_array,
    order: Float[np.ndarray, " agent"],
    clock: ClockName,
    rounds: int,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, sparse.csr_array]]:
    """Who answers at each step, and a row for each of them that says whom it hears.

    `order` is the share of its run that speaks before each agent, where they take turns.
    """
    size = hears.shape[0]
    everyone = np.arange(size)
    yield everyone, sparse.csr_array((size, size), dtype=int)
    if Clock(clock).in_rounds:
        group = np.floor(order * (1 if Clock(clock).at_once else _GROUPS_IN_ORDER))
        groups = [np.flatnonzero(group == number) for number in np.unique(group)]
        yield from [(agents, hears[agents]) for agents in groups] * rounds
        return
    listeners, rows = everyone, hears
    if Clock(clock).by_edge:
        listeners, speakers = hears.nonzero()
        rows = sparse.eye_array(size, dtype=int, format="csr")[speakers]
    for _ in range(rounds * _GROUPS if len(listeners) else 0):
        picks = rng.integers(len(listeners), size=-(-size // _GROUPS))
        yield listeners[picks], rows[picks]
