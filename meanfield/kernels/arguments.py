"""Checks of the arguments that all kernels share."""

import json
import reprlib
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from meanfield.data.clocks import ClockName, as_clock
from meanfield.data.errors import InputError, at_most, listing, suggestion
from meanfield.kernels.base import NOTES, AbstractKernel
from meanfield.kernels.notes import check_notes

_MOST_STATES = 1000


def as_states(states: Sequence[str]) -> tuple[str, ...]:
    """At least two distinct names."""
    if isinstance(states, str | Mapping) or not np.iterable(states):
        raise InputError(f'states is {states!r}. Give a list of names, such as ["T", "H", "D"].')
    given = tuple(states)
    at_most(len(given), _MOST_STATES, "States of a kernel", "Merge the rare ones.")
    names = tuple(map(str, given))
    if "" in names or any(isinstance(state, list | dict | None) for state in given):
        raise InputError(f"states is {reprlib.repr(states)}. Give each a name.")
    if len(names) < 2 or len(set(names)) < len(names):
        raise InputError(f"states is {list(names)}. Give at least two, each once.")
    return names


def as_notes(
    states: tuple[str, ...], *, clock: str | None = None, initial: Any = None, **notes: Any
) -> tuple[ClockName | None, Any, str]:
    """A kernel's fields `clock`, `initial` and `_notes`, from its keyword arguments."""
    for name in notes:
        if name not in NOTES:
            hint = suggestion(name, ("clock", "initial", *NOTES))
            raise InputError(f'a kernel takes no argument "{name}". {hint}')
    if initial is not None and not (
        isinstance(initial, AbstractKernel) and initial.states == states
    ):
        raise InputError(f"initial must be a Logit over the states {listing(states)}.")
    given = {name: notes[name] for name in NOTES if notes.get(name) is not None}
    text = json.dumps(given, default=_as_plain)
    check_notes(json.loads(text))
    return None if clock is None else as_clock(clock), initial, text


def floats(value: Any) -> np.ndarray:
    """A value as an array of floats, or NaN if it is no such thing."""
    try:
        return np.asarray(value, dtype=float)
    except (TypeError, ValueError, OverflowError):
        return np.array(np.nan)


def as_counts(counts: Any, k: int, xp: ModuleType) -> Any:
    """Neighbour counts [row, state], as floats [state, row]."""
    heard = xp.asarray(counts, dtype=float).T
    if heard.ndim != 2 or len(heard) != k:
        raise InputError(f"counts has shape {heard.T.shape}. Give one row of {k} per agent.")
    return heard


def _as_plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(f"a kernel's notes cannot hold a {type(value).__name__}. Use JSON's types.")
