"""The sum over every neighbourhood."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from meanfield.dynamics.averaging.base import AbstractRule, log_factorials
from meanfield.dynamics.averaging.lattice import lattice, lattice_size
from meanfield.kernels.base import AbstractKernel


class Exact(AbstractRule):
    """Tabulates κ at every split of the neighbours. Shorter tables are padded with weight 0."""

    counts: Float[np.ndarray, "state class row"]
    log_ways: Float[np.ndarray, "class row"]

    def __init__(self, degrees: Sequence[int], k: int) -> None:
        rows = lattice_size(max(degrees), k)
        log_factorial = log_factorials(max(degrees))
        self.counts = np.empty((k, len(degrees), rows))
        self.log_ways = np.full((len(degrees), rows), -np.inf)
        for c, degree in enumerate(degrees):
            n = lattice(degree, k)
            self.counts[:, c] = np.resize(n, (rows, k)).T
            self.log_ways[c, : len(n)] = log_factorial[degree] - log_factorial[n].sum(1)

    def neighbourhoods(self) -> np.ndarray:
        return self.counts

    def tabulate(self, chances: Any, kernel: AbstractKernel, u: Any, xp: Any) -> Any:
        return xp.swapaxes(chances, 0, 1)

    def average(self, table: Any, theta: Float[Array, " state"], xp: Any) -> Any:
        log_theta = xp.log(theta)
        weights = xp.exp(sum((n * log_theta[i] for i, n in enumerate(self.counts)), self.log_ways))
        return xp.einsum("cmr,cr->cm", table, weights)
