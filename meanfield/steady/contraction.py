"""Whether a network has one equilibrium, by the theorem's bound and by the true slope.

The theorem is Theorem 1 of "Collaborative QA using Interacting LLMs".
"""

from typing import Any

import jax
import numpy as np

from meanfield.data.errors import InputError
from meanfield.dynamics.accuracy import OVERFLOW, masked, report_error, report_failures
from meanfield.dynamics.arguments import as_grid
from meanfield.dynamics.averaging.averager import Order
from meanfield.dynamics.averaging.orders import as_order
from meanfield.dynamics.batches import Batched, take
from meanfield.dynamics.extrapolation import note_extrapolation
from meanfield.dynamics.model import Member
from meanfield.dynamics.population import Population
from meanfield.dynamics.setting import Setting, extremes
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.tracing import is_staged
from meanfield.steady.problem import steady_setting
from meanfield.steady.roots import starts
from meanfield.steady.slopes import Findings, Survey, examine
from meanfield.steady.verdict import Contraction

_CELLS = 1023
_NEVER = 1e-100
_MOST_EXACT_TERMS = 2e6


def contraction(
    kernel: AbstractKernel,
    population: Population,
    *,
    u: Any = 0.0,
    clock: str | None = None,
    start: Any = None,
    order: Order | None = None,
) -> Contraction:
    """Check whether Φ is a contraction, which leaves room for only one equilibrium.

    For two states this checks the assumptions A1 to A4, gives the theorem's bound, and proves an
    upper bound on the true slope. For more states the slope is sampled.

    Args:
        kernel: How one agent chooses, or a batch of kernels.
        population: Who hears how many.
        u: The control, or a grid of it.
        clock: By default the kernel's own, else `"node"`.
        start: As in `solve`. It is needed only on the edge clock, if some agents hear nobody.
        order: Of the neighbourhood averages. A proof needs exact ones, the default for two states.
    """
    setting = steady_setting(kernel, population, clock, start, u)
    if is_staged(kernel, population, u, start):
        raise InputError("contraction cannot run under jit, vmap or grad. Give it a grid of u.")
    members, is_batch = setting.members(as_grid(u, "u"))
    note_extrapolation(kernel, "u", members.u)
    order = as_order(order)
    if order is None and setting.k == 2 and sum(setting.heard) <= _MOST_EXACT_TERMS:
        order = "exact"
    order, averaging = setting.choose_order(members, 1e-7, order)

    found = _findings(setting, members, order, is_batch)
    if found.eta is not None:
        # Where nobody switches, Φ has no value, let alone a slope.
        stuck = np.isnan(found.slope) & (found.eta < _NEVER)
        found.slope[stuck], found.eta[stuck] = np.inf, 0
    failed = np.isnan(found.slope)
    reasons = dict.fromkeys(np.flatnonzero(failed), OVERFLOW)
    failures = report_failures("contraction", reasons, len(failed))
    if found.ceiling is not None and (close := (found.slope < 1) & (found.ceiling >= 1)).any():
        finer = _findings(setting, take(members, close), order, is_batch, 32 * _CELLS + 31)
        found.slope[close], found.ceiling[close] = finer.slope, finer.ceiling
    error = 1e-9
    if averaging:
        rows = np.flatnonzero(~failed)[extremes(take(members, ~failed))]
        rough = _findings(setting, take(members, rows), order, is_batch, rough=True)
        error += float(np.abs(rough.slope - found.slope[rows]).max())
        report_error(error, 1e-3, order, "some agents almost never change")

    def shaped(values: np.ndarray) -> Any:
        return masked(values, failed) if is_batch else values[0].item()

    slope, ceiling, s_h, s_t, eta, assumptions = jax.tree.map(shaped, _theorem(found))
    u = np.array(members.u) if is_batch else members.u[0].item()
    return Contraction(u, slope, ceiling, s_h, s_t, eta, assumptions, error, failures)


def _theorem(found: Findings) -> tuple[Any, ...]:
    if found.by_share is None:
        return found.slope, found.ceiling, None, None, None, {}
    s_t, s_h = np.abs(found.by_share).max(1).T
    assumptions = {
        "A1": found.by_share.min((1, 2)) >= -1e-12,
        "A2": np.isfinite(s_h + s_t),
        "A3": found.eta > 0,
        "A4": found.by_u >= -1e-12,
    }
    return found.slope, found.ceiling, s_h, s_t, found.eta, assumptions


def _findings(
    setting: Setting,
    members: Member,
    order: Order,
    shard: bool,
    cells: int = _CELLS,
    rough: bool = False,
) -> Findings:
    model, k = setting.model(order, rough), setting.k
    work, prove = (
        model.averager.work,
        k == 2 and model.averager.is_exact and not setting.draws_error,
    )
    if k == 2:
        points = np.linspace([0.0, 1.0], [1.0, 0.0], cells + 1)
    else:
        points = starts(k, max(2 * k + 1, min(cells, int(1e10 / (k * work)))))
    spacing = len(points) ** (-1 / (k - 1))
    zooms = 24 if work < 1e7 else 6
    degrees = np.array(setting.heard, float)
    survey = Survey(model, degrees, setting.traits, points, np.array(spacing), zooms, prove)
    size = min(64 * work, 2**22) + work + len(points) * len(setting.heard)
    return Batched(examine, survey, size=size, shard=shard, vectorise=shard and k == 2)(members)
