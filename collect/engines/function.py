"""A user's Python function as an engine. Its prompts are JSON, and hold its arguments."""

import asyncio
import contextvars
import inspect
import json
import pkgutil
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from enum import Enum
from functools import cache, cached_property, partial
from numbers import Number
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from collect.engines.base import Reply, Request, Sample, Scores
from collect.engines.fingerprints import fingerprint, is_fingerprint
from collect.engines.in_flight import as_they_arrive
from collect.engines.settings import FUNCTION, EngineSettings
from meanfield.data.errors import InputError
from meanfield.data.tables.cells import label

AgentFunction: TypeAlias = Callable[[Any, Any, list[Any]], object]

_ARGUMENTS = "the question, its own last answer and the list of answers that it heard"
# Saving a reply takes longer than a quick function does, so replies are saved this often.
_SECONDS = 0.1
_STARTING = threading.Lock()


class QuestionText(str):
    """A question's words, with `name`, `options`, `truth`, `passage` and this call's `seed`."""

    def __getitem__(self, key: Any) -> Any:
        """So that it also serves as the row that it came from."""
        if isinstance(key, str):
            return {"question": str(self), **vars(self)}[key]
        return super().__getitem__(key)


class FunctionEngine:
    """Calls the function that `load` gives. Its tokens are unknown, and count as none.

    A plain function is called in the caller's thread, one call at a time, since it need not be
    safe in others. One that returns an awaitable has several calls in flight.
    """

    def __init__(
        self, load: Callable[[], AgentFunction], revision: str | None, settings: EngineSettings
    ) -> None:
        self.settings = {"kind": FUNCTION}
        self.shares_replies = revision is not None and not is_fingerprint(revision)
        self._load, self._revision, self._concurrency = load, revision, settings.concurrency
        self._is_parallel = "concurrency" in settings.model_fields_set

    @property
    def name(self) -> str:
        named = _named(self._function)
        return f"{named.__module__}:{named.__qualname__}"

    @cached_property
    def revision(self) -> str:
        return self._revision or fingerprint(self._function)

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        raise InputError(f"{self.name} is a function, and gives no probabilities. Give a model.")

    def generate(self, samples: Sequence[Sample]) -> Iterator[dict[Sample, Reply]]:
        waiting = list(samples)[::-1]
        while waiting and not (self._is_parallel and self._concurrency > 1):
            piece, end, was = {}, time.monotonic() + _SECONDS, self._is_parallel
            try:
                while waiting and self._is_parallel == was and time.monotonic() < end:
                    sample = waiting.pop()
                    piece[sample] = self._call(sample)
            except BaseException:
                yield piece
                raise
            yield piece
        context = contextvars.copy_context()  # Tracers keep their state in it.
        yield from as_they_arrive(
            lambda sample: context.copy().run(self._call, sample),
            reversed(waiting),
            self._concurrency,
            threading.Event(),
        )

    def count_tokens(self, prompt: str) -> int:
        return 0

    def spare_tokens(self, asked: Request | Sample) -> int:
        return 0

    def close(self) -> None:
        pass

    @cached_property
    def _function(self) -> AgentFunction:
        return self._load()

    def _call(self, sample: Sample) -> Reply:
        fields = json.loads(sample.prompt)
        question = QuestionText(fields.pop("question"))
        own, heard = fields.pop("own"), fields.pop("heard")
        vars(question).update(fields, seed=sample.seed)
        answer = self._function(question, own, heard)
        if inspect.isawaitable(answer):
            self._is_parallel, answer = True, _result(answer)
        answer = answer.value if isinstance(answer, Enum) else answer
        text = "" if answer is None else label(answer)
        is_plain = isinstance(answer, str | Number | np.generic | None)
        if not is_plain and text not in map(label, fields["options"]):
            raise InputError(
                f"{name_of(self._function)} returned a {type(answer).__name__}. Return one of the "
                "options or a reply's text, such as a message's content."
            )
        return Reply(text, 0, 0)


def name_of(function: AgentFunction) -> str:
    """What a log calls it."""
    return _named(function).__name__


def checked(function: Any) -> AgentFunction:
    """Refuse what cannot be called as an agent."""
    if not callable(function):
        raise InputError(
            f"The agent is a {type(function).__name__}. Give a function of {_ARGUMENTS}."
        )
    try:
        inspect.signature(function, follow_wrapped=False).bind(None, None, None)
    except TypeError:
        raise InputError(
            f"{name_of(function)} should take three arguments: {_ARGUMENTS}."
        ) from None
    except ValueError:  # Compiled code need not say what it takes.
        pass
    return function


def imported(name: str, folder: Path, run_code: bool) -> AgentFunction:
    """The function "module:function". Its module is looked for in `folder` first."""
    module, colon, _ = name.partition(":")
    if not colon:
        raise InputError(
            f'The model "{name}" is a function. Name it as "module:function", or in Python give '
            "it as engine=."
        )
    if not run_code:
        raise InputError(
            f'The study names the function "{name}", whose module would run with your rights. To '
            "allow that, pass --run-code (in Python, run_code=True), or give it as engine=."
        )
    if (place := str(folder.resolve())) not in sys.path:
        sys.path.insert(0, place)
    try:
        loaded, own = pkgutil.resolve_name(f"{module}:"), Path(place, f"{module}.py")
        if own.is_file() and Path(getattr(loaded, "__file__", "")).resolve() != own.resolve():
            raise InputError(f'Another module "{module}" is loaded already. Rename {own}.')
        return checked(pkgutil.resolve_name(name))
    except (ImportError, AttributeError, SyntaxError) as error:
        raise InputError(
            f'The function "{name}" cannot be imported: {error}. Put its module in {place}, or '
            "install it and what it imports."
        ) from None


def _named(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    return function if hasattr(function, "__qualname__") else type(function)


def _result(answer: Awaitable[object]) -> object:
    """Awaited in another thread, since a notebook's own loop is waiting for us."""

    async def outcome() -> tuple[object, BaseException | None]:
        try:
            return await answer, None
        except (KeyboardInterrupt, SystemExit) as error:  # These would end the loop.
            return None, error

    with _STARTING:
        running = asyncio.run_coroutine_threadsafe(outcome(), _loop())
    try:
        result, error = running.result()
    finally:
        running.cancel()
    if error:
        raise error
    return result


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """Never closed, since an agent's client stays bound to the loop that first used it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
