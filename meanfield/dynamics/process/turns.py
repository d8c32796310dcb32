"""Runs in which agents update one by one."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PyTree, UInt32

from meanfield.dynamics.process import choices
from meanfield.dynamics.process.bits import below, random_bits, threefry
from meanfield.dynamics.process.chain import HANDFUL, Chain, Edges
from meanfield.dynamics.process.inlining import as_one_kernel
from meanfield.dynamics.process.lookup import UNLISTED, row_of
from meanfield.dynamics.process.tallies import Tally, tally
from meanfield.dynamics.setting import BatchMember
from meanfield.kernels.devices import is_on_cpu
from meanfield.kernels.terms import Traits

_BLOCK, _HELD = 1024, -2


class _RunInputs(NamedTuple):
    """What stays the same throughout a run.

    Attributes:
        nearest: See `_nearest`. Only the node clock needs it, and only where there are edges.
        rows: Where each agent's rows of the table begin, or `UNLISTED`, or `_HELD`.
    """

    chain: Chain
    member: BatchMember
    nearest: Int[Array, "agent handful+2"] | None
    classes: Int[Array, " agent"]
    rows: Int[Array, " agent"]
    own: Traits
    seed: UInt32[Array, " 2"]


class _Updates(NamedTuple):
    """A block of updates. Their random numbers depend on their places in the run alone.

    Attributes:
        draws: The agent or edge, and the bits that select the next state.
        other: Which of the others speaks, on the edge clock where all hear each other.
    """

    draws: UInt32[Array, "turn 2"]
    other: Int[Array, " turn"] | None
    u: Float[ArrayLike, " turn"] | None
    page: Int[ArrayLike, " turn"] | None


class _AgentArrays(NamedTuple):
    """Their tally, and their states but for the last choice.

    That is written at the next turn. XLA would copy all the states for a write that follows reads.
    """

    state: Int[Array, " agent+1"]
    last: Int[Array, ""]
    choice: Int[Array, ""]
    tally: Tally


class _Progress(NamedTuple):
    """A run so far: how many updates and stops it has made, and its tallies at those stops."""

    done: Int[Array, ""]
    stop: Int[Array, ""]
    agents: _AgentArrays
    tallies: Tally


def one_by_one(
    chain: Chain, member: BatchMember, own: Traits, state: Array, seeds: UInt32[Array, "run 2"]
) -> Tally:
    """Each run's tally at each stop. `own` holds the traits that the agents drew."""
    nearest = None if chain.clock.by_edge or chain.edges is None else _nearest(chain.edges)
    rows = jnp.where(chain.free, chain.lookup.first_row, _HELD)[chain.classes]
    classes, rows = (jnp.broadcast_to(x, state.shape) for x in (chain.classes, rows))
    # One more agent, in no state, stands in for the speakers that others lack.
    first = jnp.pad(state, ((0, 1), (0, 0)), constant_values=chain.k), tally(chain, state)
    runs = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), ((classes, rows, own, seeds.T), first))

    def each(shared: tuple, runs: tuple) -> Tally:
        return lax.map(lambda run: _tallies(_RunInputs(*shared, *run[0]), *run[1]), runs)

    return as_one_kernel(each, (chain, member, nearest), runs)


def _nearest(edges: Edges) -> Int[Array, "agent handful+2"]:
    """Each agent's first few speakers, its first edge and its degree, to be read all at once."""
    first, degree, places = (
        edges.first[:-1, None],
        jnp.diff(edges.first)[:, None],
        np.arange(HANDFUL),
    )
    speakers = jnp.where(places < degree, edges.speakers[first + places], len(degree))
    return jnp.concatenate([speakers, first, degree], axis=1)


