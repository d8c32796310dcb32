"""Python functions as agents: probed, and on a network."""

import asyncio
import functools
import json
import random
import sys
import tempfile
import threading
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import typer
from scipy.optimize import minimize
from scipy.special import logsumexp
from typer.testing import CliRunner

import meanfield as mf
from collect import (
    ScriptedEngine,
    StoppedError,
    estimate,
    probe,
    probe_study,
    read_study,
    run_study,
)
from collect.cli.collect import collect
from collect.probing import situations
from meanfield import InputError, Notice
from meanfield.data.logs.panel import panel_of
from tests.forecasting.test_strong_logs import debates, share

KERNEL = {"to=T": 0.5, "stay": 1.0, "share": 3.0}
CARGO = [{"question": "What is aboard?", "options": ["wool", "salt", "tin"], "truth": "salt"}]
NETWORK = {"model": "mine", "questions": CARGO, "graph": {"family": "complete", "agents": 4}}


@pytest.fixture(autouse=True)
def quick_and_tidy(monkeypatch, tmp_path):
    monkeypatch.setattr(situations, "_DECISIONS", 500)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def terms(question, own, heard):
    share = Counter(heard)
    return [
        [o == question.truth, o == own, share[o] / max(len(heard), 1)] for o in question.options
    ]


def logit(question, own, heard):
    weights = np.exp(np.dot(terms(question, own, heard), list(KERNEL.values())))
    return random.Random(question.seed).choices(question.options, weights)[0]


def likeliest(calls):
    """By SciPy, from what `logit` itself was given, where options are 0, 1, and so on."""
    moves = [call for call in calls if call[2]]
    x, offered = np.zeros((len(moves), 4, 3)), np.zeros((len(moves), 4))
    for i, call in enumerate(moves):
        x[i, call[0].options], offered[i, call[0].options] = terms(*call), 1
    chosen = x[range(len(moves)), [logit(*call) for call in moves]].sum(0)
    return minimize(lambda b: logsumexp(x @ b, 1, offered).sum() - chosen @ b, np.zeros(3)).x


def recorded(calls, agent=logit, faults=None):
    """`faults` has an error to raise once, by the number of calls before it."""

    def mine(*arguments):
        if faults and len(calls) in faults:
            raise faults.pop(len(calls))
        calls.append(arguments)
        return agent(*arguments)

    return mine


def numbered(*sizes):
    rows = ({"question": f"{i}?", "options": [*range(n)], "truth": 1} for i, n in enumerate(sizes))
    return pd.DataFrame(rows)


@pytest.mark.parametrize(
    ("sizes", "states"), [([2, 2], ("T", "H")), ([4, 2], ("T", "H", "H2", "H3"))]
)
@pytest.mark.filterwarnings("ignore:The questions differ in their number of options")
def test_a_fit_finds_the_functions_kernel(sizes, states, tmp_path):
    calls = []
    log = probe(recorded(calls), numbered(*sizes), 900)
    assert log.states == states
    assert len({question.seed for question, _, _ in calls}) == len(calls) == 900
    for question, own, heard in calls:
        assert (own is None) == (not heard)
        assert {own, *heard} <= {None, *range(sizes[int(question[0])])}
    found = mf.fit(log, terms=list(KERNEL), effects=None).summary()
    assert found["estimate"].tolist() == pytest.approx(likeliest(calls), abs=1e-3)
    assert ((found["estimate"] - pd.Series(KERNEL)).abs() < 3 * found["std_error"]).all()
    assert not list(tmp_path.iterdir())


def test_a_forecast_and_a_plan_take_the_log_as_it_is():
    log = probe(logit, numbered(2), 900)
    alone = 1 / (1 + np.exp(-KERNEL["to=T"]))
    low, high = mf.forecast(log, 3, [0], replicas=500).interval("shares", 0.99)[:, 0, 0]
    assert low < alone < high
    plans = [mf.planning.size(x, [3], until=1, replicas=500) for x in (log, mf.fit(log).kernel)]
    assert str(plans[0]) == str(plans[1])


def test_dont_know_is_heard_only_once_it_has_been_said():
    calls = []

    def modest(question, own, heard):
        return "Sorry, I do not know." if len(calls) > 40 and own == "tin" else "salt"

    log = probe(recorded(calls, modest), CARGO, 120)
    assert log.states == ("T", "H", "H2", "D")
    told = ["I don't know" in (own, *heard) for _, own, heard in calls]
    assert not any(told[:41])
    assert sum(told) == len(log.transitions.query("n_D > 0 or `from` == 'D'")) > 0


