"""The forecaster for agents who choose among real options."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from jaxtyping import Float, Int

from meanfield.data.errors import notice
from meanfield.data.logs.roles import STUBBORN
from meanfield.data.measures import leads
from meanfield.data.tables.cells import label
from meanfield.dynamics.arguments import as_numbers, state_index
from meanfield.dynamics.controls import control_at
from meanfield.dynamics.process.options import rounds
from meanfield.dynamics.scenario import Scenario
from meanfield.forecasting.among import Among
from meanfield.forecasting.designs import (
    Design,
    limits_of,
    note_unlike_the_log,
    piece_starts,
    runs_of,
)
from meanfield.forecasting.option_agents import ScenarioAgents, side_by_side
from meanfield.forecasting.result import Forecast
from meanfield.forecasting.stages import turns
from meanfield.inference.newton import threads_for
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.ensemble import bootstrap
from meanfield.kernels.options import DRAWS, OptionLogit

_MANY_QUESTIONS = 8


class OptionForecaster:
    """As `Forecaster`, for a graph that is drawn from those of some scenarios.

    Args:
        kernel: Its states, and the ranges that it was fitted on.
        held: The state in which a design holds the agents that it picks.
    """

    def __init__(
        self,
        kernel: AbstractKernel,
        options: OptionLogit,
        scenarios: Sequence[Scenario],
        held: object = None,
        *,
        replicas: int | None = None,
        seed: int = 0,
        stream: int = 0,
        effort: float = 1.0,
        among: Among | None = None,
    ) -> None:
        self.scenario, self._scenarios, states = scenarios[0], scenarios, kernel.states
        self._kernel, self._options, self._seed = kernel, options, [seed, stream]
        self._agents = ScenarioAgents(options, states, scenarios, among)
        self._held = -1 if held is None else state_index(held, states, STUBBORN)
        runs = min(runs_of(scenario, replicas, len(options.options)) for scenario in scenarios)
        self._copies = max(round(effort * runs / (2 * DRAWS * len(scenarios))), 1)
        # The log's questions are a sample of others, so each draw weights them anew.
        asked = np.unique(options.questions["question"].to_numpy(str), return_inverse=True)[1]
        weights = bootstrap((DRAWS, asked.max() + 1), np.random.default_rng(seed))
        self._weights = weights[:, asked] * self._agents.weights * options.evidence
        if options.question is not None:
            # A kind of run that was never asked it has its other questions instead.
            self._weights *= (options.questions["question"] == options.question).to_numpy() + 1e-12
        count = len(np.unique(asked[self._agents.weights > 0]))
        self._sampled = count if count >= _MANY_QUESTIONS and not options.question else None

    def __call__(self, design: Design | None = None) -> Forecast:
        """The forecast of a design, or else of the scenarios as they are."""
        with threads_for(0):
            return self._forecast(design)

    def _forecast(self, design: Design | None) -> Forecast:
        scenario, states, known = self.scenario, self._kernel.states, self._agents
        wirings = [design.wiring] if design else [one.graph.wiring for one in self._scenarios]
        networks, agent, run = side_by_side(wirings, 2 * self._copies)
        logged = np.clip(self._options.rounds - scenario.elapsed, 0, scenario.times.max())
        rising, asked = np.unique(np.append(scenario.times, logged), return_inverse=True)
        rng = np.random.default_rng(self._seed)
        control, size = self._control(design), len(self._options.options)
        counts = np.zeros((DRAWS, run[-1] + 1, len(rising), size), np.int32)
        for draw, own in enumerate(rng.spawn(DRAWS)):
            question, held = (
                self._questions(draw, len(wirings), own),
                self._hold(design, agent, own),
            )
            agents, is_counted = known.in_runs(
                networks, agent, run, question, held, own.spawn(1)[0]
            )
            steps, done = rounds(self._options, draw, agents, control, own, scenario.elapsed), 0
            for i, time in enumerate(rising.astype(int)):
                said, done = next(islice(steps, time - done, None)), time + 1
                tally = np.bincount(
                    (run * size + said)[is_counted], minlength=counts.shape[1] * size
                )
                counts[draw, :, i] = tally.reshape(-1, size)

        counts = counts.reshape(DRAWS, 2, -1, *counts.shape[2:])
        is_of = np.equal.outer(self._options.options, states)
        by_state = counts @ is_of.astype(float)
        answered = by_state.sum(-1)
        made = Forecast(
            states,
            scenario.clock.label,
            rising,
            scenario.u
            if callable(scenario.u)
            else (design or Design.of(scenario)).u.squeeze().tolist(),
            by_state / np.maximum(answered, 1)[..., None],
            self._sampled,
            limits_of(known.held[known.is_counted.any(0)], len(states)),
            is_open=(rising > 0) | (scenario.start is None),
            answered=answered / np.maximum(counts.sum(-1), 1),
            leads=leads(counts[..., is_of.any(1)]),
            check=self._options.check,
            excess=self._options.excess,
        )
        return replace(made.at(asked[:-1]), logged=made.at(asked[-1:]))

    def note_extrapolation(self, design: Design | None = None) -> None:
        if self._options.stubborn and self._held < 0 and (self._agents.held < 0).all():
            ((name, value),) = self._options.stubborn["traits"].items()
            notice(
                f'In the log, agents with {name} "{label(value)}" never change. This network has '
                f"none. To add some, make them stubborn, or give their nodes that {name}."
            )
        for scenario in self._scenarios:
            note_unlike_the_log(self._kernel, scenario, design)

    def _questions(
        self, draw: int, graphs: int, rng: np.random.Generator
    ) -> Int[np.ndarray, " run"]:
        """Each half of the runs spreads evenly from the hardest questions to the easiest."""
        order, size = np.argsort(self._options.ease(draw)), self._copies * graphs
        cumulative = self._weights[draw, order].cumsum()
        ranks = rng.permuted((np.arange(size) + rng.random((2, 1))) / size, axis=1)
        return order[np.searchsorted(cumulative, ranks.ravel() * cumulative[-1], "right")]

    def _hold(
        self, design: Design | None, agent: np.ndarray, rng: np.random.Generator
    ) -> Int[np.ndarray, " agent"]:
        held = self._agents.held
        if design is None or self._held < 0:
            return held[agent]
        order = turns(held < 0, (2 * self._copies, len(held)), rng).ravel()
        is_picked = np.isin(agent, design.picked) | (order < design.at_random)
        return np.where(is_picked, self._held, held[agent])

    def _control(self, design: Design | None) -> Callable[[int], Float[np.ndarray, ""]]:
        """The u of each round's answers. That of time t drives the round from t to t + 1."""
        scenario = self.scenario
        if design is None and callable(own := scenario.u):
            return lambda t: as_numbers(control_at(own, max(t - 1.0, 0.0)), "u")
        u = (design or Design.of(scenario)).u
        starts = piece_starts(len(u), scenario.times.max())[1:]
        return lambda t: u[np.searchsorted(starts, max(t - 1, 0), "right")]
