"""The `fit` command."""

from pathlib import Path
from typing import Annotated

import typer

from meanfield.cli import logs
from meanfield.cli.options import EdgeOptions, with_options
from meanfield.cli.output import JsonOption, print_json, spinner


@with_options
def fit(
    of_edges: EdgeOptions,
    log: logs.LogArgument,
    truth: logs.TruthOption = None,
    edges: logs.EdgesOption = None,
    log_clock: logs.LogClockOption = None,
    terms: logs.TermsOption = None,
    effects: Annotated[
        str,
        typer.Option(
            metavar="question|fixed|none|auto",
            help="Whether questions differ. With auto, they do wherever agents hear others. none "
            "pools them. With fixed, the errors hold for the log's own questions only.",
        ),
    ] = "auto",
    ridge: Annotated[
        float | None, typer.Option(min=0, help="Shrink all terms but the intercepts.")
    ] = None,
    kind: Annotated[
        str, typer.Option(metavar="logit|table|nested|mixed|neural", help="The kind of kernel.")
    ] = "logit",
    by: Annotated[
        str | None, typer.Option(metavar="TRAIT,…", help="The traits that a table tells apart.")
    ] = None,
    nest: Annotated[
        list[str] | None,
        typer.Option(metavar="STATE,…", help="Similar states, for a nested logit. Repeatable."),
    ] = None,
    random: Annotated[
        str | None,
        typer.Option(metavar="TERM,…", help="Terms that differ between agents, in a mixed logit."),
    ] = None,
    embeddings: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A vector for each question, for a neural kernel."),
    ] = None,
    states: logs.StatesOption = None,
    columns: logs.ColumnsOption = None,
    leading_wrong: logs.LeadingWrongOption = False,
    probabilities: logs.ProbabilitiesOption = True,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the kernel here.")] = None,
    json: JsonOption = False,
) -> None:
    """Learn how one agent responds to what it hears.

    That is the kernel, which sweep and plan need. Where the truth is known, an answer's state
    is T (right), H (wrong) or D (does not know). Coefficients are log-odds: to=T is the pull of
    the truth, stay that of the agent's last answer, and share that of its neighbours' answers.

    \b
    Examples:
      meanfield fit runs/demo --out kernel.json
      meanfield fit answers.csv --edges complete --terms "to=T,stay,share"
      meanfield fit answers.csv --edges complete --kind nested --nest H,D --effects none
    """
    with spinner("Reading the log"):
        if out is not None:
            require_kernel_or_nothing(out)
        read = logs.open_log(
            log, edges, states, columns, leading_wrong, of_edges.reading(), truth, log_clock
        )
    with spinner("Fitting"):
        from meanfield.inference.fit import fit as fit_log

        result = fit_log(
            read,
            logs.parse_terms(terms),
            effects=effects,
            probabilities=probabilities,
            ridge=ridge,
            kind=kind,
            by=None if by is None else logs.split(by),
            nests=[logs.split(text) for text in nest] if nest else None,
            random=None if random is None else logs.split(random),
            embeddings=embeddings,
        )
        # A table's model of real options is sampled only if it is to be kept.
        kernel = result.kernel.to_dict() if json else None
        if out is not None:
            result.kernel.save(out)
    if json:
        print_json({"loglik": result.loglik, "summary": result.summary(), "kernel": kernel})
    else:
        print(result if out is None else f"{result}\nSaved the kernel to {out}")


def require_kernel_or_nothing(out: Path) -> None:
    """An earlier kernel may be replaced; a log or any other file may not."""
    from meanfield.data.errors import InputError
    from meanfield.kernels.files import load

    if out.exists():
        try:
            load(out.absolute())
        except InputError:
            raise InputError(
                f"{out} exists and is not a kernel. Move it, or choose another --out."
            ) from None
