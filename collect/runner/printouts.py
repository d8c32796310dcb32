"""What the commands say of a folder that they have collected."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from meanfield.data.runs import by_status
from meanfield.data.runs.spending import Ledger, Spending


class Printout(NamedTuple):
    """`data` as JSON, or else the `counts` in words, `lines`, and `tables` by their titles."""

    data: Mapping[str, object]
    counts: str
    lines: Sequence[str]
    tables: Mapping[str, pd.DataFrame]


def spent_in(folder: Path) -> Spending:
    """What a folder has cost in all."""
    return sum(Ledger(folder).read().values(), Spending())


def in_words(spent: Spending) -> str:
    cost = f", and cost {spent.cost:,.4g}" if spent.cost else ""
    return f"It took {spent.calls:,} model calls and {spent.tokens:,} tokens{cost}."


def unanswered(statuses: pd.Series) -> dict[str, int]:
    """How many replies have each status but "answered"."""
    return statuses.value_counts().drop("answered", errors="ignore").to_dict()


def if_any(what: str, counts: Mapping[str, int]) -> list[str]:
    """A line for counts of replies by their status, or none if there are none."""
    return [f"{what}: {by_status(counts)}."] if counts else []
