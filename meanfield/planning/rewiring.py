"""Who should hear whom: a search on the mean field's slopes."""

from dataclasses import replace

import numpy as np
from jaxtyping import Int

from meanfield.data.graphs.wiring import Wiring
from meanfield.planning.surrogate import Gradient, Surrogate

Heard = Int[np.ndarray, "agent slot"]
"""Each agent's speakers, followed by −1 in the slots that are empty."""

_CANDIDATES = 64


def wired(like: Wiring, heard: Heard) -> Wiring:
    """The same agents, with these speakers."""
    is_edge = heard >= 0
    first = np.append(0, is_edge.sum(1).cumsum()).astype(np.int32)
    return replace(like, first=first, listed=heard[is_edge].astype(np.int32))


def at_random(like: Wiring, edges: int, room: int, rng: np.random.Generator) -> Wiring:
    """The simple rule: so many edges, which fill any of each listener's `room` slots alike."""
    agents = len(like.agents)
    counts = rng.multivariate_hypergeometric(np.full(agents, room), edges)
    heard = np.full((agents, room), -1)
    for listener, count in enumerate(counts):
        others = rng.choice(agents - 1, count, replace=False)
        heard[listener, :count] = others + (others >= listener)
    return wired(like, heard)


def promising(
    surrogate: Surrogate, like: Wiring, edges: int, room: int, rng: np.random.Generator
) -> list[Wiring]:
    """Networks of up to so many edges, the best first. No agent hears more than `room`.

    Each evaluation proposes one change for every listener. Those whose slopes are best are taken,
    and kept if the next finds the share higher. After a failure fewer are taken.
    """
    heard = np.full((len(like.agents), room), -1)
    gradient = surrogate.rewiring(wired(like, heard))
    seen, batch = [(gradient.share, heard)], max(edges // 4, 1)

    def weighed(other: Heard) -> np.ndarray:
        slopes = surrogate.rewiring(wired(like, heard), wired(like, other)).slopes
        return np.where((other != heard).any(1), slopes, -np.inf)

    for turn in range(surrogate.evaluations // 2):
        spare = edges - int((heard >= 0).sum())
        fewer = _without_one(heard, gradient, rng)
        # While edges are left it mostly adds them. Other turns move, or drop, those that are there.
        move = "add" if spare and turn % 4 < 3 else ("shift", "swap", "drop")[rng.integers(3)]
        if move == "swap":
            other = np.where(heard[:, :1] >= 0, _with_one(fewer, gradient, rng), heard)
        else:
            other = fewer if move == "drop" else _with_one(heard, gradient, rng)
        gains = weighed(other)
        count = min(batch, spare) if move == "add" else batch
        takers = np.argsort(-gains)[: min(count, int((gains > 0).sum()))]
        tried = heard.copy()
        if move == "shift":
            losses = weighed(fewer)
            losses[takers] = -np.inf
            givers = np.argsort(-losses)[: len(takers)]
            worth = gains[takers] + losses[givers] > 0
            takers, tried[givers[worth]] = takers[worth], fewer[givers[worth]]
        tried[takers] = other[takers]
        if len(takers):
            after = surrogate.rewiring(wired(like, tried))
            seen.append((after.share, tried))
            is_better = after.share > gradient.share
            heard, gradient = (tried, after) if is_better else (heard, gradient)
            batch = min(2 * batch, max(edges // 4, 1)) if is_better else max(len(takers) // 2, 1)
    ranked = sorted(seen, key=lambda one: -one[0])
    distinct = {np.sort(heard, axis=1).tobytes(): heard for _, heard in ranked}
    return [wired(like, heard) for heard in distinct.values()]


def _with_one(heard: Heard, gradient: Gradient, rng: np.random.Generator) -> Heard:
    """Each agent with room also hears one who is often right. Near ties are broken at random."""
    agents, room = heard.shape
    best = np.argsort(-gradient.said - 1e-9 * rng.random(agents))[: max(_CANDIDATES, room + 1)]
    scores = gradient.said[best] + _noise(gradient, (agents, len(best)), rng)
    # Empty slots, and all who are not among the best, fall in a spare column.
    column, rows = np.full(agents + 1, len(best)), np.arange(agents)[:, None]
    column[best] = np.arange(len(best))
    is_taken = np.zeros((agents, len(best) + 1), bool)
    is_taken[rows, column[np.hstack([heard, rows])]] = True
    chosen = best[np.where(is_taken[:, :-1], -np.inf, scores).argmax(1)]
    counts, more = (heard >= 0).sum(1), heard.copy()
    has_room = np.flatnonzero(counts < room)
    more[has_room, counts[has_room]] = chosen[has_room]
    return more


def _without_one(heard: Heard, gradient: Gradient, rng: np.random.Generator) -> Heard:
    """Each agent loses a speaker who is seldom right."""
    scores = np.where(heard >= 0, gradient.said[heard] + _noise(gradient, heard.shape, rng), np.inf)
    rows, last = np.arange(len(heard)), np.maximum((heard >= 0).sum(1) - 1, 0)
    fewer = heard.copy()
    fewer[rows, scores.argmin(1)] = heard[rows, last]
    fewer[rows, last] = -1
    return fewer


def _noise(gradient: Gradient, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Mostly slight, and now and then enough to try anyone."""
    return rng.random(shape) * (np.ptp(gradient.said) + 1e-6) * rng.choice([0.02, 0.02, 0.3, 10])
