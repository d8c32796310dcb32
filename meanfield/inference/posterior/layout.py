"""From a log's design to the model: who shares what, and in which terms."""

import dataclasses
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.linalg import block_diag

from meanfield.data.errors import InputError, at_most, suggestion
from meanfield.data.tables import origin
from meanfield.data.tables.cells import label
from meanfield.inference.cells import Cells, collapse
from meanfield.inference.columns import check_values, columns_read
from meanfield.inference.design import CollapsedLog, decisions, has_neighbours, openings
from meanfield.inference.identification import is_redundant
from meanfield.inference.many_questions import MOST_EFFECTS
from meanfield.inference.posterior.basis import standard_basis
from meanfield.inference.posterior.model import ModelData, Part
from meanfield.inference.questions import question_column

_MOST_MODELS = 30
# Every step of the sampler factors a matrix this wide, and one that is (1 + models) times wider.
_MOST_TERMS, _MOST_SHARED = 400, 4000
_BLANK = "(blank)"


@dataclasses.dataclass(frozen=True, eq=False)
class Layout:
    """A log as the model sees it.

    Attributes:
        cells: Of the transitions and any first answers. Their `question` counts strata, each of
            which is one question and one model.
        questions: Whether they are few, with coefficients of their own, or many, if they differ.
        pool: The column that tells models apart, if they differ.
        basis: Each standard term as a sum of the user's, over all parts.
    """

    design: CollapsedLog
    cells: list[Cells]
    questions: Literal["few", "many"] | None
    pool: str | None
    models: list[str]
    basis: Float[np.ndarray, "standard term"]

    @classmethod
    def of(cls, plan: CollapsedLog, pool: str | None) -> "Layout":
        """Let questions differ as `fit` would, and the values of the column `pool` too."""
        models = [] if pool is None else _model_labels(plan.moves, pool)
        terms, mend = sum(len(cells.terms) for cells in plan.parts), "Name fewer terms, or use fit."
        at_most(terms, _MOST_TERMS, "The terms of a posterior, with those of first answers", mend)
        at_most(terms * len(models), _MOST_SHARED, f'Terms × values of "{pool}"', mend)
        basis = block_diag(*map(standard_basis, plan.parts, (own.means for own in plan.shrunk)))
        pooled = cls(plan, plan.parts, _how_many(plan), pool if models else None, models, basis)
        if not models:
            return pooled
        firsts = openings(plan.log, decisions(plan.log)[1], plan.parts[0], plan.questions)
        cells = []
        for whole, rows in zip(plan.parts, (plan.moves, firsts), strict=False):
            stratum = pooled.strata(rows)
            cells.append(pooled.collapse(whole, rows[stratum >= 0], stratum[stratum >= 0]))
        return dataclasses.replace(pooled, cells=cells)

    @property
    def shape(self) -> tuple[int, int]:
        """How many questions and models the strata tell apart."""
        return max(len(self.design.questions), 1), max(len(self.models), 1)

    @property
    def term_slices(self) -> list[slice]:
        """Where each part's terms lie among those of all parts."""
        ends = np.cumsum([0, *(len(cells.terms) for cells in self.cells)]).tolist()
        return [slice(*pair) for pair in pairwise(ends)]

    def strata(self, rows: pd.DataFrame) -> np.ndarray:
        """Each row's stratum, or −1 if its question or model made no transition."""
        question = model = np.zeros(len(rows), dtype=int)
        if self.questions:
            question = pd.Index(self.design.questions).get_indexer(rows[question_column(rows)])
        if self.pool:
            model = pd.Index(self.models).get_indexer(labels(rows[self.pool]))
        return np.where((question < 0) | (model < 0), -1, question * self.shape[1] + model)

    def collapse(self, like: Cells, rows: pd.DataFrame, groups: np.ndarray) -> Cells:
        """`rows` as cells with the terms and data of `like`, each group apart from the others."""
        states, soft = self.design.log.states, like.prompts is not None
        return collapse(rows, like.terms, states, question=groups, probabilities=soft)

    def choices(self) -> ModelData:
        """The cells in standard terms, padded so that logs of like shape share compiled code."""
        parts = []
        for cells, own in zip(self.cells, self.term_slices, strict=True):
            arrays = cells.features @ self.basis[own, own].T, cells.offset, cells.chosen
            strata = np.divmod(_padded(cells.question), self.shape[1])
            features, offset, chosen = (_padded(x).swapaxes(0, 1).copy() for x in arrays)
            parts.append(Part(features, offset, chosen, *strata))
        count, terms = len(self.design.questions), len(self.basis)
        directions = np.eye(terms)[None, : terms if count else 0]
        if self.questions == "many":
            by_state = block_diag(*map(_intercepts, self.cells)).reshape(len(parts), -1, terms)
            count, directions = _rung(count), by_state[:, :MOST_EFFECTS] @ np.linalg.inv(self.basis)
        are_correlated = self.questions == "many" and directions.shape[1] > 1
        return ModelData(tuple(parts), directions, count, len(self.models), are_correlated)


def as_pool(pool: str | None, terms: Sequence[str] | None, plan: CollapsedLog) -> str | None:
    """Check the `pool` argument, and give the column that it means."""
    if pool is None or pool == "none":
        return None
    rows, states = plan.moves, plan.log.states
    if pool == "auto":
        is_wanted = terms is None or (
            has_neighbours(rows, states)
            and "model" not in columns_read(rows, plan.parts[0].terms, states)
        )
        return "model" if is_wanted and "model" in rows else None
    if not isinstance(pool, str) or pool not in rows:
        raise InputError(
            f"pool is {pool!r}, which is not a column of {origin(rows)}. "
            + suggestion(pool, rows.columns)
        )
    return pool


def labels(column: pd.Series) -> np.ndarray:
    """A column's values as text."""
    codes, values = pd.factorize(column)
    return np.array([*map(label, values), _BLANK], dtype=object)[codes]


def _rung(size: int) -> int:
    """`size` rounded up to 16, 24, 32, 48, …, and more finely where sampling outlasts compiling."""
    step = 2 ** max((size - 1).bit_length() - (2 if size <= 4096 else 5), 3)
    return max(-(-size // step) * step, 16)


def _padded(values: np.ndarray) -> np.ndarray:
    return np.pad(values, [(0, _rung(len(values)) - len(values))] + [(0, 0)] * (values.ndim - 1))


def _how_many(plan: CollapsedLog) -> Literal["few", "many"] | None:
    if not plan.questions:
        return None
    return "few" if plan.are_few else "many"


def _model_labels(rows: pd.DataFrame, pool: str) -> list[str]:
    check_values(rows, pool, "pool")
    found = pd.unique(labels(rows[pool])).tolist()
    what = f'The values of "{pool}" in {origin(rows)}, each with its own coefficients'
    at_most(len(found), _MOST_MODELS, what, 'Group them, or give pool="none".')
    return found if len(found) > 1 else []


def _intercepts(cells: Cells) -> Float[np.ndarray, "state-1 term"]:
    """The coefficients that add 1 to each state's utility, however the terms spell that."""
    allowed = cells.barred == 0
    eye = np.eye(allowed.shape[1])[:, :-1]
    relative = (eye - eye[allowed.argmax(1), None]) * allowed[..., None]
    scales = cells.scales()
    columns = cells.values.reshape(allowed.size, -1) * ~is_redundant(cells) / scales
    return np.linalg.lstsq(columns, relative.reshape(allowed.size, -1))[0].T.round(9) / scales