def _tallies(run: _RunInputs, state: Array, first: Tally) -> Tally:
    stops = run.chain.stops

    def one_block(now: _Progress) -> _Progress:
        before, turns = now.done, _draw(run, now.done)

        def to_next_stop(now: _Progress) -> _Progress:
            stop = _at(stops, now.stop)
            done = jnp.minimum(stop, before + _BLOCK)
            span = ((x - before).astype(jnp.int32) for x in (now.done, done))
            agents = _take_turns(run, turns, now.agents, *span)
            tallies = jax.tree.map(lambda x, y: _put(x, now.stop, y), now.tallies, agents.tally)
            return _Progress(done, now.stop + (done == stop), agents, tallies)

        return lax.while_loop(
            lambda now: (now.stop < len(stops)) & (now.done < before + _BLOCK), to_next_stop, now
        )

    zero, agents = jnp.int32(0), _AgentArrays(state, jnp.int32(0), state[0], first)
    tallies = jax.tree.map(lambda x: jnp.zeros((len(stops), *x.shape), x.dtype), first)
    now = _Progress(jnp.zeros_like(stops[0]), zero, agents, tallies)
    return lax.while_loop(lambda now: now.stop < len(stops), one_block, now).tallies


def _draw(run: _RunInputs, before: Array) -> _Updates:
    chain, agents = run.chain, len(run.rows)
    # In two steps, since a caller's integers may have only 32 bits.
    stream = 2 * (before >> 16 >> 16)
    places = before.astype(jnp.uint32) + jnp.arange(_BLOCK, dtype=jnp.uint32)
    which, bits = threefry(run.seed, stream, places)
    by_edge = chain.clock.by_edge
    which = below(which, chain.edges.first[-1] if by_edge and chain.edges else agents)
    updates = before + jnp.arange(_BLOCK)
    times = updates / agents
    if chain.clock.in_order:
        which, times = updates % agents, 1.0 * (updates // agents)
    draws = jnp.where(np.arange(2) == 0, jnp.uint32(which)[:, None], bits[:, None])
    other = None
    if by_edge and chain.edges is None:
        other = below(random_bits(run.seed, stream + 1, places), agents - 1)
    u, page = (None if f is None else jax.vmap(f)(times) for f in (chain.control, chain.page))
    return _Updates(draws, other, u, page)


def _agent(run: _RunInputs, turns: _Updates, i: Array) -> Array:
    which, edges = _at(turns.draws, i)[0].astype(jnp.int32), run.chain.edges
    return _at(edges.listeners, which) if edges and run.chain.clock.by_edge else which


def _take_turns(
    run: _RunInputs, turns: _Updates, agents: _AgentArrays, first: Array, last: Array
) -> _AgentArrays:
    def loop(choose: Callable, now: tuple[Array, _AgentArrays], applies: Callable) -> tuple:
        return lax.while_loop(
            lambda now: (now[0] < last) & applies(_at(run.rows, _agent(run, turns, now[0]))),
            lambda now: (now[0] + 1, _take(run, turns, choose, *now)),
            now,
        )

    # Turns that only look κ up have a loop of their own, which is faster for carrying less.
    def both(now: tuple[Array, _AgentArrays]) -> tuple:
        now = loop(_looked_up, now, lambda row: row != UNLISTED)
        return loop(_computed, now, lambda row: row == UNLISTED)

    unlisted = run.chain.unlisted
    if unlisted is not None and not len(unlisted):
        return loop(_looked_up, (first, agents), lambda _: True)[1]
    # An accelerator takes runs side by side, where loops of uneven length copy all the states.
    if unlisted is None or not is_on_cpu():
        return loop(_computed, (first, agents), lambda _: True)[1]
    return lax.while_loop(lambda now: now[0] < last, both, (first, agents))[1]


def _take(
    run: _RunInputs, turns: _Updates, choose: Callable, i: Array, now: _AgentArrays
) -> _AgentArrays:
    state, (totals, weighted, by_class, sound) = _put(now.state, now.last, now.choice), now.tally
    chain, agent = run.chain, _agent(run, turns, i)
    held, states = _at(state, agent), np.arange(chain.k, dtype=state.dtype)
    choice = choose(run, turns, i, agent, held, _heard(run, turns, i, state, totals))
    choice = jnp.where(_at(run.rows, agent) == _HELD, held, choice)
    change = _packed(choice, chain.k, chain.width) - _packed(held, chain.k, chain.width)
    if weighted is not None:
        weighted += ((choice == states).astype(jnp.int32) - (held == states)) * _at(
            chain.weights, agent
        )
    if by_class is not None:
        group = _at(run.classes, agent)
        by_class = _put(by_class, group, _at(by_class, group) + change)
    if choose is _computed:
        sound &= choice < chain.k
    return _AgentArrays(state, agent, choice, Tally(totals + change, weighted, by_class, sound))


def _looked_up(
    run: _RunInputs, turns: _Updates, i: Array, agent: Array, held: Array, counts: list
) -> Array:
    row, table = row_of(_at(run.rows, agent), held, counts), run.chain.lookup.table
    row += 0 if turns.page is None else _at(turns.page, i)
    limits = [
        lax.dynamic_slice(table, (np.uint32(s), jnp.uint32(row)), (1, 1))[0, 0]
        for s in range(len(table))
    ]
    return choices.pick(limits, _at(turns.draws, i)[1])


def _computed(
    run: _RunInputs, turns: _Updates, i: Array, agent: Array, held: Array, counts: list
) -> Array:
    u = run.member.u if turns.u is None else _at(turns.u, i)
    traits = {name: _at(x, _at(run.classes, agent)) for name, x in run.chain.traits.items()}
    traits |= {name: _at(x, agent) for name, x in run.own.items()}
    weights = choices.next_weights(
        run.member.kernel, held[None], [n[None] for n in counts], u, traits
    )
    return choices.pick_by_weight(weights, _at(turns.draws, i)[1])[0]


def _heard(run: _RunInputs, turns: _Updates, i: Array, state: Array, totals: Array) -> list[Array]:
    """How many of those whom a turn's agent hears hold each state."""
    k, edges, agent = run.chain.k, run.chain.edges, _agent(run, turns, i)
    if run.chain.clock.by_edge:
        if edges is None:
            speaker = _at(turns.other, i) + (_at(turns.other, i) >= agent)
        else:
            speaker = _at(edges.speakers, _at(turns.draws, i)[0])
        return [(_at(state, speaker) == s).astype(jnp.int32) for s in range(k)]
    if edges is None:
        others = totals - _packed(_at(state, agent), k, run.chain.width)
        return choices.unpacked([*others], len(run.rows) - 1, k, run.chain.width)

    def said(speaker: Array) -> Array:
        return _packed(_at(state, speaker), k, edges.width)

    # Whole handfuls leave the processor few branches that depend on chance.
    def hear_more(now: tuple[Array, Array]) -> tuple[Array, Array]:
        done, words = now
        speakers = lax.dynamic_slice_in_dim(edges.speakers, jnp.uint32(first + done), HANDFUL)
        is_heard = _at(np.tri(HANDFUL + 1, HANDFUL, -1, np.uint32), degree - done)
        return done + HANDFUL, words + sum(said(speakers[j]) * is_heard[j] for j in range(HANDFUL))

    *speakers, first, degree = _at(run.nearest, agent)
    handful = jnp.int32(HANDFUL), reduce(jnp.add, map(said, speakers))
    words = lax.while_loop(lambda now: now[0] < degree, hear_more, handful)[1]
    return choices.unpacked([*words], degree, k, edges.width)


def _packed(state: Array, k: int, width: int) -> UInt32[Array, " word"]:
    """`choices.packed` from a table, since for one state its shifts become branches."""
    # With a row for every byte, the index needs no check.
    return _at(np.stack(choices.packed(np.arange(max(k + 1, 256)), k, width), 1), state)


# Checking signed indices would dominate an update. These stop at the array's end.
def _at(array: PyTree, index: ArrayLike) -> Array:
    return lax.dynamic_index_in_dim(array, jnp.uint32(index), keepdims=False)


def _put(array: Array, index: ArrayLike, value: Array) -> Array:
    return lax.dynamic_update_index_in_dim(array, value, jnp.uint32(index), 0)
