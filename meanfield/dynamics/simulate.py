"""Forecasts from the exact random process on a network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, NoReturn

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree, UInt

from meanfield.data.errors import InputError
from meanfield.data.graphs.wiring import Graph
from meanfield.data.notices import ignoring
from meanfield.data.tables import Table
from meanfield.dynamics.accuracy import OVERFLOW, masked, report_failures
from meanfield.dynamics.arguments import Numbers, Start, as_whole, check_kept, check_runs
from meanfield.dynamics.batches import Batched, as_jax, take
from meanfield.dynamics.extrapolation import note_extrapolation
from meanfield.dynamics.process.chain import Chain, Edges
from meanfield.dynamics.process.lookup import Index, Lookup, index
from meanfield.dynamics.process.option_tallies import SLOWER, option_tallies
from meanfield.dynamics.process.padding import longer
from meanfield.dynamics.process.runs import run_chain
from meanfield.dynamics.process.tallies import Tally
from meanfield.dynamics.scenario import ControlLike, Scenario
from meanfield.dynamics.setting import BatchMember, Setting
from meanfield.dynamics.simulation import Simulation
from meanfield.dynamics.stubborn import Stubborn
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.devices import is_on_cpu, on_cpu
from meanfield.kernels.tracing import full_precision, is_traced

_RUNS_AT_ONCE, _ROWS_PER_AGENT = 4096, 1024
# Runs are made so many at a time, unless their agents and edges would number more than the last.
_VECTOR, _ABREAST, _MOST_ABREAST = 16, 64, 2**25

Seeds = UInt[np.ndarray, "member replica 2"]


def simulate(
    kernel: AbstractKernel,
    graph: Graph,
    start: Start,
    times: Numbers,
    *,
    u: ControlLike = 0.0,
    clock: str | None = None,
    replicas: int = 200,
    seed: int = 0,
    stubborn: Stubborn = None,
    nodes: Table | None = None,
    by: Sequence[str] | None = None,
) -> Simulation:
    """Run the network itself many times, with the kernel in place of the language model.

    Unlike `solve` it knows who is next to whom, and shows how much runs differ. It works under
    `jit` and `vmap`, over the seed too. Its counts have no gradient, so `grad` is an error.
    In rounds and turns it runs a kernel's `options`, which a transformation leaves out.

    Args:
        kernel: How one agent chooses, or a batch of kernels.
        graph: Anything `read_graph` takes, a SciPy sparse matrix whose rows speak, or a number
            of agents who all hear each other.
        start: `{node: state}`, or as in `solve`, in which case each agent draws its own state.
        times: When to report. Time t is round(N t) updates, or t rounds.
        u: The control: a number, one number per member of a batch, or a function of time.
        clock: `"node"`, `"edge"`, `"rounds"` or `"turns"`. By default the kernel's own.
        replicas: How many independent runs to make.
        seed: One seed gives one result on one kind of device.
        stubborn: Agents who speak and never change, as in `Population.from_graph`.
        nodes: A table of node attributes.
        by: The attributes that define the classes of a start given per class. By default,
            those that the kernel reads.
    """
    replicas = as_whole(replicas, "replicas", 1)
    scenario = Scenario.on_graph(
        kernel, graph, start, times, u=u, clock=clock, stubborn=stubborn, nodes=nodes, by=by
    )
    return simulate_scenario(kernel, scenario, replicas, seed)


def simulate_scenario(
    kernel: AbstractKernel, scenario: Scenario, replicas: int, seed: int
) -> Simulation:
    """`simulate`, once its arguments are checked."""
    scenario = replace(scenario, is_traced=scenario.is_traced or is_traced(seed))
    setting, agents = Setting.of(kernel, scenario, tolerance=None), len(scenario.graph.classes)
    (members, is_batch), (rising, asked) = setting.members(), scenario.rising
    draws = len(members.u)
    note_extrapolation(kernel, "u", scenario.u_span)
    check_runs(draws * replicas, agents, 1.0 if is_traced(rising) else rising[-1])
    check_kept(runs=draws * replicas, times=len(asked), states=setting.k)

    seeds = _seeds(seed, draws, replicas)
    if scenario.is_traced:
        _no_gradient((members, scenario.control and scenario.control(0.0)))
        tallies, *_, sound = _traced_runs(*as_jax((*_chain(setting), members, seeds)))
        tallies = eqx.error_if(tallies, ~sound.all(), f"simulate failed: {OVERFLOW}")
        shares, failures = tallies[:, :, asked] / agents, {}
    else:
        tallies, *_, sound = _tallies(kernel, setting, members, seeds)
        failed = np.logical_not(sound.all(1))
        reasons = dict.fromkeys(np.flatnonzero(failed).tolist(), OVERFLOW)
        failures = report_failures("simulate", reasons, draws)
        shares = masked(_shares(tallies)[:, :, asked], failed)
    about = kernel.states, scenario.clock.label, scenario.times
    return Simulation(*about, shares if is_batch else shares[0], failures)


class ProcessMeans(NamedTuple):
    """Means over runs, at a scenario's rising times.

    Attributes:
        theta: The share of the edges whose speaker is in each state.
        by_class: The shares within each class of the scenario's population, if asked for.
        error: The standard error of `shares` or of `theta`, whichever is larger.
        sound: Whether every chance used was finite. If not, the member's values mean nothing.
    """

    shares: Float[np.ndarray, "member time state"]
    theta: Float[np.ndarray, "member time state"]
    by_class: Float[np.ndarray, "member time class state"] | None
    error: Float[np.ndarray, "member time state"]
    sound: Bool[np.ndarray, " member"]


def process_means(
    kernel: AbstractKernel,
    scenario: Scenario,
    replicas: int,
    seed: int,
    *,
    members: Int[np.ndarray, " member"] | None = None,
    by_class: bool = False,
) -> ProcessMeans:
    """The process's means, for some `members` of a batch or for all. It is eager."""
    wiring, classes = scenario.graph.wiring, scenario.graph.classes
    # Where all speak to as many, any equal weights will do, and small ones cannot overflow.
    sent = (wiring.out_degree if np.ptp(wiring.out_degree) else np.ones(len(classes))).astype(
        np.int32
    )
    with ignoring():
        setting = Setting.of(kernel, scenario, tolerance=None)
    batch = setting.members()[0]
    rows = np.arange(len(batch.u)) if members is None else np.asarray(members)
    seeds = _seeds(seed, len(batch.u), replicas)[rows]
    found = _tallies(kernel, setting, take(batch, rows), seeds, sent, by_class)
    shares, theta = _shares(found.totals), _shares(found.weighted)
    error = np.maximum(shares.std(1, ddof=1), theta.std(1, ddof=1)) / replicas**0.5
    within = _shares(found.by_class.sum(1)[:, :, : len(scenario.population)]) if by_class else None
    return ProcessMeans(shares.mean(1), theta.mean(1), within, error, found.sound.all(1))


