"""What a protocol may ask of a language model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from meanfield.data.runs.spending import Spending

Status = Literal["answered", "failed", "refused", "cut off", "too long", "unparseable"]

Meter = Callable[[Spending], Callable[[Spending], None]]
"""Is told the most that a call can take, and may wait or raise. What it returns is told, once,
what the call took."""


class StoppedError(RuntimeError):
    """Collecting cannot go on for now, and nothing is lost. The message says how to resume."""


class Request(NamedTuple):
    """What an engine is asked to score.

    Args:
        prompt: What the model reads.
        answers: The replies whose probabilities are wanted.
    """

    prompt: str
    answers: tuple[str, ...]


class Scores(NamedTuple):
    """An engine's reply to a `Request`.

    Args:
        log_probabilities: That the model says each answer.
        answer_tokens: Each answer's length.
        prompt_tokens: The prompt's length.
        status: With any but "answered", the first two are empty.
        censored: The places of answers that a server left out. Their entries are upper bounds.
    """

    log_probabilities: Sequence[float]
    answer_tokens: Sequence[int]
    prompt_tokens: int
    status: Status = "answered"
    censored: Sequence[int] = ()


class Sample(NamedTuple):
    """What an engine is asked to reply to in free text.

    Args:
        prompt: What the model reads.
        seed: Of 63 bits. Agents never share one.
        max_tokens: The longest reply.
    """

    prompt: str
    seed: int
    max_tokens: int


class Reply(NamedTuple):
    """An engine's reply to a `Sample`.

    Args:
        text: What the model wrote.
        answer_tokens: Its length.
        prompt_tokens: The prompt's length.
        status: A reply that reached `max_tokens` is "cut off", and keeps its text.
    """

    text: str
    answer_tokens: int
    prompt_tokens: int
    status: Status = "answered"


Asked = TypeVar("Asked", Request, Sample)
Got = TypeVar("Got", Scores, Reply)


def storable(text: str) -> str:
    """A reply that ends inside a character can hold half of it, which Parquet refuses."""
    return text.encode(errors="replace").decode()


class Engine(Protocol):
    """A language model. Making one is cheap: it loads when it is first asked something.

    `score` and `generate` take distinct questions and answer every one, a few at a time and in any
    order, so that each reply can be saved as it comes. A fault of one prompt is a status. A fault
    that would meet every prompt is an `InputError` if the study must change, else a `StoppedError`.

    An engine whose name, revision and settings fix its token counts may say so with an attribute
    `exact_counts = True`, which lets the cache keep them. One that may make several calls for a
    reply has an attribute `meter`, which it is given and must pass each call through. A chat
    model's has `chat = True`.
    """

    @property
    def name(self) -> str: ...

    @property
    def revision(self) -> str:
        """What tells these weights from any others of the same name."""

    @property
    def settings(self) -> Mapping[str, Any]:
        """Whatever else can change a reply, as JSON values. Never a secret."""

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        """How likely the model is to give each answer."""

    def generate(self, samples: Sequence[Sample]) -> Iterator[dict[Sample, Reply]]:
        """Replies drawn at temperature 1, with no truncation of the distribution."""

    def count_tokens(self, prompt: str) -> int:
        """The prompt's length as the model reads it. This loads no weights and costs nothing."""

    def spare_tokens(self, asked: Request | Sample) -> int:
        """The room left in the context after the longest reply: negative if it does not fit."""

    def close(self) -> None:
        """Free the model. Closing twice, or before any use, is harmless."""


class Wrapper:
    """Stands in front of `engine`, with its identity and token counts, and does not close it."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.exact_counts: bool = getattr(engine, "exact_counts", False)

    @property
    def name(self) -> str:
        return self.engine.name

    @property
    def revision(self) -> str:
        return self.engine.revision

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.engine.settings

    @property
    def chat(self) -> bool:
        return getattr(self.engine, "chat", False)

    def count_tokens(self, prompt: str) -> int:
        return self.engine.count_tokens(prompt)

    def spare_tokens(self, asked: Request | Sample) -> int:
        return self.engine.spare_tokens(asked)

    def close(self) -> None:
        pass
