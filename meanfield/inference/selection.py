"""Learning which families of the default terms a log demands, and how far to shrink each."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import xlogy

from meanfield.inference.cells import Cells
from meanfield.inference.columns import is_amount
from meanfield.inference.default_terms import Family, Role, families, study_traits
from meanfield.inference.design import CollapsedLog, Shrunk, cells_of, openings, stored_decisions
from meanfield.inference.habits import EARLIER
from meanfield.inference.hierarchy import FewQuestions, Hierarchy, ManyQuestions, Parameters
from meanfield.inference.newton import Quadratic, inverse, threads_for
from meanfield.inference.pooled import PRIOR_SD
from meanfield.inference.questions import question_column
from meanfield.inference.shrinkage import NOTHING, Prior

# Each step of Newton's method costs a part's cells × states × the square of its terms.
_MOST_DETAIL, _MOST_TERMS, _MOST_WORK = 120, 560, 2e10
# In units of utility. A few data cannot show that a family is nothing, only that it is small.
_LEAST_SPREAD = 0.25
# A family must reach odds of 20 to 1. However long the log, each of its terms must also gain so
# many nats on each decision, which is to move its probabilities by under one point.
_LOG_ODDS, _LEAST_GAIN = 3.0, 1e-4
# With more, it is the least gain that decides, so a fit chooses its families on a sample.
_ENOUGH_CELLS, _ENOUGH_QUESTIONS = 20_000, 100
_MOST_STATES = 4
_ROUNDS = 12


class Candidates(NamedTuple):
    """A part's cells with every term to try, and the families that those are in.

    Attributes:
        centring: Each term as a sum of them all, once u and numeric traits are centred, so that
            no prior depends on where their zero lies.
    """

    cells: Cells
    families: list[Family]
    centring: Float[np.ndarray, "term centred"]


class Learnt(NamedTuple):
    """The likelihood of the centred terms that are kept, with their prior and their mode."""

    model: Hierarchy
    prior: Prior
    mode: Float[np.ndarray, " parameter"]


def with_demanded(plan: CollapsedLog, least_gain: float = _LEAST_GAIN) -> CollapsedLog:
    """A design of the main terms, with any further families that the log demands."""
    if _is_rough(plan):
        return plan
    sample = _sample(plan)
    # Beside terms in the number heard, a table's `share` would no longer read as its conformity.
    tried = candidates(sample, study_traits(plan.log), sizes=plan.log.manifest is not None)
    if all(len(part.families) == 1 for part in tried):
        return plan
    model, prior, _ = learn(sample, tried, ["main"], least_gain)
    if all(main.terms == kept.terms for main, kept in zip(plan.parts, model.parts, strict=True)):
        return plan
    parts, shrunk = [], []
    pieces = plan.parts, _rows(plan), model.parts, model.by_term(prior.precision, np.inf)
    for main, rows, kept, (means, effects) in zip(*pieces, strict=True):
        is_shrunk = ~np.isin(kept.terms, main.terms)
        shrunk.append(Shrunk(means * is_shrunk, np.where(is_shrunk, effects[0], 0)))
        parts.append(_collapsed(plan, main, rows, kept.terms).tempered(kept.dispersion))
    return dataclasses.replace(plan, parts=parts, shrunk=shrunk)


def candidates(
    plan: CollapsedLog, traits: Sequence[str], *, sizes: bool = True
) -> list[Candidates]:
    """For each part of a design of the main terms, as many families as there is room for."""
    moves, found = plan.stored, []
    amounts = [name for name in ("u", *traits) if name in moves and is_amount(moves[name])]
    centres = {name: float(moves[name].mean()) for name in amounts}
    for i, (main, rows) in enumerate(zip(plan.parts, _rows(plan), strict=True)):
        own = [Family("main", tuple(term for term in main.terms if term != EARLIER))]
        own += [Family("optional", (EARLIER,))] * (EARLIER in main.terms)
        terms = [term for family in own for term in family.terms]
        size = min(len(main.chosen), len(rows)) * len(plan.log.states)
        room = min(_MOST_DETAIL if _is_rough(plan) else _MOST_TERMS, np.sqrt(_MOST_WORK / size))
        for family in families(rows, plan.log.states, traits, social=not i, sizes=sizes):
            most = min(room, _MOST_DETAIL) if family.role == "detail" else room
            if len(terms) + len(family.terms) <= most:
                own.append(family)
                terms += family.terms
        found.append(
            Candidates(_collapsed(plan, main, rows, terms), own, _centring(terms, centres))
        )
    return found


def learn(
    plan: CollapsedLog,
    tried: Sequence[Candidates],
    assumed: Collection[Role],
    least_gain: float = _LEAST_GAIN,
) -> Learnt:
    """Take turns to find the mode, and the families and spreads that make the data likeliest.

    Families with an `assumed` role are kept whatever the data say.
    """
    kind = ManyQuestions if plan.are_many else FewQuestions
    parts = [
        dataclasses.replace(cells, values=np.tensordot(cells.values, centring, 1))
        for cells, _, centring in tried
    ]
    whole, parameters = kind.of(parts, [part.families for part in tried], len(plan.questions))
    prior = _first_prior(parameters, tried, assumed, least_gain)
    gains, start = prior.demanded, np.concatenate([own.start for own in parameters])
    x, dispersion, is_settled, has_left = start, 1.0, False, np.zeros(len(gains), bool)
    with threads_for(int(prior.is_kept.sum())):
        for turn in range(_ROUNDS + 1):
            kept, earlier = prior.is_kept, prior
            # Without a family that the others leant on, the last mode can be a hopeless start.
            model, x = whole.only(kept, dispersion), np.array(start if x[~kept].any() else x)
            x[kept] = model.mode(prior.of(kept), x[kept])
            if is_settled or turn == _ROUNDS:
                break
            near = model.loglik(x[kept])
            change = max(_dispersion(model.parts, near, prior.of(kept)), 1 / dispersion)
            dispersion *= change
            prior = dataclasses.replace(prior, demanded=_LOG_ODDS + gains / dispersion)
            spread = prior.of(kept).learnt(near.times(1 / change), x[kept], 0.03).spread
            prior = dataclasses.replace(prior, spread=spread)
            if not kept.all():
                everything = whole.only(np.ones_like(kept), dispersion)
                prior = prior.with_demanded(everything.loglik(x), x)
            # Near a probability of 0 the two tests can disagree for ever. What returns, stays.
            has_left |= (earlier.spread > NOTHING) & (spread == NOTHING)
            gains = np.where(has_left & (prior.spread > NOTHING), -np.inf, gains)
            is_settled = prior.is_near(earlier.spread, 0.1) and abs(np.log(change)) < 0.2
    return Learnt(model, prior.of(kept), x[kept])


def _is_rough(plan: CollapsedLog) -> bool:
    """Whether the questions' effects are so many that their integral is rough, and slow."""
    return plan.are_many and len(plan.log.states) > _MOST_STATES


