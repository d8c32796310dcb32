"""How many agents and rounds are worth paying for."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np
import pandas as pd

from meanfield.data.errors import InputError, at_most, one_of
from meanfield.data.graphs.wiring import Graph
from meanfield.data.measures import VOTES
from meanfield.data.notices import once_each
from meanfield.dynamics.arguments import Start, as_whole
from meanfield.planning.choosing import REPORT
from meanfield.planning.costs import Prices, prices_of
from meanfield.planning.estimates import Estimate, estimate, gain
from meanfield.planning.plans import PLAN, AbstractPlan, PlanArm, amount, arm, columns, counted
from meanfield.planning.problem import (
    Fittable,
    PlanOptions,
    Problem,
    as_kernel,
    fraction,
    one_number,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LARGEST = "costliest"
_MOST_NETWORKS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Size(AbstractPlan):
    """What `size` returns.

    Attributes:
        network: Which of the graphs, counted from 1.
        rounds: After the first answers. With 0, agents answer alone and vote.
        measure: What was to be high: `"majority"` or `"share"`.
        unit: That of the costs: `"tokens"`, or `"calls"` if tokens are unknown.
        options: Every network after every round, with its cost and its measure.
    """

    gain_in: ClassVar[str] = "Change in the measure against the costliest that is affordable"
    network: int
    agents: int
    rounds: int
    measure: str
    unit: str
    options: pd.DataFrame

    def decision(self) -> dict[str, Any]:
        names = ("network", "agents", "rounds", "measure", "unit", "options")
        return {name: getattr(self, name) for name in names}

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The measure against the cost, with a line for each network."""
        from meanfield.plots.plans import plot_options

        return plot_options(self.options, self.measure, self.unit, ax=ax)

    def _advice(self) -> str:
        if self.reached:
            return self._at_u(f"pay for {self._option(PLAN)}.")
        best = self._at_u(f"the best is {self._option(PLAN)}.")
        what = VOTES[self.measure]
        return f"Out of reach: nothing affordable brings {what} to the target. {best}"

    def _comparison(self) -> str:
        if self.arms[PLAN] is self.arms[LARGEST]:
            return "Nothing affordable costs more."
        return (
            f"Against {self._option(LARGEST)}, {VOTES[self.measure]} changes by {self.gain:+.3f}."
        )

    def _option(self, name: str) -> str:
        network, agents, _, rounds, cost = self.arms[name].figures.values()
        return (
            f"{counted(int(agents), 'agent')} and {counted(int(rounds), 'round')} "
            f"(network {network}, {cost:,.0f} {self.unit} a run)"
        )


def size(
    kernel: Fittable,
    graphs: Iterable[Graph | int],
    start: Start = None,
    *,
    until: int = 10,
    measure: str = "majority",
    target: float | None = None,
    slack: float = 0.01,
    budget: float | None = None,
    u: float | None = None,
    prices: Any = None,
    **options: Unpack[PlanOptions],
) -> Size:
    """The cheapest network and number of rounds that is as good as any, or good enough.

    Args:
        kernel, start, u, **options: As in `place`.
        graphs: The networks to compare. A number stands for so many who all hear each other.
        until: The most rounds to consider.
        measure: `"majority"`, the chance that more than half end in the first state,
            `"plurality"`, that it has more votes than any other answer, or `"share"`, its mean.
        target: The measure that is good enough.
        slack: Without a target, how far below the best is as good.
        budget: The most that one run may cost.
        prices: As in `wire`. If there are none, the cost is the number of model calls.
    """
    one_of(measure, VOTES, "measure")
    graphs = graphs.tolist() if hasattr(graphs, "tolist") else graphs
    if not isinstance(graphs, list | tuple | range):
        raise InputError("graphs must be a list of networks or of sizes, such as [3, 5, 9].")
    if not graphs:
        raise InputError("graphs is empty. Give at least one network or size.")
    at_most(len(graphs), _MOST_NETWORKS, "Networks to compare", "Give fewer.")
    if not 0 <= (slack := one_number(slack, "slack")) <= 1:
        raise InputError(f"slack is {slack:g}. Give a number from 0 to 1.")
    until = as_whole(until, "until", 1)
    goal = None if target is None else fraction(target, "target")
    limit = float("inf") if budget is None else one_number(budget, "budget")
    found: list[PlanArm] = []
    with once_each():
        kernel = as_kernel(kernel)
        problems = [Problem.of(kernel, graph, start, until, **options) for graph in graphs]
        for network, problem in enumerate(problems, 1):
            rates = prices_of(problem, prices)
            found += _each_round(network, problem, u, rates or Prices(1))
    found.sort(key=lambda one: one.figures["cost"])
    unit = "tokens" if rates else "calls"
    if not (affordable := [one for one in found if one.figures["cost"] <= limit]):
        least = found[0].figures["cost"]
        raise InputError(
            f"budget is {amount(limit)}, and the cheapest takes {least:,.0f} {unit}. Raise it."
        )

    def value(one: PlanArm) -> Estimate:
        return estimate(one.forecast, measure)

    best = max(value(one).value for one in affordable)
    reached = goal is None or best >= goal
    enough = goal if goal is not None and reached else best - slack * reached
    chosen = next(one for one in affordable if value(one).value >= enough)
    rows = [
        {**one.figures, **columns({measure: value(one)}), "chosen": one is chosen} for one in found
    ]
    return Size(
        {PLAN: chosen, LARGEST: affordable[-1]},
        gain(chosen.forecast, affordable[-1].forecast, measure),
        int(chosen.figures["network"]),
        int(chosen.figures["agents"]),
        int(chosen.figures["rounds"]),
        measure,
        unit,
        pd.DataFrame(rows),
        reached=reached,
    )


def _each_round(network: int, problem: Problem, u: float | None, rates: Prices) -> list[PlanArm]:
    design = problem.steady(u)
    made = arm(problem, problem.forecaster(REPORT, every_round=True), design).forecast
    edges, arms = len(design.wiring.speakers), []
    sizes: dict[str, float] = {"network": network, "agents": problem.agents, "edges": edges}
    for rounds in range(int(problem.until) + 1):
        cost = rates.of_run(problem, edges, design.u[0], rounds)
        figures = sizes | {"rounds": rounds, "cost": cost}
        so_far = made.at(np.s_[: rounds + 1])
        arms.append(PlanArm(replace(problem, until=rounds), design, so_far, figures))
    return arms