def slowness(kernel: AbstractKernel, scenario: Scenario) -> int:
    """What an update costs, where one over states costs 1."""
    return SLOWER if scenario.options_of(kernel) else 1


def _tallies(
    kernel: AbstractKernel,
    setting: Setting,
    members: BatchMember,
    seeds: Seeds,
    weights: Int[np.ndarray, " agent"] | None = None,
    by_class: bool = False,
) -> PyTree:
    """A `Tally` [member, replica], of NumPy arrays."""
    if options := setting.scenario.options_of(kernel):
        return option_tallies(
            options, kernel.states, setting.scenario, members.u, seeds, weights, by_class
        )
    chain, listed = _chain(setting)
    with on_cpu(not chain.clock.at_once):
        return _runs(replace(chain, weights=weights, by_class=by_class), listed, members, seeds)


def _shares(counts: Int[np.ndarray, "*lead state"]) -> Float[np.ndarray, "*lead state"]:
    """Of those who answer."""
    return counts / counts.sum(-1, keepdims=True).clip(1)


def _chain(setting: Setting) -> tuple[Chain, Index]:
    """The chain without its table of κ, which is each member's own, and that table's rows.

    No table serves a control that varies, or agents who each draw their own coefficients.
    """
    scenario, (wiring, classes, _, given) = setting.scenario, setting.scenario.graph
    sizes = np.bincount(classes, minlength=len(setting.heard))
    is_useful = scenario.control is None and not setting.drawn
    listed = index(setting.k, setting.heard, _ROWS_PER_AGENT * sizes * is_useful)
    stops = scenario.clock.steps(scenario.rising[0], len(classes), wiring.edges)
    agents = Edges.of(wiring), classes[:, None], given, setting.traits, setting.initial
    chain = Chain(scenario.clock, setting.drawn, *agents, scenario.control, stops)
    unlisted = listed.unlisted(chain.classes)
    if unlisted is not None and not scenario.clock.at_once:
        unlisted = unlisted[:1]
    return replace(chain, unlisted=unlisted), listed


