"""Who should get the good documents, or the stronger model."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Unpack

from meanfield.data.errors import InputError
from meanfield.data.graphs.wiring import Graph
from meanfield.dynamics.arguments import Start, as_whole
from meanfield.forecasting.dealing import as_change
from meanfield.forecasting.roles import Profile
from meanfield.planning.choosing import REPORT, best_of
from meanfield.planning.estimates import gain
from meanfield.planning.plans import PLAN, AbstractPlan, arm, named
from meanfield.planning.problem import Fittable, PlanOptions, Problem
from meanfield.planning.subsets import most_heard, promising
from meanfield.planning.surrogate import Surrogate

MOST_HEARD = "most listeners"
_SHORTLIST = 16


@dataclass(frozen=True, eq=False, repr=False)
class Placement(AbstractPlan):
    """What `place` returns.

    Attributes:
        agents: Who should get the trait, in the graph's order.
    """

    gain_in: ClassVar[str] = "Share gained over picking those with the most listeners"
    agents: list[Hashable]

    def decision(self) -> dict[str, Any]:
        return {"agents": self.agents, "trait": self._own.problem.roles.deals.change}

    def _advice(self) -> str:
        who = named(self.agents) if self.agents else "nobody"
        return self._at_u(f"give {self._trait} to {who}.")


def place(
    kernel: Fittable,
    graph: Graph | int,
    start: Start = None,
    *,
    trait: Profile,
    k: int,
    until: float = 10,
    u: float | None = None,
    **options: Unpack[PlanOptions],
) -> Placement:
    """Choose k agents to be given a trait, so that the first state's share ends highest.

    The per-agent mean field proposes sets of agents, and the simulator picks among them and the
    simple rule. Agents who have the trait already keep it, and do not count towards k.

    Args:
        kernel: How one agent chooses, or a fit, or a log to fit.
            A batch is taken as a posterior's draws.
        graph: Anything `simulate` takes, or a number of agents who all hear each other.
        start: `{state: share}`, `{node: state}`, or None for the kernel's own first answers,
            which the trait then changes too.
        trait: As in `{"context": "supporting"}`. `{"stubborn": "T"}` holds agents in a state.
        k: How many agents get it.
        until: When the share is judged.
        u: The control. By default the middle of the fitted range, else 0.
        **options: `clock`, `question`, `stubborn`, `nodes`, `traits`, `replicas` and `seed`,
            which all plans take.
    """
    problem = Problem.of(kernel, graph, start, until, as_change(trait), **options)
    k, eligible = as_whole(k, "k", 0), int(problem.roles.eligible.sum())
    if k > eligible:
        raise InputError(
            f"k is {k}, but the trait would change only {eligible} agents: the rest have it "
            "already, or are stubborn. Give a smaller k."
        )
    steady = problem.steady(u)
    surrogate = Surrogate(problem, steady)
    sets = promising(problem, surrogate, k, surrogate.evaluations)[:_SHORTLIST]
    simple = replace(steady, picked=most_heard(problem, k))
    best = best_of(problem, [replace(steady, picked=agents) for agents in sets], [simple])

    report = problem.forecaster(REPORT)
    designs = {PLAN: best, MOST_HEARD: simple, "at random": replace(steady, at_random=k)}
    arms = {name: arm(problem, report, design) for name, design in designs.items()}
    gained = gain(arms[PLAN].forecast, arms[MOST_HEARD].forecast)
    return Placement(arms, gained, [problem.wiring.agents[i] for i in best.picked.tolist()])
