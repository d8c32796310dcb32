"""What a protocol may ask of a language model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol


class Request(NamedTuple):
    """A prompt, and the replies to it that are to be scored."""

    prompt: str
    answers: tuple[str, ...]


class Scores(NamedTuple):
    """For each answer, the model's log-probability of saying it, and its length."""

    log_probabilities: Sequence[float]
    answer_tokens: Sequence[int]
    prompt_tokens: int


class Engine(Protocol):
    """A language model. Making one is cheap: it loads when it is first asked something."""

    @property
    def name(self) -> str: ...

    @property
    def revision(self) -> str:
        """What tells these weights from any others of the same name."""

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        """Score every request, yielding a few at a time, in any order, as they are done."""

    def generate(self, prompt: str, *, seed: int, max_tokens: int) -> str:
        """A reply sampled at temperature 1, with no truncation of the distribution."""

    def spare_tokens(self, request: Request) -> int:
        """The room left in the model's context: negative if the request does not fit."""
