"""The `aci` command."""

from pathlib import Path
from typing import Annotated

import typer

from meanfield.cli import logs, scenario
from meanfield.cli.output import JsonOption, print_json, print_table, progress, spinner
from meanfield.data.errors import InputError

_TITLES = {
    "loadings": "Loadings of the one-factor model, and of the first exploratory factor",
    "validity": "Each task's correlation with the ACI of the others",
    "individuals": "Each model alone",
    "regression": "Standardised regression of ACI, with jackknife errors by pair",
    "importances": "Importances in a random forest",
    "new_groups": "Prediction for new groups",
    "new_tasks": "Each held-out task's correlation with its predictions",
}


def aci(
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="A row for each group, or a run folder.")
    ],
    tasks: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME,…", help="The columns of scores. By default, all that look so."),
    ] = None,
    columns: Annotated[
        str | None,
        typer.Option(metavar="models=members,…", help="What the table calls each column."),
    ] = None,
    extraction: Annotated[
        str,
        typer.Option(
            metavar="ml|paper", help="Weight tasks by one-factor or exploratory loadings."
        ),
    ] = "ml",
    congruence: Annotated[
        str,
        typer.Option(
            metavar="zero|drop",
            help="Where skill congruence is undefined: take 0, or leave the group out.",
        ),
    ] = "zero",
    draws: Annotated[int, typer.Option(help="Bootstrap resamples.")] = 1000,
    repeats: Annotated[int, typer.Option(help="Random halvings, to test predictions.")] = 3,
    trees: Annotated[int, typer.Option(help="In each random forest.")] = 30,
    seed: Annotated[int, typer.Option(help="Of the resamples, halves and forests.")] = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each group's ACI as CSV.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write an HTML page with the figures.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Measure groups' collective intelligence (ACI), and what in their design predicts it.

    Scores alone give the factor analysis. The columns models, adjacency and rounds, with a row
    for each model alone, also give the regression and the predictions.

    \b
    Examples:
      meanfield aci scores.csv --tasks math,code,chess,writing
      meanfield aci runs/groups --report aci.html
    """
    table, out = table.expanduser(), out and out.expanduser()
    report = report and report.expanduser()
    scenario.check_outputs(out, None, report if report == out else None)
    from meanfield.analyses.aci.analysis import AciOptions, examine
    from meanfield.plots.pages import require_replaceable, write_page

    options = AciOptions(extraction, congruence, draws, repeats, trees, seed)
    if report:
        require_replaceable(report, "--report")
    names, renamed = (
        ",".join(tasks) if tasks else None,
        logs.reading(None, columns, False)["columns"],
    )
    with progress("Analysing") as advance:
        scores, found, notices = examined = examine(table, options, advance, names, renamed)
    if report:
        from meanfield.analyses.aci.page import render

        with spinner("Drawing"):
            write_page(report, render(table, examined).html, "--report")
    if isinstance(found, InputError):
        if not json:
            print_table(scores.by_task(), "The groups' scores:")
        raise InputError(f"{found} The scores are in {report}." if report else str(found))
    scenario.write_outputs(found.to_frame().reset_index(), None, out, None)
    if json:
        print_json(found.to_dict() | {"notices": notices, "report": report})
        return
    print(found)
    for name, part in found.tables().items():
        if name in _TITLES:
            print_table(part.round(3), f"\n{_TITLES[name]}:")
    if report:
        print(f"\nThe report is {report}")
