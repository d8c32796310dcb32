"""A network as flat arrays, which hold a million agents where a networkx graph would not."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from meanfield.data.errors import InputError, at_most, listing, suggestion
from meanfield.data.graphs import Network, read_network
from meanfield.data.graphs.edges import Reading, report_dropped
from meanfield.data.graphs.matrices import check_graph_size
from meanfield.data.tables import Table, read_table
from meanfield.data.tables.cells import label
from meanfield.data.tables.lookalikes import SPELL_ALIKE, lookalikes, plain

_MOST_UNLINKED = 100_000
_MOST_LISTED = 50_000_000


@dataclass(frozen=True)
class Wiring:
    """Agents by position. Agent i hears `speakers[first[i] : first[i + 1]]`.

    Attributes:
        listed: The speakers, or None if everyone hears everyone else. They are then listed only
            for a method that asks for them.
    """

    agents: Sequence[Hashable]
    first: np.ndarray
    listed: np.ndarray | None
    attributes: pd.DataFrame

    @property
    def edges(self) -> int:
        return int(self.first[-1])

    @property
    def is_complete(self) -> bool:
        """Whether everyone hears everyone else."""
        return self.edges == len(self.agents) * (len(self.agents) - 1)

    @property
    def node_table(self) -> pd.DataFrame:
        """`attributes`, with a row for each agent even if there are none."""
        return self.attributes.reindex(range(len(self.agents)))

    @property
    def in_degree(self) -> np.ndarray:
        return np.diff(self.first)

    @cached_property
    def out_degree(self) -> np.ndarray:
        if self.is_complete:
            return self.in_degree
        return np.bincount(self.speakers, minlength=len(self.agents))

    @cached_property
    def speakers(self) -> np.ndarray:
        if self.listed is not None:
            return self.listed
        size = len(self.agents)
        mend = "This method follows each edge. Use fewer agents, or simulate or forecast."
        at_most(self.edges, _MOST_LISTED, f"Edges among {size:,} who all hear each other", mend)
        others = np.arange(size - 1, dtype=np.int32)
        return (others + (others >= np.arange(size)[:, None])).ravel()

    @property
    def listeners(self) -> np.ndarray:
        """Who hears each of `speakers`."""
        agents = np.arange(len(self.agents), dtype=np.int32)
        return np.repeat(agents, self.in_degree) if len(self.speakers) else agents[:0]

    @cached_property
    def two_way(self) -> float:
        """The share of the edges whose speaker also hears its listener."""
        if self.is_complete:
            return float(self.edges > 0)
        size = len(self.agents)
        entries = np.ones(len(self.speakers), bool), self.speakers, self.first
        hears = sparse.csr_array(entries, shape=(size, size))
        return hears.multiply(hears.T).nnz / max(hears.nnz, 1)

    def attribute(self, name: str, *, blanks: bool = False) -> pd.Series:
        """A node attribute, which every agent must have unless `blanks` allows otherwise."""
        if name not in self.attributes:
            hint = suggestion(name, self.attributes.columns)
            raise InputError(f'the graph\'s nodes have no attribute "{name}". {hint}')
        values = self.attributes[name]
        if not blanks and values.isna().any():
            agent = self.agents[int(values.isna().argmax())]
            raise InputError(f'node "{agent}" has no "{name}". Give every node one.')
        for pair in lookalikes(_texts(values)):
            raise InputError(
                f'the graph\'s nodes have the values {listing(pair)} of "{name}". {SPELL_ALIKE}'
            )
        return values

    def require_spelt_like(self, levels: Mapping[str, Collection[str]]) -> None:
        """Refuse an attribute or a value that is one of these traits', but for case or spacing."""
        slips = _slips(self.attributes, [name for name in levels if name not in self.attributes])
        for name in (name for name in levels if name in self.attributes):
            slips += _slips(self.attributes[name].tolist(), levels[name])
        if slips:
            raise InputError(
                f'the graph\'s nodes have "{slips[0][0]}" where "{slips[0][1]}" is expected. '
                "Spell it so."
            )

    def position(self, agent: Hashable, argument: str) -> int:
        """Where an agent stands. The label 7 also finds the node "7", and the reverse."""
        found = self._positions.get(agent)
        if found is None:
            found = self._positions_by_text.get(label(agent))
        if found is None:
            raise InputError(
                f'{argument}: "{agent}" is not a node of the graph, whose nodes look like '
                f"{listing(self.agents[:3])}. Use the same labels in both."
            )
        return found

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {agent: position for position, agent in enumerate(self.agents)}

    @cached_property
    def _positions_by_text(self) -> dict[str, int]:
        return {label(agent): position for position, agent in enumerate(self.agents)}


