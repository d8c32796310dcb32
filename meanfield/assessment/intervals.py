"""Estimates with intervals of one level."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from meanfield.stats.intervals import tails

LEVEL = 0.95


class Change(NamedTuple):
    """A difference between two chances."""

    estimate: float
    low: float
    high: float

    @classmethod
    def paired(cls, changes: ArrayLike, question: pd.Series) -> Self:
        """The mean over runs, with Student's interval for new questions, or with one for new runs.

        One more run that changed is allowed for, so that agreement among few is no certainty.
        """
        each = pd.Series(np.asarray(changes, float))
        units = question.to_numpy() if question.nunique() > 1 else each.index
        errors = (each - each.mean()).groupby(units).sum().to_numpy()
        variance = (errors @ errors * len(errors) / max(len(errors) - 1, 1) + 1) / len(each) ** 2
        return cls._of(each.mean(), np.sqrt(variance), len(errors))

    @classmethod
    def drawn(cls, draws: Float[np.ndarray, " draw"]) -> Self:
        """From a few dozen draws, which are too few for quantiles."""
        return cls._of(draws.mean(), draws.std(ddof=1), len(draws))

    @classmethod
    def _of(cls, mean: float, error: float, count: int) -> Self:
        ends = mean + stdtrit(count - 1, tails(LEVEL)) * error if count > 1 else (-1, 1)
        return cls(round(float(mean), 12) + 0.0, *np.clip(ends, -1.0, 1.0).tolist())

    def less(self, other: "Change") -> "Change":
        """The difference from an independent one."""
        mean = self.estimate - other.estimate
        below = np.hypot(self.estimate - self.low, other.high - other.estimate)
        above = np.hypot(self.high - self.estimate, other.estimate - other.low)
        return Change(*np.clip([mean, mean - below, mean + above], -1, 1).tolist())
