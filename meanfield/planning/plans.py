"""What all plans have: the designs compared, their forecasts, and the settings to test them."""

import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import pandas as pd

from meanfield.data.errors import listing
from meanfield.dynamics.extrapolation import at_u
from meanfield.forecasting.designs import Design
from meanfield.forecasting.forecaster import Forecaster
from meanfield.forecasting.result import Forecast, check_in_words
from meanfield.planning.estimates import LEVEL, Estimate, chance, estimate
from meanfield.planning.problem import Problem

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PLAN = "plan"
_MOST_NAMED = 100


class PlanArm(NamedTuple):
    """A design, its simulated runs, and some figures that describe it."""

    problem: Problem
    design: Design
    forecast: Forecast
    figures: Mapping[str, float]


def arm(problem: Problem, forecaster: Forecaster, design: Design, **figures: float) -> PlanArm:
    """Run a design that a plan will report."""
    forecaster.note_extrapolation(design)
    return PlanArm(problem, design, forecaster(design), figures)


@dataclass(frozen=True, eq=False, repr=False)
class AbstractPlan(abc.ABC):
    """A design, beside the simple rules that it should beat.

    Attributes:
        gain: Over the simple rule, in what `gain_in` says.
        target, probability: The share that a run should reach, and how often, if there is one.
        reached: False if nothing allowed meets the target. The plan is then the best there is.
    """

    gain_in: ClassVar[str]
    arms: Mapping[str, PlanArm]
    gain: Estimate
    target: float | None = field(default=None, kw_only=True)
    probability: float | None = field(default=None, kw_only=True)
    reached: bool = field(default=True, kw_only=True)

    @abc.abstractmethod
    def decision(self) -> dict[str, Any]:
        """The plan's own fields, in plain types."""

    @abc.abstractmethod
    def _advice(self) -> str:
        """What to do, in a sentence or two."""

    @property
    def share(self) -> Estimate:
        """The first state's mean share at the end, under the plan."""
        return self._share(self._own)

    @property
    def chance(self) -> Estimate:
        """That a run under the plan reaches the target, or with none, a right majority."""
        return self._chance(self._own)

    @property
    def check(self) -> pd.DataFrame | None:
        """The log's own conditions, observed and predicted, as in a forecast."""
        return self._own.forecast.check

    def settings(self) -> dict[str, dict[str, Any]]:
        """Each design's `graph`, `u`, `rounds` and `clock`, from which `collect` makes a study."""
        return {name: one.problem.settings(one.design) for name, one in self.arms.items()}

    def to_frame(self) -> pd.DataFrame:
        """One row for each design. 90% of single runs end between `run_low` and `run_high`."""
        rows = {}
        for name, one in self.arms.items():
            estimates = {"share": self._share(one), "chance": self._chance(one)}
            rows[name] = dict(one.figures) | columns(estimates)
            rows[name]["run_low"], rows[name]["run_high"] = one.forecast.band(LEVEL)[:, -1, 0]
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("design")

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The first state's share over time under each design, and 90% of the plan's runs."""
        from meanfield.plots.plans import plot_designs

        curves, controls = {}, []
        for name, (problem, design, made, figures) in self.arms.items():
            about = [f"{key} = {amount(value)}" for key, value in figures.items()]
            curves[", ".join([name, *about[:1]])] = made.shares[:, 0]
            if len(design.u) > 1:
                controls.append((design.u, [*problem.starts(len(design.u)), problem.until]))
        problem, _, made, _ = self._own
        band = made.band(LEVEL)[..., 0]
        about_axes = problem.kernel.states[0], made.clock, self.target
        return plot_designs(made.times, curves, band, controls, *about_axes, ax=ax)

    def __repr__(self) -> str:
        problem = self._own.problem
        goal = "a majority" if self.target is None else f"at least {self.target:g}"
        state, when = problem.kernel.states[0], problem.clock.when(problem.until)
        forecast = (
            f"{self._case()} the share of {state} {when} is {self.share}, and the chance of {goal} "
            f"is {self.chance}."
        )
        gain = self._comparison() if self.reached else ""
        checked = check_in_words(self.check, state)
        lines = self._advice(), forecast, gain, checked, "Brackets are 90% intervals."
        return "\n".join(filter(None, lines))

    def _case(self) -> str:
        """The words that lead from the advice to its forecast."""
        return "Then"

    def _comparison(self) -> str:
        # Adding 0 turns a −0 from rounding into 0.
        return f"{self.gain_in}: {Estimate(*(round(x, 4) + 0.0 for x in self.gain)):g}."

    @property
    def _goal(self) -> str:
        return f"a share of {self.target:g} with probability {self.probability:g}"

    def _at_u(self, sentence: str) -> str:
        return at_u(self._own.problem.kernel, self._own.design.u[0], sentence)

    @property
    def _trait(self) -> str:
        return " and ".join(
            f"{name} = {x}" for name, x in self._own.problem.roles.deals.change.items()
        )

    @property
    def _own(self) -> PlanArm:
        return next(iter(self.arms.values()))

    def _share(self, one: PlanArm) -> Estimate:
        return estimate(one.forecast)

    def _chance(self, one: PlanArm) -> Estimate:
        if self.target is None:
            return estimate(one.forecast, "majority")
        return chance(one.forecast, self.target)


def amount(number: float) -> str:
    """A count, a cost or a u, never with an exponent where it is large."""
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def named(agents: Sequence[object]) -> str:
    """Such as `2 agents: "a", "b"`."""
    return f"{counted(len(agents), 'agent')}: {listing(agents, _MOST_NAMED)}"


def columns(estimates: Mapping[str, Estimate]) -> dict[str, float]:
    """Each as the columns `name`, `name_low` and `name_high`."""
    ends = ("", "_low", "_high")
    return {n + end: x for n, e in estimates.items() for end, x in zip(ends, e, strict=True)}
