"""What a folder remembers of its study and models, and whether they are still the same."""

import contextlib
import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from collect.engines.fingerprints import is_fingerprint
from collect.engines.function import FunctionEngine
from collect.engines.settings import FUNCTION
from collect.engines.vllm_engine import ONLY_SPEED
from collect.runner.folders import AbstractFolder, Manifest
from collect.runner.manifests import migrated
from collect.runner.protocol import AbstractProtocol
from collect.study.base import AbstractStudy
from collect.study.conventions import Conventions
from collect.study.models import Source
from collect.study.toml_files import Content
from meanfield.data.errors import InputError, notice
from meanfield.data.protocols import a_study_of, protocol_of
from meanfield.data.runs.writer import another_study

Place = tuple[str | int, ...]

# These change how a study is paid for, or the room for a reply, and no prompt. They may differ
# each time that a folder is resumed.
_FREE: dict[Place, Collection[str]] = {
    (): ("budget", "check", "max_missing", "reply_tokens"),
    ("tasks",): ("reply_tokens",),
    ("engine",): (
        *("url", "key_variable", "concurrency", "timeout", "retries"),
        *("prices", "ray", "tensor_parallel", "reply_tokens"),
    ),
    ("engine", "options"): {*ONLY_SPEED, "max_tokens", "max_completion_tokens"},
}
_ABSENT = object()
_MOST_SHOWN = 10
_LONGEST_SHOWN = 50


class Resumed(NamedTuple):
    """A protocol, with its models and its stored settings: as its folder was begun, if it was."""

    protocol: AbstractProtocol[Any, Any]
    folder: AbstractFolder[Any]
    sources: Mapping[str, Source]
    settings: Content


def resume(protocol: AbstractProtocol[Any, Any], out: Path) -> Resumed:
    """The protocol under the conventions that `out` ran with. Refuses another study's folder."""
    folder = protocol.folder(out)
    if (stored := folder.manifest()) is None:
        return Resumed(protocol, folder, protocol.sources, protocol.settings())
    ran_with = migrated(stored, protocol.study)["study"]
    as_begun = replace(protocol, study=_with_conventions(protocol.study, ran_with))
    folder = as_begun.folder(out)
    _require_same_study(out, ran_with, as_begun)
    folder.require_same_tables(as_begun.tables)
    return Resumed(as_begun, folder, _pinned(as_begun.sources, stored), stored["study"])


def require_same_models(folder: AbstractFolder[Any], now: Manifest) -> None:
    """Refuse other weights than a folder was begun on, and point out another device or engine."""
    stored = folder.manifest() or now
    if now["model"]["revision"] != stored["model"]["revision"]:
        raise InputError(
            f'The model "{now["model"]["name"]}" has changed since {folder.path} was begun, from '
            f"revision {stored['model']['revision']} to {now['model']['revision']}. "
            "Collect into another folder."
        )
    for was, model in zip(stored.get("models", ()), now["models"], strict=False):
        # Whether it thinks is the study's to say, and the studies have been compared.
        there, here = ({**own["settings"], "thinking": None} for own in (was, model))
        if changes := [_describe(*found) for found in _differences(there, here, here, ("engine",))]:
            notice(
                f'"{model["name"]}" is run otherwise than when {folder.path} was begun, which can '
                f"change its replies: {'; '.join(changes)}."
            )


def require_same_functions(
    folder: AbstractFolder[Any],
    sources: Mapping[str, Source],
    functions: Mapping[str, FunctionEngine],
) -> None:
    """Refuse a function that has changed, even if the folder is finished and nothing is asked."""
    stored = (folder.manifest() or {}).get("models", ()) if functions else ()
    for key, was in zip(sources, stored, strict=False):
        if key not in functions:
            continue
        name, revision = sources[key].label, was["revision"]
        if functions[key].revision != revision:
            raise InputError(
                f'"{name}" has changed since {folder.path} was begun. Choose another folder. If it '
                f'answers as it did, keep its replies by giving revision="{revision}".'
            )
        if sources[key].revision is None and folder.is_finished():
            notice(
                f'{folder.path} is finished, so "{name}" was not called. Not every change to a '
                "function can be seen: if it has changed, choose another folder."
            )


