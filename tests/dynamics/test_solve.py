import itertools
import math

import EoN
import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special

import meanfield as mf
from tests import mean_field, reference

POPULATION = mf.Population.from_graph(reference.directed(), ["context"])
TIMES = np.arange(11)
START = [0.3, 0.3, 0.4]


@pytest.mark.parametrize("clock", reference.CLOCKS)
@pytest.mark.parametrize("k", [2, 3, 4])
def test_solve_matches_brute_force(k, clock):
    kernel = reference.kernel(k)
    exact = reference.system(kernel, POPULATION, 0.5, clock)
    for start in (reference.even(k), np.eye(k)[0], np.eye(k)[-1]):
        path = mean_field.solve(kernel, POPULATION, start, TIMES, u=0.5, clock=clock)
        error = np.abs(path.shares - exact.solve(start, TIMES)).max()
        assert error < 1e-6
        assert error < path.error + 1e-10 <= 1e-6
    assert (type(path.shares), path.shares.dtype) == (np.ndarray, np.float64)
    np.testing.assert_allclose(path.theta, POPULATION.edge_share @ path.by_class, atol=1e-14)


def test_sis_matches_eons_heterogeneous_mean_field():
    """Infection at a rate τ per infected neighbour is a logit's limit when moves are rare."""
    degrees = np.random.default_rng(0).choice([2, 4, 8, 20], 400, p=[0.5, 0.3, 0.15, 0.05])
    graph = nx.Graph(nx.configuration_model(degrees.tolist(), seed=0))
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    mean_degree, tau = 2 * graph.number_of_edges() / len(graph), 0.3
    # On the edge clock an agent hears one speaker at a time, at the rate l / mean l, which makes
    # infection exactly linear. Recovery is slowed in proportion, to be the same at any degree.
    nx.set_node_attributes(graph, {n: special.logit(0.4 / d) for n, d in graph.degree}, "recovery")
    infection = special.logit(0.4 * tau)
    kernel = mf.Logit(
        ["I", "S"],
        {"from=S*to=I": -60, "from=S*to=I*share": 60 + infection, "from=I*to=S*recovery": 1},
    )
    t, _, infected = EoN.SIS_heterogeneous_meanfield_from_graph(
        graph, tau, gamma=1.0, rho=0.05, tmax=10, tcount=21
    )
    population = mf.Population.from_graph(graph, ["recovery"])
    path = mean_field.solve(kernel, population, [0.05, 0.95], t * mean_degree / 0.4, clock="edge")
    assert infected[-1] > 4 * infected[0]
    np.testing.assert_allclose(path.shares[:, 0], infected / len(graph), atol=1e-6, rtol=0)


@reference.quick
@given(st.lists(st.floats(-4, 4), min_size=3, max_size=3), st.permutations(range(3)))
def test_mass_is_conserved_and_labels_do_not_matter(values, order):
    kernel = reference.kernel(3, **dict(zip(["stay", "share", "to=T"], values, strict=True)))
    start = dict(zip("THD", START, strict=True))
    options = {"clock": "rounds", "order": "exact"}
    path = mean_field.solve(kernel, POPULATION, start, TIMES, **options)
    np.testing.assert_allclose(path.by_class.sum(-1), 1, atol=1e-14)
    assert path.by_class.min() >= 0
    graph = reference.directed()
    renamed = nx.DiGraph()
    renamed.add_nodes_from((f"a{n}", graph.nodes[n]) for n in reversed(list(graph)))
    renamed.add_edges_from((f"a{a}", f"a{b}") for a, b in graph.edges)
    shuffled = mf.Logit(["THD"[i] for i in order], kernel.coefficients)
    other = mean_field.solve(
        shuffled, mf.Population.from_graph(renamed, "context"), start, TIMES, **options
    )
    np.testing.assert_allclose(other.shares, path.shares[:, order], atol=1e-10)


