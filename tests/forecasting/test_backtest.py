import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.stats import entropy, pearsonr

import meanfield as mf
from benchmarks import brute_force
from meanfield.cli.main import main
from meanfield.forecasting import methods
from meanfield.forecasting.past import cases
from meanfield.report.build import write_report
from tests import reference

GRAPH = nx.barabasi_albert_graph(40, 1, seed=0).to_directed()
CONTEXT = np.where(np.arange(40) % 4, "misleading", "supporting")
nx.set_node_attributes(GRAPH, dict(enumerate(CONTEXT.tolist())), "context")


def run(name, seed):
    """400 turns on the edge clock, in which those with support seldom leave the truth."""
    rng, edges = np.random.default_rng(seed), list(GRAPH.edges)
    state = np.where(rng.random(40) < 0.8, "T", "H")
    rows = [(0, agent, None, state[agent], 0, 0) for agent in GRAPH]
    for step in range(1, 401):
        speaker, agent = edges[rng.integers(len(edges))]
        heard = state[speaker] == "T"
        odds = (2 if CONTEXT[agent] == "supporting" else -3) + 2 * heard
        own, state[agent] = state[agent], "T" if rng.logistic(odds) > 0 else "H"
        rows.append((step, agent, own, state[agent], int(heard), int(not heard)))
    table = pd.DataFrame(rows, columns=["step", "agent", "from", "to", "n_T", "n_H"])
    return table.assign(run=name, clock="edge", context=CONTEXT[table["agent"]])


RUNS = pd.concat([run(name, seed) for seed, name in enumerate("abc")], ignore_index=True)


def read(table):
    return mf.read_log(table, edges=GRAPH)


def shares_after_each_step(table):
    held = table.pivot(index="step", columns="agent", values="to").ffill()
    right = (held == "T").mean(axis=1).to_numpy()
    return np.column_stack([right, 1 - right])


@pytest.fixture(scope="module")
def scores():
    return mf.backtest(read(RUNS), train=100)


def test_persistence_gets_the_scores_that_the_definitions_give(scores):
    assert list(scores) == ["run", "method", "correlation", "kl", "mae", "coverage"]
    shares = shares_after_each_step(RUNS.query("run == 'b'"))
    later, said = shares[101:], np.tile(shares[100], (300, 1))
    row = scores.set_index(["run", "method"]).loc["b", "persistence"]
    assert row["kl"] == pytest.approx(entropy(later + 0.001, said + 0.001, axis=1).mean())
    assert row["correlation"] == pytest.approx(pearsonr(later.ravel(), said.ravel())[0])
    assert row["mae"] == pytest.approx(np.abs(later - said).mean())
    assert np.isnan(row["coverage"])


def test_best_wins_where_it_matters_who_has_the_documents(scores):
    mean = scores.groupby("method")[["kl", "coverage"]].mean()
    assert list(scores["method"][:4]) == ["persistence", "paper-table", "paper-logit", "best"]
    assert mean["kl"].idxmin() == "best"
    assert mean.loc["best", "coverage"] > 0.75


def test_no_method_sees_the_future_or_another_run():
    own = RUNS.query("run == 'a'")
    flipped = own.assign(to=own["to"].where(own["step"] <= 100, "T"))
    one, other = cases(read(RUNS), 100)[0], cases(read(flipped), 100)[0]
    assert not np.allclose(one.observed, other.observed)
    for method in methods.METHODS.values():
        np.testing.assert_array_equal(method(one, 0).shares, method(other, 0).shares)


def test_the_papers_method_is_its_equations_on_degree_classes():
    case = cases(read(RUNS), 100)[0]
    terms = [f"from={s}*{to}" for s in "TH" for to in ("to=T", "to=T*share")]
    kernel = mf.fit(case.seen, terms).kernel
    classes = brute_force.classes(GRAPH)
    system = brute_force.System(reference.as_dict(kernel), classes, 0.0, "node")
    right = pd.Series({agent: case.start[agent] == "T" for agent in case.wiring.agents})
    start = right.groupby(lambda agent: GRAPH.in_degree(int(agent))).mean().to_numpy()

    def drift(_, rho):
        return system.step(np.column_stack([rho, 1 - rho]))[:, 0] - rho

    path = solve_ivp(drift, (0, case.times[-1]), start, t_eval=case.times, rtol=1e-8).y
    found = methods.paper_logit(case, 0).shares[:, 0]
    np.testing.assert_allclose(found, system.nodes @ path, atol=2e-4)


