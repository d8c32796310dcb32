"""Questions and models that differ."""

from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro.infer.util import log_density

import meanfield as mf
from meanfield import posterior
from meanfield.inference.design import design
from meanfield.inference.posterior import chains, sampling
from meanfield.inference.posterior.draws import Draws
from meanfield.inference.posterior.layout import Layout
from meanfield.inference.posterior.mode import whitened
from meanfield.inference.posterior.whitening import place, whitened_model
from meanfield.kernels.tracing import float64
from tests.inference.agents import LAW, debates, transitions
from tests.inference.test_false_conformity import aloof

SHARES = {"aloof": 0.0, "herd": 1.5}


@pytest.fixture(scope="module")
def answers():
    """Two models on the same sixty questions."""
    tables = [debates(60, share=s, repeats=2).assign(model=m) for m, s in SHARES.items()]
    # The same seed gives the same eases, but the same luck too, so each model keeps one repeat.
    return pd.concat(table[table["run"] % 2 == i] for i, table in enumerate(tables))


@pytest.fixture(scope="module")
def found(answers):
    return posterior(mf.read_log(answers, edges="complete"), ["to=T", "stay", "share"])


def test_each_model_gets_its_own_conformity_and_none_is_false(answers, found):
    own = mf.read_log(answers.query("model == 'aloof'"), edges="complete")
    naive = mf.fit(own, effects=None).summary().loc["share"]
    assert naive["estimate"] > 5 * naive["std_error"]
    assert found.models == list(SHARES)
    for model, share in SHARES.items():
        draws = found.kernel_for(model=model).coefficients["share"]
        assert abs(draws.mean() - share) < 2 * draws.std() < 0.7
    spreads = found.summary()["model_spread"]
    assert spreads["share"] > 2 * spreads["stay"]
    assert found.check().passed


@pytest.mark.slow
def test_a_large_models_paths_of_one_length_draw_what_nuts_does(answers, found, monkeypatch):
    monkeypatch.setattr(chains, "_LARGE", 0)
    monkeypatch.setattr(chains, "_RETRIES", 0)
    monkeypatch.setattr(sampling, "_STRIDES", (1,))
    fixed = posterior(mf.read_log(answers, edges="complete"), ["to=T", "stay", "share"])
    assert np.ptp(np.asarray(fixed.to_arviz().sample_stats["n_steps"])) == 0
    for model in SHARES:
        ours, theirs = (one.kernel_for(model=model).coefficients for one in (fixed, found))
        for term, draws in theirs.items():
            assert ours[term].mean() == pytest.approx(draws.mean(), abs=0.15 * draws.std())
            assert ours[term].std() == pytest.approx(draws.std(), rel=0.12)


def test_questions_get_their_own_ease_and_a_new_one_gets_any(found):
    ease = np.random.default_rng(0).normal(size=60)
    assert [k.provenance["question"] for k in (found.kernel, found.kernel_for(7))] == [None, "7"]
    first = [found.kernel_for(q).initial.coefficients["to=T"].mean() for q in range(60)]
    assert np.corrcoef(first, ease)[0, 1] > 0.85
    new, median = found.new_question(), found.kernel
    first, later = (
        one.coefficients["to=T"] - other.coefficients["to=T"]
        for one, other in [(new.initial, median.initial), (new, median)]
    )
    assert [first.std(), later.std()] == pytest.approx(ease.std() * np.array([1.5, 1.2]), rel=0.3)
    assert np.corrcoef(first, later)[0, 1] > 0.9
    np.testing.assert_array_equal(new.coefficients["share"], median.coefficients["share"])
    assert new.clock == "rounds"
    with pytest.raises(mf.InputError, match='Did you mean "herd"'):
        found.kernel_for(model="heard")


def test_arviz_names_questions_and_models(found):
    draws = found.to_arviz().posterior
    share = (draws["coefficients"] + draws["model_shift"]).sel(term="share", model="herd")
    np.testing.assert_allclose(
        share.values.ravel(), found.kernel_for(model="herd").coefficients["share"]
    )
    first = draws["initial_coefficients"] + draws["initial_ease_spread"] * draws["ease"]
    np.testing.assert_allclose(
        first.sel(question="3").values.ravel(), found.kernel_for(3).initial.coefficients["to=T"]
    )


def test_a_few_questions_get_their_own_laws_in_coordinates_that_are_white():
    """With so much data the posterior is normal given the spreads, which needs no sampling."""
    laws = {"easy": LAW | {"to=T": 2.0}, "usual": LAW, "herd": LAW | {"share": 5.0}}
    table = pd.concat(transitions(200, law=law).assign(question=q) for q, law in laws.items())
    layout = Layout.of(design(mf.read_log(table), list(LAW), effects="question"), None)
    rng = np.random.default_rng(0)
    with float64():
        target, _ = whitened(layout)

        @jax.jit
        @partial(jax.value_and_grad, has_aux=True)
        def evaluate(position):
            density = log_density(whitened_model, (target,), {}, {"position": position})[0]
            return -density, place(position, target)[0]

        for _ in range(3):
            position = rng.normal(size=target.size)
            (_, sites), gradient = evaluate(position)
            np.testing.assert_allclose(np.asarray(gradient)[5:], position[5:], atol=0.02)
            one = {name: np.asarray(x)[None] for name, x in sites.items()}
            found = Draws.of(one, target.data, layout.basis).by_stratum(0)
            np.testing.assert_allclose(found, [[*law.values()] for law in laws.values()], atol=0.02)
        along = np.eye(target.size)[0] * 1e-3
        ahead, behind = (float(evaluate(position + x)[0][0]) for x in (along, -along))
        assert (ahead - behind) / 2e-3 == pytest.approx(float(gradient[0]), abs=1e-3)


@pytest.mark.slow
def test_questions_that_differ_in_every_state_give_no_conformity():
    log = aloof([1.5] * 3, questions=90, seed=1)
    assert mf.fit(log, effects=None).kernel.coefficients["share"] > 1
    found = posterior(log, chains=2)
    share = found.summary().loc["share"]
    assert abs(share["estimate"]) < 2 * share["std_error"] < 0.6
    # Both effects are measured from the baseline's, which makes their correlation 0.5.
    new, median = found.new_question().to_frame(), found.kernel.to_frame()
    assert (new - median)["to=T"].corr((new - median)["to=H"]) == pytest.approx(0.5, abs=0.2)
    assert found.to_arviz().posterior["question_shift"].shape == (2, 1000, 90, 4)
