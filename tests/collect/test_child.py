"""The process that holds vLLM, with a scripted engine in its place."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from functools import partial

import pytest

from collect import Request, ScriptedEngine
from meanfield import InputError
from meanfield.data import child as holder
from meanfield.data.child import Child, ChildError
from tests.collect.processes import descendants, survivors

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="vLLM does not run on Windows")

REQUESTS = [Request(f"prompt {n}", ("salt", "wool")) for n in range(600)]
COLLECTOR = """
from tests.collect.test_child import *
list(start().ask("score", [Request("helper", ()), Request("hang", ())]))
"""


def script(prompt):
    if prompt == "print":
        os.write(1, b"loading\n")
    if prompt == "helper":
        subprocess.Popen(["sleep", "600"])
    if prompt == "hang":
        holder._SECONDS_TO_END = 1  # Work that hangs makes no use of a longer grace.
        os.write(2, b"busy\n")
        time.sleep(600)
    if prompt == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if error := {"input": InputError, "memory": MemoryError}.get(prompt):
        raise error("It is\nso.")
    return {"salt": len(prompt), "wool": 2}


def start():
    return Child(partial(ScriptedEngine, script), os.environ)


def test_it_answers_in_pieces_keeps_off_stdout_and_leaves_no_process(capfd):
    before = descendants()
    with contextlib.closing(start()) as child:
        assert list(child.ask("score", REQUESTS)) == list(ScriptedEngine(script).score(REQUESTS))
        next(child.ask("score", [Request("print", ()), Request("helper", ())]))
        assert child.idle
        started = descendants() - before
    assert len(started) == 2
    assert not survivors(started)
    assert capfd.readouterr() == ("", "loading\n")


@pytest.mark.parametrize(
    ("prompt", "kind", "message"),
    [
        ("input", InputError, "^It is\nso.$"),
        ("memory", ChildError, "^It is so$"),
        ("kill", ChildError, "ended by signal 9"),
    ],
    ids=["input", "memory", "kill"],
)
def test_a_failure_comes_after_the_replies_that_were_made(prompt, kind, message):
    child, pieces = start(), []
    with pytest.raises(kind, match=message):
        pieces.extend(child.ask("score", [*REQUESTS, Request(prompt, ())]))
    assert sum(map(len, pieces)) == 512
    assert not child.idle


def test_work_that_nobody_waits_for_is_ended():
    before = descendants()
    child = start()
    pieces = child.ask("score", [*REQUESTS, Request("hang", ())])
    next(pieces)
    started = descendants() - before
    pieces.close()
    assert started
    assert not survivors(started)


def test_a_busy_child_and_its_helpers_end_with_a_killed_parent():
    with subprocess.Popen([sys.executable, "-c", COLLECTOR], stderr=subprocess.PIPE) as collector:
        said = collector.stderr.readline()
        started = descendants(collector.pid)
        collector.kill()
    assert (said, len(started)) == (b"busy\n", 2)
    assert not survivors(started)
