"""The map Φ whose fixed points are the equilibria, and its derivatives.

A point `x` is the mix of answers heard, without its last share, for each phase of a cycle: an
equilibrium has one phase, and a cycle on the rounds clock has two.
"""

import abc
from functools import reduce
from types import ModuleType
from typing import NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PyTree

from meanfield.dynamics.averaging.base import moves, off_diagonal
from meanfield.dynamics.closures.base import AbstractEquations, Shares
from meanfield.dynamics.closures.mean_field import MeanField, generator, net_flow
from meanfield.dynamics.closures.pair import PairField
from meanfield.dynamics.setting import BatchMember
from meanfield.kernels.base import AbstractKernel

Either = TypeVar("Either", np.ndarray, Array)
Equations = TypeVar("Equations", bound=AbstractEquations)


class Rest(NamedTuple):
    """Where the classes settle while the mix of answers that is heard is held.

    Attributes:
        phi: Φ, the mix that would then be heard.
        details: Whatever else the closure's `blocks` need.
    """

    rho: Float[Array, "phase class state"]
    phi: Float[Array, "phase state"]
    details: PyTree


class Query(NamedTuple):
    """Points that share a kernel, and the direction in which a parameter moves (kernel, u).

    Attributes:
        scale, scale_step: As in `rescaled`, and how the parameter moves it, if it does.
    """

    member: BatchMember
    direction: PyTree
    points: Float[np.ndarray | Array, "point phase free"]
    scale: Float[np.ndarray, " class"] | None = None
    scale_step: Float[np.ndarray, " class"] | None = None


class Linear(NamedTuple):
    """Φ(x) − x and what is reported, with derivatives by x and, last, by the parameter.

    Attributes:
        reported: The agents' shares, and then θ.
        rest: It comes with single points only.
    """

    residual: Float[np.ndarray, "*point unknown"]
    jacobian: Float[np.ndarray, "*point unknown unknown+1"]
    reported: Float[np.ndarray, "*point phase 2*state"]
    reported_slopes: Float[np.ndarray, "*point phase 2*state unknown+1"]
    rest: PyTree

    @property
    def shares(self) -> Float[np.ndarray, "*point phase state"]:
        return self.reported[..., : self._k]

    @property
    def theta(self) -> Float[np.ndarray, "*point phase state"]:
        return self.reported[..., self._k :]

    @property
    def share_slopes(self) -> Float[np.ndarray, "*point phase state unknown+1"]:
        return self.reported_slopes[..., : self._k, :]

    @property
    def _k(self) -> int:
        return self.reported.shape[-1] // 2


class BlockJacobian(NamedTuple):
    """A Jacobian in which classes meet only through some sums s over them all.

    Class c changes at the rate `own[c]` δ_c + `pull[c]` δs, where δs = Σ `push[c]` δ_c.
    """

    own: Float[np.ndarray, "*lead class size size"]
    pull: Float[np.ndarray, "*lead class size sum"]
    push: Float[np.ndarray, "*lead class sum size"]


class AbstractBalance(eqx.Module):
    """A closure's equations at rest, as a map Φ on K − 1 unknowns, however many classes there are.

    Attributes:
        is_cheap: Whether points are so cheap that searches should take many, and share tables.
    """

    is_cheap: eqx.AbstractClassVar[bool]
    equations: eqx.AbstractVar[MeanField | PairField]

    @property
    @abc.abstractmethod
    def work(self) -> int:
        """Roughly how many numbers one point holds."""

    @abc.abstractmethod
    def search(self, tables: PyTree, start: Shares, x: Float[Array, "phase free"]) -> PyTree:
        """Whatever iteration `settle` needs at this point. It has no derivatives."""

    @abc.abstractmethod
    def settle(self, tables: PyTree, start: Shares, x: Array, found: PyTree) -> Rest:
        """Classes that never update stay at `start`. It can be differentiated twice."""

    @abc.abstractmethod
    def linearise(self, query: Query) -> Linear:
        """Φ and its derivatives at each point, from one table of the kernel."""

    @abc.abstractmethod
    def state(self, rest: Rest) -> Shares:
        """The first phase, as the equations hold it."""

    @abc.abstractmethod
    def theta(self, rest: Rest, x: Array) -> Float[Array, "phase state"]:
        """θ, if this is an equilibrium."""

    @abc.abstractmethod
    def blocks(self, details: PyTree, xp: ModuleType) -> BlockJacobian:
        """The whole Jacobian [*point, phase], from the `details` that `linearise` gave."""

    def prepare(self, query: Query) -> tuple[tuple[PyTree, Shares], tuple[PyTree, Shares]]:
        """The tables and the start, and how the parameter moves them."""

        def prepared(kernel: AbstractKernel, u: ArrayLike) -> tuple[PyTree, Shares]:
            equations = self.equations
            return equations.tabulate(kernel, u), equations.initial(query.member.start, u)

        return jax.jvp(prepared, query.member[:2], query.direction)


