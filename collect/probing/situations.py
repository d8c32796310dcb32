"""What an agent can have before it, as rows of whole numbers.

A situation is [reader, own answer, neighbours heard giving each answer]. A reader is all else that
decides the reply: a model, a question and a passage. Before a first answer, the own one is `FIRST`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

FIRST = -1
READER, OWN, COUNTS = 0, 1, slice(2, None)

Situation = tuple[int, ...]
Situations = Int[np.ndarray, "situation column"]


class Demand(NamedTuple):
    """Distinct situations, and the share of a study's decisions that is made in each."""

    situations: Situations
    shares: Float[np.ndarray, " situation"]


def distinct(rows: Situations) -> tuple[Situations, Int[np.ndarray, " row"]]:
    """The distinct rows, and each row's place among them."""
    places = np.zeros(len(rows), dtype=np.int64)
    for column in rows.T:
        places = pd.factorize(places * (column.max(initial=0) + 2) + column)[0]
    found = np.empty((places.max(initial=-1) + 1, rows.shape[1]), dtype=rows.dtype)
    found[places] = rows
    return found, places


def pooled(parts: Sequence[Demand]) -> Demand:
    """The sum of several demands, scaled to 1."""
    situations, places = distinct(np.concatenate([part.situations for part in parts]))
    shares = np.bincount(places, np.concatenate([part.shares for part in parts]))
    return Demand(situations, shares / shares.sum())


def as_keys(situations: Situations) -> list[Situation]:
    """The rows, in a form that can be looked up."""
    return list(map(tuple, situations.tolist()))
