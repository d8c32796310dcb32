"""The pair approximation at rest, as a map on the same few unknowns as the mean field's.

The mix of answers that is heard is held at x, by a force that favours some speakers' states and
leaves every listener's alone. That removes the slow modes by which the network tips, so Newton's
method finds the one way in which pairs then settle. Φ(x) is where the speakers would go at their
present rates. The force vanishes just where Φ(x) = x, which is then an equilibrium.
"""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PyTree

from meanfield.dynamics.averaging.base import off_diagonal
from meanfield.dynamics.batches import Batched
from meanfield.dynamics.closures.base import Shares
from meanfield.dynamics.closures.pair import PairField, heard, inside
from meanfield.kernels.tracing import stored
from meanfield.stats.elimination import inverses, solve_positive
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

_ITERATIONS, _LEAST_CAUTION, _CHORDS = 300, 3, 4

Pairs = Float[Array, "phase class listener speaker"]
Rates = Float[Array, "phase class listener speaker to"]
Sums = Float[Array, "phase state+1 state state"]
"""The sum of `PairField.sent`, and then the chance that two speakers of one agent hold b and z."""


class _Tangent(eqx.Module):
    """The listeners' rates to first order about some θ, which spares averaging them again."""

    theta: Pairs
    rates: Rates
    slopes: Float[Array, "free phase class listener speaker to"]

    def __call__(self, theta: Pairs) -> Rates:
        moved = jnp.moveaxis(theta - self.theta, -1, 0)[:-1, ..., None, None]
        return self.rates + (self.slopes * moved).sum(0)


class _Inverse(NamedTuple):
    """Of a `BlockJacobian`, by Woodbury's identity, at a cost linear in the classes."""

    own: Float[Array, "class size size"]
    response: Float[Array, "class size sum"]
    push: Float[Array, "class sum size"]
    loop: Float[Array, "sum sum"]

    @classmethod
    def of(cls, blocks: BlockJacobian) -> "_Inverse":
        own = inverses(jnp.asarray(blocks.own))
        response = own @ blocks.pull
        loop = jnp.einsum("csi,cit->st", blocks.push, response)
        return cls(own, response, jnp.asarray(blocks.push), inverses(loop + np.eye(len(loop))))

    def step(self, imbalance: Pairs) -> tuple[Pairs, Sums]:
        """Newton's step in the pairs, and what it adds to the sums."""
        phases, classes, k, _ = imbalance.shape
        alone = -jnp.einsum("cij,cj->ci", self.own, _by_class(imbalance))
        sums = self.loop @ jnp.einsum("csi,ci->s", self.push, alone)
        pairs = (alone - self.response @ sums).reshape(classes, phases, k, k)
        return jnp.swapaxes(pairs, 0, 1), sums.reshape(phases, -1, k, k)


