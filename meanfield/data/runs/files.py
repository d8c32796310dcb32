"""The files of a run folder: their names, their columns, and reading and writing one whole.

    manifest.json  agents.parquet  edges.parquet
    transitions/part-000000.parquet …  messages/part-000000.parquet …

A part is one batch of decisions. It counts once its file in `transitions/` exists.
"""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from meanfield.data.errors import InputError
from meanfield.data.files.drafts import writing
from meanfield.data.files.json_files import read_json

FORMAT = 1
MANIFEST = "manifest.json"
# The format is in the name, so that releases with different formats can share a folder.
REPLIES = "replies-1.sqlite"
RESTORE = "Restore it from a copy, or collect the study into a new folder."
_PART = re.compile(r"part-[0-9]{6,}\.parquet")
ColumnType = Literal["text", "texts", "integer", "number", "boolean"]
TYPES: dict[ColumnType, pa.DataType] = {
    "text": pa.string(),
    "texts": pa.list_(pa.string()),
    "integer": pa.int64(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
}


def schemas(manifest: Mapping[str, Any], agents: pa.Schema) -> dict[str, pa.Schema]:
    """The columns of transitions and messages: the usual ones, then those the manifest adds."""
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
    tables = {"transitions": transitions, "messages": messages}
    for table, columns in tables.items():
        added = manifest.get("columns", {}).get(table, {})
        columns |= {name: TYPES[kind] for name, kind in added.items()}
    return {table: pa.schema(columns) for table, columns in tables.items()}


def open_manifest(folder: Path, newest: int) -> dict[str, Any]:
    """The manifest of a folder of any protocol, unless its format is past the `newest`."""
    if not (file := folder / MANIFEST).is_file():
        cause = f"it has no {MANIFEST}" if folder.exists() else "it does not exist"
        raise InputError(f"{folder} is not a run folder: {cause}. `meanfield collect` makes one.")
    manifest = read_json(file)
    version = manifest.get("format") if isinstance(manifest, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{file} is not a run folder's manifest. Choose another folder.")
    if version > newest:
        raise InputError(
            f"{file} has format {version}, and this release reads up to {newest}. "
            "Upgrade llm-meanfield."
        )
    return manifest


def part_file(folder: Path, table: str, index: int) -> Path:
    return folder / table / f"part-{index:06d}.parquet"


def count_parts(folder: Path) -> int:
    return sum(1 for file in folder.glob("transitions/part-*") if _PART.fullmatch(file.name))


def read_part(folder: Path, table: str, index: int, schema: pa.Schema) -> pa.Table:
    """The columns of one part that `schema` names."""
    file = part_file(folder, table, index)
    try:
        return read_file(file, schema.names, only=True).cast(schema)
    except pa.ArrowException:
        raise InputError(f"{file} is damaged: a column has the wrong type. {RESTORE}") from None
    except InputError:
        if index + 1 != count_parts(folder) or not file.exists():
            raise
        raise InputError(
            f"{file} is damaged. Run the same `meanfield collect` again, which mends a last part."
        ) from None


def read_both(
    folder: Path, tables: Mapping[str, pa.Schema], index: int, columns: Collection[str] | None
) -> pa.Table:
    """One part's transitions and messages side by side: those of `columns` that they have."""
    found: dict[str, pa.ChunkedArray] = {}
    lengths: set[int] = set()
    for name, schema in tables.items():
        fields = [field for field in schema if columns is None or field.name in columns]
        table = read_part(folder, name, index, pa.schema(fields))
        found |= zip(table.column_names, table.columns, strict=True)
        lengths |= {len(column) for column in table.columns}
    if len(lengths) > 1:
        file = part_file(folder, "transitions", index)
        raise InputError(f"{file} and its messages differ in length, so one is damaged. {RESTORE}")
    return pa.table(found)


def read_file(file: Path, columns: Sequence[str], *, only: bool = False) -> pa.Table:
    """A table that must have `columns`, checked against its checksums."""
    try:
        with pq.ParquetFile(file, page_checksum_verification=True) as parquet:
            table = parquet.read(columns if only else None)
    except FileNotFoundError:
        raise InputError(f"{file} is missing. {RESTORE}") from None
    except (OSError, ValueError, pa.ArrowException):
        raise InputError(f"{file} is damaged. {RESTORE}") from None
    for column in columns:
        if column not in table.column_names:
            raise InputError(f'{file} is damaged: it has no column "{column}". {RESTORE}')
    return table


def parquet(table: pa.Table) -> bytes:
    """A table as a file. With no Arrow schema stored, text that was coded is read back as text."""
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, compression="zstd", write_page_checksum=True, store_schema=False)
    return buffer.getvalue().to_pybytes()


def add_file(file: Path, content: bytes) -> None:
    """Write a file whole, unless it is there already. The caller holds the folder's lock."""
    if file.exists():
        return
    # Parquet readers skip names that start with a dot, so a torn draft is never read.
    draft = file.with_name(f".{file.name}.draft")
    with writing(file):
        file.parent.mkdir(exist_ok=True)
        try:
            with draft.open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            draft.rename(file)
        finally:
            draft.unlink(missing_ok=True)
