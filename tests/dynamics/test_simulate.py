import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import meanfield as mf
from benchmarks import brute_force
from tests import reference

SMALL = nx.DiGraph([(0, 1), (1, 2), (2, 1), (0, 2), (3, 2), (2, 0)])
nx.set_node_attributes(SMALL, dict(enumerate("abab")), "context")
FIRST = (0, 1, 2, 1)
START = {node: "THD"[state] for node, state in enumerate(FIRST)}
WORLDS = np.array(list(itertools.product(range(3), repeat=4)))


def markov_step(kernel, clock, u, stubborn=()):
    """The exact transition matrix over all 81 states of the small network."""

    def choices(world, agent, speakers):
        if agent in stubborn:
            return np.eye(3)[world[agent]]
        counts = np.bincount(world[speakers], minlength=3)[None]
        table = brute_force.kappa(reference.as_dict(kernel), counts, u, SMALL.nodes[agent])
        return table[0, world[agent]]

    turns = [(agent, list(SMALL.predecessors(agent))) for agent in SMALL]
    turns = [(b, [a]) for a, b in SMALL.edges] if clock == "edge" else turns
    rows = []
    for world in WORLDS:
        picks = [choices(world, agent, heard)[WORLDS[:, agent]] for agent, heard in turns]
        others = [np.delete(world == WORLDS, agent, 1).all(1) for agent, _ in turns]
        rows.append(np.prod(picks, 0) if clock == "rounds" else np.multiply(picks, others).mean(0))
    return np.array(rows)


def assert_follows(run, steps):
    """The whole distribution of final counts agrees, within 4.5 standard errors."""
    chances = np.linalg.multi_dot([(WORLDS == FIRST).all(1), *steps])
    tallies = (WORLDS[..., None] == np.arange(3)).sum(1)
    final = np.rint(run.shares[:, -1] * 4)
    for tally in np.unique(tallies, axis=0):
        expected = chances[(tallies == tally).all(1)].sum()
        spread = np.sqrt(expected * (1 - expected) / len(final))
        assert abs((final == tally).all(1).mean() - expected) <= 4.5 * spread
    majority = chances @ ((tallies[:, 0] > 2) + (tallies[:, 0] == 2) / 2)
    assert run.majority[-1] == pytest.approx(majority, abs=0.016)
    np.testing.assert_allclose(run.consensus[-1], chances @ (tallies == 4), atol=0.016)


@pytest.mark.parametrize("clock", reference.CLOCKS)
@pytest.mark.parametrize("stubborn", [{}, {2: "D"}])
def test_simulate_matches_the_exact_chain(clock, stubborn):
    kernel = reference.kernel(3, count=0.3)
    options = {"u": 0.5, "clock": clock, "replicas": 20_000, "stubborn": stubborn}
    run = mf.simulate(kernel, SMALL, START, [0, 2], **options)
    assert run.shares.shape == (20_000, 2, 3)
    assert (run.shares[:, 0] == [0.25, 0.5, 0.25]).all()
    assert_follows(
        run, [markov_step(kernel, clock, 0.5, stubborn)] * (2 if clock == "rounds" else 8)
    )


@pytest.mark.parametrize(("clock", "per_time"), [("node", 4), ("rounds", 1)])
def test_a_control_that_varies_in_time(clock, per_time):
    kernel = reference.kernel(3)
    run = mf.simulate(
        kernel, SMALL, START, [2], u=lambda t: 4 * t - 3, clock=clock, replicas=20_000
    )
    controls = 4 * np.arange(2 * per_time) / per_time - 3
    assert_follows(run, [markov_step(kernel, clock, u) for u in controls])


@pytest.mark.parametrize("clock", ["node", "rounds"])
def test_a_hub_too_large_to_tabulate(clock):
    """Its speakers are stubborn, so after many updates it holds a draw from a known κ."""
    graph = nx.DiGraph((speaker, 0) for speaker in range(1, 41))
    held = {speaker: "T" if speaker <= 26 else "H" for speaker in range(1, 41)}
    kernel = mf.Logit(list("THD"), {"share": 3})
    run = mf.simulate(kernel, graph, "D", [30], stubborn=held, clock=clock, replicas=4000)
    hub = run.shares[:, 0].mean(0) * 41 - [26, 14, 0]
    np.testing.assert_allclose(hub, special.softmax([3 * 26 / 40, 3 * 14 / 40, 0]), atol=0.03)


