"""A control for agents' own lasting preferences, such as a persona's.

Where few agents meet a question, its effect absorbs their mean preference, and what is left of each
one's runs against the others'. So they would pass for contrarians. What an agent said earlier shows
its preference, and is fitted as one more term. A kernel over states has no such memory, and leaves
that term out again.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from meanfield.data.logs import Log
from meanfield.data.logs.history import in_order
from meanfield.data.tables.codes import groups
from meanfield.inference.cells import Cells
from meanfield.inference.questions import question_column, question_labels

EARLIER = "(earlier answers)"

# The preferences of more agents than this cancel within a question.
_MOST_AGENTS = 50

Value = TypeVar("Value")


def with_habits(log: Log, terms: Sequence[str] | None, effects: str | None) -> Log:
    """With the attribute `EARLIER`, log(1 + n) where an agent has held a state n times.

    It is counted from the first exchange, in which it is 0. Only the default terms with question
    effects need it. A study's agents have no preferences but their traits.
    """
    if terms is not None or effects in (None, "none") or not isinstance(log, Log):
        return log
    rows, columns = log._rows, [f"{EARLIER}[{state}]" for state in log.states]
    if log.manifest is not None or not {"agent", "from"} <= set(rows):
        return log
    if {"weight", f"p_{log.states[0]}"} & set(rows) or not question_labels(rows):
        return log
    agent, firsts = groups(rows[name] for name in ("run", "question", "agent") if name in rows)
    agents = np.bincount(groups([rows[question_column(rows)].iloc[firsts]])[0])
    if np.median(agents) > _MOST_AGENTS:
        return log
    order = in_order(rows)
    holds = pd.DataFrame({s: rows["from"].eq(s).to_numpy(bool, na_value=False) for s in log.states})
    counts = holds.iloc[order].groupby(agent[order]).cumsum().sort_index()
    values = np.log((1 + counts) / (1 + holds)).mask(~holds.any(axis=1))
    if not values.any(axis=None):
        return log
    return replace(log, _rows=rows.assign(**dict(zip(columns, values.to_numpy().T, strict=True))))


def by_term(cells: Cells, values: Iterable[Value]) -> dict[str, Value]:
    """Those of the terms that a kernel keeps."""
    return {term: x for term, x in zip(cells.terms, values, strict=True) if term != EARLIER}
