"""Averages whose cost does not grow with the degree, for smooth kernels and few states.

A multinomial is a chain of binomials: n₁ out of l, then n₂ out of l − n₁, and so on. At each
link κ is replaced by its interpolating polynomial on a few whole counts. A binomial average
never raises a polynomial's degree, so G becomes a polynomial of that same low order.
"""

from collections.abc import Sequence
from functools import lru_cache
from types import ModuleType

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PyTree
from numpy.polynomial import chebyshev

from meanfield.dynamics.averaging.base import AbstractRule, Conditional, log_factorials
from meanfield.dynamics.averaging.lattice import lagrange, nodes, padded
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.tracing import stored


class Interpolated(AbstractRule):
    """Tabulates G's coefficients in a basis that all classes share.

    `rough` leaves one node of each link unused, which gives a worse rule of the same shape.
    """

    counts: Float[np.ndarray, "state class row"]
    links: tuple[Float[np.ndarray, "class *earlier order node"], ...]

    def __init__(self, degrees: Sequence[int], k: int, order: int, rough: bool) -> None:
        counts, links = np.array(degrees)[:, None], []
        for _ in range(k - 1):
            left = counts[..., -1]
            distinct, which = np.unique(left, return_inverse=True)
            taken, link = zip(*(_link(int(m), order - rough) for m in distinct), strict=True)
            links.append(np.array([padded(part, (order, order + 1)) for part in link])[which])
            n = np.array([padded(part, (order + 1,)) for part in taken])[which][..., None]
            earlier = np.repeat(counts[..., None, :-1], order + 1, axis=-2)
            counts = np.concatenate([earlier, n, left[..., None, None] - n], axis=-1)
        self.counts = np.moveaxis(counts.reshape(len(degrees), -1, k), -1, 0).astype(float)
        self.links = tuple(links)

    @property
    def size(self) -> tuple[int, int]:
        return self.counts.shape[1:]

    def neighbourhoods(self) -> np.ndarray:
        return self.counts

    def tabulate(
        self, chances: Array, kernel: AbstractKernel, u: ArrayLike, xp: ModuleType
    ) -> PyTree:
        """Coefficients [class and move] of the first share, and [the same, basis] of the rest.

        XLA's products are many times slower if it has to cut or reshape them first.
        """
        *earlier, _, size = self.links[-1].shape
        table = xp.moveaxis(chances, 0, -1).reshape(*earlier, size, 1, len(chances))
        for link in reversed(self.links):
            *outer, size, _, moves = table.shape
            rest = (link @ table.reshape(*outer, size, -1)).reshape(*outer, -1, moves)
            # The first node takes every neighbour who is left, so nothing after it varies.
            table = xp.concatenate([table[..., 0, :1, :], rest], axis=-2)
        table = xp.swapaxes(table, 1, 2).reshape(-1, table.shape[1])
        return table[:, :1], table[:, 1:]

    def average(self, table: PyTree, theta: Float[Array, "state *point"], xp: ModuleType) -> Array:
        """θ may have one further axis, of points."""
        first, rest = table
        found = first @ theta[:1] + rest @ self._basis(theta.T, xp).T
        return found.reshape(self.classes, -1, *theta.shape[1:])

    def widened(self, table: PyTree) -> list[Float[Array, "class from to _basis"]]:
        return [x.reshape(self.classes, len(self.counts), len(self.links), -1) for x in table]

    def average_each(self, table: PyTree, theta: Conditional) -> Array:
        (first, rest), basis = table, self._basis(theta, jnp)
        found = first[..., 0] * theta[..., :1] + jnp.einsum("caxn,can->cax", rest, basis)
        return found.reshape(len(theta), -1)

    def _basis(self, theta: Float[Array, "*point state"], xp: ModuleType) -> Array:
        # Every basis function carries a factor of θ no larger than the `remaining` that it is
        # divided by, so gradients stay finite in the corners of the simplex.
        basis, remaining = theta[..., :0], theta[..., -1:]
        for i in reversed(range(len(self.links))):
            remaining = remaining + theta[..., i, None]
            terms = _chebyshev(2 * theta[..., i, None] / remaining - 1, self.links[i].shape[-2], xp)
            later = xp.concatenate([theta[..., i + 1, None], basis], axis=-1)
            products = stored(terms)[..., None] * stored(later)[..., None, :]
            basis = products.reshape(*theta.shape[:-1], -1)
        return basis


@lru_cache(maxsize=2048)
def _link(size: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes, and the map from f at them to c, where for n ~ Binomial(size, x)

    E f(n) ≈ x f(size) + (1 − x) Σ_a c_a T_a(2x − 1).
    """
    points = chebyshev.chebpts1(order)
    x, n = (points[:, None] + 1) / 2, np.arange(size + 1)
    log_factorial = log_factorials(size)
    binomial = np.exp(
        (log_factorial[-1] - log_factorial - log_factorial[::-1])
        + (n * np.log(x) + (size - n) * np.log1p(-x))
    )
    weights = (binomial / binomial.sum(1, keepdims=True)) @ lagrange(size, order)
    weights[:, :1] -= x
    coefficients = np.linalg.solve(chebyshev.chebvander(points, order - 1), weights / (1 - x))
    return nodes(size, order), coefficients


def _chebyshev(x: Float[Array, "*point 1"], size: int, xp: ModuleType) -> Array:
    """T_0(x) to T_{size − 1}(x), by the binary digits of each index at once."""
    index = np.arange(size)
    this, following = xp.ones(index.shape), x * xp.ones(index.shape)
    for digit in reversed(range((size - 1).bit_length())):
        odd = (index >> digit) % 2 == 1
        between = 2 * this * following - x
        double = 2 * xp.where(odd, following, this) ** 2 - 1
        this, following = xp.where(odd, between, double), xp.where(odd, double, between)
    return this
