"""Fits to public data, against values that other software or a textbook gives."""

import numpy as np
import pandas as pd
import pytest

import meanfield as mf
from tests.data.public import public


def test_real_debates_match_statsmodels():
    answers = pd.read_csv(public("runs/debates/answers.csv")).query("task == 'mmlu'")
    log = mf.read_log(answers, edges="complete")
    assert (log.states, len(log.transitions)) == (("T", "H"), 2225)
    fit = mf.fit(log, terms=["to=T", "stay", "share"])
    found = fit.summary()
    np.testing.assert_allclose(found["estimate"], [0.51054, 1.73280, 2.43422], atol=5e-6)
    np.testing.assert_allclose(found["std_error"], [0.0989, 0.0988, 0.1420], atol=5e-5)
    np.testing.assert_allclose(found["clustered_error"], [0.111, 0.155, 0.155], atol=5e-4)
    assert fit.loglik == pytest.approx(-371.4455, abs=5e-5)


def test_travel_mode_matches_greene():
    """Greene, Econometric Analysis, table 21.11."""
    trips = pd.read_csv(public("choice/modechoice.csv"), sep=";")
    trips["mode"] = trips["mode"].map({1: "air", 2: "train", 3: "bus", 4: "car"})
    wide = trips.pivot(index="individual", columns="mode", values=["gc", "ttme"])
    wide.columns = [f"{name}[{mode}]" for name, mode in wide.columns]
    chosen = trips.query("choice == 1").set_index("individual")
    log = mf.read_log(wide.assign(to=chosen["mode"], hinc=chosen["hinc"]))
    fit = mf.fit(log, ["to=air", "to=train", "to=bus", "gc", "ttme", "to=air*hinc"])
    estimates = [5.20743, 3.86904, 3.16319, -0.015501, -0.096125, 0.013287]
    errors = [0.77906, 0.44313, 0.45027, 0.004408, 0.010440, 0.010262]
    np.testing.assert_allclose(fit.summary()["estimate"], estimates, rtol=5e-5)
    np.testing.assert_allclose(fit.summary()["std_error"], errors, rtol=5e-5)
    assert fit.loglik == pytest.approx(-199.1284, abs=5e-5)


def test_swissmetro_matches_biogeme():
    trips = pd.read_csv(public("choice/swissmetro.dat"), sep="\t")
    trips = trips.query("PURPOSE in (1, 3) and CHOICE != 0")
    frame = pd.DataFrame({"to": trips["CHOICE"].map({1: "TRAIN", 2: "SM", 3: "CAR"})})
    for mode in ("TRAIN", "CAR", "SM"):
        frame[f"time[{mode}]"] = trips[f"{mode}_TT"] / 100
        frame[f"cost[{mode}]"] = trips[f"{mode}_CO"] / 100 * ((trips["GA"] == 0) | (mode == "CAR"))
        frame[f"available[{mode}]"] = trips[f"{mode}_AV"] * ((trips["SP"] != 0) | (mode == "SM"))
    assert mf.fit(mf.read_log(frame)).loglik == pytest.approx(-5331.252, abs=5e-4)


def test_doctors_who_never_give_up_a_drug_get_a_usable_kernel():
    folder = public("runs/doctors")
    with pytest.warns(mf.Notice, match="no edges for 6 of the agents"):
        log = mf.read_log(folder / "answers.csv", edges=folder / "edges.csv")
    with pytest.warns(mf.Notice, match="separation"):
        kernel = mf.fit(log).kernel
    waiting = log.transitions[log.transitions["from"] == "not_yet"]
    chances = kernel.probabilities(waiting[["n_adopted", "n_not_yet"]].to_numpy())
    assert chances[:, 0, 1].max() < 1e-3
    assert chances[:, 1, 0].mean() == pytest.approx((waiting["to"] == "adopted").mean(), abs=1e-3)