def _seeds(seed: int, members: int, replicas: int) -> Seeds:
    shape = members, replicas, 2
    if is_traced(seed):
        return jax.random.bits(jax.random.key(seed), shape, jnp.uint32)  # type: ignore[return-value]
    sequence = np.random.SeedSequence(as_whole(seed, "seed", 0))
    return sequence.generate_state(2 * members * replicas).reshape(shape)


def _runs(chain: Chain, listed: Index, members: BatchMember, seeds: Seeds) -> PyTree:
    draws, replicas = seeds.shape[:2]
    abreast = _abreast(chain, replicas)
    seeds = _in_groups(seeds, abreast)
    size = abreast * chain.size

    def run(rows: np.ndarray) -> Tally:
        first = take(members, rows[0])
        table = listed.filled(first.kernel, first.u, chain.traits)
        shared, own = _padded(replace(chain, lookup=table), take(members, rows))
        batched = Batched(run_chain, shared, size=size, shard=replicas > 1)
        return batched((_repeated(own, seeds.shape[1]), seeds[rows].reshape(-1, abreast, 2)))

    # Members with tables of their own run one by one, and others many at a time.
    groups = draws if len(listed.counts) else -(-draws * replicas // _RUNS_AT_ONCE)
    parts = map(run, np.array_split(np.arange(draws), min(groups, draws)))
    whole = jax.tree.map(lambda *blocks: np.concatenate(blocks), *parts)
    return jax.tree.map(lambda x: x.reshape(draws, -1, *x.shape[2:])[:, :replicas], whole)


def _abreast(chain: Chain, replicas: int) -> int:
    """How many runs to make in one call. It changes none of them."""
    if not chain.clock.at_once:
        # They follow one another, so a group only saves calls, and a spare run is pure waste.
        is_brief = len(chain.classes) < 1000 and is_on_cpu()
        fitting = [size for size in (_ABREAST, _VECTOR) if is_brief and replicas >= size**2 // 8]
        return max(fitting, default=1)
    groups = -(-replicas // min(_ABREAST, max(_MOST_ABREAST // chain.size, 1)))
    each = -(-replicas // groups)
    # A few sizes, each of which compiles once.
    return -(-each // _VECTOR) * _VECTOR if each > _VECTOR else 2 ** (each - 1).bit_length()


def _in_groups(seeds: Seeds, size: int) -> UInt[np.ndarray, "member group run 2"]:
    """The last group is filled up with runs that repeat the first."""
    replicas = seeds.shape[1]
    return seeds[:, np.arange(-(-replicas // size) * size).reshape(-1, size) % replicas]


def _padded(chain: Chain, members: BatchMember) -> tuple[Chain, BatchMember]:
    """The same runs, with spare classes and rows of the table that nothing refers to."""
    first_row, table, is_finite = chain.lookup
    lookup = Lookup(longer(first_row), longer(table, axis=1), is_finite)
    traits, begin = jax.tree.map(longer, (chain.traits, chain.begin))
    if not isinstance(members.start, AbstractKernel):
        members = members._replace(start=longer(members.start, axis=1))
    return replace(chain, traits=traits, begin=begin, lookup=lookup), members


def _repeated(members: BatchMember, times: int) -> BatchMember:
    """Each member so many times, which for a single one takes no memory."""

    def repeat(x: np.ndarray) -> np.ndarray:
        copies = np.broadcast_to(x[:, None], (len(x), times, *x.shape[1:]))
        return copies.reshape(-1, *x.shape[1:])

    return jax.tree.map(repeat, members)


@full_precision()
@eqx.filter_jit
def _traced_runs(chain: Chain, listed: Index, members: BatchMember, seeds: Seeds) -> Tally:
    draws, replicas = seeds.shape[:2]

    def of_member(own: tuple[BatchMember, Array]) -> Tally:
        member, seeds = own
        filled = replace(chain, lookup=listed.filled(member.kernel, member.u, chain.traits, jnp))
        return jax.lax.map(lambda group: run_chain(filled, (member, group)), seeds)

    whole = jax.lax.map(of_member, (members, _in_groups(seeds, _abreast(chain, replicas))))
    return jax.tree.map(lambda x: x.reshape(draws, -1, *x.shape[3:])[:, :replicas], whole)


@jax.custom_jvp
def _no_gradient(inputs: PyTree) -> PyTree:
    """Without this, the gradient of a count would be 0, with no error."""
    return inputs


@_no_gradient.defjvp
def _refuse_gradient(primals: PyTree, tangents: PyTree) -> NoReturn:
    raise InputError("simulate counts agents, so it has no gradient. Use solve or solve_agents.")
