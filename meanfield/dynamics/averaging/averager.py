"""One averaging rule for each class, as an order dictates."""

from collections.abc import Sequence
from functools import lru_cache
from types import ModuleType
from typing import Any, Literal, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from meanfield.data.errors import InputError
from meanfield.dynamics.averaging import separable
from meanfield.dynamics.averaging.base import AbstractRule, Conditional, chances
from meanfield.dynamics.averaging.blended import Blended, blend
from meanfield.dynamics.averaging.exact import Exact
from meanfield.dynamics.averaging.interpolated import Interpolated
from meanfield.dynamics.averaging.lattice import lattice_size
from meanfield.dynamics.averaging.windowed import Windowed
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.terms import Traits

Order: TypeAlias = int | Literal["exact"]

_LARGEST_TABLE = 5e7
_LARGEST_WINDOW = 2**18
_UNTABULATED = 16
"""About how much more a term costs if it is computed for each θ than if it is tabulated."""


class Averager(eqx.Module):
    """G for every class.

    Attributes:
        counts, traits: The rules' neighbourhoods, end to end.
        work: Roughly the cost of one average, in multiplications.
    """

    rules: tuple[AbstractRule, ...]
    counts: Float[np.ndarray, "state row"]
    traits: Traits
    work: int = eqx.field(static=True)

    @property
    def is_exact(self) -> bool:
        return all(isinstance(rule, Exact) for rule in self.rules)

    def tabulate(self, kernel: AbstractKernel, u: ArrayLike, xp: ModuleType = jnp) -> tuple:
        """Everything that does not depend on θ."""
        every, tables, stop = chances(kernel, self.counts, u, self.traits), [], 0
        for rule in self.rules:
            classes, rows = rule.size
            start, stop = stop, stop + classes * rows
            own = every[:, start:stop].reshape(len(every), classes, rows)
            tables.append(rule.tabulate(own, kernel, u, xp))
        return tuple(tables)

    def __call__(
        self, tables: Sequence[Array], theta: Float[Array, " state"], xp: ModuleType = jnp
    ) -> Float[Array, "class move"]:
        inside = _inside_simplex(theta, xp)
        pairs = zip(self.rules, tables, strict=True)
        return xp.concatenate([rule.average(table, inside, xp) for rule, table in pairs])

    def tabulate_each(self, kernel: AbstractKernel, u: ArrayLike) -> tuple:
        """The tables that `average_each` takes."""
        pairs = zip(self.rules, self.tabulate(kernel, u), strict=True)
        return tuple(rule.widened(table) for rule, table in pairs)

    def average_each(
        self, tables: Sequence[Array], theta: Conditional
    ) -> Float[Array, "class move"]:
        """G where what a class hears depends on its own state. Each θ is inside the simplex."""
        parts = jnp.split(theta, np.cumsum([rule.classes for rule in self.rules[:-1]], dtype=int))
        each = zip(self.rules, tables, parts, strict=True)
        return jnp.concatenate([rule.average_each(table, own) for rule, table, own in each])


def averager(
    degrees: tuple[int, ...],
    k: int,
    traits: Traits,
    order: Order,
    rough: bool = False,
    logit: bool = True,
) -> Averager:
    """Rules for classes with rising `degrees`.

    `rough` gives slightly worse rules that run on the same compiled code. The distance between
    the two answers is how errors are estimated. `logit` allows the rule that only a logit suits.
    """
    columns = tuple((name, tuple(np.asarray(values).tolist())) for name, values in traits.items())
    return _averager(degrees, k, columns, order, rough, logit)


def rule_for(
    degree: int, k: int, order: Order, logit: bool = True
) -> tuple[type[AbstractRule], int]:
    """The cheaper of the exact sum and the approximation of this order, and its terms per move."""
    exact = lattice_size(degree, k)
    if order == "exact":
        return Exact, exact
    if k > 3 and not logit:
        terms = (order + 1) ** (k - 1)
        cheaper = degree <= order or exact <= terms or order > 64
        return (Exact, exact) if cheaper else (Interpolated, terms)
    if order <= 64 and (order + 1) ** (k - 1) <= 5000:
        return (Exact, exact) if degree <= order else (Interpolated, (order + 1) ** (k - 1))
    rule: type[AbstractRule]
    if k <= 3:
        rule, terms = Windowed, order ** (k - 1)
    else:
        rule = separable.Separable
        terms = separable.levels(order) * (min(order, degree) + 1) * separable.period(degree)
    is_cheaper = exact <= terms * _UNTABULATED and exact * k**2 < (2e6 if k <= 3 else 4e5)
    return (Exact, exact) if is_cheaper else (rule, terms)


