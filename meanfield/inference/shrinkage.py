"""Learning how far to shrink each family of parameters, by maximising the evidence."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from meanfield.inference.newton import Quadratic, inverse, solve
from meanfield.inference.pooled import PRIOR_SD

NOTHING = 1e-6
"""The spread of a family that is left out."""
_UPDATES, _TRIED_SPREADS = 12, 12


@dataclass(frozen=True)
class Prior:
    """Independent normal priors: a parameter × its `scale` has the `spread` of its `family`.

    Attributes:
        is_learnt: Whether the data set a family's spread.
        demanded: The log Bayes factor without which a family is dropped, or −∞.
        least: The smallest spread that may be learnt.
        needs: For some families, another that is kept whenever they are.
    """

    family: Int[np.ndarray, " parameter"]
    scale: Float[np.ndarray, " parameter"]
    spread: Float[np.ndarray, " family"]
    is_learnt: Bool[np.ndarray, " family"]
    demanded: Float[np.ndarray, " family"]
    least: float
    needs: Mapping[int, int] = field(default_factory=dict)

    @cached_property
    def precision(self) -> Float[np.ndarray, " parameter"]:
        return (self.scale / self.spread[self.family]) ** 2

    @property
    def is_kept(self) -> Bool[np.ndarray, " parameter"]:
        return self.spread[self.family] > NOTHING

    def of(self, is_own: Bool[np.ndarray, " parameter"]) -> "Prior":
        """Of only these parameters."""
        return replace(self, family=self.family[is_own], scale=self.scale[is_own])

    def draw(self, rng: np.random.Generator) -> Float[np.ndarray, " parameter"]:
        return rng.standard_normal(len(self.family)) / np.sqrt(self.precision)

    def learnt(self, near: Quadratic, x: np.ndarray, precision: float) -> "Prior":
        """MacKay's updates, on a likelihood that is taken to be normal around `x`.

        They stop once no spread changes by more than the fraction `precision`.
        """
        prior, pull = self, near.gradient + near.information @ x
        is_optional = np.isfinite(self.demanded)
        for _ in range(_UPDATES + 2 * np.sum(is_optional & (self.spread > NOTHING))):
            covariance = inverse(near.information + np.diag(prior.precision))
            mean = covariance @ pull
            # The parameters' mean square, over as many as the data really determine.
            determined = prior._total(1 - prior.precision * np.diag(covariance))
            squares = prior._total((mean * prior.scale) ** 2)
            updated = np.sqrt(squares / determined.clip(1e-9)).clip(prior.least, PRIOR_SD)
            spread = np.where(prior.is_learnt & (prior.spread > NOTHING), updated, prior.spread)
            if prior.is_near(spread, precision):
                optional = np.flatnonzero(is_optional & (spread > NOTHING)).tolist()
                needed = {other for f, other in self.needs.items() if spread[f] > NOTHING}
                free = (f for f in optional if f not in needed)
                support = {f: prior._support(f, mean, covariance) for f in free}
                if min(support.values(), default=0) >= 0:
                    break
                spread[min(support, key=support.__getitem__)] = NOTHING
            prior = replace(prior, spread=spread)
        return prior

    def with_demanded(self, near: Quadratic, x: np.ndarray) -> "Prior":
        """With the families left out that the data demand, each given those admitted before it."""
        spread, pull = self.spread.copy(), near.gradient + near.information @ x
        information, pull = near.information / np.outer(self.scale, self.scale), pull / self.scale
        tried = np.geomspace(self.least, PRIOR_SD, _TRIED_SPREADS)
        family = self.family
        while True:
            # What is kept is integrated out, which leaves the likelihood of the rest.
            kept, rest = spread[family] > NOTHING, spread[family] <= NOTHING
            shared = information[np.ix_(kept, rest)]
            own = information[np.ix_(kept, kept)] + np.diag(spread[family[kept]] ** -2)
            taken = solve(own, shared).T
            information = information[np.ix_(rest, rest)] - taken @ shared
            pull, family = pull[rest] - taken @ pull[kept], family[rest]
            support = {
                f: _log_bayes_factors(information[np.ix_(at, at)], pull[at], tried)
                - self.demanded[f]
                for f in np.unique(family)
                for at in [family == f]
            }
            best = max(support, key=lambda f: support[f].max(), default=None)
            if best is None or support[best].max() < 0:
                return replace(self, spread=spread)
            admitted = [f for f in (best, self.needs.get(best, best)) if f in support]
            spread[admitted] = tried[support[best].argmax()]

    def is_near(self, spread: np.ndarray, precision: float) -> bool:
        return np.allclose(spread, self.spread, rtol=precision, atol=0.002)

    def _total(self, values: np.ndarray) -> Float[np.ndarray, " family"]:
        return np.bincount(self.family, values, len(self.spread))

    def _support(self, family: int, mean: np.ndarray, covariance: np.ndarray) -> float:
        """A family's log Bayes factor, by Savage and Dickey's ratio, less what is demanded."""
        own = self.family == family
        root = np.sqrt(self.precision[own])
        centre, spread = mean[own] * root, covariance[np.ix_(own, own)] * np.outer(root, root)
        ratio = (centre @ inverse(spread) @ centre + np.linalg.slogdet(spread)[1]) / 2
        return float(ratio - self.demanded[family])


def _log_bayes_factors(
    information: np.ndarray, gradient: np.ndarray, spreads: Float[np.ndarray, " spread"]
) -> Float[np.ndarray, " spread"]:
    """For normal parameters of each spread against none, from the log-likelihood at zero."""
    values, vectors = np.linalg.eigh(information)
    variance = spreads[:, None] ** 2
    narrowing = 1 + variance * np.abs(values)
    return (variance * (gradient @ vectors) ** 2 / narrowing - np.log(narrowing)).sum(1) / 2
