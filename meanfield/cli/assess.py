"""The `assess` command."""

from pathlib import Path
from typing import Annotated

import typer

from meanfield.cli import logs
from meanfield.cli.options import EdgeOptions, with_options
from meanfield.cli.output import JsonOption, print_json, spinner


@with_options
def assess(
    of_edges: EdgeOptions,
    log: logs.LogArgument,
    truth: logs.TruthOption = None,
    edges: logs.EdgesOption = None,
    log_clock: logs.LogClockOption = None,
    states: logs.StatesOption = None,
    columns: logs.ColumnsOption = None,
    tables: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write the tables here, as CSV.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For what is simulated.")] = 0,
    json: JsonOption = False,
) -> None:
    """Say whether debate beats a vote, when to stop, who sabotages, and who conforms.

    \b
    Examples:
      meanfield assess spans.jsonl --truth truths.csv
      meanfield assess answers.csv --edges complete --tables tables
    """
    with spinner("Assessing"):
        from meanfield.assessment import result, wording
        from meanfield.report.csv_files import require_vacant, write_tables

        if tables is not None:
            require_vacant(tables := tables.expanduser(), result.TABLES)
        read = logs.open_log(
            log, edges, states, columns, False, of_edges.reading(), truth, log_clock
        )
        found = result.assess(read, seed=seed)
        findings = found.findings()
    if tables is not None:
        write_tables(found.tables(), tables)
    if json:
        print_json({"findings": {topic: str(x) for topic, x in findings.items()}, **found.tables()})
    else:
        print(wording.as_text(findings))
