import dataclasses

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import meanfield as mf
from meanfield.analyses.conformity import conformity
from meanfield.analyses.responses import explain
from meanfield.plots.words import some_of
from meanfield.report import wording
from meanfield.report.outlook import trace
from tests.inference.test_bends import decisions, majority
from tests.report.logs import collected, followers


def with_intervals(fit, low, high):
    summary = fit.summary().assign(estimate=(low + high) / 2, low=low, high=high)
    return dataclasses.replace(fit, _summary=summary)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    log = mf.read_log(collected(tmp_path_factory.mktemp("study") / "run", rounds=6))
    return mf.fit(log), log


def test_no_direction_is_claimed_where_the_interval_includes_zero(study):
    fit, log = study
    said = explain(with_intervals(fit, -0.01, 5), log)
    assert [effect.term for effect in said] == [*fit.summary().query("not shrunk").index]
    assert all(effect.meaning.startswith("It is not settled whether") for effect in said)


def test_a_term_is_worded_against_its_baselines(study):
    fit, log = study
    said = {effect.term: effect.meaning for effect in explain(with_intervals(fit, -2, -1), log)}
    assert said["stay"] == "Already holding an answer lowers the odds of giving it again."
    assert said["to=T*context=supporting"].startswith(
        "Having context “supporting” rather than “irrelevant” lowers the odds of a right answer "
        "against “don't know”"
    )


def test_only_the_main_terms_are_worded_and_they_say_when_others_modify_them():
    log = mf.read_log(decisions(majority))
    said = {effect.term: effect.meaning for effect in explain(mf.fit(log), log)}
    assert list(said) == ["to=T", "stay", "share"]
    assert ["Finer terms" in meaning for meaning in said.values()] == [False, False, True]


@pytest.mark.parametrize(("share", "verb"), [(3, "raises"), (-3, "lowers")])
def test_conformity_is_worded_by_its_sign(share, verb):
    log = mf.read_log(followers(share=share), edges="complete")
    said = {effect.term: effect.meaning for effect in explain(mf.fit(log), log)}
    assert f"neighbours {verb} an agent's odds" in said["share"]


def test_conformity_is_the_rise_in_the_chance_of_switching():
    log = mf.read_log(followers(), edges="complete")
    fit = mf.fit(log, terms=["stay", "share"])
    stay, share = fit.summary()["estimate"]["stay"], fit.summary().loc["share"]
    values = share[["estimate", "low", "high"]].to_numpy(float)
    points = 100 * (expit(values - stay) - expit(-values - stay))
    found = explain(fit, log)[1].conformity
    assert found[:3] == pytest.approx(points)
    said = "Conformity is {:.0f} points (95% interval {:.0f} to {:.0f})".format(*points)
    assert found.in_words().startswith(said)


def test_conformity_counts_only_agents_who_hear_someone_and_answers_that_are_open():
    moves = pd.DataFrame({"from": "a", "to": [*"ab"], "n_a": [0, 2], "n_b": 0, "n_c": 0})
    moves = moves.assign(**{"available[a]": 1, "available[b]": 1, "available[c]": 0})
    log = mf.read_log(moves, states=[*"abc"])
    expected = 100 * (expit(2) - expit(-2))
    assert conformity(mf.Logit([*"abc"], {"count": 1.0}), log) == pytest.approx(expected)


def test_counts_read_as_english():
    counts = (0, 1), (1, 1), (0, 2), (1, 2), (2, 2), (1200, 1200)
    assert [some_of(*count, "run") for count in counts] == [
        *("no run", "the only run", "none of the 2 runs"),
        *("1 of the 2 runs", "both runs", "all 1,200 runs"),
    ]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, None),
        ({"mean_field": 0.04}, "equations are further off"),
        ({"no_change": 0.02}, "simulator does no better"),
        ({"no_change": 0.022}, "simulator does little better"),
        ({"coverage": 0.6}, "stray further"),
        ({"simulator": 0.2}, "at worst by 0.200 (a)"),
    ],
)
def test_each_kind_of_miss_is_owned_up_to(change, words):
    good = {"mean_field": 0.02, "simulator": 0.02, "no_change": 0.3, "coverage": 0.9}
    said = " ".join(wording.misses(pd.DataFrame([good | change], ["a"])))
    assert words in said if words else not said


def test_questions_keep_their_own_tipping_points():
    shifts = {"calm": {"coefficients": {"share": -5.0}}, "herd": {}}
    kernel = mf.Logit(
        ["yes", "no"],
        {"share": 5.0, "to=yes*u": 3.0},
        ranges={"u": [-1, 1]},
        effects={"kind": "shifts", "questions": shifts},
    )
    runs = pd.DataFrame({"question": ["calm", "herd"], "u": 0.0}, ["a", "b"])
    final = pd.DataFrame({"yes": [0.7, 1.0], "no": [0.3, 0.0]}, ["a", "b"])
    outlook = trace(kernel, nx.complete_graph(6, nx.DiGraph), runs, final)
    calm, herd = outlook.diagrams
    assert (len(calm.sweep.tipping_points), calm.distance) == (0, pytest.approx(0.2, abs=1e-4))
    assert herd.distance < 0.02
    down, up = herd.sweep.tipping_points
    np.testing.assert_allclose(down, -up, atol=1e-3)
    said = wording._tipping(dataclasses.replace(outlook, measured=(0, 1)))
    assert "several stable outcomes in 1 of the 2 questions" in said
    assert f"u = {down:.3g} (extrapolated), {up:.3g}." in said
    assert "or the equations are off" in said
    assert said.startswith("Simulated runs flip from all “no” to a majority of “yes” at u = ")
