"""A question, its answers, and the passages that agents are given about it."""

import math
from functools import lru_cache
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from collect.settings import AbstractSettings, Share, Text
from meanfield.data.errors import InputError, one_of
from meanfield.data.replies import is_unsure
from meanfield.data.tables import cells

STATES = ("T", "H", "D")
DONT_KNOW = "unanswerable"
# The key of `provenance` for options that were given in Python, and not all as they are stored.
AS_GIVEN = "options as given"
# With the answer of an agent who does not know, that is one for each letter.
_MOST_OPTIONS = 25

# A manifest holds these keys only where they are not empty, and is compared with its study so.
_STORED_IF_GIVEN = ("incomplete", "retellings", "framings", "provenance")

# Tidied as a graph's attributes are, which must match it.
ContextName = Annotated[Text, BeforeValidator(lambda x: cells.label(x) if type(x) is str else x)]
Label = Literal["supporting", "misleading", "irrelevant", "incomplete"]
Framing = Literal[
    "plain",
    "lexical",
    "syntactic",
    "indirect",
    "lexical+syntactic",
    "lexical+indirect",
    "syntactic+indirect",
    "lexical+syntactic+indirect",
]
LABELS: tuple[Label, ...] = get_args(Label)
FRAMINGS: tuple[Framing, ...] = get_args(Framing)


class ContextMix(AbstractSettings):
    """The share of the agents that reads each kind of passage.

    The share `retellings` is divided evenly among the styles in which an event is retold.
    """

    supporting: Share = 0.0
    misleading: Share = 0.0
    irrelevant: Share = 0.0
    incomplete: Share = 0.0
    retellings: Share = 0.0

    @model_validator(mode="after")
    def _sums_to_one(self) -> Self:
        total = sum(self.model_dump().values())
        if not math.isclose(total, 1, abs_tol=1e-6):
            raise ValueError(f"the shares sum to {total:.7g}. Make them sum to 1.")
        return self


class Retelling(AbstractSettings):
    """An event as one style tells it, and what that does to a reader."""

    style: ContextName
    label: Label
    text: Text


