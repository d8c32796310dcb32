"""The terms of a logit over a question's real options, and the utilities that they sum to.

A term is a product of at most one *pull*, which differs between the options, one `to=`, and
*conditions*, which describe the agent or the turn. Arrays have the decisions on their last axes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add, mul
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from meanfield.data.logs.panel import MISSING, Networks
from meanfield.kernels.steps import step
from meanfield.kernels.tracing import Numbers, library, stored

HABIT = "log_habit"
PULLS = ("stay", "share", "first_answer", "share_bend", "share_s_bend", "log_count", "any", HABIT)
"""The order matters: the first two differ by question, and the first three by option."""
FIRST, LATER, AFTER_MISSING = "round=0", "round>1", f"from={MISSING}"
SATURATION = "log_saturation"
"""No term, but log c: every share of l speakers pulls in proportion to l / (l + c). So with c = 0
the share of the speakers counts, and with a large c their number. Its `units` are the usual l."""
FEW = "1/(1+degree)"
STRANGER = "new"
"""The kind of speaker who has a trait that no agent of the log had."""
PERSUASION = f"persuasion[{STRANGER}]"
"""No term, but the chance that each such speaker wins over a listener of the usual kind."""
RESERVED = (*PULLS, SATURATION, FEW, STRANGER, "round", "stubborn", "runs", "offered", "effects")
"""No trait with one of these names can be read."""

_OF_KINDS = ("share[", "log_count[", "any[", PERSUASION)
RULED_OUT = -30.0


class Turn(NamedTuple):
    """All that some agents know as they answer.

    Attributes:
        round: 0 for first answers.
        own, first: The agent's last and first options, or −1.
        heard: The options of all its speakers, and then of each kind that has a weight.
        given: How often it has given each option.
    """

    round: Int[np.ndarray, " decision"]
    own: Int[np.ndarray, " decision"]
    first: Int[np.ndarray, " decision"]
    heard: Float[np.ndarray, "speaker option decision"]
    u: Float[np.ndarray, " decision"]
    given: Int[np.ndarray, "option decision"]


class Features(NamedTuple):
    """What the coefficients multiply.

    Attributes:
        speakers: How many the agent hears, and how many it usually does.
        is_share: Whether each pull is of a share, and so saturates.
    """

    is_share: Bool[Numbers, " pull"]
    pulls: Float[Numbers, "pull option *decision"]
    conditions: Float[Numbers, "condition *decision"]
    speakers: Float[Numbers, "2 *decision"]


class Tables(NamedTuple):
    """Coefficients, by what they multiply. Only the first three pulls can differ by option."""

    intercepts: Float[Numbers, "option condition"]
    pulls: Float[Numbers, "pull condition"]
    pulls_to: Float[Numbers, "3 option"]
    saturation: Float[Numbers, " 1"]


class Weights(NamedTuple):
    """`Tables` for each decision, with its conditions multiplied in."""

    intercepts: Float[Numbers, "option *decision"]
    pulls: Float[Numbers, "pull *decision"]
    pulls_to: Float[Numbers, "3 option *#decision"]
    saturation: Float[Numbers, "1 *#decision"]


@dataclass(frozen=True, eq=False)
class OptionTerms:
    """Some terms, taken apart.

    Attributes:
        units: The centre and scale of each condition that is a number.
    """

    names: Sequence[str]
    options: tuple[str, ...]
    units: Mapping[str, Sequence[float]]

    @cached_property
    def parts(self) -> list[tuple[str, str, tuple[str, ...]]]:
        """Each term's pull and `to`, either of which may be "", and its conditions."""
        found = []
        for name in self.names:
            factors = name.split("*")
            pull = next((f for f in factors if f in PULLS or f.startswith(_OF_KINDS)), "")
            to = next((f for f in factors if f.startswith("to=")), "")
            found.append(
                (pull, to[3:], tuple(f for f in factors if f not in (pull, to, SATURATION)))
            )
        return found

    @cached_property
    def pulls(self) -> list[str]:
        """After `PULLS` come those of one kind of speaker, such as `share[stubborn]`."""
        return [*dict.fromkeys([*PULLS, *(pull for pull, _, _ in self.parts if pull)])]

    @cached_property
    def is_share(self) -> Bool[np.ndarray, " pull"]:
        return np.array([pull.startswith("share") for pull in self.pulls])

    @cached_property
    def speakers(self) -> list[str]:
        """The kinds of speaker that have a weight of their own, such as `model=large`."""
        return [*dict.fromkeys(pull.partition("[")[2][:-1] for pull in self.pulls[len(PULLS) :])]

    @cached_property
    def conditions(self) -> list[tuple[str, ...]]:
        """The first is that of every move."""
        return [*dict.fromkeys([(), *(own for _, _, own in self.parts)])]

    @cached_property
    def traits(self) -> list[str]:
        """The factors that read an agent's traits."""
        known = FIRST, LATER, AFTER_MISSING, FEW, "u", "stubborn", STRANGER
        factors = dict.fromkeys([*(f for own in self.conditions for f in own), *self.speakers])
        return [f for f in factors if f not in known and not f.startswith("u>=")]

    @cached_property
    def places(self) -> Tables:
        """Where each term's coefficient goes: tables of 0 and 1, with a last axis for the terms."""
        pulls = self.pulls
        o, p, c = len(self.options), len(pulls), len(self.conditions)
        tables = Tables(*(np.zeros((*s, len(self.names))) for s in ((o, c), (p, c), (3, o), (1,))))
        for term, (pull, to, own) in enumerate(self.parts):
            is_to, condition = np.array(self.options) == to, self.conditions.index(own)
            if self.names[term] == SATURATION:
                tables.saturation[0, term] = 1
            elif pull == PERSUASION:
                continue
            elif not pull:
                tables.intercepts[is_to, condition, term] = 1
            elif to:
                tables.pulls_to[pulls.index(pull), is_to, term] = 1
            else:
                tables.pulls[pulls.index(pull), condition, term] = 1
        return tables

    def heard(
        self, networks: Networks, said: Int[np.ndarray, " agent"], traits: Mapping[str, np.ndarray]
    ) -> Float[np.ndarray, "speaker option agent"]:
        """`Turn.heard`, from what each agent said last."""
        holds = said == np.arange(len(self.options))[:, None]
        counts = np.zeros((1 + len(self.speakers), *holds.shape), np.float32)
        counts[0] = networks.heard(holds)
        for own, speaker in zip(counts[1:], self.speakers, strict=True):
            if np.any(is_one := traits.get(speaker, 0) > 0):
                own[:] = networks.heard(holds & is_one)
        return counts

    def tallied(self, said: Int[np.ndarray, " agent"]) -> Int[np.ndarray, "option agent"]:
        """What some answers add to `Turn.given`. Nothing if no term reads it, which saves cells."""
        return (said == np.arange(len(self.options))[:, None]) * np.int32(HABIT in self.names)

    def features(self, turn: Turn, traits: Mapping[str, np.ndarray]) -> Features:
        options, degree = np.arange(len(self.options))[:, None], turn.heard[0].sum(0)
        share = turn.heard[0] / np.maximum(degree, 1)
        # Both bends vanish at 0 and 1 and reach about 1 between, so `share` keeps its meaning.
        bend = 4 * share * (1 - share)
        pulls = [turn.own == options, share, turn.first == options, bend]
        pulls += [2.5 * bend * (1 - 2 * share), np.log1p(turn.heard[0]), share > 0]
        pulls.append(np.log1p(turn.given))
        for how, _, kind in (pull[:-1].partition("[") for pull in self.pulls[len(PULLS) :]):
            counts = turn.heard[1 + self.speakers.index(kind)]
            forms = {"any": counts > 0, "log_count": np.log1p(counts)}
            forms["persuasion"] = counts * np.logical_not(traits.get(STRANGER, False))
            pulls.append(forms.get(how, counts / np.maximum(degree, 1)))

        numbers = {**traits, "u": turn.u, FEW: 1 / (1 + degree)}
        for name in self.units.keys() - {SATURATION}:
            centre, scale = self.units[name]
            numbers[name] = np.nan_to_num((numbers[name] - centre) / scale)
        is_after_missing = (turn.own == len(self.options) - 1) & (self.options[-1] == MISSING)
        numbers |= {FIRST: turn.round == 0, LATER: turn.round > 1, AFTER_MISSING: is_after_missing}
        for factor in {f for own in self.conditions for f in own if f.startswith("u>=")}:
            numbers[factor] = np.where(np.isnan(turn.u), 0, step(factor[3:], turn.u, np) - 0.5)
        conditions = [
            reduce(mul, [numbers[f] for f in own], numbers[FIRST] == (FIRST in own))
            for own in self.conditions
        ]
        speakers = np.broadcast_arrays(np.maximum(degree, 1), self.units[SATURATION][0])
        numeric = (np.asarray(x, np.float32) for x in (pulls, conditions, speakers))
        return Features(self.is_share, *numeric)


