"""The schedules by which agents update, and what each does."""

from enum import StrEnum
from typing import Literal, Self, get_args

import numpy as np
from jaxtyping import Float, Int

from meanfield.data.errors import notice, one_of

ClockName = Literal["node", "edge", "rounds", "turns"]
CLOCKS: tuple[ClockName, ...] = get_args(ClockName)


class Clock(StrEnum):
    """A schedule by which agents update. In one unit of time each does so once, on average.

    Attributes:
        in_rounds: Whether every agent updates once in each round, and time is in whole rounds.
        at_once: Whether they do so together, and hear the answers of the round before.
        by_edge: Whether an update is of a random edge, whose listener hears that speaker alone.
    """

    NODE = "node", False, False, False
    EDGE = "edge", False, False, True
    ROUNDS = "rounds", True, True, False
    TURNS = "turns", True, False, False

    in_rounds: bool
    at_once: bool
    by_edge: bool

    def __new__(cls, name: str, *flags: bool) -> Self:
        clock = str.__new__(cls, name)
        clock._value_, (clock.in_rounds, clock.at_once, clock.by_edge) = name, flags
        return clock

    @classmethod
    def of(cls, asked: str | None, own: ClockName | None = None) -> Self:
        """The clock asked for, else the kernel's own, else `node`."""
        return cls(choose_clock(asked, own))

    @property
    def label(self) -> ClockName:
        return as_clock(self.value)

    @property
    def in_order(self) -> bool:
        """Whether agents speak one after another in a fixed order, and hear the latest answers."""
        return self.in_rounds and not self.at_once

    @property
    def unit(self) -> str:
        return "round" if self.in_rounds else "time"

    def heard(self, degrees: Int[np.ndarray, " agent"]) -> Int[np.ndarray, " agent"]:
        """How many speakers an agent hears in one update."""
        return np.ones_like(degrees) if self.by_edge else degrees

    def rates(self, degrees: Int[np.ndarray, "*agent"], mean: float) -> Float[np.ndarray, "*agent"]:
        """How often an agent updates, in a network of this mean degree."""
        if self.by_edge and degrees.any():
            return degrees / mean
        return 0 * degrees + (not self.by_edge)

    def steps(self, times: np.ndarray, agents: int, edges: int) -> Int[np.ndarray, " time"]:
        """How many rounds, or single updates, have been made by each time."""
        steps = times if self.at_once else (agents * times).round()
        return (steps * (edges > 0 or not self.by_edge)).astype(int)

    def when(self, time: float) -> str:
        """A time, in words."""
        return f"{'after round' if self.in_rounds else 'at time'} {time:g}"


def as_clock(name: object) -> ClockName:
    """Check a clock's name."""
    return one_of(name, CLOCKS, "clock")


def choose_clock(asked: str | None, own: ClockName | None) -> ClockName:
    """The clock asked for, else the kernel's own, else `node`."""
    if asked is None:
        return own or "node"
    clock = as_clock(asked)
    if own is not None and clock != own:
        heard = " On the edge clock an agent hears one speaker at a time."
        notice(
            f'The kernel was fitted on the "{own}" clock but is run on "{clock}".'
            + (heard if "edge" in (own, clock) else "")
        )
    return clock
