"""The default terms on agents whose response is no straight line."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import meanfield as mf

LOGGED_U = [-2.0, -1.0, 0.0, 1.0, 2.0]


def decisions(odds, rows=20_000, seed=0, **columns):
    """Agents who hear four others, and are right with the log-odds `odds(table)`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"from": rng.choice(["T", "H"], rows), "n_T": rng.integers(0, 5, rows)})
    table = table.assign(n_H=4 - table["n_T"], clock="rounds")
    table = table.assign(**{name: rng.choice(values, rows) for name, values in columns.items()})
    return table.assign(to=np.where(rng.random(rows) < expit(odds(table)), "T", "H"))


def step(table):
    return np.where(table["u"] > 0.5, 2.0, -2.0)


def majority(table):
    return 2.0 * np.sign(table["n_T"] - 2)


def right(kernel, heard, u=0.0):
    """The chance of being right, for each number of the four who are."""
    counts = np.column_stack([heard, 4 - np.array(heard)])
    return kernel.probabilities(counts, u)[..., 0].mean(-1)


def test_a_step_in_u_is_forecast_and_fitted_at_every_logged_value():
    log = mf.read_log(decisions(step, u=LOGGED_U))
    made = mf.forecast(log, 5, [0, 1], u=0, start="T", replicas=2048)
    assert made.shares[1, 0] == pytest.approx(expit(-2), abs=0.03)
    low, high = made.interval("shares")[:, 1, 0]
    assert low < expit(-2) < high < 0.2
    found = right(mf.fit(log).kernel, [2] * 5, np.array(LOGGED_U))
    np.testing.assert_allclose(found, expit([-2, -2, -2, 2, 2]), atol=0.03)
    straight = mf.fit(log, ["to=T", "stay", "share", "to=T*u"]).kernel
    assert right(straight, [2]) > 0.3


def test_a_step_is_found_where_no_value_of_u_recurs():
    log = mf.read_log(decisions(step, 50_000, u=np.linspace(-2, 2, 10**6)))
    found = right(mf.fit(log).kernel, [2] * 4, np.array([-1.5, 0, 1.2, 1.8]))
    np.testing.assert_allclose(found, expit([-2, -2, 2, 2]), atol=0.04)


def test_each_question_keeps_its_own_step():
    table = decisions(
        lambda t: step(t.assign(u=t["u"] - t["question"])), u=LOGGED_U, question=[-1, 1]
    )
    kernel = mf.fit(mf.read_log(table)).kernel
    found = [right(mf.for_question(kernel, q), [2, 2], np.array([0.0, 1.0])) for q in (-1, 1)]
    np.testing.assert_allclose(found, expit([[2, 2], [-2, -2]]), atol=0.04)


def test_agents_who_follow_any_majority_bend_the_response_to_share():
    log = mf.read_log(decisions(majority))
    fit, truth = mf.fit(log), expit([-2, -2, 0, 2, 2])
    np.testing.assert_allclose(right(fit.kernel, range(5)), truth, atol=0.03)
    assert len(fit.kernel.coefficients) <= 5
    # The bends leave `share` the whole rise, from none of those heard to all.
    assert fit.summary().loc["share", "low"] < 2 < fit.summary().loc["share", "high"]
    with pytest.warns(mf.Notice, match="Agents do not differ"):
        mixed = mf.fit(log, kind="mixed", random=["stay"]).kernel
    assert set(mixed.coefficients) == set(fit.kernel.coefficients)


def test_the_posterior_takes_the_bends_that_the_log_demands():
    draws = mf.posterior(mf.read_log(decisions(majority)), chains=2).kernel
    found = right(draws, range(5)).mean(0)
    np.testing.assert_allclose(found, expit([-2, -2, 0, 2, 2]), atol=0.03)


def test_a_family_that_repeats_share_leaves_its_error_that_of_their_average():
    def odds(table):
        return np.where(table["from"] == "T", 1, 3) * (table["n_T"] - 2) / 2

    log = mf.read_log(decisions(odds))
    found = mf.fit(log).summary().loc["share"]
    apart = mf.fit(log, ["to=T", "stay", "from=T*share", "from=H*share"]).summary().iloc[2:]
    assert found["estimate"] == pytest.approx(apart["estimate"].mean(), abs=0.02)
    assert found["std_error"] == pytest.approx(np.hypot(*apart["std_error"]) / 2, rel=0.05)


def test_a_straight_response_keeps_the_main_terms_alone():
    def odds(table):
        return 0.8 * table["u"] + (table["n_T"] - 2) / 2

    for seed in range(10):
        kernel = mf.fit(mf.read_log(decisions(odds, 2000, seed, u=LOGGED_U))).kernel
        assert list(kernel.coefficients) == ["to=T", "stay", "share", "to=T*u"]


def test_agents_who_ignore_each_other_show_no_conformity_beside_a_step():
    """Those who are heard are right where u is high, so a straight line in u credits them."""
    table = decisions(step, u=LOGGED_U, question=range(4))
    heard = np.random.default_rng(1).binomial(4, expit(step(table)))
    log = mf.read_log(table.assign(n_T=heard, n_H=4 - heard))
    assert mf.fit(log, ["to=T", "stay", "share", "to=T*u"]).summary().loc["share", "low"] > 0.3
    found = mf.fit(log).summary().loc["share"]
    assert abs(found["estimate"]) < 2.5 * found["std_error"] < 0.35


def test_a_bend_is_found_among_many_questions_from_a_sample_of_them():
    ease = np.random.default_rng(1).normal(size=3000)
    table = decisions(lambda t: majority(t) + ease[t["question"]], 40_000, question=range(3000))
    kernel = mf.fit(mf.read_log(table.assign(run=table["question"]))).kernel
    np.testing.assert_allclose(right(kernel, range(5)), expit([-2, -2, 0, 2, 2]), atol=0.03)


def test_a_tables_share_stays_its_conformity_where_the_number_heard_matters():
    table = decisions(majority, heard=[1, 2])
    table[["n_T", "n_H"]] = table[["n_T", "n_H"]].mul(table["heard"], axis=0)
    odds = 0.5 * (table["n_T"] - table["n_H"])
    table["to"] = np.where(np.random.default_rng(1).random(len(table)) < expit(odds), "T", "H")
    assert 2 < mf.fit(mf.read_log(table)).kernel.coefficients["share"] < 4


def test_draws_of_a_fit_keep_a_logged_probability_near_zero():
    """Agents at the lowest u are all but never right, and other prompts stray from any terms."""
    table = decisions(step, 2000, u=[-2, 2], question=range(3))
    prompt = table.groupby(["from", "n_T", "u", "question"]).ngroup()
    odds = majority(table) + np.random.default_rng(1).normal(0, 0.3, prompt.max() + 1)[prompt]
    odds = np.where(table["u"] == -2, -14, odds)
    kernel = mf.fit(mf.read_log(table.assign(p_T=expit(odds), p_H=expit(-odds)))).kernel
    made = mf.forecast(kernel, 5, [0, 1], u=-2, start="H", replicas=2048)
    assert made.interval("shares")[1, 1, 0] < 0.005
