"""The calls to models among spans, in the GenAI and OpenInference conventions."""

import json
import re
from collections import ChainMap
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any

from meanfield.data.errors import InputError, notice
from meanfield.data.tables.cells import label
from meanfield.data.traces.messages import (
    Call,
    Json,
    Message,
    as_message,
    first,
    is_message,
    names_moderator,
    tokens_in,
)
from meanfield.data.traces.spans import Span

_CHATS = ("llm", "chat", "completion", "text_completion", "generate_content")
_OPERATION = ("openinference.span.kind", "gen_ai.operation.name", "llm.request.type")
_MODEL = ("gen_ai.request.model", "llm.model_name", "gen_ai.response.model")
_PROMPT = ("gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt", "llm.prompts")
_REPLY = ("gen_ai.output.messages", "llm.output_messages", "gen_ai.completion")
_AGENT = ("gen_ai.agent.name", "agent.name", "graph.node.id")
_EVENT = re.compile(r"gen_ai\.(?:(system|user|assistant|tool)\.message|choice)")
_HIDDEN = "__REDACTED__"
# What LangGraph's ready-made agents call their own parts.
_PARTS = ("agent", "model", "tools", "call_model", "generate_structured_response", "LangGraph")


def span_calls(spans: Mapping[tuple[str, str], Span], name: str) -> list[Call]:
    """Each call once, in the order begun."""
    lines = [_ancestry(span, spans) for span in spans.values() if _is_call(span)]
    if not lines:
        raise InputError(
            f"{name} has spans ({len(spans):,}), but none is a call to a model. Instrument the "
            "model's client or the framework, in the GenAI or OpenInference convention."
        )
    outer = {span for line in lines for span in _wrappers(line)[1:]}
    lines = sorted((line for line in lines if line[0] not in outer), key=lambda line: line[0].start)
    tops = {nodes[0][0] for line in lines if (nodes := _nodes(line[0]))}
    is_nested = sum(not names_moderator(top) for top in tops) < 2
    calls = _without_copies({line[0]: _call(line, is_nested) for line in lines})
    silent = sum(call.reply is None and not span.has_failed for span, call in calls.items())
    if silent and not any(call.text for call in calls.values()):
        raise InputError(
            f"{name} records calls to a model ({len(calls):,}), but not what was said. Trace again "
            "with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY (true in older "
            "versions), and with no OPENINFERENCE_HIDE_ variable. If the messages were exported "
            "as logs, put those and the spans in one folder, and give that."
        )
    if silent:
        notice(f"{name}: {silent:,} of {len(calls):,} calls have no whole reply on record.")
    return [call for call in calls.values() if call.reply or call.prompt]


def _operation(span: Span) -> str:
    return str(first(span.attributes, *_OPERATION) or "").lower()


def _is_call(span: Span) -> bool:
    operation = _operation(span)
    return operation in _CHATS or (not operation and "gen_ai.request.model" in span.attributes)


def _ancestry(span: Span, spans: Mapping[tuple[str, str], Span]) -> list[Span]:
    line = [span]
    while (parent := spans.get((span.trace, line[-1].parent or ""))) and parent not in line:
        line.append(parent)
    return line


def _wrappers(line: list[Span]) -> list[Span]:
    """The spans of one call, innermost first: a framework and its client may each make one."""
    end = next((i for i, s in enumerate(line) if _operation(s) and not _is_call(s)), len(line))
    return [span for span in line[:end] if _is_call(span)]


def _without_copies(calls: dict[Span, Call]) -> dict[Span, Call]:
    """Two instruments may each record a call, with neither's span as the other's parent."""
    kept, running = {}, dict[tuple[str, str], list[Span]]()
    for span, call in calls.items():
        alike = running.setdefault(("".join(m.text for m in call.prompt), call.text), [])
        if not any(other.name != span.name and other.end >= span.end for other in alike):
            alike.append(span)
            kept[span] = call
    return kept


def _call(line: list[Span], is_nested: bool) -> Call:
    span, own = line[0], _wrappers(line)
    contents = [_content(wrapper) for wrapper in own]
    prompt = next((prompt for prompt, _ in contents if prompt), [])
    reply = None if span.has_failed else next((said[0] for _, said in contents if said), None)
    attributes = ChainMap(*(dict(wrapper.attributes) for wrapper in own))
    model = next((m for key in _MODEL if (m := attributes.get(key)) and m != "unknown"), None)
    tokens = tokens_in(attributes, "gen_ai.usage.", "llm.token_count.")
    agent, turn = _agent(line, is_nested)
    return Call(_scope(line), span.trace, agent, tuple(prompt), reply, model, tokens, turn)