def _with_conventions(study: AbstractStudy, stored: Content) -> AbstractStudy:
    """A study that sets none has the folder's. Any that are unknown here show as differences."""
    with contextlib.suppress(ValidationError):
        if study.conventions == Conventions():
            theirs = Conventions.model_validate(stored.get("conventions", {}))
            return study.model_copy(update={"conventions": theirs})
    return study


def _require_same_study(out: Path, stored: Content, protocol: AbstractProtocol[Any, Any]) -> None:
    """A folder lacks the keys that were added after it was begun, and it ran on their defaults."""
    settings, changed = protocol.settings(), protocol.settings(with_defaults=False)
    if (theirs := protocol_of(stored)) != protocol_of(settings):
        raise another_study(out, "protocol", [f"It holds {a_study_of(theirs)}."])
    if found := list(_differences(stored, settings, changed, ())):
        lines = [_describe(*difference) for difference in found[:_MOST_SHOWN]]
        more = [f"and {len(found) - _MOST_SHOWN:,} more"] * (len(found) > _MOST_SHOWN)
        raise another_study(out, str(found[0][0][0]), [*lines, *more])


def _pinned(sources: Mapping[str, Source], manifest: Manifest) -> Mapping[str, Source]:
    """Local models at the revisions that a folder was begun on. Others are what they are."""
    begun = manifest.get("models", [manifest["model"]])
    if len(begun) != len(sources):
        return sources
    return {
        key: source
        if source.engine.is_served or was.get("settings") == {"kind": FUNCTION}
        else source._replace(revision=was["revision"])
        for (key, source), was in zip(sources.items(), begun, strict=True)
    }


def _differences(there: Any, here: Any, changed: Any, place: Place) -> Iterator[tuple[Any, ...]]:
    """`changed` is `here` without the keys that are at their defaults."""
    if isinstance(there, dict) and isinstance(here, dict):
        changed = changed if isinstance(changed, dict) else {}
        tables = tuple(key for key in place if isinstance(key, str))
        free = _FREE.get(tables[-2:], _FREE.get(tables[-1:], ()))
        for key in {**there, **here}:
            if key not in free and (key in there or key in changed):
                was, now = there.get(key, _ABSENT), here.get(key, _ABSENT)
                yield from _differences(was, now, changed.get(key), (*place, key))
    elif _are_tables(there) and _are_tables(here) and len(there) == len(here):
        changed = changed if _are_tables(changed) and len(changed) == len(here) else here
        for number, values in enumerate(zip(there, here, changed, strict=True), 1):
            yield from _differences(*values, (*place, number))
    elif there != here and not (place[-1] == "revision" and is_fingerprint(here)):
        yield place, there, here


def _are_tables(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _describe(place: Place, there: Any, here: Any) -> str:
    keys = ", ".join(f"entry {key}" if isinstance(key, int) else key for key in place)
    was, now = (_shown(value) for value in (there, here))
    # Two long texts are shown from just before they part.
    parting = next((i for i, (a, b) in enumerate(zip(was, now, strict=False)) if a != b), 0)
    start = max(parting - _LONGEST_SHOWN // 2, 0)
    was, now = _excerpt(was, start), _excerpt(now, start)
    return f"{keys}: {was} in the folder, {now} now"


def _excerpt(text: str, start: int) -> str:
    end = start + _LONGEST_SHOWN
    return f"{'…' * bool(start)}{text[start:end]}{'…' * (len(text) > end)}"


def _shown(value: Any) -> str:
    if value is _ABSENT or value is None:
        return "not set"
    if value and _are_tables(value):
        return f"{len(value):,} entr{'ies' if len(value) > 1 else 'y'}"
    return json.dumps(value, ensure_ascii=False)
