"""The arguments that `forecast`, `sweep` and `plan` share: a saved kernel, a graph and numbers."""

import math
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from meanfield.data.errors import InputError, at_most, notice

if TYPE_CHECKING:
    import numpy as np

    from meanfield.data.graphs.edges import Reading
    from meanfield.data.graphs.wiring import Wiring
    from meanfield.kernels.base import AbstractKernel

_LOG_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl")
_MOST_POINTS = 10**6
_NOT_CSV = (".json", ".jsonl", ".ods", ".parquet", ".xls", ".xlsx", ".zst")

KernelArgument = Annotated[
    Path,
    typer.Argument(
        metavar="KERNEL",
        help="How agents respond, as fit --out saves it, or a bundled one such as flan-t5-base.",
    ),
]
GRAPH_HELP = (
    "An edge list (source,target), a matrix, a GraphML file, a run folder, or a number of agents "
    "who all hear each other."
)
GraphArgument = Annotated[Path, typer.Argument(metavar="GRAPH", help=GRAPH_HELP)]
ControlOption = Annotated[
    float | None,
    typer.Option(
        help="The control: in most studies, how much of the supporting passage an agent sees, "
        "from 0 to 1. By default the middle of the fitted range, else 0."
    ),
]
RunOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Whose network, in a run folder. By default the first."),
]
NodesOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A table of the agents' traits.")
]
StubbornOption = Annotated[
    str | None,
    typer.Option(metavar="ATTRIBUTE", help="Holds the state of agents who never change."),
]
ClockOption = Annotated[
    str | None,
    typer.Option(metavar="node|edge|rounds|turns", help="By default the kernel's own, else node."),
]
ClosureOption = Annotated[
    str | None,
    typer.Option(
        metavar="pair|mean-field",
        help="The equations shown beside the simulated runs. By default the pair approximation, "
        "which knows that neighbours tend to agree.",
    ),
]
StartOption = Annotated[
    str | None,
    typer.Option(metavar="T=0.3,H=0.7", help="By default, the kernel's own first answers."),
]
QuestionOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="One of the questions that the kernel was learnt from."),
]
OutOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the table as CSV.")]
PlotOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write the figure as PNG, SVG or PDF.")
]


def open_kernel(path: Path, question: str | None, *, whole: bool = False) -> "AbstractKernel":
    """A saved kernel, or that of one of its questions, unless it is wanted `whole`."""
    from meanfield.kernels.effects import for_question
    from meanfield.kernels.files import load

    try:
        kernel = load(path)
    except InputError:
        if path.is_dir() or (path.is_file() and path.suffix.lower() in _LOG_SUFFIXES):
            raise InputError(
                f"{path} is not a kernel. If it is a log, learn one from it first: "
                f"meanfield fit {shlex.quote(str(path))} --out kernel.json"
            ) from None
        raise
    about = kernel.provenance or {}
    if kernel.batch_shape and "question" in about:
        _check_draws(path, about["question"], question)
    elif question is not None and kernel.effects is None and not whole:
        notice(f"{path} treats all questions alike, so --question changes nothing.")
    return kernel if question is None or whole else for_question(kernel, question)


def _check_draws(path: Path, held: str | None, asked: str | None) -> None:
    """A posterior's saved draws are those of one question: the median, if `held` is None."""
    whose = "the median question" if held is None else f'question "{held}"'
    if asked is not None and asked != held:
        raise InputError(
            f'{path} holds the draws of {whose} only. Save those of "{asked}" with '
            "meanfield posterior --question."
        )
    if held is None:
        notice(
            f"Questions differ, and {path} holds the draws of {whose}. To average over questions, "
            "forecast from the log."
        )


def usual_stubborn(path: Path, run: str | None, stubborn: str | None) -> str | None:
    """The value of --stubborn. A run folder's stubborn agents stay so, unless it names another."""
    from meanfield.data.logs.roles import STUBBORN
    from meanfield.data.runs import is_run_folder, read_run

    if stubborn is not None or not is_run_folder(path):
        return stubborn
    agents = read_run(path, check=False).agents
    own = agents[agents["run"] == (agents["run"].iloc[0] if run is None else run)]
    return STUBBORN if STUBBORN in own and own[STUBBORN].notna().any() else None


