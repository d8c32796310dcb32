"""The `report` command."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from meanfield.cli import logs
from meanfield.cli.options import EdgeOptions, with_options
from meanfield.cli.output import JsonOption, print_json, print_table, progress
from meanfield.data.errors import InputError

REPORT = "report.html"


@with_options
def report(
    of_edges: EdgeOptions,
    log: logs.LogArgument,
    truth: logs.TruthOption = None,
    edges: logs.EdgesOption = None,
    log_clock: logs.LogClockOption = None,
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
    tables: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also write the report's tables here, as CSV."),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Write one HTML page on a log: the answers of assess, its conditions, and forecasts.

    \b
    Examples:
      meanfield report runs/demo
      meanfield report runs/placement --tables tables
      meanfield report answers.csv --edges complete --out debates.html
    """
    from meanfield.assessment.result import TABLES as ANSWERS
    from meanfield.data.protocols import protocol_at
    from meanfield.report.build import PAGES, write_report
    from meanfield.report.comparison import TABLES
    from meanfield.report.csv_files import require_vacant, write_tables

    log = log.expanduser()
    out = out or (log / REPORT if log.is_dir() else Path(REPORT))
    if tables is not None:
        require_vacant(
            tables := tables.expanduser(), (*TABLES, *ANSWERS) * (protocol_at(log) not in PAGES)
        )
    with progress("Analysing") as advance:
        reading = logs.reading(states, columns, leading_wrong) | vars(of_edges)
        reading |= {"truth": truth, "clock": log_clock}
        written = write_report(log, out.expanduser(), edges=edges, progress=advance, **reading)
    if tables is not None:
        if not written.tables:
            missing = written.summary.get("missing", {})
            why = missing.get("conditions") or missing.get("observed", "It has only one condition.")
            raise InputError(f"{out} is written, but {log} gives no tables. {why}")
        write_tables(written.tables, tables)
    print_summary(written.summary, json=json)


def print_summary(summary: Mapping[str, Any], *, json: bool) -> None:
    """Print a report's findings and where it is."""
    if json:
        print_json(summary)
    else:
        for topic, finding in summary["findings"].items():
            print(f"{topic.capitalize()}: {finding}\n")
        if compared := summary.get("conditions"):
            from meanfield.report.comparison import headline

            title, rows = headline(compared["final"])
            print_table(rows.round(3), title)
            for arm, note in summary["arm_notes"].items():
                print(f"The study says of {arm}: {note}")
            print()
        print(f"The report is {summary['report']}")