def test_a_round_is_completed_and_u_is_followed():
    turn, agent = np.indices((5, 6)).reshape(2, -1)
    answers = np.random.default_rng(0).choice(["T", "H"], 30)
    table = pd.DataFrame({"round": turn, "agent": agent, "answer": answers, "u": turn**2})
    (case,) = cases(mf.read_log(table, edges="complete"), 8)
    assert (len(case.seen.transitions), list(case.times)) == (12, [1, 2])
    assert list(case.start.values()) == list(answers[turn == 2])
    assert [case.u(0), case.u(1)] == [9, 16]


def test_runs_that_are_too_short_are_named():
    log = read(RUNS.query("run != 'b' or step <= 50"))
    with pytest.warns(mf.Notice, match='1 of the 3 runs have nothing left.*"b"'):
        assert list(mf.backtest(log, 100, methods=["persistence"])["run"]) == ["a", "c"]
    with pytest.raises(mf.InputError, match="smaller train"):
        mf.backtest(log, 400)
    with pytest.raises(mf.InputError, match='Did you mean "paper-logit"'):
        mf.backtest(log, methods=["paper_logit"])
    with pytest.raises(mf.InputError, match="no network"):
        mf.backtest(mf.read_log(RUNS))


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    RUNS.to_csv("log.csv", index=False)
    nx.write_graphml(GRAPH, "g.graphml")
    return tmp_path


def printed(line, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(line.split())
    return json.loads(capsys.readouterr().out)


@pytest.mark.slow
def test_the_commands_give_what_the_library_does(scores, files, capsys):
    content = printed("backtest log.csv --edges g.graphml --train 100 --json", capsys)
    np.testing.assert_allclose(pd.DataFrame(content["runs"])["kl"], scores["kl"])
    assert content["methods"][3]["kl"] == pytest.approx(scores["kl"][3::4].mean())
    content = printed("forecast log.csv g.graphml --times 0,5 --replicas 64 --json", capsys)
    made = mf.forecast(mf.read_log("log.csv"), "g.graphml", [0, 5], replicas=64)
    pd.testing.assert_frame_equal(pd.DataFrame(content["forecast"]), made.to_frame())


@pytest.mark.filterwarnings("ignore::meanfield.data.errors.Notice")
@pytest.mark.slow
def test_the_report_shows_it(files):
    RUNS.query("run == 'a'").to_csv("log.csv", index=False)
    summary = write_report(files / "log.csv", files / "r.html", edges="g.graphml").summary
    expected = mf.backtest(mf.read_log("log.csv", edges="g.graphml")).set_index("method")["kl"]
    page = (files / "r.html").read_text(encoding="utf-8")
    for method, kl in expected.items():
        assert summary["backtest"][method]["kl"] == pytest.approx(kl)
        assert f"{kl:.3f}" in page.partition(f"<b>{method}</b>")[2].partition("</tr>")[0]


def test_a_kind_of_agent_that_has_not_answered_yet_does_not_stop_it():
    moves = RUNS.query("run == 'a' and step > 0")
    late = moves.groupby("agent")["step"].min().idxmax()
    table = moves.assign(context=moves["context"].where(moves["agent"] != late, "rare"))
    (case,) = cases(read(table), 100)
    assert str(late) not in set(case.seen.transitions["agent"])
    assert methods.best(case, 0).shares.shape == case.observed.shape


def test_the_papers_logit_learns_a_u_that_varies():
    turn, agent = np.indices((9, 6)).reshape(2, -1)
    table = pd.DataFrame({"round": turn, "agent": agent, "u": turn // 2 % 2})
    table["answer"] = np.where(table["u"] == 1, "T", "H")
    scored = mf.backtest(mf.read_log(table, edges="complete"), 30, methods=["paper-logit"])
    assert scored["mae"][0] < 0.05
