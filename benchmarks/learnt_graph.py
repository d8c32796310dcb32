"""Learns a graph on real agents, and tests it against the complete graph and random ones.

python -m benchmarks.learnt_graph benchmarks/studies/groups/graph.toml

The test has seeds that the search never drew, and its last task is one that the search never saw.
All graphs share their first answers, so every graph on three agents costs little more than one.
If the paired difference on one item has a standard deviation of 0.4, the trials detect about 0.09
on the search's tasks, and 0.08 on the new one.
"""

import sys
from itertools import compress, permutations, product

import networkx as nx
import numpy as np
from scipy import stats

import meanfield as mf
from collect import read_study, trying

AGENTS, ROUNDS = ("small", "base", "large"), 2
SEARCH = {"strategy": "gptswarm", "steps": 20, "batch": 8, "starts": 1, "replicas": 10}
SEARCH_ITEMS, NEW_ITEMS, SEEDS = 2, 20, range(1000, 1010)


def seated(edges: object) -> nx.DiGraph:
    graph = nx.DiGraph()
    graph.add_nodes_from((seat, {"model": model}) for seat, model in enumerate(AGENTS))
    graph.add_edges_from(edges)
    return graph


def main(path: str) -> None:
    pairs = [*permutations(range(len(AGENTS)), 2)]
    graphs = [seated(compress(pairs, kept)) for kept in product((0, 1), repeat=len(pairs))]
    with trying(read_study(path)) as trials:
        *seen, new = trials.tasks

        def score(graphs: list, seed: int, tasks: list[str], items: int | None) -> np.ndarray:
            return trials.scores(graphs, seed, rounds=ROUNDS, tasks=tasks, items=items).mean(1)

        learnt = mf.planning.wire(
            lambda graphs, seed: score(graphs, seed, seen, SEARCH_ITEMS), graphs[0], **SEARCH
        ).graph
        edges = ", ".join(f"{AGENTS[a]} → {AGENTS[b]}" for a, b in learnt.edges)
        print(f"Learnt in {trials.spent.calls:,} calls: {edges or 'no edges'}", flush=True)
        (own,) = (i for i, graph in enumerate(graphs) if {*graph.edges} == {*learnt.edges})
        is_as_dense = [len(graph.edges) == len(learnt.edges) for graph in graphs]
        for tasks, items in ((seen, None), ([new], NEW_ITEMS)):
            found = np.array([score(graphs, seed, tasks, items) for seed in SEEDS])
            ours, means = found[:, own], found.mean(0)
            rank = 1 + (means > means[own]).sum()
            print(f"\n{', '.join(tasks)}: {ours.mean():.3f}, number {rank} of {len(graphs)}")
            rivals = {"complete": found[:, -1], "random": found[:, is_as_dense].mean(1)}
            for name, rival in (rivals | {"no edges": found[:, 0]}).items():
                low, high = stats.ttest_rel(ours, rival).confidence_interval()
                gain = f"{(ours - rival).mean():+.3f} [{low:+.3f}, {high:+.3f}]"
                print(f"  {name}: {rival.mean():.3f}, a gain of {gain}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
