from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from scipy.stats import binom

import meanfield as mf
from meanfield import Notice
from meanfield.forecasting.designs import Design
from meanfield.kernels.options import DRAWS
from meanfield.planning.control import allowed
from meanfield.planning.estimates import estimate, final
from meanfield.planning.problem import Problem
from meanfield.stats.monte_carlo import chance_interval, mean_interval
from tests.planning.cases import GOOD, KERNEL, RUNS, START, TERMS, UNTIL, exact, network, share


def simulated(kernel, graph, u=(0.0,), **options):
    problem = Problem.of(kernel, graph, START, UNTIL, **{"replicas": RUNS} | options)
    return problem.forecaster(0)(Design(problem.wiring, np.array(u, float)))


@pytest.mark.parametrize("clock", ["rounds", "node", "edge"])
def test_runs_follow_the_exact_chain_with_a_schedule_and_a_stubborn_agent(clock):
    graph, kernel = network(), mf.Logit(["T", "H"], TERMS)
    # This hub has too many neighbourhoods to list, and the other agents do not.
    graph.add_edges_from((speaker, 7) for speaker in range(6))
    graph.nodes[2].update(GOOD)
    outcome = simulated(kernel, graph, [-2, 3, 0], clock=clock, stubborn={5: "H"})
    chain = exact(graph, clock)
    end = chain.end(START, [-2, -2, 3, 0], {5: {"stubborn": "H"}})
    found = np.bincount((final(outcome).ravel() * 8).astype(int), minlength=9) / final(outcome).size
    np.testing.assert_allclose(found, np.bincount((chain.share * 8).astype(int), end), atol=0.015)


def test_each_agent_of_a_mixed_logit_keeps_its_draw():
    kernel = mf.Mixed(["T", "H"], {"stay": 1.0, "to=T": 1.0}, sd={"to=T": 3.0}, clock="rounds")
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    alone = [share(exact(nx.empty_graph(2), terms={"stay": 1, "to=T": 1 + 3 * z})) for z in nodes]
    found = estimate(simulated(kernel, nx.empty_graph(8))).value
    assert found == pytest.approx(np.average(alone, weights=weights), abs=0.006)


def test_blank_traits_are_dealt_anew_in_each_run():
    graph = network()
    nx.set_node_attributes(graph, dict.fromkeys(range(4, 8)), "context")
    outcome = simulated(KERNEL, graph, traits={"context": {"good": 0.25, "plain": 0.75}})
    each = [share(exact(), 0, dict.fromkeys(one, GOOD)) for one in combinations(range(4, 8), 1)]
    assert estimate(outcome).value == pytest.approx(np.mean(each), abs=0.01)


@pytest.mark.parametrize(
    ("level", "held", "placed"),
    [
        ("true", [False, True], "true"),
        ("true", ["false", "true"], True),
        ("2", [1.0, 2.0], "2"),
        ("2", ["1", "2"], 2),
    ],
)
def test_a_placed_value_means_the_same_however_it_is_written(level, held, placed):
    graph, kernel = nx.empty_graph(2), mf.Logit(["T", "H"], {f"to=T*x={level}": 1.0})
    nx.set_node_attributes(graph, dict(enumerate(held)), "x")
    roles = Problem.of(kernel, graph, START, UNTIL, {"x": placed}).roles
    assert roles.traits[f"x={level}"][roles.kind[:, 0]].tolist() == [[0, 1], [1, 1]]
    assert roles.eligible.tolist() == [True, False]


def test_what_is_assumed_of_the_agents_is_said():
    graph, kernel = nx.empty_graph(2), mf.Logit(["T", "H"], {"to=T*skill": 1.0})
    with pytest.warns(Notice, match='no "skill" are taken to have 0'):
        Problem.of(kernel, graph, START, UNTIL, {"skill": 2.5})


def test_agents_whom_the_graph_calls_stubborn_are_held():
    graph = network()
    graph.nodes[0]["stubborn"] = "H"
    held = Problem.of(KERNEL, graph, START, UNTIL).roles.known["stubborn"]
    assert held.dropna().to_dict() == {0: "H"}
    assert mf.Population.from_graph(graph).stubborn.count("H") == 1
    assert not any(mf.Population.from_graph(graph, stubborn={}).stubborn)
    shares = (mf.simulate(KERNEL, graph, "T", [0], **x).shares for x in ({}, {"stubborn": {}}))
    assert [own[..., 0].mean() for own in shares] == [7 / 8, 1]


def test_a_posteriors_draws_are_not_passed_off_as_another_questions():
    def problem(held, asked):
        draws = mf.Logit(["T", "H"], {"share": [1.0, 2.0]}, provenance={"question": held})
        return Problem.of(draws, 2, START, UNTIL, question=asked)

    assert problem("a", "a").ensemble.is_uncertain
    with pytest.raises(mf.InputError, match="the median one"):
        problem(None, None)
    with pytest.raises(mf.InputError, match="kernel_for"):
        problem(None, "a")


def test_about_as_many_runs_are_made_as_were_asked_for():
    options = {"traits": {"context": "supporting"}, "replicas": 31 * 64}
    problem = Problem.of(mf.load("flan-t5-base"), 2, None, 1, **options)
    assert final(problem.forecaster(0)()).size == 31 * 64


def test_the_interval_of_a_rare_event_covers_its_chance():
    runs, chances, covered = 2 * DRAWS * 4, np.array([0.002, 0.005, 0.01, 0.02]), 0
    for hits in range(16):
        shares = np.random.default_rng(hits).permutation(np.arange(runs) < hits)
        low, high = chance_interval(shares.reshape(DRAWS, 2, -1), 0.9, draws_differ=False)
        covered += binom.pmf(hits, runs, chances) * (low <= chances) * (chances <= high)
    assert (covered >= 0.9).all()


def test_the_interval_holds_the_fits_uncertainty():
    covariance = {"terms": ["to=T*u"], "matrix": [[0.09]]}
    uncertain = mf.Logit(["T", "H"], TERMS, clock="rounds", covariance=covariance)
    found = estimate(simulated(uncertain, network(), [1]))
    ends = [share(exact(terms=TERMS | {"to=T*u": 1 + z * 0.3}), 1) for z in (-1.645, 1.645)]
    np.testing.assert_allclose([found.low, found.high], ends, atol=0.035)
    assert np.ptp(ends) > 0.15


@pytest.mark.parametrize("spread", [0, 0.3])
def test_intervals_cover_the_true_mean_nine_times_in_ten(spread):
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        means = rng.normal(0, spread, (DRAWS + 1, 1, 1, 1))
        runs = means[1:] + rng.normal(size=(DRAWS, 2, 10, 1))
        low, high = mean_interval(runs[..., 0], 0.9, draws_differ=bool(spread))
        covered.append(low <= means[0].item() <= high)
    assert 0.86 <= np.mean(covered) <= 0.94


def test_a_kernel_of_steps_is_planned_on_one_value_for_each():
    steps = {"to=T*u>=0.25": 1.0, "to=T*u>=0.35": 1.0, "to=T*u>=0.75": 1.0}
    stepped, mixed = (
        mf.Logit(["T", "H"], terms, ranges={"u": [0, 1]}) for terms in (steps, steps | TERMS)
    )
    assert allowed(stepped, None).tolist() == [0, 0.3, 0.55, 1]
    assert len(allowed(mixed, None)) > 100