def _sample(plan: CollapsedLog) -> CollapsedLog:
    """With some of a long log's questions or rows. Its `parts` stay those of the whole."""
    every, moves = -(-len(plan.parts[0].chosen) // _ENOUGH_CELLS), plan.stored
    if plan.are_many:
        questions = plan.questions[:: max(min(every, len(plan.questions) // _ENOUGH_QUESTIONS), 1)]
        return dataclasses.replace(plan, questions=questions)
    return (
        dataclasses.replace(plan, stored=moves.sample(frac=1 / every, random_state=0))
        if every > 1
        else plan
    )


def _rows(plan: CollapsedLog) -> list[pd.DataFrame]:
    """Those of each part."""
    firsts = stored_decisions(plan.log, [*plan.stored])[1]
    firsts = openings(plan.log, firsts, plan.parts[0], plan.questions)
    tables = [plan.stored, firsts][: len(plan.parts)]
    if plan.are_many:
        return [rows[rows[question_column(rows)].isin(plan.questions)] for rows in tables]
    return tables


def _collapsed(plan: CollapsedLog, like: Cells, rows: pd.DataFrame, terms: Sequence[str]) -> Cells:
    return cells_of(rows, terms, plan.log.states, plan.questions, like.prompts is not None)


def _first_prior(
    parameters: Sequence[Parameters],
    tried: Sequence[Candidates],
    assumed: Collection[Role],
    least_gain: float,
) -> Prior:
    """With only the `assumed` families. Of the others it demands the least gain, and no odds."""
    family, groups = pd.factorize(pd.Series([one for own in parameters for one in own.group]))
    is_learnt = np.array([one.role != "main" or one.of_effects for one in groups])
    is_optional = np.array([one.role not in assumed for one in groups])
    spread = np.select([is_optional, is_learnt], [NOTHING, 1.0], PRIOR_SD)
    terms = np.array([len(tried[one.part].families[one.family].terms) for one in groups])
    decisions = np.array([tried[one.part].cells.chosen.sum() for one in groups])
    gains = np.where(is_optional, least_gain * terms * decisions, -np.inf)
    place = {one: i for i, one in enumerate(groups)}
    needs = {i: place[one._replace(of_effects=False)] for one, i in place.items() if one.of_effects}
    scale = np.concatenate([own.scale for own in parameters])
    return Prior(family, scale, spread, is_learnt, gains, _LEAST_SPREAD, needs)


def _dispersion(parts: Sequence[Cells], near: Quadratic, prior: Prior) -> float:
    """The deviance for each degree of freedom, if the cells count probabilities, and else 1.

    Probabilities have no sampling noise, and no terms fit them exactly. Counted in full, they
    would demand every family and leave none shrunk. Still, each prompt is worth one answer.
    """
    if any(cells.prompts is None for cells in parts):
        return 1.0
    best, freedom, worth = 0.0, 0.0, np.inf
    for cells in parts:
        count, states = cells.chosen.shape
        by_prompt = cells.clusters @ np.tile(np.eye(states), (count, 1))
        best += xlogy(by_prompt, by_prompt / by_prompt.sum(1, keepdims=True)).sum()
        freedom += len(by_prompt) * (states - 1)
        worth = min(worth, by_prompt.sum() / len(by_prompt))
    covariance = inverse(near.information + np.diag(prior.precision))
    freedom -= (1 - prior.precision * np.diag(covariance)).sum()
    return min(2 * float(best - near.value) / max(freedom, 1), worth)


def _centring(terms: Sequence[str], centres: dict[str, float]) -> np.ndarray:
    """a × (x − centre) is a × x, less centre × a, where a is a term too."""
    matrix = np.eye(len(terms))
    for name, centre in centres.items():
        for j, factors in enumerate(term.split("*") for term in terms):
            rest = "*".join(factor for factor in factors if factor != name)
            if name in factors and rest in terms:
                matrix[:, j] -= centre * matrix[:, terms.index(rest)]
    return matrix