@pytest.mark.parametrize(
    ("options", "reply", "choice"),
    [
        (["wool", "salt"], "Ann says wool, but the answer is **Salt**.", "salt"),
        (["wool", "salt", "tin"], "(C)", "tin"),
        (["B", "A"], "The answer is A.", "A"),
        (["C", "C.", "C++"], "C.", "C."),
        ((True, False), False, "False"),
    ],
)
def test_a_reply_is_read_as_the_option_that_it_names(options, reply, choice):
    rows = [{"question": "Which?", "options": options, "truth": choice}]
    log = probe(lambda question, own, heard: question["question"] and reply, rows, 6)
    assert log.to_frame()["to"].tolist() == ["T"] * 6


def test_replies_that_name_no_option_are_missing_and_many_stop_the_probe():
    replies = iter([None, "gold", "D", *["salt"] * 37])
    with pytest.warns(Notice, match='3 of 40 replies name no option.*"gold"'):
        log = probe(lambda *_: next(replies), CARGO, 40)
    assert log.missing == 3
    assert set(log.to_frame()["to"]) == {"T"}
    calls = []
    with pytest.raises(StoppedError, match=r'gold.\n.*one of "salt", "tin", "wool"\n'):
        probe(recorded(calls, lambda *_: "gold"), CARGO)
    assert len(calls) == 32


def test_an_async_agent_has_calls_in_flight_even_inside_a_running_loop():
    now, loops, busiest = Counter(), set(), []

    async def agent(*arguments):
        now["calls"] += 1
        busiest.append(now["calls"])
        loops.add(asyncio.get_running_loop())
        await asyncio.sleep(0.01)
        now["calls"] -= 1
        return logit(*arguments)

    async def notebook():
        return probe(lambda *arguments: agent(*arguments), CARGO, 30, concurrency=3)

    def plain(*arguments):
        assert threading.current_thread() is caller
        return logit(*arguments)

    caller = threading.current_thread()
    expected = probe(plain, CARGO, 30).to_frame().drop(columns="model")
    for make, most in ((lambda: asyncio.run(notebook()), 3), (lambda: probe(agent, CARGO, 30), 8)):
        pd.testing.assert_frame_equal(make().to_frame().drop(columns="model"), expected)
        assert 1 < max(busiest) <= most
    assert len(loops) == 1


@pytest.mark.parametrize("concurrency", [None, 4])
def test_an_error_or_an_interruption_loses_no_reply(concurrency, tmp_path):
    calls, faults = [], {5: ConnectionError("down"), 45: KeyboardInterrupt()}
    lock, inner = threading.Lock(), recorded(calls, faults=faults)

    def agent(*arguments):
        with lock:
            return inner(*arguments)

    with pytest.raises(ConnectionError, match="replies are saved") as raised:
        probe(agent, CARGO, 60, concurrency=concurrency)
    out = raised.value.__notes__[0].split('"')[1]
    with pytest.raises(KeyboardInterrupt):
        probe(agent, CARGO, 60, out, concurrency=concurrency)
    log = probe(agent, CARGO, 60, out)
    assert len(calls) == 60
    pd.testing.assert_frame_equal(log.to_frame(), probe(agent, CARGO, 60).to_frame())
    pd.testing.assert_frame_equal(log.to_frame(), mf.read_log(out).to_frame())
    assert len(calls) == 120


def test_replies_are_shared_only_under_one_revision(tmp_path):
    calls = []
    for revision, total in [(None, 9), (None, 18), ("a", 27), ("a", 27), ("b", 36)]:
        probe(recorded(calls), CARGO, 9, revision=revision)
        assert len(calls) == total
        assert (tmp_path / "cache").exists() == bool(revision)


def test_a_folder_refuses_a_changed_function_until_its_user_vouches_for_it(tmp_path):
    def saying(answer, calls, faults=None):
        return recorded(calls, lambda *_: answer, faults)

    out, calls = tmp_path / "out", []
    with pytest.raises(KeyError):  # Nothing was paid for, so the mended function can begin there.
        probe(saying("tin", calls, {0: KeyError()}), CARGO, 9, out)
    with pytest.raises(KeyError):
        probe(saying("salt", calls, {4: KeyError()}), CARGO, 9, out)
    with pytest.raises(InputError, match="has changed since") as raised:
        probe(saying("Salt!", calls), CARGO, 9, out)
    probe(saying("Salt!", calls), CARGO, 9, out, str(raised.value).split('"')[-2])
    with pytest.raises(InputError, match="has changed since"):
        probe(saying("wool", calls), CARGO, 9, out)
    with pytest.warns(Notice, match="was not called"):
        probe(saying("salt", calls), CARGO, 9, out)
    assert len(calls) == 9