def is_affordable(degrees: Sequence[int], k: int, order: Order, logit: bool = True) -> bool:
    """Whether the rules of this order fit in memory."""
    plan = [rule_for(degree, k, order, logit) for degree in degrees]
    tables = sum(terms for rule, terms in plan if rule in (Exact, Interpolated)) * k**2
    largest = {Windowed: _LARGEST_WINDOW, separable.Separable: 2e9 / k**2}
    return tables <= _LARGEST_TABLE and all(terms <= largest.get(r, np.inf) for r, terms in plan)


@lru_cache(maxsize=16)
def _averager(
    degrees: tuple[int, ...],
    k: int,
    columns: tuple,
    order: Order,
    rough: bool,
    logit: bool,
) -> Averager:
    if not is_affordable(degrees, k, order, logit):
        raise InputError(
            f"order={order!r} needs too much memory for {len(degrees):,} classes with {k} states "
            f"and up to {degrees[-1]:,} neighbours. Use a lower order, fewer classes, or simulate."
        )
    traits = {name: np.array(values) for name, values in columns}
    built = [
        _build(rule, degrees, run, k, traits, order, rough)
        for rule, run in _runs(degrees, k, order, logit)
    ]
    wanted = [rule.neighbourhoods() for rule, _ in built]
    counts = np.hstack([np.broadcast_to(n, (k, *n.shape[1:])).reshape(k, -1) for n in wanted])
    owners = np.concatenate([classes.repeat(rule.size[1]) for rule, classes in built])
    per_row = {name: values[owners] for name, values in traits.items()}
    plans = [rule_for(degrees[c], k, order, logit) for _, classes in built for c in classes]
    terms = sum(n * (1 if rule in (Exact, Interpolated) else _UNTABULATED) for rule, n in plans)
    return Averager(
        tuple(rule for rule, _ in built), counts, per_row, k**2 * (terms + 10 * len(degrees))
    )


def _build(
    rule: type[AbstractRule],
    every: Sequence[int],
    run: slice,
    k: int,
    traits: Traits,
    order: Any,
    rough: bool,
) -> tuple[AbstractRule, np.ndarray]:
    """A rule for a run of classes, and those of them for which it evaluates the kernel."""
    degrees, classes = np.array(every)[run], np.arange(len(every))[run]
    own = {name: values[run] for name, values in traits.items()}
    if rule is Exact:
        return Exact(every[run], k), classes
    if rule is Windowed:
        return Windowed(every[run], own, order, rough), classes
    if rule is separable.Separable:
        return separable.Separable(every[run], own, order, rough), classes
    kinds = [tuple(values[c] for values in traits.values()) for c in classes]
    if (plan := blend(every[run], kinds, max(order - 3, 3), rough)) is None:
        return Interpolated(every[run], k, order, rough), classes
    chosen, weights = plan
    return Blended(Interpolated(degrees[chosen].tolist(), k, order, rough), weights), classes[
        chosen
    ]


def _runs(
    degrees: Sequence[int], k: int, order: Order, logit: bool
) -> list[tuple[type[AbstractRule], slice]]:
    """Consecutive classes that share a rule. They are padded alike, so their sizes stay close."""
    plan = [rule_for(degree, k, order, logit) for degree in degrees]
    runs, start = [], 0
    for i, (rule, size) in enumerate(plan):
        first_rule, smallest = plan[start]
        if rule is not first_rule or size > max(48, smallest * (5 if smallest < 1000 else 2)):
            runs.append((first_rule, slice(start, i)))
            start = i
    return [*runs, (plan[start][0], slice(start, None))]


def _inside_simplex(theta: Array, xp: ModuleType) -> Array:
    """θ made positive and normalised. On the boundary its gradient is the one from inside."""
    positive = xp.maximum(theta, float(np.finfo(theta.dtype).tiny) ** 0.33)
    if xp is not np:
        positive = jax.lax.stop_gradient(positive) + (theta - jax.lax.stop_gradient(theta))
    # Round-off off the simplex would grow at a rate equal to the degree.
    return positive / positive.sum()
