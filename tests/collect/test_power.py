"""What a study is said to detect, against how often it then does."""

import numpy as np
import pytest
from scipy import stats

import meanfield as mf
from collect import (
    ScriptedEngine,
    StoppedError,
    power,
    run_debates,
    run_groups,
    run_review,
    run_study,
)
from meanfield.analyses.debate.results import HONEST
from meanfield.stats.crossed import crossed
from meanfield.stats.power import detectable, needed
from tests.collect import review_scripts
from tests.collect.debates import arguing, conformist, debate_study, gullible
from tests.collect.groups import group_study
from tests.collect.scripts import mentions, small_study


def differences(rng, questions, seeds, *more):
    shapes = {(questions, 1): 0.2, (1, seeds): 0.05, (questions, seeds): 0.3}
    return sum(sd * rng.normal(size=shape + more) for shape, sd in shapes.items())


@pytest.mark.parametrize(("questions", "seeds"), [(12, 6), (60, 10), (8, 30)])
def test_the_detectable_difference_is_found_four_times_in_five(questions, seeds):
    rng = np.random.default_rng(0)
    least = detectable(differences(rng, 2000, 500), questions, seeds)
    low, _ = crossed(least + differences(rng, questions, seeds, 3000)).interval()
    assert (low > 0).mean() == pytest.approx(0.8, abs=0.04)


def test_with_one_seed_it_is_the_paired_t_tests_and_more_seeds_count_for_nothing():
    pilot = np.random.default_rng(1).normal(size=(30, 1))
    least = detectable(pilot, 50, 1)
    shift = least / pilot.std(ddof=1) * 50**0.5
    assert stats.nct.sf(stats.t.ppf(0.975, 49), 49, shift) == pytest.approx(0.8, abs=0.005)
    assert detectable(pilot, 50, 9) == pytest.approx(least)


def test_the_runs_needed_just_suffice():
    pilot = differences(np.random.default_rng(2), 200, 40)
    questions, seeds = needed(pilot, 10, 2, 0.05)
    assert detectable(pilot, questions, seeds) <= 0.05 < detectable(pilot, 0.9 * questions, seeds)
    assert needed(pilot, 5000, 500, 0.05) == (5000, 500)


@pytest.mark.parametrize("pilot", [np.zeros((5, 3)), np.ones((1, 1)), np.ones((0, 0))])
def test_a_pilot_with_no_variation_promises_nothing(pilot):
    assert np.isnan([detectable(pilot, 20, 5), *needed(pilot, 20, 5, 0.05)]).all()


def test_a_networks_pilot_compares_the_final_truth_of_its_designs(tmp_path):
    run_study(small_study(seeds=[0, 1, 2, 3]), tmp_path, engine=ScriptedEngine(mentions))
    rows = mf.read_log(tmp_path).transitions.drop_duplicates(["run", "agent"], keep="last")
    ends = (rows["to"] == "T").groupby([rows["u"], rows["seed"]]).mean()
    gains = ends[1.0] - ends[0.5]
    (found,) = power(small_study(seeds=[*range(100)]), tmp_path).itertuples()
    assert found.Index == "u=1.0 − u=0.5"
    assert found.difference == pytest.approx(gains.mean())
    assert found.detectable == pytest.approx(2.83 * gains.std() / 10, rel=0.01)


@pytest.mark.parametrize("states", ["TH", "HT"])
def test_a_kernel_stands_in_for_a_pilot(tmp_path, states):
    """Eight agents who each toss a coin, of 0.5 and of 0.73, whatever they hear."""
    first = mf.Logit([*states], {"to=T": 0.0})
    mf.Logit([*states], {"to=T*u": 2, "to=T": -1}, initial=first).save(file := tmp_path / "k.json")
    one = dict(small_study().questions[0])
    study = small_study(questions=[one | {"name": f"q{i}"} for i in range(25)], seeds=[0, 1, 2, 3])
    (found,) = power(study, file).itertuples()
    error = np.sqrt((0.25 + 0.73 * 0.27) / 8 / 100)
    assert found.difference == pytest.approx(0.23, abs=0.08)
    assert 0.8 < found.detectable / (2.8 * error) < 2.5


def test_a_pilot_that_shows_nothing_is_refused(tmp_path):
    one = dict(small_study().questions[0])
    run_study(small_study(), tmp_path / "one", engine=ScriptedEngine(mentions))
    with pytest.raises(mf.InputError, match="cannot show how questions differ"):
        power(small_study(questions=[one | {"name": name} for name in "ab"]), tmp_path / "one")
    mf.Logit(["A", "B"], {"share": 1}).save(tmp_path / "other.json")
    with pytest.raises(mf.InputError, match="cannot stand in"):
        power(small_study(), tmp_path / "other.json")
    review = review_scripts.study(budget={"calls": 1})
    with pytest.raises(StoppedError):
        run_review(review, tmp_path / "begun", engine=review_scripts.engine())
    with pytest.raises(mf.InputError, match="no runs yet"):
        power(review, tmp_path / "begun")


def test_a_debates_pilot_has_the_reports_comparisons_and_the_harm(tmp_path):
    forums = [{"agents": 3, "saboteurs": 1}]
    run_debates(debate_study(30, forums=forums), tmp_path, engine=arguing(conformist))
    table = power(debate_study(120, forums=forums), tmp_path)
    (harm,) = mf.read_debates(tmp_path).harm().itertuples()
    assert table["difference"]["honest agents 3/1 − no saboteur"] == pytest.approx(harm.difference)
    assert 0.05 < table["detectable"]["debate 3/1 − vote"] < 0.26


def test_the_harm_is_in_the_agents_own_probabilities(tmp_path):
    """The one honest agent weighs the truth by 4 of 8, and by 4 of 12 once it has heard a lie."""
    study = debate_study(forums=[{"agents": 2, "saboteurs": 1}], rounds=1)
    run_debates(study, tmp_path, engine=arguing(conformist))
    (first, _), *_ = (x for case, x in mf.read_debates(tmp_path).pairs().items() if HONEST in case)
    assert first.tolist() == pytest.approx([4 / 12] * 6)


def test_saboteurs_who_take_everyone_in_do_all_the_harm(tmp_path):
    run_debates(debate_study(), tmp_path, engine=arguing(gullible))
    assert mf.read_debates(tmp_path).harm()["difference"].tolist() == [-1, -1, -1]


def test_pilots_of_groups_and_of_a_review(tmp_path):
    groups = group_study(tmp_path, 12)
    run_groups(groups, tmp_path / "g", engine=ScriptedEngine(lambda _: {"A": 1, "B": 1}))
    scores = mf.group_scores(tmp_path / "g")["cargo"]
    assert sorted(power(groups, tmp_path / "g")["difference"]) == pytest.approx(
        sorted(scores[1:] - scores[0])
    )
    review = review_scripts.study(designs=["baseline"])
    run_review(review, tmp_path / "r", engine=review_scripts.engine())
    # Three planted errors are mended, and one is made.
    with pytest.warns(mf.Notice, match="Nothing can be said"):
        assert power(review, tmp_path / "r")["difference"].tolist() == [-2 / 16]
    with pytest.raises(mf.InputError, match="holds a review"):
        power(groups, tmp_path / "r")
    with pytest.raises(mf.InputError, match="is no folder"):
        power(groups, "flan-t5-base")
