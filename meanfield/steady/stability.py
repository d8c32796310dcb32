"""Linear stability of the full class system, on its own clock.

Near an equilibrium the classes move by δ_c′ = D_c δ_c + B_c δs, where δs = Σ C_c δ_c is a few sums
over them all, such as θ. Each D_c is stable alone, so the growing modes are the zeros of the small
determinant

    f(λ) = det(I − Σ_c C_c (λ − D_c)⁻¹ B_c)

outside the stable region: Re λ < 0, or |1 + λ| < 1 on the rounds clock. The argument principle
counts them from f on that region's border, at a cost linear in the number of classes.
"""

from types import ModuleType

import numpy as np
from jaxtyping import PyTree

from meanfield.data.clocks import Clock
from meanfield.dynamics.batches import take
from meanfield.steady.balance import AbstractBalance, BlockJacobian, Linear


def growing_modes(balance: AbstractBalance, linear: Linear, clock: Clock) -> np.ndarray:
    """How many disturbances grow at each point. None do at a stable one."""
    blocks = balance.blocks(linear.rest.details, np)
    points, phases, classes, size, _ = blocks.own.shape
    modes = np.full(points, -1)
    if phases == 1:
        # Only its sign is needed, and that is the same as f's at 0.
        at_zero = np.linalg.det(-linear.jacobian[..., :-1])
        # Sampling f more densely is worth it only where the whole Jacobian is large.
        for density in (4, 64, 1024) if classes * size**2 > 2000 else (4,):
            if (unsure := modes < 0).any():
                one_phase = take(blocks, (unsure, 0))
                modes[unsure] = _by_winding(one_phase, at_zero[unsure], clock, density)
    for point in np.flatnonzero(modes < 0):
        modes[point] = by_eigenvalues(take(blocks, point), clock, np)
    return modes


def by_eigenvalues(blocks: BlockJacobian, clock: Clock, xp: ModuleType) -> PyTree:
    """The growing modes of one equilibrium or cycle, from its whole Jacobian."""
    phases, classes, size, _ = blocks.own.shape
    matrices = xp.einsum("pcij,cd->pcidj", blocks.own, np.eye(classes))
    push = xp.moveaxis(blocks.push, 2, 1).reshape(phases, -1, classes * size)
    matrices = matrices.reshape(phases, classes * size, -1)
    matrices = matrices + blocks.pull.reshape(phases, classes * size, -1) @ push
    # A round is I + A. Working with A, and its own size, keeps very slow modes visible.
    change = matrices[0] if phases == 1 else matrices.sum(0) + matrices[1] @ matrices[0]
    modes = xp.linalg.eigvals(change)
    growth = modes.real + (xp.abs(modes) ** 2 / 2 if clock.at_once else 0)
    return (growth > 100 * np.finfo(change.dtype).eps * xp.abs(change).max()).sum()


def _by_winding(
    blocks: BlockJacobian, at_zero: np.ndarray, clock: Clock, density: int
) -> np.ndarray:
    """The growing modes, or −1 where f changes too fast between samples to be sure.

    `density` is the number of samples in each decade of frequency.
    """
    (poles, vectors), points = np.linalg.eig(blocks.own), len(at_zero)
    # f is a sum of one simple fraction for each pole.
    pull = (np.linalg.pinv(vectors, 1e-12) @ blocks.pull).reshape(points, poles[0].size, -1)
    push = np.moveaxis(blocks.push @ vectors, 2, 1).reshape(points, -1, poles[0].size)
    poles = poles.reshape(points, -1)
    strongest = np.abs(np.einsum("psi,pis->pi", push, pull)).sum(1).max()
    lowest = max(np.abs(poles).min(), 1e-12 * np.abs(poles).max(), 1e-100) / 10
    highest = np.pi if clock.at_once else 10 * (np.abs(poles).max() + strongest)
    highest = max(highest, 100 * lowest) if not clock.at_once else highest
    frequencies = np.geomspace(lowest, highest, int(density * np.log10(highest / lowest)) + 2)
    border, sure = 1j * frequencies, (poles.real <= 0).all(1)
    if clock.at_once:
        border = np.expm1(1j * np.union1d(frequencies, np.linspace(0, np.pi, 4 * density + 1)[1:]))
        # A class that nearly cycles on its own puts a spike in f that the samples could miss.
        sure &= ~((np.abs(1 + poles) > 0.8) & (np.abs(np.angle(1 + poles)) > 0.2)).any(1)
    values, eye = [at_zero], np.eye(push.shape[1])
    for some in np.array_split(border, min(len(border), push.size * len(border) // 2**21 + 1)):
        values.extend(np.linalg.det(eye - push / (some[:, None, None] - poles)[:, :, None] @ pull))
    f = np.array(values)
    turns = np.angle(f[1:] * f[:-1].conj())
    sure &= (np.abs(turns) < 2).all(0) & (np.abs(f[2:]) > np.abs(f[1:-1]) / 4).all(0)
    return np.where(sure, np.rint(-turns.sum(0) / np.pi), -1).astype(int)
