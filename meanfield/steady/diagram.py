"""What `sweep` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from meanfield.data.clocks import ClockName
from meanfield.data.errors import InputError, SolverError
from meanfield.dynamics.arguments import state_index
from meanfield.dynamics.averaging.averager import Order
from meanfield.dynamics.frames import state_columns
from meanfield.steady.branches import Branches, Events, Rows
from meanfield.steady.flip_words import (
    NO_GRAPH,
    TOO_SLOW,
    draws_in_words,
    flip_labels,
    flips_in_words,
    members_in_words,
    size_labels,
)
from meanfield.steady.flips import Flips, FlipSearch, are_quick, spread
from meanfield.steady.hysteresis import in_words, intervals, matched_folds, tipping_sentences

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_Along = TypeVar("_Along", float, np.ndarray)
_MOST_OVERLAID = 200
# How many members a sentence or a figure searches for flips.
_MOST_SEARCHED = 9


@dataclass(frozen=True)
class Axis:
    """A swept parameter: "u", a term or a minority, and its distinct values, rising."""

    name: str
    grid: np.ndarray

    @property
    def low(self) -> float:
        return float(self.grid[0])

    @property
    def width(self) -> float:
        """The length that p spans. On too short a one a fold would be too sharp to follow."""
        return max(float(self.grid[-1] - self.grid[0]), 0.01)

    @property
    def positions(self) -> np.ndarray:
        """The grid as values of p."""
        return (self.grid - self.low) / self.width

    def value(self, p: _Along) -> _Along:
        return self.low + p * self.width


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """Where runs of a network flip along one parameter, and every branch of its equilibria.

    Attributes:
        method: The closure whose equations these solve: "pair" or "mean-field".
        error: The estimated largest numerical error in the table and the tipping points.
        order: The order of the neighbourhood averages.
    """

    states: tuple[str, ...]
    clock: ClockName
    method: str
    order: Order
    error: float
    _axis: Axis
    _branches: Branches
    _rows: Rows
    _search: FlipSearch | None = None

    @property
    def parameter(self) -> str:
        """What was swept: "u", a term or a minority."""
        return self._axis.name

    @property
    def flips(self) -> Flips:
        """Where runs on the population's graph change their majority: `(up, down)`.

        `up` is where half of the runs that start all in the second state have, at `until`, more
        than half of all agents in the first. `down` is the same with the two exchanged. Each is
        NaN if the range holds no such point. They are computed when first asked for.
        """
        return Flips(*(crossing.value for crossing in self._searched.crossings))

    @property
    def flip_times(self) -> Flips:
        """At each flip, the median time of crossing: when half of the runs have crossed."""
        return Flips(*(one.time for one in self._searched.times))

    def flip_intervals(self) -> pd.DataFrame:
        """A row for each `flip`: its `estimate`, from `low` to `high`, and its median `time`.

        The interval holds 90% of the Monte Carlo error, and has no width for an exact chain. Of
        the runs that flip in time, 90% do so from `earliest` to `latest`.
        """
        return self._searched.to_frame().reset_index()

    @property
    def tipping_points(self) -> np.ndarray:
        """The parameter at each fold of the equations, rising."""
        return self._folds[0]

    @property
    def bifurcations(self) -> pd.DataFrame:
        """Where branches fold, cross or lose stability, with the `kind` of each."""
        events = self._branches.events
        columns = {self.parameter: self._axis.value(events.p), "kind": events.kind}
        return pd.DataFrame(columns | self._state_columns(events))

    @property
    def multistable(self) -> list[tuple[float, float]]:
        """The intervals of the parameter in which more than one equilibrium is stable."""
        value = self._axis.value
        return [(value(low), value(high)) for low, high in intervals(self._branches, 2)]

    @property
    def hysteresis(self) -> str:
        """In words: whether the past matters and where runs flip, and then the equations' view."""
        diagram = self._branches, self._axis.name, self._axis.value, self.states
        if search := self._quick_search:
            subject = f"The {self.method} equations, which leave out chance,"
            return f"{flips_in_words(search)}\n{in_words(*diagram, subject)}"
        return f"{in_words(*diagram)}\n{TOO_SLOW if self._search else NO_GRAPH}"

    def to_frame(self) -> pd.DataFrame:
        """One row for each equilibrium at each value of the grid, by branch."""
        rows = self._rows
        columns = {self.parameter: self._axis.grid[rows.column], "branch": rows.branch}
        return pd.DataFrame(columns | {"stable": rows.stable} | self._state_columns(rows))

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        state: str | None = None,
        measured: tuple[float, float] | None = None,
    ) -> "Figure":
        """The flips, on the bifurcation diagram: solid where stable, dashed where not.

        Args:
            ax: Where to draw.
            state: The one state to show. By default, all.
            measured: A range of the parameter to shade, such as the one behind a fit.
        """
        from meanfield.plots.bifurcation import plot_branches

        every = range(len(self.states))
        shown = every if state is None else [state_index(state, self.states, "state")]
        events = self._branches.events
        marks = self._axis.value(events.p), events.shares
        arguments = self.states, shown, self.parameter, self._limits
        flips = None
        if search := self._quick_search:
            places = (crossing[:3] for crossing in search.crossings)
            flips = dict(zip(flip_labels(search.process), places, strict=True))
        return plot_branches(
            self._outline,
            marks,
            *arguments,
            closures=[self.method],
            measured=measured,
            flips=flips,
            ax=ax,
        )

    def __repr__(self) -> str:
        branches = len(np.unique(self._rows.branch))
        return (
            f"Sweep of {self.parameter} ({self.clock} clock, {branches} branch"
            f"{'es' * (branches != 1)}, error {self.error:.1e})\n{self.hysteresis}"
        )

    @property
    def _searched(self) -> FlipSearch:
        if self._search is None:
            raise InputError(f"this population has no graph to run. {NO_GRAPH}")
        return self._search

    @property
    def _quick_search(self) -> FlipSearch | None:
        return self._search if self._search and are_quick([self._search]) else None

    @property
    def _folds(self) -> tuple[np.ndarray, np.ndarray]:
        """The parameter at each fold, and whether it is met by raising the parameter."""
        events = self._branches.events
        folds = np.isin(events.kind, ["fold", "pitchfork"])
        return self._axis.value(events.p[folds]), events.from_below[folds]

    @property
    def _outline(self) -> list[tuple[np.ndarray, np.ndarray, bool]]:
        return [(self._axis.value(p), y, stable) for p, y, stable in self._branches.outline()]

    @property
    def _limits(self) -> tuple[float, float]:
        return self._axis.value(0), self._axis.value(self._branches.end or 1)

    def _state_columns(self, rows: Rows | Events) -> dict[str, np.ndarray]:
        theta = state_columns("theta", self.states, rows.theta)
        return theta | state_columns("share", self.states, rows.shares)


