"""`meanfield run`: a study in, a report out."""

import os
import select
import signal
import socket
import subprocess
import sys
import threading
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from collect.cli.collect import (
    CallsOption,
    CostOption,
    DryRunOption,
    OptionalOutOption,
    PilotOption,
    QuestionsOption,
    RunCodeOption,
    SmallOption,
    StudyArgument,
    TokensOption,
    collect,
)
from meanfield.cli.fit import require_kernel_or_nothing
from meanfield.cli.main import main
from meanfield.cli.output import JsonOption, progress
from meanfield.cli.report import REPORT, print_summary
from meanfield.data.errors import notice
from meanfield.data.files.drafts import drafting

if TYPE_CHECKING:
    from meanfield.plots.pages import Saveable

_SECONDS_TO_HEAR = 1
_START = "from collect.cli.run import as_child; as_child()"


def run(
    study: StudyArgument = None,
    *,
    out: OptionalOutOption = None,
    small: SmallOption = False,
    questions: QuestionsOption = None,
    dry_run: DryRunOption = False,
    pilot: PilotOption = None,
    max_calls: CallsOption = None,
    max_tokens: TokensOption = None,
    max_cost: CostOption = None,
    run_code: RunCodeOption = False,
    json: JsonOption = False,
) -> None:
    """Do the whole job: collect a study, fit how its agents respond, and write DIR/report.html.

    The fitted kernel is saved as DIR/kernel.json. Run again, it resumes an unfinished folder, and
    rebuilds the report of a finished one. `meanfield collect -h` shows a study file.

    \b
    Examples:
      meanfield run --out runs/demo
      meanfield run placement --small --out runs/placement
    """
    # With no folder, `collect` says what is missing.
    if dry_run or pilot or out is None:
        collect(
            study,
            out=out,
            small=small,
            questions=questions,
            dry_run=dry_run,
            pilot=pilot,
            json=json,
        )
        return
    from collect.settings import expanded

    out = expanded(out)
    limits = {"calls": max_calls, "tokens": max_tokens, "cost": max_cost}
    budget = [f"--max-{what}={limit}" for what, limit in limits.items() if limit is not None]
    form = ["--small"] * small + [f"--questions={questions}"] * (questions is not None)
    if status := _collect_in_child(study, out, [*form, *budget, *["--run-code"] * run_code]):
        raise typer.Exit(status)

    # JAX would claim the GPU, so it is imported only now that the model has gone.
    from meanfield.report.build import write_report

    saved = out / "kernel.json"
    require_kernel_or_nothing(saved)
    with progress("Analysing") as advance:
        written = write_report(out, out / REPORT, progress=advance)
    if written.kernel is not None:
        _save(written.kernel, saved)
    print_summary({**written.summary, "kernel": saved if written.kernel else None}, json=json)
    if written.kernel is not None and not json:
        print(f"The kernel is {saved}")


def _save(kernel: "Saveable", path: Path) -> None:
    """Another kernel of that name may be the user's own, so it is set aside."""
    with drafting(path) as draft:
        kernel.save(draft)
        if path.exists() and path.read_bytes() != draft.read_bytes():
            names = (path.with_stem(f"{path.stem}-{number}") for number in count(1))
            aside = path.rename(next(name for name in names if not name.exists()))
            notice(f"{path} held another kernel, which is now {aside}.")


def _collect_in_child(study: Path | None, out: Path, options: list[str]) -> int:
    """Collect in a child process, which says all that it has to on stderr. Returns its status."""
    arguments = ["collect", f"--out={out}", *options, *([] if study is None else ["--", study])]
    ours, theirs = socket.socketpair()
    with ours, theirs:
        # -P keeps a user's own collect.py, in the current folder, from being taken for the package.
        command = [sys.executable, "-P", "-c", _START, theirs.fileno(), *arguments]
        child = subprocess.Popen([*map(str, command)], stdout=2, pass_fds=[theirs.fileno()])
        try:
            status = child.wait()
        except KeyboardInterrupt:
            _stop(child, ours)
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


def as_child() -> None:
    """The child's command line, whose first argument is a socket to its parent.

    It writes there each signal that it handles. It ends when the socket does, which is when the
    parent does, or it would go on spending unseen.
    """
    parent = socket.socket(fileno=int(sys.argv[1]))
    parent.set_inheritable(False)
    parent.setblocking(False)
    signal.set_wakeup_fd(parent.fileno(), warn_on_full_buffer=False)

    def follow() -> None:
        select.select([parent], [], [])
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=follow, daemon=True).start()
    main(sys.argv[2:])


def _stop(child: subprocess.Popen[bytes], its_signals: socket.socket) -> None:
    """Wait while the child saves the replies that are on their way, or for a second Ctrl-C."""
    try:
        # A terminal interrupts the child too, and one more would tell it to give those replies up.
        if not select.select([its_signals], [], [], _SECONDS_TO_HEAR)[0]:
            child.send_signal(signal.SIGINT)
        child.wait()
    except KeyboardInterrupt:
        child.kill()
        child.wait()
