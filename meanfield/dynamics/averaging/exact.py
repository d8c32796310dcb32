"""The sum over every neighbourhood."""

from collections.abc import Sequence
from types import ModuleType

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from meanfield.dynamics.averaging.base import AbstractRule, Conditional, log_factorials
from meanfield.dynamics.averaging.lattice import lattice, lattice_size
from meanfield.kernels.base import AbstractKernel


class Exact(AbstractRule):
    """Tabulates κ at every split of the neighbours.

    Classes of one degree share their multinomial weights, so they are seated side by side.
    Shorter tables are padded with rows of weight 0, and spare seats hold copies.

    Attributes:
        seated: The class in each seat.
        seat: Each class's seat, counting through all degrees.
    """

    counts: Float[np.ndarray, "state degree row"]
    log_ways: Float[np.ndarray, "degree row"]
    seated: Int[np.ndarray, "degree seat"]
    seat: Int[np.ndarray, " class"]

    def __init__(self, degrees: Sequence[int], k: int) -> None:
        distinct, first, which, sizes = np.unique(degrees, True, True, True)
        rows, log_factorial = lattice_size(distinct[-1], k), log_factorials(distinct[-1])
        self.counts = np.empty((k, len(distinct), rows))
        self.log_ways = np.full((len(distinct), rows), -np.inf)
        for i, degree in enumerate(distinct):
            n = lattice(degree, k)
            self.counts[:, i] = np.resize(n, (rows, k)).T
            self.log_ways[i, : len(n)] = log_factorial[degree] - log_factorial[n].sum(1)
        self.seated = first[:, None] + np.arange(sizes.max()) % sizes[:, None]
        self.seat = which * sizes.max() + np.arange(len(degrees)) - first[which]

    @property
    def size(self) -> tuple[int, int]:
        return len(self.seat), self.counts.shape[-1]

    def neighbourhoods(self) -> np.ndarray:
        return self.counts[:, self.seat // self.seated.shape[1]]

    def tabulate(
        self, chances: Array, kernel: AbstractKernel, u: ArrayLike, xp: ModuleType
    ) -> PyTree:
        """κ[degree, seat and move, row]."""
        table = xp.swapaxes(chances, 0, 1)[self.seated]
        return table.reshape(len(table), -1, table.shape[-1])

    def average(self, table: PyTree, theta: Float[Array, " state"], xp: ModuleType) -> Array:
        log_theta = xp.log(theta)
        weights = xp.exp(sum((n * log_theta[i] for i, n in enumerate(self.counts)), self.log_ways))
        return xp.einsum("dmr,dr->dm", table, weights).reshape(self.seated.size, -1)[self.seat]

    def widened(self, table: PyTree) -> Float[Array, "degree seat from to row"]:
        return table.reshape(*self.seated.shape, len(self.counts), -1, table.shape[-1])

    def average_each(self, table: PyTree, theta: Conditional) -> Array:
        log_theta, log_ways = jnp.log(theta)[self.seated][..., None], self.log_ways[:, None, None]
        powers = (n[:, None, None] * log_theta[..., i, :] for i, n in enumerate(self.counts))
        weights = jnp.exp(sum(powers, log_ways))
        averages = jnp.einsum("dsaxr,dsar->dsax", table, weights)
        return averages.reshape(self.seated.size, -1)[self.seat]

    def by_class(self, table: PyTree) -> tuple[Float[Array, "class move row"], Array]:
        """A table as κ itself, and which of its rows [class, row] are not padding."""
        used = (self.log_ways > -np.inf)[self.seat // self.seated.shape[1]]
        return table.reshape(self.seated.size, -1, table.shape[-1])[self.seat], used
