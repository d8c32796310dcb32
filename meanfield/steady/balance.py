"""The map Φ whose fixed points are the equilibria, and its derivatives.

A point `x` is θ without its last share, for each phase of a cycle: an equilibrium has one
phase, and a cycle on the rounds clock has two.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from meanfield.dynamics.averaging.base import moves, off_diagonal
from meanfield.dynamics.model import MeanField, Member, generator, net_flow


class Rest(NamedTuple):
    """Where the classes settle while θ is held."""

    rho: Float[Array, "phase class state"]
    chances: Float[Array, "phase class move"]


class Query(NamedTuple):
    """Points that share a kernel, and the direction in which a parameter moves (kernel, u)."""

    member: Member
    direction: Any
    points: Float[Array, "point phase free"]


class Linear(NamedTuple):
    """Φ(x) − x and the reported shares, with derivatives by x and, last, by the parameter.

    `rest` and `pull`, the derivative of each class's net flow by θ, come with single points.
    """

    gap: Float[Any, "*point unknown"]
    jacobian: Float[Any, "*point unknown unknown+1"]
    shares: Float[Any, "*point phase state"]
    share_slopes: Float[Any, "*point phase state unknown+1"]
    rest: Any
    pull: Any


def with_last(x: Any, xp: Any = np) -> Any:
    """θ from all its shares but the last."""
    return xp.concatenate([x, 1 - x.sum(-1, keepdims=True)], axis=-1)


def stationary(chances: Float[Array, "class move"], k: int) -> Float[Array, "class state"]:
    """Each class's resting distribution, by Grassmann, Taksar and Heyman's elimination.

    It never subtracts, so rare moves keep their precision where a linear solve would lose it.
    Where two states can each never be left there is no one answer, and it gives NaN.
    """
    # The floor keeps a state that cannot be left, or a chance rounded below 0, from dividing.
    floor = float(jnp.finfo(chances.dtype).tiny) ** 0.4
    chances = chances + jax.lax.stop_gradient(jnp.maximum(chances, 0) - chances) + floor
    rates = jnp.tensordot(chances, np.eye(k * k)[np.ravel_multi_index(moves(k), (k, k))], 1)
    rates, inflows = rates.reshape(-1, k, k), []
    for last in reversed(range(1, k)):
        leaving = rates[:, last, :last].sum(-1, keepdims=True)
        inflows.append((rates[:, :last, last], leaving))
        onward = rates[:, last, :last] / leaving
        rates = rates[:, :last, :last] + rates[:, :last, last, None] * onward[:, None]
    rho = jnp.ones_like(rates[:, 0])
    for inflow, leaving in reversed(inflows):
        rho = jnp.concatenate([rho * leaving, (rho * inflow).sum(-1, keepdims=True)], axis=-1)
        total = rho.sum(-1, keepdims=True)
        rho = rho / total * jnp.where(total > 1e4 * floor, 1, jnp.nan)
    return rho


def settle(model: MeanField, tables: Any, start: Any, x: Float[Array, "phase free"]) -> Rest:
    """ρ_c(θ). Classes that never update stay at `start`."""
    k = x.shape[-1] + 1
    chances = jnp.stack([model.averager(tables, theta) for theta in with_last(x, jnp)])
    moving = (model.rate > 0)[:, None]
    if len(x) == 1:
        rho = stationary(jnp.where(moving, chances[0], 1), k)
        return Rest(jnp.where(moving, rho, start)[None], chances)
    first, second = np.eye(k) + generator(chances, k)
    rho = stationary(jnp.where(moving, off_diagonal((first @ second).transpose(1, 2, 0)).T, 1), k)
    return Rest(
        jnp.where(moving, jnp.stack([rho, rho + net_flow(rho, chances[0])]), start), chances
    )


def gap(model: MeanField, rest: Rest, x: Float[Array, "phase free"]) -> Float[Array, " unknown"]:
    """Φ(x) − x."""
    return ((model.edge_share @ rest.rho)[:, :-1] - x).ravel()


def linearise(model: MeanField, query: Query) -> Linear:
    """Φ and its derivatives at each point, from one table of the kernel."""
    member, detailed = query.member, len(query.points) == 1

    def prepare(kernel: Any, u: Any) -> Any:
        return model.averager.tabulate(kernel, u), model.begin(member.start, u)

    prepared, moved = jax.jvp(prepare, (member.kernel, member.u), query.direction)

    def outputs(prepared: Any, x: Any) -> tuple[Any, Rest]:
        rest = settle(model, *prepared, x)
        flow = net_flow(jax.lax.stop_gradient(rest.rho), rest.chances)
        return (gap(model, rest, x), model.agent_share @ rest.rho, flow), rest

    def at(x: Any) -> Linear:
        by_x, rest = jax.jacfwd(
            lambda flat: outputs(prepared, flat.reshape(x.shape)), has_aux=True
        )(x.ravel())
        values, by_parameter = jax.jvp(lambda p: outputs(p, x)[0], (prepared,), (moved,))
        slopes = [jnp.concatenate([by_x[i], by_parameter[i][..., None]], axis=-1) for i in (0, 1)]
        details = (rest, by_x[2]) if detailed else (None, None)
        return Linear(values[0], slopes[0], values[1], slopes[1], *details)

    return jax.vmap(at)(query.points)
