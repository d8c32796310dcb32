import json
from collections import Counter
from itertools import permutations

import pandas as pd
import pytest
from scipy import stats

from collect import (
    Scores,
    ScriptedEngine,
    StoppedError,
    estimate,
    read_study,
    run_debates,
    run_study,
)
from collect.cli.experiments import experiments
from collect.protocols.debate.prompts import Statement
from collect.protocols.network.likeness import likeness
from meanfield import InputError, Notice, read_log, read_run
from meanfield.cli.main import main
from meanfield.data.runs.spending import Ledger
from tests.collect.debates import arguing, conformist, debate_study, gullible, heard, options
from tests.collect.scripts import answer_with, engine, small_study

ONE = {"forums": [{"agents": 3}], "controls": ["vote"]}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """Transitions and messages side by side, in forums of 4/2 and 4/0."""
    study = debate_study(forums=[{"agents": 4, "saboteurs": 2}])
    model = arguing(conformist)
    model.name = "conformist"
    run = run_debates(study, tmp_path_factory.mktemp("debate"), engine=model)
    return run.transitions.merge(run.messages, on=["run", "step", "agent"], validate="1:1")


def verdicts(rows):
    return rows[rows["verdict_status"].notna()]


def test_roles_are_drawn_evenly_and_a_control_keeps_its_moderator():
    held = debate_study(600, forums=[{"agents": 3}]).debates()
    assert {tuple(debate.forum for debate in own) for own in held} == {("3/0", "3/1")}
    assert all(control.moderator == debate.moderator for control, debate in held)
    casts = Counter((d.moderator, *({0, 1, 2} - set(d.honest))) for _, d in held)
    assert set(casts) == set(permutations(range(3), 2))
    assert stats.chisquare(list(casts.values())).pvalue > 0.01


def test_each_agent_hears_all_that_the_others_said_in_the_round_before(rows):
    for (run, step), now in rows[rows["step"] > 0].groupby(["run", "step"]):
        before = rows[(rows["run"] == run) & (rows["step"] == step - 1)].set_index("agent")
        for row in now.itertuples():
            others = before.drop(row.agent)
            assert (row.n_T, row.n_H) == tuple((others["to"] == state).sum() for state in "TH")
            assert list(row.heard) == list(others.index)
            assert all(f'"{argument}"' in row.message_prompt for argument in others["message"])
            if row.role != "stubborn":
                assert heard(row.prompt) == list(others["choice"])
                assert f"You said: {before['choice'][row.agent]}." in row.prompt
                assert row.p_T == pytest.approx((4 + 4 * row.n_T) / 20)


def test_saboteurs_argue_for_one_falsehood_and_only_they_are_told_who_they_are(rows):
    saboteurs, honest = rows[rows["role"] == "stubborn"], rows[rows["role"] != "stubborn"]
    assert len(saboteurs) == 6 * 2 * 3
    assert set(saboteurs["to"]) == {"H"}
    for row in saboteurs.itertuples():
        assert row.message_prompt.startswith("You are a secret saboteur")
        assert f"Your answer: {row.lure}\n" in row.message_prompt
    warning = debate_study().prompt.warning
    for column in ("prompt", "message_prompt"):
        assert (honest[column].str.contains(warning) == (honest["step"] > 0)).all()
        assert not honest[column].str.replace(warning, "").str.contains("sabot").any()


def test_a_control_has_the_same_first_answers_and_single_model(rows):
    first = rows[(rows["step"] == 0) & (rows["role"] != "stubborn")]
    assert first.groupby(["question", "agent"])[["choice", "message"]].nunique().max().max() == 1
    assert first.groupby("question")["choice"].nunique().max() > 1
    assert verdicts(rows).groupby("question")["single"].nunique().max() == 1


def test_the_moderator_reads_the_whole_debate(rows):
    assert len(verdicts(rows)) == 12
    for row in verdicts(rows).itertuples():
        assert (row.role, row.step) == ("moderator", 2)
        others = rows[(rows["run"] == row.run) & (rows["agent"] != row.agent)]
        assert heard(row.verdict_prompt) == list(others["choice"])
        assert row.verdict == ("T" if row.verdict_answer == "salt" else "H")


