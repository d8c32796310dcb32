"""Reading a run folder: a manifest and Parquet tables. `files.py` has the layout."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from meanfield.data.errors import InputError, notice
from meanfield.data.runs import files
from meanfield.data.runs.files import FORMAT, MANIFEST, RESTORE
from meanfield.data.tables.codes import release_memory
from meanfield.data.tables.lookalikes import STORED


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    """What a run folder's first `parts` hold. Decisions are ordered by run, then step."""

    path: Path
    manifest: dict[str, Any]
    parts: int

    @cached_property
    def agents(self) -> pd.DataFrame:
        """A row for each agent of each run, with its traits."""
        return self._agents.to_pandas()

    @cached_property
    def edges(self) -> pd.DataFrame:
        """A row for each edge of each run. The `source` speaks, and the `target` listens."""
        file, labels = self.path / "edges.parquet", ["run", "source", "target"]
        edges = files.read_file(file, labels)
        if len(edges) and not all(isinstance(edges[label][0].as_py(), str) for label in labels):
            raise InputError(f"{file} is damaged: its labels are not text. {RESTORE}")
        table = edges.to_pandas()
        table.attrs[STORED] = True
        return table

    @cached_property
    def transitions(self) -> pd.DataFrame:
        """A row for each decision."""
        return self._ordered("transitions")

    @cached_property
    def messages(self) -> pd.DataFrame:
        """The prompt of each of `transitions`."""
        return self._ordered("messages")

    @cached_property
    def decisions(self) -> int:
        """How many have been collected."""
        return len(self.columns("transitions", ["step"]))

    @property
    def complete(self) -> bool:
        """Whether every decision that the study calls for has been collected."""
        return self.decisions == self.manifest["decisions"]

    @property
    def missing_rationales(self) -> dict[str, int]:
        """How many answers were passed on without the rationale that was asked for, by status."""
        if "message" not in self.manifest.get("columns", {}).get("messages", {}):
            return {}
        lost = Counter[str]()
        for part in self.each_part(["message", "message_status"]):
            statuses = part["message_status"].filter(part["message"].is_null())
            lost.update(statuses.drop_null().to_pylist())
        return dict(lost)

    def without_torn_part(self) -> "Run":
        """Less its last part, if that is damaged: a writer would collect it again."""
        if self.parts:
            try:
                files.read_both(self.path, self._schemas, self.parts - 1, None)
            except InputError:
                return replace(self, parts=self.parts - 1)
        return self

    def columns(self, table: str, names: Sequence[str] | None = None) -> pa.Table:
        """Some columns of "transitions" or "messages", in the order collected."""
        schema = self._schemas[table]
        if lacking := [name for name in names or () if name not in schema.names]:
            file = self.path / MANIFEST
            raise InputError(f'{file} is damaged: "columns" lacks "{lacking[0]}". {RESTORE}')
        schema = schema if names is None else pa.schema(map(schema.field, names))
        parts = [files.read_part(self.path, table, i, schema) for i in range(self.parts)]
        return pa.concat_tables(parts) if parts else schema.empty_table()

    def each_part(self, columns: Collection[str] | None = None) -> Iterator[pa.Table]:
        """One part at a time, with those of `columns` that its transitions or messages have."""
        for part in range(self.parts):
            yield files.read_both(self.path, self._schemas, part, columns)

    def __repr__(self) -> str:
        done = f"{self.decisions} of {self.manifest['decisions']} decisions"
        return f"Run({str(self.path)!r}, {self.agents['run'].nunique()} runs, {done})"

    @cached_property
    def _agents(self) -> pa.Table:
        required = ["run", "agent", *self.manifest["traits"]]
        return files.read_file(self.path / "agents.parquet", required)

    @cached_property
    def _schemas(self) -> dict[str, pa.Schema]:
        return files.schemas(self.manifest, self._agents.schema)

    def _ordered(self, table: str) -> pd.DataFrame:
        """By run and step. A column at a time is put in order, so that none is held twice."""
        held = self.columns(table)
        rank = pc.index_in(held["run"], self._agents["run"].unique())
        keys = pa.table({"run": rank, "step": held["step"]})
        order = pc.sort_indices(keys, [("run", "ascending"), ("step", "ascending")])
        del keys, rank
        columns = {}
        for name in held.column_names:
            columns[name], held = held[name].take(order).to_pandas(), held.drop_columns(name)
            release_memory()
        return pd.DataFrame(columns, copy=False)


def by_status(counts: Mapping[str, int]) -> str:
    """Counts of missing replies in words, the commonest first."""
    return ", ".join(f"{count:,} {status}" for status, count in Counter(counts).most_common())


def is_run_folder(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a folder with a manifest."""
    return (Path(path) / MANIFEST).is_file()


def read_manifest(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A run folder's manifest, checked to be of a format that this release reads."""
    # pydantic is slow to import, and a table needs none of it.
    from meanfield.data.files.schemas import validated
    from meanfield.data.runs.manifest import RunManifest

    manifest = files.open_manifest(Path(path), FORMAT)
    if isinstance(study := manifest.get("study"), dict) and study.get("protocol") == "review":
        raise InputError(
            f"{path} holds a review, which has no transitions. `meanfield report` reads it. For "
            "anything else, choose another folder."
        )
    validated(RunManifest, manifest, Path(path, MANIFEST), RESTORE)
    return manifest


def read_run(path: str | os.PathLike[str], *, check: bool = True) -> Run:
    """Open a run folder, finished or not.

    Args:
        path: The folder that `meanfield collect` wrote.
        check: Read every table now, so that damage shows at once, and not on first use.

    Returns:
        Its manifest and its tables.
    """
    run = Run(Path(path), read_manifest(path), files.count_parts(Path(path)))
    for table in ("agents", "edges", "transitions", "messages", "decisions") if check else ():
        getattr(run, table)
    return run


def check_progress(run: Run, decisions: int) -> None:
    """For whoever analyses a folder's `decisions`: refuse none or too many, and note too few."""
    wanted = run.manifest["decisions"]
    if not decisions:
        raise InputError(f"{run.path} holds no decisions yet. Run `meanfield collect` to add them.")
    if decisions > wanted:
        raise InputError(
            f"{run.path} holds {decisions:,} decisions, but its study has only {wanted:,}. Take "
            "out any parts that were copied into it."
        )
    if decisions < wanted:
        notice(f"{run.path} is unfinished: it holds {decisions:,} of {wanted:,} decisions.")
