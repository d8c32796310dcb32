"""A network's nodes: their attributes, and labels that would become nodes by a slip."""

import re
from collections.abc import Collection
from dataclasses import replace

from meanfield.data.errors import InputError, listing
from meanfield.data.files.csv_text import unguarded
from meanfield.data.graphs.edges import EdgeList, Reading
from meanfield.data.tables import Table, origin, read_table, require, where
from meanfield.data.tables.cells import label, refuse_sums
from meanfield.data.tables.lookalikes import SPELL_ALIKE, lookalikes, spelt_out

_NODE_COLUMNS = ("node", "agent", "id", "name", "label")
_WHOLE = re.compile("0|[1-9][0-9]{0,17}")
_NO_NUMBER = re.compile(r"n/?a|nan|null|none|inf|#[a-z/0]+[!?]?", re.IGNORECASE)
_DASH = re.compile(r"[-–—?]+|\[\]")
_UNCLOSED = re.compile(r"[(\[][^)\]]*")
_BETWEEN = re.compile(r"""['"]?\s*[,;|\[\]{}]\s*['"]?|(?<=\d) +(?=\d)""")


def with_attributes(network: EdgeList, nodes: Table, reading: Reading) -> EdgeList:
    """The network, with the attributes and any further nodes that the table `nodes` gives."""
    table = read_table(nodes, name="the nodes", labels=_NODE_COLUMNS)
    key = next((column for column in _NODE_COLUMNS if column in table), "node")
    require(table, [key], "It names the node that each row describes.")
    if table.empty and len(network.nodes):
        raise InputError(f"{origin(table)} has no rows. Give every node one.")
    by_label = {label(node): node for node in network.nodes}
    table[key] = table[key].map(lambda text: text if text in by_label else unguarded(text))
    if (again := table[key].duplicated()).any():
        place, row = where(table, again)
        raise InputError(f'{place}: node "{row[key]}" is listed twice. Keep one row.')
    listed = set(table[key])
    if missing := [text for text in by_label if text not in listed]:
        raise InputError(
            f'node "{missing[0]}" of {network.name} is not in {origin(table)}, whose nodes look '
            f"like {listing(table[key], 2)}. Give every node a row, with the same labels in both."
        )
    if not reading.ends_only:
        refuse_sums((t for t in table[key] if t not in by_label), origin(table), "node")
    numbered = bool(by_label) and all(isinstance(node, int) for node in network.nodes)
    own = dict(zip(network.nodes, network.attributes or [{}] * len(network.nodes), strict=True))
    for row in table.to_dict("records"):
        text = row.pop(key)
        node = by_label.get(text, int(text) if numbered and _WHOLE.fullmatch(text) else text)
        given = {k: v for k, v in row.items() if v is not None and v == v}
        own[node] = {**own.get(node, {}), **given}
    return replace(network, nodes=list(own), attributes=list(own.values()))


def refuse_slips(listed: EdgeList, known: Collection[str] = ()) -> None:
    """Check a source that has only edges. `known` agents are nodes, however they are spelt."""
    if listed.attributes is not None or listed.is_ours:
        return
    words = [node for node in listed.nodes if isinstance(node, str) and not node.isdecimal()]
    labels = {*map(label, listed.nodes)} if words else set()
    for word in (word for word in words if word not in known):
        among_numbers = len(words) == 1 < len(labels)
        if _DASH.fullmatch(word) or (among_numbers and _NO_NUMBER.fullmatch(word)):
            raise InputError(
                f'{listed.name} has the node "{word}"{" among numbers" * among_numbers}. Drop the '
                "edges that lack an end, or rename it."
            )
        parts = {*_BETWEEN.split(word)} - {""}
        if _UNCLOSED.fullmatch(word) or (word not in parts and parts <= labels):
            raise InputError(
                f"{listed.name} has the node {listing([word])}, which looks like a list or a part "
                "of one. Give each edge a row, with one bare label for each end."
            )
    # A row of totals comes last, and so do the two nodes that it adds.
    last = (node for node in listed.nodes[-2:] if node in words and node not in known)
    refuse_sums(map(str, last), listed.name, "node")
    for a, b in lookalikes(listed.nodes):
        if a in known and b in known:
            continue
        places = [listed.nodes.index(a), listed.nodes.index(b)]
        if not listed.edges[["source", "target"]].isin(places).all(axis=1).any():
            raise InputError(
                f'{listed.name} has the nodes "{spelt_out(a)}" and "{spelt_out(b)}". {SPELL_ALIKE}'
            )