@dataclass(frozen=True, eq=False, repr=False)
class Sweeps(Sequence[Sweep]):
    """One `Sweep` for each kernel of a batch, value of a second parameter, or population.

    Attributes:
        label: "draw", the second parameter, or "agents".
        values: Its value for each sweep.
        failures: Why each failed member failed. Indexing it raises, and tables leave it out.
    """

    label: str
    values: np.ndarray
    failures: dict[int, str]
    _solved: dict[int, Sweep]

    @property
    def error(self) -> float:
        """The largest estimated numerical error of any member."""
        return max(sweep.error for sweep in self._solved.values())

    @property
    def flips(self) -> list[Flips | None]:
        """Each member's flips, or None if it failed. Each takes a search of its own."""
        return [one.flips if one else None for one in self._members]

    @property
    def flip_times(self) -> list[Flips | None]:
        """How long each member's flips take, or None if it failed."""
        return [one.flip_times if one else None for one in self._members]

    def flip_intervals(self) -> pd.DataFrame:
        """All members' flips and times with their intervals, and `label` as a first column."""
        return self._stacked([sweep.flip_intervals() for sweep in self._solved.values()])

    @property
    def tipping_points(self) -> list[np.ndarray | None]:
        """Each member's tipping points, or None if it failed."""
        return [one.tipping_points if one else None for one in self._members]

    @property
    def bifurcations(self) -> pd.DataFrame:
        """All members' bifurcations. Over two parameters these trace the phases' borders."""
        return self._stacked([sweep.bifurcations for sweep in self._solved.values()])

    @property
    def probability_unique(self) -> pd.Series:
        """At each value of the grid, the share of draws that have exactly one equilibrium."""
        draws = self._draws
        axis = draws[0]._axis
        counts = np.array([np.bincount(one._rows.column, None, len(axis.grid)) for one in draws])
        index = pd.Index(axis.grid, name=axis.name)
        return pd.Series((counts == 1).mean(0), index, name="probability_unique")

    def tipping_intervals(self, level: float = 0.9) -> pd.DataFrame:
        """One row for each tipping point, matched across draws by its `direction` and `order`.

        `probability` is the share of draws that have it within the grid's range. `median`, `low`
        and `high` place it in those draws.
        """
        return matched_folds([one._folds for one in self._draws], level)

    def to_frame(self) -> pd.DataFrame:
        """All members' tables, with `label` as a first column."""
        return self._stacked([sweep.to_frame() for sweep in self._solved.values()])

    def plot(self, ax: "Axes | None" = None, *, state: str | None = None) -> "Figure":
        """A batch's diagrams overlaid, or the phase diagram, for one state (the first).

        Both show the flips of a few members. For populations, it is the flips against their size.
        """
        from meanfield.plots.bifurcation import plot_branches, plot_flips_by_size, plot_phases
        from meanfield.plots.words import state_labels

        first = next(iter(self._solved.values()))
        shown = 0 if state is None else state_index(state, first.states, "state")
        if self.label == "agents":
            process = first._searched.process
            about = *size_labels(process), process.clock.unit
            return plot_flips_by_size(self.flip_intervals(), *about, ax=ax)
        flips = {}
        if searches := self._quick_searches:
            for to, label in enumerate(flip_labels(first._searched.process)):
                flips[label] = np.array([(x.crossings[to].value, at) for at, x in searches])
        if self.label == "draw":
            some = self._draws[:: -(-len(self._solved) // _MOST_OVERLAID)]
            lines = [line for sweep in some for line in sweep._outline]
            spans = self.tipping_intervals()[["low", "high"]].to_numpy()
            arguments = first.states, [shown], first.parameter, first._limits
            spreads = {label: spread(places[:, 0]) for label, places in flips.items()}
            return plot_branches(
                lines,
                None,
                *arguments,
                closures=[sweep.method for sweep in some],
                faint=len(some),
                tipping=spans,
                flips=spreads,
                ax=ax,
            )
        p = np.linspace(0, first._branches.end or 1, 400)
        counts, shares = np.full((2, len(self), len(p)), np.nan)
        for i, sweep in self._solved.items():
            rows = sweep._branches.at(p)
            counts[i] = np.bincount(rows.column, rows.stable, len(p))
            shares[i] = np.bincount(rows.column, rows.stable * rows.shares[:, shown], len(p))
        borders = self.bifurcations[[first.parameter, self.label]].to_numpy()
        names = first.parameter, self.label, state_labels(first.states)[shown]
        return plot_phases(
            first._axis.value(p), self.values, counts, shares, borders, names, flips=flips, ax=ax
        )

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        member = range(len(self))[index]
        if member in self.failures:
            raise SolverError(f"sweep failed for member {member}: {self.failures[member]}")
        return self._solved[member]

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        first = next(iter(self._solved.values()))
        several = sum(bool(sweep.multistable) for sweep in self._solved.values())
        failed = f", {len(self.failures)} failed" if self.failures else ""
        heading = (
            f"Sweeps of {first.parameter} for {len(self):,} values of {self.label} "
            f"({several:,} with hysteresis in the equations, error {self.error:.1e}{failed})"
        )
        searches, folds = self._quick_searches, []
        if self.label == "draw":
            folds = tipping_sentences(self.tipping_intervals(), first.parameter)
        if not searches:
            return "\n".join([heading, *folds, TOO_SLOW if first._search else NO_GRAPH])
        if self.label != "draw":
            return "\n".join([heading, *members_in_words(searches, self.label)])
        flips = draws_in_words([own for _, own in searches], len(self))
        return "\n".join([heading, *flips, *(f"In the equations: {fold}" for fold in folds)])

    @property
    def _members(self) -> list[Sweep | None]:
        return [*map(self._solved.get, range(len(self)))]

    @property
    def _quick_searches(self) -> list[tuple[float, FlipSearch]]:
        """Those of a few evenly spaced members, with their values, unless that would take long."""
        members = np.array(list(self._solved))
        if self.label != "agents":
            places = np.linspace(0, len(members) - 1, _MOST_SEARCHED).round().astype(int)
            members = np.unique(members[places])
        found = [(self.values[i].item(), own) for i in members if (own := self._solved[i]._search)]
        return found if self.label == "agents" or are_quick([own for _, own in found]) else []

    @property
    def _draws(self) -> list[Sweep]:
        if self.label != "draw":
            raise InputError(
                f"these sweeps are over values of {self.label}, not over draws, so they have no "
                "probabilities. Sweep a batch of kernels, such as posterior.kernel."
            )
        return list(self._solved.values())

    def _stacked(self, frames: list[pd.DataFrame]) -> pd.DataFrame:
        frame = pd.concat(frames, ignore_index=True)
        frame.insert(0, self.label, self.values[list(self._solved)].repeat([*map(len, frames)]))
        return frame


def quick_flips(result: Sweep | Sweeps) -> pd.DataFrame | None:
    """The rows of `flip_intervals` that a result's own words rest on, if it made any runs."""
    if isinstance(result, Sweep):
        return result._quick_search and result.flip_intervals()
    frames = [one.to_frame() for _, one in result._quick_searches]
    values = [value for value, _ in result._quick_searches]
    return pd.concat(frames, keys=values, names=[result.label]).reset_index() if frames else None