@pytest.mark.parametrize(("clock", "start"), [("node", START), ("rounds", [1.0, 0.0, 0.0])])
def test_gradients_match_finite_differences(clock, start):
    def outcome(x, solver):
        kernel = reference.kernel(3, share=x[0])
        begin = np.array(start) + x[2] * np.array([-1, 0.75, 0.25])
        return solver(kernel, x[1], begin)[-1, 0]

    def ours(kernel, u, begin):
        return mean_field.solve(kernel, POPULATION, begin, [3], u=u, clock=clock, order=18).shares

    def theirs(kernel, u, begin):
        return reference.system(kernel, POPULATION, u, clock).solve(begin, [3], 1e-13, 1e-14)

    x, h = np.array([2.5, 0.5, 0.0]), 1e-4
    with jax.enable_x64():
        gradient = np.array(jax.grad(outcome)(x, ours))
    ahead = [[outcome(x + n * h * e, theirs) for n in range(3)] for e in np.eye(3)]
    np.testing.assert_allclose(gradient, np.array(ahead) @ [-1.5, 2, -0.5] / h, atol=2e-6)


def test_jit_and_vmap_run_in_the_callers_precision():
    kernel, controls = reference.kernel(3), np.array([0.0, 1.0])
    run = jax.jit(
        jax.vmap(lambda k, p, u: mean_field.solve(k, p, START, TIMES, u=u), (None, None, 0))
    )
    path = run(kernel, POPULATION, jnp.asarray(controls))
    assert path.shares.dtype == jnp.float32
    for shares, u in zip(path.shares, controls, strict=True):
        expected = reference.system(kernel, POPULATION, u).solve(START, TIMES)
        np.testing.assert_allclose(shares, expected, atol=1e-5)


def test_constants_under_jit_and_a_default_order_gives_a_notice():
    kernel, hubs = (
        mf.Logit(list("THD"), {"share": 2}),
        mf.Population.from_law("regular", degree=500),
    )
    with pytest.warns(mf.Notice, match="order=24"):
        shares = jax.jit(
            lambda: mean_field.solve(kernel, hubs, START, [2], clock="rounds").shares
        )()
    expected = reference.system(kernel, hubs, clock="rounds").solve(START, [2])
    np.testing.assert_allclose(shares, expected, atol=1e-5)


def test_a_batch_is_its_members():
    shares, controls = np.linspace(0, 3, 70), np.linspace(1, -1, 70)
    batch = mean_field.solve(
        reference.kernel(3, share=shares), POPULATION, START, TIMES, u=controls
    )
    assert batch.shares.shape == (70, 11, 3)
    for i in (0, 37, 69):
        exact = reference.system(reference.kernel(3, share=shares[i]), POPULATION, controls[i])
        np.testing.assert_allclose(batch.shares[i], exact.solve(START, TIMES), atol=1e-6)
    row = batch.to_frame().query("draw == 37 and time == 4")
    assert row["share_H"].item() == batch.shares[37, 4, 1]
    assert sum(bool(band.get_paths()) for band in batch.plot().axes[0].collections) == 3


def test_a_large_batch_gives_its_classes_on_demand(monkeypatch):
    monkeypatch.setattr("meanfield.dynamics.solve._KEPT_BY_CLASS", 0)
    batch = mean_field.solve(reference.kernel(3), POPULATION, START, TIMES, u=[0, 1])
    np.testing.assert_allclose(POPULATION.agent_share @ batch.by_class, batch.shares, atol=1e-14)


def test_one_failure_spoils_no_other_member():
    with pytest.warns(mf.Notice, match="failed for 1 of 3 draws.*overflow"):
        batch = mean_field.solve(reference.kernel(3, count=[0, 1e308, 0]), POPULATION, START, TIMES)
    exact = reference.system(reference.kernel(3), POPULATION).solve(START, TIMES)
    np.testing.assert_allclose(batch.shares[[0, 2]], [exact, exact], atol=1e-6)
    assert batch.shares[1].mask.all()
    assert set(batch.to_frame()["draw"]) == {0, 2}
    assert "1 failed" in repr(batch)
    with pytest.raises(mf.SolverError, match="overflow"):
        mean_field.solve(reference.kernel(3, count=1e308), POPULATION, START, TIMES)


