"""Checks of a table from `read_table`, which name the faulty row."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from meanfield.data.errors import InputError, listing
from meanfield.data.tables.cells import as_numbers, is_ambiguous
from meanfield.data.tables.headings import column_hint

_LARGEST = np.finfo(float).max


def origin(table: pd.DataFrame) -> str:
    """What messages call a table from `read_table`."""
    return table.attrs.get("origin", "the table")


def where(table: pd.DataFrame, faulty: ArrayLike) -> tuple[str, pd.Series]:
    """The first row that a mask marks: its place, as in "answers.csv, row 212", and its cells."""
    position = int(np.argmax(faulty))
    row = table.iloc[[position]].astype(object).iloc[0]
    return f"{origin(table)}, row {table.index[position]}", row


def require(table: pd.DataFrame, columns: Iterable[str], purpose: str) -> None:
    """Refuse a table that lacks one of `columns`, or leaves a cell of theirs blank."""
    for column in columns:
        require_column(table, column, purpose)
        if (blank := table[column].isna()).any():
            raise InputError(f'{where(table, blank)[0]}: "{column}" is blank. Fill it in.')


def require_column(table: pd.DataFrame, column: str, purpose: str) -> None:
    """Refuse a table that lacks `column`."""
    if column not in table:
        hint = column_hint(column, table.columns)
        raise InputError(f'{origin(table)} has no column "{column}". {purpose} {hint}')


def numbers(
    table: pd.DataFrame,
    column: str,
    *,
    low: float = -np.inf,
    high: float = np.inf,
    blank: bool | np.ndarray = False,
) -> np.ndarray:
    """A column as finite floats within bounds. `blank` marks the rows that may be left empty."""
    given = table[column]
    if given.dtype.kind not in "biuf":
        given = as_numbers(given, decimal_comma=table.attrs.get("decimal_comma", False))
    values = given.to_numpy(dtype=float, na_value=np.nan)
    if len(values) and max(low, -_LARGEST) <= values.min() and values.max() <= min(high, _LARGEST):
        return values
    excused = given.isna().to_numpy() & blank
    faulty = ~(np.isfinite(values) & (values >= low) & (values <= high)) & ~excused
    if faulty.any():
        place, row = where(table, faulty)
        found = "blank" if pd.isna(row[column]) is True else listing([row[column]])
        if isinstance(row[column], str) and is_ambiguous(row[column]):
            found += ", whose mark may be for thousands or for decimals"
        bounds = f" from {low:g} to {high:g}" if high < np.inf else f" of at least {low:g}"
        wanted = "Give a plain number" + (bounds if low > -np.inf else "")
        raise InputError(f'{place}: "{column}" is {found}. {wanted}.')
    return values


def counts(
    table: pd.DataFrame, column: str, *, low: int, high: float = np.inf, blank: bool = False
) -> np.ndarray:
    """`numbers` that must be whole."""
    values = numbers(table, column, low=low, high=high, blank=blank)
    if (odd := values % 1 > 0).any():
        raise InputError(f'{where(table, odd)[0]}: "{column}" is a count. Give a whole number.')
    return values
