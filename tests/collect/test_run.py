import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time

import pytest

import meanfield as mf
from collect.cli import run as verb
from meanfield.cli.main import main
from meanfield.data.child import kill_group
from meanfield.plots.pages import Page
from meanfield.report import build
from tests.collect.mock_server import TIME_OUT, MockServer
from tests.collect.scripts import STUDY
from tests.report.logs import collected


@pytest.fixture
def run(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(study, *options):
        (tmp_path / "study.toml").write_text(study)
        with pytest.raises(SystemExit) as end:
            main(["run", "study.toml", "--out", "run", *options])
        return end.value.code, *capfd.readouterr()

    return command


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.slow
def test_a_finished_folder_gains_a_report_and_a_kernel_and_loses_nothing(run, tmp_path):
    folder = collected(tmp_path / "run")
    before = contents(folder)
    (tmp_path / "collect.py").write_text("raise SystemExit(9)")
    status, out, _ = run(STUDY, "--json")
    summary, after = json.loads(out), contents(folder)
    assert (status, [*summary["missing"]], summary["scores"]["runs"]) == (0, ["backtest"], 2)
    assert [row["u"] for row in summary["conditions"]["final"]] == [0.5] * 4 + [1] * 4
    assert before.items() <= after.items()
    assert after.keys() - before.keys() == {tmp_path / summary["report"], folder / "kernel.json"}
    assert b"the fraction of the supporting passage" in after[folder / "report.html"]
    assert mf.load(summary["kernel"]).provenance["runs"] == 4

    assert run(STUDY)[1].endswith("The kernel is run/kernel.json\n")
    assert contents(folder) == after


def test_a_users_own_kernels_are_set_aside(run, tmp_path, monkeypatch):
    fitted, *mine = (mf.Logit(["T", "H"], {"stay": x}) for x in range(3))
    page = Page("", {"findings": {}, "report": "report.html"}, kernel=fitted)
    monkeypatch.setattr(build, "write_report", lambda *_, **__: page)
    monkeypatch.setattr(verb, "_collect_in_child", lambda *_: 0)
    for number, kernel in enumerate(mine, 1):
        kernel.save(tmp_path / "run/kernel.json")
        assert f"another kernel, which is now run/kernel-{number}.json" in run(STUDY)[2]
    saved = [mf.load(f"run/kernel{end}.json").coefficients["stay"] for end in ("", "-1", "-2")]
    assert saved == [0, 1, 2]


def test_a_file_that_only_shares_the_kernels_name_is_kept(run, tmp_path):
    (collected(tmp_path / "run") / "kernel.json").write_text("mine")
    status, out, err = run(STUDY)
    assert (status, out) == (2, "")
    assert "kernel.json exists and is not a kernel" in err
    assert (tmp_path / "run/kernel.json").read_text() == "mine"


def test_the_childs_one_message_is_passed_on_before_jax_is_imported(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY.replace("rounds", "ronds"))
    script = (
        "import atexit, sys; from meanfield.cli.main import main;"
        "atexit.register(lambda: print('jax' in sys.modules));"
        "main(['run', 'study.toml', '--out', 'run'])"
    )
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "False\n", 1)
    assert 'Did you mean "rounds"?' in done.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("script", "status"),
    [
        (f"time.sleep(0.3); os.kill(os.getppid(), {signal.SIGINT}); time.sleep(60)", 130),
        (f"os.kill(os.getpid(), {signal.SIGKILL})", 137),
    ],
)
def test_an_interruption_leaves_no_child_and_says_how_to_resume(run, monkeypatch, script, status):
    children, start = [], subprocess.Popen

    def stand_in(command, **options):
        children.append(start([sys.executable, "-c", f"import os, time; {script}"], **options))
        return children[-1]

    monkeypatch.setattr(subprocess, "Popen", stand_in)
    monkeypatch.setattr(verb, "_SECONDS_TO_HEAR", 0.1)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        code, out, err = run(STUDY)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert (code, out) == (status, "")
    assert "Run the same command to resume." in err
    assert children[0].returncode is not None


@pytest.fixture
def served(tmp_path):
    """Starts the command, after some lines of Python, on a server with this `fault`."""
    with contextlib.ExitStack() as stack:

        def start(fault, first=""):
            server = stack.enter_context(MockServer(model="scripted", fault=fault))
            (tmp_path / "study.toml").write_text(f'{STUDY}[engine]\nurl = "{server.url}"')
            script = (
                "import os, signal, subprocess; from meanfield.cli.main import main\n"
                f"signal.signal(signal.SIGINT, signal.default_int_handler); {first}\n"
                "main(['run', 'study.toml', '--out=run'])"
            )
            command = [sys.executable, "-c", script]
            options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
            process = subprocess.Popen(command, cwd=tmp_path, env=os.environ, **options)
            stack.enter_context(process)
            stack.callback(kill_group, process.pid)
            return server, process

        yield start


def test_killing_the_command_ends_its_child_too(served):
    asked = threading.Event()
    _, process = served(lambda body: asked.set() or TIME_OUT)
    assert asked.wait(60)
    process.kill()
    process.communicate(timeout=30)  # The child holds this pipe open while it lives.


def test_a_child_whose_parent_died_before_it_began_asks_nothing(served):
    server, process = served(lambda body: TIME_OUT, "subprocess.Popen.wait = lambda _: os._exit(9)")
    process.communicate(timeout=30)
    assert (process.returncode, server.calls) == (9, [])


@pytest.mark.parametrize(("send", "seconds"), [(os.killpg, 3.5), (os.kill, 0)])
def test_ctrl_c_waits_for_the_replies_on_their_way(served, tmp_path, send, seconds):
    """Whether it reaches the child too, as from a terminal, or the command alone."""
    asked, may_reply = threading.Event(), threading.Event()

    def slow(body):
        if "barge" in str(body):
            asked.set()
            may_reply.wait(60)

    # Where the child gets no signal of its own, there is none to wait for.
    first = "" if seconds else "import collect.cli.run as verb; verb._SECONDS_TO_HEAR = 0.05"
    server, process = served(slow, first)
    assert asked.wait(60)
    send(process.pid, signal.SIGINT)
    assert any("Saving the replies" in line for line in process.stderr)
    time.sleep(seconds)
    may_reply.set()
    assert process.wait(30) == 130
    paid = sum("barge" in str(body) for body in server.paid)
    file = next((tmp_path / "cache").rglob("*.sqlite*"))
    with contextlib.closing(sqlite3.connect(file)) as cache:
        assert cache.execute("select count(*) from replies").fetchone()[0] >= paid > 0
