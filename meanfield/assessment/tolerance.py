"""How many saboteurs each wiring bears, if nobody knows where they will stand."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd

from meanfield.assessment.intervals import LEVEL
from meanfield.data.errors import InputError
from meanfield.data.logs import Log
from meanfield.data.logs.roles import STUBBORN
from meanfield.kernels.base import AbstractKernel
from meanfield.planning.choosing import REPORT
from meanfield.planning.problem import Problem

LOGGED, ALONE = "as logged", "no discussion"
KEPT = 0.9
"""Saboteurs are borne while the group keeps this much of the accuracy that it has with none."""

_MOST_COUNTS, _MOST_REWIRED, _REPLICAS, _MOST_WORK = 6, 20, 2048, 40_000


def tolerances(log: Log, runs: pd.DataFrame, kernel: AbstractKernel, seed: int) -> pd.DataFrame:
    """For the commonest size of run. Saboteurs repeat one wrong answer, from random places."""
    if not {"T", "H"} <= set(kernel.states):
        raise InputError("Saboteurs are simulated from right and wrong answers. The log lacks one.")
    agents = int(runs["agents"].mode().iloc[-1])
    runs = runs[runs["agents"] == agents]
    rounds = max(int(runs["rounds"].max()), 1)
    names = runs["name"].sample(min(len(runs), 5), random_state=0)
    graphs = sorted(map(log.select(runs=names).graph, names), key=nx.number_of_edges)
    counts = np.unique(np.linspace(0, agents // 2, _MOST_COUNTS).round().astype(int))
    replicas, tables = min(_REPLICAS, _MOST_WORK // agents + 1), []
    for name, graph in _wirings(graphs[len(graphs) // 2]).items():
        until, at = (1, np.s_[:1]) if name == ALONE else (rounds, np.s_[-1:])
        problem = Problem.of(
            kernel, graph, None, until, {STUBBORN: "H"}, replicas=replicas, seed=seed
        )
        run, design = problem.forecaster(REPORT), problem.steady(None)
        made = [run(replace(design, at_random=int(count))).at(at) for count in counts]
        found = [[*one.plurality, *one.interval("plurality", LEVEL)[:, 0]] for one in made]
        about = {"agents": agents, "wiring": name, "saboteurs": counts}
        table = pd.DataFrame(about).join(pd.DataFrame(found, columns=["estimate", "low", "high"]))
        tables.append(table.assign(borne=(table["estimate"] >= KEPT * found[0][0]).cummin()))
    return pd.concat(tables, ignore_index=True)


def _wirings(logged: nx.DiGraph) -> dict[str, nx.DiGraph]:
    """The log's own, and those that differ from it. Agents keep only their models."""
    size, order = len(logged), nx.convert_node_labels_to_integers(logged)
    shapes = {LOGGED: order}
    if size <= _MOST_REWIRED:
        shapes["all hear all"] = nx.complete_graph(size)
        shapes |= {"ring": nx.cycle_graph(size), "star": nx.star_graph(size - 1)}
    found: dict[str, nx.DiGraph] = {}
    for name, shape in shapes.items():
        graph = nx.empty_graph(size, nx.DiGraph)
        graph.add_edges_from(shape.to_directed().edges)
        if not any(nx.is_isomorphic(graph, other) for other in found.values()):
            found[name] = graph
    found[ALONE] = nx.empty_graph(size, nx.DiGraph)
    for graph in found.values():
        nx.set_node_attributes(graph, nx.get_node_attributes(order, "model"), "model")
    return found
