"""The right answers, given apart from a log and joined to it by question."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import Any, TypeAlias

import pandas as pd

from meanfield.data.errors import InputError, listing, notice
from meanfield.data.tables import Table, origin, read_table, require, where
from meanfield.data.tables.cells import label

TruthSource: TypeAlias = Table | Mapping[Any, Any] | pd.Series

_KEYS = ("question", "run")
_VALUES = ("truth", "target", "answer")
_WORD = re.compile(r"\w+")


class Truths:
    """The truth of each question, or of each run. Spacing does not count."""

    def __init__(self, truths: Mapping[str, str], name: str) -> None:
        self._truths, self._name = truths, name
        self._asked: dict[str, str | None] = {}

    def of(self, *labels: object) -> str | None:
        """The truth under the first of these labels that has one."""
        return next(filter(None, (self._truths.get(_spaced(name)) for name in labels)), None)

    def asked_in(self, prompt: str) -> str | None:
        """The last of the questions that a prompt holds, since worked examples come first."""
        if prompt not in self._asked:
            text = _spaced(prompt)
            near = (q for word in set(_WORD.findall(text)) for q in self._by_word.get(word, ()))
            ends = [(end, len(q), q) for q in near if (end := _end_in(text, q))]
            self._asked[prompt] = max(ends)[2] if ends else None
        return self._asked[prompt]

    def join(self, table: pd.DataFrame) -> pd.DataFrame:
        """An answers table with these truths in place of any of its own."""
        if not (keys := [key for key in _KEYS if key in table]):
            raise InputError(f'{origin(table)} needs a column "question", to join the truths by.')
        truth = pd.Series(None, table.index, object)
        for key in keys:
            own = table[key].astype(object)
            truth = truth.fillna(own.map({name: self.of(name) for name in own.dropna().unique()}))
        return self.keep_known(table.assign(truth=truth.astype("str")), keys[0], origin(table))

    def keep_known(self, table: pd.DataFrame, key: str, name: str) -> pd.DataFrame:
        """The rows that have a `truth`. `key` is the column that names what has none."""
        unknown = table.loc[table["truth"].isna(), key].unique()
        if table["truth"].isna().all():
            raise InputError(
                f"{self._name} has no truth for any {key} of {name}, such as "
                f"{listing(unknown, 1)}. Its own are like {listing(self._truths, 1)}. "
                "Write them alike."
            )
        if len(unknown):
            notice(
                f"{name}: {key}s with no truth ({len(unknown):,}) are left out: "
                f"{listing(unknown, 3)}."
            )
        return table[table["truth"].notna()]

    @cached_property
    def _by_word(self) -> dict[str, list[str]]:
        """The questions under their rarest words. A bare number could be in any prompt."""
        own = {q: _WORD.findall(q) for q in self._truths if not q.isdecimal() and len(q) > 1}
        counts = Counter(word for words in own.values() for word in set(words))
        index = defaultdict(list)
        for question, words in own.items():
            index[min(words, key=counts.__getitem__, default="")].append(question)
        return index


def read_truths(source: TruthSource) -> Truths:
    """From a table with `question` or `run` and `truth`, or a mapping from either to the truth."""
    if isinstance(source, Mapping | pd.Series):
        source = pd.DataFrame(list(source.items()), columns=["question", "truth"], dtype=object)
    table = read_table(source, name="the table of truths", labels=(*_KEYS, *_VALUES))
    key, value = (next((c for c in names if c in table), None) for names in (_KEYS, _VALUES))
    if key is None or value is None:
        raise InputError(
            f"{origin(table)} has the columns {listing(table.columns)}. The truths need "
            '"question" (or "run") and "truth".'
        )
    table = table[table[value].notna()]
    require(table, [key], "")
    table = table.assign(**{key: table[key].map(_spaced)}).drop_duplicates([key, value])
    if (again := table.duplicated(key)).any():
        place, row = where(table, again)
        raise InputError(f"{place}: {key} {listing([row[key]])} has a second truth. Keep one.")
    return Truths(dict(zip(table[key], table[value], strict=True)), origin(table))


def _spaced(text: object) -> str:
    return " ".join(label(text).split())


def _end_in(text: str, question: str) -> int:
    """Where a text last holds a question as whole words, or 0."""
    start = text.rfind(question)
    end = start + len(question)
    edges = (f" {text} "[at : at + 2] for at in (start, end))
    return 0 if start < 0 or any(edge.isalnum() for edge in edges) else end