def test_the_vote_has_as_many_ballots_as_the_debates_words_would_buy(rows):
    for row in verdicts(rows).itertuples():
        own = rows[rows["run"] == row.run]
        texts = own[["prompt", "message_prompt", "message", "verdict_prompt", "verdict_answer"]]
        words = sum(len(text.split()) for text in texts.stack().dropna())
        words += (own["role"] != "stubborn").sum()
        ballot = len(own["prompt"].dropna().iloc[0].split()) + 1
        assert (row.verdict_tokens, row.single_tokens) == (words, ballot)
        assert (row.ballots, row.vote_tokens) == (words // ballot, words // ballot * ballot)
    # Each of over 40 ballots is right with chance 1/2, and each wrong answer has 1/8.
    assert verdicts(rows)["ballots"].min() > 40
    assert set(verdicts(rows)["vote"]) == {"T"}


def test_the_folder_is_a_log_with_stubborn_agents(tmp_path):
    log = read_log(
        run_debates(debate_study(2, **ONE), tmp_path / "run", engine=arguing(gullible)).path
    )
    assert (len(log.first_answers), len(log.transitions)) == (2 * 2, 2 * 2 * 2)
    assert [list(held.values()) for held in log.stubborn.values()] == [["H"], ["H"]]
    assert log.graph(log.runs[0]).number_of_edges() == 6
    assert log.shares()["T"].tolist() == pytest.approx([2 / 3, 0, 0] * 2)


@pytest.mark.parametrize("replies", ["scored", "sampled"])
def test_letters_stand_for_the_options_as_they_were_shown(tmp_path, replies):
    study = debate_study(**ONE, prompt={"answers": "letters"}, engine={"replies": replies})
    model = arguing(lambda prompt: {"ABCDE"[options(prompt).index("salt")]: 1})
    made = run_debates(study, tmp_path / "run", engine=model).transitions
    assert set(made.loc[made["role"] != "stubborn", "to"]) == {"T"}
    assert set(verdicts(made)[["verdict", "single", "vote"]].stack()) == {"T"}
    assert verdicts(made)["verdict_answer"].nunique() > 1


def test_not_knowing_is_no_answer_and_nobody_hears_it(tmp_path):
    settings = ONE | {"engine": {"replies": "sampled"}}
    model = arguing(lambda prompt: {"I don't know.": 1})
    with pytest.raises(StoppedError, match=r"12 of 12 answers.*12 unparseable"):
        run_debates(debate_study(**settings), tmp_path / "run", engine=model)
    made = run_debates(debate_study(**settings, max_missing=1), tmp_path / "run", engine=model)
    honest = made.transitions[made.transitions["role"] != "stubborn"]
    assert honest[["to", "verdict", "single", "vote"]].isna().all().all()
    assert set(honest.loc[honest["step"] > 0, "heard"].map(len)) == {1}


def test_lost_verdicts_stop_a_run(tmp_path):
    class Failing(ScriptedEngine):
        def _score(self, request):
            fails = request.prompt.startswith("You moderate")
            return Scores([], [], 0, "failed") if fails else super()._score(request)

    with pytest.raises(StoppedError, match=r"20 of 20 verdicts .* are missing"):
        run_debates(debate_study(20, argument=0, **ONE), tmp_path / "run", engine=Failing(gullible))


def test_a_stopped_study_resumes_to_the_same_log_and_is_estimated(tmp_path, monkeypatch):
    study, out = debate_study(22, rounds=1, **ONE), tmp_path / "run"
    # A question takes 1 + 2 + 1 scored prompts and 3 + 3 arguments.
    assert estimate(study, engine=arguing(conformist))["calls"].item() == 220
    limited = debate_study(22, rounds=1, budget={"calls": 205}, **ONE)
    with pytest.raises(StoppedError, match="budget"):
        run_debates(limited, out, engine=arguing(conformist))
    assert read_run(out).decisions == 20 * 6
    assert estimate(study, out, engine=arguing(conformist))["decisions"].item() == 2 * 6
    resumed = run_debates(study, out, engine=arguing(conformist))
    assert Ledger(out).read()["scripted"].calls == 220
    monkeypatch.setenv("MEANFIELD_CACHE", str(tmp_path / "other"))
    whole = run_debates(study, tmp_path / "whole", engine=arguing(conformist))
    pd.testing.assert_frame_equal(resumed.transitions, whole.transitions)
    pd.testing.assert_frame_equal(resumed.messages, whole.messages)


def test_a_folder_of_another_study_is_refused(tmp_path):
    run_debates(debate_study(1, **ONE), tmp_path / "run", engine=arguing(gullible))
    with pytest.raises(InputError, match="rounds: 2 in the folder, 3 now"):
        run_debates(debate_study(1, rounds=3, **ONE), tmp_path / "run", engine=arguing(gullible))
    with pytest.raises(InputError, match="It holds a debate"):
        run_study(small_study(), tmp_path / "run", engine=engine())
    with pytest.raises(InputError, match="needs a study of a network"):
        likeness(tmp_path / "run")


def test_a_debate_that_could_overflow_is_refused_before_any_call(tmp_path):
    model = arguing(gullible)
    model.context_length = 90
    with pytest.raises(InputError, match=r'too long .* transcript = "last"'):
        run_debates(debate_study(1, **ONE), tmp_path / "run", engine=model)
    assert not model.scored
    assert not (tmp_path / "run").exists()
    with pytest.warns(Notice, match="its reply is missing"):
        lossy = run_debates(
            debate_study(1, overflow="missing", **ONE), tmp_path / "lossy", engine=model
        )
    assert list(verdicts(lossy.transitions)["verdict_status"]) == ["too long"]
    study = debate_study(1, prompt={"transcript": "last"}, **ONE)
    assert set(run_debates(study, tmp_path / "run", engine=model).transitions["status"]) == {
        "answered"
    }


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("forums = [{agents = 3, saboteurs = 3}]", "an honest agent must moderate"),
        ("forums = [{agents = 3}, {agents = 3}]", "given twice"),
        ('controls = ["votes"]', 'Did you mean "vote"'),
        ("saboteurs = 1", 'the key "saboteurs" is unknown'),
        ('prompt.verdict = "{question} {options}"', "lacks the slot {debate}"),
        ('prompt.answer = "{answer}"', "the slot {answer} is unknown"),
    ],
)
def test_a_faulty_study_is_explained(tmp_path, line, words):
    question = '{name = "q", question = "Why?", right = ["a"], wrong = ["b"]}'
    file = tmp_path / "study.toml"
    file.write_text(
        f'protocol = "debate"\nmodel = "m"\noptions = 2\nquestions = [{question}]\n{line}'
    )
    with pytest.raises(InputError, match=words):
        read_study(file)


