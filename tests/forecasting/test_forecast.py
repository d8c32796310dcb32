from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import beta, binom

import meanfield as mf
from benchmarks.group_size import debate, small_debates
from meanfield.stats.intervals import central_band

FEW = {"replicas": 2048}


def coins(chances, runs=1, rounds=1, agents=5, seed=0):
    """Agents who ignore everything, and are right with their question's chance."""
    chance = np.repeat(chances, runs)
    right = np.random.default_rng(seed).random((rounds + 1, len(chance), agents)) < chance[:, None]
    turn, run, agent = np.indices(right.shape).reshape(3, -1)
    table = {"run": run, "question": run // runs, "round": turn, "agent": agent}
    return pd.DataFrame(table).assign(answer=np.where(right.ravel(), "T", "H"))


def complete(table):
    return mf.read_log(table, edges="complete")


def test_small_groups_forecast_a_large_one_where_size_matters():
    log = complete(small_debates(250, False, seed=1))
    with pytest.warns(mf.Notice, match=r"extrapolation.*degree .* is 24 here, and was 2 to 4"):
        made = mf.forecast(log, 25, [0, 2], **FEW)
    right = debate(20_000, 25, False, seed=0)[[0, 2]].mean(-1)
    np.testing.assert_allclose(made.majority, (right > 0.5).mean(1), atol=0.05)
    np.testing.assert_allclose(made.shares[:, 0], right.mean(1), atol=0.05)
    low, high = made.band()[:, 1, 0]
    assert ((low <= right[1]) & (right[1] <= high)).mean() == pytest.approx(0.9, abs=0.07)


def test_a_hard_question_stays_hard():
    """Pooled, 25 agents who are right 65% of the time would nearly always have a right majority."""
    log = complete(coins([0.95] * 40 + [0.05] * 20, runs=2, agents=25))
    made = mf.forecast(log, nx.complete_graph(25), [1], **FEW)
    assert made.majority[0] == pytest.approx(2 / 3, abs=0.04)
    np.testing.assert_allclose(made.interval()[:, 0], beta.ppf([0.05, 0.95], 40, 20), atol=0.05)
    assert made.plot().axes[0].lines[0].get_ydata() == made.majority
    assert mf.forecast(log, 25, [1], question=59, **FEW).majority[0] < 0.01
    with pytest.raises(mf.InputError, match='no question "60"'):
        mf.forecast(log, 25, [1], question=60)


def test_one_question_gives_the_binomial_chances_and_their_doubt():
    table = coins([0.7], runs=40)
    made = mf.forecast(complete(table), 5, [0, 1], replicas=2**16)
    right = (table.query("round == 0")["answer"] == "T").sum()
    chance = beta(right, 200 - right).ppf(np.linspace(0.005, 0.995, 100))
    assert made.majority[0] == pytest.approx(binom.sf(2, 5, chance).mean(), abs=0.025)
    assert made.consensus[0, 0] == pytest.approx((chance**5).mean(), abs=0.025)
    expected = np.quantile(chance, [0.05, 0.95])
    # One forecast's ends rest on 32 draws, and vary by about 0.015 here.
    others = [mf.forecast(complete(table), 5, [0, 1], replicas=2**16, seed=s) for s in range(1, 8)]
    ends = np.mean([one.interval("shares")[:, 0, 0] for one in (made, *others)], axis=0)
    np.testing.assert_allclose(ends, expected, atol=0.0125)
    frame = made.to_frame()
    assert (frame["majority_low"] < frame["majority"]).all()
    assert (frame["consensus_H"] <= frame["consensus_high_H"]).all()
    assert f"majority for T: {made.majority[1]:.2f}" in repr(made)
    drawn = {line.get_label(): line.get_ydata() for line in made.plot().axes[0].lines}
    np.testing.assert_array_equal([drawn[state] for state in made.states], made.shares.T)


@pytest.mark.slow
def test_u_is_learnt_between_runs_whatever_its_units_and_zero():
    u = np.linspace(-1, 1, 8)
    table = coins(1 / (1 + np.exp(-2 * u)), rounds=50).drop(columns="question")
    made = [
        mf.forecast(complete(table.assign(u=f(u[table["run"]]))), 5, [0, 1], u=f(0.5), **FEW)
        for f in (lambda x: x, lambda x: 5000 + 30 * x)
    ]
    assert made[0].shares[1, 0] == pytest.approx(1 / (1 + np.exp(-1)), abs=0.04)
    np.testing.assert_allclose(made[0].shares, made[1].shares, atol=0.005)


def test_traits_come_from_the_graph_or_are_dealt_as_in_the_log():
    table = coins([0.5], runs=60)
    table["role"] = np.where(table["agent"] < 4, "expert", "novice")
    table["answer"] = np.where(table["role"] == "expert", "T", "H")
    log, graph = complete(table), nx.complete_graph(5)
    with pytest.warns(mf.Notice, match='no "role", which is dealt at random'):
        dealt = mf.forecast(log, graph, [0, 1], replicas=256)
    np.testing.assert_allclose(dealt.shares[:, 0], 0.8, atol=0.02)
    nx.set_node_attributes(graph, dict(enumerate(["expert", *["novice"] * 4])), "role")
    assert mf.forecast(log, graph, [0, 1], replicas=256).shares[0, 0] == pytest.approx(
        0.2, abs=0.02
    )
    graph.nodes[0]["role"] = "Expert"
    with pytest.raises(mf.InputError, match='Did you mean "expert"'):
        mf.forecast(log, graph, [1])


def test_twenty_right_answers_do_not_prove_that_all_will_be():
    with pytest.warns(mf.Notice, match='Every answer in the log is "T"'):
        made = mf.forecast(complete(coins([1.0] * 20)), 5, [0, 1], **FEW)
    assert made.states == ("T", "H")
    assert made.majority[1] > 0.97
    assert made.interval()[0, 1] == pytest.approx(beta.ppf(0.05, 20.5, 0.5))


def test_intervals_leave_out_what_cannot_happen():
    log = complete(coins([0.7] * 8))
    made = mf.forecast(log, 5, [0, 1], start="T", stubborn={0: "H"}, **FEW)
    assert made.interval("consensus")[1, 1, 0] == 0
    assert made.interval("consensus")[1, 1, 1] > 0.2
    np.testing.assert_allclose(made.interval("majority")[:, 0], 1)
    np.testing.assert_allclose(made.interval("shares")[:, 0, 0], 0.8)


def test_a_log_without_first_answers_starts_where_its_agents_did():
    rows = complete(coins([0.7], runs=40)).transitions
    with pytest.warns(mf.Notice, match="no first answers"):
        made = mf.forecast(mf.read_log(rows), 5, [0, 1], **FEW)
    assert made.shares[0, 0] == pytest.approx((rows["from"] == "T").mean(), abs=0.02)


def test_agents_of_the_same_names_count_anew_in_each_question():
    table = coins([1.0, 0.0, 0.0, 0.0], agents=5)
    is_expert = table["agent"] < np.where(table["question"] == 0, 4, 1)
    table["role"] = np.where(is_expert, "expert", "novice")
    log = mf.read_log(complete(table).transitions.drop(columns="run"))
    with pytest.warns(mf.Notice) as notices:
        made = mf.forecast(log, 5, [0, 1], **FEW)
    assert made.shares[0, 0] == pytest.approx(0.25, abs=0.02)
    assert any('no "role", which is dealt' in str(one.message) for one in notices)


def test_questions_on_which_size_matters_in_opposite_ways_keep_that():
    """On average it does not matter, yet each question's intercept was fitted beside it."""
    situations = product([-2, 2], [2, 6, 18], [0, 1], "TH", "TH")
    rows = pd.DataFrame(situations, columns=["question", "heard", "agree", "from", "to"])
    heard, agree = rows.pop("heard"), rows.pop("agree")
    right = expit(rows["question"] * (np.log1p(heard) - 2))
    rows["weight"] = 1000 * np.where(rows["to"] == "T", right, 1 - right)
    log = mf.read_log(rows.assign(n_T=heard * agree, n_H=heard * (1 - agree), clock="rounds"))
    made = mf.forecast(log, 19, [0, 1], start="T", question=2, **FEW)
    assert made.shares[1, 0] == pytest.approx(expit(2 * (np.log(19) - 2)), abs=0.03)


def test_the_band_of_a_count_is_the_nearest_to_its_level():
    counts = np.random.default_rng(0).binomial(100, np.linspace(0.02, 0.3, 40), (20_000, 40))
    low, high = central_band(counts, 0.9)
    assert ((low <= counts) & (counts <= high)).mean() == pytest.approx(0.9, abs=0.01)
    assert (central_band(np.ones((10, 1)), 0.9) == 1).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"graph": 0}, "number of agents is 0"),
        ({"graph": 10**8}, "Agents in the group"),
        ({"u": [0, 1]}, "one u"),
        ({"times": [0.5]}, "whole rounds"),
        ({"log": "answers.csv"}, "read_log"),
        ({"replicas": 0}, "replicas is 0"),
        ({"replicas": 10**9}, "fewer replicas"),
        ({"clock": "round"}, 'Did you mean "rounds"'),
        ({"start": "X"}, 'start: state "X"'),
        ({"start": {0: "T"}}, 'no state for node "1"'),
        ({"stubborn": {0: "X"}}, 'stubborn: state "X"'),
        ({"stubborn": {9: "T"}}, '"9"'),
    ],
)
def test_bad_arguments_get_a_message_before_the_fit(monkeypatch, arguments, message):
    monkeypatch.delattr("meanfield.forecasting.forecast.learn_ensemble")
    usual = {"log": complete(coins([0.5], runs=5)), "graph": 5, "times": [1]}
    with pytest.raises(mf.InputError, match=message):
        mf.forecast(**usual | arguments)


