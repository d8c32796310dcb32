"""Who hears whom in each run of a log."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from meanfield.data.errors import InputError, listing, notice
from meanfield.data.files.reading import as_path, suffix
from meanfield.data.graphs.edges import Reading, settled
from meanfield.data.graphs.matrices import check_graph_size
from meanfield.data.graphs.nodes import refuse_slips
from meanfield.data.graphs.reader import Network, list_edges
from meanfield.data.tables import origin, require, where
from meanfield.data.tables.cells import as_labels, label
from meanfield.data.tables.codes import decoded
from meanfield.data.tables.lookalikes import lookalikes

Edges: TypeAlias = Network | Mapping[Any, Network]
_Nodes: TypeAlias = dict[tuple[str | None, str], Mapping[str, object]]


@dataclass(frozen=True, eq=False)
class LogEdges:
    """A log's edges: `source`, `target` and, unless all runs share them, `run`.

    With `edges` None, everyone in a run hears everyone else. `nodes` holds the attributes that
    graphs give their agents, by run (None if runs share a graph) and agent.
    """

    edges: pd.DataFrame | None
    nodes: _Nodes = field(default_factory=dict)

    def traits(self, rows: pd.DataFrame, skip: Collection[str]) -> dict[str, np.ndarray]:
        """Each attribute of the nodes as a column for `rows`."""
        attributes = pd.DataFrame(
            {str(name): v for name, v in node.items() if np.isscalar(v) and name not in skip}
            for node in self.nodes.values()
        )
        if attributes.empty:
            return {}
        runs, agents = map(list, zip(*self.nodes, strict=True))
        if runs[0] is None:
            places = pd.Index(agents).get_indexer(rows["agent"])
        else:
            keys = pd.MultiIndex.from_frame(rows[["run", "agent"]])
            places = pd.MultiIndex.from_arrays([runs, agents]).get_indexer(keys)
        return {name: column.array for name, column in attributes.reindex(places).items()}

    def graph(self, run: str, agents: Sequence[str]) -> nx.DiGraph:
        """One run's network, among the agents who took part."""
        if self.edges is None:
            return _complete(agents, run)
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
        agent, speaks_to = _numbered(self.edges, rows)
        counts, size = np.zeros(holds.shape, dtype=np.int64), speaks_to.shape[0]
        for state, held in enumerate(holds.T):
            places = (turn[held], agent[held])
            holders = sparse.csr_array((np.ones(held.sum()), places), shape=(turn.max() + 1, size))
            counts[:, state] = (holders @ speaks_to).sorted_indices()[turn, agent]
        return counts

    def heard_latest(self, rows: pd.DataFrame, run: np.ndarray, holds: np.ndarray) -> np.ndarray:
        """As `heard`, of each speaker's latest answer. Each run's rows are in the order spoken."""
        each = pd.DataFrame(holds.astype(np.int64))
        if self.edges is None:
            own = each.groupby([run, rows["agent"].to_numpy()]).shift(fill_value=0)
            return ((each - own).groupby(run).cumsum() - each).to_numpy()
        agent, speaks_to = _numbered(self.edges, rows)
        listener, speaker = speaks_to.T.tocsr()[agent].nonzero()
        spoken = pd.DataFrame({"row": np.arange(len(rows)), "run": run, "agent": agent})
        wanted = pd.DataFrame({"row": listener, "run": run[listener], "agent": speaker}, dtype=int)
        latest = pd.merge_asof(
            wanted, spoken.assign(said=spoken["row"]), on="row", by=["run", "agent"]
        )
        counts = each.reindex(latest["said"], fill_value=0).groupby(listener).sum()
        return counts.reindex(each.index, fill_value=0).to_numpy()


def _numbered(edges: pd.DataFrame, rows: pd.DataFrame) -> tuple[np.ndarray, sparse.csr_array]:
    """Each row's agent as a number, and the edges [speaker, listener] between those."""
    keys = ["run"] if "run" in edges else []
    ends = [edges[keys].assign(agent=edges[end]) for end in ("source", "target")]
    everyone = pd.concat([rows[[*keys, "agent"]], *ends], ignore_index=True)
    codes = everyone.groupby([*keys, "agent"], sort=False).ngroup().to_numpy()
    agent, source, target = np.split(codes, [len(rows), len(rows) + len(edges)])
    shape = (codes.max() + 1,) * 2
    return agent, sparse.csr_array((np.ones(len(source)), (source, target)), shape=shape)


