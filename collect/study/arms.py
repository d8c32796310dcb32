"""Arms: named variants of a study, each with some keys of its own."""

from collections.abc import Collection, Mapping
from typing import Any

from collect.questions.files import as_table
from collect.study.dotted import flattened, with_values
from collect.study.toml_files import Content

ARM = "arm"
"""The column of the log that holds an arm's name."""

OF_THE_WHOLE_STUDY = ("control", "grid", "arms", "check", "max_missing", "budget", "conventions")
# Their keys only make sense together.
_WHOLE_TABLES = ("contexts", "stubborn", "at_random", "questions")
# What a study's own keys cannot stand beside.
_DISPLACED = {"model": ("models", "revision"), "models": ("model", "revision")}


def checked(arms: list[Any], grid: Collection[str], questions: Any) -> list[Content]:
    """The arms, with a key such as "questions.limit" made into a whole [questions] table."""
    found: dict[str, Content] = {}
    for number, arm in enumerate(arms, 1):
        name = arm.get("name") if isinstance(arm, dict) else None
        # A term could not name an arm with a "*" in it.
        if not isinstance(name, str) or not name.strip() or {*"*\n"} & {*name}:
            raise ValueError(f'arm {number} needs a "name": one line of text, without "*".')
        if name.strip() in found:
            raise ValueError(f'the arm "{name}" is given twice. Give each its own name.')
        for key in flattened(arm):
            if key.split(".")[0] in OF_THE_WHOLE_STUDY:
                raise ValueError(f'"{key}" cannot be in the arm "{name}". Set it outside [[arms]].')
            if varied := [other for other in grid if f"{key}.".startswith(f"{other}.")]:
                raise ValueError(f'"{varied[0]}" is in the grid and in the arm "{name}". Keep one.')
        found[name.strip()] = _with_its_file(arm, questions) | {"name": name.strip()}
    return list(found.values())


def keys_of(arm: Mapping[str, object]) -> Content:
    """What an arm sets, by dotted key. A table that is set as a whole, or empty, is one value."""
    own = {key: value for key, value in arm.items() if key != "name"}
    whole = {key: value for key, value in own.items() if key in _WHOLE_TABLES or value == {}}
    return flattened({key: own[key] for key in own if key not in whole}) | whole


def displaced_by(keys: Collection[str]) -> set[str]:
    """The keys that these do away with, since they would belong to a model that is replaced."""
    return {other for key in keys for other in _DISPLACED.get(key, ())}


def with_arm(content: Mapping[str, Any], arm: Mapping[str, Any]) -> Content:
    """A study's content with an arm's keys in place of its own."""
    keys = keys_of(arm)
    kept = {key: value for key, value in content.items() if key not in displaced_by(keys)}
    graph = kept.get("graph", {"family": "power-law"})
    family = keys.get("graph.family", graph["family"])
    if family != graph["family"] or "graph.path" in keys:
        graph = {"family": family} | {k: graph[k] for k in ["agents"] if k in graph}
        if family == "file":
            graph.pop("agents", None)
    return with_values(kept | {"graph": graph}, keys, "the arm")


def _with_its_file(arm: Content, questions: object) -> Content:
    """A study holds the questions that it read, and no longer the table that named their file."""
    keys = {key: value for key, value in flattened(arm).items() if key.startswith("questions.")}
    if not keys or "questions.path" in keys or not isinstance(questions, str | dict):
        return arm
    others = {key: value for key, value in arm.items() if key not in keys}
    return others | with_values({"questions": as_table(questions)}, keys, "the arm")
