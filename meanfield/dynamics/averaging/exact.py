"""The sum over every neighbourhood."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from meanfield.dynamics.averaging.base import AbstractRule, chances, log_factorials
from meanfield.dynamics.averaging.lattice import lattice, lattice_size
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.terms import Traits


class Exact(AbstractRule):
    """Tabulates κ at every split of the neighbours. Shorter tables are padded with weight 0."""

    traits: Traits
    counts: Float[np.ndarray, "state class row"]
    log_ways: Float[np.ndarray, "class row"]

    def __init__(self, degrees: Sequence[int], k: int, traits: Traits) -> None:
        rows = lattice_size(max(degrees), k)
        log_factorial = log_factorials(max(degrees))
        self.traits = traits
        self.counts = np.empty((k, len(degrees), rows))
        self.log_ways = np.full((len(degrees), rows), -np.inf)
        for c, degree in enumerate(degrees):
            n = lattice(degree, k)
            self.counts[:, c] = np.resize(n, (rows, k)).T
            self.log_ways[c, : len(n)] = log_factorial[degree] - log_factorial[n].sum(1)

    def tabulate(self, kernel: AbstractKernel, u: Any, xp: Any) -> Float[Array, "class move row"]:
        counts = xp.moveaxis(self.counts, 0, -1)
        return xp.swapaxes(chances(kernel, counts, u, self.traits, xp), 1, 2)

    def average(self, table: Any, theta: Float[Array, " state"], xp: Any) -> Any:
        log_theta = xp.log(theta)
        weights = xp.exp(sum((n * log_theta[i] for i, n in enumerate(self.counts)), self.log_ways))
        return xp.einsum("cmr,cr->cm", table, weights)
