import dataclasses

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import meanfield as mf
from meanfield.report import wording
from meanfield.report.law import effects
from meanfield.report.outlook import trace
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
    law = effects(with_intervals(fit, -0.01, 5), log)
    assert len(law) == len(fit.kernel.coefficients)
    assert all(effect.meaning.startswith("It is not settled whether") for effect in law)


def test_a_term_is_worded_against_its_baselines(study):
    fit, log = study
    said = {effect.term: effect.meaning for effect in effects(with_intervals(fit, -2, -1), log)}
    assert said["stay"] == "Already holding D lowers the odds of giving it again."
    assert said["to=H*stay"] == "Agents cling less to H than to D."
    assert said["to=T*context=supporting"].startswith(
        "Having context “supporting” rather than “irrelevant” lowers the odds of T against D"
    )


@pytest.mark.parametrize(("share", "verb"), [(3, "raises"), (-3, "lowers")])
def test_conformity_is_worded_by_its_sign(share, verb):
    log = mf.read_log(followers(share=share), edges="complete")
    said = {effect.term: effect.meaning for effect in effects(mf.fit(log), log)}
    assert f"neighbours {verb} an agent's odds" in said["share"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, None),
        ({"mean_field": 0.04}, "mean field is further off"),
        ({"no_change": 0.02}, "simulator does no better"),
        ({"no_change": 0.022}, "simulator does little better"),
        ({"coverage": 0.6}, "band is too narrow"),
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
    assert (len(calm.sweep.tipping_points), calm.gap) == (0, pytest.approx(0.2, abs=1e-4))
    assert herd.gap < 0.02
    down, up = herd.sweep.tipping_points
    np.testing.assert_allclose(down, -up, atol=1e-3)
    said = wording._tipping(dataclasses.replace(outlook, measured=(0, 1)))
    assert "several stable outcomes in 1 of the 2 questions" in said
    assert f"u = {down:.3g} (extrapolated), {up:.3g}." in said
    assert "or the mean field is off" in said
