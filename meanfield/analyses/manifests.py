"""Checking the parts of a manifest that only a page reads."""

from pathlib import Path

from pydantic import BaseModel

from meanfield.data.files.schemas import validated
from meanfield.data.runs import Run, read_run
from meanfield.data.runs.files import MANIFEST, RESTORE


class _StudyGrid(BaseModel):
    grid: dict[str, list[object]] = {}
    arms: list[dict[str, object]] = []
    u: list[object] = []
    rounds: float = 0
    argument: int = 0


class _Probed(BaseModel):
    calls: int


class _Reported(BaseModel):
    """What a report reads of a manifest, beyond what every reader does."""

    study: _StudyGrid
    seeds: list[int] = []
    versions: dict[str, str] = {}
    probed: _Probed = _Probed(calls=0)


def open_run(folder: Path) -> Run:
    """A run folder whose manifest can be reported on. Its tables are read on first use."""
    run = read_run(folder, check=False)
    validated(_Reported, run.manifest, folder / MANIFEST, RESTORE, strict=True)
    return run
