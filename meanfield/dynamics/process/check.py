"""A closure's forecast held against the process on the same graph, which answers if they differ.

No property of a graph says when a closure can be trusted: triangles mislead it, and so do runs
that part ways by chance.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from meanfield.data.errors import notice
from meanfield.data.notices import ignoring, once_each
from meanfield.dynamics.accuracy import OVERFLOW, report_failures
from meanfield.dynamics.arguments import check_kept, check_runs
from meanfield.dynamics.averaging.averager import Order
from meanfield.dynamics.process.exact import exact_by_class
from meanfield.dynamics.scenario import Scenario
from meanfield.dynamics.setting import Setting, parameters_of
from meanfield.dynamics.simulate import ProcessMeans, process_means, slowness
from meanfield.dynamics.trajectory import Trajectory, arranged
from meanfield.kernels.base import AbstractKernel

AGREEMENT = 0.03
"""How far a closure's shares may lie from the process's."""

# A large network's runs differ less, so fewer serve.
_RUNS, _RUNS_IF_LARGE, _FEWEST_RUNS, _LARGE = 48, 32, 8, 4000
# An answer's first runs are many, or rare flips could pass for a small variance.
_FIRST_RUNS, _MOST_RUNS = 512, 4096
_MEMBERS, _TIMES = 8, 128
# Agents and edges, times the time and the runs: for a check, for an answer, and for the
# longest check.
_CHECK_WORK, _ANSWER_WORK, _MOST_WORK = 2e8, 2e9, 2e10
_STANDARD_ERROR = 0.005
# So many standard errors are in `.error`, since it speaks of all the times at once.
_COVERED = 3


def checked(
    kernel: AbstractKernel,
    scenario: Scenario,
    path: Trajectory,
    solved: Callable[[Scenario], Trajectory],
) -> Trajectory:
    """The closure's `path` if runs show it to be within `AGREEMENT`, and else the process's.

    `solved` gives the closure's path at other times, for a check that must stop short.
    """
    rising, members = scenario.rising[0], np.size(path.solved)
    if not rising.any():
        return path
    horizon = _MOST_WORK // (min(members, _MEMBERS) * _FEWEST_RUNS * _work(scenario, 1.0))
    shown = path
    if rising[-1] > horizon:
        notice(
            f"On this network the equations are checked against the process only up to time "
            f"{horizon:,.0f}, and .error says nothing of later times. Check those with simulate."
        )
        shown = solved(replace(scenario, times=np.append(rising[rising < horizon], horizon)))
    apart, noise = _difference(kernel, scenario, shown)
    if (apart + 2 * noise).max() > AGREEMENT:
        return simulated(kernel, scenario, np.asarray(path.solved), path.failures, path.order)
    return replace(path, error=path.error + float((apart + _COVERED * noise).max()))


def exact_trajectory(kernel: AbstractKernel, scenario: Scenario) -> Trajectory:
    """The means of the exact chain of counts, where all hear each other."""
    rho, population = exact_by_class(kernel, scenario), scenario.population
    is_batch, rho = rho.ndim == 4, rho.reshape(-1, *rho.shape[-3:])
    failed = ~np.isfinite(rho).all((1, 2, 3))
    failures = report_failures("solve", dict.fromkeys(np.flatnonzero(failed), OVERFLOW), len(rho))
    finish = partial(arranged, np.arange(rho.shape[1]), failed, is_batch)
    curves = finish(population.agent_share @ rho), finish(population.edge_share @ rho)
    about = kernel.states, scenario.clock.label, "exact-chain"
    solved = ~failed if is_batch else True
    return Trajectory(
        *about, "exact", scenario.times, *curves, 1e-12, solved, failures, finish(rho)
    )


def _difference(
    kernel: AbstractKernel, scenario: Scenario, path: Trajectory
) -> tuple[np.ndarray, np.ndarray]:
    """How far the shares and θ lie from the means of a few runs, and those means' errors."""
    times, columns = np.unique(path.times, return_index=True)
    some = np.unique(np.linspace(0, len(times) - 1, _TIMES).round().astype(int))
    curves = np.concatenate(
        [np.asarray(x)[..., columns[some], :] for x in (path.shares, path.theta)], -1
    )
    curves, members = curves.reshape(-1, *curves.shape[-2:]), np.flatnonzero(path.solved)
    if len(members) > _MEMBERS:
        members = members[_spanning(curves[members], _parameters(kernel, scenario)[members])]
    most = _RUNS if len(scenario.graph.classes) <= _LARGE else _RUNS_IF_LARGE
    runs = np.clip(_CHECK_WORK // (len(members) * _work(scenario, times[-1])), _FEWEST_RUNS, most)
    found = process_means(
        kernel, replace(scenario, times=times[some]), int(runs), 0, members=members
    )
    apart = np.abs(np.concatenate([found.shares, found.theta], -1) - curves[members])
    return apart, np.tile(found.error, 2)


def _parameters(kernel: AbstractKernel, scenario: Scenario) -> Float[np.ndarray, "member column"]:
    """What sets a batch's members apart, in standard deviations."""
    with ignoring():
        table = parameters_of(Setting.of(kernel, scenario, tolerance=None).members()[0])
    return (table - table[0]) / table.std(0).clip(1e-12)


def _spanning(
    curves: Float[np.ndarray, "member time column"], parameters: Float[np.ndarray, "member column"]
) -> Int[np.ndarray, " member"]:
    """Those on either side of a tipping point, and then each as far as can be from the others."""
    from scipy.spatial import KDTree  # here, since it is slow to import, and few calls get here

    near = KDTree(parameters).query(parameters, 3)[1]
    jumps = np.max([np.abs(curves - curves[other]).max((1, 2)) for other in near.T], axis=0)
    chosen, distance = np.argsort(-jumps)[: _MEMBERS // 2].tolist(), np.full(len(curves), np.inf)
    for turn in range(_MEMBERS - 1):
        distance = np.minimum(distance, np.abs(curves - curves[chosen[turn]]).max((1, 2)))
        distance[chosen] = -1
        if turn == len(chosen) - 1:
            chosen.append(int(distance.argmax()))
    return np.array(chosen)


def simulated(
    kernel: AbstractKernel,
    scenario: Scenario,
    solved: Bool[np.ndarray, " *member"],
    failures: dict[int, str],
    order: Order = "exact",
) -> Trajectory:
    """The means of runs, for the members that have not failed already."""
    is_batch, members = solved.ndim > 0, solved.size
    check_runs(members * _FEWEST_RUNS, len(scenario.graph.classes), scenario.times.max())
    with once_each():
        found = _precise_means(kernel, scenario, members)
    failed = ~(found.sound & solved)
    overflowed = dict.fromkeys(np.flatnonzero(~found.sound & solved).tolist(), OVERFLOW)
    failures = failures | report_failures("solve", overflowed, members)
    if 2 * (noise := float(found.error[~failed].max())) > AGREEMENT:
        notice(
            f"The process answered, and with the runs that could be afforded its means may be "
            f"{2 * noise:.2f} off. For more runs, use simulate."
        )
    finish = partial(arranged, scenario.rising[1], failed, is_batch)
    about = kernel.states, scenario.clock.label, "simulation", order, scenario.times
    curves = finish(found.shares), finish(found.theta), _COVERED * noise
    by_class = partial(_by_class, kernel, scenario, members, finish)
    return Trajectory(*about, *curves, ~failed if is_batch else True, failures, by_class)


def _by_class(
    kernel: AbstractKernel, scenario: Scenario, members: int, finish: Callable[..., np.ndarray]
) -> np.ndarray:
    """From the same runs, made again. Counting each class would slow every forecast."""
    sizes = {"times": len(scenario.times), "classes": len(scenario.population)}
    check_kept(kernels=members, **sizes, states=len(kernel.states))
    with ignoring():
        return finish(_precise_means(kernel, scenario, members, by_class=True).by_class)


def _precise_means(
    kernel: AbstractKernel, scenario: Scenario, members: int, *, by_class: bool = False
) -> ProcessMeans:
    """From a few runs of each member, and then more of those whose runs differ much."""
    kept = len(scenario.times) * len(scenario.population) * len(kernel.states)
    affordable = _ANSWER_WORK / (
        slowness(kernel, scenario) * _work(scenario, scenario.times.max()) + 100 * kept
    )
    runs = int(np.clip(affordable // (2 * members), _FEWEST_RUNS, _FIRST_RUNS))
    found = process_means(kernel, scenario, runs, 1, by_class=by_class)
    worst = np.where(found.sound, found.error.max((1, 2)), 0)
    if not len(noisy := np.flatnonzero(worst > _STANDARD_ERROR)):
        return found
    more = int(
        min(runs * (worst.max() / _STANDARD_ERROR) ** 2, affordable / len(noisy), _MOST_RUNS)
    )
    if more < 2 * runs:
        return found
    again = process_means(kernel, scenario, more, 2, members=noisy, by_class=by_class)
    for whole, part in zip(jax.tree.leaves(found), jax.tree.leaves(again), strict=True):
        whole[noisy] = part
    return found


def _work(scenario: Scenario, until: float) -> float:
    """What one run costs."""
    wiring = scenario.graph.wiring
    return max(until, 1.0) * (len(wiring.agents) + wiring.edges * (not wiring.is_complete))
