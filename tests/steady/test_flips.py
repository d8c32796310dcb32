"""Where runs flip, against fresh runs and against enumeration. They owe nothing to the closure."""

import re

import networkx as nx
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.special import expit
from scipy.stats import binom

import meanfield as mf
from benchmarks import workload
from benchmarks.exact_chain import ExactChain
from tests import reference
from tests.mean_field import sweep

KERNEL = mf.Logit(["T", "H"], {"stay": 1.0, "share": 3.0, "to=T*u": 1.0}, clock="rounds")
GRAPH = nx.random_regular_graph(3, 100, seed=0)
SPARSE = mf.Population.from_graph(GRAPH)
GROUP = mf.Population.from_graph(nx.complete_graph(5))
MINORITY = {"stubborn=H": np.linspace(0, 0.5, 11)}


def flipped(start, u, until=100, **options):
    shares = mf.simulate(KERNEL, GRAPH, start, [until], u=u, seed=5, **options).shares
    return (shares[:, -1, "HT".index(start)] > 0.5).mean()


def test_flips_are_within_0_03_of_where_half_of_fresh_runs_flip():
    result = sweep(KERNEL, SPARSE, u=[-2, 2])
    up, down = result.flips
    assert flipped("H", up - 0.03, replicas=600) < 0.5 < flipped("H", up + 0.03, replicas=600)
    assert flipped("T", down + 0.03, replicas=600) < 0.5 < flipped("T", down - 0.03, replicas=600)
    assert result.flip_intervals().eval("low < estimate < high < low + 0.03").all()
    assert up < result.tipping_points[1] - 0.1
    assert result.hysteresis.startswith(f"Hysteresis: for u from {round(down, 2)} to ")
    assert result.hysteresis.index("most runs") < result.hysteresis.index("equations")
    ax = Figure().subplots()
    result.plot(ax)
    assert [line.get_xdata()[0] for line in ax.lines[:4:2]] == [up, down]


@pytest.mark.slow
def test_a_minority_on_a_sparse_graph_is_drawn_anew_for_each_run():
    result = sweep(KERNEL, SPARSE, u=0.3, over=MINORITY)
    size, rng = round(100 * result.flips.down), np.random.default_rng(1)

    def chance(k):
        sets = (dict.fromkeys(rng.permutation(100)[:k].tolist(), "H") for _ in range(10))
        return np.mean([flipped("T", 0.3, stubborn=held, replicas=20) for held in sets])

    assert chance(size - 2) < 0.5 < chance(size + 2)
    assert f"({size} of the 100 agents" in result.hysteresis


@pytest.mark.parametrize("clock", reference.CLOCKS)
def test_a_small_groups_flip_in_a_coefficient_is_exact(clock):
    kernel = mf.Logit(["T", "H"], {"stay": 1.0, "share": 3.0, "to=T": 0.0})
    up, down = sweep(kernel, GROUP, over={"to=T": [-4, 4]}, until=4, clock=clock).flips
    model = reference.as_dict(kernel.replace({"to=T": up}))
    chain = ExactChain(model, nx.complete_graph(5), clock)
    assert chain.end([0, 1], [0] * 4) @ (chain.share > 0.5) == pytest.approx(0.5, abs=1e-5)
    assert down == pytest.approx(-up, abs=1e-5)


def test_the_minority_that_tips_a_group_and_its_time_against_the_size():
    kernel = mf.Logit(["T", "H"], {"to=T": 0.5, "stay": 1.0, "share": 2.5}, clock="rounds")
    groups = [mf.Population.from_graph(n) for n in (24, 200)]
    result = sweep(kernel, groups, over=MINORITY, until=50)
    table = result.flip_intervals().query("flip == 'down'")
    assert (table["estimate"] * table["agents"]).round().tolist() == [6, 53]
    assert table["time"].tolist() == [times.down for times in result.flip_times] == [26, 38]
    assert "with 200 agents: at least 26.5% (53 of the 200 agents)" in repr(result)
    places, times = result.plot(Figure().subplots()).axes[0].child_axes
    assert places.lines[0].get_ydata().tolist() == [6 / 24, 53 / 200]
    assert times.lines[0].get_ydata().tolist() == [26, 38]


