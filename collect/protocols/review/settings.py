"""What the study of a review says: the model, the documents, what to extract, and the designs."""

from pathlib import Path
from typing import Annotated, Literal, Self

import pandas as pd
from pydantic import Field, ValidationInfo, field_validator, model_validator

from collect.protocols.review.designs import DESIGNS, Rules
from collect.protocols.review.prompts import Topic, Trial, trial
from collect.settings import (
    AbstractSettings,
    Count,
    Seed,
    Several,
    Share,
    Text,
    among,
    folder_of,
    located,
    require_distinct,
)
from collect.study.base import AbstractStudy
from meanfield.analyses.pooling.effects import MEASURES
from meanfield.data.errors import InputError, at_most, listing, notice, one_of
from meanfield.data.files.reading import read_text
from meanfield.data.reviews.records import OF_EVENTS, OF_MEANS, fault
from meanfield.data.tables import numbers, origin, read_table, require

_TEXTS = (".txt", ".md")
_NOT_REPORTS = (".csv", ".tsv", ".xlsx", ".json", ".parquet", ".toml")
_KEYS = ("document", "pmcid", "study")
_USUAL = Rules()
# In most designs every agent checks every record, and each critique takes about 60 kB.
_MOST_CRITIQUES = 150_000


class Report(AbstractSettings):
    """A trial's report."""

    name: Text
    text: Text


class ReviewStudy(AbstractStudy):
    """Each document has an agent. Every design is run on each seed's one extraction.

    Attributes:
        planted: Begin from the `truth` instead, with a wrong number of the text in this share of
            the fields.
    """

    protocol: Literal["review"] = "review"
    model: Text
    outcome: Text
    intervention: Text
    comparator: Text
    measure: Annotated[Text, among(MEASURES, "the measure")] = "risk-ratio"
    method: Literal["fixed", "dl", "reml"] = "reml"
    documents: list[Report]
    truth: dict[str, dict[str, float]] | None = None
    planted: Share | None = None
    keywords: list[Text] = Field(default=[])
    wording: dict[str, Text] = Field(default={})
    piece_characters: Annotated[int, Field(ge=100)] = 600
    pieces: Count = 3
    designs: Several[Annotated[Text, among(DESIGNS, "the design")]] = Field(default=list(DESIGNS))
    committee: Annotated[int, Field(ge=2)] = _USUAL.committee
    subgroup: Annotated[int, Field(ge=2)] = _USUAL.subgroup
    threshold: Share = _USUAL.threshold
    quorum: Annotated[float, Field(ge=0, lt=1)] = _USUAL.quorum
    seeds: Several[Seed] = Field(default=[0, 1, 2])

    @property
    def fields(self) -> tuple[str, ...]:
        return _fields(self.measure)

    @property
    def rules(self) -> Rules:
        return Rules(self.committee, self.subgroup, self.threshold, self.quorum)

    def written(self, chat: bool) -> bool:
        """Whether agents write JSON, as a `chat` model does, which puts a number in a sentence.

        A server can score only answers of a single token.
        """
        return chat or self.engine.replies == "sampled" or self.engine.is_served

    def trials(self) -> list[Trial]:
        arms = {"intervention": self.intervention, "comparator": self.comparator}
        topic = Topic(self.outcome, arms, self.keywords, self.wording)
        how = self.piece_characters, self.pieces, self.conventions.retrieval
        return [trial(one.name, one.text, self.fields, topic, *how) for one in self.documents]

    @field_validator("documents", mode="before")
    @classmethod
    def _reads_the_documents(cls, given: object, info: ValidationInfo) -> object:
        if not isinstance(given, str | list):
            raise ValueError("it should be a folder, or a list of files.")
        reports: list[object] = []
        for entry in [given] if isinstance(given, str) else given:
            reports += (
                _reports(located(folder_of(info), entry)) if isinstance(entry, str) else [entry]
            )
        if len(reports) < 2:
            raise ValueError("a review needs at least two documents, since each has an agent.")
        return reports

    @field_validator("truth", mode="before")
    @classmethod
    def _reads_the_truth(cls, given: object, info: ValidationInfo) -> object:
        if not isinstance(given, str) or not {"documents", "measure"} <= info.data.keys():
            return given
        names = [report.name for report in info.data["documents"]]
        return _truth(located(folder_of(info), given), names, _fields(info.data["measure"]))

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        require_distinct(listing([report.name]) for report in self.documents)
        at_most(
            len(self.documents) ** 2 * len(self.designs),
            _MOST_CRITIQUES,
            "Documents squared, times designs",
            'List fewer "designs", or review the documents in several studies.',
        )
        if self.planted is not None and self.truth is None:
            raise ValueError('errors are "planted" in the "truth", which is missing. Give it.')
        for field in self.wording:
            one_of(field, self.fields, "in [wording], the field")
        for name in (report.name for report in self.documents if self.truth is not None):
            row = (self.truth or {}).get(name, {})
            if why := fault({field: row.get(field) for field in self.fields}):
                raise ValueError(
                    f'the truth of "{name}" has {why.replace("quoted ", "")}. Mend it.'
                )
        return self


def _fields(measure: str) -> tuple[str, ...]:
    return OF_EVENTS if MEASURES[measure].of_events else OF_MEANS


def _reports(path: Path) -> list[dict[str, str]]:
    """A file, or the texts in a folder."""
    inside = sorted(path.iterdir()) if path.is_dir() else [path]
    inside = [file for file in inside if file == path or not file.name.startswith(".")]
    texts = {file.stem for file in inside if file.suffix.lower() in _TEXTS}
    others = [file for file in inside if file.stem not in texts]
    for file in others:
        if file.suffix.lower() in (".pdf", ".doc", ".docx"):
            raise InputError(f"{file} is not plain text. Save it as .txt or .md.")
    files = [file for file in inside if file == path or file.suffix.lower() in _TEXTS]
    if not files:
        raise InputError(f"{path} has no .txt or .md file. Give a folder of trial reports.")
    if unread := [f.name for f in others if f != path and f.suffix.lower() not in _NOT_REPORTS]:
        notice(f"Only the .txt and .md files in {path} are reviewed, and not {listing(unread)}.")
    reports = [{"name": file.stem, "text": read_text(file)} for file in files]
    for file, report in zip(files, reports, strict=True):
        if not report["text"].strip():
            raise InputError(f"{file} is empty. Fill it, or take it away.")
    return reports


def _truth(file: Path, names: list[str], fields: tuple[str, ...]) -> dict[str, dict[str, float]]:
    """Each document's row. The number in "pmcid" stands for the document "PMC" and that number."""
    table = read_table(file, labels=_KEYS, known=fields)
    key = next((key for key in _KEYS if key in table), _KEYS[0])
    require(table, [key, *fields], "The truth needs a document's name and each of its fields.")
    values = pd.DataFrame({field: numbers(table, field) for field in fields})
    truth = {}
    unused = table[key]
    for name in names:
        spellings = [name, f"{name}.txt", f"{name}.md", name.removeprefix("PMC")]
        rows = values[table[key].isin(spellings).to_numpy()]
        if len(rows) != 1:
            raise InputError(
                f'{origin(table)} has {len(rows)} rows whose "{key}" is "{name}". Give exactly one.'
            )
        truth[name], unused = rows.iloc[0].to_dict(), unused[~unused.isin(spellings)]
    if (unused := unused.dropna()).size:
        notice(f"No document is called {listing(unused)}, so the truth is pooled without that.")
    return truth