class _Held(eqx.Module):
    """The equations while the mix `x` is heard.

    Attributes:
        start: Where the classes stay that never update.
    """

    equations: PairField
    start: Shares
    x: Float[Array, "phase state"]

    def sent(self, y: Pairs, rates: Callable[[Pairs], Rates]) -> tuple[Rates, Array]:
        """The listeners' rates, and each class's part [phase, class] in the `Sums`."""
        y = inside(y)
        listener = rates(theta := heard(y))
        both = (y[..., None] * theta[..., None, :]).sum(2)
        both = self.equations.edge_share[:, None, None] * both
        sent = jax.vmap(self.equations.sent)(y, listener)
        return listener, jnp.concatenate([sent, both[:, :, None]], axis=2)

    def free_change(self, y: Pairs, listener: Rates, sums: Sums) -> Pairs:
        """The equations' own change. What they conserve is also drawn back to its right value."""
        equations, y = self.equations, inside(y)
        speaker = stored(jax.vmap(equations.speaker_rates)(sums[:, :-1]))
        rho, mix = y.sum(3), y.sum(2)
        is_moving = equations.rate > 0
        right = jnp.where(is_moving[:, None], rho / rho.sum(-1, keepdims=True), self.start)
        is_frozen = equations.edge_share @ is_moving == 0
        return (
            jax.vmap(equations.change)(y, listener, speaker)
            + (right - rho)[..., None] * mix[:, :, None]
            + is_frozen * rho[..., None] * (equations.edge_share @ self.start - mix)[:, :, None]
        )

    def imbalance(self, y: Pairs, listener: Rates, sums: Sums) -> Pairs:
        """How far a step from each phase, with the force, falls from the next."""
        mix, flows = self._speakers(sums)
        unforced = _earlier(flows.sum(1) - flows.sum(2))
        both = sums[:, -1] * (1 - np.eye(self.equations.k))
        # The covariance of what one agent hears, which says how far the force moves the mix.
        spread = np.eye(self.equations.k) * both.sum(-1, keepdims=True) - both
        spread += mix[:, :, None] * mix[:, None]
        force = solve_positive(jnp.asarray(spread), (self.x - _earlier(mix) - unforced)[..., None])
        advantage = force - jnp.swapaxes(force, 1, 2)
        favoured = inside(y) * jnp.einsum("pbz,pcaz->pcab", advantage, heard(inside(y)))
        return _earlier(self.free_change(y, listener, sums)) + (_earlier(y) - y) + favoured

    def phi(self, sums: Sums) -> Float[Array, "phase state"]:
        mix, flows = self._speakers(sums)
        # If no speaker ever changes, this decides: they hold what the agents do.
        held = _pairs(sums).sum(2) * float(jnp.finfo(sums.dtype).tiny) ** 0.2
        chances = flows / mix[..., None] + held[:, None]
        return resting(jax.vmap(off_diagonal)(chances)[:, None], self.equations.k)[:, 0]

    def _speakers(self, sums: Sums) -> tuple[Array, Float[Array, "phase from to"]]:
        """The mix that is heard, and the flows within it."""
        pairs, rates = _pairs(sums), jax.vmap(self.equations.speaker_rates)(sums[:, :-1])
        return pairs.sum(1), (pairs[..., None] * rates).sum(1)


class _Settled(NamedTuple):
    """Pairs within one short step of rest, and all that the step needs."""

    y: Pairs
    rates: _Tangent
    inverse: _Inverse


class _Iterate(NamedTuple):
    """One turn of the search for rest. Its step is damped by `caution` times the imbalance."""

    turns: Array
    settled: _Settled
    step: Pairs
    caution: Array
    is_damped: Array


class _Point(NamedTuple):
    """What decides an equilibrium's stability."""

    y: Pairs
    rates: _Tangent
    start: Shares
    scale: Float[ArrayLike, " class"] | None


class PairBalance(AbstractBalance):
    """Each value of Φ takes a search of its own."""

    is_cheap = False
    equations: PairField

    @property
    def work(self) -> int:
        return self.equations.work + len(self.equations.rate) * self.equations.k**5

    def search(self, tables: PyTree, start: Shares, x: Float[Array, "phase free"]) -> _Settled:
        held = _Held(self.equations, start, _mix(x))
        return _settled(*jax.lax.stop_gradient((held, tables)))

    def settle(self, tables: PyTree, start: Shares, x: Array, found: _Settled) -> Rest:
        held, settled = _Held(self.equations, start, _mix(x)), found

        def step(y: Pairs, _: None) -> tuple[Pairs, Sums]:
            return _step(held, y, partial(_rates, self.equations, tables), settled)

        # Each of these steps makes one more derivative right.
        y, sums = jax.lax.scan(step, settled.y, length=2)
        return Rest(y.sum(-1), held.phi(sums[-1]), _Point(y, settled.rates, start, None))

    def linearise(self, query: Query) -> Linear:
        (tables, start), (moved, started) = self.prepare(query)
        (x,) = query.points

        def held_at(step: Array) -> _Held:
            scale = jax.tree.map(lambda a, b: a + step[-1] * b, query.scale, query.scale_step)
            mix = _mix(x + step[:-1].reshape(x.shape))
            return _Held(rescaled(self.equations, scale), start + step[-1] * started, mix)

        still = jnp.zeros(x.size + 1, x.dtype)
        settled = _settled(held_at(still), tables)
        _, by_parameter = jax.jvp(
            lambda own: _rates(self.equations, own, settled.rates.theta), (tables,), (moved,)
        )

        def outputs(step: Array) -> tuple[tuple[Array, Array], tuple[Array, Array, Rest]]:
            held = held_at(step)
            y, sums = _step(
                held, settled.y, lambda at: settled.rates(at) + step[-1] * by_parameter, settled
            )
            point = _Point(settled.y, settled.rates, start, query.scale)
            rest, equations = Rest(y.sum(-1), held.phi(sums), point), held.equations
            reported = equations.agent_share @ rest.rho, equations.edge_share @ rest.rho
            values = residual(rest, held.x[:, :-1]), jnp.hstack(reported)
            return values, (*values, rest)

        slopes, (off, reported, rest) = jax.jacfwd(outputs, has_aux=True)(still)
        back = jnp.append(x - _mix(x)[:, :-1], 0)
        linear = off + slopes[0] @ back, slopes[0], reported + slopes[1] @ back, slopes[1]
        return jax.tree.map(lambda x: x[None], Linear(*linear, rest))

    def state(self, rest: Rest) -> Shares:
        return rest.details.y[0].reshape(len(self.equations.rate), -1)

    def theta(self, rest: Rest, x: Array) -> Float[Array, "phase state"]:
        return jnp.matmul(self.equations.edge_share, rest.rho)

    def blocks(self, details: PyTree, xp: ModuleType) -> BlockJacobian:
        if xp is not np:
            return _free_blocks(self.equations, details)
        light = eqx.tree_at(lambda own: own.averager, self.equations, None)
        return Batched(_free_blocks, light, size=self.work, shard=False)(details)


