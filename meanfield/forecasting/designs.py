"""One way to run a scenario's agents, and how many runs a forecast of it makes."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from meanfield.data.graphs.wiring import Wiring
from meanfield.dynamics.among import Among
from meanfield.dynamics.arguments import as_whole, check_kept, check_runs
from meanfield.dynamics.extrapolation import note_extrapolation
from meanfield.dynamics.process.chain import edges_followed
from meanfield.dynamics.scenario import Scenario
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.options import DRAWS

# Over all the runs of one design: agents and edges times the time, and the times kept.
_WORK, _KEPT = 8e6, 1e6
_MOST_RUNS = 16_384


class Effort(NamedTuple):
    """Which runs a forecaster makes, and whom it counts in them.

    Attributes:
        replicas: About how many of each design. By default, fewer for a larger one.
        stream: Which of a seed's random numbers to use. A plan chooses a design with one and
            reports it with another, so that the chance by which it won does not flatter it.
        part: Of that number of runs, for a rough look.
    """

    replicas: int | None = None
    seed: int = 0
    stream: int = 0
    part: float = 1.0
    among: Among | None = None


@dataclass(frozen=True, eq=False)
class Design:
    """One way to run a scenario's agents.

    Attributes:
        u: The control in each of some even pieces of the time (see `piece_starts`), or throughout.
        picked: The agents who are given the plan's change.
        at_random: How many get it instead, picked anew in each run.
    """

    wiring: Wiring
    u: Float[np.ndarray, " piece"]
    picked: Int[np.ndarray, " agent"] = field(default_factory=lambda: np.zeros(0, int))
    at_random: int = 0

    @classmethod
    def of(cls, scenario: Scenario) -> Self:
        """The scenario as it is."""
        return cls(scenario.graph.wiring, np.atleast_1d(scenario.constant_u))


def piece_starts(pieces: int, until: float) -> Float[np.ndarray, " piece"]:
    """When each of so many even pieces of the time begins. A run changes u between rounds."""
    return np.ceil(np.arange(pieces) * math.ceil(until) / pieces)


def limits_of(held: Int[np.ndarray, " agent"], k: int) -> Float[np.ndarray, "2 state"]:
    """The least and greatest share of each state that the stubborn agents leave possible."""
    free, *shares = np.bincount(held + 1, minlength=k + 1) / len(held)
    return np.add.outer([0, free], shares)


def note_unlike_the_log(kernel: AbstractKernel, scenario: Scenario, design: Design | None) -> None:
    degrees = (design or scenario.graph).wiring.in_degree[scenario.graph.free]
    note_extrapolation(kernel, "u", design.u if design else scenario.u_span)
    note_extrapolation(kernel, "degree", scenario.clock.heard(degrees))


def runs_of(scenario: Scenario, replicas: int | None, k: int) -> int:
    """As many as were asked for, or else as many as the network's size allows."""
    wiring, times = scenario.graph.wiring, scenario.times
    work = (len(wiring.agents) + edges_followed(wiring) / 4) * max(times.max(), 1)
    runs = int(min(_WORK / work, _KEPT / len(times), _MOST_RUNS))
    if replicas is not None:
        runs = as_whole(replicas, "replicas", 1)
        check_runs(runs, len(wiring.agents), times.max())
        check_kept(replicas=runs, agents=len(wiring.agents), copies=4)
    # Runs are sorted and counted, which takes several copies.
    check_kept(replicas=max(runs, 2 * DRAWS), times=len(times), states=k, copies=3)
    return runs