AGENTS = {
    "a helper's global": """
ANSWER = {!r}
@functools.cache
def helper(): return ANSWER
def agent(*_, size=len): return size(_) and helper()""",
    "an object's attribute": """
class Agent:
    calls, answer = 0, {!r}
    def say(self): return self.answer
    def __call__(self, *_): self.calls += 1; return self.say()
agent = Agent()""",
    "a partial's argument": "agent = functools.partial(lambda *_, answer: answer, answer={!r})",
}


@pytest.mark.parametrize("source", AGENTS.values(), ids=AGENTS)
def test_a_folder_sees_a_change_in_what_a_function_reads(source, tmp_path):
    def made(answer):
        exec(source.format(answer), names := {"functools": functools, "__name__": "mine"})
        return names["agent"]

    probe(agent := made("salt"), CARGO, 4, tmp_path / "out")
    for same in (agent, made("salt")):
        with pytest.warns(Notice, match="was not called"):
            probe(same, CARGO, 4, tmp_path / "out")
    with pytest.raises(InputError, match="has changed since"):
        probe(made("wool"), CARGO, 4, tmp_path / "out")


@pytest.mark.parametrize(
    ("agent", "questions", "message"),
    [
        ("gpt", CARGO, "The agent is a str"),
        (lambda prompt: "salt", CARGO, "three arguments"),
        (lambda *_: {"answer": "salt"}, CARGO, "returned a dict"),
        (logit, ["What is aboard?"], "list of dicts"),
        (logit, [CARGO[0] | {"truth": "gold"}], 'row 1: "truth" is "gold"'),
    ],
)
def test_what_cannot_be_probed_is_refused(agent, questions, message, tmp_path):
    with pytest.raises(InputError, match=message):
        probe(agent, questions)
    assert not list(tmp_path.iterdir())


def test_a_network_of_functions_has_a_dry_run_and_a_budget(tmp_path):
    calls, out = [], tmp_path / "run"
    agent, study = recorded(calls), read_study(NETWORK | {"rounds": 2})
    assert estimate(study, engine=agent).loc["mine", "calls"] == 12
    with pytest.raises(StoppedError, match="budget"):
        run_study(read_study(NETWORK | {"rounds": 2, "budget": {"calls": 6}}), out, engine=agent)
    assert len(calls) == 6
    run = run_study(study, out, engine=agent)
    assert len({question.seed for question, _, _ in calls}) == len(calls) == 12
    said = run.transitions.set_index(["step", "agent"])["choice"]
    expected = [
        (said[row.step - 1, row.agent], [said[row.step - 1, other] for other in row.heard])
        for row in run.transitions.query("step > 0").itertuples()
    ]
    assert [call[1:] for call in calls[4:]] == expected
    assert mf.read_log(out).states == ("T", "H")
    assert probe_study(study, tmp_path / "probe", 8, engine=agent).complete


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This is extrapolation")
def test_a_run_folders_wrong_answers_are_allies_only_if_they_agree(tmp_path):
    def agent(question, own, heard):
        pulls = [2 * (o == own) + 8 * heard.count(o) / max(len(heard), 1) for o in question.options]
        weights = np.exp(pulls) if heard else [0.075, 0.4, *[0.075] * 7]
        return random.Random(question.seed).choices(question.options, weights)[0]

    study = {"questions": numbered(*[9] * 250).to_dict("records"), "rounds": 3}
    study["graph"] = {"family": "complete", "agents": 5}
    run_study(read_study(NETWORK | study), tmp_path / "run", engine=agent)
    made = mf.forecast(mf.read_log(tmp_path / "run"), 15, [3])
    truth = debates(4000, 15, lambda t, own, _: 2 * own + 8 * share(own), [0.4, *[0.075] * 8])
    # With all wrong answers as one state it is 0.2 lower.
    assert made.shares[0, 0] == pytest.approx((truth[3] == 0).mean(), abs=0.08)
    assert made.check["predicted"].tolist() == pytest.approx(made.check["observed"], abs=0.04)


