"""The `backtest` command."""

from typing import Annotated

import typer

from meanfield.cli import logs, scenario
from meanfield.cli.options import EdgeOptions, with_options
from meanfield.cli.output import JsonOption, print_json, print_table, progress, spinner


@with_options
def backtest(
    of_edges: EdgeOptions,
    log: logs.LogArgument,
    truth: logs.TruthOption = None,
    edges: logs.EdgesOption = None,
    log_clock: logs.LogClockOption = None,
    train: Annotated[int, typer.Option(min=1, help="Transitions of each run to learn from.")] = 150,
    methods: Annotated[
        str, typer.Option(metavar="METHOD,…", help="The forecasters to compare.")
    ] = "persistence,paper-table,paper-logit,best",
    states: logs.StatesOption = None,
    columns: logs.ColumnsOption = None,
    leading_wrong: logs.LeadingWrongOption = False,
    seed: Annotated[int, typer.Option(min=0, help="For the simulated runs.")] = 0,
    out: scenario.OutOption = None,
    json: JsonOption = False,
) -> None:
    """Learn from the start of each run, forecast the rest of it, and score the forecasts.

    \b
    Example:
      meanfield backtest runs/demo --train 150 --out scores.csv
    """
    scenario.check_outputs(out, None)
    with spinner("Reading the log"):
        from meanfield.forecasting.backtest import backtest as test_methods
        from meanfield.forecasting.backtest import by_method

        read = logs.open_log(
            log, edges, states, columns, leading_wrong, of_edges.reading(), truth, log_clock
        )
    with progress("Forecasting") as advance:
        table = test_methods(read, train, methods=logs.split(methods), seed=seed, progress=advance)
    scenario.write_outputs(table, None, out, None)
    if json:
        print_json({"methods": by_method(table), "runs": table})
    else:
        runs = table["run"].nunique()
        heading = f"Means over {runs:,} run{'s' * (runs != 1)} (--out or --json gives each run)"
        print_table(by_method(table), heading)
