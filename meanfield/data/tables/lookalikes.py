"""Labels that differ only as careless typing would make them: "Capital" and "capital"."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence

import pandas as pd

from meanfield.data.errors import InputError
from meanfield.data.tables import where
from meanfield.data.tables.codes import factorize

STORED = "stored"
"""Set in the `attrs` of a table that we wrote, whose labels and edges are as they were meant."""

SPELL_ALIKE = "If they are the same, write them alike. If not, rename one."

_UNSEEN = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
# A space between digits tells "1 11" from "11 1", and a hyphen before one may be a sign.
_SPACING = re.compile(r"(?<!\d)[\s_]+|[\s_]+(?![\d\s_])|(?<=[^\W\d])-(?=[^\W\d])")
_POINT_ZERO = re.compile(r"-?\d+\.0+")


def lookalikes(labels: Iterable[object]) -> Iterator[tuple[str, str]]:
    """Each pair of distinct `labels` that reads alike, the earlier one first."""
    seen: dict[str, tuple[str, ...]] = {}
    for text in labels:
        if isinstance(text, str):
            earlier = seen.get(key := plain(text), ())
            seen[key] = (*earlier, text)
            yield from ((other, text) for other in earlier)


def refuse_lookalikes(
    table: pd.DataFrame, column: str, *, distinct: Callable[[str, str], bool] = lambda a, b: False
) -> None:
    """Refuse two values of `column` that read alike, unless they are known to be `distinct`."""
    if table.attrs.get(STORED) or column not in table or table[column].dtype.kind != "O":
        return
    for pair in lookalikes(factorize(table[column])[1].tolist()):
        if not distinct(*pair):
            usual, rare = sorted(pair, key=lambda text: -(table[column] == text).sum())
            raise InputError(
                f'{where(table, table[column] == rare)[0]}: {column} is "{spelt_out(rare)}" here '
                f'and "{spelt_out(usual)}" elsewhere. {SPELL_ALIKE}'
            )


def check_labels(table: pd.DataFrame) -> None:
    """Refuse a log that spells a run, an agent or a question in two ways."""
    turn = [column for column in ("round", "step", "time") if column in table][:1]
    for column, other in (("run", "agent"), ("agent", "run")):
        keys = [*turn, *[other] * (other in table)]
        refuse_lookalikes(table, column, distinct=_meet(table, column, keys if turn else []))

    def have_own_truths(*pair: str) -> bool:
        if "truth" not in table:
            return False
        ours, theirs = ({*table["truth"][table["question"] == q].dropna()} for q in pair)
        return bool(ours and theirs) and {*map(plain, ours)}.isdisjoint(map(plain, theirs))

    refuse_lookalikes(table, "question", distinct=have_own_truths)


def _meet(table: pd.DataFrame, column: str, keys: Sequence[str]) -> Callable[[str, str], bool]:
    """Two labels are distinct if, taken for one, an agent would answer twice in the same turn."""

    def meet(*pair: str) -> bool:
        rows = table[table[column].isin(pair).to_numpy()]
        return bool(keys) and rows[[column, *keys]].drop_duplicates().duplicated(keys).any()

    return meet


def spelt_out(text: str) -> str:
    r"""A label in which what cannot be seen shows, as a no-break space does in "a\xa0b"."""
    return "".join(x if x.isprintable() else ascii(x)[1:-1] for x in text)


def plain(text: str) -> str:
    """The same text for all the labels that read alike."""
    if text.isascii() and text.isalnum():
        return text.lower()
    text = _UNSEEN.sub("", unicodedata.normalize("NFKC", text)).casefold().strip().rstrip(".")
    text = text.partition(".")[0] if _POINT_ZERO.fullmatch(text) else text
    return " ".join(_SPACING.sub("", text).replace("_", " ").split())
