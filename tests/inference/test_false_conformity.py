"""Agents who ignore each other, on questions that differ, must never be found to conform."""

import numpy as np
import pandas as pd
import pytest

import meanfield as mf
from benchmarks.group_size import small_debates
from meanfield.inference.ensemble import learn_ensemble
from tests.inference.agents import debates

TERMS = ["to=T", "stay", "share"]
KINDS = [
    {"kind": "table"},
    {"kind": "nested", "terms": TERMS, "nests": [["H", "D"]]},
    {"kind": "mixed", "terms": TERMS, "random": ["stay"]},
    {"kind": "neural"},
    {"kind": "neural", "embeddings": {run: [run % 2] for run in range(300)}},
]


def answers(spreads, questions=300, states="THD", seed=0, personas=0, rounds=3):
    """Five agents on each question, who choose by a logit with no `share`.

    Each question adds to the first few states' utilities, with these standard deviations.
    With `personas`, so does each agent, to all of them.
    """
    rng, k = np.random.default_rng(seed), len(states)
    effects = rng.normal(0, spreads, (questions, 1, len(spreads))) @ np.eye(len(spreads), k)
    shape = (questions, 5, k)
    effects = effects + (rng.normal(0, personas, shape) if personas else 0)
    held = [(effects + rng.gumbel(size=shape)).argmax(-1)]
    for _ in range(rounds):
        held.append((effects + np.eye(k)[held[-1]] + rng.gumbel(size=shape)).argmax(-1))
    turn, run, agent = np.indices(np.shape(held)).reshape(3, -1)
    answer = np.array(list(states))[np.ravel(held)]
    return pd.DataFrame({"run": run, "round": turn, "agent": agent, "answer": answer})


def aloof(spreads, **options):
    return mf.read_log(answers(spreads, **options), edges="complete")


@pytest.fixture(scope="module")
def log():
    return aloof([1.5])


def assert_is_about(share, fit):
    found = fit.summary().loc["share"]
    assert abs(found["estimate"] - share) < 2 * found["std_error"] < 0.3


def test_named_terms_let_questions_differ(log):
    assert_is_about(0, mf.fit(log, ["to=H", *TERMS]))
    assert mf.fit(log, ["to=H", *TERMS], effects=None).kernel.coefficients["share"] > 1


def test_questions_may_differ_in_every_state():
    fits = [mf.fit(aloof([1.5] * 3, seed=seed)).summary().loc["share"] for seed in range(4)]
    mean = pd.DataFrame(fits).mean()
    assert abs(mean["estimate"]) < 2 * mean["std_error"] / np.sqrt(len(fits)) < 0.15


def test_questions_may_invite_any_of_four_letters():
    log = aloof([1.5] * 4, states="ABCD")
    fit = mf.fit(log, ["stay", "share"])
    assert_is_about(0, fit)
    batch, weights = mf.over_questions(fit.kernel)
    first = batch.initial.probabilities([[0] * 4])[:, 0, 0]
    unanimous = log.first_answers.groupby("run")["to"].nunique() == 1
    assert weights @ (first**5).sum(1) == pytest.approx(unanimous.mean(), abs=0.04)
    own = [mf.for_question(fit.kernel, run).initial for run in log.runs[:50]]
    said = [one.probabilities([[0] * 4])[0, 0] for one in own]
    seen = pd.crosstab(log.first_answers["run"], log.first_answers["to"]).loc[list(log.runs[:50])]
    assert np.corrcoef(np.ravel(said), seen[list(log.states)].to_numpy().ravel())[0, 1] > 0.9


def test_most_false_conformity_goes_even_with_seven_states_and_few_questions():
    log = aloof([1.5] * 7, questions=60, states="ABCDEFG")
    apart, pooled = (mf.fit(log, effects=e).kernel.coefficients["share"] for e in ("auto", None))
    assert abs(apart) < pooled / 3


def test_a_forecast_finds_no_conformity():
    kernels = learn_ensemble(aloof([1.5] * 3, questions=150, seed=1), []).kernels
    right = kernels.probabilities([[4, 0, 0], [0, 2, 2]])[..., 0].mean(-1)
    pull = (right[:, 0] - right[:, 1]).reshape(32, -1).mean(1)
    assert abs(pull.mean()) < 2 * pull.std() < 0.12


def test_weak_effects_are_not_taken_to_work_against_the_first_answers():
    log = mf.read_log(small_debates(250, False, seed=1), edges="complete")
    kernels = learn_ensemble(log, []).kernels
    later, first = (rule.coefficients["to=T"] for rule in (kernels, kernels.initial))
    assert np.corrcoef(later, first)[0, 1] > 0.6


def test_questions_that_a_table_hides_are_pointed_out():
    table = answers([1.5] * 3, 40)
    with pytest.warns(mf.Notice, match="first answers differ far more than by chance"):
        mf.fit(mf.read_log(table.assign(question="mmlu"), edges="complete"))
    moves = mf.read_log(table, edges="complete").transitions
    moves = moves[["from", "to", "n_T", "n_H", "n_D"]].assign(question_id=moves["run"])
    with pytest.warns(mf.Notice, match='If "question_id" tells them apart'):
        mf.fit(mf.read_log(moves))
    one = mf.read_log(answers([0], 40).assign(question="capital"), edges="complete")
    assert mf.fit(one).kernel.effects is None


