"""`meanfield probe`: a study in, and a log of chosen neighbourhoods out."""

from enum import StrEnum
from typing import Annotated

import typer

from collect.cli.collect import (
    OutOption,
    QuestionsOption,
    RunCodeOption,
    SmallOption,
    StudyArgument,
    asking_models,
)
from meanfield.cli.output import JsonOption, print_json, progress


class Strategy(StrEnum):
    UNCERTAIN = "uncertain"
    RANDOM = "random"


def probe(
    study: StudyArgument = None,
    *,
    out: OutOption,
    small: SmallOption = False,
    questions: QuestionsOption = None,
    calls: Annotated[int, typer.Option(metavar="N", help="The most model calls to make.")] = 300,
    strategy: Annotated[
        Strategy, typer.Option(help="Ask what the posterior is least sure of, or at random.")
    ] = Strategy.UNCERTAIN,
    seed: Annotated[int, typer.Option(metavar="N", help="One seed gives one log.")] = 0,
    run_code: RunCodeOption = False,
    json: JsonOption = False,
) -> None:
    """Measure how agents choose by asking about chosen neighbourhoods, and run no network.

    The folder is an ordinary log. An interrupted probe resumes when it is run again.
    `meanfield collect -h` shows a study file.

    \b
    Example:
      meanfield probe study.toml --out runs/probe --calls 300
      meanfield fit runs/probe --out kernel.json
      meanfield sweep kernel.json runs/probe
    """
    from collect.probing.protocol import probe_study
    from collect.protocols.files import of_a_network, read_study
    from collect.runner.printouts import spent_in, unanswered
    from collect.settings import expanded

    settings = of_a_network(read_study(study, small=small, questions=questions), "A probe")
    with asking_models(), progress("Probing") as advance:
        run = probe_study(
            settings,
            expanded(out),
            calls,
            strategy=strategy.value,
            seed=seed,
            run_code=run_code,
            progress=advance,
        )
    made, covered = (run.manifest["probed"][key] for key in ("calls", "covered"))
    spent = spent_in(run.path)
    missing = unanswered(run.transitions["status"])
    if json:
        counts = {"calls": made, "decisions": run.decisions, "covered": covered, "missing": missing}
        print_json({"folder": out, "strategy": strategy.value, **counts, "spent": vars(spent)})
        return
    print(f"{out}: {made:,} calls, of which {spent.calls:,} reached a model.")
    print(f"They cover the situations of about {covered:.0%} of the study's decisions.")
    if missing:
        print(f"Missing: {', '.join(f'{n:,} {status}' for status, n in missing.items())}.")
