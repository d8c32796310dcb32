import json
import math
import subprocess
import sys
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import typer
from scipy import sparse
from typer.testing import CliRunner

import meanfield as mf
from collect import Scores, ScriptedEngine, StoppedError, probe_study, run_study
from collect.cli.probe import probe
from collect.probing import folders
from collect.probing import situations as simulated
from meanfield import InputError, Notice
from tests.collect.scripts import STUDY, answer_with, engine, mentions, small_study

ANSWERS = ("salt", "wool", "unanswerable")
CROWD = {"graph": {"family": "power-law", "agents": 400}, "u": [1], "seeds": [0], "check": False}
SAMPLED = {"replies": "sampled"}
CHANCES = ["p_T", "p_H", "p_D"]


@pytest.fixture(autouse=True)
def short_simulations(monkeypatch):
    monkeypatch.setattr(simulated, "_DECISIONS", 4000)


def logit(prompt):
    """stay 1 for an answer, share 3, and 2 for the answer that the passage gives."""
    lines = prompt.splitlines()
    heard = [line for line in lines if " says: " in line or "not know" in line]

    def utility(answer):
        said = "not know" if answer == "unanswerable" else answer
        share = sum(said in line for line in heard) / max(len(heard), 1)
        own, read = (any(x.startswith(s) and answer in x for x in lines) for s in ("Earl", "Fact"))
        return 3 * share + own + 2 * read

    return {answer: math.exp(utility(answer)) for answer in ANSWERS}


def swayed(prompt):
    """No logit in the shares: the last speaker counts most, and more speakers count for more."""
    heard = [line for line in prompt.splitlines() if " says: " in line]
    last = {answer: 4 * sum(answer in line for line in heard[-1:]) for answer in ANSWERS}
    return {answer: (mentions(prompt)[answer] + last[answer]) ** 2 for answer in ANSWERS}


def calls_to(model):
    return len(model.scored) + len(model.sampled)


def test_rows_say_what_their_prompts_show_and_the_model_said(tmp_path):
    model = engine()
    run = probe_study(small_study(), tmp_path / "p", 40, engine=model)
    assert len(model.scored) == len(set(model.scored)) <= run.manifest["probed"]["calls"] == 40
    assert run.complete
    rows = run.transitions.assign(prompt=run.messages["prompt"])
    for row in rows.to_dict("records"):
        prompt, weights = row["prompt"], mentions(row["prompt"])
        shown = ["says: The answer is salt", "says: The answer is wool", "does not know"]
        assert [row["n_T"], row["n_H"], row["n_D"]] == [prompt.count(text) for text in shown]
        assert (row["from"] == "H") == ("thought: The answer is wool" in prompt)
        assert row["p_T"] == pytest.approx(weights["salt"] / sum(weights[a] for a in ANSWERS))
        assert ("carries salt" in prompt) == (row["context"] == "supporting" and row["u"] == 1)
    # A misleading passage is the same at every u, so one call serves both.
    assert (rows.query("context == 'misleading'").groupby("prompt")["u"].nunique() == 2).all()


def test_a_fit_to_probes_finds_the_kernel(tmp_path):
    probe_study(small_study(**CROWD), tmp_path / "p", 30, engine=ScriptedEngine(logit))
    known = {"to=T*stay": 1, "to=H*stay": 1, "share": 3}
    known |= {"to=T*context=supporting": 2, "to=H*context=misleading": 2}
    fit = mf.fit(mf.read_log(tmp_path / "p"), terms=list(known))
    assert dict(fit.kernel.coefficients) == pytest.approx(known, abs=1e-3)
    assert fit.kernel.provenance["transitions"] == 30


def test_weights_make_probes_stand_for_a_run(tmp_path):
    study = small_study(**CROWD | {"graph": {"family": "power-law", "agents": 4000}})
    real = mf.read_log(run_study(study, tmp_path / "r", engine=ScriptedEngine(swayed)).path)
    log = mf.read_log(probe_study(study, tmp_path / "p", 150, engine=ScriptedEngine(swayed)).path)

    def mix(rows, weight):
        degree = rows[["n_T", "n_H", "n_D"]].sum(axis=1).clip(upper=3)
        return weight.groupby([rows["context"], degree]).sum() / weight.sum()

    theirs = mix(real.transitions, pd.Series(1, real.transitions.index))
    assert (mix(log.transitions, log.transitions["weight"]) - theirs).abs().max() < 0.03
    graph = mf.read_graph(tmp_path / "p" / folders.NETWORK)
    assert nx.utils.graphs_equal(graph, real.graph(real.runs[0]))
    made = mf.forecast(log, graph, range(4))
    assert np.abs(made.shares - real.shares().to_numpy()).max() < 0.03


