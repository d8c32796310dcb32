"""Reading a table of two-arm studies."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from meanfield.analyses.pooling.effects import TrialArm
from meanfield.data.errors import InputError, listing, notice
from meanfield.data.tables import Table, numbers, origin, read_table, require_column, where
from meanfield.data.tables.checks import counts

_ARMS = ("intervention", "comparator")
# Each column, and what metafor's data sets call it in the two arms.
_ALIASES: dict[str, list[tuple[str, ...]]] = {
    "group_size": [("n1i", "n2i")],
    "events": [("ai", "ci"), ("tpos", "cpos")],
    "non_events": [("bi", "di"), ("tneg", "cneg")],
    "mean": [("m1i", "m2i")],
    "sd": [("sd1i", "sd2i"), tuple(f"{arm}_standard_deviation" for arm in _ARMS)],
}
_LABELS = ("study", "author", "trial")


def read_arms(
    source: Table, of_events: bool, columns: Mapping[str, str] | None
) -> tuple[list[str], TrialArm, TrialArm]:
    """The studies' names, and their two arms. A blank cell is NaN."""
    known = [name for part in _ALIASES for side in (0, 1) for name in _names(part, side)]
    table = read_table(source, labels=_LABELS, known=known, columns=columns)
    if table.empty:
        raise InputError(f"{origin(table)} has no studies. Give one row for each.")
    for name in ("meta_analysis_id", "outcome"):
        if name in table and table[name].nunique() > 1:
            raise InputError(
                f'{origin(table)}: the rows differ in "{name}" ({listing(table[name].unique())}). '
                "Pool those of one at a time or, if all mean the same, drop that column."
            )
    intervention, comparator = _arm(table, 0, of_events), _arm(table, 1, of_events)
    return _labels(table, comparator), intervention, comparator


def _names(part: str, side: int) -> list[str]:
    return [f"{_ARMS[side]}_{part}", *(pair[side] for pair in _ALIASES[part])]


def _arm(table: pd.DataFrame, side: int, of_events: bool) -> TrialArm:
    def found(part: str) -> str | None:
        return next((name for name in _names(part, side) if name in table), None)

    def needed(part: str) -> str:
        name = found(part) or _names(part, side)[0]
        wanted = "events" if of_events else "mean, sd"
        require_column(table, name, f"This measure needs each arm's {wanted} and group_size.")
        return name

    def people(part: str, least: int = 0) -> np.ndarray:
        return counts(table, needed(part), low=least, blank=True)

    if not of_events:
        size, mean = people("group_size", 1), numbers(table, needed("mean"), blank=True)
        return TrialArm(size, mean, numbers(table, needed("sd"), low=0, blank=True))
    events = people("events")
    if found("non_events") and not found("group_size"):
        size = events + people("non_events")
    else:
        size = people("group_size", 1)
        others = people("non_events") if found("non_events") else size - events
        if (faulty := abs(size - events - others) > 0).any():
            raise InputError(
                f"{where(table, faulty)[0]}: the {_ARMS[side]} arm's events and non-events do not "
                f"add up to its {size[faulty][0]:,.0f} people. Check the counts."
            )
    if (faulty := (events > size) | (size == 0)).any():
        raise InputError(
            f"{where(table, faulty)[0]}: the {_ARMS[side]} arm has {events[faulty][0]:,.0f} events "
            f"among {size[faulty][0]:,.0f} people. Check the counts."
        )
    return TrialArm(size, events, np.zeros(len(size)))


def _labels(table: pd.DataFrame, comparator: TrialArm) -> list[str]:
    """A name for each row that no other has."""
    rows = pd.Series([f"row {number}" for number in table.index], table.index)
    column = next((name for name in _LABELS if name in table), None)
    names = rows if column is None else table[column].astype(object).where(pd.notna, rows)
    people = pd.DataFrame(comparator._asdict(), table.index).assign(name=names)
    if (twice := people.duplicated() & people.notna().all(axis=1)).any():
        raise InputError(
            f"{where(table, twice)[0]}: {listing(names[twice][:1])} has this comparator arm in an "
            "earlier row too, so its people would count twice. Drop the row if it is a copy, or "
            "combine the trial's intervention arms in one row."
        )
    if (repeated := names.duplicated(keep=False)).any():
        notice(
            f"More than one row is called {listing(names[repeated].unique())}. Each is pooled as a "
            "study of its own, which is wrong if they share people."
        )
    return names.where(~repeated, names + " (" + rows + ")").tolist()
