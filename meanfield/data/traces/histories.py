"""The calls behind a history of messages: LangGraph's, AutoGen's, or OpenAI's with names."""

from collections.abc import Iterator, Mapping

from meanfield.data.tables.cells import label
from meanfield.data.traces.messages import (
    Call,
    Json,
    as_message,
    first,
    is_message,
    tokens_in,
    unwrapped,
)

_KEYS = ("messages", "message_thread", "chat_history", "values")
# An id of so many characters is random, and not a count.
_UNIQUE = 20


def history_calls(values: list[object], name: str) -> list[Call]:
    """`name` is the run's, if there is one history and it has no label."""
    found, seen, kept = list(_histories(values, {})), set[object](), []
    # Each checkpoint of a thread holds the start of the next.
    for at in sorted(range(len(found)), key=lambda at: -len(found[at][1])):
        ids = [(place, str(unwrapped(m).get("id"))) for place, m in enumerate(found[at][1])]
        if ids[-1] not in seen or len(ids[-1][1]) < _UNIQUE:
            kept.append(at)
        seen.update(ids)
    calls: list[Call] = []
    for number, (about, messages) in enumerate(found[at] for at in sorted(kept)):
        usual = name if len(kept) == 1 else f"{name} {number}"
        calls += _calls(messages, about, label(about.get("run", usual)))
    return calls


def _histories(value: object, about: Json) -> Iterator[tuple[Json, list[Json]]]:
    """Each list of messages, with the object that holds it."""
    if isinstance(value, list) and value and all(map(is_message, value)):
        runs: dict[object, list[Json]] = {}
        for message in value:
            runs.setdefault(message.get("run"), []).append(message)
        yield from (({**own[0], **about}, own) for own in runs.values())
    elif isinstance(value, list):
        # LangGraph takes a message as a role and a text.
        pairs = [_as_pair(item) for item in value]
        for item in [pairs] if any(map(is_message, value)) and pairs != value else value:
            yield from _histories(item, about)
    elif isinstance(value, Mapping) and "agent_states" in value:
        for state in value["agent_states"].values():
            yield from _histories(state.get("message_thread"), about)
    elif isinstance(value, Mapping) and value.keys() & _KEYS:
        yield from _histories(first(value, *_KEYS), value)
    elif isinstance(value, Mapping):
        for item in () if _is_debate(value) else value.values():
            yield from _histories(item, value)


def _is_debate(value: Json) -> bool:
    """Whether it maps questions to each agent's own chat, which `transcripts` reads."""
    debate = next(iter(value.values()), None)
    return isinstance(debate, list) and any(isinstance(part, list) for part in debate[:1])


def _as_pair(item: object) -> object:
    is_pair = isinstance(item, list) and len(item) == 2 and isinstance(item[0], str)
    return {"role": item[0], "content": item[1]} if is_pair and isinstance(item, list) else item


def _calls(history: list[Json], about: Json, run: str) -> Iterator[Call]:
    scope, messages = object(), tuple(map(as_message, history))
    question, truth = (first(about, key) for key in ("question", "truth"))
    for at, message in enumerate(messages):
        # Many apps pass one agent's reply to the next in the user's role, under its name.
        is_relayed = message.role == "user" and message.name not in (None, "user", "human")
        is_task = all(earlier.role == "system" for earlier in messages[:at])
        if message.role == "assistant" or (is_relayed and not is_task):
            fields = unwrapped(history[at])
            response = fields.get("response_metadata") or {}
            usage = first(fields, "usage_metadata", "models_usage", "usage")
            yield Call(
                scope,
                run,
                message.name,
                messages[:at],
                message,
                first(fields, "model") or first(response, "model_name", "model"),
                tokens_in(usage or response.get("token_usage")),
                turn=at,
                question=None if question is None else label(question),
                truth=None if truth is None else label(truth),
                is_whole=True,
                is_recorded=False,
            )
