"""The `posterior` command."""

from pathlib import Path
from typing import Annotated

import typer

from meanfield.cli import logs, scenario
from meanfield.cli.fit import require_kernel_or_nothing
from meanfield.cli.options import EdgeOptions, with_options
from meanfield.cli.output import JsonOption, print_json, progress, spinner
from meanfield.data.errors import InputError


@with_options
def posterior(
    of_edges: EdgeOptions,
    log: logs.LogArgument,
    truth: logs.TruthOption = None,
    edges: logs.EdgesOption = None,
    log_clock: logs.LogClockOption = None,
    terms: logs.TermsOption = None,
    effects: logs.EffectsOption = "auto",
    pool: Annotated[
        str,
        typer.Option(
            metavar="COLUMN|none|auto",
            help="A column whose values differ. With auto, model does unless a term names it.",
        ),
    ] = "auto",
    states: logs.StatesOption = None,
    columns: logs.ColumnsOption = None,
    leading_wrong: logs.LeadingWrongOption = False,
    probabilities: logs.ProbabilitiesOption = True,
    draws: Annotated[int, typer.Option(help="How many kernels to draw in all.")] = 2000,
    chains: Annotated[int, typer.Option(help="How many chains share that work.")] = 4,
    warmup: Annotated[int, typer.Option(help="Each chain's steps of tuning.")] = 200,
    acceptance: Annotated[
        float, typer.Option(help="Nearer 1 is slower, and diverges less.")
    ] = 0.85,
    seed: Annotated[int, typer.Option(help="Fixes the draws.")] = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the draws as a batch of kernels.")
    ] = None,
    question: Annotated[
        str | None, typer.Option(help="Save this question's draws, not the median one's.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="Save this model's draws, not the median one's.")
    ] = None,
    thin: Annotated[int | None, typer.Option(min=1, help="Save only this many draws.")] = None,
    checks: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every predictive check as CSV.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw those checks as PNG, SVG or PDF.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Draw the kernels that a log leaves plausible, and check where they fail.

    It prints each coefficient's 95% interval, R-hat and effective sample size, and then posterior
    predictive checks by round, degree, question and model.

    \b
    Examples:
      meanfield posterior runs/demo --out draws.json --thin 200
      meanfield posterior answers.csv --edges complete --plot checks.pdf --checks checks.csv
    """
    if out is None and (question, model, thin) != (None, None, None):
        raise InputError("--question, --model and --thin choose the draws to save. Give --out too.")
    scenario.check_outputs(checks, plot)
    if out is not None and out in (checks, plot):
        raise InputError(f"{out} is named for two outputs. Give each its own file.")
    with spinner("Reading the log"):
        from meanfield.inference.posterior.sampling import posterior as sample

        if out is not None:
            require_kernel_or_nothing(out)
        read = logs.open_log(
            log, edges, states, columns, leading_wrong, of_edges.reading(), truth, log_clock
        )
    with progress("Sampling") as report:
        result = sample(
            read,
            logs.parse_terms(terms),
            effects=effects,
            pool=pool,
            probabilities=probabilities,
            draws=draws,
            chains=chains,
            warmup=warmup,
            acceptance=acceptance,
            seed=seed,
            progress=report,
        )
    with spinner("Checking the fit"):
        check = result.check()
    # Printed first, so that a misspelt question does not cost the result.
    if json:
        found = {"passed": check.passed, "sentences": check.sentences, "failures": check.failures}
        print_json({"summary": result.summary(), "divergences": result.divergences, "check": found})
    else:
        print(result)
        with spinner("Sampling the model over real options"):
            options = result.options
        if options:
            table = options.summary().to_string(float_format="{:.2f}".format, index_names=False)
            print(f"\nOver each question's real options, as forecasts and plans run it:\n{table}")
        print(f"\n{check}")
    scenario.write_outputs(check.to_frame(), lambda _: check.plot(), checks, plot)
    if out is not None:
        result.kernel_for(question, model, draws=thin).save(out)
        if not json:
            print(f"Saved the draws to {out}")
