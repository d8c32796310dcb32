"""The hierarchical logit. On question q, model m has the coefficients

    PRIOR_SD × shared[0]  +  model spreads × shared[1 + m]  +  own[q] @ loadings

of the standard terms, where every latent in `shared` and `own` is standard normal. A question has
one latent per term, or a single one (its ease), or none. Spreads and loadings are log-normal.
"""

from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int
from numpyro import distributions

from meanfield.inference.pooled import PRIOR_SD

MEDIAN_SPREAD = 0.5
"""In units of utility. Nineteen times in twenty, a spread is between 0.07 and 3.5."""


class Part(NamedTuple):
    """The cells of the transitions or of the first answers, in standard terms."""

    features: Float[Any, "state cell term"]
    offset: Float[Any, "state cell"]
    chosen: Float[Any, "state cell"]
    question: Int[Any, " cell"]
    model: Int[Any, " cell"]


class Hierarchy(NamedTuple):
    """What each spread does. The terms are those of all parts, one after another.

    Attributes:
        questions: How far each of a question's latents moves each term, per unit of each spread.
        models: How far a model's latent moves its term, per unit of each spread.
        members: Which rows of the shared latents each model takes: the first, and any of its own.
    """

    questions: Float[Any, "spread own term"]
    models: Float[Any, "spread term"]
    members: Float[Any, "model shared"]

    def loadings(self, spreads: Any) -> Float[Any, "*draw own term"]:
        """How far each of a question's latents moves each term."""
        count, own, terms = self.questions.shape
        flat = spreads @ self.questions.reshape(count, own * terms)
        return flat.reshape(*spreads.shape[:-1], own, terms)

    def reach(self, spreads: Any) -> Float[Any, "*draw model shared term"]:
        """How far each shared latent moves its own term, for each model."""
        is_median = np.arange(self.members.shape[1])[:, None] == 0
        sizes = is_median * PRIOR_SD + ~is_median * (spreads @ self.models)[..., None, :]
        return self.members[..., None] * sizes[..., None, :, :]


class Latents(NamedTuple):
    """One point of the parameter space, or one for each draw."""

    spreads: Float[Any, "*draw spread"]
    shared: Float[Any, "*draw shared term"]
    own: Float[Any, "*draw question own"]

    def coefficients(self, hierarchy: Hierarchy) -> tuple[Any, Any]:
        """Each model's coefficients, and what each question adds to them."""
        by_model = (hierarchy.reach(self.spreads) * self.shared[..., None, :, :]).sum(-2)
        return by_model, self.own @ hierarchy.loadings(self.spreads)


def log_spread_prior() -> distributions.Normal:
    """The prior of a spread's logarithm."""
    return distributions.Normal(np.log(MEDIAN_SPREAD), 1.0)


def log_joint(latents: Latents, hierarchy: Hierarchy, parts: tuple[Part, ...]) -> Any:
    """The log-density of the log, the latents and the spreads' logarithms, up to a constant."""
    total = log_spread_prior().log_prob(jnp.log(latents.spreads)).sum()
    total -= ((latents.shared**2).sum() + (latents.own**2).sum()) / 2
    by_model, by_question = latents.coefficients(hierarchy)
    by_stratum = (by_question[:, None] + by_model).reshape(-1, by_model.shape[-1])
    for part, terms in zip(parts, term_slices(parts), strict=True):
        stratum = part.question * len(by_model) + part.model if len(by_stratum) > 1 else 0
        total += _loglik(part, by_stratum[:, terms][stratum])
    return total


def _loglik(part: Part, beta: Float[Any, "*cell term"]) -> Any:
    """Σ chosen × log softmax(features · β). Features are measured from the first state's."""
    # Spelt out state by state, which XLA runs five times faster than a short reduction.
    utilities: list[Any] = [0.0, *(jnp.einsum("...t,...t", x, beta) for x in part.features[1:])]
    utilities = [utility + offset for utility, offset in zip(utilities, part.offset, strict=True)]
    highest = jax.lax.stop_gradient(reduce(jnp.maximum, utilities))
    normaliser = highest + jnp.log(sum(jnp.exp(utility - highest) for utility in utilities))
    pairs = zip(part.chosen, utilities, strict=True)
    return jnp.sum(sum(chosen * (utility - normaliser) for chosen, utility in pairs))


def term_slices(parts: Any) -> list[slice]:
    """Where each part's terms lie among those of all parts."""
    ends = np.cumsum([0, *(part.features.shape[-1] for part in parts)]).tolist()
    return [slice(*pair) for pair in pairwise(ends)]