class Question(AbstractSettings):
    """A question with a true answer and wrong ones, or with options of which none is known true.

    Its passages are labelled by what they do to a reader, or else listed in `passages`.
    """

    name: Text
    question: Text
    truth: Text | None = None
    falsehood: Text | None = None
    options: list[Text] = Field(default=[], max_length=_MOST_OPTIONS)
    statement: Text = "The answer is {answer}."
    supporting: str = ""
    misleading: str = ""
    irrelevant: str = ""
    incomplete: str = ""
    passages: list[Text] = Field(default=[])
    retellings: list[Retelling] = Field(default=[])
    framings: dict[str, Text] = Field(default={})
    provenance: dict[str, JsonValue] = Field(default={})

    @field_validator("options")
    @classmethod
    def _leaves_out_not_knowing(cls, options: list[str], info: ValidationInfo) -> list[str]:
        """Every agent has that answer already. As an option it would be graded a hallucination."""
        truth = info.data.get("truth")
        return [o for o in options if o == truth or not is_unsure(o)]

    @field_validator("retellings")
    @classmethod
    def _has_distinct_styles(cls, retellings: list[Retelling]) -> list[Retelling]:
        """A style names a context, as a label does."""
        names = [*LABELS, *(retelling.style for retelling in retellings)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f'the name "{twice[0]}" is taken. Give each style its own.')
        return retellings

    @field_validator("framings")
    @classmethod
    def _has_known_framings(cls, framings: dict[str, str]) -> dict[str, str]:
        if "plain" in framings:
            raise ValueError('"plain" is the question itself. Leave it out.')
        for name in framings:
            one_of(name, FRAMINGS[1:], "the framing")
        return framings

    @model_validator(mode="after")
    def _is_answerable(self) -> Self:
        if bool(self.options) == bool(self.falsehood) or (self.falsehood and not self.truth):
            raise ValueError('give either "truth" and "falsehood", or "options".')
        if self.truth and self.options and self.truth not in self.options:
            raise ValueError(f'"truth" is "{self.truth}". Write it as one of "options" is written.')
        given = [*(self.options or self.answers[:2]), DONT_KNOW]
        if len({one_line(answer).casefold() for answer in given}) < max(len(given), 3):
            which = 'two or more "options"' if self.options else '"truth" and "falsehood"'
            raise ValueError(f'{which} must differ from each other and from "{DONT_KNOW}".')
        if "{answer}" not in self.statement:
            raise ValueError('"statement" must contain {answer}, where the answer goes.')
        if self.passages and self.is_labelled:
            raise ValueError('give either "passages" or labelled ones, such as "supporting".')
        return self

    @model_serializer(mode="wrap")
    def _stored(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: v for key, v in dump(self).items() if v or key not in _STORED_IF_GIVEN}

    @property
    def answers(self) -> tuple[str, ...]:
        """What an agent can reply: the truth first, if it is known, and not knowing last."""
        return _answers(self.truth, self.falsehood, *self.options)

    @property
    def as_given(self) -> list[JsonValue]:
        """The options in their user's order and types. A truth's place never gives it away."""
        if isinstance(given := self.provenance.get(AS_GIVEN), list):
            return given
        return [*(self.options or sorted(self.answers[:2]))]

    @property
    def claims(self) -> tuple[str, ...]:
        """What an agent tells its listeners, for each of `answers`. Not knowing is no claim."""
        return _claims(self.statement, self.answers)

    @property
    def grades(self) -> tuple[str, ...]:
        """The state that each of `answers` puts an agent in."""
        count = len(self.answers) - 1
        if self.truth:
            return ("T", *"H" * (count - 1), "D")
        return (*(f"A{i + 1}" for i in range(count)), "D")

    @property
    def states(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.grades))

    @property
    def is_labelled(self) -> bool:
        return bool(self.retellings) or any(getattr(self, label) for label in LABELS)

    def worded(self, framing: str) -> str:
        """The question in one of `FRAMINGS`."""
        if framing == "plain":
            return self.question
        if framing not in self.framings:
            raise InputError(
                f'the question "{self.name}" has no framing "{framing}". Give it one, or make them '
                "with `meanfield build framings --complete`."
            )
        return self.framings[framing]

    def contexts(self, mix: ContextMix) -> dict[str, float]:
        """The share of the agents that reads each of its passages."""
        if not self.is_labelled:
            names = [f"passage_{i + 1}" for i in range(len(self.passages))] or ["none"]
            return dict.fromkeys(names, 1 / len(names))
        shares = mix.model_dump(
            exclude={"retellings"} | (set() if mix.incomplete else {"incomplete"})
        )
        if not mix.retellings:
            return shares
        if not self.retellings:
            raise InputError(
                f'the question "{self.name}" has no retellings. Give it some, or leave that share '
                "out of [contexts]."
            )
        each = mix.retellings / len(self.retellings)
        return shares | {retelling.style: each for retelling in self.retellings}

    def passage(self, context: str, fraction: float = 1.0) -> str:
        """What an agent reads. A supporting or unlabelled passage is cut to a part of its words."""
        label, number = context, context.removeprefix("passage_")
        if retold := [retelling for retelling in self.retellings if retelling.style == context]:
            label, text = retold[0].label, retold[0].text
        elif number.isdigit():
            text = self.passages[int(number) - 1]
        else:
            text = getattr(self, context) if context in LABELS else self.supporting
        if label in ("misleading", "irrelevant", "incomplete"):
            return one_line(text)
        words = text.split()
        return " ".join(words[: int(fraction * len(words) + 0.5)])


def one_line(text: str) -> str:
    """Text with no line break, so that it cannot pass for another line of a prompt."""
    return " ".join(text.split())


# These two are needed for every prompt.
@lru_cache
def _answers(*given: str | None) -> tuple[str, ...]:
    return tuple(one_line(answer) for answer in dict.fromkeys([*given, DONT_KNOW]) if answer)


@lru_cache
def _claims(statement: str, answers: tuple[str, ...]) -> tuple[str, ...]:
    # An answer that is a sentence brings its own full stop.
    stop = "." if "{answer}." in statement else ""
    return (*(statement.replace("{answer}", one.removesuffix(stop)) for one in answers[:-1]), "")