def test_a_start_taken_from_transitions_counts_their_weights():
    table = {"from": list("TTHH"), "to": list("THTH"), "weight": [800, 100, 50, 50]}
    rows = pd.DataFrame(table).assign(n_T=2, n_H=2, clock="rounds")
    with pytest.warns(mf.Notice, match="T 0.90, H 0.10"):
        made = mf.forecast(mf.read_log(rows), 5, [0, 1], **FEW)
    assert made.shares[0, 0] == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"u": 2}, "u changes nothing"),
        ({"model": "a"}, {"nodes": pd.DataFrame({"model": ["b"] * 5})}, 'is always "a"'),
        (
            {"doc": [None, 1, 2, 1, 2] * 20},
            {"nodes": pd.DataFrame({"doc": [1, 1, 1, 2, 2]})},
            "blanks",
        ),
        ({"model": lambda t: t["run"].mod(2).map({0: "a", 1: "b"})}, {}, 'differ in "model"'),
    ],
    ids=["u", "new value", "blanks", "blended"],
)
def test_what_the_forecast_cannot_use_is_named(columns, options, message):
    with pytest.warns(mf.Notice, match=message):
        mf.forecast(complete(coins([0.7], runs=10).assign(**columns)), 5, [0, 1], **options, **FEW)