def test_chosen_probes_cover_more_of_a_run_than_random_ones(tmp_path):
    study, keys = small_study(**CROWD), ["context", "from", "n_T", "n_H", "n_D"]
    real = run_study(study, tmp_path / "r", engine=engine()).transitions[keys]
    covered = {}
    for name in ("uncertain", "random"):
        run = probe_study(study, tmp_path / name, 40, strategy=name, engine=engine())
        covered[name] = len(real.merge(run.transitions[keys].drop_duplicates())) / len(real)
        assert run.manifest["probed"]["covered"] == pytest.approx(covered[name], abs=0.06)
    assert covered["uncertain"] > 1.4 * covered["random"]


def test_a_bare_graph_gets_the_studys_mix_of_contexts_and_not_the_probes(tmp_path):
    mix = {"supporting": 0.8, "misleading": 0.1, "irrelevant": 0.1}
    study = small_study(**CROWD, contexts=mix)
    # Only an agent with the supporting passage is right, whatever it hears.
    reader = ScriptedEngine(lambda p: {"salt": 99 if "carries salt" in p else 0.01, "wool": 1})
    log = mf.read_log(probe_study(study, tmp_path / "p", 24, engine=reader).path)
    with pytest.warns(Notice) as notices:
        first = mf.forecast(log, nx.path_graph(10), [0], replicas=200).shares[0]
    assert any("dealt at random" in str(each.message) for each in notices)
    assert first[0] == pytest.approx(mix["supporting"], abs=0.05)


def test_a_probes_graph_is_the_whole_network_and_it_has_no_history(tmp_path):
    study = small_study(**CROWD)
    log = mf.read_log(probe_study(study, tmp_path / "p", 12, engine=engine()).path)
    run = mf.read_log(run_study(study, tmp_path / "run", engine=engine()).path)
    probed, real = (each.graph(run.runs[0]) for each in (log, run))
    assert dict(probed.nodes(data=True)) == dict(real.nodes(data=True))
    assert set(probed.edges) == set(real.edges)
    with pytest.raises(InputError, match="holds probes"):
        log.shares()


@pytest.mark.parametrize("clock", ["rounds", "node", "edge"])
def test_a_simulated_study_meets_what_its_clock_shows(clock):
    star = sparse.csr_array(([1, 1, 1], ([0, 0, 0], [1, 2, 3])), shape=(4, 4))
    crowd = simulated.Crowd(np.array([0, 1, 1, 1]), star, 4)
    rng = np.random.default_rng(0)
    demand = simulated.simulate_demand([crowd], clock, 2, lambda met: np.eye(2)[met[:, 0]], rng)
    first = {(0, -1, 0, 0): 0.05, (1, -1, 0, 0): 0.15}
    later = {(0, 0, 0, 1): 0.8} if clock == "edge" else {(0, 0, 0, 3): 0.2, (1, 1, 0, 0): 0.6}
    found = dict(zip(map(tuple, demand.situations.tolist()), demand.shares, strict=True))
    assert found == pytest.approx(first | later, abs=0.02)


@pytest.mark.parametrize(("clock", "heard"), [("rounds", (1, 0)), ("turns", (0, 1))])
def test_a_simulated_turn_hears_those_who_spoke_before_it(clock, heard):
    crowd = simulated.Crowd(np.array([0, 1]), sparse.csr_array([[0, 1], [1, 0]]), 1)

    def changes_its_mind(met):
        return np.eye(2)[(met[:, 1] >= 0).astype(int)]

    demand = simulated.simulate_demand(
        [crowd], clock, 2, changes_its_mind, np.random.default_rng(0)
    )
    met = {tuple(row) for row in demand.situations.tolist() if row[1] >= 0}
    assert met == {(0, 0, 1, 0), (1, 0, *heard)}


@pytest.mark.parametrize("strategy", ["uncertain", "random"])
def test_probing_ends_when_every_prompt_has_been_asked(tmp_path, strategy):
    model, study = engine(), small_study(**CROWD, clock="edge")
    run = probe_study(study, tmp_path / "p", 500, strategy=strategy, engine=model)
    assert calls_to(model) == run.manifest["probed"]["calls"] == 3 + 27
    moves = run.transitions.dropna(subset="from")
    assert len(moves.drop_duplicates(["context", "from", "n_T", "n_H", "n_D"])) == 27


def test_each_order_of_neighbours_and_options_is_asked_once(tmp_path):
    model = ScriptedEngine(lambda prompt: dict.fromkeys("ABC", 1))
    few = {"graph": {"family": "complete", "agents": 3}, "contexts": {"supporting": 1}}
    study = small_study(**CROWD | few, prompt={"answers": "letters"})
    run = probe_study(study, tmp_path / "p", 500, engine=model)
    assert run.manifest["probed"]["calls"] == len(set(model.scored)) == 2 * (1 + 3 * 3**2)


