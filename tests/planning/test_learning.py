"""Searches that learn from trials, on four agents whose every graph is scored exactly."""

from functools import cache

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import meanfield as mf
from benchmarks.four_agents import AGENTS, START, UNTIL, Exhaustive
from meanfield import planning
from meanfield.data.graphs.wiring import read_wiring
from meanfield.planning.learning.space import Space
from meanfield.planning.problem import Problem
from meanfield.planning.trials import GraphTrials
from tests.planning import cases
from tests.test_docs import run_examples

TERMS = {"stay": 1.0, "share": 3.0, "to=T*model=a": -1.0, "to=T*model=c": 2.0, "to=T*model=d": 1.0}
STRATEGIES = ["gptswarm", "g-designer"]
BRIEF = {"steps": 30, "starts": 1, "replicas": 2}


@cache
def problem():
    return Exhaustive(TERMS)


def edges_of(graphs, _):
    return [len(graph.edges) for graph in graphs]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_search_reaches_the_best_of_all_graphs(strategy):
    """`python -m benchmarks optimisers` counts ten seeds on each of several problems."""
    plan = planning.wire(problem().utility, AGENTS, strategy=strategy)
    assert plan.utility.value == pytest.approx(problem().shares.max(), abs=1e-12)
    assert 0 < len(plan.graph.edges) < 12
    assert plan.scores[:, -1].mean() > plan.scores[:, 0].mean() + 0.05


def test_the_bonus_moves_the_optimum_as_exhaustive_search_says():
    def predictor(graphs, rounds):
        assert rounds == UNTIL + 1
        return [100 + 15 * graph.out_degree("1") for graph in graphs]

    every = [*map(problem().graph, range(4096))]
    both = problem().shares + 0.004 * np.array(predictor(every, UNTIL + 1))
    plan = planning.wire(problem().utility, AGENTS, until=UNTIL, aci=predictor, aci_weight=0.004)
    assert both.argmax() != problem().shares.argmax()
    assert {*plan.graph.edges} == {*every[both.argmax()].edges}
    assert plan.utility.value == pytest.approx(problem().shares[both.argmax()], abs=1e-12)
    assert plan.to_frame().loc["plan", "predicted_aci"] == predictor([plan.graph], UNTIL + 1)[0]


@pytest.mark.slow
def test_a_search_on_the_simulator_finds_and_forecasts_the_best_graph():
    kernel = mf.Logit(["T", "H"], TERMS, clock="rounds")
    plan = planning.wire(
        kernel, AGENTS, START, until=UNTIL, measure="majority", strategy="gptswarm"
    )
    found = problem().majorities[problem().number(plan.graph)]
    assert found == pytest.approx(problem().majorities.max(), abs=0.003)
    assert plan.chance.value == pytest.approx(found, abs=0.015)
    assert plan.gain.value == pytest.approx(found - problem().majorities[-1], abs=0.015)
    assert "Chance of a majority gained over the complete graph" in repr(plan)


@pytest.mark.parametrize(
    "clock", ["rounds", *(pytest.param(x, marks=pytest.mark.external) for x in ("node", "edge"))]
)
def test_trials_of_many_graphs_follow_the_exact_chain(clock):
    kernel = mf.Logit(["T", "H"], TERMS, clock=clock)
    own = Problem.of(kernel, AGENTS, START, UNTIL)
    graphs = [problem().graph(number) for number in range(255, 4096, 256)]
    trials = GraphTrials(own, own.steady(0), 12, 3)
    shares = np.mean([trials([*map(read_wiring, graphs)], seed) for seed in range(20)], (0, 2))
    chains = [cases.exact(graph, clock, TERMS) for graph in graphs]
    exact = [chain.end(START, [0] * UNTIL) @ chain.share for chain in chains]
    np.testing.assert_allclose(shares, exact, atol=0.02)


def test_no_graph_that_is_tried_breaks_a_limit():
    tried = []

    def utility(graphs, seed):
        tried.extend(graphs)
        return edges_of(graphs, seed)

    plan = planning.wire(utility, AGENTS, edges=7, most_speakers=2, two_way=True, **BRIEF)
    assert len(plan.graph.edges) == 6
    assert all(nx.utils.edges_equal(graph.edges, graph.reverse().edges) for graph in tried)
    assert max(len(graph.edges) for graph in tried) == 6
    assert max(degree for graph in tried for _, degree in graph.in_degree) == 2


@settings(max_examples=60, derandomize=True, deadline=None)
@given(arrays(bool, (5, 5)), st.integers(0, 20), st.integers(1, 4), st.booleans())
def test_trimming_keeps_all_that_fits_and_no_more(wanted, edges, room, two_way):
    space = Space(read_wiring(nx.empty_graph(5)), edges, room, two_way)
    kept = space.within(wanted, np.random.default_rng(0).random((5, 5)))
    assert kept.sum() <= edges
    assert kept.sum(0).max() <= room
    assert not (kept & space.free & ~wanted).any()
    assert (space.matrix(space.wiring(kept)) == kept).all()
    for a, b in np.argwhere(wanted & space.free & ~kept):
        more = kept.copy()
        more[a, b], more[b, a] = True, more[b, a] or two_way
        assert more.sum() > edges or more.sum(0).max() > room


