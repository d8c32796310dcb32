"""The likelihood of agents' choices. Every fit maximises it, and the posterior samples it.

JAX differentiates it with respect to each cell's utilities. Those are linear in the coefficients
of every model here, so the rest is a product of matrices, and one compiled function serves logs
of all sizes, with any terms.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add

import jax
import numpy as np
from jaxtyping import Array, Float

from meanfield.inference.cells import Cells
from meanfield.inference.newton import Quadratic
from meanfield.kernels.choice import FEW_STATES, log_probabilities
from meanfield.kernels.tracing import Numbers, float64

CellLoglik = Callable[[Array, Array], Numbers]

# Cells are differentiated in blocks of one size, whose Hessians hold about this many numbers.
_BLOCK = 2**15
# So many numbers may be written out at once.
_AT_ONCE = 2**22


def loglik(
    utilities: Float[Numbers, "state *cell"], chosen: Float[Numbers, "state *cell"]
) -> Float[Numbers, "*cell"]:
    """Σ chosen × log softmax(utilities), for each cell."""
    each = chosen * log_probabilities(utilities)
    return each.sum(0) if len(each) > FEW_STATES else reduce(add, list(each))


def by_utility(
    utilities: Float[np.ndarray, "cell input"],
    chosen: Float[Numbers, "cell state"],
    function: CellLoglik = loglik,
) -> Quadratic:
    """Each cell's log-likelihood, with its derivatives by that cell's utilities."""
    cells, inputs = utilities.shape
    size = -(-_BLOCK // inputs**2)
    padded = np.zeros((inputs + chosen.shape[1], -(-max(cells, 1) // size) * size))
    padded[:inputs, :cells], padded[inputs:, :cells] = utilities.T, chosen.T
    with float64():
        blocks = [
            _differentiated(function, block[:inputs], block[inputs:])
            for block in np.split(padded, padded.shape[1] // size, axis=1)
        ]
    return Quadratic(*(np.concatenate(each, -1).T[:cells] for each in zip(*blocks, strict=True)))


def by_coefficient(each: Quadratic, features: Float[np.ndarray, "cell input term"]) -> Quadratic:
    """The sum over cells, whose utilities are `features` @ coefficients."""
    flat = features.reshape(each.gradient.size, features.shape[-1])
    weighted = (each.information @ features).reshape(flat.shape)
    return Quadratic(each.value.sum(), each.gradient.ravel() @ flat, flat.T @ weighted)


def pooled_loglik(cells: Cells, beta: np.ndarray) -> Quadratic:
    """The log-likelihood if all questions have the coefficients β."""
    return by_coefficient(by_utility(cells.utilities(beta), cells.pooled), cells.values)


def separate_logliks(
    sets: Sequence[Cells], betas: Float[np.ndarray, "set term"]
) -> list[Quadratic]:
    """`pooled_loglik` of each set of cells under its own β. Small sets share one block."""
    utilities = [cells.utilities(beta) for cells, beta in zip(sets, betas, strict=True)]
    each = by_utility(np.concatenate(utilities), np.concatenate([cells.pooled for cells in sets]))
    ends = np.cumsum([len(own) for own in utilities])[:-1]
    pieces = zip(sets, *(np.split(array, ends) for array in each), strict=True)
    return [by_coefficient(Quadratic(*own), cells.values) for cells, *own in pieces]


def cluster_scores(cells: Cells, beta: np.ndarray) -> Float[np.ndarray, "cluster term"]:
    """Each cluster's part of the gradient of `pooled_loglik`."""
    scores = choice_scores(cells.utilities(beta), cells.values, cells.chosen.shape[1])
    pieces = min(len(beta), -(-cells.chosen.size * len(beta) // _AT_ONCE))
    return np.hstack(
        [
            cells.clusters @ some[cells.situation].reshape(cells.chosen.size, some.shape[-1])
            for some in np.array_split(scores, max(pieces, 1), axis=-1)
        ]
    )


def choice_scores(
    utilities: Float[np.ndarray, "cell input"],
    features: Float[np.ndarray, "cell input term"],
    states: int,
    function: CellLoglik = loglik,
) -> Float[np.ndarray, "cell state term"]:
    """The gradient of each choice's log-probability."""
    choices = (np.broadcast_to(one, (len(utilities), states)) for one in np.eye(states))
    slopes = [by_utility(utilities, chosen, function).gradient for chosen in choices]
    return np.stack(slopes, axis=1) @ features


@partial(jax.jit, static_argnums=0)
def _differentiated(function: CellLoglik, utilities: Array, chosen: Array) -> tuple[Array, ...]:
    def one(utilities: Array, chosen: Array) -> tuple[Array, ...]:
        value, gradient = jax.value_and_grad(function)(utilities, chosen)
        return value, gradient, -jax.hessian(function)(utilities, chosen)

    # Cells come last, because the processor's vector units run along that axis.
    return jax.vmap(one, in_axes=-1, out_axes=-1)(utilities, chosen)