def open_wiring(
    path: Path, run: str | None, nodes: Path | None, reading: "Reading", is_linked: bool = True
) -> "Wiring":
    """A graph file, a run's graph, or so many agents, who hear each other if `is_linked`."""
    from meanfield.data.graphs.wiring import read_wiring, unlinked

    source: Any = path
    if path.is_dir():
        from meanfield.data.logs import read_log

        log = read_log(path)
        if run is None and len(log.runs) > 1:
            notice(f'This is the network of run "{log.runs[0]}". Choose another with --run.')
        source = log.graph(log.runs[0] if run is None else run)
    elif run is not None:
        raise InputError(f"--run picks from a run folder, and {path} is not one. Leave it out.")
    if str(path).isdecimal() and not path.exists():
        source = int(str(path)) if is_linked else unlinked(int(str(path)))
    return read_wiring(source, nodes, reading)


def parse_numbers(text: str, option: str, points: int = 201) -> "np.ndarray":
    """One number, a list `A,B,C`, or a grid `LOW:HIGH` or `LOW:HIGH:POINTS`."""
    import numpy as np

    fault = InputError(
        f'{option} is "{text}". Give a number, a list like 0,0.5,1 or a grid like 0:2:201, whose '
        "last part is the number of points."
    )
    parts = text.split(":" if ":" in text else ",")
    try:
        points = int(parts.pop()) if ":" in text and len(parts) == 3 else points
        values = np.array([float(part) for part in parts])
    except ValueError:
        raise fault from None
    # A span that overflows is refused with the numbers that do.
    if not math.isfinite(float(values.max()) - float(values.min())):
        raise fault
    if ":" not in text:
        return values if "," in text else values.reshape(())
    # 0:10:1 is surely meant as steps of 1, and as a grid it would be 0 alone.
    if len(values) != 2 or points < 1 + (values[0] != values[1]):
        raise fault
    at_most(points, _MOST_POINTS, f"Points in {option}", "Give a coarser grid.")
    return np.linspace(values[0], values[1], points)


def parse_start(text: str | None) -> Any:
    """`T=0.3,H=0.7`, shares in the order of the states, or the one state that everybody holds."""
    if text is None or not {"=", ","} & set(text):
        return text
    if "=" not in text:
        return parse_numbers(text, "--start")
    pairs = [part.rpartition("=") for part in text.split(",")]
    try:
        shares = {state.strip(): float(share) for state, _, share in pairs}
    except ValueError:
        shares = {}
    if len(shares) < len(pairs):
        raise InputError(f'--start is "{text}". Give each state\'s share once, as in T=0.3,H=0.7.')
    return shares


def check_outputs(out: Path | None, plot: Path | None, *others: Path | None) -> None:
    """Refuse, before any work, a file that could not be written or would replace another."""
    if plot is not None and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot is {plot}. End the name with .png, .svg or .pdf.")
    paths = [path for path in (out, plot, *others) if path is not None]
    for path in paths:
        if [*map(os.path.realpath, paths)].count(os.path.realpath(path)) > 1:
            raise InputError(f"{path} is named for two outputs. Give each its own file.")
        if os.path.lexists(path):
            raise InputError(f"{path} exists, and is left as it is. Choose another name.")
        folder = next(folder for folder in path.absolute().parents if os.path.lexists(folder))
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"{path} cannot be written in {folder}. Choose another folder.")
    if out is not None and out.suffix.lower() in _NOT_CSV:
        raise InputError(f"{out} would hold a CSV table. End the name with .csv or .csv.gz.")


def write_outputs(table: Any, draw: Any, out: Path | None, plot: Path | None) -> None:
    """Write a table, and the figure that `draw` returns when it is offered axes."""
    if out is not None:
        from meanfield.data.files.csv_text import write_csv

        write_csv(table, out)
    if plot is not None:
        from meanfield.plots.files import write_figure

        write_figure(draw, plot)
