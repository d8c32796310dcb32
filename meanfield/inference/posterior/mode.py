"""Finding the posterior's mode, around which it is whitened, and what probabilities are worth."""

from collections.abc import Iterator
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float
from numpyro.handlers import seed
from numpyro.infer.util import log_density
from scipy import optimize

from meanfield.inference.cells import Cells, summing
from meanfield.inference.likelihood import by_coefficient, by_utility, choice_scores
from meanfield.inference.newton import maximise
from meanfield.inference.pooled import PRIOR_SD
from meanfield.inference.posterior.draws import Draws
from meanfield.inference.posterior.layout import Layout
from meanfield.inference.posterior.model import ModelData
from meanfield.inference.posterior.whitening import Expansion, Sites, Target, place, whitened_model
from meanfield.kernels.devices import compiled

_ROUNDS = 10
_BOUNDS = (-12.0, 4.0)
# The sites that are normal given the rest, with their prior's standard deviations.
_NORMAL = {"median": PRIOR_SD, "model_effect": 1.0, "question_effect": 1.0}


class _Step(NamedTuple):
    """The log-posterior at a point, Newton's step from there, and the gain that it promises."""

    value: np.ndarray
    step: np.ndarray
    gain: np.ndarray

    def newton(self) -> tuple[np.ndarray, np.ndarray]:
        return self.step, self.gain


def whitened(layout: Layout) -> tuple[Target, float]:
    """The model in whitened coordinates, and how many independent answers one count is worth."""
    target = Target.of_prior(layout.choices())
    target, mode = _climb(target, _conditional_mean(target))

    # Probabilities have no sampling noise, so what they leave uncertain is how far the prompts
    # stray from the kernel. Dividing their counts by the design effect gives that width.
    pairs = zip(layout.cells, _utilities(target.data, mode), strict=True)
    effects = [_design_effects(cells, *own, layout) for cells, own in pairs]
    tempered = tuple(
        part._replace(chosen=part.chosen / max(own))
        for part, own in zip(target.data.parts, effects, strict=True)
    )
    data = eqx.tree_at(lambda data: data.parts, target.data, tempered)
    target = _settle(target._replace(data=data), mode)
    return target._replace(root=_spread_root(target)), 1 / effects[0][0]


