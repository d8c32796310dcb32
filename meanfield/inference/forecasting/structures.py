"""The three ways in which a log's questions can relate: as one, as a few, or as many.

Each lays its parameters out in one vector: those of the transitions, then of the first answers.
"""

import abc
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from scipy.linalg import block_diag

from meanfield.inference.cells import Cells
from meanfield.inference.forecasting.shrinkage import Objective
from meanfield.inference.likelihood import Quadratic, loglik
from meanfield.inference.question_ease import eases, marginal
from meanfield.inference.question_shifts import joint

Members = list[Float[np.ndarray, "member term"]]


class AbstractStructure(abc.ABC):
    """How parameters give each question its coefficients."""

    @abc.abstractmethod
    def extras(self, part: int) -> int:
        """How many parameters follow a part's coefficients."""

    @abc.abstractmethod
    def objective(self, parts: Sequence[Cells]) -> Objective:
        """The log-likelihood of these cells."""

    @abc.abstractmethod
    def resampled(
        self, parts: Sequence[Cells], weights: np.ndarray, rng: np.random.Generator
    ) -> Objective:
        """That of data which could as well have come up, if the questions had these weights."""

    @abc.abstractmethod
    def members(
        self, parts: Sequence[Cells], x: np.ndarray, weights: np.ndarray, ranks: np.ndarray
    ) -> Members:
        """Each part's coefficients at these quantiles of the questions, so weighted."""

    def split(self, parts: Sequence[Cells], x: np.ndarray) -> list[np.ndarray]:
        """Each part's own parameters."""
        sizes = [len(cells.terms) + self.extras(i) for i, cells in enumerate(parts)]
        return np.split(x, np.cumsum(sizes)[:-1])


class AbstractGivenQuestions(AbstractStructure):
    """Questions too few to resample, so that the decisions within them are resampled instead."""

    def resampled(
        self, parts: Sequence[Cells], weights: np.ndarray, rng: np.random.Generator
    ) -> Objective:
        return self.objective([_bootstrapped(cells, rng) for cells in parts])


class OneQuestion(AbstractGivenQuestions):
    """All rows follow one law."""

    def extras(self, part: int) -> int:
        return 0

    def objective(self, parts: Sequence[Cells]) -> Objective:
        return lambda x: _together([*map(loglik, parts, self.split(parts, x))])

    def members(
        self, parts: Sequence[Cells], x: np.ndarray, weights: np.ndarray, ranks: np.ndarray
    ) -> Members:
        return [np.tile(beta, (len(ranks), 1)) for beta in self.split(parts, x)]


@dataclass(frozen=True)
class FewQuestions(AbstractGivenQuestions):
    """Each question shifts the first `shifted` coefficients of each part."""

    questions: int
    shifted: Sequence[int]

    def extras(self, part: int) -> int:
        return self.questions * self.shifted[part]

    def objective(self, parts: Sequence[Cells]) -> Objective:
        own = [[cells.of_question(q) for q in range(self.questions)] for cells in parts]
        return lambda x: _together([*map(joint, self.split(parts, x), own)])

    def members(
        self, parts: Sequence[Cells], x: np.ndarray, weights: np.ndarray, ranks: np.ndarray
    ) -> Members:
        chosen, found = _quantiles(weights, ranks), []
        for cells, own in zip(parts, self.split(parts, x), strict=True):
            beta, shifts = np.split(own, [len(cells.terms)])
            shifts = shifts.reshape(self.questions, -1)[chosen]
            found.append(beta + np.pad(shifts, ((0, 0), (0, len(beta) - shifts.shape[1]))))
        return found


@dataclass(frozen=True)
class ManyQuestions(AbstractStructure):
    """Each question has an ease, which adds to each part's first term: the first intercept."""

    questions: int

    def extras(self, part: int) -> int:
        return 1

    def objective(self, parts: Sequence[Cells]) -> Objective:
        return lambda x: marginal(parts, self.questions, x)

    def resampled(
        self, parts: Sequence[Cells], weights: np.ndarray, rng: np.random.Generator
    ) -> Objective:
        return lambda x: marginal(parts, self.questions, x, weights)

    def members(
        self, parts: Sequence[Cells], x: np.ndarray, weights: np.ndarray, ranks: np.ndarray
    ) -> Members:
        # The questions' own posteriors, not the normal prior: real eases need not be normal.
        z, chances = eases(parts, self.questions, x)
        rising = np.argsort(z, axis=None)
        ease = z.ravel()[rising[_quantiles((weights[:, None] * chances).ravel()[rising], ranks)]]
        return [
            own[:-1] + np.outer(own[-1] * ease, np.arange(len(own) - 1) == 0)
            for own in self.split(parts, x)
        ]


def _bootstrapped(cells: Cells, rng: np.random.Generator) -> Cells:
    """Rubin's bootstrap: each decision gets an exponential weight, and so does each prompt."""
    chosen = cells.chosen
    if cells.prompts is not None:
        chosen = (rng.exponential(size=cells.prompts) @ cells.clusters).reshape(chosen.shape)
    return replace(cells, chosen=rng.gamma(chosen))


def _together(independent: Sequence[Quadratic]) -> Quadratic:
    values, gradients, informations = zip(*independent, strict=True)
    return Quadratic(sum(values), np.concatenate(gradients), block_diag(*informations))


def _quantiles(weights: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    cumulative = weights.cumsum()
    return np.searchsorted(cumulative, ranks * cumulative[-1], side="right")
