"""A forecast, whoever made it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from scipy.special import betaincinv, ndtri

from meanfield.data.clocks import Clock, ClockName
from meanfield.data.errors import InputError, one_of
from meanfield.data.measures import leads, measured
from meanfield.dynamics.frames import describe, state_columns
from meanfield.dynamics.scenario import ControlLike
from meanfield.stats.intervals import central_band, tails
from meanfield.stats.monte_carlo import chance_interval, mean_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Outcome = str | Callable[[np.ndarray], np.ndarray]
"""A name, or a function of runs' shares [..., time, state] that gives a number for each."""

# Each with the outcome of the self-check that is most like it.
_OUTCOMES = {
    "shares": "share",
    "majority": "majority",
    "plurality": "majority",
    "consensus": "consensus",
    "missing": "share",
}
# The standard error of a change after the log's last round, as a part of that change. In public
# logs such changes were often half or twice what the earlier rounds implied.
_LATER_ERROR = 0.7
_BY_RUN = ("runs", "answered", "leads")


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """What a network will do, over the kernels that could be its agents' and over questions.

    Shares and votes are of the agents who answer.

    Attributes:
        runs: The simulated shares. A draw is one plausible kernel, and has two independent halves.
        sampled: How many questions stand for a larger population of them, if they do.
        limits: The least and greatest shares that any question could lead to.
        is_open: Whether the question matters, as it does at all times but that of a given start.
        is_uncertain: Whether the draws have kernels of their own, or differ by chance alone.
        answered: The share of each run's agents who answer, unless all do.
        leads: Whether the first state wins each run's vote, where options are not the states.
        check: The first state's share in the log's own conditions, `observed` and `predicted`.
        excess: How far those differ beyond chance, which widens every interval.
        logged: The same runs in the log's last round. What changes after it is less certain.
    """

    states: tuple[str, ...]
    clock: ClockName
    times: Float[np.ndarray, " time"]
    u: ControlLike
    runs: Float[np.ndarray, "draw 2 replica time state"]
    sampled: int | None
    limits: Float[np.ndarray, "2 state"]
    is_open: Bool[np.ndarray, " time"]
    is_uncertain: bool = True
    answered: Float[np.ndarray, "draw 2 replica time"] | None = None
    leads: Float[np.ndarray, "draw 2 replica time"] | None = None
    check: pd.DataFrame | None = None
    excess: Mapping[str, float] = field(default_factory=dict)
    logged: "Forecast | None" = None

    @property
    def shares(self) -> Float[np.ndarray, "time state"]:
        """The expected share of agents in each state."""
        return self.each("shares").mean((0, 1, 2))

    @property
    def majority(self) -> Float[np.ndarray, " time"]:
        """The chance that the first state holds more than half the agents. A tie counts half."""
        return self.each("majority").mean((0, 1, 2))

    @property
    def plurality(self) -> Float[np.ndarray, " time"]:
        """The chance that the first state has more votes than any other answer. Ties are split."""
        return self.each("plurality").mean((0, 1, 2))

    @property
    def consensus(self) -> Float[np.ndarray, "time state"]:
        """The chance that all agents are in each state."""
        return self.each("consensus").mean((0, 1, 2))

    @property
    def missing(self) -> Float[np.ndarray, " time"]:
        """The expected share of agents who give no answer."""
        return self.each("missing").mean((0, 1, 2))

    @property
    def error(self) -> float:
        """The largest standard error in `shares` that comes of simulating only so many runs."""
        draws = self.each("shares").mean((1, 2))
        return float(draws.std(0, ddof=1).max() / np.sqrt(len(draws)))

    def each(self, outcome: Outcome) -> Float[np.ndarray, "draw 2 replica time ..."]:
        """A value for each run, whose mean is the forecast of this outcome."""
        runs, answered = self.runs, self.answered
        if callable(outcome):
            if (values := np.asarray(outcome(runs), float)).shape[:3] != runs.shape[:3]:
                raise InputError(
                    "outcome must give a value for each run. Reduce the last axes only."
                )
            return values
        if one_of(outcome, _OUTCOMES, "outcome") == "missing":
            return 0 * runs[..., 0] if answered is None else 1 - answered
        if outcome == "plurality" and self.leads is not None:
            return self.leads
        if outcome != "shares" or answered is None or (answered == 1).all():
            return _outcome(outcome, runs)
        # A run counts for as much as it answers. This is that ratio of means, to first order.
        weights = (answered / np.maximum(answered.mean((0, 1, 2)), 1e-12))[..., None]
        mean = (runs * weights).mean((0, 1, 2))
        return mean + (runs - mean) * weights

    def band(self, level: float = 0.9) -> Float[np.ndarray, "2 time state"]:
        """The low and high ends between which a single run's shares fall with this chance."""
        ends = central_band(self.runs.reshape(-1, *self.runs.shape[-2:]), level)
        if not (later := self._later("shares")).any():
            return ends
        return np.clip(
            _widened(self.shares.clip(*ends), ends, later, level), *self._bounds("shares")
        )

    def interval(self, outcome: Outcome = "majority", level: float = 0.9) -> np.ndarray:
        """The low and high ends of what the data allow an outcome to be.

        These are averages over many runs, so more data narrow this, unlike `band`.

        Args:
            outcome: "shares", "majority", "plurality", "consensus" or "missing", or your own
                function of the runs' shares [..., time, state].
            level: The chance that the interval holds the truth.
        """
        values, differ = self.each(outcome), self.is_uncertain
        found = mean_interval(values, level, draws_differ=differ)
        mean, later = values.mean((0, 1, 2)), self._later(outcome)
        if callable(outcome):
            return np.clip(_widened(mean, found, later, level), values.min(), values.max())
        if outcome not in ("shares", "missing"):
            # A given start has no rare events that the runs could have missed.
            open_ = values[:, :, :, self.is_open]
            found[:, self.is_open] = chance_interval(open_, level, draws_differ=differ)
        low, high = _widened(mean, found, np.hypot(self._excess(outcome, mean), later), level)
        if outcome == "missing":
            return np.clip([low, high], 0, 1)
        # What none of a sample of questions led to may still be this common (Jeffreys' limit).
        unseen = betaincinv(0.5, self.sampled + 0.5, tails(level)[1]) if self.sampled else 0.0
        least, most = self._bounds(outcome)
        margin = np.multiply.outer(unseen * self.is_open, (most - least)[0])
        ends = np.minimum(low, most - margin), np.maximum(high, least + margin)
        return np.clip(ends, least, most)

    def gain(
        self, over: "Forecast | float", outcome: Outcome = "majority", level: float = 0.9
    ) -> Float[np.ndarray, "3 time ..."]:
        """How much higher an outcome is, and the low and high ends of that difference.

        Args:
            over: One of `times`, or the forecast of another design from the same log and seed.
            outcome: As in `interval`.
            level: Likewise.
        """
        if not isinstance(over, Forecast):
            if not len(at := np.flatnonzero(self.times == over)):
                raise InputError(f"the forecast has no time {over!r}. Give one of its times.")
            over = self.at(at[:1])
        if over.states != self.states or (
            len(over.times) > 1 and not np.array_equal(over.times, self.times)
        ):
            raise InputError("the forecasts have other states or times. Make them alike.")
        own, theirs = (one.each(outcome).mean(2, keepdims=True) for one in (self, over))
        mean = (own - theirs).mean((0, 1, 2))
        ends = mean_interval(own - theirs, level, draws_differ=self.is_uncertain)
        # The model's errors in two designs are shared as far as the designs end alike.
        excess = 0.0 if callable(outcome) else self._excess(outcome, np.abs(mean))
        later = self._later(outcome) - over._later(outcome)
        return np.stack([mean, *_widened(mean, ends, np.hypot(excess, later), level)])

    def at(self, places: slice | np.ndarray) -> Self:
        """The same runs, at some places in `times`."""
        own = {n: x[:, :, :, places] for n in _BY_RUN if (x := getattr(self, n)) is not None}
        return replace(self, times=self.times[places], is_open=self.is_open[places], **own)

    def to_frame(self) -> pd.DataFrame:
        """One row per time: the shares and their band, and the chances with their intervals."""
        columns = {"time": self.times} | state_columns("share", self.states, self.shares)
        for name, end in zip(("low", "high"), self.band(), strict=True):
            columns |= state_columns(name, self.states, end)
        names = "", "_low", "_high"
        for vote in ("majority", "plurality"):
            values = getattr(self, vote), *self.interval(vote)
            columns |= {f"{vote}{name}": value for name, value in zip(names, values, strict=True)}
        for name, value in zip(names, (self.consensus, *self.interval("consensus")), strict=True):
            columns |= state_columns(f"consensus{name}", self.states, value)
        return pd.DataFrame(columns | ({"missing": self.missing} if self.missing.any() else {}))

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The expected shares over time, and the band that holds 90% of runs.

        A small group can end anywhere, so that the band would fill the figure. The chance of a
        majority is then drawn instead, with its 90% interval.
        """
        from meanfield.plots.shares import plot_band

        band = self.band()
        if np.ptp(band[:, np.argmax(self.times), 0]) <= 0.9:
            return plot_band(self.times, self.shares, band, self.states, clock=self.clock, ax=ax)
        chances = self.majority[:, None], self.interval("majority")[..., None]
        label = "chance of a majority"
        return plot_band(
            self.times, *chances, self.states[:1], clock=self.clock, label=label, ax=ax
        )

    def __repr__(self) -> str:
        end, unit = self.at(np.argmax(self.times, keepdims=True)), Clock(self.clock).unit

        def chance(value: float, ends: np.ndarray) -> str:
            return f"{value:.2f} (90% interval {ends[0]:.2f} to {ends[1]:.2f})"

        lines = [f"Forecast at {unit} {end.times[0]:g}: {describe(self.states, end.shares[0])}"]
        if end.missing[0] >= 0.005:
            lines[0] += f" of those who answer, and {end.missing[0]:.0%} do not"
        for vote in ("majority", "plurality")[: 1 + (end.plurality != end.majority).any()]:
            numbers = getattr(end, vote)[0], end.interval(vote)[:, 0]
            lines.append(f"Chance of a {vote} for {self.states[0]}: {chance(*numbers)}")
        agreed = zip(self.states, end.consensus[0], end.interval("consensus")[:, 0].T, strict=True)
        lines += [f"Chance that all agree on {s}: {chance(x, ends)}" for s, x, ends in agreed]
        return "\n".join(filter(None, [*lines, check_in_words(self.check, self.states[0])]))

    def _excess(self, outcome: str, mean: np.ndarray) -> np.ndarray:
        """The standard error that the self-check adds."""
        spread = np.sqrt((mean * (1 - mean)).clip(0))
        return (self.excess.get(_OUTCOMES[outcome], 0.0) * spread.T * self.is_open).T

    def _later(self, outcome: Outcome) -> np.ndarray:
        """The standard error that rounds beyond the log's add, with the sign of their change."""
        if self.logged is None:
            return np.zeros(())
        own, logged = (one.each(outcome).mean((0, 1, 2)) for one in (self, self.logged))
        return (_LATER_ERROR * (own - logged).T * (self.times > self.logged.times[0])).T

    def _bounds(self, outcome: str) -> np.ndarray:
        """The least and the most that an outcome can be."""
        limits = self.limits[:, None].round(12)
        if outcome == "plurality" or self.missing.any():
            limits = np.broadcast_to(np.arange(2.0)[:, None, None], limits.shape)
        return _outcome("majority" if outcome == "plurality" else outcome, limits)


def check_in_words(check: pd.DataFrame | None, state: str) -> str:
    """How well a model reproduced its log, at the last round."""
    if check is None or check.empty:
        return ""
    last = check[check["round"] == check["round"].max()]
    observed, predicted = (
        np.average(last[c], weights=last["runs"]) for c in ("observed", "predicted")
    )
    errors = np.abs(check["observed"] - check["predicted"]), check["std_error"] * (2 / np.pi) ** 0.5
    error, chance = (np.average(x, weights=check["runs"]) for x in errors)
    return (
        f"In the log's own runs, {state} after round {last['round'].max()} is {observed:.2f} "
        f"observed and {predicted:.2f} predicted. By condition and round the model is off by "
        f"{error:.3f}, where chance gives {chance:.3f}."
    )


def _outcome(name: str, shares: Float[np.ndarray, "*run time state"]) -> np.ndarray:
    if name == "majority":
        return measured(shares[..., 0], name)
    if name == "plurality":
        return leads(shares)
    return 1.0 * (shares == 1) if name == "consensus" else shares


def _widened(
    mean: np.ndarray, ends: np.ndarray, error: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    below, above = np.hypot(ends - mean, ndtri(tails(level)[1]) * error)
    return mean - below, mean + above
