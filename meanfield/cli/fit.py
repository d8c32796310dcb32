"""The `fit` command."""

from pathlib import Path
from typing import Annotated

import typer

from meanfield.cli.output import JsonOption, print_json, spinner


def fit(
    log: Annotated[
        Path, typer.Argument(metavar="LOG", help="A run folder, transitions or answers table.")
    ],
    edges: Annotated[
        str | None,
        typer.Option(metavar="FILE|complete", help="Who speaks to whom, for an answers table."),
    ] = None,
    terms: Annotated[
        list[str] | None,
        typer.Option(metavar="TERM,…", help="The terms to fit. By default, what the log supports."),
    ] = None,
    effects: Annotated[
        str,
        typer.Option(
            metavar="question|none|auto",
            help="Whether questions differ. With auto, they do unless --terms is given.",
        ),
    ] = "auto",
    states: Annotated[
        str | None, typer.Option(metavar="STATE,…", help="The states, the baseline last.")
    ] = None,
    probabilities: Annotated[
        bool,
        typer.Option(
            "--probabilities/--answers",
            help="Fit the model's probabilities, where logged, or the answers drawn from them.",
        ),
    ] = True,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the kernel here.")] = None,
    json: JsonOption = False,
) -> None:
    """Learn how one agent responds to what it hears.

    \b
    Examples:
      meanfield fit runs/demo --out kernel.json
      meanfield fit answers.csv --edges complete --terms "to=T,stay,share"
    """
    with spinner("Reading the log"):
        from meanfield.data.log import read_log

        if out is not None:
            require_replaceable(out)
        read = read_log(log, edges=edges, states=None if states is None else _split([states]))
    with spinner("Fitting"):
        from meanfield.inference.fit import fit as fit_log

        named = _split(terms) if terms else None
        result = fit_log(read, named, effects=effects, probabilities=probabilities)
    if out is not None:
        result.kernel.save(out)
    if json:
        kernel = result.kernel.to_dict()
        print_json({"loglik": result.loglik, "summary": result.summary(), "kernel": kernel})
    else:
        print(result if out is None else f"{result}\nSaved the kernel to {out}")


def _split(lists: list[str]) -> list[str]:
    return [item.strip() for text in lists for item in text.split(",") if item.strip()]


def require_replaceable(out: Path) -> None:
    """An earlier kernel may be replaced; a log or any other file may not."""
    from meanfield.data.errors import InputError
    from meanfield.kernels.files import load

    if out.exists():
        try:
            load(out)
        except InputError:
            raise InputError(
                f"{out} exists and is not a kernel. Move it, or choose another --out."
            ) from None
