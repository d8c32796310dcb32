"""One run of the exact Markov chain on a network."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from meanfield.data.clocks import Clock
from meanfield.dynamics.controls import Schedule
from meanfield.dynamics.model import Member, Opening
from meanfield.kernels.terms import Traits

_DRAWN_AT_ONCE = 1024


class Lookup(NamedTuple):
    """The neighbourhoods at which κ is tabulated, so that most updates need no arithmetic.

    Attributes:
        first_row: Where each class's rows begin, or −1 for a class without any.
        strides: The rows that one neighbour in each state adds to that.
    """

    first_row: Int[Array, " class"]
    strides: Int[Array, "class state"]
    classes: Int[Array, " row"]
    counts: Float[Array, "row state"]


class Chain(eqx.Module):
    """What all replicas share.

    Attributes:
        first, speakers, listeners: The edges, as in `Wiring`.
        given: Each agent's first state, or −1 where it is drawn.
        stops: After how many updates, or rounds, to count the states.
    """

    clock: Clock = eqx.field(static=True)
    first: Int[Array, " agent+1"]
    speakers: Int[Array, " edge"]
    listeners: Int[Array, " edge"]
    classes: Int[Array, " agent"]
    free: Bool[Array, " agent"]
    given: Int[Array, " agent"]
    traits: Traits
    begin: Opening
    lookup: Lookup | None
    control: Schedule | None
    stops: Int[Array, " time"]


def plan_lookup(heard: tuple[int, ...], sizes: np.ndarray, k: int) -> Lookup | None:
    """Tabulate the classes whose agents will use a row more often than it costs to fill."""
    bases = np.array(heard) + 1
    rows = bases.astype(float) ** (k - 1)
    rows = np.where(rows <= np.minimum(32 * sizes, 2**18 / k**2), rows, 0).astype(int)
    if not rows.any() or rows.sum() * k**2 > 2**23:
        return None
    first_row = np.where(rows > 0, rows.cumsum() - rows, -1)
    strides = np.where(rows > 0, bases, 0)[:, None] ** np.arange(k) * (np.arange(k) < k - 1)
    classes = np.repeat(np.arange(len(heard)), rows)
    index = np.arange(len(classes)) - first_row[classes]
    digits = index[:, None] // strides[classes, :-1] % bases[classes, None]
    # Rows whose digits exceed the degree are never read.
    counts = np.column_stack([digits, (bases[classes] - 1 - digits.sum(1)).clip(0)])
    return Lookup(first_row.astype(np.int32), strides.astype(np.int32), classes, 1.0 * counts)


def run_chain(chain: Chain, replica: tuple[Member, Any]) -> tuple[Any, Any]:
    """The number of agents [time, state], and whether every chance used was finite."""
    member, seed = replica
    # On a CPU the default generator would take longer than the updates it feeds.
    first_key, key = jax.random.split(jax.random.wrap_key_data(seed, impl="rbg"))
    start = chain.begin(member.start, member.u if chain.control is None else chain.control(0.0))
    drawn = _pick(start.cumsum(-1)[chain.classes], jax.random.uniform(first_key, chain.given.shape))
    state = jnp.where(chain.free & (chain.given >= 0), chain.given, drawn)
    run = _in_rounds if chain.clock == "rounds" else _one_by_one
    tallies = run(chain, member, state, key)
    return tallies, (tallies.sum(-1) == len(state)).all()


def _in_rounds(chain: Chain, member: Member, state: Any, key: Any) -> Any:
    k, agents = len(member.kernel.states), len(state)
    traits = {name: values[chain.classes] for name, values in chain.traits.items()}

    def one_round(t: Any, state: Any) -> Any:
        said = jax.nn.one_hot(state[chain.speakers], k)
        counts = jax.ops.segment_sum(said, chain.listeners, agents, indices_are_sorted=True)
        u = member.u if chain.control is None else chain.control(t)
        chances = member.kernel.probabilities(counts, u, traits)[jnp.arange(agents), state]
        luck = jax.random.uniform(jax.random.fold_in(key, t), (agents,))
        return jnp.where(chain.free & (state < k), _pick(chances.cumsum(-1), luck), state)

    def to_next_stop(now: tuple[Any, Any], stop: Any) -> Any:
        state = lax.fori_loop(now[0], stop, one_round, now[1])
        return (stop, state), _tally(state, k)

    return lax.scan(to_next_stop, (jnp.zeros_like(chain.stops[0]), state), chain.stops)[1]


def _one_by_one(chain: Chain, member: Member, state: Any, key: Any) -> Any:
    """Random numbers belong to an update's index, so the run is the same whatever the stops."""
    k, update = len(member.kernel.states), _updater(chain, member)
    by_edge = chain.clock == "edge"

    def draw(block: Any) -> tuple[Any, ...]:
        which, luck = jax.random.uniform(jax.random.fold_in(key, block), (2, _DRAWN_AT_ONCE))
        chosen = (which * len(chain.speakers if by_edge else state)).astype(jnp.int32)
        if by_edge:
            return chain.listeners[chosen], chosen, chosen + 1, luck
        return chosen, chain.first[chosen], chain.first[chosen + 1], luck

    def to_next_stop(now: tuple[Any, ...], stop: Any) -> Any:
        def rest_of_block(now: tuple[Any, ...]) -> tuple[Any, ...]:
            done, state, turns = now
            block, first = jnp.divmod(done, _DRAWN_AT_ONCE)
            turns = lax.cond(first == 0, draw, lambda _: turns, block)
            last = jnp.minimum(first + stop - done, _DRAWN_AT_ONCE)

            def one_update(i: Any, state: Any) -> Any:
                t = (done - first + i) / len(state)
                return update(state, t, *(_at(values, i) for values in turns))

            return done + last - first, lax.fori_loop(first, last, one_update, state), turns

        now = lax.while_loop(lambda now: now[0] < stop, rest_of_block, now)
        return now, _tally(now[1], k)

    blank = (*[jnp.zeros(_DRAWN_AT_ONCE, jnp.int32)] * 3, jnp.zeros(_DRAWN_AT_ONCE))
    return lax.scan(to_next_stop, (jnp.zeros_like(chain.stops[0]), state, blank), chain.stops)[1]


