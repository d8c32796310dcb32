"""An ensemble's runs over states, in the compiled process."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from meanfield.data.errors import SolverError
from meanfield.data.logs.roles import STUBBORN
from meanfield.dynamics.accuracy import OVERFLOW
from meanfield.dynamics.among import counted
from meanfield.dynamics.batches import Batched
from meanfield.dynamics.controls import Control
from meanfield.dynamics.process.chain import edges_followed
from meanfield.dynamics.scenario import Scenario, no_start
from meanfield.dynamics.setting import BatchMember
from meanfield.forecasting import stages
from meanfield.forecasting.designs import (
    Design,
    Effort,
    piece_starts,
    runs_of,
)
from meanfield.forecasting.roles import Deals, Roles, cast
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.devices import on_cpu
from meanfield.kernels.ensemble import Ensemble
from meanfield.kernels.mixed import given_draws
from meanfield.kernels.options import DRAWS
from meanfield.stats.orders import shuffled

_STRATA, _LEAST_PARTS = 16, 8


class StateRuns:
    """All designs of one scenario meet the same kernels and random numbers, and compile once.

    Attributes:
        held: The state in which each agent who counts is held, or −1.
        sampled: As in `Ensemble`.
    """

    def __init__(
        self, ensemble: Ensemble, scenario: Scenario, deals: Deals, effort: Effort
    ) -> None:
        roles, (replicas, seed, stream, part, among) = (
            cast(ensemble.kernels, scenario, deals),
            effort,
        )
        self.ensemble, self.scenario, self.roles = ensemble, scenario, roles
        self._is_counted = counted(among, roles.known, roles.known[STUBBORN].to_numpy())
        self.sampled = ensemble.sampled
        self.held = scenario.held(ensemble.kernels.states)[self._is_counted]
        each = max(
            round(runs_of(scenario, replicas, len(ensemble.kernels.states)) / (2 * DRAWS)), 1
        )
        # A lesser effort has fewer members of the same size, and so needs no code of its own.
        together = max(each // (_STRATA if ensemble.has_questions else _LEAST_PARTS), 1)
        strata = max(round(part * each / together), 1)
        kernels = ensemble.stratified(strata, np.random.default_rng(seed))
        self._members, self._shape = members_of(kernels, scenario), (2 * DRAWS * strata, together)
        self._stream = np.random.SeedSequence([seed, stream])
        self._seeds = self._stream.generate_state(2 * math.prod(self._shape))
        self._deals = stages.deal(roles, self._shape, self._generator())

    def __call__(self, design: Design | None = None) -> Int[np.ndarray, "draw 2 run time state"]:
        """How many of those who count hold each state, at the rising times."""
        scenario, rising = self.scenario, self.scenario.rising[0]
        control = scenario.control if design is None else None
        design = design or Design.of(scenario)
        control = control or step_function(design.u, rising[-1])
        links = stages.links_of(design.wiring, scenario.clock, rising)
        is_listed = self._worth_listing(design, links)
        stage = stage_for(self.ensemble, scenario, self.roles, control, is_listed, links.degree)
        if not self._is_counted.all():
            weights = self._is_counted.astype(np.int32)
            stage = stage._replace(chain=replace(stage.chain, weights=weights))
        size = self._shape[1] * run_size(self.roles, edges_followed(design.wiring))
        with on_cpu(not scenario.clock.at_once):
            batched = Batched(stages.perform, (stage, links), size=size, shard=True)
        seeds = self._seeds.reshape(*self._shape, 2)
        counts = checked(*batched(stages.Runs(self._members, self._kinds(design), seeds)))
        return counts.reshape(DRAWS, 2, -1, *counts.shape[-2:])

    def _kinds(self, design: Design) -> Int[np.ndarray, "member run agent"] | None:
        kind = self.roles.kind
        if kind.shape[:2] == (1, 1):
            return None
        changed = np.zeros(kind.shape[-1], np.int8)
        changed[design.picked] = 1
        if design.at_random:
            changed = (self._turns < design.at_random).astype(np.int8)
        return kind[changed, self._deals, np.arange(kind.shape[-1])]

    @cached_property
    def _turns(self) -> Int[np.ndarray, "member run agent"]:
        return shuffled(self.roles.eligible, self._deals.shape, self._generator())

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(self._stream.spawn(1)[0])

    def _worth_listing(self, design: Design, links: stages.Links) -> Bool[np.ndarray, " degree"]:
        """The degrees whose table costs less than the updates that it serves."""
        scenario, (kinds, k) = self.scenario, self.roles.initial.held.shape
        degrees, at_once = stages.degrees_of(scenario.clock), scenario.clock.at_once
        agents = np.bincount(links.degree, minlength=len(degrees))
        if design.wiring is not scenario.graph.wiring:
            # Networks in a search must all share one compiled form.
            agents = np.full(len(degrees), len(links.degree) / 4 * (not at_once))
        # An update on its own takes several times as long as one row among many.
        worth = agents * scenario.times.max() * self._shape[1] * (0.5 if at_once else 2)
        return (degrees + 1.0) ** (k - 1) * kinds * len(design.u) <= worth


def members_of(kernels: AbstractKernel, scenario: Scenario) -> BatchMember:
    """A batch from an ensemble, with the scenario's start. Its u is left to the design."""
    batch, start = kernels.batch_shape, scenario.start
    first: np.ndarray | AbstractKernel
    if start is not None:
        # One that differs by class goes to the agents one by one, in place of this.
        first = np.broadcast_to(np.atleast_2d(start)[0], (*batch, len(kernels.states)))
    elif kernels.initial is not None:
        first = given_draws(kernels.initial.bare())
    else:
        raise no_start(kernels.states)
    return BatchMember(given_draws(kernels.bare()), np.zeros(batch), first)


def stage_for(
    ensemble: Ensemble,
    scenario: Scenario,
    roles: Roles,
    control: Control,
    is_listed: np.ndarray,
    degree: np.ndarray,
) -> stages.Stage:
    drawn = getattr(ensemble.kernels, "draws", ())
    return stages.stage_of(scenario, roles, control, drawn, is_listed, degree)


def step_function(u: Float[np.ndarray, " piece"], until: float) -> stages.StepFunction:
    return stages.StepFunction(u, piece_starts(len(u), until))


def run_size(roles: Roles, edges: int) -> int:
    """About how many numbers one run holds at once, for `Batched`."""
    k = roles.initial.held.shape[1]
    return (roles.kind.shape[-1] * k**2 + edges * k) // 8 + 1


def checked(counts: np.ndarray, sound: np.ndarray) -> np.ndarray:
    if not sound.all():
        raise SolverError(f"forecast failed: {OVERFLOW}")
    return counts
