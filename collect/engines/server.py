"""The engine for any server that speaks OpenAI's chat completions."""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from collect.engines.base import Meter, Reply, Request, Sample, Scores, Status, StoppedError
from collect.engines.in_flight import as_they_arrive
from collect.engines.server_calls import LIMITS, Calls
from collect.engines.server_kinds import OPTIONAL, Served, identify, turn
from collect.engines.server_link import Link
from collect.engines.server_replies import Completion
from collect.engines.server_text import as_text, estimated_tokens, shortened
from collect.engines.settings import EngineSettings
from collect.settings import require_whole
from meanfield.data.errors import InputError, listing, notice, suggestion

# Added to the limit of a model that reasons, which counts its thoughts.
_ROOM_TO_THINK, _LEAST_ROOM = 4096, 512
# A model that reasons less often than this has only let a tag slip, as any may.
_OFTEN = 0.1
_RESERVED = ("model", "messages", "n", "seed", "stream", "logprobs")
_SECRET_FIELD = re.compile(r'"(?:[^"]*api.?key|authorization|password)":', re.IGNORECASE)
_FINGERPRINT = re.compile(r"\+?served-[0-9a-f]{16}$")
# Where the context's length is unknown: what any chat model takes, and what none does.
_SURELY_FITS, _UNLIMITED = 4096, 10**9


