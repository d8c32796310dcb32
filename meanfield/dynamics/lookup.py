"""κ at the neighbourhoods that a simulation meets most, so that most updates need no arithmetic."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.terms import Traits

_MOST_PER_CLASS = 2**18
_MOST = 2**23


class Lookup(NamedTuple):
    """An agent's row is its class's first, plus its own state, plus a stride for each speaker.

    Attributes:
        first_row: −1 for a class that has no rows. Those from 0 are for agents who never change.
        strides: What one speaker in each state adds.
        table: Cumulative chances, without the last.
    """

    first_row: Int[Any, " class"]
    strides: Int[Any, "class state"]
    table: Float[Any, "row state-1"]


def lookup(
    kernel: AbstractKernel, u: float, heard: tuple[int, ...], traits: Traits, sizes: np.ndarray
) -> Lookup:
    """Tabulate the classes that have enough agents, by `sizes`, to repay their rows."""
    k, bases = len(kernel.states), np.array(heard) + 1
    rows = bases.astype(float) ** (k - 1)
    rows = np.where(rows <= np.minimum(1024 * sizes, _MOST_PER_CLASS / k**2), rows, 0).astype(int)
    rows[rows.cumsum() * k**2 > _MOST] = 0
    first, classes = rows.cumsum() - rows, np.repeat(np.arange(len(heard)), rows)
    strides = np.where(rows > 0, bases, 0)[:, None] ** np.arange(k) * (np.arange(k) < k - 1)
    index = np.arange(len(classes)) - first[classes]
    digits = index[:, None] // strides[classes, :-1] % bases[classes, None]
    # Rows whose digits exceed the degree are never read.
    counts = np.column_stack([digits, (bases[classes] - 1 - digits.sum(1)).clip(0)])
    # Chances that overflow are reported with the run.
    with np.errstate(all="ignore"):
        chances = kernel.probabilities(counts, u, {name: x[classes] for name, x in traits.items()})
    table = np.concatenate([np.eye(k)[None], chances]).cumsum(-1)[..., :-1].reshape(-1, k - 1)
    first_row = np.where(rows > 0, (first + 1) * k, -1)
    return Lookup(first_row.astype(np.int32), (k * strides).astype(np.int32), table)