@pytest.mark.parametrize("share", [0.0, 1.5])
@pytest.mark.parametrize("named", [["agent", "step"], []], ids=["agents", "row order"])
def test_earliest_states_stand_in_for_first_answers(named, share):
    moves = mf.read_log(debates(600, share=share), edges="complete").transitions
    moves = moves.sample(frac=1, random_state=0) if named else moves
    fit = mf.fit(mf.read_log(moves[["run", *named, "from", "to", "n_T", "n_H"]]), TERMS)
    assert_is_about(share, fit)
    assert fit.kernel.initial is None
    assert list(fit.kernel.effects["shift"]) == ["coefficients"]


def test_choices_with_no_neighbours_are_pooled(log):
    for rows in (log.transitions[["run", "to"]], log.transitions.assign(n_T=0, n_H=0, n_D=0)):
        kernel = mf.fit(mf.read_log(rows, states=log.states), ["to=T", "to=H"]).kernel
        counts = rows["to"].value_counts()
        assert kernel.effects is None
        assert kernel.coefficients["to=T"] == pytest.approx(np.log(counts["T"] / counts["D"]))


@pytest.mark.parametrize("options", KINDS)
def test_a_kind_that_must_pool_refuses(log, options):
    with pytest.raises(mf.InputError, match=r"pools the 300 runs.*overstates.*effects=None"):
        mf.fit(log, **options)


def test_it_pools_when_told_to_or_when_that_does_no_harm(log):
    def pull(log, **options):
        traits = {"question": ["0", "0"]}
        kernel = mf.fit(log, kind="table", **options).kernel
        counts = np.eye(len(log.states))[:2] * 3 + np.eye(len(log.states))[1::-1]
        return np.subtract(*kernel.probabilities(counts, traits=traits)[:, 0, 0])

    assert pull(log, effects=None) > 0.15
    assert abs(pull(aloof([0]))) < 0.15
    few = mf.read_log(debates(4, repeats=400, share=0), edges="complete")
    assert abs(pull(few, by="question")) < 0.15


def test_iia_is_not_blamed_for_questions_that_differ(log):
    assert mf.iia_test(log, effects=None).rejected
    with pytest.raises(mf.InputError, match="the test of IIA pools the 300 runs"):
        mf.iia_test(log)
    assert not mf.iia_test(aloof([0])).rejected


def test_compare_ranks_what_pools_below_what_does_not(log):
    ranks = mf.compare(log, ["table", "pooled logit", "logit"], terms=["to=H", *TERMS], folds=2)
    assert ranks.index[0] == "logit"
    assert (ranks["difference"] < -2 * ranks["std_error"])[1:].all()


def test_curves_of_several_questions_are_refused(log):
    population = mf.Population.from_law("regular", degree=4)
    shares = log.shares().reset_index().rename(columns={"run": "question"})
    with pytest.raises(mf.InputError, match="holds 300 questions"):
        mf.fit_curves(shares, population)
    with pytest.raises(mf.InputError, match="fit_curves pools the 300 runs"):
        mf.fit_curves(log, population)


@pytest.mark.parametrize("states", ["TH", pytest.param("ABCDE", marks=pytest.mark.slow)])
def test_agents_with_preferences_of_their_own_are_not_taken_for_contrarians(states):
    log = aloof([1.0], questions=200, states=states, personas=1.5, rounds=6)
    fit = mf.fit(log)
    named = mf.fit(log, list(fit.kernel.coefficients)).summary().loc["share"]
    found = fit.summary().loc["share"]
    assert named["high"] < 0
    assert found["low"] < 0 < found["high"]
    assert list(fit.summary().index) == fit.kernel.covariance["terms"] == [*fit.kernel.coefficients]
    again = mf.fit(mf.read_log(log.to_frame().sample(frac=1, random_state=0), states=log.states))
    assert again.summary()["estimate"]["share"] == pytest.approx(found["estimate"], abs=0.02)
    assert fit.kernel.probabilities(np.ones((1, len(states)))).sum(-1) == pytest.approx(1)


def test_nor_does_a_forecast_over_states():
    log = aloof([1.0], questions=200, states="TH", personas=1.5, rounds=6)
    kernels = learn_ensemble(log, []).kernels
    alike, unlike = kernels.probabilities([[4, 0], [0, 4]])[..., 0, 0].mean(0)
    assert alike - unlike == pytest.approx(0, abs=0.07)


@pytest.mark.slow
def test_nor_does_the_posterior_take_them_for_that():
    found = mf.posterior(aloof([1.0], questions=200, states="TH", personas=1.5, rounds=6))
    assert found.summary()["low"]["share"] < 0 < found.summary()["high"]["share"]
    assert list(found.summary().index) == list(found.kernel.coefficients)
    assert not found.check().to_frame().empty
