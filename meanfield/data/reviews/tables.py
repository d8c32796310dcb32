"""The tables of a trial report, with each cell written beside its column's heading."""

import re
from collections.abc import Callable
from functools import partial
from itertools import takewhile

_COLUMNS = r" *-{2,}(?: +-{2,})+ *\n"
_ACROSS = r" *-{6,} *\n"
_LINE, _PIPED, _TABBED = r"(?: *\S.*\n)", r"(?:[^|\n]*\|.*\n)", r"(?:(?:[^\t\n]*\t){2}.*\n)"


def _piped(line: str) -> list[str]:
    return re.split(r"(?<!\\)\|", line.strip().removeprefix("|"))


def _aligned(line: str) -> list[str]:
    return re.split(" {2,}", line.removeprefix("  "))


# Markdown's, those pasted from a word processor, and pandoc's long and short ones.
_LAYOUTS: dict[str, Callable[[str], list[str]]] = {
    rf"^({_PIPED})[ |:]*-[-|: ]*\n({_PIPED}+)": _piped,
    rf"^({_TABBED})({_TABBED}+)": lambda line: line.split("\t"),
    rf"^{_ACROSS}({_LINE}{{1,9}}?){_COLUMNS}((?:.*\n)+?){_ACROSS}": _aligned,
    rf"^({_LINE}){_COLUMNS}({_LINE}+)": _aligned,
}


def with_headings(text: str) -> str:
    """The text, in which a table's row reads "Deaths, Drug (n=90): 4; Placebo (n=88): 7"."""
    text += "\n"
    for layout, cells in _LAYOUTS.items():
        text = re.sub(layout, partial(_table, cells), text, flags=re.MULTILINE)
    return text.removesuffix("\n")


def _table(cells: Callable[[str], list[str]], found: re.Match[str]) -> str:
    head, body = (
        [[cell.strip() for cell in cells(line)] for line in part.split("\n") if line.strip()]
        for part in (part.replace("**", "") for part in found.groups())
    )
    # Headings that go on under the rule have nothing in the column of labels.
    head += (lower := list(takewhile(lambda row: not row[0], body)))
    # A line with fewer headings than another has some that span columns.
    most = max(len(_places(row)) for row in head)
    headings = [row for row in head if len(_places(row)) == most and all(map(_is_name, row))]
    lines = ["; ".join(filter(None, row)) for row in head]
    for row in body[len(lower) :]:
        # Aligned text shows no blank cells, and pandoc shifts those after a merged one.
        row = [*filter(None, row)] if cells is _aligned else row
        lines.append(_row(row, [line for line in headings if _places(line) == _places(row)]))
    return "".join(f"{line}\n\n" for line in lines)


def _places(row: list[str]) -> list[int]:
    """The columns that are filled, after that of the labels."""
    return [place for place, cell in enumerate(row) if place and cell]


def _is_name(cell: str) -> bool:
    return not cell or any(map(str.isalpha, cell))


def _row(row: list[str], headings: list[list[str]]) -> str:
    if not headings:
        return "; ".join(filter(None, row))
    named = (f"{' '.join(line[i] for line in headings)}: {row[i]}" for i in _places(row))
    return f"{row[0]}, {'; '.join(named)}"
