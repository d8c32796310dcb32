"""Forecasts from a closure's equations."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PyTree

from meanfield.data.clocks import Clock
from meanfield.data.errors import notice
from meanfield.data.graphs.wiring import Graph
from meanfield.data.tables import Table
from meanfield.dynamics.accuracy import (
    ATTEMPTS,
    OVERFLOW,
    Ladder,
    averaging_effect,
    report_failures,
)
from meanfield.dynamics.arguments import Numbers, Start, as_tolerance, check_kept
from meanfield.dynamics.averaging.averager import Order
from meanfield.dynamics.averaging.orders import as_order
from meanfield.dynamics.batches import Batched, as_jax, take
from meanfield.dynamics.closures import as_closure, choose_closure
from meanfield.dynamics.closures.base import AbstractClosure, AbstractEquations, averaging_error_at
from meanfield.dynamics.extrapolation import note_extrapolation
from meanfield.dynamics.population import Population
from meanfield.dynamics.process.check import checked, exact_trajectory, simulated
from meanfield.dynamics.process.exact import has_exact_chain
from meanfield.dynamics.scenario import ControlLike, Scenario
from meanfield.dynamics.setting import BatchMember, Setting, extremes
from meanfield.dynamics.stepping import UNFINISHED, Solution, Stepper
from meanfield.dynamics.stubborn import Stubborn
from meanfield.dynamics.trajectory import Trajectory, arranged
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.tracing import full_precision

# The steps' error follows a path's growth more closely than the averages' does.
_GROWTH, _STEPPING_GROWTH = 1.5, 10.0
# A margin for members whose averages are not measured. In random batches, 1.6 was enough.
_OF_OTHERS = 2.0
_KEPT_BY_CLASS = 2**22
# Classes times the fifth power of the states, beyond which pairs take minutes.
_MOST_PAIR_WORK = 1e7


def solve(
    kernel: AbstractKernel,
    population: Population,
    start: Start,
    times: Numbers,
    *,
    u: ControlLike = 0.0,
    clock: str | None = None,
    closure: str = "auto",
    tolerance: float = 1e-6,
    order: Order | None = None,
) -> Trajectory:
    """Forecast the share of agents in each state, over time.

    Works under `jit`, `vmap` and `grad`, in the caller's precision.

    Args:
        kernel: How one agent chooses, or a batch of kernels.
        population: Who hears how many.
        start: The shares at time 0, as `{state: share}`, one row per class, or None for the
            kernel's own first answers.
        times: When to report. In one unit of time an agent updates once, on average.
        u: The control: a number, one number per member of a batch, or a function of time.
        clock: `"node"`, `"edge"`, `"rounds"` or `"turns"`. By default the kernel's own.
        closure: `"pair"`, `"mean-field"` or `"auto"`, which is the pair closure, checked against
            runs of the process if the population came from a graph. Unless they show it to be
            within 0.03, the process answers, as it does in turns and for a kernel with `options`.
            Under a transformation there is no check.
        tolerance: The largest numerical error to accept without a notice.
        order: Of the neighbourhood averages, or `"exact"`. By default it is chosen to meet the
            tolerance, except under a transformation, where the kernel cannot be looked at.

    Raises:
        SolverError: If no member of the batch could be solved.
    """
    scenario = Scenario.on_population(kernel, population, start, times, u=u, clock=clock)
    return solve_scenario(kernel, scenario, as_closure(closure), tolerance, order)


def solve_agents(
    kernel: AbstractKernel,
    graph: Graph,
    start: Start,
    times: Numbers,
    *,
    u: ControlLike = 0.0,
    clock: str | None = None,
    stubborn: Stubborn = None,
    nodes: Table | None = None,
    tolerance: float = 1e-3,
) -> Trajectory:
    """Forecast each agent's chance of each state, from those of its own speakers.

    Unlike `solve` it knows who is next to whom, and unlike `simulate` it has no noise. It takes
    agents to be independent, and `.error` leaves out what that costs. In the result, `.by_class`
    has one class for each agent, in the graph's order. It works under `jit`, `vmap` and `grad`.

    Args:
        kernel, graph, start, times, u, clock, stubborn, nodes: As in `simulate`.
        tolerance: The largest numerical error in the shares to accept without a notice.
    """
    scenario = Scenario.on_graph(
        kernel, graph, start, times, u=u, clock=clock, stubborn=stubborn, nodes=nodes
    )
    return solve_scenario(kernel, scenario, "per-agent", tolerance)


def solve_scenario(
    kernel: AbstractKernel,
    scenario: Scenario,
    closure: str,
    tolerance: float,
    order: Order | None = None,
) -> Trajectory:
    """Step one of the `CLOSURES`, or "auto", through time, to within a tolerance."""
    tolerance, order = as_tolerance(tolerance), as_order(order)
    is_checked = closure == "auto" and scenario.agents is not None and not scenario.is_traced
    if scenario.clock.in_order and not is_checked:
        notice(
            "No equations follow an order of speaking, so they let all agents speak at once. "
            "Simulated runs take turns, as does the default closure on a population from a graph."
        )
        scenario = replace(scenario, clock=Clock.ROUNDS)
    setting = Setting.of(kernel, scenario, tolerance)
    members, is_batch = setting.members()
    closed = choose_closure(closure, setting, _MOST_PAIR_WORK, is_checked)
    times, classes = scenario.times, closed.classes * len(setting.draw_weights)
    check_kept(kernels=len(members.u), times=len(times), states=setting.k)
    check_kept(**{closed.noun: classes}, times=len(times), states=setting.k)
    if scenario.is_traced:
        return _solve_traced(closed, members, is_batch, tolerance, order)

    note_extrapolation(kernel, "u", scenario.u_span)
    if is_checked and (scenario.clock.in_order or scenario.options_of(kernel)):
        return simulated(kernel, scenario, np.ones(members.u.shape * is_batch, bool), {})
    if is_checked and has_exact_chain(kernel, scenario):
        return exact_trajectory(kernel, scenario)
    ladder = Ladder(closed, tolerance, order).start(_cases(setting, members))
    job = _Job(closed, members, is_batch, ladder.order, closed.step_tolerance * tolerance)
    path = _trajectory(*_within_tolerance(job, ladder))
    again = partial(solve_scenario, kernel, closure=closed.name, tolerance=1e-3)
    answer = checked(kernel, scenario, path, again) if is_checked else path
    if answer.method == path.method:
        ladder.report(float(path.error), "the path is sensitive to its start")
    return answer


def _trajectory(job: "_Job", found: Solution, error: float) -> Trajectory:
    closed, scenario, is_batch = job.closure, job.closure.setting.scenario, job.is_batch
    failed = np.logical_not(found.solved)
    reasons = {
        i: UNFINISHED if found.finite[i] else OVERFLOW for i in np.flatnonzero(failed).tolist()
    }
    failures = report_failures(closed.verb, reasons, len(failed))
    finish = partial(arranged, scenario.rising[1], failed, is_batch)
    by_class = partial(_by_class, job, finish) if found.by_class is None else finish(found.by_class)
    curves, solved = (finish(found.shares), finish(found.theta)), ~failed if is_batch else True
    about = closed.setting.kernel.states, scenario.clock.label, closed.name, job.order
    return Trajectory(*about, scenario.times, *curves, error, solved, failures, by_class)


@dataclass(frozen=True)
class _Job:
    """A batch to solve, at some order and tolerance per step."""

    closure: AbstractClosure
    members: BatchMember
    is_batch: bool
    order: Order
    step_tolerance: float

    @property
    def times(self) -> np.ndarray:
        return self.closure.setting.scenario.rising[0]

    @property
    def numbers(self) -> int:
        """In one member's `by_class`."""
        return len(self.times) * self.closure.classes * self.closure.setting.k

    def run(
        self, rows: np.ndarray | slice = np.s_[:], *, rough: bool = False, by_class: bool = False
    ) -> Solution:
        scenario, equations = (
            self.closure.setting.scenario,
            self.closure.equations(self.order, rough=rough),
        )
        stepper = Stepper.of(
            equations, scenario.clock, self.times, self.step_tolerance, scenario.control
        )
        size = equations.work + self.numbers * len(self.closure.setting.draw_weights)
        return Batched(_reported, stepper, size=size, shard=self.is_batch)(
            take(self.members, rows),
            lambda found: (
                found if by_class else jax.tree.map(np.copy, found._replace(by_class=None))
            ),
        )


