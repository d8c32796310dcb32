"""The one place that reads tables, and the checks that name a faulty row."""

import io
import json
import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow

from meanfield.data.cells import as_labels, as_numbers, as_values
from meanfield.data.delimited import from_header, read_bytes, read_cells, read_text, suffix
from meanfield.data.errors import InputError, listing, suggestion

Table: TypeAlias = str | os.PathLike[str] | pd.DataFrame


def read_table(
    source: Table,
    *,
    name: str = "the table",
    labels: Collection[str] = (),
    known: Collection[str] = (),
) -> pd.DataFrame:
    """Read delimited text, Parquet or JSON Lines, or tidy a copy of a DataFrame.

    Args:
        source: A path or a DataFrame.
        name: What messages call a DataFrame.
        labels: Columns that stay text whatever they look like, so that "007" and "NA" survive.
        known: Further columns which, like `labels`, are recognised in any letter case.

    Returns:
        A table whose index holds the file's row numbers, for `where` to quote.
    """
    text_cells, delimiter = False, ""
    if isinstance(source, pd.DataFrame):
        named = [level for level in source.index.names if level and level not in source.columns]
        table = source.reset_index(named) if named else source.copy(deep=False)
    elif not isinstance(source, str | os.PathLike):
        raise InputError(f"{name} is a {type(source).__name__}. Give a path or a DataFrame.")
    else:
        path, name = Path(source).expanduser(), str(source)
        if suffix(path) in (".parquet", ".pq"):
            table = _read_parquet(path)
        elif suffix(path) in (".jsonl", ".ndjson", ".json"):
            table = _read_records(path)
        else:
            cells, delimiter = read_cells(path)
            table, text_cells = _under_header(from_header(cells, [*labels, *known]), name), True
    table.columns = _column_names(table.columns, [*labels, *known], name)
    for column in table.columns:
        if column in labels:
            table[column] = _labels(table[column], name)
        elif text_cells:
            table[column] = as_values(table[column], decimal_comma=delimiter == ";")
    table.attrs = {"origin": name, "decimal_comma": delimiter == ";"}
    return table


def origin(table: pd.DataFrame) -> str:
    """What messages call a table from `read_table`."""
    return table.attrs.get("origin", "the table")


def where(table: pd.DataFrame, faulty: Any) -> tuple[str, pd.Series]:
    """The first row that a mask marks: its place, as in "answers.csv, row 212", and its cells."""
    position = int(np.argmax(faulty))
    return f"{origin(table)}, row {table.index[position]}", table.iloc[[position]].astype(
        object
    ).iloc[0]


def require(table: pd.DataFrame, columns: Iterable[str], purpose: str) -> None:
    """Refuse a table that lacks one of `columns`, or leaves a cell of theirs blank."""
    for column in columns:
        require_column(table, column, purpose)
        if (blank := table[column].isna()).any():
            raise InputError(f'{where(table, blank)[0]}: "{column}" is blank. Fill it in.')


def require_column(table: pd.DataFrame, column: str, purpose: str) -> None:
    """Refuse a table that lacks `column`."""
    if column in table:
        return
    hint = suggestion(column, table.columns)
    if not hint.startswith("Did you mean"):
        hint = f"Its columns are {listing(table.columns, 12)}."
    raise InputError(f'{origin(table)} has no column "{column}". {purpose} {hint}')


def numbers(
    table: pd.DataFrame,
    column: str,
    *,
    low: float = -np.inf,
    high: float = np.inf,
    blank: Any = False,
) -> np.ndarray:
    """A column as finite floats within bounds. `blank` marks the rows that may be left empty."""
    given = table[column]
    if not pd.api.types.is_numeric_dtype(given):
        given = as_numbers(given, decimal_comma=table.attrs.get("decimal_comma", False))
    values = given.to_numpy(dtype=float, na_value=np.nan)
    excused = given.isna().to_numpy() & blank
    faulty = ~(np.isfinite(values) & (values >= low) & (values <= high)) & ~excused
    if faulty.any():
        place, row = where(table, faulty)
        found = "blank" if pd.isna(row[column]) else f'"{row[column]}"'
        bounds = f" from {low:g} to {high:g}" if high < np.inf else f" of at least {low:g}"
        wanted = "Give a plain number" + (bounds if low > -np.inf else "")
        raise InputError(f'{place}: "{column}" is {found}. {wanted}.')
    return values


def _labels(column: pd.Series, name: str) -> pd.Series:
    try:
        return as_labels(column)
    except TypeError:
        raise InputError(f'{name}: "{column.name}" holds lists. Give one value a row.') from None


def _under_header(cells: pd.DataFrame, name: str) -> pd.DataFrame:
    header = [cell.strip() for cell in cells.iloc[0]]
    rows = cells.iloc[1:].set_axis(header, axis=1)
    if "" in header[1:]:
        position = header.index("", 1)
        row = rows.index[(rows.iloc[:, position] != "").argmax()]
        raise InputError(
            f"{name}, row {row}: cell {position + 1} is under no heading. Name its column, or "
            "put quotes round any cell that holds the delimiter."
        )
    # Files that were joined end to end repeat their header.
    suspects = rows[rows.iloc[:, -1] == cells.iloc[0, -1]]
    repeats = suspects.index[(suspects.to_numpy() == cells.iloc[0].to_numpy()).all(1)]
    return rows.drop(index=repeats).drop(columns="", errors="ignore")


def _column_names(columns: Iterable[Any], known: list[str], name: str) -> list[str]:
    given = [str(column).strip() for column in columns]
    absent = {column.lower(): column for column in known if column not in given}
    names = [absent.get(column.lower(), column) for column in given]
    if repeated := [column for column in names if names.count(column) > 1]:
        raise InputError(f'{name} has two columns called "{repeated[0]}". Rename or drop one.')
    return names


def _read_parquet(path: Path) -> pd.DataFrame:
    content = read_bytes(path)
    try:
        table = pd.read_parquet(io.BytesIO(content))
    except (pyarrow.ArrowException, OSError):
        raise InputError(f"{path} is not a whole Parquet file. Write it again.") from None
    table = table.reset_index(drop=not any(table.index.names))
    return table.set_axis(table.index + 1)


def _read_records(path: Path) -> pd.DataFrame:
    """JSON Lines, or one JSON array of objects."""
    text = read_text(path)
    whole = text.lstrip().startswith("[")
    records: dict[int, Any] = {}
    for number, line in enumerate([text] if whole else text.split("\n"), 1):
        try:
            if line.strip():
                records[number] = json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {number + error.lineno - 1}: not valid JSON ({error.msg}). "
                "Give one object a line."
            ) from None
    if whole:
        records = dict(enumerate(records[1], 1))
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f"{path}, row {number} is not an object. Give one object a row.")
    return pd.DataFrame(list(records.values()), index=list(records))
