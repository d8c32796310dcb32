"""A server of chat completions on this machine, which follows a rule and fails on demand.

    with MockServer(lambda prompt: {"A": 3, "B": 1}) as server:
        server.faults += [RATE_LIMIT, None, QUOTA]  # for the next three calls
        engine = server_engine("mock", url=server.url)
        ...
        assert len(server.paid) == 1

A word is one token. `kind` picks whose dialect it speaks.
"""

import contextlib
import json
import math
import random
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from collect.engines.server import ServerEngine
from collect.engines.settings import EngineSettings
from collect.settings import explaining

# The SDK obeys this header, so retries take no time.
AT_ONCE = {"retry-after-ms": "1"}


class Raw(NamedTuple):
    """An HTTP reply. `missing` is how many more bytes it promises than it sends."""

    code: int
    body: Any
    headers: Mapping[str, str] = {}
    missing: int = 0


def error(status, message, headers=AT_ONCE, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers)


def completion(content, finish="stop", *, top=None, usage=None, **message):
    """A reply of 200. `top` lists the first tokens and their log-probabilities, the drawn first."""
    listed = [{"token": token, "logprob": log} for token, log in top or []]
    choice = {
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish,
        "logprobs": {"content": [{**listed[0], "top_logprobs": listed}]} if listed else None,
    }
    return Raw(200, {"choices": [choice], "usage": usage})


RATE_LIMIT = error(429, "Slow down", {"Retry-After": "0.05"}, code="rate_limit_exceeded")
QUOTA = error(429, "You exceeded your current quota", code="insufficient_quota")
SERVER_ERROR = error(500, "Something broke")
LOADING = error(503, "Loading model")
NULL_CONTENT = completion(None)
REFUSAL = completion(None, refusal="I cannot help with that.")
TRUNCATED_JSON = Raw(200, b'{"choices": [{"message": {"content": "A')
DROPPED = Raw(200, b'{"choices": [', AT_ONCE, missing=100)
TIME_OUT = Raw(0, None)


