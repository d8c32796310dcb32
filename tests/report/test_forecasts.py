import numpy as np
import pandas as pd
import pytest

from meanfield.forecasting.result import Forecast
from meanfield.report import forecasts
from meanfield.report.runs import split
from meanfield.report.scores import ScoredRun, score
from tests.inference.agents import debates
from tests.report.logs import analysed, collected, followers


def test_whole_seeds_are_held_out_where_there_are_several():
    runs = pd.DataFrame({"seed": [4, 9, 2] * 2}, index=list("abcdef"))
    parts = split(runs)
    assert (parts.fitted, parts.held_out, parts.seeds) == (list("abde"), list("cf"), ["2"])
    parts = split(runs.assign(seed=4))
    assert (len(parts.held_out), parts.seeds) == (2, [])
    assert sorted(parts.fitted + parts.held_out) == list("abcdef")


def test_what_held_out_runs_go_on_to_do_changes_no_forecast():
    table = followers()
    before = analysed(table, edges="complete")
    later = table["run"].astype(str).isin(before.held_out.split.held_out) & (table["round"] > 0)
    after = analysed(table.assign(answer=table["answer"].mask(later, "no")), edges="complete")

    assert after.fit.kernel.coefficients != before.fit.kernel.coefficients
    assert after.held_out.kernel.to_dict() == before.held_out.kernel.to_dict()
    assert len(after.held_out.forecasts) == 4
    for one, other in zip(before.held_out.forecasts, after.held_out.forecasts, strict=True):
        assert (other.observed[1:, before.log.states.index("no")] == 1).all()
        np.testing.assert_array_equal(one.simulator, other.simulator)
        np.testing.assert_array_equal(one.mean_field, other.mean_field)


def test_a_kernel_that_is_right_errs_by_chance_alone():
    found = analysed(followers(300), edges="complete")
    mean = score(found.held_out.forecasts).mean()
    assert mean["simulator"] == pytest.approx(mean["chance"], rel=0.15)
    assert mean["coverage"] > 0.88


@pytest.mark.slow
def test_a_new_question_is_judged_by_its_first_answers():
    table = debates(90, share=0.0, agents=6).assign(run=lambda rows: rows["run"].astype(str))
    found = analysed(table, edges="complete")
    assert found.held_out.unseen == len(found.held_out.forecasts) == 30
    ends = [(one.observed[0, 0], one.simulator[-1, 0]) for one in found.held_out.forecasts]
    # These agents ignore each other, so with one kernel for all, every run would end alike.
    assert np.polyfit(*np.transpose(ends), 1)[0] > 0.4


def test_many_runs_are_sampled(monkeypatch):
    monkeypatch.setattr(forecasts, "_MOST_WORK", 3 * (6 + 30) * 4)
    held_out = analysed(followers(30), edges="complete").held_out
    assert (len(held_out.split.held_out), len(held_out.forecasts)) == (10, 3)


@pytest.mark.parametrize("clock", ["node", "edge"])
def test_forecasts_start_where_the_held_out_seed_did(tmp_path, clock):
    found = analysed(collected(tmp_path / "run", clock=clock, u=[1]))
    (one,) = found.held_out.forecasts
    assert found.runs.loc[one.run, "seed"] == 1
    assert one.times[-1] == 3
    np.testing.assert_allclose([one.mean_field[0], one.simulator[0]], [one.observed[0]] * 2)
    assert "only one value of u" in found.missing["equilibria"]


def test_scores_by_hand():
    def shares(*first):
        return np.column_stack([first, 1 - np.array(first)])

    simulated = np.stack([shares(0.5, 0.6, 0.6), shares(0.5, 0.8, 0.8)])
    observed, mean_field = shares(0.5, 0.8, 1.0), shares(0.5, 0.7, 0.9)
    made = Forecast(("T", "H"), "rounds", np.arange(3), 0, simulated[None, None], None, None, None)
    scores = score([ScoredRun.of("a", observed, mean_field, made)])
    assert scores.loc["a"].to_dict() == pytest.approx(
        {"mean_field": 0.1, "simulator": 0.2, "no_change": 0.4, "chance": 0.1, "coverage": 0.5}
    )
