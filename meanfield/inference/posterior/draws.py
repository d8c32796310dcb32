"""The sampler's latents as coefficients of the user's own terms."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from meanfield.inference.pooled import PRIOR_SD
from meanfield.inference.posterior.layout import Layout
from meanfield.inference.posterior.model import Latents


@dataclass(frozen=True, eq=False)
class Draws:
    """Draws, chain after chain. The terms are the transitions' and then the first answers'.

    Attributes:
        median: The coefficients of the median question and model.
        models: What each model adds to them.
        own: Each question's latents. It adds `own @ loadings`.
        model_loadings: A new model would add a standard normal vector times this.
    """

    median: Float[np.ndarray, "draw term"]
    models: Float[np.ndarray, "draw model term"]
    own: Float[np.ndarray, "draw question own"]
    loadings: Float[np.ndarray, "draw own term"]
    model_loadings: Float[np.ndarray, "draw standard term"]

    @classmethod
    def of(cls, latents: Latents, layout: Layout) -> "Draws":
        """From latents whose leading axes are [chain, draw]."""
        draws = np.prod(latents.shared.shape[:2])
        spreads, shared, own = (x.reshape(draws, *x.shape[2:]) for x in latents)
        hierarchy, basis = layout.hierarchy(), layout.basis
        model_loadings = (spreads @ hierarchy.models)[..., None] * basis
        return cls(
            PRIOR_SD * shared[:, 0] @ basis,
            shared[:, 1:] @ model_loadings,
            own[:, : layout.shape[0]],
            hierarchy.loadings(spreads) @ basis,
            model_loadings,
        )

    def spreads(self, layout: Layout) -> dict[str, Float[np.ndarray, "draw term"]]:
        """Each coefficient's standard deviation across questions and models, if they differ."""
        groups = {
            "question": (bool(layout.kind), self.loadings),
            "model": (bool(layout.pool), self.model_loadings),
        }
        return {name: np.linalg.norm(x, axis=1) for name, (differ, x) in groups.items() if differ}

    def by_stratum(self, draw: int) -> Float[np.ndarray, "stratum term"]:
        """One draw's coefficients for each question and model."""
        by_question = self.median[draw] + self.own[draw] @ self.loadings[draw]
        if not self.models.size:
            return by_question
        return (by_question[:, None] + self.models[draw]).reshape(-1, by_question.shape[1])
