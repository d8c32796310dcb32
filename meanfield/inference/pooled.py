"""One logit for all the rows, kept finite where the data make a choice certain."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from meanfield.inference.cells import Cells
from meanfield.inference.habits import by_term
from meanfield.inference.identification import is_redundant
from meanfield.inference.likelihood import cluster_scores, pooled_loglik
from meanfield.inference.newton import inverse, maximise
from meanfield.inference.uncertainty import LogitEstimate, report_separation
from meanfield.kernels.logit import Logit
from meanfield.kernels.terms import parse

PRIOR_SD = 5.0
"""In units of utility: odds of 150 to 1 are one standard deviation out."""


def fit_pooled(cells: Cells, ridge: np.ndarray | float = 0.0) -> tuple[LogitEstimate, np.ndarray]:
    """The maximum-likelihood estimate, and the precision of any prior that it needed.

    Terms whose estimate would be infinite (separation) or arbitrary (collinearity) get a weak
    prior. The rest get only the precision in `ridge`.
    """
    scales = cells.scales()
    weak = (scales / PRIOR_SD) ** 2
    precision = np.where(ridge, ridge, weak * is_redundant(cells))
    while True:
        beta, covariance, step = _climb(cells, precision)
        # At a finite maximum Newton's steps vanish. On the way to infinity they stay near one
        # unit of utility, however little they gain.
        moving = np.abs(step * scales) * (precision == 0)
        if moving.max() < 0.01:
            break
        runaway = moving > 0.05 * moving.max()
        precision[runaway] = weak[runaway]
    scores, value = cluster_scores(cells, beta), pooled_loglik(cells, beta).value
    return LogitEstimate.of(beta, covariance, precision, scores, value), precision


def fit_initial(
    states: Sequence[str], parts: Sequence[Cells], ridge: np.ndarray | float = 0.0
) -> Logit | None:
    """The first-answer rule, from a design's `parts`, if they include first answers."""
    if len(parts) < 2:
        return None
    estimate, prior = fit_pooled(parts[1], ridge)
    report_separation(parts[1], prior - ridge, "first answers")
    return as_logit(states, parts[1], estimate)


def as_logit(states: Sequence[str], cells: Cells, estimate: LogitEstimate, **notes: Any) -> Logit:
    """The kernel of an estimate, with its covariance."""
    coefficients = by_term(cells, estimate.coefficients)
    return Logit(states, coefficients, covariance=estimate.note(cells), **notes)


def ridge_precision(cells: Cells, ridge: float) -> np.ndarray:
    """The penalty ridge/2 × Σ (coefficient × its term's typical size)², sparing the intercepts."""
    is_slope = [any(factor.name != "to" for factor in parse(term)) for term in cells.terms]
    return ridge * cells.worth * cells.scales() ** 2 * is_slope


def _climb(cells: Cells, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The estimate, its covariance, and the step that Newton's method would take next."""
    beta, top = maximise(
        lambda x: pooled_loglik(cells, x).with_prior(x, precision),
        np.zeros(len(precision)),
        tolerance=1e-12 * cells.chosen.sum(),
    )
    covariance = inverse(top.information)
    return beta, covariance, covariance @ top.gradient
