"""`simulate`, `solve_agents` and `contraction` inside a caller's `jit`, `vmap` and `grad`."""

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params

import meanfield as mf
from meanfield.kernels.neural import Neural

KERNEL = mf.Logit(["T", "H"], {"stay": 1.0, "share": 2.0, "to=T*u": 1.0})
GRAPH, START, TIMES = nx.barabasi_albert_graph(30, 2, seed=0), {"T": 0.4, "H": 0.6}, [3, 0, 1]
U = np.array([-0.5, 0.5])


def slope(function, u):
    return (function(u + 1e-4) - function(u - 1e-4)) / 2e-4


@pytest.mark.parametrize("clock", ["node", "rounds"])
def test_simulate_makes_the_runs_of_an_ordinary_call(clock):
    def run(u):
        return mf.simulate(KERNEL, GRAPH, START, TIMES, u=u, clock=clock, replicas=8)

    with jax.enable_x64():
        shares = np.asarray(jax.jit(lambda u: run(u).shares)(0.5))
    np.testing.assert_allclose(shares, run(0.5).shares)


def test_simulate_maps_over_controls_and_seeds_in_single_precision():
    def run(u, seed, replicas=400):
        made = mf.simulate(KERNEL, GRAPH, START, [3], u=u, replicas=replicas, seed=seed)
        return made.shares[:, 0, 0]

    found = jax.jit(jax.vmap(run))(jnp.asarray(U), jnp.arange(2))
    assert found.dtype == jnp.float32
    np.testing.assert_allclose(found.mean(1), [run(u, 9, 4000).mean() for u in U], atol=0.04)


def test_simulate_refuses_a_gradient_rather_than_give_zero():
    with pytest.raises(mf.InputError, match="no gradient"):
        jax.grad(lambda u: mf.simulate(KERNEL, GRAPH, START, [1], u=u).shares.mean())(0.5)


@pytest.mark.slow
@pytest.mark.parametrize("clock", ["edge", "rounds"])
def test_solve_agents_has_the_slope_of_finite_differences(clock):
    def chance(u):
        path = mf.solve_agents(KERNEL, GRAPH, START, TIMES, u=u, clock=clock, tolerance=1e-6)
        return path.by_class[0, 7, 0]

    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(chance)))(jnp.asarray(U))
    np.testing.assert_allclose(values, [*map(chance, U)], atol=1e-4)
    np.testing.assert_allclose(slopes, [slope(chance, u) for u in U], atol=2e-3)


def test_contraction_has_the_slope_of_finite_differences():
    population = mf.Population.from_law("regular", degree=4)

    def steepest(u):
        found = mf.contraction(KERNEL, population, u=u)
        return found.slope, found.bound

    (values, bounds), slopes = jax.jit(jax.vmap(jax.value_and_grad(steepest, has_aux=True)))(U)
    np.testing.assert_allclose([values, bounds], np.transpose([*map(steepest, U)]), rtol=1e-3)
    np.testing.assert_allclose(slopes, [slope(lambda x: steepest(x)[0], u) for u in U], atol=5e-3)


def products(program):
    for step in program.eqns:
        if step.primitive.name == "dot_general":
            yield step
        for inner in jaxprs_in_params(step.params):
            yield from products(inner)


REGULAR = mf.Population.from_law("regular", degree=4)
MIXED = mf.Mixed(["T", "H"], {"stay": 1.0, "share": 2.0, "to=T*u": 1.0}, sd={"stay": 0.5})
NETWORK = {"weights": np.ones((3, 1)), "bias": np.zeros(3), "output": np.eye(2, 3)}
NEURAL = Neural(["T", "H"], {"stay": 1.0}, ["u"], NETWORK)
TRACED = {
    "mean field": lambda u: mf.solve(KERNEL, REGULAR, START, [1], u=u, closure="mean-field").shares,
    "pair": lambda u: mf.solve(KERNEL, REGULAR, START, [1], u=u, closure="pair").shares,
    "mixed": lambda u: mf.solve(MIXED, REGULAR, START, [1], u=u, closure="mean-field").by_class,
    "agents": lambda u: mf.solve_agents(KERNEL, GRAPH, START, [1], u=u).shares,
    "equilibria": lambda u: mf.equilibria(KERNEL, REGULAR, u=u, closure="mean-field")[0].shares,
    "contraction": lambda u: mf.contraction(KERNEL, REGULAR, u=u).slope,
    "neural": lambda u: NEURAL.probabilities(np.eye(2), u),
}


@pytest.mark.parametrize("name", TRACED)
def test_no_matrix_product_is_left_for_a_gpu_to_round(name):
    program = jax.make_jaxpr(jax.value_and_grad(lambda u: TRACED[name](u).ravel()[0]))(0.5)
    found = {step.params["precision"] for step in products(program.jaxpr)}
    assert found == {(jax.lax.Precision.HIGHEST,) * 2}
