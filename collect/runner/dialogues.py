"""Many exchanges with models, each written as if alone, and put to the engines together.

A dialogue is a generator. It yields what it wants to ask next, is sent the replies in the same
order, and returns its result.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from collect.engines.base import Engine, Reply, Request, Sample, Scores
from meanfield.data.replies import without_thoughts

Result = TypeVar("Result")


class Expected(NamedTuple):
    """What a reply is for, so that those that go missing are counted as they come.

    Attributes:
        what: The kind of reply, in the plural. Each kind has a count of its own.
        form: What a good one is like, in words.
        status: That of a reply once it is read, or None if its agents will be asked again.
        examples: Good replies, of which a dry run gives one. With none, it writes to the limit.
    """

    what: str
    form: str
    status: Callable[[Any], str | None] = lambda reply: reply.status
    examples: Sequence[str] = ()


def status_of_text(reply: Reply) -> str:
    """Free text is meant to stop at its limit, so being cut off is no fault of it."""
    has_text = without_thoughts(reply.text).strip()
    return "answered" if reply.status == "cut off" and has_text else reply.status


FREE_TEXT = Expected("rationales and thoughts", "some text outside any reasoning", status_of_text)


class Call(NamedTuple):
    """Something to ask, the key of the engine to ask it of, and how many agents wait for it."""

    engine: str
    asked: Request | Sample
    expected: Expected = FREE_TEXT
    agents: int = 1


Dialogue: TypeAlias = Generator[list[Call], list[Any], Result]


class Watch(Protocol):
    """Sees a batch's replies a portion at a time, and may raise while no call is in flight."""

    def portions(self, calls: Sequence[Call]) -> Iterator[Sequence[Call]]: ...

    def see(self, replies: Sequence[tuple[Call, Reply | Scores]]) -> None: ...


def together(
    dialogues: Sequence[Dialogue[Result]],
    engines: Mapping[str, Engine],
    progress: Callable[[float], None] = lambda exchanges: None,
    watch: Watch | None = None,
) -> list[Result]:
    """The dialogues' results. Each exchange is one batch per engine, with no call made twice.

    `progress` is told how many exchanges are done, fractions included.
    """
    results: dict[int, Result] = {}
    waiting: dict[int, Any] = dict.fromkeys(range(len(dialogues)))
    exchanges = 0
    while waiting:
        wanted = {}
        for index, replies in waiting.items():
            try:
                wanted[index] = dialogues[index].send(replies)
            except StopIteration as end:
                results[index] = end.value
        batches = _batches([call for calls in wanted.values() for call in calls])
        heard: dict[tuple[Any, ...], Any] = {}
        for (key, kind), batch in batches.items():
            ask: Any = engines[key].score if kind is Request else engines[key].generate
            for portion in watch.portions(batch) if watch else [batch]:
                for piece in ask([call.asked for call in portion]):
                    heard.update(((key, asked), reply) for asked, reply in piece.items())
                    progress(exchanges + len(heard) / sum(map(len, batches.values())))
                if watch:
                    watch.see([(call, heard[call[:2]]) for call in portion])
        waiting = {index: [heard[call[:2]] for call in calls] for index, calls in wanted.items()}
        exchanges += 1
    return [results[index] for index in range(len(dialogues))]


def _batches(calls: Sequence[Call]) -> dict[tuple[str, type], list[Call]]:
    """The distinct calls of each engine and kind, with the agents of all that are the same."""
    distinct: dict[tuple[Any, ...], Call] = {}
    for call in calls:
        same = distinct.get(call[:2])
        distinct[call[:2]] = same._replace(agents=same.agents + call.agents) if same else call
    batches: dict[tuple[str, type], list[Call]] = defaultdict(list)
    for call in distinct.values():
        batches[call.engine, type(call.asked)].append(call)
    return batches