def test_times_may_come_in_any_order():
    kernel = reference.kernel(3)
    path = mean_field.solve(kernel, POPULATION, START, [2, 0, 2, 1], clock="rounds")
    exact = reference.system(kernel, POPULATION, clock="rounds").solve(START, [2, 0, 2, 1])
    np.testing.assert_allclose(path.shares, exact, atol=1e-6)
    np.testing.assert_allclose(mean_field.solve(kernel, POPULATION, START, 0).shares, [START])


@pytest.mark.parametrize(
    ("control", "edges"),
    [(lambda t: 3.0 if 2.5 < t < 2.6 else -1.0, [0, 2.5, 2.6, 5]), (math.sin, [0, 5])],
)
def test_a_control_that_varies_in_time(control, edges):
    kernel, population = (
        reference.kernel(2),
        mf.Population.from_graph(reference.directed(3), "context"),
    )

    def field(t, y):
        rho = y.reshape(-1, 2)
        return (reference.system(kernel, population, control(t)).step(rho) - rho).ravel()

    y = np.tile([0.2, 0.8], len(population))
    for low, high in itertools.pairwise(edges):
        y = integrate.solve_ivp(field, (low + 1e-12, high - 1e-12), y, rtol=1e-9, atol=1e-10).y[
            :, -1
        ]
    path = mean_field.solve(kernel, population, [0.2, 0.8], [5], u=control)
    np.testing.assert_allclose(path.by_class[0], y.reshape(-1, 2), atol=1e-6)


def test_a_control_by_round():
    kernel, rho = reference.kernel(3), np.tile(START, (len(POPULATION), 1))
    for u in (2.0, -1.0, 0.5):
        rho = reference.system(kernel, POPULATION, u, "rounds").step(rho)
    path = mean_field.solve(
        kernel, POPULATION, START, [3], u=lambda t: [2, -1, 0.5][int(t)], clock="rounds"
    )
    np.testing.assert_allclose(path.by_class[0], rho, atol=1e-6)


def test_stubborn_agents_speak_and_never_change():
    """The others hear only them, so they relax at rate 1 to a known share."""
    graph = nx.DiGraph([(0, 1), (0, 2), (0, 3), (1, 0)])
    population = mf.Population.from_graph(graph, stubborn={0: "H"})
    path = mean_field.solve(mf.Logit(["T", "H"], {"share": 2}), population, "T", [0, 1])
    free, held = path.by_class[1]
    np.testing.assert_array_equal(held, [0, 1])
    assert path.shares[0].tolist() == [0.75, 0.25]
    low, high = special.expit([-2, 2])
    rest, speed = low / (1 - (high - low) / 4), 1 - (high - low) / 4
    assert free[0] == pytest.approx(rest + (1 - rest) * np.exp(-speed), abs=1e-6)


def test_starts_per_class_and_from_first_answers():
    initial = mf.Logit(["T", "H"], {"to=T*context=b*u": 2})
    kernel = mf.Logit(["T", "H"], {"share": 1}, initial=initial, clock="rounds")
    chance = special.expit(1.0 * (POPULATION.traits["context"] == "b"))
    first = mean_field.solve(kernel, POPULATION, None, [0, 2], u=0.5)
    np.testing.assert_allclose(first.by_class[0, :, 0], chance)
    again = mean_field.solve(kernel, POPULATION, {"T": chance, "H": 1 - chance}, [0, 2], u=0.5)
    np.testing.assert_allclose(again.shares, first.shares)


