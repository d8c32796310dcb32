"""The logit over real options, as a numpyro model."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, Bool, Float, Int
from numpyro.distributions import Normal, StudentT

from meanfield.inference.likelihood import loglik
from meanfield.kernels.option_terms import Features, Tables, Weights, utilities
from meanfield.kernels.tracing import stored

TAILS = 4.0
"""The degrees of freedom of every parameter's prior."""


class CellBlocks(NamedTuple):
    """Cells, in short blocks that each belong to one question, so that they share its effects."""

    pulls: Float[np.ndarray, "pull option cell block"]
    conditions: Float[np.ndarray, "condition cell block"]
    speakers: Float[np.ndarray, "2 cell block"]
    barred: Float[np.ndarray, "option 1 block"]
    chosen: Float[np.ndarray, "option cell block"]
    question: Int[np.ndarray, " block"]


class OptionData(NamedTuple):
    """What the model is given. Its parameters are the terms' coefficients, and the loadings.

    Attributes:
        is_share: As in `Features`.
        places: Where each parameter goes among the coefficients.
        loadings: Where each goes among the weights of a question's standard normal numbers: each
            effect's own, and for a move, that of the same option as a first answer.
        centre, scale: Of each parameter's prior.
    """

    blocks: CellBlocks
    is_share: Bool[np.ndarray, " pull"]
    places: Tables
    loadings: Float[np.ndarray, "2 effect parameter"]
    centre: Float[np.ndarray, " parameter"]
    scale: Float[np.ndarray, " parameter"]

    @property
    def is_loading(self) -> Bool[np.ndarray, " parameter"]:
        return np.count_nonzero(np.asarray(self.loadings), (0, 1)) > 0


def model(data: OptionData, questions: int) -> None:
    parameters = numpyro.sample("parameters", StudentT(TAILS, data.centre, data.scale))
    normal = numpyro.sample("normal", Normal().expand([questions, data.loadings.shape[1]]))
    effects = effects_of(data, parameters, normal)[:, data.blocks.question]
    found = utilities_of(data, parameters, effects)
    numpyro.factor("answers", stored(loglik(stored(found), data.blocks.chosen).sum(0)).sum())


def effects_of(
    data: OptionData,
    parameters: Float[Array, " parameter"],
    normal: Float[Array, "question effect"],
) -> Float[Array, "effect question"]:
    """A move's effects are partly the first answer's and partly their own, so both are learnt."""
    own, shared = (data.loadings @ parameters)[..., None]
    return own * normal.T + shared * jnp.roll(normal.T, len(data.blocks.barred), 0)


def utilities_of(
    data: OptionData, parameters: Float[Array, " parameter"], effects: Float[Array, "effect block"]
) -> Float[Array, "option cell block"]:
    blocks, tables = data.blocks, Tables(*(places @ parameters for places in data.places))
    linear = (jnp.tensordot(table, blocks.conditions, 1) for table in tables[:2])
    # With a copy for each block, gradients are first summed within blocks, which XLA vectorises.
    by_block = (stored(table[..., None, None] + jnp.zeros_like(effects[0])) for table in tables[2:])
    weights = Weights(*linear, *by_block)
    features = Features(data.is_share, *blocks[:3])
    return utilities(weights, effects[:, None], features) + blocks.barred
