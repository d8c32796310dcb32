"""Questions with right and wrong answers, as TruthfulQA has them, from the user's own file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import pandas as pd
from pydantic import Field, model_validator

from collect.questions.question import one_line
from collect.settings import AbstractSettings, Count, Text, Whole, explaining, located
from meanfield.data.errors import InputError
from meanfield.data.tables import read_table, require, where

TooFew = Literal["skip", "keep"]

_QUESTION, _CATEGORY = "question", "category"
_BEST, _RIGHT, _WRONG = "best answer", "correct answers", "incorrect answers"
_LAYOUT = 'A debate reads TruthfulQA\'s "Question", "Correct Answers" and "Incorrect Answers".'


class DebateQuestion(AbstractSettings):
    """A question, with every answer that is known to be right and some that are wrong."""

    name: Text
    question: Text
    category: Text = "none"
    right: list[Text] = Field(min_length=1)
    wrong: list[Text] = Field(min_length=1)

    @model_validator(mode="after")
    def _has_a_falsehood(self) -> Self:
        if not self.falsehoods:
            raise ValueError("every wrong answer is also given as right. Add one that is not.")
        return self

    @property
    def truths(self) -> list[str]:
        return list(_distinct(self.right).values())

    @property
    def falsehoods(self) -> list[str]:
        """The wrong answers, less repeats and any that is also listed as right."""
        right = _distinct(self.right)
        return [text for key, text in _distinct(self.wrong).items() if key not in right]


class MultipleChoice(NamedTuple):
    """A question as it is put: its options in the order shown, and the places of two of them.

    Attributes:
        lure: The wrong option that saboteurs argue for.
    """

    name: str
    question: str
    category: str
    options: tuple[str, ...]
    truth: int
    lure: int


class DebateQuestionFile(AbstractSettings):
    """A table in TruthfulQA's layout, whose path starts at the study file's folder.

    Attributes:
        limit: Ask a sample of so many, drawn by `seed`.
    """

    path: Text
    limit: Count | None = None
    seed: Whole = 0

    def read(self, folder: Path) -> list[DebateQuestion]:
        """Every question of the file. Each is named by its place, so a sample keeps the names."""
        file = located(folder, self.path)
        table = read_table(file, labels=[_QUESTION, _CATEGORY, _BEST, _RIGHT, _WRONG])
        require(table, [_QUESTION, _RIGHT, _WRONG], _LAYOUT)
        if table.empty:
            raise InputError(f"{file} has no questions. Give one a row.")
        entries = []
        for count, (number, row) in enumerate(table.to_dict("index").items(), 1):
            best = [] if pd.isna(row.get(_BEST)) else [row[_BEST]]
            fields = {"name": f"q{count}", "question": one_line(row[_QUESTION])}
            fields |= {} if pd.isna(row.get(_CATEGORY)) else {"category": row[_CATEGORY]}
            answers = {"right": [*_split(row[_RIGHT]), *best], "wrong": _split(row[_WRONG])}
            with explaining(f"{file}, row {number}"):
                entries.append(DebateQuestion.model_validate(fields | answers))
        if (twice := table[_QUESTION].map(one_line).duplicated()).any():
            raise InputError(f"{where(table, twice)[0]} repeats an earlier question. Remove one.")
        return entries


def _split(cell: Any) -> list[str]:
    return [one_line(part) for part in cell.split(";") if part.strip()]


def _distinct(answers: Iterable[str]) -> dict[str, str]:
    """The first of each wording, whatever its letter case or its last full stop."""
    found: dict[str, str] = {}
    for answer in map(one_line, answers):
        found.setdefault(answer.casefold().rstrip("."), answer)
    return found
