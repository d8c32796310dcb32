"""Few questions with much data on each: every question gets its own coefficients.

Question q has β + b_q, and each term's effects b are normal with a spread that is estimated too.
So β is the median question's, its error reflects how few questions there were, and a term that
does not vary within a question is still fitted from the differences between them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from meanfield.data.errors import at_most
from meanfield.inference.cells import Cells
from meanfield.inference.likelihood import cluster_scores, separate_logliks
from meanfield.inference.newton import Quadratic, inverse, maximise
from meanfield.inference.shrinkage import Prior
from meanfield.inference.uncertainty import LogitEstimate

FEW_QUESTIONS = 30
MUCH_DATA = 200
# Newton's method takes the cube of this.
_MOST_EFFECTS = 6000
_LEAST_SPREAD = 0.01
_ROUNDS, _PRECISION = 5, 0.01


class OwnCoefficients(NamedTuple):
    """The median question's estimate, with two kinds of error, and what each question adds.

    Attributes:
        of_any: With the errors of β, for questions that are a sample of others.
        of_these: With those of β plus the mean effect, for when only these questions matter.
    """

    of_any: LogitEstimate
    of_these: LogitEstimate
    effects: Float[np.ndarray, "question term"]


def are_few(cells: Cells, questions: int) -> bool:
    """Whether each question has the data for coefficients of its own. Refuses too many of them."""
    sizes = np.bincount(cells.question, cells.chosen.sum(1))
    if questions > FEW_QUESTIONS or np.median(sizes) < MUCH_DATA:
        return False
    what = "Questions × terms, where each question has its own coefficients"
    at_most(questions * len(cells.terms), _MOST_EFFECTS, what, "Use fewer terms, traits or states.")
    return True


def joint_loglik(questions: Sequence[Cells], x: np.ndarray, moved: np.ndarray) -> Quadratic:
    """Of β, followed by each question's effects on the terms at the places `moved`."""
    p = len(questions[0].terms)
    betas = np.tile(x[:p], (len(questions), 1))
    betas[:, moved] += x[p:].reshape(len(questions), -1)
    value, gradient, information = np.zeros(()), np.zeros(len(x)), np.zeros((len(x), len(x)))
    terms = np.concatenate([np.arange(p), moved])
    for q, own in enumerate(separate_logliks(questions, betas)):
        both = np.concatenate([np.arange(p), p + q * len(moved) + np.arange(len(moved))])
        value += own.value
        gradient[both] += own.gradient[terms]
        information[np.ix_(both, both)] += own.information[np.ix_(terms, terms)]
    return Quadratic(value, gradient, information)


def fit_few(
    cells: Cells, start: np.ndarray, precision: np.ndarray, of_effects: np.ndarray, count: int
) -> OwnCoefficients:
    """Take turns to find the mode and the spreads. β starts at `start`, under `precision`.

    `of_effects` is the precision of each term's effects: 0 to learn it, and infinite for none.
    """
    questions, p = [cells.of_question(q) for q in range(count)], len(start)
    moved = np.flatnonzero(np.isfinite(of_effects))
    # β is one family, whose scales give it its prior. Each term's effects are another.
    family = np.append(np.zeros(p, int), np.tile(1 + np.arange(len(moved)), count))
    scales = np.where(of_effects > 0, np.sqrt(of_effects), cells.scales())[moved]
    scale = np.append(np.sqrt(precision), np.tile(scales, count))
    is_learnt = np.append(False, of_effects[moved] == 0)
    spread, demanded = np.ones(len(is_learnt)), np.full(len(is_learnt), -np.inf)
    prior = Prior(family, scale, spread, is_learnt, demanded, _LEAST_SPREAD)

    def log_posterior(x: np.ndarray) -> Quadratic:
        return joint_loglik(questions, x, moved).with_prior(x, prior.precision)

    tolerance = 1e-11 * cells.chosen.sum()
    x, top = maximise(log_posterior, np.pad(start, (0, len(family) - p)), tolerance=tolerance)
    for _ in range(_ROUNDS):
        earlier, prior = prior, prior.learnt(joint_loglik(questions, x, moved), x, _PRECISION)
        x, top = maximise(log_posterior, x, tolerance=tolerance)
        if prior.is_near(earlier.spread, _PRECISION):
            break

    placed = np.eye(p)[:, moved]
    beta, effects = x[:p], x[p:].reshape(count, -1) @ placed.T
    scores = [cluster_scores(own, beta + b) for own, b in zip(questions, effects, strict=True)]
    value = top.value + prior.precision @ x**2 / 2
    covariance = inverse(top.information)
    by_cluster = np.hstack([sum(scores), *(own[:, moved] for own in scores)])

    def estimate(part_of_each_effect: float) -> LogitEstimate:
        wanted = np.hstack([np.eye(p), *[part_of_each_effect * placed] * count])
        return LogitEstimate.of(beta, covariance, prior.precision, by_cluster, value, wanted)

    return OwnCoefficients(estimate(0), estimate(1 / count), effects)
