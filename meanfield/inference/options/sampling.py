"""numpyro's Hamiltonian sampler on that model."""

import math

import jax
import numpy as np
from jaxtyping import Array, Float
from numpyro.infer.hmc import hmc
from numpyro.infer.util import ParamInfo, log_density

from meanfield.inference.options.coordinates import Coordinates, Position, information, whitening
from meanfield.inference.options.model import OptionData, effects_of, model
from meanfield.kernels.devices import compiled, on_cpu
from meanfield.kernels.options import DRAWS

# The steps after each new choice of coordinates. The draws are every few steps after the last.
_WARMUP = 8, 12, 16
# A small log leaves more uncertain, so it needs more steps for each draw, and they cost less.
_THINNING, _WORK = (2, 6), 150_000
_ACCEPTANCE, _LENGTH, _MOST_LEAPS = 0.85, 2.0, 48


def sample(
    data: OptionData, questions: int, seed: int
) -> tuple[Float[np.ndarray, "draw parameter"], Float[np.ndarray, "draw effect question"]]:
    """Draws of the parameters, and of the questions' effects."""
    thinning = int(np.clip(_WORK // data.blocks.chosen.size, *_THINNING))
    # Single precision is twice as fast, and its error is far below that of so few draws.
    with jax.enable_x64(False), on_cpu():
        data = jax.device_put(data)
        points = _chain(data, questions, DRAWS * thinning, np.random.default_rng(seed))
        # The draws are moved to the mean of the whole chain, which chance moves less than theirs.
        kept = points[::-thinning]
        shift = jax.tree.map(np.subtract, _mean(points), _mean(kept))
        kept = [jax.tree.map(np.add, point, shift) for point in kept]
        effects = [compiled(effects_of)(data, *point) for point in kept]
    return np.array([point.parameters for point in kept], float), np.array(effects, float)


def _chain(
    data: OptionData, questions: int, length: int, rng: np.random.Generator
) -> list[Position]:
    point = Position(data.centre, np.zeros((questions, data.loadings.shape[1]), np.float32))
    step, zero = 0.1, jax.tree.map(lambda x: np.zeros(x.shape, np.float32), point)
    # Until the questions' numbers have found their places, the loadings would wander through 0.
    held = data._replace(scale=np.where(data.is_loading, 1e-3, data.scale))
    at_draws = at_mean = information(data, point)
    advance = compiled(_advance)
    for stage, steps in enumerate((*_WARMUP, length)):
        target, is_warmup, points = data if stage else held, stage < len(_WARMUP), []
        coordinates = jax.device_put(whitening(target, point, at_draws, at_mean))
        # A step of no length, from an energy that any beats, finds the energy and its gradient.
        nowhere = ParamInfo(zero, np.float32("inf"), zero)
        state = advance(target, coordinates, nowhere, 1e-30, 1, 0)[0]
        for done in range(steps):
            # Steps of one size could fall in with an orbit.
            size, leaps = step * rng.uniform(0.7, 1.2), min(math.ceil(_LENGTH / step), _MOST_LEAPS)
            state, point, accepted = advance(
                target, coordinates, state, size, leaps, int(rng.integers(2**31))
            )
            points.append(point)
            if is_warmup or done < _WARMUP[0]:
                excess = np.nan_to_num(float(accepted)) - _ACCEPTANCE
                step *= math.exp(excess * 2 / (2 + done**0.5))
        if is_warmup:
            # The curvature at one draw is noisy, and that at the start is far off.
            here, at_mean = (information(data, x) for x in (point, _mean(points[steps // 4 :])))
            at_draws = jax.tree.map(lambda a, b: (a + b) / 2, at_draws, here) if stage else here
    return jax.device_get(points)


def _mean(points: list[Position]) -> Position:
    return jax.tree.map(lambda *values: np.mean(values, 0), *points)


def _advance(
    data: OptionData,
    coordinates: Coordinates,
    here: ParamInfo,
    step: float,
    leaps: int,
    seed: int,
) -> tuple[ParamInfo, Position, Array]:
    def energy(position: Position) -> Array:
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
