"""The pair approximation: what an agent hears depends on its class and on its own answer.

That is what lets like-minded clusters form on a sparse graph. After Gleeson, "Binary-state dynamics
on complex networks: pair approximation and beyond", with traits, any number of states and one-way
edges. The unknown is y[c, a, b]: the chance that an agent of class c holds a while a given speaker
of its holds b.
"""

from dataclasses import dataclass

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PyTree

from meanfield.data.clocks import Clock
from meanfield.dynamics.averaging.averager import Averager, Order
from meanfield.dynamics.averaging.base import Conditional
from meanfield.dynamics.closures.base import AbstractEquations, Shares
from meanfield.dynamics.closures.by_class import AbstractClassClosure
from meanfield.dynamics.draws import merged
from meanfield.dynamics.setting import InitialState
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.terms import Traits

Pairs = Float[Array, "class listener speaker"]
Rates = Float[Array, "*class listener speaker to"]
"""How fast one of a pair changes to each other state. The entry for its own state is 0."""

_HAS_SPEAKER = "=has a speaker"


class PairField(AbstractEquations):
    """The classes of the mean field, whose state is a pair's.

    Attributes:
        averager: Over an agent's other speakers, who are independent given its own state.
        two_way: The share of the edges along which a speaker also hears its listener.
        degrees: How many speakers each class has.
    """

    averager: Averager
    initial: InitialState
    draw_weights: Float[np.ndarray, " node"]
    two_way: Float[np.ndarray, ""]
    degrees: Float[np.ndarray, " class"]
    clock: Clock = eqx.field(static=True)

    @property
    def k(self) -> int:
        return self.initial.held.shape[1]

    @property
    def work(self) -> int:
        return self.k * self.averager.work

    def begin(self, start: PyTree, u: ArrayLike) -> Shares:
        rho = self.initial(start, u)
        return (rho[:, :, None] * (self.edge_share @ rho)).reshape(len(rho), -1)

    def tabulate(self, kernel: AbstractKernel, u: ArrayLike) -> PyTree:
        def given(speaker: Array) -> PyTree:
            return self.averager.tabulate_each(_GivenSpeaker(kernel, speaker), u)  # type: ignore[arg-type]

        tables = jax.vmap(given)(jnp.eye(self.k))
        return jax.tree.map(lambda x: jnp.moveaxis(x, 0, _speaker_axis(x)), tables)

    def moves(self, rho: Shares, tables: PyTree) -> Rates:
        return self.listener_rates(tables, heard(inside(rho.reshape(-1, self.k, self.k))))

    def drift(self, rho: Shares, tables: PyTree) -> Shares:
        y = inside(rho.reshape(-1, self.k, self.k))
        listener = self.listener_rates(tables, heard(y))
        speaker = self.speaker_rates(self.sent(y, listener).sum(0))
        return self.change(y, listener, speaker).reshape(rho.shape)

    def listener_rates(self, tables: PyTree, theta: Conditional) -> Rates:
        """κ averaged over the other speakers, each of whom holds b with chance θ[c, a, b]."""
        axes = jax.tree.map(_speaker_axis, tables), None
        chances = jax.vmap(self.averager.average_each, axes, 2)(tables, theta)
        rates = jnp.swapaxes(_with_diagonal(chances, self.k), 2, 3)
        if self.clock.by_edge:
            # An update hears one speaker, who is this one once in so many times.
            another = (theta[..., None] * rates).sum(2, keepdims=True)
            rates = another + (rates - another) / jnp.maximum(self.degrees, 1)[:, None, None, None]
        return self.rate[:, None, None, None] * rates

    def sent(self, y: Pairs, listener: Rates) -> Float[Array, "class listener speaker to"]:
        """Each class's part in the moves of speakers. On the diagonal is its part in the pairs."""
        return (self.edge_share[:, None, None] * y)[..., None] * (
            listener + np.eye(self.k)[:, None]
        )

    def speaker_rates(self, sent: Float[Array, "listener speaker to"]) -> Rates:
        """A speaker moves as listeners do, and along a two-way edge as those who hear its own."""
        own = np.eye(self.k)[:, None]
        pairs, flows = (sent * own).sum(-1, keepdims=True), sent * (1 - own)
        hearing = jnp.swapaxes(flows / pairs, 0, 1)
        return self.two_way * hearing + (1 - self.two_way) * flows.sum(1) / pairs.sum(1)

    def change(self, y: Pairs, listener: Rates, speaker: Rates) -> Pairs:
        """dy/dt. In a round both move at once, which adds the product of their chances."""
        k = self.k
        listener = listener - np.eye(k)[:, None] * listener.sum(-1, keepdims=True)
        speaker = speaker - np.eye(k) * speaker.sum(-1, keepdims=True)
        flows = y[..., None] * listener
        change = jnp.swapaxes(flows.sum(1), 1, 2) + jnp.einsum("cab,abz->caz", y, speaker)
        if self.clock.at_once:
            change += jnp.einsum("cabx,abz->cxz", flows, speaker)
        return change

    def answers(self, rho: Float[Array, "*time class pair"]) -> Float[Array, "*time class answer"]:
        return rho.reshape(*rho.shape[:-1], self.k, self.k).sum(-1)

    def reported(self, rho: Float[Array, "*time class pair"]) -> Float[Array, "*time own answer"]:
        return merged(self.answers(rho), self.draw_weights)


