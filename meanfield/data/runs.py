"""The run folder: a manifest and Parquet tables, added to but never changed.

    manifest.json  agents.parquet  edges.parquet
    transitions/part-000000.parquet …  messages/part-000000.parquet …

A part is one batch of decisions. It counts once its file in `transitions/` exists.
"""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from meanfield.data.errors import InputError
from meanfield.data.json_files import read_json

FORMAT = 1
MANIFEST = "manifest.json"
_REQUIRED = {
    "states": list,
    "traits": list,
    "clock": str,
    "model": dict,
    "decisions": int,
    "study": dict,
}
_RESTORE = "Restore it from a copy, or collect the study into a new folder."


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    """What a run folder holds. Transitions and messages are ordered by run, then step."""

    path: Path
    manifest: dict[str, Any]
    agents: pd.DataFrame
    edges: pd.DataFrame
    transitions: pd.DataFrame
    messages: pd.DataFrame

    @property
    def complete(self) -> bool:
        """Whether every decision that the study calls for has been collected."""
        return len(self.transitions) == self.manifest["decisions"]

    def __repr__(self) -> str:
        done = f"{len(self.transitions)} of {self.manifest['decisions']} decisions"
        return f"Run({str(self.path)!r}, {self.agents['run'].nunique()} runs, {done})"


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
            raise InputError(f'{file} is damaged: "{key}" is missing or malformed. {_RESTORE}')
    return manifest


def read_run(path: str | os.PathLike[str]) -> Run:
    """Open a run folder, finished or not."""
    folder, manifest = Path(path), read_manifest(path)
    agents = _read(folder / "agents.parquet", ["run", "agent", *manifest["traits"]])
    edges = _read(folder / "edges.parquet", ["run", "source", "target"])
    rank = {run: i for i, run in enumerate(agents["run"].unique().to_pylist())}
    count = _count_parts(folder)
    tables = {}
    for name, schema in _schemas(manifest, agents.schema).items():
        parts = [_read_part(folder, name, i, schema) for i in range(count)]
        frame = (pa.concat_tables(parts) if parts else schema.empty_table()).to_pandas()
        order = frame[["step"]].assign(run=frame["run"].map(rank)).sort_values(["run", "step"])
        tables[name] = frame.loc[order.index].reset_index(drop=True)
    return Run(folder, manifest, agents.to_pandas(), edges.to_pandas(), **tables)


def is_complete(path: str | os.PathLike[str]) -> bool:
    """Whether a run folder is finished. Unlike `read_run`, it accepts one that was barely begun."""
    return _count_parts(Path(path)) > 0 and read_run(path).complete


def require_vacant(path: str | os.PathLike[str]) -> None:
    """Refuse a place where a new run folder would mix with other files."""
    folder = Path(path)
    with _writing(folder):
        taken = folder.exists() and (
            not folder.is_dir() or any(not _is_ours(file.name) for file in folder.iterdir())
        )
    if taken:
        raise InputError(f"{path} exists and is not a run folder. Choose a new or empty folder.")


class RunWriter:
    """Adds parts to a run folder. `write_run` makes one."""

    def __init__(self, folder: Path, schemas: Mapping[str, pa.Schema]) -> None:
        self.folder = folder
        self.parts = _count_parts(folder)
        self._schemas = schemas

    def stored(self, part: int) -> pd.DataFrame:
        """The transitions of a part that is already there, in the order they were written."""
        schema = self._schemas["transitions"]
        return _read_part(self.folder, "transitions", part, schema).to_pandas()

    def append(self, decisions: Sequence[Mapping[str, Any]]) -> None:
        """Add one batch. A decision has a value for each column of transitions and messages."""
        # Messages left by a crash between the two writes are kept: prompts follow from the
        # earlier parts, so they are the ones that would be written now.
        for name in ("messages", "transitions"):
            table = pa.Table.from_pylist(decisions, schema=self._schemas[name])
            _add(_part(self.folder, name, self.parts), _parquet(table))
        self.parts += 1


