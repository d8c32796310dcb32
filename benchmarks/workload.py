"""The network and kernel that every benchmark uses."""

import networkx as nx
import numpy as np

STATES = ["T", "H", "D"]
COEFFICIENTS = {
    "stay": 1.0,
    "share": 3.0,
    "to=T": -1.0,
    "to=H": -0.8,
    "to=T*u": 0.8,
    "to=T*context=supporting": 3.5,
    "to=H*context=misleading": 3.0,
}
CONTEXTS = {"supporting": 0.2, "misleading": 0.3, "irrelevant": 0.5}
START = [0.3, 0.3, 0.4]
TIMES = np.linspace(0, 20, 41)
U = 0.5


def network(agents: int) -> nx.DiGraph:
    """A Barabási-Albert tree whose agents each hold one kind of context."""
    graph = nx.barabasi_albert_graph(agents, 1, seed=1).to_directed()
    drawn = np.random.default_rng(1).choice(list(CONTEXTS), agents, p=list(CONTEXTS.values()))
    nx.set_node_attributes(graph, dict(enumerate(drawn.tolist())), "context")
    return graph


def jittered(draws: int) -> dict[str, np.ndarray]:
    """A batch of coefficients, each with a standard deviation of 0.1."""
    noise = np.random.default_rng(2)
    return {term: noise.normal(value, 0.1, draws) for term, value in COEFFICIENTS.items()}
