"""The likelihood of the default terms and the questions' effects, with any families left out."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from meanfield.inference import many_questions
from meanfield.inference.cells import Cells
from meanfield.inference.default_terms import Family, Role
from meanfield.inference.few_questions import joint_loglik
from meanfield.inference.marginal import Marginal
from meanfield.inference.newton import Quadratic, maximise, together
from meanfield.inference.shrinkage import Prior

# Newton's method takes the cube of this.
_MOST_EFFECTS = 1200
_TOLERANCE = 0.01


class PriorGroup(NamedTuple):
    """Parameters with one prior: those of a part's family, or the questions' effects on them."""

    role: Role
    part: int
    family: int
    of_effects: bool = False


class Parameters(NamedTuple):
    """Some parameters: the group of each one, its scale, and where it starts."""

    group: list[PriorGroup]
    scale: Float[np.ndarray, " parameter"]
    start: Float[np.ndarray, " parameter"]


@dataclasses.dataclass(frozen=True, eq=False)
class FewQuestions:
    """One question, or a few that each have their own coefficients of the `varied` terms.

    The parameters are each part's coefficients, and then each part's effects [question, varied].
    """

    parts: Sequence[Cells]
    varied: Sequence[Int[np.ndarray, " varied"]]
    count: int

    @classmethod
    def of(
        cls, parts: Sequence[Cells], grouped: Sequence[Sequence[Family]], count: int
    ) -> tuple[Self, list[Parameters]]:
        """With effects on as many of the first families as there is room for."""
        parameters, varied = _coefficients(parts, grouped), []
        for means, own in zip(parameters[:], grouped, strict=True):
            ends = np.cumsum([len(family.terms) for family in own])
            moved = ends[ends * count <= _MOST_EFFECTS].max(initial=ends[0]) if count else 0
            group = [one._replace(of_effects=True) for one in means.group[:moved]] * count
            scale = np.tile(means.scale[:moved], count)
            parameters.append(Parameters(group, scale, np.zeros(len(scale))))
            varied.append(np.arange(moved))
        return cls(parts, varied, max(count, 1)), parameters

    def by_term(self, x: np.ndarray, blank: float) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each part's coefficients, and effects [question, term] that are `blank` if not varied."""
        found = []
        for varied, (means, effects) in zip(self.varied, self._places, strict=True):
            every = np.full((self.count, len(means)), blank, float)
            every[:, varied] = x[effects]
            found.append((x[means], every))
        return found

    def only(self, is_kept: Bool[np.ndarray, " parameter"], dispersion: float) -> Self:
        """With only these parameters, and with its counts divided by the `dispersion`."""
        parts, varied = [], []
        for cells, own, (means, effects) in zip(self.parts, self.varied, self._places, strict=True):
            parts.append(_only(cells, is_kept[means], dispersion))
            varied.append(is_kept[means].cumsum()[own[is_kept[effects[0]]]] - 1)
        return type(self)(parts, varied, self.count)

    def loglik(self, x: np.ndarray) -> Quadratic:
        places = [np.append(*own) for own in self._places]
        pieces = zip(self._questions, places, self.varied, strict=True)
        found = together([joint_loglik(cells, x[own], moved) for cells, own, moved in pieces])
        back = np.argsort(np.concatenate(places))
        return Quadratic(found.value, found.gradient[back], found.information[np.ix_(back, back)])

    def mode(self, prior: Prior, x: np.ndarray, centre: np.ndarray | None = None) -> np.ndarray:
        """The posterior's mode, or a draw's, whose prior has this `centre`."""
        middle = 0 if centre is None else centre

        def log_posterior(x: np.ndarray) -> Quadratic:
            return self.loglik(x).with_prior(x - middle, prior.precision)

        return maximise(log_posterior, x, tolerance=_TOLERANCE)[0]

    @cached_property
    def _questions(self) -> list[list[Cells]]:
        return [[cells.of_question(q) for q in range(self.count)] for cells in self.parts]

    @cached_property
    def _places(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Where each part's coefficients lie, and its effects [question, varied]."""
        sizes = [len(cells.terms) for cells in self.parts]
        ends = np.cumsum([*sizes, *(self.count * len(own) for own in self.varied)])
        pieces = np.split(np.arange(ends[-1]), ends[:-1])
        effects = (own.reshape(self.count, -1) for own in pieces[len(sizes) :])
        return list(zip(pieces, effects, strict=False))


@dataclasses.dataclass(frozen=True, eq=False)
class ManyQuestions:
    """Each question has effects on the intercepts, which are each part's first terms.

    The parameters are each part's coefficients, and then the loadings.
    """

    parts: Sequence[Cells]
    loglik: Marginal

    @classmethod
    def of(
        cls, parts: Sequence[Cells], grouped: Sequence[Sequence[Family]], count: int
    ) -> tuple[Self, list[Parameters]]:
        loglik = many_questions.question_loglik(parts, count)
        start, scale = many_questions.first_loadings(loglik)
        loadings = Parameters([PriorGroup("main", 0, 0)] * len(start), scale, start)
        return cls(parts, loglik), [*_coefficients(parts, grouped), loadings]

    def by_term(self, x: np.ndarray, blank: float) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each part's coefficients, and one row of `blank` for the effects, which x lacks."""
        means = np.split(x, np.cumsum([len(cells.terms) for cells in self.parts]))[:-1]
        return [(own, np.full((1, len(own)), blank)) for own in means]

    def only(self, is_kept: Bool[np.ndarray, " parameter"], dispersion: float) -> Self:
        """With only these parameters, and with its counts divided by the `dispersion`."""
        own = np.split(is_kept, np.cumsum([len(cells.terms) for cells in self.parts]))
        parts = [_only(*pair, dispersion) for pair in zip(self.parts, own, strict=False)]
        loglik = many_questions.question_loglik(parts, len(self.loglik.counts))
        return type(self)(parts, loglik.sharing_modes(self.loglik))

    def mode(self, prior: Prior, x: np.ndarray, centre: np.ndarray | None = None) -> np.ndarray:
        """The posterior's mode, or a draw's, whose prior has this `centre`."""
        # With more effects the rule is rougher, and a draw strays from the mode in more loadings.
        tolerance = _TOLERANCE + many_questions.ROUGHLY * (self.loglik.effects - 1) ** 2
        if centre is None:
            return many_questions.highest_mode(self.loglik, x, prior.precision, tolerance)
        return self.loglik.maximum(x, prior.precision, tolerance, centre)


Hierarchy = FewQuestions | ManyQuestions


def _coefficients(parts: Sequence[Cells], grouped: Sequence[Sequence[Family]]) -> list[Parameters]:
    return [
        Parameters(
            [
                PriorGroup(family.role, part, i)
                for i, family in enumerate(own)
                for _ in family.terms
            ],
            cells.scales(),
            np.zeros(len(cells.terms)),
        )
        for part, (cells, own) in enumerate(zip(parts, grouped, strict=True))
    ]


def _only(cells: Cells, is_kept: Bool[np.ndarray, " term"], dispersion: float) -> Cells:
    return cells.with_terms(np.array(cells.terms)[is_kept].tolist()).tempered(dispersion)
