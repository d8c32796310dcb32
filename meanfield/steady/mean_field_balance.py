"""The mean field at rest: while θ is held, each class has a stationary distribution."""

from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from meanfield.dynamics.closures.base import Shares
from meanfield.dynamics.closures.mean_field import MeanField, generator, net_flow
from meanfield.steady.balance import (
    AbstractBalance,
    BlockJacobian,
    Linear,
    Query,
    Rest,
    rescaled,
    residual,
    resting,
    with_last,
)

Chances = Float[Array, "phase class move"]


class _Flows(NamedTuple):
    """G, the derivative of each class's net flow by θ, and the classes' shares of the edges."""

    chances: Chances
    pull: Float[Array, "phase class state unknown"]
    edge_share: Float[Array, " class"]


class MeanFieldBalance(AbstractBalance):
    """Φ(θ) = Σ w_c ρ_c(θ)."""

    is_cheap = True
    equations: MeanField

    @property
    def work(self) -> int:
        return self.equations.work

    def search(self, tables: PyTree, start: Shares, x: Float[Array, "phase free"]) -> None:
        return None

    def settle(self, tables: PyTree, start: Shares, x: Array, found: None) -> Rest:
        return _rest(self.equations, start, self._averages(tables, x))

    def linearise(self, query: Query) -> Linear:
        (tables, start), (moved, started) = self.prepare(query)

        def outputs(
            x: Array, start: Shares, chances: Chances, scale: PyTree
        ) -> tuple[PyTree, Rest]:
            equations = rescaled(self.equations, scale)
            rest = _rest(equations, start, chances)
            reported = jnp.hstack([equations.agent_share @ rest.rho, self.theta(rest, x)])
            return (residual(rest, x), reported), rest

        def at(x: PyTree) -> Linear:
            # The averages are differentiated by x and by the parameter apart, since only the second
            # involves the tables' derivative. What follows them is differentiated once for both.
            by_x = jax.jacfwd(lambda flat: self._averages(tables, flat.reshape(x.shape)))(x.ravel())
            chances, by_parameter = jax.jvp(lambda t: self._averages(t, x), (tables,), (moved,))
            changes = jnp.concatenate([jnp.moveaxis(by_x, -1, 0), by_parameter[None]])

            def respond(step: PyTree, change: PyTree) -> PyTree:
                growth = jax.tree.map(lambda scale: step[-1] * scale, query.scale_step)
                tangents = step[:-1].reshape(x.shape), step[-1] * started, change, growth
                return jax.jvp(outputs, (x, start, chances, query.scale), tangents, has_aux=True)

            steps = jnp.eye(x.size + 1, dtype=x.dtype)
            values, slopes, rest = jax.vmap(respond, out_axes=(None, -1, None))(steps, changes)
            pull = jnp.moveaxis(net_flow(rest.rho, changes[:-1]), 0, -1)
            edge_share = jnp.asarray(rescaled(self.equations, query.scale).edge_share)
            rest = rest._replace(details=_Flows(chances, pull, edge_share))
            rest = rest if len(query.points) == 1 else None
            return Linear(values[0], slopes[0], values[1], slopes[1], rest)

        return jax.vmap(at)(query.points)

    def state(self, rest: Rest) -> Shares:
        return rest.rho[0]

    def theta(self, rest: Rest, x: Array) -> Float[Array, "phase state"]:
        return with_last(x, jnp)

    def blocks(self, details: PyTree, xp: ModuleType) -> BlockJacobian:
        """The sums are θ. The last state's share is left out, there and in each class."""
        *_, phases, _, k, _ = details.pull.shape
        flows = generator(details.chances, k, xp)
        own = xp.swapaxes(flows[..., :-1, :-1] - flows[..., -1:, :-1], -1, -2)
        pull = details.pull[..., :-1, :].reshape(*own.shape[:-1], phases, k - 1).sum(-2)
        push = details.edge_share[..., None, :, None, None] * np.eye(k - 1) + 0 * own
        rate = self.equations.rate[:, None, None]
        # A class that never updates cannot be disturbed, so any stable block will do for it.
        return BlockJacobian(xp.where(rate > 0, rate * own, -np.eye(k - 1)), rate * pull, push)

    def _averages(self, tables: PyTree, x: Array) -> Chances:
        return jnp.stack([self.equations.averager(tables, theta) for theta in with_last(x, jnp)])


def _rest(equations: MeanField, start: Shares, chances: Chances) -> Rest:
    k, moving = start.shape[-1], (equations.rate > 0)[:, None]
    rho = jnp.where(moving, resting(jnp.where(moving, chances, 1 / k), k), start)
    return Rest(rho, equations.edge_share @ rho, chances)
