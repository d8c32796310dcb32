import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from meanfield import InputError, SolverError
from meanfield.cli import main as command
from meanfield.cli import output
from meanfield.cli.output import print_json, print_table, progress
from meanfield.data.errors import notice

VERBS = command._verbs()
FAILURES = {
    "memory": MemoryError(),
    "device": RuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 4000000000000 bytes."),
    "disk": OSError(28, "No space left on device", "out.csv"),
    "home": RuntimeError("Could not determine home directory."),
    "bug": KeyError("ours"),
}
NO_MEMORY = "Memory ran out. Ask for less at once, such as fewer agents, replicas or times."


def behave(how: str) -> None:
    """A plug-in verb."""
    if how == "notice":
        notice("Dropped [red]one[/red] edge.")
        return
    if how in FAILURES:
        raise FAILURES[how]
    errors = {"input": InputError, "solver": SolverError, "interrupt": KeyboardInterrupt}
    raise errors[how]("cost[T] is [/bold] wrong.")


@pytest.fixture
def call(monkeypatch, capsys):
    verbs = {"behave": f"{__name__}:behave", "broken": "no_such_module:broken"}
    found = [metadata.EntryPoint(name, value, command.PLUG_INS) for name, value in verbs.items()]
    monkeypatch.setattr(metadata, "entry_points", lambda group: found)
    monkeypatch.setattr(os, "environ", {"MEANFIELD_CACHE": "kept"})

    def run(*arguments):
        with pytest.raises(SystemExit) as end:
            command.main(arguments)
        return end.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("how", "status", "message"),
    [
        ("input", 2, "cost[T] is [/bold] wrong."),
        ("solver", 1, "cost[T] is [/bold] wrong."),
        ("notice", 0, "Note: Dropped [red]one[/red] edge."),
        ("interrupt", 130, ""),
        ("memory", 1, NO_MEMORY),
        ("device", 1, NO_MEMORY),
        ("home", 1, "A path begins with ~, but with no user's home folder. Put ./ before it."),
        ("disk", 1, "out.csv: No space left on device. Mend that, and run the command again."),
    ],
)
def test_each_ending_has_its_status_and_one_plain_message(call, how, status, message):
    code, out, err = call("behave", how)
    assert (code, out, err.strip()) == (status, "", message)


def test_a_fault_of_ours_keeps_its_traceback(call):
    with pytest.raises(KeyError):
        call("behave", "bug")


def test_a_broken_plug_in_does_not_hide_the_others(call):
    status, out, err = call("--help")
    assert status == 0
    assert "A plug-in verb." in out
    assert '"broken" cannot be loaded' in err
    assert call("broken")[0] == 2


def test_the_version(call):
    assert call("--version")[:2] == (0, f"meanfield {metadata.version('llm-meanfield')}\n")


def test_compiled_code_is_kept_unless_the_user_chose_otherwise(call):
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "5"
    call("behave", "notice")
    assert Path(os.environ["JAX_COMPILATION_CACHE_DIR"]) == Path("kept/xla")
    assert os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] == "5"
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"


@pytest.mark.parametrize("verb", ["", *VERBS])
def test_help_has_an_example_and_imports_nothing_heavy(verb):
    arguments = [sys.executable, "-X", "importtime", "-m", "meanfield.cli", *verb.split(), "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert f"meanfield {verb}" in done.stdout.partition("Example")[2]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"jax", "torch", "pandas", "numpy", "matplotlib", "networkx"}


def test_json_is_strict(capsys):
    frame = pd.DataFrame({"estimate": [np.nan]}, index=pd.Index(["stay"], name="term"))
    print_json({"a": np.array([1.5, np.inf]), "b": np.bool_(True), "c": frame, 1: Path("x")})
    assert json.loads(capsys.readouterr().out) == {
        "a": [1.5, None],
        "b": True,
        "c": [{"term": "stay", "estimate": None}],
        "1": "x",
    }


def test_a_table_is_printed_whole_and_literally(capsys):
    terms = [f"cost[bold]*{'x' * 200}{i}" for i in range(100)]
    print_table(pd.DataFrame({"estimate": 1 / 3}, index=pd.Index(terms, name="term")))
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert rows == [["term", "estimate"], *([term, "0.3333"] for term in terms)]


def test_progress_in_a_log_is_a_few_lines_on_stderr(capsys):
    with progress("Working") as advance:
        for done in range(1001):
            advance(done, 1000)
    out, err = capsys.readouterr()
    assert (out, err.splitlines()) == ("", [f"Working: {p}%" for p in range(0, 101, 10)])


def test_a_users_own_modules_hide_none_of_ours(tmp_path):
    for name in ("collect", "models"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(9)")
    arguments = [sys.executable, "-m", "meanfield.cli", "--help"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "probe" in done.stdout


@pytest.mark.parametrize("showing", [output.spinner, output.progress])
def test_long_work_says_so_where_output_is_redirected(capsys, monkeypatch, showing):
    with showing("Quick"):
        pass
    monkeypatch.setattr(output, "PATIENCE", 0.001)
    said = ""
    with showing("Slow"):
        while not said.endswith("\n"):
            said += capsys.readouterr().err
    assert said.startswith("Slow: 0 s so far\n")
