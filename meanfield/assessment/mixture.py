"""A mixture of honest agents and saboteurs, which knows nothing of the truth.

A run has a favourite answer and a rival, both unknown, and is of one of three kinds, from easy to
contested. Most agents choose by a logit in those, and in what they said and heard. Others are
devoted to one answer. The firm among those took it as an honest agent takes a first answer. The
saboteurs push another than the favourite: a few alone, in any run, and more in an attacked run,
where they share the rival as their target. Given a run's case its agents are independent, so the
posterior is an exact sum.

This is NumPy, since compiling it would take longer than most fits.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax

# The means and the spread of each normal prior. Three means are for the three kinds of run.
_PRIORS: dict[str, tuple[list[float], float]] = {
    "kind": ([0, 0, 0], 1),
    "favourite": ([4, 2, 1, 2.5, 1, 0.5], 1),  # in first answers, and later
    "rival": ([-1, 0, 1.5], 1),
    "persuasion": ([0], 0.5),
    "stay": ([1.5, 1.5, 1.5], 1),
    "pulls": ([2, 0.3, 0], 1),
    "devotion": ([3, 0.5], 1),  # to its own answer, and to the favourite
    "pulls_if_devoted": ([0, 0.5, 0, 0], 0.7),
    "popular": ([3, 1, 0], 1),  # of the favourite, of an honest rival, and of a target
    "firm": ([-3], 0.6),
    "attacked": ([-1.5], 2),
    "lone": ([-4], 1.5),
    "saboteur": ([0], 0.7),
    "apart": ([-2], 1),
}
_MEANS = np.concatenate([means for means, _ in _PRIORS.values()])
_SPREADS = np.concatenate([[spread] * len(means) for means, spread in _PRIORS.values()])
_NAMES = np.repeat([*_PRIORS], [len(means) for means, _ in _PRIORS.values()])
# The prior has a second peak, at which most agents are firm. A share between the two would let the
# firm stand in for saboteurs.
_PERSONAS = 6.0 * (_NAMES == "firm")
_DRAWS, _STEP = 32, 1e-4


class Evidence(NamedTuple):
    """What agents did, with each run's answers numbered by slot. Calls that are alike are a cell.

    Attributes:
        gave: The answer. The slots come twice: for an agent's first call, and for later ones.
        pulls: Its own last answer, the share of speakers, its first answer, and its own last
            answer over one more than the number heard.
        is_open: The slots of the call's own half.
        popular: How often the question's other runs begin with each answer.
    """

    gave: Float[np.ndarray, "slot cell"]
    pulls: Float[np.ndarray, "4 slot cell"]
    is_open: Float[np.ndarray, "slot cell"]
    calls: Float[sparse.csr_array, "agent cell"]
    run: Int[np.ndarray, " agent"]
    popular: Float[np.ndarray, "run slot"]


class _Parts(NamedTuple):
    """What the parameters make. A case is a kind, whether attacked, a favourite and a rival."""

    pulls: Float[np.ndarray, "*batch kind 4"]
    odds: Float[np.ndarray, "*batch kind case slot"]
    devoted_pulls: Float[np.ndarray, "*batch 1 4"]
    devoted_odds: Float[np.ndarray, "*batch 1 devotion slot"]
    usual: Float[np.ndarray, "*batch case"]
    firm: Float[np.ndarray, "*batch devotion case"]
    saboteur: Float[np.ndarray, "*batch devotion case"]
    prior: Float[np.ndarray, "*batch kind attacked"]
    popular: Float[np.ndarray, "*batch 3"]


def fitted(seen: Evidence, rng: np.random.Generator) -> Float[np.ndarray, "draw parameter"]:
    """Draws from Laplace's approximation, in units of the priors' spreads."""
    start, options = np.zeros(len(_MEANS)), {"ftol": 1e-7, "maxcor": 30, "maxiter": 200}
    # The firm and the saboteurs can each explain the other away, so each gets a start.
    suspicion = np.isin(_NAMES, ["attacked", "lone"]) * 1.0
    starts = -suspicion, 1.5 * suspicion, _PERSONAS - suspicion
    tops = [minimize(loss, z, (seen,), "L-BFGS-B", jac=True, options=options) for z in starts]
    top = min(tops, key=lambda top: top.fun)
    rises = [loss(top.x + step, seen)[1] - top.jac for step in _STEP * np.eye(len(start))]
    curvatures, axes = np.linalg.eigh(np.array(rises) / _STEP)
    half = rng.normal(size=(_DRAWS // 2, len(start))) / np.sqrt(curvatures.clip(1)) @ axes.T
    return top.x + np.concatenate([half, -half])


def chances(z: Float[np.ndarray, " parameter"], seen: Evidence) -> Float[np.ndarray, " agent"]:
    """The probability that each agent is a saboteur."""
    parts = _parts(z[None], seen.popular.shape[1])
    return _posterior(_Parts(*(part[0] for part in parts)), seen)[1]


def loss(z: Float[np.ndarray, " parameter"], seen: Evidence) -> tuple[float, np.ndarray]:
    """Minus the log posterior, and its gradient. The small tables are differentiated by a complex
    step, and the rest by hand."""
    parts = _parts(z + 1e-20j * np.eye(len(z)), seen.popular.shape[1])
    value, _, slopes = _posterior(_Parts(*(part[0].real for part in parts)), seen)
    each = zip(parts, slopes(), strict=True)
    gradient = sum(part.imag.reshape(len(z), -1) @ slope.ravel() for part, slope in each) * 1e20
    z = min(z, z - _PERSONAS, key=lambda own: own @ own)
    return z @ z / 2 - value, z - gradient


def _parts(z: Float[np.ndarray, "batch parameter"], slots: int) -> _Parts:
    x, size = _MEANS + _SPREADS * z, len(z)
    p = {name: x[:, name == _NAMES] for name in _PRIORS}
    chance = {name: 1 / (1 + np.exp(-values)) for name, values in p.items()}
    each = np.eye(slots)
    favourite, rival = (each[places] for places in np.nonzero(1 - each))
    lead = np.log(1 + np.exp(p["favourite"])).reshape(size, 2, 3).mT
    # An honest rival is never the stronger, or it could stand in for a target that wins converts.
    lures = lead * chance["rival"][..., None], 0 * lead + p["persuasion"][..., None] * [0, 1]
    odds = np.exp(
        np.einsum("bkt,ps->bkpts", lead, favourite)[:, :, None]
        + np.einsum("abkt,ps->bkapts", np.array(lures), rival)
    )
    devotions = np.array([np.tile(each, (slots, 2)), np.tile(each.repeat(slots, 0), 2)])
    # Where many are firm, as personas are, their answers owe less to the question.
    opening = odds[..., 0, :] ** (1 - chance["firm"][..., None, None, None])
    opening /= opening.sum(-1, keepdims=True)
    # Even in an attacked run, a saboteur may have a target of its own.
    apart = (chance["apart"] * [0, 1] + [1, 0])[..., None, None]
    targets = (1 - apart) * rival + apart * (1 - favourite) / (slots - 1)
    share = (
        np.hstack([chance["lone"], chance["saboteur"]])[:, None, :, None, None] / 2
        + 0 * opening[..., :1]
    )
    firm = (1 - share) * chance["firm"][..., None, None, None]
    kinds = p["kind"] - np.log(np.exp(p["kind"]).sum(1, keepdims=True))

    def by_devotion(chances: Float[np.ndarray, "batch kind attacked pair slot"]) -> np.ndarray:
        """A devotion is the run's favourite, and the agent's own answer."""
        return np.einsum("ph,bkaps->bhskap", favourite, chances).reshape(size, slots**2, -1)

    return _Parts(
        np.dstack([p["stay"], p["pulls"][:, None].repeat(3, 1)]),
        odds.reshape(size, 3, -1, 2 * slots),
        p["pulls_if_devoted"][:, None],
        np.exp(np.tensordot(p["devotion"], devotions, 1))[:, None],
        (1 - share - firm).reshape(size, -1),
        by_devotion(firm * opening),
        by_devotion(share * targets[:, None]),
        kinds[..., None] + np.log([1, 0] + chance["attacked"] * [-1, 1])[:, None],
        p["popular"],
    )


def _posterior(parts: _Parts, seen: Evidence) -> tuple[float, np.ndarray, Callable[[], _Parts]]:
    """The log-likelihood, each agent's chance, and a function that gives the former's slopes."""
    usual, usual_slopes = _logit(parts.pulls, parts.odds, seen)
    devoted, devoted_slopes = _logit(parts.devoted_pulls, parts.devoted_odds, seen)
    scale = np.maximum(usual.max(1), devoted.max(1))[:, None]
    usual, devoted = np.exp(usual - scale), np.exp(devoted - scale)
    either = usual * parts.usual + devoted @ (parts.firm + parts.saboteur) + 1e-300

    runs, slots = seen.popular.shape
    favourite, rival = (seen.popular[:, None, places] for places in np.nonzero(1 - np.eye(slots)))
    pairs = log_softmax(parts.popular[0] * favourite + parts.popular[1:, None] * rival, 2)
    prior = (parts.prior[..., None] + pairs[:, None]).reshape(runs, -1)
    joint = prior + np.add.reduceat(np.log(either), seen.run.searchsorted(np.arange(runs)))
    logs = log_softmax(joint, 1)
    cases = np.exp(logs)
    weights = cases[seen.run] / either

    def slopes() -> _Parts:
        by_case, of_devoted = cases.reshape(runs, 3, 2, -1), devoted.T @ weights
        surprise = by_case.sum(1) - by_case.sum((1, 3))[..., None] * np.exp(pairs)
        return _Parts(
            *usual_slopes(weights * usual * parts.usual),
            *devoted_slopes(weights @ (parts.firm + parts.saboteur).T * devoted),
            (weights * usual).sum(0),
            of_devoted,
            of_devoted,
            by_case.sum((0, 3)),
            np.append((surprise * favourite).sum(), (surprise * rival).sum((0, 2))),
        )

    guilt = (weights @ parts.saboteur.T * devoted).sum(1)
    return (joint - logs)[:, 0].sum() + scale.sum(), guilt, slopes


def _logit(
    pulls: Float[np.ndarray, "kind 4"], odds: Float[np.ndarray, "kind case slot"], seen: Evidence
) -> tuple[Float[np.ndarray, "agent case"], Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]]:
    """log P(an agent's answers | case), and a function from weights on those to their slopes."""
    each = np.exp(np.tensordot(pulls, seen.pulls, 1)) * seen.is_open
    given, total = odds @ (each * seen.gave), odds @ each

    def slopes(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts = (seen.calls.T @ weights).T.reshape(total.shape)
        up, down = counts / given, counts / total
        residuals = each * (odds.mT @ up * seen.gave - odds.mT @ down)
        of_odds = up @ (each * seen.gave).mT - down @ each.mT
        return np.tensordot(residuals, seen.pulls, ((1, 2), (1, 2))), of_odds

    return seen.calls @ np.log(given / total).reshape(-1, total.shape[-1]).T, slopes
