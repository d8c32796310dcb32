"""Random numbers as a function of who draws, when, and for what.

No generator is carried along, so no batching, interruption or other run can change a draw.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from jaxtyping import Float, Int, UInt64

Keys = UInt64[np.ndarray, "..."]
Item = TypeVar("Item")


def named(*names: object) -> Keys:
    """One key, from JSON values."""
    return np.frombuffer(hashlib.sha256(json.dumps(names).encode()).digest()[:8], dtype="<u8")


def fold(keys: Keys, numbers: np.ndarray) -> Keys:
    """A new key for each pair of a key and a whole number, by SplitMix64's mixing function."""
    mixed = keys + (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def uniform(keys: Keys, purpose: str) -> Float[np.ndarray, "..."]:
    """A number in [0, 1) for each key."""
    return (fold(keys, named(purpose)) >> np.uint64(11)) / 2**53


def seeds(keys: Keys, purpose: str) -> list[int]:
    """A seed of 63 bits for each key."""
    return (fold(keys, named(purpose)) >> np.uint64(1)).tolist()


def permutations(keys: Keys, size: int, purpose: str) -> Int[np.ndarray, "key size"]:
    """A random order of `size` things for each key."""
    return uniform(fold(keys[:, None], np.arange(size)), purpose).argsort(axis=1)


def sample(items: Sequence[Item], count: int | None, key: Keys) -> list[Item]:
    """So many items, or all, in their own order. A smaller sample is part of a larger one."""
    order = permutations(key, len(items), "sample")[0]
    return [items[i] for i in sorted(order[:count])]
