import json
import os

import pytest

from meanfield.cli.main import main
from tests.report.logs import followers


@pytest.fixture
def report(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.chdir(tmp_path)
    followers(3).to_csv("answers.csv", index=False)

    def command(*arguments):
        with pytest.raises(SystemExit) as end:
            main(["report", *arguments])
        return end.value.code, *capsys.readouterr()

    return command


def test_a_report_is_written_here_and_rebuilt_alike(report, tmp_path):
    status, out, _ = report("answers.csv", "--edges", "complete", "--json")
    summary, page = json.loads(out), (tmp_path / "report.html").read_bytes()
    assert (status, summary["report"], summary["scores"]["runs"]) == (0, "report.html", 1)
    assert f"{summary['scores']['simulator']:.3f}".encode() in page

    status, out, _ = report("answers.csv", "--edges", "complete")
    assert status == 0
    assert summary["findings"]["forecast"] in out
    assert (tmp_path / "report.html").read_bytes() == page


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("absent.csv", "absent.csv"),
        ("answers.csv", "needs edges"),
        (".", "is not a run folder"),
        ("answers.csv --edges complete --out answers.csv", "exists and is not a report"),
        ("answers.csv --edges complete --out .", "exists and is not a report"),
        ("answers.csv --edges complete --out answers.csv/page.html", "cannot be written"),
    ],
)
def test_bad_input_is_one_message_and_nothing_is_lost(report, tmp_path, arguments, words):
    before = (tmp_path / "answers.csv").read_bytes()
    status, out, err = report(*arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]
