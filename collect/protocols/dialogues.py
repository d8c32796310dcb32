"""Many exchanges with models, each written as if alone, and put to the engines together.

A dialogue is a generator. It yields what it wants to ask next, is sent the replies in the same
order, and returns its result.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from collect.engines.base import Engine, Request, Sample

Result = TypeVar("Result")


class Call(NamedTuple):
    """Something to ask, and the key of the engine to ask it of."""

    engine: str
    asked: Request | Sample


Dialogue: TypeAlias = Generator[list[Call], list[Any], Result]


def together(
    dialogues: Sequence[Dialogue[Result]],
    engines: Mapping[str, Engine],
    progress: Callable[[float], None] = lambda exchanges: None,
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
        distinct = dict.fromkeys(call for calls in wanted.values() for call in calls)
        groups: dict[tuple[str, type], list[Any]] = defaultdict(list)
        for key, asked in distinct:
            groups[key, type(asked)].append(asked)
        heard: dict[Call, Any] = {}
        for (key, kind), group in groups.items():
            for piece in (engines[key].score if kind is Request else engines[key].generate)(group):
                heard.update((Call(key, asked), reply) for asked, reply in piece.items())
                progress(exchanges + len(heard) / len(distinct))
        waiting = {index: [heard[call] for call in calls] for index, calls in wanted.items()}
        exchanges += 1
    return [results[index] for index in range(len(dialogues))]
