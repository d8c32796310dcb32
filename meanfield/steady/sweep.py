"""Equilibria along a parameter: branches, tipping points and hysteresis."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from meanfield.data.errors import InputError, at_most, notice
from meanfield.data.notices import ignoring, once_each
from meanfield.dynamics.accuracy import Ladder, averaging_effect, report_error, report_failures
from meanfield.dynamics.arguments import Numbers, Start, as_grid, as_tolerance, check_kernel
from meanfield.dynamics.averaging.averager import Order
from meanfield.dynamics.averaging.orders import as_order
from meanfield.dynamics.batches import take
from meanfield.dynamics.extrapolation import note_extrapolation
from meanfield.dynamics.population import Population
from meanfield.dynamics.scenario import Scenario
from meanfield.dynamics.setting import BatchMember, Setting, extremes
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.coefficients import AbstractLogit
from meanfield.kernels.easing import eased
from meanfield.kernels.mixed import given_draws
from meanfield.kernels.tracing import is_staged
from meanfield.steady.branches import Branches
from meanfield.steady.curves import Points
from meanfield.steady.diagram import Axis, Sweep, Sweeps
from meanfield.steady.discovery import discover
from meanfield.steady.flips import FlipSearch
from meanfield.steady.minority import Minority, is_minority
from meanfield.steady.problem import FixedPointProblem, along_u, steady_closure, steady_setting
from meanfield.steady.roots import INCOMPLETE, join
from meanfield.steady.swept import SweptProcess, times_until

_MEMBERS_AT_ONCE = 128
_MOST_MEMBERS, _MOST_POINTS = 100_000, 2 * 10**7
# On a wider range, two folds can lie within the shortest step and pass unseen.
_WIDEST = 10**7


def sweep(
    kernel: AbstractKernel,
    population: Population | Sequence[Population],
    *,
    u: Numbers = 0.0,
    over: Mapping[str, Numbers] | None = None,
    clock: str | None = None,
    closure: str = "auto",
    until: float = 100,
    start: Start = None,
    tolerance: float = 1e-6,
    order: Order | None = None,
) -> Any:
    """Find where runs flip, and every branch of equilibria, as one or two parameters vary.

    Each branch is traced once and read off at the grid, so a finer grid costs almost nothing and
    tipping points do not depend on it.

    Args:
        kernel: How one agent chooses, or a batch of kernels.
        population: Who hears how many. Flips need one that came from a graph. A list of such
            gives the flips against the number of agents.
        u: The grid of the control, or its one value while something else is swept.
        over: Grids of coefficients, such as `{"share": grid}`, or of a committed minority:
            `{"stubborn=H": shares}` holds that share of all agents at H, taken from the free ones.
        clock: Decides stability. By default the kernel's own, else `"node"`.
        closure: `"pair"` or `"mean-field"`. `"auto"` is the first wherever it can be followed.
        until: When a run is judged to have flipped. The longer it has, the less that takes.
        start: As in `solve`. It is needed only on the edge clock, if some agents hear nobody.
        tolerance: The largest numerical error to accept without a notice.
        order: Of the neighbourhood averages, as in `solve`.

    Returns:
        A `Sweep`. For a batch of kernels, or a second grid (a phase diagram) or a list of
        populations, `Sweeps`: one for each, along the first grid, u before any coefficient.

    Raises:
        SolverError: If no member of the batch could be traced.
    """
    check_kernel(kernel)
    tolerance, fixed = as_tolerance(tolerance), as_order(order)
    if is_staged(kernel, population, u, over, start):
        raise InputError("sweep cannot run under jit, vmap or grad. Use equilibria there.")
    u = as_grid(u, "u")
    axis, *second = axes = _axes(kernel, u, over)
    if isinstance(population, Sequence) and not isinstance(population, str):
        sizes = _sizes(population, is_single=not (second or kernel.batch_shape))
        one = partial(sweep, kernel, u=u, over=over, clock=clock, closure=closure, until=until)
        with once_each():
            each = [one(own, start=start, tolerance=tolerance, order=order) for own in population]
        return Sweeps("agents", sizes, {}, dict(enumerate(each)))
    with ignoring():
        runs = Scenario.on_population(kernel, population, None, clock=clock)
    runs = replace(runs, times=times_until(until, runs.clock))
    minority = Minority.among(axes, kernel, population)
    if minority:
        population, start = minority.added_to(population, start, kernel.states)
    smooth = eased(kernel, u)
    setting = steady_setting(_furthest(smooth, axes), population, clock, start, u, tolerance / 10)
    note_extrapolation(kernel, "u", u)
    members, is_batch, direction = _members(setting, smooth, u, axis, second)
    problem = FixedPointProblem(
        steady_closure(closure, setting), members, direction, fixed or 0, shard=is_batch
    )
    problem = replace(problem, has_fallback=closure == "auto" and problem.closure.name == "pair")
    if minority:
        scale, step = minority.scales(setting, axis, len(members.u))
        problem = replace(problem, scale=scale, scale_step=step)

    solved, reasons = _within_tolerance(problem, range(len(members.u)), axis, tolerance, fixed)
    if reasons and problem.has_fallback:
        problem = replace(
            problem, closure=steady_closure("mean-field", setting), has_fallback=False
        )
        more, reasons = _within_tolerance(problem, sorted(reasons), axis, tolerance, fixed)
        solved |= more
        if more:
            whose = f" for {len(more):,} of the {len(members.u):,} sweeps" * is_batch
            notice(
                f"The pair equations could not be followed{whose}, as happens on trees with strong "
                "conformity, so the branches are the mean field's, which can be far off on a "
                "sparse graph. The flips come from runs, and do not depend on them."
            )
    failures = report_failures("sweep", reasons, len(members.u))
    worst = max(solved.values(), key=lambda result: result.error)
    report_error(worst.error, tolerance, worst.order, "the grid passes very near a bifurcation")
    for member in solved if runs.agents else ():
        values = {"u": u.item() if u.ndim == 0 else axis.low}
        values |= {other.name: other.grid[member] for other in second}
        draw = member if kernel.batch_shape else None
        process = SweptProcess(kernel, runs, axis.name, values, draw)
        search = FlipSearch(process, axis.low, float(axis.grid[-1]))
        solved[member] = replace(solved[member], _search=search)
    if not is_batch:
        return solved[0]
    label = second[0] if second else Axis("draw", np.arange(len(members.u)))
    return Sweeps(label.name, label.grid, failures, dict(sorted(solved.items())))


def _sizes(populations: Sequence[Population], *, is_single: bool) -> np.ndarray:
    """How many agents each has."""
    graphs = [one.origin.wiring if isinstance(one, Population) else None for one in populations]
    sizes = [len(graph.agents) for graph in graphs if graph is not None]
    if not (is_single and 0 < len(sizes) == len(populations)):
        raise InputError(
            "a list of populations is swept along one grid, with a single kernel, and each must "
            "come from Population.from_graph."
        )
    return np.array(sizes)


def _axes(kernel: AbstractKernel, u: np.ndarray, over: Mapping[str, Numbers] | None) -> list[Axis]:
    if not isinstance(over, Mapping | None):
        raise InputError(f'over is {over!r}. Give a grid for each term, as in {{"share": grid}}.')
    grids = {"u": u} if u.ndim else {}
    for term, grid in (over or {}).items():
        if term == "u":
            raise InputError("over takes coefficients. Give the control's grid as u=.")
        grids[term] = as_grid(grid, f'over["{term}"]')
    if not 1 <= len(grids) <= (1 if kernel.batch_shape else 2):
        raise InputError(
            f"sweep was given {len(grids)} grids. Give one, as in u=np.linspace(0, 2, 201), "
            "or two for a phase diagram of a single kernel."
        )
    axes = [Axis(name, np.unique(grid)) for name, grid in grids.items()]
    span = float(axes[0].grid[-1]) - axes[0].low
    at_most(span, _WIDEST, f"Units of {axes[0].name} to sweep", "Narrow the range, or rescale.")
    members = len(axes[1].grid) if len(axes) > 1 else math.prod(kernel.batch_shape)
    at_most(members, _MOST_MEMBERS, "Kernels, or values of a second grid, to sweep", "Give fewer.")
    what = "Points of a sweep, over all kernels and grids"
    at_most(members * len(axes[0].grid), _MOST_POINTS, what, "A coarser grid finds the same folds.")
    return axes


def _furthest(kernel: AbstractKernel, axes: list[Axis]) -> AbstractKernel:
    """The kernel at the high end of each grid, where a mixed logit needs the most draws."""
    terms = [axis for axis in axes if axis.name != "u" and not is_minority(axis.name)]
    if not terms:
        return kernel
    if not isinstance(kernel, AbstractLogit):
        raise InputError(f"a {kernel.kind} kernel has no coefficients to sweep. Sweep u instead.")
    return kernel.replace({term.name: term.grid[-1] for term in terms})


def _members(
    setting: Setting, kernel: Any, u: Any, axis: Axis, second: list[Axis]
) -> tuple[BatchMember, bool, Any]:
    """The batch at the low end of the range, and the direction to its high end."""
    changes = {axis.name: axis.low} | {other.name: other.grid for other in second}
    u, step = changes.pop("u", u), np.float64(axis.width * (axis.name == "u"))
    for name in filter(is_minority, [*changes]):
        u = u + np.zeros(np.shape(changes.pop(name)))
    if not changes:
        return *setting.members(np.asarray(u)), along_u(setting.kernel, step)
    # Counted from 1, which every parameter allows.
    marked = kernel.with_parameters({name: 1 + (name == axis.name) for name in kernel.parameters})
    steps = jax.tree.map(lambda x: axis.width * (x - 1), given_draws(marked))
    return *setting.members(np.asarray(u), kernel.replace(changes)), (steps, step)


def _within_tolerance(
    problem: FixedPointProblem,
    members: Sequence[int],
    axis: Axis,
    tolerance: float,
    fixed: Order | None,
) -> tuple[dict[int, Sweep], dict[int, str]]:
    """Trace these members, and those whose error is too large again at a higher order."""
    solved: dict[int, Sweep] = {}
    failures: dict[int, str] = {}
    incomplete: set[int] = set()
    pending = np.array(members)

    def hardest() -> BatchMember:
        rows = pending[extremes(take(problem.members, pending))]
        return problem.at(rows.repeat(2), np.tile([0.2, 0.8], len(rows)))

    ladder = Ladder(problem.closure, tolerance, fixed).start(hardest(), problem.margin)
    while True:
        problem = replace(problem, order=ladder.order)
        for some in np.array_split(pending, -(-len(pending) // _MEMBERS_AT_ONCE)):
            found = discover(problem, some, min(tolerance / 3, 1e-6))
            failures |= {
                member: why for member, why in found.failures.items() if member not in solved
            }
            incomplete |= found.incomplete & found.curves.keys()
            solved |= _results(problem, found.curves, axis, ladder.averaging)
        pending = np.array([member for member, one in solved.items() if one.error > tolerance])
        worst = max((one.error for one in solved.values()), default=0)
        if not (len(pending) and ladder.climb(hardest(), worst)):
            break
    if incomplete:
        notice(f"sweep: at an end of the range, {INCOMPLETE}")
    return solved, failures


def _results(
    problem: FixedPointProblem, curves: dict[int, Points], axis: Axis, averaging: float
) -> dict[int, Sweep]:
    setting, results = problem.setting, {}
    displacements = _displacements(problem, curves) if averaging and curves else {}
    for member, points in curves.items():
        branches = Branches(points, axis.positions[-1])
        rows = branches.at(axis.positions)
        error = points.interpolation_error[rows.point].max(initial=0) + 1e-12
        if averaging:
            displacement = displacements[member]
            # Across the curve it is larger at a fixed p, up to its square root at a fold.
            at_rows = displacement[rows.point] / np.maximum(
                rows.run, np.sqrt(displacement[rows.point]) + 1e-16
            )
            at_events = displacement[branches.events.point] * axis.width
            error += averaging_effect(np.append(at_rows, at_events).max(initial=0), averaging)
        about = setting.kernel.states, setting.clock.label, problem.closure.name, problem.order
        results[member] = Sweep(*about, min(float(error), 1.0), axis, branches, rows)
    return results


def _displacements(problem: FixedPointProblem, curves: dict[int, Points]) -> dict[int, np.ndarray]:
    """How far rougher averages would move the curves at each point, judged from every fifth."""
    sample = join([take(points, np.s_[::5]) for points in curves.values()])
    rough = replace(problem, rough=True).each(
        sample.member, sample.z[:, -1], sample.z[:, None, :-1]
    )
    step = -np.linalg.pinv(rough.jacobian) @ rough.residual[..., None]
    moved = rough.reported[:, 0] - sample.reported + (rough.reported_slopes[:, 0] @ step)[..., 0]
    size = np.maximum(np.linalg.norm(step, axis=(1, 2)), np.abs(moved).max(1))
    displacements = {}
    for member, points in curves.items():
        own = size[sample.member == member]
        displacements[member] = np.maximum(own, np.append(own[1:], 0)).repeat(5)[: len(points.z)]
    return displacements
