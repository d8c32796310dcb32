"""The probes made so far, and what follows from them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from collect.probing.gaussian_process import GaussianProcess, nearest
from collect.probing.readers import Readers
from collect.probing.situations import (
    READER,
    Demand,
    Situation,
    Situations,
    as_keys,
    simulate_demand,
)

# How far the chances vary between a situation's wordings, as a fraction of the prior's variance.
# A drawn answer varies as much as the prior.
_BETWEEN_WORDINGS, _ROUND_OFF = 0.2, 1e-4
# No answer is ruled out, so simulated runs still reach what is wrongly thought to be rare.
_LEAST_CHANCE = 0.005
# The posterior's cost is the cube of this. The situations that were probed first matter most.
_MOST_REMEMBERED = 1500

Wording = tuple[tuple[int, ...], tuple[int, ...]]


class Probe(NamedTuple):
    """One reply in one situation.

    Attributes:
        wording: The neighbours' answers and the options, in the order shown.
        chances: Of each answer: 1 for the one given if the reply `is_drawn`. None if it is missing.
    """

    situation: Situation
    wording: Wording
    status: str
    chances: tuple[float, ...] | None
    is_drawn: bool


class Evidence:
    """What a study's readers have been asked, and what they said."""

    def __init__(self, readers: Readers) -> None:
        self.readers = readers
        self.probes: list[Probe] = []
        self._answered: dict[Situation, list[Probe]] = defaultdict(list)
        self._spent: dict[Situation, set[Wording]] = defaultdict(set)
        self._missing: Counter[Situation] = Counter()
        self._drawn: set[Situation] = set()
        self._posterior: GaussianProcess | None = None

    def add(self, probes: Iterable[Probe]) -> None:
        for probe in probes:
            situation = probe.situation
            self.probes.append(probe)
            if probe.chances is None:
                self._missing[situation] += 1
            else:
                self._answered[situation].append(probe)
            if probe.is_drawn:
                self._drawn.add(situation)
            elif probe.status != "failed" and self.readers.all[situation[READER]].repeats_itself:
                self._spent[situation].add(probe.wording)
        self._posterior = None

    def spent(self, situation: Situation) -> set[Wording]:
        """The wordings that there is no use in asking again."""
        return self._spent.get(situation, set())

    def left(self, situation: Situation) -> float:
        """How many more probes of a situation could tell anything."""
        if not self.readers.all[situation[READER]].repeats_itself:
            return np.inf
        return min(self.readers.wordings(situation) - len(self.spent(situation)), 10**9)

    def missing(self, situation: Situation) -> int:
        return self._missing[situation]

    def precision(self, situation: Situation, more: int = 0) -> float:
        """One over the variance of a situation's mean answer, if it were probed `more` times."""
        reader = self.readers.all[situation[READER]]
        count = len(self._answered.get(situation, ())) + more
        if reader.respondent.sampled or situation in self._drawn:
            return count
        # Wordings are drawn without replacement, so their mean is exact once all have been.
        unseen = 1 - count / self.readers.wordings(situation) if reader.repeats_itself else 1
        return count / (_BETWEEN_WORDINGS * max(unseen, 0) + _ROUND_OFF * max(count, 1))

    @property
    def posterior(self) -> GaussianProcess:
        if self._posterior is None:
            keys = list(self._answered)[:_MOST_REMEMBERED]
            seen = self._as_array(keys)
            means = np.zeros((len(keys), self.readers.width))
            for row, key in zip(means, keys, strict=True):
                chances = [probe.chances or () for probe in self._answered[key]]
                row[self.readers.slots(key[READER])] = np.mean(chances, axis=0)
            precision = np.array([self.precision(key) for key in keys])
            self._posterior = GaussianProcess(
                self.readers.labels, seen, means - self._even(seen), precision
            )
        return self._posterior

    def guess(self, situations: Situations) -> Float[np.ndarray, "situation answer"]:
        """The expected chance of each answer."""
        even = self._even(situations)
        chances = (even + self.posterior.surprise(situations)).clip(_LEAST_CHANCE) * (even > 0)
        return chances / chances.sum(1, keepdims=True)

    def demand(self, rng: np.random.Generator) -> Demand:
        """The situations that the study would meet, by what is known so far."""
        readers = self.readers
        return simulate_demand(readers.crowds, readers.clock, readers.width, self.guess, rng)

    def covered(self, demand: Demand) -> float:
        """The share of the decisions whose very situation has an answer."""
        return float(demand.shares @ [key in self._answered for key in as_keys(demand.situations)])

    def shares(self, demand: Demand) -> Float[np.ndarray, " probe"]:
        """The share of the study's decisions that each probe stands for.

        A situation that was not probed is spoken for by the likest one that was. A single drawn
        answer is too noisy to speak for much, so those of one reader share their part equally.
        """
        keys = list(self._answered)
        stand_ins = nearest(self.readers.labels, demand.situations, self._as_array(keys))
        parts = np.bincount(stand_ins, demand.shares, len(keys)).clip(demand.shares.min())
        each = {key: part / len(self._answered[key]) for key, part in zip(keys, parts, strict=True)}
        shares = np.array([each[p.situation] if p.chances else 0.0 for p in self.probes])
        drawn = np.array([bool(p.chances) and p.is_drawn for p in self.probes])
        readers = np.array([probe.situation[READER] for probe in self.probes])[drawn]
        shares[drawn] = np.bincount(readers, shares[drawn])[readers] / np.bincount(readers)[readers]
        return shares

    def _even(self, situations: Situations) -> Float[np.ndarray, "situation answer"]:
        offered = self.readers.offered[situations[:, READER]]
        return offered / offered.sum(1, keepdims=True)

    def _as_array(self, keys: list[Situation]) -> Situations:
        return np.array(keys, dtype=int).reshape(len(keys), 2 + self.readers.width)