def test_each_draw_and_each_value_of_a_second_grid_has_its_own_flips():
    """Agents who ignore each other answer right with the chance expit(bias + u)."""
    biases = np.array([-1.0, 0.5, 9.0])
    kernel = mf.Logit(["T", "H"], {"to=T": 0.0, "to=T*u": 1.0}, clock="rounds")
    four = mf.Population.from_graph(nx.complete_graph(4))
    draws = sweep(kernel.replace({"to=T": biases}), four, u=[-3, 3])
    for result in (draws, sweep(kernel, four, u=[-3, 3], over={"to=T": biases})):
        up, down = np.transpose(result.flips)
        np.testing.assert_allclose(binom.sf(2, 4, expit(biases + up)), [0.5, 0.5, np.nan], 1e-5)
        np.testing.assert_allclose(binom.cdf(1, 4, expit(biases + down)), [0.5, 0.5, np.nan], 1e-5)
    assert "within this range in 2 of the 3 draws" in repr(draws)
    assert "with to=T = 9: anywhere from -3 to 3." in repr(result)
    assert draws[0].hysteresis.startswith("No hysteresis")


def test_a_population_with_no_graph_has_folds_but_no_flips():
    result = sweep(KERNEL, mf.Population.from_law("regular", degree=3), u=[-2, 2])
    assert result.hysteresis.startswith("Hysteresis")
    assert "Population.from_graph" in result.hysteresis
    with pytest.raises(mf.InputError, match=r"no graph.*Population\.from_graph"):
        _ = result.flips


@pytest.mark.slow
def test_a_tree_has_flips_whether_or_not_its_pairs_can_be_followed():
    tree = mf.Population.from_graph(nx.barabasi_albert_graph(100, 1, seed=1))
    with pytest.warns(mf.Notice, match="could not be followed for 1 of the 2"):
        weak, strong = mf.sweep(KERNEL, tree, u=[-2, 2], over={"share": [3, 5]})
    assert (weak.method, strong.method) == ("pair", "mean-field")
    assert strong.flips.down < weak.flips.down < 0 < weak.flips.up < strong.flips.up


def test_a_sentence_does_not_wait_for_very_long_runs():
    assert "none were made" in sweep(KERNEL, SPARSE, u=[-2, 2], until=10**6).hysteresis


@pytest.mark.parametrize("until", [0, -1, 2.5, [5, 10], np.nan, "soon"])
def test_until_is_one_time_to_come(until):
    with pytest.raises(mf.InputError, match="until"):
        sweep(KERNEL, GROUP, u=[0, 1], until=until)


@pytest.mark.parametrize("others", [[], [GRAPH], [mf.Population.from_law("regular", degree=3)]])
def test_a_list_holds_populations_that_came_from_graphs(others):
    with pytest.raises(mf.InputError, match="list of populations"):
        sweep(KERNEL, others, u=[0, 1])


def test_hysteresis_is_seen_where_a_third_state_takes_most_of_the_range():
    terms = {"stay": 1, "share": 3, "to=T*u": 1, "to=D": 1}
    kernel, group = mf.Logit(["T", "H", "D"], terms, clock="rounds"), mf.Population.from_graph(12)
    words = mf.sweep(kernel, group, u=[-2, 2], until=30, closure="mean-field").hysteresis
    low, high = map(float, re.match(r"Hysteresis: for u from (\S+) to (\S+),", words).groups())

    def apart(u):
        right, wrong = (mf.solve(kernel, group, start, [30], u=u).shares for start in "TH")
        return np.abs(right - wrong).max()

    assert apart(low - 0.03) < 1 / 3 < min(apart(low + 0.03), apart(high - 0.03))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::meanfield.Notice")
def test_a_real_kernel_whose_pairs_rest_in_many_ways_gets_the_mean_field():
    kernel = mf.load("flan-t5-base")
    population = mf.Population.from_graph(workload.network(100), ["context"])
    with pytest.warns(mf.Notice, match="could not be solved"):
        (found,) = mf.equilibria(kernel, population, u=1)
    with pytest.warns(mf.Notice, match="could not be followed"):
        swept = mf.sweep(kernel, population, u=[0, 1]).to_frame()
    path = mf.solve(kernel, population, "H", [3000], u=1, closure="mean-field")
    assert found.shares == pytest.approx(path.shares[0], abs=1e-3)
    assert swept["share_T"].iloc[-1] == pytest.approx(path.shares[0, 0], abs=1e-3)
