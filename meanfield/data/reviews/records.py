"""What the agents of a review write: records, critiques and revisions, as validated JSON."""

import json
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from meanfield.data.reviews.evidence import Document

ARMS = ("intervention", "comparator")
OF_EVENTS = tuple(f"{arm}_{part}" for arm in ARMS for part in ("events", "group_size"))
OF_MEANS = tuple(f"{arm}_{part}" for arm in ARMS for part in ("mean", "sd", "group_size"))

Kind = Literal["record", "request", "critique", "alert", "revision", "vote"]
Role = Literal["STAT", "EVIDENCE", "SCHEMA"]
Verdict = Literal["agree", "dispute", "void"]


class _Json(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False)


class Entry(_Json):
    """One field of a record, which is blank if it has no value. `quotation` is its pointer."""

    value: int | float | None = None
    quotation: str | None = None
    confidence: Annotated[float, Field(ge=0, le=1)] | None = None

    def usable(self, document: Document, name: str) -> float | None:
        """The value, if its pointer counts for the field `name`."""
        holds = document.bears_out(self.value, self.quotation, counts=name in OF_EVENTS)
        return self.value if holds else None


class Finding(Entry):
    """A reviewer's own reading of a field. It is void if it was lost, or its pointer is false."""

    verdict: Verdict
    role: Role | None = None


class Change(Entry):
    """A field that its owner has revised, and why."""

    reason: str


Record = dict[str, Entry]
Fields = dict[str, Finding | Change | Entry]


class Message(_Json):
    """What one agent sent another about a document. Agent n owns the n-th document.

    Attributes:
        level: 1, or 2 for the upper level of a hierarchy.
        tokens: The length of its `body`.
    """

    kind: Kind
    level: int
    sender: int
    recipient: int
    document: str
    fields: Fields
    tokens: int

    @model_validator(mode="after")
    def _has_findings_if_it_judges(self) -> Self:
        judges = self.kind in ("critique", "alert", "vote")
        if any(isinstance(entry, Finding) != judges for entry in self.fields.values()):
            raise ValueError("only critiques, alerts and votes have verdicts, and on every field")
        return self


class Review(_Json):
    """What one design did: every message of R1 and R2, and the records that went on to R3."""

    messages: list[Message]
    records: dict[str, Record]


class Exchange(_Json):
    """A prompt, and the model's text or its log-probability of each answer."""

    prompt: str
    reply: str | dict[str, float | None]
    status: str


class Repeat(_Json):
    """All that came of one seed: R0 by document, and each design's review of that same R0."""

    seed: int
    extracted: dict[str, Record]
    reviews: dict[str, Review]
    exchanges: list[Exchange]


def body(kind: Kind, document: str, fields: Mapping[str, Entry]) -> str:
    """A message as it is sent, and paid for."""
    entries = {name: entry.model_dump(exclude_none=True) for name, entry in fields.items()}
    return json.dumps({"kind": kind, "document": document, "fields": entries}, ensure_ascii=False)


def fault(values: Mapping[str, float | None]) -> str | None:
    """Why a record with these usable values cannot be pooled, if it cannot."""
    if lacking := [name for name, value in values.items() if value is None]:
        return f"no quoted value for {', '.join(lacking)}"
    return next(filter(None, (impossible(values, arm) for arm in ARMS)), None)


def impossible(values: Mapping[str, float | None], arm: str) -> str | None:
    """What cannot be true of one arm, in the values that are known."""
    size, events, sd = (values.get(f"{arm}_{part}") for part in ("group_size", "events", "sd"))
    if size is not None and (size < 1 or size % 1):
        return f"{size:g} people in the {arm} arm"
    if size and events and (not 0 <= events <= size or events % 1):
        return f"{events:g} events among {size:g} people in the {arm} arm"
    return f"a negative standard deviation in the {arm} arm" if sd and sd < 0 else None


def usable_values(record: Record, document: Document) -> dict[str, float | None]:
    return {name: entry.usable(document, name) for name, entry in record.items()}