def test_a_run_folder_offers_each_question_its_own_options(tmp_path):
    def offered(name, study, engine):
        run_study(read_study(study), tmp_path / name, engine=engine)
        panel = panel_of(mf.read_log(tmp_path / name))
        return panel and panel.offered.sum(1).tolist()

    network = NETWORK | {"questions": numbered(2, 3, 9).to_dict("records"), "rounds": 2}
    assert offered("network", network, logit) == [2, 3, 9]
    debate = {"protocol": "debate", "model": "m", "options": 3, "seeds": [0, 1, 2, 3]}
    debate["questions"] = [
        {"name": "q", "question": "Which?", "right": ["a"], "wrong": [*"bcdefg"]}
    ]
    debate |= {"argument": 0, "rounds": 1, "forums": [{"agents": 5}], "controls": []}
    # It is sure to be wrong, and picks any wrong option that it is offered.
    sure = ScriptedEngine(lambda _: {"a": 1e-6} | dict.fromkeys("bcdefg", 1))
    assert offered("sure", debate, sure) == [3]
    # So few answers of so unsure a model say far less than their probabilities.
    unsure = ScriptedEngine(lambda _: dict.fromkeys("abcdefg", 1), name="unsure")
    assert offered("unsure", debate, unsure) is None


def test_the_probes_of_a_functions_study_open(tmp_path):
    probe_study(read_study(NETWORK | {"rounds": 2}), tmp_path / "probe", 200, engine=logit)
    assert {"T", "H"} <= set(mf.read_log(tmp_path / "probe").states)


@pytest.mark.parametrize(
    "graph", [{"family": "complete"}, {"family": "erdos-renyi", "probability": 0.3}]
)
def test_agents_who_take_turns_hear_the_latest_answers_and_resume(graph, tmp_path):
    study = NETWORK | {
        "clock": "turns",
        "rounds": 2,
        "graph": graph | {"agents": 6},
        "seeds": [0, 1],
    }
    calls, out = [], tmp_path / "run"
    with pytest.raises(StoppedError):
        run_study(read_study(study | {"budget": {"calls": 19}}), out, engine=recorded(calls))
    rows = run_study(read_study(study), out, engine=recorded(calls)).transitions
    assert len(calls) == len(rows) == 36
    log, given = mf.read_log(out), [json.loads(p) for p in mf.read_run(out).messages["prompt"]]
    assert log.clock == "turns"
    for run, own in rows.groupby("run"):
        held, network = {}, log.graph(run)
        assert list(network) == list("012345")
        for (time, agent), row in (
            own.reset_index().set_index(["time", "agent"]).sort_index().iterrows()
        ):
            heard = [held[speaker] for speaker in network.pred[agent]] if time else []
            told = given[row["index"]]
            assert (told["own"], sorted(told["heard"])) == (held.get(agent), sorted(heard))
            held[agent] = row["choice"]
        shares = log.shares().loc[run, "T"]
        assert shares.index.tolist() == [0, 1, 2]
        assert shares[2] == list(held.values()).count("salt") / 6


def test_functions_and_models_share_a_network(tmp_path):
    calls, model = [], ScriptedEngine(lambda prompt: {"tin": 1})
    study = NETWORK | {"model": None, "models": [{"model": "mine"}, {"model": "llm"}], "rounds": 1}
    engines = {"mine": recorded(calls, lambda *_: "salt"), "llm": model}
    run_study(read_study(study), tmp_path / "run", engine=engines)
    assert [sorted(heard) for _, _, heard in calls[2:]] == [["salt", "tin", "tin"]] * 2
    assert model.scored[-1].prompt.count("says: The answer is salt") == 2
    assert mf.read_log(tmp_path / "run").states == ("T", "H", "D")


@pytest.mark.parametrize(
    ("study", "message"),
    [
        (NETWORK | {"rationale": 9}, 'Leave "rationale" out'),
        (NETWORK | {"budget": {"tokens": 9}}, "budget in calls"),
        ("debate", "only be an agent in a network"),
    ],
)
def test_what_a_function_cannot_do_is_refused(study, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run_study(read_study(study), tmp_path / "run", engine=logit)


def test_a_study_file_imports_its_function_only_with_consent(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "barge_crew.py").write_text("def read(q, own, heard):\n    return q.passage\n")
    (tmp_path / "q.csv").write_text("question,truth,falsehood,passage_1\nAboard?,salt,wool,Salt.\n")
    study = tmp_path / "study.toml"
    study.write_text('model = "barge_crew:read"\nquestions = "q.csv"\nrounds = 1\n')
    application = typer.Typer()
    application.command()(collect)

    def command(*options):
        return CliRunner().invoke(application, [str(study), "--out", f"{tmp_path}/run", *options])

    assert json.loads(command("--dry-run", "--json").stdout)["calls"] == 200
    assert "--run-code" in str(command().exception)
    assert "barge_crew" not in sys.modules
    assert json.loads(command("--run-code", "--json").stdout)["spent"]["calls"] == 200
    assert set(mf.read_run(tmp_path / "run").transitions["to"]) == {"T"}
    del sys.modules["barge_crew"]
