"""The way to a server: its address, the key that it may see, and what its errors mean."""

import json
import os
import random
import re
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from pydantic import SecretStr

from collect.engines.base import StoppedError
from collect.engines.settings import EngineSettings, checked_url, origin
from collect.settings import not_installed
from meanfield.data.errors import InputError

OPENAI = "https://api.openai.com/v1"
RESUME = "run the same command again to resume."

Got = TypeVar("Got")

_EXHAUSTED = r"insufficient_quota|billing_hard_limit|credit balance|key limit exceeded"
# The SDK adds headers from OPENAI_* variables, which are not meant for other hosts.
_PLAIN_HEADER = re.compile(r"host|accept.*|content-.*|connection|user-agent|x-stainless-.*")
_NO_CONNECTION = ("ConnectError", "ConnectTimeout", "ProxyError")
_CONNECT_SECONDS = 10.0
# A shorter key is a placeholder such as "EMPTY", which a model may say by chance.
_SHORTEST_SECRET = 8
_LONGEST_QUOTE = 300
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_WAIT = 0.5, 8, 120


class Fault(NamedTuple):
    """Why one call gave nothing. `code` is the HTTP status, or 0 where no whole reply came.

    `wait` is the number of seconds that the server asks for before another try.
    """

    code: int
    message: str
    labels: str = ""
    wait: float = 0

    def __str__(self) -> str:
        printable = "".join(c if c.isprintable() else " " for c in self.message)
        quote = " ".join(printable.split())[:_LONGEST_QUOTE].rstrip(".")
        return f"HTTP {self.code}: {quote}" if self.code else quote

    def mentions(self, pattern: str) -> bool:
        return bool(re.search(pattern, f"{self.labels} {self.message}", re.IGNORECASE))

    @property
    def may_pass(self) -> bool:
        lasts = self.code == 501 or self.wait > _LONGEST_WAIT or self.mentions(_EXHAUSTED)
        return not lasts and (self.code in (0, 200, 408, 409, 429) or self.code >= 500)

    @property
    def may_have_run(self) -> bool:
        """Whether the model may have done the work, although no reply came of it."""
        turned_away = self.code in (501, 503) or self.labels in _NO_CONNECTION
        return not turned_away and (self.code in (0, 200, 408) or self.code >= 500)


