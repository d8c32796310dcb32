"""The tables that need no kernel."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import check_grad
from scipy.stats import hypergeom

import meanfield as mf
from benchmarks.assessing import auc, detected, plain_vote, simulated
from collect import read_study, run_study
from meanfield.assessment import mixture, saboteurs
from meanfield.data.logs.talks import Talks


def assessed(table, **reading):
    return mf.assess(mf.read_log(table, edges="complete", **reading))


def written(*runs, truth="A"):
    """A run is its rounds, such as "AB- ABB". A dash is a blank."""
    rows = [
        (run, turn, agent, None if answer == "-" else answer)
        for run, rounds in enumerate(runs)
        for turn, answers in enumerate(rounds.split())
        for agent, answer in enumerate(answers)
    ]
    table = pd.DataFrame(rows, columns=["run", "round", "agent", "answer"])
    return table.assign(truth=truth) if truth else table


def test_a_vote_is_that_of_every_set_of_first_answers_with_blanks_ties_and_open_answers():
    table = simulated(90, agents=3, options=10, repeats=3, rounds=1)
    numbers = {c: table[c].map(ord).astype(str) for c in ("answer", "truth")}
    table = table.assign(**numbers)
    table["answer"] = table["answer"].mask(np.random.default_rng(0).random(len(table)) < 0.2)
    (row,) = assessed(table).vote.itertuples()
    assert (row.agents, row.rounds, row.voters, row.source) == (3, 1, 6, "log")
    assert row.estimate == pytest.approx(plain_vote(table, 3, 1), abs=0.005)


def test_tokens_buy_more_voters_and_each_model_draws_on_its_own():
    table = written(*["AB AA"] * 4, *["BB AA"] * 4).assign(question="q", answer_tokens=5)
    table["model"] = np.where(table["run"] < 4, "fair", "poor")
    table["prompt_tokens"] = 5 + 20 * table["round"]
    vote = assessed(table).vote.set_index("model")
    assert vote[["voters", "token_voters", "tokens"]].to_numpy().tolist() == [[4, 8, 80]] * 2
    np.testing.assert_allclose(vote[["estimate", "token_estimate"]], [[0.5] * 2, [1, 1]], atol=0.02)


def test_in_turns_only_first_speakers_vote():
    table = written(*["BAA"] * 3).assign(question="q")
    found = assessed(table, clock="turns")
    (row,) = found.vote.itertuples()
    assert "first speakers" in found.findings()["vote"].answer
    assert (row.rounds, row.voters, row.debate, row.vote) == (0, 3, 1, 0)


def test_a_studys_agents_all_vote_though_they_then_take_turns(tmp_path):
    def agent(question, own, heard):
        return "salt" if own else question.options[question.seed % 2]

    questions = [{"question": "Which?", "options": ["salt", "wool"], "truth": "salt"}]
    design = {"graph": {"family": "complete", "agents": 3}, "clock": "turns", "rounds": 1}
    study = read_study({"model": "mine", "questions": questions, "seeds": [0, 1, 2, 3], **design})
    run_study(study, tmp_path / "run", engine=agent)
    log = mf.read_log(tmp_path / "run")
    (row,) = mf.assess(log).vote.itertuples()
    right = (log.first_answers["to"] == "T").sum()
    votes = hypergeom(12, right, 6)
    assert (row.rounds, row.voters, row.source) == (1, 6, "log")
    assert row.vote == pytest.approx(votes.sf(3) + votes.pmf(3) / 2, abs=0.02)


def test_rounds_and_rules_by_hand():
    found = assessed(written("BBB BBA AAB", "AAA AAA AAA", "AB- AB- BBA", "ABC AAA"))
    assert found.rounds["estimate"].tolist() == pytest.approx([(2 / 3) / 4, (1 - 0.5) / 3])
    assert found.rounds["runs"].tolist() == [4, 3]
    rules = found.stopping.set_index("rule")[["estimate", "calls_saved"]]
    assert rules.loc["unanimous"].tolist() == pytest.approx([-1 / 4, 12 / 33])
    assert rules.loc["no change"].tolist() == pytest.approx([0.5 / 4, 6 / 33])
    assert rules.loc["after round 0", "calls_saved"] == pytest.approx(21 / 33)


def test_a_rule_is_tried_on_questions_that_did_not_pick_it():
    table = written(*["AB AB AB"] * 40, *["BB BB AA"] * 40)
    rules = assessed(table.assign(question=table["run"] // 40)).stopping.set_index("rule")
    assert not rules["picked"].any()
    assert rules.at["picked on other questions", "estimate"] == pytest.approx(-0.5)


def test_repeats_of_a_question_are_no_new_evidence():
    runs = ["BB AA", "AA AA", "AA BB", "BB AA"] * 5
    table = written(*runs * 8)
    once = assessed(written(*runs)).rounds
    again = assessed(table.assign(question=table["run"] % 20)).rounds
    np.testing.assert_allclose(again[["low", "high"]], once[["low", "high"]], atol=0.02)


def test_without_truth_accuracy_is_refused_and_the_rest_is_given():
    found = assessed(written("BBB BBA AAB", "AAA AAA AAA", truth=None))
    for name in ("vote", "rounds", "tolerance"):
        with pytest.raises(mf.InputError, match="needs the right answers"):
            getattr(found, name)
    rule = found.stopping.set_index("rule").loc["unanimous"]
    assert np.isnan(rule["estimate"])
    assert (rule["answers_changed"], len(found.agents)) == (0.5, 6)


def test_saboteurs_who_waver_are_found_better_than_by_simple_rules():
    found = detected(simulated(saboteurs=(0, 1, 2), seed=1))
    scores = [auc(found[c], found["is_saboteur"]) for c in ("never changes", "disagrees at first")]
    assert auc(found["estimate"], found["is_saboteur"]) > max(scores) + 0.1
    assert found["estimate"].mean() == pytest.approx(found["is_saboteur"].mean(), abs=0.05)


def test_a_rare_and_lone_saboteur_is_not_taken_for_a_firm_agent():
    found = detected(simulated(200, agents=7, saboteurs=(0, 0, 0, 1), steady=0.9, seed=1))
    assert found["flagged"][found["is_saboteur"]].mean() > 0.25
    assert found["is_saboteur"][found["flagged"]].mean() > 0.7


def test_few_runs_get_no_advice_and_right_answers_need_no_kernel():
    said = assessed(written("AAA AAA", "AAA AAA")).findings()
    assert said["stopping"].answer == "With 2 runs, it is too soon to say."
    assert said["vote"].answer == "There is no clear difference."
    assert said["conformity"].answer.startswith("Unknown. All answers are right")


@pytest.mark.parametrize("share", [0, 2.5])
def test_few_are_flagged_where_there_is_none(share):
    assert detected(simulated(150, agents=4, options=3, share=share))["flagged"].mean() <= 0.05


def test_few_are_flagged_where_agents_answer_alone_and_then_take_turns():
    rng = np.random.default_rng(2)
    said, runs = rng.random((150, 5)) < 0.6, []
    for _ in range(5):
        runs.append(["".join(run) for run in np.where(said, "A", "B")])
        for agent, own in enumerate(said.T):
            pull = 0.4 + 2 * own - 1 + 2.5 * ((said.sum(1) - own) / 2 - 1)
            said[:, agent] = rng.logistic(size=len(own)) < pull
    found = assessed(written(*map(" ".join, zip(*runs, strict=True))), clock="turns")
    assert found.agents["flagged"].mean() <= 0.05


def test_an_agent_that_is_wrong_in_run_after_run_is_named():
    def said(*runs):
        return str(assessed(written(*runs * 10)).findings()["saboteurs"])

    wanted = """agent "2" stands out: 25% of its answers are right, against 75% of the others'."""
    assert wanted in said("AAB", "AAB", "ABA", "BAB")
    assert "stands out" not in said("AAB", "ABA", "BAA", "BAB")


def test_the_detector_reads_neither_role_nor_truth():
    table = simulated(40, saboteurs=(1,), options=3, repeats=2)
    blind = assessed(table.drop(columns=["role", "truth"])).agents
    pd.testing.assert_frame_equal(assessed(table).agents, blind)


def test_the_mixtures_gradient():
    log = mf.read_log(simulated(10, saboteurs=(1,), repeats=2), edges="complete")
    seen, z = saboteurs._evidence(Talks.of(log)), np.sin(np.arange(len(mixture._MEANS)))
    value, slope = (lambda z, i=i: mixture.loss(z, seen)[i] for i in (0, 1))
    assert check_grad(value, slope, z) < 1e-3
