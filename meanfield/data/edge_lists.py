"""Tables of edges, with or without a header."""

import os
from pathlib import Path

import pandas as pd

from meanfield.data.cells import as_labels, label
from meanfield.data.delimited import read_cells, suffix
from meanfield.data.errors import InputError, listing, notice
from meanfield.data.tables import Table, origin, read_table, require

_HEADINGS = (
    ("source", "target"),
    ("speaker", "listener"),
    ("sender", "receiver"),
    ("from", "to"),
    ("src", "dst"),
    ("fromnodeid", "tonodeid"),
    ("node1", "node2"),
    ("u", "v"),
)
_NEEDS = 'needs the columns "source" (who speaks) and "target" (who listens).'
_TITLE_ROWS = 10
_NOT_TEXT = (".parquet", ".pq", ".jsonl", ".ndjson", ".json")


def read_edges(source: Table) -> pd.DataFrame:
    """A table with the columns `source` and `target`, and `run` where the input has one.

    Labels from a text file stay text; those from a DataFrame keep their type.
    """
    if isinstance(source, str | os.PathLike) and suffix(Path(source)) not in _NOT_TEXT:
        table = _read_text(Path(source).expanduser())
    else:
        table = read_table(source, name="the edges")
    name = origin(table)
    columns = {column.lower(): column for column in table.columns}
    ends = next((pair for pair in _HEADINGS if set(pair) <= set(columns)), None)
    if ends is None:
        raise InputError(f"{name} {_NEEDS} Its columns are {listing(table.columns)}.")
    edges = pd.DataFrame({"source": table[columns[ends[0]]], "target": table[columns[ends[1]]]})
    if "run" in columns:
        edges["run"] = as_labels(table[columns["run"]])
    edges.attrs = {"origin": name}
    require(edges, edges.columns, "")
    if "weight" in columns and table[columns["weight"]].nunique() > 1:
        notice(f"{name}: edge weights are ignored, so every speaker is heard alike.")
    return edges


def _read_text(path: Path) -> pd.DataFrame:
    cells = read_cells(path)[0].apply(as_labels)
    if cells.shape[1] < 2:
        raise InputError(f"{path}, row {cells.index[0]}: an edge needs a source and a target.")
    square = len(cells) == cells.shape[1] > 2
    if square and cells.iloc[1:, 1:].isin(["0", "1", "0.0", "1.0"]).all(axis=None):
        raise InputError(
            f"{path} looks like an adjacency matrix. Save it with numpy.save, or list its "
            'edges under the header "source,target".'
        )
    for position, row in enumerate(cells.head(_TITLE_ROWS).to_numpy()):
        names = pd.Index([label(cell).lower() for cell in row])
        ends = next((pair for pair in _HEADINGS if set(pair) <= set(names)), None)
        # Further down, "u v" is more likely an edge between lettered nodes than a header.
        if ends and (position == 0 or ends != ("u", "v")):
            table = cells.iloc[position + 1 :].set_axis(names, axis=1).loc[:, ~names.duplicated()]
            table = table[(table[ends[0]] != ends[0]) | (table[ends[1]] != ends[1])]
            break
    else:
        table = _first_two_columns(cells, path)
    table.attrs = {"origin": str(path)}
    return table


def _first_two_columns(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Edges from a list whose first row is not a known header, and may be an edge itself."""
    ends = cells.iloc[:, :2].set_axis(["source", "target"], axis=1)
    first = cells.iloc[0].dropna()
    numbered = ends.apply(lambda column: column.str.contains(r"\d", na=True)).to_numpy()
    heads_numbers = len(cells) > 1 and not numbered[0].any() and numbered[1:].all()
    half_known = any(cell.lower() in _HEADINGS[0] for cell in first)
    if half_known or (heads_numbers and cells.shape[1] > 2):
        raise InputError(f"{path} {_NEEDS} Its columns are {listing(first)}.")
    if heads_numbers:
        notice(f'{path}: "{first.iloc[0]}" is taken to speak to "{first.iloc[1]}".')
        return ends.iloc[1:]
    if len(cells) > 2 and not numbered[0].any() and not ends[1:].isin(first.array).any(axis=None):
        notice(
            f"{path}, row {cells.index[0]}: {listing(first.iloc[:2])} is read as an edge. "
            'If it is a header, change it to "source" and "target".'
        )
    if cells.shape[1] > 2 and (cells.iloc[:, 2:].nunique(dropna=False) > 1).any():
        notice(f"{path}: only the first two columns are read, as source and target.")
    return ends
