"""A network as it was listed, and the rules that say which of its edges are heard, and by whom."""

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import networkx as nx
import numpy as np
import pandas as pd

from meanfield.data.errors import InputError, listing, notice
from meanfield.data.tables.cells import as_numbers, label

# What a source says of an edge's direction.
UNSAID, ONE_WAY, BOTH_WAYS = 0, 1, 2
OCCASIONS = ("round", "step", "turn", "question", "seed")
"""Columns by which a table may hold several networks."""

# pandas heads the entries of a stacked matrix "0".
_WEIGHTS = (
    *("w", "wt", "strength", "value", "probability", "prob", "similarity"),
    *("count", "n", "freq", "frequency", "0", "trust", "influence", "p", "connected"),
)
# Other columns of numbers could be distances or costs, of which 0 is an edge like any other.
_NO_WEIGHT = re.compile(r"\A\Z|\bid\b|_id\Z|key|index|unnamed|label|time|date|year", re.IGNORECASE)
_ALIKE = "and an agent hears all its speakers alike. Keep only the edges that are heard."
_IGNORE = (
    'add --weights ignore. In Python, give weights="ignore" to read_graph or read_log. In a study, '
    'set weights = "ignore" in [graph].'
)
_AS_NUMBERS = {r"\s*%\s*$": "", r"(?i)^\s*no\s*$": "0", r"(?i)^\s*yes\s*$": "1"}


@dataclass(frozen=True)
class Reading:
    """What the user has said about some edges.

    Attributes:
        directed: An edge whose direction is not stated runs from its source to its target.
        undirected: Every edge runs both ways.
        ignore_weights: Unequal weights are no fault.
        columns: The table's own names for `source`, `target`, `weight` and `run`.
        keep_stated: `undirected` was said of several networks, and spares a stated direction.
        ends_only: Heed no weight, type or spelling. Some run folders were begun so.
    """

    directed: bool = False
    undirected: bool = False
    ignore_weights: bool = False
    columns: Mapping[str, str] = field(default_factory=dict)
    keep_stated: bool = False
    ends_only: bool = False

    @classmethod
    def of(cls, directed: bool | None, undirected: bool | None, weights: str | None) -> Self:
        """Check the arguments that every reader of edges takes."""
        for name, flag in (("directed", directed), ("undirected", undirected)):
            if flag not in (None, True, False):
                raise InputError(f"{name} is {flag!r}. Give True, or leave it out.")
        if directed and undirected:
            raise InputError("The edges cannot be both directed and undirected. Keep one.")
        if weights not in (None, "ignore"):
            raise InputError(
                f'weights is {weights!r}. Every speaker is heard alike, so give "ignore", or '
                "leave it out."
            )
        # Alone, `directed=False` means what it does in igraph and SciPy.
        both = not directed if undirected is None and directed is not None else undirected
        return cls(bool(directed), bool(both), weights is not None)


@dataclass(frozen=True)
class EdgeList:
    """A network of any origin.

    Attributes:
        name: What messages call it.
        nodes: Their labels.
        edges: `source` and `target` as places in `nodes`, and perhaps a categorical `run`. Until
            they are `settled`, also `way`, and perhaps `weight` and the codes of `OCCASIONS`.
        attributes: Each node's, if the source lists its nodes. None if it only has edges.
        is_ours: Whether a run folder stored it, so that its labels are as they were meant.
    """

    name: str
    nodes: Sequence[Hashable]
    edges: pd.DataFrame
    attributes: Sequence[Mapping[str, object]] | None = None
    is_ours: bool = False

    @classmethod
    def of_graph(cls, graph: nx.Graph, name: str, way: int = ONE_WAY, key: str = "weight") -> Self:
        """A networkx graph, whose weights are under `key`. `way` is that of a directed one."""
        place = {node: i for i, node in enumerate(graph)}
        usual = graph.graph.get("edge_default", {}).get(key, 1)
        rows = [(place[a], place[b], w) for a, b, w in graph.edges(data=key, default=usual)]
        edges = pd.DataFrame(rows, columns=["source", "target", "weight"])
        edges = edges.astype({"source": int, "target": int})
        edges["way"] = way if graph.is_directed() else BOTH_WAYS
        return cls(name, list(graph), edges, [own for _, own in graph.nodes(data=True)])

    def unweighted(self) -> Self:
        """With every weight that is not 0 made 1."""
        return replace(self, edges=self.edges.assign(weight=self.edges["weight"] != 0))

    def one_run(self) -> Self:
        """Itself, unless it holds the networks of several runs."""
        if "run" in self.edges and len(runs := self.edges["run"].cat.categories) > 1:
            raise InputError(
                f"{self.name} holds several runs ({listing(runs, 3)}). Keep one run's rows."
            )
        return self


def weight_among(names: Collection[str]) -> str | None:
    """Which of a table's columns, or of the edges' attributes, holds the weights."""
    ranked = [name for name in names if name.lower() == "weight"]
    ranked += [name for name in names if "weight" in name.lower() or name.lower() in _WEIGHTS]
    return next(iter(ranked), None)


def require_no_hidden_weights(others: pd.DataFrame, name: str) -> None:
    """Refuse further columns of numbers that set the edges apart."""
    for column in (column for column in others if not _NO_WEIGHT.search(column)):
        values = pd.to_numeric(others[column], errors="coerce")
        if values.notna().all() and values.nunique() > 1:
            raise InputError(
                f'{name} has the column "{column}", whose numbers could be strengths, distances or '
                f"probabilities, {_ALIKE} To count every edge, {_IGNORE}"
            )


