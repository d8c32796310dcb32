"""The `report` command."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from meanfield.cli import logs
from meanfield.cli.output import JsonOption, print_json, progress

REPORT = "report.html"


def report(
    log: logs.LogArgument,
    edges: logs.EdgesOption = None,
    states: logs.StatesOption = None,
    columns: logs.ColumnsOption = None,
    leading_wrong: logs.LeadingWrongOption = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Where to write it. By default report.html, in the run folder or else here.",
        ),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Write one HTML page on a log: forecasts, the agents' law, equilibria and the network.

    \b
    Examples:
      meanfield report runs/demo
      meanfield report answers.csv --edges complete --out debates.html
    """
    from meanfield.report.build import write_report

    log = log.expanduser()
    out = out or (log / REPORT if log.is_dir() else Path(REPORT))
    with progress("Analysing") as advance:
        reading = logs.reading(states, columns, leading_wrong)
        written = write_report(log, out.expanduser(), edges=edges, progress=advance, **reading)
    print_summary(written.summary, json=json)


def print_summary(summary: Mapping[str, Any], *, json: bool) -> None:
    """Print a report's findings and where it is."""
    if json:
        print_json(summary)
    else:
        for topic, finding in summary["findings"].items():
            print(f"{topic.capitalize()}: {finding}\n")
        print(f"The report is {summary['report']}")
