"""`meanfield run`: a study in, a report out."""

import subprocess
import sys
from pathlib import Path

import typer

from collect.cli.collect import (
    CallsOption,
    CostOption,
    DryRunOption,
    OptionalOutOption,
    StudyArgument,
    TokensOption,
    collect,
)
from meanfield.cli.fit import require_replaceable
from meanfield.cli.output import JsonOption, progress
from meanfield.cli.report import REPORT, print_summary

_SECONDS_TO_STOP = 3


def run(
    study: StudyArgument = None,
    *,
    out: OptionalOutOption = None,
    dry_run: DryRunOption = False,
    max_calls: CallsOption = None,
    max_tokens: TokensOption = None,
    max_cost: CostOption = None,
    json: JsonOption = False,
) -> None:
    """Do the whole job: collect a study, fit the agents' law, and write DIR/report.html.

    Run again, it resumes an unfinished folder, and rebuilds the report of a finished one.

    \b
    Example:
      meanfield run --out runs/demo
    """
    if dry_run or out is None:
        collect(study, out=out, dry_run=dry_run, json=json)
        return
    out = out.expanduser()
    limits = {"calls": max_calls, "tokens": max_tokens, "cost": max_cost}
    budget = [f"--max-{what}={limit}" for what, limit in limits.items() if limit is not None]
    if status := _collect(study, out, budget):
        raise typer.Exit(status)

    # JAX would claim the GPU, so it is imported only now that the model has gone.
    from meanfield.report.build import write_report

    saved = out / "kernel.json"
    require_replaceable(saved)
    with progress("Analysing") as advance:
        written = write_report(out, out / REPORT, progress=advance)
    if written.kernel is not None:
        written.kernel.save(saved)
    print_summary({**written.summary, "kernel": saved if written.kernel else None}, json=json)


def _collect(study: Path | None, out: Path, options: list[str]) -> int:
    """Collect in a child process, which shows its own progress and errors. Returns its status."""
    # -P keeps a user's own collect.py, in the current folder, from being taken for the package.
    command = [sys.executable, "-P", "-m", "meanfield.cli", "collect", f"--out={out}", *options]
    arguments = [] if study is None else ["--", str(study)]
    child = subprocess.Popen([*command, *arguments], stdout=subprocess.DEVNULL)
    try:
        status = child.wait()
    except KeyboardInterrupt:
        _stop(child)
        print("Interrupted. Run the same command to resume.", file=sys.stderr)
        raise
    if status < 0:
        print(
            f"Collecting was ended by signal {-status}, as happens when memory runs out. "
            "Run the same command to resume.",
            file=sys.stderr,
        )
        return 128 - status
    return status


def _stop(child: subprocess.Popen[bytes]) -> None:
    """A terminal sends Ctrl-C to the child too, so it is given time to end by itself."""
    try:
        child.wait(_SECONDS_TO_STOP)
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        child.kill()
        child.wait()
