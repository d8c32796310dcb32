from collections import Counter

import networkx as nx
import numpy as np
import pytest
from scipy import stats

from collect.protocols.schedules import schedule


def graph(agents, probability, seed):
    return nx.relabel_nodes(nx.gnp_random_graph(agents, probability, seed, directed=True), str)


def seen(batches):
    """For each turn, the steps at which the agents it reads last changed."""
    changed, result = {}, {}
    for batch in batches:
        for turn in batch:
            result[turn] = [changed.get(agent) for agent in (turn.agent, *turn.heard)]
        changed.update((turn.agent, turn.step) for turn in batch)
    return result


@pytest.mark.parametrize("clock", ["node", "edge"])
@pytest.mark.parametrize("seed", range(5))
def test_batches_see_what_single_turns_would(clock, seed):
    _, *batches = schedule(graph(40, 0.05, seed), clock, 10, np.random.default_rng(seed))
    turns = sorted(turn for batch in batches for turn in batch)
    assert [turn.step for turn in turns] == list(range(1, 401))
    assert seen(batches) == seen([turn] for turn in turns)
    assert len(batches) < len(turns) / 3


@pytest.mark.parametrize("clock", ["node", "edge"])
def test_agents_or_edges_are_picked_uniformly(clock):
    network = graph(6, 0.4, 0)
    _, *batches = schedule(network, clock, 1000, np.random.default_rng(0))
    counts = Counter((*turn.heard, turn.agent) for batch in batches for turn in batch)
    expected = network.edges if clock == "edge" else [(*network.pred[a], a) for a in network]
    assert set(counts) == set(expected)
    assert stats.chisquare(list(counts.values())).pvalue > 0.001


def test_each_round_is_one_batch():
    batches = schedule(graph(5, 0.5, 0), "rounds", 2, np.random.default_rng(0))
    assert [[turn.step for turn in batch] for batch in batches] == [[0] * 5, [1] * 5, [2] * 5]
