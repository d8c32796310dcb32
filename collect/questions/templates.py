"""Prompt templates: text with {slots}, filled in one pass so that what is put in stays text."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from meanfield.data.errors import suggestion

# Neighbours are named by position, not identity, so that agents in like places share a prompt.
_NAMES = ("Ann", "Bob", "Carl", "Dana", "Eve", "Fred", "Gina", "Hal", "Ivy", "Jack", "Kim", "Lee")
# A doubled brace is the way to write {name} itself. Any other brace is plain text already.
_SLOT = re.compile(r"\{(\{\w+\})\}|\{(\w+)\}")


@lru_cache
def slots(template: str) -> tuple[str, ...]:
    """The names of a template's slots."""
    return tuple(name for _, name in _SLOT.findall(template) if name)


def require_slots(template: str, needed: Sequence[str], *, known: Sequence[str]) -> None:
    """For a validator: raise a `ValueError` for a slot that is unknown, or needed and lacking."""
    for name in slots(template):
        if name not in known:
            raise ValueError(
                f"the slot {{{name}}} is unknown. {suggestion(name, known)} "
                "Double its braces to keep it as text."
            )
    for name in needed:
        if name not in slots(template):
            raise ValueError(f"it lacks the slot {{{name}}}. Add it.")


def fill(template: str, values: Mapping[str, str]) -> str:
    """The template with its slots filled. A line whose slots are all empty is left out."""
    return "\n".join(
        line.format_map(values)
        for line, names in _lines(template)
        if not names or any(map(values.get, names))
    )


@lru_cache
def _lines(template: str) -> list[tuple[str, tuple[str, ...]]]:
    """Each line as a format string in which only the slots have any meaning, and its slots."""

    def escaped(found: re.Match[str]) -> str:
        return found[0] if found[1] or found[2] else found[0] * 2

    marks = re.compile(f"{_SLOT.pattern}|[{{}}]")
    return [(marks.sub(escaped, line), slots(line)) for line in template.split("\n")]


def speaker_name(position: int) -> str:
    return _NAMES[position] if position < len(_NAMES) else f"Person {position + 1}"
