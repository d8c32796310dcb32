"""Scoring graphs that are made up as a search goes, by running a network's agents on them."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import networkx as nx
import numpy as np
from jaxtyping import Float

from collect.protocols.network.dialogue import Conversation, Setup
from collect.protocols.network.grid import Grid
from collect.protocols.network.lengths import capacities
from collect.protocols.network.settings import Study
from collect.protocols.schedules import Adjacency, schedule
from collect.protocols.testbeds import Testbed
from collect.runner.dialogues import Dialogue
from collect.runner.engines import Given
from collect.runner.models import OpenModels, open_models
from meanfield.data.errors import InputError
from meanfield.data.measures import check_measure, measured


def agents_of(study: Study) -> nx.DiGraph:
    """A network's agents, for a search to begin from.

    Args:
        study: A study of a network, with one constant u and no arms or grid.

    Returns:
        The graph of its first seed, whose nodes have the traits that this seed deals.
    """
    grid = _first_seed(study)
    agents, edges = (
        rows[rows["run"] == grid.setups[0].run] for rows in (grid.agents(), grid.edges())
    )
    graph = nx.DiGraph()
    for row in agents.drop(columns="run").to_dict("records"):
        graph.add_node(row.pop("agent"), **{k: x for k, x in row.items() if isinstance(x, str)})
    graph.add_edges_from(zip(edges["source"], edges["target"], strict=True))
    return graph


@contextlib.contextmanager
def network_testbed(
    study: Study, *, measure: str = "share", engine: Given = None
) -> Iterator[Testbed]:
    """Keep a network's models open, to score graphs on the agents of `agents_of(study)`.

    Args:
        study: A study of a network, with one constant u and no arms or grid.
        measure: Of a run's right answers at its end, as in `meanfield.planning.wire`.
        engine: Answers in place of the study's models, as in `run_study`.

    Yields:
        A testbed, whose `utility` is for `meanfield.planning.wire`.
    """
    check_measure(measure)
    grid = _first_seed(study)
    with open_models(
        grid.sources, engine, study.budget, study.max_missing, takes_functions=True
    ) as models:
        grid.settle(models)
        yield Testbed(partial(_scores, grid, models, measure), {}, lambda: models.account.spent)


def _first_seed(study: Study) -> Grid:
    if study.arms or study.grid or len(study.u) > 1 or isinstance(study.u[0], list):
        raise InputError(
            "A search changes the graph alone. Give one constant u, and no arms or grid."
        )
    if not study.questions[0].truth:
        raise InputError('A search scores right answers. Give every question a "truth".')
    return Grid(study.model_copy(update={"seeds": study.seeds[:1]}))


def _scores(
    grid: Grid, models: OpenModels, measure: str, graphs: Sequence[nx.DiGraph], seed: int
) -> Float[np.ndarray, " graph"]:
    """Runs of one question keep its name, and so all graphs have the same random numbers."""
    setups = [setup for graph in graphs for setup in _rewired(grid, graph, seed)]
    talks = map(Conversation, setups, capacities(setups, models.engines))
    shares = models.ask([*map(_to_its_end, talks)])
    return measured(np.reshape(shares, (len(graphs), -1)), measure).mean(1)


def _to_its_end(talk: Conversation) -> Dialogue[float]:
    """The share of agents whose last answer is right."""
    held = talk.setup.stubborn.copy()
    while not talk.finished:
        if made := (yield from talk.decide()).decisions:
            held[made.turns.agent] = made.answers.choice
    return float(np.mean(held == talk.setup.question.grades.index("T")))


def _rewired(grid: Grid, graph: nx.DiGraph, seed: int) -> list[Setup]:
    study, labels = grid.study, grid.setups[0].network.labels.tolist()
    if sorted(map(str, graph)) != sorted(labels):
        raise InputError("A graph has other agents than the study. Begin from agents_of(study).")
    ordered = nx.empty_graph(labels, nx.DiGraph)
    ordered.add_edges_from((str(a), str(b)) for a, b in graph.edges)
    network = Adjacency.from_graph(ordered)
    turns = schedule(network, study.clock, study.rounds, np.random.default_rng(seed))
    return [replace(setup, network=network, schedule=turns, seed=seed) for setup in grid.setups]
