"""A study that puts a plan to the test on the real model."""

import contextlib
import json
import os
import re
from collections.abc import Mapping
from itertools import count, islice
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import networkx as nx
import tomlkit
from tomlkit.items import InlineTable, Table

from collect.engines.base import storable
from collect.protocols.files import read_study
from collect.protocols.network.casts import TRAITS, as_level
from collect.protocols.network.controls import in_whole_rounds
from collect.protocols.network.grid import Grid
from collect.protocols.network.likeness import Like, likeness
from collect.settings import expanded, require_whole
from collect.study.sizes import require_few_runs
from meanfield.data.errors import InputError, listing, notice, one_of, suggestion
from meanfield.data.files.drafts import writing

_NEEDED = ("graph", "u", "rounds", "clock")
_HEADING = "A test of a plan, with an arm for each design. `meanfield collect` runs it."
_LONGEST_NAME = 40
_MEND = "Choose another place."
_SHARES = '{"context": {"supporting": 0.4, "irrelevant": 0.6}}'


def write_trial(
    arms: Mapping[str, Mapping[str, Any]],
    path: str | os.PathLike[str],
    *,
    like: Like,
    seeds: int = 5,
    question: str | None = None,
    predictions: Mapping[str, str] | None = None,
) -> Path:
    """Write a study with these arms, and their graphs in files beside it. Nothing is overwritten.

    Args:
        arms: For each name, a `graph`, `u` (a number, or one for each of some equal parts of the
            time), `rounds` (which is rounded up, to 1 at least), `clock` and perhaps `at_random`,
            as in `{"trait": {"stubborn": "H"}, "agents": 5}`. The nodes' `context`, `model` and
            `stubborn` are kept, and blanks are dealt in `like`'s shares, or in the arm's own
            `shares`, which have the form of a kernel's `ranges["traits"]`.
        path: The TOML file to write.
        like: Supplies the models, prompt, control, shares and questions: a study file, a run
            folder, or a kernel's `provenance["study"]`.
        seeds: How many runs to make of each arm and question, on seeds that `like` did not use.
        question: The name of the only question to keep.
        predictions: For any arm, a line that goes into the file as a comment.

    Returns:
        The study file's path.
    """
    file, predictions = expanded(path), predictions or {}
    _check(arms, seeds, predictions)
    earlier = likeness(like)
    fresh = (seed for seed in count() if seed not in earlier.seeds)
    content = earlier.content(question) | {"seeds": list(islice(fresh, seeds))}

    graphs: dict[str, Path] = {}
    tables = tomlkit.aot()
    for number, (name, arm) in enumerate(arms.items(), 1):
        text, attributes = _graph_file(name, arm["graph"])
        plain = re.sub(r"[^a-z0-9]+", "-", name.lower())[:_LONGEST_NAME].strip("-")
        place = graphs.setdefault(text, file.with_name(f"{file.stem}-{number}-{plain}.json"))
        graph = {"family": "file", "path": place.name, "attributes": attributes}
        table = _arm(name, arm, graph, predictions.get(name))
        for key, values in earlier.with_shares(arm.get("shares") or {}).items():
            table[key] = _inline(values)
        tables.append(table)
    document = tomlkit.document().add(tomlkit.comment(_HEADING)).add(tomlkit.nl())
    questions = content.pop("questions")
    document.update(tomlkit.item(content))
    document.update({"arms": tables, "questions": questions})

    files = {place: text for text, place in graphs.items()}
    with contextlib.ExitStack() as undo:
        for place, text in ({file: document.as_string()} | files).items():
            _create(place, text, undo)
        try:
            Grid(read_study(file))
        except InputError as error:
            raise InputError(f"The trial cannot be run, so it was not written. {error}") from None
        undo.pop_all()
    return file


def check_like(like: Like, question: str | None) -> None:
    """Raise what `write_trial` would about these two, before a plan has taken its time."""
    likeness(like).content(question)


