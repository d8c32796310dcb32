"""How a model is run: the keys of a study's [engine]."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, JsonValue, field_validator, model_validator

from collect.settings import AbstractSettings, Amount, Count, Text, Tokens, Whole, up_to

AnswerForm = Literal["auto", "texts", "letters"]
FUNCTION = "function"

_OWN_KEYS = {
    "openai": (
        "url",
        "key_variable",
        "concurrency",
        "timeout",
        "retries",
        "context_length",
        "omit",
    ),
    "vllm": ("tensor_parallel",),
}
_MOST_AT_ONCE = 10_000
_MOST_SECONDS = 1_000_000
_ADDRESSES = ("url", "base_url", "api_base", "api_url", "endpoint", "server", "host")
SERVER_HINTS = {
    **dict.fromkeys(
        _ADDRESSES, 'A server\'s address goes under [engine], as url = "http://localhost:8000/v1".'
    ),
    **dict.fromkeys(
        ("key_variable", "api_key", "key", "token"),
        "Keep a key in an environment variable, and name that under [engine], beside the server's "
        '"url", as key_variable = "MY_KEY".',
    ),
}


def checked_url(url: str) -> str:
    """A server's address is stored in the run folder. These messages never repeat it."""
    if "api-version" in url.partition("?")[2]:
        raise ValueError(
            'for Azure it should be "https://NAME.openai.azure.com/openai/v1", with the '
            'deployment\'s name as "model".'
        )
    if re.search("[@?#]", url):
        raise ValueError(
            'it must hold no credentials or query ("@", "?" or "#"), which would be saved with the '
            'run. Name the key\'s environment variable in "key_variable".'
        )
    scheme, host, _ = origin(url)
    if scheme not in ("http", "https") or not host or not re.fullmatch("[!-~]+", url):
        raise ValueError('it should look like "http://localhost:8000/v1".')
    return url


def origin(url: str) -> tuple[str, str | None, int | None]:
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname, parts.port
    except ValueError:
        return "", None, None


class TokenPrices(AbstractSettings):
    """What a million tokens cost, in any one currency."""

    input: Amount
    output: Amount


class Ray(AbstractSettings):
    """Copies of an engine on a Ray cluster, and what each one takes."""

    replicas: Annotated[Count, up_to(_MOST_AT_ONCE, "Replicas")]
    address: Text | None = None
    cpus: Amount = 1
    gpus: Amount | None = None


class EngineSettings(AbstractSettings):
    """How a model is run, and how its answers are read."""

    hints: ClassVar[Mapping[str, str]] = SERVER_HINTS

    kind: Literal["auto", "transformers", "vllm", "openai", "function"] = "auto"
    replies: Literal["scored", "sampled"] = "scored"
    reply_tokens: Tokens = 128
    thinking: bool = False
    options: dict[str, JsonValue] = Field(default={})
    prices: TokenPrices | None = None
    ray: Ray | None = None

    tensor_parallel: Count = 1

    url: Annotated[Text, AfterValidator(checked_url)] | None = None
    key_variable: Text | None = None
    concurrency: Annotated[Count, up_to(_MOST_AT_ONCE, "Calls at once")] = 8
    timeout: Annotated[float, Field(gt=0), up_to(_MOST_SECONDS, "Seconds")] = 120.0
    retries: Whole = 5
    context_length: Count | None = None
    omit: list[Text] = Field(default=[])

    @property
    def is_served(self) -> bool:
        """Whether the model is on a server, and not run here."""
        return self.kind == "openai"

    @property
    def is_function(self) -> bool:
        """Whether a user's Python function answers."""
        return self.kind == FUNCTION

    def answer_form(self, asked_for: AnswerForm, *, chat: bool = False) -> AnswerForm:
        """A server scores single tokens only, and a chat model would put a text in a sentence."""
        if asked_for != "auto":
            return asked_for
        return "letters" if chat or self.is_served else "texts"

    def longest_reply(self, asked: int) -> int:
        """The tokens that a reply may be billed for. A limit among the options replaces ours."""
        limits = [self.options.get(key) for key in ("max_completion_tokens", "max_tokens")]
        return max([asked, *(limit for limit in limits if isinstance(limit, int))])

    @model_validator(mode="before")
    @classmethod
    def _a_url_means_a_server(cls, given: Any) -> Any:
        has_url = isinstance(given, dict) and given.get("url")
        return {**given, "kind": "openai"} if has_url and "kind" not in given else given

    @field_validator("key_variable")
    @classmethod
    def _is_not_the_key_itself(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z\d_]*", name):
            raise ValueError(
                "it should name an environment variable in capitals, such as MY_API_KEY, and "
                "never be the key itself."
            )
        return name

    @model_validator(mode="after")
    def _has_only_its_own_keys(self) -> Self:
        changed = self.model_dump(exclude_defaults=True)
        if self.is_function:
            if other := sorted(changed.keys() - {"kind", "concurrency", "replies"}):
                raise ValueError(f'a function takes no "{other[0]}". Leave it out.')
            return self
        for kind, keys in _OWN_KEYS.items():
            for key in keys if kind != self.kind else ():
                if key in changed:
                    kinds = f'"{kind}"' + ' or "function"' * (key == "concurrency")
                    raise ValueError(f'"{key}" needs kind = {kinds}. Set that, or leave it out.')
        if self.options and self.kind not in _OWN_KEYS:
            raise ValueError('"options" needs kind = "vllm" or "openai". Set one, or leave it out.')
        if self.thinking and self.is_served:
            raise ValueError(
                'a server\'s sampled replies think as it is set to. Leave "thinking" out.'
            )
        if self.ray and self.is_served:
            raise ValueError('a server needs no "ray". Raise "concurrency" instead.')
        return self
