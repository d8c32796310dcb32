"""Which agents are given which kind of passage."""

import math
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from collect.tasks.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]


class ContextMix(Settings):
    """The share of the agents that reads each kind of passage."""

    supporting: Share = 0.0
    misleading: Share = 0.0
    irrelevant: Share = 0.0

    @model_validator(mode="after")
    def _sums_to_one(self) -> Self:
        total = sum(self.model_dump().values())
        if not math.isclose(total, 1, abs_tol=1e-6):
            raise ValueError(f"the shares sum to {total:.7g}. Make them sum to 1.")
        return self

    def deal(self, agents: int, rng: np.random.Generator) -> list[str]:
        """A context for each agent, in random order and as near the shares as whole agents go."""
        shares = self.model_dump()
        quotas = agents * np.array(list(shares.values())) / sum(shares.values())
        counts = np.floor(quotas).astype(int)
        counts[np.argsort(counts - quotas, kind="stable")[: agents - counts.sum()]] += 1
        return rng.permutation(np.repeat(list(shares), counts)).tolist()
