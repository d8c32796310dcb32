"""From a log and a choice of terms to what every estimator starts from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from meanfield.data.errors import InputError, listing, notice, suggestion
from meanfield.data.logs import Log
from meanfield.data.tables import origin, where
from meanfield.data.tables.codes import positions
from meanfield.inference.cells import Cells, collapse
from meanfield.inference.columns import check_columns, columns_needed
from meanfield.inference.default_terms import default_terms, first_answer_terms, intercepts
from meanfield.inference.earliest import earliest_states
from meanfield.inference.few_questions import are_few
from meanfield.inference.identification import identified
from meanfield.inference.notes import provenance, ranges
from meanfield.inference.questions import question_column, question_labels, report_hidden_questions
from meanfield.kernels.terms import check_terms, parse

_EFFECTS = ("auto", "question", "none")
# A weight counts decisions, and priors are worth about one, which these leave within precision.
_LEAST_WEIGHT, _MOST_WEIGHT = 1e-14, 1e14


class Shrunk(NamedTuple):
    """The precision of each term's prior and of a question's effect on it, or 0 for a main term.

    The second is infinite where questions do not differ.
    """

    means: Float[np.ndarray, " term"]
    effects: Float[np.ndarray, " term"]


@dataclass(frozen=True, eq=False)
class CollapsedLog:
    """A log's decisions as cells.

    Attributes:
        stored: The transitions that carry any weight, as `stored_decisions` gives them.
        parts: Their cells, and then those of the `openings`, if there are any.
        questions: The labels that `Cells.question` counts, or none if questions are pooled.
        are_few: Whether each of them has the data for coefficients of its own.
        shrunk: What was learnt of each part's terms, if the log chose them.
    """

    log: Log
    stored: pd.DataFrame
    parts: list[Cells]
    questions: list[str]
    are_few: bool
    shrunk: list[Shrunk]

    @classmethod
    def of(cls, log: Log, stored: pd.DataFrame, parts: list[Cells], questions: list[str]) -> Self:
        """With no term shrunk."""
        few = bool(questions) and are_few(parts[0], len(questions))
        shrunk = [Shrunk(*np.zeros((2, len(cells.terms)))) for cells in parts]
        return cls(log, stored, parts, questions, few, shrunk)

    @property
    def are_many(self) -> bool:
        """Whether the questions differ by effects that are integrated out."""
        return bool(self.questions) and not self.are_few

    @cached_property
    def moves(self) -> pd.DataFrame:
        """The same transitions with every column, as `Log.transitions` gives them."""
        return decisions(self.log)[0]

    @cached_property
    def has_initial(self) -> bool:
        """Whether the second part is of real first answers, and so a rule for the kernel."""
        return len(self.parts) > 1 and len(stored_decisions(self.log, [])[1]) > 0

    def notes(self, by: Sequence[str] = ()) -> dict[str, Any]:
        """The `clock`, `ranges` and `provenance` of a kernel that is fitted to this.

        `by` names categorical traits that it reads beside those of the terms.
        """
        factors = [f for cells in self.parts for term in cells.terms for f in parse(term)]
        traits = [factor.name for factor in factors if factor.is_trait and factor.level]
        return {
            "clock": self.log.clock,
            "ranges": ranges(self.log, self.stored, [*traits, *by]),
            "provenance": dict(self._provenance),
        }

    @cached_property
    def _provenance(self) -> dict[str, Any]:
        return provenance(self.log, self.stored, self.parts[0].prompts)


def design(
    log: Log,
    terms: Sequence[str] | None = None,
    *,
    effects: str | None = "auto",
    probabilities: bool = True,
) -> CollapsedLog:
    """Check the arguments, which are `fit`'s, and collapse on `terms` or the main ones."""
    states = _as_log(log).states
    named = [] if terms is None else as_terms(terms, states)
    wanted = named or default_terms(log)
    moves, firsts = stored_decisions(log, columns_needed(log, wanted))
    if effects is not None and effects not in _EFFECTS:
        raise InputError(f'effects "{effects}" is unknown. {suggestion(effects, _EFFECTS)}')
    is_wanted = terms is None or has_neighbours(moves, states)
    by_question = effects == "question" or (effects == "auto" and is_wanted)
    questions = question_labels(moves) if by_question else []
    if effects == "question" and not questions:
        notice(f"{origin(moves)} has only one question, so no question effects are fitted.")
    elif by_question and not questions and has_neighbours(moves, states):
        report_hidden_questions(log)

    if questions:
        wanted = list(dict.fromkeys([*wanted, *intercepts(states)]))
    check_columns(moves, wanted, states)
    parts = [identified(cells_of(moves, wanted, states, questions, probabilities), required=named)]
    if not parts[0].terms:
        raise InputError(f"{origin(moves)} never offers a choice of states. Give more data.")
    firsts = openings(log, firsts, parts[0], questions)
    if len(firsts):
        alone = first_answer_terms(wanted, states, firsts)
        first = identified(cells_of(firsts, alone, states, questions, probabilities), required=[])
        parts += [first] if first.terms else []
    return CollapsedLog.of(log, moves, parts, questions)


