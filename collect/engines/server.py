"""The engine for any server that speaks OpenAI's chat completions."""

import contextlib
import hashlib
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from collect.engines.base import Reply, Request, Sample, Scores, Status, StoppedError
from collect.engines.in_flight import as_they_arrive
from collect.engines.server_calls import IN_A_ROW, SAMPLE_INSTEAD, Calls
from collect.engines.server_kinds import Served, identify, turn
from collect.engines.server_link import Link
from collect.engines.server_replies import Completion
from collect.engines.server_text import as_text, estimated_tokens, shortened
from meanfield.data.errors import InputError, listing, notice

_LISTED = 20
_LIMITS = ("max_completion_tokens", "max_tokens")
_RESERVED = ("model", "messages", "n", "seed", "stream", "logprobs")
_SECRET_FIELD = re.compile(r'"(?:[^"]*api.?key|authorization|password)":', re.IGNORECASE)
_FINGERPRINT = re.compile(r"\+?served-[0-9a-f]{16}$")
# Where the context's length is unknown: what any chat model takes, and what none does.
_SURELY_FITS, _UNLIMITED = 4096, 10**9


class ServerEngine:
    """A model behind `vllm serve`, llama.cpp, Ollama or a hosted API.

    Args:
        name: The model's name on the server.
        revision: A label of your own, for weights that the server cannot tell from others.
        url: The API's address. By default `OPENAI_BASE_URL`, else OpenAI's.
        key_variable: The environment variable that holds the key. By default `OPENAI_API_KEY`
            for those two addresses, and no key for any other.
        concurrency: The most calls in flight.
        timeout: Seconds to wait for one reply.
        retries: How often the SDK repeats a call that may yet succeed.
        context_length: The most tokens in a prompt and its reply, if the server does not say.
        options: Extra fields of each request. A `max_completion_tokens` or `max_tokens` among
            them replaces the limit on a reply, to leave room for reasoning.
    """

    def __init__(
        self,
        name: str,
        revision: str | None = None,
        *,
        url: str | None = None,
        key_variable: str | None = None,
        concurrency: int = 8,
        timeout: float = 120.0,
        retries: int = 5,
        context_length: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name
        self._asked = revision or ""
        self._options = _checked(options or {})
        self._own_limit = next((self._options[f] for f in _LIMITS if f in self._options), None)
        _require_whole(1, concurrency=concurrency, context_length=context_length)
        _require_whole(1, **{field: self._options.get(field) for field in _LIMITS})
        _require_whole(0, retries=retries)
        if not 0 < timeout < math.inf:
            raise InputError(f'"timeout" is {timeout}. Give a number of seconds above 0.')
        self._concurrency, self._context_length = concurrency, context_length
        self._link = Link(url, key_variable, timeout, retries)
        self._calls = Calls(self._link, name, self._options)
        self._served: Served | None = None
        self._has_looked = self._has_scored = self._has_spoken = False
        self._speechless = 0
        self._noticed: set[str] = set()
        self._counted = lru_cache(maxsize=4096)(lambda prompt: self._server().count(prompt))

    def __repr__(self) -> str:
        return f"ServerEngine({self.name!r}, url={self._link.url!r})"

    @property
    def revision(self) -> str:
        """The label given, and a fingerprint of whatever the server shows of its weights."""
        label, identity = _FINGERPRINT.sub("", self._asked), self._server().identity
        digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
        found = "+".join(filter(None, [label, identity and f"served-{digest}"])) or "unversioned"
        if label != self._asked and found != self._asked:
            raise InputError(
                f'The server at {self._link.url} now has other weights for "{self.name}" '
                f"({found}, not {self._asked}). Serve the same again, or start a new run folder."
            )
        return found

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"url": self._link.url, "options": self._options}

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        if words := next((r.answers for r in requests if set(map(len, r.answers)) != {1}), None):
            raise InputError(
                f"A server can score only single letters, not {listing(words)}. Set answers = "
                '"letters" under [prompt], or replies = "sampled" under [engine].'
            )
        if requests:
            self._server()
            self._link.open()
        yield from as_they_arrive(self._score, requests, self._concurrency, self._link.halted)

    def generate(self, samples: Sequence[Sample]) -> Iterator[dict[Sample, Reply]]:
        if samples:
            self._notice_once(self._server().caveat)
            self._link.open()
        yield from as_they_arrive(self._generate, samples, self._concurrency, self._link.halted)

    def count_tokens(self, prompt: str) -> int:
        """By the server's tokenizer if it has one and is there, else a cautious estimate."""
        if not self._has_looked:
            with contextlib.suppress(InputError, StoppedError):
                self._server(patient=False)
        if self._served is not None:
            with contextlib.suppress(InputError, StoppedError):
                return self._counted(self._sent(prompt)) or estimated_tokens(self._sent(prompt))
        return estimated_tokens(self._sent(prompt))

    def spare_tokens(self, asked: Request | Sample) -> int:
        needed = self.count_tokens(asked.prompt) + self._limit(asked)
        known = [self._context_length, self._served and self._served.context_length]
        if not any(known) and needed > _SURELY_FITS:
            self._notice_once(
                f'The context length of "{self.name}" is unknown, so long prompts are assumed to '
                'fit. Set "context_length" under [engine] to have them checked.'
            )
        return min((length for length in known if length), default=_UNLIMITED) - needed

    def close(self) -> None:
        self._link.close()

    def _score(self, request: Request) -> Scores:
        fields = {**self._server().scoring, "logprobs": True, "top_logprobs": _LISTED}
        reply = self._complete(request, 0, fields)
        if isinstance(reply, str):
            return Scores([], [], 0, reply)
        read = reply.prompt_tokens or estimated_tokens(request.prompt)
        if reply.status == "refused":
            return Scores([], [], read, "refused")
        if reply.likeliest and not reply.reasoned:
            self._has_scored = True
            self._calls.succeeded()
            logs, absent = reply.letter_scores(request.answers)
            return Scores(logs, [1] * len(logs), read, censored=tuple(absent))
        if not self._has_scored and (reply.reasoned or reply.text):
            why = "reasons before it answers" if reply.reasoned else "gives no log-probabilities"
            raise InputError(f'"{self.name}" at {self._link.url} {why}. {SAMPLE_INSTEAD}')
        return Scores([], [], read, self._calls.failed(request, "it has no log-probabilities"))

    def _generate(self, sample: Sample) -> Reply:
        reply = self._complete(sample, sample.seed, {})
        if isinstance(reply, str):
            return Reply("", 0, 0, reply)
        text, status = reply.text, reply.status
        read = reply.prompt_tokens or estimated_tokens(sample.prompt)
        written = reply.answer_tokens or min(len(text), self._limit(sample))
        if status == "failed":
            return Reply("", written, read, self._calls.failed(sample, "it has no content"))
        self._calls.succeeded()
        self._has_spoken |= bool(text)
        if status == "cut off" and reply.reasoned and not self._has_spoken:
            self._stop_if_always_speechless(sample)
        if self._own_limit and written > sample.max_tokens:
            text = shortened(text, sample.max_tokens)
            status = status if text == reply.text else "cut off"
        return Reply("" if status == "refused" else text, written, read, status)

    def _complete(
        self, asked: Request | Sample, seed: int, fields: Mapping[str, Any]
    ) -> Completion | Status:
        served = self._server()
        limit = {} if self._own_limit else {served.limit_field: self._limit(asked)}
        said = {"messages": turn(self._sent(asked.prompt)), "seed": seed % served.seeds}
        reply = self._calls.complete(asked, {**said, **served.sampling, **limit, **fields})
        if isinstance(reply, str):
            return reply
        read, written = reply.prompt_tokens or 0, reply.answer_tokens or 0
        full = read >= (self._context_length or _UNLIMITED)
        return "too long" if full or served.was_cut(asked.prompt, read, written) else reply

    def _stop_if_always_speechless(self, sample: Sample) -> None:
        self._speechless += 1
        if self._speechless >= IN_A_ROW:
            limit, field = self._limit(sample), self._server().limit_field
            field = next((f for f in _LIMITS if f in self._options), self._calls.named(field))
            raise InputError(
                f'"{self.name}" spends all {limit} tokens of each reply on reasoning. Give it '
                f"room under [engine], as in: options = {{ {field} = {max(4096, 4 * limit)} }}"
            )

    def _server(self, *, patient: bool = True) -> Served:
        if self._served is None:
            self._has_looked = True
            self._served = identify(self._link, self.name, self._options, patient=patient)
        return self._served

    def _sent(self, prompt: str) -> str:
        return prompt if self._link.is_openai else as_text(prompt)

    def _limit(self, asked: Request | Sample) -> int:
        return self._own_limit or (asked.max_tokens if isinstance(asked, Sample) else 1)

    def _notice_once(self, message: str) -> None:
        if message and message not in self._noticed:
            self._noticed.add(message)
            notice(message)


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    if reserved := [field for field in _RESERVED if field in options]:
        raise InputError(f'"options" sets {listing(reserved)}, which the engine must. Remove it.')
    try:
        text = json.dumps(dict(options), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f'"options" must hold only what JSON can ({error}).') from error
    if _SECRET_FIELD.search(text):
        raise InputError(
            '"options" holds a key, which would be saved with the run. Put it in an environment '
            'variable, and name that variable in "key_variable".'
        )
    return json.loads(text)


def _require_whole(least: int, **numbers: object) -> None:
    for name, number in numbers.items():
        if number is not None and not (isinstance(number, int) and number >= least):
            raise InputError(f'"{name}" is {number!r}. Give a whole number, {least} or more.')
