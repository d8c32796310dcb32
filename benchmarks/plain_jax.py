"""The mean field in plain diffrax, as a JAX user would write it for the benchmarks' kernel.

Coefficients come in the order of `workload.COEFFICIENTS`.
"""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from benchmarks.brute_force import lattice


def trajectories(classes: list[dict], start, times, u: float):
    """By the exact sum, compiled, from [draw, term] to [draw, time, state]. It needs float64."""
    member = np.concatenate(
        [np.full(len(lattice(c["degree"], 3)), i) for i, c in enumerate(classes)]
    )
    counts = np.concatenate([lattice(c["degree"], 3) for c in classes]).astype(float)
    degree, eye, gather = counts.sum(1), np.eye(3), np.eye(len(classes))[member].T
    log_ways = special.gammaln(degree + 1) - special.gammaln(counts + 1).sum(1)
    context = np.array([c["traits"]["context"] for c in classes])[member]
    nodes, edges = (np.array([c[key] for c in classes]) for key in ("nodes", "edges"))

    def one(b):
        right = b[2] + u * b[4] + b[5] * (context == "supporting")
        wrong = b[3] + b[6] * (context == "misleading")
        pull = (
            b[1] * counts / np.maximum(degree, 1)[:, None]
            + right[:, None] * eye[0]
            + wrong[:, None] * eye[1]
        )
        table = jax.nn.softmax(b[0] * eye + pull[:, None, :], -1).reshape(-1, 9)

        def drift(t, rho, args):
            theta = edges @ rho
            weight = jnp.exp(log_ways + counts @ jnp.log(theta / theta.sum()))
            return (
                jnp.einsum(
                    "ci,cij->cj", rho, (gather @ (weight[:, None] * table)).reshape(-1, 3, 3)
                )
                - rho
            )

        path = diffrax.diffeqsolve(
            diffrax.ODETerm(drift),
            diffrax.Tsit5(),
            0,
            times[-1],
            None,
            jnp.tile(jnp.asarray(start), (len(classes), 1)),
            saveat=diffrax.SaveAt(ts=times),
            stepsize_controller=diffrax.PIDController(1e-6, 1e-8),
        )
        return jnp.einsum("c,tck->tk", nodes, path.ys)

    return jax.jit(lambda draws: jax.lax.map(one, draws, batch_size=20))
