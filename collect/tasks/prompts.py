"""The words put to an agent."""

from collections.abc import Sequence
from random import Random
from typing import Literal

from collect.engines.base import Request
from collect.tasks.questions import DONT_KNOW, STATES, Question
from collect.tasks.settings import Settings

# Neighbours are named by position, not identity, so that agents in like places share a prompt.
_NAMES = ("Ann", "Bob", "Carl", "Dana", "Eve", "Fred", "Gina", "Hal", "Ivy", "Jack", "Kim", "Lee")
_LETTERS = ("A", "B", "C")


class Prompt(Settings):
    """How a prompt lists an agent's neighbours, and how the agent gives its answer."""

    neighbours: Literal["shuffled", "sorted", "tally"] = "shuffled"
    answers: Literal["texts", "letters"] = "texts"

    def request(
        self, question: Question, passage: str, own: str | None, heard: Sequence[str], rng: Random
    ) -> Request:
        """The prompt for an agent in state `own`, with the reply that stands for each state."""
        evidence = [
            *([f"Earlier you thought: {question.claim(own)}"] if own in ("T", "H") else []),
            *self._hearsay(question, heard, rng),
            *([f"Fact: {passage}"] if passage else []),
            f"Question: {question.question}",
        ]
        if self.answers == "texts":
            lines = [f'Read and answer, or else say "{DONT_KNOW}".', *evidence]
            return Request("\n".join(lines), tuple(question.answer(state) for state in STATES))
        # Models favour some letters, so neither answer always has the same one.
        order = [*_shuffled(["T", "H"], rng), "D"]
        texts = [*map(question.answer, order[:2]), "I don't know"]
        options = [f"{letter}. {text}" for letter, text in zip(_LETTERS, texts, strict=True)]
        lines = ["Read and answer.", *evidence, *options, "Reply with one letter."]
        return Request("\n".join(lines), tuple(_LETTERS[order.index(state)] for state in STATES))

    def _hearsay(self, question: Question, heard: Sequence[str], rng: Random) -> list[str]:
        if self.neighbours == "tally":
            counts = [(state, heard.count(state)) for state in STATES if state in heard]
            return [_line(question, str(count), state, count > 1) for state, count in counts]
        if self.neighbours == "sorted":
            ordered = sorted(heard, key=STATES.index)
        else:
            ordered = _shuffled(heard, rng)
        return [_line(question, _name(i), state) for i, state in enumerate(ordered)]


def _line(question: Question, who: str, state: str, plural: bool = False) -> str:
    if state == "D":
        return f"{who} {'do' if plural else 'does'} not know."
    return f"{who} {'say' if plural else 'says'}: {question.claim(state)}"


def _name(position: int) -> str:
    return _NAMES[position] if position < len(_NAMES) else f"Person {position + 1}"


def _shuffled(states: Sequence[str], rng: Random) -> list[str]:
    # `random()` is the one method whose sequence Python promises to keep between versions.
    return sorted(states, key=lambda _: rng.random())
