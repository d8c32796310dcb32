"""OpenTelemetry's spans, from OTLP JSON, the SDK's JSON, and Jaeger's and Tempo's exports."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from meanfield.data.traces.messages import Json, first

_IDS = ("spanId", "spanID", "span_id")
_STARTS = ("startTimeUnixNano", "start_time_unix_nano", "startTime", "start_time")
_ERRORS = ("2", "ERROR", "STATUS_CODE_ERROR")


@dataclass(frozen=True, eq=False)
class Span:
    """Times are in seconds. `events` has a name and fields for each event and log record."""

    trace: str
    id: str
    parent: str | None
    name: str
    start: float
    end: float
    has_failed: bool
    attributes: Json
    events: list[tuple[str, Json]]


def span_records(value: object) -> Iterator[Json]:
    """The spans and log records within whatever an exporter wraps them in."""
    if isinstance(value, Mapping):
        ids = value["context"] if isinstance(value.get("context"), Mapping) else value
        if first(ids, *_IDS) and value.keys() & {*_STARTS, "body", "attributes"}:
            yield {**ids, **value}
            return
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from span_records(item)


def as_spans(records: Iterable[Json]) -> dict[tuple[str, str], Span]:
    """Each span once, by its trace and id, with the log records that name it among its events."""
    spans, logged = {}, []
    for record in records:
        key = _id(first(record, "traceId", "traceID", "trace_id")), _id(first(record, *_IDS))
        if first(record, *_STARTS) is None:
            logged.append((key, _event(record)))
        else:
            spans[key] = _span(*key, record)
    for key, event in logged:
        if key in spans:
            spans[key].events.append(event)
    return spans


def _span(trace: str, own: str, record: Json) -> Span:
    attributes = _attributes(first(record, "attributes", "tags"))
    parent = first(record, "parentSpanId", "parent_span_id", "parent_id")
    if "operationName" in record:
        parent = next((link["spanID"] for link in record.get("references") or ()), None)
        start, end = record["startTime"] / 1e6, (record["startTime"] + record["duration"]) / 1e6
    else:
        start = _seconds(first(record, *_STARTS))
        end = _seconds(first(record, "endTimeUnixNano", "end_time_unix_nano", "end_time") or 0)
    status = first(record.get("status") or {}, "code", "status_code")
    return Span(
        trace,
        own,
        parent and _id(parent),
        str(first(record, "name", "operationName")),
        start,
        end,
        str(status or attributes.get("otel.status_code")) in _ERRORS or "error.type" in attributes,
        attributes,
        [_event(event) for event in first(record, "events", "logs") or ()],
    )


def _event(record: Json) -> tuple[str, Json]:
    fields, body = _attributes(first(record, "attributes", "fields")), _value(record.get("body"))
    name = first(record, "name", "eventName", "event_name") or first(fields, "event.name", "event")
    return str(name), {**fields, "body": body}


def _id(value: object) -> str:
    return str(value).removeprefix("0x")


def _seconds(time: str | float) -> float:
    is_date = isinstance(time, str) and not time.isdecimal()
    return datetime.fromisoformat(str(time)).timestamp() if is_date else float(time) / 1e9


def _attributes(given: Json | list[Json] | None) -> Json:
    if isinstance(given, Mapping):
        return given
    return {pair["key"]: _value(pair.get("value")) for pair in given or ()}


def _value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if not (isinstance(value, Mapping) and len(value) == 1):
        return value
    ((kind, content),) = value.items()
    if kind in ("arrayValue", "array_value"):
        return [_value(item) for item in content.get("values", ())]
    if kind in ("kvlistValue", "kvlist_value"):
        return _attributes(content.get("values"))
    return content if kind.lower().endswith("value") else value
