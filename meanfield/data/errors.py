"""What the library raises and warns, and the wording its messages share."""

import difflib
import sys
import warnings
from collections.abc import Collection, Iterable
from itertools import takewhile
from traceback import walk_stack
from typing import TypeVar

_LONGEST = 60
_OURS = ("meanfield", "collect", "contextlib", "functools")
_Name = TypeVar("_Name", bound=str)


class InputError(ValueError):
    """A fault in the user's input. The message names where it is and how to mend it."""


class SolverError(RuntimeError):
    """A numerical method failed on valid input. The message says what to try."""


class Notice(UserWarning):
    """Something was assumed, dropped or approximated that the user should know about."""


def notice(message: str) -> None:
    """Tell the user something without stopping, at the line of their own code that led to it."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    within = takewhile(lambda module: module.partition(".")[0] in _OURS, modules)
    warnings.warn(message, Notice, stacklevel=1 + len([*within]))


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quoted names for a message, cut short after `most`, as is any very long name."""
    texts = (str(name) for name in names)
    quoted = [f'"{text[:_LONGEST]}{"…" * (len(text) > _LONGEST)}"' for text in texts]
    return ", ".join(quoted[:most]) + (", …" if len(quoted) > most else "")


def suggestion(word: object, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest of `choices`, or else lists them."""
    names = [str(choice) for choice in choices]
    by_case = {name.lower(): name for name in names}
    close = difflib.get_close_matches(str(word).lower(), by_case, n=1)
    if close:
        return f'Did you mean "{by_case[close[0]]}"?'
    return f"Choose from {listing(names)}." if names else "There are none to choose from."


def one_of(given: object, choices: Collection[_Name], what: str) -> _Name:
    """The choice that an argument names. `what` is the argument, as a message calls it."""
    for choice in choices:
        if isinstance(given, str) and given == choice:
            return choice
    raise InputError(f'{what} "{given}" is unknown. {suggestion(given, choices)}')


def at_most(count: float, limit: int, what: str, mend: str) -> None:
    """Refuse an input past one of the limits in docs/limits.md. `what` is a plural noun phrase."""
    if count > limit:
        # A whole number may be too large for a float, and too long to print.
        amount = f"{count:,.0f}" if count <= 10**18 else "over 10^18"
        raise InputError(f"{what}: {amount}, and the limit is {limit:,}. {mend}")