def linearise(balance: AbstractBalance, query: Query) -> Linear:
    """The method as a function, which `Batched` takes."""
    return balance.linearise(query)


def with_last(x: Either, xp: ModuleType = np) -> Either:
    """θ from all its shares but the last."""
    return xp.concatenate([x, 1 - x.sum(-1, keepdims=True)], axis=-1)


def stationary(chances: Float[Array, "class move"], k: int) -> Float[Array, "class state"]:
    """Each class's resting distribution, by Grassmann, Taksar and Heyman's elimination.

    It never subtracts, so rare moves keep their precision where a linear solve would lose it.
    Where two states can each never be left there is no one answer, and it gives NaN.
    """
    # The floor keeps a state that cannot be left, or a chance rounded below 0, from dividing.
    floor = float(jnp.finfo(chances.dtype).tiny) ** 0.4
    # Round-off keeps its gradient, which matters on the simplex's boundary. A chance that an
    # approximation puts well below 0 must not, or Φ′ would not be the slope of Φ.
    rounded = jnp.where(chances < -100 * jnp.finfo(chances.dtype).eps, 0, chances)
    chances = rounded + jax.lax.stop_gradient(jnp.maximum(rounded, 0) - rounded) + floor
    # Classes lie along the last axis, where the processor's vector units run.
    index = np.zeros((k, k), int)
    index[moves(k)] = np.arange(k * (k - 1))
    rates, inflows = chances.T[index], []
    for last in reversed(range(1, k)):
        leaving = reduce(jnp.add, rates[last, :last])
        inflows.append((rates[:last, last], leaving))
        rates = rates[:last, :last] + rates[:last, last, None] * (rates[last, :last] / leaving)
    rho = jnp.ones_like(rates[0])
    for inflow, leaving in reversed(inflows):
        entering = reduce(jnp.add, rho * inflow)
        total = jnp.where(leaving + entering > 1e4 * floor, leaving + entering, jnp.nan)
        rho = jnp.concatenate([rho * leaving, entering[None]]) / total
    return rho.T


def resting(chances: Float[Array, "phase class move"], k: int) -> Float[Array, "phase class state"]:
    """Where chains settle whose moves are the same in every step, or alternate between two."""
    if len(chances) == 1:
        return stationary(chances[0], k)[None]
    first, second = np.eye(k) + generator(chances, k)
    rho = stationary(off_diagonal((first @ second).transpose(1, 2, 0)).T, k)
    return jnp.stack([rho, rho + net_flow(rho, chances[0])])


def residual(rest: Rest, x: Float[Array, "phase free"]) -> Float[Array, " unknown"]:
    """Φ(x) − x."""
    return (rest.phi[:, :-1] - x).ravel()


def rescaled(equations: Equations, scale: Float[ArrayLike, " class"] | None) -> Equations:
    """With so many times as many agents in each class."""
    if scale is None:
        return equations
    shares = equations.agent_share * scale, equations.edge_share * scale
    return eqx.tree_at(lambda own: (own.agent_share, own.edge_share), equations, shares)
