"""Φ for a batch of kernels along one parameter, evaluated wherever a search asks."""

from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np
from jaxtyping import Float, PyTree

from meanfield.data.errors import InputError
from meanfield.dynamics.arguments import Numbers, Start
from meanfield.dynamics.averaging.averager import Order
from meanfield.dynamics.batches import Batched, take
from meanfield.dynamics.closures import as_closure, choose_closure
from meanfield.dynamics.closures.base import AbstractClosure
from meanfield.dynamics.population import Population
from meanfield.dynamics.scenario import Scenario
from meanfield.dynamics.setting import BatchMember, Setting
from meanfield.kernels.base import AbstractKernel
from meanfield.steady.balance import AbstractBalance, Linear, Query, linearise
from meanfield.steady.mean_field_balance import MeanFieldBalance
from meanfield.steady.pair_balance import PairBalance

_BALANCES: dict[str, type[MeanFieldBalance | PairBalance]] = {
    "mean-field": MeanFieldBalance,
    "pair": PairBalance,
}


# Classes times the fifth power of the states, which is the size of the pairs' Jacobian.
_MOST_WORK = 3e5
_FEW_STATES = 4


def steady_closure(name: str, setting: Setting) -> AbstractClosure:
    """The closure that a caller named."""
    return choose_closure(as_closure(name), setting, _MOST_WORK)


def steady_setting(
    kernel: AbstractKernel,
    population: Population,
    clock: str | None,
    start: Start,
    u: Numbers = 1.0,
    tolerance: float = 1e-6,
) -> Setting:
    """A setting whose start matters only if some free agents never update."""
    scenario = Scenario.on_population(kernel, population, start, u=u, clock=clock)
    setting = Setting.of(kernel, scenario, tolerance)
    classes = zip(population.degrees, population.stubborn, strict=True)
    if not (scenario.clock.by_edge and any(degree == 0 and not held for degree, held in classes)):
        setting = replace(setting, start=np.full(setting.k, 1 / setting.k))
    if setting.start is None:
        raise InputError(
            "on the edge clock, agents who hear nobody never update, so where the network "
            f'settles depends on their start. Give it, as in start={{"{kernel.states[0]}": 1.0}}.'
        )
    return setting


@dataclass(frozen=True)
class FixedPointProblem:
    """Member m at parameter p has the kernel and u of `members[m]` + p × `direction`.

    Attributes:
        scale, scale_step: By how much each member's classes are multiplied at p = 0, and what p
            adds to that, if a committed minority is swept.
        has_fallback: Whether another closure will answer where this one cannot.
    """

    closure: AbstractClosure
    members: BatchMember
    direction: PyTree
    order: Order
    shard: bool = False
    rough: bool = False
    scale: Float[np.ndarray, "member class"] | None = None
    scale_step: Float[np.ndarray, " class"] | None = None
    has_fallback: bool = False

    @property
    def setting(self) -> Setting:
        return self.closure.setting

    @cached_property
    def balance(self) -> AbstractBalance:
        return balance_of(self.closure, self.order, rough=self.rough)

    @property
    def margin(self) -> float:
        """By which a first order should beat the tolerance, where a second would be slow."""
        return 1 if _BALANCES[self.closure.name].is_cheap and self.setting.k <= _FEW_STATES else 10

    def at(self, member: np.ndarray, p: np.ndarray) -> BatchMember:
        """The kernel, u and start of some members, each at its own p."""
        base = take(self.members, member)
        kernel, u = jax.tree.map(
            lambda x, step: x + np.multiply.outer(p, step), base[:2], self.direction
        )
        return BatchMember(kernel, u, base.start)

    def each(self, member: np.ndarray, p: np.ndarray, x: np.ndarray) -> Linear:
        """Φ at points [point, phase, free] that each have their own kernel, in full detail."""
        return take(self._evaluate(member, p, x[:, None]), np.s_[:, 0])

    def many(self, member: np.ndarray, p: np.ndarray, row: np.ndarray, x: np.ndarray) -> Linear:
        """Φ at points that share kernels: point i has `member[row[i]]` at `p[row[i]]`.

        `row` must be sorted.
        """
        if not self.balance.is_cheap or len(row) <= 3 * len(np.unique(row)):
            return self.each(member[row], p[row], x)
        width = 64 if self.balance.work < 2e6 else 4
        rank = np.arange(len(row)) - np.searchsorted(row, row)
        seat = rank % width
        group, leaders = np.cumsum(seat == 0) - 1, np.flatnonzero(seat == 0)
        points = np.repeat(x[leaders, None], width, axis=1)
        points[group, seat] = x
        return take(self._evaluate(member[row[leaders]], p[row[leaders]], points), (group, seat))

    def _evaluate(self, member: np.ndarray, p: np.ndarray, points: np.ndarray) -> Linear:
        direction = jax.tree.map(
            lambda step: np.full((len(p), *np.shape(step)), step), self.direction
        )
        query = Query(self.at(member, p), direction, points)
        if self.scale is not None and self.scale_step is not None:
            step = np.tile(self.scale_step, (len(p), 1))
            query = query._replace(scale=self.scale[member] + p[:, None] * step, scale_step=step)
        return self._batched(query)

    @cached_property
    def _batched(self) -> Batched:
        return Batched(linearise, self.balance, size=self.balance.work, shard=self.shard)


def balance_of(closure: AbstractClosure, order: Order, **options: bool) -> AbstractBalance:
    """A closure's Φ. The options are those of its `equations`."""
    return _BALANCES[closure.name](closure.equations(order, **options))  # type: ignore[arg-type]


def along_u(kernel: AbstractKernel, step: float = 1.0) -> PyTree:
    """The direction in which only u moves."""
    axes = len(kernel.batch_shape)
    return jax.tree.map(lambda x: np.zeros(np.shape(x)[axes:]), kernel.bare()), np.float64(step)
