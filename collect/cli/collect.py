"""`meanfield collect`: a study in, a run folder out."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from meanfield.cli.output import JsonOption, print_json, print_table, progress, spinner
from meanfield.data.errors import InputError

if TYPE_CHECKING:
    from collect.study.base import AbstractStudy

STOPPED = 3

StudyArgument = Annotated[
    Path | None,
    typer.Argument(
        metavar="STUDY",
        help="A study's TOML file, or a name that `meanfield experiments` lists. Without it, the "
        "bundled study.",
    ),
]
SmallOption = Annotated[
    bool, typer.Option("--small", help="The study's small form, as its table [small] gives it.")
]
QuestionsOption = Annotated[
    Path | None,
    typer.Option("--questions", metavar="FILE", help="Ask these in place of the study's own."),
]
_OUT = typer.Option("--out", metavar="DIR", help="The run folder: new, empty, or to resume.")
OutOption = Annotated[Path, _OUT]
OptionalOutOption = Annotated[Path | None, _OUT]
DryRunOption = Annotated[
    bool, typer.Option("--dry-run", help="Ask no model: estimate the calls, tokens and cost.")
]
PilotOption = Annotated[
    Path | None,
    typer.Option(
        "--pilot",
        metavar="DIR|KERNEL",
        help="With --dry-run: the smallest differences that the study can detect, judged from "
        "this smaller run or this kernel.",
    ),
]
CallsOption = Annotated[
    int | None,
    typer.Option("--max-calls", min=0, metavar="N", help="Stop before the folder has taken more."),
]
TokensOption = Annotated[
    int | None, typer.Option("--max-tokens", min=0, metavar="N", help="The same, in tokens.")
]
CostOption = Annotated[
    float | None,
    typer.Option("--max-cost", min=0, metavar="X", help="The same, at the study's prices."),
]
RunCodeOption = Annotated[
    bool,
    typer.Option(
        "--run-code", help="Import a study's functions, and run code that models write. No sandbox."
    ),
]


def collect(
    study: StudyArgument = None,
    *,
    out: OptionalOutOption = None,
    small: SmallOption = False,
    questions: QuestionsOption = None,
    dry_run: DryRunOption = False,
    pilot: PilotOption = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only check that the model can do the task.")
    ] = False,
    max_calls: CallsOption = None,
    max_tokens: TokensOption = None,
    max_cost: CostOption = None,
    run_code: RunCodeOption = False,
    json: JsonOption = False,
) -> None:
    """Run LLM agents as a network, a debate, a review or groups, and log every decision.

    An interrupted study resumes when it is collected into the same folder again. The exit status
    is 3 if it stopped at its budget, or because a server could not go on.

    \b
    A study.toml for an OpenAI-compatible server (without [engine], the model runs here):
      model = "my-model"
      questions = "questions.csv"  # columns: question,truth,falsehood,supporting,misleading
      u = [0, 0.5, 1]              # how much of the supporting passage an agent sees
      graph = {family = "file", path = "edges.csv", undirected = true}
      [engine]
      url = "http://localhost:8000/v1"
      prices = {input = 0.15, output = 0.6}  # per million tokens
      # key_variable = "MY_KEY"              # where the environment holds a key

    \b
    Example:
      meanfield collect study.toml --dry-run
      meanfield collect study.toml --out runs/mine --max-cost 20
      meanfield collect placement --small --out runs/placement
    """
    from collect.protocols.files import arm_notes, read_study
    from collect.settings import expanded

    if dry_run and check:
        raise InputError("--check asks the model, and --dry-run does not. Give one of them.")
    if pilot and not dry_run:
        raise InputError("--pilot is read only by a dry run. Add --dry-run.")
    if out is None and not (dry_run or check):
        raise InputError("--out is missing. Name the run folder, as in --out runs/mine.")
    out = out and expanded(out)
    settings = read_study(study, small=small, questions=questions)
    settings = with_budget(settings, calls=max_calls, tokens=max_tokens, cost=max_cost)
    with asking_models():
        if check:
            _check(settings, json, run_code)
        elif dry_run or out is None:
            _estimate(settings, out, pilot, json)
        else:
            # What was predicted for a study's own questions need not hold for others.
            notes = {} if questions else arm_notes(study, small=small)
            _collect(settings, notes, out, json, run_code)


@contextlib.contextmanager
def asking_models() -> Iterator[None]:
    """Turn a clean stop into its one message and exit status."""
    from collect.engines.base import StoppedError

    # Torch's threads spin as they wait, which is many times slower once other work wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        yield
    except StoppedError as error:
        print(error, file=sys.stderr)
        raise typer.Exit(STOPPED) from None


def with_budget(study: "AbstractStudy", **limits: float | None) -> "AbstractStudy":
    """The study, with the command line's limits in place of its own."""
    given = {what: limit for what, limit in limits.items() if limit is not None}
    if any(map(math.isnan, given.values())):
        raise InputError("--max-cost is not a number. Give one, such as 20.")
    return study.model_copy(update={"budget": study.budget.model_copy(update=given)})


def _collect(
    study: "AbstractStudy", notes: dict[str, str], out: Path, json: bool, run_code: bool
) -> None:
    from collect.protocols.catalogue import protocol_for
    from collect.runner.printouts import in_words, spent_in
    from collect.runner.running import run

    protocol = protocol_for(study)
    with progress("Collecting") as advance:
        run(protocol, out, progress=advance, run_code=run_code, notes=notes)
    (data, counts, lines, tables), spent = protocol.printout(out), spent_in(out)
    if json:
        print_json({"folder": out, **data, "spent": vars(spent)})
        return
    print(f"{out}: {counts}.", in_words(spent), *lines, sep="\n")
    for title, table in tables.items():
        print_table(table, title)


def _estimate(study: "AbstractStudy", out: Path | None, pilot: Path | None, json: bool) -> None:
    from collect.pilots import SMALL, power
    from collect.protocols.catalogue import estimate

    with progress("Estimating") as advance:
        detected = {"power": power(study, pilot)} if pilot else {}
        table = estimate(study, out, progress=advance)
    totals = {name: column.sum(skipna=False) for name, column in table.items()}
    if json:
        print_json({**totals, "models": table, **detected})
        return
    print_table(table, "Still to pay for, if agents answer at random:")
    print("Unshared: if no two agents had the same prompt, and every reply ran to its limit.")
    if (table["cost"].isna() & (table["prompt_tokens"] > 0)).any():
        print("For a cost, give [engine] prices per million tokens: {input = 0.4, output = 1.6}.")
    if not pilot:
        print("For the differences that it can detect, add --pilot with a smaller run's folder.")
        return
    print_table(
        detected["power"], "The pilot's differences, and the least that this study detects:"
    )
    print(
        f"That is with 80% power at the 5% level. Those questions and seeds would detect {SMALL}."
    )


def _check(study: "AbstractStudy", json: bool, run_code: bool) -> None:
    from collect.protocols.files import of_a_network
    from collect.protocols.network.protocol import check_study

    network = of_a_network(study, "--check", "Try it with --max-calls instead.")
    with spinner("Checking"):
        table = check_study(network, run_code=run_code)
    if json:
        print_json({"models": table})
    else:
        print_table(table, "Right when given support, moved by neighbours, and replies answered:")
