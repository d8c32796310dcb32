import jax
import networkx as nx
import numpy as np
import pytest
from scipy import optimize

import meanfield as mf
from tests import reference

POPULATION = mf.Population.from_graph(reference.two_way(hub=9), ["context"])
REGULAR = mf.Population.from_law("regular", degree=4, undirected=True)
BISTABLE = mf.Logit(["T", "H"], {"stay": 1.0, "share": 3.5, "to=T*u": 1.0})


def at_rest(system, rho):
    """Newton's root of the reference's equations, from independent speakers, and its growth."""
    shape = (len(rho), system.k, system.k)

    def change(flat):
        y = flat.reshape(shape)
        y = y / y.sum((1, 2), keepdims=True)
        moved = system.step(y) - y if system.clock == "rounds" else system.drift(y)
        return (moved + y).ravel() - flat

    guess = rho[:, :, None] * (0.9 * (system.edges @ rho) + 0.1 * np.eye(system.k))
    root = optimize.root(change, guess.ravel(), tol=1e-13).x
    assert np.abs(change(root)).max() < 1e-10
    modes = np.linalg.eigvals(optimize.approx_fprime(root, change, 1e-8))
    growth = np.abs(1 + modes) - 1 if system.clock == "rounds" else modes.real
    return root.reshape(shape).sum(2), growth.max()


@pytest.mark.parametrize(("k", "clock"), [(2, "node"), (2, "rounds"), (3, "node")])
def test_equilibria_are_the_roots_of_the_equations_written_out(k, clock, request):
    if k > 2:
        request.getfixturevalue("optimised")
    kernel = reference.kernel(k, share=4.5, **{"to=T*context=b": 0.3})
    system = reference.pairs(kernel, POPULATION, 0.2, clock)
    found = mf.equilibria(kernel, POPULATION, u=0.2, clock=clock)
    assert (found.method, found.complete) == ("pair", True)
    for point in found:
        rho, growth = at_rest(system, point.by_class)
        np.testing.assert_allclose(point.by_class, rho, atol=1e-6)
        assert point.stable == (growth < 1e-5)
    stable = np.array([point.shares for point in found if point.stable])
    assert 1 < len(stable) < len(found)
    for start in 0.97 * np.eye(k) + 0.03 / k:
        assert np.abs(stable - system.solve(start, [1000], 1e-8)).max(1).min() < 1e-6


def test_a_fold_is_where_the_equations_written_out_stop_holding_the_wrong_answer():
    result = mf.sweep(BISTABLE, REGULAR, u=np.linspace(-2, 2, 9))
    low, high = result.tipping_points
    assert (result.method, low) == ("pair", pytest.approx(-high, abs=1e-6))
    ends = [
        reference.pairs(BISTABLE, REGULAR, high + step).solve([1e-6, 1 - 1e-6], [4000], 1e-8)[0, 0]
        for step in (-1e-3, 1e-3)
    ]
    assert ends[0] < 0.3 < 0.9 < ends[1]


@pytest.mark.slow
def test_an_equilibrium_moves_under_grad_as_the_equations_do():
    def exact(u):
        return reference.pairs(BISTABLE, REGULAR, u).solve([0.9, 0.1], [200])[0, 0]

    with jax.enable_x64():
        slope = jax.grad(lambda u: mf.equilibria(BISTABLE, REGULAR, u=u)[-1].shares[0])(0.1).item()
    assert slope == pytest.approx((exact(0.101) - exact(0.099)) / 0.002, abs=1e-6)
    assert mf.equilibria(BISTABLE, REGULAR, u=0.1)[-1].dtheta_du[0] == pytest.approx(
        slope, abs=1e-6
    )


def test_contrarians_cycle_in_rounds():
    kernel = mf.Logit(["T", "H"], {"share": -5.0, "to=T": 0.2})
    late = reference.pairs(kernel, REGULAR, 0, "rounds").solve([0.9, 0.1], [2000, 2001])
    (cycle,) = mf.equilibria(kernel, REGULAR, clock="rounds").cycles
    assert cycle.stable
    np.testing.assert_allclose(np.sort(cycle.shares[:, 0]), np.sort(late[:, 0]), atol=1e-6)


@pytest.mark.parametrize("closure", ["pair", "mean-field"])
def test_a_swept_minority_is_a_population_with_stubborn_agents(closure):
    result = mf.sweep(BISTABLE, REGULAR, over={"stubborn=H": [0, 0.02, 0.3]}, closure=closure)
    for share, rows in result.to_frame().groupby("stubborn=H"):
        held = mf.Population.from_law("regular", degree=4, undirected=True, stubborn={"H": share})
        found = mf.equilibria(BISTABLE, held, closure=closure)
        rows = rows.sort_values("share_T")
        np.testing.assert_allclose(rows["share_T"], [x.shares[0] for x in found], atol=1e-6)
        assert rows["stable"].tolist() == [x.stable for x in found]
    (fold,) = result.tipping_points
    for step in (-1e-3, 1e-3):
        held = {"H": fold + step}
        held = mf.Population.from_law("regular", degree=4, undirected=True, stubborn=held)
        end = mf.solve(BISTABLE, held, "T", [3000], closure=closure).shares[0, 0]
        assert (end > 0.5) == (step < 0)


@pytest.mark.parametrize("clock", reference.CLOCKS)
def test_runs_of_the_equations_end_at_an_equilibrium_with_agents_who_hear_nobody(clock):
    graph = nx.DiGraph(reference.two_way(hub=9))
    graph.add_edge(99, 1)
    population = mf.Population.from_graph(graph, stubborn={2: "H"})
    options = {"u": 0.3, "clock": clock, "closure": "pair"}
    end = mf.solve(BISTABLE, population, [0.7, 0.3], [3000], **options)
    found = mf.equilibria(BISTABLE, population, start=[0.7, 0.3], **options)
    assert min(np.abs(x.by_class - end.by_class[0]).max() for x in found if x.stable) < 1e-5


def test_an_epidemic_begins_at_the_pairwise_threshold():
    """SIS on a regular graph of degree l takes off where τ / γ = 1 / (l − 1), not 1 / l."""
    terms = {"from=S*to=I": -60, "from=S*to=I*share": 60, "from=S*to=I*share*u": 1}
    kernel = mf.Logit(["I", "S"], terms | {"from=I*to=S": 0})
    frame = mf.sweep(kernel, REGULAR, u=[-2, 0.6, 0.8, 3], clock="edge").to_frame()
    # Half recover in each update, so the chance of infection must exceed 2/3: u above log 2.
    infected = frame[frame["stable"]].set_index("u")["share_I"]
    assert (infected > 1e-3).to_dict() == {-2: False, 0.6: False, 0.8: True, 3: True}
