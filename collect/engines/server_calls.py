"""One chat completion: the fields that the server takes, and whose fault a failure is."""

import re
import threading
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from collect.engines.base import Status, StoppedError
from collect.engines.server_kinds import turn
from collect.engines.server_link import RESUME, Fault, Link
from collect.engines.server_replies import Completion
from meanfield.data.errors import InputError, notice

SAMPLE_INSTEAD = 'Set replies = "sampled" under [engine].'
IN_A_ROW = 8

_TOO_LONG = (
    r"context[ _](?:length|size|window)|maximum model length|max_model_len"
    r"|(?:prompt|input) is too long|input token count"
)
_FILTERED = r"content[ _](?:filter|policy|management)|invalid_prompt|moderation"
_NOT_TAKEN = r"unsupported|not support|unknown|unrecognized|not permitted|not allowed|cannot both"
_HARMLESS = "Reply with the letter A."
_DISPENSABLE = ("top_p", "temperature", "seed")


class Calls:
    """Asks for completions, from many threads, and remembers how the server has behaved."""

    def __init__(self, link: Link, name: str, options: Mapping[str, Any]) -> None:
        self._link, self._name, self._options = link, name, options
        self._lock = threading.Lock()
        self._not_taken: set[str] = set()
        self._failing: set[object] = set()
        self._has_answered = False

    def complete(self, asked: object, fields: Mapping[str, Any]) -> Completion | Status:
        """The server's completion, or why there is none. A rejected request costs nothing."""
        body = self._body(fields)
        reply = self._link.call("chat/completions", body)
        if isinstance(reply, Fault):
            if reply.code == 413 or reply.mentions(_TOO_LONG):
                return "too long"
            if reply.mentions(_FILTERED):
                return "refused"
            if self._do_without(reply, body):
                return self.complete(asked, fields)
            self._raise_if_ours(reply, body)
            return self.failed(asked, str(reply))
        try:
            return Completion.model_validate(reply)
        except ValidationError:
            pass
        return self.failed(asked, "the reply is not a chat completion")

    def succeeded(self) -> None:
        with self._lock:
            self._has_answered = True
            self._failing.clear()

    def failed(self, asked: object, reason: str) -> Status:
        """On a server that works, a prompt that fails in every round is counted only once."""
        with self._lock:
            self._failing.add(asked if self._has_answered else object())
            if len(self._failing) < IN_A_ROW:
                return "failed"
            self._failing.clear()
        raise StoppedError(
            f"{IN_A_ROW} calls in a row to {self._link.url} have failed (the last: {reason}). "
            f'Check the server, and "timeout" and "concurrency" under [engine], then {RESUME}'
        )

    def named(self, field: str) -> str:
        """A field as this server calls it."""
        renamed = field == "max_tokens" and field in self._not_taken
        return "max_completion_tokens" if renamed else field

    def _body(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        body = {"model": self._name, **{self.named(key): fields[key] for key in fields}}
        return {key: body[key] for key in body if key not in self._not_taken} | dict(self._options)

    def _do_without(self, fault: Fault, body: Mapping[str, Any]) -> bool:
        """Whether the server named a field of ours that it does not take, and that can go."""
        if fault.code not in (400, 422) or not fault.mentions(_NOT_TAKEN):
            return False
        named = [field for field in _DISPENSABLE if fault.mentions(rf"\b{field}\b")]
        named += ["max_tokens"] * fault.mentions("max_completion_tokens")
        ours = [field for field in named if field in body and field not in self._options]
        if not ours:
            return False
        with self._lock:
            is_news = ours[0] not in self._not_taken
            self._not_taken.add(ours[0])
        if is_news and ours[0] != "max_tokens":
            notice(f'"{self._name}" does not take "{ours[0]}", so the server\'s own is used.')
        return True

    def _raise_if_ours(self, fault: Fault, body: Mapping[str, Any]) -> None:
        """Raise what the study must change to avoid."""
        if not 300 <= fault.code < 500 or fault.code in (408, 409):
            return
        server = f"The server at {self._link.url}"
        if "logprobs" in body and fault.mentions("log.?prob"):
            raise InputError(
                f'{server} will not give log-probabilities for "{self._name}" ({fault}). '
                + SAMPLE_INSTEAD
                + " If it only lists fewer, set options = { top_logprobs = 5 }."
            )
        if fault.code < 400 or fault.code in (404, 405):
            raise InputError(
                f'{server} has no chat model "{self._name}" ({fault}). Check the model\'s name, '
                'and "url" under [engine], which usually ends in /v1.'
            )
        names_option = any(fault.mentions(rf"\b{re.escape(field)}\b") for field in self._options)
        if not self._has_answered and (names_option or not self._takes(body)):
            raise InputError(
                f'{server} rejects the request for "{self._name}" ({fault}). Check the model\'s '
                'name, the key\'s permissions, and "options" under [engine].'
            )

    def _takes(self, body: Mapping[str, Any]) -> bool:
        """Whether the request passes with another prompt. One bad prompt must not bar resuming."""
        with self._lock:
            if not self._has_answered:
                reply = self._link.call("chat/completions", {**body, "messages": turn(_HARMLESS)})
                self._has_answered = not isinstance(reply, Fault)
            return self._has_answered
