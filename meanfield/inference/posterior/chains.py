"""numpyro's No-U-Turn sampler on the whitened model, compiled once for each shape of log."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import numpy as np
from jaxtyping import Array, Float
from numpyro.infer import MCMC, NUTS, init_to_value

from meanfield.data.progress import Progress
from meanfield.inference.posterior.whitening import Sites, Target, place, whitened_model
from meanfield.kernels.devices import chosen_device, on_cpu
from meanfield.kernels.tracing import float64

_RETRIES = 2
# After a divergence the odds of acceptance are raised this many times, which shortens the steps.
_CAUTION = 4
# What NUTS reports of each draw, by ArviZ's name and then numpyro's.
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
    with float64(), on_cpu():
        device = chosen_device()
        compiled = _chain.lower(target, positions[0], 0, acceptance, warmup, length).compile()

    def run(position: np.ndarray, seed: int) -> tuple[np.ndarray, Sites, Statistics]:
        with float64(), jax.default_device(device):
            return jax.tree.map(np.asarray, compiled(target, position, seed, acceptance))

    while True:
        found = []
        progress(0, chains)
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            for one in threads.map(run, positions, rng.integers(2**31, size=chains).tolist()):
                found.append(one)
                progress(len(found), chains)
        positions, sites, statistics = jax.tree.map(lambda *x: np.stack(x), *found)
        if statistics["diverging"].any() and retries:
            retries -= 1
            acceptance = _CAUTION * acceptance / (1 + (_CAUTION - 1) * acceptance)
        else:
            yield sites, statistics


@partial(jax.jit, static_argnames=("warmup", "length"))
def _chain(
    target: Target,
    start: Float[Array, " size"],
    seed: int,
    acceptance: float,
    warmup: int,
    length: int,
) -> tuple[Array, Sites, dict[str, Array]]:
    """Where one chain ends, its draws, and what NUTS reports of them."""
    nuts = NUTS(
        whitened_model,
        step_size=0.5,
        target_accept_prob=acceptance,
        init_strategy=init_to_value(values={"position": start}),
    )
    mcmc = MCMC(nuts, num_warmup=warmup, num_samples=length, progress_bar=False)
    mcmc.run(jax.random.key(seed), target, extra_fields=tuple(_FIELDS.values()))
    positions, reported = mcmc.get_samples()["position"], mcmc.get_extra_fields()
    sites = jax.lax.map(lambda position: place(position, target)[0], positions)
    return positions[-1], sites, {name: reported[field] for name, field in _FIELDS.items()}
