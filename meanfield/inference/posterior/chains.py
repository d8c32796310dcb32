"""numpyro's Hamiltonian samplers on the whitened model."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import jax
import numpy as np
from jaxtyping import Array, Float
from numpyro.infer import HMC, MCMC, NUTS, init_to_value

from meanfield.data.progress import Progress
from meanfield.inference.posterior.whitening import Sites, Target, place, whitened_model
from meanfield.kernels.devices import chosen_device, compiled, on_cpu
from meanfield.kernels.tracing import float64

ACCEPTANCE = 0.85
_RETRIES, _LARGE = 2, 2500
# After a divergence the odds of acceptance are raised this many times, which shortens the steps.
_CAUTION = 4
# What the sampler reports of each draw, by ArviZ's name and then numpyro's.
_FIELDS = {
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "num_steps",
    "acceptance_rate": "accept_prob",
    "step_size": "adapt_state.step_size",
}

Statistics = dict[str, np.ndarray]


def stretches(
    target: Target,
    *,
    chains: int,
    warmup: int,
    length: int,
    acceptance: float,
    seed: int,
    progress: Progress,
) -> Iterator[tuple[Sites, Statistics]]:
    """One stretch [chain, draw] after another, each tuned anew from where the last ended."""
    rng, retries = np.random.default_rng(seed), _RETRIES
    positions = rng.uniform(-1.5, 1.5, (chains, target.size))
    with on_cpu():
        device = chosen_device()

    @cache
    def program(leaps: int | None) -> Callable:
        with float64(), jax.default_device(device):
            chain = compiled(_chain, static=("warmup", "length", "leaps"))
            return chain.lower(target, positions[0], 0, acceptance, warmup, length, leaps).compile()

    def run(
        chain: Callable, position: np.ndarray, seed: int
    ) -> tuple[np.ndarray, Sites, Statistics]:
        with float64(), jax.default_device(device):
            return jax.tree.map(np.asarray, chain(target, position, seed, acceptance))

    leaps = _first_leaps(target.size) if acceptance <= ACCEPTANCE else None
    while True:
        found, seeds = [], rng.integers(2**31, size=chains).tolist()
        progress(0, chains)
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            for one in threads.map(partial(run, program(leaps)), positions, seeds):
                found.append(one)
                progress(len(found), chains)
        positions, sites, statistics = jax.tree.map(lambda *x: np.stack(x), *found)
        leaps = None
        if statistics["diverging"].any() and retries:
            retries -= 1
            acceptance = _CAUTION * acceptance / (1 + (_CAUTION - 1) * acceptance)
        else:
            yield sites, statistics


def _first_leaps(size: int) -> int | None:
    """How long the first stretch's paths are, or None to let NUTS find out.

    A round posterior takes steps of about 1.4 / size^¼, and a path of length 1.8 forgets its
    start. NUTS would go on to between π and 2π, which in a large model is worth saving. Further
    stretches, which hard posteriors need, are always its own.
    """
    return round(1.8 / 1.4 * size**0.25) if size > _LARGE else None


def _chain(
    target: Target,
    start: Float[Array, " size"],
    seed: int,
    acceptance: float,
    warmup: int,
    length: int,
    leaps: int | None,
) -> tuple[Array, Sites, dict[str, Array]]:
    """Where one chain ends, its draws, and what the sampler reports of them."""
    sampler = partial(HMC, num_steps=leaps, trajectory_length=None) if leaps else NUTS
    kernel = sampler(
        whitened_model,
        step_size=0.5,
        target_accept_prob=acceptance,
        init_strategy=init_to_value(values={"position": start}),
    )
    mcmc = MCMC(kernel, num_warmup=warmup, num_samples=length, progress_bar=False)
    mcmc.run(jax.random.key(seed), target, extra_fields=tuple(_FIELDS.values()))
    positions, reported = mcmc.get_samples()["position"], mcmc.get_extra_fields()
    sites = jax.lax.map(lambda position: place(position, target)[0], positions)
    return positions[-1], sites, {name: reported[field] for name, field in _FIELDS.items()}
