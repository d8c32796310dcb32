"""The folder of a review: manifest.json, and seeds/SEED.json for each seed that is finished."""

import os
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from meanfield.data.errors import InputError
from meanfield.data.files.json_files import read_json
from meanfield.data.files.reading import as_path
from meanfield.data.files.schemas import validated
from meanfield.data.protocols import require_protocol
from meanfield.data.reviews.evidence import Document
from meanfield.data.reviews.records import OF_EVENTS, OF_MEANS, Repeat
from meanfield.data.runs.files import MANIFEST, RESTORE, add_file, open_manifest

FORMAT = 1


class _StoredReport(BaseModel):
    name: str
    text: str


class Plan(BaseModel):
    """What the analysis needs of the manifest's study."""

    outcome: str
    intervention: str
    comparator: str
    measure: str
    method: str
    designs: list[str]
    seeds: list[Annotated[int, Field(lt=10**100)]]
    documents: list[_StoredReport]
    truth: dict[str, dict[str, float]] | None


class _ReviewManifest(BaseModel):
    study: Plan
    fields: list[str]
    model: dict[str, str]
    models: list[dict[str, object]]
    pieces: dict[str, dict[str, int]]


@dataclass(frozen=True)
class Reviews:
    """A review's folder, with the seeds that are finished."""

    path: Path
    manifest: dict[str, Any]
    plan: Plan
    repeats: list[Repeat]

    @cached_property
    def documents(self) -> dict[str, Document]:
        return {report.name: Document(report.text) for report in self.plan.documents}

    @property
    def missing(self) -> Counter[str]:
        """How many replies were lost, by their status."""
        statuses = (each.status for repeat in self.repeats for each in repeat.exchanges)
        return Counter(status for status in statuses if status != "answered")


def read_reviews(path: str | os.PathLike[str]) -> Reviews:
    """The folder that `meanfield collect` made of a review, validated."""
    folder = as_path(path)
    file, manifest = folder / MANIFEST, open_manifest(folder, FORMAT)
    require_protocol(folder, "review")
    plan = validated(_ReviewManifest, manifest, file, RESTORE).study
    if set(manifest["fields"]) not in ({*OF_EVENTS}, {*OF_MEANS}):
        raise InputError(f'{file} is damaged at "fields". {RESTORE}')
    files = {seed: _seed_file(folder, seed) for seed in plan.seeds}
    repeats = [
        _repeat(file, seed, plan, manifest["fields"])
        for seed, file in files.items()
        if file.exists()
    ]
    return Reviews(folder, manifest, plan, repeats)


def add_repeat(folder: Path, repeat: Repeat) -> None:
    """Write a seed's file whole. The caller holds the folder's lock."""
    content = repeat.model_dump_json(indent=1, exclude_none=True)
    add_file(_seed_file(folder, repeat.seed), f"{content}\n".encode())


def _seed_file(folder: Path, seed: int) -> Path:
    return folder / "seeds" / f"{seed}.json"


def _repeat(file: Path, seed: int, plan: Plan, fields: list[str]) -> Repeat:
    mend = "Move it away and run the same `meanfield collect` again, which makes it anew."
    try:
        content = read_json(file)
    except InputError as error:
        raise InputError(f"{error} {mend}") from None
    repeat = validated(Repeat, content, file, mend)
    wanted = {report.name: set(fields) for report in plan.documents}
    stages = [repeat.extracted, *(review.records for review in repeat.reviews.values())]
    messages = [message for review in repeat.reviews.values() for message in review.messages]
    if (
        (repeat.seed, repeat.reviews.keys()) != (seed, set(plan.designs))
        or any({name: set(record) for name, record in each.items()} != wanted for each in stages)
        or any(each.document not in wanted or set(each.fields) - set(fields) for each in messages)
    ):
        raise InputError(f"{file} does not fit its study. {mend}")
    return repeat
