"""Who hears whom in each run of a log."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from meanfield.data.cells import as_labels, label
from meanfield.data.edge_lists import read_edges
from meanfield.data.errors import InputError, listing, notice
from meanfield.data.graphs import Network, is_edge_list, read_graph, report_dropped
from meanfield.data.tables import origin, where


@dataclass(frozen=True, eq=False)
class LogEdges:
    """A log's edges: `source`, `target` and, unless all runs share them, `run`.

    With `edges` None, everyone in a run hears everyone else. `nodes` holds the agents that a
    graph lists, each with its attributes.
    """

    edges: pd.DataFrame | None
    nodes: dict[str, dict[str, Any]] = field(default_factory=dict)

    def graph(self, run: str, agents: Sequence[str]) -> nx.DiGraph:
        """One run's network, among the agents who took part."""
        if self.edges is None:
            return nx.complete_graph(agents, create_using=nx.DiGraph)
        edges = self.edges[self.edges["run"] == run] if "run" in self.edges else self.edges
        edges = edges[edges["source"].isin(agents) & edges["target"].isin(agents)]
        graph = nx.DiGraph()
        graph.add_nodes_from(agents)
        graph.add_edges_from(zip(edges["source"].tolist(), edges["target"].tolist(), strict=True))
        return graph

    def heard(self, rows: pd.DataFrame, turn: np.ndarray, holds: np.ndarray) -> np.ndarray:
        """For each row, how many of the agent's speakers hold each state in the same turn.

        `turn` numbers each round of each run, and `holds` is [row, state], true or false.
        """
        if self.edges is None:
            totals = [np.bincount(turn, column)[turn] - column for column in holds.T]
            return np.column_stack(totals).astype(np.int64)
        keys = ["run"] if "run" in self.edges else []
        ends = [self.edges[keys].assign(agent=self.edges[end]) for end in ("source", "target")]
        everyone = pd.concat([rows[[*keys, "agent"]], *ends], ignore_index=True)
        codes = everyone.groupby([*keys, "agent"], sort=False).ngroup().to_numpy()
        agent, source, target = np.split(codes, [len(rows), len(rows) + len(self.edges)])
        size = codes.max() + 1
        speaks_to = sparse.csr_array((np.ones(len(source)), (source, target)), shape=(size, size))
        counts = np.zeros(holds.shape, dtype=np.int64)
        for state, held in enumerate(holds.T):
            places = (turn[held], agent[held])
            holders = sparse.csr_array((np.ones(held.sum()), places), shape=(turn.max() + 1, size))
            counts[:, state] = (holders @ speaks_to).sorted_indices()[turn, agent]
        return counts


def read_log_edges(source: Network, rows: pd.DataFrame) -> LogEdges:
    """Read the `edges` argument, and check its labels against the log's."""
    if isinstance(source, str) and source == "complete":
        return LogEdges(None)
    nodes: dict[str, dict[str, Any]] = {}
    if is_edge_list(source):
        edges = read_edges(source)
        name = origin(edges)
    else:
        graph = read_graph(source)
        name = "the graph" if isinstance(source, nx.Graph) else str(source)
        edges = pd.DataFrame(list(graph.edges), columns=["source", "target"], dtype=object)
        nodes = {label(node): attributes for node, attributes in graph.nodes(data=True)}
    edges = edges.assign(source=as_labels(edges["source"]), target=as_labels(edges["target"]))
    if "agent" in rows:
        named = pd.Series(list(nodes)) if nodes else pd.concat([edges["source"], edges["target"]])
        _compare(rows, "agent", named.drop_duplicates(), name)
    if "run" in edges and "run" in rows:
        _compare(rows, "run", edges["run"].drop_duplicates(), name)
    elif "run" in edges:
        if edges["run"].nunique() > 1:
            raise InputError(f'{name} has several runs, so {origin(rows)} needs a column "run".')
        edges = edges.drop(columns="run")
    proper = edges[edges["source"] != edges["target"]]
    distinct = proper.drop_duplicates()
    report_dropped(name, loops=len(edges) - len(proper), repeats=len(proper) - len(distinct))
    return LogEdges(distinct, nodes)


def _compare(rows: pd.DataFrame, column: str, named: pd.Series, name: str) -> None:
    """Labels that only one side has are plausible; strays on both sides are a mismatch."""
    places = pd.Index(named).get_indexer(rows[column])
    unwired = places < 0
    strangers = named[~np.isin(np.arange(len(named)), places)]
    if unwired.any() and len(strangers):
        place, row = where(rows, unwired)
        raise InputError(
            f'{place}: {column} "{row[column]}" is not in {name}, whose {column}s look like '
            f'"{strangers.iloc[0]}". Use the same labels in both.'
        )
    if unwired.any() and len(named):
        absent = rows.loc[unwired, column].unique()
        notice(f"{name} has no edges for {len(absent)} of the {column}s: {listing(absent, 3)}.")
    if len(strangers) and column == "agent":
        notice(
            f"{len(strangers)} of the agents in {name} never answer, so nobody hears them: "
            f"{listing(strangers, 3)}."
        )
