"""The tables of a trial report, with each cell written beside its column's heading."""

import re
from collections.abc import Callable
from functools import partial
from itertools import takewhile

_COLUMNS = r" *-{2,}(?: +-{2,})+ *\n"
_ACROSS = r" *-{6,} *\n"
_LINE, _PIPED, _TABBED = r"(?: *\S.*\n)", r"(?:[^|\n]*\|.*\n)", r"(?:[^\t\n]*\t.*\n)"


def _aligned(line: str) -> list[str]:
    return re.split(" {2,}", line.removeprefix("  "))


# Markdown's, those pasted from a word processor, and pandoc's long and short ones.
_LAYOUTS: dict[str, Callable[[str], list[str]]] = {
    rf"^({_PIPED})[ |:]*-[-|: ]*\n({_PIPED}+)": lambda x: x.strip().removeprefix("|").split("|"),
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
    headings = [list(filter(None, row[1:])) for row in head]
    lines = ["; ".join(filter(None, row)) for row in head]
    lines += [_row(list(filter(None, row)), headings) for row in body[len(lower) :]]
    return "".join(f"{line}\n\n" for line in lines)


def _row(cells: list[str], headings: list[list[str]]) -> str:
    """Converters shift the cells after a merged one, so a place does not tell a cell's column.

    A line of headings is used only if it has exactly one for each value.
    """
    values = cells[1:]
    fitting = [line for line in headings if values and len(line) == len(values)]
    if not fitting:
        return "; ".join(cells)
    named = (f"{' '.join(names)}: {value}" for value, *names in zip(values, *fitting, strict=True))
    return f"{cells[0]}, {'; '.join(named)}"
