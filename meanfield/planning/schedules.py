"""The cheapest u(t) that reaches a target."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize

from meanfield.data.errors import InputError, at_most
from meanfield.data.graphs.wiring import Graph
from meanfield.dynamics.arguments import Numbers, Start, as_numbers, as_whole
from meanfield.forecasting.designs import Design
from meanfield.planning.choosing import HEATS, REPORT, first
from meanfield.planning.control import Reach, SchedulePath, allowed, follow
from meanfield.planning.estimates import Estimate, final
from meanfield.planning.plans import PLAN, AbstractPlan, arm
from meanfield.planning.problem import Fittable, PlanOptions, Problem, as_kernel, fraction

CONSTANT = "constant u"
_MOST_PIECES = 200
_USUAL_PIECES, _STEPS, _HEIGHTS = 10, 201, (1.0, 0.7, 0.4)


@dataclass(frozen=True, eq=False, repr=False)
class Schedule(AbstractPlan):
    """What `schedule` returns. Called with a time it gives u, so `simulate` takes it as `u`.

    Attributes:
        u: The control in each piece of the time.
        times: When each piece begins.
        cost: The integral of the cost of u. Its interval is for the least that is truly needed.
    """

    gain_in: ClassVar[str] = "Cost saved against the least constant u"
    u: Float[np.ndarray, " piece"]
    times: Float[np.ndarray, " piece"]
    cost: Estimate

    def __call__(self, t: float) -> float:
        return float(self.u[np.searchsorted(self.times[1:], t + 1e-9)])

    def decision(self) -> dict[str, Any]:
        return {"u": self.u, "times": self.times, "cost": self.cost._asdict()}

    def _advice(self) -> str:
        when, changes = self._own.problem.clock.when, np.flatnonzero(np.diff(self.u)) + 1
        later = "".join(f", {self.u[i]:g} {when(self.times[i])}" for i in changes)
        said = f"{self.u[0]:g} {'at first' if later else 'throughout'}{later}"
        if self.reached:
            return f"For {self._goal}, set u to {said}. That costs {self.cost:g}."
        return f"Out of reach: no schedule that was tried gives {self._goal}. The best u is {said}."

    def _comparison(self) -> str:
        return "No constant u does as much." if self.gain.value == np.inf else super()._comparison()


def schedule(
    kernel: Fittable,
    graph: Graph | int,
    start: Start = None,
    *,
    target: float,
    probability: float = 0.9,
    until: float = 10,
    u: Numbers | None = None,
    cost: Callable[[float], float] | None = None,
    pieces: int | None = None,
    **options: Unpack[PlanOptions],
) -> Schedule:
    """The cheapest u(t) with which a run ends with the first state's share at `target` or more.

    It tries a constant u and early and late pushes, and refines the cheapest of them.

    Args:
        kernel, graph, start, target, probability, until, u, **options: As in `least_u`.
        cost: What holding a value of u costs per unit of time. It must rise with u, and is u
            itself by default.
        pieces: In how many even parts of the time, each of whole rounds, u is constant. By
            default one for each round, up to 10.
    """
    kernel = as_kernel(kernel)
    problem = Problem.of(kernel, graph, start, until, **options)
    target, probability = fraction(target, "target"), fraction(probability, "probability")
    levels, pieces = allowed(kernel, u), _pieces(problem, pieces)
    times = problem.starts(pieces)
    search = _ScheduleSearch(problem, levels, _rates(levels, cost), times, target, probability)
    report = problem.forecaster(REPORT)
    flat = SchedulePath(len(levels), lambda step: np.full(pieces, levels[step]))
    constant = follow(report, flat, target, probability)
    found = [constant, *(follow(report, p, target, probability) for p in search.paths(constant))]
    reached, nearest = [one for one in found if one.reached], max(found, key=lambda one: one.merit)
    best = min(reached, key=lambda one: search.cost(one.u), default=nearest)

    chosen = {PLAN: best, CONSTANT: constant}
    costs = {name: one.measured(search.cost) for name, one in chosen.items()}
    arms = {
        name: arm(problem, report, Design(problem.wiring, one.u), cost=costs[name].value)
        for name, one in chosen.items()
    }
    # Under a kinder kernel both need less, and under a harsher one both more.
    saved = [0.0 if a == b else a - b for a, b in zip(costs[CONSTANT], costs[PLAN], strict=True)]
    saved = saved if constant.reached == best.reached else [np.inf] * 3
    gain = Estimate(saved[0], min(saved), max(saved))
    goal: Any = {"target": target, "probability": probability, "reached": best.reached}
    return Schedule(arms, gain, best.u, times, costs[PLAN], **goal)


class _ScheduleSearch:
    """Schedules as points of the unit cube, which stretches over the levels allowed."""

    def __init__(
        self,
        problem: Problem,
        levels: np.ndarray,
        rates: np.ndarray,
        times: np.ndarray,
        target: float,
        probability: float,
    ) -> None:
        self._levels, self._rates, self._probability = levels, rates, probability
        self._widths = np.diff(times, append=problem.until)
        self._problem, self._forecaster = problem, problem.forecaster(HEATS, effort=1 / 4)
        self._line = (math.ceil(target * problem.agents - 1e-6) - 0.5) / problem.agents
        self._tried: dict[tuple[float, ...], float] = {}

    def cost(self, u: np.ndarray) -> float:
        return float(self._widths @ np.interp(u, self._levels, self._rates))

    def paths(self, constant: Reach) -> list[SchedulePath]:
        """The path of the cheapest push, and one through the best schedule near to it.

        If nothing reaches the target, it is just the push that comes nearest.
        """
        if len(self._widths) == 1 or len(self._levels) == 1:
            return []
        pushes = [self._push(h, late) for h in _HEIGHTS for late in (False, True)]
        found = [(u, [path]) for path in pushes if (u := self._first_to_pass(path)) is not None]
        found += [(constant.u, [])] * constant.reached
        if not found:
            return [
                SchedulePath(1, lambda _: np.array(max(self._tried, key=self._tried.__getitem__)))
            ]
        u, paths = min(found, key=lambda one: self.cost(one[0]))
        return [*paths, self._through(self._refined(u))]

    def _push(self, height: float, late: bool) -> SchedulePath:
        """Pieces are raised to a height one after another, from the first or from the last."""
        order = np.arange(len(self._widths))[:: -1 if late else 1]
        lengths = np.linspace(0, len(order), _STEPS)
        return SchedulePath(
            _STEPS, lambda i: self._snapped(height * (lengths[i] - order).clip(0, 1))
        )

    def _through(self, x: np.ndarray) -> SchedulePath:
        """A schedule scaled from nothing up to itself, and then on to the highest u throughout."""
        ways = np.linspace(-1, 1, _STEPS) ** 3

        def at(step: int) -> np.ndarray:
            way = ways[step]
            lifted = np.minimum(x * (1 + way), 1)
            return self._snapped(lifted + max(2 * way - 1, 0) * (1 - lifted))

        return SchedulePath(_STEPS, at)

    def _refined(self, u: np.ndarray) -> np.ndarray:
        """COBYLA, which needs no slopes. Common random numbers make the runs a fixed function."""
        whole = self.cost(self._stretched(np.ones(len(u)))) - self.cost(self._stretched(0 * u))
        x = (u - self._levels[0]) / np.ptp(self._levels)
        found = minimize(
            lambda x: self.cost(self._stretched(x)) / (whole or 1),
            x,
            method="COBYLA",
            bounds=[(0, 1)] * len(u),
            constraints={"type": "ineq", "fun": lambda x: self._margin(self._stretched(x))},
            options={"rhobeg": 0.25, "tol": 0.01, "maxiter": 12 * len(u) + 20, "catol": 0.005},
        )
        return found.x.clip(0, 1)

    def _first_to_pass(self, path: SchedulePath) -> np.ndarray | None:
        step = first(path.steps, lambda step: self._margin(path.at(step)) >= 0)
        return None if step is None else path.at(step)

    def _margin(self, u: np.ndarray) -> float:
        if (key := tuple(u)) not in self._tried:
            self._tried[key] = self._simulated_margin(u)
        return self._tried[key]

    def _simulated_margin(self, u: np.ndarray) -> float:
        """Above 0 where the target is reached often enough.

        The chance is flat far from the target, and a quantile jumps where runs tip, so this adds
        the two. Shares are spread over the width of one agent, to make the quantile continuous.
        """
        problem = self._problem
        shares = final(self._forecaster(Design(problem.wiring, u))).ravel()
        shares = shares + np.linspace(-0.499, 0.499, len(shares)) / problem.agents
        chance, quantile = np.mean(shares > self._line), np.quantile(shares, 1 - self._probability)
        return float(chance - self._probability + quantile - self._line)

    def _stretched(self, x: np.ndarray) -> np.ndarray:
        return self._levels[0] + x.clip(0, 1) * np.ptp(self._levels)

    def _snapped(self, x: np.ndarray) -> np.ndarray:
        return self._levels[np.abs(self._stretched(x)[:, None] - self._levels).argmin(1)]


def _pieces(problem: Problem, given: int | None) -> int:
    whole = math.ceil(problem.until)
    if given is None:
        return min(whole, _USUAL_PIECES)
    if as_whole(given, "pieces", 1) > whole:
        raise InputError(f"pieces is {given}, but there are only {whole} rounds. Give no more.")
    at_most(given, _MOST_PIECES, "Pieces of a schedule", "Let each span several rounds.")
    return given


def _rates(levels: np.ndarray, cost: Callable[[float], float] | None) -> np.ndarray:
    if cost is None:
        return levels
    if not callable(cost):
        raise InputError("cost must be a function of u, such as lambda u: u**2.")
    rates = as_numbers([cost(u) for u in levels.tolist()], "the cost of u")
    if rates.ndim > 1 or (np.diff(rates) < 0).any():
        raise InputError("cost must give one number that rises with u, over the values allowed.")
    return rates
