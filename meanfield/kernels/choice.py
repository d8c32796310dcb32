"""From utilities to the probability of each choice, in NumPy or JAX.

Sums over a few states are spelt out term by term: XLA fuses those, and not a short reduction.
"""

from collections.abc import Sequence
from functools import reduce

import jax
import numpy as np
from jaxtyping import Float

from meanfield.kernels.tracing import Numbers, library

FEW_STATES = 4


def probabilities(utilities: Float[Numbers, "..."], axis: int = 0) -> Float[Numbers, "..."]:
    """The softmax over the states, which lie along `axis`."""
    _, weights, total = _weights(utilities, axis)
    return weights * (1 / total)


def log_probabilities(utilities: Float[Numbers, "..."], axis: int = 0) -> Float[Numbers, "..."]:
    """The logarithm of `probabilities`, which stays finite where they underflow."""
    relative, _, total = _weights(utilities, axis)
    return relative - library(utilities).log(total)


def nested_utilities(
    utilities: Float[Numbers, "state ..."], nests: Sequence[Sequence[int]], mu: Sequence[Numbers]
) -> Float[Numbers, "state ..."]:
    """Utilities whose softmax is a nested logit: the nest's worth plus log P(state | nest)."""
    xp, found = library(utilities, mu), list(utilities)
    for members, scale in zip(nests, mu, strict=True):
        total = reduce(xp.logaddexp, [scale * utilities[state] for state in members])
        for state in members:
            found[state] = total / scale + (scale * utilities[state] - total)
    return xp.stack(found)


def _weights(utilities: Numbers, axis: int) -> tuple[Numbers, Numbers, Numbers]:
    """The utilities less the highest, their exponentials, and the sum of those."""
    xp, states = library(utilities), utilities.shape[axis]
    fixed = utilities if xp is np else jax.lax.stop_gradient(utilities)
    if states > FEW_STATES:
        weights = xp.exp(relative := utilities - fixed.max(axis, keepdims=True))
        return relative, weights, weights.sum(axis, keepdims=True)
    relative = utilities - reduce(xp.maximum, xp.split(fixed, states, axis))
    weights = xp.exp(relative)
    return relative, weights, reduce(xp.add, xp.split(weights, states, axis))
