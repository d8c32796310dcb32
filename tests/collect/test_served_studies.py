"""Whole studies on a mock server, through the command."""

import json

import pandas as pd
import pytest

from meanfield.cli.main import main
from meanfield.data.runs import read_run
from tests.collect import mock_server as mock
from tests.collect.scripts import STUDY

KEY = "sk-mock-0123456789abcdef"


@pytest.fixture
def collect(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("MOCK_KEY", KEY)

    def command(server, *options, out="run", extra=""):
        engine = f'[engine]\nurl = "{server.url}"\nkey_variable = "MOCK_KEY"\nretries = 1\n{extra}'
        (tmp_path / "study.toml").write_text(STUDY.replace("scripted", "mock") + engine)
        with pytest.raises(SystemExit) as end:
            main(
                ["collect", f"{tmp_path}/study.toml", f"--out={tmp_path}/{out}", "--json", *options]
            )
        printed = capsys.readouterr()
        assert KEY not in printed.out + printed.err
        return end.value.code, printed.out and json.loads(printed.out), printed.err

    return command


def test_each_fault_is_counted_and_the_key_is_stored_nowhere(collect, tmp_path):
    echo = mock.completion(f"Your key is {KEY}")
    faults = [mock.RATE_LIMIT, None, mock.SERVER_ERROR, mock.SERVER_ERROR, mock.NULL_CONTENT, None]
    faults += [mock.TRUNCATED_JSON, mock.REFUSAL, mock.completion("A", "length"), echo]
    with mock.MockServer(key=KEY, faults=faults) as server:
        status, summary, _ = collect(server, extra='replies = "sampled"\nconcurrency = 1')
    assert status == 0
    assert summary["missing"] == {"failed": 3, "refused": 1, "cut off": 1, "unparseable": 1}
    run = read_run(tmp_path / "run")
    assert run.transitions["to"].isna().sum() == 6
    assert KEY not in run.transitions.to_csv() + run.messages.to_csv()
    stored = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert {"manifest.json", "replies-1.sqlite"} <= {file.name for file in stored}
    assert not any(KEY.encode() in file.read_bytes() for file in stored)


@pytest.mark.parametrize("replies", ["scored", "sampled"])
def test_a_spent_quota_stops_cleanly_and_a_refill_pays_for_nothing_twice(
    collect, tmp_path, monkeypatch, replies
):
    extra = f'replies = "{replies}"'
    with mock.MockServer(key=KEY) as server:
        server.fault = lambda body: mock.QUOTA if len(server.paid) >= 45 else None
        status, _, err = collect(server, extra=extra)
        assert (status, "quota" in err) == (3, True)
        server.fault = lambda body: None
        status, summary, _ = collect(server, extra=extra)
        paid = len(server.paid)
        assert (status, summary["missing"], summary["spent"]["calls"]) == (0, {}, paid)
        monkeypatch.setenv("MEANFIELD_CACHE", str(tmp_path / "other"))
        collect(server, extra=extra, out="whole")
        assert len(server.paid) == 2 * paid
    resumed, whole = (read_run(tmp_path / name).transitions for name in ("run", "whole"))
    pd.testing.assert_frame_equal(resumed, whole)


def test_a_budget_keeps_room_for_a_reasoning_models_hidden_tokens(collect):
    extra = 'replies = "sampled"\nreply_tokens = 2\noptions = {max_completion_tokens = 5000}'
    with mock.MockServer(key=KEY, kind="reasoning") as server:
        status, _, err = collect(server, "--max-tokens=4000", extra=extra)
    assert (status, server.paid) == (3, [])
    assert "0 of 4,000 (tokens)" in err


def test_a_wrong_key_leaves_no_folder(collect, tmp_path):
    with mock.MockServer(key="another") as server:
        status, _, err = collect(server)
    assert (status, "MOCK_KEY" in err) == (2, True)
    assert not (tmp_path / "run").exists()
