"""A committed minority as a parameter of a sweep, named as in "stubborn=H"."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from jaxtyping import Float

from meanfield.data.errors import InputError
from meanfield.dynamics.arguments import Start, as_shares, state_index
from meanfield.dynamics.population import Population, with_held_class
from meanfield.dynamics.setting import Setting
from meanfield.kernels.base import AbstractKernel

if TYPE_CHECKING:
    from meanfield.steady.diagram import Axis

_PREFIX = "stubborn="


def is_minority(parameter: str) -> bool:
    """Whether a swept parameter is the share of agents who are held in some state."""
    return isinstance(parameter, str) and parameter.startswith(_PREFIX) and "*" not in parameter


def state_of(minority: str, states: Sequence[str]) -> str:
    """The state in which a parameter that `is_minority` holds its agents."""
    return states[state_index(minority.removeprefix(_PREFIX), states, "over")]


@dataclass(frozen=True)
class Minority:
    """Agents taken at random from the free ones, and held in one state.

    Nothing that they hear matters, so they make one class, whatever their degrees and traits.

    Attributes:
        axis: Their shares of all agents.
        free: The share of agents who are free without them.
    """

    axis: "Axis"
    state: str
    free: float

    @classmethod
    def among(
        cls, axes: Sequence["Axis"], kernel: AbstractKernel, population: Population
    ) -> Self | None:
        """The one that a sweep's parameters name, if they do."""
        named = [axis for axis in axes if is_minority(axis.name)]
        if not named or not isinstance(population, Population):
            return None
        axis, *others = named
        if others:
            raise InputError("over has two minorities. Hold one of them in the population itself.")
        state = state_of(axis.name, kernel.states)
        free = float(population.agent_share @ [held is None for held in population.stubborn])
        if axis.low < 0 or axis.grid[-1] > free + 1e-12 or not free:
            raise InputError(
                f'over["{axis.name}"] runs from {axis.low:g} to {axis.grid[-1]:g}. Give shares of '
                f"all agents, from 0 up to {free:g}, which is the share that is free."
            )
        return cls(axis, state, free)

    def added_to(
        self, population: Population, start: Start, states: Sequence[str]
    ) -> tuple[Population, Start]:
        """With a first class for them, and a start to match."""
        if start is not None:
            shares = as_shares(start, states, "start", len(population))
            start = shares if shares.ndim == 1 else np.vstack([shares[:1], shares])
        return with_held_class(population, self.state), start

    def scales(
        self, setting: Setting, along: "Axis", members: int
    ) -> tuple[Float[np.ndarray, "member class"], Float[np.ndarray, " class"]]:
        """What multiplies each class at the low end of a sweep, and what the whole sweep adds."""
        is_theirs = np.arange(len(setting.population)) < len(setting.draw_weights)
        slope = np.where(is_theirs, 1.0, (setting.held.sum(1) - 1) / self.free)
        is_swept = along is self.axis
        shares = np.full(members, self.axis.low) if is_swept else self.axis.grid
        return ~is_theirs + shares[:, None] * slope, slope * along.width * is_swept
