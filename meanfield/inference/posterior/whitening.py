"""Coordinates in which the posterior is nearly standard normal, so that NUTS needs few steps.

With the likelihood expanded to second order, the coefficients and effects are normal given the
spreads. Sampling their standardised residuals removes the funnel between a spread and its effects,
whether the data are weak or overwhelming. It is only a change of variables: the posterior is exact.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float
from numpyro.distributions import ImproperUniform, biject_to, constraints

from meanfield.inference.pooled import PRIOR_SD
from meanfield.inference.posterior.model import MEDIAN_SPREAD, ModelData, model
from meanfield.kernels.tracing import Numbers

Sites = dict[str, Numbers]
"""The values of the model's `sample` statements, by name."""


class Expansion(NamedTuple):
    """Each stratum's log-likelihood near the mode, as slope · β − β · information · β / 2."""

    slope: Float[Numbers, "question model term"]
    information: Float[Numbers, "question model term term"]


class Target(NamedTuple):
    """The data, and the coordinates in which to sample their posterior.

    Attributes:
        centre, root: The spreads and correlations are `centre + root @ position`, unconstrained.
    """

    data: ModelData
    expansion: Expansion
    centre: Float[np.ndarray, " spread"]
    root: Float[np.ndarray, "spread spread"]

    @classmethod
    def of_prior(cls, data: ModelData) -> "Target":
        """The coordinates that would suit if the data said nothing."""
        slope = np.zeros((max(data.questions, 1), max(data.models, 1), data.directions.shape[-1]))
        flat = Expansion(slope, slope[..., None] * np.zeros(slope.shape[-1]))
        of_questions, of_models, of_correlations = _spread_sizes(data)
        centre = np.repeat([np.log(MEDIAN_SPREAD), 0], [of_questions + of_models, of_correlations])
        return cls(data, flat, centre, np.eye(len(centre)))

    @property
    def size(self) -> int:
        """The length of a position: the spreads, what questions share, and their own effects."""
        (_, effects, terms), data = self.data.directions.shape, self.data
        return len(self.centre) + (1 + data.models) * terms + data.questions * effects


def whitened_model(target: Target) -> None:
    """`model`, with the sites that `place` knows taken from one vector, `position`."""
    anywhere = ImproperUniform(constraints.real_vector, (), (target.size,))
    sites, log_jacobian = place(numpyro.sample("position", anywhere), target)
    numpyro.factor("jacobian", log_jacobian)
    numpyro.handlers.condition(model, sites)(target.data)


def place(position: Float[Numbers, " size"], target: Target) -> tuple[Sites, Array]:
    """The sites at a position, and the logarithm of that map's Jacobian determinant.

    Questions meet only through what they share, so each is eliminated from the precision on its
    own, and the cost is linear in their number.
    """
    data, (slope, information) = target.data, target.expansion
    count, terms = len(target.centre), slope.shape[-1]
    size = (1 + data.models) * terms
    of_spreads, of_shared, of_own = jnp.split(position, [count, count + size])
    sites, log_jacobian = _spreads(target.centre + target.root @ of_spreads, data)
    # What is shared is the median and then each model's effects, all standard normal a priori.
    reach = jnp.full((len(slope[0]), 1, terms), PRIOR_SD)
    if data.models:
        reach = jnp.hstack([reach, np.eye(data.models)[..., None] * sites["model_spread"]])

    pull = jnp.einsum("mst,mt->st", reach, slope.sum(0)).ravel()
    precision = jnp.einsum("mst,mtu,mru->stru", reach, information.sum(0), reach)
    precision = jnp.eye(size) + precision.reshape(size, size)
    if data.questions:
        loadings = data.loadings(sites["question_spread"], sites.get("correlation"))
        own = of_own.reshape(data.questions, len(loadings))
        loaded = jnp.moveaxis(information @ loadings.T, -1, 1)
        own_root, log_determinant = _root(jnp.eye(len(loadings)) + loaded.sum(2) @ loadings.T)
        own_pull = _apply(own_root, slope.sum(1) @ loadings.T)
        coupling = own_root @ (loaded[..., None, :] * reach).sum(2).reshape(*own.shape, size)
        pull -= jnp.einsum("qo,qos->s", own_pull, coupling)
        precision -= jnp.einsum("qos,qor->sr", coupling, coupling)
        log_jacobian += log_determinant
    root, log_determinant = _root(precision)
    shared = root.T @ (root @ pull + of_shared)
    sites["median"] = PRIOR_SD * shared[:terms]
    if data.models:
        sites["model_effect"] = shared[terms:].reshape(data.models, terms)
    if data.questions:
        sites["question_effect"] = _apply(own_root.mT, own_pull - coupling @ shared + own)
    return sites, log_jacobian + log_determinant


def _spread_sizes(data: ModelData) -> tuple[int, int, int]:
    """How many numbers give the questions' spreads, the models', and the correlations."""
    parts, effects, terms = data.directions.shape
    pairs = effects * (effects - 1) // 2
    return parts * effects, terms * bool(data.models), pairs * data.are_correlated


def _spreads(free: Float[Numbers, " spread"], data: ModelData) -> tuple[Sites, Array]:
    """The spreads and correlations for some unconstrained numbers, and the log-Jacobian."""
    of_questions, of_models, of_pairs = jnp.split(free, np.cumsum(_spread_sizes(data))[:-1])
    sites: Sites = {}
    log_jacobian = of_questions.sum() + of_models.sum()
    if data.questions:
        sites["question_spread"] = jnp.exp(of_questions).reshape(data.directions.shape[:2])
    if data.models:
        sites["model_spread"] = jnp.exp(of_models)
    if data.are_correlated:
        constrain = biject_to(constraints.corr_cholesky)
        sites["correlation"] = constrain(of_pairs)
        log_jacobian += constrain.log_abs_det_jacobian(of_pairs, sites["correlation"])
    return sites, log_jacobian


def _root(precision: Array) -> tuple[Array, Array]:
    """A triangular R with RᵀR = precision⁻¹, and the sum of log det R over any batch."""
    # A call to LAPACK for each of thousands of questions would cost more than all the rest.
    root = jax.lax.rsqrt(precision) if precision.shape[-1] == 1 else _inverse_cholesky(precision)
    return root, jnp.log((root * np.eye(root.shape[-1])).sum(-1)).sum()


@jax.custom_jvp
def _inverse_cholesky(matrix: Array) -> Array:
    eye = jnp.broadcast_to(jnp.eye(matrix.shape[-1]), matrix.shape)
    return solve_triangular(jnp.linalg.cholesky(matrix), eye, lower=True)


@_inverse_cholesky.defjvp
def _inverse_cholesky_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """With the inverse at hand, the derivative needs no more triangular solves."""
    root = _inverse_cholesky(*primals)
    lower = np.tri(root.shape[-1]) - np.eye(root.shape[-1]) / 2
    return root, -(root @ tangents[0] @ root.mT * lower) @ root


def _apply(matrices: Array, vectors: Array) -> Array:
    return (matrices * vectors[..., None, :]).sum(-1)
