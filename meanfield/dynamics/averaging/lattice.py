"""Neighbour counts: all of them, or a few from which to interpolate the rest."""

import math
from functools import lru_cache

import numpy as np


def lattice_size(degree: int, k: int) -> int:
    """How many ways there are to split `degree` neighbours over `k` states."""
    return math.comb(degree + k - 1, k - 1)


def lattice(degree: int, k: int) -> np.ndarray:
    """Every such split, as counts [row, state]."""
    rows = np.array([[degree]])
    for _ in range(k - 1):
        options = rows[:, -1] + 1
        taken = np.arange(options.sum()) - np.repeat(options.cumsum() - options, options)
        rows = np.repeat(rows, options, axis=0)
        rows = np.column_stack([rows[:, :-1], taken, rows[:, -1] - taken])
    return rows


@lru_cache(maxsize=4096)
def nodes(largest: int, order: int) -> np.ndarray:
    """Up to `order` + 1 counts, from `largest` down to 0, on which interpolation is stable.

    They are the ends and the rounded zeros of a Hahn polynomial with α = β = ½. Those tend to
    Chebyshev points where there is room, and to consecutive integers where there is not.
    """
    if largest <= order:
        return np.arange(largest, -1, -1)
    n = np.arange(1, order - 1)
    recurrence = np.sqrt((largest + n) * (largest - 1 - n)) / 4
    zeros = largest / 2 + np.linalg.eigvalsh(np.diag(recurrence, -1))
    return np.concatenate([[largest], np.floor(zeros[::-1] + 0.5 + 1e-6), [0]]).astype(int)


def lagrange(largest: int, order: int) -> np.ndarray:
    """[count, node]: the weight of each node's value in the interpolant at 0 to `largest`."""
    at = nodes(largest, order)
    gaps = np.arange(largest + 1)[:, None] - at
    # Products of hundreds of gaps overflow, so they are taken in logarithms.
    sizes, signs = np.log(np.maximum(np.abs(gaps), 1)), np.where(gaps < 0, -1, 1)
    size, sign = sizes.sum(1), signs.prod(1)
    weights = sign[:, None] * signs * sign[at] * np.exp(size[:, None] - sizes - size[at])
    weights[at] = np.eye(len(at))
    return weights


def padded(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """An array extended with zeros."""
    result = np.zeros(shape, array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result