@pytest.mark.parametrize("clock", reference.CLOCKS)
def test_a_graph_without_edges(clock):
    kernel, alone = mf.Logit(["T", "H"], {"to=T": 1}), mf.Population.from_graph(nx.empty_graph(3))
    exact = reference.system(kernel, alone, clock=clock).solve([0, 1], [2])
    np.testing.assert_allclose(
        mean_field.solve(kernel, alone, "H", 2, clock=clock).shares, exact, atol=1e-6
    )


def test_changing_the_kernels_clock_gives_a_notice():
    kernel = mf.Logit(["T", "H"], {"share": 1}, clock="edge")
    with pytest.warns(mf.Notice, match="one speaker"):
        assert mean_field.solve(kernel, POPULATION, "T", 1, clock="rounds").clock == "rounds"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start": {"T": 0.5, "H": 0.4}}, "sum to 0.9"),
        ({"start": {"T": 1.5, "H": -0.5}}, "from 0 to 1"),
        ({"start": {"X": 1}}, 'state "X" is unknown'),
        ({"start": [0.5, 0.5]}, "a share for each"),
        ({"start": None}, "start is needed"),
        ({"times": [-1, 1]}, "includes -1"),
        ({"times": []}, "finite numbers"),
        ({"times": [0.5], "clock": "rounds"}, "whole rounds"),
        ({"clock": "round"}, 'Did you mean "rounds"'),
        ({"u": np.nan}, "u is nan"),
        ({"u": lambda t: None}, r"u\(0\) is None"),
        ({"u": lambda: 1}, "function of the time alone"),
        ({"order": 1}, "order is 1"),
        ({"kernel": mf.Logit(list("THD"), {"shar": 1})}, 'Did you mean "share"'),
        ({"kernel": reference.kernel(3, stay=[1, 2]), "u": [1, 2, 3]}, "batches of 2 and 3"),
        ({"population": reference.directed()}, "Population.from_graph"),
        ({"population": mf.Population.from_graph(reference.directed())}, r"by=\["),
    ],
)
def test_faults_are_named(change, message):
    given = {
        "kernel": reference.kernel(3),
        "population": POPULATION,
        "start": START,
        "times": TIMES,
    }
    with pytest.raises(mf.InputError, match=message):
        mean_field.solve(**given | change)


def test_an_ordinary_call_is_still_float64_after_a_jitted_one():
    kernel, population = (
        mf.Logit(["T", "H"], {"share": 3}),
        mf.Population.from_law("regular", degree=5),
    )
    jitted = jax.jit(lambda u: mean_field.solve(kernel, population, [0.4, 0.6], [1], u=u).shares)
    jitted(0.1)
    exact = reference.system(kernel, population).solve([0.4, 0.6], [1])
    np.testing.assert_allclose(
        mean_field.solve(kernel, population, [0.4, 0.6], [1]).shares, exact, atol=1e-6
    )


@pytest.mark.slow
@pytest.mark.parametrize("times", [[8], np.linspace(0, 8, 41)])
def test_a_batchs_error_covers_members_near_a_separatrix(times):
    random, population = np.random.default_rng(1), mf.Population.from_law("regular", degree=5)
    shares, controls = random.uniform(1, 8, 300), random.normal(0, 0.5, 300)
    kernel = mf.Logit(["T", "H"], {"stay": 1, "share": 0, "to=T*u": 1})
    batch = mean_field.solve(
        kernel.replace({"share": shares}), population, [0.5, 0.5], times, u=controls
    )
    exact = [
        reference.system(kernel.replace({"share": share}), population, u).solve([0.5, 0.5], times)
        for share, u in zip(shares, controls, strict=True)
    ]
    assert np.abs(batch.shares - exact).max() <= batch.error <= 1e-6


def test_a_traced_batch_says_which_members_were_solved():
    def solved(share):
        kernel = mf.Logit(["T", "H"], {"share": share})
        return mean_field.solve(kernel, POPULATION, "T", [1], clock="rounds").solved

    assert jax.jit(solved)(jnp.array([1, jnp.inf])).tolist() == [True, False]
