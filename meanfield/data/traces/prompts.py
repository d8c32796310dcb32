"""Short labels for the system prompts of a trace, so that agents can be compared by them."""

import re
from itertools import takewhile
from operator import eq

import pandas as pd

_MOST_PROMPTS, _WORDS = 12, 8


def prompt_labels(table: pd.DataFrame) -> "pd.Series | None":
    """The words at which each `prompt` first differs from the others, its agent's name aside.

    None unless they are a few, and each agent keeps its first through a run.
    """
    first = table.groupby(["run", "agent"])["prompt"].transform("first")
    each = table.assign(prompt=first).groupby(["prompt", "agent"])["prompt"]
    plain = each.transform(lambda own: _unnamed(*own.name))
    prompts = plain.unique()
    # A prompt for each question is no kind of agent.
    by_question = plain.groupby(table["question"]).nunique().max() == 1
    is_task = by_question and table["question"].nunique() == len(prompts)
    if is_task or not 1 < len(prompts) <= _MOST_PROMPTS:
        return None
    labels = {own: _excerpt(own, [other for other in prompts if other != own]) for own in prompts}
    return plain.map(labels) if len({*labels.values()}) == len(labels) else plain


def _unnamed(prompt: str, agent: str) -> str:
    name = r"[\s_-]*".join(map(re.escape, re.split(r"[\s_-]+", agent)))
    prompt = re.sub(rf"(?<!\w){name}(?!\w)", "NAME", prompt, flags=re.IGNORECASE)
    return " ".join(prompt.replace("*", "").split()) or "none"


def _excerpt(prompt: str, others: list[str]) -> str:
    words = prompt.split()
    shared = max(sum(takewhile(bool, map(eq, words, other.split()))) for other in others)
    start = max(0, min(shared - 1, len(words) - _WORDS))
    cut = " ".join(words[start : start + _WORDS])
    return "…" * (start > 0) + cut + "…" * (start + _WORDS < len(words))
