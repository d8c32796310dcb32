"""What every plan starts from, checked once."""

import math
from dataclasses import dataclass, replace
from typing import Self, TypedDict, Unpack

import networkx as nx
import numpy as np
import pandas as pd
from jaxtyping import Float

from meanfield.data.clocks import Clock
from meanfield.data.errors import InputError, suggestion
from meanfield.data.graphs.wiring import Graph, Wiring
from meanfield.data.logs import Log
from meanfield.data.notices import once_each
from meanfield.data.tables import Table
from meanfield.dynamics.arguments import Start, as_numbers, as_whole, check_kernel
from meanfield.dynamics.extrapolation import counted_by_u, usual_u
from meanfield.dynamics.scenario import Scenario, no_start
from meanfield.dynamics.setting import BatchMember
from meanfield.dynamics.stubborn import Stubborn
from meanfield.forecasting.dealing import Mixes, usual_deals
from meanfield.forecasting.designs import Design, Effort, piece_starts
from meanfield.forecasting.forecast import scenario_of, wiring_of
from meanfield.forecasting.forecaster import Forecaster
from meanfield.forecasting.roles import Profile, Roles, cast
from meanfield.forecasting.state_runs import members_of
from meanfield.inference.fit import fit
from meanfield.inference.result import Fit
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.ensemble import Ensemble
from meanfield.kernels.tracing import is_staged
from meanfield.planning.option_traits import with_guide, with_option_traits

Fittable = AbstractKernel | Fit | Log

_LONGEST, _MOST_TIMES, _MOST_DEALS = 1000, 40, 24


class PlanOptions(TypedDict, total=False):
    """What all plans take. docs/planning.md describes them."""

    clock: str | None
    question: object
    stubborn: Stubborn
    nodes: Table | None
    traits: Mixes | None
    replicas: int | None
    seed: int


@dataclass(frozen=True, eq=False)
class Problem:
    """An ensemble, a scenario and a time at which to judge it.

    Attributes:
        estimate: The same ensemble without its parameter uncertainty, by which to search.
    """

    kernel: AbstractKernel
    ensemble: Ensemble
    estimate: Ensemble
    scenario: Scenario
    roles: Roles
    until: float
    replicas: int | None
    seed: int

    @classmethod
    def of(
        cls,
        kernel: Fittable,
        graph: Graph | int,
        start: Start,
        until: float,
        change: Profile | None = None,
        /,
        **options: Unpack[PlanOptions],
    ) -> Self:
        """Check the arguments that all plans share."""
        for name in options.keys() - (known := PlanOptions.__annotations__):
            raise InputError(f'this plan has no argument "{name}". {suggestion(name, known)}')
        _check_kernel(kernel := as_kernel(kernel), start, question := options.get("question"))
        seed, wiring = (
            as_whole(options.get("seed", 0), "seed", 0),
            wiring_of(graph, options.get("nodes")),
        )
        if not 0 < (until := one_number(until, "until")) <= _LONGEST:
            raise InputError(f"until is {until:g}. Give a time above 0 and up to {_LONGEST:,}.")
        clock, stubborn = options.get("clock"), options.get("stubborn")
        kernel, change = with_guide(kernel, change or {})
        wiring, mixes = with_option_traits(kernel, wiring, options.get("traits"), change)
        scenario = scenario_of(kernel, wiring, start, 0.0, None, clock, stubborn)
        if scenario.clock.in_rounds and until % 1:
            raise InputError(f"until is {until:g}. On the rounds clock, give a whole number.")
        with once_each():
            ensembles = Ensemble.of(kernel, question, seed), Ensemble.at_estimate(kernel, question)
            deals = usual_deals(kernel, wiring, start, mixes, change, _MOST_DEALS)
        roles = cast(kernel, scenario, deals)
        return cls(kernel, *ensembles, scenario, roles, until, options.get("replicas"), seed)

    @property
    def wiring(self) -> Wiring:
        return self.scenario.graph.wiring

    @property
    def agents(self) -> int:
        return len(self.wiring.agents)

    @property
    def clock(self) -> Clock:
        return self.scenario.clock

    def forecaster(
        self, stream: int, effort: float = 1.0, *, every_round: bool = False
    ) -> Forecaster:
        """One that keeps the shares at a few dozen times, or after every round."""
        step = 1 if every_round else np.ceil(self.until / _MOST_TIMES)
        scenario = replace(
            self.scenario, times=np.append(np.arange(0, self.until, step), self.until)
        )
        runs = Effort(self.replicas, self.seed, stream, effort)
        return Forecaster(self.ensemble, [scenario], [self.roles.deals], runs)

    def typical(self, most: int) -> BatchMember:
        """A few equally likely kernels, by which to search."""
        return members_of(self.estimate.typical(most), self.scenario)

    def steady(self, u: float | None) -> Design:
        """The network as it is, at one u: by default the middle of the fitted range."""
        u = usual_u(self.kernel) if u is None else one_number(u, "u")
        return Design(self.wiring, feasible(self.kernel, np.array([u])))

    def starts(self, pieces: int) -> Float[np.ndarray, " piece"]:
        return piece_starts(pieces, self.until)

    def settings(self, design: Design) -> dict[str, object]:
        """A design in plain terms, from which `collect` can make a study."""
        wiring, graph, change = design.wiring, nx.DiGraph(), self.roles.deals.change
        for agent, row in zip(wiring.agents, self.roles.known.to_dict("records"), strict=True):
            graph.add_node(agent)
            graph.nodes[agent].update({k: v for k, v in row.items() if pd.isna(v) is not True})
        ends = zip(wiring.speakers.tolist(), wiring.listeners.tolist(), strict=True)
        graph.add_edges_from((wiring.agents[a], wiring.agents[b]) for a, b in ends)
        for agent in design.picked.tolist():
            graph.nodes[wiring.agents[agent]].update(change)
        lengths = np.diff(self.starts(len(design.u)), append=max(math.ceil(self.until), 1))
        u = design.u.repeat(lengths.astype(int)).tolist()
        plain = {"graph": graph, "u": u if len({*u}) > 1 else u[0], "clock": self.clock.label}
        plain["rounds"] = int(self.until) if self.until % 1 == 0 else self.until
        if self.roles.deals.mixes:
            plain["shares"] = self.roles.deals.mixes
        if design.at_random:
            plain["at_random"] = {"trait": change, "agents": design.at_random}
        return plain


