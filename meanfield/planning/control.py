"""The least constant u that reaches a target."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple, Unpack

import numpy as np
from jaxtyping import Float

from meanfield.data.errors import InputError
from meanfield.data.graphs.wiring import Graph
from meanfield.dynamics.arguments import Numbers, Start, as_grid
from meanfield.dynamics.extrapolation import counted_by_u, fitted_range
from meanfield.forecasting.designs import Design
from meanfield.forecasting.forecaster import Forecaster
from meanfield.forecasting.result import Forecast
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.coefficients import AbstractLogit
from meanfield.kernels.steps import edges
from meanfield.kernels.terms import parse
from meanfield.planning.choosing import REPORT, first_at_each_end, scanned
from meanfield.planning.estimates import Estimate, chance, final
from meanfield.planning.plans import PLAN, AbstractPlan, arm
from meanfield.planning.problem import Fittable, PlanOptions, Problem, as_kernel, feasible, fraction

_LEVELS = 201


@dataclass(frozen=True, eq=False, repr=False)
class Control(AbstractPlan):
    """What `least_u` returns.

    Attributes:
        u: The least that reaches the target, or else the one that comes nearest.
        interval: Where the least u lies for the true kernel.
    """

    gain_in: ClassVar[str] = "Saving in u against the highest allowed"
    u: float
    interval: tuple[float, float]

    def decision(self) -> dict[str, Any]:
        return {"u": self.u, "interval": self.interval}

    def _advice(self) -> str:
        if self.reached:
            return f"The least u that gives {self._goal} is {Estimate(self.u, *self.interval):g}."
        return f"Out of reach: no u that is allowed gives {self._goal}. The best is u = {self.u:g}."


class SchedulePath(NamedTuple):
    """A family of schedules, in order of rising cost."""

    steps: int
    at: Callable[[int], Float[np.ndarray, " piece"]]


class Reach(NamedTuple):
    """Where a path first reaches the target: as estimated, at worst and at best.

    Attributes:
        u: The first of those schedules, or else the best on the path.
        merit: Its chance of the target, and its mean share.
    """

    u: Float[np.ndarray, " piece"]
    merit: tuple[float, float]
    crossings: list[np.ndarray | None]

    @property
    def reached(self) -> bool:
        return self.crossings[0] is not None

    def measured(self, measure: Callable[[np.ndarray], float]) -> Estimate:
        """Something that rises along the path, such as the cost."""
        high, low = (np.inf if u is None else measure(u) for u in self.crossings[1:])
        value = measure(self.u)
        if not self.reached:
            return Estimate(value, low, high)
        return Estimate(value, min(low, value), max(high, value))


def least_u(
    kernel: Fittable,
    graph: Graph | int,
    start: Start = None,
    *,
    target: float,
    probability: float = 0.9,
    until: float = 10,
    u: Numbers | None = None,
    **options: Unpack[PlanOptions],
) -> Control:
    """The least constant u at which a run ends with the first state's share at `target` or more.

    Args:
        kernel, graph, start, until, **options: As in `place`.
        target: The share to reach.
        probability: How likely a run must be to reach it, over chance, questions and the
            uncertainty in the kernel.
        u: The values allowed. By default, a fine grid over the range that was fitted. Where u
            counts steps or tokens, each is rounded to a whole number within their span.
    """
    kernel = as_kernel(kernel)
    problem = Problem.of(kernel, graph, start, until, **options)
    target, probability = fraction(target, "target"), fraction(probability, "probability")
    levels, report = allowed(kernel, u), problem.forecaster(REPORT)
    found = follow(report, SchedulePath(len(levels), lambda i: levels[[i]]), target, probability)
    least = found.measured(lambda u: float(u[0]))
    values = {PLAN: least.value, "highest u": float(levels[-1])}
    arms = {name: arm(problem, report, problem.steady(x), u=x) for name, x in values.items()}
    saved = Estimate(*(levels[-1] - np.array(least)[[0, 2, 1]]).clip(0).tolist())
    saved = saved if found.reached else Estimate(*[saved.value] * 3)
    goal: Any = {"target": target, "probability": probability, "reached": found.reached}
    return Control(arms, saved, least.value, least[1:], **goal)


def allowed(kernel: AbstractKernel, u: Numbers | None) -> Float[np.ndarray, " level"]:
    """The values of u that a plan may use, rising."""
    if u is not None:
        return np.unique(feasible(kernel, as_grid(u, "u")))
    low, high = fitted_range(kernel) or (0, 0)
    if low == high:
        raise InputError(
            "the kernel was not fitted on a range of u, so the values allowed are needed. Give a "
            "grid of them as u."
        )
    if counted_by_u(kernel):
        return np.arange(np.ceil(low), np.floor(high) + 1)
    if steps := _steps(kernel):
        middles: Any = np.convolve(steps, [0.5, 0.5], "valid") if len(steps) > 1 else []
        return np.unique(np.clip([low, *middles, high], low, high).round(12))
    return np.linspace(low, high, _LEVELS).round(12)


def _steps(kernel: AbstractKernel) -> list[float]:
    """Where a kernel jumps, if u acts on it in no other way. One value between two then serves."""
    rules: list[Any] = [rule for rule in (kernel, kernel.initial) if rule is not None]
    if not all(isinstance(rule, AbstractLogit) for rule in rules):
        return []
    factors = [f for rule in rules for term in rule.coefficients for f in parse(term)]
    spans = {edges(f.level) if f.level else (0, 1) for f in factors if f.name == "u"}
    return sorted(low for low, _ in spans) if all(low == high for low, high in spans) else []


def follow(forecaster: Forecaster, path: SchedulePath, target: float, probability: float) -> Reach:
    """Find the first schedule of a path that reaches the target often enough."""

    @cache
    def made(step: int) -> Forecast:
        return forecaster(Design(forecaster.scenario.graph.wiring, path.at(step)))

    def merit(step: int) -> tuple[float, float]:
        return chance(made(step), target).value, final(made(step)).mean()

    steps = first_at_each_end(
        path.steps, lambda step: chance(made(step), target), lambda p: p >= probability
    )
    chosen = steps[0]
    if chosen is None:
        # The best may lie between those scanned, so look again on both sides of the best of them.
        coarse = scanned(path.steps)
        best = coarse.index(max(coarse, key=merit))
        low, high = coarse[max(best - 1, 0)], coarse[min(best + 1, len(coarse) - 1)]
        chosen = max([coarse[best], *(low + step for step in scanned(high - low + 1))], key=merit)
        steps[0] = chosen if merit(chosen)[0] >= probability else None
    crossings = [None if step is None else path.at(step) for step in steps]
    return Reach(path.at(chosen), merit(chosen), crossings)
