"""The numbers in a trial report, and whether a quotation bears one out."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from meanfield.data.replies.maths import NUMBERS
from meanfield.data.reviews.tables import with_headings

_WORDS = {word: value for value, word in enumerate(NUMBERS)} | {"no": 0, "none": 0}
_THIN = "\u2009\u202f"
_THOUSANDS = f",{_THIN}"
# What is joined to a word is a name, as in "COVID-19" and "5-day". Some journals write 1·5 for 1.5.
_NUMBER = re.compile(
    rf"""(?<![\w.·])(?<![^\W\d][-‐])
    (?: (?P<sign>(?<![^\s(\[=|*,;:<>\\])(?:--|[-−\u2010\u2013]))?
        (?P<digits>(?>(?:\d{{1,3}}(?:[{_THOUSANDS}]\d{{3}})+(?!\d)|\d+)(?:[.·]\d+)?))
      | (?P<word>{"|".join(word for word in _WORDS if word != "no")}
        | no(?=\s(?:deaths?|patients?|participants?|events?|cases?)\b)) )
    (?!\w|[-‐][^\W\d])(?P<percent>\s?%|\sper\s?cent\b)?""",
    re.VERBOSE | re.IGNORECASE,
)
# What stands before, or after, one part of a number such as "two hundred and ten".
_LARGER = re.compile(
    r"\b(?:(?:twen|thir|for|fif|six|seven|eigh|nine)ty|(?:hundred|thousand)(?: and)?) $", re.I
)
_GOES_ON = re.compile(
    rf" (?:hundred|thousand|million)\b|(?<=twenty) (?:{'|'.join(NUMBERS[1:10])})\b", re.I
)
_SPACE = re.compile(rf"[^\S{_THIN}]+")
_BINDING = re.compile(r"(?<=\d)\xa0(?=\d{3}(?!\d))")
_LOOSE = re.compile(rf"(?<!\d)[{_THIN}]|[{_THIN}](?!\d)")
_WIDENED = str.maketrans(_THIN, "  ")
_RULE = re.compile(r"([-=_])\1{3,}")
_MOST_DIGITS = 15


class Number(NamedTuple):
    """A number where it stands in a text, and as it is written there."""

    value: float
    text: str
    start: int
    end: int
    is_count: bool


def plain(text: str) -> str:
    """The text without long rules, and with one space for any that cannot mark thousands."""
    return _SPACE.sub(" ", _BINDING.sub(_THIN[1], _RULE.sub(r"\1\1\1", text))).strip()


def numbers_in(text: str) -> Iterator[Number]:
    """Those in digits, and those up to twenty in words. A percentage is never a count."""
    for found in _NUMBER.finditer(text):
        digits = re.sub(f"[{_THOUSANDS}]", "", found["digits"] or "").replace("·", ".")
        if len(digits) > _MOST_DIGITS or not (digits or found["word"].lower() in _WORDS):
            continue
        value = float(digits or _WORDS[found["word"].lower()]) * (-1 if found["sign"] else 1)
        start, end = found.start(), found.end("digits" if digits else "word")
        if _GOES_ON.match(text, end) or (
            not digits and _LARGER.search(text, max(start - 16, 0), start)
        ):
            continue
        is_count = not (found["sign"] or found["percent"] or "." in digits)
        yield Number(value, text[start:end], start, end, is_count)


class Document:
    """A trial report, as it is and with its tables' headings, to check quotations against."""

    def __init__(self, text: str) -> None:
        text = "\n".join(dict.fromkeys([text, with_headings(text)]))
        spaced = plain(_LOOSE.sub(" ", text))
        self._numbers = list(numbers_in(spaced))
        self._text = spaced.translate(_WIDENED)

    def bears_out(self, value: float | None, quotation: str | None, counts: bool = False) -> bool:
        """Whether the quotation is in the document, layout aside, and holds the value there.

        The number is read in the document, so that "59" cannot be quoted out of "159".
        With `counts` it must be a count there, so that "14%" is not taken for 14 people.
        """
        quoted = " ".join(plain(quotation or "").split())
        places = [n for n in self._numbers if n.value == value and (n.is_count or not counts)]
        return bool(quoted) and any(
            self._text.find(quoted, max(n.end - len(quoted), 0), n.start + len(quoted)) >= 0
            for n in places
        )
