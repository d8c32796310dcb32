import jax
import networkx as nx
import numpy as np
import pytest

import meanfield as mf

KERNEL = mf.Logit(["T", "H"], {"stay": 1.0, "share": 3.0, "to=T*u": 1.0})
START, TIMES = {"T": 0.4, "H": 0.6}, [20, 0, 5, 10]
RING = nx.watts_strogatz_graph(600, 4, 0.1, seed=0)
SPARSE = nx.random_regular_graph(3, 2000, seed=0)


def solved(graph, **options):
    return mf.solve(KERNEL, mf.Population.from_graph(graph), START, TIMES, **options)


def fresh(graph, **options):
    return mf.simulate(KERNEL, graph, START, TIMES, replicas=400, seed=7, **options).shares.mean(0)


def test_pairs_answer_where_they_hold_and_the_error_covers_their_distance():
    path, pairs = solved(SPARSE, u=1.0), solved(SPARSE, u=1.0, closure="pair")
    assert path.method == "pair"
    np.testing.assert_array_equal(path.shares, pairs.shares)
    assert pairs.error < np.abs(path.shares - fresh(SPARSE, u=1.0)).max() < path.error < 0.03


@pytest.mark.parametrize("clock", ["node", "rounds"])
def test_the_process_answers_where_triangles_mislead_the_pairs(clock):
    population, options = mf.Population.from_graph(RING), {"u": 0.3, "clock": clock}
    path, truth = solved(RING, **options), fresh(RING, **options)
    assert np.abs(solved(RING, closure="pair", **options).shares - truth).max() > 0.06
    assert path.method == "simulation"
    assert np.abs(path.shares - truth).max() < 2 * path.error < 0.04
    np.testing.assert_allclose(population.agent_share @ path.by_class, path.shares, atol=1e-6)
    np.testing.assert_allclose(population.edge_share @ path.by_class, path.theta, atol=1e-6)
    np.testing.assert_array_equal(solved(RING, **options).shares, path.shares)


@pytest.mark.slow
def test_one_member_of_a_batch_that_misleads_is_found():
    controls = np.append(np.linspace(3, 4, 30), 0.3)
    assert solved(RING, u=controls[:-1]).method == "pair"
    batch = solved(RING, u=controls)
    assert batch.method == "simulation"
    np.testing.assert_allclose(batch.shares[-1], fresh(RING, u=0.3), atol=0.02)


def test_a_small_group_gets_the_exact_chain():
    graph = nx.complete_graph(5)
    path = solved(graph, u=0.2, clock="rounds")
    runs = mf.simulate(KERNEL, graph, START, TIMES, u=0.2, clock="rounds", replicas=20_000)
    assert path.method == "exact-chain"
    np.testing.assert_allclose(path.shares, runs.shares.mean(0), atol=0.01)
    assert path.by_class.shape == (4, 1, 2)


def test_without_a_graph_or_under_a_transformation_pairs_answer():
    law = mf.Population.from_law("regular", degree=3, undirected=True)
    expected = solved(SPARSE, u=0.2, closure="pair").shares
    np.testing.assert_allclose(mf.solve(KERNEL, law, START, TIMES, u=0.2).shares, expected)
    path = jax.jit(lambda u: solved(SPARSE, u=u))(0.2)
    assert path.method == "pair"
    np.testing.assert_allclose(path.shares, expected, atol=1e-4)


@pytest.mark.slow
def test_a_member_just_past_a_fold_is_checked():
    graph, controls = nx.random_regular_graph(20, 300, seed=0), np.linspace(-2, 2, 41)
    options = {"start": "H", "times": [100], "clock": "rounds"}
    batch = mf.solve(KERNEL, mf.Population.from_graph(graph), u=controls, **options)
    runs = mf.simulate(KERNEL, graph, u=controls[28], replicas=2000, seed=7, **options)
    np.testing.assert_allclose(batch.shares[28], runs.shares.mean(0), atol=0.03)


def test_the_error_covers_the_noise_that_a_hub_puts_in_theta():
    population, alone = mf.Population.from_graph(nx.star_graph(99)), KERNEL.replace({"share": 0})
    path, exact = (
        mf.solve(alone, population, START, TIMES, clock="rounds", closure=closure)
        for closure in ("auto", "mean-field")
    )
    assert np.abs(path.theta - exact.theta).max() < path.error < 0.02


def test_a_check_that_must_stop_short_goes_as_far_as_it_can(monkeypatch):
    monkeypatch.setattr("meanfield.dynamics.process.check._MOST_WORK", 8 * 3000 * 20)
    with pytest.warns(mf.Notice, match="only up to time 20"):
        path = mf.solve(KERNEL, mf.Population.from_graph(RING), START, [100], u=0.3)
    assert path.method == "simulation"
