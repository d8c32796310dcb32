"""Coordinates that make the posterior of that model round, so that a sampler needs few steps.

Given the parameters, questions are independent. So the information is an arrow: a small dense
corner, and a block for each question, which cost little to factor.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from meanfield.inference.cells import summing
from meanfield.inference.likelihood import loglik
from meanfield.inference.options.model import (
    TAILS,
    CellBlocks,
    OptionData,
    effects_of,
    utilities_of,
)
from meanfield.kernels.choice import probabilities
from meanfield.kernels.devices import compiled
from meanfield.kernels.tracing import Numbers, stored

AT_ONCE = 128
"""CellBlocks whose derivatives are written out together."""

# A loading ranges about so much further than any one draw of the questions' numbers allows.
_FURTHER = 3.0


class Position(NamedTuple):
    parameters: Float[Numbers, " parameter"]
    normal: Float[Numbers, "question effect"]


class Information(NamedTuple):
    """The likelihood's, between the parameters and each question's numbers.

    Attributes:
        across, own: Expected, as `corner` is, so that the whole is never negative.
        observed: `across`, with the part that comes from the residuals.
    """

    corner: Float[Numbers, "parameter parameter"]
    across: Float[Numbers, "question effect parameter"]
    own: Float[Numbers, "question effect effect"]
    observed: Float[Numbers, "question effect parameter"]


class Coordinates(NamedTuple):
    """A point is `origin`, plus these matrices times its round coordinates."""

    origin: Position
    root: Float[np.ndarray, "parameter parameter"]
    follow: Float[np.ndarray, "question*effect parameter"]
    roots: Float[np.ndarray, "effect effect question"]

    def point(self, round_: Position) -> Position:
        change = self.root @ round_.parameters
        own = stored(self.follow @ change).reshape(round_.normal.shape)
        own += stored((self.roots * stored(round_.normal.T)).sum(1)).T
        return Position(self.origin.parameters + change, self.origin.normal + own)


def whitening(
    data: OptionData, origin: Position, at_draws: Information, at_mean: Information
) -> Coordinates:
    """The questions' numbers follow a loading as their mean does, or it could hardly move."""
    corner, across, own, _ = at_draws
    roots = np.linalg.inv(np.linalg.cholesky(own + np.eye(own.shape[1]))).mT
    covariance, is_loading = roots @ roots.mT, data.is_loading
    values, vectors = np.linalg.eigh(
        corner - np.tensordot(across, covariance @ across, ((0, 1), (0, 1)))
    )
    prior = np.diag((TAILS + 1) / (TAILS + 3) / np.asarray(data.scale, float) ** 2)
    # Round-off in a large corner could otherwise outweigh a weak prior.
    marginal = (vectors * values.clip(0)) @ vectors.T + prior
    order, root = np.argsort(is_loading, kind="stable"), np.empty_like(marginal)
    root[order] = np.linalg.inv(np.linalg.cholesky(marginal[np.ix_(order, order)])).T
    root[:, is_loading[order]] *= _FURTHER
    follow = -covariance @ np.where(is_loading, at_mean.observed, across)
    matrices = root, follow.reshape(-1, len(root)), np.moveaxis(roots, 0, -1)
    return Coordinates(origin, *(np.ascontiguousarray(x, np.float32) for x in matrices))


def information(data: OptionData, point: Position) -> Information:
    blocks, (parameters, normal) = jax.device_get((data.blocks, point))
    (questions, effects), size = normal.shape, len(parameters)
    corner, rows = np.zeros((size, size)), np.zeros((questions, effects, 2 * size + effects))
    for start in range(0, np.count_nonzero(blocks.chosen.any((0, 1))), AT_ONCE):
        some = CellBlocks(*(x[..., start : start + AT_ONCE] for x in blocks))
        found = compiled(_derivatives)(
            data._replace(blocks=some), parameters, normal[some.question]
        )
        slopes, chances, residual = map(np.asarray, found)
        roots = slopes - np.einsum("pocb,ocb->pcb", slopes, chances)[:, None]
        roots *= np.sqrt(chances * some.chosen.sum(0))
        flat, by_block = roots[:size].reshape(size, -1), roots.reshape(-1, AT_ONCE).T.copy()
        by_block = by_block.reshape(AT_ONCE, len(roots), -1)
        corner += flat @ flat.T
        each = np.dstack([by_block[:, size:] @ by_block.mT, residual]).reshape(AT_ONCE, -1)
        asked, place = np.unique(some.question, return_inverse=True)
        rows[asked] += (summing(place, len(asked)) @ each).reshape(len(asked), effects, -1)
    across, own, residual = np.split(rows, [size, size + effects], -1)
    return Information(corner, across, own, across - residual)


def _derivatives(data: OptionData, parameters: Array, normal: Array) -> tuple[Numbers, ...]:
    """The utilities' slopes, the chances, and each block's part of `observed` from the residuals.

    Their products are left to NumPy, since XLA would compute the slopes anew within each.
    """
    size, chosen = len(parameters), data.blocks.chosen

    def found(change: Array) -> Array:
        # No two questions share a cell, so one change to all of them gives each one's derivative.
        moved = parameters + change[:size]
        return utilities_of(data, moved, effects_of(data, moved, normal + change[size:]))

    here, along = jax.linearize(found, jnp.zeros(size + normal.shape[1]))
    slopes = jax.vmap(along)(jnp.eye(size + normal.shape[1]))
    score = jax.grad(lambda own: loglik(utilities_of(data, parameters, own), chosen).sum())(
        effects_of(data, parameters, normal)
    )
    by_normal = jax.grad(lambda *point: jnp.vdot(effects_of(data, *point), score), 1)
    return slopes, probabilities(here), jax.jacfwd(by_normal)(parameters, normal)