def test_sampled_replies_are_one_row_each_and_missing_ones_are_no_answer(tmp_path):
    model = engine()
    study = small_study(engine=SAMPLED, max_missing=1.0)
    rows = probe_study(study, tmp_path / "p", 60, engine=model).transitions
    assert len({sample.seed for sample in model.sampled}) == calls_to(model) == len(rows) == 60
    lost = rows["answer"] == "something else"
    assert 0 < lost.sum() == mf.read_log(tmp_path / "p").missing
    assert (rows["status"][lost] == "unparseable").all()
    assert rows["weight"].tolist() == (~lost).astype(float).tolist()
    assert rows[CHANCES].isna().all(axis=None)


def test_a_situation_that_is_never_answered_does_not_take_all_the_calls(tmp_path):
    def mute_when_alone(prompt):
        return {"hm": 1} if "is slow" in prompt and "Ann" not in prompt else logit(prompt)

    study = small_study(**CROWD, engine=SAMPLED)
    probe_study(study, tmp_path / "p", 100, engine=ScriptedEngine(mute_when_alone))
    assert 0 < mf.read_log(tmp_path / "p").missing < 25


def test_a_model_that_never_answers_stops_the_probe(tmp_path):
    model = ScriptedEngine(lambda prompt: {"hm": 1})
    with pytest.raises(StoppedError, match="unparseable"):
        probe_study(small_study(engine=SAMPLED), tmp_path / "p", 500, engine=model)
    assert calls_to(model) < 30
    with pytest.raises(InputError, match="No probe was answered"):
        probe_study(small_study(engine=SAMPLED), tmp_path / "q", 5, engine=model)


class Censoring(ScriptedEngine):
    """Leaves an answer unscored wherever a neighbour is heard, as a server may."""

    def _score(self, request):
        scores = super()._score(request)
        return Scores(*scores[:4], censored=[1] * ("Ann" in request.prompt))


def test_replies_that_follow_censored_scores_count_as_calls(tmp_path):
    model = Censoring(logit)
    run = probe_study(small_study(**CROWD), tmp_path / "p", 25, engine=model)
    assert model.sampled
    assert calls_to(model) <= run.manifest["probed"]["calls"] == 25
    drawn = run.transitions.query("n_T + n_H + n_D > 0 and status == 'answered'")
    assert (drawn[CHANCES].to_numpy() == np.equal.outer(list(drawn["to"]), [*"THD"])).all()


def test_each_step_of_deliberation_counts_as_calls(tmp_path):
    model = ScriptedEngine(logit)
    study = small_study(**CROWD | {"control": "deliberation", "u": [0, 2]})
    run = probe_study(study, tmp_path / "p", 60, engine=model)
    assert 56 < run.manifest["probed"]["calls"] <= 60
    assert calls_to(model) <= 60
    assert (run.messages["thoughts"].map(len) == 1.5 * run.transitions["u"]).all()
    assert set(run.transitions["u"]) == {0, 2}


def test_several_models_and_questions_with_more_options(tmp_path):
    first = small_study().questions[0]
    wider = {"name": "wide", "falsehood": None, "options": ["salt", "wool", "tin"]}
    models = [{"model": "sure"}, {"model": "unsure"}]
    questions = [first, first.model_copy(update=wider)]
    study = small_study(**CROWD, model=None, models=models, questions=questions)
    given = {
        "sure": ScriptedEngine(lambda _: {"salt": 2, "wool": 1, "tin": 1}, name="sure"),
        "unsure": ScriptedEngine(lambda _: {"salt": 1, "unanswerable": 3}, name="unsure"),
    }
    run = probe_study(study, tmp_path / "p", 60, engine=given)
    rows, prompts = run.transitions, run.messages["prompt"]
    assert sum(map(calls_to, given.values())) <= 60
    truth = {("sure", "cargo"): 2 / 3, ("sure", "wide"): 1 / 2}
    truth |= dict.fromkeys(product(["unsure"], ["cargo", "wide"]), 1 / 4)
    assert rows.groupby(["model", "question"])["p_T"].mean().to_dict() == pytest.approx(truth)
    assert rows["n_H"].tolist() == prompts.str.count("says: The answer is (wool|tin)").tolist()
    assert set(rows["question"][prompts.str.contains("is tin")]) == {"wide"}


