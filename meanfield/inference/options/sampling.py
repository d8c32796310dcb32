"""numpyro's Hamiltonian sampler on that model, in coordinates that make its posterior round.

Given the parameters, questions are independent. So the information is an arrow: a small dense
corner, and a block for each question, which cost little to factor.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpyro.infer.hmc import hmc
from numpyro.infer.util import ParamInfo, log_density

from meanfield.inference.options.model import (
    TAILS,
    CellBlocks,
    OptionData,
    effects_of,
    model,
    utilities_of,
)
from meanfield.kernels.choice import probabilities
from meanfield.kernels.devices import on_cpu
from meanfield.kernels.options import DRAWS
from meanfield.kernels.tracing import Numbers

# The steps after each new choice of coordinates. The draws are every few steps after the last.
_WARMUP, _THINNING = (8, 12, 16), 2
_ACCEPTANCE, _LENGTH, _MOST_LEAPS = 0.85, 2.0, 48
AT_ONCE = 128
"""CellBlocks whose derivatives are written out together."""


class _Position(NamedTuple):
    parameters: Float[Numbers, " parameter"]
    normal: Float[Numbers, "question effect"]


class _Coordinates(NamedTuple):
    """A point is `origin`, plus these matrices times its round coordinates."""

    origin: _Position
    root: Float[np.ndarray, "parameter parameter"]
    follow: Float[np.ndarray, "question effect parameter"]
    roots: Float[np.ndarray, "question effect effect"]

    def point(self, round_: _Position) -> _Position:
        change = self.root @ round_.parameters
        own = self.follow @ change + jnp.einsum("qef,qf->qe", self.roots, round_.normal)
        return _Position(self.origin.parameters + change, self.origin.normal + own)


def sample(
    data: OptionData, questions: int, seed: int
) -> tuple[Float[np.ndarray, "draw parameter"], Float[np.ndarray, "draw effect question"]]:
    """Draws of the parameters, and of the questions' effects."""
    # Single precision is twice as fast, and its error is far below that of so few draws.
    with jax.enable_x64(False), on_cpu():
        data = jax.device_put(data)
        kept = [*_chain(data, questions, np.random.default_rng(seed))][::-_THINNING]
        effects = [_effects_of(data, *point) for point in kept]
    return np.array([point.parameters for point in kept], float), np.array(effects, float)


def _chain(data: OptionData, questions: int, rng: np.random.Generator) -> Iterator[_Position]:
    point = _Position(data.centre, np.zeros((questions, data.loadings.shape[1]), np.float32))
    step, zero = 0.1, jax.tree.map(lambda x: np.zeros(x.shape, np.float32), point)
    information, whole = None, data
    # Until the questions' numbers have found their places, the loadings would wander through 0.
    held = data._replace(
        scale=np.where(np.any(np.asarray(data.loadings), (0, 1)), 1e-3, data.scale)
    )
    for steps in (*_WARMUP, DRAWS * _THINNING):
        data = held if steps == _WARMUP[0] else whole
        # The curvature at one draw is noisy, and that at the start is far off.
        here = [np.asarray(x, float) for x in _information(data, point)]
        is_settled = information is not None and steps > _WARMUP[1]
        information = (
            jax.tree.map(lambda a, b: (a + b) / 2, information, here) if is_settled else here
        )
        coordinates = jax.device_put(_whitening(data, point, *information))
        # A step of no length, from an energy that any beats, finds the energy and its gradient.
        state = _advance(data, coordinates, ParamInfo(zero, np.float32("inf"), zero), 1e-30, 1, 0)[
            0
        ]
        for done in range(steps):
            # Steps of one size could fall in with an orbit.
            size, leaps = step * rng.uniform(0.7, 1.2), min(math.ceil(_LENGTH / step), _MOST_LEAPS)
            state, point, accepted = _advance(
                data, coordinates, state, size, leaps, int(rng.integers(2**31))
            )
            if steps in _WARMUP or done < _WARMUP[0]:
                step *= math.exp(
                    (np.nan_to_num(float(accepted)) - _ACCEPTANCE) * 2 / (2 + done**0.5)
                )
            if steps not in _WARMUP:
                yield point


