"""What a forecast says of a design at its last time, and how sure that is."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy.special import stdtrit

from meanfield.data.measures import measured
from meanfield.forecasting.result import Forecast
from meanfield.stats.intervals import tails
from meanfield.stats.monte_carlo import chance_interval

LEVEL = 0.9
# A share is a ratio of whole numbers, and must not miss a target by round-off.
_SLACK = 1e-9


class Estimate(NamedTuple):
    """A value and its 90% interval. An end that nothing allowed reaches is infinite."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return "{:{s}} [{:{s}}, {:{s}}]".format(*self, s=spec or ".3f")

    @classmethod
    def of_mean(cls, values: Float[np.ndarray, " repeat"]) -> Self:
        """Student's interval, from at least two independent values."""
        mean, error = values.mean(), values.std(ddof=1) / np.sqrt(len(values))
        return cls(float(mean), *(mean + stdtrit(len(values) - 1, tails(LEVEL)) * error).tolist())


def final(forecast: Forecast, measure: str = "share") -> Float[np.ndarray, "draw 2 run"]:
    """The first state's share at the end of each run, or whether it has a majority."""
    return measured(forecast.runs[..., -1, 0], measure)


def estimate(forecast: Forecast, measure: str = "share") -> Estimate:
    """The mean of `final`, with the forecast's own interval."""
    last, outcome = forecast.at(np.s_[-1:]), _outcome(measure)
    mean, ends = last.each(outcome).mean((0, 1, 2)), last.interval(outcome, LEVEL)
    return Estimate(float(mean.flat[0]), *ends.reshape(2, -1)[:, 0].tolist())


def chance(forecast: Forecast, target: float) -> Estimate:
    """That a run ends with a share of at least `target`."""
    hits = final(forecast) >= target - _SLACK
    ends = chance_interval(hits, LEVEL, draws_differ=forecast.is_uncertain)
    return Estimate(float(hits.mean()), *ends.tolist())


def gain(forecast: Forecast, other: Forecast, measure: str = "share") -> Estimate:
    """How much higher it ends than another design does in the same draws."""
    last = [one.at(np.s_[-1:]) for one in (forecast, other)]
    return Estimate(*last[0].gain(last[1], _outcome(measure), LEVEL).reshape(3, -1)[:, 0].tolist())


def _outcome(measure: str) -> str:
    return "shares" if measure == "share" else measure
