"""Averages for many hubs from those of a few, since G changes slowly with a large degree."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from types import ModuleType

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PyTree

from meanfield.dynamics.averaging.base import AbstractRule, Conditional
from meanfield.kernels.base import AbstractKernel


class Blended(AbstractRule):
    """Runs a rule on some of the classes, and interpolates the others in log degree."""

    inner: AbstractRule
    weights: Float[np.ndarray, "class chosen"]

    @property
    def size(self) -> tuple[int, int]:
        return self.inner.size

    def neighbourhoods(self) -> np.ndarray:
        return self.inner.neighbourhoods()

    def tabulate(
        self, chances: Array, kernel: AbstractKernel, u: ArrayLike, xp: ModuleType
    ) -> PyTree:
        return self.inner.tabulate(chances, kernel, u, xp)

    def average(self, table: PyTree, theta: Float[Array, "state *point"], xp: ModuleType) -> Array:
        return xp.tensordot(self.weights, self.inner.average(table, theta, xp), 1)

    def average_each(self, table: PyTree, theta: Conditional) -> Array:
        return self.inner.average_each(table, theta)

    @property
    def classes(self) -> int:
        return len(self.weights)

    def widened(self, table: PyTree) -> PyTree:
        return [jnp.tensordot(self.weights, own, 1) for own in self.inner.widened(table)]


def blend(
    degrees: Sequence[int], kinds: Sequence[Hashable], most: int, rough: bool
) -> tuple[np.ndarray, np.ndarray] | None:
    """Up to `most` classes of each kind, and the weights that give every class from them.

    It is None where that would save little. `rough` leaves one class of each kind unused.
    """
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for c, kind in enumerate(kinds):
        groups[kind].append(c)
    sizes = [min(most, len({degrees[c] for c in group})) for group in groups.values()]
    if sum(sizes) > min(0.8 * len(degrees), 1e7 / len(degrees)):
        return None
    x = np.log(degrees)
    chosen: list[int] = []
    weights = np.zeros((len(degrees), sum(sizes)))
    for group, size in zip(groups.values(), sizes, strict=True):
        picked = np.array(group)[_leja(x[group], size)]
        used = x[picked[: size - (rough and size < len(set(x[group])))]]
        for j, node in enumerate(used):
            others = np.delete(used, j)
            weights[group, len(chosen) + j] = ((x[group, None] - others) / (node - others)).prod(1)
        chosen.extend(picked)
    return np.array(chosen), weights


def _leja(x: np.ndarray, count: int) -> list[int]:
    """Points each as far as can be from those before, which keeps interpolation stable on x."""
    picked, distance = [0], np.ones(len(x))
    while len(picked) < count:
        distance *= np.abs(x - x[picked[-1]])
        distance /= distance.max()
        picked.append(int(distance.argmax()))
    return picked