def openings(log: Log, firsts: pd.DataFrame, moves: Cells, questions: list[str]) -> pd.DataFrame:
    """The first answers to `questions`, or the earliest states if their effects need evidence."""
    if not questions:
        return firsts
    if len(firsts):
        return firsts[firsts[question_column(firsts)].isin(questions)]
    if moves.prompts is None and not are_few(moves, len(questions)):
        rows = stored_decisions(log)[0]
        if "from" in rows and has_neighbours(rows, log.states):
            earliest = earliest_states(log, rows)
            return earliest if earliest["to"].nunique() > 1 else firsts
    return firsts


def has_neighbours(rows: pd.DataFrame, states: Sequence[str]) -> bool:
    """Whether any agent heard another."""
    return any(rows[name].any() for state in states if (name := f"n_{state}") in rows)


def decisions(log: Log) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The transitions and first answers that carry any weight."""
    moves, firsts = stored_decisions(log)
    return log.expand(moves), log.expand(firsts)


def stored_decisions(
    log: Log, columns: Sequence[str] | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`decisions` as `Log.compact` gives them, which is far cheaper for a long log."""
    moves, firsts = _as_log(log).compact(None if columns is None else [*columns, "to", "weight"])
    if "weight" in moves and not (moves["weight"].all() and firsts["weight"].all()):
        moves, firsts = moves[moves["weight"] > 0], firsts[firsts["weight"] > 0]
    if moves.empty:
        raise InputError(
            f"{origin(moves)} has no transitions. A fit needs agents who answer twice in a row."
        )
    for rows in (moves, firsts):
        if "weight" in rows and len(rows):
            _check_weights(rows)
    if len(log.states) < 2:
        raise InputError(
            f"every answer in {origin(moves)} is {listing(log.states)}, so there is no choice to "
            "fit. Give a log in which answers differ."
        )
    for state in log.states:
        if "*" in state:
            raise InputError(f'state "{state}" cannot be written in a term. Remove its "*".')
    return moves, firsts


def as_terms(terms: Sequence[str], states: Sequence[str]) -> list[str]:
    """Check the `terms` argument."""
    if isinstance(terms, str) or not np.iterable(terms) or not (named := list(terms)):
        raise InputError(f'terms is {terms!r}. Give a list, such as ["stay", "share"].')
    check_terms(named, states)
    return named


def cells_of(
    rows: pd.DataFrame,
    terms: Sequence[str],
    states: Sequence[str],
    questions: Sequence[str],
    probabilities: bool,
) -> Cells:
    """`rows` collapsed, each of `questions` apart from the others."""
    question = np.broadcast_to(0, len(rows))
    if questions:
        question = positions(rows[question_column(rows)], questions)
    probabilities = probabilities and all(f"p_{state}" in rows for state in states)
    if probabilities and (blank := rows[f"p_{states[0]}"].isna()).any():
        probabilities = False
        if not blank.all():
            notice(
                f"{where(rows, blank)[0]} has no probabilities, so the drawn answers are fitted."
            )
    return collapse(rows, terms, states, question=question, probabilities=probabilities)


def _check_weights(rows: pd.DataFrame) -> None:
    with np.errstate(over="ignore"):
        total = rows["weight"].to_numpy().sum()
    if not _LEAST_WEIGHT <= total <= _MOST_WEIGHT:
        raise InputError(
            f'{origin(rows)}: "weight" sums to {total:g}, and a fit takes {_LEAST_WEIGHT:g} to '
            f"{_MOST_WEIGHT:g}. Scale it to count decisions."
        )


def _as_log(log: Log) -> Log:
    if not isinstance(log, Log):
        raise InputError(f"log is a {type(log).__name__}. Give what meanfield.read_log returns.")
    return log
