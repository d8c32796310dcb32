"""Rates and paired differences, with 95% intervals in which the question is the unit."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

_Z = float(stats.norm.ppf(0.975))


class Rate(NamedTuple):
    """So many `hits` in so many `trials`. Without a trial, the rest is NaN."""

    hits: float
    trials: int
    rate: float
    low: float
    high: float


class Difference(NamedTuple):
    """How much oftener one method is right than another.

    Attributes:
        better: The questions on which the first did better. `worse` is the reverse.
        p: Of the exact sign test on those, which for one trial a question is McNemar's.
    """

    questions: int
    better: int
    worse: int
    difference: float
    low: float
    high: float
    p: float


def rate(hit: pd.Series, question: pd.Series) -> Rate:
    """The mean of `hit`, with Wilson's interval.

    Trials on one question tend to agree, so the interval is that of as many independent trials as
    would give the same variance, and never of more than there are.
    """
    if hit.empty:
        return Rate(0, 0, np.nan, np.nan, np.nan)
    hits, trials = hit.groupby(question).agg(["sum", "size"]).to_numpy(float).T
    p = hits.sum() / len(hit)
    variance = ((hits - p * trials) ** 2).sum() / len(hit) ** 2
    # Where all trials agree there is no variance to go by, and a question counts once.
    n = len(trials) if p in (0, 1) else p * (1 - p) / max(variance, p * (1 - p) / len(hit))
    centre, reach = p + _Z**2 / (2 * n), _Z * np.sqrt(p * (1 - p) / n + (_Z / (2 * n)) ** 2)
    low, high = np.clip(np.array([centre - reach, centre + reach]) / (1 + _Z**2 / n), 0, 1)
    return Rate(hit.sum().item(), len(hit), p, min(low, p), max(high, p))


def paired(first: pd.Series, second: pd.Series, question: pd.Series) -> Difference:
    """The mean over questions of `first` − `second`, with Agresti and Min's interval.

    That is Wald's interval after half a question is added to each of the four outcomes.
    """
    if first.empty:
        return Difference(0, 0, 0, np.nan, np.nan, np.nan, 1.0)
    gains = (first.astype(float) - second.astype(float)).groupby(question).mean().to_numpy()
    better, worse, n = int((gains > 0).sum()), int((gains < 0).sum()), len(gains) + 2
    centre = gains.sum() / n
    reach = _Z * np.sqrt((((gains**2).sum() + 1) / n - centre**2) / n)
    low, high = np.clip([centre - reach, centre + reach], -1, 1)
    p = stats.binomtest(better, better + worse).pvalue if better + worse else 1.0
    return Difference(len(gains), better, worse, gains.mean(), low, high, float(p))


def paired_shares(first: pd.Series, second: pd.Series, question: pd.Series) -> Difference:
    """`paired` for outcomes between 0 and 1, with Student's interval and test."""
    gains = (first - second).groupby(question).mean().to_numpy()
    if len(gains) < 2 or not np.ptp(gains):
        return paired(first, second, question)
    test, signs = stats.ttest_1samp(gains, 0), (int((gains > 0).sum()), int((gains < 0).sum()))
    low, high = np.clip(test.confidence_interval(), -1, 1)
    return Difference(len(gains), *signs, gains.mean(), low, high, float(test.pvalue))
