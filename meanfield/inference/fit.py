"""Fitting a logit kernel to a log."""

from collections.abc import Sequence
from importlib import metadata
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from meanfield.data.errors import InputError, listing, notice, suggestion
from meanfield.data.log import Log
from meanfield.data.tables import origin, where
from meanfield.inference.cells import Cells, collapse
from meanfield.inference.columns import check_columns
from meanfield.inference.default_terms import default_terms, first_answer_terms
from meanfield.inference.identification import identified
from meanfield.inference.likelihood import Estimate
from meanfield.inference.pooled import fit_pooled
from meanfield.inference.questions import fit_questions
from meanfield.inference.result import Fit
from meanfield.inference.uncertainty import covariance, report_separation, summarise
from meanfield.kernels.logit import Logit
from meanfield.kernels.terms import check_terms

_EFFECTS = ("auto", "question", "none")


def fit(
    log: Log,
    terms: Sequence[str] | None = None,
    *,
    effects: str | None = "auto",
    probabilities: bool = True,
) -> Fit:
    """Learn how one agent responds to what it hears, by maximum likelihood.

    Args:
        log: From `read_log`.
        terms: The terms of the utility, such as `["to=T", "stay", "share"]`. By default:
            intercepts, `stay`, `share`, u and a run folder's traits and degrees, as far as the
            log identifies them.
        effects: "question" lets questions differ; "none" or None pools them. "auto" is
            "question" for the default terms and "none" for terms that you name.
        probabilities: Fit to the model's own probabilities where the log has them. If false,
            fit to the answers that were drawn.
    """
    moves, firsts = _decisions(log)
    states = log.states
    named = [] if terms is None else _as_terms(terms, states)
    if effects is not None and effects not in _EFFECTS:
        raise InputError(f'effects "{effects}" is unknown. {suggestion(effects, _EFFECTS)}')
    by_question = effects == "question" or (effects == "auto" and terms is None)
    questions = _questions(moves) if by_question else []
    if effects == "question" and not questions:
        notice(f"{origin(moves)} has only one question, so no question effects are fitted.")

    wanted = named or default_terms(log)
    if questions and f"to={states[0]}" not in wanted:
        wanted = [*wanted, f"to={states[0]}"]
    check_columns(moves, wanted, states)
    parts = [identified(_cells(moves, wanted, states, questions, probabilities), required=named)]
    if not parts[0].terms:
        raise InputError(f"{origin(moves)} never offers a choice of states. Give more data.")
    if questions and (column := _question_column(moves)):
        firsts = firsts[firsts[column].isin(questions)]
    if len(firsts):
        alone = first_answer_terms(wanted, states, firsts)
        first = identified(_cells(firsts, alone, states, questions, probabilities), required=[])
        parts += [first] if first.terms else []

    estimates, priors = map(list, zip(*map(fit_pooled, parts), strict=True))
    for cells, prior, what in zip(parts, priors, ("transitions", "first answers"), strict=False):
        report_separation(cells, prior, what)
    found = None
    if questions:
        estimates, found = fit_questions(parts, estimates, priors, questions, states)

    kernel = _logit(
        states,
        parts[0],
        estimates[0],
        clock=log.clock,
        initial=_logit(states, parts[1], estimates[1]) if len(parts) > 1 else None,
        effects=found,
        ranges=_ranges(moves, states),
        provenance=_provenance(log, moves, parts[0]),
    )
    summary = summarise(parts[0], estimates[0], priors[0], found)
    return Fit(kernel, float(estimates[0].loglik / parts[0].worth), summary)


def _decisions(log: Log) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The transitions and first answers that carry any weight."""
    if not isinstance(log, Log):
        raise InputError(f"log is a {type(log).__name__}. Give what meanfield.read_log returns.")
    moves, firsts = log.transitions, log.first_answers
    if "weight" in moves:
        moves, firsts = moves[moves["weight"] > 0], firsts[firsts["weight"] > 0]
    if moves.empty:
        raise InputError(
            f"{origin(moves)} has no transitions. A fit needs agents who answer twice in a row."
        )
    if len(log.states) < 2:
        raise InputError(
            f"every answer in {origin(moves)} is {listing(log.states)}, so there is no choice to "
            "fit. Give a log in which answers differ."
        )
    for state in log.states:
        if "*" in state:
            raise InputError(f'state "{state}" cannot be written in a term. Remove its "*".')
    return moves, firsts


def _as_terms(terms: Sequence[str], states: Sequence[str]) -> list[str]:
    if isinstance(terms, str) or not np.iterable(terms) or not (named := list(terms)):
        raise InputError(f'terms is {terms!r}. Give a list, such as ["stay", "share"].')
    check_terms(named, states)
    return named


def _question_column(rows: pd.DataFrame) -> str | None:
    return next((column for column in ("question", "run") if column in rows), None)


def _questions(rows: pd.DataFrame) -> list[str]:
    """The questions' labels, or none if there are not several."""
    column = _question_column(rows)
    labels = [] if column is None else rows[column].unique().tolist()
    return labels if len(labels) > 1 else []


def _cells(
    rows: pd.DataFrame,
    terms: Sequence[str],
    states: Sequence[str],
    questions: Sequence[str],
    probabilities: bool,
) -> Cells:
    question = np.zeros(len(rows), dtype=int)
    if questions:
        question = pd.Index(questions).get_indexer(rows[_question_column(rows)])
    probabilities = probabilities and all(f"p_{state}" in rows for state in states)
    if probabilities and (blank := rows[f"p_{states[0]}"].isna()).any():
        probabilities = False
        if not blank.all():
            notice(
                f"{where(rows, blank)[0]} has no probabilities, so the drawn answers are fitted."
            )
    return collapse(rows, terms, states, question=question, probabilities=probabilities)


def _logit(states: Sequence[str], cells: Cells, estimate: Estimate, **notes: Any) -> Logit:
    matrix = covariance(cells, estimate)
    return Logit(
        states,
        dict(zip(cells.terms, estimate.coefficients, strict=True)),
        covariance={"terms": list(cells.terms), "matrix": ((matrix + matrix.T) / 2).tolist()},
        **notes,
    )


def _ranges(rows: pd.DataFrame, states: Sequence[str]) -> dict[str, list[float]]:
    seen = {"u": rows["u"]} if "u" in rows else {}
    if f"n_{states[0]}" in rows:
        seen["degree"] = sum(rows[f"n_{state}"] for state in states)
    return {name: values.agg(["min", "max"]).tolist() for name, values in seen.items()}


def _provenance(log: Log, rows: pd.DataFrame, cells: Cells) -> dict[str, Any]:
    manifest = log.manifest or {}
    about = {
        "log": PurePath(origin(rows)).name,
        "model": manifest.get("model"),
        "control": manifest.get("control"),
        "runs": len(log.runs),
        "transitions": float(rows["weight"].sum()) if "weight" in rows else len(rows),
        "prompts": cells.prompts,
        "version": metadata.version("llm-meanfield"),
    }
    return {key: value for key, value in about.items() if value is not None}
