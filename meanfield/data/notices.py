"""Handling the notices of work that one call repeats, or does on the user's behalf."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from meanfield.data.errors import Notice, notice


@contextmanager
def once_each() -> Iterator[list[str]]:
    """A list that holds the block's distinct notices once it ends, when they are given as usual."""
    notices: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", Notice)
        yield notices
    for warning in caught:
        if not issubclass(warning.category, Notice):
            warnings.warn(warning.message, stacklevel=1)
        elif str(warning.message) not in notices:
            notices.append(str(warning.message))
            notice(notices[-1])


@contextmanager
def ignoring(beginning: str = "") -> Iterator[None]:
    """Drop the block's notices that begin with this text."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", re.escape(beginning), Notice)
        yield
