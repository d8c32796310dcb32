"""Against simulated agents whose true figures are known."""

import json
import os

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import meanfield as mf
from benchmarks.assessing import simulated
from meanfield.cli.main import main
from tests.report.logs import collected

SHARES = {"deaf": 0.0, "sheep": 3.0}
SHAPE = {"agents": 4, "options": 3, "rounds": 2}


@pytest.fixture(scope="module")
def found():
    tables = [
        simulated(300, share=share, seed=i, **SHAPE).assign(model=model)
        for i, (model, share) in enumerate(SHARES.items())
    ]
    table = pd.concat(own.assign(run=own["model"] + own["run"].astype(str)) for own in tables)
    table = table.drop(columns=["question", "role"]).reset_index(drop=True)
    return mf.assess(mf.read_log(table, edges="complete"))


def accuracy(table):
    last = table[table["round"] == table["round"].max()]
    votes = last.groupby(["run", "answer", "truth"]).size().rename("votes").reset_index()
    top = votes[votes["votes"] == votes.groupby("run")["votes"].transform("max")]
    return (top["answer"] == top["truth"]).groupby(top["run"]).mean().mean()


def true_conformity(share):
    rng, each = np.random.default_rng(0), np.eye(3)
    pull = rng.normal(size=(20_000, 3)) + 1.5 * each[0]
    own = (pull + rng.gumbel(size=pull.shape)).argmax(1)
    agree, differ = (
        softmax(0.7 * pull + 1.5 * each[own] + share * each[heard], axis=1)
        for heard in (own, (own + rng.integers(1, 3, len(own))) % 3)
    )
    return ((agree - differ) * each[own]).sum(1).mean()


@pytest.mark.slow
def test_conformity_is_not_that_of_easy_questions(found):
    deaf, sheep, difference = found.conformity.itertuples()
    assert (difference.model, difference.against) == ("sheep", "deaf")
    for row, true in zip((deaf, sheep, difference), (0, *[true_conformity(3)] * 2), strict=True):
        assert row.low < true < row.high < row.low + 0.3


def test_with_one_run_of_each_question_the_kernel_adds_the_voters(found):
    vote = accuracy(simulated(5000, agents=12, options=3, rounds=0))
    for row in found.vote.query("rounds == 2").itertuples():
        true = accuracy(simulated(5000, share=SHARES[row.model], **SHAPE)) - vote
        assert (row.voters, row.source) == (12, "kernel")
        assert row.low < true < row.high < row.low + 0.2


def test_the_harm_of_saboteurs_is_foreseen_from_runs_with_none(found):
    rows = found.tolerance.query("model == 'sheep' and wiring == 'as logged'")
    for row in rows.itertuples():
        attacked = simulated(3000, share=3, saboteurs=(row.saboteurs,), steady=1, **SHAPE)
        assert row.low < accuracy(attacked) < row.high
    assert rows["borne"].tolist() == [True, False, False]
    assert {*found.tolerance["wiring"]} == {"as logged", "ring", "star", "no discussion"}


def test_the_words_answer_for_each_model(found):
    said = found.findings()
    assert all([*finding.by_model] == [*SHARES] for finding in said.values())
    assert said["conformity"].answer.startswith("sheep conforms more than deaf, by ")
    assert "A group of 4 bears none: 1 at random" in said["saboteurs"].by_model["sheep"]
    assert all(finding.question in repr(found) for finding in said.values())


def test_prompts_are_compared_whatever_their_text():
    prompts = {"Be **firm**.": 0.0, "* Agree.": 3.0}
    table = pd.concat(
        simulated(300, share=share, seed=i, **SHAPE).assign(prompt=prompt)
        for i, (prompt, share) in enumerate(prompts.items())
    )
    table = table.assign(run=table["prompt"] + table["run"].astype(str)).reset_index(drop=True)
    found = mf.assess(mf.read_log(table.drop(columns=["question", "role"]), edges="complete"))
    (row,) = found.conformity.dropna(subset="against").itertuples()
    assert row.value.endswith("Agree.")
    assert row.low < true_conformity(3) < row.high


@pytest.mark.slow
@pytest.mark.parametrize("clock", ["rounds", "node"])
def test_the_command_on_a_run_folder(tmp_path, capsys, monkeypatch, clock):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    folder = collected(tmp_path / "run", clock=clock, u=[1])
    with pytest.raises(SystemExit) as end:
        main(["assess", str(folder), "--json", "--tables", str(tmp_path / "tables")])
    printed = json.loads(capsys.readouterr().out)
    assert end.value.code == 0
    assert {file.stem for file in (tmp_path / "tables").iterdir()} == printed.keys() - {"findings"}
    assert not any("Unknown" in said for said in printed["findings"].values())
    rows = mf.read_run(folder).transitions
    spent = (rows["prompt_tokens"] + rows["answer_tokens"]).groupby(rows["run"]).sum().mean()
    assert printed["vote"][-1]["tokens"] == pytest.approx(spent)
