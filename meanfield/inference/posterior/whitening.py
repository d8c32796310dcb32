"""Coordinates in which the posterior is nearly standard normal, so that NUTS needs few steps.

With the likelihood expanded to second order, the latents are normal given the spreads. Sampling
their standardised residuals removes the funnel between a spread and its shifts, whether the data
are weak or overwhelming. It is only a change of variables: the posterior sampled is exact.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float

from meanfield.inference.posterior.model import Hierarchy, Latents, Part, log_joint


class Expansion(NamedTuple):
    """Each stratum's log-likelihood near the mode, as slope · β − β · information · β / 2."""

    slope: Float[Any, "question model term"]
    information: Float[Any, "question model term term"]


class Target(NamedTuple):
    """A model, its data, and the coordinates to sample it in.

    Attributes:
        centre, root: The spreads' logarithms are `centre + root @ position`.
    """

    hierarchy: Hierarchy
    parts: tuple[Part, ...]
    expansion: Expansion
    centre: Float[Any, " spread"]
    root: Float[Any, "spread spread"]

    @property
    def size(self) -> int:
        """The length of a position: the spreads, the shared latents, and the questions' own."""
        spreads, own, terms = self.hierarchy.questions.shape
        return spreads + self.hierarchy.members.shape[1] * terms + len(self.expansion.slope) * own


def potential(position: Float[Any, " size"], target: Target) -> tuple[Any, Latents]:
    """Minus the log-density of a position, and the latents that it stands for."""
    latents, log_jacobian = place(position, target)
    return -log_joint(latents, target.hierarchy, target.parts) - log_jacobian, latents


evaluate = jax.jit(jax.value_and_grad(potential, has_aux=True))


def place(position: Float[Any, " size"], target: Target) -> tuple[Latents, Any]:
    """The latents at a position, and the logarithm of that map's Jacobian determinant.

    Questions meet only through the shared latents, so each is eliminated from the precision on its
    own, and the cost is linear in their number.
    """
    hierarchy, (slope, information) = target.hierarchy, target.expansion
    count, terms = len(target.centre), slope.shape[-1]
    size = hierarchy.members.shape[1] * terms
    of_spreads, of_shared, of_own = jnp.split(position, [count, count + size])
    spreads = jnp.exp(target.centre + target.root @ of_spreads)
    reach, loadings = hierarchy.reach(spreads), hierarchy.loadings(spreads)

    pull = jnp.einsum("mst,mt->st", reach, slope.sum(0)).ravel()
    precision = jnp.einsum("mst,mtu,mru->stru", reach, information.sum(0), reach)
    precision = jnp.eye(size) + precision.reshape(size, size)
    own, log_jacobian = of_own.reshape(len(slope), len(loadings)), 0.0
    if own.size:
        loaded = jnp.einsum("ot,qmtu->qomu", loadings, information)
        own_root, log_jacobian = _root(jnp.eye(len(loadings)) + loaded.sum(2) @ loadings.T)
        own_pull = _apply(own_root, slope.sum(1) @ loadings.T)
        coupling = (loaded[..., None, :] * reach).sum(2).reshape(*own.shape, size)
        coupling = own_root @ coupling
        pull -= jnp.einsum("qo,qos->s", own_pull, coupling)
        precision -= jnp.einsum("qos,qor->sr", coupling, coupling)
    root, log_determinant = _root(precision)
    shared = root.T @ (root @ pull + of_shared)
    if own.size:
        own = _apply(own_root.mT, own_pull - coupling @ shared + own)
    return Latents(spreads, shared.reshape(-1, terms), own), log_jacobian + log_determinant


def _root(precision: Any) -> tuple[Any, Any]:
    """A triangular R with RᵀR = precision⁻¹, and the sum of log det R over any batch."""
    # A call to LAPACK for each of thousands of eases would cost more than all the rest.
    root = jax.lax.rsqrt(precision) if precision.shape[-1] == 1 else _inverse_cholesky(precision)
    return root, jnp.log((root * np.eye(root.shape[-1])).sum(-1)).sum()


@jax.custom_jvp
def _inverse_cholesky(matrix: Any) -> Any:
    eye = jnp.broadcast_to(jnp.eye(matrix.shape[-1]), matrix.shape)
    return solve_triangular(jnp.linalg.cholesky(matrix), eye, lower=True)


@_inverse_cholesky.defjvp
def _inverse_cholesky_jvp(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Any, Any]:
    """With the inverse at hand, the derivative needs no more triangular solves."""
    root = _inverse_cholesky(*primals)
    lower = np.tri(root.shape[-1]) - np.eye(root.shape[-1]) / 2
    return root, -(root @ tangents[0] @ root.mT * lower) @ root


def _apply(matrices: Any, vectors: Any) -> Any:
    return (matrices * vectors[..., None, :]).sum(-1)
