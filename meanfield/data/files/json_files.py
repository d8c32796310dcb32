"""JSON files that are read with clear errors and written whole or not at all."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from meanfield.data.errors import InputError, at_most, listing, notice
from meanfield.data.files.drafts import drafting
from meanfield.data.files.reading import read_text

# A whole number of this length still fits a float.
_MOST_DIGITS = 300
_VALUE = re.compile(r"\S")
_NEXT = re.compile(r"\n[\[{]")
_SURROGATES = re.compile(r"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f][\da-f]{2}))", re.IGNORECASE)
_MEND = "Mend it, or write the file again."


def read_json(path: str | os.PathLike[str]) -> Any:
    """The one value that a JSON file holds."""
    values = list(json_values(Path(path)))
    if len(values) != 1:
        line, cause = (values[1][0], "extra data") if values else (1, "it is empty")
        raise InputError(f"{path}, line {line}: not valid JSON ({cause}). {_MEND}")
    return values[0][1]


def json_values(
    path: Path, text: str | None = None, *, may_be_cut: bool = False
) -> Iterator[tuple[int, Any]]:
    """Each value of JSON or JSON Lines, after the line that it starts on.

    NaN and Infinity are read as Python writes them. Half of a character, as a reply that was cut
    short may end with, becomes U+FFFD. A repeated key is refused. With `may_be_cut`, a last value
    that breaks off, as when its writer was stopped, is passed over.
    """
    text = read_text(path) if text is None else text
    text = _SURROGATES.sub(lambda found: r"\ufffd" if found[1] else found[0], text)
    decoder = json.JSONDecoder(object_pairs_hook=_object, parse_int=_whole)
    start, end, line = 0, 0, 1
    while found := _VALUE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        if end and text.find("\n", end, start) < 0:
            raise InputError(f"{path}, line {line}: not valid JSON (extra data). {_MEND}")
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if may_be_cut and end and text[start] in "[{" and not _NEXT.search(text, start):
                notice(f"{path}, line {line}: the last record breaks off, and is left out.")
                return
            one_a_line = end and "\n" not in text[start : error.pos].strip()
            place = line if one_a_line else error.lineno
            raise InputError(
                f"{path}, line {place}: not valid JSON ({error.msg}). {_MEND}"
            ) from None
        except RecursionError:
            raise InputError(f"{path}, from line {line}: it nests too deeply. {_MEND}") from None
        except InputError as error:
            raise InputError(f"{path}, from line {line}: {error}") from None
        yield line, value


def write_json(path: str | os.PathLike[str], content: object) -> None:
    """Write `content` beside `path` and rename it into place."""
    text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    with drafting(Path(path), "Choose another.") as draft:
        # A file name that is not UTF-8 holds half characters, which JSON can only escape.
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(content := dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise InputError(f"the key {listing([key])} is given twice in one object. Keep one.")
    return content


def _whole(digits: str) -> int:
    if (length := len(digits)) > _MOST_DIGITS:
        at_most(length, _MOST_DIGITS, "Digits in a whole number", "If it is a label, quote it.")
    return int(digits)