def _reported(stepper: Stepper, member: BatchMember) -> Solution:
    found = stepper(member)
    return found._replace(by_class=stepper.equations.reported(found.by_class))


def _within_tolerance(job: _Job, ladder: Ladder) -> tuple[_Job, Solution, float]:
    """Solve, measure both sources of error by solving again, and mend whichever is too large."""
    setting, tolerance, draws = job.closure.setting, ladder.tolerance, len(job.members.u)
    for attempt in range(1, ATTEMPTS + 1):
        found = job.run(by_class=draws == 1 or draws * job.numbers <= _KEPT_BY_CLASS)
        rows = _most_at_risk(job, found, _STEPPING_GROWTH)
        if not len(rows):
            return job, found, np.inf
        # Never quite 0, since round-off remains.
        stepping, averaging = 1e-14, 0.0
        if not setting.clock.in_rounds:
            tighter = replace(job, step_tolerance=job.step_tolerance / 30)
            # Members that are not checked can be somewhat worse than those that are.
            margin = 1.1 if len(rows) == found.solved.sum() else 2.5
            stepping += margin * _distance(tighter.run(rows), take(found, rows))
        if ladder.averaging:
            averaging = _averaging(job, found, rows, ladder.averaging, tolerance - stepping)
        if stepping + averaging <= tolerance or attempt == ATTEMPTS:
            break
        step = job.step_tolerance
        if stepping > max(tolerance / 2, averaging / 10):
            step = min(max(step * tolerance / (8 * stepping), 1e-13), step)
        is_raised = averaging > tolerance / 2 and ladder.climb(
            _cases(setting, job.members), averaging
        )
        if not is_raised and step == job.step_tolerance:
            break
        job = replace(job, order=ladder.order, step_tolerance=step)
    return job, found, stepping + averaging


