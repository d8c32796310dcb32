"""One chat completion: its cost, the fields that the server takes, and whose fault a failure is."""

import re
import threading
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from collect.engines.base import Meter, Status, StoppedError
from collect.engines.server_kinds import OPTIONAL, TEMPLATE, Json, turn, with_options
from collect.engines.server_link import RESUME, Fault, Link
from collect.engines.server_replies import Completion
from collect.engines.server_text import estimated_tokens, most_tokens
from collect.engines.settings import EngineSettings
from meanfield.data.errors import InputError, notice
from meanfield.data.runs.spending import Spending

LIMITS = ("max_completion_tokens", "max_tokens")

_IN_A_ROW = 8
_TOO_LONG = (
    r"context[ _](?:length|size|window)|maximum model length|max_model_len"
    r"|(?:prompt|input) is too long|input token count"
)
_FILTERED = (
    r"content[ _](?:filter|policy|management|exists risk)|invalid_prompt|moderation"
    r"|usage guidelines"
)
_NOT_TAKEN = (
    r"unsupported|not support|unknown|unrecognized|not permitted|not allowed|cannot both|deprecated"
)
_UNFINISHED = r"could not finish the message"
_TOO_SMALL = rf"{_UNFINISHED}|max_\w*tokens.*(?:below minimum|at least|greater than|>=)"
# What the strictest hosted servers allow.
_FEW_LISTED, _LEAST_LIMIT = 5, 16
_HARMLESS = "Reply with the letter A."
_NOTHING = Completion.model_validate({"choices": [{"finish_reason": "length"}]})


