"""The kernels that could have made a log."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from meanfield.data.errors import InputError, suggestion
from meanfield.data.logs import Log
from meanfield.data.tables import origin
from meanfield.data.tables.cells import label
from meanfield.inference import many_questions
from meanfield.inference.cells import Cells
from meanfield.inference.default_terms import main_terms
from meanfield.inference.design import CollapsedLog, cells_of, openings, stored_decisions
from meanfield.inference.habits import EARLIER, by_term, with_habits
from meanfield.inference.hierarchy import FewQuestions, ManyQuestions
from meanfield.inference.newton import threads_for
from meanfield.inference.questions import question_column, question_labels, report_hidden_questions
from meanfield.inference.selection import Candidates, Learnt, candidates, learn
from meanfield.kernels.ensemble import DRAWS, Ensemble
from meanfield.kernels.logit import Logit

_QUANTILES = 64


def learn_ensemble(
    log: Log,
    traits: Sequence[str],
    *,
    question: object = None,
    probabilities: bool = True,
    seed: int = 0,
) -> Ensemble:
    """Draws of a logit with as much detail as the log supports, for its questions or for one.

    Each draw is the mode for a Bayesian bootstrap of the log, under a prior whose centre is drawn
    from the prior. Where the posterior is normal this draws from it. Where something never
    happened it is far from normal, and this respects the wall that a normal would walk through.

    Args:
        log: From `read_log`.
        traits: The columns that the kernels may read.
        question: One of the log's questions. By default, questions like the log's.
        probabilities: Learn from the model's own probabilities, where the log has them.
        seed: Fixes the draws.
    """
    plan = _main_design(with_habits(log, None, "auto"), traits, probabilities)
    count = len(plan.questions)
    asked = np.ones(max(count, 1), bool) if question is None else _is_asked(plan, question)
    tried = candidates(plan, traits)
    learnt = learn(plan, tried, assumed=["main", "detail"])
    rng, size = np.random.default_rng(seed), _QUANTILES if count else 1
    ranks = (np.arange(size) + rng.random((DRAWS, 1))) / size
    with threads_for(len(learnt.mode)):
        draws = [_draw(learnt, asked, own, rng) for own in ranks]

    tables = map(np.concatenate, zip(*draws, strict=True))
    moves, *first = map(_uncentred, tried, learnt.model.parts, tables)
    plan = dataclasses.replace(plan, parts=[*learnt.model.parts])
    initial = Logit(log.states, first[0]) if plan.has_initial else None
    kernels = Logit(log.states, moves, initial=initial, **plan.notes())
    sampled = count if plan.are_many and question is None else None
    return Ensemble(kernels, np.full((DRAWS, size), 1 / size), sampled)


def _main_design(log: Log, traits: Sequence[str], probabilities: bool) -> CollapsedLog:
    """With a term for every value of a trait, so that the prior treats all alike."""
    moves, firsts = stored_decisions(log)
    states, questions = log.states, question_labels(moves)
    if not questions:
        report_hidden_questions(log)
    terms = [*main_terms(moves, states, traits), *[EARLIER] * (f"{EARLIER}[{states[0]}]" in moves)]
    parts = [cells_of(moves, terms, states, questions, probabilities)]
    if not parts[0].values.any():
        raise InputError(f"{origin(moves)} never offers a choice of states. Give more data.")
    if len(firsts := openings(log, firsts, parts[0], questions)):
        terms = main_terms(firsts, states, traits, social=False)
        parts.append(cells_of(firsts, terms, states, questions, probabilities))
    return CollapsedLog.of(log, moves, parts, questions)


def _draw(
    learnt: Learnt, asked: np.ndarray, ranks: np.ndarray, rng: np.random.Generator
) -> list[Float[np.ndarray, "member term"]]:
    """Each part's coefficients in one draw, at these quantiles of the questions asked."""
    model, prior, mode = learnt
    weights = rng.exponential(size=len(asked))
    if isinstance(model, FewQuestions):
        # The bootstrap is of the decisions, since the questions are too few.
        parts = [_bootstrapped(cells, rng) for cells in model.parts]
        x = dataclasses.replace(model, parts=parts).mode(prior, mode, prior.draw(rng))
        chosen = _quantiles(weights * asked, ranks)
        return [beta + effects[chosen] for beta, effects in model.by_term(x, 0)]

    # Each question has its own posterior, since real effects need not be normal.
    loglik = model.loglik.resampled(weights, mode)
    x = ManyQuestions(model.parts, loglik).mode(prior, mode, prior.draw(rng))
    betas, loadings, turn = many_questions.split(loglik, x)
    found = loglik.integrals(x)
    chances = ((weights * asked)[:, None] * found.weights).ravel()
    z = found.nodes.reshape(found.weights.size, -1) @ turn
    rising = np.argsort(z[:, 0])
    z = z[rising[_quantiles(chances[rising], ranks)]]
    return [
        beta + np.pad(z @ own.T, ((0, 0), (0, len(beta) - len(own))))
        for beta, own in zip(betas, loadings, strict=True)
    ]


def _is_asked(plan: CollapsedLog, question: object) -> np.ndarray:
    moves, name = plan.stored, label(question)
    column = question_column(moves)
    known = plan.questions or ([] if column is None else [moves[column].iloc[0]])
    if name not in known:
        raise InputError(f'the log has no question "{name}". {suggestion(name, known)}')
    return np.array(known) == name


def _uncentred(
    tried: Candidates, kept: Cells, table: Float[np.ndarray, "member term"]
) -> dict[str, np.ndarray]:
    """The coefficients in the log's own units."""
    terms = tried.cells.terms
    found = tried.centring[:, [terms.index(term) for term in kept.terms]] @ table.T
    return {term: values for term, values in by_term(tried.cells, found).items() if values.any()}


def _bootstrapped(cells: Cells, rng: np.random.Generator) -> Cells:
    """Rubin's bootstrap: each decision gets an exponential weight, and so does each prompt.

    The prompts' weights carry the dispersion already, so it adds no noise to the decisions.
    """
    chosen, dispersion = cells.chosen, cells.dispersion
    if cells.prompts is not None:
        chosen = (rng.exponential(size=cells.prompts) @ cells.clusters).reshape(chosen.shape)
    return dataclasses.replace(cells, chosen=rng.gamma(chosen * dispersion) / dispersion)


def _quantiles(weights: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    cumulative = weights.cumsum()
    return np.searchsorted(cumulative, ranks * cumulative[-1], side="right")
