"""The words put to an agent."""

import json
from collections import Counter
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Literal, NamedTuple, Self

from pydantic import field_validator, model_validator

from collect.engines.base import Request
from collect.engines.settings import AnswerForm
from collect.questions.question import DONT_KNOW, Framing, Question, one_line
from collect.questions.templates import fill, require_slots, slots, speaker_name
from collect.settings import AbstractSettings, Text, Tokens
from meanfield.data.tables.cells import label

_EVIDENCE = """\
Earlier you thought: {own}
{neighbours}
Fact: {passage}
Your notes: {thoughts}
Question: {question}
{options}"""
_FOR_TEXTS = f'Read and answer, or else say "{DONT_KNOW}".'
_FOR_LETTERS = 'Read and answer. If you cannot tell, choose "I don\'t know".'


class View(NamedTuple):
    """All that an agent has before it. An answer is its index in `Question.answers`.

    Attributes:
        own: Its last answer, if it has one.
        heard: Its speakers' answers, in the order shown.
        order: The answers in the order listed, less the last. Empty if none are listed.
        reasons: The rationale that came with each of `heard`, if messages have them.
        tally: Whether `heard` is shown as counts.
        thoughts: What it has written while deliberating.
    """

    passage: str
    own: int | None = None
    heard: Sequence[int] = ()
    order: Sequence[int] = ()
    reasons: Sequence[str] = ()
    tally: bool = False
    thoughts: str = ""


class Prompt(AbstractSettings):
    """How a prompt is worded, how it lists the neighbours, and how the agent gives its answer."""

    neighbours: Literal["shuffled", "sorted", "tally"] = "shuffled"
    answers: AnswerForm = "auto"
    framing: Framing = "plain"
    instruction: Text | None = None
    template: Text | None = None
    think: Text = "Think step by step, and end with your best guess."
    critique: Text = "Check your notes against the evidence, and say what is wrong with them."
    explain: Text = "Explain briefly what your answer rests on."
    thought_tokens: Tokens = 64

    @field_validator("template")
    @classmethod
    def _has_known_slots(cls, template: str | None) -> str | None:
        require_slots(template or "", (), known=slots(_EVIDENCE))
        return template

    @model_validator(mode="after")
    def _has_one_wording(self) -> Self:
        if self.instruction and self.template:
            raise ValueError('a "template" has no "instruction" before it. Write that in it.')
        return self

    @property
    def lists_options(self) -> bool:
        """Whether a view needs an `order`. Models favour some places, so it is shuffled."""
        return self.answers == "letters" or "options" in slots(self.template or "")

    def request(self, question: Question, view: View) -> Request:
        """The prompt for an answer, with the reply that stands for each of `question.answers`."""
        letters = self.answers == "letters"
        text = fill(self.template or _EVIDENCE, self._values(question, view, letters))
        if not self.template:
            first = self.instruction or (_FOR_LETTERS if letters else _FOR_TEXTS)
            text = "\n".join([first, text, *["Reply with one letter."] * letters])
        if not letters:
            return Request(text, question.answers)
        order = _listed(question, view)
        return Request(text, tuple(ascii_uppercase[order.index(i)] for i in sorted(order)))

    def aside(self, question: Question, view: View, instruction: str) -> str:
        """The prompt for free text. It has no letters, which would mean nothing to another."""
        return f"{fill(self.template or _EVIDENCE, self._values(question, view))}\n{instruction}"

    def why(self, question: Question, view: View, answer: int) -> str:
        """The prompt for the rationale of an answer."""
        said = question.claims[answer] or "I don't know."
        return self.aside(question, view, f"You answered: {said}\n{self.explain}")

    def _values(self, question: Question, view: View, letters: bool = False) -> dict[str, str]:
        return {
            "question": question.worded(self.framing),
            "passage": view.passage,
            "own": "" if view.own is None else question.claims[view.own],
            "neighbours": "\n".join(_hearsay(question, view)),
            "options": self._options(question, view, letters) if self.lists_options else "",
            "thoughts": one_line(view.thoughts),
        }

    def _options(self, question: Question, view: View, letters: bool) -> str:
        texts = [*question.answers[:-1], "I don't know" if self.answers == "letters" else DONT_KNOW]
        listed = zip(ascii_uppercase, _listed(question, view), strict=False)
        return "\n".join(f"{f'{letter}.' if letters else '-'} {texts[i]}" for letter, i in listed)


def function_request(question: Question, view: View, framing: Framing) -> Request:
    """A function's arguments as JSON, with the options as its user gave them.

    It may reply with an option's letter, unless some option is a letter itself.
    """
    shown = question.as_given
    texts = [one_line(label(option)) for option in shown]
    places = [texts.index(answer) for answer in question.answers[:-1]]
    unsure = [option for place, option in enumerate(shown) if place not in places]
    values = [*(shown[place] for place in places), [*unsure, "I don't know"][0]]
    arguments = {
        "name": question.name,
        "question": question.worded(framing),
        "options": shown,
        "truth": values[0] if question.truth else None,
        "passage": view.passage,
        "own": None if view.own is None else values[view.own],
        "heard": [values[answer] for answer in view.heard],
    }
    has_letters = any(len(text) == 1 and text.isalpha() for text in texts) or len(texts) > 26
    allowed = question.answers[:-1] if has_letters else [ascii_uppercase[i] for i in places]
    return Request(json.dumps(arguments, ensure_ascii=False), (*allowed, DONT_KNOW))


def _listed(question: Question, view: View) -> list[int]:
    last = len(question.answers) - 1
    return [*(view.order or range(last)), last]


def _hearsay(question: Question, view: View) -> list[str]:
    claims = question.claims
    if view.tally:
        # Beside listed options, a tally keeps the order in which the answers are heard.
        counts = Counter(view.heard if view.order else sorted(view.heard)).items()
        return [_line(str(count), claims[answer], count > 1) for answer, count in counts]
    lines = [_line(speaker_name(place), claims[answer]) for place, answer in enumerate(view.heard)]
    for place, reason in enumerate(view.reasons):
        if reason:
            lines[place] += f" Reason: {json.dumps(one_line(reason), ensure_ascii=False)}"
    return lines


def _line(who: str, claim: str, plural: bool = False) -> str:
    if not claim:
        return f"{who} {'do' if plural else 'does'} not know."
    return f"{who} {'say' if plural else 'says'}: {claim}"