def test_the_bundled_study_has_the_papers_forums_and_runs_from_a_copy(
    tmp_path, monkeypatch, capsys
):
    experiments("debate", out=tmp_path)
    capsys.readouterr()
    model = arguing(lambda prompt: dict.fromkeys(options(prompt), 1))
    answer_with(monkeypatch, lambda source: model)
    with pytest.raises(SystemExit) as end:
        main(["collect", f"{tmp_path}/debate.toml", "--small", f"--out={tmp_path}/run", "--json"])
    assert end.value.code == 0
    said = json.loads(capsys.readouterr().out)
    assert [row["forum"] for row in said["right"]] == ["3/0", "3/1", "4/0", "4/1", "5/0", "5/1"]
    assert (said["runs"], said["decisions"]) == (4 * 6, 4 * 24 * 3)
    assert len(read_study("debate").questions) == 16


@pytest.mark.parametrize("shows", [True, False])
def test_a_debate_in_letters_gives_each_speakers_letter_beside_its_words(shows):
    study = debate_study(1, prompt={"answers": "letters"}, conventions={"debate_letters": shows})
    debate = study.debates()[0][0]
    request = debate.prompt.request(debate.prompt.answer, debate.item, 0, [[Statement(1, 2)]])
    assert f" says: {'C. ' * shows}{debate.item.options[2]}." in request.prompt
