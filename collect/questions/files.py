"""Questions from a user's table: CSV, a workbook, Parquet, JSON or JSON Lines, one a row."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from collect.questions.question import AS_GIVEN, FRAMINGS, Question
from collect.questions.rows import as_list, literal, records_in
from collect.settings import AbstractSettings, Count, Text, explaining, located
from meanfield.data.errors import InputError, listing, notice, suggestion
from meanfield.data.tables.cells import label

_KEYS = tuple(Question.model_fields)
_NUMBERED = re.compile(r"(option|passage|narrative)_?(\d+)")
_LISTS = {"option": "options", "passage": "passages", "narrative": "passages"}
# A cell of these holds a whole object, or a list of them.
_NESTED = ("framings", "provenance", "retellings")
_FRAMED = {f"framing{joiner}{name}": name for joiner in ("_", " ", "s.") for name in FRAMINGS[1:]}
# The data set of "Collaborative QA using Interacting LLMs". Its third answer is "I don't know."
_FICTION = {"hallucination_questions": "question", "answer_0": "truth", "answer_1": "falsehood"}


class QuestionFile(AbstractSettings):
    """A table of questions, whose path starts at the study file's folder."""

    path: Text
    limit: Count | None = None
    columns: dict[str, str] = Field(default={})

    def read(self, folder: Path) -> list[Question]:
        file = located(folder, self.path)
        return self.parse(dict(list(self._rows(file).items())[: self.limit]), file)

    def parse(self, rows: Mapping[Any, Mapping[str, Any]], file: Path) -> list[Question]:
        if not rows:
            raise InputError(f"{file} has no questions. Give one a row.")
        keys = self._keys(file, list(dict.fromkeys(name for row in rows.values() for name in row)))
        questions = []
        for count, (number, row) in enumerate(rows.items(), 1):
            with explaining(f"{file}, row {number}"):
                fields = {"name": f"q{count}"} | _fields(row, keys)
                questions.append(Question.model_validate(fields))
        return questions

    def _rows(self, file: Path) -> dict[Any, dict[str, Any]]:
        numbered = [f"{stem}{mark}{i}" for stem in _LISTS for mark in ("_", "") for i in range(26)]
        labels = [*_KEYS, *numbered, *_FICTION, *_FRAMED, *self.columns.values()]
        records = records_in(file, labels)
        for number, record in records.items():
            if not isinstance(record, dict):
                raise InputError(f"{file}, row {number} is not an object. Give one object a row.")
        return records

    def _keys(self, file: Path, columns: list[str]) -> dict[str, str]:
        """The key of a question that each column holds, with numbered ones in their order."""
        for key, column in self.columns.items():
            if key not in _KEYS:
                raise InputError(f'"columns" has the unknown key "{key}". {suggestion(key, _KEYS)}')
            if column not in columns:
                raise InputError(f'{file} has no column "{column}". {suggestion(column, columns)}')
        plain = {column: column.strip().lower() for column in columns}
        fiction = set(_FICTION) <= set(plain.values())
        known = {key: key for key in _KEYS} | (_FICTION if fiction else {}) | _FRAMED
        keys = {column: known[name] for column, name in plain.items() if name in known}
        numbered = {c: found for c, name in plain.items() if (found := _NUMBERED.fullmatch(name))}
        for column in sorted(numbered, key=lambda column: int(numbered[column][2])):
            keys[column] = _LISTS[numbered[column][1]]
        keys = {column: key for column, key in keys.items() if key not in self.columns}
        keys |= {column: key for key, column in self.columns.items()}
        if "question" not in keys.values():
            raise InputError(
                f'{file} has no column "question". Its columns are {listing(columns)}. Name the '
                'right one under [questions], as in columns = {question = "prompt"}.'
            )
        unused = [c for c in columns if c not in keys and not (fiction and plain[c] == "answer_2")]
        if unused:
            notice(f'{file}: {listing(unused)} went unused. Name any that matter in "columns".')
        return keys


def questions_in(given: object) -> list[Question]:
    """From Python: a file's path, a DataFrame, or a list with a dict for each."""
    if isinstance(given, str | os.PathLike):
        return QuestionFile(path=os.fspath(given)).read(Path())
    if isinstance(given, pd.DataFrame):
        given = given.to_dict("records")
    rows: list[Any] = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(row, Mapping) for row in rows):
        raise InputError(
            'questions should be a table or a list of dicts, as in [{"question": "2 + 2?", '
            '"options": [4, 5], "truth": 4}].'
        )
    rows = [{str(key): _listed(cell) for key, cell in row.items()} for row in rows]
    found = QuestionFile(path="questions").parse(dict(enumerate(rows, 1)), Path("questions"))
    for i, (question, row) in enumerate(zip(found, rows, strict=True)):
        options = row.get("options")
        if isinstance(options, list) and options != question.options:
            kept = [o if type(o) in (int, float, bool) else _text(o) for o in options if _text(o)]
            provenance = question.provenance | {AS_GIVEN: kept}
            found[i] = question.model_copy(update={"provenance": provenance})
    return found


def _listed(cell: object) -> object:
    if not isinstance(cell, list | tuple | np.ndarray):
        return cell
    return [one.item() if isinstance(one, np.generic) else one for one in cell]


def as_table(questions: object) -> object:
    """A study may give the path alone in place of its table [questions]."""
    return {"path": questions} if isinstance(questions, str) else questions


def _fields(row: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for column, key in keys.items():
        cell = row.get(column)
        cell = cell.tolist() if isinstance(cell, np.ndarray) else cell
        if key in _NESTED:
            if whole := _as_object(cell):
                fields[key] = whole
        elif key in _LISTS.values():
            if isinstance(cell, str) and list(keys.values()).count(key) == 1:
                cell = as_list(cell)
            cells = cell if isinstance(cell, list) else [cell]
            fields.setdefault(key, []).extend(text for c in cells if (text := _text(c)))
        elif text := _text(cell):
            fields[key] = text
    if framed := {name: fields.pop(name) for name in FRAMINGS if name in fields}:
        given = fields.setdefault("framings", {})
        fields["framings"] = given | framed if isinstance(given, dict) else given
    return fields


def _as_object(cell: Any) -> Any:
    """An object or a list, even if it was written as text. Parquet pads objects with nulls."""
    cell = literal(cell)
    if isinstance(cell, dict):
        return {key: value for key, value in cell.items() if value is not None}
    return _text(cell)


def _text(cell: Any) -> Any:
    """A cell as text, or None if it is blank. A list or an object is left to be refused."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, list | dict):
        return cell
    return None if pd.isna(cell) else label(cell)
