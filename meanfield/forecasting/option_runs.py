"""An ensemble's runs over real options."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from meanfield.data.errors import notice
from meanfield.data.logs.roles import STUBBORN
from meanfield.data.tables.cells import label
from meanfield.dynamics.process.chain import edges_followed
from meanfield.dynamics.process.option_agents import RunCopies, ScenarioAgents
from meanfield.dynamics.process.options import answers_at, rounds, u_of_rounds
from meanfield.dynamics.scenario import Scenario
from meanfield.forecasting.designs import Design, Effort, piece_starts, runs_of
from meanfield.forecasting.roles import Profile
from meanfield.inference.newton import threads_for
from meanfield.kernels.ensemble import bootstrap
from meanfield.kernels.options import DRAWS, OptionLogit
from meanfield.stats.orders import shuffled

_MANY_QUESTIONS, _AT_ONCE = 8, 2**15


class OptionRuns:
    """As `StateRuns`, with all the scenarios side by side.

    Args:
        times: Rising.
        change: What a design gives to the agents that it picks.
    """

    def __init__(
        self,
        options: OptionLogit,
        states: Sequence[str],
        scenarios: Sequence[Scenario],
        times: Float[np.ndarray, " time"],
        change: Profile,
        effort: Effort,
    ) -> None:
        self._options, self._scenarios, self._times = options, scenarios, times
        self._agents = agents = ScenarioAgents(options, states, scenarios, effort.among, change)
        self._seed, size = [effort.seed, effort.stream], len(agents.is_eligible)
        self.held = agents.held[:size][agents.is_counted[:, :size].any(0)]
        runs = min(runs_of(one, effort.replicas, len(options.options)) for one in scenarios)
        self._copies = max(round(effort.part * runs / (2 * DRAWS * len(scenarios))), 1)
        # The log's questions are a sample of others, so each draw weights them anew.
        asked = np.unique(options.questions["question"].to_numpy(str), return_inverse=True)[1]
        weights = bootstrap((DRAWS, asked.max() + 1), np.random.default_rng(effort.seed))
        self._weights = weights[:, asked] * options.evidence
        count = len(np.unique(asked[agents.weights > 0]))
        self.sampled = count if count >= _MANY_QUESTIONS and not options.question else None
        if options.stubborn and STUBBORN not in change and (agents.held < 0).all():
            ((name, value),) = options.stubborn["traits"].items()
            notice(
                f'In the log, agents with {name} "{label(value)}" never change. This network has '
                f"none. To add some, make them stubborn, or give their nodes that {name}."
            )

    def __call__(self, design: Design | None = None) -> Int[np.ndarray, "draw 2 run time option"]:
        """How many of those who count give each option."""
        wirings = [design.wiring] if design else [one.graph.wiring for one in self._scenarios]
        # Small runs cost more in calls than in arithmetic, so several draws are run together.
        size = sum(len(one.agents) + edges_followed(one) / 4 for one in wirings)
        together = min(2 ** int(np.log2(max(_AT_ONCE / (2 * self._copies * size), 1))), DRAWS)
        copies = RunCopies.of(wirings, together * 2 * self._copies, self._scenarios[0].clock)
        with threads_for(0):
            streams = np.random.default_rng(self._seed).spawn(DRAWS // together)
            each = zip(np.arange(DRAWS).reshape(-1, together).tolist(), streams, strict=True)
            counts = np.array([self._counts(copies, design, *own) for own in each])
        return counts.reshape(DRAWS, 2, -1, *counts.shape[2:])

    def _counts(
        self, copies: RunCopies, design: Design | None, draws: list[int], rng: np.random.Generator
    ) -> Int[np.ndarray, "run time option"]:
        runs, size = copies.run[-1] + 1, len(self._options.options)
        # Each half of a draw's runs spreads evenly from the hardest questions to the easiest.
        half = runs // (2 * len(draws))
        ranks = rng.permuted((np.arange(half) + rng.random((len(draws), 2, 1))) / half, axis=2)
        each = zip(draws, self._weights[draws], ranks.reshape(len(draws), -1), strict=True)
        question = np.concatenate([self._agents.questions(*own) for own in each])
        is_changed = self._changed(design, copies.agent, rng)
        agents, is_counted = self._agents.in_runs(copies, question, rng.spawn(1)[0], is_changed)
        steps = rounds(
            self._options, draws, agents, self._control(design), rng, self._scenarios[0].elapsed
        )
        tallies = [
            np.bincount((copies.run * size + said)[is_counted], minlength=runs * size).astype(
                np.int32
            )
            for said in answers_at(steps, self._times)
        ]
        return np.reshape(tallies, (-1, runs, size)).swapaxes(0, 1)

    def _changed(
        self, design: Design | None, agent: np.ndarray, rng: np.random.Generator
    ) -> Bool[np.ndarray, " agent"] | bool:
        is_eligible = self._agents.is_eligible
        if design is None or len(is_eligible) == len(self._agents.held):
            return False
        order = shuffled(
            is_eligible, (len(agent) // len(is_eligible), len(is_eligible)), rng
        ).ravel()
        return np.isin(agent, design.picked) | (order < design.at_random)

    def _control(self, design: Design | None) -> Callable[[int], np.ndarray]:
        scenario = self._scenarios[0]
        if design is None and callable(scenario.u):
            return u_of_rounds(scenario.u)
        u = (design or Design.of(scenario)).u
        starts = piece_starts(len(u), scenario.times.max())[1:]
        return u_of_rounds(lambda t: u[np.searchsorted(starts, t, "right")])
