import jax
import jax.numpy as jnp
import numpy as np
import pytest

import meanfield as mf
from benchmarks import brute_force
from meanfield.dynamics.averaging.averager import averager
from meanfield.dynamics.averaging.lattice import lattice, nodes
from meanfield.dynamics.averaging.separable import Separable
from tests import mean_field, reference


def conformist(k, **coefficients):
    states = [f"s{i}" for i in range(k)]
    return mf.Logit(states, coefficients | {f"to={s}": np.sin(i) / 3 for i, s in enumerate(states)})


def test_the_lattice_is_complete():
    np.testing.assert_array_equal(lattice(5, 4), brute_force.lattice(5, 4))


@pytest.mark.parametrize("order", [3, 8, 13, 50, 64])
def test_nodes_are_distinct_counts_from_end_to_end(order):
    for largest in range(order, 4 * order):
        chosen = nodes(largest, order)
        assert (len(chosen), chosen[0], chosen[-1]) == (order + 1, largest, 0)
        assert (np.diff(chosen) < 0).all()


@pytest.mark.parametrize(
    ("rule", "k", "degree", "order", "coefficients"),
    [
        ("Exact", 3, 12, 13, {"share": 12, "count": 1}),
        ("Interpolated", 2, 10_000, 64, {"share": 12}),
        ("Interpolated", 3, 300, 18, {"share": 3, "stay": 1}),
        ("Interpolated", 4, 40, 13, {"share": 2}),
        ("Windowed", 2, 20_000, 1024, {"share": 12, "count": 1}),
        ("Windowed", 3, 700, 256, {"share": 12, "count": 0.5}),
        ("Separable", 5, 40, 13, {"share": 3, "stay": 1, "from=s1*to=s0*share": 1}),
        ("Separable", 10, 8, 26, {"share": 12, "count": 0.5}),
    ],
)
def test_each_rule_matches_the_exact_sum(rule, k, degree, order, coefficients):
    kernel = conformist(k, **coefficients)
    exact = reference.system(kernel, mf.Population.from_law("regular", degree=degree))
    rules = averager((degree,), k, {}, order)
    assert type(rules.rules[0]).__name__ == rule
    tables = rules.tabulate(kernel, 0.0, np)
    for theta in [reference.even(k), np.eye(k)[0], *np.random.default_rng(0).dirichlet([1] * k, 3)]:
        expected = exact.transitions(theta)[:, ~np.eye(k, dtype=bool)]
        np.testing.assert_allclose(rules(tables, theta, np), expected, atol=1e-7, rtol=0)


@pytest.mark.parametrize("degrees", [(7, 8), (2, 24), (9, 31)])
@pytest.mark.parametrize(("precision", "error"), [(np.float64, 1e-9), (np.float32, 2e-5)])
def test_a_short_fourier_sum_picks_out_the_right_total(degrees, precision, error):
    kernel, rule = conformist(4, share=3, stay=1), Separable(degrees, {}, 36, rough=False)
    table = rule.tabulate(None, kernel, 0.0, np)
    population = mf.Population.from_table({(d, d): 1 / len(degrees) for d in degrees})
    exact = reference.system(kernel, population)
    for theta in np.random.default_rng(0).dirichlet([0.5] * 4, 3):
        with jax.enable_x64(precision is np.float64):
            own = jax.tree.map(np.array, rule)
            found = np.asarray(own.average(table.astype(precision), jnp.asarray(theta), jnp))
        expected = exact.transitions(theta)[:, ~np.eye(4, dtype=bool)]
        np.testing.assert_allclose(found, expected, atol=error, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "theta", [[0.3, 0.1, 0.25, 0.15, 0.2], [0.996, 0.001, 0.001, 0.001, 0.001]]
)
def test_many_states_have_the_exact_sums_first_and_second_derivatives(theta):
    population, way = mf.Population.from_law("regular", degree=40), np.array([-1, 2, -1, 0.5, -0.5])
    rules, theta = averager((40,), 5, {}, 13), np.array(theta)
    assert type(rules.rules[0]).__name__ == "Separable"

    def ours(step):
        kernel = conformist(5, share=3 + step, stay=1)
        # Copies, or JAX would reuse the arrays that it made in the other precision.
        own = jax.tree.map(np.array, rules)
        return own(own.tabulate(kernel, 0.0), theta + step * way)

    def exact(step):
        system = reference.system(conformist(5, share=3 + step, stay=1), population)
        return system.transitions(theta + step * way)[:, ~np.eye(5, dtype=bool)]

    below, here, above = map(exact, [-2e-4, 0, 2e-4])
    with jax.enable_x64():
        first, second = jax.jit(lambda: jax.jvp(jax.jacfwd(ours), (0.0,), (1.0,)))()
        backwards = jax.jit(jax.grad(lambda step: ours(step)[0, 0]))(0.0)
    np.testing.assert_allclose(first, (above - below) / 4e-4, atol=1e-5)
    np.testing.assert_allclose(second, (above - 2 * here + below) / 4e-8, atol=1e-3)
    single = jax.jit(jax.hessian(ours))(0.0)
    np.testing.assert_allclose(single, second, atol=0.01 * np.abs(np.asarray(second)).max())
    assert float(backwards) == pytest.approx(np.asarray(first)[0, 0])