class Link:
    """Calls one server through the `openai` SDK.

    The key is put on each request as it leaves, and taken out of all that comes back. The SDK's
    own retries are off: they would pass the budget unseen, and it takes a broken body for a reply.
    """

    def __init__(self, settings: EngineSettings) -> None:
        usual, variable = os.environ.get("OPENAI_BASE_URL") or OPENAI, settings.key_variable
        try:
            url = settings.url or checked_url(usual)
        except ValueError as error:
            raise InputError(f"OPENAI_BASE_URL: {error}") from None
        self.url = url.rstrip("/").removesuffix("/chat/completions")
        self.is_openai = origin(self.url) == origin(OPENAI)
        self._is_usual = self.is_openai or origin(self.url) == origin(usual)
        self._variable = variable or ("OPENAI_API_KEY" if self._is_usual else None)
        self._needs_key = self.is_openai or variable is not None
        self._timeout, self._retries = settings.timeout, settings.retries
        self._key = SecretStr("")
        self._client: Any = None

    def open(self) -> None:
        if self._client is not None:
            return
        try:
            import openai
        except ModuleNotFoundError as error:
            raise not_installed("A model on a server", "openai", "api") from error
        self._key = self._read_key()
        hooks: Any = {"request": [self._leaving]}
        self._client = openai.OpenAI(
            base_url=self.url,
            api_key="unused",
            timeout=openai.Timeout(self._timeout, connect=min(self._timeout, _CONNECT_SECONDS)),
            max_retries=0,
            http_client=openai.DefaultHttpxClient(event_hooks=hooks, follow_redirects=False),
        )

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            client.close()

    def call(
        self, path: str, body: Mapping[str, Any] | None = None, *, patient: bool = True
    ) -> dict[str, Any] | Fault:
        """`send`, for a page that is free. Without patience, it is tried once and briefly."""
        options = {} if patient else {"timeout": _CONNECT_SECONDS}
        return self.retried(lambda: self.send(path, body, **options), patient=patient)

    def retried(self, attempt: Callable[[], Got | Fault], *, patient: bool = True) -> Got | Fault:
        """The first outcome that no retry could better. What would meet every call is raised."""
        outcome, pause = attempt(), _FIRST_PAUSE
        for _ in range(self._retries if patient else 0):
            if not (isinstance(outcome, Fault) and outcome.may_pass):
                break
            time.sleep(outcome.wait or pause * random.uniform(0.75, 1))
            outcome, pause = attempt(), min(2 * pause, _LONGEST_PAUSE)
        # Raised here and not in `send`, so that no traceback holds the SDK's own error.
        if isinstance(outcome, Fault) and (error := self._fatal(outcome)):
            raise error
        return outcome

    def send(
        self, path: str, body: Mapping[str, Any] | None, **options: float
    ) -> dict[str, Any] | Fault:
        """The JSON reply to one POST of `body`, or to a GET.

        A `path` with a leading slash starts above the address's "/v1".
        """
        self.open()
        import openai

        url = (self.url.removesuffix("/v1") if path.startswith("/") else f"{self.url}/") + path
        try:
            if body is None:
                raw = self._client.get(url, cast_to=bytes, options=options)
            else:
                raw = self._client.post(url, cast_to=bytes, body=body, options=options)
        except openai.APIStatusError as error:
            fault = self._fault(error.status_code, error.body)
            return fault._replace(wait=_wait_in(error.response.headers))
        except openai.OpenAIError as error:
            return Fault(0, str(error), type(error.__cause__).__name__)
        text = raw.decode(errors="replace")
        if len(self._key) >= _SHORTEST_SECRET:
            text = self._without_key(text)
        try:
            reply = json.loads(text)
        except (ValueError, RecursionError):
            reply = None
        match reply:
            # OpenRouter has sent its status by the time that a provider fails.
            case {"error": {"code": int(code)} as problem} if 400 <= code < 600:
                return self._fault(code, problem)
            case {"error": problem} if problem:
                return self._fault(200, problem)
            case dict():
                return reply
        return Fault(200, "the reply is not a whole JSON object")

    def _fault(self, code: int, body: object) -> Fault:
        fields = body if isinstance(body, dict) else {}
        labels = " ".join(str(fields.get(name) or "") for name in ("code", "type", "param"))
        message = str(fields.get("message") or body or "no reason given")
        match fields:
            case {"metadata": {"raw": providers_own}}:
                message += f": {providers_own}"
        return Fault(code, self._without_key(message), self._without_key(labels))

    def _fatal(self, fault: Fault) -> Exception | None:
        server = f"The server at {self.url}"
        if fault.code == 402 or fault.mentions(_EXHAUSTED):
            return StoppedError(f"{server} says that the quota is spent. Add credit, then {RESUME}")
        if fault.code == 0 and fault.labels in _NO_CONNECTION:
            return StoppedError(
                f'{server} cannot be reached. Start it, or check "url" under [engine], '
                f"then {RESUME}"
            )
        if fault.code == 429:
            return StoppedError(
                f'{server} still limits the rate ({fault}). Wait, or lower "concurrency" under '
                f"[engine], then {RESUME}"
            )
        if fault.code == 503:
            return StoppedError(f"{server} is not ready ({fault}). When it is, {RESUME}")
        # The server's words are left out, because they may give part of the key.
        if fault.code == 401 and self._key:
            return InputError(f"{server} does not accept the key in {self._variable}. Check it.")
        if fault.code == 401:
            return InputError(
                f"{server} wants a key. Put it in an environment variable, and name that variable "
                'in "key_variable" under [engine].'
            )
        return None

    def _read_key(self) -> SecretStr:
        key = SecretStr(os.environ.get(self._variable or "", "").strip())
        if self._needs_key and not key:
            raise InputError(
                f"The environment variable {self._variable} is not set. Put the key for "
                f'{self.url} in it, or set "url" and "key_variable" under [engine].'
            )
        if not re.fullmatch("[!-~]*", key.get_secret_value()):
            raise InputError(
                f"The key in {self._variable} has a space or an odd character. Copy it again."
            )
        return key

    def _without_key(self, text: str) -> str:
        key = re.escape(self._key.get_secret_value())
        whole = key if len(self._key) >= _SHORTEST_SECRET else rf"(?<!\w){key}(?!\w)"
        return re.sub(whole, "[key]", text) if key else text

    def _leaving(self, request: Any) -> None:
        for name in list(request.headers):
            if name == "authorization" or not (self._is_usual or _PLAIN_HEADER.fullmatch(name)):
                del request.headers[name]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key.get_secret_value()}"


def _wait_in(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return unit * float(headers[name])
    return 0