def random_network(agents, seed=0):
    """Each agent hears 1, 2 or 6 random speakers."""
    random = np.random.default_rng(seed)
    listeners = np.repeat(np.arange(agents), np.resize([1, 2, 6], agents))
    speakers = (listeners + random.integers(1, agents, len(listeners))) % agents
    matrix = sparse.csr_array((np.ones(len(speakers)), (speakers, listeners)), (agents, agents))
    return matrix, pd.DataFrame({"context": random.choice(["a", "b"], agents)})


@pytest.mark.usefixtures("optimised")
@pytest.mark.slow
def test_runs_approach_the_mean_field_as_the_network_grows():
    """On a sparse directed network that holds exactly if an agent's own state does not count."""
    kernel = reference.kernel(3, stay=0, **{"from=H*to=T*share": 0})
    start, gaps = [0.3, 0.3, 0.4], []
    for agents in (100, 10_000, 1_000_000):
        matrix, nodes = random_network(agents)
        population = mf.Population.from_graph(matrix, "context", nodes=nodes)
        path = mf.solve(kernel, population, start, [1, 3], closure="mean-field")
        run = mf.simulate(kernel, matrix, start, [1, 3], nodes=nodes, replicas=4)
        gaps.append(np.sqrt(np.mean((run.shares - path.shares) ** 2)))
    assert gaps[0] > 3 * gaps[1] > 9 * gaps[2]
    assert gaps[2] < 0.0015


def test_a_seed_fixes_each_replica_whatever_else_is_asked():
    def run(times, replicas, seed):
        kernel, graph = reference.kernel(3), reference.directed()
        return mf.simulate(kernel, graph, [0.3, 0.3, 0.4], times, replicas=replicas, seed=seed)

    first = run([1, 60], 40, 7).shares
    np.testing.assert_array_equal(run([60, 33], 5, 7).shares[:, 0], first[:5, 1])
    assert (run([1, 60], 40, 8).shares != first).any()
    assert len(np.unique(first, axis=0)) > 30


def test_a_batch_of_kernels_with_their_own_first_answers():
    initial = mf.Logit(["T", "H"], {"to=T": [-1.0, 2.0]})
    kernel = mf.Logit(["T", "H"], {"stay": [1.0, 1.0]}, initial=initial)
    run = mf.simulate(kernel, nx.empty_graph(500), None, [0, 5], clock="edge", replicas=40)
    assert run.shares.shape == (2, 40, 2, 2)
    np.testing.assert_allclose(run.shares[..., 0, 0].mean(1), special.expit([-1, 2]), atol=0.015)
    np.testing.assert_array_equal(run.shares[:, :, 0], run.shares[:, :, 1])
    assert list(run.to_frame()) == ["draw", "replica", "time", "share_T", "share_H"]
    assert "80 runs" in repr(run)
    assert run.plot().axes[0].get_legend_handles_labels()[1] == ["T", "H", "middle 90%"]


@pytest.mark.parametrize("clock", ["node", "rounds"])
def test_overflow_is_reported(clock):
    with pytest.raises(mf.SolverError, match="overflow"):
        mf.simulate(reference.kernel(3, count=1e308), SMALL, "T", [0, 2], clock=clock)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start": {0: "T"}}, 'no state for node "1"'),
        ({"start": START | {9: "T"}}, '"9" is not a node'),
        ({"start": START | {0: "X"}}, 'state "X" is unknown'),
        ({"start": {"T": 0.5, "X": 0.5}}, 'state "X" is unknown'),
        ({"replicas": 0}, "replicas is 0"),
        ({"graph": nx.path_graph(4)}, '"context" is not'),
        ({"stubborn": {0: "X"}}, 'stubborn: state "X"'),
    ],
)
def test_faults_are_named(change, message):
    given = {"kernel": reference.kernel(3), "graph": SMALL, "start": START, "times": [1]}
    with pytest.raises(mf.InputError, match=message):
        mf.simulate(**given | change)
