"""A study as a probe sees it: its kinds of agent, their networks, and the prompts they can meet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from collect.probing.situations import COUNTS, FIRST, OWN, READER, Crowd, Situation
from collect.protocols.choices import MISSING
from collect.protocols.network.answering import AgentCase, PromptedRespondent
from collect.protocols.network.dialogue import Setup
from collect.protocols.network.grid import Grid
from collect.protocols.network.lengths import Capacity
from collect.protocols.network.prompts import View
from meanfield.data.clocks import Clock
from meanfield.data.errors import InputError


class Place(NamedTuple):
    """A run, and the label of one of its agents."""

    setup: Setup
    agent: str


@dataclass(eq=False)
class Reader:
    """Agents whom the model cannot tell apart, in whichever runs they are.

    Attributes:
        setup: The first of those runs.
        room: The most speakers that their prompt lists.
        places: One such agent for each value of u, and of the grid's traits, that has any.
    """

    setup: Setup
    context: str
    respondent: PromptedRespondent
    room: int = 0
    places: dict[tuple[Any, ...], Place] = field(default_factory=dict)

    @property
    def cost(self) -> int:
        """The calls that one answer takes."""
        return self.setup.exchanges

    @property
    def repeats_itself(self) -> bool:
        """Whether one prompt always brings the same reply."""
        return not (self.respondent.sampled or self.setup.deliberation)

    @cached_property
    def answers(self) -> int:
        return len(self.setup.question.answers)

    def tallies(self, degree: int) -> bool:
        overflows = self.setup.overflow == "tally" and degree > self.room
        return overflows or self.respondent.prompt.neighbours == "tally"

    def shuffles(self, degree: int) -> bool:
        return self.respondent.prompt.neighbours == "shuffled" and not self.tallies(degree)


class Readers:
    """The readers of a study, and each run as a crowd of them.

    Questions can differ in their number of answers, so a situation has `width` slots for them:
    not knowing takes the last, and `offered[reader, slot]` says which are in use.
    """

    def __init__(self, grid: Grid, capacities: Sequence[Capacity]) -> None:
        self.clock = grid.setups[0].clock
        self.all: list[Reader] = []
        self._numbers: dict[tuple[object, ...], int] = {}
        self.crowds = [
            self._crowd(setup, capacity, grid.traits)
            for setup, capacity in zip(grid.setups, capacities, strict=True)
        ]
        self.width = max(reader.answers for reader in self.all)
        self.offered = np.zeros((len(self.all), self.width), dtype=bool)
        for number in range(len(self.all)):
            self.offered[number, self.slots(number)] = True
        traits = [(r.context, r.respondent, r.setup.question.name, r) for r in self.all]
        self.labels = np.column_stack([_codes(column) for column in zip(*traits, strict=True)])

    def slots(self, reader: int) -> list[int]:
        """The slot of each of a reader's answers."""
        return [*range(self.all[reader].answers - 1), self.width - 1]

    def first(self, reader: int) -> Situation:
        """The situation of a reader's first answer."""
        return (reader, FIRST, *[0] * self.width)

    def hub(self) -> tuple[int, int]:
        """The reader of the agent who has the most speakers, and how many those are."""
        degrees = np.concatenate([crowd.hears.sum(axis=1) for crowd in self.crowds])
        readers = np.concatenate([crowd.readers for crowd in self.crowds])
        return int(readers[degrees.argmax()]), int(degrees.max())

    def wordings(self, situation: Situation) -> int:
        """How many prompts a situation can make, by the order of neighbours and of options."""
        reader, counts = self.all[situation[READER]], situation[COUNTS]
        orders = math.factorial(reader.answers - 1) if reader.respondent.prompt.lists_options else 1
        if reader.shuffles(sum(counts)):
            orders *= math.factorial(sum(counts)) // math.prod(map(math.factorial, counts))
        return orders

    def case(self, situation: Situation, rng: np.random.Generator) -> AgentCase:
        """One of a situation's wordings, drawn as a run would draw it."""
        reader, slots = self.all[situation[READER]], self.slots(situation[READER])
        heard = np.repeat(range(reader.answers), np.array(situation[COUNTS])[slots])
        if reader.shuffles(len(heard)):
            heard = rng.permutation(heard)
        order = rng.permutation(reader.answers - 1 if reader.respondent.prompt.lists_options else 0)
        if reader.respondent.sorts_by_options and not reader.shuffles(len(heard)):
            heard = heard[np.argsort(np.append(order.argsort(), len(order))[heard])]
        view = View(
            passage=reader.setup.passages[reader.context],
            own=None if situation[OWN] == FIRST else slots.index(situation[OWN]),
            heard=tuple(heard.tolist()),
            order=tuple(order.tolist()),
            tally=reader.tallies(len(heard)),
        )
        return AgentCase(reader.respondent, view)

    def _crowd(self, setup: Setup, capacity: Capacity, traits: Sequence[str]) -> Crowd:
        network, contexts = setup.network, list(setup.passages)
        question, readers = setup.question.model_dump_json(), np.zeros(len(network), dtype=int)
        kinds = setup.context * len(setup.respondents) + setup.respondent
        for kind, agent in zip(*np.unique(kinds, return_index=True), strict=True):
            c, v = setup.context[agent], setup.respondent[agent]
            context, respondent = contexts[c], setup.respondents[v]
            shown = (question, context, setup.passages[context], respondent)
            key = (*shown, setup.deliberation, setup.overflow)
            readers[kinds == kind] = number = self._numbers.setdefault(key, len(self.all))
            if number == len(self.all):
                self.all.append(Reader(setup, context, respondent))
            reader = self.all[number]
            reader.room = max(reader.room, int(capacity[c, v]))
            setting = (setup.u, *(setup.columns.get(trait) for trait in traits))
            reader.places.setdefault(setting, Place(setup, network.labels[agent]))

        listener, speaker = network.target, network.source
        if setup.overflow == "sample" and not Clock(setup.clock).by_edge:
            place = np.arange(len(listener)) - np.searchsorted(listener, listener)
            fits = place < capacity[setup.context, setup.respondent][listener]
            listener, speaker = listener[fits], speaker[fits]
        edges = (np.ones(len(listener), dtype=int), (listener, speaker))
        hears = sparse.csr_array(edges, shape=(len(network), len(network)))
        return Crowd(readers, hears, max(setup.decisions // len(network) - 1, 1))


def require_probeable(grid: Grid) -> None:
    """Refuse a study whose decisions depend on more than a situation says."""
    if any(setup.rationale for setup in grid.setups):
        raise InputError(
            "A probe cannot measure the effect of rationales, which only neighbours in a running "
            'network write. Leave "rationale" out of the study, or use `meanfield collect`.'
        )
    if any(len({level.u for level in setup.levels}) > 1 for setup in grid.setups):
        raise InputError(
            'A probe has no rounds for u to change in. List its values in "u" one by one, or use '
            "`meanfield collect`."
        )
    if any((setup.stubborn != MISSING).any() for setup in grid.setups):
        raise InputError(
            "A probe measures the model, which stubborn agents never ask. Leave them out of the "
            "study and add them to the forecast, or use `meanfield collect`."
        )
    if len({setup.clock for setup in grid.setups}) > 1:
        raise InputError('A log has one clock. Probe each "clock" in a study of its own.')


def _codes(values: Sequence[object]) -> list[int]:
    codes: dict[object, int] = {}
    return [codes.setdefault(value, len(codes)) for value in values]
