"""The agents of runs over real options: their traits, their questions, and who is held."""

import shlex
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from meanfield.data.clocks import Clock
from meanfield.data.errors import InputError, listing, notice, suggestion
from meanfield.data.graphs.wiring import Wiring
from meanfield.data.logs.panel import Networks
from meanfield.data.logs.profiles import MOST_VALUES
from meanfield.data.logs.roles import STUBBORN
from meanfield.data.tables.cells import label
from meanfield.dynamics.among import Among, counted, has_value
from meanfield.dynamics.arguments import state_index
from meanfield.dynamics.extrapolation import check_amounts, note_dealing
from meanfield.dynamics.process.options import RunAgents, picked
from meanfield.dynamics.scenario import Scenario
from meanfield.kernels.option_terms import STRANGER
from meanfield.kernels.options import OptionLogit


class RunCopies(NamedTuple):
    """Many runs of a list of networks, side by side.

    Attributes:
        agent: Each one's place among the agents of the list.
    """

    networks: Networks
    stages: list[np.ndarray | slice]
    agent: Int[np.ndarray, " agent"]
    run: Int[np.ndarray, " agent"]

    @classmethod
    def of(cls, wirings: Sequence[Wiring], copies: int, clock: Clock) -> Self:
        sizes = np.array([len(wiring.agents) for wiring in wirings])
        is_complete = np.array([wiring.is_complete for wiring in wirings])
        listed = [
            np.stack([wiring.listeners, wiring.speakers]) + start
            for wiring, start in zip(wirings, sizes.cumsum() - sizes, strict=True)
            if not wiring.is_complete
        ]
        ends = np.concatenate([np.zeros((2, 0), int), *listed], 1)[:, None]
        ends = (ends + sizes.sum() * np.arange(copies)[:, None]).reshape(2, -1)
        run = np.arange(len(sizes) * copies).repeat(np.tile(sizes, copies))
        networks = Networks.of(run, np.tile(is_complete, copies)[run], *ends)
        return cls(networks, networks.stages(clock), np.tile(np.arange(sizes.sum()), copies), run)


