"""Fitting a nested logit by maximum likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from meanfield.data.errors import InputError, notice
from meanfield.data.logs import Log
from meanfield.inference.cells import Cells
from meanfield.inference.design import design
from meanfield.inference.extended import Extension
from meanfield.inference.likelihood import (
    by_coefficient,
    by_utility,
    choice_scores,
    loglik,
)
from meanfield.inference.newton import Quadratic, maximise
from meanfield.inference.result import Fit
from meanfield.inference.selection import with_demanded
from meanfield.kernels.choice import nested_utilities
from meanfield.kernels.nested import Nested, Nests, as_nests
from meanfield.kernels.tracing import Numbers, library

_LARGEST_MU = 100.0


@dataclass(frozen=True)
class _NestedLoglik:
    """One cell's log-likelihood, from its utilities and then each nest's μ, or μ's angle."""

    nests: tuple[tuple[int, ...], ...]
    by_angle: bool = False

    def __call__(self, inputs: Float[Array, " input"], chosen: Float[Array, " state"]) -> Numbers:
        utilities, rest = jnp.split(inputs, [len(chosen)])
        mu = _unfolded(rest) if self.by_angle else rest
        return loglik(nested_utilities(utilities, self.nests, list(mu)), chosen)

    def total(self, cells: Cells, x: np.ndarray) -> Quadratic:
        """The log-likelihood of the coefficients and then the nests' parameters."""
        inputs, features = self._inputs(cells, x)
        return by_coefficient(by_utility(inputs, cells.pooled, self), features)

    def scores(self, cells: Cells, x: np.ndarray) -> Float[np.ndarray, "cell state parameter"]:
        return choice_scores(*self._inputs(cells, x), cells.chosen.shape[1], self)[cells.situation]

    def _inputs(self, cells: Cells, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each situation's inputs, and their derivatives by x."""
        count = len(self.nests)
        features = np.pad(cells.values, [(0, 0), (0, count), (0, count)])
        features[:, -count:, -count:] = np.eye(count)
        return features @ x + np.pad(cells.barred, [(0, 0), (0, count)]), features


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
    plan = with_demanded(plan) if terms is None else plan
    members = tuple(tuple(map(log.states.index, nest)) for nest in named.values())
    by_mu, by_angle = _NestedLoglik(members), _NestedLoglik(members, by_angle=True)
    logit = Extension.of(plan, len(named))
    cells, size = logit.cells, len(logit.coefficients)
    _require_evidence(logit, by_mu, list(named))

    x, _ = maximise(
        lambda x: by_angle.total(cells, x).with_prior(x, logit.prior),
        np.append(logit.coefficients, np.full(len(named), 0.4)),
        tolerance=logit.tolerance,
    )
    x[size:] = _unfolded(x[size:])
    held = _on_bounds(x[size:], list(named))
    x[size:] = np.where(held, x[size:].round(), x[size:])
    scores = cells.clusters @ by_mu.scores(cells, x).reshape(cells.chosen.size, -1)
    form = Nested(log.states, dict.fromkeys(cells.terms, 0), nests=named, mu=1)
    return logit.result(form, x, by_mu.total(cells, x), scores, least=1, held=held)


def _unfolded(angle: Numbers) -> Numbers:
    """1/μ runs between its bounds as cos² of an angle, so that a maximum on one is ordinary."""
    return 1 / (1 - (1 - 1 / _LARGEST_MU) * library(angle).sin(angle) ** 2)


def _require_evidence(logit: Extension, nested: _NestedLoglik, names: list[str]) -> None:
    """Refuse a nest whose μ changes the chances only in ways that the coefficients can too."""
    x = np.append(logit.coefficients, np.full(len(names), 1.3))
    scores = nested.scores(logit.cells, x)[logit.cells.offset == 0]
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
