"""numpyro's No-U-Turn sampler on a whitened target, compiled once for each shape of log."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numpy as np
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.util import ParamInfo

from meanfield.inference.posterior.model import Latents
from meanfield.inference.posterior.whitening import Target, evaluate, place, potential
from meanfield.kernels.tracing import float64

# Chains return this often, to show progress and to let an interrupt through.
_BLOCK = 50
_RETRIES = 2

Progress = Callable[[float, float], None]
Statistics = dict[str, np.ndarray]
"""What NUTS reports of each draw, under ArviZ's names."""


class Chains:
    """Independent chains, which each call of `extend` carries on from where they stopped."""

    def __init__(
        self, target: Target, *, chains: int, warmup: int, acceptance: float, seed: int
    ) -> None:
        self._warmup, self._acceptance = warmup, acceptance
        self._first, self._retries = warmup, _RETRIES
        self._states: list[HMCState] = []
        self._records: list[Any] = []
        rng = np.random.default_rng(seed)
        with float64():
            self._target = jax.device_put(target)
            for key in map(jax.random.key, rng.integers(2**31, size=chains)):
                position = rng.uniform(-1.5, 1.5, target.size)
                (energy, _), gradient = evaluate(position, target)
                self._states.append(_begin(ParamInfo(position, energy, gradient), key, warmup))

    def extend(self, length: int, progress: Progress) -> tuple[Latents, Statistics]:
        """`length` steps of each chain after the warm-up, with the leading axes [chain, draw]."""
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            while (done := _BLOCK * len(self._records)) < self._first + length:
                progress(done, self._first + length)
                # One chain goes ahead at first, so that only one thread compiles.
                ahead = [] if done else [self._advance(self._states[0])]
                results = [*ahead, *threads.map(self._advance, self._states[len(ahead) :])]
                self._states, records = map(list, zip(*results, strict=True))
                self._records.append(jax.tree.map(lambda *x: np.stack(x), *records))
                counted = self._records[-1][1]["diverging"][:, max(self._first - done, 0) :]
                if counted.any() and self._retries:
                    self._start_again(done + _BLOCK)
        end = self._first + length
        progress(end, end)
        return jax.tree.map(lambda *x: np.hstack(x)[:, self._first : end], *self._records)

    def _start_again(self, first: int) -> None:
        """Give up the draws so far, and go on with shorter steps."""
        self._first, self._retries = first, self._retries - 1
        with float64():
            for i, state in enumerate(self._states):
                shorter = state.adapt_state._replace(step_size=state.adapt_state.step_size * 0.6)
                self._states[i] = state._replace(adapt_state=shorter)

    def _advance(self, state: HMCState) -> tuple[HMCState, Any]:
        with float64():
            state, record = _block(state, self._target, self._acceptance, self._warmup)
            return state, jax.tree.map(np.asarray, record)


def _nuts(
    start: ParamInfo, key: Any, target: Any, warmup: int, acceptance: Any
) -> tuple[HMCState, Callable[..., HMCState]]:
    begin, step = hmc(potential_fn_gen=lambda: lambda z: potential(z, target)[0], algo="NUTS")
    return begin(start, warmup, step_size=0.5, target_accept_prob=acceptance, rng_key=key), step


@partial(jax.jit, static_argnames="warmup")
def _begin(start: ParamInfo, key: Any, warmup: int) -> HMCState:
    # Given its potential and gradient, a start needs neither the target nor the acceptance.
    state = _nuts(start, key, None, warmup, 0.0)[0]
    # Weakly typed values would be strong after one block, and the next would compile again.
    return jax.tree.map(lambda x: x.astype(x.dtype), state._replace(trajectory_length=None))


@partial(jax.jit, static_argnames="warmup")
def _block(state: HMCState, target: Target, acceptance: Any, warmup: int) -> tuple[HMCState, Any]:
    start = ParamInfo(state.z, state.potential_energy, state.z_grad)
    _, step = _nuts(start, state.rng_key, target, warmup, acceptance)

    def draw(state: HMCState, _: None) -> tuple[HMCState, Any]:
        state = step(state)
        statistics = {
            "diverging": state.diverging,
            "energy": state.energy,
            "n_steps": state.num_steps,
            "acceptance_rate": state.accept_prob,
            "step_size": state.adapt_state.step_size,
        }
        return state, (place(state.z, target)[0], statistics)

    return jax.lax.scan(draw, state, length=_BLOCK)