@jax.jit
def _advance(
    data: OptionData,
    coordinates: _Coordinates,
    here: ParamInfo,
    step: float,
    leaps: int,
    seed: int,
) -> tuple[ParamInfo, _Position, Array]:
    def energy(position: _Position) -> Array:
        point = coordinates.point(position)
        return -log_density(model, (data, len(point.normal)), {}, point._asdict())[0]

    start, advance = hmc(energy, algo="HMC")
    fixed = {"adapt_step_size": False, "adapt_mass_matrix": False}
    key = jax.random.key(seed, impl="unsafe_rbg")
    state = advance(
        start(here, 0, step_size=step, trajectory_length=step * (leaps - 0.5), rng_key=key, **fixed)
    )
    there = ParamInfo(state.z, state.potential_energy, state.z_grad)
    return there, coordinates.point(state.z), state.accept_prob


_effects_of = jax.jit(effects_of)


def _information(data: OptionData, point: _Position) -> tuple[np.ndarray, np.ndarray]:
    """The likelihood's: between the parameters, and of each question's numbers with all."""
    blocks, (questions, effects) = jax.device_get(data.blocks), point.normal.shape
    normal, size = np.asarray(point.normal), len(point.parameters)
    corner, rows = np.zeros((size, size)), np.zeros((questions, effects, size + effects))
    for start in range(0, len(blocks.question), AT_ONCE):
        some = CellBlocks(*(x[..., start : start + AT_ONCE] for x in blocks))
        if some.chosen.any():
            found = _gauss_newton(
                data._replace(blocks=some), point.parameters, normal[some.question]
            )
            corner += np.asarray(found[0])
            np.add.at(rows, some.question, np.asarray(found[1]))
    return corner, rows


@jax.jit
def _gauss_newton(data: OptionData, parameters: Array, normal: Array) -> tuple[Array, Array]:
    def found(change: Array) -> Array:
        # No two questions share a cell, so one change to all of them gives each one's derivative.
        own, shared = jnp.split(change, [len(parameters)])
        moved = parameters + own
        return utilities_of(data, moved, effects_of(data, moved, normal + shared))

    size = len(parameters)
    here, along = jax.linearize(found, jnp.zeros(size + normal.shape[1]))
    slopes, chances = jax.vmap(along)(jnp.eye(size + normal.shape[1])), probabilities(here)
    mean = sum(slopes[:, i, None] * chance for i, chance in enumerate(chances))
    roots = (slopes - mean) * jnp.sqrt(chances * data.blocks.chosen.sum(0))
    own = roots[:size].reshape(size, -1)
    return own @ own.T, jnp.einsum("eocb,pocb->bep", roots[size:], roots)


def _whitening(
    data: OptionData, point: _Position, corner: np.ndarray, rows: np.ndarray
) -> _Coordinates:
    across, own = np.split(rows, [len(corner)], -1)
    roots = np.linalg.inv(np.linalg.cholesky(own + np.eye(own.shape[1]))).mT
    follow = -roots @ (roots.mT @ across)
    prior = np.diag((TAILS + 1) / (TAILS + 3) / np.asarray(data.scale, float) ** 2)
    values, vectors = np.linalg.eigh(corner + np.tensordot(across, follow, ((0, 1), (0, 1))))
    # Round-off in a large corner could otherwise outweigh a weak prior.
    marginal = (vectors * values.clip(0)) @ vectors.T + prior
    root = np.linalg.inv(np.linalg.cholesky(marginal)).T
    return _Coordinates(
        point, *(np.ascontiguousarray(x, np.float32) for x in (root, follow, roots))
    )
