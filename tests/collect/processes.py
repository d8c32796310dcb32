"""Which processes a test has started, and whether they have ended."""

import os
import subprocess
import sys
import time

import psutil


def collecting(folder, model, engine):
    """`meanfield collect --json` on the small study, with this [engine] table and no cache."""
    # Not at the top: each replica and child imports this module, and should start quickly.
    from tests.collect.scripts import STUDY

    folder.mkdir(exist_ok=True)
    study = folder / "study.toml"
    study.write_text(STUDY.replace("scripted", model) + f"\n[engine]\n{engine}\n")
    command = [sys.executable, "-m", "meanfield.cli", "collect", study, "--out", folder / "run"]
    variables = {**os.environ, "MEANFIELD_CACHE": str(folder / "cache")}
    return subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE, env=variables)


def descendants(pid=None):
    return set(psutil.Process(pid).children(recursive=True))


def survivors(processes, seconds=30):
    """Those that still run after `seconds`. An orphan that nobody has reaped holds nothing."""
    deadline = time.monotonic() + seconds
    while (alive := [each for each in processes if _runs(each)]) and time.monotonic() < deadline:
        time.sleep(0.05)
    return alive


def _runs(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
