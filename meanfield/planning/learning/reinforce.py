"""Training a policy on the scores of the graphs that it draws."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, PyTree
from scipy.special import expit, logit

from meanfield.planning.learning.objectives import Objective
from meanfield.planning.learning.policies import POLICIES, AbstractPolicy
from meanfield.planning.learning.space import Edges, Space

# The bonus for entropy, which keeps an edge in play while those that matter more are settled.
# Among n edges each explains about 1/√n of a score's spread, so the bonus is divided by √n.
_ENTROPY = 1.0
# The part of the steps over which that bonus, and the policy's own penalty, fade to nothing.
_FADING = 0.5


class LearntGraph(NamedTuple):
    """What a search found.

    Attributes:
        graphs: The policy's likeliest graph, and the best of its last step.
        scores: Of every graph that was tried.
    """

    graphs: tuple[Edges, Edges]
    scores: Float[np.ndarray, "step graph"]


def reinforce(
    strategy: str,
    space: Space,
    objective: Objective,
    steps: int,
    batch: int,
    density: float,
    rng: np.random.Generator,
) -> LearntGraph:
    """Raise E[score] along its gradient, E[(score − baseline) ∇ log P(graph)].

    A draw that breaks a limit loses edges at random. That is no part of the policy, so the
    gradient stays unbiased. The first draws use about `density` of the edges allowed.
    """
    given, shape = space.given, (batch, *space.free.shape)
    anchor = given if given.any() else np.eye(len(given), k=1)
    start, *draws = rng.integers(2**31, size=1 + steps).tolist()
    arrays = np.float32(space.profiles), np.float32(anchor), np.uint32(start)
    policy, state = _begin(POLICIES[strategy], *arrays)
    offset = np.float32(logit(max(density * space.density, 1e-3)))
    scores = np.zeros((steps, batch))
    for step, seed in enumerate(draws):
        key = np.uint32(seed)
        drawn = rng.random(shape) < expit(np.asarray(_logits(policy, key, batch)) + offset)
        graphs = np.stack([space.within(one, rng.random(one.shape)) for one in drawn])
        scores[step] = objective(graphs, seed)
        fade = np.float32(max(1 - step / (_FADING * steps), 0))
        trial = _Rollouts(key, drawn, _advantages(scores[step]), space.free, offset, fade)
        policy, state = _improve(policy, state, trial)
    likeliest = np.asarray(_likeliest(policy)) + offset
    return LearntGraph(
        (space.within(likeliest > 0, likeliest), graphs[scores[-1].argmax()]), scores
    )


class _Rollouts(NamedTuple):
    seed: ArrayLike
    drawn: Bool[np.ndarray, "graph speaker listener"]
    advantages: Float[np.ndarray, " graph"]
    free: Edges
    offset: ArrayLike
    fade: ArrayLike


def _advantages(scores: Float[np.ndarray, " graph"]) -> Float[np.ndarray, " graph"]:
    """In units of their spread, so that one rate of learning suits any objective."""
    spread = scores.std()
    is_flat = spread <= 1e-12 * np.abs(scores).max()
    return ((scores - scores.mean()) / (np.inf if is_flat else spread)).astype(np.float32)


def _optimiser(policy: AbstractPolicy) -> optax.GradientTransformation:
    return optax.adam(policy.rate, b1=0.5, b2=0.9)


@eqx.filter_jit
def _begin(
    kind: Any, profiles: ArrayLike, anchor: ArrayLike, seed: ArrayLike
) -> tuple[AbstractPolicy, Array]:
    policy = kind(profiles, anchor, jax.random.key(seed))
    return policy, _optimiser(policy).init(eqx.filter(policy, eqx.is_array))


def _draws(policy: AbstractPolicy, seed: ArrayLike, batch: int) -> tuple[Array, ArrayLike]:
    return jax.vmap(policy)(jax.random.split(jax.random.key(seed), batch))


@eqx.filter_jit
def _logits(policy: AbstractPolicy, seed: ArrayLike, batch: int) -> Array:
    return _draws(policy, seed, batch)[0]


@eqx.filter_jit
def _likeliest(policy: AbstractPolicy) -> Array:
    return policy(None)[0]


def _loss(policy: AbstractPolicy, trial: _Rollouts) -> Array:
    logits, penalties = _draws(policy, trial.seed, len(trial.drawn))
    logits = logits + trial.offset

    def surprise(edges: ArrayLike) -> Array:
        return (optax.sigmoid_binary_cross_entropy(logits, edges) * trial.free).sum((1, 2))

    edges = trial.free.sum()
    entropy = surprise(jax.nn.sigmoid(logits)) / jnp.sqrt(edges)
    beyond = jax.nn.relu(jnp.abs(logits) - jnp.log(2 * edges)) * trial.free
    regularisers = trial.fade * (penalties - _ENTROPY * entropy)
    regularisers += policy.restraint * (beyond**2).sum((1, 2))
    return jnp.mean(trial.advantages * surprise(trial.drawn) + regularisers)


@eqx.filter_jit
def _improve(
    policy: AbstractPolicy, state: PyTree, trial: _Rollouts
) -> tuple[AbstractPolicy, Array]:
    updates, state = _optimiser(policy).update(eqx.filter_grad(_loss)(policy, trial), state)
    return eqx.apply_updates(policy, updates), state
