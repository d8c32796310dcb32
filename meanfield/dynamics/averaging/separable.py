"""Averages for a logit with many states, at a cost that is polynomial in their number.

Two identities make the sum over neighbourhoods factorise by state. A logit picks the largest
of independent Gumbel variables centred on the utilities v, so with z_k = exp(v_k − y),

    κ_j = ∫ z_j Π_k exp(−z_k) dy,

and v_k depends on no count but n_k. A multinomial is a set of independent Poisson counts
whose total is l, and a Fourier sum picks that total out.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from operator import mul
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, ArrayLike, Complex, Float, PyTree

from meanfield.dynamics.averaging.base import (
    AbstractRule,
    Conditional,
    for_each,
    log_factorials,
    off_diagonal,
    state_by_state,
)
from meanfield.dynamics.averaging.lattice import lagrange, nodes, padded
from meanfield.kernels.terms import Traits
from meanfield.kernels.tracing import stored


def levels(order: int) -> int:
    """How many values of y the integral takes."""
    return 2 * order + 16


def period(degree: int) -> int:
    """The Fourier sum's length. It also picks out totals that differ from l by its multiples.

    A Poisson total so far from its mean has a chance of 1e-10. Or else none is below l, and a
    smaller mean makes those above rarer. A shorter sum would need so small a mean that round-off
    would show.
    """
    return 2 * min(math.ceil(3.4 * math.sqrt(degree) + 4), max(degree // 2 + 3, 8))


class Separable(AbstractRule):
    """Tabulates each state's factor at `order` + 1 counts, and interpolates between them.

    `rough` leaves one count unused and takes longer steps in y over a shorter range.
    """

    traits: Traits
    degrees: Float[np.ndarray, " class"]
    counts: Float[np.ndarray, "class node"]
    spread: Float[np.ndarray, "class lap phase node"]
    log_factorial: Float[np.ndarray, "lap phase"]
    total: np.ndarray
    heights: Float[np.ndarray, " level"]
    tail: np.ndarray

    def __init__(self, degrees: Sequence[int], traits: Traits, order: int, rough: bool) -> None:
        size, length = min(order, max(degrees)) + 1, period(max(degrees))
        span = length * (max(degrees) // length + 1)
        self.traits, self.degrees = traits, np.array(degrees, dtype=float)
        self.counts = np.array([np.resize(nodes(d, order - rough), size) for d in degrees], float)
        spread = [padded(lagrange(d, order - rough), (span, size)) for d in degrees]
        self.spread = np.reshape(spread, (len(degrees), -1, length, size))
        self.log_factorial = log_factorials(span - 1).reshape(-1, length)
        # A real inverse Fourier transform, taken at the one total that is wanted.
        self.total = np.exp(2j * np.pi * np.outer(degrees, np.arange(length // 2 + 1)) / length)
        self.total[:, 1:-1] *= 2
        self.heights = np.arange(levels(order)) / (levels(order) - 1 - 3 * rough)
        self.tail = np.array(min(5 + order / 4, 14) - rough / 2)

    @property
    def size(self) -> tuple[int, int]:
        return len(self.degrees), 0

    def neighbourhoods(self) -> np.ndarray:
        return np.zeros((1, *self.size))

    def tabulate(self, chances: Array, kernel: Any, u: ArrayLike, xp: ModuleType) -> PyTree:
        k = len(kernel.states)
        own, other = np.eye(k)[:, None], np.roll(np.eye(k), 1, axis=1)[:, None]

        def one_class(item: tuple[Array, Array, Traits]) -> Array:
            degree, n, traits = item
            counts = own * n[:, None] + other * (degree - n)[:, None]
            utilities = kernel.utilities(counts.reshape(-1, k), u, traits).reshape(k, -1, k, k)
            return xp.moveaxis(xp.diagonal(utilities, axis1=0, axis2=3), 0, -1)

        return for_each(one_class, (self.degrees, self.counts, self.traits), xp)

    def average(self, table: PyTree, theta: Float[Array, " state"], xp: ModuleType) -> Array:
        return self._by_class(table, xp.tile(theta, (self.classes, 1)), xp)

    def average_each(self, table: PyTree, theta: Conditional) -> Array:
        return state_by_state(lambda own: self._by_class(table, own, jnp), theta)

    def _by_class(self, table: PyTree, own: Float[Array, "class state"], xp: ModuleType) -> Array:
        def one_class(item: tuple) -> Array:
            utilities, theta, degree, spread, total = item
            z, weights = self._gumbel(utilities, xp)
            factors = xp.exp(-z), weights[..., None] * z * xp.exp(-z)
            sums = _Sums(degree, spread, total, self.log_factorial)
            chosen = sums.chosen(theta, factors, np) if xp is np else _chosen(theta, factors, sums)
            return off_diagonal(chosen / chosen.sum(1, keepdims=True))

        return for_each(one_class, (table, own, self.degrees, self.spread, self.total), xp)

    def _gumbel(
        self, utilities: Float[Array, "from to node"], xp: ModuleType
    ) -> tuple[Array, Array]:
        """z[to, from, level, node] on a grid that covers the winner's y, and the grid's weights."""
        low = utilities.min(2).max(1) - 3.2
        high = utilities.max((1, 2)) + math.log(len(utilities)) + self.tail
        y = low[:, None] + (high - low)[:, None] * self.heights
        z = xp.exp(xp.minimum(xp.swapaxes(utilities, 0, 1)[:, :, None] - y[:, :, None], 6))
        # Beyond the grid the integrand falls as exp(−y): the last level stands for that series.
        beyond = -1 / xp.expm1(y[:, :1] - y[:, 1:2])
        return z, xp.where(np.arange(len(self.heights)) == len(self.heights) - 1, beyond, 1)


class _Sums(NamedTuple):
    """One class's sums over the counts. The `factors` are a loser's and a winner's, at each y."""

    degree: Float[Array, ""]
    spread: Float[Array, "lap phase node"]
    total: Complex[Array, " frequency"]
    log_factorial: Float[np.ndarray, "lap phase"]

    def waves(self, theta: Array, xp: ModuleType) -> Complex[Array, "state node frequency"]:
        n = np.arange(self.log_factorial.size).reshape(self.log_factorial.shape)
        # The chance of the next total that is picked out, against that of l, is mean^period / rise.
        length, allowed = len(n[0]), float(np.finfo(theta.dtype).eps) ** 0.75
        rise = xp.log(self.degree + np.arange(1, length + 1)).sum()
        small = xp.minimum(xp.exp((math.log(allowed) + rise) / length), self.degree)
        mean = xp.where(length > self.degree, small, self.degree) * theta[:, None, None]
        poisson = xp.exp(n * xp.log(mean) - mean - self.log_factorial)
        return xp.fft.rfft(xp.einsum("klp,lpn->knp", poisson, self.spread))

    def others(self, loses: Array, xp: ModuleType) -> tuple[Array, Array]:
        """For each state, the product of the others' factors, and the inverse of its own."""
        # The floor is far below any chance that matters, and keeps second derivatives finite.
        floor = float(np.finfo(loses.dtype).tiny) ** 0.2
        loses = xp.where(loses.real**2 + loses.imag**2 < floor**2, floor, loses)
        inverse = 1 / loses
        return stored(reduce(mul, loses, self.total)) * inverse, inverse

    def chosen(self, theta: Array, factors: PyTree, xp: ModuleType) -> Float[Array, "from to"]:
        waves = self.waves(theta, xp)
        loses, wins = (_against(factor, waves, xp) for factor in factors)
        return (wins * self.others(loses, xp)[0]).real.sum((2, 3)).T

    def slopes(self, theta: Array, factors: PyTree) -> Float[Array, "from to state"]:
        """Those of `chosen` by θ. Each share moves one factor, so all are moved at once."""
        both = jax.jvp(partial(self.waves, xp=jnp), (theta,), (jnp.ones_like(theta),))
        loses, wins, by_loses, by_wins = (_against(x, w, jnp) for w in both for x in factors)
        others, inverse = self.others(loses, jnp)
        whole, relative = wins * others, by_loses * inverse
        crossed = partial(jnp.einsum, "jayf,iayf->aji")
        found = crossed(whole.real, relative.real) - crossed(whole.imag, relative.imag)
        own = (by_wins * others).real.sum((2, 3)).T
        return jnp.where(np.eye(len(theta), dtype=bool), own[..., None], found)


@jax.custom_jvp
def _chosen(theta: Array, factors: PyTree, sums: _Sums) -> Array:
    return sums.chosen(theta, factors, jnp)


@partial(_chosen.defjvp, symbolic_zeros=True)
def _chosen_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """JAX cannot know that a share moves only one factor, and would take twenty times as long."""
    (theta, factors, sums), (by_theta, by_factors, _) = primals, tangents
    by_kernel = partial(sums.chosen, theta, xp=jnp)
    if isinstance(by_factors[0], SymbolicZero):
        change = jnp.zeros_like(value := by_kernel(factors))
    else:
        value, change = jax.jvp(by_kernel, (factors,), (by_factors,))
    if not isinstance(by_theta, SymbolicZero):
        change += sums.slopes(theta, factors) @ by_theta
    return value, change


def _against(values: Array, waves: Array, xp: ModuleType) -> Array:
    """Real values [state, from, level, node] times complex waves [state, node, frequency]."""
    flat = values.reshape(len(values), -1, values.shape[-1])
    return (flat @ waves.real + 1j * (flat @ waves.imag)).reshape(*values.shape[:-1], -1)