def utilities(
    weights: Weights, effects: Float[Numbers, "effect *#decision"], features: Features
) -> Float[Numbers, "option *decision"]:
    """Σ coefficient × term, plus the question's effects.

    Those are on `stay`, on `share`, on each option as a first answer, and on each in a move.
    """
    xp, (is_share, pulls, conditions, (heard, usual)) = library(weights, effects), features
    of_pulls, first, moved = xp.split(effects, [2, 1 + len(effects) // 2])
    c = xp.exp(weights.saturation[0].clip(-20, 20))
    moves, strength = conditions[0], (1 + c / usual) / (1 + c / heard)
    own = xp.concatenate([of_pulls, xp.zeros((len(pulls) - 2, *of_pulls.shape[1:]), c.dtype)])
    factor = xp.where(is_share.reshape(-1, *[1] * moves.ndim), strength, 1)
    slopes = stored((weights.pulls + moves * own) * factor)
    # Pull by pull, since XLA takes ten times as long over a product with all of them at once.
    pulled = map(mul, pulls, xp.split(slopes, len(pulls)))
    to = weights.pulls_to
    by_option = to[0] * pulls[0] + to[1] * pulls[1] * strength + to[2] * pulls[2]
    return reduce(add, pulled, weights.intercepts + first + moves * (moved - first + by_option))