@dataclass
class MockServer:
    """Replies by `script`, which gives each reply to a prompt a weight, as `ScriptedEngine` does.

    Attributes:
        kind: "hosted", "reasoning" (hosted, with 50 tokens of thought), "vllm", "llama.cpp" or
            "ollama".
        weights: What the server shows of its weights, unless it is hosted.
        key: The key that it demands, if any.
        listed: The most log-probabilities that it gives. With 0 it gives none.
        faults: What the next calls for a completion get instead. None is a proper reply.
        fault: Given any later call's body, its fault or None. It may wait.
        loading: How many of the next requests of any sort are told that the model is loading.
        pages: What it shows, by path, in place of its kind's.
        calls, paid: The bodies of all calls for a completion, and of those properly answered.
        headers: Those of every request.
        most_at_once: The most calls that were ever in progress together.
    """

    script: Callable[[str], Mapping[str, float]] = lambda prompt: {"A": 5, "B": 3, "C": 2}
    kind: str = "hosted"
    model: str = "mock"
    weights: str = "first"
    key: str | None = None
    context_length: int = 4096
    listed: int = 20
    port: int = 0
    faults: list[Raw | None] = field(default_factory=list)
    fault: Callable[[dict], Raw | None] = lambda body: None
    loading: int = 0
    pages: dict = field(default_factory=dict)
    calls: list[dict] = field(default_factory=list)
    paid: list[dict] = field(default_factory=list)
    headers: list[dict] = field(default_factory=list)
    most_at_once: int = 0

    def __enter__(self):
        self._lock, self._at_once, self._started = threading.Lock(), 0, random.getrandbits(30)
        self.closing = threading.Event()
        self._http = _Http(("127.0.0.1", self.port), _Handler)
        self._http.mock, self.port = self, self._http.server_port
        self.url = f"http://127.0.0.1:{self.port}/v1"
        threading.Thread(target=self._http.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def respond(self, path, headers, body):
        self.headers.append(headers)
        if self.loading:
            self.loading -= 1
            return LOADING
        if self.key and (given := headers.get("authorization")) != f"Bearer {self.key}":
            return error(401, f"Incorrect API key provided: {given}", code="invalid_api_key")
        if path != "/v1/chat/completions":
            page = (self._pages(body) | self.pages).get(path)
            page = page(body) if callable(page) else page
            return error(404, "Not found") if page is None else Raw(200, page)
        with self._lock:
            self.calls.append(body)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
            fault = self.faults.pop(0) if self.faults else None
        try:
            return fault or self.fault(body) or self._rejection(body) or self._complete(body)
        finally:
            with self._lock:
                self._at_once -= 1

    def _pages(self, body):
        card = {"id": self.model, "created": self._started, "owned_by": "system"}
        prompt = body["messages"][0]["content"] if "messages" in body else body.get("content", "")
        if self.kind == "vllm":
            card |= {"owned_by": "vllm", "root": self.weights, "max_model_len": self.context_length}
            return {"/v1/models": {"data": [card]}, "/tokenize": {"count": len(prompt.split())}}
        if self.kind == "llama.cpp":
            settings = {"n_ctx": self.context_length}
            return {
                "/v1/models": {"data": [card | {"owned_by": "llamacpp", "meta": {"size": 1}}]},
                "/props": {"model_path": self.weights, "default_generation_settings": settings},
                "/apply-template": {"prompt": prompt},
                "/tokenize": {"tokens": prompt.split()},
            }
        if self.kind == "ollama":
            tag = {"name": f"{self.model}:latest", "digest": self.weights}
            loaded = [tag | {"context_length": self.context_length}] if self.paid else []
            return {
                "/v1/models": {"data": [card | {"id": tag["name"], "owned_by": "library"}]},
                "/api/tags": {"models": [tag]},
                "/api/show": {"parameters": ""},
                "/api/ps": {"models": loaded},
            }
        return {"/v1/models": {"data": [card]}}

    def _rejection(self, body):
        if body["model"] != self.model and self.kind != "llama.cpp":
            return error(404, f"The model {body['model']} does not exist", code="model_not_found")
        if self.kind == "reasoning":
            for name in sorted(body.keys() & {"max_tokens", "top_p", "logprobs"}, reverse=True):
                mend = " Use 'max_completion_tokens' instead." * (name == "max_tokens")
                return error(400, f"Unsupported parameter: '{name}'.{mend}", param=name)
        read = len(body["messages"][0]["content"].split())
        if read + _limit(body) > self.context_length and self.kind != "ollama":
            return error(400, f"This model's maximum context length is {self.context_length}")
        return None

    def _complete(self, body):
        prompt = body["messages"][0]["content"]
        weights = {text: weight for text, weight in self.script(prompt).items() if weight}
        (text,) = random.Random(body.get("seed")).choices(list(weights), list(weights.values()))
        thought = min(50, _limit(body)) if self.kind == "reasoning" else 0
        words = text.split()[: _limit(body) - thought]
        usage = {
            "prompt_tokens": min(len(prompt.split()), self.context_length),
            "completion_tokens": thought + len(words),
            "completion_tokens_details": {"reasoning_tokens": thought},
        }
        ranked = sorted(weights, key=weights.get, reverse=True)
        shown = ranked[: min(self.listed, body.get("top_logprobs", 0))]
        top = [(token, math.log(weights[token] / sum(weights.values()))) for token in shown]
        self.paid.append(body)
        if words == text.split():
            return completion(text, top=top, usage=usage)
        return completion(" ".join(words), "length", top=top, usage=usage)


def _limit(body):
    return body.get("max_tokens") or body["max_completion_tokens"]


class _Http(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        mock = self.server.mock
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = mock.respond(self.path.partition("?")[0], headers, json.loads(sent or "{}"))
        if reply is TIME_OUT:
            mock.closing.wait()
            return
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        sized = {"Content-Type": "application/json", "Content-Length": len(body) + reply.missing}
        with contextlib.suppress(ConnectionError):
            self.send_response(reply.code)
            for name, value in {**sized, **reply.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass


def server_engine(name, revision=None, **keys):
    """The engine that these keys of a study's [engine] give."""
    with explaining("engine"):
        return ServerEngine(name, revision, EngineSettings(kind="openai", **keys))
