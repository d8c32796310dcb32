"""Columns as small whole numbers, so that a long table's text is hashed once and stored once."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

# A hash table that starts small stays in the processor's cache for as long as values are few.
_FEW = 64
_LARGEST_KEY = 2**62


def factorize(column: Any) -> tuple[np.ndarray, Any]:
    """Each row's place among the distinct values, or -1 if it is blank, and those values."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = np.asarray(column.cat.codes)
        if np.bincount(codes[codes >= 0], minlength=len(column.cat.categories)).all():
            return codes, column.cat.categories
    return pd.factorize(column, size_hint=_FEW)


def coded(codes: np.ndarray, values: Any, like: pd.Series) -> pd.Series:
    """The categorical column that `codes` and `values` describe."""
    column = pd.Categorical.from_codes(codes, values, validate=False)
    return pd.Series(column, index=like.index, name=like.name, copy=False)


def decoded(column: pd.Series) -> pd.Series:
    """A categorical column with its values written out. Any other is returned as it is."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column
    values = column.cat.categories.array.take(np.asarray(column.cat.codes), allow_fill=True)
    return pd.Series(values, index=column.index, name=column.name, copy=False)


def positions(column: pd.Series, among: Iterable[Any]) -> np.ndarray:
    """Where each row's value stands in `among`, or -1."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Index(among).get_indexer(column)
    places = np.append(pd.Index(among).get_indexer(column.cat.categories), -1)
    return places.astype(np.int32).take(np.asarray(column.cat.codes))


def groups(columns: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Rows that agree in every column: each row's group, and each group's first row.

    Groups are numbered in the order they appear.
    """
    key, size = np.zeros(1, dtype=np.int64), 1
    for column in columns:
        digits, low, base = _digits(column)
        if size * base > _LARGEST_KEY:
            key, seen = pd.factorize(key, size_hint=_FEW)
            size = len(seen)
        if size == 1:
            key = np.zeros(len(digits), dtype=np.int64)
        key *= base
        key += digits
        key -= low
        size *= base
    group, seen = pd.factorize(key, size_hint=_FEW)
    firsts = np.searchsorted(np.maximum.accumulate(group, out=key), np.arange(len(seen)))
    return group, firsts


def _digits(column: Any) -> tuple[np.ndarray, int, int]:
    """Whole numbers that tell a column's values apart, the lowest, and how many they span."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.asarray(column.cat.codes), -1, len(column.cat.categories) + 1
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "bi" and len(column):
        values = np.asarray(column)
        low, high = int(values.min()), int(values.max())
        if max(-low, high) < 2**15:
            return values, low, high - low + 1
    codes, distinct = pd.factorize(column, size_hint=_FEW)
    return codes, -1, len(distinct) + 1
