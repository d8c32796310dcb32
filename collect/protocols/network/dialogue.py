"""Agents on a network answer a question again and again, hearing each other's last answers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, repeat
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from collect.engines.base import Reply
from collect.protocols.choices import MISSING, written
from collect.protocols.network.answering import (
    AgentCase,
    ConsideredAnswers,
    PromptedRespondent,
    answer,
    explain,
)
from collect.protocols.network.prompts import View
from collect.protocols.schedules import Adjacency, Turns
from collect.questions.question import Question
from collect.runner import chance
from collect.runner.dialogues import Dialogue
from meanfield.data.clocks import Clock, ClockName

Overflow = Literal["stop", "tally", "sample"]


class Level(NamedTuple):
    """A value of u, and what it means. `passages` has what is read in each context."""

    u: float
    passages: Mapping[str, str]
    rationale: int
    deliberation: int


def design_of(run: str, question: str, seed: int) -> str:
    """A run's name without its question and seed."""
    return run.removeprefix(f"{question} ").replace(f" seed={seed}", "", 1)


@dataclass(frozen=True, eq=False)
class Setup:
    """All that is fixed about one run.

    Attributes:
        levels: One for the whole run, or one for each round. No batch has turns of two.
        context: For each agent, an index of `passages`.
        respondent: For each agent, an index of `respondents`.
        stubborn: The answer that each agent always gives, or `MISSING` if a model decides.
        columns: The arm and the values of the study's grid that this run has.
    """

    run: str
    question: Question
    seed: int
    clock: ClockName
    network: Adjacency
    schedule: Sequence[Turns]
    levels: Sequence[Level]
    context: Int[np.ndarray, " agent"]
    respondents: Sequence[PromptedRespondent]
    respondent: Int[np.ndarray, " agent"]
    stubborn: Int[np.ndarray, " agent"]
    overflow: Overflow
    columns: Mapping[str, Any]

    def level(self, batch: int) -> Level:
        """That of a batch of the schedule. First answers have the first round's."""
        updates = 1 if Clock(self.clock).in_rounds else len(self.network)
        before = max(int(self.schedule[batch].step[0]) - 1, 0) // updates
        return self.levels[min(before, len(self.levels) - 1)]

    @property
    def design(self) -> str:
        return design_of(self.run, self.question.name, self.seed)

    @property
    def rounds(self) -> int:
        updates = 1 if Clock(self.clock).in_rounds else len(self.network)
        return int(self.schedule[-1].step[-1]) // updates

    @property
    def u(self) -> float:
        """At the start."""
        return self.levels[0].u

    @property
    def passages(self) -> Mapping[str, str]:
        """At the start."""
        return self.levels[0].passages

    @cached_property
    def rationale(self) -> int:
        """The most tokens, in any round."""
        return max(level.rationale for level in self.levels)

    @cached_property
    def deliberation(self) -> int:
        """The most steps, in any round."""
        return max(level.deliberation for level in self.levels)

    @property
    def decisions(self) -> int:
        return sum(len(turns.agent) for turns in self.schedule)

    @property
    def exchanges(self) -> int:
        """The most times that an agent is asked something in one turn."""
        return max(2 * self.deliberation, 1) + bool(self.rationale)


@dataclass(frozen=True)
class Decisions:
    """The turns of a batch that a model took. They hold only the speakers who were really heard.

    Attributes:
        before: Each agent's answer going in.
        said: The answer of each of `turns.speaker`.
        rationales: By the index of the turn, for those who gave one.
    """

    turns: Turns
    before: Int[np.ndarray, " turn"]
    said: Int[np.ndarray, " heard"]
    tallied: Bool[np.ndarray, " turn"]
    answers: ConsideredAnswers
    rationales: Mapping[int, Reply]


class Batch(NamedTuple):
    """A batch of the schedule as it went. It has no `decisions` if all its agents are stubborn."""

    turns: Turns
    level: Level
    decisions: Decisions | None


