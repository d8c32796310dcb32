"""Putting a batch of situations to the models, within a number of calls."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from collect.engines.base import Engine, Reply, Request, Sample, Scores, Wrapper
from collect.probing.evidence import Evidence, Probe, Wording
from collect.probing.records import Row, batch_row
from collect.probing.situations import COUNTS, FIRST, OWN, READER, Situation
from collect.protocols.choices import MISSING
from collect.protocols.network.answering import AgentCase, answer
from collect.runner import chance
from collect.runner.dialogues import Watch, together
from meanfield.data.clocks import Clock


class Allowance:
    """Counts calls, whether or not the cache answers them, so that no cache changes a probe."""

    def __init__(self, calls: int) -> None:
        self.calls, self.made = calls, 0

    @property
    def left(self) -> int:
        return self.calls - self.made


class CountedEngine(Wrapper):
    """Draws on an allowance.

    A batch is chosen to fit it. Only a server that leaves an answer unscored, and is then asked
    for a reply, can need more. A reply for which no call is left has failed.
    """

    def __init__(self, engine: Engine, allowance: Allowance) -> None:
        super().__init__(engine)
        self._allowance = allowance

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        count = self._take(len(requests))
        yield from self.engine.score(requests[:count])
        yield dict.fromkeys(requests[count:], Scores([], [], 0, "failed"))

    def generate(self, samples: Sequence[Sample]) -> Iterator[dict[Sample, Reply]]:
        count = self._take(len(samples))
        yield from self.engine.generate(samples[:count])
        yield dict.fromkeys(samples[count:], Reply("", 0, 0, "failed"))

    def _take(self, wanted: int) -> int:
        count = min(wanted, self._allowance.left)
        self._allowance.made += count
        return count


def ask(
    evidence: Evidence,
    situations: Sequence[Situation],
    engines: Mapping[str, Engine],
    rng: np.random.Generator,
    watch: Watch | None = None,
) -> list[tuple[Probe, Row]]:
    """A reply in each situation, in a wording that has not been tried, with its row."""
    planned = list(_worded(evidence, situations, rng))
    keys = rng.integers(2**63, size=len(planned)).astype(np.uint64)
    groups: dict[int, list[int]] = defaultdict(list)
    for i, (situation, _) in enumerate(planned):
        groups[situation[READER]].append(i)
    dialogues = []
    for reader, members in groups.items():
        setup, cases = evidence.readers.all[reader].setup, [planned[i][1] for i in members]
        own: chance.Keys = keys[members]
        each = np.arange(len(cases))
        dialogues.append(answer(setup.question, cases, each, own, setup.deliberation))
    found = []
    replies = together(dialogues, engines, watch=watch)
    for members, answers in zip(groups.values(), replies, strict=True):
        for place, weights in enumerate(answers.weights.tolist()):
            (situation, case), status = planned[members[place]], answers.status[place]
            chances = None if answers.choice[place] == MISSING else tuple(weights)
            # A reply was sampled if there is no score and yet there was no fault in scoring.
            is_read = chances is not None or status in ("unparseable", "cut off")
            is_drawn = is_read and math.isnan(answers.chances[place, 0])
            probe = Probe(situation, _wording(case), status, chances, is_drawn)
            found.append((probe, batch_row(evidence.readers, probe, answers, place)))
    return found


def _worded(
    evidence: Evidence, situations: Sequence[Situation], rng: np.random.Generator
) -> Iterator[tuple[Situation, AgentCase]]:
    readers = evidence.readers
    used = {situation: set(evidence.spent(situation)) for situation in situations}
    for situation in situations:
        reader, case = readers.all[situation[READER]], readers.case(situation, rng)
        while _wording(case) in used[situation]:
            case = readers.case(situation, rng)
        if reader.repeats_itself:
            used[situation].add(_wording(case))
        yield situation, case
        # Not knowing and hearing nobody makes the first answer's prompt, so it comes free.
        if situation[OWN] == FIRST and reader.repeats_itself and not Clock(readers.clock).by_edge:
            twin = (situation[READER], readers.width - 1, *situation[COUNTS])
            if twin not in used and _wording(case) not in evidence.spent(twin):
                yield twin, case._replace(view=case.view._replace(own=reader.answers - 1))


def _wording(case: AgentCase) -> Wording:
    return tuple(case.view.heard), tuple(case.view.order)
