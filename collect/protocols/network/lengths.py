"""The check, before a study starts, of how many speakers each prompt has room for."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np
from jaxtyping import Int

from collect.engines.base import Engine, Request, Sample
from collect.protocols.choices import MISSING
from collect.protocols.lengths import placeholder
from collect.protocols.network.answering import PromptedRespondent
from collect.protocols.network.dialogue import Setup
from collect.protocols.network.prompts import View
from meanfield.data.errors import InputError, notice

Capacity = Int[np.ndarray, "context respondent"]


def capacities(setups: Sequence[Setup], engines: Mapping[str, Engine]) -> list[Capacity]:
    """For each run, the most speakers that a prompt can list, or that any agent hears if fewer.

    A study that could overflow a model is refused, unless it says what to do about that.
    """
    found, crowded = [], 0
    heard_by: dict[int, np.ndarray] = {}
    known: dict[tuple[object, ...], int] = {}
    for setup in setups:
        if id(setup.schedule) not in heard_by:
            heard_by[id(setup.schedule)] = _most_heard(setup)
        heard = heard_by[id(setup.schedule)]
        capacity = np.full((len(setup.passages), len(setup.respondents)), -1)
        heard = np.where(setup.stubborn == MISSING, heard, -1)
        np.maximum.at(capacity, (setup.context, setup.respondent), heard)
        for (c, context), (v, respondent) in product(
            enumerate(setup.passages), enumerate(setup.respondents)
        ):
            if (degree := int(capacity[c, v])) >= 0:
                asked = (id(setup.question), _passage(setup, context), respondent, setup.overflow)
                key = (*asked, setup.rationale, setup.deliberation, degree)
                if key not in known:
                    known[key] = _capacity(
                        setup, context, respondent, degree, engines[respondent.engine]
                    )
                capacity[c, v] = known[key]
        crowded = max(crowded, int((heard > capacity[setup.context, setup.respondent]).sum()))
        found.append(capacity)
    if crowded:
        notice(
            f"In a run, up to {crowded:,} of the agents have more speakers than their prompt has "
            'room for. They hear what "overflow" says, and the column "heard" records it.'
        )
    return found


def _most_heard(setup: Setup) -> Int[np.ndarray, " agent"]:
    most = np.zeros(len(setup.network), dtype=int)
    for turns in setup.schedule:
        np.maximum.at(most, turns.agent, np.bincount(turns.listener, minlength=len(turns.agent)))
    return most


def _capacity(
    setup: Setup, context: str, respondent: PromptedRespondent, degree: int, engine: Engine
) -> int:
    always_tally = respondent.prompt.neighbours == "tally"

    def excess(heard: int, tally: bool = always_tally) -> int:
        longest = dict.fromkeys(_longest(setup, context, respondent, heard, tally))
        return -min(map(engine.spare_tokens, longest))

    if (over := excess(degree)) <= 0:
        return degree
    room = bisect_left(range(degree), True, key=lambda heard: excess(heard) > 0) - 1
    works = {"tally": room >= 0 and excess(degree, tally=True) <= 0, "sample": room >= 1}
    if works.get(setup.overflow):
        return room
    mends = {
        'set overflow = "sample" to let it hear some of them': works["sample"],
        'set overflow = "tally" to let it hear counts': works["tally"],
        'set neighbours = "tally" under [prompt]': works["tally"] and not setup.rationale,
    }
    raise InputError(
        f'The question "{setup.question.name}" can make a prompt {over} tokens too long for '
        f'"{respondent.model}", for an agent whose context is "{context}" and who hears {degree} '
        f"others. Shorten the passage, {''.join(f'{mend}, ' for mend in mends if mends[mend])}"
        "or choose a model that reads more."
    )


def _longest(
    setup: Setup, context: str, respondent: PromptedRespondent, degree: int, tally: bool
) -> Iterator[Request | Sample]:
    """A list of neighbours is longest when they agree, and a tally when every count is high."""
    question, prompt = setup.question, respondent.prompt
    everything = range(len(question.answers))
    wordy = sorted(everything[:-1], key=lambda answer: len(question.answers[answer]))[-2:]
    crowds = [[answer] * degree for answer in (*wordy, everything[-1])]
    if tally:
        crowds = [[*everything] * degree if degree > 1 else crowd for crowd in crowds]
    reasons = [placeholder(setup.rationale)] * degree if setup.rationale else []
    notes = placeholder(prompt.thought_tokens * min(setup.deliberation, 2))
    for own, heard in product(wordy, crowds):
        view = View(_passage(setup, context), own, heard, (), reasons, tally, notes)
        yield respondent.put(prompt.request(question, view))
        for instruction in (prompt.think, prompt.critique)[: setup.deliberation]:
            yield Sample(prompt.aside(question, view, instruction), 0, prompt.thought_tokens)
        if setup.rationale:
            yield Sample(prompt.why(question, view, own), 0, setup.rationale)


def _passage(setup: Setup, context: str) -> str:
    """The longest that it is in any round."""
    return max((level.passages[context] for level in setup.levels), key=len)
