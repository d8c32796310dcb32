"""How many misled or stubborn agents a network can bear."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, ClassVar, Unpack

import numpy as np
import pandas as pd

from meanfield.data.errors import InputError
from meanfield.data.graphs.wiring import Graph
from meanfield.dynamics.arguments import Start
from meanfield.forecasting.dealing import as_change
from meanfield.forecasting.designs import Design
from meanfield.forecasting.forecaster import Forecaster
from meanfield.forecasting.roles import Profile
from meanfield.planning.choosing import HEATS, REPORT, first_at_each_end
from meanfield.planning.damage import Damage, exact_damage, has_exact_damage, simulated_damage
from meanfield.planning.estimates import Estimate, chance, final
from meanfield.planning.placement import MOST_HEARD
from meanfield.planning.plans import AbstractPlan, PlanArm, arm, columns, named
from meanfield.planning.problem import Fittable, PlanOptions, Problem, fraction
from meanfield.planning.subsets import are_alike, most_heard, promising
from meanfield.planning.surrogate import Surrogate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WORST, RANDOM, ANY = "at worst", "at random", "any agents"
_SHORTLIST, _SEARCHES, _DRAWN = 4, 6, 9


@dataclass(frozen=True, eq=False, repr=False)
class Tolerance(AbstractPlan):
    """What `tolerance` returns. A count of −1 means that the target is missed even with none.

    Attributes:
        at_random: The most agents that the network bears, if they are picked at random.
        at_worst: The same, if they are picked to do harm. A better attack may exist.
        most_listeners: The same, if they are those with the most listeners.
        agents: The most harmful set that was found of one more than `at_worst`.
        tips_by: With those agents, the time from which the target is missed too often. It is
            infinite if there are none.
        outcomes: For each `attack` and number of `agents` that was tried, the `chance` of
            reaching the target, with its interval, and the mean `share`.
    """

    gain_in: ClassVar[str] = (
        "Agents that an attacker saves against picking those with the most listeners"
    )
    at_random: Estimate
    at_worst: Estimate
    most_listeners: Estimate
    agents: list[Hashable]
    tips_by: Estimate
    outcomes: pd.DataFrame
    _exact: Damage | None

    def decision(self) -> dict[str, object]:
        estimates = ("at_random", "at_worst", "most_listeners", "tips_by")
        return {name: getattr(self, name)._asdict() for name in estimates} | {"agents": self.agents}

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The chance of reaching the target, and the mean share, against the number of agents."""
        from meanfield.plots.plans import plot_attacks

        problem = self._own.problem
        labels = f"Agents with {self._trait}", f"Outcome {problem.clock.when(problem.until)}"
        goal = problem.kernel.states[0], self.target, self.probability
        return plot_attacks(self.outcomes, labels, *goal, ax=ax)

    def _advice(self) -> str:
        if not self.reached:
            return "Out of reach. " + self._at_u(
                f"the network does not give {self._goal}, even if no more agents get {self._trait}."
            )
        lines = [self._at_u(f"the network gives {self._goal} while {self._trait} goes to at most")]
        if are_alike(self._own.problem):
            borne = self._exactly(self.at_worst)
            lines.append(f"  {borne} of the agents. They are alike, so any do the same harm.")
        else:
            lines += [
                f"  {self.at_random:.0f} picked at random,",
                f"  {self.most_listeners:.0f} of those with the most listeners,",
                f"  {self.at_worst:.0f} at worst.",
            ]
            lines += [f"The worst attack found takes {named(self.agents)}."] * bool(self.agents)
        if not self.agents:
            lines.append("Those are all who can be given it.")
        elif 0 < self.tips_by.value < np.inf:
            when = f"{self._own.problem.clock.unit} {self._exactly(self.tips_by)}"
            when = when.replace("inf", "never")
            lines.append(f"With {len(self.agents):,}, it tips by {when}.")
        return "\n".join(lines)

    def _exactly(self, number: Estimate) -> str:
        return f"{number.value:g}" if self._exact else f"{number:g}"

    def _share(self, one: PlanArm) -> Estimate:
        return Estimate(*[self._exact.share] * 3) if self._exact else super()._share(one)

    def _chance(self, one: PlanArm) -> Estimate:
        return self._exact.chance if self._exact else super()._chance(one)

    def _case(self) -> str:
        if not self.reached:
            return "With none,"
        return f"With {self.at_worst.value:.0f}{' at worst' * (not are_alike(self._own.problem))},"

    def _comparison(self) -> str:
        return "" if are_alike(self._own.problem) else super()._comparison()


