"""A bounded number of paid calls at a time, none of which is thrown away."""

import contextlib
import logging
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from queue import SimpleQueue
from typing import TypeVar

Asked = TypeVar("Asked")
Got = TypeVar("Got")


def as_they_arrive(
    ask: Callable[[Asked], Got], questions: Iterable[Asked], limit: int, halted: threading.Event
) -> Iterator[dict[Asked, Got]]:
    """The replies to `questions`, with at most `limit` asked but not yet handed over.

    An error or Ctrl-C sets `halted`, and no more is asked. It is raised once the replies that
    were on their way have been handed over.
    """
    waiting, flying = iter(questions), 0
    arrived: SimpleQueue[dict[Asked, Got]] = SimpleQueue()
    errors: list[BaseException] = []

    def halt(error: BaseException) -> None:
        errors.append(error)
        halted.set()

    def call(asked: Asked) -> None:
        try:
            arrived.put({asked: ask(asked)})
        except BaseException as error:
            halt(error)
            arrived.put({})

    halted.clear()
    try:
        with _first_interrupt_calls(halt):
            while True:
                for asked in islice(waiting, 0 if errors else limit - flying):
                    # Unlike an executor's threads, daemons let a second Ctrl-C end the process.
                    threading.Thread(target=call, args=[asked], daemon=True).start()
                    flying += 1
                if not flying:
                    break
                landed = [arrived.get() for _ in range(max(arrived.qsize(), 1))]
                flying -= len(landed)
                if piece := {asked: got for one in landed for asked, got in one.items()}:
                    yield piece
    finally:
        halted.set()
    if errors:
        raise errors[0]


@contextlib.contextmanager
def _first_interrupt_calls(halt: Callable[[BaseException], None]) -> Iterator[None]:
    """A handler, since Ctrl-C may come while the caller is saving a reply and not while we wait."""

    def handler(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        halt(KeyboardInterrupt())
        logging.getLogger(__name__).warning(
            "Saving the replies that are on their way. Press Ctrl-C again to lose them."
        )

    def held_by(owner: object) -> bool:
        in_main = threading.current_thread() is threading.main_thread()
        return in_main and signal.getsignal(signal.SIGINT) is owner

    if held_by(signal.default_int_handler):
        signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        if held_by(handler):
            signal.signal(signal.SIGINT, signal.default_int_handler)
