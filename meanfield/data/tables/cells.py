"""What a column's cells mean: labels, numbers or flags. Each distinct value is read once."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from functools import lru_cache

import numpy as np
import pandas as pd

from meanfield.data.errors import InputError
from meanfield.data.tables.codes import coded, decoded, factorize

_BLANKS = frozenset(["na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-", "."])
_FLAGS = {"true": True, "false": False}
# Half of a character, which neither Arrow nor a file can hold.
_HALF = re.compile(r"[\ud800-\udfff]")
_PADDED = re.compile(r"0\d+")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")
# Numbers that hold a thousands mark for certain, by that mark.
_THOUSANDS = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}((,\d{3})+\.\d+|(,\d{3}){2,})"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+,\d+"),
}
_FRACTION = re.compile(r"[-+]?\d*([.,])\d+")
_SUM = re.compile(r"(grand |sub-?)?totals?:?|sum|mean|average", re.IGNORECASE)
_SPACED = re.compile(r"[-+]?[1-9]\d{0,2}( \d{3})+([.,]\d+)?")
_WRITTEN_AS_FLOAT = re.compile(r"-?(0|[1-9]\d*)\.0|-?\d(\.\d+)?[eE]\+\d\d")


def label(value: object) -> str:
    """One value as text. Whole numbers lose the ".0" that a column with blanks gives them."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    text = str(value).strip()
    return text if text.isascii() else unicodedata.normalize("NFC", _HALF.sub("\ufffd", text))


def parsed(value: object) -> Hashable:
    """As a table's cell is read: a number or a flag if it is one, and else text."""
    return _parsed(label(value))


@lru_cache(maxsize=4096)
def _parsed(text: str) -> Hashable:
    return as_values(pd.Series([text])).tolist()[0]


def as_labels(column: pd.Series) -> pd.Series:
    """A column as text, where only an empty cell is missing."""
    return decoded(as_coded_labels(column))


def as_coded_labels(column: pd.Series) -> pd.Series:
    """`as_labels` as a categorical column."""
    codes, values = factorize(column)
    texts = [label(value) for value in values.tolist()]
    # pandas and NumPy write whole numbers as "1.0" or "1e+00", and those still mean agent "1".
    if all(_WRITTEN_AS_FLOAT.fullmatch(text) for text in texts if text):
        texts = [text and label(float(text)) for text in texts]
    merged, distinct = pd.factorize(pd.Series([text or None for text in texts]))
    if len(distinct) < len(texts):
        codes = np.append(merged, -1)[codes]
    return coded(codes, distinct, column)


def as_values(column: pd.Series, *, decimal_comma: bool = False) -> pd.Series:
    """A column of text as numbers or flags if every cell is one, and otherwise as labels.

    "1,234" is left as text unless `decimal_comma` or another cell settles what it means, and
    under `decimal_comma` so is "1.234".
    """
    codes, values = pd.factorize(column)
    texts = [str(value).strip() for value in values.tolist()]
    known = _ungrouped([_or_nan(text) for text in texts])
    if texts and all(text.lower() in _FLAGS for text in texts) and (codes >= 0).all():
        return _spread([_FLAGS[text.lower()] for text in texts], codes, column)
    numbers = _numbers(known, decimal_comma)
    if numbers is None or (np.isnan(numbers).all() and any(texts)):
        return _spread([label(text) or None for text in texts], codes, column)
    whole = (np.abs(numbers) < 2**53).all() and not any("." in t or "," in t for t in known)
    if whole and (numbers == numbers.round()).all() and (codes >= 0).all():
        numbers = numbers.astype(np.int64)
    return _spread(numbers, codes, column)


def as_numbers(column: pd.Series, *, decimal_comma: bool) -> pd.Series:
    """A column of text as floats, with infinity for each cell that is not a plain number."""
    try:
        values = as_values(column, decimal_comma=decimal_comma)
    except TypeError:  # cells that hold lists
        values = as_values(column.map(str, na_action="ignore"), decimal_comma=decimal_comma)
    if pd.api.types.is_numeric_dtype(values):
        return values
    codes, texts = pd.factorize(values)
    alone = (_numbers(_ungrouped([_or_nan(text)]), decimal_comma) for text in texts)
    return _spread([np.inf if one is None else one[0] for one in alone], codes, column)


def is_ambiguous(text: str) -> bool:
    """Whether the one mark in a number could be for thousands or for decimals."""
    return bool(_GROUPED.fullmatch(text))


def uses_decimal_commas(texts: Iterable[str]) -> bool:
    """Whether some of these cells must have a decimal comma, and none a decimal point."""
    marks = {
        found[1]
        for text in texts
        if (found := _FRACTION.fullmatch(text)) and not is_ambiguous(text)
    }
    return marks == {","}


def refuse_sums(labels: Iterable[str], name: str, what: str) -> None:
    """Refuse a label that reads like a spreadsheet's row of totals."""
    if text := next(filter(_SUM.fullmatch, labels), None):
        raise InputError(
            f'{name}: "{text}" would become a {what}. Drop its row if it sums up the others, and '
            "otherwise rename it."
        )


def _ungrouped(texts: list[str]) -> list[str]:
    """Numbers without thousands marks, where a cell such as "1,234.5" shows which those are."""
    joined = "".join(texts)
    if not joined.isascii():
        texts = [unicodedata.normalize("NFKC", text) for text in texts]
    elif " " not in joined and "," not in joined:
        return texts
    texts = [text.replace(" ", "") if _SPACED.fullmatch(text) else text for text in texts]
    for mark, pattern in _THOUSANDS.items():
        if any(map(pattern.fullmatch, texts)):
            grouped = [text for text in texts if mark in text]
            if all(pattern.fullmatch(text) or is_ambiguous(text) for text in grouped):
                return [text.replace(mark, "").replace(",", ".") for text in texts]
    return texts


def _or_nan(text: str) -> str:
    return text if text and text.lower() not in _BLANKS else "nan"


def _numbers(texts: list[str], decimal_comma: bool) -> np.ndarray | None:
    joined = "\n".join(texts)
    if "_" in joined or any(map(_PADDED.fullmatch, texts)):
        return None
    if decimal_comma and "." in joined and all(_GROUPED.fullmatch(t) for t in texts if "." in t):
        return None
    if "," in joined:
        commas = [text for text in texts if "," in text]
        ambiguous = not decimal_comma and all(map(_GROUPED.fullmatch, commas))
        if ambiguous or "." in joined or not all(map(_DECIMAL_COMMA.fullmatch, commas)):
            return None
    if "," in joined or "−" in joined:
        texts = [text.replace(",", ".").replace("−", "-") for text in texts]
    try:
        return np.array(texts, dtype=float)
    except ValueError:
        return None


def _spread(values: Iterable[object], codes: np.ndarray, column: pd.Series) -> pd.Series:
    spread = pd.Series(values).array.take(codes, allow_fill=bool((codes < 0).any()))
    return pd.Series(spread, index=column.index, name=column.name)
