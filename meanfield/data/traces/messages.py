"""A chat's messages as each library writes them, and the call to a model that answers them."""

import json
import re
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from meanfield.data.tables.cells import label

Json: TypeAlias = Mapping[str, Any]

ROLES = {
    **dict.fromkeys(("assistant", "model", "ai"), "assistant"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "ipython"), "tool"),
}
_CALLS = {"tool_call", "tool_use", "function_call"}
_RESULTS = {"tool_result", "toolResult", "tool_call_response", "function_response"}
_TEXTS = (None, "text", "input_text", "output_text")
_NOT_SPOKEN = re.compile("Event$|^(Stop|ToolCallSummary|FunctionExecutionResult)")
_ANSWER_KEY = re.compile(r"(final|my)?_?(answer|choice|vote|verdict)", re.IGNORECASE)
_MODERATOR = re.compile(
    "moderator|judge|selector|supervisor|orchestrator|referee|arbiter|aggregator|chat_?manager"
    "|summar[iy]|synthesi[sz]|facilitator|coordinator",
    re.IGNORECASE,
)


class Message(NamedTuple):
    """`role` is a value of `ROLES` if it is known, and `calls` says whether a tool is called."""

    role: str
    text: str
    name: str | None = None
    calls: bool = False


class Call(NamedTuple):
    """One call to a model.

    Attributes:
        scope: Shared by the calls that one app made together, such as those of a trace.
        run: What to call a run that begins with it.
        reply: None if the call failed.
        tokens: Of the prompt and of the reply, or NaN.
        turn: Shared by the calls that an agent made for one answer, where that is known.
        is_whole: Whether no run goes on from its scope to another.
        is_recorded: Whether the prompt is as sent, and not just the messages before the reply.
    """

    scope: Hashable
    run: str
    agent: str | None
    prompt: tuple[Message, ...]
    reply: Message | None
    model: str | None
    tokens: tuple[float, float]
    turn: Hashable = None
    question: str | None = None
    truth: str | None = None
    is_whole: bool = False
    is_recorded: bool = True

    @property
    def text(self) -> str:
        return self.reply.text if self.reply else ""

    @property
    def system(self) -> str:
        return "\n".join(message.text for message in self.prompt if message.role == "system")


def names_moderator(name: str | None) -> bool:
    return bool(_MODERATOR.search(name or ""))


def unwrapped(message: Json) -> Json:
    """A message's fields, from within the envelope of LangChain, OpenInference or a choice."""
    if "lc" in message and isinstance(message.get("id"), list):
        return {"type": message["id"][-1], **message.get("kwargs", {})}
    inner = first(message, "data", "message")
    return {**message, **inner} if isinstance(inner, Mapping) else message


def is_message(value: object) -> bool:
    if not isinstance(value, Mapping):
        return False
    fields = unwrapped(value).keys()
    has_content = fields & {"content", "parts", "tool_calls", "function_call"}
    return bool(has_content and fields & {"role", "type", "source", "name"})


def as_message(value: Json, role: str = "assistant") -> Message:
    """From OpenAI, Anthropic, LangChain, AutoGen, Inspect or a span. `role` stands in for none."""
    fields = unwrapped(value)
    content, name = first(fields, "content", "contents", "parts"), fields.get("name")
    kind = str(first(fields, "role", "type") or role)
    calls = bool(first(fields, "tool_calls", "function_call"))
    if "source" in fields and "role" not in fields:
        name, calls = fields["source"], kind in ("ToolCallRequestEvent", "HandoffMessage")
        is_silent = _NOT_SPOKEN.search(kind) and not calls
        kind = "tool" if is_silent else "user" if name == "user" else "assistant"
    kind = kind.strip().lower().removesuffix("chunk").removesuffix("message")
    if isinstance(content, list):
        parts = [p.get("message_content", p) if isinstance(p, Mapping) else p for p in content]
        kinds = {str(k) for p in parts if isinstance(p, Mapping) for k in (p.get("type"), *p)}
        kind, calls = "tool" if kinds & _RESULTS else kind, calls or bool(kinds & _CALLS)
        text = "".join(map(_part, parts))
    elif isinstance(content, Mapping):
        text = json.dumps(content, ensure_ascii=False, default=str)
    else:
        text = "" if content is None else str(content)
    # A model that is asked for structured output gives it as a tool's arguments.
    if calls and not text.strip():
        text = next(
            _structured_answers([first(fields, "tool_calls", "function_call"), content]), ""
        )
        calls = not text
    return Message(ROLES.get(kind, kind), text, None if name is None else label(name), calls)


def first(fields: Json, *keys: str) -> Any:
    """The first of these fields that is filled."""
    return next((fields[key] for key in keys if fields.get(key) not in (None, "", [], {})), None)


def tokens_in(usage: Json | None, *prefixes: str) -> tuple[float, float]:
    """The tokens of a prompt and of its reply, under their usual names after any of `prefixes`."""

    def count(*names: str) -> float:
        found = first(usage or {}, *(p + name for p in prefixes or [""] for name in names))
        return float("nan" if found is None else found)

    return (
        count("input_tokens", "prompt_tokens", "prompt"),
        count("output_tokens", "completion_tokens", "completion"),
    )


def _structured_answers(value: object) -> Iterator[str]:
    """The JSON of any arguments within `value` that have a field such as "answer"."""
    for key, item in value.items() if isinstance(value, Mapping) else ():
        if key in ("arguments", "args", "input"):
            with suppress(ValueError):
                given = json.loads(item) if isinstance(item, str) else item
                if isinstance(given, Mapping) and any(map(_ANSWER_KEY.fullmatch, given)):
                    yield json.dumps(given, ensure_ascii=False, default=str)
        else:
            yield from _structured_answers(item)
    for item in value if isinstance(value, list) else ():
        yield from _structured_answers(item)


def _part(part: object) -> str:
    if not isinstance(part, Mapping):
        return str(part)
    is_text = part.get("type") in _TEXTS and not part.get("thought")
    return str(first(part, "text", "content") or "") if is_text else ""
