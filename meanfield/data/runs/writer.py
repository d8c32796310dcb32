"""Writing a run folder, which is added to but never changed."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import pandas as pd
import pyarrow as pa

from meanfield.data.errors import InputError, notice
from meanfield.data.files.drafts import writing
from meanfield.data.runs import files, is_run_folder, read_manifest
from meanfield.data.runs.notes import NOTES

_LOCK = ".lock"
_FIRST_FILES = (files.MANIFEST, "agents.parquet", "edges.parquet", NOTES, files.REPLIES)


class RunWriter:
    """Adds parts to a run folder. `write_run` makes one."""

    def __init__(self, folder: Path, schemas: Mapping[str, pa.Schema]) -> None:
        self.folder = folder
        self.parts = files.count_parts(folder)
        self._schemas = schemas
        self._set_aside_torn_part()

    def append(self, decisions: pa.Table | Sequence[Mapping[str, object]]) -> None:
        """Add one batch, with the columns of transitions and messages. One left out is blank."""
        # Messages that a crash left without their transitions belong to no part.
        orphan = files.part_file(self.folder, "messages", self.parts)
        with writing(orphan):
            orphan.unlink(missing_ok=True)
        for name in ("messages", "transitions"):
            content = files.parquet(_conformed(decisions, self._schemas[name]))
            files.add_file(files.part_file(self.folder, name, self.parts), content)
        self.parts += 1

    def _set_aside_torn_part(self) -> None:
        """A power cut or a broken copy can tear the last part. Nothing rests on that one yet."""
        last = self.parts - 1
        if last < 0 or not files.part_file(self.folder, "transitions", last).exists():
            return
        try:
            files.read_both(self.folder, self._schemas, last, None)
        except InputError:
            for name in self._schemas:
                file = files.part_file(self.folder, name, last)
                with writing(file), contextlib.suppress(FileNotFoundError):
                    file.replace(file.with_name(f".{file.name}.damaged"))
            self.parts = last
            notice(f"The last part of {self.folder} was damaged. It is being collected again.")


@contextlib.contextmanager
def write_run(
    path: str | os.PathLike[str],
    manifest: Mapping[str, Any],
    agents: pd.DataFrame,
    edges: pd.DataFrame,
) -> Iterator[RunWriter]:
    """Start a run folder, or continue one of the same study, keeping other writers out.

    A start that fails before anything is collected is undone, so a mended study can go there.
    """
    folder = Path(path)
    is_new, existed = not is_run_folder(folder), folder.exists()
    if is_new:
        require_vacant(folder)
    with locked(folder):
        is_new = not is_run_folder(folder)
        try:
            content = json.dumps({"format": files.FORMAT, **manifest}, indent=2, ensure_ascii=False)
            files.add_file(folder / files.MANIFEST, f"{content}\n".encode())
            _require_same_study(folder, manifest["study"])
            require_same_networks(folder, agents, edges)
            for name, frame in (("agents", agents), ("edges", edges)):
                files.add_file(folder / f"{name}.parquet", files.parquet(_table(frame)))
            stored = read_manifest(folder)
            schema = files.read_file(folder / "agents.parquet", stored["traits"]).schema
            yield RunWriter(folder, files.schemas(stored, schema))
        except Exception:
            if is_new:
                undo(folder, keep=existed)
            raise


def require_vacant(path: str | os.PathLike[str]) -> None:
    """Refuse a place where a new run folder would mix with other files."""
    folder, ours = Path(path), (_LOCK, f".{files.MANIFEST}.draft")
    with writing(folder):
        taken = folder.exists() and (
            not folder.is_dir() or any(file.name not in ours for file in folder.iterdir())
        )
    if taken:
        raise InputError(f"{path} exists and is not a run folder. Choose a new or empty folder.")


def require_same_networks(folder: Path, agents: pd.DataFrame, edges: pd.DataFrame) -> None:
    """Refuse a run folder that was begun on other agents or edges."""
    for name, frame in (("agents", agents), ("edges", edges)):
        file = folder / f"{name}.parquet"
        if file.exists() and not _equal(files.read_file(file, []), _table(frame)):
            raise another_study(folder, name)


def _require_same_study(folder: Path, study: Mapping[str, Any]) -> None:
    stored = read_manifest(folder)["study"]
    for key in {**stored, **study}:
        if stored.get(key) != study.get(key):
            raise another_study(folder, key)


def another_study(
    path: str | os.PathLike[str], key: str, details: Sequence[str] = ()
) -> InputError:
    """The refusal of a folder whose study differs in `key`."""
    return InputError(
        f'{path} holds a different study (it differs in "{key}"), and a run folder is never '
        "overwritten. Choose another folder." + "".join(f"\n  {line}" for line in details)
    )


def _table(frame: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()


def _equal(stored: pa.Table, table: pa.Table) -> bool:
    try:
        return stored.column_names == table.column_names and stored.equals(
            table.cast(stored.schema)
        )
    except pa.ArrowException:
        return False


def _conformed(decisions: pa.Table | Sequence[Mapping[str, object]], schema: pa.Schema) -> pa.Table:
    if not isinstance(decisions, pa.Table):
        return pa.Table.from_pylist(decisions, schema=schema)
    columns = {}
    for field in schema:
        has = field.name in decisions.column_names
        column = decisions[field.name] if has else pa.nulls(len(decisions), field.type)
        is_coded = pa.types.is_dictionary(column.type)
        columns[field.name] = column if is_coded else column.cast(field.type)
    return pa.table(columns)


def undo(folder: Path, keep: bool) -> None:
    """Empty a folder in which nothing was collected, and remove it unless told to `keep` it."""
    with contextlib.suppress(OSError):
        if {file.name for file in folder.iterdir()} <= {_LOCK, *_FIRST_FILES}:
            for name in (*reversed(_FIRST_FILES), _LOCK):
                (folder / name).unlink(missing_ok=True)
            if not keep:
                folder.rmdir()


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other writers out until the block or the process ends."""
    lock = filelock.FileLock(folder / _LOCK)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(
                f"{folder} is being written by another process. "
                "Wait for it to end, or choose another folder."
            ) from None
    try:
        yield
    finally:
        lock.release()
