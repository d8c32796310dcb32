"""The check, before a study starts, that none of its prompts will overflow the model."""

from collections.abc import Iterator
from itertools import cycle, islice, product
from random import Random

from collect.engines.base import Engine, Request
from collect.studies.grid import Grid
from collect.studies.study import Study
from collect.tasks.questions import Question
from meanfield.data.errors import InputError


def check_lengths(grid: Grid, engine: Engine) -> None:
    """Refuse a study in which the agent who hears the most could be sent too long a prompt."""
    hubs = _most_heard(grid)
    for question, (context, degree) in product(grid.study.questions, hubs.items()):
        requests = _longest(grid.study, question, context, degree)
        excess = -min(map(engine.spare_tokens, requests))
        if excess > 0:
            can_tally = degree > 3 and grid.study.prompt.neighbours != "tally"
            tally = 'set neighbours = "tally" under [prompt], ' if can_tally else ""
            raise InputError(
                f'The question "{question.name}" can make a prompt {excess} tokens too long for '
                f'"{engine.name}", for an agent who reads the {context} passage and hears '
                f"{degree} others. Shorten the passage, {tally}or choose a model that reads more."
            )


def _most_heard(grid: Grid) -> dict[str, int]:
    """For each context, the most speakers that an agent with it hears in one turn."""
    most: dict[str, int] = {}
    for network in grid.networks.values():
        for batch in network.batches:
            for turn in batch:
                context = network.contexts[turn.agent]
                most[context] = max(most.get(context, 0), len(turn.heard))
    return most


def _longest(study: Study, question: Question, context: str, degree: int) -> Iterator[Request]:
    """A list of neighbours is longest when they agree, and a tally when they do not."""
    passage = question.passage(context, max(study.u))
    for own, pattern in product("TH", ("T", "H", "D", "THD")):
        heard = list(islice(cycle(pattern), degree))
        yield study.prompt.request(question, passage, own, heard, Random(0))
