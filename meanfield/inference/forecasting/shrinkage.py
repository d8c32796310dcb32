"""Learning how far to shrink each family of coefficients, and drawing from the posterior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from meanfield.inference.likelihood import Quadratic, inverse, maximise
from meanfield.inference.pooled import PRIOR_SD

Objective = Callable[[np.ndarray], Quadratic]

# In units of utility. A few data cannot show that a family is nothing, only that it is small.
_LEAST_SPREAD = 0.25
_NOTHING = 1e-6
# The log Bayes factor that a doubtful family must reach: odds of 20 to 1.
_DEMANDED = 3.0
_TOLERANCE = 0.01


@dataclass(frozen=True)
class Prior:
    """Independent normal priors: a parameter × its `scale` has the `spread` of its `family`.

    Attributes:
        is_learnt: Whether the data set a family's spread.
        is_doubtful: Whether a family is dropped unless the data demand it.
    """

    family: Int[np.ndarray, " parameter"]
    scale: Float[np.ndarray, " parameter"]
    spread: Float[np.ndarray, " family"]
    is_learnt: Bool[np.ndarray, " family"]
    is_doubtful: Bool[np.ndarray, " family"]

    @cached_property
    def precision(self) -> Float[np.ndarray, " parameter"]:
        return (self.scale / self.spread[self.family]) ** 2

    @property
    def is_kept(self) -> Bool[np.ndarray, " parameter"]:
        return self.spread[self.family] > _NOTHING


@dataclass(frozen=True)
class Belief:
    """A prior whose spreads are learnt, and the posterior's mode under it."""

    prior: Prior
    mode: Float[np.ndarray, " parameter"]

    def draw(self, resampled: Objective, rng: np.random.Generator) -> np.ndarray:
        """The mode for resampled data, under a prior whose centre is drawn from the prior.

        Where the posterior is normal this draws from it. Where something never happened it is
        far from normal, and this respects the wall that a normal approximation walks through.
        """
        centre = rng.standard_normal(len(self.mode)) / np.sqrt(self.prior.precision)
        return _mode(resampled, self.prior, self.mode, centre)


def learn(loglik: Objective, prior: Prior, start: np.ndarray) -> Belief:
    """Take turns to find the mode, and the spreads that make the data likeliest."""
    for _ in range(4):
        start = _mode(loglik, prior, start)
        earlier, prior = prior, _likeliest(loglik(start), start, prior)
        if np.allclose(prior.spread, earlier.spread, rtol=0.1):
            break
    return Belief(prior, _mode(loglik, prior, start))


def _mode(
    loglik: Objective, prior: Prior, start: np.ndarray, centre: np.ndarray | float = 0.0
) -> np.ndarray:
    def posterior(x: np.ndarray) -> Quadratic:
        return loglik(x).with_prior(x - centre, prior.precision)

    return maximise(posterior, start * prior.is_kept, tolerance=_TOLERANCE)[0]


def _likeliest(near: Quadratic, x: np.ndarray, prior: Prior) -> Prior:
    """MacKay's updates, on a likelihood that is taken to be normal around `x`."""
    pull = near.gradient + near.information @ x
    for _ in range(12):
        covariance = inverse(near.information + np.diag(prior.precision))
        mean = covariance @ pull
        determined = np.bincount(prior.family, 1 - prior.precision * np.diag(covariance))
        squares = np.bincount(prior.family, (mean * prior.scale) ** 2)
        updated = np.sqrt(squares / determined.clip(1e-9)).clip(_LEAST_SPREAD, PRIOR_SD)
        spread = np.where(prior.is_learnt & (prior.spread > _NOTHING), updated, prior.spread)
        if np.allclose(spread, prior.spread, rtol=0.03):
            doubtful = np.flatnonzero(prior.is_doubtful & (spread > _NOTHING)).tolist()
            support = {f: _support(prior, f, mean, covariance) for f in doubtful}
            if min(support.values(), default=_DEMANDED) >= _DEMANDED:
                break
            spread[min(support, key=support.__getitem__)] = _NOTHING
        prior = replace(prior, spread=spread)
    return prior


def _support(prior: Prior, family: int, mean: np.ndarray, covariance: np.ndarray) -> float:
    """The log Bayes factor for a family: Savage and Dickey's ratio of densities at zero."""
    own = prior.family == family
    root = np.sqrt(prior.precision[own])
    centre, spread = mean[own] * root, covariance[np.ix_(own, own)] * np.outer(root, root)
    return float(centre @ inverse(spread) @ centre + np.linalg.slogdet(spread)[1]) / 2
