import EoN
import jax
import networkx as nx
import numpy as np
import pytest
from scipy import special

import meanfield as mf
from tests import reference

TIMES = np.arange(6)


@pytest.mark.parametrize(("k", "clock"), [(2, "node"), (3, "node"), (3, "rounds"), (4, "rounds")])
@pytest.mark.parametrize("one_way", [0, 30])
def test_pairs_match_the_equations_written_out(k, clock, one_way):
    graph = nx.DiGraph(reference.two_way())
    graph.remove_edges_from([(a, b) for a, b in graph.edges if b > a + 1][-1 : -1 - one_way : -1])
    kernel, population = reference.kernel(k), mf.Population.from_graph(graph, ["context"])
    exact = reference.pairs(kernel, population, 0.5, clock)
    for start in (reference.even(k), np.eye(k)[-1] * (1 - 1e-9) + 1e-9 / k):
        path = mf.solve(kernel, population, start, TIMES, u=0.5, clock=clock, closure="pair")
        assert np.abs(path.shares - exact.solve(start, TIMES)).max() < path.error + 1e-9 < 1e-6
    assert path.method == "pair"
    np.testing.assert_allclose(path.theta, population.edge_share @ path.by_class, atol=1e-12)


def test_the_edge_clock_matches_eons_pairwise_sis():
    """On a regular graph, with infection at a rate τ for each infected neighbour."""
    graph, tau, pace = nx.random_regular_graph(4, 200, seed=0), 0.5, 0.2
    terms = {"from=S*to=I": -60, "from=S*to=I*share": 60 + special.logit(4 * tau * pace)}
    kernel = mf.Logit(["I", "S"], terms | {"from=I*to=S": special.logit(pace)})
    t, _, infected = EoN.SIS_homogeneous_pairwise_from_graph(
        graph, tau, gamma=1.0, rho=0.05, tmax=10, tcount=21
    )
    population = mf.Population.from_graph(graph)
    path = mf.solve(kernel, population, [0.05, 0.95], t / pace, clock="edge", closure="pair")
    assert infected[-1] > 4 * infected[0]
    np.testing.assert_allclose(path.shares[:, 0], infected / len(graph), atol=2e-6, rtol=0)


@pytest.mark.parametrize("clock", ["node", "rounds"])
def test_stubborn_agents_are_those_whom_nothing_moves(clock):
    graph, kernel = reference.two_way(), reference.kernel(2, **{"to=T": 1.0})
    nx.set_node_attributes(graph, {i: int(i % 7 == 1) for i in graph}, "firm")
    held = mf.Population.from_graph(graph, "context", stubborn=dict.fromkeys(range(1, 40, 7), "H"))
    firm = mf.Logit(kernel.states, kernel.coefficients | {"to=H*firm": 80})
    exact = reference.pairs(firm, mf.Population.from_graph(graph, ["context", "firm"]), 0, clock)
    path = mf.solve(kernel, held, "H", TIMES, clock=clock, closure="pair")
    np.testing.assert_allclose(path.shares, exact.solve([1e-12, 1 - 1e-12], TIMES), atol=1e-6)
    assert path.shares[-1, 0] > 0.2


@pytest.mark.slow
@pytest.mark.parametrize("clock", ["node", "rounds"])
def test_batches_and_gradients_are_those_of_the_equations(clock):
    kernel, start = reference.kernel(3), reference.even(3)
    population = mf.Population.from_graph(reference.two_way(), ["context"])

    def exact(u):
        return reference.pairs(kernel, population, u, clock).solve(start, [3], 1e-12, 1e-13)

    batch = mf.solve(kernel, population, start, [3], u=[0, 1], clock=clock, closure="pair")
    np.testing.assert_allclose(batch.shares, [exact(0), exact(1)], atol=1e-6)
    with jax.enable_x64():
        slope = jax.grad(
            lambda u: mf.solve(kernel, population, start, [3], u=u, clock=clock).shares[0, 0]
        )(0.5)
    assert slope == pytest.approx((exact(0.501) - exact(0.499))[0, 0] / 0.002, abs=1e-5)


@pytest.mark.parametrize(("k", "order"), [(2, 18), (2, 128), (3, 18), (5, 26)])
def test_hubs_are_averaged_within_the_stated_error(k, order):
    degrees = {2: [3, *range(40, 400, 12), 3000], 3: [3, 30, 60, 90], 5: [2, 31]}[k]
    population = mf.Population.from_table({(n, n): 1 / len(degrees) for n in degrees})
    kernel, start = mf.Logit(list("THDXY"[:k]), {"share": 2.0, "to=T": 0.3}), reference.even(k)
    options = {"clock": "rounds", "closure": "pair", "order": order, "tolerance": 1e-4}
    path = mf.solve(kernel, population, start, [2], **options)
    exact = reference.pairs(kernel, population, 0, "rounds").solve(start, [2])
    assert np.abs(path.shares - exact).max() < path.error + 1e-9


def test_an_unknown_closure_is_named():
    population = mf.Population.from_law("regular", degree=3)
    with pytest.raises(mf.InputError, match='Did you mean "pair"'):
        mf.solve(mf.Logit(["T", "H"], {"share": 1}), population, "T", [1], closure="pairs")
