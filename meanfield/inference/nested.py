"""Fitting a nested logit by maximum likelihood."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.special import log_softmax

from meanfield.data.errors import InputError, notice
from meanfield.data.log import Log
from meanfield.inference.cells import Cells
from meanfield.inference.design import design
from meanfield.inference.extended import Extension
from meanfield.inference.likelihood import Quadratic, maximise
from meanfield.inference.result import Fit
from meanfield.kernels.nested import Nested, Nests, as_nests

_LARGEST_MU = 100.0
_STEP = 1e-6


def fit_nested(
    log: Log, terms: Sequence[str] | None = None, *, nests: Nests, probabilities: bool = True
) -> Fit:
    """Fit the coefficients and each nest's μ ≥ 1, pooling any questions.

    Args:
        log, terms, probabilities: As for `fit`.
        nests: The groups of similar states: `{"name": [states]}`, or a list of lists.
    """
    plan = design(log, terms, effects="none", probabilities=probabilities)
    named = as_nests(nests, log.states)
    members = [[log.states.index(state) for state in nest] for nest in named.values()]
    logit = Extension.of(plan, len(named))
    cells, size = logit.cells, len(logit.coefficients)
    _require_evidence(logit, members, list(named))

    # 1/μ runs between its bounds as cos² of an angle, so a maximum on a bound is an ordinary one.
    def unfolded(y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        span, angle = 1 - 1 / _LARGEST_MU, y[size:]
        mu = 1 / (1 - span * np.sin(angle) ** 2)
        slope = span * np.sin(2 * angle) * mu**2
        bend = 2 * span * np.cos(2 * angle) * mu**2 + 2 * slope**2 / mu
        return np.append(y[:size], mu), np.append(np.ones(size), slope), np.append([0] * size, bend)

    def objective(y: np.ndarray) -> Quadratic:
        x, slope, bend = unfolded(y)
        at = _loglik(cells, members, x).with_prior(x, logit.prior)
        information = at.information * np.outer(slope, slope) - np.diag(at.gradient * bend)
        return Quadratic(at.value, at.gradient * slope, information)

    start = np.append(logit.coefficients, np.full(len(named), 0.4))
    x = unfolded(maximise(objective, start, tolerance=logit.tolerance)[0])[0]
    held = _on_bounds(x[size:], list(named))
    x[size:] = np.where(held, x[size:].round(), x[size:])
    scores = cells.clusters @ _scores(cells, members, x).reshape(cells.chosen.size, -1)
    form = Nested(log.states, dict.fromkeys(cells.terms, 0), nests=named, mu=1)
    return logit.result(form, x, _loglik(cells, members, x), scores, least=1, held=held)


def _log_chances(
    point: Float[np.ndarray, "cell state+nest"], members: Sequence[list[int]]
) -> tuple[Float[np.ndarray, "cell state"], Float[np.ndarray, "cell state state+nest"]]:
    """log κ at the utilities v and then the μ in `point`, and its derivatives by both."""
    k = point.shape[1] - len(members)
    v, eye = point[:, :k], np.eye(k, point.shape[1])
    # log κ_j is the log-softmax of w_j = I_m + log P(j | m), since exp(w) sums to exp(I) in a nest.
    w, slopes = v.copy(), np.tile(eye, (len(v), 1, 1))
    for m, nest in enumerate(members):
        mu = point[:, k + m, None]
        gaps = v[:, nest] - v[:, nest].max(1, keepdims=True)
        within = log_softmax(mu * gaps, axis=1)
        chances = np.exp(within)
        w[:, nest] = v[:, nest].max(1, keepdims=True) - within.max(1, keepdims=True) / mu + within
        mean = (chances @ eye[nest])[:, None]
        slopes[:, nest] = mean + mu[..., None] * (eye[nest] - mean)
        entropy = -(chances * within).sum(1, keepdims=True)
        slopes[:, nest, k + m] = (within + entropy) / mu - entropy / mu**2
    logs = log_softmax(w, axis=1)
    return logs, slopes - np.einsum("cs,csp->cp", np.exp(logs), slopes)[:, None]


def _point(cells: Cells, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's utilities and μ, and their derivatives [cell, state + nest, parameter]."""
    n, k, size = cells.features.shape
    nests = len(x) - size
    chain = np.zeros((n, k + nests, len(x)))
    chain[:, :k, :size], chain[:, k:, size:] = cells.features, np.eye(nests)
    return chain @ x + np.pad(cells.offset, [(0, 0), (0, nests)]), chain


def _loglik(cells: Cells, members: Sequence[list[int]], x: np.ndarray) -> Quadratic:
    """The gradient is exact. Curvature is its central difference, in the few numbers per cell."""
    point, chain = _point(cells, x)

    def gradient(point: np.ndarray) -> np.ndarray:
        return np.einsum("cs,csp->cp", cells.chosen, _log_chances(point, members)[1])

    steps = _STEP * np.eye(point.shape[1])
    curvature = np.stack([gradient(point - step) - gradient(point + step) for step in steps], 1)
    information = np.tensordot(chain, curvature @ chain, ((0, 1), (0, 1))) / (2 * _STEP)
    return Quadratic(
        float((cells.chosen * _log_chances(point, members)[0]).sum()),
        np.tensordot(gradient(point), chain, 2),
        (information + information.T) / 2,
    )


def _scores(cells: Cells, members: Sequence[list[int]], x: np.ndarray) -> np.ndarray:
    """The derivatives of log κ [cell, state, parameter]."""
    point, chain = _point(cells, x)
    return _log_chances(point, members)[1] @ chain


def _require_evidence(logit: Extension, members: Sequence[list[int]], names: list[str]) -> None:
    """Refuse a nest whose μ changes the chances only in ways that the coefficients can too."""
    x = np.append(logit.coefficients, np.full(len(names), 1.3))
    scores = _scores(logit.cells, members, x)[logit.cells.offset == 0]
    scores /= np.maximum(np.linalg.norm(scores, axis=0), 1e-9)
    for column, name in enumerate(names, len(logit.coefficients)):
        earlier, own = scores[:, :column], scores[:, column]
        if np.linalg.norm(own - earlier @ np.linalg.lstsq(earlier, own)[0]) < 1e-6:
            raise InputError(
                f'mu of the nest "{name}" cannot be told apart from the terms in this log. Add a '
                "term or data in which the appeal of its states varies, or fit a plain logit."
            )


def _on_bounds(mu: np.ndarray, names: list[str]) -> list[bool]:
    held = []
    for value, name in zip(mu, names, strict=True):
        held.append(not 1 + 1e-6 < value < _LARGEST_MU - 1e-2)
        if held[-1]:
            meaning = "no more alike than others" if value < 2 else "all but interchangeable"
            notice(
                f'mu of the nest "{name}" is at its bound of {value:.0f}, so it has no standard '
                f"error. In this log the nest's states are {meaning}."
            )
    return held
