"""The calls in a log of Inspect, each of whose samples is a run."""

import io
import json
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa

from meanfield.data.errors import InputError
from meanfield.data.files.reading import check_size, read_bytes
from meanfield.data.tables.cells import label
from meanfield.data.traces.messages import Call, Json, Message, as_message, first, tokens_in

_ZSTANDARD = 93
_CACHED = ("input_tokens_cache_read", "input_tokens_cache_write")


def is_inspect_log(value: object) -> bool:
    return isinstance(value, Mapping) and {"eval", "samples"} <= value.keys()


def read_archive(path: Path) -> Json:
    """A .eval file, laid out as a log in JSON is."""
    content = read_bytes(path)
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        # A sample that was run again is added under the same name.
        members = {m.filename: m for m in archive.infolist() if m.filename.startswith("samples/")}
        check_size(sum(member.file_size for member in members.values()), path)
        samples = [json.loads(_unpacked(archive, m, content)) for m in members.values()]
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, struct.error, OSError, ValueError, RuntimeError):
        raise InputError(f"{path} is not a whole log of Inspect. Copy it again.") from None
    return {"eval": {}, "samples": samples}


def inspect_calls(log: Json, prefix: str) -> list[Call]:
    """`prefix` goes before each run's label."""
    return [call for sample in log["samples"] or () for call in _calls(sample, prefix)]


def _unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo, content: bytes) -> bytes:
    """Python reads Zstandard only from 3.14, so Arrow is given what follows the member's header."""
    if member.compress_type != _ZSTANDARD:
        return archive.read(member)
    start = member.header_offset + 30
    start += sum(struct.unpack_from("<HH", content, start - 4))
    packed = content[start : start + member.compress_size]
    return pa.decompress(packed, member.file_size, "zstd", asbytes=True)


def _calls(sample: Json, prefix: str) -> Iterator[Call]:
    def resolved(value: Json) -> Message:
        """Long texts are stored once, and named where they are used."""
        message = as_message(value)
        text, *keys = message.text.split("attachment://")
        texts = (sample["attachments"][key[:32]] + key[32:] for key in keys)
        return message._replace(text=text + "".join(texts))

    pool = [resolved(m) for m in (sample.get("events_data") or {}).get("messages", ())]
    spans = {event["id"]: event for event in sample["events"] if event["event"] == "span_begin"}
    asked, target, epoch = sample["input"], sample.get("target"), sample.get("epoch", 1)
    truth = next(iter(target), None) if isinstance(target, list) else target
    scope, run = object(), f"{prefix}{sample['id']}" + f" epoch {epoch}" * (epoch > 1)
    for event in sample["events"]:
        if event["event"] != "model" or event.get("utility"):
            continue
        line = [spans.get(event.get("span_id"), {})]
        while (parent := spans.get(line[-1].get("parent_id"))) and parent not in line:
            line.append(parent)
        if any(span.get("type") == "scorers" for span in line):
            continue
        agent: Json = next((span for span in line if span.get("type") == "agent"), {})
        prompt = [m for start, end in event.get("input_refs") or () for m in pool[start:end]]
        usage, choices = (event["output"].get(key) or {} for key in ("usage", "choices"))
        read, written = tokens_in(usage)
        yield Call(
            scope,
            run,
            agent.get("name") or first(event, "role"),
            tuple(prompt or map(resolved, event["input"])),
            resolved(choices[0]) if choices and not event.get("error") else None,
            event["model"],
            (read + sum(usage.get(key) or 0 for key in _CACHED), written),
            turn=agent.get("id"),
            question=label(asked if isinstance(asked, str) else resolved(asked[-1]).text),
            truth=label(truth) if truth else None,
            is_whole=True,
        )
