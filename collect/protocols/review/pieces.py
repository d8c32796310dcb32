"""A document in pieces that a model can read, and the pieces that best match a question."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from meanfield.data.reviews.evidence import Number, numbers_in, plain

Ranking = Literal["sentences", "pieces"]

_NAMED = re.compile(
    r"(?<!\d )\b(?:day|week|month|table|figure|fig\.|phase|grade|category|p)s? $", re.I
)
_OF_PEOPLE = re.compile(r"/\d| (?:of|out|patients?|participants?|people|deaths?)\b", re.I)
_DENOMINATOR = re.compile(r"\d(?: of (?:the )?|/)\d|\bn ?= ?\d", re.I)
_UNIT = re.compile(r" (?:(?:hour|day|week|month|year)s?|mg|ml|kg)\b", re.I)
# The end of a sentence, or of a line unless the next one carries the sentence on.
_BREAK = re.compile(r"(?<=[.!?])\s+(?=[A-Z#])|\n(?![a-z\d(])")
_STEM = 5
_STOP_WORDS = {"a", "and", "at", "by", "day", "days", "group", "in", "of", "on", "or", "the", "to"}
# The usual constants of BM25.
_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75
# A quotation reaches this many characters to either side of its number, within its sentence.
_REACH = 100


class Option(NamedTuple):
    """A number that may be given as an answer, as it is written, and the words around it."""

    value: float
    text: str
    quotation: str


class Passage(NamedTuple):
    """A piece that was retrieved for a question. `place` counts the document's pieces."""

    place: int
    text: str
    options: tuple[Option, ...]


def split(text: str, size: int) -> list[list[str]]:
    """All of the text, as pieces of whole sentences or lines with at most `size` characters.

    A longer sentence is split between words.
    """
    pieces: list[list[str]] = []
    for sentence in map(plain, _BREAK.split(text)):
        for part in textwrap.wrap(sentence, size, break_on_hyphens=False):
            if not pieces or len(" ".join([*pieces[-1], part])) > size:
                pieces.append([])
            pieces[-1].append(part)
    return pieces


def retrieve(
    pieces: Sequence[list[str]], topics: Sequence[str], most: int, *, counts: bool, by: Ranking
) -> list[Passage]:
    """The pieces with a number that best match the `topics`, best first.

    With `counts`, only whole numbers that are not percentages are offered. By "sentences", a piece
    is as good as its best sentence with such a number. That gets a mark for each topic that it
    touches, for a second number and for a denominator, and BM25 settles ties.
    """
    bags = [Counter(_stems(" ".join(piece))) for piece in pieces]
    usual = sum(bag.total() for bag in bags) / len(bags) or 1
    holding = {stem: sum(stem in bag for bag in bags) for stem in _stems(" ".join(topics))}
    rarity = {s: math.log(1 + (len(bags) - n + 0.5) / (n + 0.5)) for s, n in holding.items()}

    def offered(sentence: str) -> list[Number]:
        found = (number for number in numbers_in(sentence) if number.is_count or not counts)
        return [n for n in found if by == "pieces" or not _is_label(n, sentence, counts)]

    def bm25(bag: Counter[str]) -> float:
        damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * bag.total() / usual)
        return sum(weight * bag[stem] / (bag[stem] + damping) for stem, weight in rarity.items())

    def fit(sentence: str) -> tuple[int, float]:
        words, numbers = set(_stems(sentence)) - _STOP_WORDS, len(offered(sentence))
        touched = sum(any(s in words and s.isalpha() for s in _stems(topic)) for topic in topics)
        marks = touched + (numbers > 1) + bool(_DENOMINATOR.search(sentence))
        return marks * bool(numbers), bm25(Counter(words))

    def score(place: int) -> tuple[int, float]:
        return max(map(fit, pieces[place])) if by == "sentences" else (0, bm25(bags[place]))

    found: list[Passage] = []
    for place in sorted(range(len(pieces)), key=score, reverse=True):
        if len(found) < most and (options := _options(pieces[place], rarity, offered)):
            found.append(Passage(place, " ".join(pieces[place]), options))
    return found


def _is_label(number: Number, sentence: str, counts: bool) -> bool:
    """Whether it names something, as in "day 28", or counts what are not people."""
    is_named = _NAMED.search(sentence, max(number.start - 12, 0), number.start)
    if is_named and _OF_PEOPLE.match(sentence, number.end):
        return False
    return bool(is_named or (counts and _UNIT.match(sentence, number.end)))


def _stems(text: str) -> list[str]:
    return [word[:_STEM] for word in re.findall(r"\w+", text.lower())]


def _options(
    piece: list[str], rarity: dict[str, float], offered: Callable[[str], list[Number]]
) -> tuple[Option, ...]:
    """Each value once. One that stands in several places is quoted where the question fits best."""

    def fit(option: Option) -> float:
        stems = set(_stems(option.quotation))
        return sum(weight for stem, weight in rarity.items() if stem in stems)

    every = [
        Option(number.value, number.text, _around(number, sentence))
        for sentence in piece
        for number in offered(sentence)
    ]
    best = {option.value: option for option in sorted(every, key=fit, reverse=True)[::-1]}
    return tuple(best[value] for value in sorted(best))


def _around(number: Number, sentence: str) -> str:
    start = sentence.rfind(" ", 0, max(number.start - _REACH, 0)) + 1
    end = sentence.find(" ", number.end + _REACH)
    return sentence[start : end if end >= 0 else None]
