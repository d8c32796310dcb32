"""The simulator's own parts: its generator, its groups of runs, and groups who all hear all."""

import contextlib

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from jax.extend.random import threefry_2x32

import meanfield as mf
from benchmarks.exact_chain import ExactChain
from meanfield.data.graphs.wiring import read_wiring
from meanfield.dynamics.process import bits, exact, turns
from meanfield.dynamics.scenario import Scenario
from meanfield.dynamics.setting import Setting
from meanfield.dynamics.simulate import process_means
from tests import reference

KERNEL, START = reference.kernel(3), [0.2, 0.5, 0.3]


def test_the_generator_is_threefry():
    seed, counters = np.uint32([0x13198A2E, 0x03707344]), np.uint32([0x243F6A88, 0x85A308D3])
    # Random123's known answer for these digits of π.
    assert int(bits.random_bits(seed, *counters)) == 0xC4923A9C ^ 0x483DF7A0
    counters = np.random.default_rng(0).integers(2**32, size=(2, 100), dtype=np.uint32)
    found = np.asarray(bits.random_bits(seed, *counters))
    np.testing.assert_array_equal(found, np.bitwise_xor(*threefry_2x32(seed, counters)))
    for limit in 1, 7, 2**31 - 1:
        expected = found.astype(np.int64) * limit >> 32
        np.testing.assert_array_equal(bits.below(jnp.asarray(found), limit), expected)


@pytest.mark.parametrize("clock", reference.CLOCKS)
def test_a_group_given_as_a_number_follows_the_exact_chain(clock):
    kernel = mf.Logit(["T", "H"], {"stay": 1.0, "count": 0.15, "to=T*context=b": 1.5})
    nodes = pd.DataFrame({"context": ["a"] * 14 + ["b"] * 8})
    about, options = (kernel, 22, [0.4, 0.6], [3]), {"clock": clock, "nodes": nodes}
    options["stubborn"] = {0: "H", 21: "H"}
    run = mf.simulate(*about, replicas=8000, **options)
    setting = Setting.of(kernel, Scenario.on_graph(*about, **options))
    chain = exact.CountChain(kernel, 0.0, setting.clock, exact.ExchangeableGroup.of(setting))
    (final,) = chain.over_time(chain.drawn(np.tile([0.4, 0.6], (4, 1))), np.array([3]))
    expected = np.bincount(np.rint(chain.shares[:, 0] * 22).astype(int), final, 23)
    found = np.bincount(np.rint(run.shares[:, 0, 0] * 22).astype(int), minlength=23) / 8000
    # Kolmogorov's distance exceeds this once in a thousand times.
    assert np.abs((found - expected).cumsum()).max() < 1.95 / 8000**0.5


@pytest.mark.parametrize("clock", ["node", "rounds"])
def test_a_group_too_large_for_its_edges_follows_the_mean_field(clock):
    kernel, shares = mf.Logit(list("THD"), {"share": 2.0, "to=T": 0.5}), np.array(START)
    run = mf.simulate(kernel, 100_000, START, [2], clock=clock, replicas=1)
    steps = 1 if clock == "rounds" else 1000
    for _ in range(2 * steps):
        odds = np.exp(2 * shares + [0.5, 0, 0])
        shares += (odds / odds.sum() - shares) / steps
    np.testing.assert_allclose(run.shares[0, 0], shares, atol=0.008)


def test_a_numbers_edges_are_listed_on_demand_and_up_to_a_limit():
    small, listed = read_wiring(5), read_wiring(nx.complete_graph(5))
    np.testing.assert_array_equal(
        [small.speakers, small.listeners], [listed.speakers, listed.listeners]
    )
    with pytest.raises(mf.InputError, match=r"Edges among 100,000 who all hear.*the limit is"):
        mf.solve_agents(mf.Logit(["T", "H"], {"share": 1.0}), 100_000, "T", [1])


def hub_and_ring():
    """The hub hears too many to list, and the others fewer than a handful or more."""
    graph = nx.wheel_graph(40)
    graph.add_edges_from((1, other) for other in range(3, 9))
    nx.set_node_attributes(graph, dict(enumerate("ab" * 20)), "context")
    return graph


@pytest.mark.parametrize("clock", ["node", "rounds"])
def test_runs_are_the_same_on_an_accelerators_path_and_in_other_blocks(monkeypatch, clock):
    def run(replicas):
        options = {"clock": clock, "stubborn": {5: "D"}, "replicas": replicas}
        return mf.simulate(KERNEL, hub_and_ring(), START, [0, 1, 30], **options).shares[:3]

    usual = run(70)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr("meanfield.dynamics.simulate.on_cpu", contextlib.nullcontext)
    monkeypatch.setattr(turns, "_BLOCK", 7)
    np.testing.assert_array_equal(run(3), usual)


@pytest.mark.parametrize("clock", ["node", "rounds"])
def test_means_by_class_and_by_edge_match_an_enumeration(clock):
    graph = nx.DiGraph([(0, 1), (0, 2), (0, 3), (1, 2), (3, 0)])
    nx.set_node_attributes(graph, dict(enumerate("abab")), "context")
    scenario = Scenario.on_graph(KERNEL, graph, START, [2], clock=clock)
    means = process_means(KERNEL, scenario, 8000, 0, by_class=True)
    end = ExactChain(reference.as_dict(KERNEL), graph, clock).end(START, [0, 0])
    joint = end.reshape([3] * 4)
    agents = np.array([np.moveaxis(joint, i, 0).reshape(3, -1).sum(1) for i in range(4)])
    by_class = pd.DataFrame(agents).groupby(scenario.graph.classes).mean()
    np.testing.assert_allclose(means.by_class[0, 0], by_class, atol=0.02)
    np.testing.assert_allclose(means.theta[0, 0], [0.6, 0.2, 0, 0.2] @ agents, atol=0.015)
    assert (np.abs(means.shares[0, 0] - agents.mean(0)) < 4 * means.error[0, 0]).all()
