"""Reading a run folder: a manifest and Parquet tables. `run_files` has the layout."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from meanfield.data import run_files as files
from meanfield.data.errors import InputError
from meanfield.data.json_files import read_json
from meanfield.data.run_files import FORMAT, MANIFEST, RESTORE

_REQUIRED = {
    "states": list,
    "traits": list,
    "clock": str,
    "model": dict,
    "decisions": int,
    "study": dict,
}


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    """What a run folder's first `parts` hold. Decisions are ordered by run, then step."""

    path: Path
    manifest: dict[str, Any]
    parts: int

    @cached_property
    def agents(self) -> pd.DataFrame:
        return self._agents.to_pandas()

    @cached_property
    def edges(self) -> pd.DataFrame:
        return files.read_file(self.path / "edges.parquet", ["run", "source", "target"]).to_pandas()

    @cached_property
    def transitions(self) -> pd.DataFrame:
        return self._ordered("transitions")

    @cached_property
    def messages(self) -> pd.DataFrame:
        return self._ordered("messages")

    @cached_property
    def decisions(self) -> int:
        """How many have been collected."""
        return len(self.columns("transitions", ["step"]))

    @property
    def complete(self) -> bool:
        """Whether every decision that the study calls for has been collected."""
        return self.decisions == self.manifest["decisions"]

    def columns(self, table: str, names: Sequence[str] | None = None) -> pa.Table:
        """Some columns of "transitions" or "messages", in the order collected."""
        schema = files.schemas(self.manifest, self._agents.schema)[table]
        schema = schema if names is None else pa.schema(map(schema.field, names))
        parts = [files.read_part(self.path, table, i, schema) for i in range(self.parts)]
        return pa.concat_tables(parts) if parts else schema.empty_table()

    def each_part(self, columns: Collection[str] | None = None) -> Iterator[pa.Table]:
        """One part at a time, with those of `columns` that its transitions or messages have."""
        for part in range(self.parts):
            tables = files.schemas(self.manifest, self._agents.schema)
            yield files.read_both(self.path, tables, part, columns)

    def __repr__(self) -> str:
        done = f"{self.decisions} of {self.manifest['decisions']} decisions"
        return f"Run({str(self.path)!r}, {self.agents['run'].nunique()} runs, {done})"

    @cached_property
    def _agents(self) -> pa.Table:
        required = ["run", "agent", *self.manifest["traits"]]
        return files.read_file(self.path / "agents.parquet", required)

    def _ordered(self, table: str) -> pd.DataFrame:
        frame = self.columns(table).to_pandas()
        rank = {run: i for i, run in enumerate(self._agents["run"].unique().to_pylist())}
        order = frame[["step"]].assign(run=frame["run"].map(rank)).sort_values(["run", "step"])
        return frame.loc[order.index].reset_index(drop=True)


def is_run_folder(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a folder with a manifest."""
    return (Path(path) / MANIFEST).is_file()


def read_manifest(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A run folder's manifest, checked to be of a format that this release reads."""
    file = Path(path) / MANIFEST
    if not is_run_folder(path):
        cause = f"it has no {MANIFEST}" if Path(path).exists() else "it does not exist"
        raise InputError(f"{path} is not a run folder: {cause}. `meanfield collect` makes one.")
    manifest = read_json(file)
    version = manifest.get("format") if isinstance(manifest, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{file} is not a run folder's manifest. Choose another folder.")
    if version > FORMAT:
        raise InputError(
            f"{file} has format {version}, and this release reads up to {FORMAT}. "
            "Upgrade llm-meanfield."
        )
    for key, kind in _REQUIRED.items():
        if not isinstance(manifest.get(key), kind) or manifest[key] == {}:
            raise InputError(f'{file} is damaged: "{key}" is missing or malformed. {RESTORE}')
    if not _are_typed(manifest.get("columns", {})):
        raise InputError(f'{file} is damaged: "columns" is malformed. {RESTORE}')
    return manifest


def read_run(path: str | os.PathLike[str], *, check: bool = True) -> Run:
    """Open a run folder, finished or not. Without `check`, a table is read only on first use."""
    run = Run(Path(path), read_manifest(path), files.count_parts(Path(path)))
    for table in ("agents", "edges", "transitions", "messages", "decisions") if check else ():
        getattr(run, table)
    return run


def _are_typed(tables: Any) -> bool:
    return isinstance(tables, dict) and all(
        isinstance(columns, dict) and all(kind in list(files.TYPES) for kind in columns.values())
        for columns in tables.values()
    )