def _agent(line: list[Span], is_nested: bool) -> tuple[str | None, Hashable]:
    """Whose call it is, and in which turn. `is_nested` if all are within one node of a graph."""
    nodes = next(filter(None, map(_nodes, line)), [])
    if named := [node for node in nodes if node[0] not in _PARTS]:
        return named[-1 if is_nested else 0]
    for span in line:
        name = first(span.attributes, *_AGENT) or (_operation(span) == "agent" and span.name)
        name = name or (nodes and not _nodes(span) and span.name)
        if name and name not in _PARTS:
            # A name on the call's own span says nothing of its turn.
            return label(name), None if span is line[0] else span.id
    return None, None


def _scope(line: list[Span]) -> Hashable:
    """One trace may hold many runs of a graph, and one run of an AutoGen team many traces."""
    for span in reversed(line):
        if span.attributes.get("gen_ai.system") == "autogen" and _operation(span) == "invoke_agent":
            return str(span.attributes.get("gen_ai.agent.id", span.trace)).rpartition("/")[2]
        if _nodes(span):
            return span.trace, span.parent
        if _operation(span) == "invoke_workflow":
            return span.trace, span.id
    return line[0].trace


def _nodes(span: Span) -> list[tuple[str, str]]:
    """The nodes of LangGraph that a span is in, outermost first, each with its task."""
    key, metadata = "langgraph_checkpoint_ns", _parsed(span.attributes.get("metadata"))
    path = span.attributes.get(f"traceloop.association.properties.{key}")
    path = metadata.get(key) if isinstance(metadata, Mapping) else path
    return re.findall(r"([^|:]+):([^|]+)", path or "")


def _content(span: Span) -> tuple[list[Message], list[Message]]:
    """The prompt and the replies, from attributes, from events that have them, or an event each."""
    fields, prompt, replies = dict(span.attributes), list[Message](), list[Message]()
    for name, event in span.events:
        if not (found := _EVENT.fullmatch(name)):
            fields |= event
            continue
        body = _parsed(first(event, "body", "gen_ai.event.content")) or event
        body = body if isinstance(body, Mapping) else {"content": body}
        if isinstance(body.get("message"), str):
            body = {"content": body["message"]}
        # With no body of its own, an event holds its content's parts as JSON.
        if isinstance(parts := _parsed(body.get("content")), list) and not event["body"]:
            body = {**body, "content": parts}
        (prompt if found[1] else replies).append(as_message(body, found[1] or "assistant"))
    if instructions := _parsed(fields.get("gen_ai.system_instructions")):
        prompt.insert(0, as_message({"content": instructions}, "system"))
    prompt += _messages(fields, _PROMPT, "user")
    replies += _messages(fields, _REPLY, "assistant")
    prompt, replies = ([m for m in own if m.text != _HIDDEN] for own in (prompt, replies))
    return prompt, replies


def _messages(fields: Json, keys: tuple[str, ...], role: str) -> list[Message]:
    for key in keys:
        given = fields.get(key) or _nested(fields, f"{key}.")
        value = _parsed(given)
        if isinstance(value, list) and value and isinstance(value[0], Mapping):
            return [as_message(item, role) for item in value]
        # A limit on the length of attributes cuts JSON short. A prompt's start is still of use.
        if value and (role == "user" or not str(value).startswith("[{")):
            return [as_message(value if is_message(value) else {"content": given}, role)]
    return []


def _nested(fields: Json, prefix: str) -> Any:
    """Attributes such as "llm.input_messages.0.message.role", as lists and objects again."""
    own = {key.removeprefix(prefix): v for key, v in fields.items() if key.startswith(prefix)}
    heads = dict.fromkeys(key.partition(".")[0] for key in own)
    parts = {head: own[head] if head in own else _nested(own, f"{head}.") for head in heads}
    is_list = all(head.isdecimal() for head in parts)
    return [parts[head] for head in sorted(parts, key=int)] if is_list else parts


def _parsed(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError):
            return json.loads(value)
    return value