@dataclass(frozen=True)
class PairClosure(AbstractClassClosure):
    """It knows nothing of triangles, or of runs that part ways by chance."""

    name, most_states = "pair", 30

    def equations(
        self, order: Order, *, rough: bool = False, same_draws: bool = False
    ) -> PairField:
        setting, (traits, agents, edges) = self.setting, self._classes(rough and not same_draws)
        others = tuple(max(degree - 1, 0) for degree in setting.heard)
        traits = {**traits, _HAS_SPEAKER: np.sign(setting.heard).astype(float)}
        return PairField(
            agents,
            edges,
            setting.rate,
            self._averager(others, traits, order, rough, known=1),
            setting.initial,
            setting.draw_weights,
            setting.population.two_way,
            np.array(setting.population.degrees, float),
            setting.clock,
        )


def _speaker_axis(table: Array) -> int:
    """Just before a table's `to` and `row`, where its product needs no transposing."""
    return table.ndim - 3 if table.ndim > 3 else 0


def inside(y: Pairs) -> Pairs:
    """y made positive, with the gradient from inside.

    Where nobody holds a state, any who did would hear what their class does.
    """
    little = float(jnp.finfo(y.dtype).tiny) ** 0.2
    fixed = jax.lax.stop_gradient(y)
    positive = jnp.maximum(fixed, 0)
    return positive + little * (positive.sum(-2, keepdims=True) + little) + (y - fixed)


def heard(y: Pairs) -> Conditional:
    """θ[c, a, b]: the chance that a speaker holds b, given that its listener holds a."""
    return y / y.sum(-1, keepdims=True)


class _GivenSpeaker(eqx.Module):
    """A kernel as a function of the counts of all speakers but one, whose state is known."""

    kernel: PyTree
    speaker: Float[Array, " state"]

    @property
    def states(self) -> tuple[str, ...]:
        return self.kernel.states

    def probabilities(self, counts: Array, u: ArrayLike, traits: Traits) -> Array:
        return self.kernel.probabilities(*self._with_speaker(counts, u, traits))

    def utilities(self, counts: Array, u: ArrayLike, traits: Traits) -> Array:
        return self.kernel.utilities(*self._with_speaker(counts, u, traits))

    def line(self, counts: Array, u: ArrayLike, traits: Traits) -> Array:
        return self.kernel.line(*self._with_speaker(counts, u, traits))

    def _with_speaker(self, counts: Array, u: ArrayLike, traits: Traits) -> tuple:
        own = dict(traits)
        return counts + jnp.asarray(own.pop(_HAS_SPEAKER))[..., None] * self.speaker, u, own


def _with_diagonal(chances: Float[Array, "class move b"], k: int) -> Float[Array, "class a x b"]:
    """Undoes `off_diagonal`, with zeros for staying."""
    classes, nothing = len(chances), (0, 0)
    runs = jnp.pad(chances.reshape(classes, k - 1, k, k), (nothing, nothing, (0, 1), nothing))
    flat = jnp.pad(runs.reshape(classes, -1, k), (nothing, (1, 0), nothing))
    return flat.reshape(classes, k, k, k)
