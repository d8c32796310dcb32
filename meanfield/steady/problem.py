"""Φ for a batch of kernels along one parameter, evaluated wherever a search asks."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from meanfield.data.errors import InputError
from meanfield.dynamics.averaging.averager import Order
from meanfield.dynamics.batches import Batched, take
from meanfield.dynamics.model import MeanField, Member
from meanfield.dynamics.population import Population
from meanfield.dynamics.setting import Setting
from meanfield.kernels.base import AbstractKernel
from meanfield.steady.balance import Linear, Query, linearise


def steady_setting(
    kernel: AbstractKernel,
    population: Population,
    clock: str | None,
    start: Any,
    u: Any = 1.0,
    tolerance: float = 1e-6,
) -> Setting:
    """A setting whose start matters only if some agents never update."""
    setting = Setting.of(kernel, population, clock, start, u, tolerance)
    classes = zip(population.degrees, population.stubborn, strict=True)
    if setting.clock != "edge" or not any(degree == 0 and not held for degree, held in classes):
        return replace(setting, start=np.full(setting.k, 1 / setting.k))
    if setting.start is None:
        raise InputError(
            "on the edge clock, agents who hear nobody never update, so where the network "
            f'settles depends on their start. Give it, as in start={{"{kernel.states[0]}": 1.0}}.'
        )
    return setting


@dataclass(frozen=True)
class Problem:
    """Member m at parameter p has the kernel and u of `members[m]` + p × `direction`."""

    setting: Setting
    members: Member
    direction: Any
    order: Order
    shard: bool = False
    rough: bool = False

    @cached_property
    def model(self) -> MeanField:
        return self.setting.model(self.order, self.rough)

    def at(self, member: np.ndarray, p: np.ndarray) -> Member:
        """The kernel, u and start of some members, each at its own p."""
        base = take(self.members, member)
        kernel, u = jax.tree.map(
            lambda x, step: x + np.multiply.outer(p, step), base[:2], self.direction
        )
        return Member(kernel, u, base.start)

    def each(self, member: np.ndarray, p: np.ndarray, x: np.ndarray) -> Linear:
        """Φ at points [point, phase, free] that each have their own kernel, in full detail."""
        return take(self._evaluate(member, p, x[:, None]), np.s_[:, 0])

    def many(self, member: np.ndarray, p: np.ndarray, row: np.ndarray, x: np.ndarray) -> Linear:
        """Φ at points that share kernels: point i has `member[row[i]]` at `p[row[i]]`.

        `row` must be sorted.
        """
        if len(row) <= 3 * len(np.unique(row)):
            return self.each(member[row], p[row], x)
        width = 64 if self.model.averager.work < 2e6 else 4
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
        return self._batched(Query(self.at(member, p), direction, points))

    @cached_property
    def _batched(self) -> Batched:
        return Batched(linearise, self.model, size=self.model.averager.work, shard=self.shard)


def along_u(kernel: AbstractKernel, step: float = 1.0) -> Any:
    """The direction in which only u moves."""
    axes = len(kernel.batch_shape)
    return jax.tree.map(lambda x: np.zeros(np.shape(x)[axes:]), kernel.bare()), np.float64(step)
