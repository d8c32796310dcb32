"""How each group is built, read from its row of a table."""

import ast
import json
import re
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool

from meanfield.data.errors import InputError
from meanfield.data.tables import numbers, origin
from meanfield.data.tables.cells import label
from meanfield.data.tables.checks import counts

_MOST_AGENTS, _MOST_ROUNDS = 10_000, 1e9


class GroupStructure(NamedTuple):
    """A model for each agent, who hears whom, and for how many rounds."""

    models: tuple[str, ...]
    adjacency: Bool[np.ndarray, "speaker listener"]
    rounds: float


def read_members(table: pd.DataFrame) -> list[tuple[str, ...]]:
    """Each row's model for each agent. One name stands for all of a row's `agents`."""
    sizes = counts(table, "agents", low=1, high=_MOST_AGENTS) if "agents" in table else None
    members = []
    for position, (row, cell) in enumerate(table["models"].items()):
        place, names = f"{origin(table)}, row {row}", _names(cell)
        if not names:
            raise InputError(f'{place}: the models cannot be read. List them, as in ["a", "b"].')
        if sizes is not None and len(names) != sizes[position]:
            if len(names) > 1:
                raise InputError(
                    f"{place}: {len(names)} models are listed for {sizes[position]:g} agents. "
                    "Name one for each agent."
                )
            names *= int(sizes[position])
        members.append(names)
    return members


def read_designs(table: pd.DataFrame, members: list[tuple[str, ...]]) -> list[GroupStructure]:
    """The designs of a table with the columns `adjacency` and `rounds`."""
    rounds = numbers(table, "rounds", low=1, high=_MOST_ROUNDS)
    rows = zip(table["adjacency"].items(), members, rounds, strict=True)
    return [
        GroupStructure(models, _matrix(cell, len(models), f"{origin(table)}, row {row}"), count)
        for (row, cell), models, count in rows
    ]


def pairs_of(designs: list[GroupStructure]) -> np.ndarray:
    """A number that groups share if they differ only in rounds.

    Agents are compared by model and degrees, so that numbering them otherwise makes no new group.
    """
    seen: dict[frozenset[object], int] = {}
    keys = (
        frozenset(Counter(zip(models, edges.sum(0), edges.sum(1), strict=True)).items())
        for models, edges, _ in designs
    )
    return np.array([seen.setdefault(key, len(seen)) for key in keys], int)


def _names(cell: object) -> tuple[str, ...]:
    value = _literal(cell)
    if value is None and isinstance(cell, str) and not cell.lstrip().startswith("["):
        value = re.split("[,;]", cell)
    if not isinstance(value, list | tuple) or not all(isinstance(v, str | int) for v in value):
        return ()
    names = tuple(map(label, value))
    return names if all(names) else ()


def _matrix(cell: object, size: int, place: str) -> np.ndarray:
    try:
        matrix = np.array(_literal(cell), float)
    except (TypeError, ValueError, OverflowError):
        matrix = np.empty(0)
    if matrix.shape != (size, size) or not np.isin(matrix, (0, 1)).all():
        raise InputError(
            f"{place}: the adjacency matrix should have {size} rows of {size} zeros and ones, one "
            "for each agent. For two who hear each other, it is [[0, 1], [1, 0]]."
        )
    return (matrix == 1) & ~np.eye(size, dtype=bool)


def _literal(cell: object) -> object:
    """A list as Python or JSON writes it, or as Parquet holds it. Nothing in it is run."""
    if isinstance(cell, list | tuple | np.ndarray):
        return [item.tolist() if hasattr(item, "tolist") else item for item in cell]
    if not isinstance(cell, str) or not cell.lstrip().startswith(("[", "(")):
        return None
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(cell.strip())
    return None
