"""The words put to an agent about one field of one trial, and the reading of a written reply."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from collect.protocols.review.pieces import Option, Passage, Ranking, retrieve, split
from collect.questions.question import DONT_KNOW
from meanfield.data.replies import without_thoughts
from meanfield.data.reviews.evidence import Document, numbers_in
from meanfield.data.reviews.records import Entry
from meanfield.data.reviews.tables import with_headings

# For each kind of field: its question, and further words that help to find its answer.
_ASKED = {
    "events": ("How many patients in the {arm} group had this outcome: {outcome}?", ""),
    "group_size": ("How many patients were in the {arm} group?", "assigned randomised n"),
    "mean": ("What was the mean {outcome} in the {arm} group?", "mean"),
    "sd": ("What was the standard deviation of {outcome} in the {arm} group?", "SD deviation"),
}
_TO_CHOOSE = f'Read and answer with a number, or else say "{DONT_KNOW}".'
_TO_WRITE = (
    'Read and answer with one JSON object: {"value": the number, "quotation": the exact words of '
    'the text around it, "confidence": your chance of being right, from 0 to 1}. If the text does '
    'not give the number, answer {"value": null}.'
)


class Topic(NamedTuple):
    """What is compared. `wording` replaces the questions of some fields."""

    outcome: str
    arms: Mapping[str, str]
    keywords: Sequence[str]
    wording: Mapping[str, str]


class FieldQuestion(NamedTuple):
    """The question that fills one field, and the pieces that were retrieved for it."""

    question: str
    passages: Sequence[Passage]


class Trial(NamedTuple):
    """A report, and what is asked of it by field. `checked` has the pointers tried so far."""

    name: str
    document: Document
    pieces: int
    items: Mapping[str, FieldQuestion]
    checked: dict[tuple[float | None, str | None, str], bool]

    def usable(self, entry: Entry, name: str) -> float | None:
        """`entry.usable`, remembered, since every reviewer tries the same few pointers."""
        if (key := (entry.value, entry.quotation, name)) not in self.checked:
            self.checked[key] = entry.usable(self.document, name) is not None
        return entry.value if self.checked[key] else None


def trial(
    name: str, text: str, fields: Sequence[str], topic: Topic, size: int, most: int, by: Ranking
) -> Trial:
    """Split a report into pieces of `size` characters, and retrieve `most` for each field."""
    pieces, items = split(with_headings(text) if by == "sentences" else text, size), {}
    outcome = " ".join([topic.outcome, *topic.keywords])
    for field in fields:
        side, part = field.split("_", 1)
        (usual, hints), arm = _ASKED[part], topic.arms[side]
        question = topic.wording.get(field) or usual.format(arm=arm, outcome=topic.outcome)
        # A result is stated for both arms at once, and the sizes that matter stand beside it.
        topics = [*topic.arms.values(), f"{hints} {outcome}"]
        if by == "pieces":
            topics = [arm, hints, outcome * (part != "group_size")]
        passages = retrieve(pieces, topics, most, counts=part in ("events", "group_size"), by=by)
        items[field] = FieldQuestion(question, passages)
    return Trial(name, Document(text), len(pieces), items, {})


def prompt(question: str, text: str, notes: Sequence[str], *, written: bool) -> str:
    """`notes` are what the agent has been told. With `written` it is asked for JSON."""
    lines = [_TO_WRITE if written else _TO_CHOOSE, *notes, f"Text: {text}", f"Question: {question}"]
    return "\n".join(lines)


def claim(value: float) -> str:
    return f"A colleague answered {shown(value)}, which may be wrong."


def alert(value: float) -> str:
    return f"Another reviewer answered {shown(value)}."


def sent_back(why: str) -> str:
    return f"Your earlier answers gave {why}, which is impossible. Read again."


def own_answer(value: float) -> str:
    return f"Earlier you answered {shown(value)}."


def objection(value: float | None, count: int, role: str | None, confidence: float | None) -> str:
    """What `count` reviewers with the same reading have told the owner."""
    who = "A reviewer" if count == 1 else f"{count} reviewers"
    said = "found no answer" if value is None else f"answered {shown(value)}"
    sure = "" if confidence is None else f", with confidence {confidence:.1f}"
    return f"{f'[{role}] ' if role else ''}{who} {said}{sure}."


def shown(value: float) -> str:
    return f"{value:.15g}"


def as_reply(option: Option) -> str:
    """The JSON of an agent who is half sure of this option."""
    return json.dumps({"value": option.value, "quotation": option.quotation, "confidence": 0.5})


def entry_in(reply: str) -> Entry | None:
    """The one valid JSON answer in a reply, or None. Its pointer is not checked here."""
    text, found = without_thoughts(reply), []
    for opening in re.finditer(r'\{\s*"', text):
        try:
            given = json.JSONDecoder().raw_decode(text, opening.start())[0]
            entry = Entry.model_validate(_known_keys(given))
            entry.model_dump_json()  # half a character could not be stored
            shown(entry.value or 0)  # nor a number too large for a float
        except (ValueError, KeyError, OverflowError, RecursionError):
            continue
        found.append(Entry() if entry.value is None else entry)
    return found[0] if len({entry.value for entry in found}) == 1 else None


def _known_keys(given: dict[str, object]) -> dict[str, object]:
    value = given["value"]
    if isinstance(value, str):
        value = next((n.value for n in numbers_in(value) if n.text == value), value)
    return {"value": value, **{key: given.get(key) for key in ("quotation", "confidence")}}