def _design_effects(
    cells: Cells, utilities: np.ndarray, features: np.ndarray, layout: Layout
) -> list[float]:
    """The sandwich variance over the model's own: by prompt, and by question if they are many."""
    if cells.prompts is None:
        return [1.0]
    (count, states), p = cells.chosen.shape, len(cells.terms)
    utilities, features = utilities[:count], features[:count]
    by_choice = choice_scores(utilities, features, states)
    clusterings = [cells.clusters @ by_choice.reshape(-1, p)]
    if layout.questions == "many":
        # Whatever else differs between questions is common to all of a question's prompts.
        by_cell = np.einsum("cs,cst->ct", cells.chosen, by_choice)
        clusterings.append(summing(cells.question // layout.shape[1], layout.shape[0]) @ by_cell)
    information = by_coefficient(by_utility(utilities, cells.chosen), features).information
    covariance = np.linalg.inv(information + np.eye(p) / PRIOR_SD**2)
    effects = []
    for scores in clusterings:
        influence = scores @ covariance
        # The average would flatter a term with all the residual, so each keeps half of its own.
        worst = ((influence**2).sum(0) / np.diag(covariance)).max()
        effects.append(1 + max((influence * scores).sum() / p, worst / 2))
    return effects


def _settle(target: Target, mode: Sites) -> Target:
    """Take turns to find the normal sites' mode, and the spreads' under Laplace's approximation."""
    target, _ = _climb(target, mode)
    for _ in range(_ROUNDS if len(target.centre) else 0):
        before = _laplace(target.centre, target)[0]
        bounds = [_BOUNDS] * len(target.centre)
        options = {"ftol": 0.0, "gtol": 0.01, "maxiter": 100}
        best = optimize.minimize(
            _laplace, target.centre, (target,), "L-BFGS-B", True, bounds=bounds, options=options
        )
        target = target._replace(centre=best.x)
        target, _ = _climb(target, _conditional_mean(target))
        if before - best.fun < 0.05:
            break
    return target


def _spread_root(target: Target) -> np.ndarray:
    """A square root of the spreads' covariance, nowhere wider than their prior's."""
    if not len(target.centre):
        return target.root
    # By differences of the gradient, since compiling the Hessian would take longer than sampling.
    hessian = optimize.approx_fprime(target.centre, lambda x: _laplace(x, target)[1], 1e-4)
    hessian = hessian.reshape(target.root.shape)
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
    return vectors / np.sqrt(np.maximum(values, 1)) @ vectors.T


def _at_origin(
    centre: Float[np.ndarray, " spread"], target: Target
) -> tuple[tuple[Array, Sites], Array]:
    """Minus the log-density at the position 0, the sites there, and the gradient by `centre`."""

    def potential(centre: np.ndarray) -> tuple[Array, Sites]:
        moved, origin = target._replace(centre=centre), np.zeros(target.size)
        density = log_density(seed(whitened_model, 0), (moved,), {}, {"position": origin})[0]
        return -density, place(origin, moved)[0]

    return jax.value_and_grad(potential, has_aux=True)(centre)


def _laplace(centre: np.ndarray, target: Target) -> tuple[float, np.ndarray]:
    (value, _), gradient = compiled(_at_origin)(centre, target)
    return float(value), np.asarray(gradient)


def _conditional_mean(target: Target) -> Sites:
    return jax.tree.map(np.asarray, compiled(_at_origin)(target.centre, target)[0][1])


def _climb(target: Target, start: Sites) -> tuple[Target, Sites]:
    """The mode at fixed spreads. Newton's step leads to the expansion's conditional mean."""
    names = [name for name in _NORMAL if name in start]
    ends = np.cumsum([start[name].size for name in names])[:-1]

    def flat(sites: Sites) -> np.ndarray:
        return np.concatenate([sites[name].ravel() / _NORMAL[name] for name in names])

    def sites_at(x: np.ndarray) -> Sites:
        pairs = zip(names, np.split(x, ends), strict=True)
        return start | {name: _NORMAL[name] * own.reshape(start[name].shape) for name, own in pairs}

    def log_posterior(x: np.ndarray) -> _Step:
        value, gradient, expansion = _expand(target.data, here := sites_at(x))
        there = _conditional_mean(target._replace(expansion=expansion))
        change = _by_stratum(target.data, there) - _by_stratum(target.data, here)
        step = flat(there) - x
        return _Step(value - x @ x / 2, step, (np.vdot(gradient, change) - x @ step) / 2)

    tolerance = 1e-3 + 1e-12 * sum(part.chosen.sum() for part in target.data.parts)
    mode = sites_at(maximise(log_posterior, flat(start), tolerance=tolerance)[0])
    return target._replace(expansion=_expand(target.data, mode)[2]), mode


def _expand(data: ModelData, sites: Sites) -> tuple[np.ndarray, np.ndarray, Expansion]:
    """The log-likelihood, its gradient by each stratum's coefficients, and its expansion."""
    beta, models = _by_stratum(data, sites), max(data.models, 1)
    value, gradient = np.zeros(()), np.zeros(beta.shape)
    information = np.zeros((*beta.shape, beta.shape[1]))
    for part, terms, (utilities, features) in zip(
        data.parts, data.term_slices, _utilities(data, sites), strict=True
    ):
        each = by_utility(utilities, part.chosen.T)
        total = summing(part.question * models + part.model, len(beta))
        value += each.value.sum()
        gradient[:, terms] = total @ np.einsum("cs,cst->ct", each.gradient, features)
        for j, weighted in enumerate((each.information @ features).T, terms.start):
            information[:, j, terms] = total @ np.einsum("sc,cst->ct", weighted, features)
    slope = gradient + np.einsum("gtu,gu->gt", information, beta)
    by_model = (x.reshape(-1, models, *x.shape[1:]) for x in (slope, information))
    return value, gradient, Expansion(*by_model)


def _by_stratum(data: ModelData, sites: Sites) -> Float[np.ndarray, "stratum term"]:
    one = {name: value[None] for name, value in sites.items()}
    return Draws.of(one, data, np.eye(len(sites["median"]))).by_stratum(0)


def _utilities(data: ModelData, sites: Sites) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each part's utilities [cell, state] and features [cell, state, term]."""
    beta = _by_stratum(data, sites)
    for part, terms in zip(data.parts, data.term_slices, strict=True):
        own = beta[part.question * max(data.models, 1) + part.model, terms]
        yield (
            np.einsum("sct,ct->cs", part.features, own) + part.offset.T,
            part.features.swapaxes(0, 1),
        )
