"""The simulator, beside EoN's Gillespie algorithm on the same model."""

import random
from functools import cache, partial
from typing import Any

import EoN
import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

import meanfield as mf
from benchmarks import brute_force, workload
from benchmarks.measure import Row, seconds, side_by_side, warm

_MODEL = {"states": workload.STATES, "coefficients": workload.COEFFICIENTS}
_KERNEL = mf.Logit(workload.STATES, workload.COEFFICIENTS)


def against_eon(agents: int) -> list[Row]:
    """Updates a second. EoN skips those that change nothing, and is credited with them."""
    graph, replicas = workload.network(agents), 2_000_000 // agents
    until, runs = min(20, 5_000 / agents), max(1, 500 // agents)
    gillespie = _gillespie(graph)
    gillespie(until)

    def ours() -> None:
        start, times = workload.START, workload.TIMES
        mf.simulate(_KERNEL, graph, start, times, u=workload.U, replicas=replicas).to_frame()

    def baseline(_: int) -> float:
        return seconds(lambda: [gillespie(until) for _ in range(runs)])

    took, theirs = side_by_side(ours, baseline, 3)
    rate, their_rate = replicas * agents * 20 / took, runs * agents * until / theirs
    detail = f"{rate / 1e6:.0f} million updates a second against {their_rate:,.0f}"
    ratio = rate / their_rate
    return [Row(f"Simulator, {agents:,} agents", f"{ratio:,.0f}×", "1,000×", ratio >= 1000, detail)]


def million() -> list[Row]:
    """Two runs of a million agents who each hear about three others."""
    agents, draw = 1_000_000, np.random.default_rng(0)
    speakers = draw.integers(agents, size=3 * agents)
    listeners = (speakers + draw.integers(1, agents, len(speakers))) % agents
    matrix = sparse.csr_array((np.ones(len(speakers)), (speakers, listeners)), (agents, agents))
    contexts = draw.choice(list(workload.CONTEXTS), agents, p=list(workload.CONTEXTS.values()))
    options = {"u": workload.U, "replicas": 2, "nodes": pd.DataFrame({"context": contexts})}
    took = warm(partial(mf.simulate, _KERNEL, matrix, workload.START, workload.TIMES, **options), 1)
    return [Row("Simulator, 1,000,000 agents", f"{took:.1f} s", detail="2 runs to time 20")]


def _gillespie(graph: nx.DiGraph) -> Any:
    """EoN with plain adjacency tuples, and each distinct neighbourhood computed only once."""
    hears = {node: tuple(graph.predecessors(node)) for node in graph}
    tells = {node: tuple(graph.successors(node)) for node in graph}
    context = dict(graph.nodes(data="context"))

    @cache
    def moves(counts: tuple[int, ...], own: int, trait: str) -> tuple[float, list[float]]:
        chances = brute_force.kappa(_MODEL, np.array([counts]), workload.U, {"context": trait})
        leaving = np.where(np.arange(3) == own, 0, chances[0, own])
        return float(leaving.sum()), leaving.cumsum().tolist()

    def look(node: int, status: dict[int, int]) -> tuple[float, list[float]]:
        heard = [status[speaker] for speaker in hears[node]]
        return moves((heard.count(0), heard.count(1), heard.count(2)), status[node], context[node])

    def run(until: float) -> Any:
        return EoN.Gillespie_complex_contagion(
            graph,
            lambda _, node, status, __: look(node, status)[0],
            lambda _, node, status, __: random.choices(range(3), cum_weights=look(node, status)[1])[
                0
            ],
            lambda _, node, status, __: tells[node],
            dict(zip(graph, random.choices(range(3), workload.START, k=len(graph)), strict=True)),
            range(3),
            tmax=until,
        )

    return run
