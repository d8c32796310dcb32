"""The clock on which agents speak in a fixed order and hear the latest answers."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import meanfield as mf

STATES = ["T", "H"]
PATH = nx.DiGraph([(0, 1), (1, 2), (2, 1), (2, 3), (3, 0), (1, 3)])
GRAPHS = {"complete": nx.complete_graph(4, nx.DiGraph), "sparse": PATH}


def chances(own, heard, stay=1.0, share=3.0, push=0.4):
    shares = np.bincount(heard, minlength=2) / max(len(heard), 1)
    return softmax(stay * (np.arange(2) == own) + share * shares + [push, 0])


def chats(graph, runs, rounds, seed=0, order=None):
    """Rows in the order spoken, each with the counts that its agent heard."""
    rng, rows = np.random.default_rng(seed), []
    for run in range(runs):
        said = dict(zip(graph, rng.integers(2, size=len(graph)), strict=True))
        rows += [(run, 0, agent, STATES[said[agent]], 0) for agent in graph]
        turns = order(rng) if order else [(t + 1, a) for t in range(rounds) for a in graph]
        for t, agent in turns:
            heard = [said[other] for other in graph.predecessors(agent)]
            said[agent] = rng.choice(2, p=chances(said[agent], heard))
            rows.append((run, t, agent, STATES[said[agent]], heard.count(0)))
    return pd.DataFrame(rows, columns=["run", "round", "agent", "answer", "heard"])


def enumerated(graph, start, rounds, u=lambda t: 0.4):
    """The mean share of T after each round, from the chance of every assignment."""
    now, means = {tuple(start): 1.0}, [1 - np.mean(start)]
    for t in range(rounds):
        for agent in graph:
            after = dict.fromkeys(itertools.product(range(2), repeat=len(graph)), 0.0)
            for said, chance in now.items():
                heard = [said[other] for other in graph.predecessors(agent)]
                for state, own in enumerate(chances(said[agent], heard, push=u(t))):
                    after[(*said[:agent], state, *said[agent + 1 :])] += chance * own
            now = after
        means.append(sum(chance * (1 - np.mean(said)) for said, chance in now.items()))
    return means


def read(table, name):
    edges = "complete" if name == "complete" else GRAPHS[name]
    return mf.read_log(table, edges=edges, clock="turns")


@pytest.mark.parametrize("name", GRAPHS)
def test_a_log_of_turns_counts_the_latest_answers(name):
    table = chats(GRAPHS[name], 6, 3)
    moves = read(table.sort_values("round", kind="stable"), name).transitions
    assert len(moves) == 6 * 3 * 4
    assert (moves["n_T"] == moves["heard"]).all()


@pytest.mark.parametrize("name", GRAPHS)
def test_speakers_in_any_order_are_followed_by_their_step(name):
    def order(rng):
        return [*enumerate(rng.integers(4, size=12).tolist(), 1)]

    table = chats(GRAPHS[name], 6, None, order=order)
    shuffled = table.assign(step=range(len(table))).sample(frac=1, random_state=0)
    for given in (table, shuffled):
        moves = read(given, name).transitions
        assert len(moves) == 6 * 12
        assert (moves["n_T"] == moves["heard"]).all()


@pytest.mark.parametrize("name", GRAPHS)
def test_the_simulator_takes_turns_in_the_graphs_order(name):
    kernel = mf.Logit(STATES, {"stay": 1.0, "share": 3.0, "to=T*u": 1.0})
    start = {0: "T", 1: "H", 2: "H", 3: "H"}

    def u(t):
        return 2.0 - 2 * t

    runs = mf.simulate(kernel, GRAPHS[name], start, range(4), u=u, clock="turns", replicas=8000)
    expected = enumerated(GRAPHS[name], [0, 1, 1, 1], 3, u)
    np.testing.assert_allclose(runs.shares[..., 0].mean(0), expected, atol=0.015)


def test_solve_answers_by_the_process_and_says_when_it_cannot():
    kernel = mf.Logit(STATES, {"stay": 1.0, "share": 3.0, "to=T": 0.4}, clock="turns")
    population = mf.Population.from_graph(PATH)
    path = mf.solve(kernel, population, "H", range(4))
    assert path.shares[:, 0] == pytest.approx(enumerated(PATH, [1] * 4, 3), abs=path.error)
    with pytest.warns(mf.Notice, match="speak at once"):
        assert mf.solve(kernel, population, "H", range(4), closure="pair").clock == "rounds"


@pytest.mark.filterwarnings("ignore::meanfield.Notice")
def test_a_round_robin_is_fitted_and_forecast_as_one():
    table = chats(GRAPHS["complete"], 250, 3).drop(columns="heard").assign(truth="T")
    fit = mf.fit(read(table, "complete"))
    for term, truth in {"stay": 1.0, "share": 3.0}.items():
        assert abs(fit.kernel.coefficients[term] - truth) < 3 * fit.summary().loc[term, "std_error"]
    ring = nx.empty_graph(6, nx.DiGraph)
    ring.add_edges_from(((i + step) % 6, i) for i in range(6) for step in (-1, 2, 3))
    for graph in (GRAPHS["complete"], ring):
        first = [1, 1, 0, 0, 0, 1][: len(graph)]
        start = {agent: STATES[state] for agent, state in enumerate(first)}
        made = mf.forecast(fit, graph, range(3), start=start, replicas=4096)
        assert made.clock == "turns"
        assert made.shares[:, 0] == pytest.approx(enumerated(graph, first, 2), abs=0.06)
    assert made.check["predicted"].to_numpy() == pytest.approx(made.check["observed"], abs=0.04)
