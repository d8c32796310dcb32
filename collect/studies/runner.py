"""Collect a study into a run folder, or finish one that was interrupted."""

import contextlib
import os
import platform
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from collect.engines.base import Engine
from collect.engines.cache import CachedEngine
from collect.engines.local import LocalEngine
from collect.protocols.network import take_turns
from collect.studies.grid import Grid
from collect.studies.lengths import check_lengths
from collect.studies.study import Study
from collect.tasks.questions import CONTROL, STATES
from meanfield.data import runs
from meanfield.data.errors import InputError

Progress = Callable[[float, float], None]

_PACKAGES = ("llm-meanfield", "numpy", "networkx", "pyarrow", "torch", "transformers")


def run_study(
    study: Study,
    out: str | os.PathLike[str],
    *,
    engine: Engine | None = None,
    progress: Progress = lambda done, total: None,
) -> runs.Run:
    """Make every decision of `study` that the folder `out` does not hold yet.

    Args:
        study: What to run.
        out: A new or empty folder, or one that holds this same study.
        engine: Answers in place of the study's model.
        progress: Is told the number of decisions made and the total.
    """
    grid = Grid(study)
    agents, edges = grid.agents(), grid.edges()
    begun, settings = None, study.model_dump()
    if runs.is_run_folder(out):
        stored = runs.read_manifest(out)
        settings = _as_stored(settings, stored["study"])
        runs.require_same(out, settings, agents, edges)
        if runs.is_complete(out):
            return runs.read_run(out)
        begun = stored["model"]["revision"]
    else:
        runs.require_vacant(out)
    engine = engine or LocalEngine(_model_name(study), begun or study.revision)
    with contextlib.closing(CachedEngine(engine)) as cached:
        # This loads the model, so one that cannot be loaded leaves no folder behind.
        check_lengths(grid, cached)
        with runs.write_run(out, _manifest(grid, engine, settings), agents, edges) as writer:
            if runs.read_manifest(out)["model"]["revision"] != engine.revision:
                raise InputError(
                    f'The model "{engine.name}" has changed since {out} was begun. '
                    "Collect into another folder."
                )
            _fill(writer, grid, cached, progress)
    return runs.read_run(out)


def _fill(writer: runs.RunWriter, grid: Grid, engine: Engine, progress: Progress) -> None:
    """Go through the batches, replaying those that are stored and collecting the rest."""
    done, total = 0, grid.decisions

    def advance(fraction: float) -> None:
        progress(done + fraction * len(batch), total)

    for part, batch in enumerate(grid.batches()):
        if part < writer.parts:
            answers = writer.stored(part)["to"].tolist()
        else:
            decisions = take_turns(batch, engine, advance)
            writer.append(decisions)
            answers = [decision["to"] for decision in decisions]
        for (conversation, turn), state in zip(batch, answers, strict=True):
            conversation.states[turn.agent] = state
        done += len(batch)


def _as_stored(settings: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """`settings`, spelt as a folder's own study is wherever the two mean the same.

    A folder lacks the keys that were added after it was begun, and it ran on their defaults.
    """
    try:
        meant = Study.model_validate(stored).model_dump()
    except ValidationError:
        return settings
    return stored | {key: value for key, value in settings.items() if value != meant[key]}


def _model_name(study: Study) -> str:
    folder = study.folder / Path(study.model).expanduser()
    return str(folder.resolve()) if folder.is_dir() else study.model


def _manifest(grid: Grid, engine: Engine, settings: dict[str, Any]) -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {
        "states": list(STATES),
        "clock": grid.study.clock,
        "traits": ["context"],
        "control": CONTROL,
        "model": {"name": engine.name, "revision": engine.revision},
        "seeds": grid.study.seeds,
        "decisions": grid.decisions,
        "versions": versions,
        "study": settings,
    }