def read_log_edges(source: Edges, rows: pd.DataFrame, reading: Reading) -> LogEdges:
    """Read the `edges` argument, and check its labels against the log's."""
    if isinstance(source, str) and source == "complete":
        return LogEdges(None)
    if isinstance(source, Mapping):
        return _one_per_run({label(run): source[run] for run in source}, "edges", rows, reading)
    if isinstance(source, str | os.PathLike) and (folder := as_path(source)).is_dir():
        return _one_per_run(_files_by_run(folder, rows), str(source), rows, reading)
    return _one_for_all(source, "the graph", rows, reading)


def _complete(agents: Sequence[str], run: str) -> nx.DiGraph:
    check_graph_size(f'the complete graph of run "{run}"', edges=len(agents) * (len(agents) - 1))
    return nx.complete_graph(agents, create_using=nx.DiGraph)


def _one_for_all(source: Network, name: str, rows: pd.DataFrame, reading: Reading) -> LogEdges:
    listed = list_edges(source, reading, name)
    refuse_slips(listed, set(rows["agent"].unique()) if "agent" in rows else ())
    network = settled(listed, reading)
    name, named = network.name, as_labels(pd.Series(network.nodes, dtype=object))
    ends = {end: named.array.take(network.edges[end].to_numpy()) for end in ("source", "target")}
    edges = network.edges.assign(**ends)
    if "agent" in rows:
        _compare(rows, "agent", named.drop_duplicates(), name)
    if "run" in edges:
        runs, edges["run"] = edges["run"].cat.categories.to_series(), decoded(edges["run"])
        if "run" in rows:
            _compare(rows, "run", runs, name)
            _require_overlap(rows, edges, name)
        elif len(runs) > 1:
            raise InputError(f'{name} has several runs, so {origin(rows)} needs a column "run".')
        else:
            edges = edges.drop(columns="run")
    attributes = zip(named, network.attributes or (), strict=False)
    return LogEdges(edges, {(None, agent): own for agent, own in attributes})


def _one_per_run(
    graphs: Mapping[str, Network], name: str, rows: pd.DataFrame, reading: Reading
) -> LogEdges:
    require(rows, ["run", "agent"], f"{name} holds a graph for each run.")
    if (absent := ~rows["run"].isin(list(graphs))).any():
        place, row = where(rows, absent)
        spare = sorted(set(graphs) - set(rows["run"])) or list(graphs)
        has = f"whose runs look like {listing(spare, 2)}" if spare else "which is empty"
        raise InputError(
            f'{place}: run "{row["run"]}" has no graph in {name}, {has}. Give each run a graph, '
            "under the same label."
        )
    edges = []
    nodes: _Nodes = {}
    for run, own in rows.groupby("run", sort=False):
        source = graphs[run]
        if isinstance(source, str) and source == "complete":
            source = _complete(own["agent"].unique().tolist(), run)
        own.attrs = rows.attrs
        network = _one_for_all(source, f'the graph of "{run}"', own.drop(columns="run"), reading)
        assert network.edges is not None
        edges.append(network.edges.assign(run=run))
        nodes |= {(run, agent): values for (_, agent), values in network.nodes.items()}
    return LogEdges(pd.concat(edges, ignore_index=True), nodes)


def _files_by_run(folder: Path, rows: pd.DataFrame) -> dict[str, Network]:
    """A folder's files, each under its name without the extension."""
    runs = set(rows.get("run", ()))
    files: dict[str, Network] = {}
    for path in sorted(folder.glob("[!.]*")):
        run = label(path.name.removesuffix(".gz")[: -len(suffix(path)) or None])
        if files.setdefault(run, path) is not path and run in runs:
            raise InputError(f'{files[run]} and {path} are both for run "{run}". Keep one.')
    return files


def _require_overlap(rows: pd.DataFrame, edges: pd.DataFrame, name: str) -> None:
    """Refuse a run whose edges are all between agents of other runs."""
    if "agent" not in rows:
        return
    ends = edges.melt("run", value_name="agent")[["run", "agent"]]
    met = ends.drop_duplicates().merge(rows[["run", "agent"]].drop_duplicates())["run"]
    if (apart := rows["run"].isin(ends["run"]) & ~rows["run"].isin(met)).any():
        place, row = where(rows, apart)
        theirs = ends.loc[ends["run"] == row["run"], "agent"].iloc[0]
        raise InputError(
            f'{place}: agent "{row["agent"]}" is not in {name}, whose agents in run '
            f'"{row["run"]}" look like "{theirs}". Use the same labels in both.'
        )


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
    if column == "run" and len(strangers):
        for pair in lookalikes(named):
            if strangers.isin(pair).sum() == 1:
                raise InputError(
                    f"{name} has the runs {listing(pair)}. If they are the same, write them "
                    "alike. If not, rename one."
                )
    if len(strangers) and column == "agent":
        notice(
            f"{len(strangers)} of the agents in {name} never answer, so nobody hears them: "
            f"{listing(strangers, 3)}."
        )
