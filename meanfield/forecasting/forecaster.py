"""The forecaster: an ensemble run on a scenario, for `forecast`, the plans and the report alike."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from meanfield.data.errors import SolverError
from meanfield.data.measures import leads
from meanfield.dynamics.scenario import Scenario
from meanfield.dynamics.solve import solve_scenario
from meanfield.dynamics.trajectory import Trajectory
from meanfield.forecasting.designs import Design, Effort, limits_of, note_unlike_the_log, runs_of
from meanfield.forecasting.option_runs import OptionRuns
from meanfield.forecasting.result import Forecast
from meanfield.forecasting.roles import Deals
from meanfield.forecasting.state_runs import StateRuns
from meanfield.kernels.ensemble import Ensemble


class Forecaster:
    """Runs the random process itself under an ensemble, on a graph drawn from some scenarios'.

    The runs are over real options if the ensemble has those and the clock counts rounds, and else
    over states. All designs meet the same kernels and the same random numbers.

    Args:
        deals: For each scenario, the traits that its agents lack, and a plan's change.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        scenarios: Sequence[Scenario],
        deals: Sequence[Deals],
        effort: Effort,
    ) -> None:
        self.ensemble, self.scenario, self._scenarios = ensemble, scenarios[0], scenarios
        self._options = options = ensemble.options if self.scenario.clock.in_rounds else None
        states, times = ensemble.kernels.states, self.scenario.times
        if options is not None:
            # What changes after the log's last round is less certain, so that is looked at too.
            times = np.append(
                times, np.clip(options.rounds - self.scenario.elapsed, 0, times.max())
            )
        self._rising, self._asked = np.unique(times, return_inverse=True)
        self._parts: Sequence[OptionRuns | StateRuns]
        if options is not None:
            self._parts = [
                OptionRuns(options, states, scenarios, self._rising, deals[0].change, effort)
            ]
            return
        if len(scenarios) > 1:
            runs = min(runs_of(scenario, effort.replicas, len(states)) for scenario in scenarios)
            effort = effort._replace(replicas=max(runs // len(scenarios), 1))
        self._parts = [
            StateRuns(ensemble, scenario, own, effort._replace(stream=effort.stream + i))
            for i, (scenario, own) in enumerate(zip(scenarios, deals, strict=True))
        ]

    def __call__(self, design: Design | None = None) -> Forecast:
        """The forecast of a design, or else of the scenarios as they are."""
        scenario, options, states = self.scenario, self._options, self.ensemble.kernels.states
        counts = np.concatenate([part(design) for part in self._parts], axis=2)
        is_of = np.equal.outer(options.options if options else states, states)
        by_state = counts @ is_of.astype(float)
        answered = by_state.sum(-1)
        limits = np.array([limits_of(part.held, len(states)) for part in self._parts])
        made = Forecast(
            states,
            scenario.clock.label,
            self._rising,
            scenario.u
            if callable(scenario.u)
            else (design or Design.of(scenario)).u.squeeze().tolist(),
            by_state / np.maximum(answered, 1)[..., None],
            self._parts[0].sampled,
            np.stack([limits[:, 0].min(0), limits[:, 1].max(0)]),
            is_open=(self._rising > 0) | (scenario.start is None),
            is_uncertain=self.ensemble.is_uncertain or options is not None,
        )
        if options is None:
            return made.at(self._asked)
        made = replace(
            made,
            answered=answered / np.maximum(counts.sum(-1), 1),
            leads=leads(counts[..., is_of.any(1)]),
            check=options.check,
            excess=options.excess,
        )
        return replace(made.at(self._asked[:-1]), logged=made.at(self._asked[-1:]))

    def note_extrapolation(self, design: Design | None = None) -> None:
        for scenario in self._scenarios:
            note_unlike_the_log(self.ensemble.kernels, scenario, design)


def by_equations(
    ensemble: Ensemble, scenario: Scenario, closure: str, tolerance: float
) -> Trajectory:
    """A closure's forecast for each of an ensemble's kernels, averaged.

    These stand beside simulated runs, so "auto" is the best closure, and is not checked by more.
    """
    scenario = replace(scenario, agents=None) if closure == "auto" else scenario
    path = solve_scenario(ensemble.kernels, scenario, closure, tolerance)
    for member, reason in path.failures.items():
        raise SolverError(f"forecast failed for member {member} of the kernel: {reason}")

    def mean(values: np.ndarray) -> np.ndarray:
        return np.average(values, axis=0, weights=ensemble.weights.ravel())

    curves = path.times, mean(path.shares), mean(path.theta), path.error
    about = path.states, path.clock, path.method, path.order
    return Trajectory(*about, *curves, True, {}, lambda: mean(path.by_class))
