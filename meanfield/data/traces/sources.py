"""The calls in a file, a folder, a list of files, or a library's own objects."""

import dataclasses
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from meanfield.data.errors import InputError, listing, notice
from meanfield.data.files.json_files import json_values
from meanfield.data.files.reading import as_path, read_text, suffix
from meanfield.data.runs import is_run_folder
from meanfield.data.tables.records import JSON
from meanfield.data.traces.conventions import span_calls
from meanfield.data.traces.histories import history_calls
from meanfield.data.traces.inspect_logs import inspect_calls, is_inspect_log, read_archive
from meanfield.data.traces.messages import Call, Json
from meanfield.data.traces.spans import as_spans, span_records

_SUFFIXES = (*JSON, ".log", ".eval")
_FIELD = re.compile(r'"(?:spanI[dD]|span_id|content|parts)"\s*:')


def name_of(source: object) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else "the log"


def find_calls(source: object) -> list[Call] | None:
    """The calls to models in `source`, or None if it is no trace or history."""
    parts, name = _parts(source), name_of(source)
    try:
        calls, records, empty = [], list[Json](), []
        files: dict[str, set[str]] = {}
        for stem, part in parts.items():
            values = _values(part) if isinstance(part, Path) else [_plain(part)]
            if logs := [value for value in _items(values) if is_inspect_log(value)]:
                prefix = f"{stem} " * (len(parts) > 1)
                calls += [call for log in logs for call in inspect_calls(log, prefix)]
            elif own := list(span_records(values)):
                records += own
                files[stem] = {trace for trace, _ in as_spans(own)} if len(parts) > 1 else set()
            elif found := history_calls(values, stem):
                calls += found
            else:
                empty.append(part)
        if records:
            names = {min(traces): stem for stem, traces in files.items() if len(traces) == 1}
            traced = span_calls(as_spans(records), name)
            calls += [call._replace(run=names.get(call.run, call.run)) for call in traced]
    except InputError:
        raise
    except (TypeError, LookupError, AttributeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{name} is like a trace or a history, but not as a library writes one "
            f"({type(error).__name__}: {listing([error])}). Export it again."
        ) from None
    if len(empty) == len(parts):
        return None
    if empty:
        notice(f"{name}: no trace or history is in {listing(empty, 3)}, which is passed over.")
    return calls


def _parts(source: object) -> dict[str, object]:
    """Each file or object, under the name that its run would have."""
    if isinstance(source, str | os.PathLike):
        path = as_path(source)
        paths = sorted(path.glob("[!.]*")) if path.is_dir() and not is_run_folder(path) else [path]
        paths = [path for path in paths if suffix(path) in _SUFFIXES and path.is_file()]
    else:
        if isinstance(source, Iterator | tuple) and not _is_record(source):
            source = list(source)
        if not (isinstance(source, list) and all(isinstance(p, str | os.PathLike) for p in source)):
            return {"run": source}
        paths = [as_path(path) for path in source]
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    return dict(
        zip(stems if len(set(stems)) == len(stems) else map(str, paths), paths, strict=True)
    )


def _values(path: Path) -> list[Any]:
    """A file's JSON values, or none if it holds a table or no messages."""
    if suffix(path) == ".eval":
        return [read_archive(path)]
    text = read_text(path)
    if not (re.match(r"\s*[\[{]", text) and _FIELD.search(text)):
        return []
    values = (value for _, value in json_values(path, text, may_be_cut=True))
    head = [next(values)]
    row = next(_items(head), None)
    keys = {key.lower() for key in row} if isinstance(row, Mapping) else set()
    return [] if {"agent", "answer"} <= keys or "to" in keys else [*head, *values]


def _items(values: list[Any]) -> Iterator[Any]:
    return (item for value in values for item in (value if isinstance(value, list) else [value]))


def _is_record(value: object) -> bool:
    return (
        hasattr(value, "model_dump") or hasattr(value, "_asdict") or dataclasses.is_dataclass(value)
    )


def _plain(value: Any) -> Any:
    """A library's objects as they would be in JSON."""
    if hasattr(value, "get_span_context") or hasattr(value, "log_record"):
        return json.loads(value.to_json())
    if _is_record(value):
        value = value._asdict() if hasattr(value, "_asdict") else getattr(value, "__dict__", {})
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