def tolerance(
    kernel: Fittable,
    graph: Graph | int,
    start: Start = None,
    *,
    trait: Profile,
    target: float = 0.5,
    probability: float = 0.9,
    until: float = 10,
    u: float | None = None,
    **options: Unpack[PlanOptions],
) -> Tolerance:
    """The most agents that can be given a harmful trait while runs still reach a target.

    Where all hear each other and are alike, no worst set is searched for. If the kernel also
    records no uncertainty, the counts come from the exact chain, up to about 1,500 agents.

    Args:
        kernel, graph, start, until, u, **options: As in `place`.
        trait: As in `{"context": "misleading"}`, or `{"stubborn": "H"}` for agents who hold a
            state whatever they hear.
        target: The share of all agents, those given the trait among them, to end in the first
            state.
        probability: How likely a run must be to reach it.
    """
    problem = Problem.of(kernel, graph, start, until, as_change(trait), **options)
    target, probability = fraction(target, "target"), fraction(probability, "probability")
    attacks = _Attacks(problem, problem.steady(u), target, probability)
    exact = None
    if are_alike(problem):
        is_exact = has_exact_damage(problem)
        attack = _Attack(attacks.simple, attacks.exact if is_exact else attacks.simulated)
        borne, tried = attack.borne(attacks.most, probability), {ANY: attack}
        counts, worst = dict.fromkeys((WORST, MOST_HEARD, RANDOM), borne), attack
        size = max(int(borne.value), 0)
        exact = attack.damage(size) if is_exact else None
        arms = dict.fromkeys((WORST, MOST_HEARD), attacks.arm(attack, size))
        arms[RANDOM] = arms[WORST]._replace(design=attacks.at_random(size))
    else:
        tried, counts = attacks.compared()
        worst = tried[WORST]
        arms = {name: attacks.arm(tried[name], max(int(counts[name].value), 0)) for name in tried}
    saved = [a - b for a, b in zip(counts[MOST_HEARD], counts[WORST], strict=True)]
    picked, tips_by = [], Estimate(np.inf, np.inf, np.inf)
    if (enough := int(counts[WORST].value) + 1) <= attacks.most:
        picked = [problem.wiring.agents[i] for i in worst.design(enough).picked.tolist()]
        tips_by = worst.damage(enough).falls_short(probability)
    reach = min(2 * int(counts[RANDOM].value) + 4, attacks.most)
    return Tolerance(
        arms,
        Estimate(saved[0], min(saved), max(saved)),
        counts[RANDOM],
        counts[WORST],
        counts[MOST_HEARD],
        picked,
        tips_by,
        _outcomes(tried, reach),
        exact,
        target=target,
        probability=probability,
        reached=enough > 0,
    )


class _Attack:
    """One way to pick any number of agents, and the damage of each number that was tried."""

    def __init__(self, design: Callable[[int], Design], judge: Callable[[Design], Damage]) -> None:
        self.design, self._judge = cache(design), judge
        self.tried: dict[int, Damage] = {}

    def damage(self, k: int) -> Damage:
        if k not in self.tried:
            self.tried[k] = self._judge(self.design(k))
        return self.tried[k]

    def borne(self, limit: int, probability: float) -> Estimate:
        """Up to one less than the first count at which the chance falls short."""
        fails = first_at_each_end(
            limit + 1, lambda k: self.damage(k).chance, lambda p: p < probability
        )
        return Estimate(*(limit if k is None else k - 1 for k in fails))


class _Attacks:
    """The ways to pick agents in one problem, and to judge them."""

    def __init__(self, problem: Problem, steady: Design, target: float, probability: float) -> None:
        self.most = int(problem.roles.eligible.sum())
        if not self.most:
            raise InputError("every agent has that trait already, or is stubborn. Give another.")
        self._problem, self._steady, self._report = problem, steady, problem.forecaster(REPORT)
        self._target, self._probability = target, probability

    def simple(self, k: int) -> Design:
        return replace(self._steady, picked=most_heard(self._problem, k))

    def at_random(self, k: int) -> Design:
        return replace(self._steady, at_random=k)

    def worst(self, k: int) -> Design:
        if k in (0, self.most):
            return self.simple(k)
        surrogate, heat = self._search

        def safety(design: Design) -> tuple[float, float]:
            made = heat(design)
            return chance(made, self._target).value, final(made).mean()

        evaluations = max(surrogate.evaluations // _SEARCHES, 4)
        sets = promising(self._problem, surrogate, k, evaluations, sign=-1)[:_SHORTLIST]
        return min([self.simple(k), *(replace(self._steady, picked=x) for x in sets)], key=safety)

    def simulated(self, design: Design) -> Damage:
        return simulated_damage(self._report(design), self._target)

    def exact(self, design: Design) -> Damage:
        return exact_damage(self._problem, design, self._target)

    def arm(self, attack: _Attack, k: int) -> PlanArm:
        return arm(self._problem, self._report, attack.design(k), agents=k)

    def compared(self) -> tuple[dict[str, _Attack], dict[str, Estimate]]:
        """The three attacks, and how many agents the network bears under each."""
        designs = {WORST: self.worst, MOST_HEARD: self.simple, RANDOM: self.at_random}
        tried = {name: _Attack(design, self.simulated) for name, design in designs.items()}
        counts = {x: tried[x].borne(self.most, self._probability) for x in (MOST_HEARD, RANDOM)}
        # The worst attack is no weaker than the others, so no larger count needs a search.
        limit = min(int(counts[MOST_HEARD].high) + 1, self.most)
        counts[WORST] = tried[WORST].borne(limit, self._probability)
        if counts[MOST_HEARD].value < counts[WORST].value:
            tried[WORST], counts[WORST] = tried[MOST_HEARD], counts[MOST_HEARD]
        # If random picks fail, some fixed pick does, even one that the search has missed.
        counts[WORST] = Estimate(*map(min, *counts.values()))
        return tried, counts

    @cached_property
    def _search(self) -> tuple[Surrogate, Forecaster]:
        return Surrogate(self._problem, self._steady), self._problem.forecaster(HEATS, effort=1 / 4)


def _outcomes(attacks: dict[str, _Attack], reach: int) -> pd.DataFrame:
    """The numbers that were tried up to `reach`, and a few more that need no search."""
    rows = []
    for name, attack in attacks.items():
        more = [] if name == WORST else np.linspace(0, reach, _DRAWN).round().astype(int).tolist()
        for k in sorted(k for k in {*attack.tried, *more} if k <= reach):
            damage = attack.damage(k)
            chances = columns({"chance": damage.chance})
            rows.append({"attack": name, "agents": k, **chances, "share": damage.share})
    return pd.DataFrame(rows)
