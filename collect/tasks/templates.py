"""Prompt templates: text with {slots}, filled in one pass so that what is put in stays text."""

import re
from collections.abc import Mapping

# A doubled brace is the way to write {name} itself. Any other brace is plain text already.
_SLOT = re.compile(r"\{(\{\w+\})\}|\{(\w+)\}")


def slots(template: str) -> list[str]:
    """The names of a template's slots."""
    return [name for _, name in _SLOT.findall(template) if name]


def fill(template: str, values: Mapping[str, str]) -> str:
    """The template with its slots filled. A line whose slots are all empty is left out."""
    lines = []
    for line in template.split("\n"):
        names = slots(line)
        if not names or any(values[name] for name in names):
            lines.append(_SLOT.sub(lambda slot: slot[1] or values[slot[2]], line))
    return "\n".join(lines)