def as_kernel(given: Fittable) -> AbstractKernel:
    """The kernel to plan with. A log gets the default fit."""
    fitted = fit(given) if isinstance(given, Log) else given
    return fitted.kernel if isinstance(fitted, Fit) else fitted


def one_number(value: object, name: str) -> float:
    """A single finite number."""
    number = as_numbers(value, name)
    if number.ndim:
        raise InputError(f"{name} has {number.size} values. Give one number.")
    return float(number)


def feasible(kernel: AbstractKernel, u: Float[np.ndarray, " value"]) -> Float[np.ndarray, " value"]:
    """Values of u as a real run can take them: a count is a whole number, within their span."""
    if (counted := counted_by_u(kernel)) is None:
        return u
    low, high = np.ceil(u.min().round(9)), np.floor(u.max().round(9))
    if low > high:
        raise InputError(
            f"u is {u[0]:g}, and for this kernel it counts {counted}. Give a whole number."
        )
    return u.round().clip(low, high) + 0.0


def fraction(value: object, name: str) -> float:
    """A share or a chance above 0."""
    if not 0 < (number := one_number(value, name)) <= 1:
        raise InputError(f"{name} is {value!r}. Give a number above 0 and up to 1.")
    return number


def _check_kernel(kernel: AbstractKernel, start: Start, question: object) -> None:
    check_kernel(kernel)
    if is_staged(kernel, start):
        raise InputError("a plan cannot be made under jit, vmap or grad. Use solve there.")
    if (
        question is None
        and kernel.batch_shape
        and (kernel.provenance or {}).get("question", 0) is None
    ):
        raise InputError(
            "questions differ, and these draws are of the median one, so a plan would promise too "
            "much on the hard ones. Plan from the kernel that `fit` gives, which has them all, or "
            "from one question's draws: posterior.kernel_for(question), or posterior --question."
        )
    if start is None and kernel.initial is None:
        raise no_start(kernel.states)