def _mix(x: Float[Array, "phase free"]) -> Float[Array, "phase state"]:
    """A little inside the simplex, since nothing says what goes with a state that nobody holds."""
    mix = with_last(x, jnp)
    inner = jnp.maximum(mix, float(jnp.finfo(x.dtype).eps) ** 0.5)
    return mix + jax.lax.stop_gradient(inner / inner.sum(-1, keepdims=True) - mix)


def _settled(held: _Held, tables: PyTree) -> _Settled:
    """From listeners who agree with the mix and are independent of it.

    Far from rest Newton's step can land anywhere, so steps are implicit ones in time, which grow
    into Newton's as the imbalance falls: pseudo-transient continuation.
    """
    eps = float(jnp.finfo(held.x.dtype).eps)

    @jax.jit
    def linearised(turns: Array, y: Pairs, caution: Array) -> _Iterate:
        rates = _tangent(held.equations, tables, heard(inside(y)))
        imbalance, blocks = _blocks(held, held.imbalance, y, rates)
        far = jnp.abs(imbalance).max()
        damping = jnp.where(far > eps**0.6, caution * far, 0)
        own = blocks.own - damping * np.eye(blocks.own.shape[-1])
        inverse = _Inverse.of(blocks._replace(own=own))
        step = inverse.step(imbalance)[0]
        return _Iterate(turns + 1, _Settled(y, rates, inverse), step, caution, damping > 0)

    def is_far(now: _Iterate) -> Array:
        is_long = (jnp.abs(now.step) > eps**0.45 * now.settled.y + 50 * eps).any()
        return (now.turns == 0) | ((is_long | now.is_damped) & (now.turns < _ITERATIONS))

    def advance(now: _Iterate) -> _Iterate:
        y, moved = now.settled.y, now.settled.y + now.step
        overshoots = now.is_damped & (moved < -y - 50 * eps).any()
        size = jnp.where(overshoots | (now.turns == 0), 0, jnp.abs(now.step / inside(y)).max())
        y = jnp.where(overshoots, y, jnp.where(moved > 0, moved, y / 20))
        caution = jnp.maximum(now.caution * jnp.where(overshoots, 4, 0.5), _LEAST_CAUTION)
        return linearised(now.turns, _chords(held, tables, now.settled, y, size), caution)

    is_moving = (held.equations.rate > 0)[:, None]
    y = jnp.where(is_moving, held.x[:, None], held.start)[..., None] * held.x[:, None, None]
    blank = jax.tree.map(jnp.zeros_like, linearised.eval_shape(jnp.zeros((), int), y, y.sum()))
    last = jax.lax.while_loop(is_far, advance, blank._replace(settled=blank.settled._replace(y=y)))
    is_settled = ~last.is_damped & (jnp.abs(last.step).max() < eps**0.35)
    return last.settled._replace(y=jnp.where(is_settled, last.settled.y, jnp.nan))


