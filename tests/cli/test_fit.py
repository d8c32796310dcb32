import json
import subprocess
import sys

import pytest

import meanfield as mf
from meanfield.cli.main import main
from tests.inference.agents import debates


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    debates(30, share=1.0).to_csv("answers.csv", index=False)

    def run(line):
        with pytest.raises(SystemExit) as stopped:
            main(["fit", *line.split()])
        return stopped.value.code, *capsys.readouterr()

    return run


def test_json_and_the_saved_kernel_agree_with_the_library(command):
    line = "answers.csv --edges complete --terms to=T,stay --terms share --out k.json --json"
    expected = mf.fit(mf.read_log("answers.csv", edges="complete"), ["to=T", "stay", "share"])
    assert command(line)[0] == 0
    status, printed, _ = command(line)
    result = json.loads(printed)
    assert (status, result["loglik"]) == (0, expected.loglik)
    assert result["summary"] == expected.to_frame().to_dict("records")
    assert result["kernel"] == mf.load("k.json").to_dict() == expected.kernel.to_dict()


def test_the_default_prints_a_table(command):
    status, printed, _ = command("answers.csv --edges complete")
    assert status == 0
    assert "median of 30 questions" in printed
    assert [line.split()[0] for line in printed.splitlines()[2:]] == ["to=T", "stay", "share"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent.csv", "absent.csv: no such file"),
        ("answers.csv", "--edges"),
        ("answers.csv --edges complete --terms shore", 'Did you mean "share"'),
        ("answers.csv --edges complete --states T,D", 'state "H" is not among'),
        ("answers.csv --edges complete --out answers.csv", "is not a kernel"),
    ],
)
def test_a_fault_gives_one_message_and_loses_nothing(command, tmp_path, line, message):
    before = (tmp_path / "answers.csv").read_bytes()
    status, printed, complaint = command(line)
    assert (status, printed, complaint.count("\n")) == (2, "", 1)
    assert message in complaint
    assert (tmp_path / "answers.csv").read_bytes() == before


def test_help_loads_nothing_heavy():
    code = "import sys, meanfield.cli.fit; sys.exit(bool({'jax', 'pandas'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
