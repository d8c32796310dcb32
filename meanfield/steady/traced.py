"""Equilibria under a caller's `jit`, `vmap` or `grad`, where their number cannot be known."""

from collections.abc import Iterator

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from meanfield.data.clocks import Clock
from meanfield.data.errors import InputError
from meanfield.dynamics.averaging.averager import Order
from meanfield.dynamics.batches import as_jax, take
from meanfield.dynamics.closures.base import AbstractClosure, AbstractEquations, averaging_error_at
from meanfield.dynamics.setting import BatchMember
from meanfield.kernels.tracing import full_precision
from meanfield.steady.balance import AbstractBalance, Query, Rest, residual
from meanfield.steady.equilibrium import Equilibrium
from meanfield.steady.problem import along_u, balance_of
from meanfield.steady.roots import ITERATIONS, NewtonState, advance, newton_step, propose, starts
from meanfield.steady.stability import by_eigenvalues


class TracedEquilibria(eqx.Module):
    """Indexed like `Equilibria`. An index that does not exist raises when the code runs."""

    balance: AbstractBalance
    rough: AbstractEquations
    member: BatchMember
    clock: Clock
    draws_error: Array

    def __init__(self, closure: AbstractClosure, members: BatchMember, order: Order) -> None:
        rough = closure.equations(order, rough=True, same_draws=True)
        parts = balance_of(closure, order), rough, take(members, 0)
        self.balance, self.rough, self.member = as_jax(parts)
        self.clock = closure.setting.clock
        self.draws_error = jnp.asarray(closure.setting.draws_error)

    def __getitem__(self, index: int) -> Equilibrium:
        return _equilibrium(self, jnp.asarray(index))

    def __len__(self) -> int:
        raise InputError("under jit, vmap or grad, equilibria cannot be counted. Index one.")

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))


@full_precision()
@eqx.filter_jit
def _equilibrium(among: TracedEquilibria, index: Array) -> Equilibrium:
    balance, member, equations = among.balance, among.member, among.balance.equations
    tables = equations.tabulate(member.kernel, member.u)
    start = equations.initial(member.start, member.u)
    root = _root(*jax.lax.stop_gradient((balance, tables, start)), index)
    found = balance.search(tables, start, root[None])

    def at(u: Array) -> tuple[Array, Rest]:
        own = equations.tabulate(member.kernel, u), equations.initial(member.start, u)
        x = jax.lax.custom_root(
            lambda x: residual(balance.settle(*own, x[None], found), x[None]),
            root,
            solve=lambda _, guess: guess,
            tangent_solve=lambda linear, y: jnp.linalg.solve(jax.jacfwd(linear)(y), y),
        )
        rest = balance.settle(*own, x[None], found)
        return balance.theta(rest, x[None])[0], rest

    theta, slope, rest = jax.jvp(at, (member.u,), (jnp.ones_like(member.u),), has_aux=True)
    direction = jax.tree.map(lambda step: jnp.asarray(step, root.dtype), along_u(member.kernel))
    frozen, query = jax.lax.stop_gradient((balance, Query(member, direction, root[None, None])))
    linear = take(frozen.linearise(query), 0)
    inverse = jnp.linalg.inv(linear.jacobian[:, :-1])
    modes = by_eigenvalues(frozen.blocks(linear.rest.details, jnp), among.clock, jnp)
    error = jnp.abs(linear.residual).max() + jnp.finfo(root.dtype).eps + among.draws_error
    if not equations.averager.is_exact:
        error += averaging_error_at(equations, among.rough, member, balance.state(rest))
    error = jax.lax.stop_gradient(error * jnp.abs(inverse).sum(1).max())
    shares = equations.agent_share @ rest.rho[0]
    by_class = equations.reported(balance.state(rest))
    return Equilibrium(member.kernel.states, theta, shares, by_class, modes == 0, slope, error)


def _root(balance: AbstractBalance, tables: PyTree, start: PyTree, index: Array) -> Array:
    """The root at `index`, by rising θ, among those that a fixed set of starts leads to."""

    def twice(flat: Array) -> tuple[Array, Array]:
        found = balance.search(tables, start, x := flat[None])
        return (residual(balance.settle(tables, start, x, found), x),) * 2

    def iterate(count: Array, search: NewtonState) -> NewtonState:
        x = propose(search, newton_step(search, jnp), jnp)
        jacobian, found = jax.vmap(jax.jacfwd(twice, has_aux=True))(x[:, 0])
        moved = advance(search, x, found, jacobian, jnp)
        return moved._replace(radius=jnp.where(count == 0, 0.3, moved.radius))  # type: ignore[arg-type]

    most = 128 if balance.is_cheap else 32
    x: PyTree = jnp.asarray(starts(start.shape[1], most)[:, None, :-1], start.dtype)
    # With no radius, the first iteration evaluates the starts themselves.
    eye = jnp.eye(x.shape[-1], dtype=x.dtype)
    search = NewtonState(x, 9 + 0 * x[:, 0], eye + 0 * x, 0 * x[:, 0, 0])
    search = jax.lax.fori_loop(0, ITERATIONS // 2 + 1, iterate, search)
    precision = float(jnp.finfo(x.dtype).eps) ** 0.6
    found = jnp.abs(newton_step(search, jnp)).max((1, 2)) < precision
    x = search.x[:, 0]
    same = jnp.abs(x[:, None] - x).max(-1) < 30 * precision
    first = found & ~jnp.tril(same & found, -1).any(1)
    count = first.sum()
    root = x[jnp.argsort(jnp.where(first, x[:, 0], 2))[jnp.where(index < 0, count + index, index)]]
    message = "no equilibrium was found at this index. Call equilibria outside jit to see them all."
    return eqx.error_if(root, (index >= count) | (index < -count), message)
