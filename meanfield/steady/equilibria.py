"""Every state in which a network can rest, at one value of the control."""

from dataclasses import replace

import numpy as np

from meanfield.data.errors import InputError, SolverError, notice
from meanfield.dynamics.accuracy import Ladder, averaging_effect
from meanfield.dynamics.arguments import Numbers, Start, as_numbers, as_tolerance
from meanfield.dynamics.averaging.averager import Order
from meanfield.dynamics.averaging.orders import as_order
from meanfield.dynamics.batches import take
from meanfield.dynamics.draws import merged
from meanfield.dynamics.extrapolation import note_extrapolation
from meanfield.dynamics.population import Population
from meanfield.kernels.base import AbstractKernel
from meanfield.steady.balance import Linear
from meanfield.steady.equilibrium import Cycle, Equilibria, Equilibrium
from meanfield.steady.problem import FixedPointProblem, along_u, steady_closure, steady_setting
from meanfield.steady.roots import (
    INCOMPLETE,
    NONE_FOUND,
    affordable_starts,
    find_equilibria,
    newton,
    uncertainty,
)
from meanfield.steady.stability import growing_modes
from meanfield.steady.traced import TracedEquilibria

_ONLY = np.zeros(1, int), np.zeros(1)


def equilibria(
    kernel: AbstractKernel,
    population: Population,
    *,
    u: Numbers = 0.0,
    clock: str | None = None,
    closure: str = "auto",
    start: Start = None,
    tolerance: float = 1e-6,
    order: Order | None = None,
) -> Equilibria:
    """Find all the equilibria, stable or not, and on the rounds clock the cycles of period 2.

    Under `jit`, `vmap` or `grad` the result can only be indexed, as in `equilibria(…)[0].theta`,
    and is differentiated implicitly.

    Args:
        kernel: How one agent chooses.
        population: Who hears how many.
        u: The control.
        clock: Decides stability. By default the kernel's own, else `"node"`.
        closure: `"pair"`, which `"auto"` is too, or `"mean-field"`.
        start: As in `solve`. It is needed only on the edge clock, if some agents hear nobody.
        tolerance: The largest numerical error to accept without a notice.
        order: Of the neighbourhood averages, as in `solve`.

    Raises:
        SolverError: If no equilibrium could be found.
    """
    tolerance, fixed, u = as_tolerance(tolerance), as_order(order), as_numbers(u, "u")
    closed = steady_closure(
        closure, steady_setting(kernel, population, clock, start, u, tolerance / 10)
    )
    if np.ndim(u) or kernel.batch_shape:
        raise InputError("equilibria takes one kernel and one u. For several, use sweep.")
    members, _ = closed.setting.members()
    note_extrapolation(kernel, "u", u)
    if closed.setting.scenario.is_traced:
        return TracedEquilibria(closed, members, closed.traced_order(fixed))  # type: ignore[return-value]

    ladder, is_fallback = Ladder(closed, tolerance, fixed).start(members, margin=10), False
    while True:
        problem = FixedPointProblem(closed, members, along_u(members.kernel), ladder.order)
        found = _search(problem, ladder.averaging)
        if found is None and (closure, closed.name) != ("auto", "pair"):
            raise SolverError(f"equilibria failed: {NONE_FOUND}")
        if found is None:
            closed = steady_closure("mean-field", closed.setting)
            ladder, is_fallback = Ladder(closed, tolerance, fixed).start(members, margin=10), True
        elif found.error <= tolerance or not ladder.climb(members, found.error):
            break
    if is_fallback:
        notice(
            "The pair equations could not be solved, as happens on trees with strong conformity, "
            "so these are the mean field's equilibria, which can be far off on a sparse graph."
        )
    if not found.complete:
        notice(f"equilibria: {INCOMPLETE}")
    ladder.report(found.error, "u is very near a bifurcation")
    return found


def _search(problem: FixedPointProblem, averaging: float) -> Equilibria | None:
    states, clock = problem.setting.kernel.states, problem.setting.clock
    wanted = 512 if problem.balance.is_cheap and len(states) > 2 else 128
    roots, complete = find_equilibria(problem, *_ONLY, wanted)
    if not len(roots.x):
        return None
    linear, stable, errors = _examine(problem, roots.x, averaging)
    way = -np.linalg.pinv(linear.jacobian[..., :-1], 0) @ linear.jacobian[..., -1:]
    by_theta = linear.reported_slopes[:, 0, len(states) :]
    slopes = (by_theta[..., :-1] @ way)[..., 0] + by_theta[..., -1]
    columns = (*take(_states(problem, linear), np.s_[:, 0]), stable, slopes, errors)
    points = tuple(Equilibrium(states, *values) for values in zip(*columns, strict=True))
    cycles = _cycles(problem, averaging) if clock.at_once else ()
    u = float(problem.members.u[0])
    return Equilibria(
        points, cycles, bool(complete[0]), u, clock.label, problem.order, problem.closure.name
    )


def _cycles(problem: FixedPointProblem, averaging: float) -> tuple[Cycle, ...]:
    """Search from pairs of starts. A cycle is found in both its orders, and kept in one."""
    guesses = affordable_starts(problem, 24)
    pairs = np.concatenate([guesses[index] for index in np.triu_indices(len(guesses), 1)], axis=1)
    cycles: list[np.ndarray] = []
    for x in newton(problem, *_ONLY, pairs).x:
        rising = x[np.lexsort(x.round(7).T[::-1])]
        if all(np.abs(rising - other).max() > 1e-4 for other in (rising[::-1], *cycles)):
            cycles.append(rising)
    if not cycles:
        return ()
    linear, stable, errors = _examine(problem, np.array(cycles), averaging)
    columns = (*_states(problem, linear), stable, errors)
    return tuple(Cycle(problem.setting.kernel.states, *row) for row in zip(*columns, strict=True))


def _states(problem: FixedPointProblem, linear: Linear) -> tuple[np.ndarray, ...]:
    """θ, the shares and ρ."""
    rho = merged(linear.rest.rho, problem.setting.draw_weights)
    return linear.theta.clip(0), linear.shares.clip(0), rho.clip(0)


def _examine(
    problem: FixedPointProblem, x: np.ndarray, averaging: float
) -> tuple[Linear, list[bool], list[float]]:
    """Φ's details at these roots, whether each is stable, and its error."""
    where = np.zeros(len(x), int), np.zeros(len(x)), x
    linear = problem.each(*where)
    jacobian = linear.jacobian[..., :-1]
    errors = uncertainty(jacobian)
    if averaging:
        rough = replace(problem, rough=True).each(*where)
        change = rough.residual - linear.residual
        moved_root = -np.einsum("nuv,nv->nu", np.linalg.pinv(jacobian), change)
        moved = np.einsum("npku,nu->npk", linear.share_slopes[..., :-1], moved_root)
        moved = np.abs(moved + rough.shares - linear.shares).max((1, 2))
        errors += averaging_effect(
            np.maximum(np.abs(moved_root).sum(1), moved).clip(max=1), averaging
        )
    stable = growing_modes(problem.balance, linear, problem.setting.clock) == 0
    return linear, stable.tolist(), errors.tolist()