class ScenarioAgents:
    """The agents of some scenarios, one after another, and then each again with a plan's change.

    Attributes:
        weights: How likely each of the kernel's `questions` is, for agents of the kinds wanted.
        held: The state that each agent is held in, or −1.
        is_eligible: Whether the change would make a difference to each.
        is_counted: Whether the forecast counts each agent, with each profile that it may be dealt.
    """

    def __init__(
        self,
        kernel: OptionLogit,
        states: Sequence[str],
        scenarios: Sequence[Scenario],
        among: Among | None = None,
        change: Mapping[str, Hashable] | None = None,
    ) -> None:
        self.kernel = kernel
        wirings = [scenario.graph.wiring for scenario in scenarios]
        for wiring in wirings:
            wiring.require_spelt_like(dict.fromkeys(kernel.traits, ()))
        first = np.cumsum([0, *(len(wiring.agents) for wiring in wirings)])
        known = pd.concat([wiring.node_table for wiring in wirings], ignore_index=True)
        self.held = np.concatenate([scenario.held(states) for scenario in scenarios])
        starts = np.concatenate([_start(scenario, len(states)) for scenario in scenarios])
        self.is_eligible = self.held < 0
        if change:
            traits = {name: x for name, x in change.items() if name != STUBBORN}
            state = state_index(change[STUBBORN], states, STUBBORN) if STUBBORN in change else -1
            has = [
                has_value(known.get(n, known.index), x) & (n in known) for n, x in traits.items()
            ]
            self.is_eligible &= (state >= 0) | ~np.all(has, 0)
            known = pd.concat(
                [known, pd.DataFrame(dict(known.items()) | traits, known.index)], ignore_index=True
            )
            self.held = np.append(self.held, np.where(self.held < 0, state, self.held))
            starts = np.tile(starts, (2, 1))
        marks = kernel.stubborn.get("traits", {})
        for name, value in marks.items():
            own = (
                known[name].astype(object)
                if name in known
                else pd.Series(None, known.index, object)
            )
            is_marked = has_value(own, value) & (self.held < 0)
            if is_marked.any():
                self.held[is_marked] = _held_state(kernel, states)
            known[name] = own.mask(own.isna() & (self.held >= 0), value)
        self._check(known[self.held < 0])
        self._is_new = np.zeros(len(known), bool)
        for name in (name for name in kernel.agents if name in known and name != "share"):
            is_text = known[name].map(lambda value: isinstance(value, str)).to_numpy(bool)
            self._is_new |= is_text & ~_is_among(known[name], kernel.agents[name])
        self._is_new &= (self.held < 0) | (not kernel.stubborn)

        held = np.array([*states, None])[self.held]
        profiles = kernel.agents.drop(columns="share")
        dealt = [
            known.combine_first(profiles.iloc[[i] * len(known)].reset_index(drop=True))
            for i in range(len(profiles))
        ]
        self.is_counted = counted(among, pd.concat(dealt), np.tile(held, len(dealt))).reshape(
            len(dealt), -1
        )
        if not np.add.reduceat(self.is_counted[:, : first[-1]].any(0), first[:-1]).all():
            raise InputError(f"a graph has no agent with {dict(among or {})}. Leave it out.")
        self._own, self._dealt = kernel.factors(known), kernel.factors(profiles)
        self._of_questions = kernel.factors(kernel.questions)
        self._kind, self.weights, self._partners = self._kinds(known)
        of_options = pd.Index(states).get_indexer(kernel.options)
        self._is_of = np.arange(len(states))[:, None] == of_options
        self._start = (starts @ self._is_of).T

    def in_runs(
        self,
        copies: RunCopies,
        question: Int[np.ndarray, " run"],
        rng: np.random.Generator,
        is_changed: Bool[np.ndarray, " agent"] | bool = False,
    ) -> tuple[RunAgents, Bool[np.ndarray, " agent"]]:
        """Runs of these agents, and who is counted in them."""
        agent, run = copies.agent + len(self.is_eligible) * is_changed, copies.run
        held = self.held[agent]
        row, profile = self._partners[self._kind[agent], question[run]], self._deal(run, held, rng)
        traits = {STRANGER: self._is_new[agent]}
        for factor in self.kernel.terms.traits:
            is_dealt = factor in self._dealt
            usual = self._dealt[factor][profile] if is_dealt else self._of_questions[factor][row]
            own = self._own[factor][agent] if factor in self._own else usual
            traits[factor] = np.where(np.isnan(own), usual, own)
        option = np.full(len(agent), -1)
        for state in np.unique(held[held >= 0]):
            # All who are held in one state push the same one of its options.
            is_open = self._is_of[state] * (self.kernel.offered[question] + 1e-9)
            option = np.where(held == state, picked(is_open.T, rng)[run], option)
        start = self._start[:, agent] if self._start.any() else None
        agents = RunAgents(copies.networks, copies.stages, row, traits, option, start)
        return agents, self.is_counted[profile, agent]

    def questions(
        self, draw: int, weights: Float[np.ndarray, " question"], ranks: Float[np.ndarray, " run"]
    ) -> Int[np.ndarray, " run"]:
        """Those at some quantiles, from the hardest to the easiest."""
        order = self.kernel.by_ease[draw]
        if self.kernel.question is not None:
            # A kind of run that was never asked it has its other questions instead.
            weights = weights * (
                (self.kernel.questions["question"] == self.kernel.question).to_numpy() + 1e-12
            )
        cumulative = (weights * self.weights)[order].cumsum()
        return order[np.searchsorted(cumulative, ranks * cumulative[-1], "right")]

    def _deal(self, run: np.ndarray, held: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Each run's free agents get the profiles in their shares, as nearly as whole agents go."""
        shares = self.kernel.agents["share"].to_numpy()
        if len(shares) == 1:
            return np.zeros(len(run), int)
        sizes, free = np.bincount(run), np.bincount(run, held < 0)
        order = np.argsort(np.lexsort((rng.random(len(run)), held >= 0, run)))
        ranks = order - (sizes.cumsum() - sizes)[run] + rng.random(len(sizes))[run]
        return np.searchsorted(shares.cumsum()[:-1], ranks / np.maximum(free, 1)[run], "right")

    def _check(self, free: pd.DataFrame) -> None:
        kernel = self.kernel
        lacking = [name for name in kernel.traits if name not in free or free[name].isna().any()]
        for table in (kernel.agents.drop(columns="share"), kernel.questions):
            for name in (
                name for name in table if name in free and name not in ("question", "runs")
            ):
                own, is_amount = free[name].dropna(), name in kernel.terms.units
                new = own[~_is_among(own, table[name])]
                if is_amount:
                    check_amounts(own, table[name], name)
                elif len(new) and name in kernel.traits:
                    hint = suggestion(label(new.iloc[0]), map(label, table[name].unique()))
                    raise InputError(
                        f'some nodes have {name} "{label(new.iloc[0])}", which no agent in the log '
                        f"has. {hint}"
                    )
                elif len(new) and isinstance(new.iloc[0], str):
                    notice(
                        f'This is extrapolation outside the fitted range: "{name}" is always '
                        f"{listing(table[name][:1])} in the log, and nodes with "
                        f"{listing(sorted({*map(label, new)}))} are taken to answer alike."
                    )
        for name in (name for name in kernel.unread if name in free):
            # Values that nodes do not share are names, which nobody expects to matter.
            if 0 < free[name].astype(str).nunique() <= free[name].count() / 2:
                notice(
                    f'The forecast ignores "{name}". It takes what is fixed for each agent: '
                    f'a number with no blanks, or up to {MOST_VALUES} values with no "*" in them.'
                )
        if dealt := [name for name in lacking if name in kernel.agents]:
            note_dealing(dealt)
        for name in (name for name in lacking if name in kernel.questions):
            one = shlex.quote(f"{name}={label(kernel.questions[name].iloc[0])}")
            notice(
                f'The log\'s runs differ in "{name}", and the forecast is for a run of any kind. '
                f"For one kind, give the nodes {one}, "
                "with --trait in forecast or --traits in plan."
            )

    def _kinds(self, known: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each agent's kind, the questions' weights, and each kind's row for each question.

        Where models are mixed, each answers with its own effects of the run's question.
        """
        questions = self.kernel.questions
        names = [name for name in self.kernel.traits if name in questions and name in known]
        wanted = known[names].astype(object).where(pd.Series(self.held < 0), axis=0).assign(runs=0)
        kind = wanted.groupby([*wanted], dropna=False, sort=False).ngroup().to_numpy()
        fits = np.ones((kind.max() + 1, len(questions)), bool)
        for own, agent in zip(fits, np.unique(kind, return_index=True)[1], strict=True):
            for name, value in (values := wanted[names].iloc[agent].dropna()).items():
                is_alike = has_value(questions[name], value)
                # A number has a slope too, which serves where few questions have this value.
                is_sparse = (
                    name in self.kernel.terms.units and 2 * MOST_VALUES * is_alike.mean() < 1
                )
                own &= is_alike | is_sparse
            if not own.any():
                raise InputError(f"the log has no run with {values.to_dict()}. Choose another.")
        asked, rows = pd.factorize(questions["question"])[0], np.arange(len(questions))
        partners = []
        for own in fits:
            alike = np.resize(rows[own], asked.max() + 1)
            alike[asked[own]] = rows[own]
            partners.append(np.where(own, rows, alike[asked]))
        runs, free = fits * questions["runs"].to_numpy(), self.held < 0
        shares = np.bincount(kind, free | ~free.any(), len(fits))
        return kind, shares @ (runs / runs.sum(1, keepdims=True)), np.array(partners)


def _held_state(kernel: OptionLogit, states: Sequence[str]) -> int:
    if kernel.stubborn["state"] is None:
        raise InputError(
            "the log's stubborn agents hold different states, so a role does not say which these "
            'hold. Give each its own, as in stubborn={0: "H"}.'
        )
    return states.index(kernel.stubborn["state"])


def _is_among(column: pd.Series, logged: pd.Series) -> Bool[np.ndarray, " agent"]:
    return np.any([has_value(column, value) for value in logged.unique()], 0)


def _start(scenario: Scenario, k: int) -> Float[np.ndarray, "agent state"]:
    """Zeros stand for the agents' own first answers."""
    graph, start = scenario.graph, scenario.start
    if start is None:
        return np.zeros((len(graph.free), k))
    shares = start[graph.classes] if start.ndim == 2 else start
    return np.where(graph.given.any(1, keepdims=True), graph.given, shares)