class ServerEngine:
    """A model behind `vllm serve`, llama.cpp, Ollama or a hosted API.

    `revision` is a label of the user's own, for weights that the server cannot tell from others.
    """

    def __init__(self, name: str, revision: str | None, settings: EngineSettings) -> None:
        _check(settings)
        self.name = name
        self._asked = revision or ""
        self._options: Mapping[str, Any] = settings.options
        self._own_limit: Any = next((self._options[f] for f in LIMITS if f in self._options), None)
        self._omit = sorted(set(settings.omit))
        self._concurrency, self._context_length = settings.concurrency, settings.context_length
        self._link = Link(settings)
        self.meter: Meter = lambda most: lambda took: None
        self._calls = Calls(self._link, name, settings, lambda most: self.meter(most))
        self._served: Served | None = None
        self._has_looked = self._has_scored = self._cannot_score = False
        self._sampled = self._reasoned = 0
        self._room = _ROOM_TO_THINK
        self._noticed: dict[str, object] = {}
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
        omitted = {"omit": self._omit} if self._omit else {}
        return {"url": self._link.url, "options": self._options, **omitted}

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        if words := next((r.answers for r in requests if set(map(len, r.answers)) != {1}), None):
            raise InputError(
                f"A server can score only single letters, not {listing(words)}. Set answers = "
                '"letters" under [prompt], or replies = "sampled" under [engine].'
            )
        if requests:
            self._server()
            self._link.open()
        yield from as_they_arrive(self._score, requests, self._concurrency, self._calls.halted)

    def generate(self, samples: Sequence[Sample]) -> Iterator[dict[Sample, Reply]]:
        if samples:
            self._notice_once(self._server().caveat)
            self._link.open()
        yield from as_they_arrive(self._generate, samples, self._concurrency, self._calls.halted)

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
        reply = (self._own_limit or asked.max_tokens) if isinstance(asked, Sample) else 1
        needed = self.count_tokens(asked.prompt) + reply
        if self._context() == _UNLIMITED and needed > _SURELY_FITS:
            self._notice_once(
                f'The context length of "{self.name}" is unknown, so long prompts are assumed to '
                'fit. Set "context_length" under [engine] to have them checked.'
            )
        return self._context() - needed

    def close(self) -> None:
        self._link.close()

    def _score(self, request: Request) -> Scores:
        """A model that cannot be scored leaves every answer out, and so its agents are sampled."""
        scoring, count, read = self._server().scoring, len(request.answers), 0
        if scoring is not None and not self._cannot_score:
            reply = self._complete(request, 0, 1, {**scoring, "logprobs": True})
            if isinstance(reply, str):
                return Scores([], [], 0, reply)
            read = reply.prompt_tokens or estimated_tokens(request.prompt)
            if reply.status == "refused":
                return Scores([], [], read, "refused")
            if reply.likeliest and not reply.reasoned:
                self._has_scored = True
                logs, absent = reply.letter_scores(request.answers)
                return Scores(logs, [1] * count, read, censored=tuple(absent))
        if not self._has_scored:
            self._cannot_score = True
            self._notice_once(
                f'"{self.name}" reasons before it answers, or gives no log-probabilities, so each '
                'agent makes a call of its own, as with replies = "sampled" under [engine].'
            )
        return Scores([0.0] * count, [1] * count, read, censored=tuple(range(count)))

    def _generate(self, sample: Sample) -> Reply:
        thinks = self._server().opens_thoughts or self._reasoned > _OFTEN * self._sampled
        reply, limit = self._draw(sample, thinks)
        if isinstance(reply, Completion) and self._has_reasoned(reply):
            self._reasoned += 1
            if reply.status == "cut off" and self._limit(sample, True) > limit and not thinks:
                reply, limit = self._draw(sample, True)
        self._sampled += 1
        if isinstance(reply, str):
            return Reply("", 0, 0, reply)
        text, status, served = reply.text, reply.status, self._server()
        read = reply.prompt_tokens or estimated_tokens(sample.prompt)
        written = reply.answer_tokens or min(len(text), limit)
        # Thoughts whose opening tag is in the template show nothing until they close.
        may_be_open = served.opens_thoughts or (thinks and not served.identity)
        if status == "refused" or (status == "cut off" and may_be_open and not reply.reasoned):
            return Reply("", written, read, status)
        is_long = min(limit, written) > sample.max_tokens
        kept = shortened(text, sample.max_tokens) if is_long else text
        return Reply(kept, written, read, status if kept == text else "cut off")

    def _has_reasoned(self, reply: Completion) -> bool:
        """A hosted server may show nothing of the thoughts but that they left no room."""
        is_empty = reply.status == "cut off" and not reply.message.content
        return reply.reasoned or (is_empty and not self._server().identity)

    def _draw(self, sample: Sample, thinks: bool) -> tuple[Completion | Status, int]:
        """With the limit that was sent. A context of unknown length may have too little room."""
        limit = self._limit(sample, thinks)
        reply = self._complete(sample, sample.seed, limit, {})
        while (
            reply == "too long" and not self._own_limit and limit > sample.max_tokens + _LEAST_ROOM
        ):
            limit = (limit + sample.max_tokens) // 2
            reply = self._complete(sample, sample.seed, limit, {})
            if isinstance(reply, Completion):
                self._room = limit - sample.max_tokens
        return reply, limit

    def _complete(
        self, asked: Request | Sample, seed: int, limit: int, fields: Mapping[str, Any]
    ) -> Completion | Status:
        served = self._server()
        field = served.limit_field or next((f for f in LIMITS if f in self._options), "max_tokens")
        said = {"messages": turn(self._sent(asked.prompt)), "seed": seed % served.seeds}
        reply = self._calls.complete(asked, {**said, **served.sampling, field: limit, **fields})
        if isinstance(reply, str):
            return reply
        read, written = reply.prompt_tokens or 0, reply.answer_tokens or 0
        full = read >= (self._context_length or _UNLIMITED)
        return "too long" if full or served.was_cut(asked.prompt, read, written) else reply

    def _server(self, *, patient: bool = True) -> Served:
        if self._served is None:
            self._has_looked = True
            self._served = identify(self._link, self.name, self._options, patient=patient)
        return self._served

    def _sent(self, prompt: str) -> str:
        return prompt if self._link.is_openai else as_text(prompt)

    def _limit(self, sample: Sample, thinks: bool) -> int:
        if self._own_limit or not thinks:
            return self._own_limit or sample.max_tokens
        spare = self._context() - self.count_tokens(sample.prompt) - sample.max_tokens
        return sample.max_tokens + max(min(self._room, spare), 0)

    def _context(self) -> int:
        known = [self._context_length, self._served and self._served.context_length]
        return min((length for length in known if length), default=_UNLIMITED)

    def _notice_once(self, message: str) -> None:
        if message and self._noticed.setdefault(message, mine := object()) is mine:
            notice(message)


def _check(settings: EngineSettings) -> None:
    options = settings.options
    if reserved := [field for field in _RESERVED if field in options]:
        raise InputError(f'"options" sets {listing(reserved)}, which the engine must. Remove it.')
    if _SECRET_FIELD.search(json.dumps(options)):
        raise InputError(
            '"options" holds a key, which would be saved with the run. Put it in an environment '
            'variable, and name that variable in "key_variable".'
        )
    require_whole(1, **{field: options[field] for field in LIMITS if field in options})
    for field in (field for field in settings.omit if field not in OPTIONAL):
        raise InputError(f'"omit" cannot leave out "{field}". {suggestion(field, OPTIONAL)}')