def _averaging(job: _Job, found: Solution, first: np.ndarray, worst: float, room: float) -> float:
    """The averages' error, from the `first` members alone if that is well within the `room`."""

    def among(rows: np.ndarray) -> float:
        measured = _distance(job.run(rows, rough=True), take(found, rows))
        return float(averaging_effect(measured, worst))

    error, others = among(first), np.setdiff1d(_most_at_risk(job, found, _GROWTH), first)
    if not len(others):
        return error
    return _OF_OTHERS * error if _OF_OTHERS * error <= room else max(error, among(others))


def _cases(setting: Setting, members: BatchMember) -> BatchMember:
    """The kernels and values of u that the averages must serve."""
    if setting.scenario.control is None or (span := setting.scenario.u_span) is None:
        return members
    rows = extremes(members)
    return take(members, rows.repeat(len(span)))._replace(u=np.tile(span, len(rows)))


def _most_at_risk(job: _Job, found: Solution, risky: float) -> np.ndarray:
    """The solved members on which to measure the error: all, unless the paths show which.

    They include each along which an error grows more than `risky` times.
    """
    rows, steps = np.flatnonzero(found.solved), np.diff(job.times)
    if len(rows) <= 32 or job.times[0] > 0 or not 0 < steps.max(initial=0) <= 1 or len(steps) < 8:
        return rows
    # A path's velocity grows just as a small error along it does.
    speed = np.abs(np.diff(found.theta[rows], axis=1)).max(-1) / steps + 1e-6
    growth = (speed / np.minimum.accumulate(speed, axis=1)).max(1)
    count = max(np.clip((growth > _GROWTH).sum(), 16, 32), (growth > risky).sum())
    hardest = np.argsort(-growth)[:count]
    return rows[np.union1d(extremes(take(job.members, rows)), hardest)]


def _distance(check: Solution, found: Solution) -> float:
    """How far a second solution lies from the first. If it failed, the error is unknown."""
    apart = np.maximum(np.abs(check.shares - found.shares), np.abs(check.theta - found.theta))
    return float(np.where(check.solved, apart.max((1, 2)), 1).max())


def _by_class(job: _Job, finish: Callable[..., np.ndarray]) -> np.ndarray:
    sizes = {"times": len(job.times), job.closure.noun: job.closure.classes}
    check_kept(kernels=len(job.members.u), **sizes, states=job.closure.setting.k)
    return finish(job.run(by_class=True).by_class)


@full_precision()
def _solve_traced(
    closure: AbstractClosure,
    members: BatchMember,
    is_batch: bool,
    tolerance: float,
    fixed: Order | None,
) -> Trajectory:
    """One pass at a fixed order, inside the caller's transformation."""
    setting, order = closure.setting, closure.traced_order(fixed)
    scenario, (rising, asked) = setting.scenario, setting.scenario.rising
    step_tolerance = max(tolerance / 30, 4 * float(jnp.finfo(jnp.result_type(float)).eps))
    equations = closure.equations(order)
    stepper = Stepper.of(equations, scenario.clock, rising, step_tolerance, scenario.control)
    rough = None if order == "exact" else closure.equations(order, rough=True, same_draws=True)
    arguments = stepper, rough, members if is_batch else take(members, 0)
    found, averaging = _traced_solutions(*as_jax(arguments))
    rho = found.shares, found.theta, found.by_class
    if not is_batch:
        rho = eqx.error_if(rho, ~found.finite, f"{closure.verb} failed: {OVERFLOW}")
        rho = eqx.error_if(rho, ~found.finished, f"{closure.verb} failed: {UNFINISHED}")
    shares, theta, by_class = (jnp.take(x, asked, axis=int(is_batch)) for x in rho)
    error = averaging + setting.draws_error + 30 * step_tolerance
    error = jnp.where(found.solved, error, jnp.inf).max()
    about = setting.kernel.states, scenario.clock.label, closure.name, order, scenario.times
    curves: tuple[PyTree, PyTree] = shares, theta
    return Trajectory(*about, *curves, error, found.solved, {}, by_class)


@eqx.filter_jit
def _traced_solutions(
    stepper: Stepper, rough: AbstractEquations | None, members: BatchMember
) -> tuple[Solution, ArrayLike]:
    """The paths, and the error of the averages along each."""

    def one(member: BatchMember) -> tuple[Solution, ArrayLike]:
        found = stepper(member)
        reported = found._replace(by_class=stepper.equations.reported(found.by_class))
        if rough is None:
            return reported, 0.0

        def error(now: tuple[Array, Array]) -> Array:
            then = member._replace(u=stepper.u_at(now[0], member))
            return averaging_error_at(stepper.equations, rough, then, now[1])

        path = jax.lax.stop_gradient((stepper.times, found.by_class))
        return reported, jax.lax.map(error, path).max()

    return jax.vmap(one)(members) if members.u.ndim else one(members)
