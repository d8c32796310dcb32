"""Many questions: one latent ease z ~ N(0, 1) each, integrated out by quadrature.

The ease adds `loading × z` to the utility of the first state (the right answer), with one
loading for first answers and another for transitions. Because both share z, right neighbours
no longer pass for conformity when they only mark an easy question.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.special import expit, log_expit, logsumexp, softmax

from meanfield.inference.cells import Cells
from meanfield.inference.likelihood import Estimate, Quadratic, inverse, maximise, sandwich
from meanfield.inference.pooled import PRIOR_SD

_FEWEST_NODES, _MOST_NODES = 32, 400
# Each question's grid ends where its posterior has fallen by this many powers of e.
_DEPTH = 20.0


class EaseFit(NamedTuple):
    """An estimate and a loading for each part, and each question's posterior mean ease."""

    estimates: list[Estimate]
    loadings: Float[np.ndarray, " part"]
    ease: Float[np.ndarray, " question"]


def fit_ease(
    parts: Sequence[Cells],
    starts: Sequence[np.ndarray],
    precisions: Sequence[np.ndarray],
    *,
    questions: int,
) -> EaseFit:
    """Fit transitions (the first part) and first answers (the second, if any) together.

    The parameters are each part's coefficients followed by its loading. The transitions'
    log-likelihood is conditional on the first answers, and in the input's own weights.
    """
    ends = np.cumsum([len(start) + 1 for start in starts])
    prior = np.concatenate([np.append(precision, PRIOR_SD**-2) for precision in precisions])

    split = partial(_split, parts, questions)
    unit = [1.0] * len(parts)
    x, top = maximise(
        lambda x: _marginal(split(x, unit))[0].with_prior(x, prior),
        np.concatenate([np.append(start, 1.0) for start in starts]),
        tolerance=1e-6 + 1e-12 * sum(cells.chosen.sum() for cells in parts),
    )
    _, scores, ease = _marginal(split(x, unit))
    covariance = inverse(top.information)
    misfit, from_prior = sandwich(covariance, scores), covariance * prior @ covariance
    as_logged = split(x, [1 / cells.worth for cells in parts])
    first = _evidence(as_logged[1:]) if len(parts) > 1 else 0.0
    logliks = [_evidence(as_logged) - first, first]
    estimates = []
    for cells, end, value in zip(parts, ends, logliks, strict=False):
        own = slice(end - 1 - len(cells.terms), end - 1)
        errors = covariance[own, own], from_prior[own, own]
        robust = None if misfit is None else misfit[own, own]
        estimates.append(Estimate(x[own], *errors, robust, value * cells.worth))
    # The likelihood cannot tell z from −z; a larger ease should mean an easier question.
    sign = 1 if x[ends - 1].sum() >= 0 else -1
    return EaseFit(estimates, sign * x[ends - 1], sign * ease)


def marginal(
    parts: Sequence[Cells], questions: int, x: np.ndarray, counts: np.ndarray | None = None
) -> Quadratic:
    """The log-likelihood with the ease integrated out, at parameters laid out as in `fit_ease`.

    Each question is taken `counts` times, by default once.
    """
    return _marginal(_split(parts, questions, x, [1.0] * len(parts)), counts)[0]


