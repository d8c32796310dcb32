"""A question, its three answers, and the passages that agents are given about it."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from collect.tasks.settings import Settings

STATES = ("T", "H", "D")
DONT_KNOW = "unanswerable"
CONTROL = "the fraction of the supporting passage that an agent sees"

Text = Annotated[str, Field(min_length=1)]


class Question(Settings):
    """A question with a true answer and a false one, and a passage for each context."""

    name: Text
    question: Text
    truth: Text
    falsehood: Text
    statement: Text = "The answer is {answer}."
    supporting: Text
    misleading: Text
    irrelevant: str = ""

    @model_validator(mode="after")
    def _is_answerable(self) -> Self:
        if len({self.answer(state).casefold() for state in STATES}) < len(STATES):
            raise ValueError(
                f'"truth" and "falsehood" must differ from each other and from "{DONT_KNOW}".'
            )
        if "{answer}" not in self.statement:
            raise ValueError('"statement" must contain {answer}, where the answer goes.')
        return self

    def answer(self, state: str) -> str:
        """What an agent in `state` replies."""
        return {"T": self.truth, "H": self.falsehood, "D": DONT_KNOW}[state]

    def claim(self, state: str) -> str:
        """What an agent in state T or H tells its listeners."""
        return self.statement.replace("{answer}", self.answer(state))

    def passage(self, context: str, u: float) -> str:
        """What an agent reads: of the supporting passage, the first fraction u of its words."""
        if context == "supporting":
            words = self.supporting.split()
            return " ".join(words[: int(u * len(words) + 0.5)])
        return {"misleading": self.misleading, "irrelevant": self.irrelevant}[context]
