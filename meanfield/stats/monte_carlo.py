"""Intervals for a mean over simulated runs, made in two independent halves for each draw."""

import numpy as np
from jaxtyping import Float
from scipy.special import betaincinv

from meanfield.stats.intervals import tails

Values = Float[np.ndarray, "draw 2 run *outcome"]
Ends = Float[np.ndarray, "2 *outcome"]


def mean_interval(values: Values, level: float, *, draws_differ: bool) -> Ends:
    """For the mean under the true parameters: their uncertainty, and the Monte Carlo error.

    The draws' means also differ by Monte Carlo error of their own, which their halves reveal.
    Only the part of it that remains in the mean over all draws is kept.
    """
    halves = values.mean(2)
    means, centre = halves.mean(1), halves.mean((0, 1))
    total, noise = means.var(0, ddof=1), (halves.var(1, ddof=1) / 2).mean(0)
    # Their difference is itself noisy, and is not trusted to be below its own standard error.
    between = np.maximum(total - noise, noise * (2 / len(means)) ** 0.5)
    variance = between * draws_differ + total / len(means)
    reach = np.quantile(means - centre, tails(level), axis=0, method="weibull")
    low, high = reach * np.sqrt(variance / np.maximum(total, 1e-300))
    return np.stack([centre + np.minimum(low, 0), centre + np.maximum(high, 0)])


def chance_interval(hits: Values, level: float, *, draws_differ: bool) -> Ends:
    """Never narrower than Clopper and Pearson's interval, which holds for rare events too."""
    low, high = mean_interval(hits, level, draws_differ=draws_differ).clip(0, 1)
    yes, (below, above) = hits.sum((0, 1, 2)), tails(level)
    no = np.prod(hits.shape[:3]) - yes
    least = np.where(yes > 0, betaincinv(yes, no + 1, below), 0.0)
    most = np.where(no > 0, betaincinv(yes + 1, no, above), 1.0)
    return np.stack([np.minimum(low, least), np.maximum(high, most)])