def _chords(held: _Held, tables: PyTree, settled: _Settled, y: Pairs, size: Array) -> Pairs:
    """More steps with the last Jacobian, which are cheap, while their relative size falls."""

    def is_worth(now: tuple[Array, Pairs, Array]) -> Array:
        return (now[0] < _CHORDS) & (now[2] > float(jnp.finfo(y.dtype).eps) ** 0.55)

    def step(now: tuple[Array, Pairs, Array]) -> tuple[Array, Pairs, Array]:
        taken, y, last = now
        moved = _step(held, y, partial(_rates, held.equations, tables), settled)[0]
        size = jnp.abs((moved - y) / inside(y)).max()
        is_sound = size < jnp.minimum(last, 0.9)
        return taken + 1, jnp.where(is_sound, moved, y), jnp.where(is_sound, size, 0)

    return jax.lax.while_loop(is_worth, step, (jnp.zeros((), int), y, size))[1]


def _step(
    held: _Held, y: Pairs, rates: Callable[[Pairs], Rates], settled: _Settled
) -> tuple[Pairs, Sums]:
    """Newton's step with a fixed Jacobian. Its derivative is that of the point of rest."""
    listener, sent = held.sent(y, rates)
    pairs, sums = settled.inverse.step(held.imbalance(y, listener, sent.sum(1)))
    return y + pairs, sent.sum(1) + sums


def _rates(equations: PairField, tables: PyTree, theta: Pairs) -> Rates:
    return jax.vmap(equations.listener_rates, (None, 0))(tables, theta)


def _tangent(equations: PairField, tables: PyTree, theta: Pairs) -> _Tangent:
    """A class's rates in one state depend on its own θ alone, so all are moved at once."""

    def along(way: Array) -> tuple[Rates, Rates]:
        return jax.jvp(lambda at: _rates(equations, tables, at), (theta,), (way + 0 * theta,))

    eye = jnp.eye(equations.k, dtype=theta.dtype)
    return _Tangent(theta, *jax.vmap(along, out_axes=(None, 0))(eye[:-1] - eye[-1]))


def _blocks(
    held: _Held, change: Callable[[Pairs, Rates, Sums], Pairs], y: Pairs, rates: _Tangent
) -> tuple[Pairs, BlockJacobian]:
    """A change and its Jacobian. Given the sums classes are apart, so all are moved at once."""
    listener, sent = held.sent(y, rates)
    sums = sent.sum(1)

    def by_pairs(step: Array) -> tuple[Array, Array]:
        moved = y + step.reshape(len(y), 1, *y.shape[2:])
        listener, sent = held.sent(moved, rates)
        return _by_class(change(moved, listener, sums)), _by_class(sent)

    def by_sums(step: Array) -> tuple[Array, Pairs]:
        found = change(y, listener, sums + step.reshape(sums.shape))
        return _by_class(found), found

    own, push = jax.jacfwd(by_pairs)(jnp.zeros_like(y[:, 0]).ravel())
    pull, value = jax.jacfwd(by_sums, has_aux=True)(jnp.zeros_like(sums).ravel())
    return value, BlockJacobian(own, pull, push)


def _free_blocks(equations: PairField, point: _Point) -> BlockJacobian:
    """The Jacobian of each phase's step, with no force."""
    held = _Held(rescaled(equations, point.scale), point.start, point.y[:, 0, 0])

    def of_phase(y: Array, theta: Array, rates: Array, slopes: Array) -> BlockJacobian:
        tangent = _Tangent(theta[None], rates[None], slopes[:, None])
        own, pull, push = _blocks(held, held.free_change, y[None], tangent)[1]
        return BlockJacobian(own, pull[..., : equations.k**3], push[:, : equations.k**3])

    return jax.vmap(of_phase, (0, 0, 0, 1))(point.y, *jax.tree.leaves(point.rates))


def _pairs(sums: Sums) -> Float[Array, "phase listener speaker"]:
    return (sums[:, :-1] * np.eye(sums.shape[-1])[:, None]).sum(-1)


def _earlier(by_phase: Array) -> Array:
    return by_phase[::-1]


def _by_class(values: Array) -> Array:
    return jnp.swapaxes(values, 0, 1).reshape(values.shape[1], -1)