def test_noise_does_not_flatter_the_measurement():
    seeds = []

    def luck(graphs, seed):
        seeds.append(seed)
        return [np.random.default_rng([seed, problem().number(g)]).normal() for g in graphs]

    plan = planning.wire(luck, AGENTS, edges=6, **BRIEF | {"replicas": 20})
    assert len(set(seeds)) == len(seeds) == 30 + 20 + 20
    own = np.array([luck([plan.graph], seed)[0] for seed in seeds[-20:]])
    half = 1.729133 * own.std(ddof=1) / 20**0.5
    assert plan.utility == pytest.approx(own.mean() + np.array([0, -half, half]))
    assert "In 20 new trials" in repr(plan)
    assert plan.plot().axes[0].lines[0].get_ydata() == pytest.approx(plan.scores[0].mean(1))


def groups(rng):
    """Groups of the four models, which score higher on every task the more `c` is heard."""
    alone = [([model], None, 1, 0.2 + 0.1 * "abdc".index(model)) for model in "abcd"]
    graphs = [nx.to_numpy_array(problem().graph(k), dtype=int) for k in rng.integers(4096, size=60)]
    rows = alone + [([*"abcd"], str(x.tolist()), 2, 0.2 * x[2].sum()) for x in graphs]
    table = pd.DataFrame(rows, columns=["models", "adjacency", "rounds", "level"])
    scores = {task: table["level"] + rng.normal(0, 0.01, len(table)) for task in "xyz"}
    return table.drop(columns="level").assign(models=table["models"].map(str), **scores)


def test_transfer_never_shows_a_search_the_task_that_is_held_out():
    def fewer(graphs, seed):
        return [-1e-3 * len(graph.edges) for graph in graphs]

    def heard(graphs, seed):
        return [1e-4 * graph.out_degree("2") for graph in graphs]

    table, tasks = groups(np.random.default_rng(0)), {"x": fewer, "y": fewer, "z": heard}
    options = {"until": 1, "strategy": "gptswarm", "seeds": 2, "steps": 12, "replicas": 2}
    with pytest.warns(mf.Notice, match="weights the tasks equally"):
        result = planning.transfer(tasks, AGENTS, table, **options)
    own = result.searches.query("task == 'z'")
    assert own["plain"].tolist() == [0, 0]
    assert own["with_aci"].tolist() == heard(own["with_aci_graph"], 0)
    assert result.to_frame().loc[("z", "gptswarm"), "gain"] >= 2e-4
    assert [label.get_text() for label in result.plot().axes[0].get_yticklabels()] == [*tasks]

    spoilt = tasks | {"z": edges_of}, AGENTS, table.assign(z=-table["z"])
    with pytest.warns(mf.Notice, match="weights the tasks equally"):
        again = planning.transfer(*spoilt, **options).searches.query("task == 'z'")
    for name in ("plain_graph", "with_aci_graph"):
        assert all(map(nx.utils.graphs_equal, own[name], again[name]))


def test_more_rounds_than_the_groups_had_give_a_notice():
    with pytest.warns(mf.Notice, match="for 11 rounds, .* from groups of 2 to 2"):
        planning.wire(
            edges_of, AGENTS, aci=groups(np.random.default_rng(0)), **BRIEF | {"steps": 1}
        )


@pytest.mark.parametrize(
    ("utility", "options", "message"),
    [
        (edges_of, {"strategy": "slopes"}, "cannot take a function"),
        (cases.KERNEL, {"strategy": "slopes", "two_way": True}, "cannot take two_way"),
        (edges_of, {"strategy": "gdesigner"}, "g-designer"),
        (edges_of, {"tokens": 100}, '"tokens" cannot apply'),
        (edges_of, {"batch": 1}, "at least 2"),
        (edges_of, {"aci_weight": 0.1}, "nothing to weigh"),
        (edges_of, {"aci": edges_of, "aci_weight": -1}, "at least 0"),
        (edges_of, {"aci": edges_of, "until": "x"}, "finite numbers"),
        (edges_of, {"graph": 65}, "at most 64"),
        (lambda graphs, seed: 1.0, {}, "one finite number for each"),
        (lambda graphs, seed: [np.nan] * len(graphs), {}, "one finite number for each"),
        (cases.KERNEL, {"measure": "best", "edges": 2}, 'measure "best" is unknown'),
    ],
)
def test_a_fault_is_named(utility, options, message):
    with pytest.raises(mf.InputError, match=message):
        planning.wire(utility, **{"graph": AGENTS} | options)


def test_progress_is_complete_only_after_the_last_trial():
    parts, at_trials = [0], []

    def utility(graphs, seed):
        at_trials.append(parts[-1])
        return [len(graph.edges) for graph in graphs]

    planning.wire(utility, AGENTS, steps=3, progress=lambda done, of: parts.append(done / of))
    assert parts == sorted(parts)
    assert 0 < at_trials[-1] < parts[-1] == 1


def test_the_exhaustive_search_agrees_with_the_chain_of_one_graph():
    chain = cases.exact(problem().graph(1234), terms=TERMS)
    assert problem().shares[1234] == pytest.approx(chain.end(START, [0] * UNTIL) @ chain.share)


def test_the_manuals_examples_run():
    _, names = run_examples("docs/topology.md")
    star = [(2, 0), (2, 1), (2, 3)]
    assert [*names["plan"].graph.edges] == [*names["found"].graph.edges] == star
