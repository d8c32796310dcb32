"""A question, its answers, and the passages that agents are given about it."""

from functools import lru_cache
from typing import Annotated, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from collect.tasks.contexts import ContextMix
from collect.tasks.settings import Settings
from meanfield.data.states import DONT_KNOW as _UNSURE

STATES = ("T", "H", "D")
DONT_KNOW = "unanswerable"
# With the answer of an agent who does not know, that is one for each letter.
_MOST_OPTIONS = 25

Text = Annotated[str, Field(min_length=1)]


class Question(Settings):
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
    passages: list[Text] = Field(default=[])

    @field_validator("options")
    @classmethod
    def _leaves_out_not_knowing(cls, options: list[str], info: ValidationInfo) -> list[str]:
        """Every agent has that answer already. As an option it would be graded a hallucination."""
        truth = info.data.get("truth")
        return [o for o in options if o == truth or not _UNSURE.fullmatch(o.lower().rstrip("."))]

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

    @property
    def answers(self) -> tuple[str, ...]:
        """What an agent can reply: the truth first, if it is known, and not knowing last."""
        return _answers(self.truth, self.falsehood, *self.options)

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
        return bool(self.supporting or self.misleading or self.irrelevant)

    def contexts(self, mix: ContextMix) -> dict[str, float]:
        """The share of the agents that reads each of its passages."""
        if self.is_labelled:
            return mix.model_dump()
        names = [f"passage_{i + 1}" for i in range(len(self.passages))] or ["none"]
        return dict.fromkeys(names, 1 / len(names))

    def passage(self, context: str, fraction: float = 1.0) -> str:
        """What an agent reads. A supporting or unlabelled passage is cut to a part of its words."""
        if context in ("misleading", "irrelevant"):
            return one_line(getattr(self, context))
        number = context.removeprefix("passage_")
        words = (self.passages[int(number) - 1] if number.isdigit() else self.supporting).split()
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