Graph: TypeAlias = Network | Wiring | int


def read_wiring(graph: Graph, nodes: Table | None = None, reading: Reading | None = None) -> Wiring:
    """Read whatever `read_graph` does, or a sparse matrix in which row i speaks to column j.

    A number stands for so many agents who all hear each other. Those and a matrix's are numbered
    from 0, and `nodes` holds their attributes in that order.
    """
    if isinstance(graph, Wiring):
        return graph
    if isinstance(graph, Integral | int) and not isinstance(graph, bool):
        return complete(int(graph), nodes)
    if sparse.issparse(graph):
        return _from_matrix(graph, nodes)
    network = read_network(graph, nodes, reading or Reading())
    speakers, listeners = (network.edges[end].to_numpy() for end in ("source", "target"))
    return _from_edges(list(network.nodes), speakers, listeners, pd.DataFrame(network.attributes))


def complete(agents: int, nodes: Table | None = None) -> Wiring:
    """A group in which everyone hears everyone else."""
    if agents < 1:
        raise InputError(f"the number of agents is {agents:,}. Give at least 1, or a graph.")
    check_graph_size("the group", nodes=agents)
    first = np.arange(agents + 1, dtype=np.int64) * (agents - 1)
    return Wiring(range(agents), first, None, _attributes(nodes, agents, "group"))


def unlinked(agents: int) -> sparse.csr_array:
    """The matrix of a group in which nobody hears anybody."""
    if not 1 <= agents <= _MOST_UNLINKED:
        raise InputError(f"{agents:,} agents are too few or many. Give 1 to {_MOST_UNLINKED:,}.")
    return sparse.csr_array((agents, agents), dtype=bool)


def _texts(values: pd.Series) -> dict[str, None]:
    distinct = values if values.dtype == object else values.unique()
    return dict.fromkeys(x for x in distinct.tolist() if isinstance(x, str))


def _slips(given: Iterable[object], expected: Collection[str]) -> list[tuple[str, str]]:
    meant = {plain(text): text for text in expected}
    texts = dict.fromkeys(text for text in given if isinstance(text, str))
    unknown = (text for text in texts if label(text) not in expected)
    return [(text, meant[plain(text)]) for text in unknown if plain(text) in meant]


def _from_matrix(matrix: Any, nodes: Table | None) -> Wiring:
    size = matrix.shape[0]
    if matrix.shape != (size, size):
        raise InputError(f"the graph's matrix has shape {matrix.shape}. Give a square one.")
    check_graph_size("the graph", nodes=size)
    attributes = _attributes(nodes, size, "matrix")
    speakers, listeners = matrix.nonzero()
    return _from_edges(range(size), speakers, listeners, attributes)


def _attributes(nodes: Table | None, size: int, what: str) -> pd.DataFrame:
    attributes = pd.DataFrame() if nodes is None else read_table(nodes, name="the nodes")
    if nodes is not None and len(attributes) != size:
        raise InputError(
            f"nodes has {len(attributes):,} rows, but the {what} has {size:,} agents. "
            f"Give one row for each, in the {what}'s order."
        )
    return attributes.reset_index(drop=True)


def _from_edges(
    agents: Sequence[Hashable], speakers: np.ndarray, listeners: np.ndarray, traits: pd.DataFrame
) -> Wiring:
    if not agents:
        raise InputError("the graph has no nodes. Give it at least one agent.")
    proper = speakers != listeners
    entries = (np.ones(proper.sum(), bool), (listeners[proper], speakers[proper]))
    hears = sparse.csr_array(entries, shape=(len(agents), len(agents)))
    report_dropped("the graph", loops=int((~proper).sum()), repeats=int(proper.sum() - hears.nnz))
    return Wiring(agents, hears.indptr.astype(np.int32), hears.indices.astype(np.int32), traits)
