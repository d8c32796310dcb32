"""The arguments of every command that reads a log."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from meanfield.data.errors import InputError

if TYPE_CHECKING:
    from meanfield.data.graphs.edges import Reading
    from meanfield.data.logs import Log

LogArgument = Annotated[
    Path,
    typer.Argument(
        metavar="LOG",
        help="Traces or message histories (a file or a folder), a run folder, debate transcripts, "
        "a table of transitions, or one of answers with the columns run, round, agent and answer.",
    ),
]
EdgesOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE|complete",
        help="Who speaks to whom, for an answers table: complete if all hear all. A folder holds "
        "one graph per run. A trace's prompts show it.",
    ),
]
TruthOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The right answers: a table of question and truth."),
]
LogClockOption = Annotated[
    str | None,
    typer.Option(metavar="rounds|turns", help="Whether the log's agents spoke at once or in turn."),
]
StatesOption = Annotated[
    str | None, typer.Option(metavar="STATE,…", help="The states, the baseline last.")
]
ColumnsOption = Annotated[
    str | None,
    typer.Option(
        metavar="agent=speaker,…",
        help="Your names for run, round, agent, answer, truth, question, source or target.",
    ),
]
LeadingWrongOption = Annotated[
    bool,
    typer.Option(
        "--leading-wrong", help="Keep each question's leading wrong answer apart, as state L."
    ),
]
TermsOption = Annotated[
    list[str] | None,
    typer.Option(metavar="TERM,…", help="The terms to fit. By default, what the log supports."),
]
EffectsOption = Annotated[
    str,
    typer.Option(
        metavar="question|none|auto",
        help="Whether questions differ. With auto, they do wherever agents hear others. none "
        "pools them.",
    ),
]
ProbabilitiesOption = Annotated[
    bool,
    typer.Option(
        "--probabilities/--answers",
        help="Fit the model's probabilities, where logged, or the answers drawn from them.",
    ),
]


def open_log(
    path: Path,
    edges: str | None = None,
    states: str | None = None,
    columns: str | None = None,
    leading_wrong: bool = False,
    of_edges: "Reading | None" = None,
    truth: Path | None = None,
    clock: str | None = None,
) -> "Log":
    """The log that these options describe."""
    from meanfield.data.graphs.edges import Reading
    from meanfield.data.logs import read_log_with

    own = reading(states, columns, leading_wrong)
    return read_log_with(path, edges, of_edges or Reading(), truth=truth, clock=clock, **own)


def reading(states: str | None, columns: str | None, leading_wrong: bool) -> dict[str, Any]:
    """These options as arguments of `read_log`."""
    return {
        "states": None if states is None else split(states),
        "columns": None if columns is None else _parse_columns(columns),
        "leading_wrong": leading_wrong,
    }


def split(text: str) -> list[str]:
    """The items of a list with commas."""
    return [item.strip() for item in text.split(",") if item.strip()]


def parse_terms(given: list[str] | None) -> list[str] | None:
    """The terms of every --terms."""
    return split(",".join(given)) if given else None


def _parse_columns(text: str) -> dict[str, str]:
    pairs = [[side.strip() for side in item.split("=", 1)] for item in split(text)]
    if not all(len(pair) == 2 and all(pair) for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise InputError(
            f'--columns is "{text}". Name each column once, as in agent=speaker,round=turn.'
        )
    return dict(pairs)