@pytest.mark.parametrize("overflow", ["sample", "tally"])
def test_a_hub_is_probed_as_it_would_be_asked(tmp_path, overflow):
    hubs = {"graph": {"family": "complete", "agents": 20}, "overflow": overflow}
    with pytest.warns(Notice, match="more speakers"):
        run = probe_study(
            small_study(**CROWD | hubs), tmp_path / "p", 12, engine=engine(context_length=60)
        )
    rows = run.transitions
    assert (rows["status"] == "answered").all()
    assert (rows[["n_T", "n_H", "n_D"]].sum(axis=1).max() == 19) == (overflow == "tally")


@pytest.mark.parametrize("replies", ["scored", "sampled"])
def test_a_stopped_probe_ends_as_an_unbroken_one(tmp_path, monkeypatch, replies):
    def study(**more):
        return small_study(engine={"replies": replies}, **more)

    model = ScriptedEngine(logit)
    for limit in (2, 13):
        with pytest.raises(StoppedError, match="budget"):
            probe_study(study(budget={"calls": limit}), tmp_path / "p", 24, engine=model)
    with monkeypatch.context() as patch:
        patch.setattr(folders, "Ledger", lambda folder: sys.exit())
        with pytest.raises(SystemExit):
            probe_study(study(), tmp_path / "p", 24, engine=model)
    resumed = probe_study(study(), tmp_path / "p", 24, engine=model)
    assert calls_to(model) <= 24

    monkeypatch.setenv("MEANFIELD_CACHE", str(tmp_path / "empty"))
    whole = probe_study(study(), tmp_path / "q", 24, engine=ScriptedEngine(logit))
    pd.testing.assert_frame_equal(resumed.transitions, whole.transitions)
    assert resumed.manifest["probed"] == whole.manifest["probed"]
    other = probe_study(study(), tmp_path / "r", 24, seed=1, engine=model)
    assert other.messages["prompt"].tolist() != whole.messages["prompt"].tolist()


def test_a_folder_holds_one_probe_and_nothing_else(tmp_path):
    study, out = small_study(), tmp_path / "p"
    probe_study(study, out, 10, engine=engine())
    assert probe_study(study, out, 10, engine=ScriptedEngine(None)).complete
    with pytest.raises(InputError, match="calls: 10 in the folder, 11 now"):
        probe_study(study, out, 11, engine=engine())
    with pytest.raises(InputError, match="rounds: 3 in the folder, 4 now"):
        probe_study(small_study(rounds=4), out, 10, engine=engine())
    with pytest.raises(InputError, match='differs in "probe"'):
        run_study(study, out, engine=engine())
    with pytest.raises(InputError, match="not probes"):
        probe_study(study, run_study(study, tmp_path / "r", engine=engine()).path, 10)
    with pytest.raises(InputError, match="is not a run folder"):
        probe_study(study, tmp_path, 10)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"rationale": 20}, {}, "cannot measure the effect of rationales"),
        ({"grid": {"clock": ["node", "edge"]}}, {}, "one clock"),
        ({}, {"calls": 0}, "calls is 0"),
        ({}, {"seed": -1}, "seed is -1"),
        ({}, {"strategy": "randon"}, 'Did you mean "random"'),
    ],
    ids=["rationale", "clocks", "calls", "seed", "strategy"],
)
def test_what_cannot_be_probed_is_refused(tmp_path, changes, options, message):
    with pytest.raises(InputError, match=message):
        probe_study(small_study(**changes), tmp_path / "p", **{"calls": 10} | options)
    assert not (tmp_path / "p").exists()


def test_questions_that_no_probe_reached_get_a_notice(tmp_path):
    first = small_study().questions[0]
    study = small_study(questions=[first.model_copy(update={"name": f"q{i}"}) for i in range(9)])
    with pytest.warns(Notice, match="no transition on"):
        probe_study(study, tmp_path / "p", 6, engine=engine())


def test_the_command(tmp_path, monkeypatch):
    answer_with(monkeypatch, lambda source: engine())
    (tmp_path / "study.toml").write_text(STUDY)
    application = typer.Typer()
    application.command()(probe)
    arguments = [f"{tmp_path}/study.toml", "--out", f"{tmp_path}/p", "--calls", "12"]
    result = CliRunner().invoke(application, [*arguments, "--json"])
    summary = json.loads(result.stdout)
    assert (summary["calls"], summary["spent"]["calls"], summary["missing"]) == (12, 12, {})
    assert result.stderr.endswith("Probing: 100%\n")
    assert "12 calls, of which 12" in CliRunner().invoke(application, arguments).stdout


def test_help_loads_no_library_and_probing_no_jax():
    code = (
        "import sys, collect.cli.probe; assert 'pandas' not in sys.modules;"
        "import collect.probing.protocol; assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
