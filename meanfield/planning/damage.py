"""What an attack does to the chance of reaching a target: by the exact chain, or by simulation."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from meanfield.dynamics.batches import take
from meanfield.dynamics.process.exact import (
    MOST_WORK,
    CountChain,
    ExchangeableGroup,
    first_chances,
    is_exchangeable,
)
from meanfield.forecasting.designs import Design
from meanfield.forecasting.result import Forecast
from meanfield.forecasting.state_runs import members_of
from meanfield.planning.estimates import LEVEL, Estimate
from meanfield.planning.problem import Problem
from meanfield.planning.subsets import most_heard
from meanfield.stats.monte_carlo import chance_interval

# A share is a ratio of whole numbers, and must not miss a target by round-off.
_SLACK = 1e-9


class Damage(NamedTuple):
    """The outcome of one attack.

    Attributes:
        chances: That a run is on target at each time, and the low and high ends of that.
        share: The first state's mean share at the end.
    """

    times: Float[np.ndarray, " time"]
    chances: Float[np.ndarray, "3 time"]
    share: float

    @property
    def chance(self) -> Estimate:
        return Estimate(*self.chances[:, -1].tolist())

    def falls_short(self, probability: float) -> Estimate:
        """The time from which the chance stays below `probability`."""
        is_short = np.logical_and.accumulate(self.chances[:, ::-1] < probability, axis=1)[:, ::-1]
        return Estimate(*np.where(is_short, self.times, np.inf).min(1).tolist())


def simulated_damage(forecast: Forecast, target: float) -> Damage:
    hits = forecast.runs[..., 0] >= target - _SLACK
    ends = chance_interval(hits, LEVEL, draws_differ=forecast.is_uncertain)
    chances = np.vstack([hits.mean((0, 1, 2)), ends])
    return Damage(forecast.times, chances, float(forecast.runs[..., -1, 0].mean()))


def has_exact_damage(problem: Problem) -> bool:
    """Whether chance is all that is uncertain, and the exact chain is about as quick as runs."""
    ensemble, scenario = problem.ensemble, problem.scenario
    is_per_class = scenario.start is not None and scenario.start.ndim > 1
    if (
        ensemble.is_uncertain
        or ensemble.options
        or len(problem.roles.deals.shares) > 1
        or is_per_class
    ):
        return False
    if not is_exchangeable(ensemble.kernels, scenario):
        return False
    # A trait that leaves agents free costs most when half of them have it.
    sets = (most_heard(problem, k) for k in (0, int(problem.roles.eligible.sum()) // 2))
    work = max(_group(problem, picked)[0].work(problem.clock, problem.until) for picked in sets)
    return work * ensemble.weights.size <= MOST_WORK / 2


def exact_damage(problem: Problem, design: Design, target: float) -> Damage:
    (group, kinds), graph = _group(problem, design.picked), problem.scenario.graph
    members = members_of(problem.ensemble.kernels, problem.scenario)
    times = np.append(np.arange(problem.until), problem.until)
    chance, share, u = np.zeros(len(times)), 0.0, float(design.u[0])
    for i, weight in enumerate(problem.ensemble.weights.ravel()):
        kernel, _, start = take(members, i)
        chain = CountChain(kernel, u, problem.clock, group)
        start = first_chances(start, u, group.held, problem.roles.initial.traits)
        first = chain.given(kinds, graph.given) if graph.given.any() else chain.drawn(start)
        shares = chain.shares[:, 0]
        outcomes = chain.means(first, np.column_stack([shares >= target - _SLACK, shares]), times)
        chance, share = chance + weight * outcomes[:, 0], share + weight * outcomes[-1, 1]
    # Rounded, so that round-off cannot put a certainty below a probability of 1.
    return Damage(times, np.tile(chance.round(9), (3, 1)), float(share))


def _group(problem: Problem, picked: np.ndarray) -> tuple[ExchangeableGroup, np.ndarray]:
    """The agents by kind once these have been changed, and each one's kind."""
    roles = problem.roles
    kinds = roles.kind[0, 0].copy()
    kinds[picked] = roles.kind[-1, 0, picked]
    sizes = np.bincount(kinds, minlength=len(roles.initial.held))
    return ExchangeableGroup(sizes, roles.initial.held, roles.traits), kinds