def _check(arms: Any, seeds: Any, predictions: Mapping[str, str]) -> None:
    if not isinstance(arms, Mapping) or not arms or not all(isinstance(n, str) for n in arms):
        raise InputError("arms should map each arm's name to its settings. Give at least one.")
    require_whole(1, seeds=seeds)
    require_few_runs(int(seeds) * len(arms))
    for name in (name for name in predictions if name not in arms):
        raise InputError(f'predictions has the unknown arm "{name}". {suggestion(name, arms)}')
    keys = (*_NEEDED, "at_random", "shares")
    for name, arm in arms.items():
        given = arm if isinstance(arm, Mapping) else {}
        for key in given:
            one_of(key, keys, f'arm "{name}": the key')
        if lacking := [key for key in _NEEDED if given.get(key) is None]:
            raise InputError(f'arm "{name}" lacks {listing(lacking)}. Give {listing(_NEEDED)}.')
        shares = given.get("shares") or {}
        if not (isinstance(shares, Mapping) and all(map(_are_shares, shares.values()))):
            raise InputError(f'arm "{name}": shares should be as in {_SHARES}.')


def _are_shares(levels: object) -> bool:
    return isinstance(levels, Mapping) and all(isinstance(one, Real) for one in levels.values())


def _graph_file(name: str, graph: object) -> tuple[str, list[str]]:
    """A graph as node-link JSON, which holds any label as it is, and the traits that it fixes."""
    if not isinstance(graph, nx.Graph):
        raise InputError(f'arm "{name}": graph is a {type(graph).__name__}. Give a networkx graph.')
    if len(set(map(str, graph))) < len(graph):
        raise InputError(f'arm "{name}" has two agents whose labels read the same. Rename one.')
    others = {key for _, own in graph.nodes(data=True) for key in own} - set(TRAITS)
    if others:
        notice(
            f"A study gives its agents only {listing(TRAITS)}, so the trial leaves out the nodes' "
            f"{listing(sorted(map(str, others)))}."
        )
    nodes = [
        {"id": str(node)} | {key: level for key in TRAITS if (level := as_level(own.get(key)))}
        for node, own in graph.nodes(data=True)
    ]
    edges = [
        {"source": str(a), "target": str(b)} for a, b in graph.to_directed(as_view=True).edges()
    ]
    parts = (
        f'"{key}": [\n' + ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows) + "\n]"
        for key, rows in (("nodes", nodes), ("edges", edges))
    )
    text = '{"directed": true,\n' + ",\n".join(parts) + "}\n"
    return text, [key for key in TRAITS if any(key in node for node in nodes)]


def _arm(name: str, arm: Mapping[str, Any], graph: dict[str, Any], prediction: str | None) -> Table:
    table = tomlkit.table()
    if prediction is not None:
        printable = "".join(c if c.isprintable() else " " for c in str(prediction))
        table.add(tomlkit.comment(printable))
    rounds, u = in_whole_rounds(name, arm["rounds"], arm["u"], arm["clock"])
    if rounds != arm["rounds"]:
        table.add(tomlkit.comment(f"The design ends at time {arm['rounds']:g}. Read it there."))
    table.update({"name": name, "clock": str(arm["clock"]), "rounds": rounds, "u": [u]})
    table["graph"] = _inline({key: value for key, value in graph.items() if value})
    match arm.get("at_random"):
        case None:
            pass
        case {"trait": Mapping() as trait, "agents": Integral() as agents, **rest} if not rest:
            levels = {str(key): as_level(level) for key, level in trait.items()}
            table["at_random"] = _inline(levels | {"agents": int(agents)})
        case _:
            raise InputError(
                f'arm "{name}": at_random should be as in '
                '{"trait": {"context": "supporting"}, "agents": 5}.'
            )
    return table


def _inline(values: Mapping[str, object]) -> InlineTable:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def _create(file: Path, text: str, undo: contextlib.ExitStack) -> None:
    """Write a new file, and note in `undo` how to remove it and any folder made for it."""
    if storable(text) != text:
        raise InputError(f"A name or label for {file} has half of a character. Rename it.")
    with writing(file, _MEND):
        if file.exists():
            raise InputError(f"{file} exists, and is left as it is. Choose another name.")
        for folder in (folder for folder in reversed(file.parents) if not folder.exists()):
            folder.mkdir()
            undo.callback(folder.rmdir)
        with file.open("x", encoding="utf-8", newline="\n") as stream:
            undo.callback(file.unlink)
            stream.write(text)