@contextlib.contextmanager
def write_run(
    path: str | os.PathLike[str],
    manifest: Mapping[str, Any],
    agents: pd.DataFrame,
    edges: pd.DataFrame,
) -> Iterator[RunWriter]:
    """Start a run folder, or continue one of the same study, keeping other writers out."""
    folder = Path(path)
    if not is_run_folder(folder):
        require_vacant(folder)
    with _locked(folder):
        content = json.dumps({"format": FORMAT, **manifest}, indent=2, ensure_ascii=False)
        _add(folder / MANIFEST, f"{content}\n".encode())
        require_same(folder, manifest["study"], agents, edges)
        for name, frame in (("agents", agents), ("edges", edges)):
            table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
            _add(folder / f"{name}.parquet", _parquet(table))
        yield RunWriter(folder, _schemas(manifest, pq.read_schema(folder / "agents.parquet")))


def require_same(
    path: str | os.PathLike[str],
    study: Mapping[str, Any],
    agents: pd.DataFrame,
    edges: pd.DataFrame,
) -> None:
    """Refuse a run folder that holds another study, or the same study on other networks."""
    stored = read_manifest(path)["study"]
    differing = [key for key in {**stored, **study} if stored.get(key) != study.get(key)]
    for name, frame in (("agents", agents), ("edges", edges)):
        file = Path(path) / f"{name}.parquet"
        if file.exists() and _read(file, []).to_pydict() != frame.to_dict("list"):
            differing.append(name)
    if differing:
        raise InputError(
            f'{path} holds a different study (it differs in "{differing[0]}"), and a run folder '
            "is never overwritten. Choose another folder."
        )


def _schemas(manifest: Mapping[str, Any], agents: pa.Schema) -> dict[str, pa.Schema]:
    text, whole, real = pa.string(), pa.int64(), pa.float64()
    transitions = {
        "run": text,
        "question": text,
        "seed": whole,
        "step": whole,
        "time": real,
        "agent": text,
        "from": text,
        "to": text,
        **{f"n_{state}": whole for state in manifest["states"]},
        **{f"p_{state}": real for state in manifest["states"]},
        "u": real,
        "clock": text,
        **{trait: agents.field(trait).type for trait in manifest["traits"]},
        "answer": text,
        "status": text,
        "heard": pa.list_(text),
        "model": text,
        "role": text,
        "prompt_tokens": whole,
        "answer_tokens": whole,
    }
    messages = {"run": text, "step": whole, "agent": text, "prompt": text}
    return {"transitions": pa.schema(transitions), "messages": pa.schema(messages)}


def _part(folder: Path, table: str, index: int) -> Path:
    return folder / table / f"part-{index:06d}.parquet"


def _count_parts(folder: Path) -> int:
    return sum(1 for _ in folder.glob(f"transitions/part-{'[0-9]' * 6}.parquet"))


def _read_part(folder: Path, table: str, index: int, schema: pa.Schema) -> pa.Table:
    file = _part(folder, table, index)
    part = _read(file, schema.names)
    try:
        return part.select(schema.names).cast(schema)
    except pa.ArrowException:
        raise InputError(f"{file} is damaged: a column has the wrong type. {_RESTORE}") from None


def _read(file: Path, columns: Sequence[str]) -> pa.Table:
    try:
        with pq.ParquetFile(file, page_checksum_verification=True) as parquet:
            table = parquet.read()
    except FileNotFoundError:
        raise InputError(f"{file} is missing. {_RESTORE}") from None
    except (OSError, ValueError, pa.ArrowException):
        raise InputError(f"{file} is damaged. {_RESTORE}") from None
    for column in columns:
        if column not in table.column_names:
            raise InputError(f'{file} is damaged: it has no column "{column}". {_RESTORE}')
    return table


def _parquet(table: pa.Table) -> bytes:
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, compression="zstd", write_page_checksum=True)
    return buffer.getvalue().to_pybytes()


def _add(file: Path, content: bytes) -> None:
    """Write a file whole, unless it is there already. The caller holds the folder's lock."""
    if file.exists():
        return
    # Parquet readers skip names that start with a dot, so a torn draft is never read.
    draft = file.with_name(f".{file.name}.draft")
    with _writing(file):
        file.parent.mkdir(exist_ok=True)
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.rename(file)


def _is_ours(name: str) -> bool:
    return name in (".lock", f".{MANIFEST}.draft")


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = filelock.FileLock(folder / ".lock")
    with _writing(folder):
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


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror}. Mend that, or choose another folder."
        ) from None