def _updater(chain: Chain, member: Member) -> Any:
    """The function by which one agent hears the speakers of a run of edges and answers."""
    kernel, lookup, k = member.kernel, chain.lookup, len(member.kernel.states)
    if lookup is not None:
        traits = {name: values[lookup.classes] for name, values in chain.traits.items()}
        table = kernel.probabilities(lookup.counts, member.u, traits).cumsum(-1).reshape(-1, k)

    def update(state: Any, t: Any, agent: Any, first: Any, last: Any, luck: Any) -> Any:
        own, group = _at(state, agent), _at(chain.classes, agent)

        def hear(edge: Any, counts: Any) -> Any:
            return counts + (_at(state, _at(chain.speakers, edge)) == np.arange(k, dtype=np.int32))

        counts = lax.fori_loop(first, last, hear, jnp.zeros(k, jnp.int32))

        def computed() -> Any:
            u = member.u if chain.control is None else chain.control(t)
            traits = {name: _at(values, group) for name, values in chain.traits.items()}
            return _pick(_at(kernel.probabilities(counts[None], u, traits)[0], own).cumsum(), luck)

        if lookup is None:
            answer = computed()
        else:
            first_row = _at(lookup.first_row, group)

            def looked_up() -> Any:
                row = first_row + (counts * _at(lookup.strides, group)).sum(dtype=jnp.int32)
                return _pick(_at(table, row * k + own), luck)

            answer = lax.cond(first_row >= 0, looked_up, computed)
        answer = jnp.where(_at(chain.free, agent) & (own < k), answer, own)
        return lax.dynamic_update_slice(state, answer[None], (agent,), allow_negative_indices=False)

    return update


def _pick(cumulative: Any, luck: Any) -> Any:
    """The state that a uniform number selects. Chances that are NaN select none, for good."""
    passed = ~(luck[..., None] * cumulative[..., -1:] < cumulative)
    return passed.sum(-1, dtype=jnp.int32)


def _tally(state: Any, k: int) -> Any:
    return (state[:, None] == np.arange(k)).sum(0)


def _at(array: Any, index: Any) -> Any:
    """`array[index]` without the checks that would dominate an update."""
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)