class Conversation:
    """One run as it goes. `capacity` is how many speakers each kind of prompt can list."""

    def __init__(self, setup: Setup, capacity: Int[np.ndarray, "context respondent"]) -> None:
        self.setup = setup
        self.taken = 0
        self._capacity = capacity
        self._key = chance.named(setup.seed, setup.run)
        self._held = np.full(len(setup.network), MISSING, dtype=np.int8)
        self._messages: dict[int, str | None] = {}

    @property
    def finished(self) -> bool:
        return self.taken == len(self.setup.schedule)

    @property
    def turns(self) -> Turns:
        """The batch that comes next."""
        return self.setup.schedule[self.taken]

    def decide(self) -> Dialogue[Batch]:
        """Take the next batch of turns."""
        turns, level = self.turns, self.setup.level(self.taken)
        choice = self.setup.stubborn[turns.agent]
        free, decisions, messages = choice == MISSING, None, {}
        if free.any():
            decisions = yield from self._ask(turns.only(free), level)
            choice[free], places = decisions.answers.choice, np.flatnonzero(free)
            messages = {int(places[i]): written(why) for i, why in decisions.rationales.items()}
        self.advance(choice, messages)
        return Batch(turns, level, decisions)

    def advance(self, choice: Int[np.ndarray, " turn"], messages: Mapping[int, str | None]) -> None:
        """Move past the next batch, given its answers and, by the turn's index, its rationales."""
        agents = self.turns.agent
        self._held[agents] = choice
        if self.setup.rationale:
            self._messages.update((a, messages.get(i)) for i, a in enumerate(agents.tolist()))
        self.taken += 1

    def _ask(self, turns: Turns, level: Level) -> Dialogue[Decisions]:
        setup = self.setup
        keys = turns.draw_keys(self._key)
        turns, tallied = self._listen(turns, keys)
        before, said = self._held[turns.agent], self._held[turns.speaker]
        cases, which = self._cases(turns, level, tallied, keys)
        answers = yield from answer(setup.question, cases, which, keys, level.deliberation)
        rationales: dict[int, Reply] = {}
        if tokens := self._rationale_tokens():
            audible = np.isin(turns.agent, setup.network.source)
            rationales = yield from explain(setup.question, answers, keys, audible, tokens)
        return Decisions(turns, before, said, tallied, answers, rationales)

    def _rationale_tokens(self) -> int:
        """In rounds, what is said now is heard in the next round, whose u sets its length."""
        setup = self.setup
        if self.taken + 1 == len(setup.schedule):
            return 0
        return setup.level(self.taken + Clock(setup.clock).at_once).rationale

    def _listen(self, turns: Turns, keys: chance.Keys) -> tuple[Turns, Bool[np.ndarray, " turn"]]:
        """Who is heard, in the order shown, and who hears them as a tally."""
        setup = self.setup
        step, agent, listener, speaker = turns.shuffled(self._held != MISSING, keys)
        capacity = self._capacity[setup.context[agent], setup.respondent[agent]]
        style = setup.respondents[0].prompt.neighbours
        tallied = np.full(len(agent), style == "tally")
        if setup.overflow == "tally":
            tallied |= np.bincount(listener, minlength=len(agent)) > capacity
        elif setup.overflow == "sample":
            place = np.arange(len(listener)) - np.searchsorted(listener, listener)
            listener, speaker = (end[place < capacity[listener]] for end in (listener, speaker))
        places = self._places(agent, keys)[listener, self._held[speaker]]
        by_answer = places * (tallied[listener] | (style == "sorted"))
        return Turns(step, agent, listener, speaker[np.lexsort((by_answer, listener))]), tallied

    def _places(
        self, agent: Int[np.ndarray, " turn"], keys: chance.Keys
    ) -> Int[np.ndarray, "turn answer"]:
        """Where each answer's speakers come when sorted. Models favour whom they hear first."""
        setup, last = self.setup, len(self.setup.question.answers) - 1
        places = np.tile(np.arange(last + 1), (len(agent), 1))
        listing = np.array([respondent.sorts_by_options for respondent in setup.respondents])[
            setup.respondent[agent]
        ]
        places[listing, :last] = chance.permutations(keys[listing], last, "options").argsort(axis=1)
        return places

    def _cases(
        self, turns: Turns, level: Level, tallied: Bool[np.ndarray, " turn"], keys: chance.Keys
    ) -> tuple[list[AgentCase], Int[np.ndarray, " turn"]]:
        """The distinct situations of a batch, and which one each turn is in."""
        setup, agent = self.setup, turns.agent
        bounds = np.searchsorted(turns.listener, np.arange(len(agent) + 1)).tolist()
        # Slices of bytes are the cheapest sequences to cut and to compare.
        said = self._held[turns.speaker].tobytes()
        heard = [said[start:end] for start, end in pairwise(bounds)]
        orders: Iterable[bytes] = repeat(b"")
        reasons: Iterable[tuple[str, ...]] = repeat(())
        if any(listing := [respondent.prompt.lists_options for respondent in setup.respondents]):
            shuffled = chance.permutations(keys, len(setup.question.answers) - 1, "options")
            pairs = zip(shuffled.tolist(), setup.respondent[agent].tolist(), strict=True)
            orders = (bytes(order) if listing[respondent] else b"" for order, respondent in pairs)
        if level.rationale:
            messages = [self._messages[speaker] or "" for speaker in turns.speaker.tolist()]
            reasons = (tuple(messages[start:end]) for start, end in pairwise(bounds))
        numbers = (setup.respondent[agent], setup.context[agent], self._held[agent], tallied)
        situations = zip(*(n.tolist() for n in numbers), heard, orders, reasons, strict=False)
        index: dict[tuple[Any, ...], int] = {}
        which = np.array([index.setdefault(situation, len(index)) for situation in situations])
        passages = list(level.passages.values())
        cases = []
        for respondent, context, own, tally, hears, order, why in index:
            view = View(
                passages[context], None if own == MISSING else own, hears, order, why, tally
            )
            cases.append(AgentCase(setup.respondents[respondent], view))
        return cases, which