def eases(parts: Sequence[Cells], questions: int, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each question's posterior, as values of the ease and their chances [question, node]."""
    z, logs = _grid(_split(parts, questions, x, [1.0] * len(parts)))
    return z, softmax(logs, axis=1)


def _split(
    parts: Sequence[Cells], questions: int, x: np.ndarray, weights: Sequence[float]
) -> list["_Part"]:
    thetas = np.split(x, np.cumsum([len(cells.terms) + 1 for cells in parts])[:-1])
    triples = zip(parts, thetas, weights, strict=True)
    return [_Part(cells, theta, weight, questions) for cells, theta, weight in triples]


class _Part:
    """Cells at fixed parameters, as a function of the ease.

    Only the right answer's utility moves with z. So the likelihood is a binary logit (right or
    not), whose log-odds are `odds + loading × z`, times a logit among the rest that ignores z.
    """

    def __init__(self, cells: Cells, theta: np.ndarray, weight: float, questions: int) -> None:
        self.loading, self.question = theta[-1], cells.question
        chosen = weight * cells.chosen
        self.hits, self.total = chosen[:, :1], chosen.sum(1, keepdims=True)
        utility = np.tensordot(cells.features, theta[:-1], 1) + cells.offset
        others = utility[:, 1:]
        inclusive = logsumexp(others, axis=1, keepdims=True)
        self.odds = utility[:, :1] - inclusive
        self.other_chances = np.exp(others - inclusive)
        self.other_chosen = chosen[:, 1:]
        self.features = cells.features
        cell = np.arange(len(chosen))
        self.by_question = sparse.csr_array(
            (np.ones(len(cell)), (self.question, cell)), shape=(questions, len(cell))
        )
        self.constant = self.by_question @ (self.other_chosen * (others - inclusive)).sum(1)

    def along(self, z: np.ndarray) -> Float[np.ndarray, "3 question node"]:
        """The log-likelihood, its slope and minus its curvature in z."""
        odds = self.odds + self.loading * z[self.question]
        log_chance = log_expit(odds)
        chance = np.exp(log_chance)
        per_cell = (
            self.hits * log_chance + (self.total - self.hits) * (log_chance - odds),
            self.loading * (self.hits - self.total * chance),
            self.loading**2 * self.total * chance * (1 - chance),
        )
        return np.stack([self.by_question @ values for values in per_cell])

    def derivatives(self, z: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores at each node, [question, node, parameter], and the mean information."""
        others = self.features[:, 1:]
        mean = np.einsum("cs,cst->ct", self.other_chances, others)
        centred, lead = others - mean[:, None], self.features[:, 0] - mean
        z, weights = z[self.question], weights[self.question]
        chance = expit(self.odds + self.loading * z)
        surprise = self.hits - self.total * chance
        among_others = self.by_question @ np.einsum("cs,cst->ct", self.other_chosen, centred)
        scores = [self.by_question @ (surprise * column[:, None]) for column in lead.T]
        scores = [score + among_others[:, [t]] for t, score in enumerate(scores)]
        scores.append(self.by_question @ (surprise * z))

        variance = weights * self.total * chance * (1 - chance)
        misses = (weights * self.total * (1 - chance)).sum(1, keepdims=True) * self.other_chances
        flat = centred.reshape(misses.size, -1)
        main = lead.T * variance.sum(1) @ lead + flat.T * misses.ravel() @ flat
        cross = (variance * z).sum(1) @ lead
        information = np.block([[main, cross[:, None]], [cross, (variance * z**2).sum()]])
        return np.stack(scores, axis=-1), information


def _marginal(
    parts: Sequence[_Part], counts: np.ndarray | None = None
) -> tuple[Quadratic, np.ndarray, np.ndarray]:
    """The marginal log-likelihood, each question's score, and each question's mean ease."""
    z, logs = _grid(parts)
    chances = softmax(logs, axis=1)
    counts = np.ones(len(z)) if counts is None else counts
    weights = counts[:, None] * chances
    pairs = [part.derivatives(z, weights) for part in parts]
    at_nodes = np.concatenate([scores for scores, _ in pairs], axis=-1)
    scores = np.einsum("qn,qnp->qp", chances, at_nodes)
    # Louis's identity: the information with z known, less what not knowing it costs.
    spread = ((at_nodes - scores[:, None]) * np.sqrt(weights)[..., None]).reshape(z.size, -1)
    known = sparse.block_diag([information for _, information in pairs]).toarray()
    value = counts @ _by_question(parts, logs)
    return (
        Quadratic(value, counts @ scores, known - spread.T @ spread),
        scores,
        (chances * z).sum(1),
    )


def _evidence(parts: Sequence[_Part]) -> float:
    return float(_by_question(parts, _grid(parts)[1]).sum())


def _by_question(parts: Sequence[_Part], logs: np.ndarray) -> np.ndarray:
    return logsumexp(logs, axis=1) + sum(part.constant for part in parts)


def _grid(parts: Sequence[_Part]) -> tuple[np.ndarray, np.ndarray]:
    """Each question's nodes, and the logarithm of its integrand times the spacing there.

    An even grid over the posterior's whole width converges geometrically, even for the lopsided
    posterior of a question that everyone gets right, where Gauss-Hermite rules are slow.
    """

    def posterior(z: np.ndarray) -> np.ndarray:
        prior = np.stack([-(z**2 + np.log(2 * np.pi)) / 2, -z, np.ones_like(z)])
        return prior + sum(part.along(z) for part in parts)

    # The log-posterior is concave with curvature of at least 1, which brackets its mode.
    z = np.zeros((parts[0].by_question.shape[0], 1))
    peak, slope, curvature = posterior(z)
    low, high = np.minimum(slope, 0), np.maximum(slope, 0)
    for _ in range(200):
        if (slope**2 < 1e-4 * curvature).all():
            break
        z = z + (slope / curvature).clip((low - z) * 0.9, (high - z) * 0.9).clip(-2, 2)
        peak, slope, curvature = posterior(z)
        low, high = np.where(slope > 0, z, low), np.where(slope > 0, high, z)
    ends = z + np.sqrt(2 * _DEPTH / curvature) * [-1, 1]
    for _ in range(4):
        value, slope, _ = posterior(ends)
        ends = ends - (value - peak + _DEPTH) / slope
    # Nodes 0.6 apart in log-odds leave an error of about exp(−π² / 0.6), or 1e-7.
    steepest = max(abs(part.loading) for part in parts)
    count = int(np.clip(steepest * np.diff(ends).max() / 0.6, _FEWEST_NODES, _MOST_NODES))
    nodes = np.linspace(ends[:, 0], ends[:, 1], count, axis=1)
    return nodes, posterior(nodes)[0] + np.log(np.diff(ends) / (count - 1))
