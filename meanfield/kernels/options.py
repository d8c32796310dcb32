"""How agents choose among a question's real options, as draws from its posterior."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.special import logsumexp, softmax

from meanfield.data.errors import InputError
from meanfield.data.logs.panel import MISSING
from meanfield.data.tables.cells import label
from meanfield.kernels.option_terms import (
    PERSUASION,
    RULED_OUT,
    Features,
    OptionTerms,
    Tables,
    Turn,
    Weights,
    utilities,
)
from meanfield.kernels.terms import numeric_traits

DRAWS = 32
"""How many plausible kernels a forecast runs."""

MALFORMED = 'the kernel\'s "options" are malformed. Fit it again, or remove them.'


@dataclass(frozen=True, eq=False, repr=False)
class OptionLogit:
    """Agents who tell wrong answers apart, remember their first, and may give none.

    Attributes:
        draws: Plausible coefficients.
        questions: Each `question`, once for each kind of run that asked it, with the traits of
            that kind and its number of `runs`.
        effects: What each of those adds to the utilities, in each draw.
        agents: The traits that differ within a run, and the `share` of free agents with each set.
        stubborn: The state of the agents who never changed, and the traits that marked them.
        unread: The log's other traits that varied.
        rounds: How many followed the first answers in the log.
        check: The log's own conditions, observed and predicted.
        excess: By how much those differ beyond chance, for each outcome, in units of √p(1−p).
        evidence: What one run's first answers say of which question it has.
        question: The one that is asked, if it is known.
    """

    terms: OptionTerms
    draws: Float[np.ndarray, "draw term"]
    questions: pd.DataFrame
    offered: Bool[np.ndarray, "question option"]
    effects: Float[np.ndarray, "draw question effect"]
    agents: pd.DataFrame
    stubborn: Mapping[str, Any]
    unread: list[str]
    rounds: int
    check: pd.DataFrame
    excess: Mapping[str, float]
    evidence: Float[np.ndarray, "draw question"] | float = 1.0
    question: str | None = None

    @property
    def options(self) -> tuple[str, ...]:
        """The state of each option."""
        return self.terms.options

    @property
    def coefficients(self) -> dict[str, float]:
        """Each term's posterior mean."""
        return dict(zip(self.terms.names, self.draws.mean(0).tolist(), strict=True))

    @property
    def traits(self) -> list[str]:
        """Those that the terms read."""
        return [*dict.fromkeys(factor.partition("=")[0] for factor in self.terms.traits)]

    def is_over(self, states: tuple[str, ...]) -> bool:
        return tuple(state for state in dict.fromkeys(self.options) if state != MISSING) == states

    def summary(self) -> pd.DataFrame:
        """Each term's `estimate` and `std_error`."""
        columns = {"estimate": self.draws.mean(0), "std_error": self.draws.std(0, ddof=1)}
        return pd.DataFrame(columns, pd.Index(self.terms.names, name="term"))

    def utilities(
        self,
        draw: Int[np.ndarray, " decision"] | int,
        question: Int[np.ndarray, " decision"],
        features: Features,
    ) -> Float[np.ndarray, "option decision"]:
        """Under each decision's draw. It is quickest if those of one draw stand together."""
        draw = np.broadcast_to(draw, question.shape)
        firsts, tables = np.flatnonzero(np.diff(draw, prepend=-1)), self._tables
        each = [*zip(draw[firsts], np.split(features.conditions, firsts[1:], 1), strict=True)]
        linear = [np.hstack([table[..., d] @ own for d, own in each]) for table in tables[:2]]
        weights = Weights(*linear, *(table.take(draw, -1) for table in tables[2:]))
        rows = draw * len(self.offered) + question
        effects = self._effects.reshape(len(self._effects), -1).take(rows, 1)
        return self._persuaded(np.asarray(utilities(weights, effects, features)), draw, features)

    def _persuaded(
        self, found: Float[np.ndarray, "option decision"], draw: np.ndarray, features: Features
    ) -> Float[np.ndarray, "option decision"]:
        """Speakers of a new kind bring arguments that nothing in the log has withstood."""
        if PERSUASION not in (names := self.terms.names):
            return found
        urged = np.asarray(features.pulls[self.terms.pulls.index(PERSUASION)])
        urged = urged * (np.array(self.options) != MISSING)[:, None] * features.conditions[0]
        if not (speakers := urged.sum(0)).any():
            return found
        unmoved = (1 - self.draws[draw, names.index(PERSUASION)].clip(0, 1)) ** speakers
        won = (1 - unmoved) * urged / np.maximum(speakers, 1)
        return np.log(unmoved * softmax(found, 0) + won + 1e-30).astype(found.dtype)

    def factors(self, traits: pd.DataFrame) -> dict[str, np.ndarray]:
        """The factors that read these columns, as numbers. They are NaN where a cell is blank."""
        return trait_factors(self.terms, traits)

    @cached_property
    def by_ease(self) -> Int[np.ndarray, "draw question"]:
        """The questions, in rising order of the odds that a first answer is the first option."""
        first = self._effects[2 : 2 + len(self.options)]
        return np.argsort(first[0] - logsumexp(first[1:], 0))

    @cached_property
    def _tables(self) -> Tables:
        """With a last axis for the draws."""
        return Tables(*((x @ self.draws.T).astype(np.float32) for x in self.terms.places))

    @cached_property
    def _effects(self) -> Float[np.ndarray, "effect draw question"]:
        """With the options that a question lacks ruled out."""
        barred = np.pad(np.tile(~self.offered, 2), ((0, 0), (2, 0)))
        effects = np.where(barred, RULED_OUT, self.effects)
        return np.ascontiguousarray(np.moveaxis(effects, -1, 0), np.float32)

    def for_question(self, question: object) -> Self | None:
        """That of one question, or None if it has no such question. With None, that of all."""
        if question is None:
            return self
        name = label(question)
        return replace(self, question=name) if (self.questions["question"] == name).any() else None

    def given_first_answers(self, counts: Mapping[str, float], u: float) -> Self:
        """For a run that began with so many agents in each state, which shows how hard it is."""
        size, traits = len(self.questions), self.factors(self.questions)
        traits |= {name: x @ self.agents["share"] for name, x in self.factors(self.agents).items()}
        heard = np.zeros((1 + len(self.terms.speakers), len(self.options), size))
        nobody = np.full(size, -1)
        turn = Turn(nobody + 1, nobody, nobody, heard, np.full(size, u), self.terms.tallied(nobody))
        features, is_of = self.terms.features(turn, traits), np.equal.outer([*counts], self.options)
        found = [self.utilities(d, np.arange(size), features) for d in range(DRAWS)]
        chances = is_of @ softmax(np.array(found, float), axis=1)
        logs = [*counts.values()] @ np.log(chances / chances.sum(1, keepdims=True) + 1e-300)
        return replace(self, evidence=softmax(logs, axis=1) + 1e-300)

    def to_dict(self) -> dict[str, Any]:
        """In JSON's types. A question's effects are one line of text, to keep the file short."""
        questions = _records(self.questions)
        for own, offered, effects in zip(
            questions, self.offered, self.effects.swapaxes(0, 1), strict=True
        ):
            own["offered"] = "".join("01"[int(x)] for x in offered)
            own["effects"] = _line(effects[:, np.append([True, True], np.tile(offered, 2))])
        return {
            "options": list(self.options),
            "coefficients": {term: round(x, 3) for term, x in self.coefficients.items()},
            "units": dict(self.terms.units),
            "agents": _records(self.agents),
            "stubborn": dict(self.stubborn),
            "unread": self.unread,
            "rounds": self.rounds,
            "question": self.question,
            "check": _records(self.check),
            "excess": dict(self.excess),
            "deviations": [_line(draw) for draw in self.draws - self.draws.mean(0).round(3)],
            "questions": questions,
        }

    @classmethod
    def from_dict(cls, content: Any) -> Self:
        try:
            return cls._from_dict(content)
        except (AttributeError, IndexError, KeyError, TypeError, ValueError):
            raise InputError(MALFORMED) from None

    @classmethod
    def _from_dict(cls, content: Mapping[str, Any]) -> Self:
        means, questions = content["coefficients"], pd.DataFrame(content["questions"])
        terms = OptionTerms(list(means), tuple(content["options"]), content["units"])
        draws = np.add([*means.values()], [*map(_numbers, content["deviations"])])
        offered = np.array([[x == "1" for x in text] for text in questions.pop("offered")])
        effects = np.zeros((DRAWS, len(questions), 2 + 2 * len(terms.options)))
        for i, text in enumerate(questions.pop("effects")):
            kept = np.append([True, True], np.tile(offered[i], 2))
            effects[:, i, kept] = _numbers(text).reshape(DRAWS, -1)
        is_finite = np.isfinite([draws.sum(), effects.sum(), *content["excess"].values()]).all()
        if len(draws) != DRAWS or not is_finite or not (questions["runs"] > 0).all():
            raise ValueError
        agents, check = (pd.DataFrame(content[key]) for key in ("agents", "check"))
        about = dict(content["stubborn"]), [*content["unread"]], int(content["rounds"]), check
        found = cls(terms, draws, questions, offered, effects, agents, *about, content["excess"])
        # Using every part now finds what would otherwise fail far from the file's name.
        found.given_first_answers({terms.options[0]: 1}, 0.0)
        terms.options.index(found.stubborn.get("state") or terms.options[0])
        check[["runs", "round", "observed", "predicted", "std_error"]].to_numpy(float)
        if not np.isclose(agents["share"].sum(), 1) or "question" not in questions:
            raise ValueError
        return replace(found, question=content["question"])

    def __repr__(self) -> str:
        sizes = f"{len(self.terms.names)} terms, {self.questions['question'].nunique():,} questions"
        return f"OptionLogit(options={list(self.options)}, {sizes})"


def trait_factors(terms: OptionTerms, traits: pd.DataFrame) -> dict[str, np.ndarray]:
    found = {}
    for factor in terms.traits:
        if (name := factor.partition("=")[0]) in traits:
            is_known, found[factor] = traits[name].notna().to_numpy(), np.full(len(traits), np.nan)
            column = {name: np.array(traits[name][is_known].tolist())}
            found[factor][is_known] = numeric_traits([factor], (), column)[factor]
    return found


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _line(values: np.ndarray) -> str:
    return " ".join(f"{x:g}" for x in values.ravel().round(3).tolist())


def _numbers(line: str) -> np.ndarray:
    return np.array(line.split(), float)
