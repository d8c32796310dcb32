"""Runs of the chain under one kernel, from their first states."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, UInt32

from meanfield.dynamics.process.bits import normal, random_bits
from meanfield.dynamics.process.chain import Chain
from meanfield.dynamics.process.choices import pick_by_weight
from meanfield.dynamics.process.rounds import in_rounds
from meanfield.dynamics.process.tallies import Tally, spelt_out
from meanfield.dynamics.process.turns import one_by_one
from meanfield.dynamics.setting import BatchMember

# Updates take their streams of random numbers from 0 up, and the start from here down.
_LAST_STREAM = 2**32 - 1


def run_chain(chain: Chain, runs: tuple[BatchMember, UInt32[ArrayLike, "run 2"]]) -> Tally:
    """A run for each seed: its tallies [run, time], but with one `sound` for all its times."""
    member, seeds = runs[0], jnp.asarray(runs[1])
    agents = jnp.arange(len(chain.classes), dtype=jnp.uint32)[:, None]

    def bits(stream: int) -> Array:
        return random_bits(seeds, np.uint32(_LAST_STREAM - stream), agents)

    start = chain.begin(member.start, chain.u(member, 0.0))
    is_given = chain.free[chain.classes] & chain.given.any(1, keepdims=True)
    chances = [
        jnp.where(is_given, chain.given[:, s, None], start[:, s][chain.classes])
        for s in range(chain.k)
    ]
    state = pick_by_weight(chances, bits(0))
    own = {name: normal(bits(i + 1)) for i, name in enumerate(chain.drawn)}
    run = in_rounds if chain.clock.at_once else one_by_one
    tallies = spelt_out(chain, run(chain, member, own, state, seeds))
    is_sound = tallies.sound.all(1) & (state.max(0) < chain.k) & chain.lookup.is_finite
    return tallies._replace(sound=is_sound)