HARD = {
    "a hub of degree 10,000": (2, {(1, 1): 0.9999, (10_000, 10_000): 0.0001}, {"share": 4}),
    "count terms on that hub": (2, {(1, 1): 0.9999, (10_000, 10_000): 0.0001}, {"count": 0.3}),
    "share 12 with count terms": (3, {(2, 2): 0.99, (700, 700): 0.01}, {"share": 12, "count": 0.5}),
    "10 states": (10, {(2, 2): 0.8, (8, 8): 0.2}, {"share": 3, "stay": 1}),
}


@pytest.mark.parametrize("case", HARD)
@pytest.mark.usefixtures("optimised")
@pytest.mark.slow
def test_hard_cases_are_solved_within_the_tolerance(case):
    k, joint, coefficients = HARD[case]
    kernel, population = conformist(k, **coefficients), mf.Population.from_table(joint)
    start, times = np.linspace(1.3, 1, k) / np.linspace(1.3, 1, k).sum(), [1, 4]
    exact = reference.system(kernel, population)
    path = mean_field.solve(kernel, population, start, times)
    assert np.abs(path.shares - exact.solve(start, times, 1e-9, 1e-11)).max() < 1e-6
    assert path.error <= 1e-6
    for point in mean_field.equilibria(kernel, population):
        np.testing.assert_allclose(exact.phi(point.theta), point.theta, atol=1e-6, rtol=0)


@pytest.mark.parametrize("tolerance", [1e-3, 1e-5])
def test_a_batchs_error_covers_members_whose_averages_were_not_measured(tolerance):
    random, population = np.random.default_rng(3), mf.Population.from_law("regular", degree=300)
    terms = {"share": random.uniform(2.5, 4, 300), "to=T": random.uniform(0.05, 0.3, 300)}
    arguments = mf.Logit(["T", "H"], terms), population, [0.5, 0.5], np.linspace(0, 10, 21)
    found = mean_field.solve(*arguments, tolerance=tolerance)
    exact = mean_field.solve(*arguments, order="exact", tolerance=1e-10)
    assert np.abs(found.shares - exact.shares).max() < found.error <= tolerance


def test_the_order_is_no_higher_than_a_smooth_kernel_needs():
    """Round-off in judging the averages, as from float32, would drive it up."""
    population = mf.Population.from_law("regular", degree=200)
    options = {"clock": "rounds", "tolerance": 1e-9}
    assert mean_field.solve(conformist(2, share=3), population, "s0", [1], **options).order <= 26


def test_an_order_that_is_too_low_is_never_silent():
    kernel, population = conformist(2, share=12), mf.Population.from_law("regular", degree=200)
    with pytest.warns(mf.Notice, match="estimated numerical error"):
        path = mean_field.solve(kernel, population, [0.6, 0.4], [2], order=8)
    exact = reference.system(kernel, population).solve([0.6, 0.4], [2])
    assert 1e-6 < np.abs(path.shares - exact).max() < path.error


def test_an_exact_sum_that_cannot_fit_is_refused():
    population = mf.Population.from_law("regular", degree=100)
    with pytest.raises(mf.InputError, match="too much memory"):
        mean_field.solve(conformist(10, share=1), population, "s0", [1], order="exact")


def test_many_hubs_are_blended_from_a_few():
    mix = {"context": {"a": 0.5, "b": 0.5}}
    population = mf.Population.from_law("power_law", exponent=1, max_degree=300, traits=mix)
    kernel, theta = reference.kernel(2), np.array([0.3, 0.7])
    rules = averager(population.degrees, 2, kernel.numeric_traits(population.traits), 18)
    assert rules.rules[-1].size[0] == 30
    expected = reference.system(kernel, population, 0.5).transitions(theta)[:, [0, 1], [1, 0]]
    np.testing.assert_allclose(
        rules(rules.tabulate(kernel, 0.5, np), theta, np), expected, atol=1e-7
    )
