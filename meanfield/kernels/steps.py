"""Steps in u, for a control that acts in jumps, as a passage does word by word.

The factor `u>=0.3` is 0 below 0.3 and 1 from there on. `u>=0.3:0.4` rises smoothly between.
"""

import math
from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from meanfield.data.errors import InputError

# A value of u that was computed to be on a threshold may fall short of it by round-off.
_SLACK = 1e-12


@cache
def edges(level: str) -> tuple[float, float]:
    """Where a step begins and ends, from the text after `u>=`."""
    first, colon, last = level.partition(":")
    try:
        low, high = float(first), float(last if colon else first)
    except ValueError:
        low = high = math.nan
    if not math.isfinite(high - low) or (colon and high <= low):
        raise InputError(
            f'"u>={level}" is no step. Write a threshold, as in "u>=0.3", or a rising range, as in '
            '"u>=0.3:0.4".'
        )
    return low, high


def step(level: str, u: Any, xp: ModuleType) -> Any:
    """The factor's value."""
    low, high = edges(level)
    if low == high:
        return u >= low - _SLACK
    return _rise((u - low) / (high - low), xp)


def steps(levels: Sequence[str], u: Any, xp: ModuleType) -> Any:
    """The values of many factors at one u."""
    low, high = np.reshape([edges(level) for level in levels], (-1, 2)).T
    rising = _rise((u - low) / np.where(low == high, 1, high - low), xp)
    return xp.where(low == high, u >= low - _SLACK, rising)


def _rise(x: Any, xp: ModuleType) -> Any:
    x = xp.clip(x, 0, 1)
    # With two derivatives that vanish at each end, branches can be traced across it.
    return x**3 * (10 - 15 * x + 6 * x**2)
