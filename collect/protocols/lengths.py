"""The check, before anyone is asked, that the longest prompts will fit their models."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from meanfield.data.errors import InputError, listing, notice

# Text can take more tokens to read than it took to write, above all for another model.
_GROWTH = 1.25


class Room(NamedTuple):
    """The tokens to `spare` in a model's longest prompt on a question, and `where` that arises."""

    question: str
    model: str
    spare: int
    where: str


def placeholder(tokens: int) -> str:
    """A text that takes as much room as one written in so many tokens may."""
    return " ".join(["word"] * math.ceil(_GROWTH * tokens))


def require_room(rooms: Iterable[Room], what: str, overflow: str, mend: str) -> None:
    """Refuse a prompt that could be too long, unless `overflow` allows it. `what` is asked."""
    crowded = []
    for question, model, spare, where in rooms:
        if spare < 0 and overflow == "stop":
            raise InputError(
                f'The {what} "{question}" can make a prompt {-spare:,} tokens too long for '
                f'"{model}", {where}. {mend}, choose a model that reads more, or set overflow = '
                '"missing" to lose those replies.'
            )
        if spare < 0:
            crowded.append((question, model))
    if crowded:
        questions, models = map(dict.fromkeys, zip(*crowded, strict=True))
        notice(
            f"{len(questions):,} of the {what}s can make a prompt too long for {listing(models)}: "
            f"{listing(questions)}. Where one does, its reply is missing."
        )