def settled(listed: EdgeList, reading: Reading) -> EdgeList:
    """Each edge that is heard, once, from speaker to listener. What is ambiguous is refused."""
    edges = listed.edges
    if not (len(listed.nodes) or listed.is_ours or listed.attributes is not None):
        notice(f"{listed.name} lists no edges, so nobody hears anyone.")
    if "weight" in edges and not reading.ends_only:
        edges = _weighed(listed, reading)
    proper = edges[edges["source"] != edges["target"]]
    if not reading.ends_only:
        _require_one_network(proper, listed)
    keys = _keys(proper, len(listed.nodes))
    again = pd.Index(keys).duplicated()
    way = proper["way"].to_numpy()
    back = _keys(proper, len(listed.nodes), backwards=True)
    if (way == UNSAID).any() and not (reading.directed or reading.undirected):
        _require_direction(listed.name, proper, pd.Index(back).isin(keys))
    mutual = way == BOTH_WAYS
    if reading.undirected:
        mutual = way != ONE_WAY if reading.keep_stated else np.ones(len(way), bool)
        if reading.keep_stated and not pd.Index(back[~mutual]).isin(keys).all():
            notice(f"{listed.name} states which way its edges run, so they are left as they are.")
    report_dropped(listed.name, loops=len(edges) - len(proper), repeats=int(again.sum()))
    ends = proper.drop(columns=["way", "weight", *OCCASIONS], errors="ignore")
    heard = ends[~again]
    if mutual.any():
        # A study deals its turns in the order of the edges, which has to stay as it is.
        turned = ends[mutual].sort_values("source", kind="stable")
        turned = turned.rename(columns={"source": "target", "target": "source"})
        heard = pd.concat([heard, turned]).drop_duplicates()
    return replace(listed, edges=heard.reset_index(drop=True))


def report_dropped(name: str, *, loops: int, repeats: int) -> None:
    """Give the notices for edges that were left out."""
    if loops:
        notice(f"{name}: dropped {loops:,} self-loop{'s' * (loops > 1)}.")
    if repeats:
        notice(f"{name}: {repeats:,} repeated edge{'s' * (repeats > 1)} counted once.")


def _require_direction(name: str, edges: pd.DataFrame, is_returned: np.ndarray) -> None:
    """An edge that is listed both ways shows that the others of its run are meant to be one-way."""
    cause = "no edge runs both ways, and nothing says who speaks"
    if (edges["way"] != UNSAID).any():
        cause = "only some of the edges say whether they are directed"
    elif is_returned.any():
        runs = edges.get("run", pd.Series(0, edges.index))
        one_way = runs[~runs.isin(runs[is_returned].unique())]
        # Where most runs have edges of both kinds, the rest are one-way by chance.
        if one_way.empty or runs[~is_returned].nunique() > 2 * one_way.nunique():
            return
        cause = f'in run "{one_way.iloc[0]}" {cause}'
    raise InputError(
        f"{name}: {cause}. If both ends of an edge hear each other, add --undirected. If only the "
        "source (a matrix's row) speaks, add --directed. In Python, give undirected=True or "
        "directed=True to read_graph or read_log. In a study, set undirected = true or directed = "
        "true in [graph]."
    )


def _require_one_network(edges: pd.DataFrame, listed: EdgeList) -> None:
    """Refuse a table whose rounds or questions each have edges of their own."""
    for column in (column for column in OCCASIONS if column in edges):
        table = edges.assign(key=_keys(edges, len(listed.nodes)))
        run = table.get("run", np.zeros(len(table)))
        in_run, with_edge = (table.groupby(by)[column].transform("nunique") for by in (run, "key"))
        if not in_run.equals(with_edge):
            raise InputError(
                f'{listed.name}: the edges differ by "{column}", and a run has one network. Give '
                'each network a label of its own in a column "run", as in the log. To hear every '
                f'edge throughout, drop the column "{column}".'
            )


def _weighed(listed: EdgeList, reading: Reading) -> pd.DataFrame:
    """The edges whose weight is not 0."""
    weights = listed.edges["weight"]
    if weights.dtype.kind not in "biuf":
        weights = weights.astype(object).replace(_AS_NUMBERS, regex=True)
        weights = as_numbers(weights, decimal_comma=False)
    weights = weights.to_numpy(float, na_value=np.nan)
    edges, kept = listed.edges[weights != 0], weights[weights != 0]
    if reading.ignore_weights:
        return edges
    proper = (edges["source"] != edges["target"]).to_numpy()
    # Words, such as "strong" and "weak", are all infinite as numbers.
    found = (edges["weight"] if np.isinf(kept).any() else pd.Series(kept))[proper].unique()
    if len(found) > 1 or (kept[proper] < 0).any():
        shown = ["" if pd.isna(x) is True else label(x) for x in found[:4]]
        raise InputError(
            f"{listed.name} has {'unequal' if len(found) > 1 else 'negative'} weights "
            f"({listing(shown, 3)}), which could be strengths, distances or probabilities, "
            f"{_ALIKE} To count every edge whose weight is not 0, {_IGNORE}"
        )
    return edges


def _keys(edges: pd.DataFrame, nodes: int, *, backwards: bool = False) -> np.ndarray:
    """One whole number for each edge of each run."""
    ends = [edges[end].to_numpy(np.int64) for end in ("source", "target")]
    first, second = reversed(ends) if backwards else ends
    run = edges["run"].cat.codes.to_numpy(np.int64) if "run" in edges else 0
    return (run * nodes + first) * nodes + second