class Calls:
    """Asks for completions, from many threads, and remembers how the server has behaved.

    Every attempt passes through `meter`. While `halted` is set, none is made.
    """

    def __init__(self, link: Link, name: str, settings: EngineSettings, meter: Meter) -> None:
        self.halted = threading.Event()
        self._link, self._name, self._meter = link, name, meter
        self._options = {key: value for key, value in settings.options.items() if key not in LIMITS}
        self._left_out, self._most_listed, self._least_limit = set(settings.omit), 20, 1
        self._lock = threading.Lock()
        self._failing: set[object] = set()
        self._has_answered = False

    def complete(self, asked: object, fields: Mapping[str, object]) -> Completion | Status:
        """The server's completion, or why there is none."""
        if "logprobs" in fields.keys() & self._left_out:
            return _NOTHING
        body = self._body(fields)
        reply = self._link.retried(lambda: self._attempt(body))
        if isinstance(reply, Completion):
            with self._lock:
                self._has_answered = True
                self._failing.clear()
            return reply
        if status := _of_the_prompt(reply):
            return status
        if 400 <= reply.code < 500 and self._adapt(reply, body):
            return self.complete(asked, fields)
        if reply.mentions(_UNFINISHED):
            return _NOTHING
        self._raise_if_ours(reply, body)
        return self._failed(asked, reply)

    def _attempt(self, body: Json) -> Completion | Fault:
        """A call whose cost the server does not give counts at the most that it can have cost."""
        prompt, limit = body["messages"][0]["content"], _limit(body)
        took = Spending(1, most_tokens(prompt), limit)
        settle = self._meter(took)
        try:
            if self.halted.is_set():
                took = Spending()
                raise StoppedError("The run is stopping.")
            reply = _completion(self._link.send("chat/completions", body))
            if isinstance(reply, Completion):
                written = limit if reply.answer_tokens is None else reply.answer_tokens
                took = Spending(1, reply.prompt_tokens or took.prompt_tokens, written)
                return Fault(200, "the reply has no content") if reply.status == "failed" else reply
            if not (reply.may_have_run or reply.mentions(_UNFINISHED)):
                took = (
                    Spending(1, estimated_tokens(prompt)) if _of_the_prompt(reply) else Spending()
                )
            return reply
        finally:
            settle(took)

    def _body(self, fields: Mapping[str, object]) -> Json:
        ours = {
            key: value for key, value in fields.items() if key not in (*self._left_out, *LIMITS)
        }
        body = {"model": self._name, **with_options(ours, self._options)}
        listed = body.pop("top_logprobs", self._most_listed)
        is_renamed = "max_tokens" in self._left_out or "max_tokens" not in fields
        body[LIMITS[0] if is_renamed else "max_tokens"] = max(_limit(fields), self._least_limit)
        return body | ({"top_logprobs": listed} if "logprobs" in body else {})

    def _adapt(self, fault: Fault, body: Json) -> bool:
        """Whether the server objects to something of ours, which later requests will not have."""
        if "logprobs" in body and fault.mentions("log.?prob"):
            if "top_logprobs" not in self._options and body["top_logprobs"] > _FEW_LISTED:
                self._most_listed = _FEW_LISTED
            else:
                self._left_out.add("logprobs")
        elif _limit(body) < _LEAST_LIMIT and fault.mentions(_TOO_SMALL):
            self._least_limit = _LEAST_LIMIT
        elif "max_tokens" in body and fault.mentions("max_completion_tokens"):
            self._left_out.add("max_tokens")
        elif field := self._rejected(fault, body):
            with self._lock:
                is_news = field not in self._left_out
                self._left_out.add(field)
            if is_news:
                notice(f'"{self._name}" does not take "{field}", so the server\'s own is used.')
        else:
            return False
        return True

    def _rejected(self, fault: Fault, body: Json) -> str | None:
        """A server that has answered before may only be quoting the prompt."""
        if self._has_answered and not fault.mentions(_NOT_TAKEN):
            return None
        # Backwards, so that of temperature and top_p it is the second that goes.
        ours = (field for field in OPTIONAL[::-1] if field in body and field not in self._options)
        words = {TEMPLATE: r"chat_template\w*"}
        return next((f for f in ours if fault.mentions(rf"\b{words.get(f, f)}\b")), None)

    def _failed(self, asked: object, fault: Fault) -> Status:
        """On a server that works, a prompt that fails in every round is counted only once."""
        with self._lock:
            self._failing.add(asked if self._has_answered else object())
            if len(self._failing) < _IN_A_ROW:
                return "failed"
            self._failing.clear()
        raise StoppedError(
            f"{_IN_A_ROW} calls in a row to {self._link.url} have failed (the last: {fault}). "
            f'Check the server, and "timeout" and "concurrency" under [engine], then {RESUME}'
        )

    def _raise_if_ours(self, fault: Fault, body: Json) -> None:
        """Raise what the study must change to avoid."""
        if not 300 <= fault.code < 500 or fault.may_pass:
            return
        server = f"The server at {self._link.url}"
        if fault.code < 400 or fault.code in (404, 405):
            raise InputError(
                f'{server} has no chat model "{self._name}" ({fault}). Check the model\'s name, '
                'and "url" under [engine], which usually ends in /v1.'
            )
        names_option = any(fault.mentions(rf"\b{re.escape(field)}\b") for field in self._options)
        if not self._has_answered and (names_option or not self._takes(body)):
            raise InputError(
                f'{server} rejects the request for "{self._name}" ({fault}). Check the model\'s '
                'name, the key\'s permissions, and "options" under [engine]. To leave out a field '
                'that it does not take, set omit = ["top_p"] there, for example.'
            )

    def _takes(self, body: Json) -> bool:
        """Whether the request passes with another prompt. One bad prompt must not bar resuming."""
        with self._lock:
            if not self._has_answered:
                harmless = {**body, "messages": turn(_HARMLESS)}
                reply = self._link.retried(lambda: self._attempt(harmless))
                self._has_answered = isinstance(reply, Completion)
            return self._has_answered


def _limit(body: Mapping[str, Any]) -> int:
    return next(body[field] for field in LIMITS if field in body)


def _completion(reply: Json | Fault) -> Completion | Fault:
    try:
        return reply if isinstance(reply, Fault) else Completion.model_validate(reply)
    except ValidationError:
        return Fault(200, "the reply is not a chat completion")


def _of_the_prompt(fault: Fault) -> Status | None:
    """The status of a prompt that the server read and turned down."""
    if fault.code == 413 or fault.mentions(_TOO_LONG):
        return "too long"
    return "refused" if fault.mentions(_FILTERED) else None
