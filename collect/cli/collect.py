"""`meanfield collect`: a study in, a run folder out."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from meanfield.cli.output import JsonOption, print_json, print_table, progress

if TYPE_CHECKING:
    import pandas as pd

    from meanfield.data.runs import Run

StudyArgument = Annotated[
    Path | None,
    typer.Argument(metavar="STUDY", help="A study's TOML file. Without it, the bundled study."),
]
OutOption = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="The run folder: new, empty, or to resume.")
]


def collect(study: StudyArgument = None, *, out: OutOption, json: JsonOption = False) -> None:
    """Run a network of LLM agents and log every decision.

    An interrupted study resumes when it is collected into the same folder again.

    \b
    Example:
      meanfield collect study.toml --out runs/mine
    """
    from collect.studies.files import read_study
    from collect.studies.runner import run_study

    # Torch's threads spin as they wait, which is many times slower once other work wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    settings = read_study(study)
    with progress("Collecting") as advance:
        run = run_study(settings, out.expanduser(), progress=advance)
    runs, decisions = run.agents["run"].nunique(), len(run.transitions)
    prompts, shares = run.messages["prompt"].nunique(), _final_shares(run)
    if json:
        counts = {"runs": runs, "decisions": decisions, "distinct_prompts": prompts}
        print_json({"folder": out, **counts, "final_shares": shares})
    else:
        print(f"{out}: {runs} runs, {decisions} decisions, {prompts} distinct prompts.")
        print_table(shares, "Final share of each state, over all questions and seeds:")


def _final_shares(run: "Run") -> "pd.DataFrame":
    last = run.transitions.drop_duplicates(["run", "agent"], keep="last")
    shares = last.groupby("u")["to"].value_counts(normalize=True).unstack(fill_value=0.0)
    return shares.reindex(columns=run.manifest["states"], fill_value=0.0).rename_axis(columns=None)
