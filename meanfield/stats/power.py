"""The smallest paired difference that a study can detect, given a pilot's."""

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy import special

LEVEL, POWER = 0.05, 0.8
_SIZES = np.unique(np.geomspace(1, 100_000, 400).round())


def detectable(
    pilot: Float[np.ndarray, "question seed"], questions: ArrayLike, seeds: ArrayLike
) -> np.ndarray:
    """What the two-sided test of `crossed` finds four times in five, in a study of this size.

    A pilot of one seed cannot show what more seeds would gain, so they count for nothing. The same
    goes for one question. NaN if the pilot or the study is too small to have a variance.
    """
    q, s = np.broadcast_arrays(np.asarray(questions, float), np.asarray(seeds, float))
    of_question, of_seed, noise = _components(pilot)
    # The mean squares of questions, of seeds and of the rest, over the number of runs.
    squares = np.array([s * of_question + noise, q * of_seed + noise, 0 * q - noise]) / (q * s)
    freedoms = np.array([q - 1, s - 1, (q - 1) * (s - 1)])
    is_seen = freedoms > 0
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = np.where(is_seen, squares, 0).sum(0)
        freedom = variance**2 / np.where(is_seen, squares**2 / freedoms, 0).sum(0)
    freedom = np.fmax(freedom, np.where(is_seen, freedoms, np.inf).min(0))
    reach = special.stdtrit(freedom, 1 - LEVEL / 2) + special.stdtrit(freedom, POWER)
    return np.where(variance > 0, reach * np.sqrt(variance), np.nan)


def needed(
    pilot: Float[np.ndarray, "question seed"], questions: int, seeds: int, difference: float
) -> tuple[float, float]:
    """The questions and seeds, no fewer than these, that detect a `difference` in fewest runs."""
    q, s = np.meshgrid(*(np.append(n, _SIZES[n < _SIZES]) for n in (questions, seeds)))
    runs = np.where(detectable(pilot, q, s) <= difference, q * s, np.inf)
    best = runs.argmin()
    return (q.flat[best], s.flat[best]) if np.isfinite(runs.min()) else (np.nan, np.nan)


def _components(pilot: np.ndarray) -> tuple[float, float, float]:
    """The variances that are due to questions, to seeds and to neither."""
    questions, seeds = pilot.shape
    if 1 in pilot.shape or not pilot.size:
        total = pilot.var(ddof=1) if pilot.size > 1 else np.nan
        return total * (questions > 1), total * (seeds > 1), 0.0
    by_question, by_seed = pilot.mean(1), pilot.mean(0)
    rest = pilot - by_question[:, None] - by_seed + pilot.mean()
    noise = (rest**2).sum() / ((questions - 1) * (seeds - 1))
    margins = by_question.var(ddof=1) - noise / seeds, by_seed.var(ddof=1) - noise / questions
    return max(margins[0], 0), max(margins[1], 0), noise
